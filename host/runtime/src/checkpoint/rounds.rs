//! Converts the state of a kernel's rounds to its form in a checkpoint, and back.

use warpring_core::raw::{ActorType, Layout, RoundRecord, RoundShape, RoundTypes};
use zerocopy::{FromZeros, IntoBytes};

use super::format::{self, Kernel, Pushes, Rounds, Timing, Type, Values};
use super::migrate::convert;
use super::migrations::Migrations;
use super::types::find;
use super::values::{cut_between_elements, scrub};
use crate::kernel::{Delayed, RoundData, Waiting};
use crate::model::{CheckpointError, Edges, Space};
use crate::util::Releaser;

fn values(layout: &Layout, bytes: &[u8]) -> Values {
    Values { of: Type::of(layout), chunks: vec![bytes.into()] }
}

/// Concatenates the chunks, and frees each once it is copied.
fn join(chunks: Vec<Vec<u8>>) -> Vec<u8> {
    let (mut all, mut releaser) =
        (Vec::with_capacity(chunks.iter().map(Vec::len).sum()), Releaser::default());
    for chunk in chunks {
        all.extend_from_slice(&chunk);
        releaser.free(chunk);
    }
    all
}

/// The stored form of a kernel's rounds. A graph's edges are left out, since they are saved in pieces.
pub(super) fn store(data: RoundData, types: &RoundTypes) -> Rounds {
    let RoundData { seed, space, lookahead, max_delay, resources, settings, last, awake, waiting } =
        data;
    let Waiting { later, pushes, contests, calls, envelopes, letters } = waiting;
    let row = |Delayed { delay, is_pending, woken, indices, codes }| Pushes {
        delay,
        is_pending,
        woken,
        indices,
        codes,
    };
    let timing = Timing {
        now: last.time,
        later,
        lookahead,
        max_delay,
        resources,
        wraps: matches!(space, Space::Nearby { wraps: true, .. }),
        pushes: pushes.into_iter().map(row).collect(),
        contests,
        calls,
        envelopes,
        letters: Values {
            of: types.letters.map(|it| Type::of(it.value)).unwrap_or_default(),
            chunks: vec![letters],
        },
    };
    let space = match space {
        Space::None => format::Space::None,
        Space::Grid(sides) => format::Space::Grid(sides),
        Space::Nearby { radius, corners, .. } => {
            format::Space::Nearby(radius.to_bits(), corners.map(|corner| corner.map(f32::to_bits)))
        }
        Space::Graph(_) => {
            format::Space::Graph(Vec::new(), Vec::new(), values(types.space.edge, &[]))
        }
    };
    Rounds {
        seed,
        space,
        settings: values(types.settings, &settings),
        number: last.number,
        ran: last.ran,
        alive: last.alive,
        is_finished: last.is_finished != 0,
        total: values(types.total, &last.total.as_bytes()[..types.total.size]),
        awake: awake.unwrap_or_default(),
        push: Type::of(types.push),
        woken: Vec::new(),
        timing,
    }
}

/// The `Timing` for a file from before version 6, when a round was one tick, and a push was one word with no delay.
pub(super) fn timing_of_old(rounds: &mut Rounds) -> Timing {
    let woken = std::mem::take(&mut rounds.woken);
    let (indices, codes) = woken.iter().copied().filter(|&(_, code)| code != 0).unzip();
    let next = Pushes {
        woken: woken.into_iter().map(|(index, _)| index).collect(),
        indices,
        codes,
        ..Pushes::default()
    };
    Timing {
        now: rounds.number,
        lookahead: 1,
        max_delay: 1,
        pushes: vec![next],
        ..Timing::default()
    }
}

/// Converts stored rounds back. They must have passed [`check`].
pub(super) fn load(stored: Rounds) -> RoundData {
    let Rounds {
        seed, space, settings, number, ran, alive, is_finished, total, awake, timing, ..
    } = stored;
    let Timing {
        now,
        later,
        lookahead,
        max_delay,
        resources,
        wraps,
        pushes,
        contests,
        calls,
        envelopes,
        letters,
    } = timing;
    let space = match space {
        format::Space::None => Space::None,
        format::Space::Grid(sides) => Space::Grid(sides),
        format::Space::Nearby(radius, corners) => Space::Nearby {
            radius: f32::from_bits(radius),
            corners: corners.map(|corner| corner.map(f32::from_bits)),
            wraps,
        },
        format::Space::Graph(offsets, targets, values) => {
            Space::Graph(Edges { offsets, targets, values: join(values.chunks) })
        }
    };
    let row = |Pushes { delay, is_pending, woken, indices, codes }| Delayed {
        delay,
        is_pending,
        woken,
        indices,
        codes,
    };
    let pushes = Vec::from_iter(pushes.into_iter().map(row));
    let is_asleep = (later.is_none()
        && pushes.iter().all(|row| row.woken.is_empty())
        && awake.iter().all(|&word| word == 0))
    .into();
    let (mut last, total) = (
        RoundRecord {
            number,
            time: now,
            ran,
            alive,
            is_asleep,
            is_finished: is_finished.into(),
            ..RoundRecord::new_zeroed()
        },
        total.chunks.concat(),
    );
    last.total.as_mut_bytes()[..total.len()].copy_from_slice(&total);
    let waiting =
        Waiting { later, pushes, contests, calls, envelopes, letters: join(letters.chunks) };
    RoundData {
        seed,
        space,
        lookahead,
        max_delay,
        resources,
        settings: settings.chunks.concat(),
        last,
        awake: Some(awake),
        waiting,
    }
}

/// Checks that a kernel's rounds make sense for this actor, converts their values to its types, and makes them
/// canonical. The space itself is checked when the kernel is planned.
pub(super) fn check(
    kernel: &mut Kernel,
    actor: &ActorType,
    migrations: Option<&Migrations>,
) -> Result<(), CheckpointError> {
    let slots = u64::from(kernel.actors) + u64::from(kernel.options.room_to_spawn.unwrap_or(0));
    let corrupt =
        |problem: &str| CheckpointError::Corrupt(format!("kernel {}: {problem}", kernel.number));
    let Some(rounds) = &mut kernel.rounds else {
        return Ok(());
    };
    let name = || format!("the rounds of {}", actor.state.name);
    let types = actor.rounds.ok_or_else(|| CheckpointError::MissingType { name: name() })?;
    let check_values = |stored: &mut Values, current: &'static Layout, count: usize| {
        let chain = match migrations {
            Some(migrations) => migrations.chain(&stored.of, &[current])?,
            None => find(&stored.of, [current].into_iter()).map(|_| Vec::new())?,
        };
        let old = chain.first().map_or(current, |step| step.old);
        if stored.chunks.iter().map(Vec::len).sum::<usize>() != count * old.size {
            return Err(corrupt("a value of its rounds has the wrong size"));
        } else if old.size == 0 {
            stored.chunks = vec![Vec::new()];
        }
        cut_between_elements(&mut stored.chunks, old.size).map_err(|problem| corrupt(&problem))?;
        for chunk in &mut stored.chunks {
            scrub(old, chunk).map_err(|problem| corrupt(&problem))?;
            if !chain.is_empty() {
                let count = chunk.len().checked_div(old.size).unwrap_or(count);
                *chunk = convert(&chain, chunk, std::iter::repeat_n(true, count))?;
            }
        }
        stored.of = Type::of(current);
        Ok(())
    };
    check_values(&mut rounds.settings, types.settings, 1)?;
    check_values(&mut rounds.total, types.total, 1)?;
    if let format::Space::Graph(_, targets, values) = &mut rounds.space {
        check_values(values, types.space.edge, targets.len())?;
    }
    let Timing { pushes, contests, calls, envelopes, letters, max_delay, .. } = &mut rounds.timing;
    match types.letters {
        _ if envelopes.is_empty() => letters.chunks.clear(),
        Some(types) => check_values(letters, types.value, envelopes.len())?,
        None => return Err(CheckpointError::MissingType { name: letters.of.name.clone() }),
    }
    if pushes.iter().any(|row| !row.indices.is_empty()) {
        find(&rounds.push, [types.push].into_iter())?;
    }
    if !contests.is_empty() && !types.has_contests {
        return Err(CheckpointError::MissingType {
            name: format!("the contests of {}", actor.state.name),
        });
    }
    let is_slot = |&index: &u32| u64::from(index) < slots;
    let is_row = |Pushes { delay, woken, indices, codes, .. }: &Pushes| {
        delay <= max_delay
            && woken.iter().chain(indices).all(is_slot)
            && codes.len() == indices.len() * types.push_words
    };
    let is_letter = |([time, _], [sender, receiver]): &([u64; 2], [u32; 2])| {
        *time != u64::MAX && *sender < RoundShape::MAX_SLOTS && (*receiver as usize) < calls.len()
    };
    if rounds.awake.len() as u64 * 32 < slots
        || calls.len() as u64 > slots
        || !contests.iter().all(|[index, ..]| is_slot(index))
    {
        return Err(corrupt("its rounds have the wrong slots"));
    } else if !pushes.iter().all(is_row) || !envelopes.iter().all(is_letter) {
        return Err(corrupt("a push or a letter is malformed"));
    } else if rounds.number >= 1 << 63 {
        return Err(corrupt("its number of rounds is out of range"));
    }
    Ok(())
}

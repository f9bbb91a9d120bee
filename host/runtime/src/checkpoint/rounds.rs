//! A kernel's rounds as a checkpoint holds them, and back.

use warpring_core::raw::{ActorType, Layout, RoundRecord, RoundTypes};
use zerocopy::{FromZeros, IntoBytes};

use super::format::{self, Kernel, Rounds, Type, Values};
use super::migrate::convert;
use super::migrations::Migrations;
use super::types::find;
use super::values::{cut_between_elements, scrub};
use crate::kernel::RoundData;
use crate::model::{CheckpointError, Edges, Space};
use crate::util::Releaser;

fn values(layout: &Layout, bytes: &[u8]) -> Values {
    Values { of: Type::of(layout), chunks: vec![bytes.into()] }
}

/// Frees each chunk once it is copied.
fn join(chunks: Vec<Vec<u8>>) -> Vec<u8> {
    let (mut all, mut releaser) =
        (Vec::with_capacity(chunks.iter().map(Vec::len).sum()), Releaser::default());
    for chunk in chunks {
        all.extend_from_slice(&chunk);
        releaser.free(chunk);
    }
    all
}

/// A graph's edges are left out.
pub(super) fn store(data: RoundData, types: &RoundTypes) -> Rounds {
    let RoundData { seed, space, settings, last, awake, woken } = data;
    let space = match space {
        Space::None => format::Space::None,
        Space::Grid(sides) => format::Space::Grid(sides),
        Space::Nearby { radius, corners } => {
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
        woken,
    }
}

/// The rounds have passed [`check`].
pub(super) fn load(stored: Rounds) -> RoundData {
    let Rounds {
        seed, space, settings, number, ran, alive, is_finished, total, awake, woken, ..
    } = stored;
    let space = match space {
        format::Space::None => Space::None,
        format::Space::Grid(sides) => Space::Grid(sides),
        format::Space::Nearby(radius, corners) => Space::Nearby {
            radius: f32::from_bits(radius),
            corners: corners.map(|corner| corner.map(f32::from_bits)),
        },
        format::Space::Graph(offsets, targets, values) => {
            Space::Graph(Edges { offsets, targets, values: join(values.chunks) })
        }
    };
    let is_asleep = (woken.is_empty() && awake.iter().all(|&word| word == 0)).into();
    let (mut last, total) = (
        RoundRecord {
            number,
            ran,
            alive,
            is_asleep,
            is_finished: is_finished.into(),
            ..RoundRecord::new_zeroed()
        },
        total.chunks.concat(),
    );
    last.total.as_mut_bytes()[..total.len()].copy_from_slice(&total);
    RoundData { seed, space, settings: settings.chunks.concat(), last, awake: Some(awake), woken }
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
    if rounds.woken.iter().any(|&(_, code)| code != 0) {
        find(&rounds.push, [types.push].into_iter())?;
    }
    let is_slot = |&(index, _): &(u32, u64)| u64::from(index) < slots;
    if rounds.awake.len() as u64 * 32 < slots || !rounds.woken.iter().all(is_slot) {
        return Err(corrupt("its rounds have the wrong slots"));
    } else if rounds.number >= 1 << 63 {
        return Err(corrupt("its number of rounds is out of range"));
    }
    Ok(())
}

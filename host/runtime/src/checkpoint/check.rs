//! Checks that a checkpoint's `Body` makes sense, so that a file with a right checksum and wrong contents is an error,
//! and restoring can use its indices with no further checks.

use std::collections::HashSet;
use std::time::Duration;

use warpring_core::raw::{Action, Level, Plan, Stamp};

use super::format::{Block, Body, CLEAR, Growth, Kernel, Keyed, Place, STOP, Target};
use super::types::Resolved;
use crate::model::{Expiry, KeyType, Kind, Options, Policy, Request, Spawning, Supervision, Tier};

type Checked = Result<(), &'static str>;

fn ensure(holds: bool, problem: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(problem) }
}

pub(super) fn body(body: &Body, types: &[Resolved]) -> Result<(), String> {
    body_without_slots(body, types)?;
    let check = |stored: &Kernel| {
        slots(stored, &types[stored.actor as usize])
            .map_err(|problem| format!("kernel {}: {problem}", stored.number))
    };
    body.kernels.iter().try_for_each(check)
}

pub(super) fn body_without_slots(body: &Body, types: &[Resolved]) -> Result<(), String> {
    if Stamp(body.clock).micros() > Stamp::MAX_MICROS {
        return Err("its clock is out of range".into());
    }
    let (mut numbers, mut names, mut last) = (HashSet::new(), HashSet::new(), 0);
    for stored in &body.kernels {
        let is_draining = stored.state == Kernel::DRAINING;
        let feeds = &stored.options.feeds;
        ensure(
            last < stored.number && stored.number <= body.last_kernel,
            "its number is out of order",
        )
        .and(ensure(is_draining || names.insert(&stored.name), "its name is taken"))
        .and(ensure(feeds.len() <= Plan::MAX_FEEDS, "it feeds too many"))
        .and(ensure(feeds.iter().all(|fed| numbers.contains(fed)), "it feeds an unknown kernel"))
        .and_then(|()| kernel(stored, types, body.clock))
        .map_err(|problem| format!("kernel {}: {problem}", stored.number))?;
        last = stored.number;
        if !is_draining {
            numbers.insert(last);
        }
    }
    Ok(())
}

fn kernel(stored: &Kernel, types: &[Resolved], clock: u64) -> Checked {
    let types = types.get(stored.actor as usize).ok_or("its actor type is unknown")?;
    let (options, size) = (&stored.options, types.actor.sizes.state);
    let has_rules = request(stored, types).is_some_and(|it| it.options.supervision.rules().is_ok());
    ensure(has_rules, "its options are invalid")?;
    ensure(stored.state <= Kernel::DRAINING, "its state is unknown")?;
    ensure(
        options.initial.as_ref().is_none_or(|state| state.len() == size),
        "its initial state has the wrong size",
    )?;

    let keyed = stored.growth.keyed.as_ref();
    keyed.map_or(Ok(()), |keyed| keys(stored, keyed))?;
    // A growing kernel checks each index as its message comes.
    let slots =
        if stored.growth.grows || keyed.is_some() { u32::MAX.into() } else { first_slots(stored) };
    let target = |to: &Target, payload: Option<&[u8]>| {
        ensure(u64::from(to.index) < slots, "an actor's index is out of range")?;
        let (_, layout) =
            types.messages.get(to.message as usize).ok_or("a message's type is unknown")?;
        ensure(
            payload.is_none_or(|bytes| bytes.len() == layout.size),
            "a message has the wrong size",
        )
    };
    for queued in &stored.messages {
        ensure(queued.stamp <= clock, "a message is later than the clock")?;
        match queued.to.message {
            CLEAR if keyed.is_none() => Err("it has no keys to clear of poison")?,
            STOP | CLEAR => ensure(
                u64::from(queued.to.index) < slots && queued.payload.is_empty(),
                "a stop is malformed",
            )?,
            _ => target(&queued.to, Some(&queued.payload))?,
        }
    }
    stored.timers.iter().try_for_each(|timer| target(&timer.to, Some(&timer.payload)))?;
    stored.subscriptions.iter().try_for_each(|subscription| target(&subscription.to, None))?;
    let audiences = &stored.additions.audiences;
    ensure(
        audiences.iter().flatten().all(|&(index, _)| u64::from(index) < slots),
        "a subscriber's index is out of range",
    )?;
    for waiting in &stored.additions.publications {
        ensure(
            (waiting.audience as usize) < audiences.len(),
            "a publication's audience is unknown",
        )?;
        target(&Target { message: waiting.message, ..Target::default() }, Some(&waiting.payload))?;
    }
    let is_named =
        |place: &Place| place.buffer.is_none() || u32::try_from(place.generation).is_ok();
    ensure(stored.buffers.iter().all(is_named), "a buffer's generation is out of range")?;
    let is_event = |event: &Vec<u8>| types.has_event && event.len() == types.actor.event.size;
    ensure(stored.events.iter().all(is_event), "an event has the wrong size")
}

fn first_slots(stored: &Kernel) -> u64 {
    u64::from(stored.actors) + u64::from(stored.options.room_to_spawn.unwrap_or(0))
}

fn slots(stored: &Kernel, types: &Resolved) -> Checked {
    let (options, size) = (&stored.options, types.actor.sizes.state);
    let Request { kind, options: given, .. } =
        request(stored, types).ok_or("its options are invalid")?;
    let rules = given.supervision.rules().or(Err("its options are invalid"))?;
    let slots = first_slots(stored);
    let found: usize = stored.blocks.iter().map(|block| block.generations.len()).sum();
    let (keyed, grows) = (stored.growth.keyed.as_ref(), stored.growth.grows);
    let has_its_slots = match keyed {
        Some(_) => slots == 0 && !grows && !stored.growth.has_own_states,
        None if grows => (slots..=u32::MAX.into()).contains(&(found as u64)),
        None => found as u64 == slots && slots != 0,
    };
    ensure(has_its_slots, "it has the wrong number of slots")?;
    let has_seeds = rules.restarts() && (kind.spawns() || kind.has_own_states());
    let has_records = rules.restarts() && !options.one_for_all;
    for Block { generations, states, seeds, restarts, poisoned } in &stored.blocks {
        let spawned =
            generations.iter().filter(|&&generation| has_seeds && kind.has_own_state(generation));
        let fits = states.len() == generations.len() * size
            && seeds.len() == spawned.count() * size
            && restarts.len() == if has_records { generations.len() } else { 0 };
        ensure(fits, "a block has the wrong size")?;
        let is_actor = |&at: &u32| keyed.is_some() && (at as usize) < generations.len();
        ensure(
            poisoned.is_sorted() && poisoned.iter().all(is_actor),
            "a block has the wrong poisoned actors",
        )?;
    }
    Ok(())
}

fn keys(stored: &Kernel, keyed: &Keyed) -> Checked {
    let (size, expires) = (keyed.key_size as usize, keyed.expiry.is_some());
    ensure(keyed.blocks.len() == stored.blocks.len(), "a block has no keys")?;
    for (block, keys) in stored.blocks.iter().zip(&keyed.blocks) {
        let count = block.generations.len();
        let lengths = [keys.indices.len(), keys.keys.len(), keys.idle.len()];
        ensure(
            lengths == [count, count * size, count * usize::from(expires)],
            "a block has the wrong keys",
        )?;
        let is_alive = |&generation: &u32| generation != 0 && generation % 2 == 0;
        ensure(block.generations.iter().all(is_alive), "a key has no actor")?;
    }
    let indices = keyed.blocks.iter().flat_map(|block| &block.indices);
    ensure(indices.is_sorted_by(|a, b| a < b), "its actors are out of order")?;
    let by_key = stored.messages.iter().filter(|message| message.to.is_by_key()).count();
    let keys = &keyed.message_keys;
    ensure(
        keys.len() == by_key && keys.iter().all(|key| key.len() == size),
        "a message has the wrong key",
    )
}

/// The kernel's kind. `None` if it has parts of two kinds, or its expiry message is not one that its actor accepts.
pub(super) fn kind(
    Kernel { options, growth, rounds, .. }: &Kernel,
    types: &Resolved,
) -> Option<Kind> {
    let (room, &Growth { grows, has_own_states, .. }) = (options.room_to_spawn, growth);
    Some(match (&growth.keyed, rounds) {
        (None, None) => Kind::Indexed { spawning: Spawning { room, grows }, has_own_states },
        (None, Some(_)) if !grows => Kind::InRounds { room_for_births: room.unwrap_or(0) },
        (Some(keyed), None) if room.is_none() => {
            let key = KeyType {
                name: keyed.key_name.clone(),
                size: keyed.key_size as usize,
                fingerprint: keyed.key_fingerprint,
            };
            let mut expiry = None;
            if let Some(stored) = &keyed.expiry {
                let &(tag, layout) = types.messages.get(stored.message as usize)?;
                let message = Some(stored.payload.clone()).filter(|it| it.len() == layout.size)?;
                expiry = Some(Expiry { idle: Duration::from_micros(stored.idle), tag, message });
            }
            Kind::Keyed { key, expiry, partition_of: None }
        }
        _ => return None,
    })
}

/// What the kernel was launched with. `None` if a policy or the tier is unknown, or the options do not suit its kind.
pub(super) fn request(stored: &Kernel, types: &Resolved) -> Option<Request> {
    let Kernel { options, additions, .. } = stored;
    let supervision = Supervision {
        on_fault: Policy::of(Action(options.on_fault.into()))?,
        on_panic: Policy::of(Action(options.on_panic.into()))?,
        for_all: options.one_for_all,
        cancels_timers: additions.cancels_timers,
        limit: options.limit.map(|(restarts, window)| (restarts, Duration::from_micros(window))),
    };
    let options = Options {
        mailbox: options.mailbox,
        overflows: additions.overflows,
        workers: options.workers,
        supervision,
        feeds: options.feeds.clone(),
        tier: Tier::of(Level(options.tier.into()))?,
        initial: options.initial.clone(),
        ..Options::default()
    };
    let kind = kind(stored, types).filter(|kind| kind.problem(&types.actor, &options).is_none())?;
    let (actor, position) = (types.actor, types.position);
    Some(Request { actor, position, actors: stored.actors, kind, options })
}

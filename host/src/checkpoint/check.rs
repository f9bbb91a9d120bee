//! Checks that a body makes sense, so that a file with a right checksum and wrong contents is an
//! error, and restoring can index freely.

use std::collections::HashSet;
use std::time::Duration;

use warpring_core::raw::{Action, Level, Plan, Stamp};

use super::format::{Block, Body, Kernel, Place, STOP, Target};
use super::types::Resolved;
use crate::kernel::Slots;
use crate::model::{Policy, Settings, Supervision, Tier};

type Checked = Result<(), &'static str>;

fn ensure(holds: bool, problem: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(problem) }
}

pub(super) fn body(body: &Body, types: &[Resolved]) -> Result<(), String> {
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
    let rules = (settings(stored).and_then(|settings| settings.supervision.rules().ok()))
        .ok_or("its options are invalid")?;
    ensure(stored.state <= Kernel::DRAINING, "its state is unknown")?;
    ensure(
        options.initial.as_ref().is_none_or(|state| state.len() == size),
        "its initial state has the wrong size",
    )?;

    let slots = u64::from(stored.actors) + u64::from(options.room_to_spawn.unwrap_or(0));
    let found: usize = stored.blocks.iter().map(|block| block.generations.len()).sum();
    ensure(found as u64 == slots && slots != 0, "it has the wrong number of slots")?;
    let has_seeds = rules.restarts() && options.room_to_spawn.is_some();
    let has_records = rules.restarts() && !options.one_for_all;
    for Block { generations, states, seeds, restarts } in &stored.blocks {
        let spawned =
            generations.iter().filter(|&&generation| has_seeds && Slots::is_spawned(generation));
        let fits = states.len() == generations.len() * size
            && seeds.len() == spawned.count() * size
            && restarts.len() == if has_records { generations.len() } else { 0 };
        ensure(fits, "a block has the wrong size")?;
    }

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
            STOP => ensure(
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

/// `None` if a policy or the tier is unknown.
pub(super) fn settings(Kernel { options, additions, .. }: &Kernel) -> Option<Settings> {
    let supervision = Supervision {
        on_fault: Policy::of(Action(options.on_fault.into()))?,
        on_panic: Policy::of(Action(options.on_panic.into()))?,
        for_all: options.one_for_all,
        cancels_timers: additions.cancels_timers,
        limit: options.limit.map(|(restarts, window)| (restarts, Duration::from_micros(window))),
    };
    Some(Settings {
        mailbox: options.mailbox,
        overflows: additions.overflows,
        workers: options.workers,
        spare: options.room_to_spawn,
        supervision,
        feeds: options.feeds.clone(),
        tier: Tier::of(Level(options.tier.into()))?,
        initial: options.initial.clone(),
        ..Settings::default()
    })
}

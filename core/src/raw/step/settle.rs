//! What follows when a handler did more than succeed and send: it failed, spawned, reserved room for a message,
//! forwarded its `ask`, or stopped its actor.
//!
//! The work is in several small functions. On the GPU, a callee's registers come on
//! top of its caller's, and the greatest sum decides how many warps fit.

use crate::Actor;
use crate::raw::arch;
use crate::raw::handler::{Delivery, Turn};
use crate::raw::mem::Message;
use crate::raw::{
    Action, Entry, Flag, Journal, Kind, Outcome, ReplyTicket, Site, Stamp, Verdict, Worker,
};

/// Undoes or keeps a message's entries, stops or supervises its actor, and adds reports. Returns the settled journal.
#[inline(always)]
pub(super) fn settle<A: Actor, const MAY_GROW: bool>(
    turn: &Turn<'_, '_, A, MAY_GROW>,
    journal: Journal,
) -> Journal {
    let Delivery { worker, message, frame, now, first_entry, .. } = **turn;
    let (verdict, outcome, mut flags) =
        (journal.verdict, journal.verdict.outcome(), journal.flags());
    let mut kept = keep_entries(worker, first_entry, journal);
    // SAFETY: it is this lane's turn at the actor. A message only stops it, faults or panics after finding it alive,
    // and only this function empties its slot, once for each message.
    let actor = || unsafe { worker.found(frame.actor, frame.generation) };
    if outcome == Outcome::HANDLED && flags & Journal::STOPS != 0 {
        actor().vacate();
        report_stop(worker, message, now, first_entry + kept);
        kept += 1;
    } else if outcome != Outcome::HANDLED {
        flags &= Journal::LOGGED | Journal::GROWS;
        if outcome == Outcome::PANICKED || outcome == Outcome::FAULTED {
            let action = actor().supervise(outcome == Outcome::PANICKED, now);
            if const { !A::LAYOUT.accepts_any_bytes } && action == Action::POISON {
                // SAFETY: the turn's worker has `A`s.
                unsafe { actor().zero_if_invalid::<A>() };
            }
            let lanes = turn.lanes().count() as u32;
            report_fault(worker, message, now, first_entry + kept, (verdict, action), lanes);
            kept += 1;
        }
        report_death(worker, message, now, first_entry + kept, verdict);
        kept += 1;
    }
    Journal::new(verdict, kept, flags | Journal::SETTLED)
}

/// Undoes the entries that are not to be sent, and closes the gaps between the others. Returns how many are kept.
#[cold]
#[inline(never)]
fn keep_entries(worker: Worker<'_>, first: u32, journal: Journal) -> u32 {
    let mut kept = 0;
    for number in first..first + journal.staged() {
        if conclude(worker, number, journal.verdict.outcome() == Outcome::HANDLED, journal.flags())
        {
            if number != first + kept {
                let ((from, bytes), (to, payload)) =
                    (worker.entry(number), worker.entry(first + kept));
                to.set(from.get());
                payload.copy_from(bytes, from.get().length);
            }
            kept += 1;
        }
    }
    kept
}

/// Returns whether an entry is to be sent, now that its handler has ended. If not, this gives back any quota or room
/// that it holds. A spawn is never sent: it takes effect or is undone here.
#[inline(always)]
fn conclude(worker: Worker<'_>, number: u32, succeeded: bool, flags: u32) -> bool {
    let entry = worker.entry(number).0.get();
    let is_wanted = match entry.kind {
        Kind::SPAWN => false,
        Kind::REPLY => flags & Journal::FORWARDED == 0,
        _ => entry.frame.flag.tag() != Flag::UNUSED,
    };
    if succeeded && is_wanted {
        return true;
    }
    if let Some(quota) = entry.kind.quota() {
        worker.shard().used(quota).fetch_add(u64::MAX);
    } else if entry.kind == Kind::SPAWN {
        worker.conclude_spawn(number, succeeded);
    } else {
        worker.release_hold(number);
    }
    false
}

/// Enough of a delivery to make a report about its message.
#[inline(always)]
fn about<'a>(worker: Worker<'a>, message: Message<'a>, now: Stamp) -> Delivery<'a> {
    Delivery {
        worker,
        message,
        frame: worker.frame_of(message, arch::lane()),
        now,
        first_entry: 0,
        recording: None,
    }
}

#[cold]
#[inline(never)]
fn report_stop<'a>(worker: Worker<'a>, message: Message<'a>, now: Stamp, entry: u32) {
    let actor = about(worker, message, now).address();
    worker.entry(entry).0.set(Entry::new(
        Kind::STOPPED,
        actor,
        now,
        Flag::new(0, ReplyTicket::NONE),
    ));
}

#[cold]
#[inline(never)]
fn report_fault<'a>(
    worker: Worker<'a>,
    message: Message<'a>,
    now: Stamp,
    entry: u32,
    (verdict, action): (Verdict, Action),
    team_size: u32,
) {
    let (place, payload) = worker.entry(entry);
    // Any lane of a team may be the one that panicked. The lowest is reported.
    let lanes = (arch::lane()..arch::lane() + team_size).rev();
    let has_site = lanes.fold(false, |found, lane| worker.take_site(lane, payload) | found);
    let length = if has_site { size_of::<Site>() as u32 } else { 0 };
    let report = about(worker, message, now).report(Kind::FAULT, length, verdict);
    place.set(Entry { details: [verdict.0, action.0.into()], ..report });
}

#[cold]
#[inline(never)]
fn report_death<'a>(
    worker: Worker<'a>,
    message: Message<'a>,
    now: Stamp,
    entry: u32,
    verdict: Verdict,
) {
    let ((place, payload), bytes) = (worker.entry(entry), worker.bytes_of(message));
    let report = about(worker, message, now).report(Kind::DEAD, bytes.room(), verdict);
    place.set(Entry { worker: message.frame().generation, ..report });
    payload.copy_from(bytes, u32::MAX);
}

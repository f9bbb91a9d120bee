//! What follows when a handler did more than succeed and send: it failed, spawned, left a permit
//! unused, forwarded its `ask`, or stopped its actor.

use super::deliver::Delivery;
use crate::raw::arch;
use crate::raw::mem::Message;
use crate::raw::{Entry, Flag, Journal, Kind, Outcome, Site, Stamp, Ticket, Worker};

/// Works from this lane's journal, and leaves the result there. A panic may be in the site of this
/// lane or of the `sites - 1` after it.
///
/// # Safety
///
/// No other lane is at the message's actor, and this has not been done for the message before.
#[cold]
#[inline(never)]
pub(super) unsafe fn settle<'a>(
    worker: Worker<'a>,
    message: Message<'a>,
    now: Stamp,
    first_entry: u32,
    sites: u32,
) {
    let frame = message.frame();
    let delivery =
        Delivery { worker, message, frame, now, first_entry, recording: None, express: None };
    let journal = worker.journal().get();
    let (verdict, staged, mut flags) = (journal.verdict, journal.staged(), journal.flags());
    let (outcome, mut kept) = (verdict.outcome(), 0);
    for number in first_entry..first_entry + staged {
        if conclude(worker, number, outcome == Outcome::HANDLED, flags) {
            // The entries that stay close up, so that all that are listed are in use.
            if number != first_entry + kept {
                let ((from, bytes), (to, payload)) =
                    (worker.entry(number), worker.entry(first_entry + kept));
                to.set(from.get());
                payload.copy_from(bytes, from.get().length);
            }
            kept += 1;
        }
    }

    let mut add = |entry: Entry| {
        let (place, payload) = worker.entry(first_entry + kept);
        kept += 1;
        place.set(entry);
        (place, payload)
    };
    // SAFETY: the caller's promise. Each of the outcomes that use the slot found the actor alive.
    let actor = || unsafe { worker.found(frame.actor, frame.generation) };
    if outcome == Outcome::HANDLED && flags & Journal::STOPS != 0 {
        actor().vacate();
        add(Entry::new(Kind::STOPPED, delivery.address(), now, Flag::new(0, Ticket::NONE)));
    } else if outcome != Outcome::HANDLED {
        flags &= Journal::LOGGED;
        if outcome == Outcome::PANICKED || outcome == Outcome::FAULTED {
            let action = actor().supervise(outcome == Outcome::PANICKED, now);
            let report = Entry {
                details: [verdict.0, action.0.into()],
                ..delivery.report(Kind::FAULT, 0, verdict)
            };
            let (place, payload) = add(report);
            // Any lane of a team may be the one that panicked. The lowest is reported.
            let lanes = (arch::lane()..arch::lane() + sites).rev();
            if lanes.fold(false, |found, lane| worker.take_site(lane, payload) | found) {
                place.set(Entry { length: size_of::<Site>() as u32, ..report });
            }
        }
        let bytes = worker.bytes_of(message);
        add(delivery.report(Kind::DEAD, bytes.room(), verdict)).1.copy_from(bytes, u32::MAX);
    }
    worker.journal().set(Journal::new(verdict, kept, flags | Journal::SETTLED));
}

/// Returns whether an entry of a handler that has ended is to leave. If not, it is undone.
#[inline]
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
    } else if let Some(shard) = worker.find(entry.kernel).filter(|_| entry.kind == Kind::HELD) {
        shard.sibling(entry.worker).give_back(1);
    }
    false
}

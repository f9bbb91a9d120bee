//! Back-pressure: queues stretch, and the pressure goes back to where work enters.
//!
//! **Congestion.** A worker that sends to an overflowing inbox takes note of it, and so does one that
//! sends to a worker which has such a note. While it lasts, the worker serves its own inbox as usual,
//! so no cycle can deadlock. But after a message from the host that made sends, its mailbox stays
//! closed until the overflowing inbox has worked off some more. A paused inbox causes no congestion,
//! so a host may send first and activate afterwards.
//!
//! **Pauses.** The host gives a worker a window of events and publications that may be waiting. The
//! source whose handlers go beyond it is paused until the host has caught up.

use crate::raw::arch;
use crate::raw::mem::{InboxWord, StateView};
use crate::raw::{Platform, Quota, Source, Stamp, Word, Worker};

/// For each send, the overflowing inbox has to handle this many messages, and one more for each
/// `DEPTH_PER_COST` that it holds. So its depth levels off even if messages multiply on their way.
const MIN_COST: u32 = 8;
const DEPTH_PER_COST: u32 = 4096;

/// The longest that a mailbox stays closed, so that a slow or hung receiver cannot block the host's asks for ever.
const MAX_WAIT_MICROS: u64 = 100_000;

/// The state of the inbox with this key, while it overflows and is being worked off.
#[inline]
fn overflowing(worker: Worker<'_>, key: u64) -> Option<InboxWord> {
    let inbox = worker.find_shard(key)?;
    let queue = inbox.look();
    (queue.depth() >= inbox.route.capacity && !queue.is_sealed() && inbox.is_running().load() != 0)
        .then_some(queue)
}

/// Notes that the step's sends led to an overflowing inbox. Lanes pass its key, or 0.
#[cold]
#[inline(never)]
pub(super) fn note_congestion(mut state: StateView<'_>, platform: &impl Platform, key: u64) {
    let (worker, key) =
        (state.worker, arch::broadcast(key, arch::ballot(key != 0).trailing_zeros()));
    state.update(|state| {
        // An inbox that is already noted is kept, because `resume_tail` counts in that inbox's tickets.
        let key = if state.congestion == 0 { key } else { state.congestion };
        let Some(queue) = overflowing(worker, key) else {
            return;
        };
        if core::mem::replace(&mut state.congestion, key) == 0 {
            worker.shard().congestion().store(key);
        }
        state.is_routine = 0;
        if state.source == Source::MAILBOX {
            let cost = state.postings.saturating_mul(MIN_COST + queue.depth() / DEPTH_PER_COST);
            state.resume_tail = queue.tail().wrapping_add(cost.min(i32::MAX as u32));
            state.resume_time = Stamp::from_micros(platform.wall().micros() + MAX_WAIT_MICROS);
        }
    });
}

/// Whether more events or publications are waiting on the host than its windows allow.
#[inline]
fn is_beyond_window(worker: Worker<'_>) -> bool {
    [Quota::Events, Quota::Publications].into_iter().any(|quota| {
        let (shared, used) = (worker.shared(), worker.shard().used(quota).load());
        let [window, freed] =
            [Word::window(quota), Word::freed(quota)].map(|word| shared.word(word).load());
        window != 0 && used.saturating_sub(freed) > window
    })
}

/// Pauses the source of the latest batch, if its events or publications went beyond the window.
#[inline]
pub(super) fn check_window(state: &mut StateView<'_>) {
    let worker = state.worker;
    state.update(|state| {
        if is_beyond_window(worker) {
            (state.paused, state.is_routine) = (state.paused.with(state.source), 0);
        }
    });
}

/// Ends the congestion and the pauses that are over, and returns the sources that stay closed.
#[inline]
pub(super) fn closed_sources(state: &mut StateView<'_>, platform: &impl Platform) -> Source {
    let worker = state.worker;
    if state.congestion == 0 && state.paused == Source::NONE {
        return Source::NONE;
    }
    state.update(|state| {
        if state.paused != Source::NONE && !is_beyond_window(worker) {
            state.paused = Source::NONE;
        }
        let queue = overflowing(worker, state.congestion);
        if queue.is_none() && core::mem::take(&mut state.congestion) != 0 {
            worker.shard().congestion().store(0);
        }
        let is_owed =
            |queue: InboxWord| state.resume_tail.wrapping_sub(queue.tail()).cast_signed() > 0;
        // A wall clock that was set back must not lengthen the wait.
        let left = || state.resume_time.micros().wrapping_sub(platform.wall().micros());
        if !(queue.is_some_and(is_owed) && left() <= MAX_WAIT_MICROS) {
            state.resume_time = Stamp::ZERO;
        }
    });
    if state.resume_time == Stamp::ZERO { state.paused } else { state.paused.with(Source::MAILBOX) }
}

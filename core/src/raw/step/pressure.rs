//! Back-pressure: a full inbox overflows instead of refusing, and workers slow down the messages that bring new work.
//! They do so by *closing* a source, which means taking no messages from it for now.
//!
//! **Congestion.** A worker that sends to an overflowing inbox takes note of it, and so does one that sends to a worker
//! which has such a note. While the congestion lasts, the worker serves its own inbox as usual, so no cycle can
//! deadlock. But after a message from the host that made sends, its mailbox stays closed until the overflowing inbox
//! has worked off some more. An inbox causes no congestion while its kernel is paused, or is stuck for lack of memory.
//! So a host may send first and activate the kernel afterwards.
//!
//! **Pauses.** The host gives a worker a *window*: how many of its events, publications and timers may wait on the
//! host. A source whose handlers exceed the window is paused until the host has caught up.
//!
//! **Floods.** No send is refused for want of memory. Instead, a source whose step has needed overflow pages beyond the
//! budget is closed until there is room again, or the inbox that it floods has been worked off. Workers that need no
//! pages go on, and so free some. A worker that sends no more than it takes from its inbox may be the one that frees
//! pages, so it gets a higher limit.

use crate::raw::arch::{self, LANES};
use crate::raw::mem::{InboxWord, StateView};
use crate::raw::{Platform, Quota, Source, Stamp, Word, Worker};

/// Before a sender's mailbox reopens, the overflowing inbox has to handle this many messages for each send, and one more
/// for each `DEPTH_PER_COST` messages that it holds. So its depth levels off even if messages multiply on their way.
const MIN_COST: u32 = 8;
const DEPTH_PER_COST: u32 = 4096;

/// The longest that a mailbox stays closed, so that a slow or hung receiver cannot block the host's asks for ever.
const MAX_WAIT_MICROS: u64 = 100_000;

/// The queue word of the inbox with this key, if it overflows, is not sealed, and its worker is handling messages.
#[inline]
fn overflowing(worker: Worker<'_>, key: u64) -> Option<InboxWord> {
    let inbox = worker.find_shard(key)?;
    let queue = inbox.look();
    (queue.depth() >= inbox.route.capacity && !queue.is_sealed() && inbox.is_running().load() != 0)
        .then_some(queue)
}

/// Notes that a step's sends led to an overflowing inbox. Each lane passes that inbox's key, or 0. `taken` is how many
/// messages the step took.
#[cold]
#[inline(never)]
pub(super) fn note_congestion(
    mut state: StateView<'_>,
    platform: &impl Platform,
    key: u64,
    taken: u32,
) {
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
    note_flood(state, taken);
}

/// Closes the source of a step that has taken this many messages, if its sends need pages beyond the budget.
#[inline(always)]
fn note_flood(mut state: StateView<'_>, taken: u32) {
    let (worker, end) = (state.worker, state.postings);
    let only_passes_on = state.source == Source::INBOX && end <= taken;
    if !arch::any(is_over_budget(worker, only_passes_on)) {
        return;
    }
    // The deepest inbox is the one to wait for, since the others may be worked off while it grows on.
    let (mut deepest, mut key) = (0, 0);
    for first in (0..end).step_by(LANES as usize) {
        let message = worker.outgoing(first, end);
        let own = if message.needs_page() { message.inbox_key() } else { 0 };
        let depth = worker.find_shard(own).map_or(0, |inbox| inbox.look().depth());
        while let Some(lane) = arch::ballot(depth > deepest).checked_ilog2() {
            (deepest, key) = (arch::shuffle(depth, lane), arch::broadcast(own, lane));
        }
    }
    if key != 0 {
        state.update(|state| {
            state.flooding = state.flooding.with(state.source);
            (state.flooded_inbox, state.is_routine) = (key, 0);
            if state.source == Source::INBOX {
                state.only_passes_on = only_passes_on.into();
            }
        });
    }
}

#[inline]
fn is_over_budget(worker: Worker<'_>, only_passes_on: bool) -> bool {
    let budget = worker.page_budget();
    budget.charged >= if only_passes_on { budget.most } else { budget.allowed }
}

/// Opens the sources that have waited for memory and may now have it.
#[inline]
pub(super) fn end_starvation(state: &mut StateView<'_>) {
    let worker = state.worker;
    if state.slotless.with(state.flooding) == Source::NONE && state.retries == 0 {
        return;
    }
    state.update(|state| {
        let retries = core::mem::take(&mut state.retries) != 0;
        if state.slotless != Source::NONE
            && (retries || worker.shard().may_have_slot(state.keys_used))
        {
            state.slotless = Source::NONE;
        }
        if state.wanted_pages != 0 {
            let budget = worker.page_budget();
            if budget.charged + u64::from(state.wanted_pages) > budget.most {
                return;
            }
            (state.wanted_pages, state.flooded_inbox) = (0, 0);
        }
        let overflows = worker.find_shard(state.flooded_inbox).is_some_and(|inbox| {
            inbox.look().depth() >= inbox.route.capacity && !inbox.look().is_sealed()
        });
        if !overflows || !is_over_budget(worker, false) {
            state.flooding = Source::NONE;
        } else if !is_over_budget(worker, state.only_passes_on != 0) {
            state.flooding = state.flooding.without(Source::INBOX);
        }
    });
}

/// Whether more events, publications or timers are waiting on the host than its windows allow.
#[inline]
fn is_beyond_window(worker: Worker<'_>) -> bool {
    [Quota::Events, Quota::Publications, Quota::Timers].into_iter().any(|quota| {
        let (shared, used) = (worker.shared(), worker.shard().used(quota).load());
        let [window, freed] =
            [Word::window(quota), Word::freed(quota)].map(|word| shared.word(word).load());
        window != 0 && used.saturating_sub(freed) > window
    })
}

/// Pauses the source of the latest batch, if more events, publications or timers now wait on the host than the window
/// allows.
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

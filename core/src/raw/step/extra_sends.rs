//! Room in the outbox for handlers that send more than their `SENDS`.
//!
//! Such a handler first says how many sends it needs. Its message stays pending, which leaves its batch unfinished. The
//! message gets its entries here, and is delivered again when the batch goes on. If the memory budget lacks the pages,
//! the batch ends before that message, and its source waits.

use crate::raw::arch;
use crate::raw::mem::{Spilled, StateView};
use crate::raw::{Cause, Grant, Journal, Limit, Platform, Source, Status, Verdict};
use crate::{Fault, Refusal};

/// What becomes of an unfinished batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    GoesOn,
    /// The whole batch stays in its source, to be taken again later.
    Waits,
    /// The lanes must leave, because the host has to add memory or a panic has ended a lane.
    Broken,
}

/// Gives each lane's message the entries that its journal asks for. `name` identifies the message, and has its source in the
/// upper half.
#[cold]
#[inline(never)]
pub(super) fn make_room<P: Platform>(mut state: StateView<'_>, platform: &P, name: u64) -> Sequel {
    let journal = state.worker.journal().get();
    let grant = Grant { message: name, first: 0, extra_sends: journal.staged() };
    // A message's entries are consecutive, so the grant also replaces the lane's usual entries.
    let entries = (state.worker.map.entry_count - P::BATCHES) / arch::LANES;
    let is_busy = arch::lane() < state.unfinished.max(1);
    let ended = arch::ballot(is_busy && !journal.is_pending());
    let mut lanes = arch::ballot(is_busy && journal.is_pending() && grant.extra_sends != 0);
    while lanes != 0 {
        let lane = lanes.trailing_zeros();
        let (message, extra_sends) =
            (arch::broadcast(grant.message, lane), arch::shuffle(grant.extra_sends, lane));
        // A batch cannot end before a message that has been handled.
        let (wanted, can_wait) = (Grant { message, first: 0, extra_sends }, ended >> lane == 0);
        match state.spill(lane, wanted, (entries.saturating_add(extra_sends), can_wait), platform) {
            Spilled::Granted => {}
            Spilled::Later if !platform.grow() => return Sequel::Broken,
            Spilled::Lacks(pages) if can_wait => {
                return cut_batch(state, lane, Source((name >> 32) as u32), pages);
            }
            _ if arch::lane() == lane => {
                let code = Fault::from(Refusal::Full).code();
                let verdict = Verdict::faulted(code, Cause::new(Limit::Budget, 0));
                state.worker.journal().set(Journal::new(verdict, 0, 0));
            }
            _ => {}
        }
        lanes &= lanes - 1;
    }
    Sequel::GoesOn
}

/// Ends the batch before `lane`. If that leaves the batch empty, the source is closed until the budget has room for
/// `pages` more.
#[inline(always)]
fn cut_batch(mut state: StateView<'_>, lane: u32, source: Source, pages: u32) -> Sequel {
    state.update(|state| {
        state.unfinished = lane;
        if lane == 0 {
            (state.flooding, state.wanted_pages) = (state.flooding.with(source), pages);
            // No handler is running any more.
            state.status.beat = (state.status.beat | 1) + 1;
        }
    });
    if lane != 0 {
        return Sequel::GoesOn;
    }
    state.show(Status::ENDS);
    Sequel::Waits
}

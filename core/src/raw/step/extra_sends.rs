//! Room in the outbox for handlers that send more than their `SENDS`.
//!
//! Such a message says how many sends it needs, and stays pending, which leaves its batch unfinished.
//! It gets its entries here, and is delivered again when the batch goes on.

use crate::raw::arch;
use crate::raw::mem::{Spilled, StateView};
use crate::raw::{Cause, Grant, Journal, Limit, Platform, Verdict};
use crate::{Fault, Refusal};

/// Gives each lane's message, which `name` identifies, the entries that its journal asks for. If they exceed the whole
/// memory budget, the journal gets a fault. Returns `false` if the pool of pages has to grow first.
#[cold]
#[inline(never)]
pub(super) fn make_room<P: Platform>(mut state: StateView<'_>, platform: &P, name: u64) -> bool {
    let journal = state.worker.journal().get();
    let grant = Grant { message: name, first: 0, extra_sends: journal.staged() };
    // A message's entries are consecutive, so the grant also replaces the lane's usual entries.
    let entries = (state.worker.map.entry_count - P::BATCHES) / arch::LANES;
    let is_busy = arch::lane() < state.unfinished.max(1);
    let mut lanes = arch::ballot(is_busy && journal.is_pending() && grant.extra_sends != 0);
    while lanes != 0 {
        let lane = lanes.trailing_zeros();
        let (message, extra_sends) =
            (arch::broadcast(grant.message, lane), arch::shuffle(grant.extra_sends, lane));
        let wanted = Grant { message, first: 0, extra_sends };
        match state.spill(lane, wanted, entries.saturating_add(extra_sends), platform) {
            Spilled::Later if !platform.grow() => return false,
            Spilled::Later | Spilled::Refused if arch::lane() == lane => {
                let code = Fault::from(Refusal::Full).code();
                let verdict = Verdict::faulted(code, Cause::new(Limit::Budget, 0));
                state.worker.journal().set(Journal::new(verdict, 0, 0));
            }
            _ => {}
        }
        lanes &= lanes - 1;
    }
    true
}

//! Copies the slots that a batch is about to change, while the host reads the kernel as it was at an earlier moment.

use super::{Executor, Stepper};
use crate::raw::mem::{Message, StateView, UndoLog};
use crate::raw::{Stamp, UndoEntry, arch};

impl<'a, P: Executor> Stepper<'a, P> {
    /// Readies the first `length` messages of a keyed kernel, or of one that keeps an undo log. Returns how many of those
    /// can be handled now.
    #[inline(always)]
    pub(super) fn prepare(
        &mut self,
        message: Message<'a>,
        mut length: u32,
        now: Stamp,
        keeps_log: bool,
    ) -> u32 {
        if keeps_log {
            length = length.min(self.state.out_of_line(room));
        }
        let mut missing = 0;
        if self.worker().is_keyed() {
            (length, missing) = self.find_receivers(message, length, now);
        }
        if keeps_log {
            self.state.out_of_line(|state| copy_slots(state, message, length, missing));
        }
        length
    }
}

#[inline(always)]
fn log<'a>(state: &StateView<'a>) -> Option<UndoLog<'a>> {
    // SAFETY: a state's view is its worker's, and the command has just been checked.
    state.command.keeps_undo_log().then(|| unsafe { UndoLog::of(state.worker.shard()) })
}

#[cold]
#[inline(never)]
fn room(state: StateView<'_>) -> u32 {
    log(&state).map_or(u32::MAX, UndoLog::room)
}

/// `missing` has the lanes whose keys had no living actor.
#[cold]
#[inline(never)]
fn copy_slots(state: StateView<'_>, message: Message<'_>, length: u32, missing: u32) {
    let (worker, frame) = (state.worker, state.worker.frame_of(message, arch::lane()));
    let was_empty = missing >> arch::lane() & 1 != 0 && !worker.shard().is_poisoned(frame.actor);
    let entry = UndoEntry { position: frame.actor, was_empty: was_empty.into() };
    // A message with an odd generation has no receiver.
    log(&state).inspect(|log| log.add(entry, arch::lane() < length && frame.generation & 1 == 0));
}

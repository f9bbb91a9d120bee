//! Copies the slots that a batch is about to change, while the host reads the kernel as it was at an earlier moment.

use super::{Executor, Stepper};
use crate::raw::mem::{Message, StateView, UndoLog};
use crate::raw::{Stamp, UndoEntry, arch};

impl<'a, P: Executor> Stepper<'a, P> {
    /// Prepares the first `length` messages of a batch: it finds the actors of their keys, and copies their slots to the
    /// undo log if there is one. Returns how many of them can be handled now.
    #[inline(always)]
    pub(super) fn prepare(&mut self, message: Message<'a>, mut length: u32, now: Stamp) -> u32 {
        if self.state.command.keeps_undo_log() {
            length = length.min(log(&self.state).map_or(u32::MAX, UndoLog::room));
        }
        if self.worker().is_keyed() {
            length = self.find_receivers(message, length, now);
        }
        if self.state.command.keeps_undo_log() {
            self.state.out_of_line(|state| copy_slots(state, message, length));
        }
        length
    }
}

#[inline(always)]
fn log<'a>(state: &StateView<'a>) -> Option<UndoLog<'a>> {
    // SAFETY: only the shard's worker has a `StateView`, and its command to keep the log has just been checked.
    state.command.keeps_undo_log().then(|| unsafe { UndoLog::of(state.worker.shard()) })
}

#[cold]
#[inline(never)]
fn copy_slots(state: StateView<'_>, message: Message<'_>, length: u32) {
    let (worker, frame) = (state.worker, state.worker.frame_of(message, arch::lane()));
    let was_empty =
        state.missing_lanes >> arch::lane() & 1 != 0 && !worker.shard().is_poisoned(frame.actor);
    let entry = UndoEntry { position: frame.actor, was_empty: was_empty.into() };
    // Only log the slot if the message is for its current actor. A stale address may name a slot in which a later lane
    // has just started another.
    let has_actor = worker.generation(frame.actor) & !1 == frame.generation;
    log(&state).inspect(|log| log.add(entry, arch::lane() < length && has_actor));
}

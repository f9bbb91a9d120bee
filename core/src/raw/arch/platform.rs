//! What the worker step needs from the executor that runs it.

use crate::raw::{Level, Site, Stamp};

/// An executor: a warp on the GPU, a thread on the CPU.
///
/// # Safety
///
/// `take_page` gives `PAGE_SIZE` bytes, aligned to `PAGE_ALIGN`, that every worker can reach and
/// nothing else uses until `give_page`. `state_copy` gives memory that only this executor uses. If it `has_doors`, every kernel
/// that it steps has a stream.
pub unsafe trait Platform {
    /// How many batches a step may run before it publishes.
    const BATCHES: u32;
    /// The highest tier that the step has the code of.
    const LEVEL: Level;
    /// Whether the host's memory is slow to reach, so that gateways do the routine traffic with it.
    const HAS_GATEWAYS: bool;

    /// The wall clock. Lanes may disagree on it.
    fn wall(&self) -> Stamp;

    /// Whether the step must end before the batch that it has just found, as when a kernel was launched since the step's
    /// directory was made.
    #[inline(always)]
    fn is_called(&self) -> bool {
        false
    }

    /// After how many batches a step that has run `done` is to ask again, or `None` if its time is up.
    #[inline(always)]
    fn goes_on(&self, _done: u32) -> Option<u32> {
        Some(u32::MAX)
    }

    /// Says that a worker is getting a message in this step.
    #[inline(always)]
    fn wake(&self, _kernel: u32, _worker: u32) {}

    /// The address of a page for an inbox's overflow, or `None` until the pool has grown.
    fn take_page(&self) -> Option<u64>;

    /// # Safety
    ///
    /// The page came from `take_page`, and nobody uses it any more.
    unsafe fn give_page(&self, page: u64);

    /// Counts a page against the memory budget. Taking one does not, since a sender may lose the race
    /// to link it, and such a page must not make anybody wait.
    fn charge_page(&self);

    /// Undoes one `charge_page`.
    fn refund_page(&self);

    /// Has the host add the layers that kernels have asked for. Returns `false` if that, or more
    /// overflow pages, can only come once the executor has left. Else it is done, or refused.
    #[inline(always)]
    fn grow(&self) -> bool {
        true
    }

    /// Says that the worker has handed its actors over for a round.
    #[inline(always)]
    fn wake_helpers(&self) {}

    /// Says that the step is about to change the worker's status. Every lane calls this.
    #[inline(always)]
    fn announce_change(&self) {}

    /// Whether small asks come to its workers' doors, and not only to their mailboxes.
    #[inline(always)]
    fn has_doors(&self) -> bool {
        false
    }

    /// Runs handlers, and returns the place of a panic in one. A platform that cannot unwind keeps this default: its
    /// panic handler records the place in the lane's site, and ends the lane.
    #[inline(always)]
    #[expect(clippy::result_large_err, reason = "there is no heap, and a step calls this once")]
    fn guard<T>(&self, handlers: impl FnOnce() -> T) -> Result<T, Site> {
        Ok(handlers())
    }

    /// The address of the executor's own copy of the worker's state, if it works on one.
    #[inline(always)]
    fn state_copy(&self) -> Option<u64> {
        None
    }
}

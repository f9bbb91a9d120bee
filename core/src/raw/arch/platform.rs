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
    /// The highest tier of observability that the step is compiled for.
    const LEVEL: Level;
    /// Whether the host's memory is slow to reach, so that gateways do the routine traffic with it.
    const HAS_GATEWAYS: bool;

    /// The wall clock. Lanes may disagree on it.
    fn wall(&self) -> Stamp;

    /// Whether the executor is needed elsewhere, so that the step must end without running the batch that it has just
    /// found. For example, a kernel may have been launched that the step's table of routes lacks.
    #[inline(always)]
    fn is_called(&self) -> bool {
        false
    }

    /// Whether a step that has taken `done` messages may go on. Returns the count of messages at which to ask again, or
    /// `None` if the step's time is up.
    #[inline(always)]
    fn goes_on(&self, _done: u32) -> Option<u32> {
        Some(u32::MAX)
    }

    /// Tells the executor that this step sends a message to that worker, which may need waking.
    #[inline(always)]
    fn wake(&self, _kernel: u32, _worker: u32) {}

    /// The address of a page for an inbox's overflow, or `None` until the pool has grown.
    fn take_page(&self) -> Option<u64>;

    /// # Safety
    ///
    /// The page came from `take_page`, and nobody uses it any more.
    unsafe fn give_page(&self, page: u64);

    /// Counts a page against the memory budget. `take_page` does not, since a sender may lose the race to link its page
    /// to the inbox, and such a page must not make anybody wait.
    fn charge_page(&self);

    /// Undoes one `charge_page`.
    fn refund_page(&self);

    /// Has the host add the layers that kernels have asked for. Returns `false` if layers, or more overflow pages, can
    /// only be added once the executor has left the GPU. Otherwise the host has added the layers, or refused.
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

    /// Runs handlers, and returns the source location of a panic in one. A platform that cannot unwind keeps this
    /// default: its panic handler records the location in the lane's `Site`, and ends the lane.
    #[inline(always)]
    #[expect(clippy::result_large_err, reason = "there is no heap, and a step calls this once")]
    fn guard<T>(&self, handlers: impl FnOnce() -> T) -> Result<T, Site> {
        Ok(handlers())
    }

    /// The address of the executor's own copy of the `WorkerState`, if it works on one.
    #[inline(always)]
    fn state_copy(&self) -> Option<u64> {
        None
    }
}

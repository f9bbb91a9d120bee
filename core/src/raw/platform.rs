//! What the worker step needs from the machine that it runs on.

use super::{Directory, Level, Site, Stamp};

/// A team of lanes that step one worker together: a warp on the GPU, one thread on the CPU.
///
/// Every lane makes the same sequence of calls to `sync`, `ballot`, `broadcast` and `peers`. A
/// mask has one bit for each lane, and lane 0 is the leader.
///
/// # Safety
///
/// The step relies on these operations to give each actor to one lane at a time, so they must do
/// what they say. A directory, and the memory of its kernels, lasts until the step is over.
pub unsafe trait Platform {
    /// How many lanes there are, from 1 to 32. A batch gives each at most one message.
    const LANES: u32;
    /// How many batches a step may run before it publishes.
    const BATCHES: u32;
    /// The highest tier that the step has the code of.
    const LEVEL: Level;

    fn lane(&self) -> u32;

    /// Waits for the other lanes, and makes each lane's earlier memory accesses visible to all.
    fn sync(&self);

    /// The mask of the lanes that pass `true`. A lane that a panic ended is not in it.
    fn ballot(&self, vote: bool) -> u32;

    /// The value that `lane` passes.
    fn broadcast(&self, value: u64, lane: u32) -> u64;

    /// The mask of the lanes that pass the same key as this one.
    fn peers(&self, key: u32) -> u32;

    /// The wall clock. Lanes may disagree on it.
    fn wall(&self) -> Stamp;

    /// Says that a lone lane is about to read or write here. Many lanes hide a miss among themselves.
    #[inline(always)]
    fn prefetch(&self, _address: *const u8, _writes: bool) {}

    /// The running kernels, among them every one that was launched before a message which the step
    /// has seen was sent. A step calls this once.
    fn directory(&mut self) -> Directory;

    /// Says that a worker has a new message. The number is its route's `executor` plus its own.
    fn wake(&mut self, executor: u32);

    /// Runs a handler. If it panics, this records where in `site`, and then either returns or ends
    /// the lane.
    ///
    /// # Safety
    ///
    /// `site` is this lane's element of an array with one for each lane.
    unsafe fn guard(&self, site: *mut Site, handler: impl FnOnce());
}

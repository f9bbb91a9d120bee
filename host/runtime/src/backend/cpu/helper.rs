//! A thread as it helps with rounds.

use std::cell::Cell;
use std::convert::Infallible;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use warpring_core::raw::stages::{self, Helper};
use warpring_core::raw::{Failure, Program, RoundControl, Stamp, help};

use super::panics::after_panic;
use crate::backend::memory;
use crate::backend::rounds::{Mover, Place};
use crate::port::Region;

/// Whether the other helpers, and the kernel's worker, must be woken because they have new work.
#[derive(Default)]
pub(super) struct ToWake {
    pub helpers: Cell<bool>,
    pub worker: Cell<bool>,
}

/// Does one task of a kernel, for the thread with this number. Returns whether there was one.
pub(super) type Help = unsafe fn(RoundControl<'_>, u32, &ToWake) -> bool;

/// # Safety
///
/// As for `help`.
pub(super) unsafe fn portable<P: Program>(
    control: RoundControl<'_>,
    thread: u32,
    to_wake: &ToWake,
) -> bool {
    let blamed = Cell::new(Failure::NOBODY);
    // SAFETY: the kernel was planned for `P`, this helper is made for it, and the executor is a thread.
    unsafe { help::<P>(control, &Thread::<false> { control, number: thread, to_wake, blamed }) }
}

/// # Safety
///
/// As for `help`, and the processor has AVX2 and FMA.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn avx2<P: Program>(
    control: RoundControl<'_>,
    thread: u32,
    to_wake: &ToWake,
) -> bool {
    let blamed = Cell::new(Failure::NOBODY);
    // SAFETY: the kernel was planned for `P`, this helper is made for it, and the executor is a thread.
    unsafe { help::<P>(control, &Thread::<true> { control, number: thread, to_wake, blamed }) }
}

/// A CPU thread as a helper of one kernel's rounds. Only `avx2` makes one with `AVX2` set.
struct Thread<'a, const AVX2: bool> {
    control: RoundControl<'a>,
    number: u32,
    to_wake: &'a ToWake,
    /// The actor whose code has panicked.
    blamed: Cell<u32>,
}

/// Records an actor's index if a panic drops it. Otherwise it is forgotten, so it costs nothing.
struct Blame<'a>(u32, &'a Cell<u32>);

impl Drop for Blame<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.1.set(self.0);
    }
}

impl<const AVX2: bool> Helper for Thread<'_, AVX2> {
    #[inline]
    fn wall(&self) -> Stamp {
        Stamp::wall()
    }

    #[inline(always)]
    fn blame<T>(&self, index: u32, work: impl FnOnce() -> T) -> T {
        let blame = Blame(index, &self.blamed);
        let result = work();
        std::mem::forget(blame);
        result
    }
}

impl<const AVX2: bool> stages::Thread for Thread<'_, AVX2> {
    #[inline(always)]
    fn share(&self) -> u32 {
        self.number
    }

    #[inline(always)]
    fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let work = || match AVX2 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this runs inside `avx2`.
            true => unsafe { super::platform::with_avx2(work) },
            _ => work(),
        };
        let payload = match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(result) => return Some(result),
            Err(payload) => payload,
        };
        let (index, found) = (self.blamed.replace(Failure::NOBODY), after_panic(payload));
        // SAFETY: only a task and the end of a stage are guarded.
        unsafe { self.control.note_panic(index, |site| *site = found) };
        None
    }

    #[inline(always)]
    fn wake_helpers(&self) {
        self.to_wake.helpers.set(true);
    }

    #[inline(always)]
    fn wake_worker(&self) {
        self.to_wake.worker.set(true);
    }
}

/// Moves the parts of a kernel whose helpers wait for it to grow.
pub(super) struct HostMover;

impl Mover for HostMover {
    type Error = Infallible;

    fn allocate(&mut self, size: usize) -> Option<Arc<dyn Region>> {
        memory::zeroed(size, std::iter::once((0, size))).ok()
    }

    fn copy(
        &mut self,
        (region, start): &Place,
        to: &Place,
        length: usize,
    ) -> Result<(), Infallible> {
        // SAFETY: nothing else uses the kernel's parts meanwhile.
        self.write(to, unsafe { region.read(*start..start + length) })
    }

    fn write(&mut self, (region, start): &Place, bytes: &[u8]) -> Result<(), Infallible> {
        // SAFETY: nothing else uses the kernel's parts or its map meanwhile.
        unsafe { region.edit(*start..start + bytes.len(), |to| to.copy_from_slice(bytes)) };
        Ok(())
    }
}

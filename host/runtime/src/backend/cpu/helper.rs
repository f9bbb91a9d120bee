//! A thread as it helps with rounds.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use warpring_core::raw::rounds::Helper;
use warpring_core::raw::{Failure, Program, RoundMemory, Stamp, help};

use super::panics::after_panic;

/// Whether the other helpers, and the kernel's worker, must be woken because they have new work.
#[derive(Default)]
pub(super) struct ToWake {
    pub helpers: Cell<bool>,
    pub worker: Cell<bool>,
}

/// Does one task of a kernel, for the thread with this number. Returns whether there was one.
pub(super) type Help = unsafe fn(RoundMemory<'_>, u32, &ToWake) -> bool;

/// # Safety
///
/// As for `help`.
pub(super) unsafe fn portable<P: Program>(
    memory: RoundMemory<'_>,
    thread: u32,
    to_wake: &ToWake,
) -> bool {
    let blamed = Cell::new(Failure::NOBODY);
    // SAFETY: the kernel was planned for `P`, this helper is made for its memory, and a thread has only one lane.
    unsafe { help::<P>(memory, &Thread::<false> { memory, number: thread, to_wake, blamed }) }
}

/// # Safety
///
/// As for `help`, and the processor has AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn avx2<P: Program>(
    memory: RoundMemory<'_>,
    thread: u32,
    to_wake: &ToWake,
) -> bool {
    let blamed = Cell::new(Failure::NOBODY);
    // SAFETY: the kernel was planned for `P`, this helper is made for its memory, and a thread has only one lane.
    unsafe { help::<P>(memory, &Thread::<true> { memory, number: thread, to_wake, blamed }) }
}

/// Only `avx2` makes one with `AVX2` set.
struct Thread<'a, const AVX2: bool> {
    memory: RoundMemory<'a>,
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
    #[inline(always)]
    fn share(&self) -> u32 {
        self.number
    }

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

    #[inline(always)]
    fn guard(&self, work: impl FnOnce()) -> bool {
        let work = || match AVX2 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this runs inside `avx2`.
            true => unsafe { super::platform::with_avx2(work) },
            _ => work(),
        };
        let Err(payload) = panic::catch_unwind(AssertUnwindSafe(work)) else {
            return true;
        };
        let (index, found) = (self.blamed.replace(Failure::NOBODY), after_panic(payload));
        // SAFETY: only a task and the end of a stage are guarded.
        unsafe { self.memory.note_panic(index, 0, |site| *site = found) };
        false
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

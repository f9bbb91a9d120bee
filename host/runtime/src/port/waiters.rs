//! The count of futures that are parked on a kernel. At zero, an executor has nobody to wake.
//!
//! No wake-up is lost, because each side writes, fences, and then reads what the other writes. A
//! future counts itself and registers its waker, and then looks again. An executor publishes its step,
//! and then reads the count.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::sync::{AtomicUsize, fence};

#[derive(Default)]
pub(super) struct Waiters(AtomicUsize);

/// Counts one future as parked, until this is dropped.
pub(super) struct Waiting<'a>(&'a Waiters);

impl Waiters {
    pub fn enter(&self) -> Waiting<'_> {
        self.0.fetch_add(1, Relaxed);
        Waiting(self)
    }

    /// How many futures are parked. It is only a hint, unless a fence or a lock orders it after the caller's change.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        self.count() != 0
    }

    /// Whether anybody may be waiting for a change that the caller has just made.
    #[inline]
    pub fn must_be_woken(&self) -> bool {
        fence(SeqCst);
        self.any()
    }
}

impl Waiting<'_> {
    /// The last look before the future sleeps, once its waker is registered.
    pub fn look_again<T>(&self, look: impl FnOnce() -> T) -> T {
        fence(SeqCst);
        look()
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

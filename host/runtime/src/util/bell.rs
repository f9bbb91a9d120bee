//! Lets an executor sleep, and senders wake it, with no lost wake-up.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::sync::{AtomicBool, Condvar, Mutex, fence};

/// One thread sleeps on a bell, and any thread may ring it.
///
/// The sleeper writes `asleep` and then looks for work; a sender writes its work and then looks at
/// `asleep`. With a fence between each write and look, at least one of them sees the other.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Bell {
    asleep: AtomicBool,
    lock: Mutex<()>,
    woken: Condvar,
}

impl Bell {
    /// Call this after publishing work. It costs one fence while the sleeper is awake.
    #[inline]
    pub fn ring(&self) {
        // Pairs with the fence in `sleep_unless`.
        fence(SeqCst);
        if self.asleep.load(Relaxed) {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.asleep.store(false, Relaxed);
        drop(guard);
        self.woken.notify_one();
    }

    /// Sleeps until the bell rings or `limit` has passed, unless there is work. `has_work` may take
    /// long, and ring bells.
    pub fn sleep_unless(&self, limit: Option<Duration>, has_work: impl FnOnce() -> bool) {
        self.asleep.store(true, Relaxed);
        fence(SeqCst);
        if has_work() {
            self.asleep.store(false, Relaxed);
            return;
        }
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        while self.asleep.load(Relaxed) {
            if let Some(limit) = limit {
                drop(self.woken.wait_timeout(guard, limit));
                return self.asleep.store(false, Relaxed);
            }
            guard = self.woken.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

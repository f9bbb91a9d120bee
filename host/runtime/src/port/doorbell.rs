//! How a sender tells an executor that one of its workers has something to do.
//!
//! A CPU thread stops polling a worker that stays idle, so that idle kernels cost a busy one nothing.
//! It *parks* the worker: it sets a flag, and then polls once more. A sender publishes its work, and
//! then reads the flag. With a fence between each write and read, at least one sees the other.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{AtomicBool, AtomicUsize, Bell, Mutex, fence};

/// The bell that an executor's thread sleeps on, with the flags by which other threads interrupt it.
pub(crate) struct ExecutorBell {
    pub bell: Bell,
    /// Set when the thread should end its current step early, and call `answer`.
    is_called: AtomicBool,
    /// Set from when the thread starts to sleep until the end of its first pass after waking. It is only a hint.
    pub is_resting: AtomicBool,
    /// The workers that were rung while they were parked, by kernel and number.
    rung: Mutex<Vec<(u32, u32)>>,
    /// Grows while the executor waits for a device that others are using, so that the wait does not count as a stall.
    pub delays: AtomicUsize,
}

impl Default for ExecutorBell {
    fn default() -> Self {
        let rung = Mutex::new(Vec::with_capacity(Self::ROOM));
        Self {
            bell: Bell::default(),
            is_called: AtomicBool::new(false),
            is_resting: AtomicBool::new(false),
            rung,
            delays: AtomicUsize::new(0),
        }
    }
}

impl ExecutorBell {
    /// This many workers can be rung at once with no allocation.
    pub const ROOM: usize = 64;

    /// Has the thread end its step after the running handler, or wakes it.
    pub fn call(&self) {
        self.is_called.store(true, Release);
        self.bell.ring();
    }

    #[inline(always)]
    pub fn is_called(&self) -> bool {
        self.is_called.load(Relaxed)
    }

    /// Clears `is_called`, and moves the workers that were rung into `rung`, which must be empty.
    pub fn answer(&self, rung: &mut Vec<(u32, u32)>) {
        self.is_called.swap(false, Acquire);
        std::mem::swap(&mut *self.rung.lock(), rung);
    }
}

/// One worker's doorbell.
pub(crate) struct Doorbell {
    pub executor: Arc<ExecutorBell>,
    /// The worker's kernel and number, or `None` if its executor never parks workers.
    name: Option<(u32, u32)>,
    is_parked: AtomicBool,
}

impl Doorbell {
    /// Every worker starts parked. `name` is its kernel and number, if its executor parks workers.
    pub fn new(executor: Arc<ExecutorBell>, name: Option<(u32, u32)>) -> Self {
        Self { executor, name, is_parked: AtomicBool::new(true) }
    }

    /// Call this after publishing work.
    #[inline]
    pub fn ring(&self) {
        fence(SeqCst);
        if self.is_parked() {
            self.unpark();
        }
    }

    /// Whether the worker is parked. A sender that asks under the channel's lock, after publishing, needs no
    /// fence, since the executor takes that lock between parking and its last poll.
    #[inline(always)]
    pub fn is_parked(&self) -> bool {
        self.is_parked.load(Relaxed)
    }

    pub fn unpark(&self) {
        match self.name {
            None => self.executor.bell.ring(),
            Some(name) if self.is_parked.swap(false, SeqCst) => {
                self.executor.rung.lock().push(name);
                self.executor.call();
            }
            Some(_) => {}
        }
    }

    /// Like `ring`, and also cuts the executor's current step short.
    pub fn interrupt(&self) {
        self.ring();
        self.executor.call();
    }

    /// Parks the worker. `exclude` must wait for any sender that holds the channel's lock in place of a
    /// fence. The executor must then poll once more.
    pub fn park(&self, exclude: impl FnOnce()) {
        self.is_parked.store(true, Relaxed);
        fence(SeqCst);
        exclude();
    }
}

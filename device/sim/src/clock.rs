//! Real time, and the device's view of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// Nanoseconds since the simulator's first use.
pub struct Clock {
    start: Instant,
    step: AtomicU64,
    offset: AtomicU64,
}

impl Clock {
    pub fn new() -> Self {
        Self { start: Instant::now(), step: AtomicU64::new(1), offset: AtomicU64::new(0) }
    }

    /// Undistorted time, for sleeps and time limits.
    pub fn now(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    /// The value of `%globaltimer`.
    pub fn global_timer(&self) -> u64 {
        let now = self.now();
        (now - now % self.step.load(Relaxed)).wrapping_add(self.offset.load(Relaxed))
    }

    /// Makes `%globaltimer` tick every `step` nanoseconds, starting from `offset`.
    pub fn distort(&self, step: u64, offset: u64) {
        self.step.store(step.max(1), Relaxed);
        self.offset.store(offset, Relaxed);
    }
}

//! Bounded busy-waiting.

use std::hint::spin_loop;
use std::thread;
use std::time::{Duration, Instant};

/// Paces a polling loop. The first turns only pause the core, and read no clock. Later ones yield
/// now and then, since the thread that is awaited may need this very core.
pub(crate) struct Spin {
    budget: Duration,
    turns: u32,
    start: Option<Instant>,
}

impl Spin {
    const TURNS_BETWEEN_YIELDS: u32 = 128;

    #[inline]
    pub const fn new(budget: Duration) -> Self {
        Self { budget, turns: 0, start: None }
    }

    /// Waits a moment. Returns `false` once the budget is spent.
    #[inline]
    pub fn again(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        if !self.turns.is_multiple_of(Self::TURNS_BETWEEN_YIELDS) {
            spin_loop();
            return true;
        }
        let start = *self.start.get_or_insert_with(Instant::now);
        thread::yield_now();
        start.elapsed() < self.budget
    }
}

//! The state and the message of the peers' actors.
//!
//! None of the libraries can wait until many actors are idle, and asking each would double their
//! work. So an actor answers a roll call on its last message, which costs one atomic operation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use tokio::sync::Notify;

use crate::work::INITIAL;

/// An amount in 8 bytes. The top bit marks the last message of a sample.
#[derive(Clone, Copy)]
pub struct Add(u64);

impl Add {
    const LAST: u64 = 1 << 63;

    pub fn new(amount: u64) -> Self {
        Self(amount)
    }

    pub fn last(amount: u64) -> Self {
        Self(amount | Self::LAST)
    }
}

pub struct Counter {
    total: u64,
    roll: Option<Arc<Roll>>,
}

impl Counter {
    pub fn new(roll: Option<Arc<Roll>>) -> Self {
        Self { total: INITIAL, roll }
    }

    #[inline]
    pub fn add(&mut self, add: Add) -> u64 {
        self.total += add.0 & !Add::LAST;
        if add.0 & Add::LAST != 0
            && let Some(roll) = &self.roll
        {
            roll.answer(self.total);
        }
        self.total
    }
}

#[derive(Default)]
pub struct Roll {
    absent: AtomicU32,
    total: AtomicU64,
    is_wrong: AtomicBool,
    complete: Notify,
}

impl Roll {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Starts a roll call. The messages that follow carry these stores to the actors.
    pub fn expect(&self, actors: u32, total: u64) {
        self.absent.store(actors, Ordering::Relaxed);
        self.total.store(total, Ordering::Relaxed);
    }

    fn answer(&self, total: u64) {
        if total != self.total.load(Ordering::Relaxed) {
            self.is_wrong.store(true, Ordering::Relaxed);
        }
        // Hands `is_wrong` on to the last actor, and so to `all_answered`.
        if self.absent.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.complete.notify_one();
        }
    }

    pub async fn all_answered(&self) {
        self.complete.notified().await;
        assert!(!self.is_wrong.load(Ordering::Relaxed), "an actor has the wrong total");
    }

    /// Waits until every counter is gone, so that the tear-down does not slow the next sample.
    pub async fn all_dropped(self: Arc<Self>) {
        while Arc::strong_count(&self) > 1 {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }
}

//! Timeouts for futures on any executor.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future;

use super::background::Alarm;

/// A timeout that starts at its first use, so that a call that never waits reads no clock.
#[derive(Debug)]
pub struct Deadline {
    timeout: Duration,
    start: Option<Instant>,
}

impl Deadline {
    /// A deadline that never comes.
    pub const NEVER: Self = Self::after(Duration::MAX);

    /// A deadline this long after the first wait.
    pub const fn after(timeout: Duration) -> Self {
        Self { timeout, start: None }
    }

    /// The future's output, or `None` if the deadline comes first.
    pub async fn limit<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let start = *self.start.get_or_insert_with(Instant::now);
        let Some(due) = start.checked_add(self.timeout) else {
            return Some(work.await);
        };
        // Checked before polling the work too. Otherwise a caller that retries work which is always ready
        // would never time out.
        if Instant::now() >= due {
            return None;
        }
        let mut alarm = Alarm::default();
        let expiry = poll_fn(|context| {
            if Instant::now() >= due {
                return Poll::Ready(None);
            }
            alarm.set(due, context.waker());
            Poll::Pending
        });
        future::or(async { Some(work.await) }, expiry).await
    }

    /// Repeats `done`, at growing intervals, until it holds or the deadline passes. This is for
    /// long waits on busy workers, which would be slowed if each step had to wake somebody.
    pub async fn poll(&mut self, mut done: impl FnMut() -> bool) -> bool {
        let mut pause = Duration::from_micros(20);
        while !done() {
            if self.limit(sleep(pause)).await.is_none() {
                return done();
            }
            pause = (pause + pause / 2).min(Duration::from_millis(1));
        }
        true
    }
}

/// Waits for this long.
pub async fn sleep(pause: Duration) {
    Deadline::after(pause).limit(pending::<()>()).await;
}

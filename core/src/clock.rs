//! The host's hybrid logical clock.

use core::fmt;
use core::time::Duration;
use std::time::SystemTime;

use portable_atomic::{AtomicU64, Ordering::Relaxed};

use crate::HlcTimestamp;
use crate::raw::Stamp;

impl Stamp {
    /// The wall clock's reading.
    #[inline]
    pub fn wall() -> Self {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::from_micros(elapsed.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl HlcTimestamp {
    /// The wall clock's reading. Unlike [`HlcClock::tick`], it can repeat or step back.
    #[inline]
    pub fn now(node_id: u64) -> Self {
        Stamp::wall().unpack(node_id)
    }
}

/// A hybrid logical clock that threads can share. It follows the wall clock, but never repeats a
/// reading and never steps back.
///
/// ```
/// use warpring_core::HlcClock;
///
/// let (here, there) = (HlcClock::new(1), HlcClock::new(2));
/// let sent = here.tick();
/// assert!(there.update(&sent)? > sent);
/// # Ok::<(), warpring_core::ClockError>(())
/// ```
#[derive(Debug)]
pub struct HlcClock {
    /// The latest `Stamp`. It guards no other memory, so every access is relaxed.
    latest: AtomicU64,
    node_id: u64,
    max_drift: Duration,
}

impl HlcClock {
    /// A clock that accepts timestamps up to 60 seconds ahead of the wall clock.
    pub const fn new(node_id: u64) -> Self {
        Self { latest: AtomicU64::new(0), node_id, max_drift: Duration::from_secs(60) }
    }

    /// Sets how far ahead of the wall clock a timestamp given to [`update`](Self::update) may be.
    #[must_use]
    pub const fn max_drift(mut self, limit: Duration) -> Self {
        self.max_drift = limit;
        self
    }

    /// A timestamp that is later than every earlier one from this clock.
    #[inline]
    pub fn tick(&self) -> HlcTimestamp {
        self.advance(Stamp::wall()).unpack(self.node_id)
    }

    /// Like [`tick`](Self::tick), and also later than `received`.
    ///
    /// # Errors
    ///
    /// If `received` is too far ahead of the wall clock. The clock is then unchanged.
    #[inline]
    pub fn update(&self, received: &HlcTimestamp) -> Result<HlcTimestamp, ClockError> {
        let wall = Stamp::wall();
        let ahead = Duration::from_micros(received.physical.saturating_sub(wall.micros()));
        if ahead > self.max_drift || received.physical > Stamp::MAX_MICROS {
            return Err(ClockError { ahead });
        }
        let floor = wall.max(Stamp::pack(received).after(1));
        Ok(self.advance(floor).unpack(self.node_id))
    }

    /// A new reading that is at least `floor`.
    #[doc(hidden)]
    #[inline]
    pub fn advance(&self, floor: Stamp) -> Stamp {
        let next = |latest| Stamp(latest).after(1).max(floor);
        let (Ok(latest) | Err(latest)) =
            (self.latest).fetch_update(Relaxed, Relaxed, |latest| Some(next(latest).0));
        next(latest)
    }

    /// The latest reading.
    #[doc(hidden)]
    #[inline]
    pub fn latest(&self) -> Stamp {
        Stamp(self.latest.load(Relaxed))
    }

    /// Makes every later reading later than `seen`.
    #[doc(hidden)]
    #[inline]
    pub fn observe(&self, seen: Stamp) {
        if self.latest.load(Relaxed) < seen.0 {
            self.latest.fetch_max(seen.0, Relaxed);
        }
    }
}

/// A received timestamp was further ahead of the wall clock than the clock allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockError {
    ahead: Duration,
}

impl fmt::Display for ClockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ahead = self.ahead;
        write!(
            f,
            "a timestamp is {ahead:?} ahead of the wall clock, beyond the clock's `max_drift`"
        )
    }
}

impl core::error::Error for ClockError {}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    /// Ticks one clock from four threads, and checks that no reading repeats or steps back.
    fn assert_strictly_ordered(tick: impl Fn(&HlcClock, u64) -> HlcTimestamp + Sync) {
        let clock = HlcClock::new(7);
        let run = || (0..50_000).map(|n| tick(&clock, n)).collect::<Vec<_>>();
        let runs = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(run)).map(|thread| thread.join().unwrap())
        });
        for run in &runs {
            assert!(run.is_sorted_by(|a, b| a < b));
        }
        let mut all = runs.concat();
        all.sort_unstable();
        all.dedup();
        assert_eq!(all.len(), 200_000);
    }

    #[test]
    fn threads_never_see_a_repeat_or_a_step_back() {
        assert_strictly_ordered(|clock, _| clock.tick());
    }

    #[test]
    fn nor_when_the_wall_clock_steps_back() {
        // The wall clock loses an hour every 10,000 readings, more than the logical count holds.
        assert_strictly_ordered(|clock, n| {
            let wall = 1_800_000_000_000_000 + n - n / 10_000 * 3_600_000_000;
            clock.advance(Stamp::from_micros(wall)).unpack(7)
        });
    }

    #[test]
    fn update_passes_the_received_timestamp() {
        let clock = HlcClock::new(0);
        let soon = HlcTimestamp::now(9).physical + 30_000_000;
        for logical in [0, 4094, 4095, 4096, u64::MAX] {
            let received = HlcTimestamp::new(soon, logical, 9);
            assert!(HlcClock::new(0).update(&received).unwrap() > received);
            assert!(clock.update(&received).unwrap() < clock.tick());
        }
    }

    #[test]
    fn a_timestamp_too_far_ahead_is_refused_and_changes_nothing() {
        let far = HlcTimestamp::new(HlcTimestamp::now(2).physical + 120_000_000, 0, 2);
        let clock = HlcClock::new(1);
        assert!(clock.update(&far).is_err());
        assert!(clock.tick() < far);

        let patient = HlcClock::new(1).max_drift(Duration::MAX);
        assert!(patient.update(&far).unwrap() > far);
        assert!(patient.update(&HlcTimestamp::new(u64::MAX, 0, 2)).is_err());
    }
}

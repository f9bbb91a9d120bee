//! How long an idle grid stays, so that a steady trickle of requests pays for no launches.

use std::time::{Duration, Instant};

/// How long the grid stays with nothing to do, at the least.
pub(super) const IDLE: Duration = Duration::from_millis(5);
/// Work that comes after a longer pause than this is not expected to come again soon.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// The grid waits for twice as long as the last pause between two bursts of work.
#[derive(Default)]
pub(super) struct Linger {
    last_work: Option<Instant>,
    span: Duration,
}

impl Linger {
    pub fn note_work(&mut self, now: Instant) {
        match self.last_work.replace(now).map_or(Duration::MAX, |last| now - last) {
            pause if pause < IDLE => {}
            pause if pause <= LONGEST_PAUSE => self.span = 2 * pause,
            _ => self.span = Duration::ZERO,
        }
    }

    pub fn expects_work(&self, now: Instant) -> bool {
        self.last_work.is_some_and(|last| now - last < self.span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_has_come_again_soon_is_waited_for() {
        let (start, mut linger) = (Instant::now(), Linger::default());
        // The time of some work, and for how many milliseconds more is then expected.
        for (time, expected) in [(0, 0), (1, 0), (11, 20), (12, 20), (62, 100), (113, 0)] {
            let at = |later: u64| start + Duration::from_millis(time + later);
            linger.note_work(at(0));
            assert_eq!((0..200).filter(|&it| linger.expects_work(at(it))).count(), expected);
        }
    }
}

//! Timestamps for one port's messages.

use warpring_core::HlcClock;
use warpring_core::raw::Stamp;

/// The port's lock guards it, so a stamp costs no atomic.
pub(super) struct Stamper {
    latest: Stamp,
    /// The wall clock costs as much as the rest of a send. So unless latencies are measured, it is
    /// read once for each tick of the system's coarse clock, which is a few milliseconds.
    is_exact: bool,
    tick: Option<(i64, i64)>,
}

impl Stamper {
    pub fn new(is_exact: bool) -> Self {
        Self { latest: Stamp::ZERO, is_exact, tick: None }
    }

    /// Later than this port's earlier stamps, and than all that the host has seen.
    #[inline]
    pub fn next(&mut self, host: &HlcClock) -> Stamp {
        let tick = if self.is_exact { None } else { coarse_time() };
        if tick.is_none() || tick != self.tick {
            self.tick = tick;
            self.latest = self.latest.max(Stamp::wall());
        }
        self.latest = self.latest.max(host.latest()).after(1);
        self.latest
    }
}

#[cfg(target_os = "linux")]
#[inline]
fn coarse_time() -> Option<(i64, i64)> {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    Some((time.tv_sec, time.tv_nsec))
}

#[cfg(not(target_os = "linux"))]
fn coarse_time() -> Option<(i64, i64)> {
    None
}

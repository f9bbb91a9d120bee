//! Timestamps for one channel's messages.

use warpring_core::HlcClock;
use warpring_core::raw::Stamp;

use crate::util::coarse_time;

/// The most timestamps that share one reading of the wall clock, which costs as much as the rest of a send. While
/// messages come faster than four a microsecond, the number that share a reading (the *stride*) doubles up to this.
const MAX_STRIDE: u64 = 64;

/// Makes one channel's timestamps. The channel's lock guards it, so a stamp needs no atomic write.
#[derive(Default)]
pub(super) struct Stamper {
    latest: Stamp,
    /// The last reading of the wall clock, how many stamps share it, and how many of those are left.
    wall: Stamp,
    stride: u64,
    left: u64,
    /// The system's coarse clock when `wall` was read. It ticks every few milliseconds, and a tick ends a stride early.
    tick: u64,
}

impl Stamper {
    /// A timestamp that is later than this channel's earlier ones, and than all that the host has seen.
    #[inline(always)]
    pub fn next(&mut self, host: &HlcClock) -> Stamp {
        self.next_at(coarse_time(), host)
    }

    /// Like `next`, for a caller that has read `coarse_time` already and passes it as `tick`.
    #[inline(always)]
    pub fn next_at(&mut self, tick: u64, host: &HlcClock) -> Stamp {
        if self.left == 0 || tick != self.tick {
            let wall = Stamp::wall();
            let is_burst = wall.micros().abs_diff(self.wall.micros()) <= self.stride / 4;
            self.stride = if is_burst { (2 * self.stride).clamp(1, MAX_STRIDE) } else { 1 };
            (self.wall, self.left, self.tick) = (wall, self.stride, tick);
        }
        self.left -= 1;
        self.latest = self.latest.max(self.wall).max(host.latest()).after(1);
        self.latest
    }
}

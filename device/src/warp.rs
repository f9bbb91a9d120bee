//! A warp as the worker step's platform.

use warpring_core::raw::{Directory, Level, Platform, Site, Stamp};

use crate::{panic, ptx};

pub struct Warp {
    /// The device's timer when the warp started.
    start: u64,
    /// The host's wall clock just before that. Each launch calibrates the timer afresh.
    wall_micros: u64,
    /// Kernels come and go only between launches.
    directory: Directory,
}

impl Warp {
    #[inline]
    pub fn start(wall_micros: u64, directory: Directory) -> Self {
        Self { start: ptx::timer(), wall_micros, directory }
    }

    #[inline]
    pub fn elapsed_nanos(&self) -> u64 {
        // A timer that was set back reads as no time at all. The host's stop flag ends the lease then.
        (ptx::timer().wrapping_sub(self.start).cast_signed().max(0)).cast_unsigned()
    }
}

// SAFETY: a block is one full warp, and each method is the PTX instruction with that meaning.
unsafe impl Platform for Warp {
    const LANES: u32 = 32;
    const BATCHES: u32 = 1;
    /// A branch that the whole warp takes together costs less than a second copy of every handler.
    const LEVEL: Level = Level::CHECKED;

    #[inline]
    fn lane(&self) -> u32 {
        ptx::lane()
    }

    #[inline]
    fn sync(&self) {
        ptx::sync();
    }

    #[inline]
    fn ballot(&self, vote: bool) -> u32 {
        ptx::ballot(vote)
    }

    #[inline]
    fn broadcast(&self, value: u64, lane: u32) -> u64 {
        let low = ptx::shuffle(value as u32, lane);
        let high = ptx::shuffle((value >> 32) as u32, lane);
        u64::from(high) << 32 | u64::from(low)
    }

    #[inline]
    fn peers(&self, key: u32) -> u32 {
        ptx::match_any(key)
    }

    #[inline]
    fn wall(&self) -> Stamp {
        Stamp::from_micros(self.wall_micros.wrapping_add(self.elapsed_nanos() / 1000))
    }

    #[inline]
    fn directory(&mut self) -> Directory {
        self.directory
    }

    /// No warp sleeps for long.
    #[inline]
    fn wake(&mut self, _: u32) {}

    #[inline]
    unsafe fn guard(&self, site: *mut Site, handler: impl FnOnce()) {
        panic::record_in(site);
        handler();
    }
}

// What `warpring_core::raw::lanes` declares, for the lanes of a team.

#[unsafe(no_mangle)]
fn warpring_lane() -> u32 {
    ptx::lane()
}

#[unsafe(no_mangle)]
fn warpring_meet() {
    ptx::sync();
    // The lane that panicked has asked for a new launch, and the journal says what happened.
    if ptx::ballot(true) != u32::MAX {
        ptx::exit();
    }
}

#[unsafe(no_mangle)]
fn warpring_shuffle(value: u32, lane: u32) -> u32 {
    ptx::shuffle(value, lane)
}

//! A warp as it helps with rounds.

use warpring_core::raw::rounds::Helper;
use warpring_core::raw::{Platform, Stamp};

use crate::warp::Warp;

impl Helper for Warp {
    /// All warps take their tasks from one cursor. They have no cache of their own to keep warm.
    #[inline(always)]
    fn share(&self) -> u32 {
        0
    }

    #[inline(always)]
    fn wall(&self) -> Stamp {
        Platform::wall(self)
    }

    #[inline(always)]
    fn blame<T>(&self, index: u32, work: impl FnOnce() -> T) -> T {
        self.set_blamed(index);
        work()
    }

    #[inline(always)]
    fn blame_again<T>(&self, _: u32, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// The panic handler does the rest.
    #[inline(always)]
    fn guard(&self, work: impl FnOnce()) -> bool {
        work();
        true
    }
}

//! The lanes of a team, as a handler's own code reaches them.
//!
//! A `Context` cannot name its [`Platform`](super::Platform), so on the GPU these are functions that
//! `warpring-device` defines. Elsewhere a team has one lane.

/// Whether a handler runs on all lanes of its team at once, each with its own copy of the locals.
/// Those lanes make the same calls here in the same order, since they compute the same values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes(bool);

#[cfg(target_arch = "nvptx64")]
unsafe extern "Rust" {
    safe fn warpring_lane() -> u32;
    safe fn warpring_meet();
    safe fn warpring_shuffle(value: u32, lane: u32) -> u32;
}

#[cfg(not(target_arch = "nvptx64"))]
use self::one::*;

#[cfg(not(target_arch = "nvptx64"))]
mod one {
    pub fn warpring_lane() -> u32 {
        0
    }

    pub fn warpring_meet() {}

    pub fn warpring_shuffle(value: u32, _: u32) -> u32 {
        value
    }
}

impl Lanes {
    pub const ONE: Self = Self(false);
    /// How many lanes a warp has.
    pub const WARP: usize = 32;

    #[inline(always)]
    pub const fn new(is_team: bool) -> Self {
        Self(is_team)
    }

    #[inline(always)]
    pub const fn are_many(self) -> bool {
        cfg!(target_arch = "nvptx64") && self.0
    }

    #[inline(always)]
    pub fn own(self) -> usize {
        if self.are_many() { warpring_lane() as usize } else { 0 }
    }

    /// Fails the device build if lanes cannot share this closure.
    #[inline(always)]
    pub fn check<F>(_closure: &F) {
        #[cfg(target_arch = "nvptx64")]
        super::captures::check(_closure);
    }

    /// Waits for the other lanes, and sees their writes. If a panic has ended one, this ends too.
    #[inline(always)]
    pub fn meet(self) {
        if self.are_many() {
            warpring_meet();
        }
    }

    /// The value that `lane` passes.
    #[inline(always)]
    pub fn fetch<T: super::Bytes>(self, mut value: T, lane: usize) -> T {
        if self.are_many() {
            for chunk in value.as_mut_bytes().chunks_mut(4) {
                let word = chunk.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
                let word = warpring_shuffle(word, lane as u32).to_le_bytes();
                chunk.iter_mut().zip(word).for_each(|(to, from)| *to = from);
            }
        }
        value
    }
}

//! Atomic access to memory that workers share with each other, and never with the host.
//!
//! On the GPU the compiler drops the ordering of a read-modify-write, and gives loads and stores
//! the slowest scope. So there these are inline PTX, which `warpring-device` defines.
//!
//! Each function needs an aligned address in a private region, whose word is not accessed in any
//! other way meanwhile.

#![allow(clippy::missing_safety_doc)]

#[cfg(target_arch = "nvptx64")]
unsafe extern "Rust" {
    #[link_name = "warpring_load32"]
    pub fn load32(word: *mut u32) -> u32;
    #[link_name = "warpring_store32"]
    pub fn store32(word: *mut u32, value: u32);
    #[link_name = "warpring_load"]
    pub fn load(word: *mut u64) -> u64;
    #[link_name = "warpring_add"]
    pub fn add(word: *mut u64, value: u64) -> u64;
    #[link_name = "warpring_swap_if"]
    pub fn swap_if(word: *mut u64, expected: u64, new: u64) -> u64;
}

#[cfg(not(target_arch = "nvptx64"))]
pub use self::host::*;

/// Replaces a word unless `next` gives nothing for it, and returns the value that it replaced.
#[inline]
pub unsafe fn update(word: *mut u64, next: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    // SAFETY: the module's condition.
    unsafe {
        let mut seen = load(word);
        loop {
            match swap_if(word, seen, next(seen)?) {
                old if old == seen => return Some(old),
                old => seen = old,
            }
        }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
mod host {
    use portable_atomic::Ordering::{AcqRel, Acquire, Release};
    use portable_atomic::{AtomicU32, AtomicU64};

    /// Acquires.
    #[inline]
    pub unsafe fn load32(word: *mut u32) -> u32 {
        // SAFETY: the module's condition.
        unsafe { AtomicU32::from_ptr(word) }.load(Acquire)
    }

    /// Releases.
    #[inline]
    pub unsafe fn store32(word: *mut u32, value: u32) {
        // SAFETY: the module's condition.
        unsafe { AtomicU32::from_ptr(word) }.store(value, Release);
    }

    /// Acquires.
    #[inline]
    pub unsafe fn load(word: *mut u64) -> u64 {
        // SAFETY: the module's condition.
        unsafe { AtomicU64::from_ptr(word) }.load(Acquire)
    }

    /// Acquires and releases, wraps, and returns the old value.
    #[inline]
    pub unsafe fn add(word: *mut u64, value: u64) -> u64 {
        // SAFETY: the module's condition.
        unsafe { AtomicU64::from_ptr(word) }.fetch_add(value, AcqRel)
    }

    /// Acquires and releases, and returns the old value, which is `expected` if it was replaced.
    #[inline]
    pub unsafe fn swap_if(word: *mut u64, expected: u64, new: u64) -> u64 {
        // SAFETY: the module's condition.
        let word = unsafe { AtomicU64::from_ptr(word) };
        let (Ok(old) | Err(old)) = word.compare_exchange(expected, new, AcqRel, Acquire);
        old
    }
}

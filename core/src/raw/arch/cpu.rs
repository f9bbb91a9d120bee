//! A CPU thread, which is a warp of one lane.
//!
//! Every load acquires and every store releases here. That costs nothing on x86, and leaves the
//! fences nothing to do, so ThreadSanitizer, which ignores fences, can follow the protocols.

use portable_atomic::Ordering::{AcqRel, Acquire, Release};
use portable_atomic::{AtomicU32, AtomicU64};

pub use self::{load as host_load, store as host_store};
pub use super::single::*;

macro_rules! fence {
    ($name:literal) => {
        ()
    };
}

macro_rules! acquire {
    ($word:expr, $name:literal) => {
        $word.load()
    };
}

pub(crate) use {acquire, acquire as host_acquire, fence, fence as host_fence};

#[inline(always)]
pub unsafe fn read<T>(place: *const T) -> T {
    // SAFETY: the module's condition.
    unsafe { place.read() }
}

#[inline(always)]
pub unsafe fn write<T>(place: *mut T, value: T) {
    // SAFETY: the module's condition.
    unsafe { place.write(value) };
}

#[inline(always)]
pub unsafe fn load(word: *mut u64) -> u64 {
    // SAFETY: the module's condition.
    unsafe { AtomicU64::from_ptr(word) }.load(Acquire)
}

#[inline(always)]
pub unsafe fn store(word: *mut u64, value: u64) {
    // SAFETY: the module's condition.
    unsafe { AtomicU64::from_ptr(word) }.store(value, Release);
}

/// Compare and swap. It acquires and releases, and returns the old value.
#[inline(always)]
pub unsafe fn swap_if(word: *mut u64, expected: u64, new: u64) -> u64 {
    // SAFETY: the module's condition.
    let word = unsafe { AtomicU64::from_ptr(word) };
    let (Ok(old) | Err(old)) = word.compare_exchange(expected, new, AcqRel, Acquire);
    old
}

#[inline(always)]
pub unsafe fn load32(word: *mut u32) -> u32 {
    // SAFETY: the module's condition.
    unsafe { AtomicU32::from_ptr(word) }.load(Acquire)
}

#[inline(always)]
pub unsafe fn store32(word: *mut u32, value: u32) {
    // SAFETY: the module's condition.
    unsafe { AtomicU32::from_ptr(word) }.store(value, Release);
}

/// Compare and swap. Returns the old value.
#[inline(always)]
pub unsafe fn swap32_if(word: *mut u32, expected: u32, new: u32) -> u32 {
    // SAFETY: the caller passes an aligned word that is only accessed atomically.
    let word = unsafe { AtomicU32::from_ptr(word) };
    let (Ok(old) | Err(old)) = word.compare_exchange(expected, new, AcqRel, Acquire);
    old
}

/// Defines functions that change a word and return its old value.
macro_rules! updates {
    ($($name:ident($type:ty) = $atomic:ident::$method:ident;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(word: *mut $type, value: $type) -> $type {
            // SAFETY: the module's condition.
            unsafe { $atomic::from_ptr(word) }.$method(value, AcqRel)
        }
    )*};
}

updates! {
    add(u64) = AtomicU64::fetch_add;
    max(u64) = AtomicU64::fetch_max;
    add32(u32) = AtomicU32::fetch_add;
    swap32(u32) = AtomicU32::swap;
    or32(u32) = AtomicU32::fetch_or;
    and32(u32) = AtomicU32::fetch_and;
}

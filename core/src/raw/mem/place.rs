//! The smallest typed views of memory: one value, one atomic word, and the bytes of one message.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::with_exposed_provenance_mut;

use crate::Data;
use crate::raw::{Bytes, Plain, Posting, arch, write_canonical};

/// The address of element `index` of an array.
#[inline(always)]
pub(crate) fn element(base: u64, index: u32, size: u32) -> u64 {
    base.wrapping_add(u64::from(index) * u64::from(size))
}

#[inline(always)]
pub(crate) fn pointer<T>(address: u64) -> *mut T {
    with_exposed_provenance_mut(address as usize)
}

/// A value that the holder may read and write with plain accesses.
#[derive(Debug)]
pub(crate) struct Place<'a, T>(*mut T, PhantomData<&'a mut T>);

impl<T: Plain> Place<'_, T> {
    /// # Safety
    ///
    /// The address is valid and aligned for a `T`. While the place is used, nobody else writes it,
    /// and if it is written, nobody else reads it.
    #[inline(always)]
    pub(crate) unsafe fn at(address: u64) -> Self {
        Self(pointer(address), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the place is valid and aligned, and nobody else writes it. Any bytes are a `T`.
        unsafe { arch::read(self.0) }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: the place is valid and aligned, and nobody else reads or writes it meanwhile.
        unsafe { arch::write(self.0, value) };
    }
}

impl Place<'_, Posting> {
    #[inline(always)]
    pub fn set_whole(&self, posting: Posting) {
        // SAFETY: the place is valid and aligned for a posting, and nobody else reads or writes it meanwhile.
        unsafe { arch::write_pairs::<_, 1>(self.0, posting) };
    }
}

/// An atomic word in the executor's own memory, which the host does not touch while workers run.
#[derive(Clone, Copy, Debug)]
pub struct AtomicWord<'a>(*mut u64, PhantomData<&'a u64>);

impl AtomicWord<'_> {
    /// # Safety
    ///
    /// The address is valid and aligned, and the word is only accessed atomically.
    #[inline(always)]
    pub unsafe fn at(address: u64) -> Self {
        Self(pointer(address), PhantomData)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut u64 {
        self.0
    }

    #[inline(always)]
    pub fn load(self) -> u64 {
        // SAFETY: the word is valid and aligned, and is only accessed atomically.
        unsafe { arch::load(self.0) }
    }

    #[inline(always)]
    pub fn store(self, value: u64) {
        // SAFETY: the word is valid and aligned, and is only accessed atomically.
        unsafe { arch::store(self.0, value) };
    }

    /// Wraps, and returns the old value.
    #[inline(always)]
    pub fn fetch_add(self, value: u64) -> u64 {
        // SAFETY: the word is valid and aligned, and is only accessed atomically.
        unsafe { arch::add(self.0, value) }
    }

    /// Returns the old value.
    #[inline(always)]
    pub fn fetch_max(self, value: u64) -> u64 {
        // SAFETY: the word is valid and aligned, and is only accessed atomically.
        unsafe { arch::max(self.0, value) }
    }

    /// Compare-and-swap, with acquire and release ordering. If the word is not `expected`, the error holds its value.
    #[inline(always)]
    pub fn swap_if(self, expected: u64, new: u64) -> Result<(), u64> {
        // SAFETY: the word is valid and aligned, and is only accessed atomically.
        let old = unsafe { arch::swap_if(self.0, expected, new) };
        if old == expected { Ok(()) } else { Err(old) }
    }

    /// Atomically replaces the word with `next(word)`, and returns the old value. If `next` gives `None`, nothing
    /// changes.
    #[inline]
    pub fn update(self, next: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let mut seen = self.load();
        while let Err(now) = self.swap_if(seen, next(seen)?) {
            seen = now;
        }
        Some(seen)
    }
}

/// An atomic word that the host shares. Only loads and stores are atomic over PCIe.
#[derive(Clone, Copy, Debug)]
pub struct HostWord<'a>(*mut u64, PhantomData<&'a u64>);

impl HostWord<'_> {
    /// # Safety
    ///
    /// As for `AtomicWord::at`.
    #[inline(always)]
    pub unsafe fn at(address: u64) -> Self {
        Self(pointer(address), PhantomData)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut u64 {
        self.0
    }

    #[inline(always)]
    pub fn load(self) -> u64 {
        // SAFETY: the word is valid and aligned, and both the host and the executor only access it atomically.
        unsafe { arch::host_load(self.0) }
    }

    #[inline(always)]
    pub fn store(self, value: u64) {
        // SAFETY: the word is valid and aligned, and both the host and the executor only access it atomically.
        unsafe { arch::host_store(self.0, value) };
    }
}

/// The bytes of a message or a reply, which the holder may use as a [`Place`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload<'a> {
    address: u64,
    /// A multiple of 8.
    room: u32,
    memory: PhantomData<&'a mut u8>,
}

impl Payload<'_> {
    pub const NONE: Self = Self { address: 0, room: 0, memory: PhantomData };

    /// # Safety
    ///
    /// The address is valid for `room` bytes, and both are multiples of 8. While the payload is used, nobody else writes
    /// those bytes, and if it is written, nobody else reads them.
    #[inline(always)]
    pub(crate) unsafe fn at(address: u64, room: u32) -> Self {
        Self { address, room, memory: PhantomData }
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        pointer(self.address)
    }

    #[inline(always)]
    pub fn room(self) -> u32 {
        self.room
    }

    /// Copies the first `length` bytes of `from`, in whole words, or as many as both have room for.
    #[inline(always)]
    pub fn copy_from(self, from: Payload<'_>, length: u32) {
        // SAFETY: both have this many bytes, and no two payloads overlap.
        unsafe { copy_words(from.address, self.address, length.min(self.room).min(from.room)) };
    }
}

/// # Safety
///
/// Both addresses are aligned to 8 and valid for `length` rounded up to 8, and do not overlap.
#[inline(always)]
pub(super) unsafe fn copy_words(from: u64, to: u64, length: u32) {
    // This avoids `div_ceil`, which allows for overflow. No payload is long enough for the sum to wrap.
    let words = (length.wrapping_add(7) / 8) as usize;
    let (from, to) = (pointer::<u64>(from), pointer::<u64>(to));
    // SAFETY: both ranges are aligned, apart, and `words` long. Most payloads are short, and a call to `memcpy` would
    // cost more than the copy.
    unsafe {
        let copy = |word: usize| arch::write(to.add(word), arch::read(from.add(word)));
        match words {
            1 => copy(0),
            _ if arch::LANES > 1 => (0..words).for_each(|word| {
                arch::no_unrolling();
                copy(word);
            }),
            0 => {}
            2..=4 => [0, 1, words - 2, words - 1].into_iter().for_each(copy),
            _ => to.copy_from_nonoverlapping(from, words),
        }
    }
}

/// # Safety
///
/// Both pointers are valid for `length` bytes, and do not overlap.
#[inline(always)]
pub(super) unsafe fn copy_bytes(from: *const u8, to: *mut u8, length: u32) {
    // SAFETY: both pointers are valid for `length` bytes, and the two ranges do not overlap.
    unsafe {
        match arch::LANES {
            1 => to.copy_from_nonoverlapping(from, length as usize),
            _ => (0..length as usize).for_each(|at| {
                arch::no_unrolling();
                // A state's padding may be uninitialized.
                to.add(at)
                    .cast::<MaybeUninit<u8>>()
                    .write(from.add(at).cast::<MaybeUninit<u8>>().read());
            }),
        }
    }
}

/// Tells the compiler that a payload is aligned to 8, so that the GPU moves it in whole words.
#[repr(C, align(8))]
struct Aligned<T>(T);

/// # Safety
///
/// `payload` is aligned to 8, and is readable for the size of `T` rounded up to 8. It holds a `T`.
#[inline(always)]
pub unsafe fn read_payload<T: Bytes>(payload: *const u8) -> T {
    // SAFETY: the caller vouches for the range and for an alignment of 8, and a type that needs
    // more is read unaligned.
    unsafe {
        if align_of::<T>() <= 8 {
            arch::read(payload.cast::<Aligned<T>>()).0
        } else {
            payload.cast::<T>().read_unaligned()
        }
    }
}

/// Writes a value's canonical bytes, in which padding and unused bytes are zeros.
///
/// # Safety
///
/// `payload` is aligned to 8, and is writable for the size of `T`.
#[inline(always)]
pub unsafe fn write_payload<T: Data>(payload: *mut u8, value: T) {
    // SAFETY: `payload` is aligned to 8 and has room for a `T`. A type that needs more is written
    // unaligned. Only the value is written, so no padding makes bytes undefined.
    unsafe {
        if const { !T::LAYOUT.is_plain } {
            core::hint::assert_unchecked(payload.addr().is_multiple_of(8));
            write_canonical::<T>(payload, &core::mem::ManuallyDrop::new(value));
        } else if align_of::<T>() <= 8 {
            core::hint::assert_unchecked(payload.addr().is_multiple_of(8));
            arch::write(payload.cast::<T>(), value);
        } else {
            payload.cast::<T>().write_unaligned(value);
        }
    }
}

//! Converts between values and bytes.
//!
//! A value's *live* bytes are those that its meaning depends on. The others are padding, the fields of
//! an enum's other variants, and the unused part of a container, and may be uninitialized. A value's
//! *canonical* bytes are its live bytes with zeros between them, and with each ring starting at its
//! first slot. So equal values have equal canonical bytes. A *plain* type has only live bytes, and every
//! bit pattern of it is a value. For such a type each function here is a copy, or nothing.
//!
//! A *key's* canonical bytes also have 0.0 for -0.0, and the same NaN for every NaN, so that equal floats are one key.

pub mod advice;
mod walk;

use core::mem::MaybeUninit;
use core::slice;

pub use self::walk::Invalid;
use crate::Data;

/// What makes a type safe to keep in the runtime's memory. `#[data]` implements it.
///
/// # Safety
///
/// The type has no pointers and no interior mutability, and all zeros is a value. It also implements
/// `Data`, with a layout that is true, and both functions do what they say.
pub unsafe trait Bytes: Sized + Send + Sync + 'static {
    /// Writes a value's canonical bytes over zeros, or a key's if `IS_KEY`. The default is for a type with only live
    /// bytes.
    ///
    /// # Safety
    ///
    /// `from` points to a value, and `to` to as many writable zeros elsewhere. Neither needs alignment.
    #[inline(always)]
    unsafe fn copy_live<const IS_KEY: bool>(from: *const u8, to: *mut u8) {
        // SAFETY: both pointers are valid for the size of `Self`, and the two ranges do not overlap.
        unsafe { to.copy_from_nonoverlapping(from, size_of::<Self>()) };
    }

    /// Whether some bytes are a valid value. The default is for a type of which every bit pattern is valid.
    ///
    /// # Safety
    ///
    /// `bytes` points to as many bytes as a value has, and those that would be live are initialized.
    #[inline(always)]
    unsafe fn is_value(_bytes: *const u8) -> bool {
        true
    }
}

/// A type that the compiler knows to be plain, such as each of the runtime's own records.
pub trait Plain: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Sized {}

impl<T: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable> Plain for T {}

/// The value whose bytes are all zero.
#[inline(always)]
pub const fn zeroed<T: Bytes>() -> T {
    // SAFETY: `Bytes` promises that all zeros is a value.
    unsafe { core::mem::zeroed() }
}

/// [`Bytes::copy_live`] for `count` consecutive values.
///
/// # Safety
///
/// As for `Bytes::copy_live`, for each of the values.
#[inline(always)]
pub(crate) unsafe fn copy_live_elements<T: Data, const IS_KEY: bool>(
    from: *const u8,
    to: *mut u8,
    count: usize,
) {
    // SAFETY: `from` points to `count` values, and `to` to as many writable zeros elsewhere.
    unsafe {
        if const { T::LAYOUT.is_plain && !(IS_KEY && T::LAYOUT.has_floats) } {
            to.copy_from_nonoverlapping(from, count * size_of::<T>());
        } else {
            for index in 0..count {
                T::copy_live::<IS_KEY>(
                    from.add(index * size_of::<T>()),
                    to.add(index * size_of::<T>()),
                );
            }
        }
    }
}

/// [`Bytes::is_value`] for `count` consecutive values.
///
/// # Safety
///
/// As for `Bytes::is_value`, for each of the values.
#[inline(always)]
pub(crate) unsafe fn are_valid<T: Data>(bytes: *const u8, count: usize) -> bool {
    // SAFETY: `bytes` covers `count` values, and each index is below that.
    let is_value = |index| unsafe { T::is_value(bytes.add(index * size_of::<T>())) };
    (const { T::LAYOUT.accepts_any_bytes }) || (0..count).all(is_value)
}

/// Writes a value's canonical bytes.
///
/// # Safety
///
/// `to` is writable for the size of `T`, and does not overlap the value. It needs no alignment.
#[inline(always)]
pub unsafe fn write_canonical<T: Data>(to: *mut u8, value: &T) {
    // SAFETY: `to` has room for a `T` apart from `value`. A plain value overwrites every byte, so it needs no zeros.
    unsafe {
        if const { !T::LAYOUT.is_plain } {
            to.write_bytes(0, size_of::<T>());
        }
        copy_live_elements::<T, false>(core::ptr::from_ref(value).cast(), to, 1);
    }
}

/// Writes a value's canonical bytes to the front of `bytes`. `None` if they are too few.
#[inline(always)]
pub fn to_bytes<T: Data>(value: &T, bytes: &mut [u8]) -> Option<()> {
    let bytes = bytes.get_mut(..size_of::<T>())?;
    // SAFETY: the bytes are as many as the value's, and are borrowed mutably.
    unsafe { write_canonical(bytes.as_mut_ptr(), value) };
    Some(())
}

/// Makes a value's own bytes canonical, which does not change its meaning, and lends them.
#[inline(always)]
pub fn canonical_bytes<T: Data>(value: &mut T) -> &[u8] {
    // SAFETY: nothing is written through the shared reference that this returns.
    unsafe { canonical_bytes_mut(value) }
}

/// Like [`canonical_bytes`], for a key.
#[inline(always)]
pub fn canonical_key<K: Data>(key: &mut K) -> &[u8] {
    if const { K::LAYOUT.has_floats } {
        let place = core::ptr::from_mut(key);
        // SAFETY: the copy is never dropped, and lies apart from the zeros. The result is a value of the same type.
        unsafe {
            let copy = core::mem::ManuallyDrop::new(place.read());
            place.write_bytes(0, 1);
            K::copy_live::<true>(core::ptr::from_ref(&copy).cast(), place.cast());
        }
    }
    canonical_bytes(key)
}

/// # Safety
///
/// When the borrow ends, the bytes are those of a `T`.
#[inline(always)]
pub(crate) unsafe fn canonical_bytes_mut<T: Data>(value: &mut T) -> &mut [u8] {
    let place = core::ptr::from_mut(value);
    // SAFETY: the copy is never dropped, and its canonical bytes are the same value. They are all
    // initialized, and stay so while the value is borrowed, since only a move could change that.
    unsafe {
        if const { !T::LAYOUT.is_plain } {
            let copy = core::mem::ManuallyDrop::new(place.read());
            write_canonical::<T>(place.cast(), &copy);
        }
        slice::from_raw_parts_mut(place.cast(), size_of::<T>())
    }
}

/// Lends a value's canonical bytes to `read`. Unlike [`canonical_bytes`], it needs no mutable borrow, but it may copy.
#[inline(always)]
pub fn with_canonical_bytes<T: Data, R>(value: &T, read: impl FnOnce(&[u8]) -> R) -> R {
    if let Some(bytes) = plain_bytes(slice::from_ref(value)) {
        return read(bytes);
    }
    let mut copy = MaybeUninit::<T>::uninit();
    // SAFETY: the copy has room for a `T`, and all of its bytes are written before they are read.
    read(unsafe {
        write_canonical(copy.as_mut_ptr().cast(), value);
        slice::from_raw_parts(copy.as_ptr().cast(), size_of::<T>())
    })
}

/// The bytes of the values, if their type is plain.
#[inline(always)]
pub fn plain_bytes<T: Data>(values: &[T]) -> Option<&[u8]> {
    // SAFETY: every byte of a plain value is initialized.
    let bytes = || unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
    const { T::LAYOUT.is_plain }.then(bytes)
}

/// Whether `bytes` start with a valid `T`.
#[inline(always)]
pub fn is_valid<T: Data>(bytes: &[u8]) -> bool {
    // SAFETY: the length is checked first.
    bytes.len() >= size_of::<T>() && unsafe { are_valid::<T>(bytes.as_ptr(), 1) }
}

/// The value at the front of `bytes`, if there is a valid one.
#[inline(always)]
pub fn from_bytes<T: Data>(bytes: &[u8]) -> Option<T> {
    // SAFETY: the bytes have just been checked.
    is_valid::<T>(bytes).then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

/// The value that `fill` writes over zeros, if it is valid.
#[inline(always)]
pub fn from_filled<T: Data>(fill: impl FnOnce(&mut [u8])) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: these are the value's own bytes, padding included, and are zeroed first.
    let bytes = unsafe {
        value.as_mut_ptr().write_bytes(0, 1);
        slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>())
    };
    fill(bytes);
    // SAFETY: the bytes have just been checked.
    is_valid::<T>(bytes).then(|| unsafe { value.assume_init() })
}

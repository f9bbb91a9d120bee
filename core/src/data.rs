//! Data: what states, messages and replies are made of.

use crate::raw::{Bytes, Field, Form, Layout, are_valid, copy_live_elements};

/// The size limit of a message or a reply, in bytes.
pub const MAX_MESSAGE_SIZE: usize = 8192;

/// A type that the host and the device can share: it has no pointers, and all zeros is a value.
///
/// It is implemented for the fixed-width integers, `f32`, `f64`, `bool`, `()`, arrays of `Data`,
/// [`Optional`](crate::Optional), [`FixedVec`](crate::FixedVec), [`FixedRing`](crate::FixedRing),
/// [`FixedString`](crate::FixedString), and structs and enums marked [`#[data]`](macro@crate::data).
/// It cannot be implemented by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not data that the host and the device can share",
    note = "use fixed-width numbers, `bool`, arrays, `Optional`, `FixedVec`, `FixedRing`, \
            `FixedString`, and structs and enums marked `#[data]`"
)]
pub trait Data: Bytes {
    /// Unsafe code relies on this. Whoever implements `Bytes` vouches for it.
    #[doc(hidden)]
    const LAYOUT: &'static Layout;
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        // SAFETY: every bit pattern is a value, and there is no padding.
        unsafe impl Bytes for $type {}

        impl Data for $type {
            const LAYOUT: &'static Layout =
                &Layout::of_form::<Self>(Form::Opaque, stringify!($type), &[]);
        }
    )*};
}

scalars!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, ());

macro_rules! floats {
    ($($type:ident),*) => {$(
        // SAFETY: every bit pattern is a value, and there is no padding.
        unsafe impl Bytes for $type {
            #[inline(always)]
            unsafe fn copy_live<const IS_KEY: bool>(from: *const u8, to: *mut u8) {
                // SAFETY: both pointers are valid for one float.
                unsafe {
                    let value = from.cast::<Self>().read_unaligned();
                    // Rust leaves the bits of `NAN` open, and keys are stored. So these are spelled out.
                    let nan = Self::INFINITY.to_bits() | 1 << (Self::MANTISSA_DIGITS - 2);
                    let bits = match value {
                        0.0 if IS_KEY => 0,
                        _ if IS_KEY && value.is_nan() => nan,
                        _ => value.to_bits(),
                    };
                    to.cast::<Self>().write_unaligned(Self::from_bits(bits));
                }
            }
        }

        impl Data for $type {
            const LAYOUT: &'static Layout = &Layout::of_float::<Self>(stringify!($type));
        }
    )*};
}

floats!(f32, f64);

// SAFETY: zero is `false`, and only 1 is also a value.
unsafe impl Bytes for bool {
    #[inline]
    unsafe fn is_value(bytes: *const u8) -> bool {
        // SAFETY: `bytes` points to one initialized byte.
        unsafe { bytes.read() <= 1 }
    }
}

impl Data for bool {
    const LAYOUT: &'static Layout = &Layout::of_form::<Self>(Form::Bool, "bool", &[]);
}

// SAFETY: an array is its elements and nothing else.
unsafe impl<T: Data, const N: usize> Bytes for [T; N] {
    #[inline]
    unsafe fn copy_live<const IS_KEY: bool>(from: *const u8, to: *mut u8) {
        // SAFETY: `from` points to `N` consecutive values, and `to` to as many writable zeros elsewhere.
        unsafe { copy_live_elements::<T, IS_KEY>(from, to, N) };
    }

    #[inline]
    unsafe fn is_value(bytes: *const u8) -> bool {
        // SAFETY: `bytes` points to the bytes of `N` consecutive elements.
        unsafe { are_valid::<T>(bytes, N) }
    }
}

impl<T: Data, const N: usize> Data for [T; N] {
    const LAYOUT: &'static Layout =
        &Layout::of_form::<Self>(Form::Array, "array", &[Field::new("element", 0, T::LAYOUT)]);
}

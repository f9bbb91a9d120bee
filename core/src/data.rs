//! Plain data: what states, messages and replies are made of.

use crate::raw::{Bytes, Field, Layout};

/// The size limit of a message or a reply, in bytes.
pub const MAX_MESSAGE_SIZE: usize = 8192;

/// A type with no pointers and no padding, for which every bit pattern is a value.
///
/// It is implemented for the fixed-width integers, `f32`, `f64`, `()`, arrays of `Data`, and
/// structs marked [`#[data]`](macro@crate::data). Do not implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data that the host and the device can share",
    note = "use fixed-width integers, floats, arrays and `#[data]` structs; \
            store a `bool`, `char`, `usize` or enum as an integer"
)]
pub trait Data: Bytes {
    #[doc(hidden)]
    const LAYOUT: &'static Layout;
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Data for $type {
            const LAYOUT: &'static Layout = &Layout::of_builtin::<Self>(stringify!($type), &[]);
        }
    )*};
}

scalars!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64, ());

impl<T: Data, const N: usize> Data for [T; N] {
    const LAYOUT: &'static Layout =
        &Layout::of_builtin::<Self>("array", &[Field::new("element", 0, T::LAYOUT)]);
}

//! How many actors' values become one: a round's total, or all the pushes to one actor.

use super::Fixed;
use crate::{Data, data};

/// A value to which many actors contribute. Derive it for a struct to have several totals.
///
/// [`combine`](Self::combine) should be associative and commutative. Where it is only nearly so, as a sum
/// of floats is, the result still has the same bits everywhere, since the order depends on indices alone.
pub trait Combine: Data + Copy {
    /// The value that changes nothing.
    const IDENTITY: Self;

    /// Whether every order gives exactly the same result, which lets the runtime choose the fastest.
    const IS_EXACT: bool = false;

    /// Both values as one.
    #[must_use]
    fn combine(self, other: Self) -> Self;
}

/// What can be [pushed](super::Round::push): `()`, a [`Min`], a [`Max`], a [`Sum`] of integers or of [`Fixed`]
/// numbers, an array of those, or a struct of them that derives this trait. Each number takes one atomic operation, and
/// no queue.
///
/// ```
/// use warpring_core::prelude::*;
/// use warpring_core::rounds::{Combine, Fixed, Min, Push, Sum};
///
/// #[data]
/// #[derive(Clone, Copy, Combine, Push)]
/// pub struct Impact { force: [Sum<Fixed>; 2], first: Min<u32> }
/// ```
///
/// [`Letters`](super::Letters) stands in this place for actors that get values one by one.
#[diagnostic::on_unimplemented(note = "to sum fractions in any order, push a `Sum<Fixed>`")]
pub trait Push: Combine {
    /// The value of a letter, if `HAS_LETTERS`.
    #[doc(hidden)]
    type Letter: Data + Copy;

    #[doc(hidden)]
    const HAS_LETTERS: bool = false;

    /// How many codes it has.
    #[doc(hidden)]
    const WORDS: usize;

    #[doc(hidden)]
    fn encode(self, each: &mut impl FnMut(Code));

    #[doc(hidden)]
    fn decode(next: &mut impl FnMut() -> u64) -> Self;
}

/// One number of a push, as a word that one atomic operation combines. The identity's word is 0.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Code {
    Add(u64),
    Max(u64),
}

/// How many codes a part of a push has.
#[doc(hidden)]
pub const fn words_of<T: Push>() -> usize {
    assert!(!T::HAS_LETTERS, "`Letters` cannot be a part of a push");
    T::WORDS
}

/// The sum of some numbers. One of integers wraps.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum<T>(pub T);

/// The least of some numbers, or of none the greatest that there is. A NaN is left out.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Min<T>(pub T);

/// The greatest of some numbers, or of none the least that there is. A NaN is left out.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Max<T>(pub T);

impl Combine for () {
    const IDENTITY: Self = ();
    const IS_EXACT: bool = true;

    #[inline(always)]
    fn combine(self, (): Self) {}
}

impl Push for () {
    type Letter = ();
    const WORDS: usize = 0;

    #[inline(always)]
    fn encode(self, _: &mut impl FnMut(Code)) {}

    #[inline(always)]
    fn decode(_: &mut impl FnMut() -> u64) {}
}

impl<T: Combine, const N: usize> Combine for [T; N] {
    const IDENTITY: Self = [T::IDENTITY; N];
    const IS_EXACT: bool = T::IS_EXACT;

    #[inline(always)]
    fn combine(mut self, other: Self) -> Self {
        self.iter_mut().zip(other).for_each(|(own, other)| *own = own.combine(other));
        self
    }
}

impl<T: Push, const N: usize> Push for [T; N] {
    type Letter = ();
    const WORDS: usize = N * words_of::<T>();

    #[inline(always)]
    fn encode(self, each: &mut impl FnMut(Code)) {
        for value in self {
            value.encode(each);
        }
    }

    #[inline(always)]
    fn decode(next: &mut impl FnMut() -> u64) -> Self {
        let mut all = Self::IDENTITY;
        for value in &mut all {
            *value = T::decode(next);
        }
        all
    }
}

macro_rules! combine {
    ($type:ty = $identity:expr, exact $is_exact:literal, |$a:ident, $b:ident| $both:expr) => {
        impl Combine for $type {
            const IDENTITY: Self = Self($identity);
            const IS_EXACT: bool = $is_exact;

            #[inline(always)]
            fn combine(self, other: Self) -> Self {
                let ($a, $b) = (self, other);
                $both
            }
        }
    };
}

macro_rules! push {
    ($type:ty, $operation:ident, |$value:ident| $encode:expr, |$code:ident| $decode:expr) => {
        impl $type {
            #[inline(always)]
            fn code(self) -> u64 {
                let Self($value) = self;
                $encode
            }

            #[inline(always)]
            fn from_code($code: u64) -> Self {
                Self($decode)
            }
        }

        impl Push for $type {
            type Letter = ();
            const WORDS: usize = 1;

            #[inline(always)]
            fn encode(self, each: &mut impl FnMut(Code)) {
                each(Code::$operation(self.code()));
            }

            #[inline(always)]
            fn decode(next: &mut impl FnMut() -> u64) -> Self {
                Self::from_code(next())
            }
        }
    };
}

combine!(Sum<Fixed> = Fixed::ZERO, exact true, |a, b| Self(a.0 + b.0));
push!(Sum<Fixed>, Add, |value| value.to_bits() as u64, |code| Fixed::from_bits(code as i64));

/// The code of a least or greatest value is its distance from the identity.
macro_rules! integers {
    ($($type:ty),*) => {$(
        combine!(Sum<$type> = 0, exact true, |a, b| Self(a.0.wrapping_add(b.0)));
        combine!(Min<$type> = <$type>::MAX, exact true, |a, b| Self(a.0.min(b.0)));
        combine!(Max<$type> = <$type>::MIN, exact true, |a, b| Self(a.0.max(b.0)));
        push!(Sum<$type>, Add, |value| value as u64, |code| code as $type);
        push!(Min<$type>, Max, |value| value.abs_diff(<$type>::MAX).into(),
            |code| <$type>::MAX.wrapping_sub(code as $type));
        push!(Max<$type>, Max, |value| value.abs_diff(<$type>::MIN).into(),
            |code| <$type>::MIN.wrapping_add(code as $type));
    )*};
}

integers!(u32, u64, i32, i64);

/// The code of a greatest value counts the floats from minus infinity up to it. So -0 is less than 0.
macro_rules! floats {
    ($($type:ty: $bits:ty),*) => {$(
        combine!(Sum<$type> = 0.0, exact false, |a, b| Self(a.0 + b.0));
        combine!(Min<$type> = <$type>::INFINITY, exact true, |a, b| Self::from_code(a.code().max(b.code())));
        combine!(Max<$type> = <$type>::NEG_INFINITY, exact true, |a, b| Self::from_code(a.code().max(b.code())));
        push!(Min<$type>, Max, |value| Max(-value).code(), |code| -Max::<$type>::from_code(code).0);
        push!(Max<$type>, Max,
            |value| {
                let (zero, size) = (<$type>::INFINITY.to_bits(), value.abs().to_bits());
                match value.is_sign_negative() {
                    _ if value.is_nan() => 0,
                    true => (zero - size).into(),
                    false => (zero + 1 + size).into(),
                }
            },
            |code| {
                let (zero, code) = (<$type>::INFINITY.to_bits(), code as $bits);
                match code.checked_sub(zero + 1) {
                    Some(size) => <$type>::from_bits(size),
                    None => -<$type>::from_bits(zero - code),
                }
            });
    )*};
}

floats!(f32: u32, f64: u64);

#[cfg(test)]
mod tests {
    use core::fmt::Debug;

    use super::{Code, Max, Min, Push, Sum};

    fn code(push: impl Push) -> u64 {
        let mut found = 0;
        push.encode(&mut |(Code::Add(code) | Code::Max(code))| found = code);
        found
    }

    /// The values ascend, from the identity of a `Max` to that of a `Min`.
    fn check_order<T: Copy + PartialEq + Debug>(values: &[T])
    where
        Min<T>: Push,
        Max<T>: Push,
    {
        assert!(values.iter().map(|&it| code(Max(it))).is_sorted_by(|a, b| a < b));
        assert!(values.iter().map(|&it| code(Min(it))).is_sorted_by(|a, b| a > b));
        assert_eq!([code(Max(values[0])), code(Min(values[values.len() - 1]))], [0, 0]);
        for &value in values {
            assert_eq!(Max::<T>::decode(&mut || code(Max(value))).0, value);
            assert_eq!(Min::<T>::decode(&mut || code(Min(value))).0, value);
        }
    }

    #[test]
    fn codes_keep_the_order_and_the_value() {
        check_order(&[0, 1, 1 << 31, u32::MAX]);
        check_order(&[0, 1, 1 << 63, u64::MAX]);
        check_order(&[i32::MIN, -1, 0, 1, i32::MAX]);
        check_order(&[i64::MIN, -1, 0, 1, i64::MAX]);
        check_order(&[f32::NEG_INFINITY, f32::MIN, -1e-45, -0.0, 0.0, 1e-45, 2.5, f32::INFINITY]);
        check_order(&[f64::NEG_INFINITY, -2.5, -0.0, 0.0, 5e-324, f64::MAX, f64::INFINITY]);
        assert_eq!([code(Min(f32::NAN)), code(Max(-f64::NAN))], [0, 0]);
        assert_eq!(Sum::decode(&mut || code(Sum(-5i32)).wrapping_add(code(Sum(3i32)))), Sum(-2i32));
    }
}

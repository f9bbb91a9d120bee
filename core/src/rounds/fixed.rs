//! Fractions whose sum is the same in any order.

use core::ops::{Add, Neg, Sub};

use crate::data;

const ONE: f64 = (1u64 << 32) as f64;

/// A number with 32 bits before the point and 32 after it. Unlike a sum of floats, a [`Sum`](super::Sum) of these is
/// exact, so it can be [pushed](super::Push).
///
/// It holds the multiples of 2⁻³², or about 2.3e-10, from −2³¹ to just under 2³¹. A sum beyond that wraps.
///
/// ```
/// use warpring_core::rounds::Fixed;
///
/// assert_eq!((Fixed::from_f64(1e9) + Fixed::from_f64(-0.375)).to_f64(), 999_999_999.625);
/// ```
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fixed(i64);

impl Fixed {
    /// The number 0.
    pub const ZERO: Self = Self(0);

    /// The nearest such number. One out of range gives the least or the greatest, and a NaN gives 0.
    #[inline(always)]
    pub const fn from_f64(value: f64) -> Self {
        let scaled = value * ONE;
        // From 2⁵² on a float is whole, and adding a half would round it again.
        let half = if scaled.abs() < (1u64 << 52) as f64 { 0.5f64.next_down() } else { 0.0 };
        Self((scaled + half.copysign(scaled)) as i64)
    }

    /// The nearest float, which is exact below 2²¹.
    #[inline(always)]
    pub const fn to_f64(self) -> f64 {
        self.0 as f64 / ONE
    }

    /// The number that is `bits` times 2⁻³².
    #[inline(always)]
    pub const fn from_bits(bits: i64) -> Self {
        Self(bits)
    }

    /// The inverse of [`from_bits`](Self::from_bits).
    #[inline(always)]
    pub const fn to_bits(self) -> i64 {
        self.0
    }
}

impl Add for Fixed {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sub for Fixed {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl Neg for Fixed {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(self.0.wrapping_neg())
    }
}

#[cfg(test)]
mod tests {
    use super::{Fixed, ONE};

    #[test]
    fn a_float_becomes_the_nearest_number() {
        for (units, bits) in [(0.49, 0), (0.5, 1), (-0.5, -1), (2.51, 3), (-7.4, -7)] {
            assert_eq!(Fixed::from_f64(units / ONE).to_bits(), bits);
        }
        let odd = (1i64 << 52) + 1;
        assert_eq!(Fixed::from_f64(odd as f64 / ONE).to_bits(), odd);
        let extremes = [f64::NAN, 1e300, f64::NEG_INFINITY].map(|it| Fixed::from_f64(it).to_bits());
        assert_eq!(extremes, [0, i64::MAX, i64::MIN]);
    }
}

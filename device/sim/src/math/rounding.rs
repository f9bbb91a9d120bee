//! Directed rounding without touching the host's floating-point environment.
//!
//! The host rounds to nearest. The other directions differ from that by at most one step, and which
//! way depends only on the side of the nearest value on which the exact result lies.

use std::cmp::Ordering;

use super::Round;

/// An exact value: `mantissa * 2^exponent`.
#[derive(Clone, Copy)]
pub struct Term {
    mantissa: i128,
    exponent: i32,
}

impl Term {
    /// The product of two finite numbers.
    pub fn product(a: f64, b: f64) -> Self {
        let (a, b) = (Self::of(a), Self::of(b));
        Self { mantissa: a.mantissa * b.mantissa, exponent: a.exponent + b.exponent }
    }

    /// A finite number.
    pub fn of(value: f64) -> Self {
        let biased = (value.to_bits() >> 52 & 0x7ff) as i32;
        let fraction = i128::from(value.to_bits() & ((1 << 52) - 1));
        let size = fraction | i128::from(biased != 0) << 52;
        Self { mantissa: if value < 0.0 { -size } else { size }, exponent: biased.max(1) - 1075 }
    }
}

/// How the exact sum of the terms compares with zero.
pub fn sign_of_sum<const N: usize>(mut terms: [Term; N]) -> Ordering {
    terms.sort_unstable_by_key(|term| term.exponent);
    // The sum so far is `floor` units of `2^exponent`, and part of one more if `inexact`.
    let (mut floor, mut exponent, mut inexact) = (0_i128, terms[0].exponent, false);
    for term in terms {
        let shift = (term.exponent - exponent).min(120);
        inexact |= floor >> shift << shift != floor;
        floor = (floor >> shift) + term.mantissa;
        exponent = term.exponent;
    }
    (floor, inexact).cmp(&(0, false))
}

/// Rounds a result of `bits` bits, given its nearest value and how the exact one compares with that.
pub fn redirect(nearest: f64, exact: Ordering, round: Round, bits: u8) -> f64 {
    let (down, up) = match round {
        Round::Nearest => (false, false),
        Round::Zero => (nearest > 0.0, nearest < 0.0),
        Round::Down => (true, false),
        Round::Up => (false, true),
    };
    match (exact, bits) {
        (Ordering::Less, 32) if down => (nearest as f32).next_down().into(),
        (Ordering::Less, _) if down => nearest.next_down(),
        (Ordering::Greater, 32) if up => (nearest as f32).next_up().into(),
        (Ordering::Greater, _) if up => nearest.next_up(),
        _ => nearest,
    }
}

//! Floating-point instructions.
//!
//! Both widths are computed in `f64`. That is exact for `f32`: rounding a sum, product, quotient or
//! root to 53 bits and then to 24 gives the same as rounding once. Only `fma` needs its own path.

use std::cmp::Ordering;

use super::rounding::{Term, redirect, sign_of_sum};
use super::{Mode, Round, Type, class, outcome};

/// The only NaN that single-precision arithmetic produces.
const CANONICAL_NAN: u64 = 0x7fff_ffff;

fn flushed(m: Mode, value: f32) -> f32 {
    match m.flush && value.is_subnormal() {
        true => 0.0_f32.copysign(value),
        false => value,
    }
}

fn read_as(ty: Type, m: Mode, bits: u64) -> f64 {
    match ty.bits {
        32 => flushed(m, f32::from_bits(bits as u32)).into(),
        _ => f64::from_bits(bits),
    }
}

fn read(m: Mode, bits: u64) -> f64 {
    read_as(m.ty, m, bits)
}

fn write(m: Mode, mut value: f64) -> u64 {
    if m.saturate {
        value = if value > 0.0 { value.min(1.0) } else { 0.0 };
    }
    match m.ty.bits {
        32 if value.is_nan() => CANONICAL_NAN,
        32 => flushed(m, value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// Rounds `value` as the mode says. `error` compares the exact result with a finite candidate.
fn finish(m: Mode, value: f64, inputs: &[f64], error: impl Fn(f64) -> Ordering) -> u64 {
    if m.round == Round::Nearest || value.is_nan() || inputs.iter().any(|it| !it.is_finite()) {
        return write(m, value);
    }
    let nearest = match m.ty.bits {
        32 => f64::from(value as f32),
        _ => value,
    };
    let exact = match nearest.is_finite() {
        true => error(nearest),
        false => 0.0_f64.total_cmp(&nearest),
    };
    write(m, redirect(nearest, exact, m.round, m.ty.bits))
}

/// Finishes `a * b + c`, whose value rounded to nearest is `value`.
fn finish_sum(m: Mode, value: f64, a: f64, b: f64, c: f64) -> u64 {
    // Terms of opposite sign that cancel give -0 when rounding down.
    let opposed = (a * b).is_sign_negative() != c.is_sign_negative();
    let error = |it: f64| sign_of_sum([Term::product(a, b), Term::of(c), Term::of(-it)]);
    if m.round == Round::Down && value == 0.0 && opposed && error(0.0).is_eq() {
        return write(m, -0.0);
    }
    finish(m, value, &[a, b, c], error)
}

pub fn add(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    let (a, b) = (read(m, a), read(m, b));
    finish_sum(m, a + b, a, 1.0, b)
}

pub fn sub(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    let (a, b) = (read(m, a), read(m, b));
    finish_sum(m, a - b, a, 1.0, -b)
}

pub fn fma(m: Mode, a: u64, b: u64, c: u64) -> u64 {
    let (a, b, c) = (read(m, a), read(m, b), read(m, c));
    let value = match m.ty.bits {
        32 => (a as f32).mul_add(b as f32, c as f32).into(),
        _ => a.mul_add(b, c),
    };
    finish_sum(m, value, a, b, c)
}

pub fn mul(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    let (a, b) = (read(m, a), read(m, b));
    let error = |it: f64| sign_of_sum([Term::product(a, b), Term::of(-it)]);
    finish(m, a * b, &[a, b], error)
}

fn quotient(m: Mode, a: f64, b: f64) -> u64 {
    if b == 0.0 {
        return write(m, a / b);
    }
    let error = |it: f64| sign_of_sum([Term::of(a * b.signum()), Term::product(-it, b.abs())]);
    finish(m, a / b, &[a, b], error)
}

pub fn div(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    quotient(m, read(m, a), read(m, b))
}

pub fn reciprocal(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    quotient(m, 1.0, read(m, a))
}

pub fn sqrt(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    let a = read(m, a);
    let error = |it: f64| sign_of_sum([Term::of(a), Term::product(-it, it)]);
    finish(m, a.sqrt(), &[a], error)
}

/// An instruction that needs no rounding, or whose last bits the ISA leaves open.
pub fn map(m: Mode, a: u64, function: fn(f64) -> f64) -> u64 {
    write(m, function(read(m, a)))
}

/// The operand that is `wanted` of the other. A NaN loses, and -0 is less than +0.
fn extreme(m: Mode, a: u64, b: u64, wanted: Ordering) -> u64 {
    let (a, b) = (read(m, a), read(m, b));
    let first = b.is_nan() || !a.is_nan() && a.total_cmp(&b) == wanted;
    write(m, if first { a } else { b })
}

pub fn min(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    extreme(m, a, b, Ordering::Less)
}

pub fn max(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    extreme(m, a, b, Ordering::Greater)
}

/// The sign comes from the first operand, the reverse of C's order.
pub fn copy_sign(m: Mode, sign: u64, magnitude: u64, _: u64) -> u64 {
    let bit = 1 << (m.ty.bits - 1);
    sign & bit | magnitude & !bit
}

pub fn compare(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    let outcome = match read(m, a).partial_cmp(&read(m, b)) {
        Some(Ordering::Less) => outcome::LESS,
        Some(Ordering::Equal) => outcome::EQUAL,
        Some(Ordering::Greater) => outcome::GREATER,
        None => outcome::UNORDERED,
    };
    (m.choice & outcome != 0).into()
}

pub fn test(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    use std::num::FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let category = match m.ty.bits {
        32 => f32::from_bits(a as u32).classify(),
        _ => f64::from_bits(a).classify(),
    };
    let class = match category {
        Normal | Zero => class::NORMAL,
        Subnormal => class::SUBNORMAL,
        Infinite => class::INFINITE,
        Nan => class::NAN,
    };
    (m.choice & class != 0).into()
}

fn whole(m: Mode, a: u64) -> f64 {
    let value = read_as(m.from, m, a);
    match m.round {
        Round::Nearest => value.round_ties_even(),
        Round::Zero => value.trunc(),
        Round::Down => value.floor(),
        Round::Up => value.ceil(),
    }
}

pub fn round_to_whole(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    write(m, whole(m, a))
}

/// Saturates. NaN gives zero, or only the top bit if either type has 64 bits.
pub fn to_integer(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    let value = whole(m, a);
    match value.is_nan() && m.ty.bits.max(m.from.bits) == 64 {
        true => m.ty.extend(1 << (m.ty.bits - 1)),
        false => m.ty.saturate(value as i128),
    }
}

pub fn from_integer(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    let a = m.from.integer(a);
    let value = match m.ty.bits {
        32 => f64::from(a as f32),
        _ => a as f64,
    };
    finish(m, value, &[], |it| a.cmp(&(it as i128)))
}

pub fn resize(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    let a = read_as(m.from, m, a);
    finish(m, a, &[a], |it| sign_of_sum([Term::of(a), Term::of(-it)]))
}

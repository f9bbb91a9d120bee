//! Thirty-two bits or values, which a warp holds one in each lane, and a thread all by itself.

use crate::raw::arch::{self, LANES, Lanes};
use crate::rounds::Combine;

/// Returns its closure unchanged. Rust allows `#[inline(always)]` on a closure only as the argument of a call, and a
/// closure must be inlined to be compiled for AVX2.
#[inline(always)]
pub(super) fn inlined<F>(closure: F) -> F {
    closure
}

/// Waits for the other lanes, after they have run the application's code. If a panic there has ended one lane, this ends
/// them all, since any value that they took from that lane would be undefined.
#[inline(always)]
pub(super) fn meet() {
    Lanes::new(true).meet();
}

/// Calls `each` with the number of each bit of `mask`, lanes side by side. Returns the bits for which it gave
/// `true`.
#[inline(always)]
pub(super) fn for_bits(mut mask: u32, mut each: impl FnMut(u32) -> bool) -> u32 {
    if LANES > 1 {
        let lane = arch::lane();
        let result = mask >> lane & 1 != 0 && each(lane);
        meet();
        return arch::ballot(result);
    }
    let mut results = 0;
    while mask != 0 {
        let bit = mask.trailing_zeros();
        results |= u32::from(each(bit)) << bit;
        mask &= mask - 1;
    }
    results
}

/// A bit for each number below 32 for which `holds` is true. Unlike `for_bits`, the compiler can vectorize it.
#[inline(always)]
pub(super) fn mask_of(holds: impl Fn(u32) -> bool) -> u32 {
    match LANES {
        1 => (0..32).fold(0, |mask, bit| mask | u32::from(holds(bit)) << bit),
        _ => for_bits(u32::MAX, holds),
    }
}

/// The bits of a word that stand for the numbers below `count`.
#[inline(always)]
pub(super) fn bits_below(count: u32, word: u32) -> u32 {
    u32::MAX.unbounded_shr(32 - count.saturating_sub(word * 32).min(32))
}

/// Combines what each lane passes, in any order. Every lane gets the result.
#[inline(always)]
pub(super) fn across_lanes<T: crate::Data + Copy>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let (lane, mut distance) = (arch::lane(), LANES / 2);
    while distance != 0 {
        value = combine(value, Lanes::new(true).fetch(value, (lane ^ distance) as usize));
        distance /= 2;
    }
    value
}

/// Calls `each` with the numbers below `count`, lanes side by side.
#[inline(always)]
pub(super) fn for_numbers(count: u32, mut each: impl FnMut(u32)) {
    let mut number = arch::lane();
    while number < count {
        each(number);
        number += LANES;
    }
    meet();
}

/// The numbers of a mask's bits. Every lane gets them all.
#[inline(always)]
pub(super) fn bits(mut mask: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(bit)
    })
}

/// Replaces `count` numbers by the sum of those before each, and returns the sum of all.
#[inline(always)]
pub(super) fn prefix_sums(count: u32, take: impl Fn(u32) -> u32, set: impl Fn(u32, u32)) -> u32 {
    let (mut sum, mut first) = (0u32, 0);
    while first < count {
        let number = first + arch::lane();
        let (before, all) = arch::prefix_sum(if number < count { take(number) } else { 0 });
        if number < count {
            set(number, sum.saturating_add(before));
        }
        (sum, first) = (sum.saturating_add(all), first + LANES);
    }
    sum
}

const EACH: usize = (32 / LANES) as usize;

/// Combines numbered values in an order that depends on their numbers alone: every 32nd in turn, and then
/// those 32 results by halves.
pub(super) struct Columns<T>([T; EACH]);

impl<T: Combine> Columns<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([T::IDENTITY; EACH])
    }

    /// The partial result to which value `number` is added. On a warp each lane has one, so only lane `number % 32` may
    /// call this.
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the index is reduced to the length")]
    fn own(&mut self, number: u32) -> &mut T {
        &mut self.0[(number / LANES) as usize % EACH]
    }

    /// On a warp, only the lane of the number's column calls this.
    #[inline(always)]
    pub fn add(&mut self, number: u32, value: T) {
        let column = self.own(if T::IS_EXACT { 0 } else { number });
        *column = column.combine(value);
    }

    /// Every lane calls this. The leader gets the result.
    #[inline(always)]
    pub fn finish(mut self) -> T {
        if size_of::<T>() == 0 || LANES == 1 && T::IS_EXACT {
            return self.0[0];
        }
        let mut half = 16;
        while half != 0 {
            if LANES == 1 {
                for column in 0..half {
                    let other = *self.own(column + half);
                    self.add(column, other);
                }
            } else {
                meet();
                let other = Lanes::new(true).fetch(self.0[0], (arch::lane() ^ half) as usize);
                if arch::lane() < half {
                    self.add(0, other);
                }
            }
            half /= 2;
        }
        meet();
        self.0[0]
    }

    /// Combines `value(number)` for each number below `count`. Every lane calls this.
    #[inline(always)]
    pub fn reduce(count: u32, value: impl Fn(u32) -> T) -> T {
        let mut columns = Self::new();
        for_numbers(
            count,
            #[inline(always)]
            |number| columns.add(number, value(number)),
        );
        columns.finish()
    }
}

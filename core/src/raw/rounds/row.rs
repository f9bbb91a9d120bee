//! Thirty-two values or bits, which a warp holds one in each lane, and a thread all by itself.

use crate::raw::arch::{self, LANES, Lanes};
use crate::rounds::Combine;

const EACH: usize = (32 / LANES) as usize;

/// Waits for the other lanes, after they have run the application's code. If that has ended one by a panic,
/// it ends them all, since what they would get from that lane is undefined.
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

#[derive(Clone, Copy)]
pub(super) struct Row<T>([T; EACH]);

impl<T: Copy> Row<T> {
    #[inline(always)]
    pub fn from_fn(mut each: impl FnMut(u32) -> T) -> Self {
        Self(core::array::from_fn(|at| each(arch::lane() + at as u32)))
    }

    /// The value with this number, which is one that this lane holds.
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the index is reduced to the length")]
    pub fn own(&mut self, number: u32) -> &mut T {
        &mut self.0[(number / LANES) as usize % EACH]
    }

    #[inline(always)]
    pub fn for_each(self, mut each: impl FnMut(u32, T)) {
        (0..).zip(self.0).for_each(|(at, value)| each(arch::lane() + at, value));
    }
}

/// Every lane makes these calls, with the same arguments.
impl Row<u32> {
    /// Loads the first 32 words. A slice with fewer gives a row of zeros.
    #[inline(always)]
    pub fn load(words: &[u32]) -> Self {
        match words.first_chunk::<32>() {
            Some(words) => Self::from_fn(|at| words.get(at as usize).copied().unwrap_or(0)),
            None => Self([0; EACH]),
        }
    }

    #[inline(always)]
    pub fn get(&mut self, number: u32) -> u32 {
        arch::shuffle(*self.own(number), number & (LANES - 1))
    }

    #[inline(always)]
    pub fn set(&mut self, number: u32, value: u32) {
        if number & (LANES - 1) == arch::lane() {
            *self.own(number) = value;
        }
    }

    /// A bit for each value that is not 0.
    #[inline(always)]
    pub fn nonzero(self) -> u32 {
        match LANES {
            1 => (0..).zip(self.0).fold(0, |mask, (at, value)| mask | u32::from(value != 0) << at),
            _ => arch::ballot(self.0[0] != 0),
        }
    }

    #[inline(always)]
    pub fn is_all(self, wanted: u32) -> bool {
        !arch::any(self.0.iter().fold(0, |differs, value| differs | value ^ wanted) != 0)
    }
}

/// Combines numbered values in an order that depends on their numbers alone: every 32nd in turn, and then
/// those 32 results by halves.
pub(super) struct Columns<T>(Row<T>);

impl<T: Combine> Columns<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(Row([T::IDENTITY; EACH]))
    }

    /// On a warp, only the lane of the number's column calls this.
    #[inline(always)]
    pub fn add(&mut self, number: u32, value: T) {
        let column = self.0.own(if T::IS_EXACT { 0 } else { number });
        *column = column.combine(value);
    }

    /// Every lane calls this. The leader gets the result.
    #[inline(always)]
    pub fn finish(mut self) -> T {
        if size_of::<T>() == 0 || LANES == 1 && T::IS_EXACT {
            return self.0.0[0];
        }
        let mut half = 16;
        while half != 0 {
            if LANES == 1 {
                for column in 0..half {
                    let other = *self.0.own(column + half);
                    self.add(column, other);
                }
            } else {
                meet();
                let other = Lanes::new(true).fetch(self.0.0[0], (arch::lane() ^ half) as usize);
                if arch::lane() < half {
                    self.add(0, other);
                }
            }
            half /= 2;
        }
        meet();
        self.0.0[0]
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

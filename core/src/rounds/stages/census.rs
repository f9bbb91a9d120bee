//! Finds the n-th of some marked slots: the free actors, or the empty slots.

use super::lanes::prefix_sums;
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Array, Part, RoundMemory};

/// A set of slots, such as the free ones, whose n-th member can be found quickly. Each block marks and counts its own
/// slots, and the end of that stage adds up the blocks' counts.
#[derive(Clone, Copy)]
pub(crate) struct Census<'a>(pub RoundMemory<'a>);

impl Census<'_> {
    /// Marks the slots of one word. Every lane calls this.
    #[inline(always)]
    pub fn mark(self, word: u32, bits: u32) {
        if arch::is_leader() {
            self.0.numbers(Part::Marked).set(word, bits);
        }
    }

    /// Counts a block, once all its words are marked.
    #[inline(always)]
    pub fn count(self, block: u32) {
        arch::sync();
        let (marked, before) = (self.0.numbers(Part::Marked), self.0.numbers(Part::MarkedInBlock));
        let count = |word| marked.get(block * 32 + word).count_ones();
        let all = prefix_sums(32, count, |word, sum| before.set(block * 32 + word, sum));
        if arch::is_leader() {
            self.0.numbers(Part::MarkedBefore).set(block, all);
        }
    }

    /// The index of the marked slot that has `number` marked ones before it.
    #[inline(always)]
    pub fn nth(self, mut number: u32) -> u32 {
        let block =
            descend(self.0.numbers(Part::MarkedBefore), 0, self.0.shape().blocks(), &mut number);
        let word = descend(self.0.numbers(Part::MarkedInBlock), block * 32, 32, &mut number);
        let (mut bits, mut index) = (self.0.numbers(Part::Marked).get(word), word * 32);
        for half in [16, 8, 4, 2, 1] {
            let lower = (bits & !(u32::MAX << half)).count_ones();
            let skip = u32::from(number >= lower).wrapping_neg();
            (number, bits, index) =
                (number - (lower & skip), bits >> (half & skip), index + (half & skip));
        }
        index
    }
}

/// Searches `count` ascending sums, from position `first` on, for the last one that is at most `number`. Subtracts that
/// sum from `number`.
#[inline(always)]
fn descend(sums: Array<'_, u32>, mut first: u32, mut count: u32, number: &mut u32) -> u32 {
    // A thread ends the binary search by comparing this many sums at once, which is faster than more steps that each wait
    // for the last.
    const AT_ONCE: u32 = if LANES == 1 { 32 } else { 1 };
    while count > AT_ONCE {
        let half = count / 2;
        first = core::hint::select_unpredictable(
            sums.get(first + half) <= *number,
            first + half,
            first,
        );
        count -= half;
    }
    if LANES == 1 {
        // SAFETY: no stage that looks for a slot writes the sums.
        let rest = unsafe { sums.slice(first..first + count) };
        first += rest.iter().map(|&sum| u32::from(sum <= *number)).sum::<u32>().saturating_sub(1);
    }
    *number = number.wrapping_sub(sums.get(first));
    first
}

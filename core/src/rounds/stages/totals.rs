//! From what each actor adds to the total of its block.
//!
//! A block's total is combined in one fixed order. A thread that runs the whole block does that on the way. Else each
//! actor's part is stored, and the stage `FOLD` goes through them.

use super::lanes::{Columns, meet};
use super::scene::{Helper, Scene};
use super::span::{Bits, WORDS, store_bits};
use super::tally::Tally;
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Array, Failure, Part, RoundMemory};
use crate::rounds::{Push, Rounds};

/// The positions in `Part::Totals` of the totals that it keeps.
pub(super) const LAST_ROUND: u32 = 0;
pub(super) const THIS_ROUND: u32 = 1;
pub(super) const THIS_PHASE: u32 = 2;
pub(super) const FIRST_BLOCK: u32 = 3;

/// Whether the stage `FOLD` follows `RUN`.
pub(super) const fn folds<A: Rounds>() -> bool {
    size_of::<A::Total>() != 0 && (LANES > 1 || A::Push::HAS_LETTERS)
}

/// # Safety
///
/// The kernel's actors are `A`s.
#[inline(always)]
pub(super) unsafe fn totals<A: Rounds>(memory: RoundMemory<'_>) -> Array<'_, A::Total> {
    // SAFETY: the part was laid out for the total of an `A`.
    unsafe { memory.array(Part::Totals) }
}

impl<'a, A: Rounds, H: Helper> Scene<'a, A, H> {
    #[inline(always)]
    pub(super) fn added(&self) -> Array<'a, A::Total> {
        // SAFETY: the part was laid out for the total of an `A`.
        unsafe { self.memory.array(Part::Added) }
    }

    /// Every lane calls this at the end of a block.
    #[inline(always)]
    fn set_total(&self, block: u32, columns: Columns<A::Total>) {
        let total = self.helper.blame(
            Failure::NOBODY,
            #[inline(always)]
            || columns.finish(),
        );
        if arch::is_leader() {
            // SAFETY: a scene's actors are `A`s.
            unsafe { totals::<A>(self.memory) }.set(FIRST_BLOCK + block, total);
        }
    }
}

/// What the actors of one span add to the round's total.
pub(super) struct SpanTotal<A: Rounds>(Columns<A::Total>);

impl<A: Rounds> SpanTotal<A> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(Columns::new())
    }

    /// Adds the part of the actor at `index`, just after its call. `position` is its place in the stage.
    #[inline(always)]
    pub fn add(
        &mut self,
        scene: &Scene<'_, A, impl Helper>,
        [position, index]: [u32; 2],
        part: A::Total,
    ) {
        if const { folds::<A>() } {
            scene.added().set(position, part);
        } else {
            scene.helper.blame_again(
                index,
                #[inline(always)]
                || self.0.add(position, part),
            );
        }
    }

    /// Ends the span's sum. The bits say which of its positions have added a part. Every lane calls this.
    #[inline(always)]
    pub fn finish(self, scene: &Scene<'_, A, impl Helper>, span: u32, have_added: Bits) {
        if const { folds::<A>() } {
            store_bits(scene.memory.numbers(Part::HasAdded), span * WORDS as u32, have_added);
        } else if size_of::<A::Total>() != 0 {
            scene.set_total(span, self.0);
        }
    }
}

/// The stage `FOLD` of one block.
#[inline(always)]
pub(super) fn fold<A: Rounds>(scene: &Scene<'_, A, impl Helper>, block: u32, _: &mut Tally) {
    let (has_added, added) = (scene.memory.numbers(Part::HasAdded), scene.added());
    let (mut columns, lane) = (Columns::new(), arch::lane());
    // A warp loads all 32 words at once, so that no load below has to wait for another.
    let own = has_added.get(block * 32 + lane);
    scene.helper.blame(
        Failure::NOBODY,
        #[inline(always)]
        || {
            for word in block * 32..(block + 1) * 32 {
                if LANES == 1 {
                    let bits = super::lanes::bits(has_added.get(word));
                    bits.for_each(|bit| columns.add(bit, added.get(word * 32 + bit)));
                    has_added.set(word, 0);
                } else if arch::shuffle(own, word % 32) >> lane & 1 != 0 {
                    columns.add(lane, added.get(word * 32 + lane));
                }
            }
        },
    );
    meet();
    has_added.set(block * 32 + lane, 0);
    scene.set_total(block, columns);
}

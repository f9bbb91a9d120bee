//! The stages of contests: `SURVEY` finds the free actors, and `SETTLE` the winners.

use super::census::Census;
use super::lanes::{bits, for_bits, inlined, mask_of};
use super::scene::{Helper, Scene, is_in};
use super::span::WORDS;
use super::tally::Tally;
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Part, SpaceKind};
use crate::rounds::Rounds;

#[inline(always)]
pub(super) fn survey<A: Rounds>(scene: &Scene<'_, A, impl Helper>, block: u32, _: &mut Tally) {
    let (memory, census) = (scene.memory, Census(scene.memory));
    for word in block * 32..(block + 1) * 32 {
        let alive = memory.numbers(Part::Alive).get(word);
        let is_free = inlined(
            #[inline(always)]
            |bit: u32| {
                // SAFETY: a row of views has whole blocks, and no task of this stage writes one.
                let view = unsafe { scene.views.lend_unchecked(word * 32 + bit) };
                scene.helper.blame(word * 32 + bit, || A::is_free(view))
            },
        );
        // The code of the application never sees the view of an empty slot.
        let free = if alive == u32::MAX { mask_of(is_free) } else { for_bits(alive, is_free) };
        // Whoever has just been won is woken. But a `Nearby` space has cleared those bits by now.
        let woken =
            if const { is_in::<A>(SpaceKind::NEARBY) } { free } else { scene.woken.get(word) };
        let is_won = |bit| memory.numbers(Part::Claimants).get(word * 32 + bit) != 0;
        census.mark(word, free & !for_bits(free & woken, is_won));
    }
    census.count(block);
}

/// Every claimant has woken itself, and so is found among those bits.
#[inline(always)]
pub(super) fn settle<A: Rounds>(scene: &Scene<'_, A, impl Helper>, span: u32, _: &mut Tally) {
    let (memory, row) = (scene.memory, scene.world.row(1));
    let (woken, wanted, claims) =
        (memory.woken(row), memory.numbers(Part::Wanted), memory.words(Part::Claims));
    let words = span * WORDS as u32..(span + 1) * WORDS as u32;
    if LANES == 1 {
        for word in words.clone() {
            bits(woken.load(word))
                .for_each(|bit| claims.prefetch(wanted.get(word * 32 + bit).saturating_sub(1)));
        }
    }
    for word in words {
        // Other tasks set further bits meanwhile, so the lanes take the leader's.
        for_bits(
            arch::shuffle(woken.load(word), 0),
            #[inline(always)]
            |bit| {
                let index = word * 32 + bit;
                let Some(place) = wanted.get(index).checked_sub(1) else {
                    return false;
                };
                // The winner clears the claim. A loser sees that or the winner's, and neither is its own.
                if claims.word(place).load() as u32 != !index {
                    wanted.set(index, 0);
                    return false;
                }
                claims.word(place).store(0);
                if let Some(actor) = place.checked_sub(memory.shape().resources) {
                    memory.numbers(Part::Claimants).set(actor, index + 1);
                    scene.world.wake(row, actor);
                }
                true
            },
        );
    }
}

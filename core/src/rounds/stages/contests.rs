//! The stages of contests: `SURVEY` finds the free actors, and `SETTLE` the winners.

use core::cell::Cell;

use super::census::Census;
use super::lanes::{bits, for_bits, inlined, mask_of};
use super::scene::{Helper, Scene, World, is_in};
use super::span::WORDS;
use super::tally::Tally;
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Part, SpaceKind};
use crate::rounds::Rounds;

/// A claim is an actor's bid for another actor or a resource (`Round::claim`). A thread collects this many before it
/// writes them to `Part::Claims`. A warp's lane writes each at once.
const HELD: usize = if LANES == 1 { 32 } else { 0 };

/// The claims that a task has collected and not yet written. Each write is an atomic operation, which waits for its cache
/// line, so a thread first prefetches the lines of many claims.
#[derive(Default)]
pub(crate) struct Bids {
    count: Cell<usize>,
    /// For each claim, its position in `Part::Claims` and its bid: the priority in the upper half, and the claimant's
    /// index, inverted, in the lower.
    held: [Cell<(u32, u64)>; HELD],
}

impl Bids {
    #[inline(always)]
    pub fn add<A: Rounds>(&self, world: World<'_, A>, place: u32, claim: u64) {
        let Some(held) = self.held.get(self.count.get()) else {
            return enter(world, place, claim);
        };
        world.memory.words(Part::Claims).prefetch(place);
        held.set((place, claim));
        self.count.update(|count| count + 1);
        if self.count.get() == HELD {
            self.enter_all(world);
        }
    }

    #[inline(always)]
    pub(super) fn enter_all<A: Rounds>(&self, world: World<'_, A>) {
        for (place, claim) in self.held.iter().take(self.count.take()).map(Cell::get) {
            enter(world, place, claim);
        }
    }
}

#[inline(always)]
fn enter<A: Rounds>(world: World<'_, A>, place: u32, claim: u64) {
    world.memory.words(Part::Claims).word(place).fetch_max(claim);
    world.wake(world.row(1), !(claim as u32));
}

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
        // The application's `is_free` is never given the view of an empty slot.
        let free = if alive == u32::MAX { mask_of(is_free) } else { for_bits(alive, is_free) };
        // An actor that has just been won is marked as woken, so only woken ones can have a claimant. A `Nearby` space
        // has cleared those marks by now.
        let woken =
            if const { is_in::<A>(SpaceKind::NEARBY) } { free } else { scene.woken.get(word) };
        let is_won = |bit| memory.numbers(Part::Claimants).get(word * 32 + bit) != 0;
        census.mark(word, free & !for_bits(free & woken, is_won));
    }
    census.count(block);
}

/// The stage `SETTLE`: tells each claimant of a span whether it has won. A claim wakes its claimant, so only woken actors
/// are looked at.
#[inline(always)]
pub(super) fn settle<A: Rounds>(scene: &Scene<'_, A, impl Helper>, span: u32, _: &mut Tally) {
    let (memory, row) = (scene.memory, scene.world.row(1));
    let (woken, wanted, claims) =
        (memory.woken(row), memory.numbers(Part::Wanted), memory.words(Part::Claims));
    let words = span * WORDS as u32..(span + 1) * WORDS as u32;
    if LANES == 1 {
        for word in words.clone() {
            for bit in bits(woken.load(word)) {
                let place = wanted.get(word * 32 + bit).saturating_sub(1);
                claims.prefetch(place);
                memory
                    .numbers(Part::Claimants)
                    .prefetch(place.wrapping_sub(memory.shape().resources));
            }
        }
    }
    for word in words {
        // Other tasks set more of these bits meanwhile. So that all lanes agree, they use the value that the leader has
        // read.
        for_bits(
            arch::shuffle(woken.load(word), 0),
            #[inline(always)]
            |bit| {
                let index = word * 32 + bit;
                let Some(place) = wanted.get(index).checked_sub(1) else {
                    return false;
                };
                // The winner resets the claim to 0. So a loser reads either 0 or the winner's bid, and never its own.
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

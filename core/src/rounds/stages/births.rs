//! Gives newborn actors their slots. They are numbered in the order of their parents, and the n-th takes the n-th
//! empty slot.

use super::census::Census;
use super::lanes::{bits_below, meet};
use super::scene::{Helper, Scene};
use super::span::WORDS;
use super::tally::{News, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Failure, Part};
use crate::rounds::{Push, Rounds};

/// How many children the actor at an index has had in this phase. The index may be beyond the slots.
#[inline(always)]
fn litter<A: Rounds>(scene: &Scene<'_, A, impl Helper>, parent: u32) -> u32 {
    if parent < scene.memory.shape().slots {
        scene.memory.numbers(Part::Litters).get(parent)
    } else {
        0
    }
}

/// The stage `COUNT_BIRTHS` of one block.
#[inline(always)]
pub(super) fn count<A: Rounds>(scene: &Scene<'_, A, impl Helper>, block: u32, _: &mut Tally) {
    let (memory, census, mut born) = (scene.memory, Census(scene.memory), 0);
    for word in block * 32..(block + 1) * 32 {
        census.mark(
            word,
            !memory.numbers(Part::Alive).get(word) & bits_below(memory.shape().slots, word),
        );
        if arch::is_leader() {
            memory.numbers(Part::BornInBlock).set(word, born);
        }
        let parents = (word * 32 + arch::lane()..(word + 1) * 32).step_by(LANES as usize);
        born += arch::prefix_sum(parents.map(|parent| litter(scene, parent)).sum()).1;
    }
    if arch::is_leader() {
        memory.numbers(Part::BornBefore).set(block, born);
    }
    census.count(block);
}

/// The stage `BEAR` of one span of parents.
#[inline(always)]
pub(super) fn bear<A: Rounds>(scene: &Scene<'_, A, impl Helper>, span: u32, tally: &mut Tally) {
    let (memory, word) = (scene.memory, span * WORDS as u32);
    let mut before = memory.numbers(Part::BornBefore).get(word / 32);
    before = before.saturating_add(memory.numbers(Part::BornInBlock).get(word));
    for parent in (word * 32 + arch::lane()..(word + WORDS as u32) * 32).step_by(LANES as usize) {
        let count = litter(scene, parent);
        let (earlier, all) = arch::prefix_sum(count);
        for child in 0..count {
            match before.saturating_add(earlier + child) {
                number if number < scene.world.state.marked => {
                    move_in(scene, parent * A::BIRTHS + child, Census(memory).nth(number));
                    tally.summary.growth += 1;
                }
                _ => _ = memory.control.fail(Failure::new(parent, Failure::NO_ROOM, 0)),
            }
        }
        if count != 0 {
            memory.numbers(Part::Litters).set(parent, 0);
        }
        meet();
        before = before.saturating_add(all);
    }
    tally.news().set(News::DUE);
}

/// Moves one of the newborn into an empty slot.
#[inline(always)]
fn move_in<A: Rounds>(scene: &Scene<'_, A, impl Helper>, newborn: u32, index: u32) {
    let (memory, world) = (scene.memory, &scene.world);
    // SAFETY: the part was laid out for `A`s.
    let state: A = unsafe { memory.array(Part::Newborn) }.get(newborn);
    let view = scene.helper.blame(index, || state.view());
    scene.states.set(index, state);
    scene.views.set(index, view);
    scene.next_views.set(index, view);
    // Generation 0 is for launched actors, so a slot whose generation wraps starts again at 2.
    let generations = memory.numbers(Part::Generations);
    generations.store(index, generations.load(index).wrapping_add(1).max(2));
    memory.numbers(Part::Alive).set_bit(index);
    scene.awake.set_bit(index);
    world.flag_block(world.row(1), index);
    // Drop the delayed pushes that were on their way to the slot's previous actor.
    for delay in 1..memory.shape().rows {
        (0..A::Push::WORDS as u32).for_each(|number| world.codes(delay, index).set(number, 0));
        if delay != 1 {
            memory.woken(world.row(delay)).clear_bit(index);
        }
    }
    memory.woken(super::span::NEXT_ROUND).clear_bit(index);
    if A::CONTESTS {
        memory.numbers(Part::Wanted).set(index, 0);
        memory.numbers(Part::Claimants).set(index, 0);
    }
}

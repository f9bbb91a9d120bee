//! Gives newborn actors their slots. They are numbered in the order of their parents, and the n-th takes the n-th
//! empty slot.

use super::row::{for_bits, meet};
use super::{Helper, Scene, Stage, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::{BLOCK, Failure, Part};
use crate::rounds::Rounds;

/// `births` is how many of the newborn there is room for.
#[inline(always)]
pub(super) fn work<A: Rounds>(
    scene: &Scene<'_, A, impl Helper>,
    stage: Stage,
    (block, births): (u32, u32),
    tally: &mut Tally,
) {
    let (memory, slots) = (scene.memory, scene.memory.shape().slots);
    let [sums, birth_sums, litters, vacancies] =
        [Part::Sums, Part::BirthSums, Part::Litters, Part::Vacancies].map(
            #[inline(always)]
            |part| memory.numbers(part),
        );
    let empty = |word: u32| {
        let slots = u32::MAX.unbounded_shr(32 - slots.saturating_sub(word * 32).min(32));
        !memory.numbers(Part::Alive).get(word) & slots
    };
    let litter = |parent: u32| if parent < slots { litters.get(parent) } else { 0 };
    let words = block * 32..(block + 1) * 32;
    let parents = (block * BLOCK + arch::lane()..(block + 1) * BLOCK).step_by(LANES as usize);
    match stage {
        Stage::CountBirths => {
            let born = arch::prefix_sum(parents.map(litter).sum()).1;
            if arch::is_leader() {
                birth_sums.set(block, born);
                sums.set(block, words.map(|word| empty(word).count_ones()).sum());
            }
        }
        Stage::ListVacancies => {
            let mut before = sums.get(block);
            for word in words {
                let empty = if before < births { empty(word) } else { return };
                for_bits(empty, |bit| {
                    vacancies
                        .set(before + (empty & !(u32::MAX << bit)).count_ones(), word * 32 + bit);
                    true
                });
                before += empty.count_ones();
            }
        }
        _ => {
            let mut before = birth_sums.get(block);
            for parent in parents {
                let count = litter(parent);
                let (earlier, all) = arch::prefix_sum(count);
                for child in 0..count {
                    match before.saturating_add(earlier + child) {
                        number if number < births => {
                            bear(scene, parent * A::BIRTHS + child, vacancies.get(number))
                        }
                        _ => _ = memory.fail(Failure::new(parent, Failure::NO_ROOM, 0)),
                    }
                }
                if count != 0 {
                    litters.set(parent, 0);
                }
                meet();
                tally.growth += all as i32;
                before = before.saturating_add(all);
            }
            tally.news |= Tally::DUE;
        }
    }
}

/// Moves one of the newborn into an empty slot.
#[inline(always)]
fn bear<A: Rounds>(scene: &Scene<'_, A, impl Helper>, newborn: u32, index: u32) {
    let memory = scene.memory;
    // SAFETY: the part was laid out for `A`s.
    let state: A = unsafe { memory.array(Part::Newborn) }.get(newborn);
    let view = scene.helper.blame(index, || state.view());
    scene.states.set(index, state);
    scene.views.set(index, view);
    scene.next_views.set(index, view);
    // Generation 0 is for launched actors, so a slot whose generation wraps starts again at 2.
    memory.generations().store(index, memory.generations().load(index).wrapping_add(1).max(2));
    memory.numbers(Part::Alive).set_bit(index);
    memory.numbers(Part::Awake).set_bit(index);
    scene.world.due.set(index / BLOCK, true);
    // What was pushed to the slot's last actor is not for this one.
    if size_of::<A::Push>() != 0 {
        memory.pushes(scene.parity ^ 1).set(index, 0);
    }
}

//! The stage `REFRESH`, which follows messages. A new kernel's first round begins with it too.

use super::lanes::{bits_below, for_bits};
use super::scene::{Helper, Scene, skips_blocks};
use super::span::{NEXT_ROUND, WORDS, has_any, load_bits, store_bits, zip_bits};
use super::tally::{News, Tally};
use crate::raw::rounds::Part;
use crate::raw::{arch, zeroed};
use crate::rounds::{Push, Rounds};

/// Finds out whether a span has an actor to run. If messages may have changed or stopped its actors, it first makes their
/// views and bits anew from their slots.
#[inline(always)]
pub(super) fn refresh<A: Rounds>(scene: &Scene<'_, A, impl Helper>, span: u32, tally: &mut Tally) {
    let (memory, first) = (scene.memory, span * WORDS as u32);
    let mut awake = load_bits(scene.awake, first);
    if memory.numbers(Part::IsTouched).load(span) != 0 {
        let mut alive = load_bits(memory.numbers(Part::Alive), first);
        for (word, alive) in (first..).zip(&mut alive) {
            let were_alive = *alive;
            *alive = for_bits(
                bits_below(memory.shape().slots, word),
                #[inline(always)]
                |bit| {
                    let (index, was_alive) = (word * 32 + bit, were_alive >> bit & 1 != 0);
                    let is_alive = memory.numbers(Part::Generations).load(index) & 1 == 0;
                    // SAFETY: no task of this stage writes a state.
                    let show = || unsafe { scene.states.lend(index) }.view();
                    let view = if is_alive { scene.helper.blame(index, show) } else { zeroed() };
                    scene.views.set(index, view);
                    scene.next_views.set(index, view);
                    tally.summary.growth += i32::from(is_alive) - i32::from(was_alive);
                    if A::Push::HAS_LETTERS && was_alive && !is_alive {
                        // This makes the next `RUN` visit the empty slot, and drop its letters.
                        memory.words(Part::Earliest).word(index).store(u64::MAX);
                        memory.words(Part::EarliestInWord).word(word).store(u64::MAX);
                    }
                    is_alive
                },
            );
        }
        awake = zip_bits(awake, alive, |awake, alive| awake & alive);
        store_bits(memory.numbers(Part::Alive), first, alive);
        store_bits(scene.awake, first, awake);
        if arch::is_leader() {
            memory.numbers(Part::IsTouched).store(span, 0);
        }
    }
    let is_due = has_any(&awake) || has_any(&load_bits(scene.woken, first));
    if const { skips_blocks::<A>() } && is_due {
        memory.due(scene.world.state.row).set_flag(span, true);
    }
    tally.news().set_if(News::DUE, is_due || has_any(&load_bits(memory.woken(NEXT_ROUND), first)));
}

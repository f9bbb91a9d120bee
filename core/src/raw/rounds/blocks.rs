//! The actors of one block: which of them run, and what the others show.
//!
//! A block has 32 words of each kind of bit. An actor that runs writes its view for the next phase. One that
//! then sleeps or dies is *stale* for a phase, in which its view is copied, so that both arrays have it.

use super::row::{Columns, Row, bits, for_bits};
use super::scene::{Called, Fate};
use super::{Helper, Scene, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::{BLOCK, BlockFlag, Part, zeroed};
use crate::rounds::{Combine, Rounds};

/// A block that is in its `Run` stage.
pub(super) struct Block<'s, 'a, A: Rounds, H> {
    pub scene: &'s Scene<'a, A, H>,
    number: u32,
    awake: Row<u32>,
    woken: Row<u32>,
    has_stale: bool,
    /// The actors that have run and are no longer awake, and whether there are any.
    retired: Row<u32>,
    has_retired: bool,
    columns: Columns<A::Total>,
}

impl<'s, 'a, A: Rounds, H: Helper> Block<'s, 'a, A, H> {
    /// Begins a block's `Run` stage. `None` if none of its actors is awake, woken or stale.
    #[inline(always)]
    pub fn open(scene: &'s Scene<'a, A, H>, number: u32) -> Option<Self> {
        let (memory, first) = (scene.memory, number * 32);
        let has_stale = memory.flags(BlockFlag::HasStale).get(number);
        if !(has_stale || memory.due(scene.parity).get(number)) {
            if arch::is_leader() {
                scene.totals.set(2 + number, A::Total::IDENTITY);
            }
            return None;
        }
        // SAFETY: in this stage, these words are the block's own. Pushes go to those of the other parity.
        let [awake, woken] = [memory.numbers(Part::Awake), memory.woken(scene.parity)].map(
            #[inline(always)]
            |words| Row::load(unsafe { words.slice(first..first + 32) }),
        );
        let (retired, columns) = (Row::from_fn(|_| 0), Columns::new());
        Some(Self { scene, number, awake, woken, has_stale, retired, has_retired: false, columns })
    }

    /// The first index, if every slot has an actor that is awake and got no push. A thread then runs them with
    /// `run_all`, which the compiler can vectorize.
    #[inline(always)]
    pub fn is_dense(&self) -> Option<u32> {
        let is_dense =
            LANES == 1 && !self.has_stale && self.awake.is_all(u32::MAX) && self.woken.is_all(0);
        is_dense.then_some(self.number * BLOCK)
    }

    /// Runs `count` actors of a dense block, from index `first` on. `call` also gets each one's offset from `first`.
    #[inline(always)]
    pub fn run_all(
        &mut self,
        (first, count): (u32, u32),
        mut call: impl FnMut((u32, &mut A), usize) -> Called<A>,
    ) {
        let (scene, range) = (self.scene, first..first + count);
        // SAFETY: these actors are in the block, so their states and next views are this task's.
        let (states, views) =
            unsafe { (scene.states.slice_mut(range.clone()), scene.next_views.slice_mut(range)) };
        for (at, (state, view)) in states.iter_mut().zip(views).enumerate() {
            let index = first.wrapping_add(at as u32);
            let called = call((index, state), at);
            *view = called.view;
            scene.helper.blame_again(
                index,
                #[inline(always)]
                || self.columns.add(index, called.total),
            );
            if called.fate != Fate::Awake {
                *self.retired.own(index / 32) |= 1 << (index % 32);
                self.has_retired = true;
            }
        }
    }

    /// Ends a dense block.
    #[inline(always)]
    pub fn close_dense(mut self, tally: &mut Tally) {
        tally.ran += BLOCK;
        if self.has_retired {
            self.retired.for_each(|word, retired| *self.awake.own(word) &= !retired);
            self.store();
        }
        self.close(tally);
    }

    /// Runs the actors that are awake or woken, and ends the block. `call` also gets what was pushed.
    #[inline(always)]
    pub fn run_due(
        mut self,
        tally: &mut Tally,
        mut call: impl FnMut((u32, &mut A), A::Push, &mut Tally) -> Called<A>,
    ) {
        let (scene, first) = (self.scene, self.number * 32);
        let words = |part| Row::from_fn(|word| scene.memory.numbers(part).load(first + word));
        let mut stale = if self.has_stale { words(Part::Stale) } else { Row::from_fn(|_| 0) };
        let mut alive = if self.woken.is_all(0) { self.awake } else { words(Part::Alive) };
        for word in bits(self.awake.nonzero() | self.woken.nonzero() | stale.nonzero()) {
            let (start, woken) = ((first + word) * 32, self.woken.get(word));
            let due = self.awake.get(word) | woken & alive.get(word);
            if let others @ 1.. = (stale.get(word) | woken) & !due {
                for_bits(
                    others,
                    #[inline(always)]
                    |bit| {
                        scene.next_views.set(start + bit, scene.views.get(start + bit));
                        scene.take_pushed(start + bit);
                        false
                    },
                );
            }
            let columns = &mut self.columns;
            let retired = for_bits(
                due,
                #[inline(always)]
                |bit| {
                    let index = start + bit;
                    let pushed = if woken >> bit & 1 != 0 {
                        scene.take_pushed(index)
                    } else {
                        A::Push::IDENTITY
                    };
                    // SAFETY: the actor is in the block, and one lane has each bit.
                    let called =
                        call((index, unsafe { scene.states.lend_mut(index) }), pushed, tally);
                    scene.next_views.set(index, called.view);
                    scene.helper.blame_again(
                        index,
                        #[inline(always)]
                        || columns.add(bit, called.total),
                    );
                    called.fate != Fate::Awake
                },
            );
            self.awake.set(word, due & !retired);
            self.retired.set(word, retired);
            self.has_retired |= retired != 0;
            tally.ran += due.count_ones();
        }
        if self.has_retired || self.has_stale || !self.woken.is_all(0) {
            self.store();
        }
        self.close(tally);
    }

    #[inline(always)]
    fn store(&self) {
        let (memory, first) = (self.scene.memory, self.number * 32);
        self.awake.for_each(|word, awake| memory.numbers(Part::Awake).set(first + word, awake));
        self.retired.for_each(|word, retired| {
            memory.numbers(Part::Stale).set(first + word, retired);
            memory.woken(self.scene.parity).set(first + word, 0);
        });
        if arch::is_leader() {
            memory.flags(BlockFlag::HasStale).set(self.number, self.has_retired);
        }
    }

    #[inline(always)]
    fn close(self, tally: &mut Tally) {
        let (scene, is_due) = (self.scene, !self.awake.is_all(0));
        arch::sync();
        if arch::is_leader() {
            scene.memory.due(scene.parity).set(self.number, false);
            if is_due {
                scene.world.due.set(self.number, true);
            }
        }
        tally.note(Tally::DUE, is_due);
        scene.set_total(self.number, self.columns);
    }
}

/// The `Run` stage of one block, for actors that have no space.
#[inline(always)]
pub(crate) fn run_by_index<A: Rounds<Space = ()>>(
    scene: &Scene<'_, A, impl Helper>,
    number: u32,
    tally: &mut Tally,
) {
    let Some(mut block) = Block::open(scene, number) else {
        return;
    };
    let Some(first) = block.is_dense() else {
        return block.run_due(
            tally,
            #[inline(always)]
            |actor, pushed, tally| scene.call(actor, (), pushed, tally),
        );
    };
    block.run_all(
        (first, BLOCK),
        #[inline(always)]
        |actor, _| scene.call(actor, (), A::Push::IDENTITY, tally),
    );
    block.close_dense(tally);
}

/// The `Refresh` stage of one block. If messages may have changed or stopped its actors, it makes their views
/// and bits anew from their slots. A new kernel's first round begins in this way too.
#[inline(always)]
pub(super) fn refresh<A: Rounds>(
    scene: &Scene<'_, A, impl Helper>,
    number: u32,
    tally: &mut Tally,
) {
    let (memory, mut is_due) = (scene.memory, false);
    if !memory.flags(BlockFlag::IsTouched).get(number) {
        return;
    }
    for word in number * 32..(number + 1) * 32 {
        let slots = memory.shape().slots.saturating_sub(word * 32).min(32);
        let alive = for_bits(
            u32::MAX.unbounded_shr(32 - slots),
            #[inline(always)]
            |bit| {
                let index = word * 32 + bit;
                let is_alive = memory.generations().load(index) & 1 == 0;
                // SAFETY: the actor is in the block, and no task of this stage writes a state.
                let show = || unsafe { scene.states.lend(index) }.view();
                let view = if is_alive { scene.helper.blame(index, show) } else { zeroed() };
                scene.views.set(index, view);
                scene.next_views.set(index, view);
                is_alive
            },
        );
        let [was_alive, awake] =
            [Part::Alive, Part::Awake].map(|part| memory.numbers(part).get(word));
        tally.growth += alive.count_ones() as i32 - was_alive.count_ones() as i32;
        is_due |= awake & alive | memory.woken(scene.parity).get(word) != 0;
        arch::sync();
        if arch::is_leader() {
            memory.numbers(Part::Alive).set(word, alive);
            memory.numbers(Part::Awake).set(word, awake & alive);
        }
    }
    if arch::is_leader() {
        memory.due(scene.parity).set(number, is_due);
        memory.flags(BlockFlag::IsTouched).set(number, false);
    }
}

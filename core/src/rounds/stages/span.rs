//! The actors of one span: which of them run, and what the others show.
//!
//! An actor that runs writes its view for the next phase. One that then sleeps or dies is *stale* for a phase, in which its
//! view is copied, so that both rows have it.

use core::ops::Range;

use super::lanes::{bits, bits_below, for_bits, inlined, mask_of, meet};
use super::pool::Mail;
use super::scene::{Helper, Inputs, Marks, Scene, skips_blocks};
use super::tally::{News, Tally};
use super::totals::SpanTotal;
use crate::raw::arch::{self, ALL_LANES, LANES};
use crate::raw::rounds::{Array, Part, SPAN};
use crate::rounds::{Combine, Push, Rounds, Space};

/// How many words have a bit for each slot of a span.
pub(super) const WORDS: usize = (SPAN / 32) as usize;
pub(super) type Bits = [u32; WORDS];

/// Stands for the row of `Woken` that is for the next round.
pub(super) const NEXT_ROUND: u32 = u32::MAX;

/// Loads the words of the span that begins at word `first`, which is one of the kernel's.
#[inline(always)]
pub(super) fn load_bits(words: Array<'_, u32>, first: u32) -> Bits {
    // SAFETY: an array of bits has whole blocks, and so all of any span that an item can name. In a stage that loads
    // them in this way, only the span's own task writes them.
    unsafe { core::ptr::from_ref(words.lend_unchecked(first)).cast::<Bits>().read() }
}

/// Stores a span's words of bits, from word `first` on. Every lane calls this, with the same bits.
#[inline(always)]
pub(super) fn store_bits(words: Array<'_, u32>, first: u32, bits: Bits) {
    if arch::is_leader() {
        // SAFETY: these words are the task's own.
        let words = unsafe { words.slice_mut(first..first + WORDS as u32) };
        words.iter_mut().zip(bits).for_each(|(word, bits)| *word = bits);
    }
}

#[inline(always)]
pub(super) fn has_any(bits: &Bits) -> bool {
    bits.iter().fold(0, |any, word| any | word) != 0
}

#[inline(always)]
pub(super) fn zip_bits(mut a: Bits, b: Bits, both: impl Fn(u32, u32) -> u32) -> Bits {
    a.iter_mut().zip(b).for_each(|(a, b)| *a = both(*a, b));
    a
}

/// The actors of a span that have each of three marks.
#[derive(Clone, Copy, Default)]
pub(super) struct Marked {
    pub retired: Bits,
    pub resting: Bits,
    pub scattering: Bits,
}

impl Marked {
    /// Calls `each` for the bits of a mask, lanes side by side, and notes the marks that it gives in word `at`.
    /// Returns whether there were any.
    #[inline(always)]
    pub fn for_bits(&mut self, at: usize, mask: u32, mut each: impl FnMut(u32) -> Marks) -> bool {
        let mut found = [0; 3];
        let kinds = [Marks::RETIRES, Marks::RESTS, Marks::SCATTERS];
        if LANES > 1 {
            let lane = arch::lane();
            let marks = if mask >> lane & 1 != 0 { each(lane) } else { Marks(0) };
            // A lane that a panic has ended does not vote, so this test fails, and `meet` below then ends the other lanes
            // too.
            if arch::ballot(marks == Marks(0)) == ALL_LANES {
                return false;
            }
            meet();
            found = kinds.map(|kind| arch::ballot(marks.has(kind)));
        } else {
            for bit in bits(mask) {
                let marks = each(bit);
                found
                    .iter_mut()
                    .zip(kinds)
                    .for_each(|(found, kind)| *found |= u32::from(marks.has(kind)) << bit);
            }
        }
        for (words, found) in
            [&mut self.retired, &mut self.resting, &mut self.scattering].into_iter().zip(found)
        {
            words.get_mut(at).into_iter().for_each(|word| *word = found);
        }
        found != [0; 3]
    }
}

/// The bits of a span at the start of a phase.
pub(super) struct Span {
    /// The number of its first word.
    pub first: u32,
    /// The slots that may have pushes or results of contests waiting, whether or not their actors are alive.
    pub woken: Bits,
    /// The actors that are to run: those that are alive, and awake or woken.
    pub due: Bits,
}

impl Span {
    #[inline(always)]
    pub fn load<A: Rounds>(scene: &Scene<'_, A, impl Helper>, number: u32) -> Self {
        let (memory, first) = (scene.memory, number * WORDS as u32);
        let (awake, mut woken) = (load_bits(scene.awake, first), load_bits(scene.woken, first));
        if scene.wakes_more {
            let memory = memory.afresh();
            if scene.world.state.wakes_resting != 0 {
                woken = zip_bits(woken, load_bits(memory.woken(NEXT_ROUND), first), |a, b| a | b);
            }
            if A::Push::WORDS != 0 && memory.shape().rows > 2 {
                // A delayed push does not always set its receiver's bit, so also look for codes that are not 0.
                for ((woken, awake), word) in woken.iter_mut().zip(awake).zip(first..) {
                    let has_codes = |bit: u32| {
                        let codes = scene.world.codes(0, word * 32 + bit);
                        (0..A::Push::WORDS as u32).any(|number| codes.get(number) != 0)
                    };
                    *woken |= awake
                        | for_bits(!awake & bits_below(memory.shape().slots, word), has_codes);
                }
            }
        }
        let mut due = awake;
        if has_any(&woken) {
            let alive = load_bits(memory.afresh().numbers(Part::Alive), first);
            due = zip_bits(awake, zip_bits(woken, alive, |a, b| a & b), |a, b| a | b);
            // No lane may clear the bit of an actor that dies before all have read it.
            arch::sync();
        }
        Self { first, woken, due }
    }

    /// Drops the pushes and results that have come for empty slots, and copies the views of the stale actors to the next
    /// row.
    #[inline(always)]
    pub fn tidy<A: Rounds>(&self, scene: &Scene<'_, A, impl Helper>, stale: Bits) {
        let empty = zip_bits(self.woken, self.due, |woken, due| woken & !due);
        if !has_any(&zip_bits(empty, stale, |a, b| a | b)) {
            return;
        }
        for ((word, empty), stale) in (self.first..).zip(empty).zip(stale) {
            let first = word * 32;
            if LANES == 1 && size_of::<A::View>() <= 8 && stale != 0 {
                // The other sleepers' views are the same in both rows, so it is fastest to copy all.
                (first..first + 32)
                    .for_each(|index| scene.next_views.set(index, scene.views.get(index)));
            } else if stale != 0 {
                for_bits(stale, |bit| {
                    scene.next_views.set(first + bit, scene.views.get(first + bit));
                    false
                });
            }
            if empty != 0 {
                for_bits(empty, |bit| {
                    scene.take_inputs(first + bit);
                    false
                });
            }
        }
    }

    /// Stores which actors sleep until the next round. The lanes have passed a barrier since they loaded the span.
    #[inline(always)]
    pub fn store_resting<A: Rounds>(
        &self,
        scene: &Scene<'_, A, impl Helper>,
        mut resting: Bits,
        tally: &mut Tally,
    ) {
        let (memory, were_woken) = (scene.memory, scene.world.state.wakes_resting != 0);
        let has_resting = has_any(&resting);
        if !(were_woken || has_resting) {
            return;
        } else if !were_woken && arch::is_leader() {
            resting =
                zip_bits(resting, load_bits(memory.woken(NEXT_ROUND), self.first), |a, b| a | b);
        }
        store_bits(memory.woken(NEXT_ROUND), self.first, resting);
        tally.news().set_if(News::RESTS, has_resting);
        if const { skips_blocks::<A>() } {
            memory.due(NEXT_ROUND).set_flag(self.first / 32, has_any(&resting));
        }
    }
}

/// Runs the actors of a span in which every slot is due, in loops that the compiler can vectorize.
pub(super) struct Dense<'s, 'a, A: Rounds, H> {
    pub scene: &'s Scene<'a, A, H>,
    pub indices: Range<u32>,
    marks: &'s mut [u8; SPAN as usize],
    has_marks: u8,
    total: &'s mut SpanTotal<A>,
    tally: &'s mut Tally,
}

impl<'a, A: Rounds, H: Helper> Dense<'_, 'a, A, H> {
    /// Runs `count` of the actors, from index `first` on. `place` gets each one's offset from `first`.
    #[inline(always)]
    pub fn run(
        &mut self,
        (first, count): (u32, u32),
        place: impl Fn(usize, &A) -> <A::Space as Space<A>>::Place<'a>,
    ) {
        let (scene, range, words) = (self.scene, first..first + count, A::Push::WORDS);
        // SAFETY: these actors are in the span, so their states, their next views and the codes for this phase are this
        // task's. The codes of one actor follow those of the one before.
        let (states, views, codes) = unsafe {
            let codes = scene.world.codes(0, first).at(0);
            let codes = core::slice::from_raw_parts_mut(codes, count as usize * words);
            (scene.states.slice_mut(range.clone()), scene.next_views.slice_mut(range), codes)
        };
        let marks = self.marks.get_mut((first % SPAN) as usize..).unwrap_or_default();
        let mut has_marks = 0;
        for (at, ((state, view), marks)) in states.iter_mut().zip(views).zip(marks).enumerate() {
            let (index, mut code) = (first.wrapping_add(at as u32), at * words);
            let pushed = A::Push::decode(&mut inlined(
                #[inline(always)]
                || {
                    code += 1;
                    codes.get_mut(code - 1).map_or(0, core::mem::take)
                },
            ));
            let (place, inputs) = (place(at, state), Inputs { pushed, ..Inputs::NONE });
            let called = scene.call(
                (index, state),
                place,
                (inputs, A::Total::IDENTITY, Mail::NONE),
                self.tally,
            );
            *view = called.view;
            self.total.add(scene, [index; 2], called.total);
            *marks |= called.marks.0;
            has_marks |= called.marks.0;
        }
        self.has_marks |= has_marks;
    }
}

/// The stage `RUN` of one span, for actors that run in the order of their indices.
#[inline(always)]
pub(crate) fn run_by_index<A: Rounds>(
    scene: &Scene<'_, A, impl Helper>,
    number: u32,
    tally: &mut Tally,
) {
    run_with(
        scene,
        number,
        tally,
        #[inline(always)]
        |dense| {
            let (scene, first) = (dense.scene, dense.indices.start);
            dense.run(
                (first, dense.indices.len() as u32),
                // SAFETY: the actor is in the task's span, and is alive.
                #[inline(always)]
                |at, state| unsafe { A::Space::place(scene, first + at as u32, state) },
            );
        },
    );
}

/// Like `run_by_index`. If every slot of the span is due, a thread calls `run_dense` to run them all.
#[inline(always)]
pub(super) fn run_with<'a, A: Rounds, H: Helper>(
    scene: &Scene<'a, A, H>,
    number: u32,
    tally: &mut Tally,
    run_dense: impl Fn(&mut Dense<'_, 'a, A, H>),
) {
    let (memory, mut total, mut marked) = (scene.memory, SpanTotal::new(), Marked::default());
    let (row, has_stale) = (scene.world.state.row, memory.numbers(Part::HasStale));
    if const { skips_blocks::<A>() } {
        let wakes_resting = scene.world.state.wakes_resting & memory.due(NEXT_ROUND).load(number);
        if memory.due(row).load(number) | has_stale.load(number) | wakes_resting == 0 {
            return total.finish(scene, number, [0; WORDS]);
        }
    }
    let span = Span::load(scene, number);
    let stale = load_bits(scene.stale, span.first);
    let mut is_changed = has_any(&zip_bits(stale, span.woken, |a, b| a | b));
    let indices = number * SPAN..memory.shape().slots.min((number + 1) * SPAN);
    let ran = span.due.iter().map(|word| word.count_ones()).sum::<u32>();
    let has_contests = || A::CONTESTS && has_any(&load_bits(scene.woken, span.first));
    if const { LANES == 1 } && ran as usize == indices.len() && !has_contests() {
        let (mut marks, mut has_marks) = ([0; SPAN as usize], 0);
        let mut run = inlined(
            #[inline(always)]
            |scene: &Scene<'a, A, H>| {
                let (indices, marks, total) = (indices.clone(), &mut marks, &mut total);
                let mut dense = Dense { scene, indices, marks, has_marks: 0, total, tally };
                run_dense(&mut dense);
                has_marks = dense.has_marks;
            },
        );
        // A handler's first phase is often the only one that all actors run. A loop of its own leaves out the others' code.
        match scene.in_first_phase() {
            Some(scene) if const { A::PHASES > 1 } => run(&scene),
            _ => run(scene),
        }
        let kinds = [Marks::RETIRES, Marks::RESTS, Marks::SCATTERS];
        for (words, kind) in [&mut marked.retired, &mut marked.resting, &mut marked.scattering]
            .into_iter()
            .zip(kinds)
        {
            for (word, marks) in
                words.iter_mut().zip(marks.as_chunks::<32>().0).filter(|_| has_marks & kind != 0)
            {
                *word =
                    mask_of(|bit| marks.get(bit as usize).is_some_and(|marks| marks & kind != 0));
            }
        }
        is_changed |= has_marks != 0;
    } else {
        if is_changed {
            span.tidy(scene, stale);
        }
        if LANES == 1 && A::CONTESTS {
            // The handler of an actor that was won in a contest usually reads its claimant's view, which can be anywhere.
            // So prefetch those.
            let claimants = memory.numbers(Part::Claimants);
            for (word, woken) in (span.first..).zip(span.woken) {
                for bit in bits(woken) {
                    let view = scene.views.at(claimants.get(word * 32 + bit).saturating_sub(1));
                    arch::prefetch(view.cast(), false);
                }
            }
        }
        for (at, (due, woken)) in
            span.due.into_iter().zip(span.woken).enumerate().filter(|(_, bits)| bits.0 != 0)
        {
            is_changed |= marked.for_bits(
                at,
                due,
                #[inline(always)]
                |bit| {
                    let index = (span.first + at as u32) * 32 + bit;
                    let inputs =
                        if woken >> bit & 1 != 0 { scene.take_inputs(index) } else { Inputs::NONE };
                    // SAFETY: only a living actor is due, it is in the task's span, and one lane has each bit.
                    let (state, view) = unsafe {
                        (
                            scene.states.lend_mut_unchecked(index),
                            scene.next_views.lend_mut_unchecked(index),
                        )
                    };
                    // SAFETY: the task has this living actor.
                    let place = unsafe { A::Space::place(scene, index, state) };
                    let called = scene.call(
                        (index, state),
                        place,
                        (inputs, A::Total::IDENTITY, Mail::NONE),
                        tally,
                    );
                    *view = called.view;
                    total.add(scene, [index; 2], called.total);
                    tally.summary.ran += u32::from(LANES > 1);
                    called.marks
                },
            );
        }
    }
    let awake = zip_bits(span.due, marked.retired, |due, retired| due & !retired);
    if is_changed {
        meet();
        for (word, actors) in
            (span.first..).zip(marked.scattering).filter(|&(_, actors)| actors != 0)
        {
            A::Space::scatter(scene, word, actors, tally);
        }
        store_bits(scene.awake, span.first, awake);
        store_bits(scene.stale, span.first, marked.retired);
        store_bits(scene.woken, span.first, [0; WORDS]);
        span.store_resting(scene, marked.resting, tally);
    }
    if const { skips_blocks::<A>() } {
        tally.summary.ran += ran;
        memory.due(row).set_flag(number, false);
        has_stale.set_flag(number, has_any(&marked.retired));
        if has_any(&awake) {
            memory.due(scene.world.row(1)).set_flag(number, true);
        }
    }
    tally.news().set_if(News::DUE, has_any(&awake));
    total.finish(scene, number, span.due);
}

//! The stages of a `Nearby` space.
//!
//! Each phase begins with a counting sort of the living actors into the buckets of their cells. An actor's neighbours are
//! then in the 9 or 27 cells around it. The actors also run in that order, which keeps their neighbours in the cache.

use super::Items;
use super::lanes::{bits_below, for_bits, for_numbers, meet, prefix_sums};
use super::neighbours::{NearbyPlace, Sighting, bucket_of, start_of};
use super::pool::Mail;
use super::scene::{Helper, Marks, Scene};
use super::span::{NEXT_ROUND, Span, WORDS, has_any, load_bits, store_bits, zip_bits};
use super::tally::{News, Tally};
use super::totals::SpanTotal;
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Array, BLOCK, Part, SPAN, Stage};
use crate::raw::zeroed;
use crate::rounds::{Combine, Located};

/// How many actors ahead a thread prefetches a state. Actors run in the order of their cells, but states lie by index.
const AHEAD: u32 = 4;

/// An actor's wrapped position, and its rank: how many actors were counted into its bucket before it.
#[repr(C)]
struct Ranked<const D: usize>([f32; D], u32);

#[inline(always)]
fn positions<'a, A: Located<D>, const D: usize>(
    scene: &Scene<'a, A, impl Helper>,
) -> Array<'a, Ranked<D>> {
    // SAFETY: the part was laid out for positions in `D` dimensions.
    unsafe { scene.memory.array(Part::Positions) }
}

/// The unsorted sightings, and the sorted ones.
#[inline(always)]
fn sightings<'a, A: Located<D>, const D: usize>(
    scene: &Scene<'a, A, impl Helper>,
) -> [Array<'a, Sighting<A::View, D>>; 2] {
    // SAFETY: the parts were laid out for the sightings of `A`s.
    unsafe { [scene.memory.array(Part::Unsorted), scene.memory.array(Part::Sightings)] }
}

/// What a living actor's handler needs to find its neighbours, in the stage `RUN`.
#[inline(always)]
pub(crate) fn place<'a, A: Located<D>, const D: usize>(
    scene: &Scene<'a, A, impl Helper>,
    index: u32,
) -> NearbyPlace<'a, A::View, D> {
    // SAFETY: the scene's actors are `A`s, and `RUN` writes no sighting.
    unsafe { NearbyPlace::new(scene.memory, positions(scene).get(index).0) }
}

#[inline(always)]
pub(crate) fn work<A: Located<D>, const D: usize>(
    items: Items<'_, A, impl Helper>,
    tally: &mut Tally,
) {
    match items.stage {
        Stage::COUNT => items.for_each(
            #[inline(always)]
            |scene, span| count(scene, span, tally),
        ),
        Stage::SCAN => items.for_each(
            #[inline(always)]
            |scene, block| scan(scene, block),
        ),
        Stage::PLACE => items.for_each(
            #[inline(always)]
            |scene, span| sight(scene, span),
        ),
        Stage::ORDER => items.for_each(
            #[inline(always)]
            |scene, span| order(scene, span),
        ),
        _ => {}
    }
}

/// The stage `COUNT` of one span: counts its actors into their buckets, makes their views, and marks the woken ones as
/// awake.
#[inline(always)]
fn count<A: Located<D>, const D: usize>(
    scene: &Scene<'_, A, impl Helper>,
    number: u32,
    tally: &mut Tally,
) {
    let (memory, span) = (scene.memory, Span::load(scene, number));
    // Here `Stale` marks the actors that were alive at the last count, so that dead ones' views get cleared.
    let (alive, stale) =
        (load_bits(memory.numbers(Part::Alive), span.first), load_bits(scene.stale, span.first));
    let shown = zip_bits(zip_bits(alive, stale, |a, b| a | b), span.woken, |a, b| a | b);
    for ((word, shown), alive) in (span.first..).zip(shown).zip(alive) {
        for_bits(
            shown,
            #[inline(always)]
            |bit| {
                let index = word * 32 + bit;
                if alive >> bit & 1 == 0 {
                    scene.views.set(index, zeroed());
                    scene.take_inputs(index);
                    return false;
                }
                // SAFETY: no task of this stage writes a state.
                let state = unsafe { scene.states.lend(index) };
                let (position, view) = scene.helper.blame(
                    index,
                    #[inline(always)]
                    || (state.position(), state.view()),
                );
                let position = memory.shape().cells.wrap(position);
                let rank = memory.numbers(Part::Counts).fetch_add(bucket_of(memory, position), 1);
                positions(scene).set(index, Ranked(position, rank));
                scene.views.set(index, view);
                true
            },
        );
    }
    if has_any(&span.woken) || stale != alive {
        store_bits(scene.awake, span.first, span.due);
        store_bits(scene.stale, span.first, alive);
        store_bits(scene.woken, span.first, [0; WORDS]);
        span.store_resting(scene, [0; WORDS], tally);
    }
}

/// Turns one block of the buckets' counts into each bucket's start within that block, and clears the counts for the next
/// phase.
#[inline(always)]
fn scan<A: Located<D>, const D: usize>(scene: &Scene<'_, A, impl Helper>, block: u32) {
    let (memory, first) = (scene.memory, block * BLOCK);
    let (counts, starts) = (memory.numbers(Part::Counts), memory.numbers(Part::Starts));
    let set = |at: u32, start: u32| {
        counts.set(first + at, 0);
        starts.set(first + at, start);
    };
    let sum = prefix_sums(BLOCK, |at| counts.get(first + at), set);
    if arch::is_leader() {
        memory.numbers(Part::SightedBefore).set(block, sum);
    }
}

/// The stage `PLACE` of one span.
#[inline(always)]
fn sight<A: Located<D>, const D: usize>(scene: &Scene<'_, A, impl Helper>, span: u32) {
    let (memory, first, [unsorted, _]) = (scene.memory, span * WORDS as u32, sightings(scene));
    for (word, alive) in (first..).zip(load_bits(memory.numbers(Part::Alive), first)) {
        for_bits(
            alive,
            #[inline(always)]
            |bit| {
                let index = word * 32 + bit;
                let (Ranked(position, rank), view) =
                    (positions(scene).get(index), scene.views.get(index));
                let start = start_of(memory, bucket_of(memory, position));
                unsorted.set(start + rank, Sighting { position, index, view, alignment: [] });
                true
            },
        );
    }
}

/// The stage `ORDER`. The ranks within a bucket depend on which thread came first, so this sorts each bucket's sightings
/// by index.
#[inline(always)]
fn order<A: Located<D>, const D: usize>(scene: &Scene<'_, A, impl Helper>, span: u32) {
    let (memory, [unsorted, sorted]) = (scene.memory, sightings(scene));
    for_numbers(
        scene.world.state.alive.saturating_sub(span * SPAN).min(SPAN),
        #[inline(always)]
        |at| {
            let own = unsorted.get(span * SPAN + at);
            let bucket = bucket_of(memory, own.position);
            let start = start_of(memory, bucket);
            // SAFETY: no task of this stage writes these.
            let others = unsafe { unsorted.slice(start..start_of(memory, bucket + 1)) };
            sorted.set(
                start + others.iter().filter(|other| other.index < own.index).count() as u32,
                own,
            );
        },
    );
}

/// The stage `RUN` of one span of sightings.
#[inline(always)]
pub(crate) fn run<A: Located<D>, const D: usize>(
    scene: &Scene<'_, A, impl Helper>,
    span: u32,
    tally: &mut Tally,
) {
    let (mut total, mut have_run) = (SpanTotal::new(), [0; WORDS]);
    for (word, have_run) in (span * WORDS as u32..).zip(&mut have_run) {
        *have_run = for_bits(
            bits_below(scene.world.state.alive, word),
            #[inline(always)]
            |bit| {
                let (at, memory, [_, sorted]) =
                    (word * 32 + bit, scene.memory.afresh(), sightings(scene));
                let Sighting { position, index, .. } = sorted.get(at);
                if LANES == 1 {
                    scene.states.prefetch(sorted.get(at + AHEAD).index);
                }
                if !memory.numbers(Part::Awake).has_bit(index) {
                    return false;
                }
                // SAFETY: each living actor has one sighting, and one lane has each of those. `RUN` writes no sighting.
                let (state, place) =
                    unsafe { (scene.states.lend_mut(index), NearbyPlace::new(memory, position)) };
                let inputs = (scene.take_inputs(index), A::Total::IDENTITY, Mail::NONE);
                let called = scene.call((index, state), place, inputs, tally);
                total.add(scene, [at, index], called.total);
                if called.marks.has(Marks::RESTS) {
                    memory.woken(NEXT_ROUND).set_bit(index);
                    tally.news().set(News::RESTS);
                }
                match called.marks.has(Marks::RETIRES) {
                    true => memory.numbers(Part::Awake).clear_bit(index),
                    false => tally.news().set(News::DUE),
                }
                tally.summary.ran += 1;
                true
            },
        );
    }
    meet();
    total.finish(scene, span, have_run);
}

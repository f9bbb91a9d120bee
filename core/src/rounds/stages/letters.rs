//! The stages of actors that have letters: their own `RUN`, and `DELIVER`.
//!
//! `RUN` may stop between any two calls, if the pool runs out or one actor has very many letters. It is then *resumed* after
//! `DELIVER`. All that a call depends on is kept in memory meanwhile, so where it stopped changes no result.

use super::lanes::{across_lanes, bits, bits_below, for_bits, mask_of, meet};
use super::pool::{Mail, Pool, posted};
use super::scene::{Helper, Inputs, Marks, Scene, is_in};
use super::span::{Marked, Span, WORDS, has_any, load_bits, store_bits, zip_bits};
use super::tally::{News, Tally};
use super::totals::folds;
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Array, BLOCK, Letterbox, Part, Posted, RoundMemory, SPAN, SpaceKind};
use crate::rounds::{Combine, Rounds, Space};

/// The most calls that one actor gets in a stage, so that tasks stay short.
const MAX_CALLS: u32 = 1024;

#[inline(always)]
fn boxes(memory: RoundMemory<'_>) -> Array<'_, Letterbox> {
    // SAFETY: the part was laid out for these.
    unsafe { memory.array(Part::Letterboxes) }
}

/// The mark of an awake actor whose handler has yet to be called in this phase. It reuses the bit of `SCATTERS`, which a
/// kernel with letters never sets.
const WAITS: u8 = Marks::SCATTERS;

#[inline(always)]
pub(super) fn run<A: Rounds>(scene: &Scene<'_, A, impl Helper>, number: u32, tally: &mut Tally) {
    let (memory, state) = (scene.memory, scene.world.state);
    let (earliest, in_word) = (memory.words(Part::Earliest), memory.words(Part::EarliestInWord));
    // SAFETY: the part has whole blocks, and in this stage each element is its own span's.
    let flipped_time = |index: u32| unsafe { *earliest.lend_unchecked(index) };
    let (span, is_resumed) = (Span::load(scene, number), state.is_resumed != 0);
    // If this `RUN` goes on from an unfinished one, the actors whose handlers are yet to be called were marked as woken.
    let turns = if is_resumed { zip_bits(span.woken, span.due, |a, b| a & b) } else { span.due };
    let mut visits = turns;
    for (word, visits) in (span.first..).zip(&mut visits) {
        if in_word.get(word) > !state.end {
            *visits |= mask_of(|bit| flipped_time(word * 32 + bit) > !state.end);
        }
    }
    let has_two_rows = const { !is_in::<A>(SpaceKind::NEARBY) && size_of::<A::View>() != 0 };
    let stale = if has_two_rows { load_bits(scene.stale, span.first) } else { [0; WORDS] };
    span.tidy(scene, if is_resumed { [0; WORDS] } else { stale });
    if LANES == 1 {
        prefetch(scene, span.first, &visits);
    }
    let have_added = if folds::<A>() {
        load_bits(memory.numbers(Part::HasAdded), span.first)
    } else {
        [0; WORDS]
    };
    let mut marked = Marked::default();
    for (at, ((visits, turns), have_added)) in
        visits.into_iter().zip(turns).zip(have_added).enumerate()
    {
        let word = span.first + at as u32;
        let mut first = in_word.get(word);
        if visits != 0 {
            marked.for_bits(
                at,
                visits,
                #[inline(always)]
                |bit| {
                    visit(
                        scene,
                        word * 32 + bit,
                        [turns, have_added].map(|bits| bits >> bit & 1 != 0),
                        tally,
                    )
                },
            );
            meet();
            let own = (word * 32 + arch::lane()..(word + 1) * 32).step_by(LANES as usize);
            first = across_lanes(own.map(flipped_time).fold(0, u64::max), u64::max);
            if arch::is_leader() {
                in_word.set(word, first);
            }
        }
        tally.summary.earliest = tally.summary.earliest.max(first);
    }
    let either = |a, b| zip_bits(a, b, |a, b| a | b);
    let awake = zip_bits(span.due, marked.retired, |due, retired| due & !retired);
    if has_any(&either(either(visits, stale), span.woken)) {
        meet();
        store_bits(scene.awake, span.first, awake);
        store_bits(scene.woken, span.first, marked.scattering);
        span.store_resting(scene, marked.resting, tally);
        if has_two_rows {
            store_bits(
                scene.stale,
                span.first,
                if is_resumed { either(stale, visits) } else { visits },
            );
        }
        if folds::<A>() {
            store_bits(memory.numbers(Part::HasAdded), span.first, either(have_added, visits));
        }
    }
    // An actor that has letters left may still go to sleep. So only the last `RUN` of a phase decides whether any is
    // awake.
    tally.news().set_if(News::AWAKE, has_any(&awake));
}

/// Prefetches the letters and states of all the actors that a span will visit, since each would be a cache miss.
#[inline(always)]
fn prefetch<A: Rounds>(scene: &Scene<'_, A, impl Helper>, first: u32, visits: &[u32]) {
    let (pool, boxes) = (Pool::<A>::of(scene.memory), boxes(scene.memory));
    let indices = || {
        (first..).zip(visits).flat_map(|(word, &mask)| bits(mask).map(move |bit| word * 32 + bit))
    };
    indices().for_each(|index| {
        scene.states.prefetch(index);
        pool.0.prefetch(boxes.get(index).first);
    });
    indices().for_each(|index| pool.0.prefetch(next_of_first(&pool, boxes, index)));
}

#[inline(always)]
fn next_of_first<A: Rounds>(pool: &Pool<'_, A>, boxes: Array<'_, Letterbox>, index: u32) -> u32 {
    match boxes.get(index).first {
        0 => 0,
        first => pool.with(first, |letter| letter.envelope.next.max(letter.envelope.child)),
    }
}

/// Calls one actor's handler: once with no letter if it has a `turn`, as an awake actor does, and then once for each
/// letter of this round.
#[inline(always)]
fn visit<A: Rounds>(
    scene: &Scene<'_, A, impl Helper>,
    index: u32,
    [mut has_turn, has_added]: [bool; 2],
    tally: &mut Tally,
) -> Marks {
    let (memory, round) = (scene.memory, scene.world.state);
    let (pool, mut marks, mut left) = (Pool::<A>::of(memory), Marks(0), MAX_CALLS);
    let Letterbox { mut calls, mut first, .. } = boxes(memory).get(index);
    let mut total = if has_added { scene.added().get(index) } else { A::Total::IDENTITY };
    let mut is_alive = memory.numbers(Part::Alive).has_bit(index);
    let earliest = loop {
        if !is_alive {
            tally.stock.keep_all(&pool, core::mem::take(&mut first));
        }
        first = pool.merge(first);
        let earliest =
            if first == 0 { u64::MAX } else { pool.with(first, |letter| letter.envelope.time) };
        if !has_turn && earliest >= round.end {
            break earliest;
        } else if left == 0 || !tally.stock.fill::<A>(memory, round) {
            tally.news().set(News::UNFINISHED | if left == 0 { 0 } else { News::STARVED });
            marks.set(if has_turn { WAITS } else { 0 });
            break earliest;
        }
        let (mut inputs, mut mail) = (Inputs::NONE, Mail { calls, ..Mail::NONE });
        if core::mem::take(&mut has_turn) {
            // The round's letters are all handled in its first phase, so a later phase has the time that follows them.
            (inputs, mail.time) =
                (scene.take_inputs(index), if round.step == 0 { round.now } else { round.end - 1 });
        } else {
            let letter = first;
            (inputs.letter, mail.sender, first) = pool.with(letter, |letter| {
                (letter.value, letter.envelope.sender + 1, letter.envelope.child)
            });
            mail.time = earliest;
            tally.stock.keep(&pool, letter);
        }
        (mail.own, mail.stock) = (first, tally.stock);
        // SAFETY: the actor is alive and in the task's span, and one lane has it.
        let (place, state) = unsafe {
            let state = scene.states.lend_mut(index);
            (A::Space::place(scene, index, state), state)
        };
        let called = scene.call((index, state), place, (inputs, total, mail), tally);
        if const { !is_in::<A>(SpaceKind::NEARBY) } {
            scene.next_views.set(index, called.view);
        }
        (first, tally.stock, total) = (called.mail.own, called.mail.stock, called.total);
        (calls, left, is_alive) = (calls + 1, left - 1, !called.marks.has(Marks::DIES));
        marks.set(called.marks.0);
    };
    tally.summary.ran += MAX_CALLS - left;
    tally.stock.post_some::<A>(memory);
    boxes(memory).set(index, Letterbox { calls, first, reserved: 0 });
    memory.words(Part::Earliest).set(index, !earliest);
    if folds::<A>() {
        scene.added().set(index, total);
    }
    marks
}

/// How many items `DELIVER` has.
#[inline(always)]
pub(super) fn deliveries(posted: u32, shares: u32) -> u32 {
    posted.div_ceil(SPAN) * shares
}

/// The stage `DELIVER`: puts one span of the sent letters into their receivers' boxes. On threads, each thread's share
/// has an item for every span, and takes only the letters for that share's actors. So a box's cache line stays with the
/// thread that will run its actor.
#[inline(always)]
pub(super) fn deliver<A: Rounds>(scene: &Scene<'_, A, impl Helper>, item: u32, tally: &mut Tally) {
    let (memory, count, shape) = (scene.memory, scene.world.state.posted, scene.memory.shape());
    let (pool, posted, boxes) = (Pool::<A>::of(memory), posted(memory), boxes(memory));
    let (earliest, spans) = (memory.words(Part::Earliest), count.div_ceil(SPAN).max(1));
    let (share, first) =
        if LANES == 1 { (item / spans, item % spans * WORDS as u32) } else { (0, item) };
    let mut own: [u32; WORDS] = core::array::from_fn(|at| bits_below(count, first + at as u32));
    if LANES == 1 {
        let each = shape.blocks().div_ceil(shape.shares.max(1)) * BLOCK;
        let last = if share + 1 == shape.shares { u32::MAX - share * each } else { each - 1 };
        for (word, own) in (first..).zip(&mut own).filter(|(_, own)| **own != 0) {
            *own &= mask_of(|bit| {
                posted.get(word * 32 + bit).receiver.wrapping_sub(share * each) <= last
            });
            for Posted { receiver, letter, .. } in bits(*own).map(|bit| posted.get(word * 32 + bit))
            {
                pool.0.prefetch(letter);
                boxes.prefetch(receiver);
                earliest.prefetch(receiver);
            }
        }
    }
    for (word, own) in (first..).zip(own) {
        for_bits(
            own,
            #[inline(always)]
            |bit| {
                let Posted { time, receiver, letter } = posted.get(word * 32 + bit);
                if receiver == u32::MAX || !memory.numbers(Part::Alive).has_bit(receiver) {
                    tally.stock.keep(&pool, letter);
                    return false;
                }
                // SAFETY: the box is in its part, and this stage only accesses its first letter atomically.
                let next = unsafe { arch::swap32(&raw mut (*boxes.at(receiver)).first, letter) };
                pool.with(letter, |letter| letter.envelope.next = next);
                for first in [
                    earliest.word(receiver),
                    memory.words(Part::EarliestInWord).word(receiver / 32),
                ] {
                    if first.load() < !time {
                        first.fetch_max(!time);
                    }
                }
                tally.summary.earliest = tally.summary.earliest.max(!time);
                true
            },
        );
    }
}

//! The first contents of the memory of a kernel's rounds.

use std::mem::offset_of;

use warpring_core::raw::{
    BLOCK, Envelope, Letterbox, Part, RoundHeader, RoundMap, RoundOrders, RoundState, RoundTypes,
    Signal,
};
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::{Delayed, PIECE_SIZE, RoundData, Waiting, all_slots};
use crate::backend::Fill;
use crate::model::{KernelSpec, Space};

struct Fills {
    all: Vec<Fill>,
    /// The offset of the `RoundHeader` in the kernel's private region.
    start: usize,
    map: RoundMap,
    types: RoundTypes,
}

impl Fills {
    /// Writes `count` copies at an offset from the header.
    fn repeat(&mut self, offset: usize, bytes: Vec<u8>, count: usize) {
        let offset = self.start + offset;
        self.all.extend((!bytes.is_empty() && count != 0).then_some(Fill { offset, bytes, count }));
    }

    fn header(&mut self, offset: usize, value: &(impl IntoBytes + Immutable)) {
        self.repeat(offset, value.as_bytes().into(), 1);
    }

    /// The offset of one row of the array `part`, and the row's number of elements.
    fn row(&self, part: Part, row: u32) -> (usize, usize) {
        let extent = part.extent(&self.types, &self.map.shape).expect("the map was made from it");
        (self.map.offset(part) as usize + row as usize * extent.row_size(), extent.length as usize)
    }

    fn fill(&mut self, part: Part, row: u32, value: u32) {
        let (offset, length) = self.row(part, row);
        self.repeat(offset, value.as_bytes().into(), length);
    }

    /// Writes values to the start of a row, in pieces. It frees each piece of the vector as it goes, so the values are
    /// never all in memory twice.
    fn write<T: IntoBytes + Immutable>(&mut self, part: Part, row: u32, mut values: Vec<T>) {
        let (offset, _) = self.row(part, row);
        while !values.is_empty() {
            let kept = values.len().saturating_sub(8 * PIECE_SIZE / size_of::<T>());
            self.repeat(offset + kept * size_of::<T>(), values[kept..].as_bytes().into(), 1);
            values.truncate(kept);
            values.shrink_to_fit();
        }
    }

    fn pushes(&mut self, Delayed { delay, is_pending, woken, indices, codes }: Delayed) {
        let (slots, words) = (self.map.shape.slots as usize, self.types.push_words);
        let mut bits = vec![0u32; slots.div_ceil(32)];
        woken.into_iter().for_each(|index| bits[index as usize / 32] |= 1 << (index % 32));
        let mut all = vec![0u64; if indices.is_empty() { 0 } else { slots * words }];
        for (index, codes) in indices.into_iter().zip(codes.chunks(words.max(1))) {
            all[index as usize * words..][..words].copy_from_slice(codes);
        }
        self.write(Part::Woken, delay, bits);
        self.write(Part::Pushes, delay, all);
        self.fill(Part::IsDue, delay, 1);
        self.header(self.row(Part::IsPending, 0).0 + 4 * delay as usize, &u32::from(is_pending));
    }

    fn contests(&mut self, contests: &[[u32; 3]]) {
        for (field, part) in
            [(1, Part::Wanted), (2, Part::Claimants)].into_iter().filter(|_| !contests.is_empty())
        {
            let mut all = vec![0u32; self.map.shape.slots as usize];
            contests.iter().for_each(|contest| all[contest[0] as usize] = contest[field]);
            self.write(part, 0, all);
        }
    }

    /// Writes the waiting letters. A `Letterbox` holds a list of heaps, and each letter is added to it as a heap of
    /// one.
    fn letters(&mut self, Waiting { calls, envelopes, letters: values, .. }: Waiting) {
        let Some(types) = self.types.letters.filter(|_| !calls.is_empty()) else {
            return;
        };
        let mut boxes = Vec::from_iter(
            calls.into_iter().map(|calls| Letterbox { calls, ..Letterbox::default() }),
        );
        let mut earliest = vec![0u64; boxes.len().next_multiple_of(BLOCK as usize)];
        let mut pool = vec![0u8; (envelopes.len() + 1) * types.size];
        for (number, ([time, sequence], [sender, receiver])) in (1..).zip(envelopes) {
            let next = std::mem::replace(&mut boxes[receiver as usize].first, number as u32);
            earliest[receiver as usize] = earliest[receiver as usize].max(!time);
            let (letter, size) = (&mut pool[number * types.size..], types.value.size);
            letter[..size_of::<Envelope>()].copy_from_slice(
                Envelope { time, sequence, sender, receiver, child: 0, next }.as_bytes(),
            );
            letter[types.offset..][..size].copy_from_slice(&values[(number - 1) * size..][..size]);
        }
        let in_words = earliest.chunks(32).map(|word| word.iter().copied().max().unwrap_or(0));
        self.write(Part::EarliestInWord, 0, in_words.collect());
        self.write(Part::Earliest, 0, earliest);
        self.write(Part::Letterboxes, 0, boxes);
        self.write(Part::Letters, 0, pool);
    }
}

impl RoundData {
    /// The fills that write this data into a new kernel's memory. Every span is marked as changed, so that the first
    /// round computes all the views.
    pub fn into_seed(mut self, spec: &KernelSpec) -> Vec<Fill> {
        let Some((map, types)) = spec.round_map().zip(spec.actor.rounds) else {
            return Vec::new();
        };
        let mut fills = Fills { all: Vec::new(), start: spec.plan.rounds_offset(), map, types };
        let (mut state, mut orders) = (RoundState::new_zeroed(), RoundOrders::new_zeroed());
        (state.number, state.now, orders.reported) =
            (self.last.number, self.last.time, self.last.number);
        (state.later, state.used) =
            (self.waiting.later.unwrap_or(u64::MAX), self.waiting.envelopes.len() as u32);
        fills.header(offset_of!(RoundHeader, shares), &u64::from(map.shape.shares));
        fills.header(offset_of!(RoundHeader, map), &map);
        fills.header(offset_of!(RoundHeader, state), &state);
        fills.header(offset_of!(RoundHeader, orders), &orders);
        for signal in [Signal::IsTouched, Signal::IsWoken] {
            fills.header(offset_of!(RoundHeader, signals) + 8 * signal as usize, &1u64);
        }
        fills.fill(Part::IsTouched, 0, 1);
        fills.write(Part::Settings, 0, self.settings);
        fills.write(Part::Totals, 0, self.last.total.as_bytes()[..types.total.size].into());
        let mut awake = Vec::from_iter(all_slots(map.shape.slots));
        awake.iter_mut().zip(self.awake.iter().flatten()).for_each(|(all, own)| *all &= own);
        fills.write(Part::Awake, 0, awake);
        self.waiting.pushes.drain(..).for_each(|row| fills.pushes(row));
        fills.contests(&self.waiting.contests);
        fills.letters(self.waiting);
        if let Space::Graph(edges) = self.space {
            fills.write(Part::Pieces, 0, edges.pieces().collect());
            fills.write(Part::Offsets, 0, edges.offsets);
            fills.write(Part::Targets, 0, edges.targets);
            fills.write(Part::Edges, 0, edges.values);
        }
        fills.all
    }
}

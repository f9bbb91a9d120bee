//! The stages of a `Nearby` space.
//!
//! The space is cut into cells that are at least as wide as the radius. Each phase begins with a counting sort
//! of the living actors into those. An actor's neighbours are then in the 3 or 9 rows of three cells around
//! it, each of which is one run of the sorted array. The actors also run in that order, which keeps their
//! neighbours in the cache.

use core::ops::Range;

use super::memory::{Array, RoundMemory};
use super::row::{Columns, for_bits, for_numbers, prefix_sums};
use super::scene::Fate;
use super::{Helper, Scene, Stage, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::{BLOCK, Part, RoundShape, zeroed};
use crate::rounds::{Located, Neighbour};

/// How many actors ahead a thread prefetches a state. Actors run in the order of their cells, but states lie by index.
const AHEAD: u32 = 4;

/// An actor as its neighbours find it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Sighting<V, const D: usize> {
    position: [f32; D],
    index: u32,
    view: V,
}

/// An actor's position, and how many came to its cell before it.
#[repr(C)]
struct Ranked<const D: usize>([f32; D], u32);

#[derive(Clone, Copy, Debug)]
struct Cells<'a> {
    shape: RoundShape,
    starts: Array<'a, u32>,
    sums: Array<'a, u32>,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    fn of(memory: RoundMemory<'a>) -> Self {
        Self {
            shape: *memory.shape(),
            starts: memory.numbers(Part::Starts),
            sums: memory.numbers(Part::Sums),
        }
    }

    /// A position beyond the bounds is in the nearest cell, and a NaN in the first.
    #[inline(always)]
    fn locate<const D: usize>(&self, position: [f32; D]) -> [u32; 3] {
        let (RoundShape { origin, sides, scale, .. }, mut cell) = (self.shape, [0; 3]);
        for (((cell, own), origin), side) in cell.iter_mut().zip(position).zip(origin).zip(sides) {
            *cell = (((own - origin) * scale) as u32).min(side - 1);
        }
        cell
    }

    #[inline(always)]
    fn number(&self, [x, y, z]: [u32; 3]) -> u32 {
        (z * self.shape.sides[1] + y) * self.shape.sides[0] + x
    }

    /// Where a cell's sightings begin.
    #[inline(always)]
    fn start(&self, cell: u32) -> u32 {
        self.sums.get(cell / BLOCK) + self.starts.get(cell)
    }

    /// How many sightings there are.
    #[inline(always)]
    fn end(&self) -> u32 {
        self.start(self.number([0, 0, self.shape.sides[2]]))
    }
}

/// Where an actor is, among all others.
#[derive(Debug)]
pub struct NearbyPlace<'a, V, const D: usize> {
    cells: Cells<'a>,
    sightings: &'a [Sighting<V, D>],
    position: [f32; D],
}

impl<'a, V: Copy, const D: usize> NearbyPlace<'a, V, D> {
    #[inline(always)]
    pub(crate) fn neighbours(&self, own: u32) -> Neighbours<'a, V, D> {
        let cell = self.cells.locate(self.position);
        Neighbours { place: Self { ..*self }, own, cell, row: 0, candidates: [].iter() }
    }
}

pub(crate) struct Neighbours<'a, V, const D: usize> {
    place: NearbyPlace<'a, V, D>,
    own: u32,
    cell: [u32; 3],
    /// The next row of cells, and the rest of the current one's sightings.
    row: u32,
    candidates: core::slice::Iter<'a, Sighting<V, D>>,
}

impl<V: Copy, const D: usize> Neighbours<'_, V, D> {
    /// The sightings of the next row of cells, or `None` after the last.
    #[inline(always)]
    fn next_row(&mut self) -> Option<Range<usize>> {
        let (cells, [x, y, z], row) = (&self.place.cells, self.cell, self.row);
        if row == if D == 2 { 3 } else { 9 } {
            return None;
        }
        self.row += 1;
        let [width, height, depth] = cells.shape.sides;
        let (y, z) =
            ((y + row % 3).wrapping_sub(1), if D == 2 { 0 } else { (z + row / 3).wrapping_sub(1) });
        if y >= height || z >= depth {
            return Some(0..0);
        }
        let start = |x| cells.start(cells.number([x, y, z])) as usize;
        Some(start(x.saturating_sub(1))..start((x + 2).min(width)))
    }
}

impl<V: Copy, const D: usize> Iterator for Neighbours<'_, V, D> {
    type Item = Neighbour<V, D>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let radius = self.place.cells.shape.radius;
        loop {
            for other in self.candidates.by_ref() {
                let mut offset = other.position;
                offset.iter_mut().zip(self.place.position).for_each(|(other, own)| *other -= own);
                let squares = offset.into_iter().map(|along| along * along);
                let distance_squared = squares.reduce(|a, b| a + b).unwrap_or(0.0);
                if distance_squared <= radius * radius && other.index != self.own {
                    return Some(Neighbour {
                        index: other.index,
                        offset,
                        distance_squared,
                        view: other.view,
                    });
                }
            }
            let row = self.next_row()?;
            self.candidates = self.place.sightings.get(row).unwrap_or_default().iter();
        }
    }
}

struct Sort<'s, 'a, A: Located<D>, H, const D: usize> {
    scene: &'s Scene<'a, A, H>,
    cells: Cells<'a>,
    positions: Array<'a, Ranked<D>>,
    unsorted: Array<'a, Sighting<A::View, D>>,
    sightings: Array<'a, Sighting<A::View, D>>,
}

#[inline(always)]
pub(crate) fn work_nearby<A: Located<D>, const D: usize>(
    scene: &Scene<'_, A, impl Helper>,
    stage: Stage,
    block: u32,
    tally: &mut Tally,
) {
    let memory = scene.memory;
    // SAFETY: the parts were laid out for these types.
    let (positions, unsorted, sightings) = unsafe {
        (memory.array(Part::Positions), memory.array(Part::Unsorted), memory.array(Part::Sightings))
    };
    let sort = Sort { scene, cells: Cells::of(memory), positions, unsorted, sightings };
    match stage {
        Stage::Count => sort.count(block),
        Stage::Scan => sort.scan(block),
        Stage::Place => sort.place(block),
        Stage::Order => sort.order(block),
        _ => sort.run(block, tally),
    }
}

impl<A: Located<D>, H: Helper, const D: usize> Sort<'_, '_, A, H, D> {
    /// Counts a block's actors into their cells, makes their views, and wakes those that were woken.
    #[inline(always)]
    fn count(&self, block: u32) {
        let (scene, memory) = (self.scene, self.scene.memory);
        for word in block * 32..(block + 1) * 32 {
            let [alive, awake, stale] =
                [Part::Alive, Part::Awake, Part::Stale].map(|part| memory.numbers(part).get(word));
            let woken = memory.woken(scene.parity).get(word);
            // Here `Stale` marks the actors that were alive at the last count, so that dead ones' views get cleared.
            for_bits(
                alive | stale | woken,
                #[inline(always)]
                |bit| {
                    let index = word * 32 + bit;
                    if alive >> bit & 1 == 0 {
                        scene.views.set(index, zeroed());
                        scene.take_pushed(index);
                        return false;
                    }
                    // SAFETY: no task of this stage writes a state.
                    let state = unsafe { scene.states.lend(index) };
                    let (position, view) = scene.helper.blame(
                        index,
                        #[inline(always)]
                        || (state.position(), state.view()),
                    );
                    let cell = self.cells.number(self.cells.locate(position));
                    self.positions.set(
                        index,
                        Ranked(position, memory.numbers(Part::Counts).fetch_add(cell, 1)),
                    );
                    scene.views.set(index, view);
                    true
                },
            );
            if arch::is_leader() && (woken != 0 || stale != alive) {
                memory.numbers(Part::Awake).set(word, awake | woken & alive);
                memory.numbers(Part::Stale).set(word, alive);
                memory.woken(scene.parity).set(word, 0);
            }
        }
        if arch::is_leader() {
            memory.due(scene.parity).set(block, false);
        }
    }

    /// Turns a block of counts into starts, and clears them for the next phase.
    #[inline(always)]
    fn scan(&self, block: u32) {
        let (counts, first) = (self.scene.memory.numbers(Part::Counts), block * BLOCK);
        let set = |at: u32, start: u32| {
            counts.set(first + at, 0);
            self.cells.starts.set(first + at, start);
        };
        let sum = prefix_sums(BLOCK, |at| counts.get(first + at), set);
        if arch::is_leader() {
            self.cells.sums.set(block, sum);
        }
    }

    #[inline(always)]
    fn place(&self, block: u32) {
        for word in block * 32..(block + 1) * 32 {
            for_bits(
                self.scene.memory.numbers(Part::Alive).get(word),
                #[inline(always)]
                |bit| {
                    let index = word * 32 + bit;
                    let (Ranked(position, rank), view) =
                        (self.positions.get(index), self.scene.views.get(index));
                    let start = self.cells.start(self.cells.number(self.cells.locate(position)));
                    self.unsorted.set(start + rank, Sighting { position, index, view });
                    true
                },
            );
        }
    }

    /// How many sightings a block has.
    #[inline(always)]
    fn length(&self, block: u32) -> u32 {
        self.cells.end().saturating_sub(block * BLOCK).min(BLOCK)
    }

    /// The ranks in a cell came from a race, so this puts its sightings in the order of their indices.
    #[inline(always)]
    fn order(&self, block: u32) {
        for_numbers(
            self.length(block),
            #[inline(always)]
            |at| {
                let own = self.unsorted.get(block * BLOCK + at);
                let cell = self.cells.number(self.cells.locate(own.position));
                let start = self.cells.start(cell);
                // SAFETY: no task of this stage writes these.
                let others = unsafe { self.unsorted.slice(start..self.cells.start(cell + 1)) };
                let rank = others.iter().filter(|other| other.index < own.index).count();
                self.sightings.set(start + rank as u32, own);
            },
        );
    }

    #[inline(always)]
    fn run(&self, block: u32, tally: &mut Tally) {
        let (scene, awake) = (self.scene, self.scene.memory.numbers(Part::Awake));
        // SAFETY: no task of this stage writes these.
        let sightings = unsafe { self.sightings.slice(0..self.cells.end()) };
        let (mut columns, mut ran) = (Columns::new(), 0);
        for_numbers(
            self.length(block),
            #[inline(always)]
            |at| {
                let Sighting { position, index, .. } = self.sightings.get(block * BLOCK + at);
                if LANES == 1 {
                    scene.states.prefetch(self.sightings.get(block * BLOCK + at + AHEAD).index);
                }
                if !awake.has_bit(index) {
                    return;
                }
                // SAFETY: each living actor has one sighting, and one lane has each of those.
                let state = unsafe { scene.states.lend_mut(index) };
                let place = NearbyPlace { cells: self.cells, sightings, position };
                let called = scene.call((index, state), place, scene.take_pushed(index), tally);
                scene.helper.blame_again(
                    index,
                    #[inline(always)]
                    || columns.add(at, called.total),
                );
                if called.fate == Fate::Awake {
                    scene.world.due.set(index / BLOCK, true);
                    tally.news |= Tally::DUE;
                } else {
                    awake.clear_bit(index);
                }
                ran += 1;
            },
        );
        tally.ran += arch::prefix_sum(ran).1;
        scene.set_total(block, columns);
    }
}

//! The stages of a graph.
//!
//! A vertex with few edges gathers and scatters them in its own call, in their order. Those of a *heavy* one
//! are cut into pieces, which are items of the stages before and after `Run`, so all helpers share them.

use core::ops::Range;

use super::blocks::Block;
use super::memory::Array;
use super::row::{Columns, for_numbers};
use super::{Helper, Scene, Stage, Tally};
use crate::raw::arch;
use crate::raw::{Part, Piece};
use crate::rounds::{Combine, Push, Vertex};

/// A vertex's edges.
#[derive(Debug)]
pub struct GraphPlace<'a, E, G> {
    pub targets: &'a [u32],
    pub edges: &'a mut [E],
    pub gathered: G,
}

struct Edges<'s, 'a, A: Vertex, H> {
    scene: &'s Scene<'a, A, H>,
    offsets: Array<'a, u32>,
    targets: Array<'a, u32>,
    values: Array<'a, A::Edge>,
    pieces: Array<'a, Piece>,
    gathered: Array<'a, A::Gathered>,
}

#[inline(always)]
pub(crate) fn work_on_graph<A: Vertex>(
    scene: &Scene<'_, A, impl Helper>,
    stage: Stage,
    item: u32,
    tally: &mut Tally,
) {
    let memory = scene.memory;
    let (offsets, targets) = (memory.numbers(Part::Offsets), memory.numbers(Part::Targets));
    // SAFETY: the parts were laid out for these types.
    let (values, pieces, gathered) = unsafe {
        (memory.array(Part::Edges), memory.array(Part::Pieces), memory.array(Part::Gathered))
    };
    let edges = Edges { scene, offsets, targets, values, pieces, gathered };
    match stage {
        Stage::Gather => edges.gather_piece(item),
        Stage::Scatter => edges.scatter_piece(item, tally),
        _ => edges.run(item, tally),
    }
}

impl<'a, A: Vertex, H: Helper> Edges<'_, 'a, A, H> {
    #[inline(always)]
    fn of(&self, vertex: u32) -> Range<u32> {
        self.offsets.get(vertex)..self.offsets.get(vertex + 1)
    }

    /// The value of an edge, and the view and the index of its target.
    ///
    /// # Safety
    ///
    /// The graph has such an edge, and nobody writes its value meanwhile.
    #[inline(always)]
    unsafe fn read(&self, edge: u32) -> (&'a A::Edge, &'a A::View, u32) {
        // SAFETY: the edge exists, and nobody writes its value or any target. The host has checked
        // that each target is a slot.
        unsafe {
            let target = *self.targets.lend_unchecked(edge);
            (
                self.values.lend_unchecked(edge),
                self.scene.world.views.get_unchecked(target as usize),
                target,
            )
        }
    }

    /// # Safety
    ///
    /// As for `read`.
    #[inline(always)]
    unsafe fn gather(&self, state: &A, edge: u32) -> A::Gathered {
        // SAFETY: the graph has this edge, and nobody writes its value meanwhile.
        let (value, view, _) = unsafe { self.read(edge) };
        state.gather(value, view)
    }

    /// # Safety
    ///
    /// As for `read`.
    #[inline(always)]
    unsafe fn scatter(&self, state: &A, edge: u32, tally: &mut Tally) {
        // SAFETY: the graph has this edge, and nobody writes its value meanwhile.
        let (value, view, target) = unsafe { self.read(edge) };
        if let Some(push) = state.scatter(value, view) {
            self.scene.world.push(target, push.encode());
            tally.news |= Tally::DUE;
        }
    }

    /// The numbers of a heavy vertex's pieces.
    #[inline(always)]
    fn pieces_of(&self, vertex: u32, edges: u32) -> Range<u32> {
        // SAFETY: nobody writes the pieces.
        let pieces = unsafe { self.pieces.slice(0..u32::MAX) };
        let first = pieces.partition_point(|piece| piece.vertex < vertex) as u32;
        first..first + edges.div_ceil(Piece::SIZE)
    }

    /// A piece's vertex, and its edges.
    #[inline(always)]
    fn piece(&self, number: u32) -> (u32, Range<u32>) {
        let Piece { vertex, first } = self.pieces.get(number);
        (vertex, first..self.of(vertex).end.min(first.saturating_add(Piece::SIZE)))
    }

    #[inline(always)]
    fn run(&self, number: u32, tally: &mut Tally) {
        let (scene, Some(block)) = (self.scene, Block::open(self.scene, number)) else {
            return;
        };
        block.run_due(
            tally,
            #[inline(always)]
            |(vertex, state), pushed, tally| {
                let range = self.of(vertex);
                let (count, identity) =
                    (range.end.wrapping_sub(range.start), A::Gathered::IDENTITY);
                let gathered = scene.helper.blame(
                    vertex,
                    #[inline(always)]
                    || match count > Piece::HEAVY {
                        _ if size_of::<A::Gathered>() == 0 => identity,
                        true => {
                            (self.pieces_of(vertex, count).map(|piece| self.gathered.get(piece)))
                                .fold(identity, Combine::combine)
                        }
                        false => {
                            let mut all = identity;
                            for edge in range.clone() {
                                // SAFETY: the host has checked the offsets, and a vertex's edges are its own here.
                                all = all.combine(unsafe { self.gather(state, edge) });
                            }
                            all
                        }
                    },
                );
                // SAFETY: a vertex's edges are its own in this stage, and nobody writes a target.
                let (targets, edges) = unsafe {
                    (self.targets.slice(range.clone()), self.values.slice_mut(range.clone()))
                };
                let called = scene.call(
                    (vertex, state),
                    GraphPlace { targets, edges, gathered },
                    pushed,
                    tally,
                );
                if called.scatters && count > Piece::HEAVY {
                    let scatters = scene.memory.numbers(Part::Scatters);
                    self.pieces_of(vertex, count).for_each(|piece| scatters.set(piece, 1));
                    tally.news |= Tally::SCATTERS;
                } else if called.scatters {
                    scene.helper.blame(
                        vertex,
                        #[inline(always)]
                        || {
                            for edge in range {
                                // SAFETY: the host has checked the offsets. The edges are this
                                // vertex's own, and its handler has returned.
                                unsafe { self.scatter(state, edge, tally) };
                            }
                        },
                    );
                }
                called
            },
        );
    }

    #[inline(always)]
    fn gather_piece(&self, number: u32) {
        let (scene, memory, (vertex, range)) = (self.scene, self.scene.memory, self.piece(number));
        let is_woken = || {
            memory.woken(scene.parity).has_bit(vertex)
                && memory.numbers(Part::Alive).has_bit(vertex)
        };
        if !(memory.numbers(Part::Awake).has_bit(vertex) || is_woken()) {
            return;
        }
        let gathered = scene.helper.blame(
            vertex,
            #[inline(always)]
            || {
                Columns::reduce(
                    range.len() as u32,
                    #[inline(always)]
                    |at| {
                        // SAFETY: the edge is the piece's, and no task of this stage writes a state or an edge.
                        unsafe { self.gather(scene.states.lend(vertex), range.start + at) }
                    },
                )
            },
        );
        if arch::is_leader() {
            self.gathered.set(number, gathered);
        }
    }

    #[inline(always)]
    fn scatter_piece(&self, number: u32, tally: &mut Tally) {
        let (scene, scatters) = (self.scene, self.scene.memory.numbers(Part::Scatters));
        if scatters.get(number) == 0 {
            return;
        }
        let (vertex, range) = self.piece(number);
        scene.helper.blame(
            vertex,
            #[inline(always)]
            || {
                for_numbers(
                    range.len() as u32,
                    #[inline(always)]
                    |at| {
                        // SAFETY: the edge is the piece's, and no task of this stage writes a state or an edge.
                        unsafe { self.scatter(scene.states.lend(vertex), range.start + at, tally) };
                    },
                );
            },
        );
        if arch::is_leader() {
            scatters.set(number, 0);
        }
    }
}

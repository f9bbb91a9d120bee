//! The edges of a graph.
//!
//! A vertex with few edges gathers them just before its call, in their order, and scatters them when its span is over.
//! Those of a *heavy* one are cut into pieces, which are the items of the stages `GATHER` and `SCATTER`, so all helpers
//! share them.

use core::ops::Range;

use super::Items;
use super::lanes::{Columns, bits, for_bits, for_numbers, inlined};
use super::scene::{Helper, Scene};
use super::span::{Span, WORDS};
use super::tally::{News, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{Array, Part, Piece, SPAN, Stage};
use crate::rounds::{Combine, Push, Vertex};

/// A vertex's edges.
#[derive(Debug)]
pub struct GraphPlace<'a, E, G> {
    pub targets: &'a [u32],
    pub edges: &'a mut [E],
    pub gathered: G,
}

pub(crate) struct Edges<'s, 'a, A: Vertex, H> {
    scene: &'s Scene<'a, A, H>,
    offsets: Array<'a, u32>,
    targets: Array<'a, u32>,
    values: Array<'a, A::Edge>,
    pieces: Array<'a, Piece>,
    gathered: Array<'a, A::Gathered>,
}

#[inline(always)]
pub(crate) fn work<A: Vertex>(items: Items<'_, A, impl Helper>, tally: &mut Tally) {
    match items.stage {
        Stage::GATHER if size_of::<A::Gathered>() != 0 => items.for_each(
            #[inline(always)]
            |scene, piece| Edges::of(scene).gather_piece(piece),
        ),
        Stage::SCATTER => items.for_each(
            #[inline(always)]
            |scene, piece| Edges::of(scene).scatter_piece(piece, tally),
        ),
        _ => {}
    }
}

impl<'s, 'a, A: Vertex, H: Helper> Edges<'s, 'a, A, H> {
    #[inline(always)]
    pub fn of(scene: &'s Scene<'a, A, H>) -> Self {
        let memory = scene.memory;
        let (offsets, targets) = (memory.numbers(Part::Offsets), memory.numbers(Part::Targets));
        // SAFETY: the parts were laid out for these types.
        let (values, pieces, gathered) = unsafe {
            (memory.array(Part::Edges), memory.array(Part::Pieces), memory.array(Part::Gathered))
        };
        Self { scene, offsets, targets, values, pieces, gathered }
    }

    /// A vertex that the kernel has grown by lies beyond the offsets, and so has no edges.
    #[inline(always)]
    fn of_vertex(&self, vertex: u32) -> Range<u32> {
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
    /// The graph has such an edge, and nobody writes its value meanwhile.
    #[inline(always)]
    unsafe fn gather(&self, state: &A, edge: u32) -> A::Gathered {
        // SAFETY: the graph has this edge, and nobody writes its value meanwhile.
        let (value, view, _) = unsafe { self.read(edge) };
        state.gather(value, view)
    }

    /// # Safety
    ///
    /// The graph has such an edge, and nobody writes its value meanwhile.
    #[inline(always)]
    unsafe fn scatter(&self, state: &A, edge: u32, tally: &mut Tally) {
        // SAFETY: the graph has this edge, and nobody writes its value meanwhile.
        let (value, view, target) = unsafe { self.read(edge) };
        if let Some(push) = state.scatter(value, view) {
            self.scene.world.push(target, push, state.delay(value), tally.news());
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
        (vertex, first..self.of_vertex(vertex).end.min(first.saturating_add(Piece::SIZE)))
    }

    /// # Safety
    ///
    /// The caller's task has this vertex.
    #[inline(always)]
    pub unsafe fn place(&self, vertex: u32, state: &A) -> GraphPlace<'a, A::Edge, A::Gathered> {
        let (range, identity) = (self.of_vertex(vertex), A::Gathered::IDENTITY);
        let count = range.end.wrapping_sub(range.start);
        let gather = inlined(
            #[inline(always)]
            || {
                if count > Piece::HEAVY {
                    let pieces =
                        self.pieces_of(vertex, count).map(|piece| self.gathered.get(piece));
                    return pieces.fold(identity, Combine::combine);
                }
                let mut all = identity;
                for edge in range.clone() {
                    // SAFETY: the host has checked the offsets, and a vertex's edges are its own here.
                    all = all.combine(unsafe { self.gather(state, edge) });
                }
                all
            },
        );
        let gathered = if size_of::<A::Gathered>() == 0 {
            identity
        } else {
            self.scene.helper.blame(vertex, gather)
        };
        // SAFETY: a vertex's edges are its own in this stage, and nobody writes a target.
        let (targets, edges) =
            unsafe { (self.targets.slice(range.clone()), self.values.slice_mut(range)) };
        GraphPlace { targets, edges, gathered }
    }

    /// Pushes along the edges of some vertices whose handlers have returned. `vertices` has a bit for each, within one
    /// word. Every lane calls this.
    #[inline(always)]
    pub fn scatter_word(&self, word: u32, vertices: u32, tally: &mut Tally) {
        // A vertex with few edges is scattered by one lane. One with more is left for the loop below, where all lanes
        // share its edges. A thread leaves every vertex for that loop.
        let longer = for_bits(
            vertices,
            #[inline(always)]
            |bit| {
                let (vertex, scatters) =
                    (word * 32 + bit, self.scene.memory.numbers(Part::Scatters));
                let range = self.of_vertex(vertex);
                if range.len() as u32 > Piece::HEAVY {
                    self.pieces_of(vertex, range.len() as u32)
                        .for_each(|piece| scatters.set(piece, 1));
                    tally.news().set(News::SCATTERS);
                    return false;
                } else if LANES == 1 || range.len() >= 16 {
                    return true;
                }
                let scatter = || {
                    // SAFETY: the vertex is in the task's span, and the host has checked the offsets.
                    range.for_each(|edge| unsafe {
                        self.scatter(self.scene.states.lend(vertex), edge, tally)
                    })
                };
                self.scene.helper.blame(vertex, scatter);
                false
            },
        );
        for vertex in bits(longer).map(|bit| word * 32 + bit) {
            self.scatter_together(vertex, self.of_vertex(vertex), tally);
        }
    }

    /// Pushes along some of a vertex's edges, lanes side by side. The vertex's handler is not running.
    #[inline(always)]
    fn scatter_together(&self, vertex: u32, range: Range<u32>, tally: &mut Tally) {
        // SAFETY: nobody writes the state meanwhile.
        let (scene, state) = (self.scene, unsafe { self.scene.states.lend(vertex) });
        scene.helper.blame(
            vertex,
            #[inline(always)]
            || {
                if LANES == 1 && A::Push::WORDS != 0 && scene.memory.shape().rows > 2 {
                    // The ring of pushes is too large for the cache, and each atomic operation would wait for its own
                    // miss. So prefetch all first.
                    for edge in range.clone() {
                        // SAFETY: the edge is the vertex's, and nobody writes its value meanwhile.
                        let (value, _, target) = unsafe { self.read(edge) };
                        scene.world.codes(state.delay(value), target).prefetch(0);
                    }
                }
                for_numbers(
                    range.len() as u32,
                    // SAFETY: the edge is the vertex's, and nobody writes its value meanwhile.
                    #[inline(always)]
                    |at| unsafe { self.scatter(state, range.start + at, tally) },
                );
            },
        );
    }

    #[inline(always)]
    fn gather_piece(&self, number: u32) {
        let (scene, (vertex, range)) = (self.scene, self.piece(number));
        let due = Span::load(scene, vertex / SPAN).due.get((vertex / 32) as usize % WORDS).copied();
        // A letter can wake any living actor. So in a kernel with letters, this gathers for every living vertex, and not
        // only for those that are due.
        let may_run = if A::Push::HAS_LETTERS {
            Some(scene.memory.numbers(Part::Alive).get(vertex / 32))
        } else {
            due
        };
        if may_run.unwrap_or(0) >> (vertex % 32) & 1 == 0 {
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
        let scatters = self.scene.memory.numbers(Part::Scatters);
        if scatters.get(number) == 0 {
            return;
        }
        let (vertex, range) = self.piece(number);
        self.scatter_together(vertex, range, tally);
        if arch::is_leader() {
            scatters.set(number, 0);
        }
    }
}

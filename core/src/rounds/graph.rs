//! Actors that are the vertices of a graph.

use super::sealed::IsSpace;
use super::stages::graph::{Edges, GraphPlace};
use super::stages::{Helper, Items, Marks, Scene, Tally};
use super::{Combine, Push, Round, Rounds, Space};
use crate::Data;
use crate::raw::rounds::{SpaceKind, SpaceTypes};

/// The space of actors that each have a list of edges to others. They implement [`Vertex`].
#[derive(Clone, Copy, Debug)]
pub enum Graph {}

/// What an actor of a [`Graph`] does with each of its edges.
///
/// The runtime calls these two functions, and shares the edges of a vertex that has many among all threads.
/// A loop in the handler, over [`Round::targets`], runs on one.
pub trait Vertex: Rounds<Space = Graph> {
    /// The value that each edge has, such as its weight, or `()`.
    type Edge: Data + Copy;

    /// What [`gather`](Self::gather) gives, or `()`.
    type Gathered: Combine;

    /// One edge's part of [`Round::gathered`]. It is called just before each call of the handler, with the
    /// view of the edge's target.
    #[inline(always)]
    fn gather(&self, edge: &Self::Edge, target: &Self::View) -> Self::Gathered {
        let _ = (edge, target);
        Self::Gathered::IDENTITY
    }

    /// What to [push](Round::push) along one edge, if anything. It is called just after a handler that asked
    /// to [`Round::scatter`], with the view of the edge's target.
    #[inline(always)]
    fn scatter(&self, edge: &Self::Edge, target: &Self::View) -> Option<Self::Push> {
        let _ = (edge, target);
        None
    }

    /// After how many ticks a push along this edge arrives: see [`Round::push_after`].
    #[inline(always)]
    fn delay(&self, edge: &Self::Edge) -> u32 {
        let _ = edge;
        1
    }
}

impl<A: Vertex> IsSpace<A> for Graph {}

impl<A: Vertex> Space<A> for Graph {
    const TYPES: SpaceTypes = SpaceTypes {
        edge: A::Edge::LAYOUT,
        gathered: A::Gathered::LAYOUT,
        ..SpaceTypes::of(SpaceKind::GRAPH)
    };
    type Place<'a> = GraphPlace<'a, A::Edge, A::Gathered>;

    #[inline(always)]
    unsafe fn place<'a>(
        scene: &Scene<'a, A, impl Helper>,
        index: u32,
        state: &A,
    ) -> Self::Place<'a> {
        // SAFETY: the caller's task has this vertex.
        unsafe { Edges::of(scene).place(index, state) }
    }

    #[inline(always)]
    fn scatter(scene: &Scene<'_, A, impl Helper>, word: u32, actors: u32, tally: &mut Tally) {
        Edges::of(scene).scatter_word(word, actors, tally);
    }

    #[inline(always)]
    fn work(items: Items<'_, A, impl Helper>, tally: &mut Tally) {
        super::stages::graph::work(items, tally);
    }
}

impl<'a, A: Vertex> Round<'a, A> {
    /// What [`Vertex::gather`] gave for all of this actor's edges, combined.
    #[inline(always)]
    pub fn gathered(&self) -> A::Gathered {
        self.place.gathered
    }

    /// Has [`Vertex::scatter`] called for each of this actor's edges, once the handler has returned.
    #[inline(always)]
    pub fn scatter(&mut self) {
        const { assert!(!A::Push::HAS_LETTERS, "letters are not scattered: send them to `targets()`") };
        self.marks.set(Marks::SCATTERS);
    }

    /// The index at the other end of each of this actor's edges, in the order in which they were given.
    #[inline(always)]
    pub fn targets(&self) -> &'a [u32] {
        self.place.targets
    }

    /// The value of each of those edges. Only this actor sees them, and its changes last.
    #[inline(always)]
    pub fn edges(&mut self) -> &mut [A::Edge] {
        self.place.edges
    }
}

//! The options of a kernel that moves in rounds.

use std::fmt;

use warpring_core::raw::{canonical_bytes, to_bytes};
use warpring_core::rounds::{Grid, Located, Rounds, Vertex};

use super::LaunchOptions;
use super::kind::InRounds;
use crate::engine::RoundSetup;
use crate::model::{Edges, Error, Options, Space};

/// How to launch a kernel of `A` actors that move in [rounds](warpring_core::rounds).
///
/// It begins with the call that fits their [space](Rounds::Space): [`grid`](Self::grid), [`graph`](Self::graph),
/// [`nearby`](Self::nearby), or `default` for none.
#[must_use]
pub struct RoundOptions<A> {
    space: Result<Space, Error>,
    seed: u64,
    settings: Vec<u8>,
    room: Option<u32>,
    options: LaunchOptions<A, InRounds>,
}

impl<A: Rounds<Space = ()>> Default for RoundOptions<A> {
    fn default() -> Self {
        Self::new(Ok(Space::None))
    }
}

impl<A: Rounds> RoundOptions<A> {
    fn new(space: Result<Space, Error>) -> Self {
        let settings = vec![0; size_of::<A::Settings>()];
        Self { space, seed: 0, settings, room: None, options: LaunchOptions::default() }
    }

    /// For `width * height` actors, whose states are given row by row.
    pub fn grid(width: u32, height: u32) -> Self
    where
        A: Rounds<Space = Grid>,
    {
        Self::new(Ok(Space::Grid([width, height])))
    }

    /// For actors with these edges, each a `(source, target, value)` with the indices of its ends.
    ///
    /// An edge belongs to its source alone, which gathers from its target and scatters to it. So give an
    /// undirected edge both ways, and to gather along the edges that come in, give them reversed.
    pub fn graph(edges: impl IntoIterator<Item = (u32, u32, A::Edge)>) -> Self
    where
        A: Vertex,
    {
        let write = |value: &A::Edge, bytes: &mut [u8]| _ = to_bytes(value, bytes);
        Self::new(Edges::new(&Vec::from_iter(edges), size_of::<A::Edge>(), write).map(Space::Graph))
    }

    /// For actors that see those at most `radius` away, and keep to the box between two corners.
    ///
    /// One that leaves the box still sees all its neighbours, only more slowly if many do.
    pub fn nearby<const D: usize>(radius: f32, least: [f32; D], greatest: [f32; D]) -> Self
    where
        A: Located<D>,
    {
        let pad =
            |corner: [f32; D]| std::array::from_fn(|axis| corner.get(axis).copied().unwrap_or(0.0));
        Self::new(Ok(Space::Nearby { radius, corners: [least, greatest].map(pad) }))
    }

    /// Sets the constants that the handlers [share](warpring_core::rounds::Round::settings), in place of zeros.
    pub fn settings(self, mut settings: A::Settings) -> Self {
        Self { settings: canonical_bytes(&mut settings).into(), ..self }
    }

    /// Chooses the handlers' [random numbers](warpring_core::rounds::Round::random). The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how many empty slots follow the first actors, for the newborn. Those also take the slots of the dead.
    ///
    /// If the actors [give birth](Rounds::BIRTHS), and are not on a grid or a graph, the default is three for
    /// each first actor, and at least 65,536. Else it is none.
    pub fn room_for_births(self, count: u32) -> Self {
        Self { room: Some(count), ..self }
    }

    /// Sets how the kernel handles messages. It has one worker for those, and cannot restart its actors.
    pub fn messages(self, options: LaunchOptions<A, InRounds>) -> Self {
        Self { options, ..self }
    }

    pub(super) fn into_untyped(self) -> Result<(RoundSetup, Options), Error> {
        let Self { space, seed, settings, room, options } = self;
        Ok((RoundSetup { space: space?, settings, seed, room_for_births: room }, options.common))
    }
}

impl<A> fmt::Debug for RoundOptions<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RoundOptions").field("seed", &self.seed).finish_non_exhaustive()
    }
}

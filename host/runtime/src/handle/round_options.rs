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
    /// If the given space was invalid, this has `Space::None`, and `problem` has the error for the launch to report.
    setup: RoundSetup,
    problem: Option<Error>,
    options: LaunchOptions<A, InRounds>,
}

impl<A: Rounds<Space = ()>> Default for RoundOptions<A> {
    fn default() -> Self {
        Self::new(Ok(Space::None))
    }
}

impl<A: Rounds> RoundOptions<A> {
    fn new(space: Result<Space, Error>) -> Self {
        let (space, problem) =
            space.map_or_else(|error| (Space::None, Some(error)), |space| (space, None));
        let setup = RoundSetup::new(space, vec![0; size_of::<A::Settings>()]);
        Self { setup, problem, options: LaunchOptions::default() }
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
    /// Empty space costs nothing. An actor that leaves the box still sees all its neighbours, only more slowly if many
    /// do.
    pub fn nearby<const D: usize>(radius: f32, least: [f32; D], greatest: [f32; D]) -> Self
    where
        A: Located<D>,
    {
        Self::in_box(radius, [least, greatest], false)
    }

    /// Like [`nearby`](Self::nearby), in a box whose opposite sides are joined. Each side must be over twice the radius.
    /// A position beyond the box counts as the one within it that it wraps round to.
    pub fn nearby_wrapping<const D: usize>(radius: f32, least: [f32; D], greatest: [f32; D]) -> Self
    where
        A: Located<D>,
    {
        Self::in_box(radius, [least, greatest], true)
    }

    fn in_box<const D: usize>(radius: f32, corners: [[f32; D]; 2], wraps: bool) -> Self {
        let pad =
            |corner: [f32; D]| std::array::from_fn(|axis| corner.get(axis).copied().unwrap_or(0.0));
        Self::new(Ok(Space::Nearby { radius, corners: corners.map(pad), wraps }))
    }

    /// Sets what the handlers [share](warpring_core::rounds::Round::settings), in place of zeros.
    pub fn settings(mut self, mut settings: A::Settings) -> Self {
        self.setup.settings = canonical_bytes(&mut settings).into();
        self
    }

    /// Chooses the handlers' [random numbers](warpring_core::rounds::Round::random). The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.setup.seed = seed;
        self
    }

    /// Sets the least delay of a [letter](warpring_core::rounds::Letters) to another actor, in ticks, and so how much
    /// time a round covers. The default is 1. The longer it is, the more letters are handled side by side.
    pub fn lookahead(mut self, ticks: u64) -> Self {
        self.setup.lookahead = ticks;
        self
    }

    /// Sets the greatest [delay of a push](warpring_core::rounds::Round::push_after), up to 65,536. The default is 1.
    /// For each actor and each tick of delay, each number of a push takes 8 bytes.
    pub fn max_delay(mut self, ticks: u32) -> Self {
        self.setup.max_delay = ticks;
        self
    }

    /// Sets how many [resources](warpring_core::rounds::Round::claim_resource) there are to claim. The default is none.
    pub fn resources(mut self, count: u32) -> Self {
        self.setup.resources = count;
        self
    }

    /// Sets how many empty slots follow the first actors, for actors that are born later. New actors also take the
    /// slots of dead ones, and the kernel grows when no slot is left.
    ///
    /// If the actors [give birth](Rounds::BIRTHS), and are not on a grid or a graph, the default is three for
    /// each first actor, and at least 65,536. Else it is none.
    pub fn room_for_births(mut self, count: u32) -> Self {
        self.setup.room_for_births = Some(count);
        self
    }

    /// Sets how the kernel handles messages, and the [buffers](LaunchOptions::shared_buffer) that it has from its launch.
    /// It has one worker for messages, and cannot restart its actors.
    pub fn messages(self, options: LaunchOptions<A, InRounds>) -> Self {
        Self { options, ..self }
    }

    pub(super) fn into_untyped(self) -> Result<(RoundSetup, Options), Error> {
        self.problem.map_or(Ok((self.setup, self.options.common)), Err)
    }
}

impl<A> fmt::Debug for RoundOptions<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RoundOptions").field("seed", &self.setup.seed).finish_non_exhaustive()
    }
}

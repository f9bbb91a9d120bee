//! Simulations and graph algorithms: actors that move in rounds.
//!
//! In each round every actor that is awake runs [`Rounds::round`] once. It changes its own state, and
//! reads the *views* that the others showed when the round began. So no result depends on the order in
//! which actors run, and a run gives the same bits on every back end and any number of threads.
//!
//! ```
//! use warpring_core::prelude::*;
//! use warpring_core::rounds::{Grid, Round, Rounds};
//!
//! #[data]
//! pub struct Cell { is_alive: bool }
//!
//! impl Rounds for Cell {
//!     type Space = Grid;
//!     type View = u8;
//!     type Push = ();
//!     type Total = ();
//!     type Settings = ();
//!
//!     fn view(&self) -> u8 {
//!         self.is_alive.into()
//!     }
//!
//!     #[inline(always)]
//!     fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
//!         let neighbours: u8 = round.around().into_iter().sum();
//!         self.is_alive = neighbours | self.view() == 3;
//!         Ok(())
//!     }
//! }
//!
//! actor!(Cell; rounds);
//! ```

mod combine;
mod contests;
mod environment;
mod fixed;
mod graph;
mod grid;
mod letters;
mod nearby;
mod random;
mod round;
#[doc(hidden)]
pub mod stages;
pub(crate) mod types;

pub use warpring_macros::{Combine, Push};

#[doc(hidden)]
pub use self::combine::{Code, words_of};
pub use self::combine::{Combine, Max, Min, Push, Sum};
pub use self::fixed::Fixed;
pub use self::graph::{Graph, Vertex};
pub use self::grid::Grid;
pub use self::letters::Letters;
pub use self::nearby::{Located, Nearby, Neighbour};
pub use self::random::random_number;
pub use self::round::Round;
use self::stages::{Helper, Items, Scene, Tally};
pub use crate::raw::rounds::Cells;
use crate::raw::rounds::{SpaceKind, SpaceTypes};
use crate::{Actor, Data, Fault};

/// An actor that moves in rounds. Say so in its [`actor!`](crate::actor!) line too:
/// `actor!(Cell: Get; rounds)`, or `actor!(Cell; rounds)` if it takes no messages.
///
/// For each associated type that it has no use for, give `()`.
pub trait Rounds: Actor {
    /// Who its neighbours are: [`Grid`], [`Graph`], [`Nearby`], or `()` for none. In any space it can
    /// also see and reach every actor by its index.
    type Space: Space<Self>;

    /// What other actors can see of it. Keep it small.
    type View: Data + Copy;

    /// What others can [push](Round::push) to it, such as a [`Min`] or a [`Sum`]. With [`Letters`] they
    /// [send](Round::send) it values instead.
    type Push: Push;

    /// What all actors [add](Round::add) to in a round. It has at most 128 bytes.
    type Total: Combine;

    /// What all actors of a kernel [share](Round::settings). The host can change it between rounds.
    type Settings: Data;

    /// How many [phases](Round::phase) a round has. The handler runs once in each, and sees the views and
    /// pushes of the phase before.
    const PHASES: u32 = 1;

    /// How many actors one actor may [give birth](Round::give_birth) to in a phase.
    const BIRTHS: u32 = 0;

    /// With [`Letters`]: how many one call of [`round`](Self::round) may [send](Round::send).
    const LETTERS: u32 = 4;

    /// Whether the actors [claim](Round::claim) things, or [draw free ones](Round::random_free).
    const CONTESTS: bool = false;

    /// What this state shows to others. An empty slot shows zeros.
    fn view(&self) -> Self::View;

    /// The actor's part in one round, or in one phase of it.
    ///
    /// Mark it `#[inline(always)]`, so that it is compiled into the loop over the actors.
    ///
    /// # Errors
    ///
    /// A [`Fault`] ends the run, as a panic does, and the kernel can run no further round.
    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault>;

    /// Whether a run is to stop after a round that had this total.
    #[inline(always)]
    fn is_finished(total: &Self::Total, settings: &Self::Settings) -> bool {
        let _ = (total, settings);
        false
    }

    /// Whether a phase is to run once more. `total` is what was added in this run of it alone.
    #[inline(always)]
    fn repeats(phase: u32, total: &Self::Total, settings: &Self::Settings) -> bool {
        let _ = (phase, total, settings);
        false
    }

    /// Whether an actor that shows this view can be [drawn](Round::random_free).
    #[inline(always)]
    fn is_free(view: &Self::View) -> bool {
        let _ = view;
        false
    }
}

/// Says who an actor's neighbours are. It is implemented by [`Grid`], [`Graph`], [`Nearby`] and `()`.
pub trait Space<A: Rounds>: sealed::IsSpace<A> {
    #[doc(hidden)]
    const TYPES: SpaceTypes;

    /// What a handler needs to find its neighbours.
    #[doc(hidden)]
    type Place<'a>;

    /// # Safety
    ///
    /// The caller's task has the living actor at `index`, and this is its state.
    #[doc(hidden)]
    unsafe fn place<'a>(
        scene: &Scene<'a, A, impl Helper>,
        index: u32,
        state: &A,
    ) -> Self::Place<'a>;

    /// Does one item of the stage `RUN`, for actors that have no letters.
    #[doc(hidden)]
    #[inline(always)]
    fn run(scene: &Scene<'_, A, impl Helper>, item: u32, tally: &mut Tally) {
        stages::run_by_index(scene, item, tally);
    }

    /// Scatters along the edges of the actors that have these bits in a word. Every lane calls this.
    #[doc(hidden)]
    #[inline(always)]
    fn scatter(_: &Scene<'_, A, impl Helper>, _word: u32, _actors: u32, _: &mut Tally) {}

    /// Does the items of a stage that only this space has.
    #[doc(hidden)]
    #[inline(always)]
    fn work(_: Items<'_, A, impl Helper>, _: &mut Tally) {}
}

mod sealed {
    /// It has the actor type, or another crate could make a space the space of one more.
    pub trait IsSpace<A> {}
}

impl<A: Rounds<Space = Self>> sealed::IsSpace<A> for () {}

impl<A: Rounds<Space = Self>> Space<A> for () {
    const TYPES: SpaceTypes = SpaceTypes::of(SpaceKind::NONE);
    type Place<'a> = ();

    #[inline(always)]
    unsafe fn place<'a>(_: &Scene<'a, A, impl Helper>, _: u32, _: &A) -> Self::Place<'a> {}
}

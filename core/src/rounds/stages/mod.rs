//! The code that runs the actors of a round, on threads and on warps. It is no part of the public API.
//!
//! A phase is a series of stages, with a barrier after each: see `raw/rounds/control.rs`. Most phases have only the stage
//! `RUN`. A stage is cut into *items*. Most are a *span* of slots: 1,024 on a thread, and one for each lane on a warp.
//!
//! | stage | when | an item | which it writes |
//! | --- | --- | --- | --- |
//! | `REFRESH` | after messages | a span | Their views and bits. |
//! | `COUNT` | `Nearby` | a span | Their positions, views and bits. |
//! | `SCAN` | `Nearby` | a block of buckets | Their starts. |
//! | `PLACE` | `Nearby` | a span | Their unsorted sightings. |
//! | `ORDER` | `Nearby` | a span of sightings | Their places among the sorted ones. |
//! | `SURVEY` | contests | a block | Which of its actors are free. |
//! | `GATHER` | heavy vertices | a piece | What it has gathered. |
//! | `RUN` | always | a span of slots or sightings | Those actors' states, edges, letters, next views and newborn. |
//! | `DELIVER` | letters | a span of posted letters | Their links. It adds them to their boxes atomically. |
//! | `FOLD` | a total, on warps or with letters | a block | Its total. |
//! | `SCATTER` | heavy vertices | a piece | Only pushes. |
//! | `SETTLE` | claims | a span | What they have won, and the claimant of that. |
//! | `COUNT_BIRTHS` | births | a block | Its counts of newborn and of empty slots. |
//! | `BEAR` | births | a span of parents | The slots that their newborn take. |
//! | `GROW` | too few slots or letters | none | The host makes room, and then the stage ends. |
//!
//! Each file is named after its stages or its space, but for these:
//!
//! | file | job |
//! | --- | --- |
//! | `lanes.rs` | Thirty-two bits or values, on one lane or on thirty-two. |
//! | `tally.rs` | What a task tells the end of its stage. |
//! | `scene.rs` | What a task works on, and one call of one handler. |
//! | `span.rs` | The actors of a span, awake and asleep, and the usual `RUN`. |
//! | `census.rs` | Finds the n-th free actor or empty slot. |
//! | `pool.rs` | The memory of letters, and each actor's heap of them. |
//! | `schedule.rs` | From one stage to the next, and the end of a round. |
//! | `task.rs` | How a thread does its part. `warpring-device` has the same for a GPU. |

#![allow(missing_docs)]

mod births;
mod census;
mod contests;
pub(super) mod graph;
pub(super) mod grid;
mod lanes;
mod letters;
pub(super) mod nearby;
pub(super) mod neighbours;
mod pool;
mod refresh;
mod scene;
mod schedule;
mod span;
mod tally;
mod task;
mod totals;

pub(super) use self::census::Census;
pub(super) use self::pool::{Letter, Mail};
pub use self::scene::{Helper, Scene};
pub(super) use self::scene::{Inputs, Marks, World};
pub use self::schedule::end_stage;
pub(super) use self::span::run_by_index;
pub(super) use self::tally::News;
pub use self::tally::{Summary, Tally};
pub use self::task::{Task, Thread};
use super::{Push, Rounds, Space};
use crate::raw::rounds::{RoundMemory, RoundState, Stage};

/// Some items of the current stage, which belong to whoever holds this. Every lane of an executor holds the same ones.
#[derive(Debug)]
pub struct Items<'a, A, H> {
    memory: RoundMemory<'a>,
    helper: &'a H,
    state: &'a RoundState,
    stage: Stage,
    /// Every `step`th number from `first` up to `end`.
    first: u32,
    end: u32,
    step: u32,
    actor: core::marker::PhantomData<A>,
}

impl<'a, A: Rounds, H: Helper> Items<'a, A, H> {
    /// Every `step`th item of those from `range.start` up to `range.end`, counted from the start of the stage's pass.
    ///
    /// # Safety
    ///
    /// The kernel's actors are `A`s, and `state` is a copy of its own. No other task of the stage has these items, and the
    /// stage does not end while this is used.
    #[inline(always)]
    pub unsafe fn new(
        memory: RoundMemory<'a>,
        helper: &'a H,
        state: &'a RoundState,
        range: core::ops::Range<u32>,
        step: u32,
    ) -> Self {
        let (first, end) = (state.first + range.start, state.items.min(state.first + range.end));
        Self {
            memory,
            helper,
            state,
            stage: state.stage,
            first,
            end,
            step,
            actor: Default::default(),
        }
    }

    #[inline(always)]
    fn for_each(self, mut each: impl FnMut(&Scene<'_, A, H>, u32)) {
        let bids = contests::Bids::default();
        // SAFETY: the kernel's actors are `A`s, and the holder of the items has a task of this stage.
        let scene =
            unsafe { Scene::new(self.memory, self.helper, self.state, (self.stage, &bids)) };
        let mut item = self.first;
        while item < self.end {
            each(&scene, item);
            item += self.step;
        }
        if A::CONTESTS {
            bids.enter_all(scene.world);
        }
    }

    /// Does the items, and returns what the end of the stage has to know. A stage that `A` never has is not compiled.
    #[inline(always)]
    pub fn work(self) -> Summary {
        let (memory, state, tally) = (self.memory, self.state, &mut Tally::default());
        macro_rules! each {
            ($work:path) => {
                self.for_each(
                    #[inline(always)]
                    |scene, item| $work(scene, item, tally),
                )
            };
        }
        match self.stage {
            _ if self.first >= self.end => {}
            Stage::RUN if const { A::Push::HAS_LETTERS } => {
                each!(letters::run);
                tally.stock.post::<A>(memory);
            }
            Stage::RUN if const { !A::Push::HAS_LETTERS } => each!(A::Space::run),
            Stage::REFRESH => each!(refresh::refresh),
            Stage::DELIVER if const { A::Push::HAS_LETTERS } => {
                each!(letters::deliver);
                tally.stock.give_back::<A>(memory, state);
            }
            Stage::FOLD if const { totals::folds::<A>() } => each!(totals::fold),
            Stage::SURVEY if const { A::CONTESTS } => each!(contests::survey),
            Stage::SETTLE if const { A::CONTESTS } => each!(contests::settle),
            Stage::COUNT_BIRTHS if const { A::BIRTHS != 0 } => each!(births::count),
            Stage::BEAR if const { A::BIRTHS != 0 } => each!(births::bear),
            _ => A::Space::work(self, tally),
        }
        tally.summary.of_all_lanes::<A>()
    }
}

//! All that a kernel in rounds adds to the runtime. Every executor helps with the work of a round.
//!
//! A phase is a series of stages, with a barrier after each: see `tasks.rs`. A stage's *items* are blocks
//! of 1,024, or pieces of a vertex's edges. Most phases have only the stage `Run`.
//!
//! | stage | when | an item | which it writes |
//! | --- | --- | --- | --- |
//! | `Refresh` | after messages | a block of slots | Their views and bits. |
//! | `Count` | `Nearby` | a block of slots | Their positions, views and bits. |
//! | `Scan` | `Nearby` | a block of cells | Their starts. |
//! | `Place` | `Nearby` | a block of slots | Their unsorted sightings. |
//! | `Order` | `Nearby` | a block of sightings | Their places among the sorted ones. |
//! | `Gather` | heavy vertices | a piece | What it has gathered. |
//! | `Run` | always | a block of slots or sightings | Those actors' states, edges, next views and newborn. |
//! | `Scatter` | heavy vertices | a piece | Only pushes. |
//! | `CountBirths`, `ListVacancies` | births | a block of slots | Their sums, and then their vacancies. |
//! | `Bear` | births | a block of parents | The slots that their newborn take. |
//!
//! | file | job |
//! | --- | --- |
//! | `layout.rs`, `memory.rs` | The records and arrays that rounds need, and typed views of them. |
//! | `tasks.rs` | The barrier, and whose turn it is at the actors. |
//! | `worker.rs` | The worker's part: it takes the host's orders, and reports. |
//! | `schedule.rs` | From one stage to the next, and the end of a round. |
//! | `scene.rs` | One call of one handler. |
//! | `blocks.rs` | The actors of a block, awake and asleep. |
//! | `grid.rs`, `graph.rs`, `nearby.rs` | What each space adds. |
//! | `births.rs` | From the newborn to their slots. |
//! | `row.rs` | Thirty-two values, on one lane or on thirty-two. |

mod births;
mod blocks;
mod graph;
mod grid;
pub(super) mod layout;
pub(super) mod memory;
mod nearby;
mod row;
mod scene;
mod schedule;
mod tasks;
pub(super) mod worker;

pub(crate) use self::blocks::run_by_index;
pub use self::graph::GraphPlace;
pub(crate) use self::graph::work_on_graph;
pub(crate) use self::grid::run_on_grid;
pub use self::memory::GridPlace;
use self::memory::RoundMemory;
pub(crate) use self::nearby::work_nearby;
pub use self::nearby::{NearbyPlace, Sighting};
pub(crate) use self::scene::{Fate, World};
pub use self::scene::{Scene, Tally};
pub use self::schedule::Stage;
use super::arch::{self, LANES};
use super::{Signal, Stamp, Word};
use crate::rounds::{Rounds, Space};

/// The least time between two signs of progress from the helpers to the host.
const SHOW_MICROS: u64 = 1000;

/// An executor, as it helps with one kernel's rounds.
pub trait Helper {
    /// Which share of a stage's tasks it takes first.
    fn share(&self) -> u32;

    fn wall(&self) -> Stamp;

    /// Runs the application's code for the actor at `index`, so that a panic in it is reported as that actor's.
    fn blame<T>(&self, index: u32, work: impl FnOnce() -> T) -> T;

    /// Like `blame`. The caller's last `blame` must have been for the same actor, so a GPU need not note it again.
    #[inline(always)]
    fn blame_again<T>(&self, index: u32, work: impl FnOnce() -> T) -> T {
        self.blame(index, work)
    }

    /// Runs a task, or the end of a stage. A panic goes to `RoundMemory::note_panic`, and then either ends the
    /// lane or makes this return `false`.
    fn guard(&self, work: impl FnOnce()) -> bool;

    /// Says that a stage has opened which has tasks for others too.
    fn wake_helpers(&self) {}

    /// Says that the worker has its actors back.
    fn wake_worker(&self) {}
}

/// Lets `actor!` hand its type to code that needs it to move in rounds.
pub trait Visitor<A> {
    fn visit(self)
    where
        A: Rounds;
}

/// A task that has been claimed. Only this crate can make one.
#[derive(Debug)]
pub struct Task<'a, H> {
    memory: RoundMemory<'a>,
    helper: &'a H,
    number: u32,
}

impl<'a, H: Helper> Task<'a, H> {
    /// # Safety
    ///
    /// Every lane of the executor makes this call. The task is only given to the kernel's own actor type.
    #[inline(always)]
    pub(crate) unsafe fn claim(memory: RoundMemory<'a>, helper: &'a H) -> Option<Self> {
        Some(Self { memory, helper, number: memory.claim_task(helper.share())? })
    }

    #[inline(always)]
    fn work<A: Rounds>(&self, tally: &mut Tally) {
        let state = self.memory.state().get();
        // SAFETY: a task only goes to its kernel's own actor type, which is `A`, and the scene ends with the task.
        let scene = unsafe { Scene::<A, H>::new(self.memory, self.helper, &state) };
        let (stage, first) = (Stage::of(state.stage), self.number * state.task_size);
        for item in first..state.items.min(first + state.task_size) {
            match stage {
                Stage::Refresh => blocks::refresh(&scene, item, tally),
                Stage::CountBirths | Stage::ListVacancies | Stage::Bear if A::BIRTHS != 0 => {
                    births::work(&scene, stage, (item, state.births), tally);
                }
                _ => A::Space::work(&scene, stage, item, tally),
            }
        }
    }

    /// Shows the host that tasks are being finished, so that it does not take a long round for a stall.
    #[inline(always)]
    fn show_progress(&self) {
        let shown = self.memory.signal(Signal::Shown);
        if arch::is_leader()
            && let now = self.helper.wall()
            && now.micros().abs_diff(Stamp(shown.load()).micros()) >= SHOW_MICROS
        {
            shown.store(now.0);
            self.memory.host_word(Word::ROUND_BEAT).store(now.0);
        }
    }
}

impl<A, H: Helper> Visitor<A> for Task<'_, H> {
    /// Does the task. If it is the last of its stage to finish, this also opens the next stage.
    #[inline(always)]
    fn visit(self)
    where
        A: Rounds,
    {
        let (memory, helper, mut tally) = (self.memory, self.helper, Tally::default());
        let tasks = memory.state().get().tasks;
        helper.guard(
            #[inline(always)]
            || self.work::<A>(&mut tally),
        );
        let ran = tally.publish(memory);
        if LANES == 1 || self.number.is_multiple_of(64) {
            self.show_progress();
        }
        let Some(ran) = memory.finish_task(tasks, ran) else {
            return;
        };
        // SAFETY: the kernel's actors are `A`s, and every lane of this helper has just finished the stage's last task.
        let advance = || unsafe { schedule::advance::<A, H>(memory, helper, ran) };
        if !helper.guard(advance) {
            memory.hand_back();
            helper.wake_worker();
        }
    }
}

//! How a thread does its part of a stage.

use super::schedule::{end_stage, show_progress};
use super::{Helper, Items, Summary};
use crate::raw::rounds::{RoundControl, RoundMemory, Stage, Turn};
use crate::rounds::Rounds;
use crate::rounds::types::AnyVisitor;

/// A thread, as it helps with one kernel's rounds.
pub trait Thread: Helper {
    /// Which share of a stage's tasks it takes first.
    fn share(&self) -> u32;

    /// Runs a task, or the end of a stage. A panic goes to `RoundControl::note_panic`, and makes this return `None`.
    fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T>;

    /// Says that a stage has opened which has tasks for others too.
    fn wake_helpers(&self);

    /// Says that the worker has its actors back, or is to make room.
    fn wake_worker(&self);
}

/// A task that has been claimed. Only this crate can make one.
#[derive(Debug)]
pub struct Task<'a, H> {
    control: RoundControl<'a>,
    helper: &'a H,
    number: u32,
}

impl<'a, H: Thread> Task<'a, H> {
    /// # Safety
    ///
    /// The task is only given to the kernel's own actor type.
    #[inline(always)]
    pub(crate) unsafe fn claim(control: RoundControl<'a>, helper: &'a H) -> Option<Self> {
        Some(Self { control, helper, number: control.claim_task(helper.share())? })
    }
}

/// How many stages in a row a thread keeps for itself, if each is a single task.
const MAX_STAGES: u32 = 8;

impl<H: Thread> AnyVisitor for Task<'_, H> {
    /// Does the task. If it is the last of its stage to finish, this also opens the next stage.
    #[inline(always)]
    fn visit<A: Rounds>(self) {
        let Self { control, helper, mut number } = self;
        for stages in 1.. {
            let state = control.state().get();
            let (size, tasks) = control.cut(state.items);
            let summary = helper.guard(
                #[inline(always)]
                || {
                    let range = number * size..(number + 1) * size;
                    // SAFETY: the task went to its kernel's own actor type, and has these items until it is counted below.
                    unsafe {
                        Items::<A, H>::new(RoundMemory::new(control), helper, &state, range, 1)
                    }
                    .work()
                },
            );
            Summary::publish(summary.unwrap_or_default(), control);
            if stages == 1 {
                show_progress(control, helper.wall());
            }
            if tasks != 1 && !control.finish_task(tasks) {
                return;
            }
            // SAFETY: the kernel's actors are `A`s, and this thread has just finished the stage's last task.
            let end =
                || unsafe { end_stage::<A>(RoundMemory::new(control), helper, &state, u32::MAX) };
            let (stage, items) = helper.guard(end).unwrap_or((Stage::NONE, 0));
            if stage.turn() != Turn::Helpers {
                control.pass_to(stage.turn());
                return helper.wake_worker();
            }
            // A stage of one task stays with this thread, which has the actors in its cache.
            let (_, tasks) = control.cut(items);
            if tasks > 1 || stages == MAX_STAGES {
                control.open_stage(tasks);
                return if tasks > 1 {
                    helper.wake_helpers()
                };
            }
            number = 0;
        }
    }
}

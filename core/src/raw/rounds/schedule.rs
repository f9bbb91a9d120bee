//! From one stage to the next. Whoever has finished a stage's last task does this, alone.

use super::memory::RoundMemory;
use super::row::{Columns, for_numbers, meet, prefix_sums};
use super::{Helper, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::{BLOCK, Failure, Part, RoundRecord, RoundState, Signal, SpaceKind, Stamp};
use crate::rounds::{Combine, Rounds, Space};

/// The helpers give the actors back after this long, so that the host hears of their rounds.
const SLICE_MICROS: u64 = 2000;

/// The most items of a task on a thread, which serves its other kernels between two tasks.
const MAX_TASK_SIZE: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Refresh,
    Count,
    Scan,
    Place,
    Order,
    Gather,
    Run,
    Scatter,
    CountBirths,
    ListVacancies,
    Bear,
}

impl Stage {
    #[inline(always)]
    pub(super) fn of(number: u32) -> Self {
        match number {
            0 => Self::Refresh,
            1 => Self::Count,
            2 => Self::Scan,
            3 => Self::Place,
            4 => Self::Order,
            5 => Self::Gather,
            6 => Self::Run,
            7 => Self::Scatter,
            8 => Self::CountBirths,
            9 => Self::ListVacancies,
            _ => Self::Bear,
        }
    }

    #[inline(always)]
    pub(super) fn reads_views(self) -> bool {
        matches!(self, Self::Gather | Self::Run | Self::Scatter)
    }
}

/// Opens a stage of `items`, at most `most` in a task. Every lane calls this. Returns whether it has several tasks.
#[inline(always)]
fn open(
    memory: RoundMemory<'_>,
    mut state: RoundState,
    stage: Stage,
    (items, most): (u32, u32),
) -> bool {
    let even = items / (8 * memory.shape().shares).max(1);
    (state.stage, state.items) = (stage as u32, items);
    state.task_size = if LANES > 1 { 1 } else { even.min(most).max(1) };
    state.tasks = items.div_ceil(state.task_size).max(1);
    arch::sync();
    if arch::is_leader() {
        memory.state().set(state);
    }
    memory.open_stage(state.tasks);
    state.tasks > 1
}

/// Every lane of the worker calls this, to give its actors to the helpers.
#[inline(always)]
pub(crate) fn hand_over(memory: RoundMemory<'_>, state: RoundState) {
    let prepare = || {
        let is_touched = memory.signal(Signal::IsTouched).load();
        memory.signal(Signal::IsTouched).store(0);
        memory.signal(Signal::IsWoken).store(0);
        memory.signal(Signal::IsWanted).store(0);
        memory.signal(Signal::IsRunning).store(1);
        is_touched
    };
    let blocks = if arch::from_leader(prepare) != 0 { memory.shape().blocks() } else { 0 };
    open(memory, state, Stage::Refresh, (blocks, MAX_TASK_SIZE));
}

/// Reads a signal and resets it to 0. Every lane gets the value.
#[inline(always)]
fn take(memory: RoundMemory<'_>, signal: Signal) -> u64 {
    arch::from_leader(|| {
        let value = memory.signal(signal).load();
        if value != 0 {
            memory.signal(signal).store(0);
        }
        value
    })
}

/// Turns a number for each block into the sum of those before it, and returns the sum of all.
#[inline(always)]
fn add_up(memory: RoundMemory<'_>, part: Part, blocks: u32) -> u32 {
    let sums = memory.numbers(part);
    prefix_sums(blocks, |block| sums.get(block), |block, sum| sums.set(block, sum))
}

/// Opens the stage that follows the one that is over, or gives the actors back. That stage ran this many
/// handlers.
///
/// # Safety
///
/// The kernel's actors are `A`s, and every lane of the helper that finished the stage makes this call.
#[inline(always)]
pub(super) unsafe fn advance<A: Rounds, H: Helper>(memory: RoundMemory<'_>, helper: &H, ran: u32) {
    let (mut state, shape) = (memory.state().get(), memory.shape());
    state.alive = state.alive.wrapping_add(take(memory, Signal::Growth) as u32);
    let has_failed = || arch::from_leader(|| memory.signal(Signal::Failure).load()) != 0;
    let next = if has_failed() {
        None
    } else {
        // SAFETY: the kernel's actors are `A`s, and all lanes of the helper that finished the stage take this branch.
        unsafe { next_stage::<A>(memory, helper, &mut state, ran) }
    };
    let Some(stage) = next else {
        // The worker may keep the actors for as long as the helpers have had them, if it has messages.
        let now = helper.wall().micros();
        state.time = Stamp::from_micros(now + now.saturating_sub(state.time.micros()));
        arch::sync();
        if arch::is_leader() {
            memory.state().set(state);
        }
        memory.hand_back();
        return helper.wake_worker();
    };
    let is_nearby = <A::Space as Space<A>>::TYPES.kind == SpaceKind::NEARBY;
    let items = match stage {
        Stage::Gather | Stage::Scatter => (shape.pieces, MAX_TASK_SIZE),
        Stage::Scan => (shape.cell_blocks(), MAX_TASK_SIZE),
        // Each task gets only one block, because searching for neighbours takes far longer than other work.
        Stage::Order | Stage::Run if is_nearby => (state.alive.div_ceil(BLOCK), 1),
        _ => (shape.blocks(), MAX_TASK_SIZE),
    };
    if open(memory, state, stage, items) {
        helper.wake_helpers();
    }
}

/// Does what has to be done between two stages. `None` if the worker is to have the actors next.
///
/// # Safety
///
/// As for `advance`.
#[inline(always)]
unsafe fn next_stage<A: Rounds>(
    memory: RoundMemory<'_>,
    helper: &impl Helper,
    state: &mut RoundState,
    ran: u32,
) -> Option<Stage> {
    let (shape, space) = (memory.shape(), <A::Space as Space<A>>::TYPES);
    let (is_nearby, has_pieces) =
        (space.kind == SpaceKind::NEARBY, space.kind == SpaceKind::GRAPH && shape.pieces != 0);
    let first = match () {
        () if is_nearby => Stage::Count,
        () if has_pieces && space.gathered.size != 0 => Stage::Gather,
        () => Stage::Run,
    };
    // SAFETY: both parts were laid out for `A`, and no task is running that could write the settings.
    let (totals, settings) = unsafe {
        (
            memory.array::<A::Total>(Part::Totals),
            memory.array::<A::Settings>(Part::Settings).lend(0),
        )
    };
    let stage = Stage::of(state.stage);
    match stage {
        Stage::Refresh => {
            if state.items != 0 {
                let mut is_due = false;
                for_numbers(shape.blocks(), |block| is_due |= memory.due(state.parity).get(block));
                state.is_due = arch::any(is_due).into();
            }
            return (state.is_due != 0).then_some(first);
        }
        Stage::Count => return Some(Stage::Scan),
        Stage::Scan if is_nearby => {
            add_up(memory, Part::Sums, shape.cell_blocks());
            return Some(Stage::Place);
        }
        Stage::Place => return Some(Stage::Order),
        Stage::Order | Stage::Gather => return Some(Stage::Run),
        Stage::CountBirths if A::BIRTHS != 0 => {
            let births = add_up(memory, Part::BirthSums, shape.blocks());
            state.births = births.min(add_up(memory, Part::Sums, shape.blocks()));
            return Some(Stage::ListVacancies);
        }
        Stage::ListVacancies => return Some(Stage::Bear),
        Stage::Run => {
            state.ran = if state.phase == 0 { 0 } else { state.ran } + u64::from(ran);
            if size_of::<A::Total>() != 0 {
                helper.blame(Failure::NOBODY, || {
                    let total = Columns::reduce(state.items, |block| totals.get(2 + block));
                    if arch::is_leader() {
                        totals.set(
                            1,
                            if state.phase == 0 { total } else { totals.get(1).combine(total) },
                        );
                    }
                    meet();
                });
            }
        }
        _ => {}
    }
    let news = arch::from_leader(|| memory.signal(Signal::News).load()) as u32;
    if has_pieces && stage == Stage::Run && news & Tally::SCATTERS != 0 {
        return Some(Stage::Scatter);
    } else if A::BIRTHS != 0 && stage != Stage::Bear && news & Tally::BIRTHS != 0 {
        return Some(Stage::CountBirths);
    }
    take(memory, Signal::News);
    (state.is_due, state.parity) = ((news & Tally::DUE != 0).into(), state.parity ^ 1);
    state.phase += 1;
    if state.phase < A::PHASES {
        return Some(first);
    }
    (state.phase, state.number) = (0, state.number + 1);
    let mut goes_on = false;
    if arch::is_leader() {
        let total = totals.get(1);
        state.is_finished =
            helper.blame(Failure::NOBODY, || A::is_finished(&total, settings)).into();
        totals.set(0, total);
        memory.set_record(state, total);
        let is_over = state.is_finished != 0 || state.is_due == 0 || state.number >= state.limit;
        let has_history = !state.number.is_multiple_of(RoundRecord::COUNT.into());
        goes_on = !is_over
            && has_history
            && memory.signal(Signal::IsWanted).load() == 0
            && helper.wall().micros().abs_diff(state.time.micros()) < SLICE_MICROS;
    }
    meet();
    arch::any(goes_on).then_some(first)
}

//! From one stage to the next. Whoever has finished a stage's last task does this, alone.

use super::lanes::{Columns, inlined, meet, prefix_sums};
use super::letters::deliveries;
use super::scene::{Helper, is_in};
use super::tally::News;
use super::totals::{FIRST_BLOCK, LAST_ROUND, THIS_PHASE, THIS_ROUND, folds, totals};
use crate::raw::arch;
use crate::raw::rounds::{
    Array, BLOCK, Failure, Part, RoundControl, RoundMemory, RoundShape, RoundState, SPAN, Signal,
    SpaceKind, Stage, row_after,
};
use crate::raw::{Stamp, Word, pointer};
use crate::rounds::{Combine, Push, Rounds, Space};

/// The helpers give the actors back after this long, so that the host hears of their rounds.
const SLICE_MICROS: u64 = 2000;

/// The least time between two signs of progress from the helpers to the host.
const SHOW_MICROS: u64 = 1000;

/// A kernel doubles up to this many slots, and then grows by as many or by a quarter.
const DOUBLING: u32 = 1 << 22;

/// Shows the host that tasks are being finished, so that it does not take a long round for a stall.
#[inline(always)]
pub(super) fn show_progress(control: RoundControl<'_>, now: Stamp) {
    let shown = control.signal(Signal::Shown);
    if now.micros().abs_diff(Stamp(shown.load()).micros()) >= SHOW_MICROS {
        shown.store(now.0);
        control.host_word(Word::ROUND_BEAT).store(now.0);
    }
}

/// Ends a pass over `covered` items of the stage in `before`, and writes the state for the next pass or stage. The
/// leader gets that stage, and its number of items.
///
/// # Safety
///
/// The kernel's actors are `A`s. Every lane of the helper that finished the pass's last task makes this call, and
/// `before` is a copy of the state.
#[inline(always)]
pub unsafe fn end_stage<A: Rounds>(
    memory: RoundMemory<'_>,
    helper: &impl Helper,
    before: &RoundState,
    covered: u32,
) -> (Stage, u32) {
    let control = memory.control;
    // SAFETY: both parts were laid out for `A`, and nobody writes the settings during a round.
    let (totals, settings) = unsafe { (totals::<A>(memory), memory.array(Part::Settings).lend(0)) };
    let has_failed = arch::any(control.signal(Signal::Failure).load() != 0);
    let is_whole = before.first.saturating_add(covered) >= before.items;
    let sums =
        if is_whole && !has_failed { add_up::<A>(memory, helper, before, totals) } else { [0; 2] };
    meet();
    let mut next = (Stage::NONE, 0);
    if arch::is_leader() {
        // SAFETY: no task is running, and the worker does not have the actors.
        let state: &mut RoundState = unsafe { &mut *pointer(control.state_address()) };
        if is_whole || has_failed {
            let mut schedule = Schedule::<A, _> { memory, helper, state, totals, settings };
            schedule.take_signals();
            let stage = if has_failed { Stage::NONE } else { schedule.after_stage(sums) };
            schedule.open(stage);
        } else {
            state.first += covered;
        }
        next = (state.stage, state.items);
        if arch::LANES > 1 {
            show_progress(control, helper.wall());
        }
    }
    meet();
    next
}

/// Combines what the blocks have left for the end of the stage, with all lanes. After a census it returns how many slots are
/// marked, and how many actors are to be born.
#[inline(always)]
fn add_up<A: Rounds>(
    memory: RoundMemory<'_>,
    helper: &impl Helper,
    state: &RoundState,
    totals: Array<'_, A::Total>,
) -> [u32; 2] {
    // Replaces each block's count by the sum of those before it, and returns the sum of all.
    let accumulate = inlined(
        #[inline(always)]
        |part| {
            let sums = memory.numbers(part);
            prefix_sums(state.items, |block| sums.get(block), |block, sum| sums.set(block, sum))
        },
    );
    match state.stage {
        Stage::SCAN if const { is_in::<A>(SpaceKind::NEARBY) } => {
            _ = accumulate(Part::SightedBefore)
        }
        Stage::SURVEY if A::CONTESTS => return [accumulate(Part::MarkedBefore), 0],
        Stage::COUNT_BIRTHS if A::BIRTHS != 0 => {
            return [accumulate(Part::MarkedBefore), accumulate(Part::BornBefore)];
        }
        stage
            if size_of::<A::Total>() != 0
                && stage == if folds::<A>() { Stage::FOLD } else { Stage::RUN } =>
        {
            helper.blame(
                Failure::NOBODY,
                #[inline(always)]
                || {
                    let total =
                        Columns::reduce(state.items, |block| totals.get(FIRST_BLOCK + block));
                    if arch::is_leader() {
                        totals.set(THIS_PHASE, total);
                        totals.set(
                            THIS_ROUND,
                            if state.step == 0 {
                                total
                            } else {
                                totals.get(THIS_ROUND).combine(total)
                            },
                        );
                    }
                },
            );
        }
        _ => {}
    }
    [0; 2]
}

/// Decides which stage comes next. One lane has it, between two stages. Each `after_` method returns the next stage.
struct Schedule<'a, A: Rounds, H> {
    memory: RoundMemory<'a>,
    helper: &'a H,
    state: &'a mut RoundState,
    totals: Array<'a, A::Total>,
    settings: &'a A::Settings,
}

impl<A: Rounds, H: Helper> Schedule<'_, A, H> {
    const IS_NEARBY: bool = is_in::<A>(SpaceKind::NEARBY);

    #[inline(always)]
    fn take_signals(&mut self) {
        let (control, state) = (self.memory.control, &mut *self.state);
        // These loads do not wait for each other.
        let signals = [Signal::Growth, Signal::Ran, Signal::News];
        let [growth, ran, news] = signals.map(|signal| control.signal(signal).load());
        signals.into_iter().for_each(|signal| control.signal(signal).store(0));
        state.alive = state.alive.wrapping_add(growth as u32);
        (state.ran, state.news) = (state.ran + ran, state.news | news as u32);
    }

    /// Whether any of these bits of `News` is set for this phase. It clears them.
    #[inline(always)]
    fn take_news(&mut self, bits: u32) -> bool {
        let news = News(self.state.news);
        self.state.news &= !bits;
        news.has(bits)
    }

    #[inline(always)]
    fn open(&mut self, stage: Stage) {
        let (shape, state) = (self.memory.shape(), &mut *self.state);
        state.items = match stage {
            Stage::NONE | Stage::GROW => 0,
            Stage::GATHER | Stage::SCATTER => shape.pieces,
            Stage::SCAN => shape.bucket_blocks(),
            Stage::ORDER => state.alive.div_ceil(SPAN),
            Stage::RUN if Self::IS_NEARBY && !A::Push::HAS_LETTERS => state.alive.div_ceil(SPAN),
            // In a `Nearby` space, `FOLD` goes through the sightings, of which there is one for each actor that was alive
            // before `RUN`.
            Stage::FOLD if Self::IS_NEARBY && !A::Push::HAS_LETTERS => {
                state.items.div_ceil(BLOCK / SPAN)
            }
            Stage::DELIVER => deliveries(state.posted, shape.shares),
            Stage::FOLD | Stage::SURVEY | Stage::COUNT_BIRTHS => shape.blocks(),
            _ => shape.slots.div_ceil(SPAN),
        };
        (state.stage, state.first) = (stage, 0);
        if stage == Stage::NONE {
            // The worker may keep the actors for as long as the helpers have had them, if it has messages.
            let now = self.helper.wall().micros();
            state.wall = Stamp::from_micros(now + now.saturating_sub(state.wall.micros()));
        }
    }

    #[inline(always)]
    fn after_stage(&mut self, [marked, births]: [u32; 2]) -> Stage {
        let (has_letters, has_births) = (A::Push::HAS_LETTERS, A::BIRTHS != 0);
        let stage = self.state.stage;
        // The steps below are in the order of a phase. The stage that has just ended decides at which of them to go on.
        let mut done = match stage {
            Stage::REFRESH => {
                self.state.wall = self.helper.wall();
                if self.state.items != 0 {
                    self.state.is_due = self.take_news(u32::MAX).into();
                }
                return self.begin_round();
            }
            Stage::COUNT if Self::IS_NEARBY => {
                self.state.wakes_resting = 0;
                return Stage::SCAN;
            }
            Stage::SCAN if Self::IS_NEARBY => return Stage::PLACE,
            Stage::PLACE if Self::IS_NEARBY => return Stage::ORDER,
            Stage::ORDER if Self::IS_NEARBY => return self.after_sorting(),
            Stage::SURVEY if A::CONTESTS => {
                self.state.marked = marked;
                return self.after_survey();
            }
            Stage::GATHER => return Stage::RUN,
            Stage::GROW if has_letters && self.state.wanted[1] != 0 => {
                return self.after_more_letters();
            }
            Stage::GROW if has_births => {
                let has_grown = self.memory.shape().slots >= self.state.wanted[0];
                return if has_grown { Stage::COUNT_BIRTHS } else { Stage::BEAR };
            }
            Stage::COUNT_BIRTHS if has_births => return self.after_counting(marked, births),
            _ => stage,
        };
        if done == Stage::RUN {
            self.state.wakes_resting = 0;
        }
        if has_letters && matches!(done, Stage::RUN | Stage::DELIVER) {
            match self.after_letters() {
                Some(stage) => return stage,
                None => done = Stage::RUN,
            }
        }
        if folds::<A>() && done == Stage::RUN {
            Stage::FOLD
        } else if is_in::<A>(SpaceKind::GRAPH) && self.take_news(News::SCATTERS) {
            Stage::SCATTER
        } else if A::CONTESTS && self.take_news(News::CLAIMS) {
            Stage::SETTLE
        } else if has_births && self.take_news(News::BIRTHS) {
            Stage::COUNT_BIRTHS
        } else {
            self.after_phase()
        }
    }

    /// Moves the clock to the next round, unless the run ends before it.
    #[inline(always)]
    fn begin_round(&mut self) -> Stage {
        let (shape, state) = (self.memory.shape(), &mut *self.state);
        let start = state.next_time();
        if start >= state.until {
            return Stage::NONE;
        }
        state.skip_to(start, shape.rows);
        state.end = start.saturating_add(shape.lookahead).min(state.until);
        (state.phase, state.step, state.ran) = (0, 0, 0);
        state.wakes_resting = core::mem::take(&mut state.has_resting);
        self.begin_phase()
    }

    #[inline(always)]
    fn begin_phase(&mut self) -> Stage {
        self.state.phases += 1;
        if Self::IS_NEARBY { Stage::COUNT } else { self.after_sorting() }
    }

    #[inline(always)]
    fn after_sorting(&self) -> Stage {
        // Only a handler can ask for a free actor, and none runs in a phase for which nobody is due.
        let may_run = self.state.is_due != 0
            || self.state.later < self.state.end
            || self.memory.shape().rows > 2;
        if A::CONTESTS && may_run { Stage::SURVEY } else { self.after_survey() }
    }

    #[inline(always)]
    fn after_survey(&self) -> Stage {
        let gathers = <A::Space as Space<A>>::TYPES.gathered.size != 0;
        if gathers && self.memory.shape().pieces != 0 { Stage::GATHER } else { Stage::RUN }
    }

    /// Follows `RUN` and `DELIVER`. `None` once all the letters of this phase are handled and delivered.
    #[inline(always)]
    fn after_letters(&mut self) -> Option<Stage> {
        let (control, capacity) = (self.memory.control, self.memory.shape().letters);
        let [earliest, taken, listed] =
            [Signal::Earliest, Signal::Taken, Signal::Listed].map(|signal| control.take(signal));
        let state = &mut *self.state;
        if state.stage == Stage::RUN {
            let from_spare = taken.min(state.spare.into());
            state.used += (taken - from_spare).min((capacity - state.used).into()) as u32;
            (state.spare, state.posted, state.later) =
                (state.spare - from_spare as u32, listed as u32, !earliest);
            if listed != 0 {
                return Some(Stage::DELIVER);
            }
        } else {
            (state.spare, state.later) = (state.spare + listed as u32, state.later.min(!earliest));
        }
        let is_crowded = state.spare + (capacity - state.used) < capacity / 2;
        let [is_awake, is_starved, is_unfinished] =
            [News::AWAKE, News::STARVED, News::UNFINISHED].map(|bits| self.take_news(bits));
        self.state.is_resumed = is_unfinished.into();
        if is_starved && is_crowded {
            self.state.wanted = [0, capacity.saturating_mul(2).min(RoundShape::MAX_LETTERS)];
            return Some(Stage::GROW);
        } else if is_awake && !is_unfinished {
            self.state.news |= News::DUE;
        }
        is_unfinished.then_some(Stage::RUN)
    }

    /// Follows a request for more letters. Even if the host has found no memory, the phase goes on while the pool has
    /// enough for one more call.
    #[inline(always)]
    fn after_more_letters(&mut self) -> Stage {
        if self.state.spare + (self.memory.shape().letters - self.state.used) >= A::LETTERS {
            return Stage::RUN;
        }
        self.memory.control.fail(Failure::new(Failure::NOBODY, Failure::NO_ROOM, 0));
        Stage::NONE
    }

    /// The kernel grows by an amount that depends on the run alone, since handlers can see the number of slots.
    #[inline(always)]
    fn after_counting(&mut self, empty: u32, births: u32) -> Stage {
        let slots = self.memory.shape().slots;
        let needed = slots.saturating_add(births.saturating_sub(empty));
        self.state.marked = empty;
        if needed == slots || needed > RoundShape::MAX_SLOTS || is_in::<A>(SpaceKind::GRID) {
            return Stage::BEAR;
        }
        let usual = slots + slots.min((slots / 4).max(DOUBLING));
        self.state.wanted = [usual.clamp(needed, RoundShape::MAX_SLOTS), 0];
        Stage::GROW
    }

    #[inline(always)]
    fn after_phase(&mut self) -> Stage {
        let [is_due, has_resting] = [News::DUE, News::RESTS].map(|bits| self.take_news(bits));
        let (memory, state, settings) = (self.memory, &mut *self.state, self.settings);
        let rows = memory.shape().rows;
        if rows > 2 {
            memory.numbers(Part::IsPending).store(state.row, 0);
        }
        (state.is_due, state.has_resting) =
            (is_due.into(), state.has_resting | u32::from(has_resting));
        (state.parity, state.row) = (state.parity ^ 1, row_after(state.row, 1, rows));
        let repeats = || A::repeats(state.phase, &self.totals.get(THIS_PHASE), settings);
        state.phase += u32::from(!self.helper.blame(Failure::NOBODY, repeats));
        state.step = state.step.wrapping_add(1).max(1);
        if state.phase < A::PHASES { self.begin_phase() } else { self.after_round() }
    }

    #[inline(always)]
    fn after_round(&mut self) -> Stage {
        let (memory, state, settings) = (self.memory, &mut *self.state, self.settings);
        (state.number, state.now) = (state.number + 1, state.end);
        state.is_due |= state.has_resting;
        if let rows @ 3.. = memory.shape().rows {
            let is_pending = |delay: &u32| {
                memory.numbers(Part::IsPending).load(row_after(state.row, *delay, rows)) != 0
            };
            // A push's delay counts phases, so empty ticks before it can be skipped only if each round has exactly one
            // phase.
            let time =
                |delay| state.now.saturating_add(if A::PHASES == 1 { u64::from(delay) } else { 0 });
            state.later = (0..rows).find(is_pending).map_or(u64::MAX, time);
        }
        let total = self.totals.get(THIS_ROUND);
        state.is_finished =
            self.helper.blame(Failure::NOBODY, || A::is_finished(&total, settings)).into();
        self.totals.set(LAST_ROUND, total);
        memory.control.set_record(state, total);
        let goes_on = state.is_finished == 0
            && state.number < state.limit
            && memory.control.signal(Signal::IsWanted).load() == 0
            && !self.helper.is_recalled()
            && self.helper.wall().micros().abs_diff(state.wall.micros()) < SLICE_MICROS;
        if goes_on { self.begin_round() } else { Stage::NONE }
    }
}

//! What a task works on, and one call of one handler.

use super::Helper;
use super::memory::{Array, Flags, RoundMemory};
use super::row::{Columns, meet};
use crate::raw::arch;
use crate::raw::{BLOCK, Failure, Part, RoundState, Signal, SpaceKind, zeroed};
use crate::rounds::{Combine, Push, Round, Rounds, Space};

/// Stands in for the message type in the simulator's counts, since a round's handler has no message.
#[crate::data(name = "round")]
struct InRound;

/// What becomes of an actor after its handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Awake,
    Asleep,
    Dead,
}

/// What one lane has done in a task, as far as the end of the stage needs to know.
#[derive(Debug, Default)]
pub struct Tally {
    /// `ran` and `growth` count for the whole task, and are equal in every lane. The other fields are per lane.
    pub(super) ran: u32,
    pub(super) growth: i32,
    pub(super) deaths: u32,
    pub(super) news: u32,
}

impl Tally {
    /// Some actor is to run in the next phase.
    pub(super) const DUE: u32 = 1;
    pub(super) const BIRTHS: u32 = 2;
    /// Some piece of a vertex's edges is to scatter.
    pub(super) const SCATTERS: u32 = 4;

    #[inline(always)]
    pub(super) fn note(&mut self, news: u32, has_happened: bool) {
        self.news |= if has_happened { news } else { 0 };
    }

    /// Every lane calls this. Returns how many handlers they ran.
    #[inline(always)]
    pub(super) fn publish(self, memory: RoundMemory<'_>) -> u32 {
        meet();
        let all = |news: u32| if arch::any(self.news & news != 0) { news } else { 0 };
        let news = u64::from(all(Self::DUE) | all(Self::BIRTHS) | all(Self::SCATTERS));
        let growth = i64::from(self.growth) - i64::from(arch::prefix_sum(self.deaths).1);
        if arch::is_leader() {
            memory.signal(Signal::News).update(|old| (old | news != old).then_some(old | news));
            if growth != 0 {
                memory.signal(Signal::Growth).fetch_add(growth.cast_unsigned());
            }
        }
        self.ran
    }
}

/// All that a handler can reach, beside its place.
pub(crate) struct World<'a, A: Rounds> {
    pub views: &'a [A::View],
    pub settings: &'a A::Settings,
    pub last_total: &'a A::Total,
    pub number: u64,
    pub phase: u32,
    pub seed: u64,
    /// `pushes`, `woken` and `due` are the arrays that the next phase reads.
    pushes: Array<'a, u64>,
    woken: Array<'a, u32>,
    pub due: Flags<'a>,
    newborn: Array<'a, A>,
}

impl<A: Rounds> Clone for World<'_, A> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Rounds> Copy for World<'_, A> {}

impl<A: Rounds> World<'_, A> {
    /// Pushes to an actor and wakes it. It loads before an atomic maximum or bit set, since most would change nothing.
    #[inline(always)]
    pub fn push(&self, index: u32, code: u64) {
        let word = self.pushes.word(index);
        if A::Push::ADDS && code != 0 {
            word.fetch_add(code);
        } else if !A::Push::ADDS && size_of::<A::Push>() != 0 && word.load() < code {
            word.fetch_max(code);
        }
        if !self.woken.has_bit(index) {
            self.woken.set_bit(index);
            self.due.set(index / BLOCK, true);
        }
    }

    #[inline(always)]
    pub fn note_birth(&self, parent: u32, number: u32, state: A) {
        self.newborn.set(parent * A::BIRTHS + number, state);
    }
}

/// A kernel of `A`s, as one task sees it.
pub struct Scene<'a, A: Rounds, H> {
    pub(super) memory: RoundMemory<'a>,
    pub(super) helper: &'a H,
    pub(super) world: World<'a, A>,
    pub(super) parity: u32,
    pub(super) states: Array<'a, A>,
    /// The views that this phase shows, and those that it makes for the next.
    pub(super) views: Array<'a, A::View>,
    pub(super) next_views: Array<'a, A::View>,
    pub(super) totals: Array<'a, A::Total>,
    pushed: Array<'a, u64>,
}

/// The results of one call of a handler.
pub(super) struct Called<A: Rounds> {
    pub view: A::View,
    pub total: A::Total,
    pub fate: Fate,
    pub scatters: bool,
}

impl<'a, A: Rounds, H: Helper> Scene<'a, A, H> {
    /// A `Nearby` space makes its views anew in each phase, so it has one array of them.
    const HAS_ONE_ARRAY: bool = <A::Space as Space<A>>::TYPES.kind.0 == SpaceKind::NEARBY.0;

    /// # Safety
    ///
    /// The kernel's actors are `A`s, and the caller has a task of the stage in `state`.
    #[inline(always)]
    pub(super) unsafe fn new(memory: RoundMemory<'a>, helper: &'a H, state: &RoundState) -> Self {
        let (parity, shape) = (state.parity, memory.shape());
        // SAFETY: the parts were laid out for `A`'s types. Only the end of a round writes the last total.
        // The views are lent only for the stages that call handlers, `gather` or `scatter`, which leave them.
        unsafe {
            let (first, other) = (memory.array(Part::Views), memory.array(Part::OtherViews));
            let (views, next_views) = match parity {
                _ if Self::HAS_ONE_ARRAY => (first, first),
                0 => (first, other),
                _ => (other, first),
            };
            let totals = memory.array(Part::Totals);
            let shown = if super::Stage::of(state.stage).reads_views() { shape.slots } else { 0 };
            let world = World {
                views: views.slice(0..shown),
                settings: memory.array(Part::Settings).lend(0),
                last_total: totals.lend(0),
                number: state.number,
                phase: state.phase,
                seed: shape.seed,
                pushes: memory.pushes(parity ^ 1),
                woken: memory.woken(parity ^ 1),
                due: memory.due(parity ^ 1),
                newborn: memory.array(Part::Newborn),
            };
            let (states, pushed) = (memory.states(), memory.pushes(parity));
            Self { memory, helper, world, parity, states, views, next_views, totals, pushed }
        }
    }

    /// Takes what was pushed to an actor for this phase.
    #[inline(always)]
    pub(super) fn take_pushed(&self, index: u32) -> A::Push {
        let code = if size_of::<A::Push>() == 0 { 0 } else { self.pushed.get(index) };
        if code != 0 {
            self.pushed.set(index, 0);
        }
        A::Push::decode(code)
    }

    /// Runs one actor's handler, and deals with its fault, its births and its death.
    #[inline(always)]
    pub(super) fn call(
        &self,
        (index, state): (u32, &mut A),
        place: <A::Space as Space<A>>::Place<'a>,
        pushed: A::Push,
        tally: &mut Tally,
    ) -> Called<A> {
        let mut round = Round {
            world: self.world,
            index,
            place,
            pushed,
            total: A::Total::IDENTITY,
            draws: 0.into(),
            births: 0,
            fate: Fate::Awake,
            has_woken: false,
            scatters: false,
        };
        arch::mark_message::<A, InRound>();
        let (result, mut view) = self.helper.blame(
            index,
            #[inline(always)]
            || (state.round(&mut round), state.view()),
        );
        let memory = self.memory;
        if let Err(fault) = result {
            core::hint::cold_path();
            memory.fail(Failure::new(index, Failure::FAULT, fault.code()));
        }
        if A::BIRTHS != 0 && round.births != 0 {
            memory.numbers(Part::Litters).set(index, round.births);
            tally.news |= Tally::BIRTHS;
        }
        if round.fate == Fate::Dead {
            memory.generations().store(index, memory.generations().load(index) | 1);
            memory.numbers(Part::Alive).clear_bit(index);
            (view, tally.deaths) = (zeroed(), tally.deaths + 1);
        }
        tally.note(Tally::DUE, round.has_woken);
        Called { view, total: round.total, fate: round.fate, scatters: round.scatters }
    }

    /// Every lane calls this at the end of a block.
    #[inline(always)]
    pub(super) fn set_total(&self, block: u32, columns: Columns<A::Total>) {
        let total = self.helper.blame(
            Failure::NOBODY,
            #[inline(always)]
            || columns.finish(),
        );
        if arch::is_leader() {
            self.totals.set(2 + block, total);
        }
    }
}

impl<A: Rounds, H> core::fmt::Debug for Scene<'_, A, H> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Scene").finish_non_exhaustive()
    }
}

//! What a task works on, and one call of one handler.

use super::contests::Bids;
use super::lanes::inlined;
use super::pool::Mail;
use super::tally::{News, Tally};
use crate::raw::arch::{self, LANES};
use crate::raw::rounds::{
    Array, BLOCK, Failure, Part, RoundMemory, RoundState, SpaceKind, Stage, row_after,
};
use crate::raw::{Stamp, zeroed};
use crate::rounds::types::LetterOf;
use crate::rounds::{Code, Combine, Push, Round, Rounds, Space};

/// An executor, as it helps with one kernel's rounds.
pub trait Helper {
    fn wall(&self) -> Stamp;

    /// Runs the application's code for the actor at `index`, so that a panic in it is reported as that actor's.
    fn blame<T>(&self, index: u32, work: impl FnOnce() -> T) -> T;

    /// Like `blame`. The caller's last `blame` must have been for the same actor, so a GPU need not note it again.
    #[inline(always)]
    fn blame_again<T>(&self, index: u32, work: impl FnOnce() -> T) -> T {
        self.blame(index, work)
    }

    /// Whether the helpers are to give the actors back to their worker after this round, even if the worker has not
    /// asked.
    #[inline(always)]
    fn is_recalled(&self) -> bool {
        false
    }
}

/// Stands in for the message type in the simulator's counts, since a round's handler has no message.
#[crate::data(name = "round")]
struct InRound;

/// What a handler has asked for, for after it has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks(pub u8);

impl Marks {
    /// The actor goes to sleep or dies.
    pub const RETIRES: u8 = 1;
    /// The actor sleeps until the next round.
    pub const RESTS: u8 = 2;
    pub const SCATTERS: u8 = 4;
    pub const DIES: u8 = 8;

    #[inline(always)]
    pub fn set(&mut self, bits: u8) {
        self.0 |= bits;
    }

    #[inline(always)]
    pub fn has(self, bits: u8) -> bool {
        self.0 & bits != 0
    }
}

/// What was pushed to an actor for this phase, and the results of its contests.
pub(crate) struct Inputs<A: Rounds> {
    pub pushed: A::Push,
    /// The actor's elements of `Wanted` and `Claimants`.
    pub won: u32,
    pub claimant: u32,
    pub letter: LetterOf<A>,
}

impl<A: Rounds> Inputs<A> {
    pub const NONE: Self =
        Self { pushed: A::Push::IDENTITY, won: 0, claimant: 0, letter: zeroed() };
}

pub(super) const fn is_in<A: Rounds>(kind: SpaceKind) -> bool {
    <A::Space as Space<A>>::TYPES.kind.0 == kind.0
}

/// Whether `RUN` keeps a flag for each block, to skip the blocks in which no actor is due. A warp needs none, since it
/// has only one word of bits to look at.
pub(super) const fn skips_blocks<A: Rounds>() -> bool {
    LANES == 1 && !is_in::<A>(SpaceKind::NEARBY) && !A::Push::HAS_LETTERS
}

/// All that a round's handler can reach, apart from its neighbours. Some fields are copies, so that a vectorized loop can
/// keep them in registers.
pub(crate) struct World<'a, A: Rounds> {
    pub memory: RoundMemory<'a>,
    pub state: &'a RoundState,
    pub bids: &'a Bids,
    pub views: &'a [A::View],
    pub settings: &'a A::Settings,
    pub last_total: &'a A::Total,
    pub number: u64,
    pub now: u64,
    pub phase: u32,
    pub step: u32,
    pub seed: u64,
}

impl<A: Rounds> Clone for World<'_, A> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Rounds> Copy for World<'_, A> {}

impl<'a, A: Rounds> World<'a, A> {
    /// The row of the ring of pushes for the phase that comes `delay` phases from now. A delay beyond the ring gives its
    /// farthest row.
    #[inline(always)]
    pub fn row(&self, delay: u32) -> u32 {
        let rows = self.memory.shape().rows;
        row_after(self.state.row, if delay == 1 { 1 } else { delay.min(rows - 1) }, rows)
    }

    /// The words that encode what has been pushed to an actor, for the phase that comes `delay` phases from now.
    #[inline(always)]
    pub fn codes(&self, delay: u32, index: u32) -> Array<'a, u64> {
        let row = if delay == 0 { self.state.row } else { self.row(delay) };
        // SAFETY: the kernel's actors are `A`s, and the row is one of the ring's.
        unsafe { self.memory.codes(row, index, A::Push::WORDS) }
    }

    /// Has an actor run in the phase of this row.
    #[inline(always)]
    pub fn wake(&self, row: u32, index: u32) {
        let woken = self.memory.woken(row);
        // Most bits are set already, and a load is cheaper than an atomic operation.
        if !woken.has_bit(index) {
            woken.set_bit(index);
            self.flag_block(row, index);
        }
    }

    #[inline(always)]
    pub fn flag_block(&self, row: u32, index: u32) {
        if const { skips_blocks::<A>() } {
            self.memory.due(row).set_flag(index / BLOCK, true);
        }
    }

    /// Pushes to an actor and wakes it.
    ///
    /// A code other than 0 is enough to wake the receiver of a delayed push. So that sets a bit only if it may leave
    /// all codes at 0, and else takes one atomic operation for each number.
    #[inline(always)]
    #[track_caller]
    pub fn push(&self, index: u32, value: A::Push, delay: u32, news: &mut News) {
        let is_possible = delay == 1 || (1..self.memory.shape().rows).contains(&delay);
        assert!(is_possible, "a push's delay must be from 1 to `RoundOptions::max_delay`");
        let (codes, row) = (self.codes(delay, index), self.row(delay));
        let (mut number, mut shows, mut cancels) = (0, false, false);
        value.encode(&mut inlined(
            #[inline(always)]
            |code| {
                let word = codes.word(number);
                match code {
                    Code::Add(0) | Code::Max(0) => {}
                    Code::Add(code) => {
                        (shows, cancels) =
                            (true, cancels | (word.fetch_add(code) == code.wrapping_neg()));
                    }
                    Code::Max(code) => {
                        shows = true;
                        if word.load() < code {
                            word.fetch_max(code);
                        }
                    }
                }
                number += 1;
            },
        ));
        if delay == 1 || !shows || cancels {
            self.wake(row, index);
        } else {
            self.flag_block(row, index);
        }
        match delay {
            1 => news.set(News::DUE),
            _ => self.memory.numbers(Part::IsPending).set_flag(row, true),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub fn note_birth(&self, parent: u32, state: A) {
        let litters = self.memory.numbers(Part::Litters);
        let number = if A::BIRTHS == 0 { 0 } else { litters.get(parent) };
        assert!(number < A::BIRTHS, "the handler has used up its `BIRTHS`");
        litters.set(parent, number + 1);
        // SAFETY: the part was laid out for `A`s.
        unsafe { self.memory.array(Part::Newborn) }.set(parent * A::BIRTHS + number, state);
    }
}

/// The arrays of a kernel of `A`s, with their types, for the use of one task.
pub struct Scene<'a, A: Rounds, H> {
    pub(super) memory: RoundMemory<'a>,
    pub(super) helper: &'a H,
    pub(super) world: World<'a, A>,
    pub(super) states: Array<'a, A>,
    /// The views that this phase shows, and those that it makes for the next.
    pub(super) views: Array<'a, A::View>,
    pub(super) next_views: Array<'a, A::View>,
    pub(super) awake: Array<'a, u32>,
    pub(super) stale: Array<'a, u32>,
    pub(super) woken: Array<'a, u32>,
    /// Whether actors can be woken by more than the bits of `woken`.
    pub(super) wakes_more: bool,
    /// A grid's width and height.
    pub(super) sides: [u32; 2],
}

/// The results of one call of a handler.
pub(super) struct Called<A: Rounds> {
    pub view: A::View,
    pub total: A::Total,
    pub marks: Marks,
    pub mail: Mail,
}

impl<'a, A: Rounds, H: Helper> Scene<'a, A, H> {
    /// # Safety
    ///
    /// The kernel's actors are `A`s, and the caller has a task of this stage, which is that of `state`.
    #[inline(always)]
    pub(super) unsafe fn new(
        memory: RoundMemory<'a>,
        helper: &'a H,
        state: &'a RoundState,
        (stage, bids): (Stage, &'a Bids),
    ) -> Self {
        let (shape, other) = (memory.shape(), u32::from(!is_in::<A>(SpaceKind::NEARBY)));
        // SAFETY: the parts were laid out for `A`'s types, and only a `Nearby` space has a single row of views. Only
        // the end of a round writes the last total. The views are lent only in stages that leave them as they are.
        unsafe {
            let views = memory.row(Part::Views, state.parity & other);
            let shows = matches!(stage, Stage::GATHER | Stage::RUN | Stage::SCATTER);
            let world = World {
                memory,
                state,
                bids,
                views: core::slice::from_raw_parts(
                    views.at(0),
                    if shows { shape.slots as usize } else { 0 },
                ),
                settings: memory.array(Part::Settings).lend(0),
                last_total: memory.array(Part::Totals).lend(0),
                number: state.number,
                now: state.now,
                phase: state.phase,
                step: state.step,
                seed: shape.seed,
            };
            Self {
                memory,
                helper,
                world,
                states: memory.array(Part::States),
                views,
                next_views: memory.row(Part::Views, !state.parity & other),
                awake: memory.numbers(Part::Awake),
                stale: memory.numbers(Part::Stale),
                woken: memory.woken(state.row),
                wakes_more: state.wakes_resting != 0 || shape.rows > 2,
                sides: shape.sides,
            }
        }
    }

    /// The same scene, in which the compiler knows that the phase is the first, if it is.
    #[inline(always)]
    pub(super) fn in_first_phase(&self) -> Option<Self> {
        (self.world.phase == 0).then_some(Self { world: World { phase: 0, ..self.world }, ..*self })
    }

    /// Takes what has come for an actor for this phase, but for its letters.
    #[inline(always)]
    pub(super) fn take_inputs(&self, index: u32) -> Inputs<A> {
        let mut inputs =
            Inputs { pushed: Self::take_pushed(self.world.codes(0, index)), ..Inputs::NONE };
        if A::CONTESTS {
            let [wanted, claimants] = [Part::Wanted, Part::Claimants].map(
                #[inline(always)]
                |part| self.memory.numbers(part),
            );
            (inputs.won, inputs.claimant) = (wanted.get(index), claimants.get(index));
            if inputs.won | inputs.claimant != 0 {
                wanted.set(index, 0);
                claimants.set(index, 0);
            }
        }
        inputs
    }

    #[inline(always)]
    fn take_pushed(codes: Array<'_, u64>) -> A::Push {
        let mut number = 0;
        A::Push::decode(&mut inlined(
            #[inline(always)]
            || {
                let code = if A::Push::WORDS == 0 { 0 } else { codes.get(number) };
                if code != 0 {
                    codes.set(number, 0);
                }
                number += 1;
                code
            },
        ))
    }

    /// Runs one actor's handler, and deals with its fault and its death. What it adds is combined with `total`.
    #[inline(always)]
    pub(super) fn call(
        &self,
        (index, state): (u32, &mut A),
        place: <A::Space as Space<A>>::Place<'a>,
        (inputs, total, mail): (Inputs<A>, A::Total, Mail),
        tally: &mut Tally,
    ) -> Called<A> {
        let (world, draws, marks, news) = (self.world, 0.into(), Marks(0), News(0));
        let mut round = Round { world, index, place, inputs, total, draws, marks, news, mail };
        arch::mark_message::<A, InRound>();
        let (result, mut view) = self.helper.blame(
            index,
            #[inline(always)]
            || (state.round(&mut round), state.view()),
        );
        let memory = self.memory;
        if let Err(fault) = result {
            core::hint::cold_path();
            memory.control.fail(Failure::new(index, Failure::FAULT, fault.code()));
        }
        if round.marks.has(Marks::DIES) {
            let generations = memory.numbers(Part::Generations);
            generations.store(index, generations.load(index) | 1);
            memory.numbers(Part::Alive).clear_bit(index);
            (view, tally.summary.growth) = (zeroed(), tally.summary.growth - 1);
        }
        tally.news().set(round.news.0);
        Called { view, total: round.total, marks: round.marks, mail: round.mail }
    }
}

impl<A: Rounds, H> core::fmt::Debug for Scene<'_, A, H> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Scene").finish_non_exhaustive()
    }
}

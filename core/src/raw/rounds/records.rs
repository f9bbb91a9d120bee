//! The records in front of a kernel's arrays. Unlike those, they never move.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{RoundMap, RoundShape};
use crate::data;
use crate::raw::{Command, LINE, Site, Stamp};

/// The start of a kernel's memory for rounds.
#[derive(Debug, FromBytes)]
#[repr(C, align(128))]
pub struct RoundHeader {
    /// Atomic words: the [`Signal`]s, and a cursor for each share, on a cache line of its own.
    pub signals: [u64; 2 * LINE / 8],
    pub cursors: [[u64; LINE / 8]; RoundShape::MAX_SHARES as usize],
    /// A copy of `RoundShape::shares`, for helpers that have no task and so may not read the map.
    pub shares: u64,
    pub map: RoundMap,
    pub state: RoundState,
    pub orders: RoundOrders,
    pub panics: [PanicRecord; PanicRecord::COUNT as usize],
    /// The latest rounds.
    pub history: [RoundRecord; RoundRecord::COUNT as usize],
}

/// An atomic word through which a kernel's worker and its helpers work together: see `control.rs`.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// Whose [`Turn`] it is.
    Turn,
    /// 1 if the worker wants the actors back after this round.
    IsWanted,
    /// 1 if a message has been handled since the last round.
    IsTouched,
    /// 1 if a message's handler has woken its actor since the last round.
    IsWoken,
    /// On the GPU, twice the number of stages that have been opened, and 1 more if the blocks are to leave.
    Opened,
    /// On the GPU, 1 once a panic has ended a warp, so that its stage never ends.
    IsBroken,
    /// How many of the stage's tasks are finished. It and those after it are on a second cache line.
    Done = LINE as isize / 8,
    /// How many handlers have run in this stage.
    Ran,
    /// What has happened in this stage, as the bits of `News`.
    News,
    /// By how much the number of living actors has changed in this stage. It wraps.
    Growth,
    /// The time of the first letter that this stage has seen waiting, with its bits flipped.
    Earliest,
    /// How many spare letters this stage has asked the pool for, and below, how many letters it has listed for delivery.
    Taken,
    Listed,
    /// The first [`Failure`], or 0.
    Failure,
    /// How many records of panics have been taken.
    Panics,
    /// When the helpers last showed the host that they are making progress.
    Shown,
}

/// Who has the actors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Worker,
    Helpers,
    /// The helpers wait in the midst of a round, for the host to make more room.
    Growth,
}

/// A part of a phase that ends in a barrier. `rounds/stages/mod.rs` says what each does.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Stage(u32);

impl Stage {
    /// Between rounds.
    pub const NONE: Self = Self(0);
    pub const GROW: Self = Self(1);
    pub(crate) const REFRESH: Self = Self(2);
    pub(crate) const COUNT: Self = Self(3);
    pub(crate) const SCAN: Self = Self(4);
    pub(crate) const PLACE: Self = Self(5);
    pub(crate) const ORDER: Self = Self(6);
    pub(crate) const SURVEY: Self = Self(7);
    pub(crate) const GATHER: Self = Self(8);
    pub(crate) const RUN: Self = Self(9);
    pub(crate) const DELIVER: Self = Self(10);
    pub(crate) const FOLD: Self = Self(11);
    pub(crate) const SCATTER: Self = Self(12);
    pub(crate) const SETTLE: Self = Self(13);
    pub(crate) const COUNT_BIRTHS: Self = Self(14);
    pub(crate) const BEAR: Self = Self(15);
}

/// How many slots make a *span*, which is one item of most stages: a block on a thread, and one slot for each lane on a warp.
pub(crate) const SPAN: u32 = if crate::raw::arch::LANES > 1 { 32 } else { super::BLOCK };

/// Where a run stands. Whoever ends a stage writes it, or the worker while it has the actors.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundState {
    /// How many rounds are complete.
    pub number: u64,
    /// The helpers stop once this many rounds are complete, or at the simulated time below.
    pub(crate) limit: u64,
    pub(crate) until: u64,
    /// This round covers the ticks from `now` up to `end`. Between rounds, all before `now` is over.
    pub now: u64,
    pub(crate) end: u64,
    /// The time of the first letter or delayed push that waits, or `u64::MAX`.
    pub later: u64,
    /// How many handlers have run in this round.
    pub(crate) ran: u64,
    /// How many phases have begun in this runtime.
    pub(crate) phases: u64,
    /// While the helpers have the actors, the wall time at which they got them. Otherwise, until when the worker may keep
    /// them.
    pub(crate) wall: Stamp,
    /// The phase, and how many came before it in this round, repeats included.
    pub(crate) phase: u32,
    pub(crate) step: u32,
    /// The row of `Views` that this phase shows, and the row of the ring that it takes its pushes from.
    pub parity: u32,
    pub row: u32,
    pub stage: Stage,
    /// How many items the stage has. On the GPU a long stage takes several passes, and this one starts at `first`.
    pub(crate) items: u32,
    pub(crate) first: u32,
    /// What has happened in this phase, as the bits of `News`.
    pub(crate) news: u32,
    pub alive: u32,
    /// How many bits `Marked` has.
    pub(crate) marked: u32,
    /// Whether any actor is awake or woken, and whether the last total said to stop.
    pub(crate) is_due: u32,
    pub(crate) is_finished: u32,
    /// Whether any actor sleeps until the next round, and below, whether this stage wakes the actors that slept through
    /// the rest of the last round.
    pub(crate) has_resting: u32,
    pub(crate) wakes_resting: u32,
    /// Whether this `RUN` goes on with what an earlier one of the phase has left unfinished.
    pub(crate) is_resumed: u32,
    /// How many letters are in `Spare`, how many of the pool have ever been used, and how many are in `Posted`.
    pub(crate) spare: u32,
    pub used: u32,
    pub(crate) posted: u32,
    /// In `GROW`: how many slots are wanted, or else how many letters.
    pub wanted: [u32; 2],
}

impl RoundState {
    /// The time of the next round, or `u64::MAX` if nothing is left to do.
    #[inline(always)]
    pub(crate) fn next_time(&self) -> u64 {
        if self.is_due != 0 { self.now } else { self.later.max(self.now) }
    }

    /// Passes over the ticks before `time`, in which nothing happens.
    #[inline(always)]
    pub(crate) fn skip_to(&mut self, time: u64, rows: u32) {
        // A skip that is longer than the ring finds it empty, and then any row will do.
        let ticks = time.saturating_sub(self.now).min(rows.into()) as u32;
        (self.now, self.row) = (self.now.max(time), row_after(self.row, ticks, rows));
    }
}

/// The row of a ring that lies `delay` rows on, which is at most one lap.
#[inline(always)]
pub(crate) fn row_after(row: u32, delay: u32, rows: u32) -> u32 {
    let row = row.wrapping_add(delay);
    if row < rows { row } else { row - rows }
}

/// The worker's own notes: its copy of the host's order, and what it has reported.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundOrders {
    /// The worker's command at the time when it last read the order.
    pub(crate) command: Command,
    /// See `Word::ROUND_ORDER` and the words after it.
    pub(crate) order: u64,
    pub(crate) run: u64,
    pub(crate) limit: u64,
    pub(crate) after: u64,
    pub(crate) until: u64,
    pub(crate) reports_each: u64,
    /// The number of the last order for which the worker has sent a `REST` report.
    pub(crate) rested: u64,
    /// How many rounds it has reported.
    pub reported: u64,
}

/// What one round came to. It is also the payload of a `ROUND` report.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundRecord {
    /// How many rounds are complete with this one.
    pub number: u64,
    /// The first tick after it.
    pub time: u64,
    pub ran: u64,
    pub alive: u32,
    pub is_asleep: u16,
    pub is_finished: u16,
    /// The total's canonical bytes.
    pub total: [u64; RoundRecord::MAX_TOTAL / 8],
}

impl RoundRecord {
    pub const MAX_TOTAL: usize = 128;
    /// How many records the history holds. If the host wants them all, the helpers hand the actors back this often.
    pub const COUNT: u32 = 256;
}

/// The content of a `REST` report: why no further round will start under an order.
#[derive(Clone, Copy, Debug)]
pub struct Rest {
    pub order: u64,
    /// Whether all actors sleep with nothing on its way to them, and below, whether nothing more happens before the run's
    /// end time.
    pub is_asleep: bool,
    pub is_idle: bool,
    /// The simulated time, unless a round has failed.
    pub now: Result<u64, Failure>,
}

impl Rest {
    #[inline(always)]
    pub(crate) fn details(self) -> [u64; 2] {
        let flags = u64::from(self.is_asleep) | u64::from(self.is_idle) << 1;
        let first = self.order << 3 | u64::from(self.now.is_err()) << 2 | flags;
        [first, self.now.unwrap_or_else(|failure| failure.0)]
    }

    pub fn from_details([first, second]: [u64; 2]) -> Self {
        let now = if first & 4 == 0 { Ok(second) } else { Err(Failure(second)) };
        Self { order: first >> 3, is_asleep: first & 1 != 0, is_idle: first & 2 != 0, now }
    }
}

/// Why a round failed. A lower index gives a greater number, so an atomic maximum keeps the lowest actor's failure.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Failure(pub u64);

impl Failure {
    pub const FAULT: u32 = 1;
    pub const PANIC: u32 = 2;
    pub const NO_ROOM: u32 = 3;
    /// In place of an index, for a panic while totals were combined, or a lack of room for letters.
    pub const NOBODY: u32 = (1 << 30) - 1;

    #[inline(always)]
    pub const fn new(index: u32, kind: u32, code: u32) -> Self {
        Self((((!index & Self::NOBODY) << 2 | kind) as u64) << 32 | code as u64)
    }

    #[inline(always)]
    pub const fn index(self) -> u32 {
        !(self.0 >> 34) as u32 & Self::NOBODY
    }

    pub const fn kind(self) -> u32 {
        (self.0 >> 32) as u32 & 3
    }

    pub const fn code(self) -> u32 {
        self.0 as u32
    }
}

/// Where a panic happened.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct PanicRecord {
    pub(crate) failure: Failure,
    pub(crate) site: Site,
}

impl PanicRecord {
    pub(crate) const COUNT: u32 = 64;
}

//! What a task tells the end of its stage.

use super::lanes::{across_lanes, meet};
use super::pool::Stock;
use crate::raw::arch;
use crate::raw::rounds::{RoundControl, Signal};
use crate::rounds::{Push, Rounds};

/// What has happened in a stage or a phase.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct News(pub u32);

impl News {
    /// Some actor is to run in the next phase.
    pub const DUE: u32 = 1;
    /// Some actor sleeps until the next round.
    pub const RESTS: u32 = 2;
    pub const BIRTHS: u32 = 4;
    pub const CLAIMS: u32 = 8;
    /// Some piece of a vertex's edges is to scatter.
    pub const SCATTERS: u32 = 16;
    /// Some actor still has letters to handle in this round, perhaps because the pool had no spare ones for what it would
    /// send.
    pub const UNFINISHED: u32 = 32;
    pub const STARVED: u32 = 64;
    /// In a kernel that has letters, some actor is awake.
    pub const AWAKE: u32 = 128;

    #[inline(always)]
    pub fn set(&mut self, bits: u32) {
        self.0 |= bits;
    }

    #[inline(always)]
    pub fn set_if(&mut self, bits: u32, has_happened: bool) {
        self.0 |= if has_happened { bits } else { 0 };
    }

    #[inline(always)]
    pub fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }
}

/// What some lanes have done in a stage. The fields are those of the `Signal`s with the same names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub(super) earliest: u64,
    pub(super) ran: u32,
    pub(super) growth: i32,
    pub(super) news: News,
}

impl Summary {
    /// Adds up what each lane passes. Every lane gets the result.
    #[inline(always)]
    pub fn of_all_lanes<A: Rounds>(mut self) -> Self {
        meet();
        self.ran = across_lanes(self.ran, u32::wrapping_add);
        self.news = News(across_lanes(self.news.0, |a, b| a | b));
        if arch::any(self.growth != 0) {
            self.growth = across_lanes(self.growth, i32::wrapping_add);
        }
        if A::Push::HAS_LETTERS {
            self.earliest = across_lanes(self.earliest, u64::max);
        }
        self
    }

    /// Adds these counts to the stage's `Signal`s. One lane calls this.
    #[inline(always)]
    pub fn publish(self, control: RoundControl<'_>) {
        let (news, signal) = (u64::from(self.news.0), |signal| control.signal(signal));
        signal(Signal::News).update(|old| (old | news != old).then_some(old | news));
        if self.ran != 0 {
            signal(Signal::Ran).fetch_add(self.ran.into());
        }
        if self.growth != 0 {
            signal(Signal::Growth).fetch_add(i64::from(self.growth).cast_unsigned());
        }
        if self.earliest != 0 {
            signal(Signal::Earliest).fetch_max(self.earliest);
        }
    }
}

/// What one lane keeps from one item of a task to the next.
#[derive(Debug, Default)]
pub struct Tally {
    pub(super) summary: Summary,
    pub(super) stock: Stock,
}

impl Tally {
    #[inline(always)]
    pub(super) fn news(&mut self) -> &mut News {
        &mut self.summary.news
    }
}

//! What the lanes of a warp do together, built from the target's few warp operations.

use super::{LANES, ballot, exit, lane, lanes_below, living, shuffle, sync};
use crate::Data;
use crate::raw::canonical_bytes_mut;

/// The mask of every lane.
pub const ALL_LANES: u32 = u32::MAX >> (32 - LANES);

/// Whether this is lane 0, which does what only one lane may.
#[inline(always)]
pub fn is_leader() -> bool {
    lane() == 0
}

/// Whether any lane passes `true`.
#[inline(always)]
pub fn any(vote: bool) -> bool {
    ballot(vote) != 0
}

/// How many lanes pass `true`.
#[inline(always)]
pub fn count(vote: bool) -> u32 {
    ballot(vote).count_ones()
}

/// How many lanes of the mask are below this one.
#[inline(always)]
pub fn rank(lanes: u32) -> u32 {
    (lanes & lanes_below()).count_ones()
}

/// The value that `lane` passes.
#[inline(always)]
pub fn broadcast(value: u64, lane: u32) -> u64 {
    u64::from(shuffle((value >> 32) as u32, lane)) << 32 | u64::from(shuffle(value as u32, lane))
}

/// The leader alone runs `work`. Every lane gets its result, and sees the writes that the leader saw.
#[inline(always)]
pub fn from_leader(work: impl FnOnce() -> u64) -> u64 {
    let value = if is_leader() { work() } else { 0 };
    sync();
    broadcast(value, 0)
}

/// The sum of what the lanes below this one pass, and the sum of all.
#[inline(always)]
pub fn prefix_sum(value: u32) -> (u32, u32) {
    if LANES == 1 {
        return (0, value);
    }
    // One ballot for each bit that any lane has, since most values are 0 or 1.
    let lanes = ballot(value & 1 != 0);
    let (mut below, mut total, mut bit) = (rank(lanes), lanes.count_ones(), 1);
    while any(value >> bit != 0) {
        let lanes = ballot(value >> bit & 1 != 0);
        (below, total) = (below + (rank(lanes) << bit), total + (lanes.count_ones() << bit));
        bit += 1;
    }
    (below, total)
}

/// Whether a handler runs on all lanes of its warp at once, each with its own copy of the locals. Such lanes call these
/// methods in the same order, since they compute the same values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes(bool);

impl Lanes {
    pub const ONE: Self = Self(false);

    #[inline(always)]
    pub const fn new(is_team: bool) -> Self {
        Self(is_team)
    }

    #[inline(always)]
    pub const fn are_many(self) -> bool {
        LANES > 1 && self.0
    }

    /// How many lanes run the handler.
    #[inline(always)]
    pub const fn count(self) -> usize {
        if self.are_many() { LANES as usize } else { 1 }
    }

    /// This lane's number among the lanes that run the handler.
    #[inline(always)]
    pub fn own(self) -> usize {
        if self.are_many() { lane() as usize } else { 0 }
    }

    /// Waits for the other lanes, and sees their writes. If a panic has ended one of them, this lane exits too.
    #[inline(always)]
    pub fn meet(self) {
        if self.are_many() {
            sync();
            // The lane that panicked has asked for a new launch, and the journal says what happened.
            if living() != ALL_LANES {
                exit();
            }
        }
    }

    /// The value that `lane` passes.
    #[inline(always)]
    pub fn fetch<T: Data>(self, mut value: T, lane: usize) -> T {
        if self.are_many() {
            // SAFETY: all of the bytes are replaced by those of one lane's value.
            for chunk in unsafe { canonical_bytes_mut(&mut value) }.chunks_mut(4) {
                let word = chunk.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
                let word = shuffle(word, lane as u32).to_le_bytes();
                chunk.iter_mut().zip(word).for_each(|(to, from)| *to = from);
            }
        }
        value
    }
}

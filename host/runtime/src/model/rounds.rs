//! What the host learns of rounds.

use std::fmt;

use warpring_core::raw::{Failure, RoundRecord};
use warpring_core::{Data, Fault};
use zerocopy::IntoBytes;

use super::Location;
use crate::util::decode;

/// How things stood after a round.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RoundReport<T> {
    /// How many rounds were complete. It is 0 before the first.
    pub rounds: u64,
    /// Everything before this simulated [time](warpring_core::rounds::Round::time) had been done.
    pub time: u64,
    /// What the actors [added](warpring_core::rounds::Round::add) in that round.
    pub total: T,
    /// How many times a handler ran in it.
    pub ran: u64,
    /// How many actors were alive.
    pub alive: u32,
    /// Whether no actor was awake or woken, and no letter or push waited. That ends a run.
    pub is_asleep: bool,
    /// Whether the total [said to stop](warpring_core::rounds::Rounds::is_finished), which ends a run too.
    pub is_finished: bool,
}

impl<T: Data> RoundReport<T> {
    pub(crate) fn new(record: &RoundRecord) -> Self {
        Self {
            rounds: record.number,
            time: record.time,
            total: decode(record.total.as_bytes()),
            ran: record.ran,
            alive: record.alive,
            is_asleep: record.is_asleep != 0,
            is_finished: record.is_finished != 0,
        }
    }
}

/// A round failed. Its kernel's actors still answer messages, but it can run no further round.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoundError {
    /// The kernel's name.
    pub kernel: String,
    /// The round's [number](warpring_core::rounds::Round::number), counted from 0.
    pub round: u64,
    /// The index of the actor that failed. If several did, it is one of them, and among faults the lowest index. It is
    /// `None` for a panic in code that concerns the round's total, and for a lack of room for letters.
    pub index: Option<u32>,
    /// What happened.
    pub cause: RoundFailure,
}

/// Why a round failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RoundFailure {
    /// The handler returned a fault.
    Fault(Fault),
    /// The actor's code panicked, at this location if it is known. The actor has stopped.
    Panicked(Option<Location>),
    /// The kernel could not grow, for an actor that this one gave birth to or for more letters.
    NoRoom,
}

impl RoundError {
    pub(crate) fn new(
        kernel: &str,
        round: u64,
        failure: Failure,
        location: Option<Location>,
    ) -> Self {
        let cause = match failure.kind() {
            Failure::FAULT => RoundFailure::Fault(Fault::new(failure.code())),
            Failure::PANIC => RoundFailure::Panicked(location),
            _ => RoundFailure::NoRoom,
        };
        let index = Some(failure.index()).filter(|&index| index != Failure::NOBODY);
        Self { kernel: kernel.into(), round, index, cause }
    }
}

impl fmt::Display for RoundError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "round {} of {:?} failed: ", self.round, self.kernel)?;
        match self.index {
            Some(index) => write!(f, "actor {index} ")?,
            None if self.cause == RoundFailure::NoRoom => {
                return f.write_str(
                    "there is no memory for more letters (raise `RuntimeBuilder::memory_budget`)",
                );
            }
            None => f.write_str("the code of its total ")?,
        }
        match &self.cause {
            RoundFailure::Fault(fault) => write!(f, "returned {fault}"),
            RoundFailure::Panicked(None) => f.write_str("panicked"),
            RoundFailure::Panicked(Some(Location { file, line })) => {
                write!(f, "panicked at {file}:{line}")
            }
            RoundFailure::NoRoom => f.write_str(
                "gave birth, and there is no empty slot: a grid cannot grow, and any other space needs memory \
                 (raise `RuntimeBuilder::memory_budget`)",
            ),
        }
    }
}

impl std::error::Error for RoundError {}

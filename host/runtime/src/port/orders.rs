//! The host's orders about a kernel's rounds. Such a kernel has one worker.

#[cfg(feature = "cuda")]
use warpring_core::raw::{Command, Mode, Turn};
use warpring_core::raw::{Stamp, Word};

use super::Ports;

/// The host's order that says how far the rounds are to go.
#[derive(Clone, Copy, Default)]
pub(crate) struct Order {
    /// The order's number, which grows with each order.
    pub number: u64,
    /// The run's number. When it changes, the worker forgets that `Rounds::is_finished` ended the previous run.
    pub run: u64,
    /// No round starts once `limit` rounds are complete, nor before `after` messages from the host are handled.
    pub limit: u64,
    pub after: u64,
    /// No round starts at this simulated time or later.
    pub until: u64,
    pub reports_each: bool,
}

impl Ports {
    /// Writes an order, which the worker reads with its next command. Only one thread may call this at a time.
    pub fn order_rounds(&self, Order { number, run, limit, after, until, reports_each }: Order) {
        // `take_order` reads `limit` and `number` first. They are stored last, so it never sees a new limit
        // with the other words of an older order.
        for (word, value) in [
            (Word::ROUND_RUN, run),
            (Word::ROUND_AFTER, after),
            (Word::ROUND_UNTIL, until),
            (Word::ROUND_EACH, reports_each.into()),
            (Word::ROUND_LIMIT, limit),
            (Word::ROUND_ORDER, number),
        ] {
            self.port(0).shared().word(word).store(value);
        }
    }

    /// Notes that the worker starts no further round under this order.
    pub fn note_rest(&self, order: u64) {
        self.port(0).shared().word(Word::ROUND_RESTED).store(order);
    }

    /// Whether the worker starts no further round under the latest order. Always true for a kernel without rounds.
    pub fn is_at_rest(&self) -> bool {
        self.port(0).read(Word::ROUND_RESTED) == self.port(0).read(Word::ROUND_ORDER)
    }

    /// How many messages the host has sent to the worker.
    pub fn sent(&self) -> u64 {
        self.port(0).read(Word::HEAD)
    }

    /// A number that grows while rounds get on.
    pub fn round_progress(&self) -> u64 {
        Stamp(self.port(0).read(Word::ROUND_BEAT)).micros() / 1000
    }
}

#[cfg(feature = "cuda")]
impl Ports {
    /// Whether the worker has lent the kernel's actors to the helpers, in the midst of a run.
    pub fn is_in_rounds(&self) -> bool {
        self.port(0).read(Word::ROUND_TURN) != Turn::Worker as u64 && self.check().is_ok()
    }

    pub fn awaits_growth(&self) -> bool {
        self.port(0).read(Word::ROUND_TURN) == Turn::Growth as u64
    }

    /// Hands the actors back to the helpers after an attempt to grow the kernel. No launch may be running.
    pub fn end_growth(&self) {
        self.port(0).shared().word(Word::ROUND_TURN).store(Turn::Helpers as u64);
    }

    /// Whether a run goes on, or the worker has yet to answer an order. The worker answers an order to stop
    /// (a limit of 0) even while it is paused.
    pub(super) fn has_rounds_to_run(&self) -> bool {
        let command = Command(self.port(0).read(Word::COMMAND));
        let can_come_to_rest = || {
            command.mode() == Mode::Run
                || !command.freezes() && self.port(0).read(Word::ROUND_LIMIT) == 0
        };
        self.is_in_rounds() || !self.is_at_rest() && !command.seals() && can_come_to_rest()
    }
}

//! The host's orders about a kernel's rounds. Such a kernel has one worker.

use warpring_core::raw::{Stamp, Word};

use super::Ports;

/// Up to where the rounds are to go.
#[derive(Clone, Copy, Default)]
pub(crate) struct Order {
    /// It grows with each order.
    pub number: u64,
    /// The run's number. When it changes, the worker forgets that a total had finished the previous run.
    pub run: u64,
    /// No round starts once this many are complete, nor before this many messages from the host are handled.
    pub limit: u64,
    pub after: u64,
}

impl Ports {
    /// The worker reads the order with its next command. The caller keeps other threads away.
    pub fn order_rounds(&self, Order { number, run, limit, after }: Order) {
        // `take_order` reads these in reverse, so it never sees a new limit with an older `run` or `after`.
        let words = [Word::ROUND_RUN, Word::ROUND_AFTER, Word::ROUND_LIMIT, Word::ROUND_ORDER];
        for (word, value) in words.into_iter().zip([run, after, limit, number]) {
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

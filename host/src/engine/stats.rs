//! A kernel's accounts.

use warpring_core::raw::{Outcome, Word};

use super::KernelCore;

/// What became of the messages that a kernel accepted:
/// `accepted = handled + dead() + queued`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Messages that were put into its mailboxes, and its own `undeliverable` ones. One from a handler
    /// counts once its worker has seen it.
    pub accepted: u64,
    /// Messages whose handler returned `Ok`.
    pub handled: u64,
    /// Messages that are waiting or being handled.
    pub queued: u64,
    /// Dead letters whose handler returned a fault.
    pub faulted: u64,
    /// Dead letters whose handler panicked.
    pub panicked: u64,
    /// Dead letters for an actor that had stopped.
    pub stopped: u64,
    /// Dead letters that were queued when the kernel was terminated.
    pub terminated: u64,
    /// Dead letters that its handlers sent and no mailbox took: the address was forged, its kernel had
    /// ended, or this kernel was terminated while they waited for room.
    pub undeliverable: u64,
    /// Dead letters that were queued when the device was lost, or the runtime gave up on a handler.
    pub lost: u64,
}

impl Stats {
    /// How many dead letters there are, for any reason.
    pub fn dead(&self) -> u64 {
        self.faulted
            + self.panicked
            + self.stopped
            + self.terminated
            + self.undeliverable
            + self.lost
    }
}

impl KernelCore {
    pub fn stats(&self) -> Stats {
        let sum = |word| self.ports.iter().map(|port| port.read(word)).sum::<u64>();
        let mut stats = Stats {
            handled: sum(Word::count(Outcome::HANDLED)),
            faulted: sum(Word::count(Outcome::FAULTED)),
            panicked: sum(Word::count(Outcome::PANICKED)),
            stopped: sum(Word::count(Outcome::STOPPED)),
            terminated: sum(Word::count(Outcome::TERMINATED)),
            undeliverable: sum(Word::count(Outcome::UNDELIVERABLE)),
            ..Stats::default()
        };
        // Read last, so that it includes every message counted above.
        let ended = stats.handled + stats.dead();
        stats.accepted = (sum(Word::HEAD) + sum(Word::ARRIVED) + stats.undeliverable).max(ended);
        match self.abandoned.get() {
            None => stats.queued = stats.accepted - ended,
            Some(_) => stats.lost = stats.accepted - ended,
        }
        stats
    }
}

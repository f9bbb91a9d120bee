//! What the host can tell from a worker's counters.
//!
//! A worker shows that an entry exists before it shows that the message which made it is over, and
//! before the entry can reach anyone. So whoever reads the ends first, and the starts afterwards,
//! never finds too few things under way.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use warpring_core::raw::Word;

use super::Port;

impl Port {
    fn sum(&self, words: &[Word]) -> u64 {
        words.iter().map(|&word| self.read(word)).sum()
    }

    /// How many messages and reports have begun here. In a quiet runtime they add up to `ends`.
    pub(super) fn starts(&self) -> u64 {
        self.sum(&[Word::HEAD, Word::STAGED])
    }

    pub(super) fn ends(&self) -> u64 {
        self.sum(&[Word::TAIL, Word::INBOX_TAIL, Word::REPORT_TAIL])
    }

    /// Whether the post office has something to do here.
    #[inline]
    pub(super) fn has_post(&self) -> bool {
        self.read(Word::REPORT_HEAD) != self.read(Word::REPORT_TAIL)
            || self.sum(&[Word::LOG_HEAD, Word::LOGS_DROPPED])
                != self.sum(&[Word::LOG_TAIL, Word::DROPS_SEEN])
            || self.has_backlog.load(Relaxed)
    }

    /// Whether every message from the host has been taken.
    pub(super) fn has_no_mail(&self) -> bool {
        // Pairs with the store that clears the flag, after the last of the backlog was published.
        !self.has_backlog.load(Acquire) && self.read(Word::TAIL) == self.read(Word::HEAD)
    }

    /// Whether the worker knows of nothing to do. There may be news in its inbox.
    pub(super) fn seems_quiet(&self) -> bool {
        self.has_no_mail()
            && self.read(Word::INBOX_TAIL) == self.read(Word::ARRIVED)
            && self.sum(&[Word::DELIVERED, Word::REPORT_TAIL]) == self.read(Word::STAGED)
    }

    /// Whether a closed port's worker will never have anything to do.
    pub(super) fn is_spent(&self) -> bool {
        self.read(Word::SEALED) != 0 && self.seems_quiet()
    }

    /// The worker's heartbeat, while it is in a handler.
    pub fn running_beat(&self) -> Option<u64> {
        Some(self.read(Word::BEAT)).filter(|beat| beat % 2 == 1)
    }
}

/// No warp can wake the host, or be woken by it, so the CUDA back end watches the counters.
#[cfg(feature = "cuda")]
impl Port {
    /// Whether the host has given the worker something to do.
    pub fn has_work(&self) -> bool {
        use warpring_core::raw::{Command, Mode};

        let command = Command(self.read(Word::COMMAND));
        command.0 != self.read(Word::OBEYED)
            || !command.freezes() && self.read(Word::SERVED) != self.read(Word::REQUESTED)
            || command.seals() && self.read(Word::SEALED) == 0
            || command.mode() != Mode::Hold && self.read(Word::TAIL) != self.read(Word::HEAD)
    }

    /// Whether its handlers have sent anything, or been sent anything by others.
    pub fn has_met_others(&self) -> bool {
        self.sum(&[Word::STAGED, Word::ARRIVED]) != 0
    }

    /// A number that changes with each word that a step publishes.
    pub fn mark(&self) -> u64 {
        self.sum(&[
            Word::TAIL,
            Word::INBOX_TAIL,
            Word::DELIVERED,
            Word::REPORT_HEAD,
            Word::SERVED,
            Word::SEALED,
            Word::OBEYED,
            Word::BEAT,
            Word::LOG_HEAD,
            Word::LOGS_DROPPED,
        ])
    }
}

//! What the host can tell from the workers' counters.
//!
//! A worker counts an outbox entry before it counts the end of the message that made it, and before the entry can reach
//! anyone. So a reader that calls `ends` first, and `starts` afterwards, never finds too little work under way.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use warpring_core::raw::{Condition, Level, Outcome, Word};

use super::{Port, Ports};
use crate::model::{Histogram, Observation, Stats, Tier};

impl Port {
    #[inline(always)]
    pub(super) fn sum(&self, words: &[Word]) -> u64 {
        words.iter().map(|&word| self.read(word)).sum()
    }

    /// How many messages ended with this outcome. The status, the early count and the reply lines each
    /// carry a copy of that count, and the greatest is the latest.
    fn count(&self, outcome: Outcome) -> u64 {
        let early = self
            .read(Word::early_count(outcome))
            .max(self.direct_counts[outcome.counter()].load(Relaxed));
        early.max(self.read(Word::count(outcome)))
    }

    #[inline(always)]
    pub(super) fn condition(&self) -> Condition {
        Condition(self.read(Word::CONDITION))
    }

    pub(super) fn has_no_mail(&self) -> bool {
        // Pairs with the store that clears the flag, after the last of the backlog was published.
        !self.has_backlog.load(Acquire) && self.read(Word::TAIL) == self.read(Word::HEAD)
    }

    fn seems_quiet(&self) -> bool {
        self.has_no_mail()
            && self.read(Word::INBOX_TAIL) == self.read(Word::ARRIVED)
            && self.sum(&[Word::DELIVERED, Word::REPORT_TAIL]) == self.read(Word::STAGED)
    }
}

impl Ports {
    fn total(&self, words: &[Word]) -> u64 {
        self.ports.iter().map(|port| port.sum(words)).sum()
    }

    /// How many messages and reports have begun in this kernel. Over all kernels of a quiet runtime,
    /// `starts` and `ends` have the same sum.
    pub fn starts(&self) -> u64 {
        self.total(&[Word::HEAD, Word::STAGED])
    }

    pub fn ends(&self) -> u64 {
        self.total(&[Word::TAIL, Word::INBOX_TAIL, Word::REPORT_TAIL])
    }

    /// Whether each worker has taken as many messages from its mailbox as its element of `heads` says.
    pub fn has_taken(&self, heads: &[u64]) -> bool {
        self.ports.iter().zip(heads).all(|(port, &head)| port.read(Word::TAIL) >= head)
    }

    /// Whether the workers' counters show no work. An inbox may hold messages that its worker has not seen.
    pub fn seems_quiet(&self) -> bool {
        self.ports.iter().all(Port::seems_quiet)
    }

    /// Whether the workers of a closed kernel will never have anything to do.
    pub fn is_drained(&self) -> bool {
        self.ports.iter().all(|port| port.condition().is_drained() && port.seems_quiet())
    }

    /// While a worker is in a handler, a number that changes when the handler returns. Otherwise `None`.
    pub fn heartbeat(&self, worker: u32) -> Option<u64> {
        let port = self.port(worker);
        let beat = Some(port.read(Word::BEAT)).filter(|beat| beat % 2 == 1)?;
        Some(Outcome::ALL.into_iter().fold(beat, |sum, outcome| sum + port.count(outcome)))
    }

    /// A number that grows as messages end, as rounds get on, and while the executor waits for its device.
    pub fn progress(&self) -> u64 {
        let stats = self.stats();
        stats.handled
            + stats.dead()
            + self.round_progress()
            + self.doorbell(0).executor.delays.load(Relaxed) as u64
    }

    /// How far the host has written the stream, and how far the gateways have taken it.
    #[cfg(feature = "cuda")]
    pub fn stream_position(&self) -> Option<[u64; 2]> {
        self.stream().map(|stream| [stream.head(), stream.tail()])
    }

    pub fn stats(&self) -> Stats {
        let count = |outcome| self.ports.iter().map(|port| port.count(outcome)).sum::<u64>();
        let mut stats = Stats {
            handled: count(Outcome::HANDLED),
            faulted: count(Outcome::FAULTED),
            panicked: count(Outcome::PANICKED),
            stopped: count(Outcome::STOPPED),
            terminated: count(Outcome::TERMINATED),
            undeliverable: count(Outcome::UNDELIVERABLE),
            ..Stats::default()
        };
        // A worker counts an arrival in its inbox only after the step that saw it, so `ended` can be ahead of that count.
        let ended = stats.handled + stats.dead();
        stats.accepted =
            (self.total(&[Word::HEAD, Word::ARRIVED]) + stats.undeliverable).max(ended);
        match self.abandoned.get() {
            None => stats.queued = stats.accepted - ended,
            Some(_) => stats.lost = stats.accepted - ended,
        }
        stats
    }

    pub fn observation(&self) -> Option<Observation> {
        let histogram = |first: u32| {
            Histogram(std::array::from_fn(|bucket| {
                self.total(&[Word::bucket(first + bucket as u32)])
            }))
        };
        let depth = |port: &Port| {
            let taken = port.sum(&[Word::TAIL, Word::INBOX_TAIL]);
            port.sum(&[Word::HEAD, Word::ARRIVED]).saturating_sub(taken)
        };
        (self.spec.options.tier != Tier::Production).then(|| Observation {
            depths: self.ports.iter().map(depth).collect(),
            latency: histogram(0),
            depth: histogram(Level::BUCKETS),
        })
    }
}

/// No warp can wake the host, or be woken by it, so the CUDA back end watches the counters.
#[cfg(feature = "cuda")]
impl Ports {
    /// How many messages a worker has taken from its mailbox.
    pub fn tail(&self, worker: u32) -> u64 {
        self.port(worker).read(Word::TAIL)
    }

    /// Whether the workers or the gateways are known to have something to do.
    pub fn has_work(&self) -> bool {
        self.has_news() || self.has_rounds_to_run()
    }

    /// Whether a command or a message waits.
    pub fn has_news(&self) -> bool {
        use warpring_core::raw::{Command, Mode};

        let has_news = |port: &Port| {
            let (command, obeyed) =
                (Command(port.read(Word::COMMAND)), Command(port.read(Word::OBEYED)));
            let is_queued = || {
                port.read(Word::TAIL) != port.read(Word::HEAD)
                    || port.read(Word::INBOX_TAIL) != port.read(Word::ARRIVED)
            };
            obeyed != if command.freezes() { command.with_request_of(obeyed) } else { command }
                || command.seals() && !port.condition().is_drained()
                || command.mode() != Mode::Hold && is_queued()
        };
        self.stream_position().is_some_and(|[head, tail]| head != tail)
            || self.has_busy_line()
            || self.ports.iter().any(has_news)
    }

    /// Whether the kernel may have work that the host cannot see: its handlers have sent messages, other
    /// handlers have sent to it, or it sweeps for idle actors.
    pub fn has_actor_traffic(&self) -> bool {
        self.spec.kind.expiry().is_some()
            || self.ports.iter().any(|port| port.sum(&[Word::STAGED, Word::ARRIVED]) != 0)
    }
}

//! Whether a kernel's workers wait for memory, and whether that wait is getting anywhere.

use warpring_core::raw::{Limit, Quota, Source, Word};

use super::{Port, Ports};
use crate::model::{Error, Gate};

impl Port {
    /// Which of this worker's sources wait for memory. One that waits for the host's services counts only if their budget
    /// is spent (`are_spent`).
    fn starved(&self, are_spent: bool) -> Source {
        let condition = self.condition();
        condition.starved().with(if are_spent { condition.paused() } else { Source::NONE })
    }
}

impl Ports {
    /// Whether a worker waits for a slot or for overflow pages.
    #[inline(always)]
    pub fn is_starved(&self, worker: u32) -> bool {
        self.port(worker).condition().starved() != Source::NONE
    }

    /// The sources that any worker may not take from for want of memory, and a number that changes whenever
    /// those workers make progress.
    pub fn starvation(&self, are_services_spent: bool) -> (Source, u64) {
        let (mut all, mut progress) = (Source::NONE, 0);
        for port in &self.ports {
            let sources = port.starved(are_services_spent);
            let tails = [(Source::MAILBOX, Word::TAIL), (Source::INBOX, Word::INBOX_TAIL)];
            for (_, tail) in tails.into_iter().filter(|(source, _)| sources.has(*source)) {
                progress += port.read(tail) + 1;
            }
            if port.condition().paused() != Source::NONE {
                progress +=
                    port.sum(&[Quota::Events, Quota::Publications, Quota::Timers].map(Word::freed));
            }
            all = all.with(sources);
        }
        (all, progress)
    }

    /// A number that changes while inboxes that overflow are being worked off.
    pub fn overflow_progress(&self) -> u64 {
        let capacity = u64::from(self.spec.plan.route().capacity);
        let tails =
            self.ports.iter().map(|port| (port.read(Word::INBOX_TAIL), port.read(Word::ARRIVED)));
        tails.filter(|&(tail, arrived)| arrived > tail + capacity).map(|(tail, _)| tail).sum()
    }

    /// The error for a wait that has failed, if the kernel lacks memory.
    pub fn shortage(&self) -> Option<Error> {
        let is_short = self.gate.has(Gate::STUCK)
            || (0..self.workers()).any(|worker| self.is_starved(worker))
            || self.gate.has(Gate::FULL) && self.seems_quiet();
        let is_paused = self.ports.iter().any(|port| port.condition().paused() != Source::NONE);
        let cause = if is_paused { ", as its events, publications or timers pile up" } else { "" };
        let name = &self.spec.name;
        is_short.then(|| {
            Error::Exhausted(format!("kernel {name:?} cannot go on{cause}: {}", Limit::Budget))
        })
    }
}

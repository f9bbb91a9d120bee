//! Sums over all workers of a kernel, with which `quiescence` costs the same however many there are.
//!
//! On the GPU, the status gateway sums the workers' counts, and the host sums its own. On the CPU there are
//! few workers, and a shared sum would slow their senders, so the counts are added up when they are needed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use warpring_core::raw::Total;

use super::Ports;

/// The sums of what the host counts for each worker of a kernel on the GPU.
#[derive(Default)]
pub(super) struct HostTotals {
    /// The messages sent. It changes under the channel's lock, before they can reach their workers.
    sent: AtomicU64,
    /// The reports that have been dealt with.
    reports: AtomicU64,
    /// The workers that have a backlog.
    backlogs: AtomicU64,
}

impl HostTotals {
    /// Counts messages as sent. The caller has the channel's lock.
    #[inline]
    pub fn add_sent(&self, count: u64) {
        self.sent.store(self.sent.load(Acquire) + count, Release);
    }

    pub fn add_reports(&self, count: u64) {
        self.reports.fetch_add(count, Release);
    }

    /// Counts a worker whose backlog has just begun or ended.
    pub fn note_backlog(&self, has_begun: bool) {
        self.backlogs.fetch_add(if has_begun { 1 } else { u64::MAX }, Release);
    }
}

/// On the GPU, `summed_ends` may lag behind the workers' statuses, and nobody is woken when it catches up.
/// So it suits a caller that polls until it matches `summed_starts`.
impl Ports {
    fn gateway_total(&self, total: Total) -> u64 {
        self.port(0).shared().total(total).load()
    }

    /// Like [`starts`](Self::starts).
    pub fn summed_starts(&self) -> u64 {
        match &self.totals {
            Some(totals) => totals.sent.load(Acquire) + self.gateway_total(Total::Staged),
            None => self.starts(),
        }
    }

    /// Like [`ends`](Self::ends).
    pub fn summed_ends(&self) -> u64 {
        let Some(totals) = &self.totals else {
            return self.ends();
        };
        let taken = self.gateway_total(Total::MailboxTail) + self.gateway_total(Total::InboxTail);
        taken + totals.reports.load(Acquire)
    }

    /// Whether every message from the host has been taken.
    pub fn has_no_mail(&self) -> bool {
        match &self.totals {
            Some(totals) => {
                !self.has_backlog()
                    && self.gateway_total(Total::MailboxTail) == totals.sent.load(Acquire)
            }
            None => self.ports.iter().all(super::Port::has_no_mail),
        }
    }

    pub fn has_backlog(&self) -> bool {
        match &self.totals {
            Some(totals) => totals.backlogs.load(Acquire) != 0,
            None => self.ports.iter().any(|port| port.has_backlog.load(Acquire)),
        }
    }
}

//! One worker's addresses and sizes.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Entry, Level, Parts, Plan, Quota, Route};
use crate::data;

/// Where one worker's memory is, as its executor or the host sees it. `Plan::map` makes one.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct WorkerMap {
    pub route: Route,
    /// The addresses of the command that the worker polls, and of the status that it publishes. On the GPU these are
    /// copies in the shard, which gateways keep in step with the host's in `words`.
    pub(crate) command: u64,
    pub(crate) status: u64,
    pub(crate) mailbox: u64,
    /// One less than the number of slots in the mailbox's ring, a power of two.
    pub(crate) mailbox_mask: u32,
    pub(crate) mailbox_slot_size: u32,

    // In the shared region.
    pub(crate) words: u64,
    pub(crate) cells: u64,
    /// The kernel's reply lines, if it has a stream.
    pub(crate) reply_lines: u64,
    /// The host's copy of the kernel's `Total`s, if it has a stream.
    pub(crate) published_totals: u64,
    pub(crate) request: u64,
    pub(crate) reports: u64,
    pub(crate) lines: u64,
    pub(crate) records: u64,

    // In the private region.
    pub(crate) shard: u64,
    pub state: u64,
    /// If the kernel has a stream: the worker's doors, its drafts of direct replies, and the table of the addresses of
    /// the parcels' cells.
    pub(crate) doors: u64,
    /// The status gateway's own copy of the kernel's `Total`s.
    pub(crate) totals: u64,
    pub(crate) journals: u64,
    pub(crate) notes: u64,
    pub(crate) spill: u64,
    /// The kernel's `Expiry`, if its actors expire.
    pub expiry: u64,
    pub sites: u64,
    pub(crate) entries: u64,
    pub(crate) postings: u64,
    pub(crate) histograms: u64,
    /// The kernel's `RoundHeader`, or 0 unless it moves in rounds.
    pub rounds: u64,
    /// The runtime's `PageBudget`.
    pub page_budget: u64,

    /// The actor type's position in its program.
    pub actor_type: u32,
    /// This worker has the actors whose index is `number` modulo the number of workers.
    pub number: u32,
    /// How many actors the shard has room for, or can grow to.
    pub slots: u32,
    pub level: Level,
    pub entry_size: u32,
    pub(crate) entry_count: u32,
    pub(crate) cell_size: u32,
    /// How many 8-byte values a direct `ask` has in a door, and its reply on a reply line. 0 if the worker has no
    /// doors.
    pub(crate) door_length: u32,
    pub(crate) reply_length: u32,
    pub(crate) reserved: [u32; 3],
    /// How many entries the ring of reports has, a power of two.
    pub(crate) report_count: u32,
    /// How many bytes of an actor's state can follow the `Request`.
    pub(crate) request_size: u32,
    /// How many events, publications or timers the host keeps for this worker even when the memory budget is spent.
    pub(crate) quota: u32,
    pub parts: Parts,
    /// The next kernels of a pipeline (`LaunchOptions::feeds`), up to the first zero. Sends to them wait for room.
    pub(crate) feeds: [u32; Plan::MAX_FEEDS],
}

impl WorkerMap {
    /// The map of a worker in rounds that has grown to this many slots, whose arrays now have these addresses.
    pub fn moved(mut self, slots: u32, [states, generations]: [u64; 2]) -> Self {
        self.route.states = states.wrapping_sub(self.shard);
        self.route.generations = generations.wrapping_sub(self.shard);
        Self { slots, ..self }
    }

    #[inline(always)]
    pub(crate) fn feeds_any(&self) -> bool {
        self.feeds[0] != 0
    }

    #[inline(always)]
    pub(crate) fn feeds(&self, kernel: u32) -> bool {
        for &fed in &self.feeds {
            if fed == kernel || fed == 0 {
                return fed != 0;
            }
        }
        false
    }

    #[inline(always)]
    pub fn expires(&self) -> bool {
        self.route.layers.last_used != 0
    }

    /// How many bytes can follow an entry of the outbox.
    #[inline(always)]
    pub fn payload_size(&self) -> u32 {
        self.entry_size.wrapping_sub(size_of::<Entry>() as u32)
    }

    /// How many events, publications or timers may wait on the host. Beyond this, a bounded kernel refuses more, and
    /// any other kernel waits if the memory budget is spent.
    #[inline]
    pub fn limit(&self, quota: Quota) -> u64 {
        u64::from(self.quota) + if quota == Quota::Timers { self.slots.into() } else { 0 }
    }

    /// The most reports that can be on their way to the host at once.
    pub fn reports_in_flight(&self) -> usize {
        self.entry_count as usize + self.report_count as usize
    }
}

//! What a worker remembers from one step to the next.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Command;
use crate::data;
use crate::raw::Stamp;

/// The counts that a worker shows the host. They form three groups: the *starts* of messages, their *ends*, and the
/// *acknowledgements* of the host's commands. Whoever sees a count of one group also sees the groups before it, as they
/// were at that time or later.
///
/// So a reader that goes through all workers' ends, and then all their starts, never finds too few
/// messages under way.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Status {
    // The starts.
    /// How many entries the outbox has had. Each goes on to an inbox or to the host.
    pub staged: u64,
    /// How many messages had each of `Outcome::ALL`.
    pub outcomes: [u64; 6],
    reserved: u64,

    // The ends.
    /// How many messages the worker has taken from the mailbox, and from the inbox.
    pub mailbox_tail: u64,
    pub inbox_tail: u64,
    /// How many messages had come to the inbox when the worker last looked.
    pub arrived: u64,
    /// How many entries have gone to an inbox, and how many into the ring of reports.
    pub delivered: u64,
    pub report_head: u64,
    /// Grows with each step that did something, and is odd while handlers run.
    pub beat: u64,
    /// How many lines its handlers have logged, and how many more found no room.
    pub log_head: u64,
    pub logs_dropped: u64,

    // The acknowledgements.
    pub condition: Condition,
    /// The latest command that took effect.
    pub obeyed: Command,
}

assert_layout!(Status: 144, align 8, staged @ 0, mailbox_tail @ 64, condition @ 128);

impl Status {
    /// The three groups, as ranges of words.
    pub(crate) const STARTS: core::ops::Range<u32> = 0..7;
    pub(crate) const ENDS: core::ops::Range<u32> = 8..16;
    pub(crate) const ACKNOWLEDGEMENTS: core::ops::Range<u32> = 16..18;
}

/// Whether a worker has ended, and which of its sources have a message that it may not take yet.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Condition(pub u64);

impl Condition {
    #[inline]
    pub(crate) const fn new(is_drained: bool, starved: Source, paused: Source) -> Self {
        Self((is_drained as u32 | starved.0 << 1 | paused.0 << 3) as u64)
    }

    /// Whether the inbox is sealed, and empty for good.
    #[inline]
    pub const fn is_drained(self) -> bool {
        self.0 & 1 != 0
    }

    /// The sources that wait for a slot or for overflow pages.
    #[inline]
    pub const fn starved(self) -> Source {
        Source(self.0 as u32 >> 1 & 3)
    }

    /// The sources that are paused because the host holds too many of the worker's events, publications or timers.
    #[inline]
    pub const fn paused(self) -> Source {
        Source(self.0 as u32 >> 3 & 3)
    }
}

/// One of a worker's two queues, or a set of them.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Source(pub(crate) u32);

impl Source {
    pub const NONE: Self = Self(0);
    /// From the host.
    pub const MAILBOX: Self = Self(1);
    /// From handlers.
    pub const INBOX: Self = Self(2);
    pub(crate) const BOTH: Self = Self(3);

    #[inline(always)]
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline(always)]
    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline(always)]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub(crate) const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// A worker's control block. Only its own executor uses it, and zeros are a paused worker.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct WorkerState {
    pub status: Status,
    /// The latest command that the worker has seen from the host.
    pub(crate) command: Command,
    pub clock: Stamp,
    /// 1 while a step needs nothing but a poll: no command, entry, pause or congestion is pending.
    pub(crate) is_routine: u32,
    /// The sources that handlers may take messages from.
    pub(crate) open: Source,
    /// The length of a batch that was begun and not finished, else 0.
    pub(crate) unfinished: u32,
    /// The queue that the latest batch came from.
    pub(crate) source: Source,
    /// How many steps in a row have served the inbox.
    pub(crate) streak: u32,
    /// How many postings the outbox has. No handler runs until there are none.
    pub postings: u32,
    /// The overflow page that holds the inbox's next message, or 0.
    pub(crate) page: u64,
    /// An overflow page at which to start the search for the inbox's oldest page, or 0.
    pub(crate) page_hint: u64,
    /// How many of the mailbox's first messages come from a checkpoint. The inbox waits for them.
    pub restored: u64,
    /// Identifies an overflowing inbox that this worker's messages reach, directly or through other workers, or is 0:
    /// see `step::pressure`.
    pub(crate) congestion: u64,
    /// The mailbox is closed until this time, or until the tail of the inbox in `congestion` has reached `resume_tail`.
    pub(crate) resume_time: Stamp,
    pub(crate) resume_tail: u32,
    /// The sources that wait until the host has caught up with their events, publications or timers.
    pub(crate) paused: Source,
    /// 1 once the inbox takes no more. `status.arrived` is final from then on.
    pub(crate) is_sealed: u32,
    /// What the worker last wrote to `ShardHeader::is_running`.
    pub(crate) is_running: u32,
    /// In a keyed kernel: how many slots the worker has used, and its key table's size less 1, or 0 with no table.
    pub keys_used: u32,
    pub(crate) key_mask: u32,
    /// When the latest sweep for idle actors began, and how many slots it has yet to look at.
    pub(crate) last_sweep: Stamp,
    pub(crate) sweep_left: u32,
    /// 1 if the sweep has had the last step, so the handlers get the next.
    pub(crate) has_swept: u32,
    /// 1 while the outbox has taken pages, and how many entries it has in those.
    pub(crate) has_spill: u32,
    pub(crate) spilled: u32,
    /// The range of the postings that are set aside, all waiting for room in the next kernel of a pipeline
    /// (`LaunchOptions::feeds`). They move to the front of the outbox as it empties. Zeros if there are none.
    pub(crate) deferred: [u32; 2],
    /// The sources whose next message needs a slot that the memory budget has not got.
    pub(crate) slotless: Source,
    /// The sources that are closed because their handlers' sends needed overflow pages beyond the budget.
    /// `flooded_inbox` identifies the inbox that those sends overflowed.
    pub(crate) flooding: Source,
    pub(crate) flooded_inbox: u64,
    /// 1 if the step that put the inbox into `flooding` sent no more messages than it took.
    pub(crate) only_passes_on: u32,
    /// While the worker keeps an undo log: the lanes whose keys had no living actor when the batch began.
    pub(crate) missing_lanes: u32,
    /// How many pages a handler's extra sends wait for, or 0. The source of its message is in `flooding` meanwhile.
    pub(crate) wanted_pages: u32,
    /// 1 if the sources that lack a slot are to try again.
    pub(crate) retries: u32,
    /// How many asks the worker has moved from its doors to its mailbox. The count wraps.
    pub(crate) doors_taken: u32,
    reserved: u32,
}

assert_layout!(WorkerState: 320, align 16, status @ 0, command @ 144);

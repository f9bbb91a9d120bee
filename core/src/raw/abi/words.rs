//! The atomic words through which the host and one worker keep each other informed.

use core::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::plan::LINE;
use super::{Level, Outcome, Quota, Status};
use crate::data;
use crate::raw::RawAddr;

/// An atomic word in a worker's part of the shared region, by its offset. Each comment below starts with who writes the
/// word. No cache line is written by both sides.
#[derive(Clone, Copy, Debug)]
pub struct Word(pub(crate) usize);

macro_rules! status_words {
    ($($name:ident = $field:ident;)*) => {$(
        #[doc = concat!("Worker: [`Status::", stringify!($field), "`].")]
        pub const $name: Self = Self(Self::STATUS.0 + offset_of!(Status, $field));
    )*};
}

impl Word {
    /// Host: its latest [`Command`].
    pub const COMMAND: Self = Self(0);
    /// Host: the number of its latest *order* to run rounds. It writes this after the next five words, which are the
    /// order's content, and before a command.
    pub const ROUND_ORDER: Self = Self(8);
    /// Host: the number of the run, the round before which the run stops, and how many messages from the mailbox must
    /// be handled before it starts.
    pub const ROUND_RUN: Self = Self(16);
    pub const ROUND_LIMIT: Self = Self(24);
    pub const ROUND_AFTER: Self = Self(32);
    /// Host: the simulated time at which the run ends, and whether the host wants a report of each round.
    pub const ROUND_UNTIL: Self = Self(48);
    pub const ROUND_EACH: Self = Self(56);
    /// Host: the latest order under which the worker has said that no further round will start.
    pub const ROUND_RESTED: Self = Self(40);
    /// Helpers: a number that changes while they finish tasks.
    pub const ROUND_BEAT: Self = Self(5 * LINE + 64);
    /// Worker and helpers: who has the actors now, as a `Turn`.
    pub const ROUND_TURN: Self = Self(5 * LINE + 72);
    /// Host: how many messages it has sent to the mailbox.
    pub const HEAD: Self = Self(LINE);
    /// Host: how many reports it has dealt with.
    pub const REPORT_TAIL: Self = Self(2 * LINE);
    /// Host: how many of the Checked tier's records it has checked.
    pub const CHECKED: Self = Self(2 * LINE + 8);
    /// Host: how many log lines it has read, and how many dropped lines it has reported.
    pub const LOG_TAIL: Self = Self(2 * LINE + 16);
    pub const DROPS_SEEN: Self = Self(2 * LINE + 24);

    /// Worker: the first word of its [`Status`].
    pub(crate) const STATUS: Self = Self(3 * LINE);
    status_words! {
        STAGED = staged;
        TAIL = mailbox_tail;
        INBOX_TAIL = inbox_tail;
        ARRIVED = arrived;
        DELIVERED = delivered;
        REPORT_HEAD = report_head;
        BEAT = beat;
        LOG_HEAD = log_head;
        LOGS_DROPPED = logs_dropped;
        CONDITION = condition;
        OBEYED = obeyed;
    }

    /// The size of all of a worker's words.
    pub(crate) const SPAN: usize = 10 * LINE;

    /// Host: how many of the worker's events, publications or timers it is done with.
    #[inline]
    pub const fn freed(quota: Quota) -> Self {
        Self(2 * LINE + 32 + 8 * quota as usize)
    }

    /// Host: how many events, publications or timers may wait on the host before the worker pauses the source that
    /// causes them. 0 means no limit.
    #[inline]
    pub const fn window(quota: Quota) -> Self {
        Self(2 * LINE + 56 + 8 * quota as usize)
    }

    /// Worker: how many messages had `outcome`, as of its last step.
    #[inline]
    pub const fn count(outcome: Outcome) -> Self {
        Self(Self::STATUS.0 + offset_of!(Status, outcomes) + 8 * outcome.counter())
    }

    /// Worker: another copy of `Word::count`, written before a reply so that whoever has the reply finds its message
    /// counted. The greater of the two copies is the newer.
    #[inline]
    pub const fn early_count(outcome: Outcome) -> Self {
        Self(5 * LINE + 8 * outcome.counter())
    }

    /// Worker: a bucket of its histograms of latencies and of queue depths: see `Level::BUCKETS`.
    #[inline]
    pub const fn bucket(number: u32) -> Self {
        Self(6 * LINE + 8 * (number % (2 * Level::BUCKETS)) as usize)
    }
}

/// What a worker does with its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Leaves them queued.
    Hold,
    Run,
    /// Makes them dead letters.
    Discard,
}

/// All that the host wants of a worker, in one word: a mode, some flags and a sequence number. The worker echoes the
/// word in `Status::obeyed` once it has taken effect.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Command(pub u64);

impl Command {
    const SEALS: u64 = 4;
    const FREEZES: u64 = 8;
    /// Flips with each [`Request`].
    const REQUEST: u64 = 16;
    const IS_FULL: u64 = 32;
    const KEEPS_UNDO_LOG: u64 = 64;
    const IS_STUCK: u64 = 128;
    /// The lowest bit of the sequence number.
    const NEXT: u64 = 256;

    pub const fn then(self, mode: Mode, seals: bool, freezes: bool) -> Self {
        let flags = if seals { Self::SEALS } else { 0 } | if freezes { Self::FREEZES } else { 0 };
        Self(((self.0 | (Self::NEXT - 1)) + 1) | mode as u64 | flags)
    }

    /// What the worker is to do with its messages. It is `Hold` while the worker is frozen.
    #[inline]
    pub const fn mode(self) -> Mode {
        match self.0 & (3 | Self::FREEZES) {
            1 => Mode::Run,
            2 => Mode::Discard,
            _ => Mode::Hold,
        }
    }

    /// Whether the inbox is to take no more.
    #[inline]
    pub const fn seals(self) -> bool {
        self.0 & (Self::SEALS | Self::FREEZES) == Self::SEALS
    }

    /// Whether the worker is to hand over its reports, and then write nothing until the next command.
    #[inline]
    pub const fn freezes(self) -> bool {
        self.0 & Self::FREEZES != 0
    }

    /// Says that the host has found no memory for more slots, even after taking back what other kernels do not use.
    pub const fn full(self, is_full: bool) -> Self {
        Self(self.0 | if is_full { Self::IS_FULL } else { 0 })
    }

    #[inline]
    pub const fn is_full(self) -> bool {
        self.0 & Self::IS_FULL != 0
    }

    /// Says that the kernel's inboxes wait for memory that nothing is freeing. Their senders then need not slow down, which
    /// would only put off the error.
    pub const fn stuck(self, is_stuck: bool) -> Self {
        Self(self.0 | if is_stuck { Self::IS_STUCK } else { 0 })
    }

    #[inline]
    pub const fn is_stuck(self) -> bool {
        self.0 & Self::IS_STUCK != 0
    }

    /// Has the worker keep the [undo log](super::UndoHeader). The worker serves no `Request` meanwhile.
    pub const fn with_undo_log(self, keeps: bool) -> Self {
        Self(self.0 | if keeps { Self::KEEPS_UNDO_LOG } else { 0 })
    }

    #[inline(always)]
    pub const fn keeps_undo_log(self) -> bool {
        self.0 & Self::KEEPS_UNDO_LOG != 0
    }

    /// Whether this is `other`, or came after it.
    pub const fn has_reached(self, other: Self) -> bool {
        self.0 / Self::NEXT >= other.0 / Self::NEXT
    }

    /// This command, changed to say that a new `Request` is waiting.
    pub const fn with_new_request(self) -> Self {
        Self(self.0 ^ Self::REQUEST)
    }

    /// This command, with its `REQUEST` bit copied from `other`.
    #[inline]
    pub const fn with_request_of(self, other: Self) -> Self {
        Self(self.0 & !Self::REQUEST | other.0 & Self::REQUEST)
    }

    /// Whether this command announces a `Request` that is still to be served by a worker whose last command was
    /// `obeyed`.
    #[inline]
    pub const fn has_request_after(self, obeyed: Self) -> bool {
        (self.0 ^ obeyed.0) & Self::REQUEST != 0
    }
}

/// The host's request to spawn or stop an actor, which overtakes the mailbox. The worker owns this memory while the
/// command has a request to serve, and otherwise the host does. For a spawn, the actor's state follows it.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Request {
    /// The actor to stop, or zeros to spawn one. The worker writes back the address of the actor that it stopped or
    /// spawned, or zeros if it could not.
    pub actor: RawAddr,
}

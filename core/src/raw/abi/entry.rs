//! What a handler leaves in its worker's outbox, for another worker or for the host.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Flag, Frame, Grant, Outcome, TicketOwner, Verdict};
use crate::data;
use crate::raw::{RawAddr, Stamp};

/// What an entry is. Those from `EVENT` on are *reports*, which go to the host.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Kind(u32);

impl Kind {
    /// Stands for no entry, in a lane that has none.
    pub const NONE: Self = Self(0);
    /// A message to an inbox that overflows when it is full.
    pub const SEND: Self = Self(1);
    /// A message to a bounded inbox, in which room is held for it.
    pub const HELD: Self = Self(2);
    /// A message to the next kernel of a pipeline (`LaunchOptions::feeds`). It waits in the outbox until there is room.
    pub const WAITING: Self = Self(3);
    /// An actor that comes to life if the handler succeeds.
    pub const SPAWN: Self = Self(4);
    pub const EVENT: Self = Self(5);
    pub const PUBLISH: Self = Self(6);
    pub const TIMER: Self = Self(7);
    /// The payload is the `Timer` to cancel.
    pub const CANCEL: Self = Self(8);
    /// The reply to an `ask` that was forwarded.
    pub const REPLY: Self = Self(9);
    /// A dead letter. It also ends an `ask` that was forwarded.
    pub const DEAD: Self = Self(10);
    /// A handler failed. After a panic, the report's payload is a `Site`.
    pub const FAULT: Self = Self(11);
    /// The trace of a message that was sampled for the timeline.
    pub const TRACE: Self = Self(12);
    /// A handler stopped this actor, so its timers and subscriptions end.
    pub const STOPPED: Self = Self(13);
    /// A round is complete. The payload is its `RoundRecord`.
    pub const ROUND: Self = Self(14);
    /// No further round will start under the host's latest order to run rounds. After a panic, the payload is a `Site`.
    pub const REST: Self = Self(15);
    /// The message that an idle actor gets as it expires. It goes through the host and the mailbox, because the inbox
    /// is held up by a message whose actor has no slot yet.
    pub const EXPIRY: Self = Self(16);

    /// Whether this is a message that need not wait for room, and so can draw its inbox ticket now.
    #[inline(always)]
    pub(crate) const fn is_ready(self) -> bool {
        matches!(self, Self::SEND | Self::HELD)
    }

    #[inline(always)]
    pub(crate) const fn is_report(self) -> bool {
        self.0 >= Self::EVENT.0
    }

    /// The quota that an entry of this kind counts against, if any.
    #[inline]
    pub const fn quota(self) -> Option<Quota> {
        match self {
            Self::EVENT => Some(Quota::Events),
            Self::PUBLISH => Some(Quota::Publications),
            Self::TIMER => Some(Quota::Timers),
            _ => None,
        }
    }
}

/// A kind of item that the host holds on a worker's behalf. Each kind is counted, so that it can be limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    Events,
    Publications,
    Timers,
}

/// The front of an entry, in the outbox or in the ring of reports. Its payload follows it.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(align(16))]
pub struct Entry {
    pub kind: Kind,
    /// The payload's length.
    pub length: u32,
    /// The kernel and worker of the actor that the entry is for, or about.
    pub kernel: u32,
    pub worker: u32,
    /// In a report, `actor` is the actor's index in its kernel.
    pub frame: Frame,
    pub home: TicketOwner,
    /// What these hold depends on the kind: use the methods below.
    pub(crate) details: [u64; 2],
}

assert_layout!(Entry: 64, align 16, kind @ 0, kernel @ 8, frame @ 16, home @ 40, details @ 48);

impl Entry {
    /// An entry with no payload yet.
    #[inline(always)]
    pub(crate) const fn new(kind: Kind, actor: RawAddr, stamp: Stamp, flag: Flag) -> Self {
        Self {
            kind,
            length: 0,
            kernel: actor.kernel,
            worker: 0,
            frame: Frame { actor: actor.index, generation: actor.generation, stamp, flag },
            home: TicketOwner { kernel: 0, worker: 0 },
            details: [0; 2],
        }
    }

    /// The actor that a report is for, or about.
    #[inline]
    pub const fn actor(&self) -> RawAddr {
        RawAddr::new(self.kernel, self.frame.actor, self.frame.generation)
    }

    /// The actor that a message or a spawn is for. That actor's index is in `details[0]`.
    #[inline]
    pub const fn receiver(&self) -> RawAddr {
        RawAddr::new(self.kernel, self.details[0] as u32, self.frame.generation)
    }

    /// The dead letter that a message becomes when no inbox takes it.
    #[inline]
    pub(crate) const fn undeliverable(mut self) -> Self {
        (self.kind, self.frame.actor) = (Kind::DEAD, self.receiver().index);
        self.details[0] = Verdict::of(Outcome::UNDELIVERABLE).0;
        self
    }

    /// For a reply, a dead letter or a fault: how the original message ended.
    #[inline]
    pub const fn verdict(&self) -> Verdict {
        Verdict(self.details[0])
    }

    /// The fingerprint of the type of a message, a publication or an undeliverable letter.
    #[inline]
    pub const fn fingerprint(&self) -> u64 {
        self.details[1]
    }

    /// The hash of a publication's topic.
    pub const fn topic(&self) -> u64 {
        self.details[0]
    }

    /// A timer's delay and period, in microseconds. The period is 0 if it fires once.
    pub const fn schedule(&self) -> [u64; 2] {
        self.details
    }

    /// For a dead letter: the generation that the message was sent with. In a message by key, this says where the key
    /// is in the payload: see `Keys::offset`.
    pub const fn sent_generation(&self) -> u32 {
        self.worker
    }

    /// For a timer: its position among the sends of the handler that set it.
    pub const fn serial(&self) -> u16 {
        self.worker as u16
    }

    /// For a `REST` report: why no further round will start, as `Rest::from_details` reads it.
    pub const fn rest(&self) -> [u64; 2] {
        self.details
    }

    /// What supervision did about a fault.
    pub const fn action(&self) -> super::Action {
        super::Action(self.details[1] as u32)
    }

    /// When a sampled message's handler began and ended, in microseconds since the Unix epoch.
    pub const fn span(&self) -> [u64; 2] {
        self.details
    }

    /// Whether a sampled message came through the mailbox.
    pub const fn is_from_host(&self) -> bool {
        self.worker == super::Source::MAILBOX.0
    }
}

/// Tracks one entry until it has left the outbox. Each lane has its own entries, with gaps between them, and the
/// postings list the entries in use in the order of sending.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct Posting {
    /// The entry's number.
    pub entry: u32,
    /// How far the entry has come: one of the constants below. Once its inbox slot is known, this is instead the slot's
    /// `Flag::lap` and the length to copy.
    pub(crate) stage: u32,
    /// The entry's ticket while it waits for an overflow page. Once its inbox slot is known, the address of that slot.
    pub(crate) place: u64,
}

impl Posting {
    pub const LISTED: u32 = 0;
    pub(crate) const GONE: u32 = 1;
    /// The entry's ticket did not fit in the inbox's ring, so its slot is in an overflow page.
    pub(crate) const NEEDS_PAGE: u32 = 2;

    /// Whether the entry is still in the outbox, with no ticket.
    pub const fn is_listed(&self) -> bool {
        self.stage == Self::LISTED
    }

    #[inline(always)]
    pub(crate) const fn has_slot(&self) -> bool {
        self.stage > Self::NEEDS_PAGE
    }
}

/// One lane's progress with its message. Whatever is needed to finish the batch after a panic is also written to
/// memory, where it outlives the lane.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct Journal {
    /// `PANICKED` while the handler runs, because a lane that panics cannot write it.
    pub(crate) verdict: Verdict,
    /// The flags in the upper half, and the number of outbox entries in use in the lower. They are one word since a
    /// processor stalls on a load that spans two recent stores.
    work: u64,
}

assert_layout!(Journal: 16, align 16);

impl Journal {
    /// Some entry is a spawn, or a `Permit` from `Context::reserve`. Those need more work once the handler has ended.
    pub(crate) const NEEDS_SETTLING: u32 = 1;
    /// The actor is to stop.
    pub(crate) const STOPS: u32 = 2;
    /// The handler forwarded the `ask`, so another message now carries its reply ticket.
    pub(crate) const FORWARDED: u32 = 4;
    /// All that follows from the outcome has been done.
    pub(crate) const SETTLED: u32 = 8;
    pub(crate) const LOGGED: u32 = 16;
    /// The handler spawned in a kernel that is running short of slots.
    pub(crate) const GROWS: u32 = 32;
    /// The message is still pending, because the actor of its key stopped during the batch and a new one has to start.
    pub(crate) const NEEDS_ACTOR: u32 = 64;

    #[inline(always)]
    pub(crate) const fn of(outcome: Outcome) -> Self {
        Self::new(Verdict::of(outcome), 0, 0)
    }

    #[inline(always)]
    pub(crate) const fn new(verdict: Verdict, staged: u32, flags: u32) -> Self {
        Self { verdict, work: (flags as u64) << 32 | staged as u64 }
    }

    /// How many entries are in use.
    #[inline(always)]
    pub(crate) const fn staged(&self) -> u32 {
        self.work as u32
    }

    #[inline(always)]
    pub(crate) const fn flags(&self) -> u32 {
        (self.work >> 32) as u32
    }

    /// Replaces the count of entries and the flags, and keeps the verdict.
    #[inline(always)]
    pub(crate) const fn restart(&mut self, staged: u32, flags: u32) {
        self.work = Self::new(self.verdict, staged, flags).work;
    }

    /// Counts more entries, and sets more flags.
    #[inline(always)]
    pub(crate) const fn add(&mut self, entries: u32, flags: u32) {
        self.work = self.work.wrapping_add(entries as u64) | (flags as u64) << 32;
    }

    /// Whether the message has yet to be handled. Then `staged` is how many extra sends it needs.
    #[inline(always)]
    pub(crate) const fn is_pending(&self) -> bool {
        self.verdict.0 == Verdict::of(Outcome::PENDING).0
    }

    /// Whether the handler succeeded, and did nothing but fill entries.
    #[inline(always)]
    pub(crate) const fn is_ordinary(&self) -> bool {
        self.verdict.0 == Verdict::HANDLED.0 && self.flags() == 0
    }

    /// Whether `is_ordinary` holds, and the handler filled at most one entry.
    #[inline(always)]
    pub(crate) const fn is_plain(&self) -> bool {
        (self.verdict.0 == Verdict::HANDLED.0) & (self.work <= 1)
    }
}

/// What a lane has to remember of its message besides the `Journal`, in case its batch is left unfinished.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct LaneNotes {
    /// For a message by key, the position and generation of its actor.
    pub(crate) receiver: [u32; 2],
    pub(crate) grant: Grant,
}

/// Where a handler panicked.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(8))]
pub struct Site {
    /// The line in the source file, or 0 if it is not known.
    pub line: u32,
    length: u32,
    /// The end of the file's path.
    file: [u8; 248],
}

assert_layout!(Site: 256, align 8);

impl Site {
    #[inline]
    pub fn record(&mut self, file: &str, line: u32) {
        let skipped = file.len().saturating_sub(self.file.len());
        for (to, from) in self.file.iter_mut().zip(file.bytes().skip(skipped)) {
            *to = from;
        }
        (self.line, self.length) = (line, (file.len() - skipped) as u32);
    }

    pub fn file(&self) -> &[u8] {
        self.file.get(..self.length as usize).unwrap_or_default()
    }
}

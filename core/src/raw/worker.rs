//! Access to one worker's memory, for its executor and for the host.

use core::ptr::with_exposed_provenance_mut;

use portable_atomic::{AtomicU64, Ordering};

use super::plan::LINE;
use super::{Entry, Frame, Level, Line, Outcome, Quota, RawAddr, Reply, Stamp, Ticket, WorkerMap};
use crate::data;

/// An atomic word in a worker's shared part, by its offset. No line has two writers.
#[derive(Clone, Copy, Debug)]
pub struct Word(usize);

impl Word {
    /// Host: how many messages it has put into the mailbox.
    pub const HEAD: Self = Self(0);

    /// Host: its latest [`Command`].
    pub const COMMAND: Self = Self(LINE);
    /// Host: how many [`Request`]s it has made.
    pub const REQUESTED: Self = Self(LINE + 8);
    /// Host: the executor's address of the kernel's table of buffers, and its number of places.
    pub const BUFFERS: Self = Self(LINE + 16);
    pub const BUFFER_COUNT: Self = Self(LINE + 24);

    /// Worker: how many messages it has taken from the mailbox.
    pub const TAIL: Self = Self(2 * LINE);

    /// Worker: the latest command that took effect.
    pub const OBEYED: Self = Self(3 * LINE);
    /// Worker: how many requests it has served.
    pub const SERVED: Self = Self(3 * LINE + 8);
    /// Worker: how many messages had come to the inbox when it last looked.
    pub const ARRIVED: Self = Self(3 * LINE + 16);
    /// Worker: how many messages it has taken from the inbox.
    pub const INBOX_TAIL: Self = Self(3 * LINE + 24);
    /// Worker: how many entries its outbox has had. Each goes on to an inbox or to the host.
    pub const STAGED: Self = Self(3 * LINE + 32);
    /// Worker: how many of them have gone to an inbox.
    pub const DELIVERED: Self = Self(3 * LINE + 40);
    /// Worker: how many of them have gone into the ring of reports.
    pub const REPORT_HEAD: Self = Self(3 * LINE + 48);
    /// Worker: 1 once the inbox is sealed, and empty for good.
    pub const SEALED: Self = Self(3 * LINE + 56);
    /// Worker: grows with each step that did something, and is odd while handlers run.
    pub const BEAT: Self = Self(3 * LINE + 64);

    /// Host: how many reports it has dealt with.
    pub const REPORT_TAIL: Self = Self(4 * LINE);

    /// Host: how many records it has checked.
    pub const CHECKED: Self = Self(4 * LINE + 32);

    /// Host: how many log lines it has read, and how many dropped ones it has told of.
    pub const LOG_TAIL: Self = Self(4 * LINE + 40);
    pub const DROPS_SEEN: Self = Self(4 * LINE + 48);

    /// Worker: how many lines its handlers have logged, and how many more found no room.
    pub const LOG_HEAD: Self = Self(9 * LINE);
    pub const LOGS_DROPPED: Self = Self(9 * LINE + 8);

    pub(super) const SPAN: usize = 10 * LINE;

    /// Worker: a bucket of its two histograms.
    #[inline]
    pub const fn bucket(number: u32) -> Self {
        Self(5 * LINE + 8 * (number % (2 * Level::BUCKETS)) as usize)
    }

    /// Worker: how many messages had `outcome`.
    #[inline]
    pub const fn count(outcome: Outcome) -> Self {
        Self(Self::BEAT.0 + 8 * (outcome.0 as usize % 8))
    }

    /// Host: how many items of a quota it is done with.
    #[inline]
    pub const fn freed(quota: Quota) -> Self {
        Self(Self::REPORT_TAIL.0 + 8 + 8 * quota as usize)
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

/// A mode, two flags and a sequence number, so that the host can tell when this very command took
/// effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command(pub u64);

impl Command {
    pub const fn then(self, mode: Mode, seals: bool, freezes: bool) -> Self {
        Self(((self.0 | 15) + 1) | mode as u64 | (seals as u64) << 2 | (freezes as u64) << 3)
    }

    /// `Hold` while frozen.
    #[inline]
    pub const fn mode(self) -> Mode {
        match self.0 & 0b1011 {
            1 => Mode::Run,
            2 => Mode::Discard,
            _ => Mode::Hold,
        }
    }

    /// Whether the inbox is to take no more.
    #[inline]
    pub const fn seals(self) -> bool {
        self.0 & 0b1100 == 0b0100
    }

    /// Whether the worker is to hand over its reports, and then write nothing until the next command.
    #[inline]
    pub const fn freezes(self) -> bool {
        self.0 & 0b1000 != 0
    }
}

/// The host's wish to spawn or stop an actor, which overtakes the mailbox. It is the host's while
/// `SERVED` equals `REQUESTED`, and else the worker's. A state to spawn follows it.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The actor to stop, or zeros to spawn. The worker leaves the actor that it stopped or
    /// spawned, or zeros.
    pub actor: RawAddr,
}

/// A map whose shared addresses are known to be valid.
#[derive(Clone, Copy, Debug)]
pub struct Worker<'a>(pub(super) &'a WorkerMap);

/// The address of element `index` of an array.
#[inline]
pub(super) fn element<T>(base: u64, index: u32, size: u32) -> *mut T {
    with_exposed_provenance_mut(base.wrapping_add(u64::from(index) * u64::from(size)) as usize)
}

impl<'a> Worker<'a> {
    /// # Safety
    ///
    /// `map` comes from `Plan::map`. Its shared region is aligned, started as zeros, outlives `'a`,
    /// and is used only through this module.
    #[inline]
    pub unsafe fn new(map: &'a WorkerMap) -> Self {
        Self(map)
    }

    #[inline]
    pub fn word(self, word: Word) -> &'a AtomicU64 {
        // SAFETY: every `Word` is an aligned offset below `SPAN`, and is only accessed atomically.
        unsafe { AtomicU64::from_ptr(element(self.0.words, word.0 as u32, 1)) }
    }

    /// A mailbox slot's frame and payload. The ring's cursors say who may touch them.
    #[inline]
    pub fn slot(self, slot: u32) -> (*mut Frame, *mut u8) {
        let frame = element::<Frame>(self.0.slots, slot, self.0.slot_size);
        (frame, frame.wrapping_add(1).cast())
    }

    /// The request and its state.
    #[inline]
    pub fn request(self) -> (*mut Request, *mut u8) {
        let request = element::<Request>(self.0.request, 0, 0);
        (request, request.wrapping_add(1).cast())
    }

    /// The place of the report that has this number. `REPORT_HEAD` and `REPORT_TAIL` say who may
    /// touch it.
    #[inline]
    pub fn report(self, number: u64) -> *mut Entry {
        element(self.0.reports, number as u32 & (self.0.report_count - 1), self.0.entry_size)
    }

    /// The log line that has this number. `LOG_HEAD` and `LOG_TAIL` say who may touch it.
    #[inline]
    pub fn line(self, number: u64) -> *mut Line {
        element(self.0.lines, number as u32 % Line::COUNT, size_of::<Line>() as u32)
    }

    /// The record of the message that has this number, in the Checked tier. The worker's counts of
    /// messages taken, and `CHECKED`, say who may touch it.
    #[inline]
    pub fn record(self, number: u64) -> *mut u8 {
        let parts = &self.0.parts;
        element(self.0.records, number as u32 & parts.count.wrapping_sub(1), parts.end)
    }

    #[inline]
    fn cell(self, ticket: Ticket) -> *mut Reply {
        element(self.0.cells, ticket.cell(), self.0.cell_size)
    }

    /// Where the reply to `ticket` goes.
    #[inline]
    pub fn reply_payload(self, ticket: Ticket) -> *mut u8 {
        self.cell(ticket).wrapping_add(1).cast()
    }

    /// Writes the reply's timestamp. `complete` follows.
    ///
    /// # Safety
    ///
    /// `ticket` is one of this worker's, and came with a message that has ended in the caller's hands.
    #[inline]
    pub unsafe fn stamp_reply(self, ticket: Ticket, stamp: Stamp) {
        // SAFETY: the ticket gives the cell to the caller until its flag is set.
        unsafe { (*self.cell(ticket)).stamp = stamp };
    }

    /// Gives the cell back to the host.
    ///
    /// # Safety
    ///
    /// As for `stamp_reply`, and a release fence follows the last write to the cell.
    #[inline]
    pub unsafe fn complete(self, ticket: Ticket, outcome: Outcome, code: u32) {
        // SAFETY: the cell exists, and its flag is only accessed atomically.
        let flag = unsafe { AtomicU64::from_ptr(&raw mut (*self.cell(ticket)).flag) };
        flag.store(ticket.flag(outcome, code), Ordering::Relaxed);
    }

    /// The outcome, fault code and timestamp, once the reply is there.
    ///
    /// # Safety
    ///
    /// `ticket` is the latest of one of this worker's cells, and the caller holds it.
    #[inline]
    pub unsafe fn answer(self, ticket: Ticket) -> Option<(Outcome, u32, Stamp)> {
        let cell = self.cell(ticket);
        // SAFETY: the cell exists. Once its flag shows this lap, the worker is done with it: the
        // load pairs with the fence before `complete`.
        unsafe {
            let flag = AtomicU64::from_ptr(&raw mut (*cell).flag).load(Ordering::Acquire);
            let (outcome, code) = ticket.answer(flag)?;
            Some((outcome, code, (*cell).stamp))
        }
    }
}

//! Access to one worker's memory, for its executor and for the host.

use core::ptr::with_exposed_provenance_mut;

use portable_atomic::{AtomicU64, Ordering};

use super::plan::LINE;
use super::{Frame, Outcome, Reply, Stamp, Ticket, WorkerMap};

/// An atomic word in a worker's shared part, by its offset. No line has two writers.
#[derive(Clone, Copy, Debug)]
pub struct Word(usize);

impl Word {
    /// Host: how many messages it has put into the mailbox.
    pub const HEAD: Self = Self(0);
    /// Host: its latest [`Command`].
    pub const COMMAND: Self = Self(LINE);
    /// Worker: how many messages it has taken from the mailbox.
    pub const TAIL: Self = Self(2 * LINE);
    /// Worker: the latest command that took effect.
    pub const OBEYED: Self = Self(3 * LINE);
    pub(super) const SPAN: usize = 4 * LINE;

    /// Worker: how many messages had `outcome`.
    #[inline]
    pub const fn count(outcome: Outcome) -> Self {
        Self(Self::OBEYED.0 + 8 * (outcome.0 as usize % (LINE / 8)))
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

/// A mode and a sequence number, so that the host can tell when this very command took effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command(pub u64);

impl Command {
    pub const fn then(self, mode: Mode) -> Self {
        Self((self.0 | 3) + 1 + mode as u64)
    }

    #[inline]
    pub const fn mode(self) -> Mode {
        match self.0 & 3 {
            0 => Mode::Hold,
            1 => Mode::Run,
            _ => Mode::Discard,
        }
    }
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
    /// The caller is handling the message that carries `ticket`, one of this worker's.
    #[inline]
    pub(super) unsafe fn stamp_reply(self, ticket: Ticket, stamp: Stamp) {
        // SAFETY: the ticket gives the cell to the caller until its flag is set.
        unsafe { (*self.cell(ticket)).stamp = stamp };
    }

    /// Gives the cell back to the host.
    ///
    /// # Safety
    ///
    /// As for `stamp_reply`, and a release fence follows the last write to the cell.
    #[inline]
    pub(super) unsafe fn complete(self, ticket: Ticket, outcome: Outcome, code: u32) {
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

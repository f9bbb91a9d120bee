//! A worker's inbox: the queue in the executor's memory that every handler may send to.
//!
//! Once its handler has succeeded, a message draws a *ticket*, which is its number in the queue. So a
//! slow or failing handler leaves no gap. One atomic word holds the count of tickets and the *depth*,
//! which is how many messages have not been read. A message that finds the depth within the ring goes
//! there, and any other goes to an overflow page. The worker reads both in the order of the tickets.
//!
//! A bounded inbox has no pages. A handler *holds* room in it when it sends, by raising the depth. That fails if the
//! inbox is full, and is undone if the message is not sent after all.

use super::{Ring, Shard};
use crate::raw::arch::{self, LANES};
use crate::raw::{Flag, Platform, TicketOwner};

/// The inbox's atomic *queue word* has the count of tickets in its upper half. Below are the bit that seals it, and the
/// depth.
const SEALED: u64 = 1 << 31;
const DEPTH: u64 = SEALED - 1;

/// A value of an inbox's queue word: its count of tickets, its seal and its depth.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InboxWord(pub u64);

impl InboxWord {
    /// The next ticket. Tickets wrap.
    #[inline(always)]
    pub fn ticket(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn depth(self) -> u32 {
        (self.0 & DEPTH) as u32
    }

    /// Whether the inbox takes no more messages, because its kernel is ending.
    #[inline(always)]
    pub fn is_sealed(self) -> bool {
        self.0 & SEALED != 0
    }

    /// The word as it would be after `count` more messages.
    #[inline(always)]
    pub fn after(self, count: u32) -> Self {
        Self(self.0.wrapping_add(u64::from(count) << 32 | u64::from(count)))
    }

    /// The next ticket that the worker will read. It is too low while room is held, which counts in the depth.
    #[inline]
    pub fn tail(self) -> u32 {
        self.ticket().wrapping_sub(self.depth())
    }
}

/// Why an inbox gave no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoRoom {
    Full,
    Sealed,
}

impl<'a> Shard<'a> {
    #[inline(always)]
    pub fn inbox(self) -> Ring<'a> {
        let (route, first) = (self.route, self.base + size_of::<TicketOwner>() as u64);
        let mask = route.inbox_mask;
        // SAFETY: the plan laid this ring out, with a `TicketOwner` in front of each frame.
        unsafe { Ring::new(first + route.inbox, mask, route.inbox_slot_size, mask) }
    }

    #[inline(always)]
    pub fn look(self) -> InboxWord {
        InboxWord(self.queue().load())
    }

    /// How many of `wanted` messages fit in the inbox, if its queue word is `seen`.
    #[inline]
    pub fn room(self, seen: InboxWord, wanted: u32) -> Result<u32, NoRoom> {
        match self.route.capacity.saturating_sub(seen.depth()) {
            _ if seen.is_sealed() => Err(NoRoom::Sealed),
            0 => Err(NoRoom::Full),
            room => Ok(wanted.min(room)),
        }
    }

    /// Holds room in a bounded inbox for at least one message, and at most `wanted`.
    #[inline]
    pub fn hold(self, wanted: u32) -> Result<u32, NoRoom> {
        // A sender that is refused only reads, unless it lost a race. This adds first and gives any excess back. So all
        // lanes of a warp finish in one attempt, where compare-and-swap would make them retry.
        let asked = self.room(self.look(), wanted)?;
        let granted = self.room(InboxWord(self.queue().fetch_add(asked.into())), asked);
        if granted != Ok(asked) {
            // SAFETY: this is the part of the depth just added that the caller does not get.
            unsafe { self.give_back(asked - granted.unwrap_or(0)) };
        }
        granted
    }

    /// Lowers the depth, which lets senders use that many slots again. Returns the word as it was.
    ///
    /// # Safety
    ///
    /// The caller added `count` to the depth for messages that will not come. Or the caller is the worker, which has
    /// read `count` more messages and has fenced since. Each message's room is given back once.
    #[inline(always)]
    pub unsafe fn give_back(self, count: u32) -> InboxWord {
        InboxWord(self.queue().fetch_add(u64::from(count).wrapping_neg()))
    }

    /// Draws `count` tickets, and returns the word as it was. If the inbox was sealed, the messages are dead letters. A
    /// fence comes between this and filling the slots.
    #[inline(always)]
    pub(super) fn draw(self, count: u32) -> InboxWord {
        let depth = if self.route.is_bounded == 0 { count } else { 0 };
        let old = InboxWord(self.queue().fetch_add(u64::from(count) << 32 | u64::from(depth)));
        if old.is_sealed() {
            // SAFETY: this call or `hold` added these messages to the depth, and they become dead letters.
            unsafe { self.give_back(count) };
        }
        old
    }

    /// Draws as `draw` does, and has this inbox's worker woken after the step. If that worker's own sends lead to an
    /// overflowing inbox, its shard holds that inbox's key. The second result is the greater of that key and
    /// `congestion`.
    #[inline(always)]
    pub(super) fn draw_and_wake(
        self,
        count: u32,
        platform: &impl Platform,
        congestion: u64,
    ) -> (InboxWord, u64) {
        platform.wake(self.route.kernel, self.number);
        let congestion = congestion.max(self.congestion().load());
        (self.draw(count), congestion)
    }

    /// Whether a message found an unbounded inbox full. `draw` is the queue word just before it drew its ticket.
    #[inline(always)]
    pub(super) fn is_congested(self, draw: InboxWord) -> bool {
        draw.depth() >= self.route.capacity && self.route.is_bounded == 0
    }

    /// Whether a message's slot is in the ring, and not in a page. `draw` is the queue word just before it drew its
    /// ticket.
    #[inline(always)]
    pub(super) fn is_in_ring(self, draw: InboxWord) -> bool {
        draw.depth() <= self.route.inbox_mask || self.route.is_bounded != 0
    }

    /// Refuses all later tickets, and returns the word as it was. Only the worker calls it, once.
    #[inline]
    pub fn seal(self) -> InboxWord {
        InboxWord(self.queue().fetch_add(SEALED))
    }

    /// Sets the flags in the ring for `count` tickets from `first` on, whose messages may have been in an overflow page
    /// instead. Otherwise such a slot would keep its old flag, which would look new on the next lap. Every lane calls
    /// this.
    ///
    /// # Safety
    ///
    /// The caller is the worker. It has read those tickets' messages, and has not given them back.
    #[cold]
    #[inline(never)]
    pub unsafe fn skip(self, first: u32, count: u32) {
        arch::sync();
        for offset in (arch::lane()..count).step_by(LANES as usize) {
            let ticket = first.wrapping_add(offset);
            self.inbox().flag(ticket).store(Flag::lap(ticket, self.route.inbox_mask));
        }
    }
}

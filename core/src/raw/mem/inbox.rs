//! A worker's inbox: the queue in the executor's memory that every handler may send to.
//!
//! Once its handler has succeeded, a message draws a *ticket*, which is its number in the queue. So a
//! slow or failing handler leaves no gap. One atomic word holds the count of tickets and the *depth*,
//! which is how many messages have not been read. A message that finds the depth within the ring goes
//! there, and any other goes to an overflow page. The worker reads both in the order of the tickets.
//!
//! A bounded inbox has no pages. A handler *holds* room in it when it sends, by raising the depth,
//! which can fail, and which it can undo.

use super::{Ring, Shard};
use crate::raw::arch::{self, LANES};
use crate::raw::{Flag, Platform, TicketOwner};

/// The queue word has the tickets in its upper half, and below them the seal and the depth.
const SEALED: u64 = 1 << 31;
const DEPTH: u64 = SEALED - 1;

/// A reading of the queue word.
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

    /// Whether the kernel is ending, and takes no more.
    #[inline(always)]
    pub fn is_sealed(self) -> bool {
        self.0 & SEALED != 0
    }

    /// The reading after `count` more messages.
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
        // A sender that is refused only reads, unless it lost a race. Adding and then giving back,
        // unlike comparing and swapping, takes a whole warp one round.
        let asked = self.room(self.look(), wanted)?;
        let granted = self.room(InboxWord(self.queue().fetch_add(asked.into())), asked);
        if granted != Ok(asked) {
            // SAFETY: it is the part of what was just added that the caller does not get.
            unsafe { self.give_back(asked - granted.unwrap_or(0)) };
        }
        granted
    }

    /// Lowers the depth, which lets senders use that many slots again. Returns the word as it was.
    ///
    /// # Safety
    ///
    /// The caller added `count` to the depth for messages that will not come. Or it is the worker, has
    /// read that many more, and has fenced since. Each is given back once.
    #[inline(always)]
    pub unsafe fn give_back(self, count: u32) -> InboxWord {
        InboxWord(self.queue().fetch_add(u64::from(count).wrapping_neg()))
    }

    /// Draws `count` tickets, and returns the word as it was. If that is sealed, the messages are
    /// dead letters. A fence comes between this and filling the slots.
    #[inline(always)]
    pub(super) fn draw(self, count: u32) -> InboxWord {
        let depth = if self.route.is_bounded == 0 { count } else { 0 };
        let old = InboxWord(self.queue().fetch_add(u64::from(count) << 32 | u64::from(depth)));
        if old.is_sealed() {
            // SAFETY: this call or `hold` added them to the depth, and they become dead letters.
            unsafe { self.give_back(count) };
        }
        old
    }

    /// Draws as `draw` does, and has the worker woken after this step. Also returns the greater of
    /// `congestion` and the key of the overflowing inbox that the worker's own sends lead to.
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

    /// Whether the message that made this draw found the inbox over its capacity.
    #[inline(always)]
    pub(super) fn is_congested(self, draw: InboxWord) -> bool {
        draw.depth() >= self.route.capacity && self.route.is_bounded == 0
    }

    /// Whether the message that made this draw has its slot in the ring.
    #[inline(always)]
    pub(super) fn is_in_ring(self, draw: InboxWord) -> bool {
        draw.depth() <= self.route.inbox_mask || self.route.is_bounded != 0
    }

    /// Refuses all later tickets, and returns the word as it was. Only the worker calls it, once.
    #[inline]
    pub fn seal(self) -> InboxWord {
        InboxWord(self.queue().fetch_add(SEALED))
    }

    /// Marks the ring's slots of `count` tickets from `first` on, which the worker may have read from a page. Without
    /// that, a slot's flag from two laps ago would look new on the next lap. Every lane calls this.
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

//! What a message's slot and a reply's cell hold.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Cause, Direct, Limit, LineTicket, Parcel};
use crate::data;
use crate::raw::Stamp;

/// The front of a slot, in a mailbox or an inbox. The message follows it.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Frame {
    /// The actor's position in its worker's shard.
    pub actor: u32,
    pub generation: u32,
    pub stamp: Stamp,
    /// Written last, as an atomic word.
    pub flag: Flag,
}

assert_layout!(Frame: 24, align 8, actor @ 0, generation @ 4, stamp @ 8, flag @ 16);

/// The word that says that a slot is filled. It also carries the message's tag and reply ticket.
///
/// Nobody clears a slot. Two bits say instead whether it was filled on an even or an odd lap of its
/// ring, so neither zeros nor the last lap's message can be taken for a new one.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Flag(pub u64);

impl Flag {
    /// The tag of the message that stops its actor.
    pub const STOP: u32 = 0x7FFF;
    /// The tag of an entry that has no message yet, such as that of an unused `Permit`.
    pub(crate) const UNUSED: u32 = 0x7FFE;
    /// The tag of the host's message by key that clears its actor's poison.
    pub const CLEAR: u32 = 0x7FFD;
    /// The tag of the host's `ask` by key for an actor's state. The reply is a word, and then that state. The word is 0
    /// if the key has no actor, 1 if it has, and 2 if its actor is poisoned. Neither this tag nor a greater one has a
    /// handler.
    pub const READ: u32 = 0x7FFC;
    /// Marks the message that an idle actor gets as it expires. It is the bit just above the tag, so that the host can
    /// send it as part of a 16-bit tag.
    const EXPIRY: u64 = 1 << 15;
    const FORWARDED: u64 = 1 << 16;
    const DIRECT: u64 = 1 << 17;
    /// The lowest of the four bits of a direct `ask`'s `LineTicket`.
    const LINE_SHIFT: u32 = 18;
    const EVEN_LAP: u64 = 1 << 30;
    const ODD_LAP: u64 = 1 << 31;

    #[inline(always)]
    pub const fn new(tag: u32, ticket: ReplyTicket) -> Self {
        Self((ticket.0 as u64) << 32 | tag as u64)
    }

    /// The message type's position in the actor's list.
    #[inline(always)]
    pub const fn tag(self) -> u32 {
        self.0 as u32 & 0x7FFF
    }

    #[inline(always)]
    pub const fn with_tag(self, tag: u32) -> Self {
        Self(self.0 & !0x7FFF | tag as u64)
    }

    #[inline(always)]
    pub const fn ticket(self) -> ReplyTicket {
        ReplyTicket((self.0 >> 32) as u32)
    }

    /// Marks a forwarded `ask`. Its reply ticket belongs to another worker, whose [`TicketOwner`] travels with the
    /// message.
    #[inline(always)]
    pub const fn forwarded(self) -> Self {
        Self(self.0 | Self::FORWARDED)
    }

    #[inline(always)]
    pub const fn is_forwarded(self) -> bool {
        self.0 & Self::FORWARDED != 0
    }

    /// Whether the message is an `ask` whose reply goes straight to the host.
    #[inline(always)]
    pub(crate) const fn has_cell(self) -> bool {
        self.ticket().is_ask() && !self.is_forwarded()
    }

    /// Says that the reply goes to this reply line, and not to the cell, unless the `ask` is forwarded.
    #[inline(always)]
    pub const fn direct(self, ticket: LineTicket) -> Self {
        Self(self.0 | Self::DIRECT | (ticket.0 as u64) << Self::LINE_SHIFT)
    }

    #[inline(always)]
    pub(crate) const fn is_direct(self) -> bool {
        self.0 & Self::DIRECT != 0
    }

    /// The ticket that `direct` was given.
    #[inline(always)]
    pub(crate) const fn line_ticket(self) -> LineTicket {
        LineTicket((self.0 as u32 >> Self::LINE_SHIFT) % (2 * Direct::COUNT))
    }

    /// Marks this as the message that an idle actor gets as it expires.
    #[inline(always)]
    pub(crate) const fn expiry(self) -> Self {
        Self(self.0 | Self::EXPIRY)
    }

    #[inline(always)]
    pub const fn is_expiry(self) -> bool {
        self.0 & Self::EXPIRY != 0
    }

    /// The bit that marks the slot of message `number` as filled, in a ring of `mask + 1` slots.
    #[inline(always)]
    pub const fn lap(number: u32, mask: u32) -> u64 {
        if number & mask.wrapping_add(1) == 0 { Self::EVEN_LAP } else { Self::ODD_LAP }
    }
}

/// The kernel and worker that gave out a forwarded ticket.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(align(8))]
pub struct TicketOwner {
    pub kernel: u32,
    pub worker: u32,
}

/// The right to write one reply: a cell's number, and which lap of that cell it is.
///
/// The host never clears a cell. It flips the lap each time that it hands the cell out, and a reply
/// has arrived when the cell's flag shows that lap.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct ReplyTicket(pub(crate) u32);

impl ReplyTicket {
    /// The ticket of a `tell`, which has no reply.
    pub const NONE: Self = Self(0);
    const FIRST_OF_PARCELS: u32 = super::Plan::MAX_CAPACITY;

    /// The first ticket of a cell whose flag is zero.
    #[inline]
    pub const fn first(cell: u32) -> Self {
        Self(cell.wrapping_add(1) << 1 | 1)
    }

    /// The ticket of an item of a parcel. A parcel's cells are cleared for each use, and have numbers above all others.
    #[inline(always)]
    pub const fn of_parcel(parcel: u32, item: u32) -> Self {
        Self::first(Self::FIRST_OF_PARCELS + parcel * Parcel::MAX_ITEMS + item)
    }

    /// The inverse of [`of_parcel`](Self::of_parcel).
    #[inline(always)]
    pub const fn in_parcel(self) -> Option<(u32, u32)> {
        match self.0.checked_sub(Self::of_parcel(0, 0).0) {
            Some(beyond) => Some((beyond / 2 / Parcel::MAX_ITEMS, beyond / 2 % Parcel::MAX_ITEMS)),
            None => None,
        }
    }

    /// The ticket that follows this one on the same cell.
    #[inline]
    pub const fn next(self) -> Self {
        Self(self.0 ^ 1)
    }

    #[inline(always)]
    pub const fn is_ask(self) -> bool {
        self.0 != 0
    }

    /// The number of the ticket's cell, or `u32::MAX` for a `tell`.
    #[inline(always)]
    pub const fn cell(self) -> u32 {
        (self.0 >> 1).wrapping_sub(1)
    }

    /// The cell's flag that answers this ticket.
    #[inline(always)]
    pub(crate) const fn flag(self, verdict: Verdict) -> u64 {
        verdict.0 | (self.0 & 1) as u64
    }

    /// The verdict in a cell's flag, or `None` if the flag does not answer this ticket yet.
    #[inline]
    pub(crate) const fn answer(self, flag: u64) -> Option<Verdict> {
        if (flag as u32 ^ self.0) & 1 == 0 { Some(Verdict(flag & !1)) } else { None }
    }
}

/// The front of a reply cell. The reply follows it.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Reply {
    /// Written last, as an atomic word: see `ReplyTicket::flag`.
    pub(crate) flag: u64,
    pub(crate) stamp: Stamp,
}

impl Reply {
    /// The front of a parcel's cell that has this answer.
    pub const fn of_parcel(verdict: Verdict, stamp: Stamp) -> Self {
        Self { flag: ReplyTicket::of_parcel(0, 0).flag(verdict), stamp }
    }

    /// The answer in a parcel's cell, if it has one.
    #[inline(always)]
    pub const fn in_parcel(self) -> Option<(Verdict, Stamp)> {
        match ReplyTicket::of_parcel(0, 0).answer(self.flag) {
            Some(verdict) => Some((verdict, self.stamp)),
            None => None,
        }
    }
}

assert_layout!(Reply: 16, align 8, flag @ 0, stamp @ 8);

/// How a message ended.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Outcome(pub(crate) u32);

impl Outcome {
    /// Its handler has not started.
    pub(crate) const PENDING: Self = Self(0);
    pub const HANDLED: Self = Self(1);
    /// Its handler returned a fault.
    pub const FAULTED: Self = Self(2);
    pub const PANICKED: Self = Self(3);
    /// Its actor had stopped.
    pub const STOPPED: Self = Self(4);
    /// Its kernel was terminated first.
    pub const TERMINATED: Self = Self(5);
    /// No inbox took it. The sender's worker counts it.
    pub const UNDELIVERABLE: Self = Self(6);

    /// Every way to end, in the order of their counters.
    pub const ALL: [Self; 6] = [
        Self::HANDLED,
        Self::FAULTED,
        Self::PANICKED,
        Self::STOPPED,
        Self::TERMINATED,
        Self::UNDELIVERABLE,
    ];

    /// The outcome's index in `Status::outcomes`.
    #[inline(always)]
    pub const fn counter(self) -> usize {
        (self.0 as usize).wrapping_sub(1) % Self::ALL.len()
    }
}

/// An outcome and its fault in one word. Bit 0 is left for the reply ticket's lap.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Verdict(pub(crate) u64);

impl Verdict {
    pub const HANDLED: Self = Self::of(Outcome::HANDLED);
    /// The key of the host's `ask` had no actor, and the memory budget no room for one.
    pub const NO_ROOM: Self =
        Self(Self::of(Outcome::STOPPED).0 | (Cause::new(Limit::Actors, 0).0 << 4) as u64);
    /// The message's actor is poisoned.
    pub const POISONED: Self = Self(Self::of(Outcome::STOPPED).0 | 1 << 32);

    #[inline(always)]
    pub const fn of(outcome: Outcome) -> Self {
        Self((outcome.0 as u64) << 1)
    }

    #[inline(always)]
    pub const fn faulted(code: u32, cause: Cause) -> Self {
        Self((code as u64) << 32 | (cause.0 << 4) as u64 | Self::of(Outcome::FAULTED).0)
    }

    #[inline(always)]
    pub const fn outcome(self) -> Outcome {
        Outcome(self.0 as u32 >> 1 & 7)
    }

    #[inline(always)]
    pub const fn code(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// If the fault is a refused send: why it was refused.
    #[inline(always)]
    pub const fn cause(self) -> Cause {
        Cause(self.0 as u32 >> 4)
    }
}

//! What a mailbox slot and a reply cell hold.

use super::{Bytes, Stamp};
use crate::data;

/// The front of a mailbox slot. The message follows it.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The actor's position in its worker's shard.
    pub actor: u32,
    pub generation: u32,
    /// The message type's position in the actor's list. In an inbox, the upper half is the number
    /// of the worker that the ticket belongs to.
    pub tag: u32,
    pub ticket: Ticket,
    pub stamp: Stamp,
}

assert_layout!(Frame: 24, align 8, actor @ 0, generation @ 4, tag @ 8, ticket @ 12, stamp @ 16);

impl Frame {
    /// The tag of the message that stops its actor.
    pub const STOP: u32 = 0xFFFF;
    /// The tag of a permit that has not been used.
    pub(crate) const UNUSED: u32 = 0xFFFE;

    #[inline]
    pub const fn tag(&self) -> u32 {
        self.tag & 0xFFFF
    }

    #[inline]
    pub const fn home_worker(&self) -> u32 {
        self.tag >> 16
    }
}

/// The right to write one reply: a cell's number, and which lap of that cell it is.
///
/// The host never clears a cell. It flips the lap each time that it hands the cell out, and a reply
/// has arrived when the cell's flag shows that lap.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u32);

impl Ticket {
    /// What a `tell` carries.
    pub const NONE: Self = Self(0);

    /// The first ticket of a cell whose flag is zero.
    #[inline]
    pub const fn first(cell: u32) -> Self {
        Self(cell.wrapping_add(1) << 1 | 1)
    }

    /// The ticket that follows this one on the same cell.
    #[inline]
    pub const fn next(self) -> Self {
        Self(self.0 ^ 1)
    }

    #[inline]
    pub const fn is_ask(self) -> bool {
        self.0 != 0
    }

    /// `u32::MAX` for a `tell`.
    #[inline]
    pub const fn cell(self) -> u32 {
        (self.0 >> 1).wrapping_sub(1)
    }

    /// The flag that answers this ticket.
    #[inline]
    pub(crate) const fn flag(self, outcome: Outcome, code: u32) -> u64 {
        (code as u64) << 32 | (outcome.0 as u64) << 1 | (self.0 & 1) as u64
    }

    /// The outcome and fault code in `flag`, if it answers this ticket.
    #[inline]
    pub(crate) const fn answer(self, flag: u64) -> Option<(Outcome, u32)> {
        if (flag as u32 ^ self.0) & 1 == 0 {
            Some((Outcome(flag as u32 >> 1), (flag >> 32) as u32))
        } else {
            None
        }
    }
}

/// The front of a reply cell. The reply follows it.
#[data]
#[derive(Debug)]
pub struct Reply {
    /// Written last, as an atomic word: see `Ticket::flag`.
    pub(crate) flag: u64,
    pub(crate) stamp: Stamp,
}

assert_layout!(Reply: 16, align 8, flag @ 0, stamp @ 8);

/// How a message ended.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// No mailbox took it. The sender's worker counts it.
    pub const UNDELIVERABLE: Self = Self(6);

    /// The outcomes that make a dead letter, in the order of their counters.
    pub const DEAD: [Self; 5] =
        [Self::FAULTED, Self::PANICKED, Self::STOPPED, Self::TERMINATED, Self::UNDELIVERABLE];
}

/// Tells the compiler that a payload is aligned to 8, so that the GPU moves it in whole words.
#[repr(C, align(8))]
struct Aligned<T>(T);

/// # Safety
///
/// `payload` is aligned to 8, and is readable for the size of `T` rounded up to 8.
#[inline]
pub unsafe fn read_payload<T: Bytes>(payload: *const u8) -> T {
    // SAFETY: the caller vouches for the range and for an alignment of 8, and a type that needs
    // more is read unaligned. Any bytes are a `T`.
    unsafe {
        if align_of::<T>() <= 8 {
            payload.cast::<Aligned<T>>().read().0
        } else {
            payload.cast::<T>().read_unaligned()
        }
    }
}

/// # Safety
///
/// `payload` is aligned to 8, and is writable for the size of `T`.
#[inline]
pub unsafe fn write_payload<T: Bytes>(payload: *mut u8, value: T) {
    // SAFETY: as in `read_payload`. Only the field is written, so no padding makes bytes undefined.
    unsafe {
        if align_of::<T>() <= 8 {
            core::hint::assert_unchecked(payload.addr().is_multiple_of(8));
            payload.cast::<T>().write(value);
        } else {
            payload.cast::<T>().write_unaligned(value);
        }
    }
}

/// Copies a payload in whole words.
///
/// # Safety
///
/// Both pointers are aligned to 8 and valid for `length` rounded up to 8, and do not overlap.
#[inline]
pub(crate) unsafe fn copy_payload(from: *const u8, to: *mut u8, length: u32) {
    let (from, to) = (from.cast::<u64>(), to.cast::<u64>());
    // SAFETY: the caller's promise. Most payloads are short, and a call would cost more than they.
    unsafe {
        match length.div_ceil(8) as usize {
            0 => {}
            words @ 1..=2 => {
                to.write(from.read());
                to.add(words - 1).write(from.add(words - 1).read());
            }
            words @ 3..=4 => {
                to.copy_from_nonoverlapping(from, 2);
                to.add(words - 2).copy_from_nonoverlapping(from.add(words - 2), 2);
            }
            words => to.copy_from_nonoverlapping(from, words),
        }
    }
}

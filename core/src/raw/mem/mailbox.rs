//! A ring of slots with a flag in each, which is what both a mailbox and an inbox are.
//!
//! Messages are numbered, and a number names its slot. A writer fills the slot and then sets its flag. The worker polls
//! the flag of its next number, and never writes to a filled slot. Writers learn elsewhere that a slot has been read:
//! the host from the worker's status, and handlers from the inbox's count of unread messages.

use core::marker::PhantomData;
use core::mem::offset_of;

use super::place::{AtomicWord, Payload, Place, element, pointer};
use crate::raw::arch::{self, acquire};
use crate::raw::{Flag, Frame, Stamp, TicketOwner};

/// Slots of one size, `mask + 1` of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ring<'a> {
    first: u64,
    mask: u32,
    slot_size: u32,
    /// A flag says whether its slot was filled on an even or an odd *lap* of a ring. This is that ring's mask. An
    /// overflow page uses the mask of its inbox's ring.
    lap_mask: u32,
    memory: PhantomData<&'a ()>,
}

impl<'a> Ring<'a> {
    /// # Safety
    ///
    /// `first` is the frame of the first of `mask + 1` slots, whose flags began as zeros, and which
    /// are only used as this module describes.
    #[inline(always)]
    pub(super) unsafe fn new(first: u64, mask: u32, slot_size: u32, lap_mask: u32) -> Self {
        Self { first, mask, slot_size, lap_mask, memory: PhantomData }
    }

    /// The address of the frame of message `number`.
    #[inline(always)]
    pub(super) fn slot(self, number: u32) -> u64 {
        element(self.first, number & self.mask, self.slot_size)
    }

    #[inline(always)]
    pub(super) fn flag(self, number: u32) -> AtomicWord<'a> {
        // SAFETY: the slot is in the ring.
        unsafe { flag_of(self.slot(number)) }
    }

    #[inline(always)]
    pub(super) fn lap(self, number: u32) -> u64 {
        Flag::lap(number, self.lap_mask)
    }

    /// Whether two messages that are `ahead` numbers apart are less than a lap apart, and so cannot share a slot.
    #[inline(always)]
    pub fn has_slot_for(self, ahead: u32) -> bool {
        ahead <= self.mask
    }

    /// Whether message `number` has come. This is for polling: it orders nothing.
    #[inline(always)]
    pub fn is_filled(self, number: u32) -> bool {
        self.flag(number).load() & self.lap(number) != 0
    }

    /// Message `number`, if it has come. The worker may use it until it gives the slot back.
    #[inline(always)]
    pub fn peek(self, number: u32) -> Option<Message<'a>> {
        // Pairs with the fence that a writer passes between filling the slot and setting its flag.
        let flag = Flag(acquire!(self.flag(number), "take-slot"));
        // SAFETY: the flag says that the slot is filled.
        (flag.0 & self.lap(number) != 0).then(|| unsafe { Message::at(self.slot(number), flag) })
    }
}

/// # Safety
///
/// `slot` is the address of a slot's frame.
#[inline(always)]
pub(super) unsafe fn flag_of<'a>(slot: u64) -> AtomicWord<'a> {
    // SAFETY: a frame's flag is an atomic word.
    unsafe { AtomicWord::at(slot + offset_of!(Frame, flag) as u64) }
}

/// Writes every field of a frame except its flag.
///
/// # Safety
///
/// `slot` is the address of a slot's frame, which is the caller's to fill.
#[inline(always)]
pub(super) unsafe fn write_frame(slot: u64, frame: &Frame) {
    // SAFETY: `slot` is an aligned frame that only the caller is using. The first two fields are written as one word.
    unsafe {
        Place::at(slot).set(u64::from(frame.generation) << 32 | u64::from(frame.actor));
        Place::at(slot + offset_of!(Frame, stamp) as u64).set(frame.stamp);
    }
}

/// A filled slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message<'a> {
    slot: u64,
    pub flag: Flag,
    memory: PhantomData<&'a ()>,
}

impl<'a> Message<'a> {
    /// What a lane without a message has. Its frame is zeros, and it has no bytes.
    pub const NONE: Self = Self { slot: 0, flag: Flag(0), memory: PhantomData };

    /// # Safety
    ///
    /// `slot` is the address of a frame and its message, which nobody writes during `'a`. If the flag
    /// says that it was forwarded, a `TicketOwner` comes before the frame.
    #[inline(always)]
    pub(super) unsafe fn at(slot: u64, flag: Flag) -> Self {
        // SAFETY: no slot is at address 0.
        unsafe { core::hint::assert_unchecked(slot != 0) };
        Self { slot, flag, memory: PhantomData }
    }

    /// The same message, with its origin hidden from the optimiser: see [`arch::opaque`].
    #[inline(always)]
    pub fn opaque(self) -> Self {
        Self { slot: arch::opaque(self.slot), flag: Flag(arch::opaque(self.flag.0)), ..self }
    }

    #[inline(always)]
    pub fn is_some(self) -> bool {
        self.slot != 0
    }

    /// Every lane calls this, and gets the leader's message.
    #[inline(always)]
    pub fn of_leader(self) -> Self {
        arch::sync();
        Self {
            slot: arch::broadcast(self.slot, 0),
            flag: Flag(arch::broadcast(self.flag.0, 0)),
            ..self
        }
    }

    #[inline(always)]
    pub fn frame(self) -> Frame {
        let (mut actor, mut stamp) = (0u64, Stamp::ZERO);
        if self.is_some() {
            // SAFETY: a slot that is not 0 is a frame, which nobody writes during `'a`.
            unsafe {
                actor = Place::at(self.slot).get();
                stamp = Place::at(self.slot + offset_of!(Frame, stamp) as u64).get();
            }
        }
        Frame { actor: actor as u32, generation: (actor >> 32) as u32, stamp, flag: self.flag }
    }

    /// The worker that owns the message's reply ticket, if the `ask` was forwarded.
    #[inline(always)]
    pub fn home(self) -> Option<TicketOwner> {
        // SAFETY: this runs only for a forwarded message, whose frame has a `TicketOwner` before it that nobody writes.
        let read = || unsafe { Place::at(self.slot - size_of::<TicketOwner>() as u64) }.get();
        self.flag.is_forwarded().then(read)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *const u8 {
        pointer(self.slot + size_of::<Frame>() as u64)
    }

    /// # Safety
    ///
    /// The slot has `room` bytes after its frame, a multiple of 8.
    #[inline(always)]
    pub(super) unsafe fn payload(self, room: u32) -> Payload<'a> {
        // SAFETY: the slot has `room` bytes after its frame, which nobody writes during `'a`. `NONE` gets no bytes.
        unsafe {
            Payload::at(
                self.slot + size_of::<Frame>() as u64,
                if self.is_some() { room } else { 0 },
            )
        }
    }
}

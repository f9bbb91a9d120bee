//! The slots of a keyed kernel, which only their own worker fills.
//!
//! A *poisoned* actor has failed, and keeps its state and key but handles no messages. Its slot has an odd generation,
//! as an empty one does, so the path of a usual message needs no test for poison. A bit of the slot's link keeps it
//! from being filled again.

use core::mem::offset_of;

use super::place::{Payload, Place, copy_words, element, pointer};
use super::{Message, Shard, Slot, Worker};
use crate::Data;
use crate::raw::arch::{self, LANES};
use crate::raw::{Expiry, Flag, Frame, LaneNotes, Layers, Stamp, are_valid};

impl Shard<'_> {
    /// Adds a slot to the list of stopped actors, for another key to reuse. Several lanes may call this at once.
    ///
    /// The list's head is a position plus 1, or 0. A slot's link is the head from before it was added, plus 1, or 0 if
    /// the slot is not listed.
    ///
    /// # Safety
    ///
    /// The slot is the caller's.
    #[inline]
    pub(super) unsafe fn push_stopped(self, position: u32) {
        // SAFETY: the slot exists and no other lane has it. A keyed slot has a link, which is an atomic word.
        unsafe {
            let link = self.link(position);
            if arch::load32(link) == 0 {
                let rest = self.vacant().update(|_| Some(u64::from(position) + 1));
                arch::store32(link, rest.unwrap_or(0) as u32 + 1);
            }
        }
    }

    /// Takes an empty slot off the list of stopped actors. It skips slots that have got a new actor meanwhile,
    /// poisoned or not.
    ///
    /// # Safety
    ///
    /// The caller is the shard's worker, and no other lane is using a slot.
    #[inline]
    pub(super) unsafe fn pop_stopped(self) -> Option<u32> {
        loop {
            let position = (self.vacant().load() as u32).checked_sub(1)?;
            // SAFETY: a slot that is listed exists, and no other lane is using its link.
            unsafe {
                let link = self.link(position);
                let (stored, poison) = (arch::load32(link), arch::load32(link) & Layers::POISONED);
                self.vacant().store(u64::from(stored - poison - 1));
                arch::store32(link, poison);
                if self.generation(self.row(position)) & 1 != 0 && poison == 0 {
                    return Some(position);
                }
            }
        }
    }

    /// Whether the slot at this position has a poisoned actor. The kernel is keyed.
    #[inline]
    pub(crate) fn is_poisoned(self, position: u32) -> bool {
        // SAFETY: the slot exists, and its link is an atomic word.
        self.has_slot(position)
            && unsafe { arch::load32(self.link(position)) } & Layers::POISONED != 0
    }
}

impl<'a> Slot<'a> {
    /// Poisons a keyed actor, or clears its poison. It keeps its state and its address.
    #[inline]
    pub fn set_poisoned(&self, is_poisoned: bool) {
        self.shard.set_generation(self.row, self.generation | u32::from(is_poisoned));
        let link = pointer(self.row.field(self.shard.route.links, 4));
        let bit = if is_poisoned { Layers::POISONED } else { 0 };
        // SAFETY: the slot is the holder's, and a keyed one has a link, which is an atomic word.
        unsafe { arch::store32(link, arch::load32(link) & !Layers::POISONED | bit) };
    }

    /// Zeroes the state unless its bytes are a valid `A`. A panic cannot unwind on a GPU, so the compiler may have left
    /// out some of the stores before it, such as an enum's fields.
    ///
    /// # Safety
    ///
    /// The slot was laid out for an `A`.
    #[cold]
    #[inline(never)]
    pub unsafe fn zero_if_invalid<A: Data>(self) {
        // SAFETY: the slot is the holder's, has room for an `A`, and zeros are a valid `A`.
        unsafe {
            if !are_valid::<A>(self.state(), 1) {
                self.state().write_bytes(0, size_of::<A>());
            }
        }
    }

    /// Returns a keyed slot, after starting a new actor in it if it is empty. The slot must not be poisoned.
    ///
    /// # Safety
    ///
    /// The slot has its key, and is the caller's.
    #[cfg_attr(target_arch = "nvptx64", inline(never))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline)]
    pub(super) unsafe fn revived(shard: Shard<'a>, position: u32) -> Self {
        // SAFETY: the slot exists, and no other lane has it. A keyed kernel has an initial state, and both that and the
        // slot's state are aligned and padded to 8.
        unsafe {
            let (route, row) = (shard.route, shard.row(position));
            let mut generation = shard.generation(row);
            if generation & 1 != 0 {
                let first = route.keys.first_generation();
                // A busy key may use up its generations, and must still get a slot. So generations wrap.
                generation = match generation {
                    1 => first.wrapping_add(shard.used_generations().load() as u32).max(2),
                    u32::MAX => first,
                    stopped => stopped + 1,
                };
                copy_words(
                    shard.base + route.initial,
                    row.field(route.states, 0),
                    route.state_size,
                );
                shard.clear_supervision(row, shard.current_epoch());
                shard.set_generation(row, generation);
            }
            shard.found(position, generation)
        }
    }

    /// Where the key is, in a keyed kernel.
    #[inline(always)]
    pub fn key(&self) -> Payload<'a> {
        let room = self.shard.route.keys.size.next_multiple_of(8);
        // SAFETY: the slot is the holder's. An indexed kernel's keys have no size.
        unsafe { Payload::at(self.row.field(Layers::KEY, 0), room) }
    }

    /// When the actor last got a message by key, if actors expire.
    #[inline(always)]
    pub fn last_used(&self) -> Option<Place<'a, Stamp>> {
        let offset = self.shard.route.layers.last_used;
        // SAFETY: the slot is the holder's, and has the field.
        (offset != 0).then(|| unsafe { Place::at(self.row.field(offset.into(), 0)) })
    }
}

impl<'a> Worker<'a> {
    /// The address of a lane's `LaneNotes`. A `lane` that is out of range gives those of lane 0.
    #[inline(always)]
    pub(super) fn notes(self, lane: u32) -> u64 {
        element(self.map.notes, if lane < LANES { lane } else { 0 }, size_of::<LaneNotes>() as u32)
    }

    /// The position and generation of the actor that a lane found for its message, in a keyed kernel.
    #[inline(always)]
    pub(crate) fn receiver(self, lane: u32) -> Place<'a, [u32; 2]> {
        // SAFETY: only that lane writes it, and a team's other lanes read it after a barrier.
        unsafe { Place::at(self.notes(lane) + offset_of!(LaneNotes, receiver) as u64) }
    }

    /// The frame of a lane's message, with the actor that it is for in place of a key's hash.
    #[inline(always)]
    pub(crate) fn frame_of(self, message: Message<'a>, lane: u32) -> Frame {
        let mut frame = message.frame();
        if self.is_keyed() {
            [frame.actor, frame.generation] = self.receiver(lane).get();
        }
        frame
    }

    /// The generation of a slot, which is odd if it is empty or the shard has no such slot.
    #[inline(always)]
    pub(crate) fn generation(self, position: u32) -> u32 {
        let shard = self.shard();
        // SAFETY: the slot exists, and a generation is atomic.
        if shard.has_slot(position) { unsafe { shard.generation(shard.row(position)) } } else { 1 }
    }

    /// When the actor at this position last got a message by key, if the shard has that slot and its actors expire.
    /// One lane at a time may write it, while no handler runs.
    #[inline(always)]
    pub(crate) fn last_used(self, position: u32) -> Option<Place<'a, Stamp>> {
        let shard = self.shard();
        // SAFETY: the slot exists. Only its worker uses this field, and the generation is not needed for it.
        shard.has_slot(position).then(|| unsafe { shard.found(position, 0) }.last_used()).flatten()
    }

    /// Starts a new actor in a keyed slot whose actor has stopped, unless it has one. Returns the actor's generation.
    ///
    /// # Safety
    ///
    /// The position is from the key table, and no other lane is at that slot.
    #[inline]
    pub(crate) unsafe fn revive(self, position: u32) -> u32 {
        if self.shard().is_poisoned(position) {
            return self.generation(position) & !1;
        }
        // SAFETY: a slot that the key table names has its key, and no other lane is at this one.
        unsafe { Slot::revived(self.shard(), position) }.generation
    }

    /// Answers the host's request for an actor's state, which has the tag `Flag::READ`, and ignores other messages. The
    /// reply is a word, 0 for no actor, 1 for a living one and 2 for a poisoned one, and then any state.
    #[inline(always)]
    pub(crate) fn answer_read(
        self,
        message: Message<'a>,
        actor: Option<&Slot<'a>>,
        is_poisoned: bool,
    ) {
        if message.flag.tag() != Flag::READ {
            return;
        }
        // SAFETY: only the host sends this tag, to a partition, and never as a direct `ask`. A partition's cells
        // have room for a word and a state, and a keyed state is aligned and padded to 8.
        self.with_cell(message, |cell| unsafe {
            let reply = cell.payload().as_ptr().addr() as u64;
            Place::at(reply).set(u64::from(actor.is_some()) + u64::from(is_poisoned));
            if let Some(actor) = actor {
                copy_words(actor.state().addr() as u64, reply + 8, self.map.route.state_size);
            }
        });
    }

    /// The kernel's expiry settings, and the last message that an idle actor gets. `None` if actors do not expire.
    #[inline]
    pub(crate) fn expiry(self) -> Option<(Expiry, Payload<'a>)> {
        let (address, room) = (self.map.expiry, self.map.route.message_size);
        // SAFETY: the plan laid both out, and they are only written when the host initialises the region.
        self.map.expires().then(|| unsafe {
            (Place::at(address).get(), Payload::at(address + size_of::<Expiry>() as u64, room))
        })
    }
}

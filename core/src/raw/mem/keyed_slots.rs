//! The slots of a keyed kernel, which only their own worker fills.

use core::mem::offset_of;

use super::place::{Payload, Place, copy_words, element};
use super::{Message, Shard, Slot, Worker};
use crate::raw::arch::{self, LANES};
use crate::raw::{Expiry, Flag, Frame, LaneNotes, Layers, Stamp};

impl Shard<'_> {
    /// Lists the slot of an actor that has stopped. Lanes may do so side by side.
    ///
    /// The list's head is a position plus 1, or 0. A slot's link is the rest of the list plus 1, or 0
    /// if the slot is not listed.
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

    /// Takes an empty slot off the list of stopped actors. It skips slots that have got a new actor meanwhile.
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
                self.vacant().store(u64::from(arch::load32(link) - 1));
                arch::store32(link, 0);
                if self.generation(self.row(position)) & 1 != 0 {
                    return Some(position);
                }
            }
        }
    }
}

impl<'a> Slot<'a> {
    /// A keyed slot's actor. If it has stopped, or there never was one, a new one starts.
    ///
    /// # Safety
    ///
    /// The slot has its key, and is the caller's.
    #[cfg_attr(target_arch = "nvptx64", inline(never))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline)]
    pub(super) unsafe fn revived(shard: Shard<'a>, position: u32) -> Self {
        // SAFETY: the slot exists, and no other lane has it. A keyed kernel has the first state,
        // and both that and a record's state are aligned and padded to 8.
        unsafe {
            let (route, row) = (shard.route, shard.row(position));
            let mut generation = shard.generation(row);
            if generation & 1 != 0 {
                // A busy key may use up its generations, and must still get a slot. So they wrap.
                generation = match generation {
                    1 | u32::MAX => route.keys.first_generation(),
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

    /// Starts a new actor in a keyed slot whose actor has stopped, and returns its generation.
    ///
    /// # Safety
    ///
    /// The position is from the key table, and no other lane is at that slot.
    #[inline]
    pub(crate) unsafe fn revive(self, position: u32) -> u32 {
        // SAFETY: a slot that the key table names has its key, and no other lane is at this one.
        unsafe { Slot::revived(self.shard(), position) }.generation
    }

    /// Answers a message that has the tag `Flag::READ` with the state of its actor, if there is one.
    #[inline(always)]
    pub(crate) fn answer_read(self, message: Message<'a>, actor: Option<&Slot<'a>>) {
        if message.flag.tag() != Flag::READ {
            return;
        }
        // SAFETY: only the host sends this tag, to a partition, and never on the express line. A partition's cells
        // have room for a word and a state, and a keyed state is aligned and padded to 8.
        self.with_cell(message, |cell| unsafe {
            let reply = cell.payload().as_ptr().addr() as u64;
            Place::at(reply).set(u64::from(actor.is_some()));
            if let Some(actor) = actor {
                copy_words(actor.state().addr() as u64, reply + 8, self.map.route.state_size);
            }
        });
    }

    /// The kernel's expiry settings, and the last message that an idle actor gets. `None` if actors do not expire.
    #[inline]
    pub(crate) fn expiry(self) -> Option<(Expiry, Payload<'a>)> {
        let (address, room) = (self.map.expiry, self.map.route.message_size);
        // SAFETY: the plan laid both out, and only the seed writes them.
        self.map.expires().then(|| unsafe {
            (Place::at(address).get(), Payload::at(address + size_of::<Expiry>() as u64, room))
        })
    }
}

//! The router's view of a [`Parcel`]: its columns, its counts, and the kernel's mailboxes and slots. A *column* is an
//! array that holds one field, or the whole, of each message, reply or state.

use core::mem::offset_of;

use super::mailbox::{flag_of, write_frame};
use super::place::{AtomicWord, Place, copy_words, element};
use super::stream::Filled;
use super::{Ring, Shard};
use crate::raw::{
    Column, Findings, Flag, Frame, Items, Keys, Layers, Parcel, Portion, Reply, ReplyTicket, Stamp,
    Verdict, arch,
};

/// Copies `size` bytes, `unit` at a time.
///
/// # Safety
///
/// Both addresses are valid for that many bytes, and they and the size are multiples of the unit, which is 1, 4 or 8.
#[inline(always)]
unsafe fn copy(from: u64, to: u64, size: u32, unit: u32) {
    let mut done = 0;
    while done < u64::from(size) {
        arch::no_unrolling();
        // SAFETY: one more unit lies within both ranges, and is aligned.
        unsafe {
            match unit {
                8 => copy_words(from + done, to + done, 8),
                4 => Place::at(to + done).set(Place::<u32>::at(from + done).get()),
                _ => Place::at(to + done).set(Place::<u8>::at(from + done).get()),
            }
        }
        done += u64::from(unit);
    }
}

impl Column {
    #[inline(always)]
    fn element(&self, item: u32) -> u64 {
        element(self.address, item, self.stride)
    }

    /// One 8-byte word of an element. The element's last word is padded with zeros.
    ///
    /// # Safety
    ///
    /// The column has this element, which has at least a byte of this word.
    #[inline(always)]
    unsafe fn word(&self, item: u32, word: u32) -> u64 {
        let (start, length) = (self.element(item) + 8 * u64::from(word), self.size - 8 * word);
        // SAFETY: only the element's own bytes are read, in units that they are aligned to.
        unsafe {
            let half = |at: u64| u64::from(Place::<u32>::at(start + at).get());
            let byte = |at: u32| u64::from(Place::<u8>::at(start + u64::from(at)).get());
            match self.unit {
                8 => Place::at(start).get(),
                4 => half(0) | if length > 4 { half(4) << 32 } else { 0 },
                _ => (0..length.min(8)).rfold(0, |word, at| {
                    arch::no_unrolling();
                    word << 8 | byte(at)
                }),
            }
        }
    }
}

/// A parcel whose addresses are known to be valid. An *item* is the number of one of its messages or slots. A *tile* is
/// consecutive items that one warp counts, with one *bin* for each receiving worker, or a single bin for slots.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParcelView<'a>(pub &'a Parcel);

impl<'a> ParcelView<'a> {
    /// Stands for the index or hash of an item that is left out. Neither can have this value.
    pub const NONE: u32 = u32::MAX;

    /// # Safety
    ///
    /// The parcel comes from `Plan::parcel`. Its arrays have the lengths that its counts imply, and with the kernel's
    /// private region they are valid for `'a`. For each column, `offset + size` is at most the size of the message, reply
    /// or state whose field it holds. Any one element of those arrays is used by one lane at a time, and the view's
    /// methods are only given items, tiles and bins that exist.
    #[inline(always)]
    pub unsafe fn new(parcel: &'a Parcel) -> Self {
        Self(parcel)
    }

    #[inline(always)]
    fn number(array: u64, index: u32) -> Place<'a, u32> {
        // SAFETY: each caller passes one of the parcel's arrays, and `new` requires that one lane at a time uses an
        // element.
        unsafe { Place::at(element(array, index, 4)) }
    }

    #[inline(always)]
    pub fn index(self, item: u32) -> Place<'a, u32> {
        Self::number(self.0.indices, item)
    }

    #[inline(always)]
    pub fn rank(self, item: u32) -> Place<'a, u32> {
        Self::number(self.0.ranks, item)
    }

    #[inline(always)]
    pub fn tile_count(self, tile: u32, bin: u32) -> Place<'a, u32> {
        Self::number(self.0.tile_counts, tile * self.0.bins + bin)
    }

    #[inline(always)]
    pub fn total(self, bin: u32) -> Place<'a, u32> {
        Self::number(self.0.totals, bin)
    }

    #[inline(always)]
    pub fn portion(self, worker: u32) -> Portion {
        // SAFETY: there is a portion for each worker, and only the host writes them, between launches.
        unsafe { Place::at(element(self.0.portions, worker, size_of::<Portion>() as u32)) }.get()
    }

    /// Tells the host of a finding: raises the word at this offset in the `Findings` to at least `value`.
    #[inline(always)]
    fn find(self, offset: usize, value: u64) {
        // SAFETY: the findings are atomic words.
        let word = unsafe { AtomicWord::at(self.0.findings + offset as u64) };
        if word.load() < value {
            word.fetch_max(value);
        }
    }

    #[inline(always)]
    fn columns(address: u64, count: u32) -> impl Iterator<Item = Column> {
        (0..count).map(move |number| {
            arch::no_unrolling();
            // SAFETY: each caller passes one of the parcel's two arrays of columns, which the router never writes.
            unsafe { Place::at(element(address, number, size_of::<Column>() as u32)) }.get()
        })
    }

    /// Copies each part of a reply or a state to element `item` of its output column.
    ///
    /// # Safety
    ///
    /// A value of the outputs' type lies at `value`.
    #[inline(always)]
    unsafe fn put_out(self, item: u32, value: u64) {
        let align = Column::unit_of(value as u32);
        for column in Self::columns(self.0.outputs, self.0.output_count) {
            let (from, unit) = (value + u64::from(column.offset), column.unit.min(align));
            // SAFETY: the part lies within the value, and the element is this lane's.
            unsafe { copy(from, column.element(item), column.size, unit) };
        }
    }

    /// The index of a message's receiver, or its key's hash. An index that is out of range is reported, and gives `NONE`.
    #[inline(always)]
    pub fn receiver(self, item: u32) -> u32 {
        let Parcel { receivers, route, items, .. } = self.0;
        // SAFETY: there is a receiver for each item, and no word beyond its size is read.
        let word = |word| unsafe { receivers.word(item, word) };
        if *items == Items::BY_KEY {
            return route.keys.hash_words((0..receivers.size.div_ceil(8)).map(|number| {
                arch::no_unrolling();
                word(number)
            }));
        }
        let index = word(0);
        if *items == Items::BY_INDEX && index >= self.0.index.into() {
            self.find(offset_of!(Findings, from_stray), (self.0.count - item).into());
            return Self::NONE;
        }
        index as u32
    }

    #[inline(always)]
    fn cell(self, item: u32) -> u64 {
        element(self.0.cells, item, self.0.cell_size)
    }

    #[inline(always)]
    fn flag(self, item: u32) -> AtomicWord<'a> {
        // SAFETY: a cell begins with its flag, which is atomic.
        unsafe { AtomicWord::at(self.cell(item)) }
    }

    /// Marks a message's cell as not answered, if it has one.
    #[inline(always)]
    pub fn clear_cell(self, item: u32) {
        if self.0.number != Parcel::NO_REPLIES {
            self.flag(item).store(0);
        }
    }

    /// Copies a message into the slot for message `number` of its worker's mailbox.
    ///
    /// # Safety
    ///
    /// `index` is the message's receiver. The host has given the message this number, after the worker read the slot's
    /// last message.
    #[inline(always)]
    pub unsafe fn fill(self, item: u32, index: u32, number: u32, stamp: Stamp) -> Filled<'a> {
        let (parcel, (worker, actor)) = (self.0, self.0.route.locate(index));
        let shard = parcel.route.base + u64::from(worker) * parcel.route.part;
        let (mask, receivers) = (parcel.mailbox_mask, &parcel.receivers);
        // SAFETY: the slot is this lane's, and has room for a message and a key. Each column's part lies within a message.
        // Whoever stores to the table of cells meanwhile stores the same address, atomically.
        unsafe {
            let ring = Ring::new(shard + parcel.mailbox, mask, parcel.mailbox_slot_size, mask);
            let slot = ring.slot(number);
            let payload = slot + size_of::<Frame>() as u64;
            for word in 0..parcel.cleared.div_ceil(8) {
                arch::no_unrolling();
                Place::at(element(payload, word, 8)).set(0u64);
            }
            for column in Self::columns(parcel.inputs, parcel.input_count) {
                let to = payload + u64::from(column.offset);
                copy(column.element(item), to, column.size, column.unit);
            }
            let mut generation = 0;
            if parcel.items == Items::BY_KEY {
                generation = Keys::generation(parcel.message_size as usize);
                let key = payload + u64::from(generation & !7);
                copy(receivers.element(item), key, receivers.size, receivers.unit);
            } else if parcel.items == Items::BY_ADDRESS {
                generation = (receivers.word(item, 0) >> 32) as u32;
            }
            let mut ticket = ReplyTicket::NONE;
            if parcel.number != Parcel::NO_REPLIES {
                ticket = ReplyTicket::of_parcel(parcel.number, item);
                AtomicWord::at(element(shard + parcel.cell_table, parcel.number, 8))
                    .store(parcel.cells);
            }
            let flag = Flag::new(parcel.tag, ticket);
            write_frame(slot, &Frame { actor, generation, stamp, flag });
            Filled(flag_of(slot), Flag(flag.0 | ring.lap(number)))
        }
    }

    /// Copies a message's reply to the outputs, or notes that it has none. No worker writes its cell meanwhile.
    #[inline(always)]
    pub fn gather(self, item: u32) {
        let cell = self.cell(item);
        // SAFETY: the cell is this lane's. The reply's bytes follow its `Reply` header, at a multiple of 8.
        unsafe {
            let stamp = Place::at(cell + offset_of!(Reply, stamp) as u64).get();
            let front = Reply { flag: self.flag(item).load(), stamp };
            if let Some((Verdict::HANDLED, stamp)) = front.in_parcel() {
                self.put_out(item, cell + size_of::<Reply>() as u64);
                self.find(offset_of!(Findings, latest), stamp.0);
            } else {
                self.find(offset_of!(Findings, has_failures), 1);
            }
        }
    }

    /// The shard and the position of a slot.
    #[inline(always)]
    fn slot(self, item: u32) -> (Shard<'a>, u32) {
        let route = &self.0.route;
        let (worker, position) = route.locate(self.0.index + item);
        // SAFETY: the route is the kernel's, whose first shard is at its base.
        (unsafe { Shard::new(route, 0, route.base) }.sibling(worker), position)
    }

    /// Whether a slot has an actor, even one that a failure has poisoned.
    #[inline(always)]
    pub fn is_alive(self, item: u32) -> bool {
        let (shard, position) = self.slot(item);
        // SAFETY: the kernel has this slot. A keyed one has a link, which is atomic.
        unsafe {
            shard.generation(shard.row(position)) & 1 == 0
                || shard.route.keys.is_keyed != 0
                    && arch::load32(shard.link(position)) & Layers::POISONED != 0
        }
    }

    /// Copies a slot's state, and any key, to element `place` of the output columns, unless they are too short.
    #[inline(always)]
    pub fn export(self, item: u32, place: u32) {
        let (Parcel { route, receivers, .. }, (shard, position)) = (self.0, self.slot(item));
        if u64::from(place) >= self.0.room {
            return;
        }
        // SAFETY: the kernel has this slot, and is frozen. The column of receivers has the size of a key, or 0.
        unsafe {
            let (row, to) = (shard.row(position), receivers.element(place));
            let state = shard.current_state(row);
            self.put_out(place, state);
            if route.keys.is_keyed != 0 {
                copy(row.field(Layers::KEY, 0), to, receivers.size, receivers.unit);
            }
        }
    }
}

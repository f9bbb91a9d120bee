//! A worker's table from keys to the positions of their slots. Only that worker uses it.
//!
//! The table has open addressing with linear probing, and is about half full at most. An empty entry is 0. Any other
//! has a position plus 1 in its low bits, and the upper bits of the key's hash in the rest. The keys are in the slots,
//! so a larger table is built from the slots, in the same memory.
//!
//! Each slot that has been used has one entry. When its actor stops, the slot joins a list, and keeps its key and its
//! entry until another key takes it. So stopping does not change the table, and several lanes can stop actors at once.
//! A message for the old key meanwhile starts a new actor in the same slot.

use super::place::{Place, element, pointer};
use super::{Message, Shard, Slot, StateView};
use crate::raw::arch::{self, LANES};
use crate::raw::{Keys, Layers, Route, WorkerState};

/// How many slots ahead a rebuild prefetches the table's entry.
const AHEAD: u32 = 16;

/// The address of a key, in a message or in a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key(u64);

impl Key {
    /// The key's words. In a message, other bytes may follow the key in its last word, so those are masked out.
    #[inline(always)]
    fn words(self, keys: &Keys) -> impl Iterator<Item = u64> {
        let size = keys.size;
        (0..size.div_ceil(8)).map(move |word| {
            arch::no_unrolling();
            // SAFETY: a `Key` always points to this many words, which nobody writes meanwhile.
            let value: u64 = unsafe { Place::at(element(self.0, word, 8)) }.get();
            value & u64::MAX >> (8 * (8 * word + 8).saturating_sub(size))
        })
    }

    #[inline(always)]
    fn equals(self, other: Self, keys: &Keys) -> bool {
        if keys.size == 8 {
            // SAFETY: both keys are one aligned word, which nobody writes meanwhile.
            return unsafe { Place::<u64>::at(self.0).get() == Place::at(other.0).get() };
        }
        self.words(keys).zip(other.words(keys)).all(|(a, b)| a == b)
    }

    /// Every lane calls this, and gets the key that `lane` passes.
    #[inline(always)]
    pub fn of_lane(self, lane: u32) -> Self {
        Self(arch::broadcast(self.0, lane))
    }
}

impl Message<'_> {
    /// The key in a message to this kernel, at the offset that `generation` encodes. It may only be read if the message
    /// was sent by key.
    #[inline(always)]
    pub fn key(self, route: &Route, generation: u32) -> Key {
        // Every slot ends with room for a key, so this stays in the slot whatever the sender said.
        let last = route.message_size.wrapping_sub(route.keys.size) & !7;
        Key(self.as_ptr().addr() as u64 + u64::from((generation & !7).min(last)))
    }
}

/// A view of the key table, valid until the next rebuild.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyTable<'a> {
    shard: Shard<'a>,
    /// One less than its size, a power of two.
    mask: u32,
}

impl<'a> KeyTable<'a> {
    #[inline(always)]
    fn entry(self, place: u32) -> Place<'a, u32> {
        // SAFETY: the kernel has the layers for `mask + 1` entries: see `rebuild_key_table`. Lanes
        // write the table only between two barriers, and then no two have the same entry.
        unsafe { Place::at(self.address(place)) }
    }

    #[inline(always)]
    fn address(self, place: u32) -> u64 {
        let (place, shift) = (place & self.mask, self.shard.route.layers.entry_shift);
        // SAFETY: the kernel has the layers for `mask + 1` entries, and the place is cut to the mask.
        element(unsafe { self.shard.chunk(place >> shift) }, place & !(u32::MAX << shift), 4)
    }

    /// # Safety
    ///
    /// The slot at this position has been used.
    #[inline(always)]
    unsafe fn key_at(self, position: u32) -> Key {
        // SAFETY: a kernel with a key table grows, and the layer of a slot that has been used exists.
        Key(unsafe { self.shard.record(position) }.field(Layers::KEY, 0))
    }

    /// The hash that messages to a slot's key carry.
    ///
    /// # Safety
    ///
    /// As for `key_at`.
    #[inline]
    unsafe fn hash_at(self, position: u32) -> u32 {
        let route = self.shard.route;
        // SAFETY: the slot has been used, so it exists and holds a key.
        route.locate(route.keys.hash_words(unsafe { self.key_at(position) }.words(&route.keys))).1
    }

    /// The first position for this hash that `is_right` accepts.
    #[inline(always)]
    fn probe(self, hash: u32, mut is_right: impl FnMut(u32) -> bool) -> Option<u32> {
        let mut place = hash;
        loop {
            // A loop of its own, so that lanes whose searches differ in length compare their keys together.
            let entry = loop {
                let entry = self.entry(place).get();
                place = place.wrapping_add(1);
                if (entry & self.mask == 0) | (entry ^ hash <= self.mask) {
                    break entry;
                }
            };
            let position = (entry & self.mask).checked_sub(1)?;
            if is_right(position) {
                return Some(position);
            }
        }
    }

    /// The position and the generation of the slot that has this key. Its actor may have stopped.
    #[cfg_attr(target_arch = "nvptx64", inline(never))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
    pub fn find(self, hash: u32, key: Key) -> Option<[u32; 2]> {
        let (shard, mut generation) = (self.shard, 0);
        let has_key = |position| {
            // SAFETY: an entry names a slot that has been used.
            let row = unsafe { shard.record(position) };
            generation = shard.generation(row);
            Key(row.field(Layers::KEY, 0)).equals(key, &shard.route.keys)
        };
        let position = self.probe(hash, has_key)?;
        Some([position, generation])
    }

    /// Prefetches the entry at which a lookup of this hash begins.
    #[inline(always)]
    pub fn prefetch_entry(self, hash: u32) {
        arch::prefetch(pointer(self.address(hash)), false);
    }

    /// Prefetches the slot that a lookup of this hash will probably find.
    #[inline(always)]
    pub fn prefetch_slot(self, hash: u32) {
        if let Some(position) = self.probe(hash, |_| true) {
            // SAFETY: an entry names a slot that has been used.
            let start = unsafe { self.shard.record(position) }.field(0, 0);
            let last = self.shard.route.layers.record_size.min(128) - 1;
            [0, last / 2, last]
                .into_iter()
                .for_each(|offset| arch::prefetch(pointer(start + u64::from(offset)), true));
        }
    }

    #[inline]
    fn first_empty(self, mut place: u32) -> u32 {
        while self.entry(place).get() != 0 {
            place = place.wrapping_add(1);
        }
        place & self.mask
    }

    #[inline]
    fn set(self, place: u32, hash: u32, position: u32) {
        self.entry(place).set(hash & !self.mask | (position + 1));
    }

    /// Removes a slot's entry, and moves back the entries that collisions had pushed past it.
    ///
    /// # Safety
    ///
    /// The slot at this position has been used, and no other lane is using the table.
    #[cfg_attr(target_arch = "nvptx64", inline(never))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline)]
    unsafe fn remove(self, position: u32) {
        // SAFETY: the slot to remove has been used, and so has every slot that an entry names.
        let home = |position| unsafe { self.hash_at(position) };
        let mut gap = home(position);
        while self.entry(gap).get() & self.mask != position + 1 {
            gap = gap.wrapping_add(1);
        }
        let mut place = gap.wrapping_add(1);
        while let entry @ 1.. = self.entry(place).get() {
            let distance = place.wrapping_sub(home((entry & self.mask) - 1)) & self.mask;
            if distance >= place.wrapping_sub(gap) {
                self.entry(gap).set(entry);
                gap = place;
            }
            place = place.wrapping_add(1);
        }
        self.entry(gap).set(0);
    }

    /// Starts the actor of a key, unless it is alive or poisoned. Returns its position, or `None` if that needs a new
    /// slot and the shard has none. Without `may_create` it starts nothing, and only finds a living or poisoned actor.
    ///
    /// # Safety
    ///
    /// No other lane is using the table or a slot, and `state` is this worker's.
    #[inline]
    unsafe fn start(
        self,
        state: &mut WorkerState,
        hash: u32,
        key: Key,
        may_create: bool,
    ) -> Option<u32> {
        let (shard, keys) = (self.shard, &self.shard.route.keys);
        // SAFETY: no other lane is using the table or a slot. Each position is from the table, from
        // the list of stopped actors, or is checked.
        unsafe {
            let found = self.find(hash, key);
            let position = if let Some([position, _]) = found
                && shard.is_poisoned(position)
            {
                return Some(position);
            } else if !may_create {
                return found
                    .filter(|[_, generation]| generation & 1 == 0)
                    .map(|[position, _]| position);
            } else if let Some([position, _]) = found {
                position
            } else {
                let position = match shard.pop_stopped() {
                    Some(position) => {
                        self.remove(position);
                        position
                    }
                    None if shard.has_slot(state.keys_used) => {
                        state.keys_used += 1;
                        state.keys_used - 1
                    }
                    None => return None,
                };
                let own = self.key_at(position).0;
                for (word, value) in (0..).zip(key.words(keys)) {
                    Place::at(element(own, word, 8)).set(value);
                }
                self.set(self.first_empty(hash), hash, position);
                position
            };
            Slot::revived(shard, position);
            Some(position)
        }
    }
}

impl<'a> StateView<'a> {
    /// `None` unless the kernel is keyed, and has built its table.
    #[inline(always)]
    pub fn key_table(&self) -> Option<KeyTable<'a>> {
        (self.key_mask != 0).then(|| KeyTable { shard: self.worker.shard(), mask: self.key_mask })
    }

    /// Whether the table is half full, or has not been built.
    #[inline(always)]
    pub fn needs_key_table(&self) -> bool {
        self.keys_used >= self.key_mask / 2 + u32::from(self.key_mask != 0)
    }

    /// Builds the table anew, sized for the slots in use. Every lane calls this, while none is using the table.
    #[inline]
    pub fn rebuild_key_table(&mut self) {
        let (shard, used) = (self.worker.shard(), self.keys_used);
        if shard.route.keys.is_keyed == 0 {
            return;
        }
        // The table lies in the chunks of the slots in use. They have room for this many entries, and even the first
        // chunk has room for `MIN_ENTRIES`.
        let size = (Layers::ENTRIES_PER_SLOT << used.max(1).ilog2()).max(Layers::MIN_ENTRIES);
        self.update(|state| state.key_mask = size - 1);
        let table = KeyTable { shard, mask: size - 1 };
        for first in (0..size).step_by(Layers::MIN_ENTRIES as usize) {
            let start = table.address(first);
            for entry in (arch::lane()..Layers::MIN_ENTRIES).step_by(LANES as usize) {
                // SAFETY: a chunk's entries are a multiple of the minimum, and one lane has each.
                unsafe { Place::at(element(start, entry, 4)) }.set(0u32);
            }
        }
        // SAFETY: the position is below `used`.
        let hash_at = |position: u32| unsafe { table.hash_at(position.min(used - 1)) };
        for first in (0..used).step_by(LANES as usize) {
            if LANES == 1 {
                table.prefetch_entry(hash_at(first + AHEAD));
            }
            let position = first + arch::lane();
            let (hash, mut is_waiting) = (hash_at(position), position < used);
            // Of the lanes that want the same entry, the first gets it and the others look again.
            while arch::any(is_waiting) {
                arch::sync();
                let place = table.first_empty(hash);
                let rivals = arch::peers(if is_waiting { place.into() } else { u64::MAX });
                arch::sync();
                if is_waiting && arch::rank(rivals) == 0 {
                    table.set(place, hash, position);
                    is_waiting = false;
                }
            }
        }
        arch::sync();
    }

    /// Every lane calls this with the same key, while none is using a slot. The leader runs [`KeyTable::start`], and
    /// every lane gets the result.
    #[inline]
    pub fn start_keyed(&mut self, hash: u32, key: Key, may_create: bool) -> Option<u32> {
        let (table, mut position) = (self.key_table()?, u32::MAX);
        self.update(|state| {
            // SAFETY: the leader does this alone, on its worker's state.
            position = unsafe { table.start(state, hash, key, may_create) }.unwrap_or(u32::MAX)
        });
        Some(arch::shuffle(position, 0)).filter(|&position| position != u32::MAX)
    }
}

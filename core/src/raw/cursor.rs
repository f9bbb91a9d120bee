//! The cursor protocol of a single-producer, single-consumer ring.
//!
//! A ring is an array of slots and two cursors, each with one writer: `head` counts the items
//! written, and `tail` those read. Only loads and stores touch them, so the two ends may be on
//! opposite sides of PCIe. Nothing is read into a slot's contents, so any payload is valid.
//!
//! Each end keeps its slot number beside its count. That allows any capacity, and lets the counts
//! wrap. This module only says which slots an end owns; the caller does the reading and writing.

use portable_atomic::{AtomicU64, Ordering};

/// A shared counter. It is a trait so that a model checker can supply its own.
pub trait Cursor {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn fence(order: Ordering);
}

impl Cursor for AtomicU64 {
    #[inline]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    #[inline]
    fn fence(order: Ordering) {
        portable_atomic::fence(order);
    }
}

/// The slot that is `steps` after `slot`, for `slot < capacity` and `steps <= capacity`.
#[inline]
fn forward(slot: u32, steps: u32, capacity: u32) -> u32 {
    let to_end = capacity.wrapping_sub(slot);
    if steps < to_end { slot.wrapping_add(steps) } else { steps.wrapping_sub(to_end) }
}

/// The producer's private state.
#[derive(Debug)]
pub struct Writer {
    head: u64,
    /// The consumer's cursor as last seen.
    tail: u64,
    slot: u32,
    capacity: u32,
}

impl Writer {
    /// The end of an empty ring whose cursors both hold `start`.
    pub const fn new(capacity: u32, start: u64) -> Self {
        Self { head: start, tail: start, slot: 0, capacity }
    }

    /// How many slots are known to be free.
    #[inline]
    pub fn room(&self) -> u32 {
        (self.capacity).wrapping_sub(self.head.wrapping_sub(self.tail) as u32)
    }

    /// How many slots are free. It reads `tail` only if fewer than `wanted` are known to be.
    #[inline]
    pub fn reserve(&mut self, wanted: u32, tail: &impl Cursor) -> u32 {
        if self.room() < wanted {
            // Pairs with the store in `Reader::release`: the consumer's reads of these slots are over.
            self.tail = tail.load(Ordering::Acquire);
        }
        self.room()
    }

    /// Takes the next slot, which the caller fills before `publish`. There must be room.
    #[inline]
    pub fn claim(&mut self) -> u32 {
        debug_assert!(self.room() > 0);
        let slot = self.slot;
        self.slot = forward(slot, 1, self.capacity);
        self.head = self.head.wrapping_add(1);
        slot
    }

    /// Hands every claimed slot to the consumer, with one store.
    #[inline]
    pub fn publish(&self, head: &impl Cursor) {
        // Pairs with the fence in `Reader::refresh`: the slots' contents are visible with the count.
        head.store(self.head, Ordering::Release);
    }
}

/// The consumer's private state.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    /// The producer's cursor as last seen.
    pub(crate) head: u64,
    pub(crate) tail: u64,
    pub(crate) slot: u32,
    pub(crate) capacity: u32,
}

impl Reader {
    /// The end of an empty ring whose cursors both hold `start`.
    pub const fn new(capacity: u32, start: u64) -> Self {
        Self { head: start, tail: start, slot: 0, capacity }
    }

    /// How many slots are known to be filled.
    #[inline]
    pub fn available(&self) -> u32 {
        self.head.wrapping_sub(self.tail) as u32
    }

    /// Looks at `head` again, and returns how many slots are filled.
    #[inline]
    pub fn refresh<C: Cursor>(&mut self, head: &C) -> u32 {
        // A poll that finds nothing needs no fence, and on the GPU a fence is expensive.
        let seen = head.load(Ordering::Relaxed);
        if seen != self.head {
            // Pairs with the store in `Writer::publish`.
            C::fence(Ordering::Acquire);
            self.head = seen;
        }
        self.available()
    }

    /// The slot of the item at `offset`, which is below `available`.
    #[inline]
    pub fn slot(&self, offset: u32) -> u32 {
        forward(self.slot, offset, self.capacity)
    }

    /// Passes over `count` items, at most `available`. Their slots stay this end's until `release`.
    #[inline]
    pub fn consume(&mut self, count: u32) {
        debug_assert!(count <= self.available());
        self.slot = self.slot(count);
        self.tail = self.tail.wrapping_add(u64::from(count));
    }

    /// Hands every consumed slot back to the producer, with one store.
    #[inline]
    pub fn release(&self, tail: &impl Cursor) {
        // Pairs with the load in `Writer::reserve`.
        tail.store(self.tail, Ordering::Release);
    }
}

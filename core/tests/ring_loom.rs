//! The ring's cursor protocol under every interleaving and reordering that `loom` can find.
//!
//! The slots are `loom` cells, so an access that the cursors do not order is a failure.

use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};

use loom::cell::Cell;
use loom::sync::atomic::{AtomicU64, fence};
use loom::thread;
use warpring_core::raw::{Cursor, Reader, Writer};

// Which kind of operation loses its ordering, to show that the model needs each of them.
const NONE: u8 = 0;
const LOAD: u8 = 1;
const STORE: u8 = 2;
const FENCE: u8 = 3;

struct Modelled<const WEAK: u8>(AtomicU64);

impl<const WEAK: u8> Cursor for Modelled<WEAK> {
    fn load(&self, order: Ordering) -> u64 {
        self.0.load(if WEAK == LOAD { Relaxed } else { order })
    }

    fn store(&self, value: u64, order: Ordering) {
        self.0.store(value, if WEAK == STORE { Relaxed } else { order });
    }

    fn fence(order: Ordering) {
        if WEAK != FENCE {
            fence(order);
        }
    }
}

#[derive(Clone, Copy)]
struct Transfer {
    capacity: u32,
    start: u64,
    items: u32,
    /// The most that the producer publishes at once.
    write_batch: u32,
    /// The most that the consumer releases at once.
    read_batch: u32,
}

const ONE_SLOT: Transfer =
    Transfer { capacity: 1, start: 0, items: 3, write_batch: 1, read_batch: 1 };

impl Transfer {
    /// Sends the numbers below `items`, and expects each of them once, in order.
    fn check<const HEAD: u8, const TAIL: u8>(self) {
        loom::model(move || {
            let head = Modelled::<HEAD>(AtomicU64::new(self.start));
            let tail = Modelled::<TAIL>(AtomicU64::new(self.start));
            let slots: Vec<_> = (0..self.capacity).map(|_| Cell::new(u32::MAX)).collect();
            let ring = Rc::new((head, tail, slots));
            let shared = Rc::clone(&ring);
            let producer = thread::spawn(move || self.produce(&shared.0, &shared.1, &shared.2));
            self.consume(&ring.0, &ring.1, &ring.2);
            producer.join().unwrap();
        });
    }

    fn produce(self, head: &impl Cursor, tail: &impl Cursor, slots: &[Cell<u32>]) {
        let mut writer = Writer::new(self.capacity, self.start);
        let mut sent = 0;
        while sent < self.items {
            let wanted = self.write_batch.min(self.items - sent);
            let count = writer.reserve(wanted, tail).min(wanted);
            if count == 0 {
                thread::yield_now();
                continue;
            }
            (sent..sent + count).for_each(|item| slots[writer.claim() as usize].set(item));
            writer.publish(head);
            sent += count;
        }
    }

    fn consume(self, head: &impl Cursor, tail: &impl Cursor, slots: &[Cell<u32>]) {
        let mut reader = Reader::new(self.capacity, self.start);
        let mut received = 0;
        while received < self.items {
            let count = reader.refresh(head).min(self.read_batch);
            if count == 0 {
                thread::yield_now();
                continue;
            }
            for offset in 0..count {
                assert_eq!(slots[reader.slot(offset) as usize].get(), received + offset);
            }
            reader.consume(count);
            reader.release(tail);
            received += count;
        }
        assert_eq!(reader.refresh(head), 0);
    }
}

#[test]
fn one_slot_goes_back_and_forth() {
    ONE_SLOT.check::<NONE, NONE>();
}

#[test]
fn batches_cross_the_end_of_the_ring_while_the_cursors_wrap() {
    Transfer { capacity: 3, start: u64::MAX - 2, items: 5, write_batch: 2, read_batch: 3 }
        .check::<NONE, NONE>();
}

#[test]
fn a_consumer_that_stops_mid_batch_keeps_the_rest() {
    Transfer { capacity: 2, start: 0, items: 3, write_batch: 2, read_batch: 1 }
        .check::<NONE, NONE>();
}

#[test]
#[should_panic(expected = "Causality violation")]
fn publish_needs_its_release() {
    ONE_SLOT.check::<STORE, NONE>();
}

#[test]
#[should_panic(expected = "Causality violation")]
fn refresh_needs_its_fence() {
    ONE_SLOT.check::<FENCE, NONE>();
}

#[test]
#[should_panic(expected = "Causality violation")]
fn release_needs_its_release() {
    ONE_SLOT.check::<NONE, STORE>();
}

#[test]
#[should_panic(expected = "Causality violation")]
fn reserve_needs_its_acquire() {
    ONE_SLOT.check::<NONE, LOAD>();
}

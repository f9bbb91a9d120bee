//! A bounded, lock-free queue from one thread to another.
//!
//! ```
//! let (mut producer, mut consumer) = warpring::ring::bounded(3);
//! assert_eq!(producer.push_all(&mut (1..)), 3);
//! assert_eq!(producer.push(9), Err(9));
//! assert_eq!(consumer.pop(), Some(1));
//! ```

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use portable_atomic::AtomicU64;
use warpring_core::raw::arch::prefetch;
use warpring_core::raw::{Reader, Writer};

/// How many slots ahead each end prefetches.
const AHEAD: u32 = 16;

/// The two ends of a ring that holds exactly `capacity` items.
///
/// # Panics
///
/// If `capacity` is zero, or the slots do not fit in the address space.
pub fn bounded<T>(capacity: u32) -> (Producer<T>, Consumer<T>) {
    assert!(capacity > 0, "a ring needs at least one slot");
    let layout = Layout::array::<T>(capacity as usize).and_then(|items| items.align_to(128));
    // One more byte keeps the allocation from being empty.
    let (layout, _) =
        layout.and_then(|items| items.extend(Layout::new::<u8>())).expect("capacity overflow");
    // SAFETY: the layout is not empty.
    let slots = NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout));
    let (head, tail) = Default::default();
    let ring =
        Arc::new(Ring { head, tail, slots: slots.cast(), capacity, layout, items: PhantomData });
    let producer = Producer { ring: Arc::clone(&ring), writer: Writer::new(capacity, 0) };
    let reader = Reader::new(capacity, 0);
    (producer, Consumer { ring, reader })
}

struct Ring<T> {
    head: CachePadded<AtomicU64>,
    tail: CachePadded<AtomicU64>,
    /// The slots start on a cache line, so that an item the size of a line never spans two.
    slots: NonNull<T>,
    capacity: u32,
    layout: Layout,
    /// Tells the compiler that the ring owns its items, and is written through shared references.
    items: PhantomData<UnsafeCell<T>>,
}

// SAFETY: the cursors give each slot to one end at a time, so items only move between threads.
unsafe impl<T: Send> Sync for Ring<T> {}
// SAFETY: the ring owns its slots, so sending it only moves its items to another thread.
unsafe impl<T: Send> Send for Ring<T> {}

impl<T> Ring<T> {
    /// A pointer to a slot, which is valid if `number` is below the capacity.
    #[inline]
    fn slot(&self, number: u32) -> *mut T {
        self.slots.as_ptr().wrapping_add(number as usize)
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        // SAFETY: both ends published their cursors when they were dropped, so these are the items that are
        // left. The slots were allocated with this layout.
        unsafe {
            for count in *self.tail.get_mut()..*self.head.get_mut() {
                self.slot((count % u64::from(self.capacity)) as u32).drop_in_place();
            }
            alloc::dealloc(self.slots.as_ptr().cast(), self.layout);
        }
    }
}

/// The end that puts items in. There is only one, so it is not `Clone`.
pub struct Producer<T> {
    ring: Arc<Ring<T>>,
    writer: Writer,
}

impl<T> Producer<T> {
    /// Writes an item to the next slot, without publishing it. The caller has made sure of room.
    #[inline(always)]
    fn write(&mut self, item: T) {
        let slot = self.ring.slot(self.writer.claim());
        if self.writer.room() > AHEAD {
            // Prefetch a later slot. The consumer read it a lap ago, so a store to it would miss the cache
            // and hold up every later store.
            prefetch(slot.wrapping_add(AHEAD as usize).cast(), true);
        }
        // SAFETY: a claimed slot is empty, and is this end's until it is published.
        unsafe { slot.write(item) };
    }

    /// Adds an item.
    ///
    /// # Errors
    ///
    /// Hands the item back if the ring is full.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), T> {
        if self.writer.reserve(1, &*self.ring.tail) == 0 {
            return Err(item);
        }
        self.write(item);
        self.writer.publish(&*self.ring.head);
        Ok(())
    }

    /// Takes as many items as fit, publishes them together, and returns how many there were.
    #[inline]
    pub fn push_all(&mut self, items: &mut impl Iterator<Item = T>) -> usize {
        let mut pushed = 0;
        while self.writer.reserve(1, &*self.ring.tail) != 0
            && let Some(item) = items.next()
        {
            self.write(item);
            pushed += 1;
        }
        self.writer.publish(&*self.ring.head);
        pushed
    }
}

/// Publishes the items that `push_all` had written, if its iterator panicked.
impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        self.writer.publish(&*self.ring.head);
    }
}

/// The end that takes items out. There is only one, so it is not `Clone`.
pub struct Consumer<T> {
    ring: Arc<Ring<T>>,
    reader: Reader,
}

impl<T> Consumer<T> {
    /// Takes the next item, without releasing its slot. The caller has made sure that an item is available.
    #[inline(always)]
    fn read(&mut self) -> T {
        let slot = self.ring.slot(self.reader.slot(0));
        if self.reader.available() > AHEAD {
            prefetch(slot.wrapping_add(AHEAD as usize).cast(), false);
        }
        self.reader.consume(1);
        // SAFETY: an available slot holds an item, and is this end's until it is released.
        unsafe { slot.read() }
    }

    /// Takes the oldest item, if there is one.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.reader.available() == 0 && self.reader.refresh(&*self.ring.head) == 0 {
            // A `pop_all` whose callback panicked has not released its slots.
            self.reader.release(&*self.ring.tail);
            return None;
        }
        let item = self.read();
        self.reader.release(&*self.ring.tail);
        Some(item)
    }

    /// Passes every item that is there to `each`, frees their slots together, and returns how many
    /// there were.
    #[inline]
    pub fn pop_all(&mut self, mut each: impl FnMut(T)) -> usize {
        let count = self.reader.refresh(&*self.ring.head);
        (0..count).for_each(|_| each(self.read()));
        self.reader.release(&*self.ring.tail);
        count as usize
    }

    /// How many items are there.
    pub(crate) fn len(&mut self) -> usize {
        self.reader.refresh(&*self.ring.head) as usize
    }
}

/// Releases the slots that `pop_all` had read, if its callback panicked.
impl<T> Drop for Consumer<T> {
    fn drop(&mut self) {
        self.reader.release(&*self.ring.tail);
    }
}

impl<T> fmt::Debug for Producer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Producer").field(&self.writer).finish()
    }
}

impl<T> fmt::Debug for Consumer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Consumer").field(&self.reader).finish()
    }
}

//! A shard: the part of a kernel's private region that belongs to one worker.

use core::mem::offset_of;
use core::ptr::NonNull;

use super::place::{AtomicWord, Place, element, pointer};
use crate::raw::{BufferEntry, Need, Quota, Route, ShardHeader};

/// A shard whose address is known to be valid. `inbox.rs`, `overflow.rs` and `slots.rs` add the
/// protocols by which workers use each other's shards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard<'a> {
    pub route: &'a Route,
    pub number: u32,
    pub(super) base: u64,
}

/// Defines an accessor for each named word of `ShardHeader`. `own` uses this shard's header, and `first` that of shard 0.
macro_rules! header_words {
    ($base:ident: $($visibility:vis $name:ident),*) => {$(
        #[inline(always)]
        $visibility fn $name(self) -> AtomicWord<'a> {
            // SAFETY: a shard begins with its header, whose words are atomic.
            unsafe { AtomicWord::at(self.$base() + offset_of!(ShardHeader, $name) as u64) }
        }
    )*};
}

impl<'a> Shard<'a> {
    /// # Safety
    ///
    /// The route comes from `Plan::map`, its private region is valid for `'a` and was initialised by the host, and
    /// `base` is the address of shard `number`.
    #[inline(always)]
    pub(super) unsafe fn new(route: &'a Route, number: u32, base: u64) -> Self {
        Self { route, number, base }
    }

    /// Another shard of the same kernel. A number that is out of range gives shard 0.
    #[inline(always)]
    pub fn sibling(self, number: u32) -> Self {
        let number = if number < self.route.workers { number } else { 0 };
        Self { number, base: self.route.base + u64::from(number) * self.route.part, ..self }
    }

    #[inline(always)]
    fn own(self) -> u64 {
        self.base
    }

    #[inline(always)]
    fn first(self) -> u64 {
        self.route.base
    }

    header_words!(own: pub(super) queue, pub(super) overflow, pub(super) vacant);
    header_words!(own: pub congestion, pub is_running, pub logged, pub dropped, pub slots_left);
    header_words!(first: pub(super) epoch, pub(super) restarts);
    header_words!(first: pub(super) unmet_needs, pub(super) used_generations, pub(super) undo_log);

    /// How many layers the kernel's workers have asked for.
    #[inline]
    pub(super) fn wanted_layers(self, need: Need) -> AtomicWord<'a> {
        let words = self.first() + offset_of!(ShardHeader, wanted_layers) as u64;
        // SAFETY: the header has an atomic word for each need.
        unsafe { AtomicWord::at(element(words, need as u32, 8)) }
    }

    /// How many events, publications or timers the worker's handlers have made. `quota` says which.
    #[inline]
    pub fn used(self, quota: Quota) -> AtomicWord<'a> {
        let words = self.base + offset_of!(ShardHeader, used) as u64;
        // SAFETY: the header has an atomic word for each quota.
        unsafe { AtomicWord::at(element(words, quota as u32, 8)) }
    }

    /// Entry `number` of the kernel's table of buffers, or `None` beyond its end.
    #[inline]
    pub fn buffer(self, number: u32) -> Option<BufferEntry> {
        let header = self.first() + offset_of!(ShardHeader, buffers) as u64;
        // SAFETY: the host changes the table and these two words only while the kernel is frozen,
        // and the table has `length` places.
        unsafe {
            let [table, length]: [u64; 2] = Place::at(header).get();
            let place = element(table, number, size_of::<BufferEntry>() as u32);
            (u64::from(number) < length).then(|| Place::at(place).get())
        }
    }

    /// Where the kernel's settings are, if it has any.
    #[inline(always)]
    pub fn settings(self) -> Option<NonNull<u8>> {
        let word = self.first() + offset_of!(ShardHeader, settings) as u64;
        // SAFETY: the word is in the first shard's header, and the host writes it only before the kernel first runs.
        NonNull::new(pointer(unsafe { Place::<u64>::at(word) }.get()))
    }

    /// The index in its kernel of the actor at `position`.
    #[inline(always)]
    pub fn index(self, position: u32) -> u32 {
        self.route.index(self.number, position)
    }
}

//! An entry of the outbox that a handler has begun, and may fill with a message.

use core::marker::PhantomData;

use super::write_payload;
use crate::Data;
use crate::raw::{Entry, Flag, Keys, Kind, arch};

/// The tag, length and type of an entry's message. An entry reserved by a `Permit` gets its label only when the permit
/// is used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    tag: u32,
    length: u32,
    /// The fingerprint of the message's type, or 0.
    pub fingerprint: u64,
}

impl Label {
    pub const UNUSED: Self = Self { tag: Flag::UNUSED, length: 0, fingerprint: 0 };
    pub const STOP: Self = Self { tag: Flag::STOP, ..Self::UNUSED };

    #[inline(always)]
    pub const fn of<M: Data>(tag: u32) -> Self {
        Self { tag, length: size_of::<M>() as u32, fingerprint: M::LAYOUT.fingerprint }
    }

    /// The label of a message by key, whose payload is the message and then the key.
    #[inline(always)]
    pub const fn with_key<M: Data, K: Data>(tag: u32) -> Self {
        const { assert!(size_of::<K>() <= Keys::MAX_SIZE, "a key may have at most 128 bytes") };
        let length = size_of::<M>().next_multiple_of(8) + size_of::<K>();
        Self { length: length as u32, ..Self::of::<M>(tag) }
    }

    /// Labels an entry that has `room` bytes for its payload. A timer gets no fingerprint, because its `details` hold
    /// its delay and period.
    #[inline(always)]
    fn on(self, mut entry: Entry, room: u32) -> Entry {
        entry.frame.flag = entry.frame.flag.with_tag(self.tag);
        entry.length = if fits(self.length, room) { self.length } else { 0 };
        if entry.kind != Kind::TIMER {
            entry.details[1] = self.fingerprint;
        }
        entry
    }
}

/// Whether a payload fits in an entry with `room` bytes. Every entry has at least 256, so that any publication fits. No
/// actor of the program accepts a message that does not fit, so its payload can be left out.
#[inline(always)]
fn fits(length: u32, room: u32) -> bool {
    length <= 256 || length <= room
}

#[derive(Debug)]
pub(crate) struct Draft<'a> {
    /// Null if there is nothing to write, as for a team's lanes other than the leader, and under `Context::detached`.
    place: *mut Entry,
    room: u32,
    handler: PhantomData<&'a mut Entry>,
}

impl Draft<'_> {
    pub const NOWHERE: Self = Self { place: core::ptr::null_mut(), room: 0, handler: PhantomData };

    /// Writes an entry, whose payload is to follow.
    ///
    /// # Safety
    ///
    /// The place, and `room` bytes after it, are the caller's for the draft's lifetime. `room` is at
    /// least 256.
    #[inline(always)]
    pub unsafe fn new(place: *mut Entry, room: u32, entry: Entry, label: Label) -> Self {
        // SAFETY: `place` points to an entry that nobody else uses, so it is writable and not null.
        unsafe {
            core::hint::assert_unchecked(!place.is_null());
            arch::write_pairs::<_, 4>(place, label.on(entry, room));
        }
        Self { place, room, handler: PhantomData }
    }

    /// Labels an entry that a `Permit` reserved, now that its message is known.
    #[inline(always)]
    pub fn label(&self, label: Label) {
        if !self.place.is_null() {
            // SAFETY: a place that is not null is an entry that only this draft uses, and `new` has written it.
            unsafe { arch::write(self.place, label.on(arch::read(self.place), self.room)) };
        }
    }

    /// Writes the message and the key that the label describes.
    #[inline(always)]
    pub fn fill_with_key<M: Data, K: Data>(self, message: M, key: K) {
        let offset = size_of::<M>().next_multiple_of(8);
        if !self.place.is_null() && fits((offset + size_of::<K>()) as u32, self.room) {
            // SAFETY: the `room` bytes after the entry are this draft's. The key ends within them,
            // and starts at a multiple of 8.
            unsafe { write_payload(self.place.add(1).cast::<u8>().add(offset), key) };
        }
        self.fill(message);
    }

    /// Writes the message that the label describes.
    #[inline(always)]
    pub fn fill<M: Data>(self, message: M) {
        if !self.place.is_null() && fits(size_of::<M>() as u32, self.room) {
            // SAFETY: the `room` bytes after the entry are this draft's and are aligned to 8, and
            // the message fits in them.
            unsafe { write_payload(self.place.add(1).cast(), message) };
        }
    }
}

//! An entry of the outbox that a handler has begun, and may fill with a message.

use core::marker::PhantomData;

use super::write_payload;
use crate::raw::{Bytes, Entry, Flag, Kind, arch};

#[derive(Debug)]
pub(crate) struct Letter<'a> {
    /// Null for the lanes that follow a team's leader, and for a detached context.
    place: *mut Entry,
    flag: Flag,
    room: u32,
    kind: Kind,
    handler: PhantomData<&'a mut Entry>,
}

impl Letter<'_> {
    pub const NOWHERE: Self = Self {
        place: core::ptr::null_mut(),
        flag: Flag(0),
        room: 0,
        kind: Kind::NONE,
        handler: PhantomData,
    };

    /// Writes an entry that has no payload yet.
    ///
    /// # Safety
    ///
    /// The place, and `room` bytes after it, are the caller's for the letter's lifetime. `room` is at
    /// least 256.
    #[inline(always)]
    pub unsafe fn new(place: *mut Entry, room: u32, entry: Entry) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            core::hint::assert_unchecked(!place.is_null());
            arch::write(place, entry);
        }
        Self { place, flag: entry.frame.flag, room, kind: entry.kind, handler: PhantomData }
    }

    /// Writes the message. A timer's entry has no room for the `fingerprint` of `M`.
    #[inline(always)]
    pub fn fill<M: Bytes>(self, tag: u32, fingerprint: u64, message: M) {
        let Self { place, flag, room, kind, .. } = self;
        if place.is_null() {
            return;
        }
        // SAFETY: the promise made to `new`.
        unsafe {
            arch::write(&raw mut (*place).frame.flag, flag.with_tag(tag));
            if kind != Kind::TIMER {
                arch::write(&raw mut (*place).details[1], fingerprint);
            }
            // Every entry has room for a publication. A message that is too large is no program's, so
            // it has nowhere to go.
            if size_of::<M>() <= 256 || size_of::<M>() <= room as usize {
                arch::write(&raw mut (*place).length, size_of::<M>() as u32);
                write_payload(place.add(1).cast(), message);
            }
        }
    }
}

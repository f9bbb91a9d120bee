//! The *undo log*, which lets the host read a large kernel as it was at one moment, while the kernel keeps running.
//!
//! The host reads the slots in the order of their positions, a slice in each short freeze. Between freezes, before a
//! worker changes a slot that the host has yet to read, it copies the slot into the log. The host keeps the first copy
//! of each slot.
//!
//! The log is an `UndoHeader`, then a count of entries for each worker, and then each worker's entries.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Layers, Route};
use crate::data;

/// The start of the undo log. Only the host writes it, while the kernel is frozen.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct UndoHeader {
    /// The start and the end of the range of positions that the host has yet to read.
    pub unread: [u32; 2],
    /// How many entries each worker has room for, and the size of one.
    pub capacity: u32,
    pub entry_size: u32,
}

/// The front of an entry. Each `Route::changing_field` follows, at a multiple of 8.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct UndoEntry {
    pub position: u32,
    /// 1 if the slot had no actor before this message. The copy of the slot cannot show that, since a key's first
    /// message is logged after its actor was started.
    pub was_empty: u32,
}

impl UndoHeader {
    /// The offset in the log of a worker's count of entries.
    #[inline]
    pub const fn count(worker: u32) -> u64 {
        size_of::<Self>() as u64 + 8 * worker as u64
    }

    /// The offset of a worker's entry, in the log of a kernel with this many workers.
    #[inline]
    pub const fn entry(&self, workers: u32, worker: u32, number: u32) -> u64 {
        let before = worker as u64 * self.capacity as u64 + number as u64;
        Self::count(workers) + before * self.entry_size as u64
    }
}

impl Route {
    /// How many parts of a slot a message can change, in a kernel that does not spawn.
    pub const CHANGING_FIELDS: u32 = 6;

    /// The offset and the size of one of the `CHANGING_FIELDS` parts of a slot. The size is 0 if the kernel has no such
    /// part.
    #[inline]
    pub const fn changing_field(&self, number: u32) -> (u64, u32) {
        let (offset, size) = match number {
            0 => return (self.generations, 4),
            1 => return (Layers::KEY, self.keys.size),
            2 => (self.links, 4),
            3 => (self.epochs, 4),
            4 => (self.restarts, 8),
            _ => (self.states, self.state_size),
        };
        (offset, if offset == 0 { 0 } else { size })
    }
}

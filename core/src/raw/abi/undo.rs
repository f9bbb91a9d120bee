//! The *undo log*, which lets the host read a large kernel as it was at one moment, while that runs on.
//!
//! The host reads the slots in the order of their positions, a slice in each short freeze. In between, a worker copies each
//! slot that is yet to be read into the log before it changes that. The host keeps the first copy of each.
//!
//! The log is an `UndoHeader`, then a count of entries for each worker, and then each worker's entries.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Layers, Route};
use crate::data;

/// Only the host writes it, while the kernel is frozen.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct UndoHeader {
    /// The first position that is yet to be read, and the end of those.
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
    /// 1 if the slot had no actor before this message. That needs a flag, since a key's first message is logged after its
    /// actor was started.
    pub was_empty: u32,
}

impl UndoHeader {
    /// The offset of a worker's count.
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

    /// The offset and the size of one of those parts. The size is 0 if the kernel has no such part.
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

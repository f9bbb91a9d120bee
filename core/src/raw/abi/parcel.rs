//! A *parcel*: a part of a bulk call on the GPU, as arrays of receivers, messages and replies.
//!
//! The *router* is a CUDA kernel of its own, which runs beside the grid. It counts each worker's messages, and ranks each
//! message among its worker's. The host then numbers them within each mailbox's room, as it does for all others, and the
//! router copies them into those slots. Replies wait in cells in device memory, until the router gathers them.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Direct, Route};
use crate::data;
use crate::raw::Stamp;

/// One field of all of a parcel's values, as an array. The field may also be the whole value.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Column {
    /// The address of the first element, and the distance in bytes to the next.
    pub(crate) address: u64,
    pub(crate) stride: u32,
    /// The field's offset in its value.
    pub(crate) offset: u32,
    pub(crate) size: u32,
    /// How many bytes can be copied at a time: 1, 4 or 8.
    pub(crate) unit: u32,
}

impl Column {
    /// The most columns that a value can be given as.
    pub const MAX_COUNT: usize = 128;

    pub fn new(address: u64, stride: u32, offset: u32, size: u32) -> Self {
        let unit = Self::unit_of(address as u32 | stride | offset | size);
        Self { address, stride, offset, size, unit }
    }

    /// The largest of 8, 4 and 1 that divides a number.
    #[inline(always)]
    pub(crate) const fn unit_of(number: u32) -> u32 {
        match number % 8 {
            0 => 8,
            4 => 4,
            _ => 1,
        }
    }

    /// The same column, without its first `count` elements.
    pub fn skip(self, count: usize) -> Self {
        Self { address: self.address + count as u64 * u64::from(self.stride), ..self }
    }
}

/// What a parcel's items are.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Items(u32);

impl Items {
    /// Messages whose receivers are indices, of 4 or 8 bytes.
    pub const BY_INDEX: Self = Self(0);
    /// Messages whose receivers are an index and then a generation.
    pub const BY_ADDRESS: Self = Self(1);
    pub const BY_KEY: Self = Self(2);
    /// The slots of a frozen kernel, whose states are to be copied out: all, or those that have an actor.
    pub const SLOTS: Self = Self(3);
    pub const LIVING: Self = Self(4);
}

/// Describes a parcel to the router. It lies in device memory, and so does all that it points to.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct Parcel {
    pub route: Route,
    /// The offsets in a shard of the mailbox, and of the table that has the address of each parcel's cells.
    pub(crate) mailbox: u64,
    pub(crate) cell_table: u64,
    pub(crate) mailbox_mask: u32,
    pub(crate) mailbox_slot_size: u32,
    pub cell_size: u32,

    pub items: Items,
    pub count: u32,
    /// For `Items::BY_INDEX`, how many actors there are. If the items are slots, the index of the first.
    pub index: u32,
    pub tag: u32,
    /// The parcel's number among those that its kernel has under way, or `NO_REPLIES`.
    pub number: u32,
    /// The size of a message, and how many of those bytes are cleared first, since no column has them.
    pub message_size: u32,
    pub cleared: u32,
    /// The receiver of each message. If the items are slots, this column gets their keys instead, and may have the size
    /// 0.
    pub receivers: Column,
    /// Two arrays of `Column`, with their lengths: the messages, and the replies or states.
    pub inputs: u64,
    pub outputs: u64,
    pub input_count: u32,
    pub output_count: u32,

    /// One warp ranks each *tile* of consecutive items. A tile has `1 << tile_shift` items.
    pub tile_shift: u32,
    /// How many *bins* the items are counted in: one for each worker, or for slots just one.
    pub bins: u32,
    /// For each item, its receiver's index or hash, and how many items before it in its tile have the same bin.
    pub indices: u64,
    pub ranks: u64,
    /// For each tile and bin, how many items there are. The stage `SCAN` replaces that by how many the earlier tiles have.
    pub tile_counts: u64,
    /// For each bin, its count of items and its `Portion`.
    pub totals: u64,
    pub portions: u64,
    pub findings: u64,
    pub cells: u64,
    /// If the items are slots: how many elements the columns have room for.
    pub room: u64,
}

impl Parcel {
    /// The most items in a parcel, and the most parcels that a kernel has under way.
    pub const MAX_ITEMS: u32 = 1 << 20;
    pub const COUNT: u32 = 16;
    pub const NO_REPLIES: u32 = u32::MAX;
    /// Each worker has a table with the address of each parcel's cells. This is its offset from the worker's doors, and
    /// the size of the doors and the table together.
    pub(crate) const TABLE: u32 = Direct::DOORS_SIZE;
    pub(crate) const TABLE_END: u32 = Self::TABLE + 8 * Self::COUNT;
}

/// The range of a parcel's messages for one worker that the host has found room for in the mailbox.
#[data]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct Portion {
    /// How many of the worker's messages were delivered earlier, and how many are to be delivered now.
    pub skip: u32,
    pub count: u32,
    /// The number in the mailbox of the first message to be delivered now.
    pub number: u64,
}

/// Atomic words that begin as zeros, in which the router tells the host what it has come across.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Findings {
    /// 0 if every index names an actor. Otherwise the number of items from the first bad index to the parcel's end.
    pub from_stray: u64,
    /// Not zero if any cell was found without a reply.
    pub has_failures: u64,
    /// The latest timestamp of a reply.
    pub latest: Stamp,
}

/// The router's argument.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RouterLaunch {
    /// The address of the `Parcel`.
    pub parcel: u64,
    /// The timestamp of the messages that are delivered.
    pub stamp: Stamp,
    pub stage: RouterStage,
}

impl RouterLaunch {
    /// The name of the router's entry point in the PTX, and the threads in a block.
    pub const ENTRY: &str = "warpring_router";
    pub const BLOCK: u32 = 128;
}

/// What one launch of the router does.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct RouterStage(u64);

impl RouterStage {
    /// Finds each item's bin and its rank within its tile.
    pub const RANK: Self = Self(0);
    /// Adds up the tiles' counts.
    pub const SCAN: Self = Self(1);
    /// Copies each worker's `Portion` into its mailbox.
    pub const DELIVER: Self = Self(2);
    /// Copies the replies from their cells to the outputs.
    pub const GATHER: Self = Self(3);
    /// Copies the states of the ranked slots to the outputs.
    pub const EXPORT: Self = Self(4);
}

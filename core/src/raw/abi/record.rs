//! What the instrumented tiers write down.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Frame, Outcome};
use crate::data;
use crate::raw::Stamp;

/// How closely a kernel is watched.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Level(pub u32);

impl Level {
    pub const PRODUCTION: Self = Self(0);
    /// Each step adds to two histograms, and some trace a message.
    pub const OBSERVABLE: Self = Self(1);
    /// Besides, each message leaves a [`Record`].
    pub const CHECKED: Self = Self(2);

    /// A histogram's buckets. Bucket `k` has the values below `2^k` that no earlier one has, and the
    /// last has all the rest. The histogram of latencies is followed by that of depths.
    pub const BUCKETS: u32 = 32;
}

/// What one message did. Its [`Parts`] follow it, if it was handled.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Record {
    /// How many messages the worker had taken before this one.
    pub number: u64,
    pub frame: Frame,
    pub now: Stamp,
    pub outcome: Outcome,
    pub(crate) reserved: u32,
    /// The range of the handler's own entries.
    pub first_entry: u32,
    pub end_entry: u32,
    /// Whether it stopped its actor, and whether it cannot be replayed: 1 or 0.
    pub stops: u32,
    pub skips_replay: u32,
}

/// The offsets of a record's parts, each a multiple of 8.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Parts {
    /// For each entry and for the end, how many sends were refused for want of room just before it.
    pub refusals: u32,
    pub before: u32,
    pub after: u32,
    pub key: u32,
    pub message: u32,
    pub reply: u32,
    pub entries: u32,
    /// The size of the whole record.
    pub end: u32,
    /// How many records the ring has: 0, or a power of two.
    pub count: u32,
}

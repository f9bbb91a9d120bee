//! The tiers of observability, and the record that the Checked tier keeps of each message.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Frame, Outcome};
use crate::data;
use crate::raw::Stamp;

/// A kernel's tier: how closely it is watched.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Level(pub u32);

impl Level {
    pub const PRODUCTION: Self = Self(0);
    /// Each step adds to the histograms of latencies and of queue depths, and some steps trace a message.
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
    /// The range of the record's outbox entries that the handler itself filled.
    pub first_entry: u32,
    pub end_entry: u32,
    /// Whether the handler stopped its actor, and whether the call cannot be replayed: 1 or 0.
    pub stops: u32,
    pub skips_replay: u32,
}

/// The offsets of the parts that follow a `Record`, such as the actor's state `before` and `after` the handler. Each is
/// a multiple of 8.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Parts {
    /// An array of counts: how many sends were refused for want of room just before each entry, and after the last.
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

//! Hybrid logical time, in its public form and in the packed form that rings carry.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::data;

/// A hybrid logical timestamp, ordered by `physical`, then `logical`, then `node_id`.
#[data]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
pub struct HlcTimestamp {
    /// Microseconds since the Unix epoch.
    pub physical: u64,
    /// Orders events within one microsecond.
    pub logical: u64,
    /// The clock that made the timestamp. It breaks ties.
    pub node_id: u64,
}

assert_layout!(HlcTimestamp: 24, align 8, physical @ 0, logical @ 8, node_id @ 16);

impl HlcTimestamp {
    /// A timestamp from its parts.
    pub const fn new(physical: u64, logical: u64, node_id: u64) -> Self {
        Self { physical, logical, node_id }
    }
}

/// A clock's latest reading, without its node.
#[data]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
pub struct HlcState {
    /// Microseconds since the Unix epoch.
    pub physical: u64,
    /// Orders events within one microsecond.
    pub logical: u64,
}

assert_layout!(HlcState: 16, align 8, physical @ 0, logical @ 8);

impl HlcState {
    /// A reading from its parts.
    pub const fn new(physical: u64, logical: u64) -> Self {
        Self { physical, logical }
    }
}

/// A reading in one word: 52 bits of microseconds, which last until the year 2112, above 12 bits
/// of logical count. A full count carries into the microseconds, so the order always holds.
#[data]
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable,
)]
pub struct Stamp(pub u64);

impl Stamp {
    /// The Unix epoch.
    pub const ZERO: Self = Self(0);
    const LOGICAL_BITS: u32 = 12;
    const MAX_LOGICAL: u64 = (1 << Self::LOGICAL_BITS) - 1;
    /// A second short of the word's end, which leaves four billion ticks after the last reading.
    pub const MAX_MICROS: u64 = (u64::MAX >> Self::LOGICAL_BITS) - 1_000_000;

    /// The first stamp of a microsecond.
    #[inline]
    pub fn from_micros(micros: u64) -> Self {
        Self(micros.min(Self::MAX_MICROS) << Self::LOGICAL_BITS)
    }

    /// The last stamp that is not after `timestamp`, so that the next one is.
    #[inline]
    pub fn pack(timestamp: &HlcTimestamp) -> Self {
        Self::from_micros(timestamp.physical).after(timestamp.logical.min(Self::MAX_LOGICAL))
    }

    /// The physical part.
    #[inline]
    pub const fn micros(self) -> u64 {
        self.0 >> Self::LOGICAL_BITS
    }

    /// The public form.
    #[inline]
    pub const fn unpack(self, node_id: u64) -> HlcTimestamp {
        HlcTimestamp::new(self.micros(), self.0 & Self::MAX_LOGICAL, node_id)
    }

    /// The stamp that comes `ticks` later.
    #[inline]
    pub const fn after(self, ticks: u64) -> Self {
        Self(self.0.wrapping_add(ticks))
    }
}

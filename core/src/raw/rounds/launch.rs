//! The argument of the GPU kernels that run rounds. Each actor type has one, and it takes turns with the resident grid.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::data;

/// Describes one launch, for some kernels of one actor type. It is passed by value.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundLaunch {
    /// The device address of an array with a [`Seat`] for each block of threads.
    pub seats: u64,
    /// The device address of two atomic words of the host's: its signals, and one that is set to 1 once the launch runs.
    pub host_words: u64,
    /// The address of two atomic words in device memory: a copy of the host's signals, and the time of that copy. Most
    /// blocks read the copy, so few reads cross PCIe.
    pub device_words: u64,
    /// The host's signals apply to this launch only if their upper bits equal this tag, which differs from one launch to
    /// the next.
    pub tag: u64,
    /// The host's wall clock at launch, in microseconds, and how long the blocks may stay.
    pub wall_micros: u64,
    pub lease_nanos: u64,
}

impl RoundLaunch {
    /// An entry's name is this, and then how many types in rounds follow its own in the program.
    pub const ENTRY: &str = "warpring_rounds_";
    /// A program may have this many actor types in rounds.
    pub const MAX_TYPES: u32 = 64;
    pub const MAX_THREADS: u32 = 1024;

    /// The signals: the actors are to go back after their round, or the blocks are to leave after their stage.
    pub const RECALL: u64 = 1;
    pub const LEAVE: u64 = 2;
    pub const SIGNALS: u64 = 3;
}

/// What one block of threads works on.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Seat {
    /// The device address of the kernel's `WorkerMap`.
    pub worker: u64,
    /// How many blocks that kernel has, and which of them this is.
    pub blocks: u32,
    pub rank: u32,
}

//! The argument of the resident grid, and the words that all its warps share.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{ActivityWords, Direct, PageBudget};
use crate::data;

/// Describes one launch of the resident grid. It lives in mapped host memory, and the host writes
/// it between launches, except where a field says otherwise.
///
/// Each block is one warp. The first is the status gateway, the next `gateway_warps` serve the
/// streams, the next `line_warps` the ask lines, and the rest step the workers.
#[data]
#[derive(Debug, FromBytes, IntoBytes, Immutable)]
pub struct Grid {
    /// An atomic word, which the host sets to `STOP` at any time.
    pub signals: u64,
    /// The device address of an array of `WorkerMap`, and its length.
    pub workers: u64,
    pub worker_count: u64,
    /// The device address of an array of `GatewayMap`, and its length.
    pub gateways: u64,
    pub gateway_count: u64,
    pub gateway_warps: u64,
    /// The device address of the directory, which is the table of all kernels' routes, and its length.
    pub routes: u64,
    pub route_count: u64,
    /// The device address of the `GridState`.
    pub state: u64,
    /// The host's wall clock at launch, in microseconds. The device's timer has no known epoch.
    pub wall_micros: u64,
    /// The *lease*: how long the grid may stay on the GPU.
    pub lease_nanos: u64,
    /// How many ask lines there are, and how many warps serve nothing else. With no such warp, the first stream gateway
    /// serves the lines.
    pub line_count: u64,
    pub line_warps: u64,
    /// Keeps the words that the grid writes out of the cache line that it polls.
    gap: [u64; 3],
    /// An atomic word that the grid sets to 1 once it runs.
    pub has_started: u64,
    /// Atomic words that the grid writes as it leaves: its `GridState::leave`, and how many overflow pages
    /// are in use.
    pub reasons: u64,
    pub pages_used: u64,
}

assert_layout!(Grid: 152, align 8, signals @ 0, has_started @ 128);

impl Grid {
    /// The name of the grid's entry point in the PTX.
    pub const ENTRY: &str = "warpring_grid";
    /// The threads in a block: one warp.
    pub const BLOCK: u32 = 32;
    /// The fewest blocks that a launch may have: one for each role.
    pub const MIN_BLOCKS: u32 = 3;

    /// Where the ask lines begin, counted from the start of the `Grid`. They outlast each launch.
    pub const LINES: usize = size_of::<Self>().next_multiple_of(super::LINE);
    /// Where the `ChangeLog` begins, and how many entries it has. It names the workers that have a new status.
    pub const LOG: usize = Self::LINES + (Direct::COUNT * Direct::ASK_LINE_SIZE) as usize;
    pub const LOG_LENGTH: u32 = 4096;
    /// The bytes of the `Grid`, its ask lines and its log.
    pub const SPAN: usize = Self::LOG + 8 * Self::LOG_LENGTH as usize;

    /// The bit of `signals` that tells the grid to leave.
    pub const STOP: u64 = 1;
}

/// The atomic words in device memory that all warps of the grid share. The first two are zero between launches.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct GridState {
    /// Why every warp is to leave after its current pass, as the bits below.
    pub leave: u64,
    /// How many warps have left.
    pub left: u64,
    /// How many overflow pages are in use, and their limits. All workers share it, through `WorkerMap::page_budget`.
    pub page_budget: PageBudget,
    gap: [u64; 10],
    pub pages: PagePool,
    second_gap: [u64; 12],
    /// For each ask line, how many asks its gateway has passed on to doors.
    pub passed: [u64; Direct::COUNT as usize],
    third_gap: [u64; 8],
    pub activity: ActivityWords,
}

impl GridState {
    /// The host has set `Grid::STOP`, or the lease is over.
    pub const DUE: u64 = 1;
    /// A handler panicked, and its batch has to be finished by a new launch.
    pub const PANIC: u64 = 2;
    /// An inbox needs an overflow page, and the pool has none.
    pub const NO_PAGE: u64 = 4;
    /// A growing kernel has asked for layers.
    pub const NO_SLOT: u64 = 8;
}

/// The atomic words of a pool of overflow pages: see `mem::pages`.
#[data]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
pub struct PagePool {
    /// The start and end addresses of the range of pages that have never been used.
    pub fresh: [u64; 2],
    /// The list of the pages that were given back.
    pub free: u64,
    pub used: u64,
}

//! The one argument of the GPU kernel.

use crate::data;

/// Describes one launch of the resident grid. It lives in mapped host memory, and the host writes
/// it between launches, except where a field says otherwise.
#[data]
#[derive(Debug)]
pub struct Grid {
    /// The device address of an array of `WorkerMap`.
    pub workers: u64,
    pub worker_count: u64,
    /// The host's wall clock at launch, in microseconds. The device's timer has no known epoch.
    pub wall_micros: u64,
    /// How long each warp may stay.
    pub lease_nanos: u64,
    /// An atomic word that the host sets to make the grid leave.
    pub stop: u64,
    /// The device address of the directory's table, and how many routes that has.
    pub routes: u64,
    pub route_count: u64,
    reserved: [u64; 9],
    /// An atomic word that a panicking lane sets: its warp is broken until the next launch.
    pub broken: u64,
}

assert_layout!(Grid: 136, align 8, workers @ 0, stop @ 32, broken @ 128);

impl Grid {
    /// The name of the kernel entry.
    pub const ENTRY: &str = "warpring_grid";
    /// The threads in a block: one warp.
    pub const BLOCK: u32 = 32;
    /// The limit of a launch's blocks.
    pub const MAX_BLOCKS: u32 = 8192;
}

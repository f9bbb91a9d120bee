//! Runs a grid on the calling thread.

mod access;
mod block;
mod grid;
mod lane;
mod lockstep;
mod random;
mod warp;

use std::sync::Arc;

pub use grid::Interpreter;
pub use random::Random;
pub use warp::lanes;

use crate::device::DEVICE;
use crate::ptx::Program;

/// The lanes in a warp.
pub const WARP_SIZE: u32 = 32;

/// Everything that one launch specifies.
#[derive(Clone)]
pub struct Launch {
    pub program: Arc<Program>,
    /// The kernel's index among the program's functions.
    pub kernel: usize,
    /// The bytes of each parameter.
    pub arguments: Vec<Vec<u8>>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub seed: u64,
}

/// How many blocks of `threads` threads fit on one multiprocessor.
pub fn occupancy(threads: u32) -> u32 {
    DEVICE.shape.warps_each / threads.div_ceil(WARP_SIZE)
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }

    pub fn threads_per_block(&self) -> u32 {
        self.block.iter().product()
    }

    /// The memory model's number for thread 0 of the resident block in `slot`.
    pub fn first_thread(&self, slot: usize) -> usize {
        slot * self.threads_per_block().next_multiple_of(WARP_SIZE) as usize
    }

    /// Whether warps run in lockstep, and their costs are counted.
    pub fn is_counted(&self) -> bool {
        !self.program.notes.is_empty()
    }

    /// How many of the blocks run at once.
    pub fn resident_blocks(&self) -> u32 {
        let room = DEVICE.shape.multiprocessors * occupancy(self.threads_per_block());
        self.blocks().min(room.into()) as u32
    }

    /// How many of the device's warp slots the grid keeps from others.
    pub fn footprint(&self) -> u32 {
        self.resident_blocks() * DEVICE.shape.warps_each / occupancy(self.threads_per_block())
    }
}

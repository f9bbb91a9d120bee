//! Simulations and graph algorithms in rounds, for the examples and the benchmarks.

#![allow(missing_docs)]

pub mod boids;
pub mod circles;
pub mod graph;
pub mod life;
pub mod phold;
#[cfg(not(target_arch = "nvptx64"))]
pub mod plain;
pub mod queues;
pub mod schelling;
pub mod spiking;

/// An exponentially distributed number of ticks with this mean, from a random number.
#[inline(always)]
pub fn exponential(mean: f64, random: u64) -> u64 {
    let fraction = ((random >> 11) + 1) as f32 / (1u64 << 53) as f32;
    (mean * f64::from(-libm::logf(fraction))) as u64
}

//! Which warps of a grid poll each line of host memory.

use std::collections::{HashMap, HashSet};

/// The bytes in a line of the GPU's L2 cache.
pub const LINE: u64 = 128;

/// For each line of host memory, how many of a grid's warps have read it in an idle pass.
#[derive(Default)]
pub struct Pollers(HashMap<u64, u64>);

/// The lines for which one warp has been counted among the [`Pollers`].
#[derive(Default)]
pub struct PolledLines(HashSet<u64>);

impl Pollers {
    /// Adds the `lines` that a warp read in an idle pass. Returns the most pollers that any of them has.
    pub fn add(&mut self, counted: &mut PolledLines, lines: &[u64]) -> u64 {
        let pollers = |&line: &u64| {
            let pollers = self.0.entry(line).or_default();
            *pollers += u64::from(counted.0.insert(line));
            *pollers
        };
        lines.iter().map(pollers).max().unwrap_or(0)
    }
}

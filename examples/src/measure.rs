//! Rates and memory.

use std::time::Duration;

use anyhow::{Context, Result};

pub fn print_rate(messages: u64, time: Duration) {
    let (seconds, millions) = (time.as_secs_f64(), messages as f64 / 1e6);
    println!("{messages} messages in {seconds:.3} s: {:.2} M messages/s", millions / seconds);
}

/// The bytes of this process that are in RAM. A GPU's own memory is not among them.
pub fn resident() -> Result<u64> {
    let bytes = memory_stats::memory_stats().map(|stats| stats.physical_mem as u64);
    // Where `/proc` lacks the field, the crate gives 0, which would pass every limit.
    bytes.filter(|&bytes| bytes != 0).context("this system does not tell memory use")
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

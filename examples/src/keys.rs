//! The memory and the time that a key costs, as the keys multiply.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::value_parser;
use warpring::{Backend, Runtime};
use warpring_example_actors::features::{Judged, Risk, Terminal};

use crate::measure::resident;
use crate::setup::{Setup, quiet};

#[derive(clap::Args)]
pub struct Options {
    /// The most keys. A tenth as many are measured too
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(10..=1 << 24))]
    size: u64,
}

/// The most bytes that a key may cost beyond itself and its state.
const OVERHEAD: f64 = 32.0;
/// With fewer keys than this, a kernel's queues outweigh them.
const MANY: u64 = 2_000_000;

/// A different key for each number, with no pattern: each step can be undone.
pub fn scattered(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

/// Sends to each key twice, and prints the time of each round and the memory.
async fn measure(
    runtime: &Runtime,
    setup: &Setup,
    name: &str,
    count: u64,
    key: impl Fn(u64) -> u64,
) -> Result<()> {
    let before = resident()?;
    let kernel = runtime.launch_keyed::<Terminal, u64>(name, setup.options()).await?;
    let mut nanos = [0.0; 2];
    for nanos in &mut nanos {
        let (start, payment) = (Instant::now(), Judged { cents: 1, risk: Risk::Usual });
        kernel.tell_all((0..count).map(|number| (key(number), payment))).await?;
        quiet(runtime).await?;
        *nanos = start.elapsed().as_nanos() as f64 / count as f64;
    }
    let each = resident()?.saturating_sub(before) as f64 / count as f64;
    let overhead = each - size_of::<(u64, Terminal)>() as f64;
    let is_measured = runtime.backend() == Backend::Cpu && count >= MANY;
    let memory = if is_measured { format!("{overhead:.1}") } else { "-".into() };
    println!("{name:<18}{count:>10}{:>12.1}{:>12.1}{memory:>13}", nanos[0], nanos[1]);
    ensure!(!is_measured || overhead <= OVERHEAD, "a key may cost {OVERHEAD} more bytes");

    let (mut states, mut right) = (kernel.stream_states().await?, 0);
    while let Some((_, terminal)) = states.next().await.transpose()? {
        right += u64::from(terminal.payments == 2);
    }
    ensure!(right == count, "only {right} keys have had both their messages");
    Ok(kernel.terminate().await?)
}

pub async fn run(runtime: &Runtime, setup: &Setup, Options { size }: Options) -> Result<()> {
    println!(
        "{:<18}{:>10}{:>12}{:>12}{:>13}",
        "keys", "count", "ns if new", "ns if known", "extra bytes"
    );
    for count in [size / 10, size] {
        measure(runtime, setup, "random", count, scattered).await?;
        measure(runtime, setup, "in sequence", count, |number| number).await?;
        measure(runtime, setup, "low bits alike", count, |number| number << 40).await?;
    }
    Ok(())
}

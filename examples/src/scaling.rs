//! What an actor costs in memory under each option, and how time and memory grow with the actors.
//!
//! Memory is what the process has resident, so the figures are those of the CPU back end. They
//! include each kernel's mailboxes, which do not grow with the actors. Each measurement has a
//! runtime of its own, so that the last one's memory has been given back.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::value_parser;
use warpring::{Backend, Error, Policy, Runtime, Supervision};
use warpring_example_actors::scaling::{Add, Cell, Fail, Quit, Spawn};

use crate::measure::{mebibytes, resident};
use crate::setup::{Setup, quiet};

const STATE: u64 = size_of::<Cell>() as u64;
/// The most that an actor may cost beyond its state.
const MAX_OVERHEAD: u64 = 32;
/// The allowance for what does not grow with the actors, for each core.
const FIXED: u64 = 2 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// The largest number of actors. The overheads are measured with a tenth of it
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u32).range(100..))]
    size: u32,
}

pub async fn run(setup: &Setup, Options { size }: Options) -> Result<()> {
    // This pages the code in, which takes megabytes. It is no kernel's memory, so this run has no limit.
    grow(setup, size.min(10_000), |_, _| Ok(0)).await?;

    let (actors, plain) = (size / 10, Supervision::default());
    let restart = plain.on_fault(Policy::Restart).limit(10, Duration::from_secs(3600));
    println!("\nbytes for each of {actors} actors, beyond {STATE} of state");
    println!("{:<24}{:>10}{:>16}", "supervision", "no spawn", "room to spawn");
    for (name, supervision) in [
        ("resume or stop", plain),
        ("stop, one for all", plain.one_for_all()),
        ("restart, one for one", restart),
        ("restart, one for all", restart.one_for_all()),
    ] {
        // Restarting one for one, each actor must fail. Otherwise one failure is enough.
        let failures = if supervision == restart { actors } else { 1 };
        let mut overheads = [0.0; 2];
        for (spawns, overhead) in [false, true].into_iter().zip(&mut overheads) {
            let bytes = footprint(setup, actors, supervision, failures, spawns).await?;
            *overhead = bytes as f64 / f64::from(actors) - STATE as f64;
        }
        println!("{name:<24}{:>10.1}{:>16.1}", overheads[0], overheads[1]);
    }
    println!("A spawned actor that can restart keeps its first state: {STATE} of those bytes.");

    println!("\nlaunching, two messages to each actor, and shutting down");
    println!("{:>10}{:>12}{:>12}{:>12}{:>12}", "actors", "ms", "ns each", "MiB", "bytes each");
    let powers = (0..10).map(|power| 10u32.pow(power)).take_while(|&count| count < size / 5);
    for actors in powers.chain([size / 5, size / 2, size]) {
        let (time, bytes) =
            grow(setup, actors, |runtime, before| growth(runtime, before, actors)).await?;
        let (seconds, count) = (time.as_secs_f64(), f64::from(actors));
        println!(
            "{actors:>10}{:>12.2}{:>12.1}{:>12.2}{:>12.1}",
            seconds * 1e3,
            seconds * 1e9 / count,
            mebibytes(bytes),
            bytes as f64 / count
        );
    }
    Ok(())
}

/// The memory that has become resident since `before`, which on the CPU must be within the bound.
fn growth(runtime: &Runtime, before: u64, actors: u32) -> Result<u64> {
    let bytes = resident()?.saturating_sub(before);
    let fixed = FIXED * std::thread::available_parallelism()?.get().max(2) as u64;
    let limit = fixed + u64::from(actors) * (STATE + MAX_OVERHEAD);
    ensure!(
        bytes <= limit || runtime.backend() != Backend::Cpu,
        "{actors} actors take {bytes} bytes, and may take {limit}"
    );
    Ok(bytes)
}

/// The memory of a kernel whose actors have failed, stopped and been replaced. A page is resident
/// only once it is written, and this writes everything that the runtime keeps for an actor.
async fn footprint(
    setup: &Setup,
    actors: u32,
    supervision: Supervision,
    failures: u32,
    spawns: bool,
) -> Result<u64> {
    let runtime = &setup.runtime()?;
    let (before, options) = (resident()?, setup.options().supervision(supervision));
    let options = if spawns { options.room_to_spawn(0) } else { options };
    let cells = runtime.launch_actors::<Cell>("cells", actors, options).await?;
    // These messages are meant to die. With a listener, their fault is not printed.
    let _faults = runtime.faults(1);
    cells.tell_all((0..failures).map(|index| (index, Fail))).await?;
    let loss = runtime.quiescence_without_loss(Duration::MAX).await;
    ensure!(matches!(loss, Err(Error::DeadLetters { .. })), "the failures gave {loss:?}");
    cells.tell_all((0..actors).map(|index| (index, Add(1)))).await?;
    cells.tell_all((1..actors).map(|index| (index, Quit))).await?;
    quiet(runtime).await?;
    let children = if spawns { actors - 1 } else { 0 };
    cells.tell_all((0..children).map(|_| (0, Spawn))).await?;
    quiet(runtime).await?;

    let (bytes, stats) = (growth(runtime, before, actors)?, cells.stats());
    let expected = (2 * u64::from(actors) - 1 + u64::from(children), failures.into());
    ensure!((stats.handled, stats.dead()) == expected, "the kernel has {stats:?}");
    runtime.shutdown().await?;
    Ok(bytes)
}

/// The time of a kernel's whole life, and what `measure` makes of its runtime and the memory that was resident before.
async fn grow(
    setup: &Setup,
    actors: u32,
    measure: impl FnOnce(&Runtime, u64) -> Result<u64>,
) -> Result<(Duration, u64)> {
    let runtime = &setup.runtime()?;
    let (before, start) = (resident()?, Instant::now());
    let cells = runtime.launch_actors::<Cell>("cells", actors, setup.options()).await?;
    cells.tell_all((0..actors).map(|index| (index, Add(index.into())))).await?;
    let (mut replies, mut right) = (0, 0);
    let check = |sum: Result<u64, _>| {
        replies += 1;
        right += u32::from(sum.is_ok_and(|sum| sum == replies));
    };
    cells.ask_all((0..actors).map(|index| (index, Add(1))), check).await?;
    ensure!(right == actors, "{} actors have the wrong sum", actors - right);

    let busy = start.elapsed();
    let (bytes, start) = (measure(runtime, before)?, Instant::now());
    runtime.shutdown().await?;
    Ok((busy + start.elapsed(), bytes))
}

//! What it costs to read, save and restore a large kernel that goes on answering.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::value_parser;
use warpring::{Checkpoint, KeyedKernel, block_on};
use warpring_example_actors::features::{Judged, Risk, Terminal};

use crate::keys::scattered;
use crate::measure::{mebibytes, resident};
use crate::setup::{PROGRAM, Setup, quiet};

#[derive(clap::Args)]
pub struct Options {
    /// The most keys. A tenth as many are measured too
    #[arg(long, default_value_t = 20_000_000, value_parser = value_parser!(u64).range(10..))]
    size: u64,
}

type Terminals = KeyedKernel<Terminal, u64>;

const NAME: &str = "terminals";
const PAYMENT: Judged = Judged { cents: 1, risk: Risk::Usual };

/// Prints a row for some work. Meanwhile another thread looks at the memory each millisecond, and asks `kernel`.
fn watch<T>(
    name: &str,
    kernel: Option<&Terminals>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let is_done = AtomicBool::new(false);
    let look = || -> Result<_> {
        let (mut peak, mut longest) = (resident()?, Duration::ZERO);
        while !is_done.load(Relaxed) {
            let start = Instant::now();
            if let Some(kernel) = kernel {
                block_on(kernel.key(scattered(0)).ask(Judged { cents: 0, ..PAYMENT }))?;
                longest = longest.max(start.elapsed());
            }
            thread::sleep(Duration::from_millis(1));
            peak = peak.max(resident()?);
        }
        Ok((peak, longest))
    };
    thread::scope(|scope| {
        let (watcher, start) = (scope.spawn(look), Instant::now());
        let (result, seconds) = (block_on(work), start.elapsed().as_secs_f64());
        is_done.store(true, Relaxed);
        let (peak, longest) = watcher.join().expect("the watcher does not panic")?;
        let longest = kernel.map_or("-".into(), |_| format!("{longest:.1?}"));
        println!("{name:<10}{seconds:>10.2}{:>12.0}{longest:>14}", mebibytes(peak));
        result
    })
}

async fn total(kernel: &Terminals) -> Result<u64> {
    let (mut states, mut cents) = (kernel.stream_states().await?, 0);
    while let Some((_, terminal)) = states.next().await.transpose()? {
        cents += terminal.cents;
    }
    Ok(cents)
}

async fn measure(setup: &Setup, count: u64) -> Result<()> {
    let (runtime, folder) = (setup.runtime()?, tempfile::tempdir()?);
    let path = folder.path().join("checkpoint");
    let kernel = runtime.launch_keyed::<Terminal, u64>(NAME, setup.options()).await?;
    kernel.tell_all((0..count).map(|number| (scattered(number), PAYMENT))).await?;
    quiet(&runtime).await?;

    println!("{count} keys run in {:.0} MiB", mebibytes(resident()?));
    println!("{:<10}{:>10}{:>12}{:>14}", "work", "seconds", "peak MiB", "longest ask");
    ensure!(watch("read", Some(&kernel), total(&kernel))? == count, "a state was misread");
    watch("save", Some(&kernel), async { Ok(runtime.checkpoint(&path, &[]).await?) })?;
    runtime.shutdown().await?;
    drop((kernel, runtime));

    let runtime = setup.runtime()?;
    watch("restore", None, async {
        Ok(runtime.restore(Checkpoint::open(&path, PROGRAM)?).await?)
    })?;

    let kernel: Terminals = runtime.keyed_kernel(NAME)?;
    ensure!(total(&kernel).await? == count, "a state was not restored");
    Ok(runtime.shutdown().await?)
}

pub async fn run(setup: &Setup, Options { size }: Options) -> Result<()> {
    measure(setup, size / 10).await?;
    measure(setup, size).await
}

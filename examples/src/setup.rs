//! The options and the steps that the examples share.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use warpring::kind::MessageDriven;
use warpring::{Backend, Kernel, LaunchOptions, Program, Runtime, include_program};
use warpring_core::Actor;
use warpring_example_actors::Examples;

pub const PROGRAM: Program = include_program!(Examples);

#[derive(clap::Args)]
pub struct Setup {
    /// Where the actors run
    #[arg(long, global = true, value_enum, default_value = "auto")]
    backend: BackendChoice,
    /// How many threads the CPU back end may use [default: one less than there are cores]
    #[arg(long, global = true)]
    threads: Option<u32>,
    /// How many workers share a kernel's actors [default: the back end's choice]
    #[arg(long, global = true)]
    workers: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendChoice {
    Auto,
    Cpu,
    Cuda,
}

impl Setup {
    pub fn runtime(&self) -> Result<Runtime> {
        self.runtime_of(PROGRAM)
    }

    pub fn runtime_of(&self, program: Program) -> Result<Runtime> {
        let mut builder = Runtime::builder(program).backend(match self.backend {
            BackendChoice::Auto => Backend::Auto,
            BackendChoice::Cpu => Backend::Cpu,
            BackendChoice::Cuda => Backend::Cuda,
        });
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        Ok(builder.build()?)
    }

    /// The default options, and `--workers` if it was given.
    pub fn options<A: Actor, K: MessageDriven>(&self) -> LaunchOptions<A, K> {
        let options = LaunchOptions::default();
        match self.workers {
            Some(workers) => options.workers(workers),
            None => options,
        }
    }
}

/// Waits until no message is under way.
pub async fn quiet(runtime: &Runtime) -> Result<()> {
    Ok(runtime.quiescence_without_loss(Duration::MAX).await?)
}

/// Fails unless the kernel has handled exactly this many messages, and has had no other.
pub fn ensure_handled<A: Actor>(kernel: &Kernel<A>, count: u64) -> Result<()> {
    let (name, stats) = (kernel.name(), kernel.stats());
    ensure!(
        (stats.accepted, stats.handled) == (count, count),
        "{name:?} should have handled {count} messages: {stats:?}"
    );
    Ok(())
}

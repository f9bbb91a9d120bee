//! The harness behind `warpring bench`, for any actors. It is `warpring::bench`, with that crate's feature `bench`.
//!
//! A [`Workload`] is a set-up and an iteration. Only what an iteration passes to [`Sample::time`] is
//! timed, and it must [check](Sample::check) its results against a plain sequential implementation.
//!
//! ```
//! # use warpring_core::prelude::*;
//! # #[data] pub struct Account { cents: u64 }
//! # #[data] pub struct Deposit(pub u64);
//! # impl Handler<Deposit> for Account {
//! #     type Reply = u64;
//! #     fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
//! #         self.cents += deposit.0;
//! #         Ok(self.cents)
//! #     }
//! # }
//! # actor!(Account: Deposit);
//! # program!(pub Bank: Account);
//! use warpring::bench::{self, Format, Settings, Workload};
//! use warpring::{LaunchOptions, Program};
//!
//! let deposits = Workload::new(
//!     "deposit",
//!     Program::cpu_only::<Bank>(),
//!     async |setup| {
//!         let accounts = setup.launch::<Account>("accounts", 1, LaunchOptions::default()).await?;
//!         Ok((accounts.actor(0)?, 0))
//!     },
//!     async |(account, expected), _runtime, sample| {
//!         for cents in 0..100 {
//!             let balance = sample.time(1, account.ask(Deposit(cents))).await?;
//!             *expected += cents;
//!             sample.check(balance, *expected);
//!         }
//!         Ok(())
//!     },
//! );
//! let report = bench::run(&[deposits], &Settings::default());
//! assert!(report.passed());
//! print!("{}", report.render(Format::Table));
//! ```

mod baseline;
#[cfg(feature = "cuda")]
mod cuda;
mod fingerprints;
pub mod inputs;
mod measure;
mod perfetto;
mod references;
mod render;
mod report;
mod sample;
mod statistics;
mod workload;

use std::time::Duration;

use warpring_runtime::Backend;

pub use self::baseline::{Baseline, BaselineError};
pub use self::perfetto::trace;
pub use self::references::gpu_references;
pub use self::render::Format;
pub use self::report::{Fingerprints, LaunchShape, Report, Row, Status, Timing};
pub use self::sample::Sample;
pub use self::workload::{Scale, Setup, Workload};

/// How to run the workloads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Each gets its own rows. The default is the CPU and CUDA.
    pub backends: Vec<Backend>,
    /// The iterations that are checked and not measured. The default is 5.
    pub warmup: u32,
    /// The measured iterations, of which there is at least one. The default is 20.
    pub iterations: u32,
    /// Whether to run all three tiers in turn, and compare them. The default is Production alone.
    pub tiers: bool,
    /// Whether the workloads run at their [quick](Scale::quick) scale.
    pub quick: bool,
    /// Once a row's iterations have taken this long, its next is its last, and is measured. The default is no limit.
    pub row_limit: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let backends = vec![Backend::Cpu, Backend::Cuda];
        Self {
            backends,
            warmup: 5,
            iterations: 20,
            tiers: false,
            quick: false,
            row_limit: Duration::MAX,
        }
    }
}

/// Runs each workload on each back end, with a runtime of its own. An error ends only its own row.
pub fn run(workloads: &[Workload], settings: &Settings) -> Report {
    run_with_progress(workloads, settings, |_| {})
}

/// Like [`run`], and calls `on_progress` after each workload with the report so far.
pub fn run_with_progress(
    workloads: &[Workload],
    settings: &Settings,
    mut on_progress: impl FnMut(&Report),
) -> Report {
    let mut rows = Vec::new();
    for target in measure::Target::all(settings) {
        for workload in workloads.iter().filter(|workload| target.has(workload)) {
            rows.extend(measure::rows(workload, &target, settings));
            on_progress(&Report::new(rows.clone()));
        }
    }
    Report::new(rows)
}

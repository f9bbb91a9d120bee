//! The results of a run. These types are the JSON format, so a change to them is a new version.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};
use warpring_runtime::{Backend, Tier};

pub(crate) const VERSION: u32 = 1;

/// All rows of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON format.
    pub version: u32,
    /// By back end, then workload, then tier.
    pub rows: Vec<Row>,
    /// What this report is no evidence of.
    pub non_claims: Vec<String>,
}

impl Report {
    pub(crate) fn new(rows: Vec<Row>) -> Self {
        let any = |wanted: fn(&Row) -> bool| rows.iter().any(wanted);
        let non_claims = [
            (true, "ROCm: there is no back end for AMD GPUs, and nothing was measured on one."),
            (true, "Other machines: a figure holds for the fingerprints of its row."),
            (
                !any(|row| row.backend == Backend::Cuda && row.timing.is_some()),
                "GPU speed: nothing was timed on a GPU in this run.",
            ),
            (
                any(|row| row.status == Status::Simulated),
                "GPU hardware: a simulated row shows only that the PTX computes the right result.",
            ),
            (
                any(Row::has_an_undecided_tier),
                "Tier limits: a `tier_ratio` is under its limit, but by less than this run's noise.",
            ),
            (cfg!(debug_assertions), "Release speed: this is a debug build."),
        ];
        let non_claims = non_claims.iter().filter(|(applies, _)| *applies);
        let non_claims = non_claims.map(|&(_, text)| text.into()).collect();
        Self { version: VERSION, rows, non_claims }
    }

    /// Whether no row has a [problem](Row::problems).
    pub fn passed(&self) -> bool {
        self.rows.iter().all(|row| row.problems.is_empty())
    }
}

/// One workload on one back end at one tier.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The workload's name.
    pub workload: String,
    /// Never [`Backend::Auto`].
    #[serde(serialize_with = "as_text")]
    pub backend: Backend,
    /// The tier of its kernels.
    #[serde(serialize_with = "as_text")]
    pub tier: Tier,
    /// The workload's size.
    pub scale: u32,
    /// Whether it ran, and gave the right results.
    #[serde(serialize_with = "as_text")]
    pub status: Status,
    /// Whether every result was the oracle's. `None` if it did not run to its end, or checked none.
    pub oracle_matches: Option<bool>,
    /// Only a row that [passed](Status::Passed) has one.
    pub timing: Option<Timing>,
    /// What is inside the timing, and what one operation is.
    pub timing_scope: String,
    /// Why the back end is unavailable, or why [`Backend::Auto`] took the CPU.
    pub fallback_reason: Option<String>,
    /// What the set-up launched.
    pub launch_shape: Option<LaunchShape>,
    /// The bytes that the timed part of one iteration moves.
    pub bytes_moved: Option<u64>,
    /// What it ran on.
    pub fingerprints: Fingerprints,
    /// Further figures, of a row that has a timing.
    pub figures: BTreeMap<String, f64>,
    /// Errors, mismatches, a tier that is too slow, and a regression.
    pub problems: Vec<String>,
}

impl Row {
    /// The workload, back end and tier, as messages name a row.
    pub fn label(&self) -> String {
        format!("{} ({}, {})", self.workload, self.backend, self.tier)
    }

    fn has_an_undecided_tier(&self) -> bool {
        let limit = self.figures.get("tier_ratio_limit");
        self.problems.is_empty() && limit.is_some() && self.figures.get("tier_ratio") < limit
    }
}

fn as_text<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// How a row ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It gave the oracle's results on real hardware.
    Passed,
    /// It gave another result, or an error.
    Failed,
    /// Its back end is absent.
    Unavailable,
    /// It gave the oracle's results on the PTX simulator.
    Simulated,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Unavailable => "unavailable",
            Self::Simulated => "simulated",
        })
    }
}

/// The time of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// The measured iterations.
    pub iterations: usize,
    /// The timed spans in them.
    pub samples: usize,
    /// The mean of the iterations.
    pub mean_ns: f64,
    /// The sample standard deviation of the iterations.
    pub stddev_ns: f64,
    /// The median of the timed spans.
    pub p50_ns: f64,
    /// The 99th percentile of the timed spans.
    pub p99_ns: f64,
    /// The coefficient of variation: the standard deviation over the mean.
    pub cv: f64,
    /// Whether that is above 5%.
    pub unstable: bool,
    /// The inverse of the mean.
    pub operations_per_second: f64,
    /// If the workload counts bytes.
    pub bytes_per_second: Option<f64>,
}

/// The size of what runs. On a GPU a worker is a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LaunchShape {
    /// In all kernels.
    pub actors: u64,
    /// In all kernels.
    pub workers: u32,
    /// One on the CPU.
    pub threads_per_worker: u32,
}

/// What a figure depends on. What does not apply, or is unknown, is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fingerprints {
    /// The processor or the GPU.
    pub device: Option<String>,
    /// The CUDA driver, or on the CPU the operating system.
    pub driver: Option<String>,
    /// The compiler, target and optimization level.
    pub compiler: String,
    /// The CRC-32 of the PTX that was loaded.
    pub ptx: Option<String>,
    /// This crate's version.
    pub warpring: String,
}

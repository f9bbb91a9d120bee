//! `warpring bench`: the bundled workloads, on the library's harness.

mod circles;
mod contenders;
mod everyday;
mod k2k;
mod keyed;
mod messaging;
mod models;
mod padic;
mod pbit;
mod progress;
mod rounds;
mod service;
mod sheaf;
mod targets;
mod vectors;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use regex_lite::Regex;
use warpring::Backend::{Cpu, Cuda};
use warpring::bench::{self, Baseline, Settings, Workload};
use warpring_input::source;

use self::progress::Progress;
use crate::BackendChoice;

/// Every row of the report, in its order.
fn workloads() -> Vec<Workload> {
    [
        messaging::workloads(),
        k2k::workloads(),
        keyed::workloads(),
        everyday::workloads(),
        service::workloads(),
        rounds::workloads(),
        circles::workloads(),
        models::workloads(),
        vectors::workloads(),
        padic::workloads(),
        sheaf::workloads(),
        pbit::workloads(),
        bench::gpu_references(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[derive(clap::Args)]
pub struct Options {
    /// Where the actors run, in this order
    #[arg(long, value_enum, value_delimiter = ',', default_value = "cpu,cuda")]
    backend: Vec<BackendChoice>,
    /// Run only the workloads whose name this matches
    #[arg(long, value_name = "REGEX")]
    filter: Option<Regex>,
    /// Run all three tiers in turn, and hold them to their share of Production's throughput
    #[arg(long)]
    tiers: bool,
    /// Run at a smaller scale
    #[arg(long)]
    quick: bool,
    /// The iterations before the measured ones
    #[arg(long, default_value_t = Settings::default().warmup, value_name = "N")]
    warmup: u32,
    /// The measured iterations
    #[arg(long, default_value_t = Settings::default().iterations, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    iterations: u32,
    /// End a row after one more iteration, once its iterations have taken this long
    #[arg(long, value_name = "N")]
    row_seconds: Option<u64>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Fail on a regression against this report, from an earlier run with --format json
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// By how many percent a median time may exceed the baseline's
    #[arg(long, default_value_t = 10.0, value_name = "PCT")]
    #[arg(value_parser = parse_percent, allow_negative_numbers = true)]
    tolerance: f64,
    /// Also write the JSON report to this file after each workload, so that a killed run keeps its rows
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Also write a timeline for Perfetto to this file
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Markdown,
    Csv,
    Json,
}

impl From<Format> for bench::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Markdown => Self::Markdown,
            Format::Csv => Self::Csv,
            Format::Json => Self::Json,
        }
    }
}

fn parse_percent(text: &str) -> Result<f64> {
    let percent: f64 = text.strip_suffix('%').unwrap_or(text).parse()?;
    ensure!(percent.is_finite() && percent >= 0.0, "it must be a finite number, 0 or more");
    Ok(percent)
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    const LIMIT: u64 = 64 << 20;
    let mut json = String::new();
    source::open(path)?.0.take(LIMIT).read_to_string(&mut json)?;
    ensure!((json.len() as u64) < LIMIT, "it is too large for a benchmark report");
    Ok(Baseline::from_json(&json)?)
}

fn chosen(options: &Options) -> Result<Vec<Workload>> {
    let is_chosen = |workload: &Workload| {
        options.filter.as_ref().is_none_or(|filter| filter.is_match(workload.name()))
    };
    let (chosen, others): (Vec<_>, Vec<_>) = workloads().into_iter().partition(is_chosen);
    let names: Vec<_> = others.iter().map(Workload::name).collect();
    ensure!(!chosen.is_empty(), "--filter matches no workload; they are {}", names.join(", "));
    Ok(chosen)
}

pub fn run(options: &Options) -> Result<()> {
    let mut settings = Settings::default();
    (settings.warmup, settings.iterations) = (options.warmup, options.iterations);
    (settings.tiers, settings.quick) = (options.tiers, options.quick);
    settings.row_limit = options.row_seconds.map_or(Duration::MAX, Duration::from_secs);
    settings.backends = options.backend.iter().map(|&backend| backend.into()).collect();
    ensure!(
        matches!(settings.backends[..], [_] | [Cpu, Cuda] | [Cuda, Cpu]),
        "--backend takes one back end, or `cpu` and `cuda` in either order"
    );
    let workloads = chosen(options)?;

    // A bad file is reported before the run, and not after it.
    let unusable = |path: &Path| format!("cannot use the baseline {}", path.display());
    let unwritable = |path: &Path| format!("cannot write the trace to {}", path.display());
    let baseline = match &options.baseline {
        Some(path) => Some((read_baseline(path).with_context(|| unusable(path))?, path)),
        None => None,
    };
    if let Some(path) = &options.trace {
        File::options().create(true).append(true).open(path).with_context(|| unwritable(path))?;
    }
    let mut progress = Progress::new(options.save.as_deref())?;

    let mut report = bench::run_with_progress(&workloads, &settings, |it| progress.update(it));
    ensure!(!report.rows.is_empty(), "the chosen workloads run on the CUDA back end alone");
    let compared = baseline.map_or(Ok(()), |(baseline, path)| {
        report.compare(&baseline, options.tolerance).with_context(|| unusable(path))
    });
    let printed = io::stdout().write_all(report.render(options.format.into()).as_bytes());
    let saved = progress.finish(&report);
    if let Some(path) = &options.trace {
        fs::write(path, bench::trace(&workloads, &settings)).with_context(|| unwritable(path))?;
    }

    if !report.passed() {
        let lines = report.rows.iter().flat_map(|row| {
            row.problems.iter().map(|problem| format!("\n  {}: {problem}", row.label()))
        });
        bail!("the benchmark failed:{}", lines.collect::<String>());
    }
    compared?;
    saved?;
    Ok(printed?)
}

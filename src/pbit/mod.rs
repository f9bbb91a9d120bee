//! `warpring pbit`: maximum cuts, samples and partition functions of Ising models.

mod input;
mod picture;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum, value_parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use warpring::{Backend, Runtime, block_on};
use warpring_input::text::inert;
use warpring_pbit::{self as pbit, Effort, MAX_EXACT_SPINS, Model, Rule};

use self::input::Graph;
use crate::{BackendChoice, backend_line};

/// A GPU's warp sweeps 32 replicas more slowly than a core does, so it wins only with many of them.
const GPU_REPLICAS_PER_THREAD: usize = 128;
/// A GPU only pays beyond the spin updates that a core makes in the time that the GPU takes to start.
const GPU_UPDATES_PER_THREAD: f64 = 1e9;

#[derive(Subcommand)]
pub enum Command {
    /// Split a graph's vertices in two, with the most weight between the sides
    Maxcut {
        /// A graph as an edge list, CSV, DIMACS or Matrix Market, or - for standard input
        file: PathBuf,
        /// How many sweeps the annealing takes
        #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
        sweeps: u64,
        /// How many independent runs to take the best of
        #[arg(long, value_name = "N", default_value_t = 128)]
        replicas: usize,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        reading: input::Options,
    },
    /// Estimate the mean energy per spin at a temperature
    Sample {
        #[command(flatten)]
        system: System,
        /// How spins change
        #[arg(long, value_enum, default_value = "gibbs")]
        method: Method,
        /// Where to save a picture of one replica's last state
        #[arg(long, value_name = "FILE")]
        png: Option<PathBuf>,
        /// How many sweeps, or units of time, to average over
        #[arg(long, value_name = "N", default_value_t = 2000, value_parser = value_parser!(u64).range(1..))]
        sweeps: u64,
        /// How many sweeps to make before that
        #[arg(long, value_name = "N", default_value_t = 20_000)]
        burn_in: u64,
        /// How many independent chains to average over
        #[arg(long, value_name = "N", default_value_t = 64)]
        replicas: usize,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        reading: input::Options,
    },
    /// Find ln Z: exactly up to 30 spins, and by annealed importance sampling beyond
    Logz {
        #[command(flatten)]
        system: System,
        /// How many temperatures the annealing passes, with a sweep at each
        #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = value_parser!(u64).range(1..))]
        sweeps: u64,
        /// How many independent runs to average over
        #[arg(long, value_name = "N", default_value_t = 256)]
        replicas: usize,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        reading: input::Options,
    },
}

#[derive(Args)]
pub struct System {
    /// A graph whose weights are the couplings, in a format that maxcut reads, or - for standard input
    #[arg(required_unless_present = "torus")]
    file: Option<PathBuf>,
    /// In place of a file, the L by L lattice with periodic edges and couplings of 1
    #[arg(long, value_name = "L", conflicts_with_all = ["file", "header", "columns", "vertices", "repeats"])]
    torus: Option<usize>,
    /// The inverse temperature
    #[arg(long, value_name = "B", value_parser = parse_beta, allow_negative_numbers = true)]
    beta: f64,
}

#[derive(Args)]
pub struct Common {
    /// What decides every random number
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Where the actors run. For a small problem, auto keeps to the CPU
    #[arg(long, value_enum, default_value = "auto")]
    backend: BackendChoice,
    /// How to print the result
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// How many CPU threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    threads: Option<u32>,
    /// Use the portable instructions, even where the processor has AVX2
    #[arg(long)]
    no_avx2: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Method {
    /// Flip with the probability min(1, exp(-beta dE))
    Metropolis,
    /// The pBit rule: become +1 with the probability 1 / (1 + exp(-2 beta h))
    Gibbs,
    /// The pBit rule in exact continuous time
    Gillespie,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A line for each field
    Table,
    /// One object
    Json,
}

fn parse_beta(text: &str) -> Result<f64> {
    let beta = text.parse()?;
    ensure!((0.0..=1e30).contains(&beta), "it must be a number from 0 to 1e30");
    Ok(beta)
}

impl System {
    /// Builds the model. It warns of edges lost to rounding only above `exact_spins` spins, since the
    /// job does not round a smaller model.
    fn model(&self, reading: &input::Options, exact_spins: usize) -> Result<Model> {
        let Some(file) = &self.file else {
            return Ok(Model::torus(self.torus.unwrap_or_default())?);
        };
        let graph = input::read(file, reading)?;
        if graph.model.spins() > exact_spins {
            warn_of_rounding(&graph, "The result leaves them out")?;
        }
        Ok(graph.model)
    }
}

fn warn_of_rounding(Graph { model, vertices }: &Graph, consequence: &str) -> Result<()> {
    let mut erased = model.erased_couplings();
    if let Some((first, second, weight)) = erased.next() {
        let ([first, second], count) =
            ([first, second].map(|spin| vertices.quoted(spin)), 1 + erased.count());
        writeln!(
            io::stderr(),
            "warning: beside the heaviest weights, rounding erases {count} of the edges, such as \
             the one of weight {weight:?} from {first} to {second}. {consequence}"
        )?;
    }
    Ok(())
}

impl Common {
    /// Runs a job that makes `sweeps` of `replicas` of the model, and prints its fields.
    fn run(
        &self,
        (model, sweeps, replicas): (&Model, u64, usize),
        job: impl AsyncFnOnce(&Runtime, &dyn Fn(f64)) -> Result<Vec<(&'static str, Value)>>,
    ) -> Result<()> {
        let threads = match self.threads {
            Some(threads) => threads as usize,
            None => std::thread::available_parallelism().map_or(1, usize::from),
        };
        let updates = model.spins() as f64 * sweeps as f64 * replicas as f64;
        let is_small = replicas < GPU_REPLICAS_PER_THREAD * threads
            || updates < GPU_UPDATES_PER_THREAD * threads as f64;
        let keeps_to_cpu = is_small && matches!(self.backend, BackendChoice::Auto);
        let runtime = Runtime::builder(pbit::PROGRAM)
            .backend(if keeps_to_cpu { Backend::Cpu } else { self.backend.into() })
            .threads(threads as u32)
            .avx2(!self.no_avx2)
            // This process runs nothing else on the GPU.
            .device_share(1.0)
            .build()?;

        // The bar is hidden unless standard error is a terminal.
        let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?;
        let bar = ProgressBar::new(1000).with_style(style).with_finish(ProgressFinish::AndClear);
        let fields = block_on(job(&runtime, &|done| bar.set_position((1000.0 * done) as u64)));
        drop(bar);
        // A lost device is the cause of whatever else went wrong, so its error comes first.
        block_on(runtime.shutdown())?;
        io::stdout().write_all(self.format.show(&fields?).as_bytes())?;

        let reason = keeps_to_cpu.then_some("the problem is too small for a GPU");
        Ok(writeln!(io::stderr(), "{}", backend_line(&runtime, reason))?)
    }
}

impl Format {
    fn show(self, fields: &[(&str, Value)]) -> String {
        let plain = |name: &str, value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Array(spins) if name == "spins" => {
                spins.iter().map(|up| if up == 1 { '+' } else { '-' }).collect()
            }
            Value::Array(vertices) => {
                inert(Vec::from_iter(vertices.iter().map(Value::to_string)).join(" ").as_bytes())
            }
            number => number.to_string(),
        };
        let fields = fields.iter();
        match self {
            Self::Table => {
                let width = fields.clone().map(|(name, _)| name.len()).max().unwrap_or(0);
                fields
                    .map(|(name, value)| format!("{name:width$}  {}\n", plain(name, value)))
                    .collect()
            }
            Self::Json => {
                let members = fields.map(|(name, value)| format!("\"{name}\":{value}"));
                format!("{{{}}}\n", Vec::from_iter(members).join(","))
            }
        }
    }
}

/// A number that is written with no fraction if it has none.
fn tidy(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 1e15 { json!(number as i64) } else { json!(number) }
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Maxcut { file, sweeps, replicas, common, reading } => {
            let (graph, effort) =
                (input::read(&file, &reading)?, Effort { sweeps, replicas, seed: common.seed });
            warn_of_rounding(
                &graph,
                "They count only in a later pass, which holds the heavy edges fixed",
            )?;
            common.run((&graph.model, sweeps, replicas), async |runtime, progress| {
                let cut = pbit::max_cut(runtime, &graph.model, effort, progress).await?;
                let mut fields = vec![("cut", tidy(cut.weight)), ("spins", json!(cut.spins))];
                fields.extend(graph.vertices.list().map(|list| ("vertices", list)));
                Ok(fields)
            })
        }
        Command::Sample { system, method, png, sweeps, burn_in, replicas, common, reading } => {
            let (model, effort) =
                (system.model(&reading, 0)?, Effort { sweeps, replicas, seed: common.seed });
            let rule = match method {
                Method::Metropolis => Rule::METROPOLIS,
                Method::Gibbs => Rule::GIBBS,
                Method::Gillespie => Rule::GILLESPIE,
            };
            let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
            if let Some(path) = &png {
                // Check the path before the run, but leave an old picture as it is until the run
                // has succeeded.
                let opened = File::options().append(true).create(true).open(path);
                opened.with_context(|| cannot_write(path))?;
            }
            let size = (&model, sweeps.saturating_add(burn_in), replicas);
            common.run(size, async |runtime, progress| {
                let sample =
                    pbit::sample(runtime, &model, rule, system.beta, burn_in, effort, progress)
                        .await?;
                if let Some(path) = &png {
                    picture::save(path, &sample.spins).with_context(|| cannot_write(path))?;
                }
                let energy = sample.energy_per_spin;
                Ok(vec![("energy_per_spin", json!(energy.value)), ("stderr", json!(energy.stderr))])
            })
        }
        Command::Logz { system, sweeps, replicas, common, reading } => {
            let (model, effort) = (
                system.model(&reading, MAX_EXACT_SPINS)?,
                Effort { sweeps, replicas, seed: common.seed },
            );
            let is_exact = model.spins() <= MAX_EXACT_SPINS;
            // An enumeration takes less time than starting a GPU, so it counts as a small job.
            let size = (&model, if is_exact { 0 } else { sweeps }, replicas);
            common.run(size, async |runtime, progress| {
                let (ln_z, stderr, method) = if is_exact {
                    (pbit::exact_ln_z(runtime, &model, system.beta, progress).await?, 0.0, "exact")
                } else {
                    let ln_z =
                        pbit::annealed_ln_z(runtime, &model, system.beta, effort, progress).await?;
                    (ln_z.value, ln_z.stderr, "ais")
                };
                Ok(vec![
                    ("ln_z", json!(ln_z)),
                    ("stderr", json!(stderr)),
                    ("method", json!(method)),
                ])
            })
        }
    }
}

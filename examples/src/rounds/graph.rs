//! Five graph algorithms. Their actors are in `apps/actors/src/rounds/graph.rs`.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use warpring::RoundOptions;
use warpring_actors::rounds::graph::{Component, Distance, Hops, Label, Page};
use warpring_actors::rounds::plain::{self, Rows};
use warpring_core::rounds::Rounds;
use warpring_input::graph::graphalytics;

use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Algorithm {
    /// Hops from the source, or 9223372036854775807 where there is no path
    Bfs,
    /// The least sum of weights from the source, or Infinity
    Sssp,
    /// PageRank, with a damping of 0.85
    Pagerank,
    /// The least vertex of each component, whatever the edges' directions
    Wcc,
    /// Communities by label propagation
    Cdlp,
}

#[derive(clap::Args)]
pub struct Options {
    algorithm: Algorithm,
    /// A file with one vertex on each line: any number from 0 to 2^64 - 1
    #[arg(long, value_name = "FILE")]
    vertices: PathBuf,
    /// A file with one edge on each line: its source, its target and perhaps a weight
    #[arg(long, value_name = "FILE")]
    edges: PathBuf,
    /// Follow each edge from its source to its target alone
    #[arg(long)]
    directed: bool,
    /// Where bfs and sssp start [default: the least vertex]
    #[arg(long, value_name = "V")]
    source: Option<u64>,
    /// How many iterations pagerank and cdlp make
    #[arg(long, value_name = "N", default_value_t = 10)]
    iterations: u64,
    #[command(flatten)]
    checks: Checks,
}

struct Job<'a> {
    setup: &'a Setup,
    checks: Checks,
    vertices: &'a [u64],
}

impl Job<'_> {
    /// Runs this many rounds, or until all vertices sleep. It prints what `show` makes of each state, and checks
    /// each against the plain program's value.
    async fn run<A: Rounds, T, S: Display>(
        &self,
        (states, options, rounds): (impl IntoIterator<Item = A>, RoundOptions<A>, Option<u64>),
        show: impl Fn(&A) -> S,
        plain: impl FnOnce() -> Vec<T>,
        agrees: impl Fn(&A, T) -> bool,
    ) -> Result<()> {
        let mut simulation =
            Simulation::launch((self.setup, self.checks), states, options, rounds).await?;
        simulation.run_to(rounds.unwrap_or(u64::MAX), |_| Ok(())).await?;
        let states = simulation.kernel.states().await?;
        simulation
            .finish(plain, |values| {
                states.iter().zip(values).all(|(state, value)| agrees(state, value))
            })
            .await?;
        let mut out = BufWriter::new(io::stdout().lock());
        for (vertex, state) in self.vertices.iter().zip(&states) {
            writeln!(out, "{vertex} {}", show(state))?;
        }
        Ok(out.flush()?)
    }
}

fn show_float(value: f64) -> String {
    if value.is_infinite() { "Infinity".into() } else { format!("{value:.15e}") }
}

pub async fn run(setup: &Setup, options: Options) -> Result<()> {
    let Options { algorithm, directed, iterations, checks, .. } = options;
    let (vertices, mut edges) =
        graphalytics::read(&options.vertices, &options.edges, algorithm == Algorithm::Sssp)?;
    let source = options.source.map_or(Ok(0), |source| {
        let found = vertices.binary_search(&source).ok();
        found.with_context(|| {
            format!("the source {source} is not in {}", options.vertices.display())
        })
    })? as u32;
    if !directed || [Algorithm::Wcc, Algorithm::Cdlp].contains(&algorithm) {
        // In an undirected graph, a loop is one edge.
        let back = edges
            .iter()
            .filter(|(from, to, _)| directed || from != to)
            .map(|&(from, to, weight)| (to, from, weight));
        edges.extend(Vec::from_iter(back));
    }
    let (count, job) = (vertices.len(), Job { setup, checks, vertices: &vertices });
    let pairs = || edges.iter().map(|&(from, to, _)| (from, to));
    let unweighted = || pairs().map(|(from, to)| (from, to, ()));
    let (rows, indices) = (|| Rows::new(count, pairs()), 0..count as u32);
    match algorithm {
        Algorithm::Bfs => {
            let actors = (
                vec![Hops::UNREACHED; count],
                RoundOptions::graph(unweighted()).settings(source),
                None,
            );
            let show =
                |&hops: &Hops| if hops == Hops::UNREACHED { i64::MAX } else { hops.0.into() };
            job.run(actors, show, || plain::bfs(&rows(), source), |found, hops| found.0 == hops)
                .await
        }
        Algorithm::Sssp => {
            let options = RoundOptions::graph(edges.iter().copied()).settings(source);
            let weighted = edges.iter().map(|&(from, to, weight)| (from, (to, weight)));
            let plain = || plain::shortest_paths(&Rows::new(count, weighted), source);
            let actors = (vec![Distance(f64::INFINITY); count], options, None);
            job.run(
                actors,
                |found| show_float(found.0),
                plain,
                |found, distance| found.0 == distance,
            )
            .await
        }
        Algorithm::Pagerank => {
            let (mut links_out, reversed) = (vec![0; count], pairs().map(|(from, to)| (to, from)));
            pairs().for_each(|(from, _)| links_out[from as usize] += 1);
            let (pages, shared) = Page::first(&links_out);
            let options = RoundOptions::graph(reversed.clone().map(|(to, from)| (to, from, ())))
                .settings(shared);
            let plain = || {
                let mut ranks = vec![1.0 / count as f64; count];
                plain::page_rank(&mut ranks, &Rows::new(count, reversed), &links_out, iterations);
                ranks
            };
            // The actors and the plain program add in different orders, so their last bits differ.
            let agrees = |page: &Page, rank: f64| (page.rank / rank - 1.0).abs() < 1e-9;
            job.run((pages, options, Some(iterations)), |page| show_float(page.rank), plain, agrees)
                .await
        }
        Algorithm::Wcc => {
            let actors = (indices.map(Component), RoundOptions::graph(unweighted()), None);
            let show = |least: &Component| vertices[least.0 as usize];
            job.run(actors, show, || plain::components(&rows()), |found, least| found.0 == least)
                .await
        }
        Algorithm::Cdlp => {
            let options = RoundOptions::graph(pairs().map(|(from, to)| (from, to, 0)));
            let (actors, show) =
                ((indices.map(Label), options, Some(iterations)), |label: &Label| {
                    vertices[label.0 as usize]
                });
            job.run(
                actors,
                show,
                || plain::labels(&rows(), iterations),
                |found, label| found.0 == label,
            )
            .await
        }
    }
}

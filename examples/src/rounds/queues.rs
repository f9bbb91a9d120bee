//! Lines of servers. Their actor is in `apps/actors/src/rounds/queues.rs`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::value_parser;
use warpring::RoundOptions;
use warpring_actors::rounds::plain;
use warpring_actors::rounds::queues::{Line, Server};

use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

/// How many ticks lie between two arrivals, on average.
const MEAN_GAP: f64 = (1 << 24) as f64;

/// About how many jobs come to all lines in a round, and the most and the fewest that come to one.
const JOBS_IN_A_ROUND: u32 = 1 << 14;
const JOBS_OF_A_LINE: [u32; 2] = [2, 256];

#[derive(clap::Args)]
pub struct Options {
    /// How many jobs come to each line in a unit of time
    #[arg(long, value_name = "RATE", value_parser = positive)]
    arrivals: f64,
    /// How many jobs each server of a line could finish in a unit of time
    #[arg(long, value_name = "RATE,...", value_parser = positive, value_delimiter = ',', required = true)]
    services: Vec<f64>,
    /// How many independent lines there are
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    lines: u32,
    /// When the run ends. Only the jobs that have left by then count
    #[arg(long, value_name = "TIME", value_parser = positive)]
    until: f64,
    /// Which run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    checks: Checks,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it: &f64| it.is_normal() && *it > 0.0)
        .ok_or("it must be a number above 0")
}

pub async fn run(
    setup: &Setup,
    Options { arrivals, services, lines, until, seed, checks }: Options,
) -> Result<()> {
    let ticks = MEAN_GAP * arrivals;
    ensure!(until * arrivals < 1e11, "a line would get more than 1e11 jobs: lower --until");
    ensure!(
        u64::from(lines) * (services.len() as u64) < 1 << 29,
        "there are too many servers: lower --lines"
    );
    if services.iter().any(|&rate| rate <= arrivals) {
        eprintln!(
            "warning: a server is no faster than the arrivals, so the stay grows with --until"
        );
    }
    let line = Line {
        mean_gap: MEAN_GAP,
        servers: services.len() as u64,
        closes_at: (until * ticks) as u64,
    };
    let servers = services.iter().enumerate().map(|(place, rate)| Server::new(place, ticks / rate));
    let mut first = Vec::from_iter(servers).repeat(lines as usize);
    let lookahead = MEAN_GAP as u64
        * u64::from((JOBS_IN_A_ROUND / lines).clamp(JOBS_OF_A_LINE[0], JOBS_OF_A_LINE[1]));
    let options = RoundOptions::default().settings(line).lookahead(lookahead).seed(seed);
    let mut simulation =
        Simulation::launch((setup, checks), first.iter().copied(), options, None).await?;
    simulation.run_until(line.closes_at + line.servers * lookahead).await?;
    let last = simulation.kernel.states().await?;
    let plain = || {
        plain::queues(&mut first, &line, seed);
        first
    };
    simulation.finish(plain, |plain| plain == last).await?;

    let (jobs, stays) = last
        .iter()
        .fold((0, 0.0), |(jobs, stays), server| (jobs + server.jobs, stays + server.stays));
    ensure!(jobs != 0, "no job has left by then: raise --until");
    Ok(writeln!(io::stdout(), "jobs {jobs}\nmean stay {}", (stays / jobs as f64 / ticks) as f32)?)
}

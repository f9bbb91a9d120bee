//! PHOLD. Its actor is in `apps/actors/src/rounds/phold.rs`.

use std::io::{self, Write};

use anyhow::Result;
use clap::value_parser;
use warpring::RoundOptions;
use warpring_actors::rounds::phold::Process;
use warpring_actors::rounds::plain::Phold;

use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Options {
    /// How many processes there are. Each starts with one letter
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..1 << 29))]
    processes: u32,
    /// The least delay of a letter
    #[arg(long, value_name = "TICKS", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    lookahead: u32,
    /// The mean of its further, exponential delay
    #[arg(long, value_name = "TICKS", default_value_t = 900)]
    mean: u32,
    /// When the run ends
    #[arg(long, value_name = "TICKS", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..1 << 62))]
    until: u64,
    /// Which run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    checks: Checks,
}

pub async fn run(
    setup: &Setup,
    Options { processes, lookahead, mean, until, seed, checks }: Options,
) -> Result<()> {
    let (lookahead, mean) = (lookahead.into(), mean.into());
    let options = RoundOptions::default().lookahead(lookahead).settings(mean).seed(seed);
    let first = std::iter::repeat_n(Process::default(), processes as usize);
    let mut simulation = Simulation::launch((setup, checks), first, options, None).await?;
    simulation.run_until(until).await?;
    let last = simulation.kernel.states().await?;
    let plain = || {
        let mut model = Phold::new(processes, seed, lookahead, mean);
        model.run_until(until);
        model.processes
    };
    simulation.finish(plain, |plain| plain == last).await?;
    let (letters, checksum) =
        last.iter().fold((0, 0), |(all, sum), it| (all + it.letters, sum ^ it.checksum));
    Ok(writeln!(io::stdout(), "letters {letters}\nchecksum {checksum:016x}")?)
}

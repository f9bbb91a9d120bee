//! Actor programs that check their own answers, and print how fast they ran.

mod banking;
mod bfs;
mod big;
mod counting;
mod features;
mod fibonacci;
mod keys;
mod life_by_messages;
mod measure;
mod ping_pong;
mod ring;
mod rounds;
mod saves;
mod scaling;
mod score;
mod setup;
mod sieve;
mod soak;

use anyhow::Result;
use clap::{Parser, Subcommand};

use self::setup::Setup;

/// Actor programs that check their own answers. A wrong answer is an error.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    example: Example,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Subcommand)]
enum Example {
    #[command(flatten)]
    InRounds(rounds::Example),
    #[command(flatten)]
    ByMessages(ByMessages),
    /// Score each row of a CSV file with a PyTorch model and its key's last 8 values
    Score(score::Options),
}

#[derive(Subcommand)]
enum ByMessages {
    /// Savina: two actors return one message to each other
    PingPong(ping_pong::Options),
    /// Savina: tokens go round a ring of actors
    Ring(ring::Options),
    /// Savina: one actor sends to another as fast as it can
    Counting(counting::Options),
    /// Savina: every actor pings random others
    Big(big::Options),
    /// Savina: tellers move money between accounts, and none is lost
    Banking(banking::Options),
    /// Savina: a recursive function that spawns an actor for each call
    Fibonacci(fibonacci::Options),
    /// Savina: a chain of filters finds the primes
    Sieve(sieve::Options),
    /// Conway's Life with no rounds: each cell tells its neighbours
    #[command(name = "life-by-messages")]
    Life(life_by_messages::Options),
    /// Breadth-first search with one actor for each vertex, checked against petgraph
    Bfs(bfs::Options),
    /// Windowed features for each key of a stream, through a checkpoint and a migration
    Features(features::Options),
    /// The memory and the time that a key costs, as the keys multiply
    Keys(keys::Options),
    /// What it costs to read, save and restore a large kernel that goes on answering
    Saves(saves::Options),
    /// A long run with faults, in which every message is accounted for and memory stays flat
    Soak(soak::Options),
    /// The memory that an actor costs, and time and memory as the actors multiply
    Scaling(scaling::Options),
}

fn main() -> Result<()> {
    let Arguments { example, setup } = Arguments::parse();
    let example = match example {
        Example::InRounds(example) => return rounds::run(example, &setup),
        Example::Score(options) => return score::run(&options, &setup),
        Example::ByMessages(example) => example,
    };
    let runtime = setup.runtime()?;
    println!("back end: {} ({})", runtime.backend(), runtime.device_name());
    warpring::block_on(async {
        match example {
            ByMessages::PingPong(options) => ping_pong::run(&runtime, &setup, options).await,
            ByMessages::Ring(options) => ring::run(&runtime, &setup, options).await,
            ByMessages::Counting(options) => counting::run(&runtime, &setup, options).await,
            ByMessages::Big(options) => big::run(&runtime, &setup, options).await,
            ByMessages::Banking(options) => banking::run(&runtime, &setup, options).await,
            ByMessages::Fibonacci(options) => fibonacci::run(&runtime, &setup, options).await,
            ByMessages::Sieve(options) => sieve::run(&runtime, &setup, options).await,
            ByMessages::Life(options) => life_by_messages::run(&runtime, &setup, options).await,
            ByMessages::Bfs(options) => bfs::run(&runtime, &setup, options).await,
            ByMessages::Features(options) => features::run(&runtime, &setup, options).await,
            ByMessages::Keys(options) => keys::run(&runtime, &setup, options).await,
            ByMessages::Saves(options) => saves::run(&setup, options).await,
            ByMessages::Soak(options) => soak::run(&runtime, &setup, options).await,
            ByMessages::Scaling(options) => scaling::run(&setup, options).await,
        }?;
        runtime.shutdown().await?;
        println!("all checks passed");
        Ok(())
    })
}

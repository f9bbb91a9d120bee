//! Simulations and graph algorithms in rounds. Results go to stdout, and all else to stderr.

mod circles;
mod graph;
mod life;
mod pictures;
mod predators;
mod rle;
mod simulation;

use std::io;

use anyhow::Result;

use crate::setup::Setup;

#[derive(clap::Subcommand)]
pub enum Example {
    /// Rounds: a graph algorithm of LDBC Graphalytics. Prints each vertex and its value
    Graph(graph::Options),
    /// Rounds: Conway's Life on a torus. Prints the last population
    Life(life::Options),
    /// Rounds: FLAME GPU 2's Circles benchmark. Prints how far the agents have moved
    Circles(circles::Options),
    /// Rounds: predators and prey, with births and deaths. Prints their numbers as CSV
    Predators(predators::Options),
}

pub fn run(example: Example, setup: &Setup) -> Result<()> {
    let result = warpring::block_on(async {
        match example {
            Example::Graph(options) => graph::run(setup, options).await,
            Example::Life(options) => life::run(setup, options).await,
            Example::Circles(options) => circles::run(setup, options).await,
            Example::Predators(options) => predators::run(setup, options).await,
        }
    });
    // A reader such as `head` has seen all that it wants.
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    result.or_else(
        |error| if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) },
    )
}

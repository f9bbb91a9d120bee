//! Simulations and graph algorithms in rounds. Results go to stdout, and all else to stderr.

mod boids;
mod circles;
mod graph;
mod life;
mod phold;
mod pictures;
mod predators;
mod queues;
mod rle;
mod schelling;
mod simulation;
mod spiking;
mod table;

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
    /// Rounds: integrate-and-fire neurons with delayed synapses. Prints the step and the neuron of each spike
    Spiking(spiking::Options),
    /// Rounds: lines of servers with random arrivals. Prints a job's mean stay
    Queues(queues::Options),
    /// Rounds: the benchmark PHOLD of discrete events. Prints how many there were
    Phold(phold::Options),
    /// Rounds: Schelling's model of segregation, alone or as an ensemble. Prints each round's totals as CSV
    Schelling(schelling::Options),
    /// Rounds: flocking birds on a torus. Prints the speed of their centre
    Boids(boids::Options),
}

pub fn run(example: Example, setup: &Setup) -> Result<()> {
    let result = warpring::block_on(async {
        match example {
            Example::Graph(options) => graph::run(setup, options).await,
            Example::Life(options) => life::run(setup, options).await,
            Example::Circles(options) => circles::run(setup, options).await,
            Example::Predators(options) => predators::run(setup, options).await,
            Example::Spiking(options) => spiking::run(setup, options).await,
            Example::Queues(options) => queues::run(setup, options).await,
            Example::Phold(options) => phold::run(setup, options).await,
            Example::Schelling(options) => schelling::run(setup, options).await,
            Example::Boids(options) => boids::run(setup, options).await,
        }
    });
    // A reader such as `head` has seen all that it wants.
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    result.or_else(
        |error| if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) },
    )
}

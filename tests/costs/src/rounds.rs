//! The workloads in rounds, and their rivals in plain CUDA.

use warpring::bench::inputs::{agents, board, skewed_graph};
use warpring::bench::{self, Format, Scale, Settings, Status};
use warpring::{Backend, RoundOptions, include_program};
use warpring_actors::InRounds;
use warpring_actors::rounds::circles::{Agent, RADIUS};
use warpring_actors::rounds::graph::Page;
use warpring_actors::rounds::life::Cell;

use crate::{Outcome, runtime};

/// `size` is the side of the board, or the number of pages or agents.
pub async fn ours(name: &str, size: u32, rounds: u32) -> Outcome {
    let (runtime, rounds) = (runtime(include_program!(InRounds))?, rounds.into());
    if name == "life" {
        let (cells, options) = (board(size).into_iter().map(Cell), RoundOptions::grid(size, size));
        runtime.launch_rounds(name, cells, options).await?.run(rounds).await?;
    } else if name == "pagerank" {
        let (mut edges, mut links_out) = (skewed_graph(size), vec![0; size as usize]);
        edges.sort_unstable();
        edges.iter().for_each(|&(from, _)| links_out[from as usize] += 1);
        let (pages, shared) = Page::first(&links_out);
        let options = RoundOptions::graph(edges.into_iter().map(|(from, to)| (to, from, ())));
        runtime.launch_rounds(name, pages, options.settings(shared)).await?.run(rounds).await?;
    } else {
        let (positions, side) = agents(size);
        let agents = positions.into_iter().map(|position| Agent { position });
        let options = RoundOptions::nearby(RADIUS, [0.0; 3], [side; 3]);
        runtime.launch_rounds(name, agents, options).await?.run(rounds).await?;
    }
    Ok(())
}

/// One iteration of the benchmark's row of this name.
pub fn plain(name: &str, size: u32) -> Outcome {
    let row =
        bench::gpu_references().into_iter().find(|row| row.name() == name).ok_or("no such row")?;
    let row = row.scale(Scale { full: size, quick: size, simulated: size });
    let mut settings = Settings::default();
    (settings.backends, settings.warmup, settings.iterations) = (vec![Backend::Cuda], 0, 1);
    let report = bench::run(&[row], &settings);
    match report.rows[0].status {
        Status::Simulated => Ok(()),
        _ => Err(report.render(Format::Table).into()),
    }
}

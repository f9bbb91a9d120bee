//! Conway's Life on a torus. Its actor is in `apps/actors/src/rounds/life.rs`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use warpring::RoundOptions;
use warpring_actors::rounds::life::Cell;
use warpring_actors::rounds::plain;

use super::pictures::{Animation, Picture};
use super::rle;
use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Options {
    /// The first pattern, in the RLE format. It is put in the middle
    #[arg(long, value_name = "FILE")]
    rle: PathBuf,
    /// The side of the board, whose edges wrap round
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u16).range(1..1 << 15))]
    side: u16,
    /// How many generations
    #[arg(long, value_name = "N", default_value_t = 1000)]
    rounds: u64,
    /// Also write an animation of about 500 frames at most
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
    #[command(flatten)]
    checks: Checks,
}

fn centred(cells: &[[u32; 2]], side: u32) -> Vec<u8> {
    let margin =
        |axis: usize| (side - 1 - cells.iter().map(|cell| cell[axis]).max().unwrap_or(0)) / 2;
    let (left, top, mut board) = (margin(0), margin(1), vec![0; (side * side) as usize]);
    cells.iter().for_each(|[column, row]| board[((top + row) * side + left + column) as usize] = 1);
    board
}

pub async fn run(setup: &Setup, options: Options) -> Result<()> {
    let (rounds, checks, side) = (options.rounds, options.checks, u32::from(options.side));
    let mut board = centred(&rle::read(&options.rle, side)?, side);
    let picture = options.gif.as_deref().map(Picture::create).transpose()?;
    let (cells, grid) = (board.iter().copied().map(Cell), RoundOptions::grid(side, side));
    let mut simulation = Simulation::launch((setup, checks), cells, grid, Some(rounds)).await?;
    if let Some(picture) = picture {
        let mut animation = Animation::new(picture, options.side)?;
        for round in Animation::frames(rounds) {
            simulation.run_to(round, |_| Ok(())).await?;
            animation.add(&Vec::from_iter(
                simulation.kernel.states().await?.iter().map(|cell| cell.0),
            ))?;
        }
        animation.finish()?;
    }
    simulation.run_to(rounds, |_| Ok(())).await?;
    let cells = simulation.kernel.states().await?;
    let plain = || {
        let mut next = board.clone();
        for _ in 0..rounds {
            plain::life(&board, &mut next, side as usize);
            std::mem::swap(&mut board, &mut next);
        }
        board
    };
    simulation.finish(plain, |board| cells.iter().map(|cell| cell.0).eq(board)).await?;
    Ok(writeln!(io::stdout(), "population {}", cells.iter().filter(|cell| cell.0 != 0).count())?)
}

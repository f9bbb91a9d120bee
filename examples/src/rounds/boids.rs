//! Flocking birds. Their actor is in `apps/actors/src/rounds/boids.rs`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use warpring::RoundOptions;
use warpring_actors::rounds::boids::{Bird, SIGHT};
use warpring_actors::rounds::plain;

use super::pictures::{Animation, Picture};
use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

/// The side of an animation, in pixels.
const PIXELS: u16 = 512;

#[derive(clap::Args)]
pub struct Options {
    /// How many birds there are. The sky has ten units of area for each
    #[arg(long, value_name = "N", default_value_t = 16_000, value_parser = value_parser!(u32).range(1..1 << 29))]
    birds: u32,
    /// How many rounds
    #[arg(long, value_name = "N", default_value_t = 200)]
    rounds: u64,
    /// Which run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also write an animation of about 500 frames at most
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
    #[command(flatten)]
    checks: Checks,
}

pub async fn run(
    setup: &Setup,
    Options { birds, rounds, seed, gif, checks }: Options,
) -> Result<()> {
    let picture = gif.as_deref().map(Picture::create).transpose()?;
    let (side, mut random) =
        ((10.0 * birds as f32).sqrt().max(3.0 * SIGHT), fastrand::Rng::with_seed(seed));
    let mut first = Vec::from_iter(
        (0..birds)
            .map(|_| Bird { position: [(); 2].map(|()| side * random.f32()), heading: [0.0; 2] }),
    );
    let options =
        RoundOptions::nearby_wrapping(SIGHT, [0.0; 2], [side; 2]).settings(side).seed(seed);
    let mut simulation =
        Simulation::launch((setup, checks), first.iter().copied(), options, Some(rounds)).await?;
    if let Some(picture) = picture {
        let (mut animation, pixels) = (Animation::new(picture, PIXELS)?, usize::from(PIXELS));
        for round in Animation::frames(rounds) {
            simulation.run_to(round, |_| Ok(())).await?;
            let mut frame = vec![0; pixels * pixels];
            for bird in simulation.kernel.states().await? {
                let [x, y] =
                    bird.position.map(|along| (along / side * pixels as f32) as usize % pixels);
                frame[y * pixels + x] = 1;
            }
            animation.add(&frame)?;
        }
        animation.finish()?;
    }
    simulation.run_to(rounds, |_| Ok(())).await?;
    let last = simulation.kernel.states().await?;
    let plain = || {
        (0..rounds).for_each(|round| plain::boids(&mut first, side, seed, round));
        first
    };
    simulation.finish(plain, |plain| plain == last).await?;

    let mut checksum = crc32fast::Hasher::new();
    last.iter()
        .flat_map(|bird| bird.position)
        .for_each(|along| checksum.update(&along.to_le_bytes()));
    let [x, y] = [0, 1].map(|axis| {
        last.iter().map(|bird| f64::from(bird.heading[axis])).sum::<f64>() / f64::from(birds)
    });
    Ok(writeln!(
        io::stdout(),
        "mean velocity {:.6}\nchecksum {:08x}",
        (x * x + y * y).sqrt(),
        checksum.finalize()
    )?)
}

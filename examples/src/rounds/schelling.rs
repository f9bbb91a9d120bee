//! Schelling's model of segregation. Its actor is in `apps/actors/src/rounds/schelling.rs`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use warpring::RoundOptions;
use warpring_actors::rounds::plain::Town;
use warpring_actors::rounds::schelling::{Home, Mood};
use warpring_core::rounds::Sum;

use super::pictures::{Animation, Picture};
use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Options {
    /// The side of the town, whose edges wrap round
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u16).range(3..1 << 15))]
    side: u16,
    /// How many of 100 cells have a household
    #[arg(long, value_name = "N", default_value_t = 80, value_parser = value_parser!(u8).range(..=100))]
    occupied: u8,
    /// How many of its 8 neighbours a household wants to be of its own kind
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(..=8))]
    wanted: u8,
    /// How many rounds, unless all are happy sooner
    #[arg(long, value_name = "N", default_value_t = 100)]
    rounds: u64,
    /// How many towns run together, each with the next seed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    members: u16,
    /// Which run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also write an animation of the town
    #[arg(long, value_name = "FILE", conflicts_with = "members")]
    gif: Option<PathBuf>,
    #[command(flatten)]
    checks: Checks,
}

pub async fn run(
    setup: &Setup,
    Options { side, occupied, wanted, rounds, members, seed, gif, checks }: Options,
) -> Result<()> {
    let picture = gif.as_deref().map(Picture::create).transpose()?;
    let town = |member: u16| {
        let seed = seed.wrapping_add(member.into());
        let mut random = fastrand::Rng::with_seed(seed);
        let kind = |_| if random.u8(..100) < occupied { random.u8(1..=2) } else { 0 };
        (Vec::from_iter((0..usize::from(side).pow(2)).map(kind)), seed)
    };
    let towns = Vec::from_iter((0..members).map(town));
    let member = |(kinds, seed): &(Vec<u8>, u64)| {
        (
            kinds.clone().into_iter().map(Home),
            RoundOptions::grid(side.into(), side.into()).settings(wanted).seed(*seed),
        )
    };
    let mut simulation =
        Simulation::launch_members((setup, checks), towns.iter().map(member), Some(rounds)).await?;

    let mut moods = vec![Vec::new()];
    if let Some(picture) = picture {
        let mut animation = Animation::new(picture, side)?;
        for round in Animation::frames(rounds) {
            simulation
                .run_to(round, |report| {
                    moods[0].push(report.total);
                    Ok(())
                })
                .await?;
            let colour = |home: &Home| if home.0 == 0 { 0 } else { home.0 + 1 };
            animation.add(&Vec::from_iter(simulation.kernel.states().await?.iter().map(colour)))?;
            if simulation.kernel.last_round()?.is_finished {
                break;
            }
        }
        animation.finish()?;
    } else {
        let table = simulation.run_members(rounds).await?;
        moods =
            Vec::from_iter(table.iter().map(|row| row.iter().map(|report| report.total).collect()));
    }
    let mut last = Vec::new();
    for member in simulation.ensemble.members() {
        last.push(Vec::from_iter(member.states().await?.iter().map(|home| home.0)));
    }
    let run_plain = |((kinds, seed), moods): ((Vec<u8>, u64), &Vec<Mood>)| {
        let mut town = Town::new(kinds, side.into(), wanted, seed);
        (Vec::from_iter(moods.iter().map(|_| town.round())), town.kinds)
    };
    let plain = || towns.into_iter().zip(&moods).map(run_plain).unzip();
    simulation.finish(plain, |plain: (Vec<_>, Vec<_>)| plain.0 == moods && plain.1 == last).await?;

    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "member,round,unhappy,alike,claims")?;
    for (member, moods) in moods.iter().enumerate() {
        for (round, &Mood { unhappy: Sum(unhappy), alike: Sum(alike), claims: Sum(claims) }) in
            moods.iter().enumerate()
        {
            writeln!(out, "{member},{round},{unhappy},{alike},{claims}")?;
        }
    }
    Ok(out.flush()?)
}

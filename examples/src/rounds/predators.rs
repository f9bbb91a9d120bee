//! Predators and prey. Their actor is in `examples/actors/src/animals.rs`.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::Result;
use clap::value_parser;
use warpring::RoundOptions;
use warpring_core::rounds::{Located, Rounds, Sum, random_number};
use warpring_example_actors::animals::{Animal, Kind, Predator, Prey, SIGHT, Sight};

use super::simulation::{Checks, Simulation};
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Options {
    /// How much prey there is at first. The field has two units of area for each animal
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = value_parser!(u32).range(1..=50_000_000))]
    prey: u32,
    /// How many predators there are at first
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(..=50_000_000))]
    predators: u32,
    /// How many rounds, unless all die sooner
    #[arg(long, value_name = "N", default_value_t = 500)]
    rounds: u64,
    /// Which run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    checks: Checks,
}

/// The same animals in a plain array, with the meals that each is about to get.
struct Field {
    slots: Vec<Option<Animal>>,
    meals: HashMap<usize, u32>,
    side: f32,
    seed: u64,
}

impl Field {
    fn phase(&mut self, round: u64, phase: u32) {
        let (before, meals) = (self.slots.clone(), std::mem::take(&mut self.meals));
        let living =
            || before.iter().enumerate().filter_map(|(index, slot)| Some((index, (*slot)?)));
        // A little more than the sight, so that rounding hides nobody.
        let locate =
            |animal: Animal| animal.position().map(|along| (along / (1.01 * SIGHT)) as i32);
        let (mut cells, mut young) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        living().for_each(|(index, animal)| {
            cells.entry(locate(animal)).or_default().push((index, animal))
        });
        for (index, mut animal) in living() {
            let ([column, row], mut sight) = (locate(animal), Sight::default());
            let around =
                (0..9).filter_map(|cell| cells.get(&[column + cell % 3 - 1, row + cell / 3 - 1]));
            for (other_index, other) in around.flatten().filter(|(other, _)| *other != index) {
                let [x, y] = [0, 1].map(|axis| other.position()[axis] - animal.position()[axis]);
                if x * x + y * y <= SIGHT * SIGHT {
                    sight.add(
                        other.view() == animal.view(),
                        (x * x + y * y, *other_index as u32, [x, y]),
                    );
                }
            }
            let chance = (self.side, random_number(self.seed, round, phase, index as u32, 0));
            let deeds = animal.live(phase, &sight, meals.get(&index).copied().unwrap_or(0), chance);
            deeds.feeds.inspect(|&predator| *self.meals.entry(predator as usize).or_default() += 1);
            young.extend(deeds.young);
            self.slots[index] = Some(animal).filter(|_| !deeds.dies);
        }
        let mut index = 0;
        for animal in young {
            index += self.slots[index..].iter().take_while(|slot| slot.is_some()).count();
            self.slots.resize(self.slots.len().max(index + 1), None);
            self.slots[index] = Some(animal);
            self.meals.remove(&index);
        }
    }

    /// Returns how many of each kind there are afterwards.
    fn round(&mut self, round: u64) -> [u32; 2] {
        (0..Animal::PHASES).for_each(|phase| self.phase(round, phase));
        let count = |kind| {
            self.slots.iter().flatten().filter(|animal| animal.view() == kind).count() as u32
        };
        [Kind::Prey, Kind::Predator].map(count)
    }
}

pub async fn run(
    setup: &Setup,
    Options { prey, predators, rounds, seed, checks }: Options,
) -> Result<()> {
    let (count, mut random) = (prey + predators, fastrand::Rng::with_seed(seed));
    let side = (2.0 * count as f32).sqrt();
    let animal = |index| {
        let position = [(); 2].map(|()| side * random.f32());
        match index < prey {
            true => Animal::Prey(Prey { position }),
            false => Animal::Predator(Predator { position, energy: random.u32(10..40) }),
        }
    };
    let first = Vec::from_iter((0..count).map(animal));
    let options = RoundOptions::nearby(SIGHT, [0.0; 2], [side; 2]).settings(side).seed(seed);
    let options = options.room_for_births(count);
    let mut simulation =
        Simulation::launch((setup, checks), first.iter().copied(), options, Some(rounds)).await?;

    let (mut out, mut populations) = (io::stdout().lock(), Vec::new());
    writeln!(out, "round,prey,predators\n0,{prey},{predators}")?;
    let print = |report: warpring::RoundReport<[Sum<u32>; 2]>| {
        let [Sum(prey), Sum(predators)] = report.total;
        populations.push([prey, predators]);
        Ok(writeln!(out, "{},{prey},{predators}", report.rounds)?)
    };
    simulation.run_to(rounds, print).await?;
    let mut field =
        Field { slots: first.into_iter().map(Some).collect(), meals: HashMap::new(), side, seed };
    let plain = || Vec::from_iter((0..populations.len() as u64).map(|round| field.round(round)));
    simulation.finish(plain, |plain| plain == populations).await
}

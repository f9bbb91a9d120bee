//! The bundled simulations on two threads, beside plain loops and krABMaga. Only the runs are timed.

mod krabmaga;

use std::time::Instant;

use warpring::{Backend, Program, RoundKernel, RoundOptions, Runtime, block_on};
use warpring_actors::rounds::boids::{Bird, SIGHT};
use warpring_actors::rounds::phold::Process;
use warpring_actors::rounds::plain::{Phold, Town};
use warpring_actors::rounds::schelling::Home;
use warpring_core::program;
use warpring_core::rounds::{Rounds, random_number};

use crate::contest::{Contest, Peer, Sampler, each};

program!(Models: Process, Home, Bird);

/// How many of its eight neighbours a household wants to be of its own kind.
const WANTED: u8 = 3;

fn runtime() -> Runtime {
    Runtime::builder(Program::cpu_only::<Models>())
        .backend(Backend::Cpu)
        .threads(2)
        .build()
        .unwrap()
}

fn launch<A: Rounds>(
    runtime: &Runtime,
    states: impl IntoIterator<Item = A>,
    options: RoundOptions<A>,
) -> RoundKernel<A> {
    block_on(runtime.launch_rounds("actors", states, options)).unwrap()
}

/// For each letter. A delay is 100 ticks and an exponential time with a mean of 900.
pub fn phold(count: u32) -> Contest {
    let step = 1_000_000_000 / u64::from(count);
    let letters = |processes: &[Process]| processes.iter().map(|it| it.letters).sum::<u64>();
    let (runtime, mut end, mut before) = (runtime(), 0, 0);
    let first = std::iter::repeat_n(Process::default(), count as usize);
    let kernel = launch(&runtime, first, RoundOptions::default().lookahead(100).settings(900.0));
    let (mut check, mut plain) =
        (Some(Phold::new(count, 0, 100, 900.0)), Phold::new(count, 0, 100, 900.0));
    let ours = move || {
        let (_runtime, start) = (&runtime, Instant::now());
        end += step;
        block_on(kernel.run_until(end)).unwrap();
        let (time, processes) = (each(start, 1), block_on(kernel.states()).unwrap());
        if let Some(mut plain) = check.take() {
            plain.run_until(end);
            assert!(plain.processes == processes);
        }
        time / (letters(&processes) - std::mem::replace(&mut before, letters(&processes))) as f64
    };
    let mut end = 0;
    let heap = move || {
        let (before, start) = (letters(&plain.processes), Instant::now());
        end += step;
        plain.run_until(end);
        each(start, 1) / (letters(&plain.processes) - before) as f64
    };
    Contest::new(7, Box::new(ours), || vec![("a binary heap", Box::new(heap))])
}

/// Four cells in five have a household, of kind 1 or 2.
fn town(side: u32, seed: u64) -> Vec<u8> {
    (0..side * side)
        .map(|cell| [0, 1, 1, 2, 2][(random_number(!seed, 0, 0, cell, 0) % 5) as usize])
        .collect()
}

fn plain_town(side: u32, seed: u64) -> Town {
    Town::new(town(side, seed), side as usize, WANTED, seed)
}

/// Runs until all are happy, or for `most` rounds. Returns how many there were.
fn settle(town: &mut Town, most: u64) -> u64 {
    (1..most).find(|_| town.round().unhappy.0 == 0).unwrap_or_else(|| {
        town.round();
        most
    })
}

/// For each cell and round.
fn our_towns(side: u32, members: u64, most: u64) -> Sampler {
    let runtime = runtime();
    let expected = Vec::from_iter((0..members).map(|seed| {
        let mut town = plain_town(side, seed);
        settle(&mut town, most);
        town.kinds
    }));
    Box::new(move || {
        let member = |seed| {
            let options = RoundOptions::grid(side, side).settings(WANTED).seed(seed);
            (town(side, seed).into_iter().map(Home), options)
        };
        let towns = block_on(runtime.launch_ensemble("towns", (0..members).map(member))).unwrap();
        let start = Instant::now();
        let table = block_on(towns.run(most)).unwrap();
        let time = each(
            start,
            table.iter().map(|row| row.len() as u64).sum::<u64>() * u64::from(side * side),
        );
        for (town, kinds) in towns.members().iter().zip(&expected) {
            assert!(block_on(town.states()).unwrap().iter().map(|home| &home.0).eq(kinds));
            block_on(town.terminate()).unwrap();
        }
        time
    })
}

pub fn schelling(side: u32, members: u64) -> Contest {
    let plain = move || {
        let mut towns = Vec::from_iter((0..members).map(|seed| plain_town(side, seed)));
        let start = Instant::now();
        let rounds: u64 = towns.iter_mut().map(|town| settle(town, 100)).sum();
        each(start, rounds * u64::from(side * side))
    };
    Contest::new(15, our_towns(side, members, 100), move || vec![("a plain loop", Box::new(plain))])
}

/// The first ten rounds, in all of which some households move.
pub fn schelling_beside_krabmaga(side: u32) -> Contest {
    let peer =
        move || -> Vec<Peer> { vec![("krABMaga", krabmaga::schelling(town(side, 0), side, 10))] };
    Contest::new(7, our_towns(side, 1, 10), peer)
}

/// For each bird and round, in one flight of 200 rounds. The sky has ten units of area for each bird.
pub fn boids(count: u32) -> Contest {
    const ROUNDS: u64 = 25;
    let (runtime, side) = (runtime(), (10.0 * count as f32).sqrt());
    let along =
        |index, axis| (random_number(1, 0, 0, index, axis) >> 40) as f32 / (1 << 24) as f32 * side;
    let bird = |index| Bird { position: [along(index, 0), along(index, 1)], heading: [0.0; 2] };
    let birds = Vec::from_iter((0..count).map(bird));
    let options = RoundOptions::nearby_wrapping(SIGHT, [0.0; 2], [side; 2]).settings(side);
    let kernel = launch(&runtime, birds.clone(), options);
    let ours = move || {
        let (_runtime, start) = (&runtime, Instant::now());
        assert_eq!(block_on(kernel.run(ROUNDS)).unwrap().ran, u64::from(count));
        each(start, ROUNDS * u64::from(count))
    };
    Contest::new(7, Box::new(ours), move || {
        vec![("krABMaga", krabmaga::boids(birds, side, ROUNDS))]
    })
}

//! The bundled simulations, each beside a plain program that must give the same bits.

use warpring::RoundOptions;
use warpring::bench::inputs::random;
use warpring::bench::{Scale, Setup, Workload};
use warpring::untyped::Goal;
use warpring_actors::rounds::boids::{Bird, SIGHT};
use warpring_actors::rounds::phold::Process;
use warpring_actors::rounds::plain::{self, Network, Phold, Town};
use warpring_actors::rounds::queues::{Line, Server};
use warpring_actors::rounds::schelling::Home;
use warpring_actors::rounds::spiking::{Neuron, Raster, Synapse};
use warpring_core::rounds::{Fixed, Sum};

use super::contenders::{Contenders, PROGRAM, scoped};

pub fn workloads() -> Vec<Workload> {
    let towns =
        |name, members, sides| scoped(schelling(name, members, sides), "for each round of all");
    let rows = [
        scoped(spiking(), "for each step of all neurons, with 100 delayed synapses each"),
        scoped(phold(), "for each letter"),
        scoped(queues(), "for each job, through three servers"),
        towns("model-schelling", 1, Scale { full: 1000, quick: 200, simulated: 12 }),
        towns("model-schelling-64", 64, Scale { full: 100, quick: 25, simulated: 4 }),
        scoped(boids(), "for each round, with its sort into cells"),
    ];
    rows.map(Workload::slow).into()
}

/// How many rounds or ticks are timed together: few for the small scales of the simulator.
fn span(scale: u32, usual: u64) -> u64 {
    if scale < 100 { usual.div_ceil(25) } else { usual }
}

fn spiking() -> Workload {
    const LONGEST: u32 = 20;
    let set_up = async |setup: &mut Setup<'_>| {
        let count = setup.scale();
        let neuron = |index: u32| {
            let potential = -60.0 + (random(index.into()) % 640) as f64 / 64.0;
            Neuron { potential, ready_at: 0 }
        };
        // Four neurons in five excite their targets.
        let synapse = |number: u64| {
            let (source, bits) = ((number / 100) as u32, random(!number));
            let weight = Fixed::from_f64(if source % 5 == 0 { -9.0 / 64.0 } else { 2.0 / 64.0 });
            let delay = 1 + (bits >> 32) as u32 % LONGEST;
            (source, bits as u32 % count, Synapse { weight, delay })
        };
        let neurons = Vec::from_iter((0..count).map(neuron));
        let synapses = Vec::from_iter((0..100 * u64::from(count)).map(synapse));
        let first = || {
            let options = RoundOptions::graph(synapses.iter().copied()).max_delay(LONGEST);
            [(neurons.iter().copied(), options)]
        };
        let contenders = Contenders::set_up(setup, first).await?;
        let steps = span(count, 500);
        // The spikes are recorded, as the plain program's are. The states are what is checked.
        let blank = vec![Sum(0); count.div_ceil(64) as usize * steps as usize];
        for kernel in contenders.ensembles.iter().flat_map(|it| it.members()) {
            kernel
                .set_settings(Raster { bits: kernel.shared_buffer(&blank).await?, steps })
                .await?;
        }
        Ok((contenders, Network::new(neurons, &synapses), steps))
    };
    Workload::new(
        "model-spiking",
        PROGRAM,
        set_up,
        async |(contenders, network, steps), _, sample| {
            let plain = || {
                std::hint::black_box(network.run(*steps));
                *steps
            };
            for neurons in contenders.race(sample, *steps, plain).await? {
                sample.check(neurons == network.neurons, true);
            }
            Ok(())
        },
    )
    .scale(Scale { full: 100_000, quick: 4000, simulated: 40 })
}

fn phold() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let count = setup.scale();
        let first = || {
            let options = RoundOptions::default().lookahead(100).settings(900.0);
            [(std::iter::repeat_n(Process::default(), count as usize), options)]
        };
        let contenders = Contenders::set_up(setup, first).await?;
        Ok((contenders, Phold::new(count, 0, 100, 900.0), span(count, 5000), 0))
    };
    Workload::new(
        "model-phold",
        PROGRAM,
        set_up,
        async |(contenders, model, ticks, end), _, sample| {
            let letters = |model: &Phold| model.processes.iter().map(|it| it.letters).sum::<u64>();
            let before = letters(model);
            *end += *ticks;
            let plain = || {
                model.run_until(*end);
                letters(model) - before
            };
            for processes in contenders.race(sample, Goal::until(*end), plain).await? {
                sample.check(processes == model.processes, true);
            }
            Ok(())
        },
    )
    .scale(Scale { full: 1_000_000, quick: 20_000, simulated: 90 })
}

fn queues() -> Workload {
    /// How many ticks lie between two arrivals, on average.
    const GAP: u64 = 1 << 24;
    const LOOKAHEAD: u64 = 2 * GAP;
    fn first(servers: &[Server], line: Line) -> [(Vec<Server>, RoundOptions<Server>); 1] {
        [(servers.into(), RoundOptions::default().settings(line).lookahead(LOOKAHEAD))]
    }
    let set_up = async |setup: &mut Setup<'_>| {
        let closes_at = GAP * span(setup.scale(), 100);
        let line = Line { mean_gap: GAP as f64, servers: 3, closes_at };
        let server = |place: usize| Server::new(place, GAP as f64 / [2.0, 4.0, 1.5][place]);
        let servers = [0, 1, 2].map(server).repeat(setup.scale() as usize);
        Ok((Contenders::set_up(setup, || first(&servers, line)).await?, servers, line))
    };
    Workload::new(
        "model-queues",
        PROGRAM,
        set_up,
        async |(contenders, servers, line), runtime, sample| {
            let mut last = servers.clone();
            let plain = || {
                plain::queues(&mut last, line, 0);
                last.iter().map(|server| server.jobs).sum()
            };
            let end = Goal::until(line.closes_at + line.servers * LOOKAHEAD);
            for found in contenders.race(sample, end, plain).await? {
                sample.check(found == last, true);
            }
            if sample.is_last() {
                Ok(())
            } else {
                contenders.launch(runtime, || first(servers, *line)).await
            }
        },
    )
    .scale(Scale { full: 30_000, quick: 1000, simulated: 12 })
}

fn schelling(name: &str, members: u64, sides: Scale) -> Workload {
    const WANTED: u8 = 3;
    const MOST_ROUNDS: u64 = 10;
    /// Four cells in five have a household.
    fn kinds(side: u32, seed: u64) -> Vec<u8> {
        let kind = |cell| [0, 1, 1, 2, 2][(random(seed << 32 | u64::from(cell)) % 5) as usize];
        (0..side * side).map(kind).collect()
    }
    let first = move |side: u32| {
        (0..members).map(move |seed| {
            let options = RoundOptions::grid(side, side).settings(WANTED).seed(seed);
            (kinds(side, seed).into_iter().map(Home), options)
        })
    };
    let set_up = async move |setup: &mut Setup<'_>| {
        let side = setup.scale();
        Ok((Contenders::set_up(setup, || first(side)).await?, side))
    };
    Workload::new(name, PROGRAM, set_up, async move |(contenders, side), runtime, sample| {
        let town = |seed| Town::new(kinds(*side, seed), *side as usize, WANTED, seed);
        let (mut towns, most) =
            (Vec::from_iter((0..members).map(town)), MOST_ROUNDS.min(*side as u64 / 2));
        let settle =
            |town: &mut Town| (1..=most).find(|_| town.round().unhappy == Sum(0)).unwrap_or(most);
        let plain = || towns.iter_mut().map(settle).max().unwrap_or(1);
        for homes in contenders.race(sample, most, plain).await? {
            let expected = towns.iter().flat_map(|town| &town.kinds);
            sample.check(homes.iter().map(|home| &home.0).eq(expected), true);
        }
        if sample.is_last() { Ok(()) } else { contenders.launch(runtime, || first(*side)).await }
    })
    .scale(sides)
}

fn boids() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let side = (10.0 * setup.scale() as f32).sqrt().max(3.0 * SIGHT);
        let along = |draw| (random(draw) >> 40) as f32 / (1 << 24) as f32 * side;
        let bird = |at| Bird { position: [along(2 * at), along(2 * at + 1)], heading: [0.0; 2] };
        let birds = Vec::from_iter((0..u64::from(setup.scale())).map(bird));
        let first = || {
            let options = RoundOptions::nearby_wrapping(SIGHT, [0.0; 2], [side; 2]).settings(side);
            [(birds.iter().copied(), options)]
        };
        Ok((Contenders::set_up(setup, first).await?, birds, side, 0))
    };
    Workload::new(
        "model-boids",
        PROGRAM,
        set_up,
        async |(contenders, birds, side, done), _, sample| {
            let rounds = span(birds.len() as u32, 5);
            let plain = || {
                (*done..*done + rounds).for_each(|round| plain::boids(birds, *side, 0, round));
                rounds
            };
            for found in contenders.race(sample, rounds, plain).await? {
                sample.check(found == *birds, true);
            }
            *done += rounds;
            Ok(())
        },
    )
    .scale(Scale { full: 128_000, quick: 2000, simulated: 90 })
}

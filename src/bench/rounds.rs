//! Simulations and graph algorithms in rounds, each beside a plain loop that does the same work.

use std::time::{Duration, Instant};

use warpring::bench::inputs::{
    AGENTS, ITERATIONS, SIDE, VERTICES, agents, board, generations, skewed_graph,
};
use warpring::bench::{Sample, Scale, Setup, Workload};
use warpring::{Backend, Error, Program, RoundKernel, RoundOptions, Runtime, include_program};
use warpring_actors::InRounds;
use warpring_actors::rounds::circles::{Agent, RADIUS};
use warpring_actors::rounds::graph::{Hops, Page};
use warpring_actors::rounds::life::Cell;
use warpring_actors::rounds::plain::{self, Rows};
use warpring_core::rounds::Rounds;

const PROGRAM: Program = include_program!(InRounds);

pub fn workloads() -> Vec<Workload> {
    let scoped = |workload: Workload, scope: &str| {
        let scope = format!("host clock, {scope}; on one CPU thread, or on the GPU");
        workload.runtime(|builder| builder.threads(1)).timing_scope(&scope)
    };
    vec![
        scoped(empty(), "for each round of one actor, in one long run"),
        scoped(life(), "for each generation of a torus"),
        scoped(page_rank().slow(), "for each iteration, on a skewed graph"),
        scoped(bfs().slow(), "for one whole search of a skewed graph, without its launch"),
        scoped(circles().slow(), "for each round, with its sort into cells"),
    ]
}

/// The same kernel in the row's runtime and, if that is on the CPU, in one with two threads.
struct Contenders<A> {
    kernels: Vec<RoundKernel<A>>,
    two_threads: Option<Runtime>,
}

impl<A: Rounds> Contenders<A> {
    fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let build = || Runtime::builder(PROGRAM).backend(Backend::Cpu).threads(2).build();
        let two_threads = (setup.runtime().backend() == Backend::Cpu).then(build).transpose()?;
        Ok(Self { kernels: Vec::new(), two_threads })
    }

    async fn launch<I: IntoIterator<Item = A>>(
        &mut self,
        runtime: &Runtime,
        first: impl Fn() -> (I, RoundOptions<A>),
    ) -> Result<(), Error> {
        for kernel in self.kernels.drain(..) {
            kernel.terminate().await?;
        }
        for runtime in [Some(runtime), self.two_threads.as_ref()].into_iter().flatten() {
            let (states, options) = first();
            self.kernels.push(runtime.launch_rounds("actors", states, options).await?);
        }
        Ok(())
    }

    async fn set_up<I: IntoIterator<Item = A>>(
        setup: &mut Setup<'_>,
        first: impl Fn() -> (I, RoundOptions<A>),
    ) -> Result<Self, Error> {
        let mut contenders = Self::new(setup)?;
        contenders.launch(setup.runtime(), first).await?;
        setup.watch(&contenders.kernels[0]);
        Ok(contenders)
    }

    /// Times `plain`, and then a run of each kernel, which counts as this many operations. Returns each one's states.
    async fn race(
        &self,
        sample: &mut Sample,
        (rounds, operations): (u64, u64),
        plain: impl FnOnce(),
    ) -> Result<Vec<Vec<A>>, Error> {
        let (start, mut states) = (Instant::now(), Vec::new());
        plain();
        let plain_time = start.elapsed();
        for (kernel, figure) in self.kernels.iter().zip(["over_plain", "over_plain_on_two_threads"])
        {
            let start = Instant::now();
            kernel.run(rounds).await?;
            let time = start.elapsed();
            if states.is_empty() {
                sample.record(operations, time);
            }
            sample.figure(figure, time.div_duration_f64(plain_time.max(Duration::from_nanos(1))));
            states.push(kernel.states().await?);
        }
        Ok(states)
    }
}

fn empty() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let kernel =
            setup.runtime().launch_rounds("actors", [Cell(0)], RoundOptions::grid(1, 1)).await?;
        setup.watch(&kernel);
        Ok((kernel, u64::from(setup.scale()), 0))
    };
    Workload::new("rounds-empty", PROGRAM, set_up, async |(kernel, rounds, done), _, sample| {
        let report = sample.time(*rounds, kernel.run(*rounds)).await?;
        *done += *rounds;
        sample.check((report.rounds, report.ran), (*done, 1));
        Ok(())
    })
    .scale(Scale { full: 10_000, quick: 1000, simulated: 40 })
}

fn life() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let side = setup.scale();
        let board = board(side);
        let first = || (board.iter().copied().map(Cell), RoundOptions::grid(side, side));
        Ok((Contenders::set_up(setup, first).await?, side as usize, [board.clone(), board]))
    };
    Workload::new(
        "rounds-life",
        PROGRAM,
        set_up,
        async |(contenders, side, [board, next]), _, sample| {
            let rounds = generations(*side as u32);
            let plain = || {
                for _ in 0..rounds {
                    plain::life(board, next, *side);
                    std::mem::swap(board, next);
                }
            };
            for cells in contenders.race(sample, (rounds, rounds), plain).await? {
                sample.check(
                    cells.iter().zip(&*board).position(|(cell, plain)| cell.0 != *plain),
                    None,
                );
            }
            Ok(())
        },
    )
    .scale(SIDE)
}

fn page_rank() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let (edges, count) = (skewed_graph(setup.scale()), setup.scale() as usize);
        let (mut links_out, reversed) =
            (vec![0; count], edges.iter().map(|&(from, to)| (to, from)));
        edges.iter().for_each(|&(from, _)| links_out[from as usize] += 1);
        let first = || {
            let (pages, shared) = Page::first(&links_out);
            (
                pages,
                RoundOptions::graph(reversed.clone().map(|(to, from)| (to, from, ())))
                    .settings(shared),
            )
        };
        let contenders = Contenders::set_up(setup, first).await?;
        Ok((contenders, Rows::new(count, reversed), links_out, vec![1.0 / count as f64; count]))
    };
    Workload::new(
        "rounds-pagerank",
        PROGRAM,
        set_up,
        async |(contenders, links_in, links_out, ranks), _, sample| {
            let plain = || plain::page_rank(ranks, links_in, links_out, ITERATIONS);
            for pages in contenders.race(sample, (ITERATIONS, ITERATIONS), plain).await? {
                let is_close = |(page, rank): (&Page, &f64)| (page.rank / rank - 1.0).abs() < 1e-9;
                sample.check(pages.iter().zip(&*ranks).position(|pair| !is_close(pair)), None);
            }
            Ok(())
        },
    )
    .scale(VERTICES)
}

fn bfs() -> Workload {
    fn first(edges: &Rows<u32>, source: u32) -> (Vec<Hops>, RoundOptions<Hops>) {
        let own = |from: usize| edges.of(from).iter().map(move |&to| (from as u32, to, ()));
        (
            vec![Hops::UNREACHED; edges.keys()],
            RoundOptions::graph((0..edges.keys()).flat_map(own)).settings(source),
        )
    }
    let set_up = async |setup: &mut Setup<'_>| {
        let edges = skewed_graph(setup.scale());
        let (source, edges) =
            (edges[0].0, Rows::new(setup.scale() as usize, edges.iter().copied()));
        Ok((Contenders::set_up(setup, || first(&edges, source)).await?, edges, source))
    };
    Workload::new(
        "rounds-bfs",
        PROGRAM,
        set_up,
        async |(contenders, edges, source), runtime, sample| {
            let mut hops = Vec::new();
            for found in
                contenders.race(sample, (u64::MAX, 1), || hops = plain::bfs(edges, *source)).await?
            {
                sample.check(
                    found.iter().zip(&hops).position(|(found, hops)| found.0 != *hops),
                    None,
                );
            }
            sample.check(
                hops.iter().filter(|&&hops| hops != u32::MAX).count() > hops.len() / 4,
                true,
            );
            if sample.is_last() {
                Ok(())
            } else {
                contenders.launch(runtime, || first(edges, *source)).await
            }
        },
    )
    .scale(VERTICES)
}

fn circles() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let (positions, side) = agents(setup.scale());
        let first = || {
            let agents = positions.iter().map(|&position| Agent { position });
            (agents, RoundOptions::nearby(RADIUS, [0.0; 3], [side; 3]))
        };
        Ok((Contenders::set_up(setup, first).await?, positions, side))
    };
    Workload::new(
        "rounds-circles",
        PROGRAM,
        set_up,
        async |(contenders, positions, side), _, sample| {
            let found =
                contenders.race(sample, (1, 1), || plain::circles(positions, *side)).await?;
            sample.check(found.iter().all(|agents| *agents == found[0]), true);
            // The plain loop adds in another order. So it is close, and takes its next step from the actors' states.
            let mut worst = 0f32;
            for (agent, position) in found[0].iter().zip(positions) {
                worst = (0..3).fold(worst, |worst, axis| {
                    worst.max((agent.position[axis] - position[axis]).abs())
                });
                *position = agent.position;
            }
            sample.check(worst < 1e-6 * *side, true);
            Ok(())
        },
    )
    .scale(AGENTS)
}

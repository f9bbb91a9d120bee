//! Simulations and graph algorithms in rounds, each beside a plain loop that does the same work.

use warpring::RoundOptions;
use warpring::bench::inputs::{
    AGENTS, ITERATIONS, SIDE, VERTICES, agents, board, generations, skewed_graph,
};
use warpring::bench::{Scale, Setup, Workload};
use warpring_actors::rounds::circles::{Agent, RADIUS};
use warpring_actors::rounds::graph::{Hops, Page};
use warpring_actors::rounds::life::Cell;
use warpring_actors::rounds::plain::{self, Rows};

use super::contenders::{Contenders, PROGRAM, scoped};

pub fn workloads() -> Vec<Workload> {
    vec![
        scoped(empty(), "for each round of one actor, in one long run"),
        scoped(life(), "for each generation of a torus"),
        scoped(page_rank().slow(), "for each iteration, on a skewed graph"),
        scoped(bfs().slow(), "for one whole search of a skewed graph, without its launch"),
        scoped(circles().slow(), "for each round, with its sort into cells"),
    ]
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
        let first = || [(board.iter().copied().map(Cell), RoundOptions::grid(side, side))];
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
                rounds
            };
            for cells in contenders.race(sample, rounds, plain).await? {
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
            let edges = reversed.clone().map(|(to, from)| (to, from, ()));
            [(pages, RoundOptions::graph(edges).settings(shared))]
        };
        let contenders = Contenders::set_up(setup, first).await?;
        Ok((contenders, Rows::new(count, reversed), links_out, vec![1.0 / count as f64; count]))
    };
    Workload::new(
        "rounds-pagerank",
        PROGRAM,
        set_up,
        async |(contenders, links_in, links_out, ranks), _, sample| {
            let plain = || {
                plain::page_rank(ranks, links_in, links_out, ITERATIONS);
                ITERATIONS
            };
            for pages in contenders.race(sample, ITERATIONS, plain).await? {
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
        Ok((Contenders::set_up(setup, || [first(&edges, source)]).await?, edges, source))
    };
    Workload::new(
        "rounds-bfs",
        PROGRAM,
        set_up,
        async |(contenders, edges, source), runtime, sample| {
            let mut hops = Vec::new();
            let plain = || {
                hops = plain::bfs(edges, *source);
                1
            };
            for found in contenders.race(sample, u64::MAX, plain).await? {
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
                contenders.launch(runtime, || [first(edges, *source)]).await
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
            [(agents, RoundOptions::nearby(RADIUS, [0.0; 3], [side; 3]))]
        };
        Ok((Contenders::set_up(setup, first).await?, positions, side))
    };
    Workload::new(
        "rounds-circles",
        PROGRAM,
        set_up,
        async |(contenders, positions, side), _, sample| {
            let plain = || {
                plain::circles(positions, *side);
                1
            };
            let found = contenders.race(sample, 1, plain).await?;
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

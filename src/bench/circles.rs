//! Circles as FLAME GPU 2 times it: with `sinf`, for each round of one long run, on all of the machine.

use warpring::bench::inputs::{AGENTS, FEW_AGENTS, MANY_AGENTS, agents, long_run};
use warpring::bench::{Scale, Setup, Workload};
use warpring::{Backend, RoundOptions};
use warpring_actors::rounds::circles::{Pulls, RADIUS, SinfAgent};

use super::contenders::PROGRAM;

pub fn workloads() -> Vec<Workload> {
    let sizes = [("-80k", FEW_AGENTS), ("", AGENTS), ("-10m", MANY_AGENTS)];
    sizes.map(|(size, scale)| circles(&format!("rounds-circles-sinf{size}"), scale)).into()
}

/// Where one agent goes, by a look at all others.
fn next_position(own: [f32; 3], all: &[[f32; 3]]) -> [f32; 3] {
    let mut pulls = Pulls::default();
    for other in all {
        let offset = [0, 1, 2].map(|axis| other[axis] - own[axis]);
        pulls.add(offset, offset.iter().map(|along| along * along).sum());
    }
    pulls.apply(own)
}

fn circles(name: &str, scale: Scale) -> Workload {
    let set_up = async |setup: &mut Setup<'_>| Ok(agents(setup.scale()));
    Workload::new(name, PROGRAM, set_up, async |(positions, side), runtime, sample| {
        let (count, first) =
            (positions.len(), positions.iter().map(|&position| SinfAgent { position }));
        let space = RoundOptions::nearby(RADIUS, [0.0; 3], [*side; 3]);
        let kernel = runtime.launch_rounds("agents", first, space).await?;
        // Small differences grow from round to round, so only the first is checked. It is not timed.
        kernel.run(1).await?;
        let found = kernel.states().await?;
        for agent in (0..count).step_by(count.div_ceil(16)) {
            let pairs =
                found[agent].position.into_iter().zip(next_position(positions[agent], positions));
            sample.check(
                pairs.into_iter().all(|(found, expected)| (found - expected).abs() < 1e-4),
                true,
            );
        }
        // A CPU would take minutes for the GPU's run.
        let rounds = if runtime.backend() == Backend::Cpu { 2 } else { long_run(count as u32) };
        sample.time(rounds, kernel.run(rounds)).await?;
        kernel.terminate().await
    })
    .timing_scope("host clock, for each round after the first: 200 on a GPU, and 2 on the CPU")
    .scale(scale)
    .slow()
}

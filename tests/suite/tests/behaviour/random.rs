//! A seeded random workload, against the guarantees.

use std::time::Duration;

use warpring::{Kernel, LaunchOptions, Runtime};
use warpring_core::HlcTimestamp;
use warpring_suite_actors::{Act, Counter, GOSSIPS, Gossip, Rumour};

use crate::checkpoints::save;
use crate::harness::{Outcome, Target, cases, quiet};

cases!(CASES on ALL: sends_faults_pauses_relaunches_and_checkpoints);

async fn sends_faults_pauses_relaunches_and_checkpoints(target: Target) -> Outcome {
    for seed in 0..if target == Target::Sim { 4 } else { 20 } {
        println!("seed {seed}");
        workload(target, fastrand::Rng::with_seed(seed)).await?;
    }
    Ok(())
}

/// Short leases make the grid leave at any step.
fn runtime(target: Target, random: &mut fastrand::Rng) -> Runtime {
    let lease = Duration::from_micros(random.u64(0..3000));
    target.builder().threads(random.u32(1..4)).lease(lease).build().unwrap()
}

fn kernels(runtime: &Runtime) -> [Kernel<Gossip>; 2] {
    ["even", "odd"].map(|name| runtime.kernel(name).unwrap())
}

async fn survey(kernels: &[Kernel<Gossip>; 2]) -> Vec<Gossip> {
    let (addresses, mut states) = (kernels.each_ref().map(|kernel| kernel.address(0)), Vec::new());
    for number in 0..GOSSIPS {
        let actor = kernels[number % 2].actor(number as u32 / 2).unwrap();
        states.push(actor.ask(addresses).await.unwrap());
    }
    states
}

/// How many rumours the gossips have had, and how many of them faulted.
fn heard(states: &[Gossip]) -> (u64, u64) {
    (states.iter().flat_map(|state| state.got).sum(), states.iter().map(|state| state.faults).sum())
}

async fn workload(target: Target, mut random: fastrand::Rng) -> Outcome {
    let mut current = runtime(target, &mut random);
    for name in ["even", "odd"] {
        let options = LaunchOptions::default().mailbox(random.u32(1..60)).workers(random.u32(1..5));
        current.launch_actors::<Gossip>(name, GOSSIPS as u32 / 2, options).await?.detach();
    }
    let mut pair = kernels(&current);
    survey(&pair).await;
    let mut sent = [0; GOSSIPS];
    for _ in 0..5 {
        for _ in 0..150 {
            let kernel = &pair[random.usize(..2)];
            match random.u32(..40) {
                0 => kernel.deactivate().await?,
                1..4 => kernel.activate().await?,
                4 => drop(save(&current).await),
                // Each of these makes the grid leave, and the panic breaks a warp.
                5 => {
                    let other =
                        current.launch_actors::<Counter>("other", 1, LaunchOptions::default());
                    other.await?.actor(0)?.tell(Act::PANIC).await?;
                }
                _ => {
                    let (to, cause) = (random.usize(..GOSSIPS), HlcTimestamp::default());
                    let (from, number, seed) = (GOSSIPS as u32, sent[to], random.u32(..));
                    let rumour = Rumour { from, to: to as u32, number, seed, depth: 6, cause };
                    sent[to] +=
                        u64::from(pair[to % 2].actor(to as u32 / 2)?.try_tell(rumour).is_ok());
                }
            }
        }
        let checkpoint = save(&current).await.workers(random.u32(1..5));
        // The run that goes on must come to the same accounts as the one that is restored.
        settle_and_check(&current, &sent).await?;
        current = runtime(if random.bool() { target } else { Target::Cpu }, &mut random);
        current.restore(checkpoint).await?;
        pair = kernels(&current);
    }
    settle_and_check(&current, &sent).await
}

async fn settle_and_check(runtime: &Runtime, sent: &[u64]) -> Outcome {
    let pair = kernels(runtime);
    for kernel in &pair {
        kernel.activate().await?;
    }
    quiet(runtime).await;
    let states = survey(&pair).await;
    for (number, state) in states.iter().enumerate() {
        let expected = states.iter().map(|other| other.sent[number]).chain([sent[number]]);
        assert_eq!((state.got.to_vec(), state.disorders), (expected.collect(), 0));
    }

    // From a quiet start, the counters must match what the actors themselves have counted.
    let totals = || {
        pair.iter().map(Kernel::stats).fold([0; 4], |sum, stats| {
            [
                sum[0] + stats.accepted,
                sum[1] + stats.handled,
                sum[2] + stats.dead(),
                sum[3] + stats.queued,
            ]
        })
    };
    let before = totals();
    assert_eq!((before[0], before[3]), (before[1] + before[2], 0));
    for (to, &number) in (0..).zip(sent) {
        let (from, cause) = (GOSSIPS as u32, HlcTimestamp::default());
        let rumour = Rumour { from, to, number, seed: to + number as u32, depth: 6, cause };
        pair[to as usize % 2].actor(to / 2)?.tell(rumour).await?;
    }
    quiet(runtime).await;
    let (after, (then, now)) = (totals(), (heard(&states), heard(&survey(&pair).await)));
    let (rumours, faults) = (now.0 - then.0, now.1 - then.1);
    assert_eq!(after, [before[0] + rumours, before[1] + rumours - faults, before[2] + faults, 0]);
    Ok(runtime.shutdown().await?)
}

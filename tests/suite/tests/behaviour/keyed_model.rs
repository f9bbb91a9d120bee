//! A seeded run of creation, growth, faults, stops, expiry and checkpoints, beside a plain map.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use warpring::{AskError, Fault, LaunchOptions, Runtime};
use warpring_suite_actors::{Leave, Left, Visit, Visitor};

use crate::checkpoints::save;
use crate::harness::{Outcome, Target, cases, quiet};
use crate::keyed::{Visitors, visitors};

cases!(CASES on ALL: a_seeded_run_matches_a_plain_map, expiry_amid_traffic_loses_nothing);

fn random_visit(random: &mut fastrand::Rng, keys: u64) -> (u64, Visit) {
    // A few keys are hot, so that they meet in batches. Only one of those is ever poisoned.
    let key = if random.bool() { random.u64(..keys) } else { random.u64(..8) };
    let action = match random.u32(..500) {
        0 if key >= 7 => Visit::PANIC,
        1..25 => Visit::FAULT,
        25..100 => Visit::STOP,
        _ => 0,
    };
    (key << 20, Visit::of(random.u32(1..1000)).then(action, 0))
}

/// What the default supervision makes of a visit.
fn apply(
    (model, poisoned): &mut (HashMap<u64, Visitor>, BTreeSet<u64>),
    (key, visit): (u64, Visit),
) -> Result<u64, AskError<Visit>> {
    if poisoned.contains(&key) {
        return Err(AskError::Poisoned);
    }
    let visitor = model.entry(key).or_default();
    visitor.add(visit.amount.into());
    let total = visitor.total;
    if visit.action == Visit::STOP {
        model.remove(&key);
    } else if visit.action == Visit::PANIC {
        poisoned.insert(key);
    }
    match visit.action {
        Visit::FAULT => Err(AskError::Fault(Fault::new(7))),
        Visit::PANIC => Err(AskError::Panicked),
        _ => Ok(total),
    }
}

/// Saves a runtime, and restores it on one of the two back ends with some number of workers.
async fn moved(
    runtime: Runtime,
    target: Target,
    random: &mut fastrand::Rng,
) -> (Runtime, Visitors) {
    let checkpoint = save(&runtime).await.workers(random.u32(1..6));
    let to = if runtime.backend() == warpring::Backend::Cpu { target } else { Target::Cpu };
    runtime.keyed_kernel::<Visitor, u64>("visitors").unwrap().terminate().await.unwrap();
    let runtime = to.builder().memory_budget(16 << 20).build().unwrap();
    runtime.restore(checkpoint).await.unwrap();
    let kernel = runtime.keyed_kernel("visitors").unwrap();
    (runtime, kernel)
}

async fn a_seeded_run_matches_a_plain_map(target: Target) -> Outcome {
    std::panic::set_hook(Box::new(|panic| {
        if panic.payload_as_str() != Some("as asked") {
            eprintln!("{panic}");
        }
    }));
    let (mut random, mut model) = (fastrand::Rng::with_seed(14), Default::default());
    let mut runtime = target.runtime();
    let mut kernel = visitors(&runtime, LaunchOptions::default()).await;
    for round in 1..=6 {
        let count = target.size(20_000, 1000);
        let mut visits = || {
            Vec::from_iter((0..count).map(|_| random_visit(&mut random, round * u64::from(count))))
        };
        let (asks, tells) = (visits(), visits());
        let mut expected = asks.iter().map(|&visit| apply(&mut model, visit));
        kernel
            .ask_all(asks.iter().copied(), |reply| assert_eq!(Some(reply), expected.next()))
            .await?;
        // Some of these are still queued when the checkpoint is taken.
        tells.iter().for_each(|&visit| _ = apply(&mut model, visit));
        kernel.tell_all(tells).await?;
        (runtime, kernel) = moved(runtime, target, &mut random).await;
        assert_eq!(HashMap::from_iter(kernel.states().await?), model.0, "round {round}");
        assert_eq!(BTreeSet::from_iter(kernel.poisoned().await?.iter().map(|it| it.0)), model.1);
        for key in model.1.extract_if(.., |_| random.bool()) {
            kernel.key(key).clear_poison().await?;
        }
    }
    Ok(())
}

/// When an actor expires is up to the clock. But each key's events must cut its amounts into runs.
async fn expiry_amid_traffic_loses_nothing(target: Target) -> Outcome {
    let (mut random, mut amounts) = (fastrand::Rng::with_seed(15), HashMap::<u64, Vec<u64>>::new());
    let mut runtime = target.runtime();
    let options = LaunchOptions::default().expire_after(Duration::from_millis(2), Leave);
    let mut kernel = visitors(&runtime, options).await;
    for _ in 0..4 {
        for _ in 0..target.size(100, 10) {
            let visits = Vec::from_iter(
                (0..100).map(|_| (random.u64(..500), Visit::of(random.u32(1..1000)))),
            );
            visits.iter().for_each(|(key, visit)| {
                amounts.entry(*key).or_default().push(visit.amount.into())
            });
            kernel.ask_all(visits, |reply| _ = reply.unwrap()).await?;
        }
        assert_eq!(kernel.stats().dead(), 0);
        (runtime, kernel) = moved(runtime, target, &mut random).await;
    }
    let mut events = kernel.events();
    while !amounts.is_empty() {
        let Left { key, mut total } = events.next().await.unwrap();
        let waiting = amounts.get_mut(&key).unwrap();
        while total != 0 {
            total = total.checked_sub(waiting.remove(0)).expect("an event ends within an amount");
        }
        amounts.retain(|_, waiting| !waiting.is_empty());
    }
    quiet(&runtime).await;
    assert!(kernel.states().await?.is_empty() && events.try_next().is_none());
    Ok(())
}

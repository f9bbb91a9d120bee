//! A round that fails ends its run with an error, and nothing else.

use std::time::Duration;

use warpring::{AskError, Error, Fault, RoundError, RoundFailure, RoundOptions};
use warpring_suite_actors::Get;
use warpring_suite_actors::rounds::{Habits, Mishap, Town};

use crate::harness::{Outcome, Target, cases};
use crate::rounds::{builder, creatures, first_creatures, runtime};

cases!(CASES on ALL:
    a_fault_names_its_round_and_the_lowest_actor,
    a_panic_names_its_place_and_spares_other_kernels,
    a_panic_outside_the_handler_ends_the_run_too,
    births_beyond_the_budget_name_it,
);
cases!(HUNG on CPU: a_hung_round_ends_the_run);

fn failure<T>(result: Result<T, Error>) -> RoundError {
    match result {
        Err(Error::Round(error)) => *error,
        other => panic!("{:?}", other.err()),
    }
}

fn with(mishap: Mishap) -> Habits {
    Habits { mishap, ..Habits::default() }
}

async fn a_fault_names_its_round_and_the_lowest_actor(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = creatures(&runtime, 2500, with(Mishap::Fault(2, 1030))).await;
    let mut run = kernel.start(10).await?;
    for number in 1..=2 {
        assert_eq!(run.next().await.unwrap()?.rounds, number);
    }
    let error = failure(run.next().await.unwrap());
    assert_eq!(
        error.to_string(),
        "round 2 of \"creatures\" failed: actor 1030 returned fault 1030"
    );
    assert_eq!((&error.cause, run.next().await), (&RoundFailure::Fault(Fault::new(1030)), None));
    // The actors are not all at one round, so neither a run nor a checkpoint may go on from them.
    let folder = tempfile::tempdir()?;
    assert_eq!(failure(kernel.run(1).await), error);
    assert_eq!(failure(runtime.checkpoint(folder.path().join("a"), &[]).await), error);
    assert_eq!(kernel.actor(1030)?.ask(Get).await?.calls, 4);
    kernel.terminate().await?;
    Ok(runtime.checkpoint(folder.path().join("a"), &[]).await?)
}

async fn a_panic_names_its_place_and_spares_other_kernels(target: Target) -> Outcome {
    let runtime = runtime(target);
    let options = RoundOptions::default().room_for_births(0);
    let bystanders = runtime.launch_rounds("bystanders", first_creatures(50), options).await?;
    // The first has every lane panic, and the second spares some, the leader too.
    for (first, rounds) in [(0, 5), (1030, 10)] {
        let kernel = creatures(&runtime, 2500, with(Mishap::Panic(1, first))).await;
        let (failed, spared) = futures_lite::future::zip(kernel.run(10), bystanders.run(5)).await;
        let RoundError { round, index, cause, .. } = failure(failed);
        assert_eq!((round, index, spared?.rounds), (1, Some(first), rounds));
        assert!(
            matches!(cause, RoundFailure::Panicked(Some(place)) if place.file.ends_with("rounds.rs"))
        );
        assert!(matches!(kernel.actor(first)?.ask(Get).await, Err(AskError::Stopped)));
        assert!(first == 0 || kernel.actor(0)?.ask(Get).await?.calls >= 2);
        kernel.terminate().await?;
    }
    Ok(runtime.shutdown().await?)
}

async fn a_panic_outside_the_handler_ends_the_run_too(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = creatures(&runtime, 40, with(Mishap::PanicInTotal(1))).await;
    let error = failure(kernel.run(5).await);
    assert!(
        (error.round, error.index) == (0, None)
            && error.to_string().contains("its total panicked at")
    );
    // A toll that is not allowed, on an edge of a light vertex and of a heavy one.
    for (name, edges) in [("light", 3), ("heavy", 3000)] {
        let edges = (1..=edges).map(|edge| (1, 0, if edge == edges { u32::MAX - 1 } else { 0 }));
        let towns = [Town { weight: 0.0, label: 0, neighbours: 0 }; 2];
        let kernel = runtime.launch_rounds(name, towns, RoundOptions::graph(edges)).await?;
        assert_eq!(failure(kernel.run(5).await).index, Some(1));
    }
    Ok(runtime.shutdown().await?)
}

async fn births_beyond_the_budget_name_it(target: Target) -> Outcome {
    let runtime =
        builder(target, 2).memory_budget(u64::from(target.size(8 << 20, 1 << 19))).build()?;
    let kernel = creatures(&runtime, 1100, Habits { births: 64, ..Habits::default() }).await;
    let error = failure(kernel.run(u64::MAX).await).to_string();
    assert!(error.contains("memory_budget"), "{error}");
    Ok(())
}

async fn a_hung_round_ends_the_run(target: Target) -> Outcome {
    let runtime = builder(target, 2).stall_timeout(Duration::from_millis(300)).build()?;
    let kernel = creatures(&runtime, 10, with(Mishap::Hang(3, 7))).await;
    assert!(matches!(kernel.run(10).await, Err(Error::Stalled { .. })));
    assert!(matches!(runtime.shutdown().await, Err(Error::Stalled { .. })));
    Ok(())
}

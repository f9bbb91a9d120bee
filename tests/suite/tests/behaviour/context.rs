//! The driver's context: a slow or failing launch, the last runtime's end, and the process's exit.

use std::time::Duration;

use warpring::{Backend, Error, LaunchOptions};
use warpring_suite_actors::{Add, Counter, Hop};

use crate::driver::{count, inject};
use crate::harness::{Outcome, Target, cases, eventually, nodes, run_again};

cases!(CASES on SIM:
    a_launch_that_waits_for_the_gpu_is_not_a_hang,
    a_grid_that_cannot_be_launched_fails_the_build,
    the_context_outlives_the_last_runtime,
    no_driver_call_is_made_while_the_process_exits,
);

async fn a_launch_that_waits_for_the_gpu_is_not_a_hang(target: Target) -> Outcome {
    let runtime = target.builder().stall_timeout(Duration::from_millis(300)).build()?;
    let mut faults = runtime.faults(1);
    let options = LaunchOptions::default().inactive();
    let counters = runtime.launch_actors::<Counter>("counters", 1, options).await?;
    eventually(|| count("running") == 0);
    inject("queue-delay=900");
    counters.actor(0)?.tell(Add(1)).await?;
    counters.activate().await?;
    inject("clear");
    assert_eq!(counters.actor(0)?.ask(Add(1)).await?, 2);
    assert_eq!(faults.try_next(), None);
    Ok(runtime.shutdown().await?)
}

async fn a_grid_that_cannot_be_launched_fails_the_build(target: Target) -> Outcome {
    inject("launch-out-of-memory");
    let error = target.builder().build().unwrap_err();
    assert!(matches!(&error, Error::Unavailable(reason) if reason.contains("memory")), "{error}");
    let runtime = target.builder().backend(Backend::Auto).build()?;
    assert_eq!(runtime.backend(), Backend::Cpu);
    assert!(runtime.fallback_reason().unwrap().contains("memory"));

    inject("clear");
    let (_runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    assert_eq!(counters.actor(0)?.ask(Add(1)).await?, 1);
    Ok(())
}

async fn the_context_outlives_the_last_runtime(target: Target) -> Outcome {
    for _ in 0..3 {
        let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
        assert_eq!(counters.actor(0)?.ask(Add(1)).await?, 1);
        runtime.shutdown().await?;
        drop((runtime, counters));
        eventually(|| count("allocations") == 0);
    }
    assert_eq!(count("contexts"), 1);
    Ok(())
}

/// One runtime is busy, and the other has just been dropped. The simulator aborts at a late call.
async fn no_driver_call_is_made_while_the_process_exits(target: Target) -> Outcome {
    if let Some(stderr) = run_again(&[("WARPRING_SIM_STRICT_EXIT", "1")]) {
        assert_eq!(stderr, "");
        return Ok(());
    }
    let dropped = target.counters(1, LaunchOptions::default()).await;
    let runtime = target.builder().lease(Duration::from_millis(1)).build()?;
    let ring = nodes(&runtime, "ring", 2, LaunchOptions::default()).await;
    ring.actor(0)?.tell(Hop { size: 2, left: u32::MAX }).await?;
    eventually(|| ring.stats().handled > 10);
    drop(dropped);
    std::process::exit(0)
}

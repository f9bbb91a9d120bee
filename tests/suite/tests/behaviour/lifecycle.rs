//! Kernels and runtimes, from launch to end.

use std::thread;

use warpring::compat::RingKernelRuntime;
use warpring::{AskError, Error, KernelState, LaunchOptions, SendError, block_on};
use warpring_core::prelude::*;
use warpring_suite_actors::{Add, Counter};

use crate::harness::{Outcome, Target, cases, eventually, start};

cases!(CASES on ALL:
    a_pause_keeps_the_mailbox,
    no_handler_runs_after_deactivate_returns,
    terminate_makes_dead_letters,
    the_last_handle_drains_its_kernel,
    a_detached_kernel_stays,
    shutdown_drains_even_a_paused_kernel,
    a_send_that_races_shutdown_is_handled_or_refused,
    dropping_the_runtime_ends_its_kernels,
    bad_launches_are_errors,
    two_runtimes_and_one_is_dropped,
);

async fn a_pause_keeps_the_mailbox(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let actor = counters.actor(0)?;
    assert_eq!(counters.state(), KernelState::Created);
    actor.tell(Add(1)).await?;
    counters.activate().await?;
    assert_eq!((counters.state(), actor.ask(Add(1)).await?), (KernelState::Active, 2));

    counters.deactivate().await?;
    let asking = start(actor.ask(Add(1))).await;
    // A second command makes the worker step again, with the message in sight.
    counters.deactivate().await?;
    assert_eq!((counters.state(), counters.stats().queued), (KernelState::Paused, 1));
    counters.activate().await?;
    assert_eq!(asking.await?, 3);
    Ok(())
}

async fn no_handler_runs_after_deactivate_returns(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(64, LaunchOptions::default().workers(2)).await;
    for round in 1..=10 {
        counters.activate().await?;
        counters.tell_all((0..600).map(|number| (number % 64, Add(1)))).await?;
        counters.deactivate().await?;
        let paused = counters.stats();
        counters.deactivate().await?;
        assert_eq!((counters.stats(), paused.accepted), (paused, round * 600));
    }
    runtime.shutdown().await?;
    assert_eq!(counters.stats().handled, 6000);
    Ok(())
}

async fn terminate_makes_dead_letters(target: Target) -> Outcome {
    let (runtime, counters) =
        target.counters(1, LaunchOptions::default().mailbox(100).inactive()).await;
    let actor = counters.actor(0)?;
    let asking = start(actor.ask(Add(1))).await;
    counters.tell_all((0..99).map(|_| (0, Add(1)))).await?;
    let waiting = start(actor.tell(Add(2))).await;
    counters.terminate().await?;

    assert_eq!(asking.await, Err(AskError::Stopped));
    assert_eq!(waiting.await, Err(SendError::Stopped(Add(2))));
    let stats = counters.stats();
    assert_eq!((stats.accepted, stats.terminated, stats.handled), (100, 100, 0));
    assert_eq!(counters.state(), KernelState::Terminated);
    assert_eq!(counters.activate().await, Err(Error::Stopped));
    counters.terminate().await?;
    runtime.launch_actors::<Counter>("counters", 1, LaunchOptions::default()).await?;
    Ok(())
}

async fn the_last_handle_drains_its_kernel(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let relaunch = || runtime.launch_actors::<Counter>("counters", 1, LaunchOptions::default());
    let actor = counters.actor(0)?;
    drop(counters);
    actor.tell(Add(1)).await?;
    assert_eq!(relaunch().await.unwrap_err(), Error::NameTaken("counters".into()));
    drop(actor);
    assert_eq!(relaunch().await?.actor(0)?.ask(Add(0)).await?, 0);
    Ok(runtime.shutdown().await?)
}

async fn a_detached_kernel_stays(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    counters.detach();
    drop(counters);
    let relaunch = runtime.launch_actors::<Counter>("counters", 1, LaunchOptions::default());
    assert_eq!(relaunch.await.unwrap_err(), Error::NameTaken("counters".into()));
    Ok(runtime.shutdown().await?)
}

async fn shutdown_drains_even_a_paused_kernel(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let actor = counters.actor(0)?;
    counters.tell_all((0..500).map(|_| (0, Add(1)))).await?;
    let asking = start(actor.ask(Add(1))).await;
    runtime.shutdown().await?;
    assert_eq!(asking.await?, 501);
    assert_eq!(actor.try_tell(Add(1)), Err(SendError::Stopped(Add(1))));
    assert_eq!(runtime.launch("late", LaunchOptions::default()).await.unwrap_err(), Error::Stopped);
    Ok(runtime.shutdown().await?)
}

async fn a_send_that_races_shutdown_is_handled_or_refused(target: Target) -> Outcome {
    for _ in 0..10 {
        let (runtime, counters) = target.counters(1, LaunchOptions::default().mailbox(50)).await;
        let actor = counters.actor(0)?;
        let sender = thread::spawn(move || (0..).find(|_| block_on(actor.tell(Add(1))).is_err()));
        eventually(|| counters.stats().handled > 100);
        runtime.shutdown().await?;
        assert_eq!(sender.join().unwrap(), Some(counters.stats().handled));
    }
    Ok(())
}

async fn dropping_the_runtime_ends_its_kernels(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let actor = counters.actor(0)?;
    let asking = start(actor.ask(Add(4))).await;
    drop(runtime);
    assert_eq!(asking.await?, 4);
    assert_eq!(actor.try_tell(Add(1)), Err(SendError::Stopped(Add(1))));
    eventually(|| counters.state() == KernelState::Terminated);
    Ok(())
}

#[data]
struct Stranger;

impl Handler<u8> for Stranger {
    type Reply = ();

    fn handle(&mut self, _: u8, _: &mut Context<'_>) -> Result<(), Fault> {
        Ok(())
    }
}

actor!(Stranger: u8);

async fn bad_launches_are_errors(target: Target) -> Outcome {
    let runtime = target.runtime();
    let options = LaunchOptions::<Counter>::default;
    for (count, options, hint) in [
        (0, options(), "one actor"),
        (1, options().workers(0), "one worker"),
        (1, options().mailbox(0), "mailbox"),
        (1, options().mailbox(u32::MAX), "mailbox"),
    ] {
        let error = runtime.launch_actors("bad", count, options).await.unwrap_err();
        assert!(matches!(&error, Error::Invalid(text) if text.contains(hint)), "{error}");
    }
    let stranger = runtime.launch_actors::<Stranger>("bad", 1, LaunchOptions::default());
    assert!(stranger.await.unwrap_err().to_string().contains("Stranger"));
    assert!(matches!(target.builder().threads(0).build(), Err(Error::Invalid(_))));
    assert!(matches!(target.builder().device_share(f64::NAN).build(), Err(Error::Invalid(_))));
    Ok(())
}

async fn two_runtimes_and_one_is_dropped(target: Target) -> Outcome {
    let (first, busy) = target.counters(64, LaunchOptions::default()).await;
    let flooded = busy.clone();
    let flood =
        thread::spawn(move || block_on(flooded.tell_all((0..).map(|turn| (turn % 64, Add(1))))));
    eventually(|| busy.stats().handled > 0);

    let (second, calm) = target.counters(1, LaunchOptions::default()).await;
    let (actor, before) = (calm.actor(0)?, busy.stats().handled);
    for total in 1..=20 {
        assert_eq!(actor.ask(Add(1)).await?, total);
    }
    eventually(|| busy.stats().handled > before);
    drop(first);
    assert!(matches!(flood.join().unwrap(), Err(SendError::Stopped(_))));
    for total in 21..=40 {
        assert_eq!(actor.ask(Add(1)).await?, total);
    }
    eventually(|| busy.state() == KernelState::Terminated);
    assert_eq!(busy.stats().handled, busy.stats().accepted);
    Ok(second.shutdown().await?)
}

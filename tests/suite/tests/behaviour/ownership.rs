//! Things end with their owner: an actor's timers and subscriptions, and a process's runtimes.

use std::time::Duration;

use futures_lite::future::poll_once;
use warpring::compat::RingKernelRuntime;
use warpring::{ActorRef, LaunchOptions, Policy, Runtime, Supervision, block_on};
use warpring_suite_actors::{Act, Add, Counter, Dismiss, NEWS};

use crate::harness::{Outcome, Target, cases, eventually, nodes, quiet, start};

cases!(CASES on ALL:
    a_stopped_actor_loses_its_timers_and_subscriptions,
    timers_outlive_a_restart_unless_supervision_cancels_them,
);

cases!(FORK on CPU: a_child_of_fork_builds_its_own_runtime_and_cannot_use_its_parents);

const HOUR: Duration = Duration::from_secs(3600);

/// How many more timers the host may set for a kernel that has a sized mailbox.
async fn free_timers(runtime: &Runtime, actor: &ActorRef<Counter>) -> usize {
    quiet(runtime).await;
    let timers: Vec<_> = (0..).map_while(|_| actor.tell_after(HOUR, Add(1)).ok()).collect();
    timers.iter().for_each(|&timer| runtime.cancel(timer));
    timers.len()
}

/// The actor is stopped by the host, by a handler and by a panic. None of its timers ever fires.
async fn a_stopped_actor_loses_its_timers_and_subscriptions(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(4, LaunchOptions::default().mailbox(4)).await;
    let node = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    let living = counters.actor(3)?;
    living.subscribe(NEWS)?;
    living.tell_after(HOUR, Add(1))?;
    for index in 0..3 {
        let actor = counters.actor(index)?;
        actor.subscribe(NEWS)?;
        actor.tell_after(HOUR, Add(1))?;
        actor.tell_every(HOUR, Add(1))?;
        assert_eq!(free_timers(&runtime, &living).await, 5);
        match index {
            0 => assert!(actor.stop().await?),
            1 => node.ask(Dismiss { whom: actor.address() }).await?,
            _ => actor.tell(Act::PANIC).await?,
        }
        assert_eq!(free_timers(&runtime, &living).await, 7, "actor {index}");
        runtime.publish(NEWS, Add(1)).await?;
        quiet(&runtime).await;
        assert_eq!(counters.stats().stopped, 0, "actor {index}");
    }
    assert_eq!(living.ask(Add(0)).await?, 3);
    Ok(())
}

async fn timers_outlive_a_restart_unless_supervision_cancels_them(target: Target) -> Outcome {
    let restart = Supervision::default().on_fault(Policy::Restart);
    for (supervision, cancelled) in [
        (restart, 0),
        (restart.one_for_all(), 0),
        (Supervision::default().cancel_timers(), 0),
        (restart.cancel_timers(), 2),
        (restart.cancel_timers().one_for_all(), 3),
    ] {
        let options = LaunchOptions::default().mailbox(4).supervision(supervision);
        let (runtime, counters) = target.counters(2, options).await;
        let (failing, other) = (counters.actor(0)?, counters.actor(1)?);
        failing.subscribe(NEWS)?;
        for actor in [&failing, &failing, &other] {
            actor.tell_every(HOUR, Add(1))?;
        }
        failing.ask(Act::FAULT).await.unwrap_err();
        // A timer that is set after the restart stays.
        failing.tell_every(HOUR, Add(1))?;
        assert_eq!(free_timers(&runtime, &other).await, 2 + cancelled, "{supervision:?}");
        runtime.publish(NEWS, Add(5)).await?;
        quiet(&runtime).await;
        assert_eq!(failing.ask(Add(0)).await?, 5);
    }
    Ok(())
}

/// Uses everything that needs a thread of the runtime's: workers, timers, timeouts and files.
async fn use_a_new_runtime(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let actor = counters.actor(0)?;
    actor.tell_after(Duration::from_millis(1), Add(1))?;
    eventually(|| counters.stats().handled == 1);
    counters.deactivate().await?;
    assert!(actor.with_timeout(Duration::from_millis(5)).ask(Add(1)).await.is_err());
    crate::checkpoints::save(&runtime).await;
    counters.drain().await?;
    assert_eq!(counters.stats().handled, 2);
    Ok(runtime.shutdown().await?)
}

/// Runs `work` in a child of `fork`, and checks that it succeeds within 30 s.
fn in_child(work: impl FnOnce() -> Outcome) {
    // SAFETY: the runtime promises to work in the child, which ends without returning.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: this only sets a timer.
        unsafe { libc::alarm(30) };
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work().unwrap()));
        // SAFETY: this ends the process.
        unsafe { libc::_exit(result.is_err().into()) };
    }
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    assert_eq!(status, 0, "the child's wait status");
}

async fn a_child_of_fork_builds_its_own_runtime_and_cannot_use_its_parents(
    target: Target,
) -> Outcome {
    use_a_new_runtime(target).await?;
    let options = LaunchOptions::default().mailbox(1).room_to_spawn(1).inactive();
    let (runtime, counters) = target.counters(1, options).await;
    let (actor, buffer) = (counters.actor(0)?, counters.shared_buffer(&[1u32]).await?);
    let (timer, mut faults) = (actor.tell_every(HOUR, Add(1))?, runtime.faults(1));
    let folder = tempfile::tempdir()?;
    let mut asking = start(actor.ask(Add(1))).await;
    let mut telling = start(actor.tell(Add(1))).await;
    let mut quieting = start(runtime.quiescence(Duration::MAX)).await;
    actor.subscribe(NEWS)?;
    let mut publishing = Box::pin(async {
        for _ in 0..200 {
            runtime.publish(NEWS, Add(0)).await?;
        }
        Ok::<_, warpring::Error>(())
    });
    // It waits for room, and has not merely yielded.
    for _ in 0..10 {
        assert!(poll_once(&mut publishing).await.is_none());
    }

    in_child(|| {
        block_on(async {
            use_a_new_runtime(target).await?;
            let failures = [
                (&mut asking).await.is_err(),
                (&mut telling).await.is_err(),
                (&mut quieting).await.is_err(),
                (&mut publishing).await.is_err(),
                actor.try_tell(Add(1)).is_err(),
                actor.tell(Add(1)).await.is_err(),
                actor.ask(Add(1)).await.is_err(),
                actor.tell_after(HOUR, Add(1)).is_err(),
                actor.subscribe(NEWS).is_err(),
                actor.stop().await.is_err(),
                counters.tell_all([(0, Add(1))]).await.is_err(),
                counters.ask_all([(0, Add(1))], drop).await.is_err(),
                counters.spawn(Counter::default()).await.is_err(),
                counters.read_buffer(buffer).await.is_err(),
                counters.shared_buffer(&[1u32]).await.is_err(),
                counters.activate().await.is_err(),
                counters.drain().await.is_err(),
                counters.terminate().await.is_err(),
                counters.events().next().await.is_none(),
                faults.next().await.is_none(),
                runtime.dead_letters(1).next().await.is_none(),
                runtime.publish(NEWS, Add(1)).await.is_err(),
                runtime.launch("echo", LaunchOptions::default()).await.is_err(),
                runtime.quiescence(Duration::MAX).await.is_err(),
                runtime.checkpoint(folder.path().join("state"), &[]).await.is_err(),
            ];
            assert_eq!(failures.iter().position(|failed| !failed), None);
            runtime.cancel(timer);
            assert!(runtime.shutdown().await.unwrap_err().to_string().contains("fork"));
            Ok(())
        })
    });

    counters.activate().await?;
    assert_eq!(asking.await?, 1);
    telling.await?;
    publishing.await?;
    quieting.await?;
    // A child may also just drop what it inherited.
    let mut handles = Some((runtime, counters, actor, faults));
    in_child(|| {
        handles = None;
        block_on(use_a_new_runtime(target))
    });
    Ok(())
}

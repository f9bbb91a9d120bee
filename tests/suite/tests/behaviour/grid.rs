//! The resident grid: leases, other CUDA code, and faults of the device.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use warpring::compat::RingKernelRuntime;
use warpring::{
    AskError, Backend, Error, KernelState, LaunchOptions, Runtime, SendError, block_on,
};
use warpring_suite_actors::{Add, Counter, Edition, Judge, Rules, Tabulate};

use crate::driver::{self, count, inject};
use crate::harness::{Outcome, Target, cases, eventually, start};

cases!(CASES on CUDA:
    a_send_races_the_grid_leaving,
    the_shortest_lease_makes_progress,
    other_cuda_calls_return_while_actors_are_busy,
);

cases!(INJECTED on SIM:
    no_device,
    an_old_driver,
    out_of_memory,
    a_failed_launch,
    a_device_lost_mid_run,
    an_unknown_result_code,
    a_display_watchdog,
    a_coarse_timer,
    an_offset_timer,
    the_grid_leaves_when_idle_and_frees_all,
    the_grid_stays_through_copies,
    the_share_bounds_the_grid,
);

async fn counters(runtime: &Runtime, options: LaunchOptions<Counter>) -> warpring::Kernel<Counter> {
    runtime.launch_actors("counters", 64, options).await.unwrap()
}

/// The pauses sweep across the end of the lease, and across the idle grid's leaving at 5 ms.
async fn a_send_races_the_grid_leaving(target: Target) -> Outcome {
    for (lease, pauses, step) in [(300, 0..600, 5), (20_000, 4700..5500, 10)] {
        let runtime = target.builder().lease(Duration::from_micros(lease)).build()?;
        let actor = counters(&runtime, LaunchOptions::default()).await.actor(0)?;
        for (total, pause) in (1..).zip(pauses.step_by(step)) {
            if pause > 1000 {
                // After so long a pause, the grid expects no further work.
                thread::sleep(Duration::from_millis(55));
                actor.ask(Add(0)).await?;
            }
            thread::sleep(Duration::from_micros(pause));
            assert_eq!(actor.ask(Add(1)).await?, total);
        }
    }
    Ok(())
}

async fn the_shortest_lease_makes_progress(target: Target) -> Outcome {
    let runtime = target.builder().lease(Duration::ZERO).build()?;
    let counters = counters(&runtime, LaunchOptions::default()).await;
    counters.tell_all((0..6400).map(|turn| (turn % 64, Add(1)))).await?;
    assert_eq!(counters.actor(63)?.ask(Add(0)).await?, 100);
    Ok(runtime.shutdown().await?)
}

/// Keeps a kernel busy while `work` runs, and checks that nothing was lost.
fn while_busy(runtime: &Runtime, work: impl FnOnce()) -> Outcome {
    let counters = block_on(counters(runtime, LaunchOptions::default()));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        // Small calls take the stream. A large one would launch the router, and allocate memory for it.
        scope.spawn(|| {
            while !done.load(Relaxed) {
                block_on(counters.tell_all((0..64).map(|index| (index, Add(1))))).unwrap();
            }
        });
        eventually(|| counters.stats().handled > 0);
        // The flood must end after a failed assertion too.
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        done.store(true, Relaxed);
        result.unwrap_or_else(|panic| panic::resume_unwind(panic));
    });
    block_on(runtime.shutdown())?;
    assert_eq!(counters.stats().handled, counters.stats().accepted);
    Ok(())
}

async fn other_cuda_calls_return_while_actors_are_busy(target: Target) -> Outcome {
    let lease = Duration::from_millis(200);
    while_busy(&target.builder().lease(lease).build()?, || {
        driver::enter_context();
        for (call, waits) in [(driver::synchronize as fn(), 1), (driver::allocate_and_free, 2)] {
            // The quickest of five, since a busy machine can hold up any one of them.
            let timed = (0..5).map(|_| {
                let started = std::time::Instant::now();
                call();
                started.elapsed()
            });
            assert!(timed.min() < Some(lease * waits + lease / 2));
        }
    })
}

async fn assert_falls_back(target: Target, hint: &str) -> Outcome {
    let error = target.builder().build().unwrap_err();
    assert!(matches!(&error, Error::Unavailable(reason) if reason.contains(hint)), "{error}");
    let runtime = target.builder().backend(Backend::Auto).build()?;
    assert_eq!(runtime.backend(), Backend::Cpu);
    assert!(runtime.fallback_reason().unwrap().contains(hint));
    assert!(warpring::devices()[1].problem.as_ref().unwrap().contains(hint));
    let actor = counters(&runtime, LaunchOptions::default()).await.actor(0)?;
    assert_eq!(actor.ask(Add(1)).await?, 1);
    Ok(())
}

async fn no_device(target: Target) -> Outcome {
    inject("no-device");
    assert_falls_back(target, "finds no GPU").await
}

async fn an_old_driver(target: Target) -> Outcome {
    inject("old-driver");
    assert_falls_back(target, "too old").await
}

/// Each of a launch's allocations fails in turn.
async fn out_of_memory(target: Target) -> Outcome {
    inject("out-of-memory");
    assert!(matches!(target.builder().build(), Err(Error::Unavailable(_))));
    inject("clear");
    let (runtime, running) = target.counters(1, LaunchOptions::default()).await;
    let held = count("allocations");
    // The first attempt that gets further also enlarges the table of workers, which then stays.
    for (total, successes) in (1..).zip([0, 1, 1]) {
        inject(&format!("out-of-memory={successes}"));
        let launch = runtime.launch_actors::<Counter>("large", 1000, LaunchOptions::default());
        assert!(matches!(launch.await, Err(Error::Exhausted(_))));
        assert_eq!(running.actor(0)?.ask(Add(1)).await?, total);
    }
    eventually(|| count("allocations") == held);
    inject("clear");
    runtime.launch_actors::<Counter>("large", 1000, LaunchOptions::default()).await?;
    Ok(runtime.shutdown().await?)
}

/// Parks an ask and a sender on a paused kernel, breaks the device, and expects prompt failures.
async fn assert_fails_promptly(
    target: Target,
    fault: &str,
    while_resident: bool,
    hint: &str,
) -> Outcome {
    let runtime = target.runtime();
    let paused = counters(&runtime, LaunchOptions::default().mailbox(1).inactive()).await;
    let actor = paused.actor(0)?.with_timeout(Duration::MAX);
    let asking = start(actor.ask(Add(1))).await;
    let telling = start(actor.tell(Add(2))).await;

    let busy = runtime.launch_actors::<Counter>("busy", 1, LaunchOptions::default()).await?;
    if !while_resident {
        busy.actor(0)?.ask(Add(1)).await?;
        eventually(|| count("running") == 0);
        inject(fault);
    }
    let flood = (0..).map(|turn| {
        if while_resident && turn == 10_000 {
            inject(fault);
        }
        (0, Add(1))
    });
    assert!(matches!(busy.tell_all(flood).await, Err(SendError::DeviceLost(_))));

    assert_eq!(asking.await, Err(AskError::DeviceLost));
    assert_eq!(telling.await, Err(SendError::DeviceLost(Add(2))));
    assert_eq!((paused.state(), paused.stats().lost), (KernelState::Terminated, 1));
    assert_eq!(busy.stats().queued, 0);
    let relaunch = runtime.launch("late", LaunchOptions::default()).await;
    for error in [
        relaunch.unwrap_err(),
        paused.activate().await.unwrap_err(),
        runtime.shutdown().await.unwrap_err(),
    ] {
        assert!(matches!(&error, Error::DeviceLost(cause) if cause.contains(hint)), "{error}");
    }
    Ok(())
}

async fn a_failed_launch(target: Target) -> Outcome {
    assert_fails_promptly(target, "launch-failure", false, "cannot launch").await
}

async fn a_device_lost_mid_run(target: Target) -> Outcome {
    assert_fails_promptly(target, "device-lost", true, "CUDA error 999").await
}

async fn an_unknown_result_code(target: Target) -> Outcome {
    assert_fails_promptly(target, "unknown-code", true, "CUDA error 987").await
}

async fn a_display_watchdog(target: Target) -> Outcome {
    inject("watchdog=1500");
    let runtime = target.builder().lease(Duration::from_secs(60)).build()?;
    while_busy(&runtime, || thread::sleep(Duration::from_secs(2)))
}

/// The timer never seems to move, so the host has to end each lease.
async fn a_coarse_timer(target: Target) -> Outcome {
    inject("timer-step=1000000000000");
    crate::messages::timestamps_follow_causality(target).await?;
    while_busy(&target.runtime(), || {
        let before = count("launches");
        eventually(|| count("launches") > before + 3);
    })
}

/// The timer wraps 100 ms in.
async fn an_offset_timer(target: Target) -> Outcome {
    inject(&format!("timer-offset={}", u64::MAX - 100_000_000));
    let started = std::time::Instant::now();
    while started.elapsed() < Duration::from_millis(300) {
        crate::messages::timestamps_follow_causality(target).await?;
    }
    Ok(())
}

async fn the_grid_leaves_when_idle_and_frees_all(target: Target) -> Outcome {
    driver::enter_context();
    let runtime = target.builder().lease(Duration::MAX).build()?;
    let counters = counters(&runtime, LaunchOptions::default()).await;
    for total in 1..=3 {
        assert_eq!(counters.actor(0)?.ask(Add(1)).await?, total);
        eventually(|| count("running") == 0);
    }
    runtime.shutdown().await?;
    drop(counters);
    eventually(|| count("allocations") == 0);
    Ok(())
}

async fn the_grid_stays_through_copies(target: Target) -> Outcome {
    let runtime = target.builder().lease(Duration::MAX).build()?;
    let judges = runtime.launch_actors::<Judge>("judges", 3, LaunchOptions::default()).await?;
    let table = judges.shared_buffer(&[0; 5000]).await?;
    let serve = async || {
        let launches = count("launches");
        for edition in 1..=5 {
            judges.write_buffer(table, 0, &[edition; 5000]).await?;
            judges
                .set_settings(Rules { table, edition: [edition; 32], ..Rules::default() })
                .await?;
            assert_eq!(judges.actor(1)?.ask(Edition).await?, edition);
            judges.actor(2)?.ask(Tabulate { factor: 1.0, panics_at: 99 }).await?;
            assert_eq!(judges.states().await?[2].calls, edition);
            assert_eq!(judges.read_buffer(table).await?, [edition; 5000]);
        }
        assert_eq!(count("launches"), launches);
        Ok::<_, Error>(())
    };
    // Other work keeps the grid from leaving for idleness, however slow this thread is.
    while_busy(&runtime, || block_on(serve()).unwrap())
}

/// The simulated GPU holds 16 blocks. A grid needs three: one for each role.
async fn the_share_bounds_the_grid(target: Target) -> Outcome {
    for (share, blocks) in [(1.0, 16), (0.25, 4), (0.001, 3)] {
        let runtime = target.builder().device_share(share).build()?;
        let counters = counters(&runtime, LaunchOptions::default().workers(40)).await;
        counters
            .ask_all((0..64).map(|index| (index, Add(1))), |reply| assert_eq!(reply, Ok(1)))
            .await?;
        assert_eq!(count("blocks"), blocks);
        runtime.shutdown().await?;
    }
    Ok(())
}

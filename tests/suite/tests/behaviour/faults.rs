//! Handlers that fail.

use std::hint::black_box;
use std::time::{Duration, Instant};

use warpring::{AskError, Error, Fault, LaunchOptions};
use warpring_suite_actors::{Act, Add, Counter};

use crate::harness::{Outcome, Target, cases, start};

cases!(CASES on ALL:
    a_fault_on_the_third_of_a_hundred,
    a_panic_in_each_lane_in_turn,
    panics_in_many_lanes_at_once,
    overflow_checks_follow_the_host_build,
    a_slow_handler_loses_nothing,
    a_hung_handler_fails_shutdown,
);

async fn a_fault_on_the_third_of_a_hundred(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let acts = (1..=100).map(|number| (0, if number == 3 { Act::FAULT } else { Act::WELL }));
    counters.tell_all(acts).await?;
    counters.activate().await?;
    let actor = counters.actor(0)?;
    assert_eq!(actor.ask(Add(0)).await?, 99);
    let stats = counters.stats();
    assert_eq!((stats.accepted, stats.handled, stats.faulted, stats.queued), (101, 100, 1, 0));
    assert_eq!(actor.ask(Act::FAULT).await, Err(AskError::Fault(Fault::new(7))));
    Ok(())
}

/// Queues two full batches, in which lane `l` holds actor `l % actors` and panics if `mask` has it.
async fn panic_in_lanes(runtime: &warpring::Runtime, actors: u32, mask: u32) -> Outcome {
    let options = LaunchOptions::<Counter>::default().workers(1).inactive();
    let counters = runtime.launch_actors("panics", actors, options).await?;
    let panics = |number: u32| mask.checked_shr(number).is_some_and(|rest| rest & 1 == 1);
    let acts = (0..64)
        .map(|number| (number % actors, if panics(number) { Act::PANIC } else { Act::WELL }));

    let mut totals = vec![Some(0); actors as usize];
    let expect = |(index, act): (u32, Act)| match (&mut totals[index as usize], act) {
        (None, _) => Err(AskError::Stopped),
        (total, Act::PANIC) => {
            *total = None;
            Err(AskError::Panicked)
        }
        (Some(total), _) => {
            *total += 1;
            Ok(*total)
        }
    };
    let expected: Vec<_> = acts.clone().map(expect).collect();

    let mut replies = Vec::new();
    let asking = start(counters.ask_all(acts, |reply| replies.push(reply))).await;
    counters.activate().await?;
    asking.await?;
    assert_eq!(replies, expected, "{actors} actors, lanes {mask:#x}");
    let count = |kind| expected.iter().filter(|reply| **reply == Err(kind)).count() as u64;
    let stats = counters.stats();
    assert_eq!(
        (stats.panicked, stats.stopped),
        (count(AskError::Panicked), count(AskError::Stopped))
    );
    Ok(())
}

async fn a_panic_in_each_lane_in_turn(target: Target) -> Outcome {
    let runtime = target.runtime();
    for lane in 0..32 {
        panic_in_lanes(&runtime, 32, 1 << lane).await?;
        panic_in_lanes(&runtime, 5, 1 << lane).await?;
    }
    Ok(runtime.shutdown().await?)
}

async fn panics_in_many_lanes_at_once(target: Target) -> Outcome {
    let runtime = target.runtime();
    for mask in [u32::MAX, u32::MAX - 1, 0x8000_0001, 0xaaaa_aaaa, 0x0104_1040] {
        for actors in [32, 7, 1] {
            panic_in_lanes(&runtime, actors, mask).await?;
        }
    }
    Ok(runtime.shutdown().await?)
}

async fn overflow_checks_follow_the_host_build(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let expected = match std::panic::catch_unwind(|| black_box(u32::MAX) + 2) {
        Ok(_) => Ok(1),
        Err(_) => Err(AskError::Panicked),
    };
    assert_eq!(counters.actor(0)?.ask(Act::OVERFLOW).await, expected);
    Ok(())
}

async fn a_slow_handler_loses_nothing(target: Target) -> Outcome {
    let stall_timeout = Duration::from_millis(600);
    let runtime = target.builder().stall_timeout(stall_timeout).build()?;
    let counters = runtime.launch_actors::<Counter>("slow", 1, LaunchOptions::default()).await?;
    let actor = counters.actor(0)?;
    assert_eq!(actor.ask(Act::WELL).await?, 1);
    // The work doubles until it outlasts the timeout, since a handler has no clock that runs.
    for power in 0.. {
        let start = Instant::now();
        assert_eq!(actor.ask(Act::dawdle(power)).await?, u64::from(power) + 2);
        if start.elapsed() > stall_timeout * 5 / 4 {
            break;
        }
    }
    Ok(runtime.shutdown().await?)
}

async fn a_hung_handler_fails_shutdown(target: Target) -> Outcome {
    let runtime = target.builder().stall_timeout(Duration::from_millis(300)).build()?;
    let options = LaunchOptions::<Counter>::default().inactive();
    let counters = runtime.launch_actors("hung", 1, options).await?;
    let actor = counters.actor(0)?;
    actor.tell(Act::HANG).await?;
    let asking = start(actor.ask(Add(1))).await;

    let error = runtime.shutdown().await.unwrap_err();
    assert!(matches!(error, Error::Stalled { .. } | Error::DeviceLost(_)));
    assert!(error.to_string().contains("never return"), "{error}");
    assert!(matches!(asking.await, Err(AskError::Stopped | AskError::DeviceLost)));
    assert_eq!((counters.stats().lost, counters.stats().queued), (2, 0));
    Ok(())
}

//! What becomes of actors that fail, and what the host is told.

use std::time::Duration;

use warpring::{
    Addr, AskError, DeadReason, Error, Fault, FaultEvent, LaunchOptions, Missed, Policy,
    Supervision,
};
use warpring_suite_actors::{Act, Add, Counter, PANIC_LINE, Spray};

use crate::harness::{Outcome, Target, cases, nodes, quiet, totals};

cases!(CASES on ALL:
    each_policy_keeps_the_mailbox_and_spares_the_others,
    a_spawned_actor_restarts_from_its_own_state,
    one_for_all_restarts_and_stops_everyone,
    restarts_are_limited_within_a_window,
    every_lane_tells_where_it_panicked,
    the_heartbeat_reports_a_hung_handler,
    the_dead_letter_feed_is_bounded_and_exact,
    impossible_rules_are_refused,
);

const HOUR: Duration = Duration::from_secs(3600);

fn restart() -> Supervision {
    Supervision::default().on_fault(Policy::Restart).on_panic(Policy::Restart)
}

/// Counters that start from 1,000.
fn options(supervision: Supervision) -> LaunchOptions<Counter> {
    let initial = Counter { total: 1000, ..Counter::default() };
    LaunchOptions::default().initial(initial).supervision(supervision)
}

async fn each_policy_keeps_the_mailbox_and_spares_the_others(target: Target) -> Outcome {
    let runtime = target.runtime();
    let mut faults = runtime.faults(10);
    for (act, policy, total, stopped) in [
        (Act::FAULT, Policy::Resume, Ok(1099), 0),
        (Act::FAULT, Policy::Restart, Ok(1097), 0),
        (Act::FAULT, Policy::Stop, Err(AskError::Stopped), 97),
        (Act::PANIC, Policy::Restart, Ok(1097), 0),
        (Act::PANIC, Policy::Stop, Err(AskError::Stopped), 97),
    ] {
        let supervision = match act {
            Act::FAULT => Supervision::default().on_fault(policy),
            _ => Supervision::default().on_panic(policy),
        };
        let counters =
            runtime.launch_actors("c", 2, options(supervision).workers(1).inactive()).await?;
        counters.actor(0)?.tell(Add(5)).await?;
        counters
            .tell_all((1..=100).map(|number| (1, if number == 3 { act } else { Act::WELL })))
            .await?;
        counters.activate().await?;
        quiet(&runtime).await;
        let stats = counters.stats();
        assert_eq!((stats.accepted, stats.faulted + stats.panicked), (101, 1));
        assert_eq!((stats.stopped, stats.handled, stats.queued), (stopped, 100 - stopped, 0));
        assert_eq!(counters.actor(0)?.ask(Add(0)).await?, 1005);
        assert_eq!(counters.actor(1)?.ask(Add(0)).await, total);

        let (kernel, index, message_type, outcome) = match faults.try_next().unwrap()? {
            FaultEvent::Faulted { kernel, index, message_type, fault, outcome, .. }
                if act == Act::FAULT =>
            {
                assert_eq!(fault, Fault::new(7));
                (kernel, index, message_type, outcome)
            }
            FaultEvent::Panicked { kernel, index, message_type, outcome, .. }
                if act == Act::PANIC =>
            {
                (kernel, index, message_type, outcome)
            }
            other => panic!("{other}"),
        };
        assert_eq!((&*kernel, index, message_type, outcome), ("c", 1, "Act", policy));
    }
    runtime.shutdown().await?;
    assert_eq!(faults.next().await, None);
    Ok(())
}

async fn a_spawned_actor_restarts_from_its_own_state(target: Target) -> Outcome {
    for supervision in [restart(), restart().one_for_all()] {
        let (_runtime, counters) = target.counters(1, options(supervision).room_to_spawn(1)).await;
        let child = counters.spawn(Counter { total: 50, ..Counter::default() }).await?;
        assert_eq!(child.ask(Add(1)).await?, 51);
        assert_eq!(child.ask(Act::PANIC).await, Err(AskError::Panicked));
        assert_eq!((child.ask(Add(0)).await?, totals(&counters).await), (50, vec![1000]));
    }
    Ok(())
}

async fn one_for_all_restarts_and_stops_everyone(target: Target) -> Outcome {
    let options = options(restart().one_for_all().limit(2, HOUR)).workers(3).room_to_spawn(1);
    let (_runtime, counters) = target.counters(9, options).await;
    for (index, act) in [(4, Act::FAULT), (8, Act::PANIC)] {
        counters.tell_all((0..9).map(|index| (index, Add(1)))).await?;
        assert_eq!(totals(&counters).await, [1001; 9]);
        counters.actor(index)?.ask(act).await.unwrap_err();
        assert_eq!(totals(&counters).await, [1000; 9]);
    }
    counters.actor(0)?.ask(Act::FAULT).await.unwrap_err();
    let all = (0..9).map(|index| (index, Add(0)));
    counters.ask_all(all, |reply| assert_eq!(reply, Err(AskError::Stopped))).await?;
    assert!(counters.spawn(Counter::default()).await.is_err());
    Ok(())
}

async fn restarts_are_limited_within_a_window(target: Target) -> Outcome {
    let runtime = target.runtime();
    let (mut faults, window) = (runtime.faults(1), Duration::from_millis(5));
    let mut fail = async |counters: &warpring::Kernel<Counter>, index| {
        counters.actor(index).unwrap().ask(Act::FAULT).await.unwrap_err();
        match faults.next().await {
            Some(Ok(FaultEvent::Faulted { outcome, .. })) => outcome,
            other => panic!("{other:?}"),
        }
    };
    let strict = runtime.launch_actors("strict", 2, options(restart().limit(2, HOUR))).await?;
    for (index, outcome) in
        [(0, Policy::Restart), (0, Policy::Restart), (1, Policy::Restart), (0, Policy::Stop)]
    {
        assert_eq!(fail(&strict, index).await, outcome);
    }
    let lenient = runtime.launch_actors("lenient", 1, options(restart().limit(1, window))).await?;
    for _ in 0..3 {
        assert_eq!(fail(&lenient, 0).await, Policy::Restart);
        std::thread::sleep(10 * window);
    }
    let never = runtime.launch_actors("never", 1, options(restart().limit(0, HOUR))).await?;
    assert_eq!(fail(&never, 0).await, Policy::Stop);
    Ok(())
}

/// Each lane also has sends, which only those that do not panic get to keep.
async fn every_lane_tells_where_it_panicked(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let (mut faults, mut survivors) = (runtime.faults(32), 0);
    let options = LaunchOptions::default().workers(1).supervision(restart());
    let (senders, to) = (nodes(&runtime, "senders", 32, options).await, counters.address(0));
    for mask in (0..32).map(|lane| 1 << lane).chain([u32::MAX, 0x5555_5555, 0x8000_0001]) {
        let end = |lane: u32| if mask >> lane & 1 == 1 { Act::PANIC } else { Act::WELL };
        senders.deactivate().await?;
        senders
            .tell_all((0..32).map(|lane| (lane, Spray { to, count: 2, end: end(lane) })))
            .await?;
        senders.activate().await?;
        quiet(&runtime).await;
        for lane in (0..32).filter(|&lane| end(lane) == Act::PANIC) {
            let Some(Ok(FaultEvent::Panicked { index, location: Some(location), .. })) =
                faults.try_next()
            else {
                panic!("lane {lane} told nothing");
            };
            assert!(location.file.ends_with("src/node.rs"), "{}", location.file);
            assert_eq!((index, location.line), (lane, PANIC_LINE));
        }
        survivors += u64::from(mask.count_zeros());
        assert_eq!(totals(&counters).await, [2 * survivors]);
    }
    Ok(())
}

async fn the_heartbeat_reports_a_hung_handler(target: Target) -> Outcome {
    let runtime = target.builder().stall_timeout(Duration::from_secs(1)).build()?;
    let mut faults = runtime.faults(10);
    let _idle = runtime.launch_actors::<Counter>("idle", 1, LaunchOptions::default()).await?;
    let hung = runtime.launch_actors::<Counter>("hung", 1, LaunchOptions::default()).await?;
    hung.actor(0)?.tell(Act::HANG).await?;
    let event = faults.next().await.unwrap()?;
    assert!(matches!(&event, FaultEvent::Stalled { kernel, .. } if kernel == "hung"), "{event}");
    assert!(runtime.shutdown().await.unwrap_err().to_string().contains("never return"));
    assert_eq!(faults.next().await, None);
    Ok(())
}

async fn the_dead_letter_feed_is_bounded_and_exact(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let (mut slow, mut wide) = (runtime.dead_letters(3), runtime.dead_letters(1000));
    counters.tell_all((0..1000).map(|value| (0, Add(value)))).await?;
    counters.terminate().await?;
    assert_eq!(slow.try_next().unwrap().unwrap_err(), Missed(997));
    for (feed, values) in [(&mut slow, 997..1000), (&mut wide, 0..1000)] {
        for value in values {
            let letter = feed.try_next().unwrap()?;
            assert_eq!((letter.kernel(), letter.reason()), ("counters", DeadReason::Terminated));
            assert_eq!(
                (letter.address(), letter.message()),
                (counters.address(0), Some(Add(value)))
            );
        }
        assert!(feed.try_next().is_none());
    }

    let sender = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    for (end, reason) in
        [(Act::FAULT, DeadReason::Faulted(Fault::new(7))), (Act::PANIC, DeadReason::Panicked)]
    {
        let spray = Spray { to: Addr::default(), count: 1, end };
        sender.tell(spray).await?;
        let letter = slow.next().await.unwrap()?;
        assert_eq!((letter.reason(), letter.message()), (reason, Some(spray)));
    }
    Ok(())
}

async fn impossible_rules_are_refused(target: Target) -> Outcome {
    let runtime = target.runtime();
    for supervision in [restart().on_panic(Policy::Resume), restart().limit(4096, HOUR)] {
        let launch = runtime.launch_actors("bad", 1, options(supervision)).await;
        assert!(matches!(launch, Err(Error::Invalid(_))));
    }
    Ok(())
}

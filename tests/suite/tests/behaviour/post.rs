//! Events, topics, timers and logs.

use std::thread;
use std::time::{Duration, Instant};

use futures_lite::StreamExt;
use warpring::{Addr, AskError, Error, LaunchOptions, Missed, SendError, Timer, Topic, block_on};
use warpring_core::Refusal;
use warpring_suite_actors::{
    Act, Add, Announce, Cancel, Chatter, Counter, Get, NEWS, Remind, Shout,
};

use crate::harness::{Outcome, Target, cases, eventually, lossless, nodes, quiet, start, totals};

cases!(CASES on ALL:
    events_reach_the_host_in_order_and_none_is_dropped,
    a_slow_reader_loses_nothing_and_slows_the_kernel,
    a_host_may_read_only_after_sending,
    a_reader_that_has_caught_up_and_left_holds_nothing_back,
    publications_and_timers_outgrow_a_mailbox,
    a_topic_reaches_actors_and_feeds,
    a_full_subscriber_holds_publishers_up_and_misses_nothing,
    timers_are_never_early_and_have_room_of_their_own,
    periodic_timers_tick_until_cancelled,
    a_timer_can_be_cancelled_before_the_host_knows_it,
    timers_are_bounded,
    logs_outlive_a_panic_and_are_bounded,
);

const HOUR: Duration = Duration::from_secs(3600);

fn remind(to: Addr<Counter>, millis: u32, repeats: u32) -> Remind {
    Remind { to, canceller: Addr::default(), millis, repeats }
}

async fn events_reach_the_host_in_order_and_none_is_dropped(target: Target) -> Outcome {
    let runtime = target.runtime();
    let kernel = nodes(&runtime, "nodes", 1, LaunchOptions::default().mailbox(300)).await;
    let shout = |value| Shout { value, end: if value % 4 == 3 { Act::FAULT } else { Act::WELL } };
    kernel.tell_all((0..400).map(|value| (0, shout(value)))).await?;
    assert_eq!(kernel.actor(0)?.ask(shout(500)).await, Err(AskError::Fault(Refusal::Full.into())));

    let mut events = kernel.events();
    assert_eq!(events.next().await, Some(0));
    kernel.actor(0)?.ask(shout(400)).await?;
    kernel.drain().await?;
    let expected = (1..=400).filter(|value| value % 4 != 3);
    assert_eq!(events.collect::<Vec<_>>().await, Vec::from_iter(expected));
    Ok(())
}

fn shouts(values: std::ops::Range<u32>) -> impl Iterator<Item = (u32, Shout)> {
    values.map(|value| (0, Shout { value, end: Act::WELL }))
}

async fn a_slow_reader_loses_nothing_and_slows_the_kernel(target: Target) -> Outcome {
    let (runtime, count) = (target.runtime(), target.size(40_000, 16_000));
    let kernel = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await;
    let mut events = kernel.events();
    kernel.tell_all(shouts(0..1)).await?;
    assert_eq!(events.next().await, Some(0));

    let sender = kernel.clone();
    let sending = thread::spawn(move || block_on(sender.tell_all(shouts(1..count))).unwrap());
    for value in 1..u64::from(count) {
        if value % 1000 == 0 {
            // The reader falls as far behind as the kernel lets it.
            let mut handled = 0;
            while std::mem::replace(&mut handled, kernel.stats().handled) != handled {
                thread::sleep(Duration::from_millis(10));
            }
            assert!(handled < value + 2 * 4096, "{handled} emitted, {value} read");
        }
        assert_eq!(events.next().await, Some(value));
    }
    sending.join().unwrap();
    lossless(&runtime).await;
    Ok(())
}

/// In the second round the reader has begun, so the kernel first waits for it.
async fn a_host_may_read_only_after_sending(target: Target) -> Outcome {
    let runtime = target.runtime();
    let kernel = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await;
    let mut events = kernel.events();
    for count in [12_000, 9000] {
        kernel.tell_all(shouts(0..count)).await?;
        for value in 0..count {
            assert_eq!(events.next().await, Some(value.into()));
        }
    }
    lossless(&runtime).await;
    Ok(())
}

async fn a_reader_that_has_caught_up_and_left_holds_nothing_back(target: Target) -> Outcome {
    // A mailbox's worth of events is half of this budget, so a kernel that paused would stay paused.
    let runtime = target.builder().memory_budget(96 << 10).stall_timeout(HOUR).build()?;
    let kernel = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await;
    let mut events = kernel.events();
    for count in [1, 5000] {
        kernel.tell_all(shouts(0..count)).await?;
        lossless(&runtime).await;
        assert_eq!(std::iter::from_fn(|| events.try_next()).count(), count as usize);
    }
    Ok(())
}

async fn publications_and_timers_outgrow_a_mailbox(target: Target) -> Outcome {
    const COUNT: u32 = 7000;
    let (runtime, counters) =
        target.counters(3, LaunchOptions::default().workers(1).inactive()).await;
    let sender = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await;
    counters.actor(0)?.subscribe(NEWS)?;
    sender.tell_all((0..COUNT).map(|value| (0, Announce { value: value.into() }))).await?;
    sender.tell_all((0..COUNT).map(|_| (0, remind(counters.address(1), 1, 0)))).await?;
    for _ in 0..COUNT {
        counters.actor(2)?.tell_after(Duration::ZERO, Add(1))?;
    }
    eventually(|| sender.stats().queued == 0);
    assert_eq!(sender.stats().dead(), 0);

    counters.activate().await?;
    eventually(|| counters.stats().handled == u64::from(3 * COUNT));
    lossless(&runtime).await;
    let mut model = Counter::default();
    (0..COUNT).for_each(|value| _ = model.add(value.into()));
    assert_eq!(counters.actor(0)?.ask(Get).await?, model);
    assert_eq!(totals(&counters).await[1..], [u64::from(COUNT); 2]);
    Ok(())
}

async fn a_topic_reaches_actors_and_feeds(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(5, LaunchOptions::default().workers(2)).await;
    let publisher = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    for index in [0, 1, 2, 2, 4] {
        counters.actor(index)?.subscribe(NEWS)?;
    }
    publisher.subscribe(NEWS)?;
    let (mut slow, mut other) =
        (runtime.subscribe(NEWS, 2), runtime.subscribe(Topic::<u64>::named("news"), 2));
    runtime.publish(NEWS, Add(1)).await?;
    counters.actor(4)?.unsubscribe(NEWS);
    for value in [10, 100, 1000] {
        publisher.tell(Announce { value }).await?;
    }
    runtime.publish(Topic::named("weather"), Add(7)).await?;
    quiet(&runtime).await;
    assert_eq!(totals(&counters).await, [1111, 1111, 1111, 0, 1]);
    assert_eq!(publisher.ask(Get).await?.total, 1111);

    runtime.shutdown().await?;
    for item in [Some(Err(Missed(2))), Some(Ok(Add(100))), Some(Ok(Add(1000))), None] {
        assert_eq!(slow.next().await, item);
    }
    assert_eq!(other.next().await, None);
    assert_eq!(runtime.publish(NEWS, Add(1)).await, Err(SendError::Stopped(Add(1))));
    assert_eq!(publisher.subscribe(NEWS), Err(Error::Stopped));
    Ok(())
}

async fn a_full_subscriber_holds_publishers_up_and_misses_nothing(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(1).mailbox(1).inactive();
    let (runtime, counters) = target.counters(40, options).await;
    (0..40).try_for_each(|index| counters.actor(index)?.subscribe(NEWS))?;
    let publisher =
        nodes(&runtime, "nodes", 1, LaunchOptions::default().mailbox(3)).await.actor(0)?;
    let mut model = Counter::default();
    for value in 1..=64 {
        runtime.publish(NEWS, Add(value)).await?;
        model.add(value);
    }
    drop(start(runtime.publish(NEWS, Add(0))).await);
    for value in 65..=67 {
        publisher.ask(Announce { value }).await?;
        model.add(value);
    }
    let refused = publisher.ask(Announce { value: 0 }).await;
    assert_eq!(refused, Err(AskError::Fault(Refusal::Full.into())));

    counters.activate().await?;
    quiet(&runtime).await;
    let all = (0..40).map(|index| (index, Get));
    counters.ask_all(all, |state| assert_eq!(state.unwrap(), model)).await?;
    publisher.ask(Announce { value: 1 }).await?;
    quiet(&runtime).await;

    counters.deactivate().await?;
    runtime.publish(NEWS, Add(1)).await?;
    counters.drain().await?;
    assert_eq!(counters.stats().handled, 40 * 70);
    Ok(())
}

async fn timers_are_never_early_and_have_room_of_their_own(target: Target) -> Outcome {
    let (runtime, counters) =
        target.counters(1, LaunchOptions::default().mailbox(1).inactive()).await;
    let setter = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    let (counter, delay) = (counters.actor(0)?, Duration::from_millis(30));
    counter.try_tell(Add(100))?;
    counter.tell_after(Duration::MAX, Add(1000))?;
    let started = Instant::now();
    counter.tell_after(delay, Add(10))?;
    eventually(|| counters.stats().queued == 2);
    assert!(started.elapsed() >= delay);
    let started = Instant::now();
    setter.ask(remind(counter.address(), 30, 0)).await?;
    eventually(|| counters.stats().queued == 3);
    assert!(started.elapsed() >= delay);
    counters.activate().await?;
    assert_eq!(counter.ask(Add(0)).await?, 111);

    let mut letters = runtime.dead_letters(1);
    assert_eq!(setter.ask(remind(Addr::default(), 1, 1)).await?, Timer::default());
    assert_eq!(letters.next().await.unwrap()?.message(), Some(Add(1)));
    Ok(())
}

/// Lets a timer that is set now, for longer than the others' period, pass.
async fn after_a_later_timer(runtime: &warpring::Runtime) -> Outcome {
    let clock = runtime.launch_actors::<Counter>("clock", 1, LaunchOptions::default()).await?;
    clock.actor(0)?.tell_after(Duration::from_millis(60), Add(1))?;
    eventually(|| clock.stats().handled == 1);
    quiet(runtime).await;
    Ok(())
}

async fn periodic_timers_tick_until_cancelled(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(2, LaunchOptions::default()).await;
    let setter = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    let by_host = counters.actor(0)?.tell_every(Duration::from_millis(2), Add(1))?;
    let by_handler = setter.ask(remind(counters.address(1), 2, 1)).await?;
    while totals(&counters).await.iter().any(|&total| total < 5) {}
    runtime.cancel(by_handler);
    setter.ask(Cancel { timer: by_host }).await?;
    quiet(&runtime).await;
    let before = totals(&counters).await;
    after_a_later_timer(&runtime).await?;
    assert_eq!(totals(&counters).await, before);
    Ok(())
}

/// A timer that is set for an hour and survives keeps its share of the quota.
async fn a_timer_can_be_cancelled_before_the_host_knows_it(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let kernel = nodes(&runtime, "nodes", 2, LaunchOptions::default().workers(2).mailbox(1)).await;
    let (setter, late) = (kernel.actor(1)?, remind(counters.address(0), 3_600_000, 0));
    for _ in 0..100 {
        runtime.cancel(setter.ask(late).await?);
        setter.ask(Remind { canceller: kernel.address(0), ..late }).await?;
        quiet(&runtime).await;
    }
    Ok(())
}

async fn timers_are_bounded(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(2, LaunchOptions::default().mailbox(3)).await;
    let setter = nodes(&runtime, "nodes", 1, LaunchOptions::default().mailbox(2)).await.actor(0)?;
    let (counter, late) = (counters.actor(0)?, remind(counters.address(0), 3_600_000, 0));
    let timers: Vec<_> = (0..).map_while(|_| counter.tell_after(HOUR, Add(1)).ok()).collect();
    assert_eq!((timers.len(), counter.tell_every(HOUR, Add(2))), (5, Err(SendError::Full(Add(2)))));
    runtime.cancel(timers[0]);
    counter.tell_after(HOUR, Add(1))?;

    for _ in 0..3 {
        setter.ask(late).await?;
    }
    assert_eq!(setter.ask(late).await, Err(AskError::Fault(Refusal::Full.into())));
    quiet(&runtime).await;
    counters.drain().await?;
    assert_eq!(counter.tell_after(HOUR, Add(1)), Err(SendError::Stopped(Add(1))));
    let next = runtime.launch_actors::<Counter>("next", 1, LaunchOptions::default()).await?;
    setter.ask(remind(next.address(0), 3_600_000, 0)).await?;
    Ok(())
}

async fn logs_outlive_a_panic_and_are_bounded(target: Target) -> Outcome {
    let runtime = target.runtime();
    let (mut logs, kernel) = (
        runtime.logs(1000),
        nodes(&runtime, "nodes", 2, LaunchOptions::default().workers(1)).await,
    );
    kernel.actor(1)?.tell(Chatter { count: 1, end: Act::PANIC }).await?;
    let line = logs.next().await.unwrap()?;
    assert_eq!((&*line.kernel, line.index, &*line.text), ("nodes", 1, "line 0 of 1: -1 0.5"));

    quiet(&runtime).await;
    kernel.actor(0)?.tell(Chatter { count: 100, end: Act::WELL }).await?;
    runtime.shutdown().await?;
    let (missed, lines): (Vec<_>, Vec<_>) =
        logs.collect::<Vec<_>>().await.into_iter().partition(Result::is_err);
    let expected = (0..64).map(|line| format!("line {line} of 100: -1 0.5"));
    assert!(lines.into_iter().map(|line| line.unwrap().text).eq(expected));
    assert_eq!(missed, [Err(Missed(36))]);
    Ok(())
}

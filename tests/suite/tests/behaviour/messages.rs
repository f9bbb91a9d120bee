//! Single messages.

use std::thread;
use std::time::Duration;

use warpring::compat::{HlcTimestamp, MessageEnvelope, MessageHeader, RingKernelRuntime};
use warpring::{AskError, Error, Fault, LaunchOptions, SendError, block_on};
use warpring_core::raw::canonical_bytes;
use warpring_core::{Context, Handler};
use warpring_suite_actors::{Add, Bytes, Counter, Get, Introduce, Maths, Mix, Numbered};

use crate::harness::{Outcome, Target, cases, start};

cases!(CASES on ALL:
    each_of_a_million_actors_has_its_own_state,
    actors_start_with_the_initial_state,
    all_lanes_hold_one_actor,
    each_sender_keeps_its_order,
    a_full_mailbox_refuses_or_slows_the_sender,
    a_late_reply_reaches_nobody,
    many_tasks_share_a_tiny_mailbox,
    timestamps_follow_causality,
    arithmetic_gives_the_bits_of_a_direct_call,
    payloads_of_odd_sizes_arrive_whole,
    the_echo_returns_each_envelope,
);

async fn each_of_a_million_actors_has_its_own_state(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1_000_000, LaunchOptions::default()).await;
    for index in [0, 1, 63, 64, 65, 999_998, 999_999] {
        let actor = counters.actor(index)?;
        actor.tell(Add(index.into())).await?;
        assert_eq!(actor.ask(Add(5)).await?, u64::from(index) + 5);
        assert_eq!(actor.ask(Introduce).await?.index, u64::from(index));
    }
    assert_eq!(counters.actor(500_000)?.ask(Get).await?, Counter::default());
    assert_eq!(counters.actor(1_000_000).unwrap_err(), Error::NoSuchActor);
    assert_eq!((counters.stats().accepted, counters.stats().handled), (22, 22));
    Ok(runtime.shutdown().await?)
}

async fn actors_start_with_the_initial_state(target: Target) -> Outcome {
    let initial = Counter { total: 40, ..Counter::default() };
    let options = LaunchOptions::default().initial(initial).workers(3);
    let (_runtime, counters) = target.counters(100_001, options).await;
    for index in [0, 1, 2, 98_303, 98_304, 99_998, 99_999, 100_000] {
        assert_eq!(counters.actor(index)?.ask(Add(2)).await?, 42);
    }
    Ok(())
}

/// The messages are queued before activation, so every batch is full.
async fn all_lanes_hold_one_actor(target: Target) -> Outcome {
    let (_runtime, counters) =
        target.counters(3, LaunchOptions::default().workers(1).inactive()).await;
    let mut expected = [Counter::default(); 3];
    for value in 0..500 {
        let index = if value < 200 { 1 } else { value * value % 7 % 3 };
        counters.actor(index as u32)?.try_tell(Add(value))?;
        expected[index as usize].add(value);
    }
    counters.activate().await?;
    for (index, expected) in (0..).zip(expected) {
        assert_eq!(counters.actor(index)?.ask(Get).await?, expected);
    }
    Ok(())
}

async fn each_sender_keeps_its_order(target: Target) -> Outcome {
    let (_runtime, counters) =
        target.counters(2, LaunchOptions::default().workers(2).mailbox(37)).await;
    thread::scope(|scope| {
        for sender in 0..4 {
            let actors = [0, 1].map(|index| counters.actor(index).unwrap());
            scope.spawn(move || {
                for (number, actor) in
                    (0..1000).flat_map(|number| actors.iter().map(move |actor| (number, actor)))
                {
                    block_on(actor.tell(Numbered { sender, number })).unwrap();
                }
            });
        }
    });
    for index in 0..2 {
        assert_eq!(counters.actor(index)?.ask(Get).await?.expected, [1000; 4]);
    }
    assert_eq!(counters.stats().dead(), 0);
    Ok(())
}

async fn a_full_mailbox_refuses_or_slows_the_sender(target: Target) -> Outcome {
    let (_runtime, counters) =
        target.counters(1, LaunchOptions::default().mailbox(1).inactive()).await;
    let actor = counters.actor(0)?;
    actor.try_tell(Add(1))?;
    assert_eq!(actor.try_tell(Add(10)), Err(SendError::Full(Add(10))));
    let hasty = actor.with_timeout(Duration::from_millis(5));
    assert_eq!(hasty.ask(Add(20)).await, Err(AskError::Refused(SendError::Full(Add(20)))));
    drop(start(actor.tell(Add(30))).await);

    let waiting = start(actor.tell(Add(100))).await;
    counters.activate().await?;
    waiting.await?;
    assert_eq!(actor.ask(Add(0)).await?, 101);
    Ok(())
}

/// There are 64 reply cells, so the later rounds work only if the abandoned ones come back.
async fn a_late_reply_reaches_nobody(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1, LaunchOptions::default().mailbox(64)).await;
    let actor = counters.actor(0)?;
    for round in 1..=4 {
        counters.deactivate().await?;
        for _ in 0..32 {
            let hasty = actor.with_timeout(Duration::from_micros(100));
            assert_eq!(hasty.ask(Add(1)).await, Err(AskError::TimedOut));
            drop(start(actor.ask(Add(1))).await);
        }
        let patient = start(actor.ask(Add(1000))).await;
        counters.activate().await?;
        assert_eq!(patient.await?, round * 1064);
    }
    Ok(())
}

async fn many_tasks_share_a_tiny_mailbox(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1, LaunchOptions::default().mailbox(2)).await;
    let executor = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?;
    let spawn = |_| {
        let actor = counters.actor(0).unwrap();
        executor.spawn(async move { actor.ask(Add(1)).await })
    };
    let mut totals = Vec::new();
    for task in (0..1000).map(spawn).collect::<Vec<_>>() {
        totals.push(task.await??);
    }
    totals.sort_unstable();
    assert!(totals.into_iter().eq(1..=1000));
    Ok(())
}

pub async fn timestamps_follow_causality(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(4, LaunchOptions::default().workers(4)).await;
    let mut latest = HlcTimestamp::now(0);
    for turn in 0..40 {
        let reply = counters.actor(turn % 4)?.ask(Introduce).await?;
        assert!(reply.now > reply.sent && reply.now > latest, "{reply:?} after {latest:?}");
        latest = reply.now;
    }
    let mut stamps = Vec::new();
    let burst = (0..200).map(|_| (2, Introduce));
    counters.ask_all(burst, |reply| stamps.push(reply.unwrap().now)).await?;
    assert!(stamps[0] > latest && stamps.is_sorted_by(|a, b| a < b));
    assert!(stamps[199].physical < HlcTimestamp::now(0).physical + 1_000_000);
    Ok(())
}

async fn arithmetic_gives_the_bits_of_a_direct_call(target: Target) -> Outcome {
    let runtime = target.runtime();
    let maths = runtime.launch_actors::<Maths>("maths", 7, LaunchOptions::default()).await?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut value = || (random.f64() - 0.5) * 10f64.powi(random.i32(-12..12));
    let messages: Vec<_> = (0..700).map(|turn| (turn % 7, Mix(value()))).collect();
    let mut direct = [Maths::default(); 7];
    let mut expected = (messages.iter())
        .map(|&(index, mix)| direct[index as usize].handle(mix, &mut Context::detached()).unwrap());
    let compare = |reply: Result<Maths, _>| {
        let (mut reply, mut expected) = (reply.unwrap(), expected.next().unwrap());
        assert_eq!(canonical_bytes(&mut reply), canonical_bytes(&mut expected));
    };
    maths.ask_all(messages.clone(), compare).await?;
    assert!(expected.next().is_none());
    Ok(())
}

async fn payloads_of_odd_sizes_arrive_whole(target: Target) -> Outcome {
    let runtime = target.runtime();
    let actor =
        runtime.launch_actors::<Maths>("maths", 1, LaunchOptions::default()).await?.actor(0)?;
    assert_eq!(actor.ask(Bytes([1, 2, 3])).await?, [3, 2, 1]);
    let long: [u8; 301] = std::array::from_fn(|at| (at % 251) as u8);
    assert!(actor.ask(Bytes(long)).await?.iter().rev().eq(&long));
    for byte in [0, 0xff] {
        assert!(
            matches!(actor.ask(Bytes([byte; 301])).await, Err(AskError::Fault(fault)) if fault == Fault::new(301))
        );
    }
    Ok(())
}

async fn the_echo_returns_each_envelope(target: Target) -> Outcome {
    let runtime = target.runtime();
    let echo = runtime.launch("echo", LaunchOptions::default().mailbox(8)).await?;
    let envelope = |size: usize| MessageEnvelope {
        header: MessageHeader::new(size as u64, 1, 2, size, HlcTimestamp::new(3, 4, 5)),
        payload: (0..size).map(|at| (at % 253) as u8).collect(),
    };
    let first = start(echo.receive()).await;
    let sizes = [0, 1, 7, 4096, MessageHeader::MAX_PAYLOAD_SIZE, 9];
    for size in sizes {
        echo.send_envelope(envelope(size)).await?;
    }
    assert_eq!(first.await?, envelope(0));
    for &size in &sizes[1..] {
        assert_eq!(echo.receive().await?, envelope(size));
    }

    let mut short = envelope(5);
    short.payload.pop();
    for malformed in [short, envelope(MessageHeader::MAX_PAYLOAD_SIZE + 1)] {
        assert_eq!(
            echo.send_envelope(malformed.clone()).await,
            Err(SendError::Malformed(malformed))
        );
    }
    let last = start(echo.receive()).await;
    echo.terminate().await?;
    assert_eq!(last.await, Err(Error::Stopped));
    Ok(())
}

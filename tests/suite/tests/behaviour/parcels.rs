//! Bulk calls that are large enough for a GPU to route them as arrays. The CPU must give the same results.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use warpring::kind::MessageDriven;
use warpring::{AskError, Error, Fault, LaunchOptions, SendError, Tier, block_on};
use warpring_core::Actor;
use warpring_suite_actors::ordinary::{Card, Order};
use warpring_suite_actors::{Act, Add, Counter, Defer, Numbered, Visit, Visitor};

use crate::checkpoints::{restore, save};
use crate::harness::{Outcome, Target, cases, eventually, lossless, nodes, start, totals};
use crate::{driver, keyed, ordinary};

cases!(CASES on ALL:
    each_actor_gets_a_large_call_in_order_between_small_ones,
    new_keys_and_a_hot_one_get_their_replies_in_order,
    several_threads_keep_their_own_orders,
    failures_and_forwards_concern_their_messages_alone,
    a_forward_to_another_type_of_reply_is_an_error,
    a_bad_index_far_into_a_call_is_handed_back,
    what_a_large_call_has_not_sent_is_handed_back,
    the_late_replies_of_dropped_calls_reach_no_other,
    a_checkpoint_has_what_a_large_call_has_queued,
);

cases!(TIMEOUTS on CUDA:
    a_timeout_tells_queued_and_unsent_apart,
    a_forward_that_gets_no_answer_times_out_alone,
);

cases!(SIMULATED on SIM:
    a_grid_that_takes_the_whole_gpu_leaves_for_the_router,
    a_lost_device_ends_a_large_call,
    a_forward_that_outlives_its_kernel_keeps_no_memory,
    a_hung_handler_elsewhere_does_not_hold_a_large_call_beyond_its_timeout,
);

/// Just enough for parcels.
const LARGE: u32 = 8200;

/// Mailboxes that together hold about half of that, so that a call takes several parcels.
fn small_mailboxes<A: Actor, K: MessageDriven>() -> LaunchOptions<A, K> {
    LaunchOptions::default().workers(5).mailbox(820).overflow()
}

fn numbered(actors: u32, count: u32) -> impl Iterator<Item = (u32, Add)> + Clone {
    (0..count).map(move |number| (number.wrapping_mul(0x9e37_79b9) % actors, Add(number.into())))
}

async fn each_actor_gets_a_large_call_in_order_between_small_ones(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1001, small_mailboxes()).await;
    let (mut model, length) = ([Counter::default(); 1001], target.size(1_000_000, 3 * LARGE));
    let mut apply = |(index, Add(value)): (u32, Add)| Ok(model[index as usize].add(value));

    counters.actor(7)?.tell(Add(1)).await?;
    // An iterator of unknown length begins in the stream.
    counters.tell_all(numbered(1001, length).filter(|_| true)).await?;
    counters.actor(7)?.tell(Add(2)).await?;
    let mut replies = Vec::new();
    let addressed = numbered(1001, LARGE).map(|(index, add)| (counters.address(index), add));
    counters.ask_all_at(addressed, |reply| replies.push(reply)).await?;

    let told = [(7, Add(1))].into_iter().chain(numbered(1001, length)).chain([(7, Add(2))]);
    told.for_each(|message| _ = apply(message));
    assert!(replies == Vec::from_iter(numbered(1001, LARGE).map(apply)));
    assert_eq!(counters.stats().handled, u64::from(length + LARGE + 2));
    assert!(counters.states().await? == model);
    Ok(())
}

async fn new_keys_and_a_hot_one_get_their_replies_in_order(target: Target) -> Outcome {
    let runtime = target.runtime();
    let visitors = keyed::visitors(&runtime, small_mailboxes().tier(Tier::Checked)).await;
    let key =
        |number: u32| if number.is_multiple_of(3) { 0 } else { u64::from(number % 2000) << 29 };
    let visits = (0..target.size(200_000, LARGE)).map(|number| (key(number), Visit::of(number)));
    let (mut model, mut replies) = (BTreeMap::<u64, Visitor>::new(), Vec::new());
    visitors.ask_all(visits.clone(), |reply| replies.push(reply)).await?;
    let apply = |(key, visit): (u64, Visit)| {
        let visitor = model.entry(key).or_default();
        visitor.add(visit.amount.into());
        Ok(visitor.total)
    };
    assert!(replies == Vec::from_iter(visits.map(apply)));
    assert!(BTreeMap::from_iter(visitors.states().await?) == model);
    assert_eq!(visitors.verification().unwrap().mismatches, 0);
    Ok(())
}

async fn several_threads_keep_their_own_orders(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(200, small_mailboxes()).await;
    let each = target.size(5000, LARGE / 200);
    thread::scope(|scope| {
        for sender in 0..4 {
            let messages =
                (0..200 * each).map(move |at| (at % 200, Numbered { sender, number: at / 200 }));
            let counters = &counters;
            scope.spawn(move || match sender % 2 {
                0 => block_on(counters.tell_all(messages)).unwrap(),
                _ => block_on(counters.ask_all(messages, |reply| reply.unwrap())).unwrap(),
            });
        }
    });
    lossless(&runtime).await;
    assert!(counters.states().await?.iter().all(|counter| counter.expected == [each; 4]));
    Ok(())
}

async fn failures_and_forwards_concern_their_messages_alone(target: Target) -> Outcome {
    let runtime = target.runtime();
    let _faults = runtime.faults(1);
    let visitors = keyed::visitors(&runtime, small_mailboxes()).await;
    let visit = |number: u32| match (number, number % 1000) {
        (5000, _) => (7000, Visit::of(1).then(Visit::PANIC, 0)),
        (5001, _) => (7000, Visit::of(1)),
        (_, 3) => (3, Visit::of(1).then(Visit::FAULT, 0)),
        (_, 5) => (5, Visit::of(number).then(Visit::FORWARD, 10_000 + u64::from(number))),
        (_, key) => (key.into(), Visit::of(1)),
    };
    let expected = |number: u32| match (number, number % 1000) {
        (5000, _) => Err(AskError::Panicked),
        (5001, _) => Err(AskError::Poisoned),
        (_, 3) => Err(AskError::Fault(Fault::new(7))),
        (_, 5) => Ok(number.into()),
        (_, key) => Ok(u64::from(number / 1000 + 1) - u64::from(key < 2 && number > 5001)),
    };
    let mut replies = Vec::new();
    visitors.ask_all((0..LARGE).map(visit), |reply| replies.push(reply)).await?;
    assert!(replies == Vec::from_iter((0..LARGE).map(expected)));
    Ok(())
}

async fn a_forward_to_another_type_of_reply_is_an_error(target: Target) -> Outcome {
    let runtime = ordinary::runtime(target);
    let cards = runtime.launch_actors::<Card>("cards", 160, small_mailboxes()).await?;
    let order =
        |number| (number % 160, if number == 77 { Order::Misforward(2) } else { Order::Show });
    let mut failures = Vec::new();
    cards.ask_all((0..LARGE).map(order), |reply| failures.push(reply.err())).await?;
    assert_eq!(failures.remove(77), Some(AskError::InvalidReply));
    assert!(failures.len() == LARGE as usize - 1 && failures.iter().all(Option::is_none));
    Ok(())
}

async fn a_bad_index_far_into_a_call_is_handed_back(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(160, small_mailboxes()).await;
    let messages =
        (0..LARGE).map(|number| (if number == 5000 { 160 } else { number % 160 }, Add(1)));
    let mut rest = messages.clone();
    assert_eq!(
        counters.tell_all(rest.by_ref()).await,
        Err(SendError::NoSuchActor(vec![(160, Add(1))]))
    );
    assert_eq!(rest.len(), LARGE as usize - 5001);

    let mut replies = Vec::new();
    assert_eq!(
        counters.ask_all(messages.clone(), |reply| replies.push(reply)).await,
        Err(Error::NoSuchActor)
    );
    assert_eq!(replies.pop(), Some(Err(AskError::Refused(SendError::NoSuchActor(Add(1))))));
    assert!(replies.len() == 5000 && replies.iter().all(Result::is_ok));

    // The host does not look at the indices of a call of bytes.
    let indices = Vec::from_iter(messages.flat_map(|(index, _)| index.to_le_bytes()));
    let (ones, mut replies) =
        (1u64.to_le_bytes().repeat(LARGE as usize), vec![0; 8 * LARGE as usize]);
    let asked = counters.untyped().ask_all(0, &indices, &ones, &mut replies).await;
    assert_eq!(asked, Err((Error::NoSuchActor, Some(5000))));
    assert!(replies.chunks(8).map(|reply| reply != [0; 8]).eq((0..LARGE).map(|at| at < 5000)));
    assert_eq!(totals(&counters).await.iter().sum::<u64>(), 15_000);
    Ok(())
}

/// One worker's mailbox holds this many, so the rest of a large call waits.
const ROOM: u32 = 4100;

fn one_paused_worker() -> LaunchOptions<Counter> {
    LaunchOptions::default().workers(1).mailbox(ROOM).inactive()
}

async fn what_a_large_call_has_not_sent_is_handed_back(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(32, one_paused_worker()).await;
    counters.actor(0)?.tell(Add(0)).await?;
    let mut rest = numbered(32, 3 * LARGE);
    let unsent = thread::scope(|scope| {
        let telling = scope.spawn(|| block_on(counters.tell_all(rest.by_ref())));
        eventually(|| counters.stats().accepted == u64::from(ROOM));
        block_on(counters.terminate()).unwrap();
        telling.join().unwrap()
    });
    let Err(SendError::Stopped(unsent)) = unsent else { panic!("{unsent:?}") };
    assert!(unsent.into_iter().chain(rest).eq(numbered(32, 3 * LARGE).skip(ROOM as usize - 1)));
    assert_eq!(counters.stats().terminated, u64::from(ROOM));
    Ok(())
}

async fn a_timeout_tells_queued_and_unsent_apart(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(32, one_paused_worker()).await;
    let (hasty, mut replies) = (counters.with_timeout(Duration::from_millis(50)), Vec::new());
    let asked = hasty.ask_all(numbered(32, LARGE), |reply| replies.push(reply)).await;
    assert_eq!(asked, Err(Error::TimedOut));
    let expected =
        numbered(32, replies.len() as u32).map(|(_, add)| match add.0 < u64::from(ROOM) {
            true => Err(AskError::TimedOut),
            false => Err(AskError::Refused(SendError::Full(add))),
        });
    assert!(replies.len() > ROOM as usize && replies.into_iter().eq(expected));
    counters.activate().await?;
    assert_eq!(totals(&counters).await.iter().sum::<u64>(), (0..u64::from(ROOM)).sum::<u64>());
    Ok(())
}

async fn a_forward_that_gets_no_answer_times_out_alone(target: Target) -> Outcome {
    let (runtime, paused) = target.counters(1, LaunchOptions::default().inactive()).await;
    let active = runtime.launch_actors::<Counter>("active", 200, LaunchOptions::default()).await?;
    let nodes = nodes(&runtime, "nodes", 200, LaunchOptions::default()).await;
    let defer = |at: u32| {
        let to = if at == 77 { paused.address(0) } else { active.address(at % 200) };
        (at % 200, Defer { via: nodes.address(0), to, hops: 0, act: Act::WELL })
    };
    let (hasty, mut failures) = (nodes.with_timeout(Duration::from_secs(3)), Vec::new());
    let asked = hasty
        .ask_all((0..LARGE).map(defer), |reply| failures.push(reply.err().map(Error::from)))
        .await;
    assert_eq!((asked, failures.remove(77)), (Err(Error::TimedOut), Some(Error::TimedOut)));
    assert!(failures.len() == LARGE as usize - 1 && failures.iter().all(Option::is_none));
    paused.activate().await?;
    Ok(runtime.shutdown().await?)
}

async fn the_late_replies_of_dropped_calls_reach_no_other(target: Target) -> Outcome {
    let runtime = target.runtime();
    let options = LaunchOptions::default().workers(4).mailbox(2 * LARGE).overflow().inactive();
    let visitors = keyed::visitors(&runtime, options).await;
    let visit = |first: u64| {
        (0..LARGE).map(move |number| match first + u64::from(number % 500) {
            key if number < 20 => (key, Visit::of(0).then(Visit::FORWARD, key + 500)),
            key => (key, Visit::of(0).then(Visit::KEY, 0)),
        })
    };
    let mut dropped = start(visitors.ask_all(visit(0), |_| panic!("nothing is handled"))).await;
    eventually(|| {
        assert!(block_on(futures_lite::future::poll_once(&mut dropped)).is_none());
        visitors.stats().accepted >= 1024
    });
    drop(dropped);

    let mut replies = Vec::new();
    let asking = start(visitors.ask_all(visit(1000), |reply| replies.push(reply))).await;
    visitors.activate().await?;
    asking.await?;
    let expected =
        (0..LARGE).map(|number| Ok(if number < 20 { 0 } else { 1000 + u64::from(number % 500) }));
    assert!(replies.into_iter().eq(expected));
    lossless(&runtime).await;
    Ok(runtime.shutdown().await?)
}

async fn a_checkpoint_has_what_a_large_call_has_queued(target: Target) -> Outcome {
    let (runtime, counters) =
        target.counters(300, LaunchOptions::default().workers(3).inactive()).await;
    counters.tell_all(numbered(300, LARGE)).await?;
    let second = restore(Target::Cpu, save(&runtime).await).await;
    let (restored, mut model) = (second.kernel::<Counter>("counters")?, [Counter::default(); 300]);
    restored.activate().await?;
    numbered(300, LARGE).for_each(|(index, Add(value))| _ = model[index as usize].add(value));
    assert!(restored.states().await? == model);
    Ok(counters.terminate().await?)
}

async fn a_grid_that_takes_the_whole_gpu_leaves_for_the_router(target: Target) -> Outcome {
    let runtime = target.builder().device_share(1.0).lease(Duration::from_secs(600)).build()?;
    let counters =
        runtime.launch_actors::<Counter>("counters", 500, LaunchOptions::default()).await?;
    let mut total = 0;
    counters
        .ask_all((0..LARGE).map(|at| (at % 500, Act::WELL)), |reply| total += reply.unwrap())
        .await?;
    assert_eq!(total, (0..u64::from(LARGE)).map(|at| at / 500 + 1).sum::<u64>());
    Ok(())
}

async fn a_lost_device_ends_a_large_call(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(32, one_paused_worker()).await;
    let mut replies = Vec::new();
    let asked = thread::scope(|scope| {
        let asking = scope
            .spawn(|| block_on(counters.ask_all(numbered(32, LARGE), |reply| replies.push(reply))));
        eventually(|| counters.stats().accepted == u64::from(ROOM));
        driver::inject("device-lost");
        _ = block_on(counters.activate());
        asking.join().unwrap()
    });
    assert!(matches!(asked, Err(Error::DeviceLost(_))), "{asked:?}");
    let expected = numbered(32, LARGE).map(|(_, add)| match add.0 < u64::from(ROOM) {
        true => Err(AskError::DeviceLost),
        false => Err(AskError::Refused(SendError::DeviceLost(add))),
    });
    assert!(replies.into_iter().eq(expected));
    Ok(())
}

async fn a_forward_that_outlives_its_kernel_keeps_no_memory(target: Target) -> Outcome {
    let (runtime, paused) = target.counters(1, LaunchOptions::default().inactive()).await;
    let nodes = nodes(&runtime, "nodes", 200, LaunchOptions::default()).await;
    let defer = |at: u32| {
        (at % 200, Defer { via: nodes.address(0), to: paused.address(0), hops: 0, act: Act::WELL })
    };
    let hasty = nodes.with_timeout(Duration::from_millis(200));
    assert_eq!(hasty.ask_all((0..LARGE).map(defer), drop).await, Err(Error::TimedOut));
    nodes.terminate().await?;
    drop((nodes, hasty));
    paused.terminate().await?;
    runtime.shutdown().await?;
    drop((runtime, paused));
    eventually(|| driver::count("allocations") == 0);
    Ok(())
}

async fn a_hung_handler_elsewhere_does_not_hold_a_large_call_beyond_its_timeout(
    target: Target,
) -> Outcome {
    let runtime = target.builder().stall_timeout(Duration::from_secs(600)).build()?;
    let hung = runtime.launch_actors::<Counter>("hung", 1, LaunchOptions::default()).await?;
    let paused = runtime.launch_actors("paused", 32, one_paused_worker()).await?;
    hung.actor(0)?.tell(Act::HANG).await?;
    thread::sleep(Duration::from_millis(200));
    let hasty = paused.with_timeout(Duration::from_millis(50));
    assert_eq!(hasty.ask_all(numbered(32, LARGE), drop).await, Err(Error::TimedOut));
    Ok(())
}

//! Queues that stretch: at the default options no send is refused.
//!
//! A default mailbox holds 4,096 of these messages, so most workloads have more than that waiting.

use warpring::{Addr, Kernel, LaunchOptions, Runtime};
use warpring_core::raw::PAGE_SIZE;
use warpring_suite_actors::{
    Act, Add, Counter, Defer, Flood, Get, Hop, Node, Relay, Scatter, Split, Spray,
};

use crate::driver::count;
use crate::harness::{Outcome, Target, cases, eventually, lossless, nodes, start, states, totals};
use crate::resources::mapped_kib;

cases!(CASES on ALL:
    fan_in_loses_nothing_and_keeps_each_senders_order,
    fan_out_loses_nothing_and_keeps_its_order,
    cycles_lose_nothing,
    forwarded_messages_overflow_with_their_replies,
    messages_that_multiply_at_random_are_all_handled,
    pressure_reaches_the_hosts_senders,
    an_ask_is_answered_while_a_large_population_circulates,
    a_burst_gives_its_memory_back,
    a_sized_mailbox_refuses_unless_it_may_overflow,
    senders_that_race_for_one_page_spend_one_page_of_the_budget,
);

fn options<A>() -> LaunchOptions<A> {
    LaunchOptions::default()
}

/// Four nodes on four workers, whose `Relay` sends two numbered messages to `counter`.
async fn relays(runtime: &Runtime, counter: Addr<Counter>) -> Kernel<Node> {
    let initial = Node { counter, ..Node::default() };
    nodes(runtime, "relays", 4, options().workers(4).initial(initial)).await
}

/// The first half piles up at a paused counter, and the second joins it while it is worked off.
async fn fan_in_loses_nothing_and_keeps_each_senders_order(target: Target) -> Outcome {
    let (runtime, sink) = target.counters(1, options().inactive()).await;
    let (relays, each) = (relays(&runtime, sink.address(0)).await, target.size(10_000, 750));
    let half = || (0..4 * each).map(|turn| (turn % 4, Relay {}));
    relays.ask_all(half(), Result::unwrap).await?;
    sink.activate().await?;
    relays.tell_all(half()).await?;
    lossless(&runtime).await;
    assert_eq!(sink.actor(0)?.ask(Get).await?.expected, [4 * each; 4]);
    Ok(())
}

async fn fan_out_loses_nothing_and_keeps_its_order(target: Target) -> Outcome {
    let (runtime, sinks) = target.counters(3, options().workers(2).inactive()).await;
    let (source, end) = (nodes(&runtime, "source", 1, options()).await, target.size(30_000, 2300));
    source.actor(0)?.tell(Scatter { to: sinks.address(0), number: 0, end }).await?;
    eventually(|| source.stats().handled + source.stats().dead() > 2200);
    sinks.activate().await?;
    lossless(&runtime).await;
    for index in 0..3 {
        assert_eq!(sinks.actor(index)?.ask(Get).await?.expected[0], end);
    }
    Ok(())
}

/// An actor floods itself, and then two on different workers flood each other.
async fn cycles_lose_nothing(target: Target) -> Outcome {
    let (runtime, depth) = (target.runtime(), target.size(10, 8));
    for other in [0, 1] {
        let pair = nodes(&runtime, &format!("pair {other}"), 2, options().workers(2)).await;
        pair.actor(0)?.tell(Flood { to: pair.address(other), depth }).await?;
        lossless(&runtime).await;
        assert_eq!(pair.stats().handled, (0..=depth).map(|level| 3u64.pow(level)).sum::<u64>());
    }
    Ok(())
}

async fn forwarded_messages_overflow_with_their_replies(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, options().inactive()).await;
    let front = nodes(&runtime, "front", 2, options().workers(2)).await;
    let defer = Defer { via: front.address(1), to: counters.address(0), hops: 1, act: Act::WELL };
    front.tell_all((0..5000).map(|_| (0, defer))).await?;
    eventually(|| front.stats().queued == 0);

    let mut replies = Vec::new();
    let asking = start(front.ask_all([(0, defer); 100], |reply| replies.push(reply))).await;
    eventually(|| counters.stats().queued == 5100);
    counters.activate().await?;
    asking.await?;
    assert_eq!(replies, Vec::from_iter((5001..=5100).map(Ok)));
    lossless(&runtime).await;
    Ok(())
}

async fn messages_that_multiply_at_random_are_all_handled(target: Target) -> Outcome {
    const SIZE: u32 = 50;
    // The threads are the CPU's. On a GPU only the number of workers changes.
    for threads in [1, 2, 8] {
        let mut random = fastrand::Rng::with_seed(threads.into());
        let root = |_| (random.u32(..SIZE), Split { size: SIZE, depth: 7, seed: random.u32(..) });
        let roots = Vec::from_iter((0..target.size(500, 40)).map(root));
        let (mut expected, mut pending) = ([0; SIZE as usize], roots.clone());
        while let Some((index, split)) = pending.pop() {
            expected[index as usize] += 1;
            pending.extend(split.children());
        }

        let runtime = target.builder().threads(threads).build()?;
        let kernel = nodes(&runtime, "nodes", SIZE, options().workers(threads).inactive()).await;
        kernel.tell_all(roots).await?;
        kernel.activate().await?;
        lossless(&runtime).await;
        let totals = Vec::from_iter(states(&kernel).await.iter().map(|node| node.total));
        assert_eq!(totals, expected, "{threads} threads");
    }
    Ok(())
}

/// Each of the host's messages causes eight more. A worker that took them as fast as it could would
/// end with half of them waiting.
async fn pressure_reaches_the_hosts_senders(target: Target) -> Outcome {
    let (runtime, tokens) = (target.runtime(), target.size(40_000, 4000));
    let mailbox = target.size(256, 128);
    let ring = nodes(&runtime, "ring", 32, options().workers(1).mailbox(mailbox).overflow()).await;
    let mut deepest = 0;
    let token = |turn| {
        deepest = deepest.max(ring.stats().queued);
        (turn % 32, Hop { size: 32, left: 8 })
    };
    ring.tell_all((0..tokens).map(token)).await?;
    lossless(&runtime).await;
    assert_eq!(ring.stats().handled, 9 * u64::from(tokens));
    assert!(deepest < u64::from(tokens) / 5, "{deepest} messages were waiting");
    Ok(())
}

/// The tokens go round for ever, so an `ask` that waited for the overflow to end would time out.
async fn an_ask_is_answered_while_a_large_population_circulates(target: Target) -> Outcome {
    let (runtime, tokens) = (target.runtime(), target.size(1000, 500));
    let ring = nodes(&runtime, "ring", 64, options().workers(2).mailbox(32).overflow()).await;
    ring.tell_all((0..tokens).map(|turn| (turn % 64, Hop { size: 64, left: u32::MAX }))).await?;
    for index in 0..10 {
        assert!(ring.actor(index)?.ask(Get).await?.total > 0);
    }
    ring.terminate().await?;
    assert_eq!(ring.stats().dead(), u64::from(tokens));
    Ok(())
}

/// The budget holds one burst, and not all of them.
async fn a_burst_gives_its_memory_back(target: Target) -> Outcome {
    let sprays = target.size(30_000, 1000);
    let runtime = target.builder().memory_budget(u64::from(sprays) * 8 * 128).build()?;
    let sink =
        runtime.launch_actors::<Counter>("sink", 1, options().mailbox(32).overflow()).await?;
    let source = nodes(&runtime, "source", 1, options()).await;
    let in_use = || if target == Target::Sim { count("allocations") } else { mapped_kib() };
    for _ in 0..3 {
        sink.deactivate().await?;
        let (before, spray) = (in_use(), Spray { to: sink.address(0), count: 8, end: Act::WELL });
        source.ask_all((0..sprays).map(|_| (0, spray)), Result::unwrap).await?;
        let peak = in_use();
        sink.activate().await?;
        lossless(&runtime).await;
        // A real GPU's memory does not show in this process.
        if target != Target::Gpu {
            assert!(peak > before);
            eventually(|| in_use() <= before + (peak - before) / 2);
        }
    }
    assert_eq!(totals(&sink).await, [3 * 8 * u64::from(sprays)]);
    Ok(())
}

async fn a_sized_mailbox_refuses_unless_it_may_overflow(target: Target) -> Outcome {
    let sized = options().mailbox(5).inactive();
    for (options, taken) in [(sized.clone(), 5), (sized.overflow(), 200)] {
        let (runtime, sink) = target.counters(1, options).await;
        let relays = relays(&runtime, sink.address(0)).await;
        relays.ask_all((0..100).map(|_| (0, Relay {})), Result::unwrap).await?;
        let relay = relays.actor(0)?.ask(Get).await?;
        assert_eq!((relay.sent, relay.refused), (taken, 200 - taken));

        // The host's own messages never overflow.
        let counter = sink.actor(0)?;
        assert_eq!((0..100).filter(|_| counter.try_tell(Add(1)).is_ok()).count(), 5);
        sink.activate().await?;
        lossless(&runtime).await;
        assert_eq!(u64::from(counter.ask(Get).await?.expected[0]), taken);
    }
    Ok(())
}

/// Each burst fills the sink's ring and one page. Four workers reach the end of the ring together, so
/// each may prepare a page before it finds that another's has been linked.
async fn senders_that_race_for_one_page_spend_one_page_of_the_budget(target: Target) -> Outcome {
    const PAGE: u32 = 1024;
    let runtime = target.builder().memory_budget(2 * PAGE_SIZE as u64).build()?;
    let sink =
        runtime.launch_actors::<Counter>("sink", 1, options().mailbox(32).overflow()).await?;
    let (relays, bursts) = (relays(&runtime, sink.address(0)).await, target.size(50, 4));
    for _ in 0..bursts {
        sink.deactivate().await?;
        relays.ask_all((0..PAGE).map(|turn| (turn % 4, Relay {})), Result::unwrap).await?;
        let refused = Vec::from_iter(states(&relays).await.iter().map(|relay| relay.refused));
        assert_eq!(refused, [0; 4]);
        sink.activate().await?;
        lossless(&runtime).await;
    }
    assert_eq!(sink.actor(0)?.ask(Get).await?.expected, [bursts * PAGE / 2; 4]);
    Ok(())
}

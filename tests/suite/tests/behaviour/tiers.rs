//! The Observable and Checked tiers.

use std::time::{Duration, SystemTime};

use warpring::{Addr, LaunchOptions, Tier, Trace};
use warpring_suite_actors::{
    Act, Add, Announce, Beget, Both, Crew, Defer, Dismiss, Fickle, Flood, Hop, Maths, Mix, Quit,
    Remind, Scale, Shout, Spray, Waver,
};

use crate::harness::{Outcome, Target, cases, nodes, quiet};

cases!(CASES on ALL:
    production_has_no_instrumentation,
    observable_shows_depths_latencies_and_traces,
    checked_replays_all_that_a_handler_can_do,
    checked_names_the_first_message_that_differs,
);

fn options<A: warpring_core::Actor>(tier: Tier) -> LaunchOptions<A> {
    LaunchOptions::default().tier(tier)
}

async fn production_has_no_instrumentation(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let mut traces = runtime.traces(10_000);
    counters.actor(0)?.ask(Add(1)).await?;
    runtime.shutdown().await?;
    assert_eq!((counters.observation(), counters.verification()), (None, None));
    while let Some(trace) = traces.next().await {
        assert!(!matches!(trace?, Trace::Message { .. }));
    }
    Ok(())
}

async fn observable_shows_depths_latencies_and_traces(target: Target) -> Outcome {
    let (runtime, start) = (target.runtime(), SystemTime::now() - Duration::from_millis(1));
    let mut traces = runtime.traces(10_000);
    let ring = nodes(&runtime, "ring", 2, options(Tier::Observable).workers(2).inactive()).await;
    ring.tell_all((0..20).map(|_| (0, Hop { size: 2, left: 1 }))).await?;
    assert_eq!(ring.observation().unwrap().depths, [20, 0]);
    std::thread::sleep(Duration::from_millis(20));
    ring.activate().await?;
    quiet(&runtime).await;

    let seen = ring.observation().unwrap();
    assert_eq!((seen.depths, seen.latency.count(), seen.depth.count()), (vec![0, 0], 40, 40));
    assert!(seen.latency.quantile(0.6) >= Some(16_383) && seen.depth.quantile(1.0) == Some(31));
    assert_eq!(ring.verification(), None);

    runtime.shutdown().await?;
    let (mut sources, mut others) = (Vec::new(), [0; 3]);
    while let Some(trace) = traces.next().await {
        match trace? {
            Trace::Message {
                kernel, worker, index, message_type, from_host, sent, span, ..
            } => {
                assert_eq!((&*kernel, index, message_type), ("ring", worker, "Hop"));
                assert!(start <= sent && sent <= span.start && span.start <= span.end);
                sources.push((worker, from_host));
            }
            Trace::ModuleLoad { .. } => others[0] += 1,
            Trace::Transfer { .. } => others[1] += 1,
            _ => others[2] += 1,
        }
    }
    sources.sort_unstable();
    sources.dedup();
    assert_eq!(sources, [(0, true), (1, false)]);
    assert_eq!(others.map(|count| count > 0), [target != Target::Cpu; 3]);
    Ok(())
}

async fn checked_replays_all_that_a_handler_can_do(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(2, options(Tier::Checked).room_to_spawn(1)).await;
    let kernel = nodes(&runtime, "nodes", 3, options(Tier::Checked).mailbox(7)).await;
    let (node, [to, other]) = (kernel.actor(0)?, [0, 1].map(|index| counters.address(index)));
    node.tell(Flood { to: kernel.address(1), depth: 20 }).await?;
    quiet(&runtime).await;
    node.tell(Hop { size: 3, left: 600 }).await?;
    node.ask(Both { to: [to, other], count: 1 }).await?;
    node.ask(Defer { via: kernel.address(2), to, hops: 2, act: Act::WELL }).await?;
    let child = node.ask(Beget { beside: to, total: 1, end: Act::WELL }).await?;
    node.ask(Dismiss { whom: child }).await?;
    node.ask(Shout { value: 1, end: Act::WELL }).await?;
    node.ask(Announce { value: 1 }).await?;
    for to in [to, Addr::default()] {
        node.ask(Remind { to, canceller: kernel.address(1), millis: 3_600_000, repeats: 1 })
            .await?;
    }
    quiet(&runtime).await;
    node.ask(Spray { to, count: 8, end: Act::FAULT }).await.unwrap_err();
    kernel.actor(1)?.ask(Spray { to, count: 8, end: Act::PANIC }).await.unwrap_err();
    node.ask(Quit { end: Act::WELL }).await?;
    node.ask(Add(1)).await.unwrap_err();

    let maths = runtime.launch_actors::<Maths>("maths", 40, options(Tier::Checked)).await?;
    maths.ask_all((0..400).map(|turn| (turn % 40, Mix(f64::from(turn) / 7.0))), drop).await?;
    let crews = runtime.launch_actors::<Crew>("crews", 1, options(Tier::Checked)).await?;
    let (input, out) =
        (crews.shared_buffer(&[1.0]).await?, crews.actor(0)?.owned_buffer(&[0.0]).await?);
    crews.actor(0)?.ask(Scale { input, out, factor: 2.0 }).await?;
    quiet(&runtime).await;
    // A `stop` has no handler to replay, and the crew's used buffers.
    for (found, stats, unreplayed) in [
        (kernel.verification(), kernel.stats(), 0),
        (counters.verification(), counters.stats(), 1),
        (maths.verification(), maths.stats(), 0),
        (crews.verification(), crews.stats(), 1),
    ] {
        let found = found.unwrap();
        assert_eq!(
            (found.first_mismatch, found.checked),
            (None, stats.accepted - stats.undeliverable)
        );
        assert_eq!(found.replayed, stats.handled - unreplayed);
    }
    Ok(())
}

async fn checked_names_the_first_message_that_differs(target: Target) -> Outcome {
    let runtime = target.runtime();
    for (waver, what) in [
        (Waver::STATE, "the replay's state differs, in `Fickle.history[1]`"),
        (Waver::REPLY, "the replay's reply differs, in `u32`"),
        (Waver::MESSAGE, "the replay's message differs, in `Add.0`"),
        (Waver::RECEIVER, "the replay made other sends"),
    ] {
        let kernel =
            runtime.launch_actors::<Fickle>("fickle", 9, options(Tier::Checked).workers(2)).await?;
        for (index, waver) in [(1, Waver::NOWHERE), (7, waver), (2, waver)] {
            kernel.actor(index)?.ask(waver).await?;
            quiet(&runtime).await;
            kernel.verification();
        }
        let found = kernel.verification().unwrap();
        let expected =
            format!("actor 7 of \"fickle\", on `Waver` (its worker's message 1): {what}");
        assert_eq!((found.mismatches, found.first_mismatch.unwrap().to_string()), (2, expected));
    }
    Ok(())
}

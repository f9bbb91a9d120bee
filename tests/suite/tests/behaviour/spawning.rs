//! Single actors that start and stop, and finding kernels by name.

use std::collections::HashSet;

use warpring::{Addr, AskError, Error, Fault, LaunchOptions, SendError};
use warpring_core::Refusal;
use warpring_suite_actors::{Act, Add, Beget, Counter, Dismiss, Get, Node, Quit};

use crate::harness::{Outcome, Target, cases, nodes, quiet, start};

cases!(CASES on ALL:
    a_slot_is_reused_under_a_new_generation,
    control_overtakes_data,
    handlers_fill_every_slot_once,
    a_failed_handler_spawns_nobody,
    handlers_stop_themselves_and_others,
    kernels_are_found_by_name,
);

fn counter(total: u64) -> Counter {
    Counter { total, ..Counter::default() }
}

async fn a_slot_is_reused_under_a_new_generation(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().room_to_spawn(0)).await;
    let mut old = counters.actor(0)?;
    for total in 1..20 {
        assert!(matches!(counters.spawn(counter(0)).await, Err(Error::Exhausted(_))));
        assert!(old.stop().await?);
        let new = counters.spawn(counter(total)).await?;
        assert!(new.index() == 0 && new.address() != old.address() && !old.stop().await?);
        assert_eq!(old.ask(Add(1)).await, Err(AskError::Stopped));
        assert_eq!(new.ask(Add(0)).await?, total);
        old = new;
    }
    let fixed = runtime.launch_actors("fixed", 1, LaunchOptions::default()).await?;
    assert!(fixed.spawn(counter(0)).await.unwrap_err().to_string().contains("room_to_spawn"));
    counters.drain().await?;
    assert_eq!(counters.spawn(counter(0)).await.unwrap_err(), Error::Stopped);
    assert_eq!(old.stop().await, Err(Error::Stopped));
    Ok(())
}

async fn control_overtakes_data(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(1).mailbox(10).room_to_spawn(1).inactive();
    let (_runtime, counters) = target.counters(1, options).await;
    let doomed = counters.actor(0)?;
    let asking = start(doomed.ask(Add(1))).await;
    while doomed.try_tell(Add(1)).is_ok() {}
    assert_eq!(doomed.try_ask(Add(2)).await, Err(AskError::Refused(SendError::Full(Add(2)))));
    let heir = counters.spawn(counter(5)).await?;
    assert!(doomed.stop().await?);
    counters.activate().await?;
    assert_eq!((asking.await, heir.ask(Add(1)).await?), (Err(AskError::Stopped), 6));
    assert_eq!((counters.stats().stopped, counters.stats().handled), (10, 1));
    assert_eq!(heir.try_ask(Add(1)).await?, 7);
    Ok(())
}

async fn handlers_fill_every_slot_once(target: Target) -> Outcome {
    let (runtime, counters) =
        target.counters(0, LaunchOptions::default().workers(3).room_to_spawn(100)).await;
    let parents = nodes(&runtime, "parents", 70, LaunchOptions::default().workers(2)).await;
    let mut seen = HashSet::new();
    for _ in 0..3 {
        let beget =
            |total| (total % 70, Beget { beside: counters.address(0), total, end: Act::WELL });
        let mut replies = Vec::new();
        parents.ask_all((0..130).map(beget), |reply| replies.push(reply)).await?;
        quiet(&runtime).await;
        let mut indices = Vec::new();
        for (total, reply) in (0..).zip(replies) {
            let Ok(child) = reply else {
                assert_eq!(reply, Err(AskError::Fault(Refusal::Full.into())));
                continue;
            };
            assert!(seen.insert(child));
            assert_eq!(counters.actor_at(child)?.ask(Add(0)).await?, total + 1);
            parents.actor(total as u32 % 70)?.tell(Dismiss { whom: child }).await?;
            indices.push(child.index());
        }
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..100));
        quiet(&runtime).await;
    }
    assert_eq!(counters.stats().dead(), 0);
    Ok(())
}

async fn a_failed_handler_spawns_nobody(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(0, LaunchOptions::default().room_to_spawn(1)).await;
    let parents = nodes(&runtime, "parents", 2, LaunchOptions::default()).await;
    let (parent, beside) = (parents.actor(0)?, counters.address(0));
    parent.ask(Beget { beside, total: 1, end: Act::FAULT }).await.unwrap_err();
    let unborn = counters.actor_at(parent.ask(Get).await?.counter)?;
    parents.actor(1)?.ask(Beget { beside, total: 2, end: Act::PANIC }).await.unwrap_err();
    parent.ask(Beget { beside: Addr::default(), total: 3, end: Act::WELL }).await.unwrap_err();
    let child = parent.ask(Beget { beside, total: 4, end: Act::WELL }).await?;
    quiet(&runtime).await;
    assert_eq!(unborn.ask(Add(0)).await, Err(AskError::Stopped));
    assert_eq!(counters.actor_at(child)?.ask(Add(0)).await?, 5);
    Ok(())
}

async fn handlers_stop_themselves_and_others(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let actor = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    assert_eq!(actor.ask(Quit { end: Act::FAULT }).await, Err(AskError::Fault(Fault::new(7))));
    actor.ask(Dismiss { whom: counters.address(0) }).await?;
    actor.ask(Quit { end: Act::WELL }).await?;
    assert_eq!(actor.ask(Add(1)).await, Err(AskError::Stopped));
    quiet(&runtime).await;
    assert_eq!(counters.actor(0)?.ask(Add(1)).await, Err(AskError::Stopped));
    assert_eq!((counters.stats().handled, counters.stats().stopped), (2, 1));
    Ok(())
}

async fn kernels_are_found_by_name(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    counters.actor(0)?.ask(Add(3)).await?;
    let found = runtime.kernel::<Counter>("counters")?;
    drop(counters);
    assert_eq!(found.actor(0)?.ask(Add(0)).await?, 3);
    assert!(
        runtime.kernel::<Node>("counters").unwrap_err().to_string().contains("`Counter` actors")
    );
    drop(found);
    assert_eq!(
        runtime.kernel::<Counter>("counters").unwrap_err(),
        Error::NoSuchKernel("counters".into())
    );

    nodes(&runtime, "kept", 1, LaunchOptions::default()).await.detach();
    for total in 1..3 {
        assert_eq!(runtime.kernel::<Node>("kept")?.actor(0)?.ask(Add(1)).await?, total);
    }
    Ok(())
}

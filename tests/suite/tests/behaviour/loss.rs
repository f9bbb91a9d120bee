//! No loss is silent, and the accounts agree with what was sent.

use std::time::Duration;

use warpring::{Error, FaultEvent, Kernel, LaunchOptions};
use warpring_suite_actors::{Act, Add, Beget, Counter, Spray};

use crate::harness::{Outcome, Target, cases, eventually, lossless, nodes, quiet, run_again};

cases!(CASES on ALL:
    a_refusal_names_what_was_refused_and_the_setting,
    waiting_for_quiet_can_fail_on_a_dead_letter,
    a_fault_that_nobody_hears_is_printed_once,
    the_accounts_match_a_count_of_the_sends,
);

async fn a_refusal_names_what_was_refused_and_the_setting(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(1).mailbox(8).room_to_spawn(1).inactive();
    let (runtime, counters) = target.counters(1, options).await;
    let roomy = runtime.launch_actors::<Counter>("roomy", 1, LaunchOptions::default()).await?;
    let node = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await.actor(0)?;
    let (mut faults, mut letters) = (runtime.faults(8), runtime.dead_letters(8));
    let mut expect = async |handled: &str, refused: &str, setting: &str| {
        let (event, letter) = (faults.next().await.unwrap(), letters.next().await.unwrap());
        let (event, letter) = (event.unwrap(), letter.unwrap());
        let FaultEvent::Faulted { message_type, refusal: Some(refusal), .. } = &event else {
            panic!("{event}")
        };
        assert!(refusal.contains(refused) && refusal.contains(setting), "{refusal}");
        assert_eq!((*message_type, letter.refusal()), (handled, Some(&**refusal)));
        assert!(event.to_string().contains(refusal));
    };
    let beget = Beget { beside: counters.address(0), total: 0, end: Act::WELL };
    node.ask(beget).await?;
    node.tell(beget).await?;
    expect("Beget", "`Counter`", "room_to_spawn").await;
    node.tell(Spray { to: counters.address(0), count: 8, end: Act::WELL }).await?;
    expect("Spray", "`Add`", "LaunchOptions::mailbox").await;
    node.tell(Spray { to: roomy.address(0), count: 9, end: Act::WELL }).await?;
    expect("Spray", "`Add`", "SENDS").await;

    node.tell(Spray { to: roomy.address(0), count: 1, end: Act::FAULT }).await?;
    assert!(matches!(faults.next().await, Some(Ok(FaultEvent::Faulted { refusal: None, .. }))));
    assert_eq!(letters.next().await.unwrap()?.refusal(), None);
    let error = counters.spawn(Counter::default()).await.unwrap_err();
    assert!(error.to_string().contains("room_to_spawn"), "{error}");
    Ok(())
}

async fn waiting_for_quiet_can_fail_on_a_dead_letter(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let expect = async |dead: u64, cause: &str| {
        let error = runtime.quiescence_without_loss(Duration::MAX).await.unwrap_err();
        let Error::DeadLetters { count, first, .. } = &error else { panic!("{error}") };
        assert!(*count == dead && first.contains(cause), "{error}");
        // Each dead letter fails one call.
        lossless(&runtime).await;
    };
    counters.tell_all([(0, Act::WELL); 3]).await?;
    lossless(&runtime).await;
    counters.tell_all([Act::FAULT, Act::WELL, Act::FAULT].map(|act| (0, act))).await?;
    quiet(&runtime).await;
    expect(2, "a `Act` for actor 0 of \"counters\"").await;

    // Those of a kernel that is gone count too.
    counters.deactivate().await?;
    counters.tell_all([(0, Add(1)); 5]).await?;
    let timeout = Duration::from_millis(5);
    assert_eq!(runtime.quiescence_without_loss(timeout).await, Err(Error::TimedOut));
    counters.terminate().await?;
    drop(counters);
    expect(5, "terminated").await;
    Ok(())
}

async fn a_fault_that_nobody_hears_is_printed_once(target: Target) -> Outcome {
    if let Some(stderr) = run_again(&[]) {
        let lines = Vec::from_iter(stderr.lines());
        assert!(
            matches!(lines[..], [line] if line.contains("\"unheard\"") && line.contains("`Act`")),
            "{stderr}"
        );
        return Ok(());
    }
    let runtime = target.runtime();
    let launch =
        async |name| runtime.launch_actors::<Counter>(name, 4, LaunchOptions::default()).await;
    let faults = || (0..100).map(|turn| (turn % 4, Act::FAULT));
    launch("asked").await?.ask_all(faults(), |reply| assert!(reply.is_err())).await?;
    launch("unheard").await?.tell_all(faults()).await?;
    quiet(&runtime).await;
    let _feed = runtime.faults(1);
    launch("heard").await?.tell_all(faults()).await?;
    Ok(runtime.shutdown().await?)
}

/// The runtime derives `queued` from its other counts, so this compares each with the test's own.
async fn the_accounts_match_a_count_of_the_sends(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(2).mailbox(64).overflow();
    let (runtime, counters) = target.counters(4, options).await;
    let node = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await;
    let accounts = |kernel: &Kernel<Counter>| {
        let stats = kernel.stats();
        [stats.accepted, stats.handled, stats.dead(), stats.queued]
    };
    // 12 from the host, of which 4 will fault, and 800 from a handler, of which 200 are for actor 3.
    let queue = async |queued_before: [u64; 3]| -> Outcome {
        let [accepted, handled, dead] = queued_before;
        counters.deactivate().await?;
        let acts = [Act::WELL, Act::FAULT, Act::WELL].repeat(4);
        counters.tell_all(acts.into_iter().map(|act| (1, act))).await?;
        assert_eq!(accounts(&counters), [accepted + 12, handled, dead, 12]);
        let spray =
            |turn: u32| (0, Spray { to: counters.address(turn % 4), count: 8, end: Act::WELL });
        node.ask_all((0..100).map(spray), Result::unwrap).await?;
        eventually(|| counters.stats().queued >= 812);
        assert_eq!(accounts(&counters), [accepted + 812, handled, dead, 812]);
        Ok(())
    };
    queue([0; 3]).await?;
    counters.actor(3)?.stop().await?;
    counters.activate().await?;
    quiet(&runtime).await;
    assert_eq!(accounts(&counters), [812, 608, 204, 0]);

    queue([812, 608, 204]).await?;
    counters.terminate().await?;
    assert_eq!(accounts(&counters), [1624, 608, 1016, 0]);
    Ok(())
}

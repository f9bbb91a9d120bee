//! A panic poisons its key, and takes nothing away.

use std::time::Duration;

use warpring::{AskError, DeadReason, FaultEvent, LaunchOptions, Policy, Supervision, Tier};
use warpring_suite_actors::{Leave, Visit};

use crate::checkpoints::there_and_back;
use crate::harness::{Outcome, Target, cases, quiet, run_again, start};
use crate::keyed::{Visitors, totals, visitors};

cases!(CASES on ALL:
    a_poisoned_key_keeps_its_state_until_it_is_cleared_or_stopped,
    poison_and_its_end_take_their_place_within_a_batch,
    a_poisoned_slot_goes_to_no_other_key,
    a_poisoned_actor_keeps_its_address_and_does_not_expire,
    poison_survives_a_checkpoint,
    an_application_that_asks_for_a_stop_gets_it,
    a_tell_to_a_poisoned_key_is_printed_once,
);

const PANIC: Visit = Visit::of(0).then(Visit::PANIC, 0);

async fn poisoned(kernel: &Visitors) -> Vec<(u64, u64)> {
    let poisoned = kernel.poisoned().await.unwrap();
    let mut poisoned = Vec::from_iter(poisoned.into_iter().map(|(key, it)| (key, it.total)));
    poisoned.sort_unstable();
    poisoned
}

async fn a_poisoned_key_keeps_its_state_until_it_is_cleared_or_stopped(target: Target) -> Outcome {
    let runtime = target.runtime();
    let (mut faults, mut letters) = (runtime.faults(8), runtime.dead_letters(8));
    let kernel = visitors(&runtime, LaunchOptions::default().tier(Tier::Checked)).await;
    kernel.tell_all([(1, Visit::of(5000)), (2, Visit::of(70)), (3, Visit::of(9))]).await?;
    for key in [1, 2] {
        assert_eq!(kernel.key(key).ask(PANIC).await, Err(AskError::Panicked));
        assert_eq!(kernel.key(key).ask(Visit::of(1)).await, Err(AskError::Poisoned));
        let fault = faults.next().await.unwrap()?;
        assert!(matches!(fault, FaultEvent::Panicked { outcome: Policy::Poison, .. }), "{fault}");
    }
    quiet(&runtime).await;
    let letters = std::iter::from_fn(|| letters.try_next()).map(Result::unwrap);
    let unhandled = letters.filter(|letter| letter.reason() == DeadReason::Poisoned);
    assert_eq!(unhandled.filter(|letter| letter.message() == Some(Visit::of(1))).count(), 2);
    assert_eq!(totals(&kernel).await, [(1, 5000), (2, 70), (3, 9)].into());
    assert_eq!(poisoned(&kernel).await, [(1, 5000), (2, 70)]);

    kernel.key(2).stop().await?;
    // Clearing a healthy key changes nothing, and an absent one gets no actor.
    for key in [1, 3, 4] {
        kernel.key(key).clear_poison().await?;
    }
    assert_eq!(kernel.key(1).ask(Visit::of(1)).await?, 5001);
    assert_eq!(kernel.key(2).ask(Visit::of(1)).await?, 1);
    assert_eq!(totals(&kernel).await, [(1, 5001), (2, 1), (3, 9)].into());
    assert_eq!(poisoned(&kernel).await, []);
    assert_eq!(kernel.verification().unwrap().first_mismatch.map(|found| found.what), None);
    Ok(())
}

async fn poison_and_its_end_take_their_place_within_a_batch(target: Target) -> Outcome {
    let runtime = target.runtime();
    let kernel = visitors(&runtime, LaunchOptions::default().workers(1).inactive()).await;
    let (first, second) = (kernel.key(1), kernel.key(2));
    let visits = |key| [Visit::of(10), PANIC, Visit::of(100)].map(|visit| (key, visit));
    kernel.tell_all(visits(1).into_iter().chain(visits(2))).await?;
    let (cleared, stopped) = (start(first.clear_poison()).await, start(second.stop()).await);
    kernel.tell_all(visits(1).into_iter().chain([(2, Visit::of(3))])).await?;
    kernel.activate().await?;
    cleared.await.and(stopped.await)?;
    assert_eq!(totals(&kernel).await, [(1, 20), (2, 3)].into());
    assert_eq!(poisoned(&kernel).await, [(1, 20)]);
    Ok(())
}

/// The slot is still on the list of stopped actors when its key comes back and is poisoned.
async fn a_poisoned_slot_goes_to_no_other_key(target: Target) -> Outcome {
    let runtime = target.runtime();
    let kernel = visitors(&runtime, LaunchOptions::default().workers(1)).await;
    kernel
        .tell_all([Visit::of(1).then(Visit::STOP, 0), Visit::of(7), PANIC].map(|it| (0, it)))
        .await?;
    quiet(&runtime).await;
    kernel.tell_all((1..100).map(|key| (key, Visit::of(1)))).await?;
    assert_eq!((totals(&kernel).await.len(), poisoned(&kernel).await), (100, vec![(0, 7)]));
    kernel.key(0).stop().await?;
    assert_eq!(kernel.key(100).ask(Visit::of(2)).await?, 2);
    assert_eq!((totals(&kernel).await.len(), poisoned(&kernel).await), (100, vec![]));
    Ok(())
}

async fn a_poisoned_actor_keeps_its_address_and_does_not_expire(target: Target) -> Outcome {
    let runtime = target.runtime();
    let options = LaunchOptions::default().expire_after(Duration::from_millis(20), Leave);
    let kernel = visitors(&runtime, options.workers(1).inactive()).await;
    let note = Visit::of(5).then(Visit::NOTE, 0);
    kernel.tell_all([(1, note), (1, PANIC), (2, Visit::of(1))]).await?;
    kernel.activate().await?;
    assert_eq!(kernel.events().next().await.unwrap().key, 2);
    let [(1, visitor)] = kernel.states().await?[..] else {
        panic!("only the poisoned key is left")
    };
    assert_eq!(kernel.actor_at(visitor.friend)?.ask(Visit::of(1)).await, Err(AskError::Poisoned));

    kernel.deactivate().await?;
    let key = kernel.key(1);
    let cleared = start(key.clear_poison()).await;
    let by_address = kernel.actor_at(visitor.friend)?;
    let asked = start(by_address.ask(Visit::of(1))).await;
    kernel.activate().await?;
    assert_eq!(cleared.await.and(Ok(asked.await?))?, 6);
    Ok(())
}

async fn poison_survives_a_checkpoint(target: Target) -> Outcome {
    there_and_back(
        target,
        async |runtime| {
            let kernel = visitors(runtime, LaunchOptions::default()).await;
            kernel.detach();
            kernel.tell_all((0..100).map(|key| (key, Visit::of(key as u32)))).await?;
            kernel.tell_all([7, 50, 99].map(|key| (key, PANIC))).await?;
            quiet(runtime).await;
            // This one is still queued.
            kernel.deactivate().await?;
            drop(start(kernel.key(50).clear_poison()).await);
            Ok(())
        },
        async |runtime, ()| {
            let kernel: Visitors = runtime.keyed_kernel("visitors")?;
            kernel.activate().await?;
            assert_eq!(poisoned(&kernel).await, [(7, 7), (99, 99)]);
            assert_eq!(kernel.key(7).ask(Visit::of(1)).await, Err(AskError::Poisoned));
            kernel.key(7).clear_poison().await?;
            assert_eq!(kernel.key(7).ask(Visit::of(1)).await?, 8);
            assert_eq!(kernel.key(8).ask(PANIC).await, Err(AskError::Panicked));
            assert_eq!(poisoned(&kernel).await, [(8, 8), (99, 99)]);
            Ok(())
        },
    )
    .await
}

async fn an_application_that_asks_for_a_stop_gets_it(target: Target) -> Outcome {
    let supervision = Supervision::default().on_panic(Policy::Stop).on_fault(Policy::Poison);
    there_and_back(
        target,
        async |runtime| {
            visitors(runtime, LaunchOptions::default().supervision(supervision)).await.detach();
            Ok(())
        },
        async |runtime, ()| {
            let kernel: Visitors = runtime.keyed_kernel("visitors")?;
            let fault = Visit::of(4).then(Visit::FAULT, 0);
            kernel.tell_all([(1, Visit::of(5)), (1, PANIC), (1, Visit::of(1)), (2, fault)]).await?;
            assert_eq!(totals(&kernel).await, [(1, 1), (2, 4)].into());
            assert_eq!(poisoned(&kernel).await, [(2, 4)]);
            Ok(())
        },
    )
    .await
}

async fn a_tell_to_a_poisoned_key_is_printed_once(target: Target) -> Outcome {
    if let Some(stderr) = run_again(&[]) {
        assert_eq!(stderr.matches("found the actor poisoned").count(), 1, "{stderr}");
        return Ok(());
    }
    let runtime = target.runtime();
    let kernel = visitors(&runtime, LaunchOptions::default()).await;
    kernel.tell_all([PANIC, Visit::of(1), Visit::of(2)].map(|visit| (0, visit))).await?;
    quiet(&runtime).await;
    Ok(())
}

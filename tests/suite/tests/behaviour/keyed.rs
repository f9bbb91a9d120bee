//! Actors that are created by the first message to their key.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warpring::kind::Keyed;
use warpring::{
    Addr, AskError, DeadReason, Error, KeyedAddr, KeyedKernel, LaunchOptions, Policy, Runtime,
    Supervision, Tier,
};
use warpring_core::Data;
use warpring_suite_actors::{Guide, Invite, Leave, Left, Spot, Visit, Visitor};

use crate::checkpoints::there_and_back;
use crate::harness::{Outcome, Target, cases, eventually, lossless, quiet};

cases!(CASES on ALL:
    the_first_message_creates_the_actor,
    a_kernel_grows_with_keys_of_any_pattern,
    keys_may_have_any_size,
    equal_floats_are_one_key,
    handlers_send_and_forward_by_key,
    stopping_frees_the_key_even_within_a_batch,
    failures_follow_the_supervision,
    past_the_budget_a_new_key_gets_a_clear_error,
    stopped_actors_leave_their_memory_to_new_keys,
    idle_actors_expire_and_busy_ones_stay,
    actors_messages_timers_and_addresses_survive_a_checkpoint,
    expiry_survives_a_checkpoint,
    the_checked_tier_replays_keyed_handlers,
    an_address_from_before_a_restore_reaches_no_other_key,
    an_actor_with_unread_messages_does_not_expire,
    stopping_an_absent_key_creates_nothing,
    a_kernel_that_was_refused_grows_once_there_is_room,
    first_keys_beyond_the_budget_leave_the_queues_their_share,
    misuse_gets_a_clear_error,
);
cases!(MEMORY on CPU: a_key_costs_at_most_32_bytes_more_than_itself_and_its_state);

pub type Visitors = KeyedKernel<Visitor, u64>;

pub async fn visitors(runtime: &Runtime, options: LaunchOptions<Visitor, Keyed<u64>>) -> Visitors {
    runtime.launch_keyed("visitors", options).await.unwrap()
}

pub async fn totals<K: Data + Ord>(kernel: &KeyedKernel<Visitor, K>) -> BTreeMap<K, u64> {
    let states = kernel.states().await.unwrap();
    let (count, totals) = (states.len(), states.into_iter().map(|(key, state)| (key, state.total)));
    let totals = BTreeMap::from_iter(totals);
    assert_eq!(totals.len(), count, "a key has two actors");
    totals
}

async fn the_first_message_creates_the_actor(target: Target) -> Outcome {
    let (runtime, first) = (target.runtime(), Visitor { total: 100, ..Visitor::default() });
    let kernel = visitors(&runtime, LaunchOptions::default().initial(first)).await;
    assert!(kernel.states().await?.is_empty());
    for key in [0, 4_000_000_017, u64::MAX] {
        assert_eq!(kernel.key(key).ask(Visit::of(1)).await?, 101);
        kernel.key(key).tell(Visit::of(2)).await?;
        kernel.key(key).try_tell(Visit::of(3))?;
        assert_eq!(kernel.key(key).try_ask(Visit::of(0).then(Visit::KEY, 0)).await?, key);
    }
    let found = runtime.keyed_kernel::<Visitor, u64>("visitors")?;
    assert_eq!(totals(&found).await, [(0, 106), (4_000_000_017, 106), (u64::MAX, 106)].into());
    Ok(())
}

async fn a_kernel_grows_with_keys_of_any_pattern(target: Target) -> Outcome {
    let count = u64::from(target.size(200_000, 6_000));
    let patterns: [fn(u64) -> u64; 3] =
        [|n| n, |n| n << 40, |n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)];
    for (pattern, workers) in patterns.into_iter().zip([1, 2, 7]) {
        // A small budget makes small layers, so that there are many.
        let runtime = target.builder().memory_budget(count * 100 + (1 << 20)).build()?;
        let kernel = visitors(&runtime, LaunchOptions::default().workers(workers)).await;
        let visits = || (0..count).map(|n| (pattern(n), Visit::of(n as u32)));
        kernel.tell_all(visits()).await?;
        let mut expected = (0..count).map(|n| 2 * n);
        kernel.ask_all(visits(), |total| assert_eq!(total.ok(), expected.next())).await?;
        assert_eq!(totals(&kernel).await, (0..count).map(|n| (pattern(n), 2 * n)).collect());
        lossless(&runtime).await;
    }
    Ok(())
}

async fn keys_may_have_any_size(target: Target) -> Outcome {
    async fn check<const N: usize>(runtime: &Runtime) -> Outcome {
        let kernel = runtime
            .launch_keyed::<Visitor, [u8; N]>(&N.to_string(), LaunchOptions::default())
            .await?;
        // The keys differ in their last byte alone, and larger messages leave other bytes after it.
        let key = |last: u8| std::array::from_fn(|at| if at + 1 == N { last } else { 0xAB });
        for round in 1..=3 {
            let guests = kernel.shared_buffer::<u64>(&[]).await?;
            let invite = Invite { guests, to: KeyedAddr::default(), count: 0, action: 0 };
            kernel.tell_all((0..200).map(|last| (key(last), invite))).await?;
            kernel.tell_all((0..200).map(|last| (key(last), Visit::of(last.into())))).await?;
            assert_eq!(kernel.key(key(9)).ask(Visit::of(0)).await?, round * 10);
        }
        assert_eq!(
            totals(&kernel).await,
            (0..200).map(|last| (key(last), 3 * u64::from(last) + 3)).collect()
        );
        Ok(())
    }
    let runtime = target.runtime();
    check::<1>(&runtime).await?;
    check::<13>(&runtime).await?;
    check::<128>(&runtime).await
}

async fn handlers_send_and_forward_by_key(target: Target) -> Outcome {
    let (runtime, count) = (target.runtime(), u64::from(target.size(50_000, 1500)));
    let kernel = visitors(&runtime, LaunchOptions::default().workers(3)).await;
    kernel
        .tell_all((0..count).map(|n| (n, Visit::of(1).then(Visit::SEND, count + n % 100))))
        .await?;
    lossless(&runtime).await;
    let expected = (0..count).map(|n| (n, 1)).chain((count..count + 100).map(|n| (n, count / 100)));
    assert_eq!(totals(&kernel).await, expected.collect());
    assert_eq!(kernel.key(0).ask(Visit::of(5).then(Visit::FORWARD, count)).await?, count / 100 + 5);

    // A kernel with other keys takes nothing that was sent by a `u64`.
    let other = runtime.launch_keyed::<Visitor, u32>("other", LaunchOptions::default()).await?;
    other.key(1).ask(Visit::of(1).then(Visit::SEND, 2)).await?;
    assert_eq!(other.key(1).ask(Visit::of(0).then(Visit::KEY, 0)).await, Err(AskError::Panicked));
    quiet(&runtime).await;
    assert_eq!((other.stats().undeliverable, other.poisoned().await?.len()), (1, 1));
    Ok(())
}

async fn equal_floats_are_one_key(target: Target) -> Outcome {
    let (runtime, nan) = (target.runtime(), f64::from_bits(0xfff0_0000_0000_0001));
    let first = Visitor { total: 100, ..Visitor::default() };
    let prices =
        runtime.launch_keyed_from("prices", [(-0.0, first)], LaunchOptions::default()).await?;
    prices.tell_all([0.0, -0.0, f64::NAN, nan, -1.5].map(|key| (key, Visit::of(1)))).await?;
    assert_eq!(prices.key(-0.0).ask(Visit::of(1)).await?, 103);
    let visit = warpring_core::raw::with_canonical_bytes(&Visit::of(1), <[u8]>::to_vec);
    assert_eq!(prices.untyped().ask(0, &nan.to_le_bytes(), &visit).await?, 3u64.to_le_bytes());
    prices.key(nan).stop().await?;
    assert_eq!(prices.states().await?.len(), 2);

    // A handler sends to keys that have floats inside.
    let spots = runtime.launch_keyed::<Visitor, Spot>("spots", LaunchOptions::default()).await?;
    let spot = |x: f32, height: f64| Spot { at: [x, 1.0], height: Some(height).into() };
    for (x, height) in [(0.0, nan), (-0.0, f64::NAN), (-0.0, -0.0)] {
        spots.key(spot(5.0, 5.0)).ask(Guide(spot(x, height))).await?;
    }
    lossless(&runtime).await;
    assert_eq!(spots.key(spot(0.0, f64::NAN)).ask(Visit::of(0)).await?, 2);
    assert_eq!(spots.key(spot(0.0, 0.0)).ask(Visit::of(0)).await?, 1);
    assert_eq!(spots.states().await?.len(), 3);
    Ok(())
}

async fn stopping_frees_the_key_even_within_a_batch(target: Target) -> Outcome {
    let runtime = target.runtime();
    let kernel = visitors(&runtime, LaunchOptions::default().workers(1).inactive()).await;
    let stop = Visit::of(10).then(Visit::STOP, 0);
    let visits =
        (0..300).flat_map(|n| [(n % 3, Visit::of(1)), (n % 3, stop), (100 + n, Visit::of(2))]);
    kernel.tell_all(visits.chain([(1, Visit::of(4)), (1, Visit::of(1))])).await?;
    kernel.activate().await?;
    assert_eq!(totals(&kernel).await, (100..400).map(|n| (n, 2)).chain([(1, 5)]).collect());

    kernel.key(1).stop().await?;
    kernel.key(77).stop().await?;
    assert_eq!(kernel.key(1).ask(Visit::of(0).then(Visit::REMIND, 1000)).await?, 0);
    kernel.key(2).ask(Visit::of(6).then(Visit::REMIND, 1000)).await?;
    while kernel.key(2).ask(Visit::of(0)).await? != 12 {}
    assert_eq!(totals(&kernel).await.len(), 302);
    lossless(&runtime).await;
    Ok(())
}

async fn failures_follow_the_supervision(target: Target) -> Outcome {
    let first = Visitor { total: 100, ..Visitor::default() };
    let stop = Supervision::default().on_panic(Policy::Stop);
    let restart = Supervision::default().on_panic(Policy::Restart).on_fault(Policy::Restart);
    for (supervision, after_fault, neighbour) in
        [(stop, 103, 105), (restart, 100, 105), (restart.one_for_all(), 100, 100)]
    {
        let runtime = target.runtime();
        let mut letters = runtime.dead_letters(8);
        let kernel =
            visitors(&runtime, LaunchOptions::default().initial(first).supervision(supervision))
                .await;
        kernel.key(1).ask(Visit::of(5)).await?;
        kernel.key(2).ask(Visit::of(3).then(Visit::FAULT, 0)).await.unwrap_err();
        assert_eq!(kernel.key(2).ask(Visit::of(0)).await?, after_fault);
        let panic = Visit::of(3).then(Visit::PANIC, 0);
        assert_eq!(kernel.key(2).ask(panic).await, Err(AskError::Panicked));
        assert_eq!(kernel.key(2).ask(Visit::of(0)).await?, 100);
        assert_eq!(totals(&kernel).await, [(1, neighbour), (2, 100)].into());
        let letter = letters.next().await.and(letters.next().await).unwrap()?;
        assert_eq!(
            (letter.key(), letter.key::<u32>(), letter.message()),
            (Some(2u64), None, Some(panic))
        );
    }
    Ok(())
}

/// Sends to new keys until one finds no room, and returns how many did.
pub async fn fill(kernel: &Visitors) -> u64 {
    let mut count = 0;
    let count_up = |reply: Result<_, _>| match reply {
        Ok(_) => count += 1,
        Err(error) => assert_eq!(error, AskError::NoRoom),
    };
    let error = kernel.ask_all((0..).map(|key| (key, Visit::of(1))), count_up).await.unwrap_err();
    assert!(error.to_string().contains("raise `RuntimeBuilder::memory_budget`"), "{error}");
    count
}

async fn past_the_budget_a_new_key_gets_a_clear_error(target: Target) -> Outcome {
    const BUDGET: u64 = 256 << 10;
    let runtime = target.builder().memory_budget(BUDGET).build()?;
    // The second kernel can only grow if the first has given its memory back.
    for _ in 0..2 {
        let kernel = visitors(&runtime, LaunchOptions::default().workers(1).mailbox(64)).await;
        let count = fill(&kernel).await;
        assert!((BUDGET / 100..BUDGET / 40).contains(&count), "{count}");
        let mut letters = runtime.dead_letters(1 << 16);
        assert_eq!(kernel.key(u64::MAX).ask(Visit::of(1)).await, Err(AskError::NoRoom));
        let mut letters =
            std::iter::repeat_with(|| warpring::block_on(letters.next()).unwrap().unwrap());
        assert_eq!(
            letters.find(|letter| letter.key() == Some(u64::MAX)).unwrap().reason(),
            DeadReason::NoRoom
        );
        kernel.key(u64::MAX).stop().await?;
        kernel.key(0).stop().await?;
        assert_eq!(kernel.key(u64::MAX).ask(Visit::of(3)).await?, 3);
        assert_eq!(totals(&kernel).await.len() as u64, count);
        kernel.terminate().await?;
    }
    Ok(())
}

async fn stopped_actors_leave_their_memory_to_new_keys(target: Target) -> Outcome {
    let runtime = target.builder().memory_budget(128 << 10).build()?;
    let kernel = visitors(&runtime, LaunchOptions::default().workers(2)).await;
    let (count, stop) = (u64::from(target.size(100_000, 4000)), Visit::of(0).then(Visit::STOP, 0));
    // At most 300 keys are alive at once, and each is looked up while others come and go around it.
    let visits =
        (300..count).flat_map(|n| [(n, Visit::of(1)), (n - 150, Visit::of(1)), (n - 300, stop)]);
    kernel.tell_all(visits).await?;
    lossless(&runtime).await;
    let expected = (count - 300..count).map(|n| (n, if n < count - 150 { 2 } else { 1 }));
    assert_eq!(totals(&kernel).await, expected.collect());
    Ok(())
}

async fn idle_actors_expire_and_busy_ones_stay(target: Target) -> Outcome {
    const IDLE: Duration = Duration::from_millis(100);
    let (runtime, count) = (target.runtime(), u64::from(target.size(30_000, 1000)));
    for (name, options) in [
        ("default", LaunchOptions::default()),
        ("bounded", LaunchOptions::default().mailbox(1 << 15)),
    ] {
        let options = options.workers(2).expire_after(IDLE, Leave);
        let kernel = runtime.launch_keyed::<Visitor, u64>(name, options).await?;
        let (mut events, mut left, mut visits) = (kernel.events(), BTreeMap::<u64, u64>::new(), 0);
        kernel.tell_all((1..=count).map(|key| (key, Visit::of(key as u32)))).await?;
        // Key 0 is kept busy, so it may only expire as often as the machine stalls.
        let (mut last_sent, mut stalls, mut expiries) = (Instant::now(), 0, 0);
        while left.range(1..).count() < count as usize {
            let sent = std::mem::replace(&mut last_sent, Instant::now());
            kernel.key(0).ask(Visit::of(1)).await?;
            (visits, stalls) = (visits + 1, stalls + u32::from(sent.elapsed() > IDLE / 2));
            while let Some(Left { key, total }) = events.try_next() {
                expiries += u32::from(key == 0);
                *left.entry(key).or_default() += total;
            }
        }
        assert!(expiries <= stalls + u32::from(last_sent.elapsed() > IDLE / 2));
        while left.get(&0) != Some(&visits) {
            let Left { key, total } = events.next().await.unwrap();
            *left.entry(key).or_default() += total;
        }
        assert_eq!(left, (1..=count).map(|key| (key, key)).chain([(0, visits)]).collect());
        assert!(kernel.states().await?.is_empty());
    }
    // With an idle time that cannot pass, nothing goes.
    let kept =
        visitors(&runtime, LaunchOptions::default().expire_after(Duration::MAX, Leave)).await;
    kept.key(1).ask(Visit::of(1)).await?;
    kept.deactivate().await.and(kept.activate().await)?;
    lossless(&runtime).await;
    assert_eq!(totals(&kept).await.len(), 1);
    Ok(())
}

async fn actors_messages_timers_and_addresses_survive_a_checkpoint(target: Target) -> Outcome {
    let count = u64::from(target.size(20_000, 600));
    let fill = async |runtime: &Runtime| {
        let kernel = visitors(runtime, LaunchOptions::default()).await;
        kernel.tell_all((0..count).map(|key| (key, Visit::of(1).then(Visit::NOTE, 0)))).await?;
        kernel.key(5).stop().await?;
        kernel.key(6).ask(Visit::of(0)).await?;
        let friend =
            kernel.states().await?.into_iter().find(|(key, _)| *key == 7).unwrap().1.friend;
        kernel.key(8).ask(Visit::of(50).then(Visit::REMIND, 1_000_000)).await?;
        kernel.deactivate().await?;
        // By key, by address and by key again, which must stay in that order.
        kernel.tell_all([(7, Visit::of(2)), (count, Visit::of(9))]).await?;
        kernel.actor_at(friend)?.tell(Visit::of(3)).await?;
        kernel.key(7).tell(Visit::of(4)).await?;
        kernel.detach();
        Ok(())
    };
    let check = async |runtime: &Runtime, (): &()| {
        let kernel = runtime.keyed_kernel::<Visitor, u64>("visitors")?;
        kernel.activate().await?;
        let to_friend = Visit::of(10).then(Visit::SEND_TO_FRIEND, 0);
        kernel.tell_all((100..count).map(|key| (key, to_friend))).await?;
        while kernel.key(8).ask(Visit::of(0)).await? != 101 {}
        lossless(runtime).await;
        let mut expected: BTreeMap<_, _> =
            (0..count).map(|key| (key, if key < 100 { 1 } else { 21 })).collect();
        expected.extend([(7, 10), (8, 101), (count, 9)]);
        expected.remove(&5);
        assert_eq!(totals(&kernel).await, expected);
        let seven = kernel.states().await?.into_iter().find(|(key, _)| *key == 7).unwrap().1;
        assert_eq!(seven.trail, ((31 + 2) * 31 + 3) * 31 + 4);
        Ok(())
    };
    there_and_back(target, fill, check).await
}

async fn expiry_survives_a_checkpoint(target: Target) -> Outcome {
    let fill = async |runtime: &Runtime| {
        let options =
            LaunchOptions::default().expire_after(Duration::from_millis(20), Leave).inactive();
        let states = (0..100).map(|key| (key, Visitor { total: key, ..Visitor::default() }));
        runtime.launch_keyed_from::<_, u64>("visitors", states, options).await?.detach();
        Ok(())
    };
    let check = async |runtime: &Runtime, (): &()| {
        let kernel = runtime.keyed_kernel::<Visitor, u64>("visitors")?;
        assert_eq!(totals(&kernel).await, (0..100).map(|key| (key, key)).collect());
        kernel.activate().await?;
        let (mut events, mut left) = (kernel.events(), BTreeMap::new());
        eventually(|| {
            left.extend(events.try_next().map(|Left { key, total }| (key, total)));
            left.len() == 100
        });
        assert_eq!(
            (left, kernel.states().await?),
            ((0..100).map(|key| (key, key)).collect(), vec![])
        );
        Ok(())
    };
    there_and_back(target, fill, check).await
}

async fn the_checked_tier_replays_keyed_handlers(target: Target) -> Outcome {
    let runtime = target.runtime();
    let options = LaunchOptions::default().tier(Tier::Checked).workers(2);
    let kernel = visitors(&runtime, options.expire_after(Duration::from_millis(20), Leave)).await;
    let actions = [Visit::KEY, Visit::SEND, Visit::FORWARD, Visit::STOP].into_iter().cycle();
    let visits = (0..400).zip(actions).map(|(n, action)| (n % 50, Visit::of(1).then(action, n)));
    kernel.ask_all(visits, |reply| _ = reply.unwrap()).await?;
    while !kernel.states().await?.is_empty() {}
    lossless(&runtime).await;
    let found = kernel.verification().unwrap();
    assert!(found.replayed > 600 && found.first_mismatch.is_none(), "{found:?}");
    Ok(())
}

async fn an_address_from_before_a_restore_reaches_no_other_key(target: Target) -> Outcome {
    let fill = async |runtime: &Runtime| {
        let kernel = visitors(runtime, LaunchOptions::default()).await;
        kernel.tell_all((0..300).map(|key| (key, Visit::of(1).then(Visit::NOTE, 0)))).await?;
        kernel.detach();
        Ok(kernel.states().await?)
    };
    let check = async |runtime: &Runtime, before: &Vec<(u64, Visitor)>| {
        let kernel = runtime.keyed_kernel::<Visitor, u64>("visitors")?;
        kernel.tell_all((300..600).map(|key| (key, Visit::of(1)))).await?;
        let visits = before.iter().map(|(_, visitor)| (visitor.friend, Visit::of(1)));
        Ok(kernel.ask_all_at(visits, |reply| assert_eq!(reply, Err(AskError::Stopped))).await?)
    };
    there_and_back(target, fill, check).await
}

async fn an_actor_with_unread_messages_does_not_expire(target: Target) -> Outcome {
    const IDLE: Duration = Duration::from_millis(400);
    let (runtime, began) = (target.runtime(), Instant::now());
    let options = LaunchOptions::default().workers(1).expire_after(IDLE, Leave).inactive();
    let states = (0..500).map(|key| (key, Visitor { total: 1, ..Visitor::default() }));
    let kernel = runtime.launch_keyed_from::<_, u64>("visitors", states, options).await?;
    kernel.tell_all((0..500).map(|key| (key, Visit::of(1)))).await?;
    let were_in_time = began.elapsed() < IDLE;
    std::thread::sleep(IDLE);
    kernel.activate().await?;
    let mut events = kernel.events();
    for _ in 0..500 {
        assert!(events.next().await.unwrap().total == 2 || !were_in_time);
    }
    Ok(())
}

async fn stopping_an_absent_key_creates_nothing(target: Target) -> Outcome {
    let runtime = target.builder().memory_budget(16 << 10).build()?;
    let options = LaunchOptions::default().workers(1).tier(Tier::Checked);
    let kernel = visitors(&runtime, options).await;
    let count = fill(&kernel).await;
    kernel.key(u64::MAX).stop().await?;
    // The second `stop` must not take the slot that the first has freed from its key.
    kernel.key(0).stop().await.and(kernel.key(u64::MAX).stop().await)?;
    quiet(&runtime).await;
    assert_eq!(totals(&kernel).await.len() as u64, count - 1);
    assert_eq!(kernel.verification().unwrap().first_mismatch.map(|found| found.what), None);
    Ok(())
}

async fn a_kernel_that_was_refused_grows_once_there_is_room(target: Target) -> Outcome {
    let runtime = target.builder().memory_budget(256 << 10).build()?;
    let options = || LaunchOptions::default().workers(1);
    let first = visitors(&runtime, options()).await;
    let second = runtime.launch_keyed::<Visitor, u64>("second", options()).await?;
    let grown = runtime
        .launch_actors::<Visitor>("grown", 1, LaunchOptions::default().workers(1).grow())
        .await?;
    let _faults = runtime.faults(1);
    fill(&first).await;
    fill(&second).await;
    let (root, spawn) = (grown.actor(0)?, Visit::of(0).then(Visit::SPAWN, 1));
    while root.ask(spawn).await.is_ok() {}
    first.terminate().await?;
    while second.key(u64::MAX).ask(Visit::of(1)).await.is_err() {}
    // A refused spawn asks for more slots, which the next one gets.
    while root.ask(spawn).await.is_err() {}
    Ok(())
}

async fn first_keys_beyond_the_budget_leave_the_queues_their_share(target: Target) -> Outcome {
    let runtime = target.builder().memory_budget(2 << 20).build()?;
    let states = (0..100_000).map(|key| (key, Visitor::default()));
    let options = || LaunchOptions::default().workers(1);
    let kernel = runtime.launch_keyed_from::<_, u64>("visitors", states, options()).await?;
    let hosts =
        runtime.launch_actors::<Visitor>("hosts", 1, LaunchOptions::default().workers(1)).await?;
    let guests = hosts.shared_buffer(&[7]).await?;
    hosts.actor(0)?.ask(Invite { guests, to: kernel.keyed_address(), count: 1, action: 0 }).await?;
    Ok(())
}

async fn misuse_gets_a_clear_error(target: Target) -> Outcome {
    fn options<K>() -> LaunchOptions<Visitor, K> {
        LaunchOptions::default()
    }
    let runtime = target.runtime();
    let says = |error: Option<Error>, words: &str| {
        assert!(error.unwrap().to_string().contains(words), "{words}")
    };
    let at_once = options().expire_after(Duration::ZERO, Leave);
    says(runtime.launch_keyed::<_, u8>("a", at_once).await.err(), "a millisecond");
    says(runtime.launch_keyed::<_, ()>("a", options()).await.err(), "1 to 128 bytes");
    says(runtime.launch_keyed::<_, [u8; 129]>("a", options()).await.err(), "1 to 128 bytes");
    let twins = [1u8, 2, 1].map(|key| (key, Visitor::default()));
    says(runtime.launch_keyed_from("a", twins, options()).await.err(), "same key");

    let (kernel, _indexed) =
        (visitors(&runtime, options()).await, runtime.launch_actors("b", 1, options()).await?);
    says(runtime.keyed_kernel::<Visitor, i64>("visitors").err(), "has `u64` keys, not `i64`");
    says(runtime.keyed_kernel::<Visitor, u64>("b").err(), "has no keys");
    says(runtime.kernel::<Visitor>("visitors").err(), "`Runtime::keyed_kernel`");

    // An odd generation marks a message by key, so no address may have one.
    kernel.key(1).ask(Visit::of(0).then(Visit::NOTE, 0)).await?;
    let [number, index, _, _]: [u32; 4] = zerocopy::transmute!(kernel.states().await?[0].1.friend);
    let friend: Addr<Visitor> = zerocopy::transmute!([number, index, 1, 0]);
    assert_eq!(kernel.actor_at(friend).err(), Some(Error::NoSuchActor));
    let forger =
        runtime.launch_from("c", [Visitor { friend, ..Visitor::default() }], options()).await?;
    forger.actor(0)?.ask(Visit::of(1).then(Visit::SEND_TO_FRIEND, 0)).await?;
    quiet(&runtime).await;
    assert_eq!((forger.stats().undeliverable, totals(&kernel).await), (1, [(1, 0)].into()));
    Ok(())
}

async fn a_key_costs_at_most_32_bytes_more_than_itself_and_its_state(target: Target) -> Outcome {
    let (runtime, count) = (target.runtime(), 2_000_000);
    let resident = || crate::resources::status_kib("VmRSS:") as usize * 1024;
    let kernel = visitors(&runtime, LaunchOptions::default()).await;
    kernel.tell_all((0..20_000).map(|_| (0, Visit::of(1)))).await?;
    lossless(&runtime).await;
    let (before, mut random) = (resident(), fastrand::Rng::with_seed(1));
    kernel.tell_all((0..count).map(|_| (random.u64(..), Visit::of(1)))).await?;
    lossless(&runtime).await;
    let each = (resident() - before) / count;
    assert!(each <= size_of::<(u64, Visitor)>() + 32, "{each} bytes for each key");
    Ok(())
}

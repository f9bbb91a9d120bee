//! Keyed kernels that are cut into partitions, over several runtimes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warpring::protocol::{Changes, Partition, Run, partition_of};
use warpring::{
    Addr, AskError, Error, Fault, Kernels, KeyedAddr, LaunchOptions, Migrations, RuntimeGroup,
};
use warpring_core::Data;
use warpring_core::raw::{Keys, RawAddr, canonical_bytes};
use warpring_suite_actors::{Leave, Left, Visit, Visitor};

use crate::driver;
use crate::harness::{Outcome, Target, cases, run_again};

cases!(CASES on ALL:
    handlers_send_and_forward_by_key_across_runtimes,
    what_cannot_cross_is_a_dead_letter_or_is_refused,
    a_wave_gives_just_the_states_that_it_changed,
    a_panic_poisons_its_key,
    equal_floats_are_one_key_in_one_partition,
    stored_keys_that_are_not_canonical_are_kept,
);
cases!(DEVICES on SIM: a_lost_device_fails_its_partition_alone);

fn kernels() -> Kernels {
    Kernels::new().keyed::<Visitor, u64>("visitors", LaunchOptions::default().workers(2))
}

async fn handlers_send_and_forward_by_key_across_runtimes(target: Target) -> Outcome {
    let runtimes = [target.runtime(), Target::Cpu.runtime(), Target::Cpu.runtime()];
    let group = RuntimeGroup::start(runtimes, kernels()).await?;
    let visitors = group.keyed_kernel::<Visitor, u64>("visitors")?;
    assert_eq!(visitors.keyed_address(), KeyedAddr::partitioned("visitors"));
    let (keys, mut model) = (target.size(1000, 20).into(), BTreeMap::<u64, Visitor>::new());
    // Each key of the second half hears from one of the first, so the order is known.
    let visits = (0..target.size(200_000, 200)).map(|amount| {
        let key = u64::from(amount) % keys;
        [key, keys + key]
            .into_iter()
            .for_each(|key| model.entry(key).or_default().add(amount.into()));
        (key, Visit::of(amount).then(Visit::SEND, keys + key))
    });
    visitors.tell_all(visits).await?;
    group.quiescence_without_loss(Duration::MAX).await?;
    assert!(BTreeMap::from_iter(group.states::<Visitor, u64>("visitors").await?) == model);

    let (asks, mut totals) =
        ((0..keys).map(|key| (key, Visit::of(0).then(Visit::FORWARD, keys + key))), Vec::new());
    visitors.ask_all(asks, |total| totals.push(total.unwrap())).await?;
    assert!(totals.into_iter().eq(model.range(keys..).map(|(_, state)| state.total)));
    assert_eq!(visitors.key(3).ask(Visit::of(0).then(Visit::KEY, 0)).await?, 3);
    assert_eq!(
        visitors.key(3).ask(Visit::of(0).then(Visit::FAULT, 0)).await,
        Err(AskError::Fault(Fault::new(7)))
    );
    visitors.key(3).tell(Leave).await?;
    let mut events = visitors.events();
    assert_eq!(events.next().await, Some(Ok(Left { key: 3, total: model[&3].total })));
    visitors.key(3).stop().await?;
    assert_eq!(visitors.key(3).ask(Visit::of(1)).await?, 1);
    group.shutdown().await?;
    assert_eq!(visitors.key(3).tell(Leave).await, Err(Error::Stopped));
    assert_eq!(events.next().await, None);
    Ok(())
}

async fn what_cannot_cross_is_a_dead_letter_or_is_refused(target: Target) -> Outcome {
    let group = RuntimeGroup::start([target.runtime()], kernels()).await?;
    let visitors = group.keyed_kernel::<Visitor, u64>("visitors")?;
    let actions = [Visit::NOTE, Visit::SEND_TO_FRIEND, Visit::REMIND];
    visitors.tell_all(actions.map(|action| (1, Visit::of(1).then(action, 0)))).await?;
    let error = group.quiescence_without_loss(Duration::MAX).await.unwrap_err().to_string();
    assert!(error.starts_with("2 messages") && error.contains("send by key"), "{error}");
    assert!(
        group.keyed_kernel::<Visitor, u32>("visitors").unwrap_err().to_string().contains("`u32`")
    );

    // This is the partition's own number in its runtime.
    let forged = Visitor { friend: Addr::from_raw(RawAddr::new(1, 0, 0)), ..Visitor::default() };
    let options = LaunchOptions::default().workers(1).initial(forged);
    let group = RuntimeGroup::start(
        [target.runtime()],
        Kernels::new().keyed::<Visitor, u64>("visitors", options),
    )
    .await?;
    group
        .keyed_kernel::<Visitor, u64>("visitors")?
        .key(1)
        .tell(Visit::of(1).then(Visit::SEND_TO_FRIEND, 0))
        .await?;
    let error = group.quiescence_without_loss(Duration::MAX).await.unwrap_err().to_string();
    assert!(error.contains("send by key"), "{error}");

    let expiring = LaunchOptions::default().expire_after(Duration::from_secs(1), Leave);
    for (kernels, words) in [
        (Kernels::new(), "at least one kernel"),
        (kernels().keyed::<Visitor, u8>("visitors", LaunchOptions::default()), "same name"),
        (Kernels::new().keyed::<Visitor, u8>("visitors", expiring), "expire"),
    ] {
        let error =
            RuntimeGroup::start([Target::Cpu.runtime()], kernels).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    Ok(())
}

/// A cluster commits these.
async fn a_wave_gives_just_the_states_that_it_changed(target: Target) -> Outcome {
    let (runtime, kernels, migrations) = (target.runtime(), Arc::new(kernels()), Migrations::new());
    let partition =
        Partition::launch((&runtime, 1), &kernels, (0, 1), (Vec::new(), &migrations)).await?;
    let wave = async |visits: Vec<(u64, Visit)>| {
        let (kernel, message) = (Keys::partitioned_kernel("visitors"), Visit::LAYOUT.fingerprint);
        let mut run = Run { kernel, message, ..Run::default() };
        for (key, mut visit) in visits {
            run.keys.extend(key.to_le_bytes());
            run.messages.extend(canonical_bytes(&mut visit));
        }
        let runs = kernels.check(vec![run], (0, 1), &migrations).unwrap();
        partition.run(&runs, true).await.unwrap().changes
    };
    let first = wave(Vec::from_iter((0..100).map(|key| (key % 50, Visit::of(0))))).await;
    let stop = Visit::of(0).then(Visit::STOP, 0);
    let second = wave(vec![(1, Visit::of(0)), (2, Visit::of(5)), (3, stop), (99, stop)]).await;
    let [changes] = &second[..] else { panic!("{second:?}") };
    assert_eq!([&changes.keys[..], &changes.stopped], [2u64, 3].map(u64::to_le_bytes));
    assert_eq!(
        changes.states,
        canonical_bytes(&mut Visitor { total: 5, trail: 5, ..Visitor::default() })
    );

    partition.end().await?;
    let again =
        Partition::launch((&runtime, 1), &kernels, (0, 1), ([first, second].concat(), &migrations))
            .await?;
    let states = again.states().await?.remove(0);
    assert_eq!(
        (states.keys.len(), states.states.iter().map(|&byte| u32::from(byte)).sum()),
        (8 * 49, 10)
    );
    Ok(())
}

async fn a_panic_poisons_its_key(target: Target) -> Outcome {
    let group = RuntimeGroup::start([target.runtime(), Target::Cpu.runtime()], kernels()).await?;
    let visitors = group.keyed_kernel::<Visitor, u64>("visitors")?;
    for visitor in (0..4).map(|key| visitors.key(key)) {
        visitor.ask(Visit::of(5000)).await?;
        assert_eq!(visitor.ask(Visit::of(0).then(Visit::PANIC, 0)).await, Err(AskError::Panicked));
        assert_eq!(visitor.ask(Visit::of(1)).await, Err(AskError::Poisoned));
        visitor.tell(Visit::of(1)).await?;
        let error = group.quiescence_without_loss(Duration::MAX).await.unwrap_err().to_string();
        assert!(error.starts_with("1 messages") && error.contains("poisoned"), "{error}");
        visitor.clear_poison().await?;
        assert_eq!(visitor.ask(Visit::of(1)).await?, 5001);
    }
    Ok(())
}

fn float_kernels() -> Kernels {
    Kernels::new().keyed::<Visitor, f64>("visitors", LaunchOptions::default().workers(1))
}

async fn equal_floats_are_one_key_in_one_partition(target: Target) -> Outcome {
    let runtimes = [target.runtime(), Target::Cpu.runtime(), Target::Cpu.runtime()];
    let group = RuntimeGroup::start(runtimes, float_kernels()).await?;
    let keys = [0.0, -0.0, f64::NAN, -f64::NAN, f64::from_bits(u64::MAX)];
    let (visitors, mut totals) = (group.keyed_kernel::<Visitor, f64>("visitors")?, Vec::new());
    visitors.ask_all(keys.map(|key| (key, Visit::of(1))), |it| totals.push(it.unwrap())).await?;
    assert_eq!(totals, [1, 2, 1, 2, 3]);
    Ok(())
}

/// Version 1 of a cluster's format has such keys.
async fn stored_keys_that_are_not_canonical_are_kept(target: Target) -> Outcome {
    let [odd, canonical] = [-0.0f64, 0.0].map(f64::to_le_bytes);
    let (place, home) = ((partition_of(&odd, 64), 64), partition_of(&canonical, 64));
    assert_ne!(place.0, home);
    let stored = Changes {
        kernel: Keys::partitioned_kernel("visitors"),
        state: Visitor::LAYOUT.fingerprint,
        keys: odd.into(),
        states: canonical_bytes(&mut Visitor { total: 9, ..Visitor::default() }).into(),
        ..Changes::default()
    };
    let (runtime, kernels, none) = (target.runtime(), Arc::new(float_kernels()), Migrations::new());
    let partition =
        Partition::launch((&runtime, 1), &kernels, place, (vec![stored.clone()], &none)).await?;
    assert_eq!(partition.parked()[0].keys, [odd]);
    assert_eq!(partition.states().await?[0].states, stored.states);

    let run = Run {
        kernel: stored.kernel,
        message: Visit::LAYOUT.fingerprint,
        keys: odd.into(),
        messages: canonical_bytes(&mut Visit::of(1)).into(),
        ..Run::default()
    };
    let output = partition.run(&kernels.check(vec![run.clone()], place, &none)?, true).await?;
    let [passed_on] = &output.sends[&home][..] else { panic!("{output:?}") };
    assert_eq!((&passed_on.keys[..], &passed_on.messages), (&canonical[..], &run.messages));
    Ok(())
}

async fn a_lost_device_fails_its_partition_alone(target: Target) -> Outcome {
    if run_again(&[("WARPRING_SIM_DEVICES", "3")]).is_some() {
        return Ok(());
    }
    let gpus = Vec::from_iter(warpring::devices().into_iter().filter_map(|device| device.ordinal));
    assert_eq!(gpus, [0, 1, 2]);
    let runtimes = gpus.into_iter().map(|gpu| target.builder().device(gpu).build().unwrap());
    let group = RuntimeGroup::start(runtimes, kernels()).await?;
    let visitors = group.keyed_kernel::<Visitor, u64>("visitors")?;
    let key_on =
        |device| (0u64..).find(|key| partition_of(&key.to_le_bytes(), 3) == device).unwrap();
    let forward = async |from, to| {
        visitors.key(key_on(from)).ask(Visit::of(1).then(Visit::FORWARD, key_on(to))).await
    };
    assert_eq!([forward(0, 1).await?, forward(1, 2).await?, forward(2, 0).await?], [1, 1, 2]);

    // This thread has no context, so the fault is the first device's.
    driver::inject("device-lost");
    assert_eq!([forward(1, 0).await, forward(0, 1).await], [Err(AskError::DeviceLost); 2]);
    assert!(matches!(visitors.key(key_on(0)).tell(Leave).await, Err(Error::DeviceLost(_))));
    assert_eq!(forward(1, 2).await?, 3);
    assert!(matches!(
        group.quiescence_without_loss(Duration::MAX).await,
        Err(Error::DeadLetters { .. })
    ));
    assert!(matches!(group.shutdown().await, Err(Error::DeviceLost(_))));
    Ok(())
}

//! Team handlers and buffers.

use std::future::poll_fn;
use std::pin::pin;

use warpring::{AskError, Buffer, Error, FaultEvent, LaunchOptions, Policy, Runtime, Supervision};
use warpring_core::{Accepts, BufferError, Handler};
use warpring_suite_actors::{Crew, Fold, Loner, SCALE_LINE, Scale};
use zerocopy::transmute;

use crate::checkpoints::{restore, save};
use crate::harness::{Outcome, Target, cases, eventually, quiet, start, totals};

cases!(CASES on ALL:
    a_team_of_any_width_gives_the_same_bits,
    buffers_are_checked_for_owner_kernel_type_and_age,
    a_panic_in_any_lane_of_a_team_is_supervised,
    long_work_goes_in_steps_and_survives_a_checkpoint,
    many_buffers_come_and_go,
    a_bulk_asker_sleeps_through_the_steps_of_long_work,
);

/// The order that `Team::reduce` documents.
fn sum(values: &[f32]) -> f32 {
    values.chunks(4096).fold(0.0, |total, block| {
        let column =
            |first| block.iter().skip(first).step_by(32).fold(0.0, |sum, value| sum + value);
        let mut columns: Vec<f32> = (0..32).map(column).collect();
        while columns.len() > 1 {
            let half = columns.len() / 2;
            columns = (0..half).map(|index| columns[index] + columns[index + half]).collect();
        }
        total + columns[0]
    })
}

async fn scales<A: Accepts<Scale> + Handler<Scale, Reply = f32>>(runtime: &Runtime) -> Outcome {
    let crews = runtime.launch_actors::<A>("crews", 1, LaunchOptions::default()).await?;
    let (crew, mut random) = (crews.actor(0)?, fastrand::Rng::with_seed(1));
    for length in [0, 1, 31, 32, 33, 4095, 4096, 9000] {
        let values: Vec<_> = (0..length).map(|_| (random.f32() - 0.5) * 1e6).collect();
        let (input, out) = (
            crews.shared_buffer(&values).await?,
            crew.owned_buffer(&vec![f32::NAN; length]).await?,
        );
        let total = crew.ask(Scale { input, out, factor: 0.3 }).await?;
        let expected: Vec<_> =
            (0..length).map(|index| 0.3 * values[index] + index as f32).collect();
        assert_eq!(
            (total.to_bits(), crews.read_buffer(out).await?),
            (sum(&expected).to_bits(), expected)
        );
    }
    Ok(())
}

async fn a_team_of_any_width_gives_the_same_bits(target: Target) -> Outcome {
    for avx2 in [false, true] {
        let runtime = target.builder().avx2(avx2).build()?;
        scales::<Crew>(&runtime).await?;
        scales::<Loner>(&runtime).await?;
    }
    Ok(())
}

async fn buffers_are_checked_for_owner_kernel_type_and_age(target: Target) -> Outcome {
    let runtime = target.runtime();
    let crews = runtime
        .launch_actors::<Crew>("crews", 2, LaunchOptions::default().room_to_spawn(0))
        .await?;
    let others = runtime.launch_actors::<Crew>("others", 1, LaunchOptions::default()).await?;
    let (crew, ones) = (crews.actor(0)?, [1f32; 4]);
    let (shared, own) = (crews.shared_buffer(&ones).await?, crew.owned_buffer(&ones).await?);
    let (neighbours, foreign) =
        (crews.actor(1)?.owned_buffer(&ones).await?, others.shared_buffer(&ones).await?);
    let retyped: Buffer<f32> = transmute!(crews.shared_buffer(&[1u32; 4]).await?);
    let freed = crews.shared_buffer(&ones).await?;
    crews.free_buffer(freed).await?;
    assert_ne!(crews.shared_buffer(&ones).await?, freed);
    let [kernel, ..]: [u32; 4] = transmute!(own);

    for (input, out, error) in [
        (shared, shared, BufferError::Shared),
        (own, own, BufferError::InUse),
        (neighbours, own, BufferError::NotOwner),
        (shared, neighbours, BufferError::NotOwner),
        (foreign, own, BufferError::Unknown),
        (retyped, own, BufferError::Unknown),
        (freed, own, BufferError::Unknown),
        (Buffer::default(), own, BufferError::Unknown),
        (transmute!([kernel, u32::MAX, 0, 0]), own, BufferError::Unknown),
    ] {
        assert_eq!(
            crew.ask(Scale { input, out, factor: 1.0 }).await,
            Err(AskError::Fault(error.into()))
        );
        if error == BufferError::Unknown {
            assert_eq!(crews.read_buffer(input).await, Err(Error::NoSuchBuffer));
            assert_eq!(crews.free_buffer(input).await, Err(Error::NoSuchBuffer));
        }
    }
    for start in [3, usize::MAX] {
        assert!(matches!(
            crews.write_buffer(shared, start, &[5.0; 2]).await,
            Err(Error::Invalid(_))
        ));
    }
    crews.write_buffer(shared, 2, &[5.0; 2]).await?;
    let scale = Scale { input: shared, out: own, factor: 1.0 };
    assert_eq!(crew.ask(scale).await?, 18.0);

    crew.stop().await?;
    let heir = crews.spawn(Crew::default()).await?;
    assert_eq!(heir.ask(scale).await, Err(AskError::Fault(BufferError::NotOwner.into())));
    crews.drain().await?;
    assert_eq!(crews.read_buffer(own).await, Err(Error::Stopped));
    assert_eq!(crews.shared_buffer(&ones).await, Err(Error::Stopped));
    Ok(())
}

async fn a_panic_in_any_lane_of_a_team_is_supervised(target: Target) -> Outcome {
    let runtime = target.runtime();
    let options =
        LaunchOptions::default().supervision(Supervision::default().on_panic(Policy::Restart));
    let crews = runtime.launch_actors::<Crew>("crews", 1, options).await?;
    let (crew, mut faults) = (crews.actor(0)?, runtime.faults(1));
    let (input, fits) =
        (crews.shared_buffer(&[1.0; 40]).await?, crew.owned_buffer(&[0.0; 2]).await?);
    for (short, long) in (32..64).map(|length| (length, length + 1)).chain([(0, 32), (5, 100)]) {
        let (short, out) = (
            crews.shared_buffer(&vec![1.0; short]).await?,
            crew.owned_buffer(&vec![0.0; long]).await?,
        );
        assert_eq!(
            crew.ask(Scale { input: short, out, factor: 1.0 }).await,
            Err(AskError::Panicked)
        );
        let event = faults.next().await.unwrap()?;
        assert!(
            matches!(&event, FaultEvent::Panicked { location: Some(at), .. } if at.line == SCALE_LINE),
            "{event}"
        );
        assert_eq!(crew.ask(Scale { input, out: fits, factor: 1.0 }).await?, 3.0);
    }
    Ok(())
}

async fn long_work_goes_in_steps_and_survives_a_checkpoint(target: Target) -> Outcome {
    const ROUNDS: u32 = 300;
    let (runtime, counters) =
        target.counters(1, LaunchOptions::default().mailbox(10).inactive()).await;
    let crews = runtime
        .launch_actors::<Crew>("crews", 1, LaunchOptions::default().feeds(&counters))
        .await?;
    let (crew, initial) = (crews.actor(0)?, Vec::from_iter(0..201));
    crews.free_buffer(crews.shared_buffer(&[0u8]).await?).await?;
    let (values, shared) =
        (crew.owned_buffer(&initial).await?, crews.shared_buffer(&[7u8; 3]).await?);
    let asking =
        start(crew.ask(Fold { values, counter: counters.address(0), rounds: ROUNDS })).await;
    // The paused counter holds the work up, after the round that finds it full.
    eventually(|| crews.stats().handled == 11);
    assert_eq!(crews.read_buffer(values).await?[0], 11);
    let checkpoint = save(&runtime).await;
    counters.activate().await?;
    // Reading in a loop must leave the work its turn.
    while crews.read_buffer(values).await?[0] < 50 {}
    assert_eq!(asking.await?, u64::from(ROUNDS));

    let mut expected = initial;
    for round in 1..=ROUNDS {
        expected[0] = round;
        (0..100).for_each(|index| expected[100 + index] += expected[index]);
    }
    assert_eq!(crews.read_buffer(values).await?, expected);
    for target in [Target::Cpu, target] {
        let restored = restore(target, checkpoint.clone()).await;
        let (crews, counters) = (restored.kernel::<Crew>("crews")?, restored.kernel("counters")?);
        counters.activate().await?;
        quiet(&restored).await;
        assert_eq!(
            (&crews.read_buffer(values).await?, totals(&counters).await),
            (&expected, vec![ROUNDS.into()])
        );
        assert_ne!(crews.shared_buffer(&[0u8]).await?, shared);
        assert_eq!(crews.read_buffer(shared).await?, [7; 3]);
    }
    Ok(())
}

/// More than the first table holds.
async fn many_buffers_come_and_go(target: Target) -> Outcome {
    let runtime = target.runtime();
    let crews = runtime.launch_actors::<Crew>("crews", 150, LaunchOptions::default()).await?;
    let mut asks = Vec::new();
    for index in 0..150 {
        let input = crews.shared_buffer(&[index as f32]).await?;
        asks.push((
            index,
            Scale { input, out: crews.actor(index)?.owned_buffer(&[0.0]).await?, factor: 2.0 },
        ));
        if index % 3 == 0 {
            crews.free_buffer(input).await?;
        }
    }
    let mut replies = Vec::new();
    crews.ask_all(asks, |reply| replies.push(reply.ok())).await?;
    assert_eq!(
        replies,
        Vec::from_iter((0..150).map(|index| (index % 3 != 0).then_some(2.0 * index as f32)))
    );
    Ok(())
}

async fn a_bulk_asker_sleeps_through_the_steps_of_long_work(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let options = LaunchOptions::default().feeds(&counters);
    let crews = runtime.launch_actors::<Crew>("crews", 1, options).await?;
    let values = crews.actor(0)?.owned_buffer(&[0; 5000]).await?;
    let fold = Fold { values, counter: counters.address(0), rounds: 200 };
    let (mut replies, mut polls) = (Vec::new(), 0);
    {
        let mut asking = pin!(crews.ask_all([(0, fold)], |reply| replies.push(reply)));
        poll_fn(|context| {
            polls += 1;
            asking.as_mut().poll(context)
        })
        .await?;
    }
    assert!(replies == [Ok(200)] && polls <= 3, "{replies:?} after {polls} polls");
    Ok(())
}

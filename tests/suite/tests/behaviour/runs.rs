//! How the host starts, watches, holds and ends a run, and what goes on beside it.

use std::time::Duration;

use futures_lite::{StreamExt, future};
use warpring::{Error, LaunchOptions, Policy, RoundOptions, Supervision};
use warpring_suite_actors::rounds::{Creature, Habits, Poke};
use warpring_suite_actors::{Add, Counter, Get};

use crate::harness::{Outcome, Target, cases, eventually, start};
use crate::rounds::{LIVELY, builder, creatures, first_creatures, living, runtime, save};

cases!(CASES on ALL:
    a_run_stops_when_all_sleep_or_a_total_says_so,
    only_a_run_starts_rounds,
    questions_do_not_keep_a_sleeping_run_from_its_end,
    a_held_kernel_answers_a_pause,
    a_slow_reader_holds_the_rounds_back_and_misses_none,
    a_run_is_paused_resumed_and_cancelled,
    actors_answer_while_a_run_goes_on,
    a_checkpoint_of_a_running_kernel_is_between_two_rounds,
    a_run_survives_the_shortest_lease,
    ending_a_kernel_ends_its_run,
    misuse_gets_a_clear_error,
);

async fn a_run_stops_when_all_sleep_or_a_total_says_so(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = creatures(&runtime, 100, Habits { sleeps: 30, ..Habits::default() }).await;
    assert_eq!(kernel.run(0).await?.rounds, 0);
    let last = kernel.run(u64::MAX).await?;
    assert!(last.is_asleep && last.ran != 0 && !last.is_finished);
    assert_eq!(kernel.run(5).await?, last);
    kernel.actor(7)?.tell(Poke { value: 1, wakes: true, stops: false }).await?;
    assert!((1..=2).contains(&kernel.run(1).await?.ran));
    drop(kernel);

    let kernel =
        creatures(&runtime, 100, Habits { births: 2, enough: 240, ..Habits::default() }).await;
    let reports: Vec<_> = kernel.start(u64::MAX).await?.try_collect().await?;
    assert!(reports.len() > 1 && reports.iter().all(|it| it.is_finished == (it.ran >= 240)));
    assert_eq!(reports.iter().position(|it| it.is_finished), Some(reports.len() - 1));
    let second = self::runtime(Target::Cpu);
    second.restore(save(&runtime).await).await?;
    assert_eq!(second.round_kernel::<Creature>("creatures")?.last_round()?, kernel.last_round()?);
    assert_eq!(kernel.run(9).await?.rounds, reports.len() as u64 + 1);
    Ok(())
}

async fn only_a_run_starts_rounds(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = creatures(&runtime, 10, Habits { sleeps: 64, ..Habits::default() }).await;
    let last = kernel.run(u64::MAX).await?;
    let calls = kernel.actor(7)?.ask(Get).await?.calls;
    kernel.actor(7)?.tell(Poke { value: 1, wakes: true, stops: false }).await?;
    for _ in 0..20 {
        assert_eq!(kernel.actor(7)?.ask(Get).await?.calls, calls);
    }
    assert_eq!(kernel.last_round()?, last);
    assert_eq!(kernel.run(u64::MAX).await?.rounds, last.rounds + 1);
    Ok(())
}

async fn questions_do_not_keep_a_sleeping_run_from_its_end(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = creatures(&runtime, 10, Habits { sleeps: 64, ..Habits::default() }).await;
    let pester = async {
        loop {
            kernel.tell_all((0..100).map(|number| (number % 10, Get))).await?;
        }
    };
    let runs = async {
        for _ in 0..10 {
            let last = kernel.run(u64::MAX).await?;
            assert!(last.is_asleep && last.rounds == 1);
        }
        Ok(())
    };
    future::or(runs, pester).await
}

async fn a_held_kernel_answers_a_pause(target: Target) -> Outcome {
    let runtime = builder(target, 2).lease(Duration::ZERO).build()?;
    let kernel = creatures(&runtime, 10, Habits::default()).await;
    kernel.deactivate().await?;
    for _ in 0..10 {
        let run = start(kernel.run(5)).await;
        assert_eq!(kernel.cancel().await?.rounds, 0);
        assert_eq!(run.await?.rounds, 0);
    }
    Ok(())
}

async fn a_slow_reader_holds_the_rounds_back_and_misses_none(target: Target) -> Outcome {
    let runtime = runtime(target);
    let (kernel, rounds) =
        (creatures(&runtime, 1, Habits::default()).await, target.size(20_000, 200).into());
    let mut run = kernel.start(rounds).await?;
    eventually(|| kernel.last_round().unwrap().rounds == rounds.min(4096));
    assert_eq!(kernel.actor(0)?.ask(Get).await?.calls, 2 * rounds.min(4096) as u32);
    for number in 1..=rounds {
        assert_eq!(run.next().await.unwrap()?.rounds, number);
    }
    assert_eq!(run.next().await, None);
    Ok(())
}

async fn a_run_is_paused_resumed_and_cancelled(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = creatures(&runtime, 40, Habits::default()).await;
    let calls = async || u64::from(kernel.actor(39).unwrap().ask(Get).await.unwrap().calls);
    let passes = |rounds| eventually(|| kernel.last_round().unwrap().rounds > rounds);
    let mut run = start(kernel.run(u64::MAX)).await;
    for _ in 0..3 {
        let held = kernel.pause().await?.rounds;
        assert_eq!([calls().await, calls().await], [2 * held; 2]);
        assert!(future::poll_once(&mut run).await.is_none());
        kernel.resume();
        passes(held);
    }
    kernel.deactivate().await?;
    let held = kernel.states().await?;
    assert_eq!(kernel.states().await?, held);
    kernel.activate().await?;
    passes(held[0].calls as u64 / 2);
    let last = kernel.cancel().await?;
    assert_eq!((run.await?, calls().await), (last, 2 * last.rounds));

    // Dropping a run stops it, and the next begins where it did.
    let mut run = kernel.start(u64::MAX).await?;
    run.next().await.unwrap()?;
    drop(run);
    let reports: Vec<_> = kernel.start(3).await?.try_collect().await?;
    assert!(reports.len() == 3 && calls().await == 2 * reports[2].rounds);
    kernel.pause().await?;
    let (run, before) = (start(kernel.run(2)).await, calls().await);
    kernel.resume();
    assert_eq!(2 * run.await?.rounds, before + 4);
    Ok(())
}

async fn actors_answer_while_a_run_goes_on(target: Target) -> Outcome {
    for threads in [1, 3] {
        let (runtime, count) = (builder(target, threads).build()?, target.size(5000, 100));
        let kernel = creatures(&runtime, count, Habits::default()).await;
        let counters =
            runtime.launch_actors::<Counter>("counters", 4, LaunchOptions::default()).await?;
        let (_run, mut seen, mut asked) = (start(kernel.run(u64::MAX)).await, 0, 0);
        // An answer never shows half a round, and questions never stop the rounds.
        while seen < 20 {
            let calls = kernel.actor(asked % count)?.ask(Get).await?.calls;
            assert!(calls % 2 == 0 && calls >= seen);
            (seen, asked) = (calls, asked + 1);
            assert_eq!(counters.actor(0)?.ask(Add(1)).await?, u64::from(asked));
            let states = kernel.states().await?;
            assert!(states.iter().all(|state| state.calls == states[0].calls));
        }
    }
    Ok(())
}

async fn a_checkpoint_of_a_running_kernel_is_between_two_rounds(target: Target) -> Outcome {
    let (first, habits) = (runtime(target), Habits { deaths: 0, births: 0, sleeps: 1, ..LIVELY });
    let kernel = creatures(&first, 1100, habits).await;
    let mut run = kernel.start(u64::MAX).await?;
    run.next().await.unwrap()?;
    let second = runtime(Target::Cpu);
    second.restore(save(&first).await).await?;
    let (end, restored) = (kernel.cancel().await?, second.round_kernel::<Creature>("creatures")?);
    let saved = restored.last_round()?.rounds;
    assert!(saved != 0);
    assert_eq!(restored.run(end.rounds - saved).await?.total, end.total);
    assert!(living(&restored).await == living(&kernel).await);
    Ok(())
}

async fn a_run_survives_the_shortest_lease(target: Target) -> Outcome {
    let (hurried, usual) =
        (builder(target, 2).lease(Duration::ZERO).build()?, runtime(Target::Cpu));
    let kernels = [creatures(&hurried, 1100, LIVELY).await, creatures(&usual, 1100, LIVELY).await];
    assert_eq!(kernels[0].run(3).await?, kernels[1].run(3).await?);
    assert!(living(&kernels[0]).await == living(&kernels[1]).await);
    Ok(())
}

async fn ending_a_kernel_ends_its_run(target: Target) -> Outcome {
    for way in 0..3 {
        let runtime = builder(target, 2).drain_grace(Duration::MAX).build()?;
        let kernel = creatures(&runtime, 100, Habits::default()).await;
        let run = start(kernel.run(u64::MAX)).await;
        eventually(|| kernel.last_round().unwrap().rounds != 0);
        match way {
            0 => kernel.terminate().await?,
            1 => kernel.drain().await?,
            _ => runtime.shutdown().await?,
        }
        assert_eq!([run.await, kernel.run(1).await], [const { Err(Error::Stopped) }; 2]);
        kernel.pause().await?;
    }
    Ok(())
}

async fn misuse_gets_a_clear_error(target: Target) -> Outcome {
    let runtime = runtime(target);
    let says = |error: Option<Error>, words: &str| {
        let text = error.unwrap().to_string();
        assert!(text.contains(words), "{text}");
    };
    let launch = async |count, messages: LaunchOptions<Creature, _>| {
        let options = RoundOptions::default().room_for_births(0).messages(messages);
        runtime.launch_rounds("a", first_creatures(count), options).await.err()
    };
    let (options, restart) =
        (LaunchOptions::default, Supervision::default().on_fault(Policy::Restart));
    says(launch(0, options()).await, "at least one actor");
    says(launch(1, options().supervision(restart)).await, "cannot restart");
    let _plain = runtime.launch_actors("plain", 1, LaunchOptions::<Creature>::default()).await?;
    says(runtime.round_kernel::<Creature>("plain").err(), "`Runtime::kernel`");
    let kernel = creatures(&runtime, 1, Habits::default()).await;
    says(runtime.kernel::<Creature>(kernel.name()).err(), "`Runtime::round_kernel`");
    let _run = kernel.start(u64::MAX).await?;
    says(kernel.run(1).await.err(), "has a run already");
    Ok(())
}

//! Letters, delayed pushes, buffers, contests and ensembles, against plain models.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use warpring::{Error, LaunchOptions, RoundKernel, RoundOptions, Runtime};
use warpring_core::rounds::{Combine, Max, Sum, random_number};
use warpring_suite_actors::rounds::{Creature, Habits, mix};
use warpring_suite_actors::simulations::{Bid, Bidder, Board, Charge, Courier, Spark, Traffic};

use crate::harness::{Outcome, Target, cases};
use crate::rounds::{LIVELY, builder, first_creatures, living, run_everywhere, runtime, save};

cases!(CASES on ALL:
    letters_come_in_order_and_empty_time_is_skipped,
    a_flood_of_letters_loses_none,
    a_run_until_a_time_stops_there,
    a_letter_below_the_lookahead_ends_the_run,
    delayed_pushes_wake_and_buffers_are_read_and_added_to,
    a_misused_buffer_or_delay_ends_the_run,
    each_contest_has_one_winner,
    settings_change_between_rounds,
    a_member_of_an_ensemble_gives_the_bits_that_it_gives_alone,
);

const LOOKAHEAD: u64 = 3;

/// Letters as the manual describes them, in one sorted map.
struct Post {
    traffic: Traffic,
    slots: Vec<Option<Courier>>,
    awake: Vec<bool>,
    /// From a receiver, a time, a sender and a running number, to a value.
    letters: BTreeMap<(u32, u64, u32, u64), u32>,
    sent: u64,
    now: u64,
}

impl Post {
    /// It has as many empty slots as actors.
    fn new(count: u32, traffic: Traffic) -> Self {
        let slots =
            Vec::from_iter((0..2 * count).map(|index| (index < count).then_some(Courier(index))));
        Self {
            traffic,
            awake: vec![true; slots.len()],
            slots,
            letters: BTreeMap::new(),
            sent: 0,
            now: 0,
        }
    }

    async fn launch(&self, runtime: &Runtime) -> RoundKernel<Courier> {
        let options = RoundOptions::default().settings(self.traffic).lookahead(LOOKAHEAD);
        let options = options.room_for_births(self.slots.len() as u32 / 2);
        runtime
            .launch_rounds("couriers", self.slots.iter().flatten().copied(), options)
            .await
            .unwrap()
    }

    fn living(&self) -> Vec<(u32, Courier)> {
        (0..).zip(&self.slots).filter_map(|(index, slot)| Some((index, (*slot)?))).collect()
    }

    /// Runs the next round before `until`, if there is one, and returns how many calls it had.
    fn round(&mut self, until: u64) -> Option<u64> {
        let is_awake = self.living().iter().any(|(index, _)| self.awake[*index as usize]);
        let start = if is_awake { self.now } else { self.letters.keys().map(|key| key.1).min()? };
        let end = Some((start + LOOKAHEAD).min(until)).filter(|_| start < until)?;
        let (before, mut calls, mut newborn) = (self.slots.clone(), 0, Vec::new());
        for (index, slot) in (0..).zip(&mut self.slots) {
            let mut has_turn = self.awake[index as usize];
            while let Some(courier) = slot {
                let first =
                    self.letters.range((index, 0, 0, 0)..(index, end, 0, 0)).next().map(|it| *it.0);
                let call = match (std::mem::take(&mut has_turn), first) {
                    (true, _) => (start, None),
                    (_, Some(key)) => (key.1, self.letters.remove(&key).map(|hops| (key.2, hops))),
                    _ => break,
                };
                let seen = before[courier.0 as usize % before.len()].map_or(0, |other| other.0);
                let send = |delay, receiver, hops| {
                    self.sent += 1;
                    self.letters.insert((receiver, call.0 + delay, index, self.sent), hops);
                };
                let deeds = courier.deliver((&self.traffic, LOOKAHEAD), [index, seen], call, send);
                newborn.extend((0..deeds.births).map(|_| Courier(!courier.0)));
                self.awake[index as usize] &= !deeds.sleeps;
                slot.take_if(|_| deeds.dies);
                calls += 1;
            }
        }
        self.letters.retain(|key, _| self.slots[key.0 as usize].is_some());
        let empty = self.slots.iter_mut().zip(&mut self.awake).filter(|(slot, _)| slot.is_none());
        empty.zip(newborn).for_each(|((slot, awake), state)| (*slot, *awake) = (Some(state), true));
        self.now = end;
        Some(calls)
    }
}

/// Runs both to their ends. Returns how many calls there were.
async fn check_letters(target: Target, mut post: Post) -> u64 {
    let runtime = runtime(target);
    let (kernel, mut all) = (post.launch(&runtime).await, 0);
    let mut reports = kernel.start(u64::MAX).await.unwrap();
    while let Some(report) = reports.next().await.transpose().unwrap() {
        let calls = post.round(u64::MAX).unwrap();
        assert_eq!((report.ran, report.total.calls.0, report.time), (calls, calls, post.now));
        all += calls;
    }
    assert!(post.round(u64::MAX).is_none() && living(&kernel).await == post.living());
    assert!(post.now >> 40 != 0 || post.slots.len() < 10);
    all
}

async fn letters_come_in_order_and_empty_time_is_skipped(target: Target) -> Outcome {
    let large = target.size(5000, 150);
    for (count, deaths) in [(1, 0), (33, 3), (large, 0), (large, 4)] {
        let traffic = Traffic { hops: 5, receivers: count + deaths, forks: 16, deaths, haste: 0 };
        check_letters(target, Post::new(count, traffic)).await;
    }
    let post =
        Post::new(large, Traffic { hops: 9, receivers: large, forks: 16, deaths: 2, haste: 0 });
    run_everywhere(target, 2, async |runtime| post.launch(runtime).await).await;
    Ok(())
}

/// The letters outgrow their first pool, and one actor has more in a round than one stage gives it.
async fn a_flood_of_letters_loses_none(target: Target) -> Outcome {
    let hops = target.size(15, 9);
    let traffic = Traffic { hops, receivers: 3, forks: 64, deaths: 0, haste: 0 };
    assert!(check_letters(target, Post::new(20, traffic)).await > 10 << hops);
    Ok(())
}

async fn a_run_until_a_time_stops_there(target: Target) -> Outcome {
    let runtime = runtime(target);
    let mut post = Post::new(70, Traffic { hops: 4, receivers: 70, forks: 0, deaths: 0, haste: 0 });
    let kernel = post.launch(&runtime).await;
    for until in [0, 1, 8, 8, 10, 1000, (1 << 40) + 5, 1 << 50] {
        while post.round(until).is_some() {}
        post.now = until;
        let report = kernel.run_until(until).await?;
        assert_eq!((report.time, report.is_asleep), (until, until == 1 << 50));
        assert!(living(&kernel).await == post.living());
    }
    assert_eq!(kernel.run_until(5).await?.time, 1 << 50);
    Ok(())
}

fn has_panicked<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::Round(error)) if error.to_string().contains("panicked at"))
}

async fn a_letter_below_the_lookahead_ends_the_run(target: Target) -> Outcome {
    let runtime = runtime(target);
    let post = Post::new(70, Traffic { hops: 4, receivers: 70, forks: 0, deaths: 0, haste: 1 });
    assert!(has_panicked(post.launch(&runtime).await.run(1).await));
    let options = RoundOptions::default().lookahead(0);
    let error = runtime.launch_rounds("a", [Courier(0)], options).await.unwrap_err();
    assert!(error.to_string().contains("lookahead"), "{error}");
    Ok(())
}

const MAX_DELAY: u32 = 40;

/// Vertex 3 is heavy.
fn wires(count: u32) -> impl Iterator<Item = (u32, u32, u32)> {
    (0..count).flat_map(move |source| {
        let degree = if source == 3 { 300 } else { mix(source, 0) % 3 };
        let delay = move |edge| [1, 2, 9, MAX_DELAY][mix(edge, source) as usize % 4];
        (0..degree).map(move |edge| (source, mix(source, edge + 1) % count, delay(edge)))
    })
}

async fn sparks(
    runtime: &Runtime,
    count: u32,
    max_delay: u32,
    moduli: &[u32],
) -> RoundKernel<Spark> {
    let mut launch = LaunchOptions::default();
    let moduli = launch.shared_buffer(moduli);
    let options = RoundOptions::graph(wires(count)).max_delay(max_delay).messages(launch);
    let kernel = runtime.launch_rounds("sparks", (0..count).map(Spark), options).await.unwrap();
    let board = Board {
        moduli,
        hits: kernel.shared_buffer(&[Sum(0); 4]).await.unwrap(),
        peaks: kernel.shared_buffer(&[Max::IDENTITY; 2]).await.unwrap(),
        peeks: false,
    };
    kernel.set_settings(board).await.unwrap();
    kernel
}

async fn delayed_pushes_wake_and_buffers_are_read_and_added_to(target: Target) -> Outcome {
    let (moduli, until) = ([2, 5, 3], 100);
    for count in [3, target.size(3000, 90)] {
        let (mut all, wires) =
            (Vec::from_iter((0..count).map(Spark)), Vec::from_iter(wires(count)));
        let mut charges =
            BTreeMap::from_iter((0..count).map(|index| ((0, index), Charge::IDENTITY)));
        let (mut hits, mut peaks, mut ticks) = ([Sum(0); 4], [Max::IDENTITY; 2], BTreeSet::new());
        while let Some(((time, index), charge)) = charges.pop_first().filter(|it| it.0.0 < until) {
            let spark = &mut all[index as usize];
            let fires = spark.take(time, charge, moduli[index as usize % 3]);
            let mut push = |delay: u32, target, charge| {
                let sum =
                    charges.entry((time + u64::from(delay), target)).or_insert(Charge::IDENTITY);
                *sum = sum.combine(charge);
            };
            if fires {
                for &(_, target, delay) in wires.iter().filter(|wire| wire.0 == index) {
                    push(delay, target, spark.charge(delay));
                }
                hits[spark.0 as usize % 4].0 += 1;
                peaks[index as usize % 2] =
                    peaks[index as usize % 2].combine(Max(-(spark.0 as f32)));
            } else if time == 0 {
                push(Spark::ECHO, index, spark.charge(0));
            }
            ticks.insert(time);
        }

        let (first, second) = (builder(Target::Cpu, 2).build()?, runtime(target));
        let kernel = sparks(&first, count, MAX_DELAY, &moduli).await;
        kernel.run_until(5).await?;
        second.restore(save(&first).await).await?;
        let kernel = second.round_kernel::<Spark>("sparks")?;
        let (report, board) = (kernel.run_until(until).await?, kernel.settings().await?);
        assert_eq!((report.time, report.rounds), (until, ticks.len() as u64));
        assert!(kernel.states().await? == all);
        assert_eq!(kernel.read_buffer(board.hits).await?, hits);
        assert_eq!(kernel.read_buffer(board.peaks).await?, peaks);
    }
    let launch = async |runtime: &Runtime| sparks(runtime, 90, MAX_DELAY, &moduli).await;
    run_everywhere(target, 4, launch).await;
    Ok(())
}

async fn a_misused_buffer_or_delay_ends_the_run(target: Target) -> Outcome {
    let runtime = runtime(target);
    let kernel = sparks(&runtime, 50, MAX_DELAY - 1, &[5]).await;
    assert!(has_panicked(kernel.run(1).await));
    kernel.terminate().await?;

    let kernel = sparks(&runtime, 50, MAX_DELAY, &[5]).await;
    kernel.set_settings(Board { peeks: true, ..kernel.settings().await? }).await?;
    assert!(has_panicked(kernel.run(1).await));
    kernel.terminate().await?;

    let kernel = sparks(&runtime, 50, MAX_DELAY, &[5]).await;
    kernel.free_buffer(kernel.settings().await?.moduli).await?;
    assert!(kernel.run(1).await.unwrap_err().to_string().contains("actor 0 returned"));
    Ok(())
}

/// One round of contests. Returns how many calls and claims it had.
fn auction(all: &mut [Bidder], resources: u32, round: u64) -> (u64, u32) {
    let (mut is_due, mut calls, mut claims) = (vec![true; all.len()], 0, 0);
    let mut news = vec![[None; 2]; all.len()];
    for step in 0.. {
        let is_free =
            |&index: &usize| all[index].value.is_multiple_of(5) && news[index][1].is_none();
        let (free, mut best) = (Vec::from_iter((0..all.len()).filter(is_free)), BTreeMap::new());
        for (index, bidder) in all.iter_mut().enumerate() {
            if !is_due[index] {
                continue;
            }
            let draw = u128::from(random_number(0, round, step, index as u32, 0));
            let free = free.get(((draw * free.len() as u128) >> 64) as usize).map(|&it| it as u32);
            let [won, claimant] = std::mem::take(&mut news[index]);
            let bid = bidder.bid(step.min(1), resources, [won, claimant, free]);
            (is_due[index], calls) = (bid.is_some() || step == 0 && bidder.tries != 0, calls + 1);
            if let Some((bid, priority)) = bid {
                let (Bid::Resource(number) | Bid::Actor(number)) = bid;
                let claim = best.entry((matches!(bid, Bid::Actor(_)), number)).or_insert(None);
                (*claim, claims) = (Some((priority, Reverse(index))).max(*claim), claims + 1);
            }
        }
        if step != 0 && best.is_empty() {
            break;
        }
        for ((is_actor, number), claim) in best {
            let (_, Reverse(winner)) = claim.unwrap();
            news[winner][0] = Some(number);
            if is_actor {
                (news[number as usize][1], is_due[number as usize]) = (Some(winner as u32), true);
            }
        }
    }
    (calls, claims)
}

async fn each_contest_has_one_winner(target: Target) -> Outcome {
    for (count, resources) in [(2, 1), (target.size(20_000, 1100), 100)] {
        let mut all =
            Vec::from_iter((0..count).map(|index| Bidder { value: mix(index, 1), tries: 0 }));
        let launch = async |runtime: &Runtime| {
            let options = RoundOptions::default().resources(resources).settings(resources);
            runtime.launch_rounds("bidders", all.clone(), options).await.unwrap()
        };
        let (end, reports) = run_everywhere(target, target.size(3, 1).into(), launch).await;
        for (round, report) in (0..).zip(&reports) {
            assert_eq!((report.ran, report.total.0), auction(&mut all, resources, round));
        }
        assert!(!reports.is_empty() && end.into_iter().map(|(_, bidder)| bidder).eq(all));
    }
    Ok(())
}

async fn settings_change_between_rounds(target: Target) -> Outcome {
    let runtime = runtime(target);
    let options = RoundOptions::default().settings(Habits { sleeps: 64, ..Habits::default() });
    let kernel =
        runtime.launch_rounds("a", first_creatures(1100), options.room_for_births(0)).await?;
    assert!(kernel.run(5).await?.is_asleep);
    kernel.set_settings(Habits { deaths: 64, ..Habits::default() }).await?;
    assert_eq!((kernel.settings().await?.deaths, kernel.run(5).await?.alive), (64, 1100));
    kernel.wake_all().await?;
    let report = kernel.run(5).await?;
    assert_eq!((report.rounds, report.ran, report.alive), (2, 1100, 0));
    assert_eq!(kernel.states().await?, []);
    Ok(())
}

async fn a_member_of_an_ensemble_gives_the_bits_that_it_gives_alone(target: Target) -> Outcome {
    let member = |number: u32| {
        let habits = Habits { births: 3 * number, enough: u64::from(number == 2), ..LIVELY };
        let options = RoundOptions::default().settings(habits).seed(number.into());
        (first_creatures(20 + 70 * number), options.room_for_births(0))
    };
    let (first, second, alone) =
        (runtime(target), runtime(target), builder(Target::Cpu, 1).build()?);
    let ensemble = first.launch_ensemble("sweep", (0..5).map(member)).await?;
    let mut table = ensemble.run(3).await?;
    assert!(table.iter().map(Vec::len).eq([3, 3, 1, 3, 3]));
    second.restore(save(&first).await).await?;
    first.shutdown().await?;
    let ensemble = second.ensemble::<Creature>("sweep")?;
    table.iter_mut().zip(ensemble.run(2).await?).for_each(|(row, more)| row.extend(more));
    for ((number, row), kernel) in (0..).zip(table).zip(ensemble.members()) {
        let (states, options) = member(number);
        let twin = alone.launch_rounds(&number.to_string(), states, options).await?;
        for report in row {
            assert_eq!(report, twin.run(1).await?);
        }
        assert!(living(kernel).await == living(&twin).await);
    }
    let too_wide =
        |number: u32| (first_creatures(1), RoundOptions::default().max_delay(512u32.pow(number)));
    assert!(second.launch_ensemble("bad", (0..3).map(too_wide)).await.is_err());
    assert!(second.ensemble::<Creature>("bad").is_err());
    Ok(())
}

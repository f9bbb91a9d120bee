//! Rounds against a plain model: views, pushes, sleep, totals, births and deaths, across back ends.

use std::fmt::Debug;

use futures_lite::StreamExt;
use warpring::{
    Backend, Checkpoint, Program, RoundKernel, RoundOptions, RoundReport, Runtime, RuntimeBuilder,
    include_program,
};
use warpring_core::rounds::Rounds;
use warpring_suite_actors::Get;
use warpring_suite_actors::rounds::{Creature, Deeds, Habits, InRounds, Poke, mix};

use crate::harness::{Outcome, Target, cases};

cases!(CASES on ALL:
    creatures_match_a_plain_model,
    the_bits_do_not_depend_on_threads_or_checkpoints,
    messages_between_rounds_change_views_and_wake,
    a_seed_chooses_the_random_numbers,
);

pub const PROGRAM: Program = include_program!(InRounds);

pub const LIVELY: Habits = Habits {
    sleeps: 20,
    deaths: 5,
    births: 5,
    pushes: true,
    enough: 0,
    mishap: warpring_suite_actors::rounds::Mishap::None,
};

/// These outgrow their room several times in six rounds.
pub const FERTILE: Habits = Habits { births: 32, ..LIVELY };

pub fn builder(target: Target, threads: u32) -> RuntimeBuilder {
    let backend = if target == Target::Cpu { Backend::Cpu } else { Backend::Cuda };
    Runtime::builder(PROGRAM).backend(backend).threads(threads)
}

pub fn runtime(target: Target) -> Runtime {
    builder(target, 3).build().unwrap()
}

pub fn first_creatures(count: u32) -> impl Iterator<Item = Creature> + Clone {
    (0..count).map(|index| Creature { value: mix(index, 1), ..Creature::default() })
}

pub async fn creatures(runtime: &Runtime, count: u32, habits: Habits) -> RoundKernel<Creature> {
    let options = RoundOptions::default().settings(habits).room_for_births(count);
    runtime.launch_rounds("creatures", first_creatures(count), options).await.unwrap()
}

/// Each living actor, with its index.
pub async fn living<A: Rounds>(kernel: &RoundKernel<A>) -> Vec<(u32, A)> {
    let all = kernel.stream_states().await.unwrap();
    all.map(|item| item.map(|(address, state)| (address.index(), state)).unwrap()).collect().await
}

pub async fn save(runtime: &Runtime) -> Checkpoint {
    let folder = tempfile::tempdir().unwrap();
    runtime.checkpoint(folder.path().join("rounds"), &[]).await.unwrap();
    Checkpoint::open(folder.path().join("rounds"), PROGRAM).unwrap()
}

/// Runs a kernel for two times `rounds` on one thread, and checks that each round and the end have the same bits
/// on the target, on many threads, and across checkpoints in both directions. Returns that end.
pub async fn run_everywhere<A: Rounds<Total: PartialEq + Debug> + PartialEq + Debug>(
    target: Target,
    rounds: u64,
    launch: impl AsyncFn(&Runtime) -> RoundKernel<A>,
) -> (Vec<(u32, A)>, Vec<RoundReport<A::Total>>) {
    let run = async |kernel: &RoundKernel<A>, rounds| -> Vec<_> {
        kernel.start(rounds).await.unwrap().try_collect().await.unwrap()
    };
    let alone = builder(Target::Cpu, 1).build().unwrap();
    let kernel = launch(&alone).await;
    let (reports, end) = (run(&kernel, 2 * rounds).await, living(&kernel).await);
    for (from, to) in [(target, Target::Cpu), (Target::Cpu, target)] {
        let (first, second) = (builder(from, 7).build().unwrap(), builder(to, 2).build().unwrap());
        let kernel = launch(&first).await;
        let mut found = run(&kernel, rounds).await;
        second.restore(save(&first).await).await.unwrap();
        let restored = second.round_kernel::<A>(kernel.name()).unwrap();
        assert_eq!(restored.last_round(), kernel.last_round());
        found.extend(run(&restored, rounds).await);
        assert_eq!(found, reports);
        assert!(living(&restored).await == end, "the states differ");
    }
    (end, reports)
}

/// Rounds as the manual describes them, with one actor after another.
pub struct Model<A> {
    pub slots: Vec<Option<A>>,
    pub awake: Vec<bool>,
    pushed: Vec<Option<u32>>,
}

impl<A: Copy> Model<A> {
    pub fn new(first: impl Iterator<Item = A>, room: u32) -> Self {
        let slots: Vec<_> = first.map(Some).chain((0..room).map(|_| None)).collect();
        Self { awake: vec![true; slots.len()], pushed: vec![None; slots.len()], slots }
    }

    /// `live` gets an actor, its index, all actors as they were, and the sum of its pushes. Returns how many ran.
    pub fn phase(
        &mut self,
        live: impl Fn(&mut A, u32, &[Option<A>], u32) -> Deeds,
        child: impl Fn(&A, u32) -> A,
    ) -> u64 {
        let (before, mut newborn, mut ran) = (self.slots.clone(), Vec::new(), 0);
        let pushed = std::mem::replace(&mut self.pushed, vec![None; before.len()]);
        for (index, slot) in self.slots.iter_mut().enumerate() {
            let Some(actor) =
                slot.as_mut().filter(|_| self.awake[index] || pushed[index].is_some())
            else {
                continue;
            };
            let deeds = live(actor, index as u32, &before, pushed[index].unwrap_or(0));
            if let Some((to, value)) = deeds.push {
                let sum = self.pushed[to as usize].get_or_insert(0);
                *sum = sum.wrapping_add(value);
            }
            newborn.extend((0..deeds.births).map(|number| child(actor, number)));
            (self.awake[index], ran) = (!deeds.sleeps, ran + 1);
            slot.take_if(|_| deeds.dies);
        }
        let needed = self.slots.iter().flatten().count() + newborn.len();
        if needed > before.len() {
            let slots = needed.max(2 * before.len());
            self.slots.resize(slots, None);
            self.awake.resize(slots, false);
            self.pushed.resize(slots, None);
        }
        let empty =
            Vec::from_iter((0..self.slots.len()).filter(|&index| self.slots[index].is_none()));
        for (index, state) in empty.into_iter().zip(newborn) {
            (self.slots[index], self.awake[index], self.pushed[index]) = (Some(state), true, None);
        }
        ran
    }

    pub fn living(&self) -> Vec<(u32, A)> {
        (0..).zip(&self.slots).filter_map(|(index, slot)| Some((index, (*slot)?))).collect()
    }
}

/// Returns how many handlers ran, which is also the round's count of calls.
fn creature_round(model: &mut Model<Creature>, habits: &Habits, last_calls: u64) -> u64 {
    let phase = |phase| {
        let live = |creature: &mut Creature, _, all: &[Option<Creature>], pushed| {
            let seen = all[creature.value as usize % all.len()].map_or(0, |other| other.value);
            creature.live(habits, all.len() as u32, [seen, pushed, last_calls as u32, phase])
        };
        model.phase(live, Creature::child)
    };
    [0, 1].map(phase).iter().sum()
}

fn without_luck(all: Vec<(u32, Creature)>) -> Vec<(u32, Creature)> {
    all.into_iter().map(|(index, creature)| (index, Creature { luck: 0, ..creature })).collect()
}

async fn creatures_match_a_plain_model(target: Target) -> Outcome {
    let drowsy = Habits { sleeps: 60, births: 0, ..LIVELY };
    let large = target.size(40_000, 1100);
    for (count, habits) in [
        (1, Habits::default()),
        (33, LIVELY),
        (large, LIVELY),
        (large, drowsy),
        (target.size(300, 20), FERTILE),
        (2048, Habits::default()),
    ] {
        let runtime = runtime(target);
        let (kernel, mut model) =
            (creatures(&runtime, count, habits).await, Model::new(first_creatures(count), count));
        let (mut run, mut calls) = (kernel.start(6).await?, 0);
        while let Some(report) = run.next().await.transpose()? {
            calls = creature_round(&mut model, &habits, calls);
            assert_eq!((report.ran, report.total.calls.0), (calls, calls));
            assert_eq!(report.alive as usize, model.living().len());
        }
        assert!(calls != 0 && without_luck(living(&kernel).await) == model.living());
        assert_eq!(kernel.states().await?.len(), model.living().len());
        let all: Vec<_> = kernel.stream_states().await?.try_collect().await?;
        let (address, state) = *all.last().unwrap();
        assert_eq!(kernel.actor_at(address)?.ask(Get).await?, state);
    }
    Ok(())
}

async fn the_bits_do_not_depend_on_threads_or_checkpoints(target: Target) -> Outcome {
    let count = target.size(50_000, 1500);
    let (end, reports) =
        run_everywhere(target, 3, async |runtime| creatures(runtime, count, LIVELY).await).await;
    assert!(
        reports.len() == 6
            && end.last().unwrap().0 >= count
            && end.len() < end.last().unwrap().0 as usize + count as usize
    );
    let (end, _) =
        run_everywhere(target, 3, async |runtime| creatures(runtime, 20, FERTILE).await).await;
    assert!(end.len() > 200);
    Ok(())
}

async fn messages_between_rounds_change_views_and_wake(target: Target) -> Outcome {
    let (runtime, habits) = (runtime(target), Habits { sleeps: 50, ..Habits::default() });
    let (kernel, mut model) =
        (creatures(&runtime, 1200, habits).await, Model::new(first_creatures(1200), 1200));
    let mut calls = 0;
    for turn in 0..4 {
        let alive: Vec<_> = model.living().into_iter().map(|(index, _)| index).collect();
        for &index in alive.iter().skip(turn as usize).step_by(5) {
            let poke =
                Poke { value: mix(index, turn), wakes: index % 2 == 0, stops: index % 7 == 0 };
            kernel.actor(index)?.tell(poke).await?;
            let slot = &mut model.slots[index as usize];
            *slot = slot.map(|old| Creature { value: poke.value, ..old }).filter(|_| !poke.stops);
            model.awake[index as usize] |= poke.wakes;
        }
        let report = kernel.run(1).await?;
        calls = creature_round(&mut model, &habits, calls);
        assert_eq!((report.ran, report.alive as usize), (calls, model.living().len()));
        // A question wakes nobody, and the host's `stop` empties a slot too.
        let (first, _) = model.living()[0];
        kernel
            .ask_all(model.living().into_iter().map(|(index, _)| (index, Get)), |state| {
                _ = state.unwrap()
            })
            .await?;
        assert!(kernel.actor(first)?.stop().await?);
        model.slots[first as usize] = None;
    }
    assert!(without_luck(living(&kernel).await) == model.living());
    Ok(())
}

async fn a_seed_chooses_the_random_numbers(target: Target) -> Outcome {
    let (runtime, mut lucks) = (runtime(target), Vec::new());
    for (name, seed) in [("a", 0), ("b", 0), ("c", 1)] {
        let (states, options) = ([Creature::default(); 100], RoundOptions::default().seed(seed));
        let kernel = runtime.launch_rounds(name, states, options.room_for_births(0)).await?;
        kernel.run(1).await?;
        lucks.push(Vec::from_iter(kernel.states().await?.iter().map(|creature| creature.luck)));
    }
    assert!(lucks[0] == lucks[1] && lucks[0].iter().all(|luck| !lucks[2].contains(luck)));
    assert_eq!(std::collections::HashSet::<&u32>::from_iter(&lucks[0]).len(), 100);
    Ok(())
}

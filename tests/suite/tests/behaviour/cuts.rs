//! A large kernel runs on while it is read or saved, and the result is still that of one moment.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use warpring::{LaunchOptions, Policy, Supervision, block_on};
use warpring_suite_actors::{Visit, Visitor};

use crate::checkpoints::{restore, save};
use crate::harness::{Outcome, Target, cases, eventually};

cases!(CASES on ALL: keys_come_and_go_during_a_read, a_fixed_kernel_changes_during_a_read);

/// The `n`th visit of an endless series: its actor among so many, and what it does there. It adds `n + 1`.
fn visit(n: u64, actors: u64, actions: &[u32]) -> (u64, Visit) {
    let mut random = fastrand::Rng::with_seed(n);
    // Some actors are hot, and those are read last.
    let actor = if random.bool() { random.u64(..actors) } else { actors - 1 - random.u64(..4) };
    (actor, Visit::of(n as u32 + 1).then(actions[random.usize(..actions.len())], 0))
}

/// Makes one visit after another, and meanwhile takes some cuts. Each must be what `apply` makes of the first so many.
fn check_cuts<T: Clone + PartialEq>(
    first: T,
    make_visit: impl Fn(u64) + Sync,
    apply: impl Fn(&mut T, u64),
    take_cut: impl Fn(u32) -> T,
) {
    let (made, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let cuts = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                make_visit(made.load(SeqCst));
                made.fetch_add(1, SeqCst);
            }
        });
        eventually(|| made.load(SeqCst) > 10);
        let cuts = [0, 1].map(|number| (made.load(SeqCst), take_cut(number), made.load(SeqCst)));
        is_over.store(true, SeqCst);
        cuts
    });
    for (before, cut, after) in cuts {
        let mut model = first.clone();
        (0..before).for_each(|n| apply(&mut model, n));
        let is_the_cut = |n| {
            let is_same = model == cut;
            apply(&mut model, n);
            is_same
        };
        assert!(
            (before..=after + 1).any(is_the_cut),
            "no moment from {before} to {after} was like that"
        );
    }
}

/// Some totals and their sum, which comes first so that most comparisons end there.
#[derive(Clone, PartialEq)]
struct Totals(u64, BTreeMap<u64, u64>);

impl Totals {
    fn new(totals: impl Iterator<Item = (u64, u64)>) -> Self {
        let totals = BTreeMap::from_iter(totals);
        Self(totals.values().sum(), totals)
    }

    fn set(&mut self, actor: u64, total: Option<u64>) {
        self.0 += total.unwrap_or(0);
        self.0 -= self.1.remove(&actor).unwrap_or(0);
        self.1.extend(total.map(|total| (actor, total)));
    }
}

async fn keys_come_and_go_during_a_read(target: Target) -> Outcome {
    // A small budget makes small layers, so that there are many slices.
    let (runtime, keys) = (target.builder().memory_budget(4 << 20).build()?, 30_000);
    let first = (0..keys).filter(|key| key % 3 != 0).map(|key| (key, Visitor::default()));
    let kernel = runtime
        .launch_keyed_from("visitors", first.clone(), LaunchOptions::default().workers(3))
        .await?;
    let visit = |n| visit(n, keys, &[0, 0, Visit::STOP]);
    let totals =
        |states: Vec<(u64, Visitor)>| Totals::new(states.iter().map(|it| (it.0, it.1.total)));
    check_cuts(
        totals(first.collect()),
        |n| _ = block_on(kernel.key(visit(n).0).ask(visit(n).1)).unwrap(),
        |model, n| {
            let (key, visit) = visit(n);
            model.set(key, (visit.action == 0).then(|| model.1.get(&key).unwrap_or(&0) + n + 1));
        },
        |number| {
            let restored =
                (number == 1).then(|| block_on(restore(Target::Cpu, block_on(save(&runtime)))));
            let kernel = restored.as_ref().unwrap_or(&runtime).keyed_kernel("visitors").unwrap();
            totals(block_on(kernel.states()).unwrap())
        },
    );
    Ok(())
}

async fn a_fixed_kernel_changes_during_a_read(target: Target) -> Outcome {
    let (runtime, count) = (target.runtime(), 250_000);
    let options =
        LaunchOptions::default().supervision(Supervision::default().on_fault(Policy::Restart));
    let kernel = runtime.launch_actors::<Visitor>("visitors", count, options.workers(3)).await?;
    let _faults = runtime.faults(1);
    let visit = |n| visit(n, count.into(), &[0, 0, Visit::FAULT]);
    check_cuts(
        Totals::new([].into_iter()),
        |n| _ = block_on(kernel.actor(visit(n).0 as u32).unwrap().ask(visit(n).1)),
        |model, n| {
            let (index, visit) = visit(n);
            model
                .set(index, (visit.action == 0).then(|| model.1.get(&index).unwrap_or(&0) + n + 1));
        },
        |number| {
            let restored =
                (number == 1).then(|| block_on(restore(Target::Cpu, block_on(save(&runtime)))));
            let kernel =
                restored.as_ref().unwrap_or(&runtime).kernel::<Visitor>("visitors").unwrap();
            let totals =
                block_on(kernel.states()).unwrap().into_iter().map(|visitor| visitor.total);
            Totals::new((0..).zip(totals).filter(|(_, total)| *total != 0))
        },
    );
    Ok(())
}

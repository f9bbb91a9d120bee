//! Single asks, which on the GPU go past the stream if they are small.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use warpring::{AskError, Backend, Checkpoint, LaunchOptions, Runtime, block_on, include_program};
use warpring_suite_actors::ledger::{Bytes8, Bytes64, Bytes120, Bytes128, Ledger, Ledgers};
use warpring_suite_actors::{Act, Add, Counter, Get};

use crate::harness::{Outcome, Target, cases, quiet, start};

cases!(CASES on ALL:
    asks_of_every_size_keep_their_place_among_tells,
    threads_ask_the_same_workers_at_once,
    asks_that_nobody_waits_for_are_handled_once,
    a_panic_keeps_the_other_replies_of_its_batch,
    a_checkpoint_has_the_asks_that_come_while_it_is_taken,
);

fn runtime(target: Target) -> Runtime {
    let backend = if target == Target::Cpu { Backend::Cpu } else { Backend::Cuda };
    Runtime::builder(include_program!(Ledgers)).backend(backend).threads(2).build().unwrap()
}

/// Words that include all zeros and all ones, which must not pass for a missing or a whole record.
fn words<const N: usize>(turn: u64) -> [u64; N] {
    std::array::from_fn(|at| [0, u64::MAX, turn << 33 | at as u64][(turn as usize + at) % 3])
}

/// The longest key leaves a record too little room for the larger messages.
async fn asks_of_every_size_keep_their_place_among_tells(target: Target) -> Outcome {
    macro_rules! exercise {
        ($actor:expr) => {
            let mut models = [Ledger::default(); 3];
            for turn in 0..target.size(600, 24).into() {
                let number = turn as usize % models.len();
                let (actor, model) = ($actor(number as u32), &mut models[number]);
                for _ in 0..turn % 4 {
                    actor.tell(Bytes8(words(turn))).await?;
                    model.enter::<1>(words(turn));
                }
                assert_eq!(actor.ask(Bytes120(words(turn))).await?, model.enter(words(turn)));
                assert_eq!(actor.ask(Bytes8(words(turn))).await?, model.enter(words(turn)));
                assert_eq!(actor.ask(Bytes128(words(turn))).await?, model.enter(words(turn)));
                assert_eq!(actor.ask(Bytes64(words(turn))).await?, model.enter(words(turn)));
            }
        };
    }
    let runtime = runtime(target);
    // The mailboxes are short, so that the slots of both ways are used again by the other.
    let options = LaunchOptions::default().workers(2).mailbox(4);
    let indexed = runtime.launch_actors::<Ledger>("indexed", 3, options).await?;
    exercise!(|index| indexed.actor(index).unwrap());
    let options = LaunchOptions::default().workers(2);
    let keyed = runtime.launch_keyed::<Ledger, u64>("keyed", options).await?;
    exercise!(|index: u32| keyed.key(index.into()));
    let options = LaunchOptions::default().workers(2);
    let long = runtime.launch_keyed::<Ledger, [u32; 32]>("long", options).await?;
    exercise!(|index| long.key([index; 32]));
    Ok(runtime.shutdown().await?)
}

/// There are more threads than lines, and two kernels share the ask lines.
async fn threads_ask_the_same_workers_at_once(target: Target) -> Outcome {
    const THREADS: u32 = 20;
    let (runtime, turns) = (runtime(target), u64::from(target.size(2000, 20)));
    let options = || LaunchOptions::default().workers(2);
    let first = runtime.launch_actors::<Ledger>("first", THREADS, options()).await?;
    let second = runtime.launch_actors::<Ledger>("second", THREADS, options()).await?;
    thread::scope(|scope| {
        for (index, kernel) in (0..THREADS).zip([&first, &first, &second].into_iter().cycle()) {
            scope.spawn(move || {
                let (actor, mut model) = (kernel.actor(index).unwrap(), Ledger::default());
                for turn in 0..turns {
                    let entry = words(turn + u64::from(index));
                    assert_eq!(block_on(actor.ask(Bytes64(entry))), Ok(model.enter(entry)));
                }
            });
        }
    });
    assert_eq!(first.stats().handled + second.stats().handled, u64::from(THREADS) * turns);
    Ok(runtime.shutdown().await?)
}

/// Each wave has more asks than a kernel has reply lines.
async fn asks_that_nobody_waits_for_are_handled_once(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().inactive()).await;
    let (actor, mut model) = (counters.actor(0)?, Counter::default());
    for wave in 0..3 {
        for value in 0..20 {
            drop(start(actor.ask(Add(wave + value))).await);
            model.add(wave + value);
            // The gateway gets the time to free its line.
            thread::sleep(Duration::from_millis(2));
        }
        counters.activate().await?;
        assert_eq!(actor.ask(Get).await?, model);
        counters.deactivate().await?;
    }
    counters.activate().await?;
    Ok(runtime.shutdown().await?)
}

async fn a_panic_keeps_the_other_replies_of_its_batch(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(1).inactive();
    let (runtime, counters) = target.counters(6, options).await;
    let actors = Vec::from_iter((0..6).map(|index| counters.actor(index).unwrap()));
    let acts = [Act::WELL, Act::FAULT, Act::WELL, Act::PANIC, Act::WELL, Act::WELL];
    let mut asks = Vec::new();
    for (actor, act) in actors.iter().zip(acts) {
        asks.push(start(actor.ask(act)).await);
        thread::sleep(Duration::from_millis(10));
    }
    counters.activate().await?;
    for (ask, act) in asks.into_iter().zip(acts) {
        let expected = match act {
            Act::FAULT => Err(AskError::Fault(warpring::Fault::new(7))),
            Act::PANIC => Err(AskError::Panicked),
            _ => Ok(1),
        };
        assert_eq!(ask.await, expected);
    }
    let stats = counters.stats();
    assert_eq!((stats.handled, stats.faulted, stats.panicked), (4, 1, 1));
    Ok(runtime.shutdown().await?)
}

/// A frozen worker leaves an `ask` in its door. Each checkpoint must hold an unbroken start of the asks, and at
/// least those that were sent before it.
async fn a_checkpoint_has_the_asks_that_come_while_it_is_taken(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let (folder, actor) = (tempfile::tempdir()?, counters.actor(0)?);
    let (is_done, sent) = (AtomicBool::new(false), AtomicU64::new(0));
    let saved = thread::scope(|scope| {
        // The asks are dropped at once, so they go on coming during a freeze.
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                let value = sent.load(Relaxed);
                block_on(futures_lite::future::poll_once(actor.ask(Add(value))));
                sent.store(counters.stats().accepted, Relaxed);
                thread::sleep(Duration::from_micros(500));
            }
        });
        let save = |number: u32| {
            let (before, path) = (sent.load(Relaxed), folder.path().join(number.to_string()));
            block_on(runtime.checkpoint(&path, &[])).map(|_| (before, path))
        };
        let saved: Result<Vec<_>, _> = (0..12).map(save).collect();
        is_done.store(true, Relaxed);
        saved
    })?;
    for (before, path) in saved {
        let restored = Target::Cpu.runtime();
        restored.restore(Checkpoint::open(&path, crate::PROGRAM)?).await?;
        quiet(&restored).await;
        let counters = restored.kernel::<Counter>("counters")?;
        let found = counters.actor(0)?.ask(Get).await?;
        let mut model = Counter::default();
        let mut models = (0..=sent.load(Relaxed)).map(|value| (model, model.add(value)).0);
        let count = models.position(|model| model == found).expect("an ask is lost or wrong");
        assert!(count as u64 >= before, "{count} of {before} asks");
    }
    Ok(runtime.shutdown().await?)
}

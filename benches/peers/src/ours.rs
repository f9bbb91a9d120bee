//! Warpring's side of the actor rows, with the default settings.

use std::time::{Duration, Instant};

use warpring::{Backend, Kernel, LaunchOptions, Program, Runtime, block_on};
use warpring_core::prelude::*;

use crate::contest::{Sampler, each, median};
use crate::work::{ASKS, CROWD, INITIAL, SPAWNS, SWEEPS, TELLS, sum_to};

#[data]
pub struct Counter {
    pub total: u64,
}

#[data]
pub struct Add(pub u64);

impl Handler<Add> for Counter {
    type Reply = u64;

    fn handle(&mut self, add: Add, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.total += add.0;
        Ok(self.total)
    }
}

actor!(Counter: Add);
program!(Counting: Counter);

pub fn runtime() -> Runtime {
    Runtime::builder(Program::cpu_only::<Counting>()).backend(Backend::Cpu).build().unwrap()
}

pub async fn launch(runtime: &Runtime, count: u32) -> Kernel<Counter> {
    let options = LaunchOptions::default().initial(Counter { total: INITIAL });
    runtime.launch_actors("counters", count, options).await.unwrap()
}

async fn check_all(counters: &Kernel<Counter>, total: u64) {
    let reads = (0..counters.actors()).map(|index| (index, Add(0)));
    counters.ask_all(reads, |reply| assert_eq!(reply.unwrap(), total)).await.unwrap();
}

/// A sampler on `count` counters. `sample` keeps the total that they should have.
fn on_counters(
    count: u32,
    sample: impl AsyncFn(&Runtime, &Kernel<Counter>, &mut u64) -> f64 + 'static,
) -> Sampler {
    let (runtime, mut total) = (runtime(), INITIAL);
    let counters = block_on(launch(&runtime, count));
    Box::new(move || block_on(sample(&runtime, &counters, &mut total)))
}

pub fn ask() -> Sampler {
    on_counters(1, async |_, counters, total| {
        let (counter, mut times) = (counters.actor(0).unwrap(), Vec::with_capacity(ASKS as usize));
        for amount in 1..=ASKS {
            *total += amount;
            let start = Instant::now();
            assert_eq!(counter.ask(Add(amount)).await.unwrap(), *total);
            times.push(each(start, 1));
        }
        median(times)
    })
}

pub fn tell_and_quiescence() -> Sampler {
    on_counters(1, async |runtime, counters, total| {
        let (counter, mut times) = (counters.actor(0).unwrap(), Vec::with_capacity(ASKS as usize));
        for amount in 1..=ASKS {
            *total += amount;
            let start = Instant::now();
            counter.tell(Add(amount)).await.unwrap();
            runtime.quiescence(Duration::from_secs(30)).await.unwrap();
            times.push(each(start, 1));
        }
        check_all(counters, *total).await;
        median(times)
    })
}

pub fn tell() -> Sampler {
    on_counters(1, async |_, counters, total| {
        let counter = counters.actor(0).unwrap();
        *total += sum_to(TELLS);
        let start = Instant::now();
        for amount in 1..=TELLS {
            counter.tell(Add(amount)).await.unwrap();
        }
        assert_eq!(counter.ask(Add(0)).await.unwrap(), *total);
        each(start, TELLS)
    })
}

pub fn bulk() -> Sampler {
    on_counters(CROWD, async |runtime, counters, total| {
        let start = Instant::now();
        for amount in 1..=SWEEPS {
            counters.tell_all((0..CROWD).map(|index| (index, Add(amount)))).await.unwrap();
        }
        runtime.quiescence(Duration::from_secs(30)).await.unwrap();
        let time = each(start, SWEEPS * u64::from(CROWD));
        *total += sum_to(SWEEPS);
        check_all(counters, *total).await;
        time
    })
}

pub fn spawn() -> Sampler {
    let runtime = runtime();
    Box::new(move || {
        block_on(async {
            let start = Instant::now();
            let counters = launch(&runtime, SPAWNS).await;
            assert_eq!(counters.actor(SPAWNS - 1).unwrap().ask(Add(0)).await.unwrap(), INITIAL);
            let time = each(start, SPAWNS.into());
            check_all(&counters, INITIAL).await;
            counters.terminate().await.unwrap();
            time
        })
    })
}

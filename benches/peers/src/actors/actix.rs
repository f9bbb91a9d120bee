//! actix: actors on arbiters, one for each core but the caller's, or on the caller's own thread.

use std::cell::Cell;
use std::thread::available_parallelism;

use actix::{Actor, Addr, Arbiter, Context, Handler, Message, System, SystemRunner};

use super::{Add, Counter, Library};

impl Actor for Counter {
    type Context = Context<Self>;
}

impl Message for Add {
    type Result = u64;
}

impl Handler<Add> for Counter {
    type Result = u64;

    fn handle(&mut self, add: Add, _: &mut Context<Self>) -> u64 {
        self.add(add)
    }
}

pub struct Actix<const ACROSS_THREADS: bool> {
    system: SystemRunner,
    arbiters: Vec<Arbiter>,
    spawned: Cell<usize>,
}

impl<const ACROSS_THREADS: bool> Library for Actix<ACROSS_THREADS> {
    const NAME: &str = if ACROSS_THREADS { "actix" } else { "actix, one thread" };
    type Address = Addr<Counter>;

    fn new() -> Self {
        let (system, cores) = (System::new(), available_parallelism().map_or(1, usize::from));
        let threads = if ACROSS_THREADS { cores.max(2) - 1 } else { 0 };
        let arbiters = (0..threads).map(|_| Arbiter::new()).collect();
        Self { system, arbiters, spawned: Cell::new(0) }
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.system.block_on(future)
    }

    async fn spawn(&self, counter: Counter) -> Self::Address {
        if !ACROSS_THREADS {
            return counter.start();
        }
        let number = self.spawned.replace(self.spawned.get() + 1);
        Counter::start_in_arbiter(&self.arbiters[number % self.arbiters.len()].handle(), |_| {
            counter
        })
    }

    fn tell(address: &Self::Address, add: Add) {
        address.do_send(add);
    }

    async fn ask(address: &Self::Address, add: Add) -> u64 {
        address.send(add).await.unwrap()
    }
}

impl<const ACROSS_THREADS: bool> Drop for Actix<ACROSS_THREADS> {
    fn drop(&mut self) {
        for arbiter in self.arbiters.drain(..) {
            arbiter.stop();
            arbiter.join().unwrap();
        }
    }
}

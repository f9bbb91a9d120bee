//! A group with a slow handler, too little memory, a flood, or unread events.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use warpring::protocol::partition_of;
use warpring::{
    Backend, Error, Kernels, LaunchOptions, PartitionedKernel, Program, Runtime, RuntimeGroup,
    block_on,
};
use warpring_core::prelude::*;

const LONG: Duration = Duration::from_secs(100);
const STALL_TIMEOUT: Duration = Duration::from_millis(200);

static IS_OPEN: AtomicBool = AtomicBool::new(false);

/// It has 1 KiB, as an order and an event do, so that few fill a budget.
#[data]
struct Tally {
    count: u64,
    ballast: [u64; 127],
}

#[data]
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "every order is to be large")]
enum Order {
    /// Replies with the count, after adding this.
    Add(u64),
    /// Waits until `IS_OPEN`.
    Wait,
    /// Sends `Add(1)` to a key.
    Pass(u64),
    /// Sends two of these with 1 less, and counts itself if this is 0.
    Split(u64),
    Emit([u64; 127]),
}

impl Handler<Order> for Tally {
    type Reply = u64;
    const SENDS: u32 = 2;

    fn handle(&mut self, order: Order, context: &mut Context<'_>) -> Result<u64, Fault> {
        let own = context.keyed_address::<Self, u64>();
        match order {
            Order::Add(more) => self.count += more,
            Order::Wait => {
                while !IS_OPEN.load(Relaxed) {
                    sleep(Duration::from_millis(5));
                }
            }
            Order::Pass(to) => context.send_by_key(own, to, Order::Add(1))?,
            Order::Split(0) => self.count += 1,
            Order::Split(left) => {
                for half in 0..2 {
                    context.send_by_key(own, 2 * left + half, Order::Split(left - 1))?;
                }
            }
            Order::Emit(event) => context.emit(event)?,
        }
        Ok(self.count)
    }
}

actor!(Tally: Order; emits [u64; 127]);
program!(Tallies: Tally);

type Handle = PartitionedKernel<Tally, u64>;

/// Two runtimes with two kernels. 4 MiB may wait between them.
async fn start(budget: u64) -> (RuntimeGroup, [Handle; 2]) {
    let builder = Runtime::builder(Program::cpu_only::<Tallies>()).backend(Backend::Cpu).threads(1);
    let builder = builder.memory_budget(budget).stall_timeout(STALL_TIMEOUT);
    let add = |kernels: Kernels, name| kernels.keyed::<Tally, u64>(name, LaunchOptions::default());
    let runtimes = [(); 2].map(|()| builder.clone().build().unwrap());
    let group = RuntimeGroup::start(runtimes, add(add(Kernels::new(), "a"), "b")).await.unwrap();
    let handles = ["a", "b"].map(|name| group.keyed_kernel(name).unwrap().with_timeout(LONG));
    (group, handles)
}

fn raise_budgets(group: &RuntimeGroup) {
    group.runtimes().iter().for_each(|runtime| runtime.set_memory_budget(1 << 30).unwrap());
}

async fn total(group: &RuntimeGroup) -> u64 {
    group.quiescence_without_loss(LONG).await.unwrap();
    group.states::<Tally, u64>("a").await.unwrap().iter().map(|(_, tally)| tally.count).sum()
}

#[track_caller]
fn lacks(result: Result<(), Error>, words: &str) {
    assert!(matches!(&result, Err(Error::Exhausted(text)) if text.contains(words)), "{result:?}");
}

#[test]
fn a_slow_handler_delays_its_own_partition() {
    block_on(async {
        let (group, [tallies, _]) = start(64 << 20).await;
        let key_in = |it| (0u64..).find(|key| partition_of(&key.to_le_bytes(), 2) == it).unwrap();
        let (slow, other) = (key_in(0), key_in(1));
        tallies.key(slow).tell(Order::Wait).await.unwrap();
        sleep(3 * STALL_TIMEOUT);
        // These leave more waiting than would hold the host back if their partition were getting on.
        let passes = (0..3000).map(|_| (other, Order::Pass(slow)));
        tallies.ask_all(passes, |count| assert_eq!(count.unwrap(), 0)).await.unwrap();
        assert_eq!(tallies.key(other).ask(Order::Add(1)).await.unwrap(), 1);
        IS_OPEN.store(true, Relaxed);
        assert_eq!(total(&group).await, 3001);
        group.shutdown().await.unwrap();
    });
}

#[test]
fn what_finds_no_memory_waits_and_new_work_is_refused() {
    block_on(async {
        let (group, [tallies, _]) = start(4 << 20).await;
        let mut accepted = 0;
        let refusal = loop {
            // Each call has keys of one partition, so it is taken or refused whole.
            let keys =
                (100 * accepted..).filter(|key: &u64| partition_of(&key.to_le_bytes(), 2) == 0);
            match tallies.tell_all(keys.take(20).map(|key| (key, Order::Add(1)))).await {
                Ok(()) => accepted += 20,
                refusal => break refusal,
            }
        };
        lacks(refusal, "memory_budget");
        raise_budgets(&group);
        tallies.key(0).tell(Order::Add(1)).await.unwrap();
        assert_eq!(total(&group).await, accepted + 1);
    });
}

#[test]
fn a_flood_is_an_error_and_goes_on_with_more_memory() {
    block_on(async {
        let (group, [tallies, _]) = start(64 << 20).await;
        tallies.key(0).tell(Order::Split(15)).await.unwrap();
        lacks(group.quiescence(Duration::MAX).await, "memory_budget");
        lacks(tallies.key(0).tell(Order::Add(1)).await, "memory_budget");
        raise_budgets(&group);
        assert_eq!(total(&group).await, 1 << 15);

        let (group, [tallies, _]) = start(64 << 20).await;
        tallies.key(0).tell(Order::Split(60)).await.unwrap();
        lacks(group.shutdown().await, "memory_budget");
    });
}

#[test]
fn unread_events_hold_up_their_own_kernel_alone() {
    block_on(async {
        let (group, [quiet, loud]) = start(64 << 20).await;
        let (hurried, mut accepted) = (loud.with_timeout(Duration::from_millis(100)), 0);
        let refusal = loop {
            match hurried.key(0).tell(Order::Emit([7; 127])).await {
                Ok(()) => accepted += 1,
                Err(Error::TimedOut) => {}
                refusal => break refusal,
            }
        };
        lacks(refusal, "unread events");
        quiet.tell_all((0..1000).map(|key| (key, Order::Add(1)))).await.unwrap();
        assert_eq!(total(&group).await, 1000);
        let mut events = loud.events();
        for _ in 0..accepted {
            assert_eq!(events.next().await, Some(Ok([7; 127])));
        }
        loud.key(0).ask(Order::Add(1)).await.unwrap();
    });
}

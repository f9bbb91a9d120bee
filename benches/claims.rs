//! The CPU back end's headline figures, each beside a plain way to do the same with `std`.
//!
//! Every reply is checked inside the timed part, on both sides of each comparison.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use warpring::compat::{
    CpuRuntime, HlcClock, HlcTimestamp, MessageEnvelope, MessageHeader, MessageQueue,
    RingKernelRuntime, SpscQueue,
};
use warpring::{Backend, LaunchOptions, Program, Runtime, block_on};
use warpring_core::prelude::*;
use zerocopy::IntoBytes;

#[data]
struct Counter {
    total: u64,
}

#[data]
struct Add(u64);

impl Handler<Add> for Counter {
    type Reply = u64;

    fn handle(&mut self, add: Add, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.total += add.0;
        Ok(self.total)
    }
}

actor!(Counter: Add);
program!(Counting: Counter);

fn runtime(program: Program) -> Runtime {
    Runtime::builder(program).backend(Backend::Cpu).threads(1).build().unwrap()
}

fn envelope(size: usize) -> MessageEnvelope {
    let header = MessageHeader::new(1, 0, 1, size, HlcTimestamp::now(1));
    MessageEnvelope { header, payload: (0..size).map(|position| position as u8).collect() }
}

fn header(c: &mut Criterion) {
    let (header, mut wire) = (envelope(64).header, [0; size_of::<MessageHeader>()]);
    let mut group = c.benchmark_group("header");
    group.bench_function("serialize and read back", |b| {
        b.iter(|| {
            wire.copy_from_slice(black_box(&header).as_bytes());
            let read = MessageHeader::read_from(black_box(&wire)).unwrap();
            assert!(black_box(&read).validate());
        });
    });
    group.bench_function("two plain copies", |b| {
        b.iter(|| {
            wire.copy_from_slice(black_box(&header).as_bytes());
            let read = *black_box(&wire);
            black_box(&read);
        });
    });
}

/// The whole payload goes to another thread and comes back. Each differs from the one before, so a
/// stale reply fails the check.
fn round_trip(c: &mut Criterion) {
    let mut group = c.benchmark_group("round trip");
    let runtime = block_on(CpuRuntime::new()).unwrap();
    let echo = block_on(runtime.launch("echo", LaunchOptions::default())).unwrap();
    let (request, requests) = mpsc::channel::<MessageEnvelope>();
    let (reply, replies) = mpsc::channel();
    let peer = thread::spawn(move || requests.iter().try_for_each(|sent| reply.send(sent).ok()));

    let through_warpring = |sent| {
        block_on(async {
            echo.send_envelope(sent).await.unwrap();
            echo.receive().await.unwrap()
        })
    };
    let through_channels = |sent| {
        request.send(sent).unwrap();
        replies.recv().unwrap()
    };
    let paths: [(_, &dyn Fn(MessageEnvelope) -> MessageEnvelope); 2] =
        [("warpring", &through_warpring), ("std mpsc", &through_channels)];
    for size in [1, 64, 256, 1024, 4096] {
        for (name, path) in paths {
            let mut sent = envelope(size);
            group.bench_function(BenchmarkId::new(name, size), |b| {
                b.iter(|| {
                    sent.payload[size - 1] = sent.payload[size - 1].wrapping_add(1);
                    assert_eq!(path(sent.clone()).payload, sent.payload);
                });
            });
        }
    }
    drop(request);
    peer.join().unwrap();
    block_on(runtime.shutdown()).unwrap();
}

fn typed_ask(c: &mut Criterion) {
    let runtime = runtime(Program::cpu_only::<Counting>());
    let kernel = block_on(runtime.launch_actors::<Counter>("one", 1, LaunchOptions::default()));
    let (counter, mut total) = (kernel.unwrap().actor(0).unwrap(), 0);
    c.benchmark_group("ask").bench_function("warpring/8", |b| {
        b.iter(|| {
            total += 1;
            assert_eq!(block_on(counter.ask(Add(1))).unwrap(), total);
        });
    });
    block_on(runtime.shutdown()).unwrap();
}

fn startup(c: &mut Criterion) {
    let mut group = c.benchmark_group("startup");
    group.bench_function("runtime, launch and shutdown", |b| {
        b.iter(|| {
            block_on(async {
                let runtime = CpuRuntime::new().await.unwrap();
                let _echo = runtime.launch("echo", LaunchOptions::default()).await.unwrap();
                runtime.shutdown().await.unwrap();
            });
        });
    });
    group.bench_function("std thread, spawn and join", |b| {
        b.iter(|| thread::spawn(|| {}).join().unwrap());
    });
}

/// One thread sends and one handles. A round is timed until its last message has been handled.
fn throughput(c: &mut Criterion) {
    const ACTORS: u32 = 1024;
    const EACH: u64 = 128;
    let indices = || (0..EACH as u32 * ACTORS).map(|number| number % ACTORS);
    let mut group = c.benchmark_group("messages");
    group.throughput(Throughput::Elements(EACH * u64::from(ACTORS)));

    let runtime = runtime(Program::cpu_only::<Counting>());
    let counters = runtime.launch_actors::<Counter>("many", ACTORS, LaunchOptions::default());
    let (counters, mut total) = (block_on(counters).unwrap(), 0);
    let adds = || indices().map(|index| (index, Add(1)));
    group.bench_function("warpring tell_all", |b| {
        b.iter(|| {
            block_on(counters.tell_all(adds())).unwrap();
            total += EACH;
            let reads = (0..ACTORS).map(|index| (index, Add(0)));
            block_on(counters.ask_all(reads, |reply| assert_eq!(reply.unwrap(), total))).unwrap();
        });
    });
    group.bench_function("warpring ask_all", |b| {
        b.iter(|| {
            let mut replies = 0;
            let check = |reply: Result<u64, _>| {
                assert_eq!(reply.unwrap(), total + 1 + replies / u64::from(ACTORS));
                replies += 1;
            };
            block_on(counters.ask_all(adds(), check)).unwrap();
            total += EACH;
        });
    });
    block_on(runtime.shutdown()).unwrap();

    // `None` asks for the totals.
    let (request, requests) = mpsc::sync_channel::<Option<(u32, u64)>>(4096);
    let (reply, replies) = mpsc::channel();
    let peer = thread::spawn(move || {
        let mut totals = vec![0; ACTORS as usize];
        for request in requests {
            match request {
                Some((index, amount)) => totals[index as usize] += amount,
                None => reply.send(totals.clone()).unwrap(),
            }
        }
    });
    let mut total = 0;
    group.bench_function("std mpsc, one way", |b| {
        b.iter(|| {
            indices().for_each(|index| request.send(Some((index, 1))).unwrap());
            total += EACH;
            request.send(None).unwrap();
            assert!(replies.recv().unwrap().iter().all(|&found| found == total));
        });
    });
    drop(request);
    peer.join().unwrap();
}

fn clock(c: &mut Criterion) {
    let (clock, remote) = (HlcClock::new(1), HlcClock::new(2).tick());
    let mut group = c.benchmark_group("hlc");
    group.bench_function("tick", |b| b.iter(|| clock.tick()));
    group.bench_function("update", |b| b.iter(|| clock.update(black_box(&remote)).unwrap()));
    group.bench_function("std SystemTime::now", |b| b.iter(SystemTime::now));
}

/// Enqueues a batch and dequeues it, on one thread. The envelopes are reused, so none is allocated.
fn queue(c: &mut Criterion) {
    let mut group = c.benchmark_group("queue");
    for size in [10, 100, 1000] {
        group.throughput(Throughput::Elements(size as u64));
        let mut batch = vec![envelope(64); size];

        let queue = SpscQueue::new(size);
        group.bench_function(BenchmarkId::new("warpring", size), |b| {
            b.iter(|| {
                batch.drain(..).for_each(|envelope| queue.try_enqueue(envelope).unwrap());
                batch.extend((0..size).map(|_| black_box(&queue).try_dequeue().unwrap()));
            });
        });
        let (sender, receiver) = mpsc::sync_channel(size);
        group.bench_function(BenchmarkId::new("std mpsc", size), |b| {
            b.iter(|| {
                batch.drain(..).for_each(|envelope| sender.try_send(envelope).unwrap());
                batch.extend((0..size).map(|_| black_box(&receiver).try_recv().unwrap()));
            });
        });
        let mut deque = VecDeque::with_capacity(size);
        group.bench_function(BenchmarkId::new("std VecDeque", size), |b| {
            b.iter(|| {
                batch.drain(..).for_each(|envelope| deque.push_back(envelope));
                batch.extend((0..size).map(|_| black_box(&mut deque).pop_front().unwrap()));
            });
        });
    }
}

criterion_group! {
    name = claims;
    config = Criterion::default()
        .sample_size(30)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(400))
        .measurement_time(Duration::from_millis(1600));
    targets = header, round_trip, typed_ask, startup, throughput, clock, queue
}
criterion_main!(claims);

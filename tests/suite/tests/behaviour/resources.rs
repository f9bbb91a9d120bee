//! What a runtime uses: allocations, memory and idle time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::iter::repeat_n;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use async_executor::LocalExecutor;
use futures_lite::future::poll_fn;
use warpring::{AskError, Error, LaunchOptions, Runtime, SendError, Topic};
use warpring_suite_actors::{Act, Add, Counter, Defer, Hop, NEWS};

use crate::driver::count;
use crate::harness::{Outcome, Target, cases, eventually, nodes};

cases!(CASES on ALL:
    messages_do_not_allocate,
    launching_and_dropping_holds_memory_constant,
    launching_and_ending_kernels_is_linear,
    timeouts_in_bulk_are_linear,
    joining_topics_is_linear,
    small_buffers_are_linear_and_share_their_mappings,
    an_idle_runtime_sleeps,
);

/// These count every thread of the process.
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static ALLOCATED_BYTES: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        ALLOCATED_BYTES.fetch_add(layout.size(), Relaxed);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: `GlobalAlloc` requires that the layout's size is not zero.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the pointer came from `alloc` with this layout, and so from the system's allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The KiB of private memory that the process has mapped.
pub fn mapped_kib() -> u64 {
    status_kib("VmData:")
}

/// A size from the process's status.
pub fn status_kib(field: &str) -> u64 {
    let text = fs::read_to_string("/proc/self/status").unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(field));
    value.expect("the status lacks that field").split_whitespace().next().unwrap().parse().unwrap()
}

/// A wait or a launch of the grid may allocate, and there is at most one for each step.
async fn messages_do_not_allocate(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(32, LaunchOptions::default().workers(1)).await;
    let ring = nodes(&runtime, "ring", 32, LaunchOptions::default().workers(2)).await;
    let actor = counters.actor(0)?;
    actor.ask(Add(1)).await?;
    // The simulator's grid is slow, and so is launched many times.
    let launches = || if target == Target::Sim { count("launches") as usize } else { 0 };
    let mut before = (launches(), ALLOCATIONS.load(Relaxed));
    let mut check = |what: &str, most: usize| {
        let now = (launches(), ALLOCATIONS.load(Relaxed));
        let (launches, allocations) = (now.0 - before.0, now.1 - before.1);
        assert!(allocations <= most + 4 * launches, "{allocations} allocations for {what}");
        before = now;
    };

    for _ in 0..4000 {
        actor.try_tell(Add(1))?;
    }
    eventually(|| counters.stats().handled == 4001);
    check("4,000 tells", 4000 / 100);

    ring.tell_all((0..200).map(|turn| (turn % 32, Hop { size: 32, left: 49 }))).await?;
    eventually(|| ring.stats().handled == 10_000);
    check("10,000 sends by handlers", 10_000 / 100);

    let asks = (0..20_000).map(|turn| (turn % 32, Add(1)));
    counters.ask_all(asks, |reply| assert!(reply.is_ok())).await?;
    // A step on a GPU answers at most 32.
    check("20,000 asks in bulk", 20_000 / if target == Target::Cpu { 8 } else { 4 });
    Ok(())
}

/// Checks that ten times the work allocates at most 20 times the bytes, which leaves room for
/// tables that double.
async fn assert_linear(
    target: Target,
    size: u32,
    work: impl AsyncFn(&Runtime, u32) -> Outcome,
) -> Outcome {
    let mut costs = Vec::new();
    for size in [size, 10 * size] {
        let runtime = target.runtime();
        let before = ALLOCATED_BYTES.load(Relaxed);
        work(&runtime, size).await?;
        runtime.shutdown().await?;
        costs.push(ALLOCATED_BYTES.load(Relaxed) - before);
    }
    assert!(costs[1] < 20 * costs[0], "{costs:?} bytes");
    Ok(())
}

/// On a GPU, each launch of the grid allocates for every worker that it is given, so that counts too.
async fn launching_and_ending_kernels_is_linear(target: Target) -> Outcome {
    assert_linear(target, target.size(100, 20), async |runtime, size| {
        let mut kernels = Vec::new();
        for number in 0..size {
            kernels.push(
                nodes(runtime, &format!("k{number}"), 1, LaunchOptions::default().mailbox(4)).await,
            );
        }
        for kernel in kernels.iter().step_by(2) {
            kernel.terminate().await?;
        }
        Ok(())
    })
    .await
}

/// Each ask is forwarded to a paused counter. So the first wave times out with every reply cell, and
/// the second while it waits for one. If a timeout woke the other asks, the polls would show it.
async fn timeouts_in_bulk_are_linear(target: Target) -> Outcome {
    assert_linear(target, target.size(500, 100), async |runtime, size| {
        let paused = LaunchOptions::default().inactive();
        let counters = runtime.launch_actors::<Counter>("counters", 1, paused).await?;
        for (name, each) in [("ask", 1), ("ask_all", 50)] {
            let options = LaunchOptions::default().mailbox(size);
            let kernel = nodes(runtime, name, 1, options).await;
            let kernel = kernel.with_timeout(Duration::from_millis(100));
            let defer =
                Defer { via: kernel.address(0), to: counters.address(0), hops: 0, act: Act::WELL };
            for expected in [AskError::TimedOut, AskError::Refused(SendError::Full(defer))] {
                let check = |result| assert_eq!(result, Err(expected));
                let call = async || match each {
                    1 => check(kernel.actor(0).unwrap().ask(defer).await),
                    _ => {
                        let result = kernel.ask_all(repeat_n((0, defer), each), check).await;
                        assert_eq!(result, Err(Error::TimedOut));
                    }
                };
                let calls = size as usize / each;
                let polls = count_polls((0..calls).map(|_| call())).await;
                assert!(polls <= 8 * calls, "{polls} polls of {calls} calls of `{name}`");
            }
        }
        Ok(counters.terminate().await?)
    })
    .await
}

/// Runs futures side by side, each with a waker of its own. Returns how often they were polled.
async fn count_polls(futures: impl Iterator<Item = impl Future<Output = ()>>) -> usize {
    let polls = &Cell::new(0);
    let executor = LocalExecutor::new();
    let tasks = futures.map(Box::pin).map(|mut future| {
        executor.spawn(poll_fn(move |context| {
            polls.set(polls.get() + 1);
            future.as_mut().poll(context)
        }))
    });
    for task in Vec::from_iter(tasks) {
        executor.run(task).await;
    }
    polls.get()
}

/// The kernel is paused, so each actor joins the large topic while publications wait.
async fn joining_topics_is_linear(target: Target) -> Outcome {
    assert_linear(target, target.size(500, 50), async |runtime, size| {
        let options = LaunchOptions::default().workers(1).mailbox(4).inactive();
        let (kernel, mut feeds) = (nodes(runtime, "nodes", size, options).await, Vec::new());
        for index in 0..size {
            let own = Topic::<Add>::named(&format!("topic {index}"));
            feeds.push(runtime.subscribe(own, 1));
            kernel.actor(index)?.subscribe(own)?;
            kernel.actor(index)?.subscribe(NEWS)?;
            if index % (size / 50) == 0 {
                runtime.publish(NEWS, Add(1)).await?;
            }
        }
        Ok(kernel.terminate().await?)
    })
    .await
}

async fn small_buffers_are_linear_and_share_their_mappings(target: Target) -> Outcome {
    let mappings = || fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    assert_linear(target, target.size(200, 30), async |runtime, size| {
        let kernel = nodes(runtime, "nodes", size, LaunchOptions::default().workers(1)).await;
        let (before, mut buffers) = (mappings(), Vec::new());
        for index in 0..size {
            buffers.push(kernel.actor(index)?.owned_buffer(&[index; 16]).await?);
        }
        // The system merges neighbouring mappings, until there are gaps between them.
        for &buffer in buffers.iter().step_by(2) {
            kernel.free_buffer(buffer).await?;
        }
        assert!(mappings() < before + 50, "{} mappings, after {before}", mappings());
        assert_eq!(kernel.read_buffer(buffers[size as usize - 1]).await?, [size - 1; 16]);
        Ok(())
    })
    .await
}

async fn launching_and_dropping_holds_memory_constant(target: Target) -> Outcome {
    let runtime = target.runtime();
    let cycle = async |rounds| -> Outcome {
        for round in 0..rounds {
            let options = LaunchOptions::default().workers(1);
            let kernel =
                runtime.launch_actors::<Counter>(&format!("k{round}"), 100_000, options).await?;
            if round % 2 == 0 {
                kernel.actor(0)?.tell(Add(1)).await?;
            }
        }
        Ok(())
    };
    // Each kernel maps 3 MiB, so a leak of them all would be hundreds.
    let size = || (LIVE_BYTES.load(Relaxed), mapped_kib());
    cycle(50).await?;
    let (heap, mapped) = size();
    cycle(400).await?;
    eventually(|| size().0 < heap + (32 << 10) && size().1 < mapped + (100 << 10));
    Ok(runtime.shutdown().await?)
}

async fn an_idle_runtime_sleeps(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(64, LaunchOptions::default()).await;
    assert_eq!(counters.actor(0)?.ask(Add(1)).await?, 1);
    // The nanoseconds that the runtime's threads have run.
    let busy = || -> u64 {
        let read = |task: &fs::DirEntry, file| {
            fs::read_to_string(task.path().join(file)).unwrap_or_default()
        };
        (fs::read_dir("/proc/self/task").unwrap().flatten())
            .filter(|task| read(task, "comm").starts_with("warpring-"))
            .filter_map(|task| read(&task, "schedstat").split(' ').next()?.parse::<u64>().ok())
            .sum()
    };
    assert!(busy() > 0, "no thread of the runtime has a `schedstat`");
    eventually(|| {
        let before = busy();
        thread::sleep(Duration::from_millis(200));
        busy().abs_diff(before) < 2_000_000
    });
    assert_eq!(counters.actor(0)?.ask(Add(1)).await?, 2);
    Ok(())
}

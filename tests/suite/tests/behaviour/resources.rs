//! What a runtime uses: allocations, memory and idle time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use warpring::LaunchOptions;
use warpring_suite_actors::{Add, Counter};

use crate::harness::{Outcome, Target, cases, eventually};

cases!(CASES on ALL:
    messages_do_not_allocate,
    launching_and_dropping_holds_memory_constant,
    an_idle_runtime_sleeps,
);

thread_local! {
    static ALLOCATIONS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A number from a `/proc` status file.
fn status(path: &str, field: &str) -> u64 {
    let text = fs::read_to_string(path).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(field));
    value.map_or(0, |value| value.split_whitespace().next().unwrap().parse().unwrap())
}

async fn messages_do_not_allocate(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(32, LaunchOptions::default().workers(1)).await;
    let actor = counters.actor(0)?;
    let before = ALLOCATIONS.get();
    for _ in 0..4000 {
        actor.try_tell(Add(1))?;
    }
    assert_eq!(ALLOCATIONS.get(), before);

    // The bulk path allocates for its queues, and when it parks, which is at most once for a step.
    counters
        .ask_all((0..20_000).map(|turn| (turn % 32, Add(1))), |reply| assert!(reply.is_ok()))
        .await?;
    let allocations = ALLOCATIONS.get() - before;
    assert!(allocations < 20_000 / 8, "{allocations} allocations");
    Ok(())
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
    let size = || (LIVE_BYTES.load(Relaxed), status("/proc/self/status", "VmData:"));
    cycle(50).await?;
    let (heap, mapped_kib) = size();
    cycle(400).await?;
    eventually(|| size().0 < heap + (32 << 10) && size().1 < mapped_kib + (100 << 10));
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
    assert!(busy() > 0);
    eventually(|| {
        let before = busy();
        thread::sleep(Duration::from_millis(200));
        busy().abs_diff(before) < 2_000_000
    });
    assert_eq!(counters.actor(0)?.ask(Add(1)).await?, 2);
    Ok(())
}

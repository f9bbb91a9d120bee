//! Nobody starves. These tests count the handlers or calls that get ahead of one that waits.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use futures_lite::future::poll_once;
use warpring::compat::RingKernelRuntime;
use warpring::{Error, Kernel, LaunchOptions, Program, Runtime, SendError, Topic, block_on};
use warpring_core::Actor;
use warpring_core::prelude::*;
use warpring_suite_actors::{Act, Add, Counter, NEWS, Shout};

use crate::harness::{Outcome, Target, cases, eventually, lossless, nodes, start, totals};

cases!(CASES on ALL:
    timers_and_topics_leave_the_host_its_room,
    a_loop_of_ready_calls_yields,
    a_kept_send_blocks_nobody,
);

cases!(GRID on CUDA: a_kept_call_to_the_grid_blocks_nobody);

// Only a handler on the CPU can sleep.
cases!(SLOW_HANDLERS on CPU:
    control_calls_wait_only_for_the_running_handler,
    a_reply_does_not_wait_for_later_handlers,
    slow_handlers_are_not_taken_for_a_hung_one,
    a_waiting_sender_is_not_shut_out,
    a_kept_call_to_a_busy_thread_blocks_nobody,
);

/// How many naps have begun in this process.
static NAPS: AtomicU64 = AtomicU64::new(0);

#[data]
struct Sleeper;

/// Sleeps, and replies with how many naps began before it.
#[data]
#[derive(Clone, Copy, PartialEq)]
struct Nap {
    micros: u64,
}

impl Handler<Nap> for Sleeper {
    type Reply = u64;

    fn handle(&mut self, nap: Nap, _: &mut Context<'_>) -> Result<u64, Fault> {
        let earlier = NAPS.fetch_add(1, SeqCst);
        thread::sleep(Duration::from_micros(nap.micros));
        Ok(earlier)
    }
}

actor!(Sleeper: Nap);
program!(Sleepers: Sleeper);

const LONG: Nap = Nap { micros: 15_000 };

/// One or two handlers should get ahead. The rest is for a busy machine, and a whole step has 256.
const FEW: u64 = 20;

/// A paused kernel of two sleepers on one worker.
async fn sleepers(mailbox: u32) -> (Runtime, Kernel<Sleeper>) {
    let builder = Runtime::builder(Program::cpu_only::<Sleepers>());
    let runtime = builder.threads(1).stall_timeout(Duration::from_secs(1)).build().unwrap();
    let options = LaunchOptions::default().workers(1).mailbox(mailbox).room_to_spawn(8).inactive();
    let kernel = runtime.launch_actors("sleepers", 2, options).await.unwrap();
    (runtime, kernel)
}

async fn control_calls_wait_only_for_the_running_handler(_: Target) -> Outcome {
    let folder = tempfile::tempdir()?;
    for call in ["terminate", "deactivate", "stop", "buffer", "launch", "checkpoint"] {
        let (runtime, kernel) = sleepers(300).await;
        kernel.tell_all([(0, LONG); 300]).await?;
        let before = NAPS.load(SeqCst);
        kernel.activate().await?;
        eventually(|| NAPS.load(SeqCst) > before + 1);
        match call {
            "terminate" => kernel.terminate().await?,
            "deactivate" => kernel.deactivate().await?,
            "stop" => _ = kernel.actor(1)?.stop().await?,
            "buffer" => _ = kernel.shared_buffer(&[1u32]).await?,
            "launch" => runtime.launch("echo", LaunchOptions::default()).await?.terminate().await?,
            _ => runtime.checkpoint(folder.path().join("state"), &[]).await?,
        }
        // The handlers go on while a checkpoint's file is synced.
        let (naps, most) =
            (NAPS.load(SeqCst) - before, if call == "checkpoint" { 200 } else { FEW });
        assert!(naps < most, "`{call}` waited for {naps} handlers");
        kernel.terminate().await?;
    }
    Ok(())
}

/// The quick handlers come first, so that the slow ones take the worker by surprise.
async fn a_reply_does_not_wait_for_later_handlers(_: Target) -> Outcome {
    let (_runtime, kernel) = sleepers(400).await;
    let actor = kernel.actor(0)?;
    kernel.tell_all([(0, Nap { micros: 0 }); 20]).await?;
    let asking = start(actor.ask(Nap { micros: 0 })).await;
    kernel.tell_all([(1, LONG); 300]).await?;
    kernel.activate().await?;
    assert_eq!(asking.await?, 20);
    let later = NAPS.load(SeqCst) - 21;
    assert!(later < FEW, "the reply waited for {later} handlers");
    Ok(kernel.terminate().await?)
}

/// Together they take longer than the stall timeout.
async fn slow_handlers_are_not_taken_for_a_hung_one(_: Target) -> Outcome {
    let (runtime, kernel) = sleepers(100).await;
    let mut faults = runtime.faults(1);
    kernel.tell_all([(0, LONG); 80]).await?;
    kernel.drain().await?;
    assert_eq!((faults.try_next(), kernel.stats().handled), (None, 80));
    Ok(())
}

async fn a_waiting_sender_is_not_shut_out(_: Target) -> Outcome {
    const SHORT: Nap = Nap { micros: 500 };
    const NAP_TIME: Topic<Nap> = Topic::named("nap time");
    for rival in ["timers", "a topic", "a bulk sender", "a loop of tells"] {
        let (runtime, kernel) = sleepers(8).await;
        let (target, before) = (kernel.actor(0)?, NAPS.load(SeqCst));
        target.subscribe(NAP_TIME)?;
        kernel.activate().await?;
        // Each rival goes on until the runtime has stopped.
        let flood = async || match rival {
            "timers" => eventually(|| {
                let mut results = (0..20).map(|_| target.tell_after(Duration::ZERO, SHORT));
                results.any(|result| result == Err(SendError::Stopped(SHORT)))
            }),
            "a topic" => while runtime.publish(NAP_TIME, SHORT).await.is_ok() {},
            "a bulk sender" => drop(kernel.tell_all(std::iter::repeat((0, SHORT))).await),
            _ => while target.tell(SHORT).await.is_ok() {},
        };
        let asks = async || {
            eventually(|| NAPS.load(SeqCst) > before + 50);
            let mut worst = 0;
            for _ in 0..5 {
                let asked_at = NAPS.load(SeqCst);
                worst = worst.max(kernel.actor(1)?.ask(SHORT).await? - asked_at);
            }
            Ok::<_, Error>(worst)
        };
        let worst = thread::scope(|scope| {
            scope.spawn(|| block_on(flood()));
            let worst = block_on(asks());
            block_on(kernel.terminate()).and(block_on(runtime.shutdown())).and(worst)
        })?;
        assert!(worst < 500, "{rival} got {worst} messages ahead of an ask");
    }
    Ok(())
}

async fn timers_and_topics_leave_the_host_its_room(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(1).mailbox(8).inactive();
    let (runtime, counters) = target.counters(500, options).await;
    for index in 0..500 {
        counters.actor(index)?.subscribe(NEWS)?;
        counters.actor(index)?.tell_after(Duration::ZERO, Add(1))?;
    }
    runtime.publish(NEWS, Add(1)).await?;
    eventually(|| counters.stats().queued >= 32);
    let last = counters.actor(499)?;
    let asking = start(last.try_ask(Add(0))).await;
    (0..7).try_for_each(|_| last.try_tell(Add(0)))?;
    counters.activate().await?;
    assert_eq!(asking.await?, 0, "the ask waited behind the whole backlog");
    eventually(|| counters.stats().handled == 1008);
    Ok(())
}

/// Checks that one poll does not get through 2,000 calls.
async fn assert_yields<T>(name: &str, mut call: impl AsyncFnMut() -> T) {
    let calls = async {
        for _ in 0..2000 {
            call().await;
        }
    };
    assert!(poll_once(calls).await.is_none(), "a loop of `{name}` did not yield");
}

async fn a_loop_of_ready_calls_yields(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let actor = counters.actor(0)?;
    assert_yields("quiescence", async || runtime.quiescence(Duration::MAX).await).await;
    assert_yields("publish", async || runtime.publish(NEWS, Add(1)).await).await;
    assert_yields("tell", async || actor.tell(Add(1)).await).await;
    assert_yields("tell_all", async || counters.tell_all([(0, Add(1))]).await).await;
    assert_yields("ask", async || actor.ask(Add(1)).await).await;
    assert_yields("activate", async || counters.activate().await).await;

    let kernel = nodes(&runtime, "nodes", 1, LaunchOptions::default()).await;
    kernel.tell_all((0..2000).map(|value| (0, Shout { value, end: Act::WELL }))).await?;
    lossless(&runtime).await;
    let mut events = kernel.events();
    assert_yields("next", async || events.next().await).await;

    // Calls that fail at once are ready too.
    counters.terminate().await?;
    assert_yields("a refused tell", async || actor.tell(Add(1)).await).await;
    assert_yields("a refused ask", async || actor.ask(Add(1)).await).await;
    Ok(())
}

/// The kept futures wait first for the mailbox's one slot, and are not polled when their turn comes.
async fn a_kept_send_blocks_nobody(target: Target) -> Outcome {
    let options = LaunchOptions::default().mailbox(1).inactive();
    let (runtime, counters) = target.counters(1, options).await;
    let actor = counters.actor(0)?;
    actor.try_tell(Add(1))?;
    let tell = start(actor.tell(Add(100))).await;
    let ask = start(actor.ask(Add(100))).await;
    let tell_all = start(counters.tell_all([(0, Add(100)); 2])).await;
    let ask_all = start(counters.ask_all([(0, Add(100)); 2], drop)).await;
    counters.activate().await?;

    actor.tell(Add(1)).await?;
    counters.tell_all([(0, Add(1)); 3]).await?;
    assert_eq!(actor.ask(Add(1)).await?, 6);
    ask_all.await?;
    tell_all.await?;
    ask.await?;
    tell.await?;
    lossless(&runtime).await;
    assert_eq!(totals(&counters).await, [606]);
    Ok(())
}

async fn a_kept_call_to_a_busy_thread_blocks_nobody(_: Target) -> Outcome {
    let (runtime, kernel) = sleepers(4000).await;
    kernel.tell_all((0..4000).map(|_| (0, Nap { micros: 3000 }))).await?;
    kernel.activate().await?;
    assert_kept_calls_block_nobody(&runtime, &kernel, || Sleeper).await
}

async fn a_kept_call_to_the_grid_blocks_nobody(target: Target) -> Outcome {
    let (runtime, counters) = target.counters(1, LaunchOptions::default().room_to_spawn(8)).await;
    assert_kept_calls_block_nobody(&runtime, &counters, Counter::default).await
}

/// Each call is left after one poll, two, and three, so that it stands at each of its waits.
async fn assert_kept_calls_block_nobody<A: Actor>(
    runtime: &Runtime,
    kernel: &Kernel<A>,
    state: fn() -> A,
) -> Outcome {
    type Call<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + 'a>>;
    let (buffer, folder) = (kernel.shared_buffer(&[1u32]).await?, tempfile::tempdir()?);
    let calls = |name: String| -> [Call<'_>; 7] {
        let options = LaunchOptions::default();
        [
            Box::pin(async move { runtime.launch(&name, options).await.map(drop) }),
            Box::pin(async move { kernel.spawn(state()).await?.stop().await.map(drop) }),
            Box::pin(async { kernel.free_buffer(kernel.shared_buffer(&[2u32]).await?).await }),
            Box::pin(async move { kernel.read_buffer(buffer).await.map(drop) }),
            Box::pin(kernel.write_buffer(buffer, 0, &[3])),
            Box::pin(kernel.activate()),
            Box::pin(runtime.checkpoint(folder.path().join("state"), &[])),
        ]
    };
    let mut kept = Vec::new();
    for polls in 1..=3 {
        'calls: for mut call in calls(format!("kept {polls}")) {
            for _ in 0..polls {
                thread::sleep(Duration::from_millis(4));
                if poll_once(&mut call).await.transpose()?.is_some() {
                    continue 'calls;
                }
            }
            kept.push(call);
        }
        for call in calls(format!("awaited {polls}")) {
            call.await?;
        }
    }
    assert!(!kept.is_empty());
    for call in kept.into_iter().rev() {
        call.await?;
    }
    Ok(kernel.terminate().await?)
}

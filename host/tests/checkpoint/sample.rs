//! A runtime with something in every part of the format, and the check of what comes back.

use std::time::Duration;

use futures_lite::future::poll_once;
use warpring::{
    AskError, Buffer, Checkpoint, Error, Kernel, KernelState, LaunchOptions, Policy, Runtime,
    Supervision, Tier, Timer, Topic, block_on,
};
use warpring_core::{Addr, BufferError, data};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::actors::{
    Append, Arrange, Clerk, Digits, Fail, PROGRAM, Pair, Pass, Passed, Read, Report, Swap, Swapper,
};
use crate::saved;

const NEWS: Topic<Append> = Topic::named("news");
/// A window of restarts that is still open whenever the stored file is read.
const MILLENNIUM: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

/// The application's bytes.
#[data]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Extra {
    timer: Timer,
    child: Addr<Digits>,
    /// Shared, owned by actor 1, and two that were freed. The owned one has the first's place.
    buffers: [Buffer<Pair>; 4],
}

/// One whose draining kernel does not give up while it is held up.
fn patient_runtime() -> Runtime {
    Runtime::builder(PROGRAM).threads(1).drain_grace(Duration::from_secs(3600)).build().unwrap()
}

/// A new checkpoint of the sample.
pub fn bytes() -> Vec<u8> {
    block_on(fill(&patient_runtime())).unwrap()
}

async fn fill(runtime: &Runtime) -> Result<Vec<u8>, Error> {
    let digits = |number| LaunchOptions::default().initial(Digits { number });
    let restart = Supervision::default().on_fault(Policy::Restart).limit(2, MILLENNIUM);
    runtime.launch_actors("ended", 1, digits(0)).await?.terminate().await?;

    let options = digits(7).supervision(restart).room_to_spawn(2).workers(2);
    let slots = runtime.launch_actors("slots", 3, options).await?;
    let child = slots.spawn(Digits { number: 5 }).await?;
    child.ask(Fail).await.unwrap_err();
    child.ask(Append(1)).await?;
    slots.actor(1)?.ask(Append(2)).await?;
    slots.actor(2)?.stop().await?;

    let options = digits(4).supervision(restart.one_for_all());
    let all = runtime.launch_actors("all", 2, options).await?;
    all.actor(0)?.ask(Fail).await.unwrap_err();
    all.actor(1)?.ask(Append(3)).await?;
    let stop = Supervision::default().on_fault(Policy::Stop).on_panic(Policy::Restart);
    let fallen =
        runtime.launch_actors("fallen", 2, digits(0).supervision(stop.one_for_all())).await?;
    fallen.actor(0)?.ask(Fail).await.unwrap_err();

    // The stop and two of the clerk's digits fit, and the third waits for room.
    let paused = runtime.launch_actors("paused", 2, digits(0).workers(1).mailbox(3)).await?;
    paused.deactivate().await?;
    assert!(poll_once(paused.actor(0)?.ask(Append(1))).await.is_none());
    let charges = [0, 1].map(|index| paused.address(index));
    let state = Clerk { charges, timer: Timer::default(), weight: -0.1 };
    let options = LaunchOptions::default().initial(state).feeds(&paused);
    let clerks = runtime.launch_actors("clerks", 1, options).await?;
    clerks.actor(0)?.ask(Arrange).await?;
    clerks.tell_all([2, 3, 4].map(|digit| (0, Pass(digit)))).await?;

    let created =
        runtime.launch_actors("created", 2, digits(0).tier(Tier::Observable).inactive()).await?;
    created.actor(1)?.subscribe(NEWS)?;
    runtime.publish(NEWS, Append(8)).await?;

    // This kernel cannot finish draining while the one that it feeds is paused.
    let sink = runtime.launch_actors("sink", 1, digits(0).mailbox(1).inactive()).await?;
    let options =
        LaunchOptions::default().initial(Clerk { charges: [sink.address(0); 2], ..state });
    let leaving = runtime.launch_actors("leaving", 1, options.feeds(&sink)).await?;
    leaving.tell_all([5, 6, 7].map(|digit| (0, Pass(digit)))).await?;
    assert!(poll_once(leaving.drain()).await.is_none());

    let options = LaunchOptions::default().tier(Tier::Checked).inactive();
    let swappers = runtime.launch_actors::<Swapper>("swappers", 2, options).await?;
    let shared = swappers.shared_buffer(&[Pair(1, 2)]).await?;
    let stale = swappers.shared_buffer(&[Pair(0, 0)]).await?;
    swappers.free_buffer(stale).await?;
    let owned = swappers.actor(1)?.owned_buffer(&[Pair(3, 4), Pair(5, 6)]).await?;
    let freed = swappers.shared_buffer(&[Pair(0, 0)]).await?;
    swappers.free_buffer(freed).await?;
    swappers.actor(1)?.tell(Swap(owned)).await?;

    let ticked = runtime.launch_actors("ticked", 1, digits(0)).await?;
    let timer = ticked.actor(0)?.tell_every(Duration::from_millis(50), Append(0))?;
    while clerks.stats().handled < 3 {
        std::thread::yield_now();
    }
    let extra = Extra { timer, child: child.address(), buffers: [shared, owned, stale, freed] };
    Ok(saved(runtime, extra.as_bytes()))
}

async fn numbers(kernel: &Kernel<Digits>) -> Vec<Option<u64>> {
    let (all, mut numbers) = ((0..kernel.actors()).map(|index| (index, Read)), Vec::new());
    kernel.ask_all(all, |number| numbers.push(number.ok())).await.unwrap();
    numbers
}

async fn check(checkpoint: Checkpoint) -> Result<(), Error> {
    let Extra { timer, child, buffers } = Extra::read_from_bytes(checkpoint.extra()).unwrap();
    let runtime = patient_runtime();
    runtime.restore(checkpoint).await?;
    let kernel = |name| runtime.kernel::<Digits>(name);
    assert!(kernel("ended").is_err());

    let slots = kernel("slots")?;
    assert_eq!(numbers(&slots).await, [Some(7), Some(72), None]);
    let child = slots.actor_at(child)?;
    assert_eq!(child.ask(Read).await?, 51);
    for after_failure in [Ok(5), Err(AskError::Stopped)] {
        child.ask(Fail).await.unwrap_err();
        assert_eq!(child.ask(Read).await, after_failure);
    }
    for _ in 0..3 {
        slots.spawn(Digits::default()).await?;
    }
    assert!(matches!(slots.spawn(Digits::default()).await, Err(Error::Exhausted(_))));

    let all = kernel("all")?;
    for expected in [[Some(4), Some(43)], [Some(4); 2], [None; 2]] {
        assert_eq!(numbers(&all).await, expected);
        all.actor(0)?.ask(Fail).await.unwrap_err();
    }
    assert_eq!(numbers(&kernel("fallen")?).await, [None; 2]);

    let (swappers, [shared, owned, stale, freed]) =
        (runtime.kernel::<Swapper>("swappers")?, buffers);
    assert!(swappers.verification().is_some() && all.observation().is_none());
    swappers.activate().await?;
    for (index, buffer, error) in [
        (1, shared, BufferError::Shared),
        (0, owned, BufferError::NotOwner),
        (1, stale, BufferError::Unknown),
        (1, freed, BufferError::Unknown),
    ] {
        assert_eq!(
            swappers.actor(index)?.ask(Swap(buffer)).await,
            Err(AskError::Fault(error.into()))
        );
    }
    assert_eq!(swappers.read_buffer(shared).await?, [Pair(1, 2)]);
    assert_eq!(swappers.read_buffer(owned).await?, [Pair(4, 3), Pair(6, 5)]);
    assert_ne!(swappers.shared_buffer(&[Pair(0, 0)]).await?, freed);

    let ticked = kernel("ticked")?;
    while ticked.stats().handled < 2 {
        std::thread::sleep(Duration::from_millis(1));
    }
    runtime.cancel(timer);

    let (paused, created) = (kernel("paused")?, kernel("created")?);
    assert_eq!((paused.state(), created.state()), (KernelState::Paused, KernelState::Created));
    assert!(paused.drain().await.is_err(), "the clerks feed it");
    runtime.publish(NEWS, Append(9)).await?;
    assert!(created.observation().is_some() && created.verification().is_none());
    assert!(runtime.kernel::<Clerk>("leaving").is_err());
    kernel("sink")?.activate().await?;
    paused.activate().await?;
    created.activate().await?;
    runtime.quiescence(Duration::MAX).await?;
    assert_eq!(numbers(&paused).await, [Some(1234), None]);
    assert_eq!(numbers(&kernel("sink")?).await, [Some(567)]);
    assert_eq!(numbers(&created).await, [Some(0), Some(89)]);

    let clerks = runtime.kernel::<Clerk>("clerks")?;
    let mut events = clerks.events();
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| events.try_next())), [2, 3, 4].map(Passed));
    let status = clerks.actor(0)?.ask(Report).await?;
    assert_eq!((status.clerk.charges[0], status.clerk.weight), (paused.address(0), -0.1));
    assert!(status.micros >= status.clerk.timer.stamp >> 12);
    // Both timers still answer to their names: the one cancelled above is gone, and this one goes.
    let has = |timer: Timer| {
        saved(&runtime, &[]).windows(16).filter(|bytes| *bytes == timer.as_bytes()).count()
    };
    assert_eq!((has(timer), has(status.clerk.timer)), (0, 2));
    runtime.cancel(status.clerk.timer);
    assert_eq!(has(status.clerk.timer), 1, "only the clerk's state has it");
    runtime.shutdown().await
}

fn check_with_any_workers(bytes: &[u8]) {
    let checkpoint = Checkpoint::from_bytes(bytes, PROGRAM).unwrap();
    for checkpoint in [checkpoint.clone(), checkpoint.clone().workers(1), checkpoint.workers(3)] {
        block_on(check(checkpoint)).unwrap();
    }
}

#[test]
fn a_new_file_brings_everything_back() {
    check_with_any_workers(&bytes());
}

/// `fill` wrote it, with the first release. It must never be written again.
#[test]
fn the_file_of_version_1_brings_everything_back() {
    check_with_any_workers(include_bytes!("v1.checkpoint"));
}

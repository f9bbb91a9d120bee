//! A runtime with something in every part of the format, and the check of what comes back.

use std::time::Duration;

use futures_lite::future::poll_once;
use warpring::{
    AskError, Checkpoint, Error, Kernel, KernelState, LaunchOptions, Policy, Runtime, Supervision,
    Timer, Topic, block_on,
};
use zerocopy::{FromBytes, IntoBytes};

use crate::actors::{Append, Arrange, Clerk, Digits, Fail, PROGRAM, Pass, Passed, Read, Report};
use crate::{runtime, saved};

const NEWS: Topic<Append> = Topic::named("news");
/// A window of restarts that is still open whenever the stored file is read.
const MILLENNIUM: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

/// A new checkpoint of the sample.
pub fn bytes() -> Vec<u8> {
    block_on(fill(&runtime(PROGRAM))).unwrap()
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

    // Two of the clerk's messages fit, and the third waits for room.
    let paused = runtime.launch_actors("paused", 2, digits(0).workers(1).mailbox(3)).await?;
    paused.deactivate().await?;
    assert!(poll_once(paused.actor(0)?.ask(Append(1))).await.is_none());
    let charges = [0, 1].map(|index| paused.address(index));
    let state = Clerk { charges, timer: Timer::default(), weight: -0.1 };
    let options = LaunchOptions::default().initial(state).feeds(&paused);
    let clerks = runtime.launch_actors("clerks", 1, options).await?;
    clerks.actor(0)?.ask(Arrange).await?;
    clerks.tell_all([2, 3, 4].map(|digit| (0, Pass(digit)))).await?;

    let created = runtime.launch_actors("created", 2, digits(0).inactive()).await?;
    created.actor(1)?.subscribe(NEWS)?;
    runtime.publish(NEWS, Append(8)).await?;
    let ticked = runtime.launch_actors("ticked", 1, digits(0)).await?;
    let timer = ticked.actor(0)?.tell_every(Duration::from_millis(50), Append(0))?;
    while clerks.stats().handled < 3 {
        std::thread::yield_now();
    }
    Ok(saved(runtime, &[timer.as_bytes(), child.address().as_bytes()].concat()))
}

async fn numbers(kernel: &Kernel<Digits>) -> Vec<Option<u64>> {
    let (all, mut numbers) = ((0..kernel.actors()).map(|index| (index, Read)), Vec::new());
    kernel.ask_all(all, |number| numbers.push(number.ok())).await.unwrap();
    numbers
}

async fn check(checkpoint: Checkpoint) -> Result<(), Error> {
    let (timer, child) = Timer::read_from_prefix(checkpoint.extra()).unwrap();
    let (child, runtime) = (FromBytes::read_from_bytes(child).unwrap(), runtime(PROGRAM));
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

    let ticked = kernel("ticked")?;
    while ticked.stats().handled < 2 {
        std::thread::sleep(Duration::from_millis(1));
    }
    runtime.cancel(timer);

    let (paused, created) = (kernel("paused")?, kernel("created")?);
    assert_eq!((paused.state(), created.state()), (KernelState::Paused, KernelState::Created));
    assert!(paused.drain().await.is_err(), "the clerks feed it");
    runtime.publish(NEWS, Append(9)).await?;
    paused.activate().await?;
    created.activate().await?;
    runtime.quiescence(Duration::MAX).await?;
    assert_eq!(numbers(&paused).await, [Some(1234), None]);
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

//! What version 2 adds: waiting publications, and the options `overflow` and `cancel_timers`.

use std::time::Duration;

use warpring::{
    Checkpoint, CheckpointError, Error, LaunchOptions, Policy, Runtime, Supervision, Timer, Topic,
    block_on,
};

use crate::actors::{Append, Clerk, Digits, Fail, PROGRAM, Pass, Read};
use crate::{refusal, runtime, sample, saved};

const NEWS: Topic<Append> = Topic::named("news");

/// More than fit the 32 slots that a small mailbox has for topics.
const READERS: u32 = 36;

async fn fill(runtime: &Runtime) -> Result<Vec<u8>, Error> {
    let options = LaunchOptions::<Digits>::default().workers(1).mailbox(1).inactive();
    let readers = runtime.launch_actors("readers", READERS, options.clone()).await?;
    (0..READERS).try_for_each(|index| readers.actor(index)?.subscribe(NEWS))?;
    runtime.publish(NEWS, Append(1)).await?;
    runtime.publish(NEWS, Append(2)).await?;
    readers.actor(0)?.unsubscribe(NEWS);
    runtime.publish(NEWS, Append(3)).await?;

    let sink = runtime.launch_actors("sink", 1, options.overflow()).await?;
    let state = Clerk { charges: [sink.address(0); 2], timer: Timer::default(), weight: 0.0 };
    let clerks =
        runtime.launch_actors("clerks", 1, LaunchOptions::default().initial(state)).await?;
    clerks.ask_all([4, 5, 6].map(|digit| (0, Pass(digit))), Result::unwrap).await?;

    let supervision = Supervision::default().on_fault(Policy::Restart).cancel_timers();
    let options = LaunchOptions::<Digits>::default().mailbox(1).supervision(supervision);
    let _forgetful = runtime.launch_actors("forgetful", 1, options).await?;
    Ok(saved(runtime, &[]))
}

async fn check(checkpoint: Checkpoint) -> Result<(), Error> {
    let runtime = runtime(PROGRAM);
    runtime.restore(checkpoint).await?;
    let kernel = |name| runtime.kernel::<Digits>(name);
    let (readers, sink) = (kernel("readers")?, kernel("sink")?);
    let clerks = runtime.kernel::<Clerk>("clerks")?;
    clerks.ask_all([7, 8].map(|digit| (0, Pass(digit))), Result::unwrap).await?;
    readers.activate().await?;
    sink.activate().await?;
    runtime.quiescence_without_loss(Duration::MAX).await?;
    assert_eq!(sink.actor(0)?.ask(Read).await?, 45678);
    for index in 0..READERS {
        assert_eq!(readers.actor(index)?.ask(Read).await?, if index == 0 { 12 } else { 123 });
    }

    // The kernel has room for two timers, and each restart makes room again.
    let forgetful = kernel("forgetful")?.actor(0)?;
    for _ in 0..2 {
        let set = |_: &u32| forgetful.tell_after(Duration::MAX, Append(0)).is_ok();
        assert_eq!((0..5).filter(set).count(), 2);
        forgetful.ask(Fail).await.unwrap_err();
        runtime.quiescence(Duration::MAX).await?;
    }
    runtime.shutdown().await
}

fn check_with_any_workers(bytes: &[u8]) {
    let checkpoint = Checkpoint::from_bytes(bytes, PROGRAM).unwrap();
    for checkpoint in [checkpoint.clone(), checkpoint.workers(3)] {
        block_on(check(checkpoint)).unwrap();
    }
}

#[test]
fn a_new_file_brings_everything_back() {
    check_with_any_workers(&block_on(fill(&runtime(PROGRAM))).unwrap());
}

/// `fill` wrote it. It must never be written again.
#[test]
fn the_stored_file_brings_everything_back() {
    check_with_any_workers(include_bytes!("v2.checkpoint"));
}

#[test]
fn a_file_that_needs_none_of_this_still_has_the_newest_version() {
    assert_eq!(sample::bytes()[8..12], 6u32.to_le_bytes());
}

#[test]
fn a_file_that_claims_the_other_version_is_corrupt() {
    let files: [&[u8]; 2] = [include_bytes!("v1.checkpoint"), include_bytes!("v2.checkpoint")];
    for mut bytes in files.map(Vec::from) {
        bytes[8] ^= 3;
        assert!(matches!(refusal(&bytes, PROGRAM), CheckpointError::Corrupt(_)));
    }
}

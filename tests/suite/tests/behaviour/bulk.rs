//! The bulk path.

use std::thread;
use std::time::Duration;

use warpring::{AskError, Error, Fault, LaunchOptions, SendError, block_on};
use warpring_suite_actors::{Act, Add, Counter, Get};

use crate::harness::{Outcome, Target, cases, start};

cases!(CASES on ALL:
    replies_come_in_input_order,
    a_fault_concerns_its_message_alone,
    streams_share_few_reply_cells,
    a_bad_index_is_handed_back,
    unsent_messages_are_handed_back,
    a_silent_kernel_times_out,
);

fn workload(seed: u64, actors: u32, length: usize) -> Vec<(u32, Add)> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| (random.u32(..actors), Add(random.u64(..)))).collect()
}

async fn replies_come_in_input_order(target: Target) -> Outcome {
    for (workers, mailbox, length) in [(1, 4096, 10_000), (5, 100, 10_000), (3, 1, 300)] {
        let options = LaunchOptions::default().workers(workers).mailbox(mailbox);
        let (_runtime, counters) = target.counters(101, options).await;
        let (told, asked) = (workload(1, 101, length), workload(2, 101, length));
        let mut model = [Counter::default(); 101];
        let mut apply = |&(index, Add(value)): &(u32, Add)| model[index as usize].add(value);
        told.iter().for_each(|message| _ = apply(message));
        let expected: Vec<_> = asked.iter().map(apply).map(Ok).collect();

        counters.tell_all(told).await?;
        let mut replies = Vec::new();
        counters.ask_all(asked, |reply| replies.push(reply)).await?;
        assert!(replies == expected);
        let mut states = Vec::new();
        counters
            .ask_all((0..101).map(|index| (index, Get)), |state| states.push(state.unwrap()))
            .await?;
        assert_eq!(states, model);
    }
    Ok(())
}

async fn a_fault_concerns_its_message_alone(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(1, LaunchOptions::default()).await;
    let mut replies = Vec::new();
    let acts = [Act::WELL, Act::FAULT, Act::WELL].map(|act| (0, act));
    counters.ask_all(acts, |reply| replies.push(reply)).await?;
    assert_eq!(replies, [Ok(1), Err(AskError::Fault(Fault::new(7))), Ok(2)]);
    Ok(())
}

async fn streams_share_few_reply_cells(target: Target) -> Outcome {
    let (_runtime, counters) =
        target.counters(64, LaunchOptions::default().workers(4).mailbox(16)).await;
    thread::scope(|scope| {
        for seed in 0..3 {
            let stream = counters.ask_all(workload(seed, 64, 3000), |reply| assert!(reply.is_ok()));
            scope.spawn(|| block_on(stream).unwrap());
        }
    });
    assert_eq!(counters.stats().handled, 9000);
    Ok(())
}

async fn a_bad_index_is_handed_back(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(2, LaunchOptions::default()).await;
    let messages = [(0, Add(1)), (2, Add(2)), (1, Add(3))];
    let mut rest = messages.into_iter();
    assert_eq!(
        counters.tell_all(rest.by_ref()).await,
        Err(SendError::NoSuchActor(vec![(2, Add(2))]))
    );
    assert!(rest.eq([(1, Add(3))]));

    let mut replies = Vec::new();
    assert_eq!(
        counters.ask_all(messages, |reply| replies.push(reply)).await,
        Err(Error::NoSuchActor)
    );
    assert_eq!(replies, [Ok(2), Err(AskError::Refused(SendError::NoSuchActor(Add(2))))]);
    Ok(())
}

async fn unsent_messages_are_handed_back(target: Target) -> Outcome {
    let options = LaunchOptions::default().workers(2).mailbox(3).inactive();
    let (_runtime, counters) = target.counters(4, options).await;
    let numbered =
        |range: std::ops::Range<u32>| range.map(|number| (number % 4, Add(number.into())));
    let telling = start(counters.tell_all(numbered(0..20))).await;
    counters.terminate().await?;
    assert_eq!(telling.await, Err(SendError::Stopped(numbered(6..20).collect())));
    assert_eq!(counters.stats().terminated, 6);
    Ok(())
}

async fn a_silent_kernel_times_out(target: Target) -> Outcome {
    let (_runtime, counters) =
        target.counters(1, LaunchOptions::default().mailbox(2).inactive()).await;
    let mut replies = Vec::new();
    let hasty = counters.with_timeout(Duration::from_millis(10));
    let outcome =
        hasty.ask_all((1..=3).map(|value| (0, Add(value))), |reply| replies.push(reply)).await;
    assert_eq!(outcome, Err(Error::TimedOut));
    let refused = Err(AskError::Refused(SendError::Full(Add(3))));
    assert_eq!(replies, [Err(AskError::TimedOut), Err(AskError::TimedOut), refused]);
    counters.activate().await?;
    assert_eq!(counters.actor(0)?.ask(Add(0)).await?, 3);
    Ok(())
}

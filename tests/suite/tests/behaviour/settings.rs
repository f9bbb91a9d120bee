//! The settings of indexed and keyed kernels.

use std::cell::Cell;

use futures_lite::future;
use warpring::kind::MessageDriven;
use warpring::untyped::{Options, Population};
use warpring::{AskError, Error, LaunchOptions, Runtime, Tier};
use warpring_core::BufferError;
use warpring_suite_actors::{Edition, Judge, Misread, Rules};

use crate::checkpoints::there_and_back;
use crate::harness::{Outcome, Target, cases};

cases!(CASES on ALL:
    a_handler_sees_the_old_settings_or_the_new_whole,
    they_start_as_zeros_and_have_one_type,
    a_buffer_from_a_launch_is_no_other_kernels,
    a_checkpoint_has_the_latest,
);

fn options<K: MessageDriven>(edition: u32) -> LaunchOptions<Judge, K> {
    let mut options = LaunchOptions::default();
    let table = options.shared_buffer(&[edition; 50]);
    options.settings(Rules { table, edition: [edition; 32], ..Rules::default() })
}

async fn a_handler_sees_the_old_settings_or_the_new_whole(target: Target) -> Outcome {
    let runtime = target.runtime();
    let judges = runtime.launch_keyed::<Judge, u32>("judges", options(1).workers(2)).await?;
    let (last, seen) = (target.size(200, 8), Cell::new(0));
    let ask = async {
        let mut latest = [0; 64];
        while latest != [last; 64] {
            let mut keys = latest.iter_mut();
            let note = |reply: Result<u32, _>| {
                let (edition, before) = (reply.unwrap(), keys.next().unwrap());
                assert!(std::mem::replace(before, edition) <= edition);
                seen.set(edition);
            };
            judges.ask_all((0..64).map(|key| (key, Edition)), note).await.unwrap();
            future::yield_now().await;
        }
    };
    let replace = async {
        for edition in 2..=last {
            while seen.get() != edition - 1 {
                future::yield_now().await;
            }
            let (old, table) =
                (judges.settings().await?, judges.shared_buffer(&[edition; 50]).await?);
            judges.set_settings(Rules { table, edition: [edition; 32], ..old }).await?;
            judges.free_buffer(old.table).await?;
            assert_eq!(judges.key(99).ask(Edition).await?, edition);
        }
        Ok::<_, Error>(())
    };
    future::zip(ask, async { replace.await.unwrap() }).await;
    Ok(())
}

async fn they_start_as_zeros_and_have_one_type(target: Target) -> Outcome {
    let runtime = target.runtime();
    let checked = LaunchOptions::default().tier(Tier::Checked);
    let judges = runtime.launch_actors::<Judge>("judges", 2, checked).await?;
    assert_eq!(judges.settings().await?, Rules::default());
    assert_eq!(
        judges.actor(0)?.ask(Edition).await,
        Err(AskError::Fault(BufferError::Unknown.into()))
    );
    assert_eq!(judges.actor(1)?.ask(Misread).await, Err(AskError::Panicked));

    let table = judges.shared_buffer(&[4]).await?;
    judges.set_settings(Rules { table, edition: [4; 32], ..Rules::default() }).await?;
    assert_eq!(judges.actor(0)?.ask(Edition).await?, 4);
    assert_eq!(judges.verification().unwrap().mismatches, 0);
    assert!(matches!(judges.untyped().set_settings(&[0; 3]).await, Err(Error::Invalid(_))));

    let counters = runtime
        .launch_actors::<warpring_suite_actors::Counter>("counters", 1, LaunchOptions::default())
        .await?;
    let error = counters.untyped().settings().await.unwrap_err().to_string();
    assert!(error.contains("`Counter` has no settings"), "{error}");
    let mut options = Options::default();
    options.settings = Some(Vec::new());
    let one = Population::Indexed { count: 1, states: None, spawning: Default::default() };
    let launched =
        runtime.launch_untyped("other", counters.untyped().actor_type(), one, options).await;
    assert!(launched.unwrap_err().to_string().contains("has no settings"));

    judges.terminate().await?;
    assert_eq!(judges.set_settings(Rules::default()).await, Err(Error::Stopped));
    Ok(())
}

async fn a_buffer_from_a_launch_is_no_other_kernels(target: Target) -> Outcome {
    let runtime = target.runtime();
    let first = runtime.launch_actors("first", 1, options(1)).await?;
    let second = runtime.launch_actors("second", 1, options(2)).await?;
    let rules = first.settings().await?;
    assert_eq!(first.read_buffer(rules.table).await?, [1; 50]);
    assert_eq!(second.read_buffer(rules.table).await, Err(Error::NoSuchBuffer));
    second.set_settings(rules).await?;
    assert_eq!(
        second.actor(0)?.ask(Edition).await,
        Err(AskError::Fault(BufferError::Unknown.into()))
    );
    Ok(())
}

async fn a_checkpoint_has_the_latest(target: Target) -> Outcome {
    let fill = async |runtime: &Runtime| {
        runtime.launch_actors("indexed", 3, options(5)).await?.detach();
        let keyed = runtime.launch_keyed::<Judge, u8>("keyed", options(6)).await?;
        let table = keyed.shared_buffer(&[7]).await?;
        let rules = Rules { table, edition: [7; 32], ..Rules::default() };
        keyed.set_settings(rules).await?;
        keyed.detach();
        Ok(rules)
    };
    let check = async |runtime: &Runtime, rules: &Rules| {
        assert_eq!(runtime.kernel::<Judge>("indexed")?.actor(2)?.ask(Edition).await?, 5);
        let keyed = runtime.keyed_kernel::<Judge, u8>("keyed")?;
        assert_eq!((keyed.settings().await?, keyed.key(1).ask(Edition).await?), (*rules, 7));
        Ok(())
    };
    there_and_back(target, fill, check).await
}

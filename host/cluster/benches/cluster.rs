//! A cluster beside bare JetStream, on the same servers. `cargo bench -p warpring-cluster [-- SERVERS] [sync]`
//!
//! With `sync`, each server syncs every write.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cluster/actors.rs"]
mod actors;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cluster/processes.rs"]
mod processes;

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use warpring::PartitionedKernel;
use warpring_cluster::Cluster;
use warpring_cluster::async_nats::jetstream::consumer::pull::OrderedConfig;
use warpring_cluster::async_nats::jetstream::{Context, stream::Config};

use self::actors::{Account, Credit, Query};
use self::processes::{Servers, block_on, settle};

const PARTITIONS: u32 = 16;
const MESSAGES: u64 = 8_000_000;
/// A key and a message, and a key and a state.
const MESSAGE_BYTES: u64 = 16;
const CHANGE_BYTES: u64 = 32;
const BATCH: usize = 128 << 10;

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Publishes this many bytes as a client of the cluster does, one batch at a time for each subject, and consumes them.
async fn bare_bulk(jetstream: &Context, bytes: u64) -> Duration {
    let (stream, each) =
        (jetstream.get_stream("bare").await.unwrap(), bytes as usize / BATCH / PARTITIONS as usize);
    stream.purge().await.unwrap();
    let messages =
        stream.create_consumer(OrderedConfig::default()).await.unwrap().messages().await.unwrap();
    let (payload, start) = (Bytes::from(vec![7; BATCH]), Instant::now());
    let publish = async |subject| {
        for _ in 0..each {
            jetstream
                .publish(format!("bare.{subject}"), payload.clone())
                .await
                .unwrap()
                .await
                .unwrap();
        }
    };
    let consume = messages.take(each * PARTITIONS as usize).try_for_each(async |_| Ok(()));
    tokio::join!(join_all((0..PARTITIONS).map(publish)), consume).1.unwrap();
    start.elapsed()
}

/// Each key gets the same number of messages, and each comes again after all others. The amounts differ, so that no
/// two states are alike.
async fn bulk(accounts: &PartitionedKernel<Account, u64>, keys: u64) -> Duration {
    let state = async |key| accounts.key(key).ask(Query::State).await.unwrap().cents;
    let (before, start) = (state(keys - 1).await, Instant::now());
    let credits = (0..MESSAGES).map(|number| number % keys).map(|key| (key, Credit(key + 1)));
    accounts.tell_all(credits).await.unwrap();
    // These reach every partition, behind the tells.
    accounts
        .ask_all((0..1000).map(|key| (key, Query::State)), |state| _ = state.unwrap())
        .await
        .unwrap();
    let time = start.elapsed();
    assert_eq!(state(keys - 1).await, before + MESSAGES as i64);
    time
}

/// The median times of an `ask` and of an acknowledged publish, in turn, and the size of that ask's commit.
async fn round_trips(
    accounts: &PartitionedKernel<Account, u64>,
    jetstream: &Context,
) -> (Duration, Duration, usize) {
    let (mut asks, mut publishes) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        for key in 0..100 {
            let start = Instant::now();
            accounts.key(key).ask(Credit(1)).await.unwrap();
            asks.push(start.elapsed());
        }
        for _ in 0..100 {
            let start = Instant::now();
            jetstream
                .publish("bare.0", vec![7; MESSAGE_BYTES as usize].into())
                .await
                .unwrap()
                .await
                .unwrap();
            publishes.push(start.elapsed());
        }
    }
    accounts.key(0).ask(Credit(1)).await.unwrap();
    let subject = format!("warpring.log.{}", warpring::protocol::partition_of(&[0; 8], PARTITIONS));
    let commit = jetstream
        .get_stream("warpring-log")
        .await
        .unwrap()
        .get_last_raw_message_by_subject(&subject)
        .await;
    (median(asks), median(publishes), commit.unwrap().payload.len())
}

fn main() {
    processes::be_a_node_if_asked();
    let count = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1);
    let config = match std::env::args().any(|argument| argument == "sync") {
        true => "jetstream { sync_interval: always }",
        false => "jetstream {}",
    };
    block_on(async {
        let servers = Servers::with_config(count, config).await;
        let (cluster, jetstream) =
            (Cluster::connect(&servers.urls()).await.unwrap(), servers.jetstream().await);
        let node = servers.node(PARTITIONS, None);
        settle(&cluster, 1).await;
        let accounts = cluster.keyed_kernel::<Account, u64>("accounts").await.unwrap();
        let config = Config {
            name: "bare".into(),
            subjects: vec!["bare.*".into()],
            num_replicas: count,
            ..Config::default()
        };
        jetstream.create_stream(config).await.unwrap();
        println!("{count} servers, one node, {PARTITIONS} partitions");

        for keys in [10_000, 1_000_000] {
            bulk(&accounts, keys).await;
            // With many keys, each message changes a state that no other in its wave does.
            let stored = MESSAGE_BYTES + if keys < 100_000 { 0 } else { CHANGE_BYTES };
            let mut times = [const { Vec::new() }; 3];
            for _ in 0..5 {
                times[0].push(bulk(&accounts, keys).await);
                times[1].push(bare_bulk(&jetstream, MESSAGES * MESSAGE_BYTES).await);
                times[2].push(bare_bulk(&jetstream, MESSAGES * stored).await);
            }
            let [ours, bare, with_states] =
                times.map(|times| MESSAGES as f64 / median(times).as_secs_f64() / 1e6);
            println!("bulk tell to {keys} keys: {ours:.2} M messages/s");
            println!(
                "  {:.2} of bare JetStream with the messages' bytes, {bare:.2} M/s",
                ours / bare
            );
            if stored != MESSAGE_BYTES {
                println!(
                    "  {:.2} of it with those of the changed states too, {with_states:.2} M/s",
                    ours / with_states
                );
            }
            cluster.quiescence(Duration::MAX).await.unwrap();
            let (ask, publish, commit) = round_trips(&accounts, &jetstream).await;
            let ratio = ask.div_duration_f64(publish);
            println!(
                "ask among {keys} actors: {ask:.1?}, {ratio:.2} times a publish of {publish:.1?}; its commit has {commit} bytes"
            );
        }

        let _successor = servers.node(PARTITIONS, None);
        settle(&cluster, 2).await;
        drop(node);
        let start = Instant::now();
        accounts
            .ask_all((0..1000).map(|key| (key, Query::State)), |state| _ = state.unwrap())
            .await
            .unwrap();
        println!(
            "every partition answers {:.2?} after one of two nodes is killed",
            start.elapsed()
        );
    });
}

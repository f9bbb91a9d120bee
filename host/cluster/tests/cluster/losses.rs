//! Streams that come back shorter, recreated or not at all.

use std::time::Duration;

use warpring::protocol::partition_of;
use warpring::{AskError, PartitionedKernel};
use warpring_cluster::async_nats::jetstream::stream::Config;
use warpring_cluster::{Cluster, Error};

use crate::actors::{Account, Credit, Query, Transfer, Transferred, kernels, runtime};
use crate::calls::{LONG, cents, serve, start};
use crate::processes::{Servers, eventually, settle};
use crate::refusals::says;

type Accounts = PartitionedKernel<Account, u64>;

const ALL_STREAMS: [&str; 6] = ["input", "sent", "log", "replies", "events", "aside"];

/// The first key of a partition, of so many.
pub fn key_in(partition: u32, partitions: u32) -> u64 {
    (0u64..).find(|key| partition_of(&key.to_le_bytes(), partitions) == partition).unwrap()
}

/// Key 0 pays 1 to key 1 this many times, each in a wave of its own.
async fn pay(cluster: &Cluster, accounts: &Accounts, times: u32) {
    for _ in 0..times {
        accounts.key(0).ask(Transfer { to: 1, cents: 1, is_announced: true }).await.unwrap();
    }
    cluster.quiescence(LONG).await.unwrap();
}

async fn balances(accounts: &Accounts) -> [i64; 2] {
    [cents(accounts, 0).await, cents(accounts, 1).await]
}

async fn last_sequence(servers: &Servers, stream: &str) -> u64 {
    let stream = servers.jetstream().await.get_stream(format!("warpring-{stream}")).await;
    stream.unwrap().cached_info().state.last_sequence
}

pub async fn a_server_is_killed_under_large_batches() {
    let (mut servers, cluster, _node, accounts) = start(2).await;
    let (accounts, mut random) = (accounts.with_timeout(LONG), fastrand::Rng::with_seed(1));
    for round in 1..=4 {
        let before = last_sequence(&servers, "input").await;
        // Each of these 24 batches has 128 KiB.
        let tell = accounts.tell_all((0..200_000).map(|number| (number % 100, Credit(1))));
        let kill = async {
            tokio::time::sleep(Duration::from_millis(random.u64(..200))).await;
            servers.lose(&[]).await;
        };
        tokio::join!(tell, kill).0.unwrap();
        cluster.quiescence(LONG).await.unwrap();
        // This time all its batches have been trimmed.
        let last = last_sequence(&servers, "input").await;
        servers.lose(&[]).await;
        assert!(before < last && last <= last_sequence(&servers, "input").await);
        let asks = (0..100).map(|key| (key, Query::State));
        accounts
            .ask_all(asks, |state| assert_eq!(state.unwrap().cents, round * 2000))
            .await
            .unwrap();
    }
}

pub async fn streams_that_go_back_after_their_use_cost_nothing() {
    const STREAMS: [&str; 5] = ["input", "sent", "replies", "events", "aside"];
    let (mut servers, cluster, mut node, accounts) = start(2).await;
    let (mut events, mut paid) = (accounts.events(), 0);
    let mut pay = async |times| {
        pay(&cluster, &accounts, times).await;
        for number in paid + 1..=paid + u64::from(times) {
            assert_eq!(events.next().await, Some(Ok(Transferred { from: 0, number })));
        }
        paid += u64::from(times);
        assert_eq!(balances(&accounts).await, [-(paid as i64), paid as i64]);
        cluster.quiescence(LONG).await.unwrap();
    };
    for (is_missing, is_running) in [(false, true), (false, false), (true, true), (true, false)] {
        pay(2).await;
        servers.copy_files(if is_missing { &[] } else { &STREAMS });
        pay(20).await;
        if !is_running {
            node.stop().await.unwrap();
        }
        servers.lose(&STREAMS).await;
        if !is_running {
            node = serve(&cluster).await;
        }
        pay(30).await;
    }
    assert!(cluster.status().await.unwrap().problems.is_empty());
}

pub async fn a_stream_that_is_recreated_and_grows_again_is_read_from_its_start() {
    let (servers, cluster, mut node, accounts) = start(1).await;
    let (jetstream, mut total) = (servers.jetstream().await, 0);
    for is_running in [false, true] {
        for _ in 0..10 {
            total = accounts.key(0).ask(Credit(1)).await.unwrap();
        }
        let stream = jetstream.get_stream("warpring-input").await.unwrap();
        if !is_running {
            node.stop().await.unwrap();
        }
        // No connection breaks, and a running node has yet to trim its last batches.
        jetstream.delete_stream("warpring-input").await.unwrap();
        jetstream.create_stream(stream.cached_info().config.clone()).await.unwrap();
        for _ in 0..100 {
            accounts.key(0).tell(Credit(1)).await.unwrap();
        }
        if !is_running {
            node = serve(&cluster).await;
        }
        assert_eq!(cents(&accounts, 0).await, total + 100);
    }
}

pub async fn a_lost_batch_halts_its_partition_alone_until_that_is_accepted() {
    let (mut servers, cluster, node, accounts) = start(2).await;
    let [halted, sound] = [0, 1].map(|partition| key_in(partition, 2));
    accounts.key(halted).ask(Credit(1)).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    node.stop().await.unwrap();
    servers.copy_files(&["input"]);
    accounts.key(halted).tell(Credit(10)).await.unwrap();
    servers.lose(&["input"]).await;

    let node = serve(&cluster).await;
    let words = ["partition 0 has halted", "warpring-input has lost 1 ", "accept-loss"];
    says(cluster.quiescence(LONG).await, &words);
    eventually("a client hears of it", async || {
        accounts.key(halted).tell(Credit(0)).await.is_err()
    })
    .await;
    says(accounts.key(halted).tell(Credit(100)).await, &words);
    assert_eq!(accounts.key(halted).ask(Credit(100)).await, Err(AskError::Stopped));
    for _ in 0..3 {
        let transfer = Transfer { to: halted, cents: 1000, is_announced: false };
        accounts.key(sound).ask(transfer).await.unwrap();
    }
    node.stop().await.unwrap();
    let status = cluster.status().await.unwrap();
    let [problem] = &status.problems[..] else { panic!("{status:?}") };
    assert!(problem.partition == 0 && problem.is_halted && problem.reason.contains(words[1]));

    // What waits between partitions comes back from its sender's log.
    servers.lose(&["sent"]).await;
    assert_eq!(cluster.accept_loss().await, Ok(vec![0]));
    let node = serve(&cluster).await;
    cluster.quiescence(LONG).await.unwrap();
    assert_eq!([cents(&accounts, halted).await, cents(&accounts, sound).await], [3001, -3000]);

    // The acceptance does not cover a later loss.
    node.stop().await.unwrap();
    accounts.key(halted).tell(Credit(10)).await.unwrap();
    servers.lose(&["input"]).await;
    let _node = serve(&cluster).await;
    says(cluster.quiescence(LONG).await, &words);
}

pub async fn what_waits_for_a_halted_partition_stops_no_other() {
    let (mut servers, cluster, _node, accounts) = start(2).await;
    let [halted, sound] = [0, 1].map(|partition| key_in(partition, 2));
    accounts.key(halted).tell(Query::Fail).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    servers.lose(&["aside"]).await;
    says(cluster.quiescence(LONG).await, &["partition 0 has halted", "warpring-aside has lost"]);

    // Clients then wait while 1 MiB does for partitions that work. These transfers leave 1.6 MB.
    let jetstream = servers.jetstream().await;
    let config = jetstream.get_stream("warpring-sent").await.unwrap().cached_info().config.clone();
    jetstream.update_stream(Config { max_bytes: 4 << 20, ..config }).await.unwrap();
    let transfer = Transfer { to: halted, cents: 1, is_announced: false };
    accounts.tell_all((0..100_000).map(|_| (sound, transfer))).await.unwrap();
    for _ in 0..3 {
        assert_eq!(cents(&accounts, sound).await, -100_000);
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    cluster.accept_loss().await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    assert_eq!(cents(&accounts, halted).await, 100_000);
}

pub async fn a_running_node_writes_a_lost_log_anew() {
    let (mut servers, cluster, node, accounts) = start(2).await;
    for streams in [&["log"][..], &ALL_STREAMS] {
        pay(&cluster, &accounts, 2).await;
        servers.copy_files(streams);
        // First they go back, and then they are missing.
        for _ in 0..2 {
            pay(&cluster, &accounts, 5).await;
            servers.lose(streams).await;
            pay(&cluster, &accounts, 1).await;
        }
    }
    node.stop().await.unwrap();
    let _node = serve(&cluster).await;
    assert_eq!(balances(&accounts).await, [-28, 28]);
}

pub async fn a_lost_dead_letter_costs_a_running_node_no_state() {
    let (mut servers, cluster, node, accounts) = start(1).await;
    pay(&cluster, &accounts, 2).await;
    servers.copy_files(&ALL_STREAMS);
    accounts.key(0).tell(Query::Fail).await.unwrap();
    pay(&cluster, &accounts, 5).await;
    servers.lose(&ALL_STREAMS).await;
    says(cluster.quiescence(LONG).await, &["partition 0 has halted", "warpring-aside has lost"]);
    assert_eq!(cluster.accept_loss().await, Ok(vec![0]));
    cluster.quiescence(LONG).await.unwrap();

    // This client has only sent a probe since the acceptance, which covers no later loss.
    node.stop().await.unwrap();
    accounts.key(0).tell(Credit(10)).await.unwrap();
    servers.lose(&["input"]).await;
    let _node = serve(&cluster).await;
    says(cluster.quiescence(LONG).await, &["warpring-input has lost 1 "]);
    cluster.accept_loss().await.unwrap();
    assert_eq!(balances(&accounts).await, [-7, 7]);
}

pub async fn a_sender_that_went_back_alone_halts() {
    let mut servers = Servers::start(1).await;
    let cluster = Cluster::builder().partitions(2).connect(&servers.urls()).await.unwrap();
    let (survivor, victim) = (serve(&cluster).await, servers.node(2, None));
    settle(&cluster, 2).await;
    let partitions = cluster.status().await.unwrap().partitions;
    let receiver = u32::from(partitions[1].node == Some(survivor.id()));
    let [from, to] = [1 - receiver, receiver].map(|partition| key_in(partition, 2));
    // Each client is gone before the loss, so that none can tell of it.
    let pay = async |urls: &str, times| {
        let client = Cluster::connect(urls).await.unwrap();
        let accounts: Accounts = client.keyed_kernel("accounts").await.unwrap();
        for _ in 0..times {
            accounts.key(from).ask(Transfer { to, cents: 1, is_announced: false }).await.unwrap();
        }
        client.quiescence(LONG).await.unwrap();
        cents(&accounts, to).await
    };
    pay(&servers.urls(), 2).await;
    cluster.quiescence(LONG).await.unwrap();
    servers.copy_files(&ALL_STREAMS);
    pay(&servers.urls(), 5).await;
    drop(victim);
    servers.lose(&ALL_STREAMS).await;
    let halt = format!("partition {} has halted", 1 - receiver);
    says(cluster.quiescence(LONG).await, &[&halt, "warpring-log has lost"]);
    assert_eq!(cluster.accept_loss().await, Ok(vec![1 - receiver]));
    assert_eq!(pay(&servers.urls(), 3).await, 10);
}

pub async fn a_lost_log_never_resets_a_state_silently() {
    let (mut servers, cluster, node, accounts) = start(1).await;
    pay(&cluster, &accounts, 2).await;
    servers.copy_files(&["log"]);
    pay(&cluster, &accounts, 5).await;
    node.stop().await.unwrap();
    servers.lose(&["log"]).await;
    let node = serve(&cluster).await;
    let asks = accounts.with_timeout(LONG);
    says(asks.ask_all([(0, Query::State)], drop).await, &["halted", "warpring-log has lost"]);
    assert_eq!(cluster.accept_loss().await, Ok(vec![0]));
    pay(&cluster, &accounts, 1).await;
    assert_eq!(balances(&accounts).await, [-3, 3]);

    node.stop().await.unwrap();
    servers.lose(&["log"]).await;
    let newcomer = Cluster::connect(&servers.urls()).await.unwrap();
    says(newcomer.status().await, &["has lost warpring-log", "accept-loss"]);
    assert!(matches!(newcomer.serve([runtime()], kernels()).await, Err(Error::Lost(_))));
    assert_eq!(newcomer.accept_loss().await, Ok(vec![0]));
    let _node = serve(&newcomer).await;
    assert_eq!(accounts.key(2).ask(Credit(5)).await, Ok(5));
}

pub async fn lost_events_are_an_error_in_their_feed() {
    let (mut servers, cluster, node, accounts) = start(1).await;
    pay(&cluster, &accounts, 1).await;
    servers.copy_files(&["events"]);
    pay(&cluster, &accounts, 2).await;
    node.stop().await.unwrap();
    servers.lose(&["events"]).await;
    let _node = serve(&cluster).await;
    pay(&cluster, &accounts, 1).await;
    let mut events = accounts.events();
    assert_eq!(events.next().await, Some(Ok(Transferred { from: 0, number: 1 })));
    says(events.next().await.unwrap(), &["has lost 2 batches of events"]);
    assert_eq!(events.next().await, Some(Ok(Transferred { from: 0, number: 4 })));
}

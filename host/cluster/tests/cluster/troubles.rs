//! Handlers that are slow, never return or fail, and nodes that lack memory.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use warpring::protocol::partition_of;
use warpring::{AskError, PartitionedKernel, Program};
use warpring_cluster::async_nats::{self, Request, RequestErrorKind};
use warpring_cluster::{AsideKind, Cluster, Node};

use crate::actors::{Ballast, Bank, Credit, GATES, Order, Purse, builder, kernels};
use crate::calls::{LONG, serve, start};
use crate::processes::{Servers, eventually, settle};
use crate::refusals::says;

pub async fn purses(cluster: &Cluster) -> PartitionedKernel<Purse, u64> {
    cluster.keyed_kernel("purses").await.unwrap().with_timeout(LONG)
}

/// A cluster of four partitions, on nodes that have one thread each.
async fn start_with(count: usize, stall_timeout: Duration) -> (Servers, Cluster, Vec<Node>) {
    let (servers, mut nodes) = (Servers::start(1).await, Vec::new());
    let cluster = Cluster::builder().partitions(4).connect(&servers.urls()).await.unwrap();
    for _ in 0..count {
        let runtime = builder(Program::cpu_only::<Bank>()).stall_timeout(stall_timeout).build();
        nodes.push(cluster.serve([runtime.unwrap()], kernels()).await.unwrap());
    }
    settle(&cluster, count).await;
    (servers, cluster, nodes)
}

fn ended(nodes: &[Node]) -> usize {
    nodes.iter().filter(|node| node.ended().now_or_never().is_some()).count()
}

pub async fn a_slow_handler_delays_its_own_partition() {
    let stall_timeout = Duration::from_secs(2);
    let (servers, cluster, nodes) = start_with(2, stall_timeout).await;
    let (purses, start) = (purses(&cluster).await, Instant::now());
    purses.key(0).tell(Order::Wait(0)).await.unwrap();
    // One of the other partitions shares that handler's thread, and has to move.
    let partition = |key: u64| partition_of(&key.to_le_bytes(), 4);
    let others = (0..100).filter(|&key| partition(key) != partition(0));
    for round in 1..=2 {
        let asks = others.clone().map(|key| (key, Order::Put(1)));
        purses.ask_all(asks, |balance| assert_eq!(balance, Ok(round))).await.unwrap();
        sleep_until(start + stall_timeout * 5 / 4).await;
    }
    // Once the stuck partition has read as far ahead as it may, its node takes no more copies of its input.
    for _ in 0..40 {
        purses.key(0).tell(Order::Put(0)).await.unwrap();
        sleep(Duration::from_millis(5)).await;
    }
    let client = async_nats::connect(servers.urls()).await.unwrap();
    let echoes = format!("warpring.stored.input.{}", partition(0));
    let unheard = async {
        let request = || Request::new().timeout(Some(Duration::from_millis(100)));
        while client.send_request(echoes.clone(), request()).await.unwrap_err().kind()
            != RequestErrorKind::NoResponders
        {}
    };
    timeout(stall_timeout, unheard).await.expect("the node is still subscribed");
    GATES[0].store(true, Relaxed);
    assert_eq!(purses.key(0).ask(Order::Put(0)).await, Ok(1));
    settle(&cluster, 2).await;
    assert_eq!((ended(&nodes), cluster.status().await.unwrap().set_aside), (0, 0));
}

pub async fn a_handler_that_never_returns_costs_two_runtimes() {
    let (_servers, cluster, nodes) = start_with(3, Duration::from_millis(300)).await;
    let purses = purses(&cluster).await;
    let around = || (0..50).map(|key| (key, Order::Put(10)));
    purses.tell_all(around().chain([(7, Order::Wait(1))]).chain(around())).await.unwrap();
    let asks = (0..50).map(|key| (key, Order::Put(0)));
    purses.ask_all(asks, |balance| assert_eq!(balance, Ok(20))).await.unwrap();
    settle(&cluster, 1).await;
    assert_eq!(ended(&nodes), 2);

    let kept = cluster.set_aside(10).await.unwrap();
    let [entry] = &kept[..] else { panic!("{kept:?}") };
    assert!(entry.kind == AsideKind::Messages && entry.reason.contains("did not return"));
    assert_eq!((entry.keys(), entry.messages()), (Some(vec![7u64]), Some(vec![Order::Wait(1)])));
    GATES[1].store(true, Relaxed);
    assert_eq!(cluster.resend().await, Ok(1));
    assert_eq!(purses.key(7).ask(Order::Put(0)).await, Ok(21));
}

pub async fn a_partition_goes_to_a_node_that_has_memory_for_it() {
    const KEYS: u32 = 8000;
    let servers = Servers::start(1).await;
    let cluster = Cluster::builder().partitions(2).connect(&servers.urls()).await.unwrap();
    let serve_small = async || {
        let builder = builder(Program::cpu_only::<Bank>()).memory_budget(4 << 20);
        let runtime = builder.stall_timeout(Duration::from_secs(2)).build().unwrap();
        cluster.serve([runtime], kernels()).await.unwrap()
    };
    let is_refused = async |count| {
        let problems = cluster.status().await.unwrap().problems;
        problems.iter().filter(|it| !it.is_halted && it.reason.contains("memory_budget")).count()
            == count
    };
    let small = serve_small().await;
    let ballast = cluster.keyed_kernel::<Ballast, u32>("ballast").await.unwrap().with_timeout(LONG);
    // These take 64 MB.
    ballast.tell_all((0..KEYS).map(|key| (key, Credit(1)))).await.unwrap();
    eventually("the small node gives both up", async || is_refused(2).await).await;
    says(cluster.quiescence(Duration::from_secs(1)).await, &["no node serves", "memory_budget"]);

    let large = serve(&cluster).await;
    let asks = (0..KEYS).map(|key| (key, Credit(0)));
    ballast.ask_all(asks, |counts| assert_eq!(counts, Ok([1; 2]))).await.unwrap();
    assert_eq!(cluster.status().await.unwrap().dead_letters, 0);
    small.stop().await.unwrap();
    large.stop().await.unwrap();
    let _small = serve_small().await;
    eventually("a small node does not launch them", async || is_refused(2).await).await;
}

pub async fn poison_and_dead_letters_outlast_their_node() {
    let (servers, cluster, node, _) = start(1).await;
    let purses = purses(&cluster).await;
    let (purse, overdraft) = (purses.key(1), Order::Pay { to: 1, cents: 9 });
    purse.ask(Order::Put(5000)).await.unwrap();
    assert_eq!(purse.ask(Order::Panic).await, Err(AskError::Panicked));
    purses.tell_all([(1, Order::Put(1)), (1, Order::Put(2)), (2, overdraft)]).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    node.stop().await.unwrap();

    let status = cluster.status().await.unwrap();
    assert_eq!((status.dead_letters, status.set_aside), (3, 0));
    let kept = cluster.set_aside(10).await.unwrap();
    let [poisoned, failed] = &kept[..] else { panic!("{kept:?}") };
    assert!(poisoned.reason.contains("poisoned") && failed.reason.contains("fault 1"));
    assert_eq!(
        (poisoned.kind, poisoned.kernel.as_deref()),
        (AsideKind::DeadLetters, Some("purses"))
    );
    assert_eq!(poisoned.messages(), Some(vec![Order::Put(1), Order::Put(2)]));
    assert_eq!((failed.keys(), failed.messages()), (Some(vec![2u64]), Some(vec![overdraft])));

    // The first successor has the poison from a commit, and the second from a snapshot.
    let node = serve(&cluster).await;
    for _ in 0..300 {
        assert_eq!(purse.ask(Order::Put(0)).await, Err(AskError::Poisoned));
    }
    node.stop().await.unwrap();
    let node = serve(&cluster).await;
    assert_eq!(purse.ask(Order::Put(0)).await, Err(AskError::Poisoned));
    purse.clear_poison().await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    // The server loses what is sent again, before a node takes it.
    node.stop().await.unwrap();
    let input = servers.jetstream().await.get_stream("warpring-input").await.unwrap();
    let lose = async {
        let lag = async || cluster.status().await.unwrap().partitions[0].lag;
        eventually("both records wait", async || lag().await >= 2).await;
        input.purge().filter("warpring.input.0").await.unwrap();
    };
    says(tokio::join!(cluster.resend(), lose).0, &["3 are still kept"]);
    let node = serve(&cluster).await;
    assert_eq!(cluster.resend().await, Ok(3));
    cluster.quiescence(LONG).await.unwrap();
    assert_eq!(cluster.status().await.unwrap().dead_letters, 1);
    assert_eq!(cluster.discard().await, Ok(1));
    node.stop().await.unwrap();
    let _node = serve(&cluster).await;
    assert_eq!(purse.ask(Order::Put(0)).await, Ok(5003));
    assert_eq!(cluster.status().await.unwrap().dead_letters, 0);
}

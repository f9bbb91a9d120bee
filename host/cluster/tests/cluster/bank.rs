//! A seeded bank, whose transfers go to new keys. `WARPRING_SEEDS=N` repeats it with N seeds.

use std::time::Duration;

use fastrand::Rng;
use warpring_cluster::Cluster;

use crate::actors::Order;
use crate::calls::LONG;
use crate::processes::{Servers, settle};
use crate::troubles::purses;

const PARTITIONS: u32 = 4;
const FIRST_KEYS: u64 = 100;
const CENTS_EACH: u64 = 1_000_000;

pub async fn the_money_is_kept_through_panics_slow_handlers_and_kills() {
    for seed in 0..std::env::var("WARPRING_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        run(Rng::with_seed(seed)).await;
    }
}

async fn run(mut random: Rng) {
    let mut servers = Servers::with_config(1, "jetstream { sync_interval: always }").await;
    let mut nodes = [(); 2].map(|()| servers.node(PARTITIONS, None));
    let cluster = Cluster::connect(&servers.urls()).await.unwrap();
    settle(&cluster, 2).await;
    let (purses, mut keys, mut panicked) = (purses(&cluster).await, FIRST_KEYS, Vec::new());
    purses.tell_all((0..keys).map(|key| (key, Order::Put(CENTS_EACH)))).await.unwrap();
    for round in 0..6 {
        let order = |_| {
            let key = if random.bool() { random.u64(..FIRST_KEYS) } else { random.u64(..keys) };
            let order = match random.u32(..2000) {
                0 => Order::Sleep { millis: 100 },
                1..10 => {
                    panicked.push(key);
                    Order::Panic
                }
                10..1000 => Order::Pay { to: random.u64(..keys), cents: random.u64(1..100) },
                _ => {
                    keys += 1;
                    Order::Pay { to: keys - 1, cents: random.u64(1..1000) }
                }
            };
            (key, order)
        };
        let orders = Vec::from_iter((0..4000).map(order));
        let tell = async {
            for some in orders.chunks(200) {
                purses.tell_all(some.iter().copied()).await.unwrap();
            }
        };
        let kill = async {
            tokio::time::sleep(Duration::from_millis(random.u64(..100))).await;
            match round % 3 {
                1 => nodes[random.usize(..2)] = servers.node(PARTITIONS, None),
                _ => servers.lose(&[]).await,
            }
        };
        tokio::join!(tell, kill);
    }
    cluster.quiescence(LONG).await.unwrap();

    // Each cent is in a purse, or in a dead letter to a poisoned one.
    let kept = cluster.set_aside(usize::MAX).await.unwrap();
    let letters = Vec::from_iter(kept.iter().flat_map(|it| it.messages::<Order>().unwrap()));
    assert_eq!(letters.len() as u64, cluster.status().await.unwrap().dead_letters);
    assert_eq!(letters.iter().filter(|&&it| it == Order::Panic).count(), panicked.len());
    let waiting: u64 =
        letters.iter().map(|it| if let Order::Put(cents) = it { *cents } else { 0 }).sum();
    for key in panicked {
        purses.key(key).clear_poison().await.unwrap();
    }
    let (asks, mut total) = ((0..keys).map(|key| (key, Order::Put(0))), 0);
    purses.ask_all(asks, |cents| total += cents.unwrap()).await.unwrap();
    assert!(waiting != 0);
    assert_eq!(total + waiting, FIRST_KEYS * CENTS_EACH);
}

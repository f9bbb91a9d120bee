//! Changes of the types: migrations that fail or enlarge, and kernels that are added.

use warpring::{AskError, Error, Kernels, LaunchOptions, Migrations, Program};
use warpring_cluster::{AsideKind, Cluster, Node};
use warpring_core::prelude::*;

use crate::actors::{self, Order, runtime, runtime_of};
use crate::calls::LONG;
use crate::processes::{Servers, eventually};
use crate::troubles::purses;

/// In tenths of a cent.
#[data(version = 1)]
struct Purse(u64);

#[data]
#[derive(PartialEq)]
struct Add(u64);

impl Handler<Add> for Purse {
    type Reply = u64;

    fn handle(&mut self, Add(more): Add, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.0 += more;
        Ok(self.0)
    }
}

actor!(Purse: Add);

#[data]
struct Vault([u64; 1000]);

#[data]
struct Fill([u64; 200]);

impl Handler<Fill> for Vault {
    type Reply = u64;

    fn handle(&mut self, fill: Fill, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(self.0[999] + fill.0[199])
    }
}

actor!(Vault: Fill);

#[data]
struct Relay(u32);

/// Adds this number, and passes it on to that key of the kernel "targets" if it `is_first`. It has 6 bytes.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Pass {
    number: u16,
    key: u16,
    is_first: bool,
}

impl Handler<Pass> for Relay {
    type Reply = u32;

    fn handle(&mut self, pass: Pass, context: &mut Context<'_>) -> Result<u32, Fault> {
        if pass.is_first {
            let targets = KeyedAddr::<Self, u16>::partitioned("targets");
            context.send_by_key(targets, pass.key, Pass { is_first: false, ..pass })?;
        }
        self.0 += u32::from(pass.number);
        Ok(self.0)
    }
}

actor!(Relay: Pass);
program!(Later: Purse, Vault, Relay);

/// Starts the new program, whose migrations panic on this number of cents.
async fn upgrade(servers: &Servers, unlucky: u64) -> (Cluster, Node) {
    let tenths = move |cents| match cents == unlucky {
        true => std::panic::resume_unwind(Box::new("unlucky")),
        false => 10 * cents,
    };
    let migrations = Migrations::new()
        .convert(move |old: actors::Purse| Purse(tenths(old.0)))
        .convert(move |old| Add(if let Order::Put(cents) = old { tenths(cents) } else { 0 }));
    let cluster = Cluster::builder().migrations(migrations).connect(&servers.urls()).await.unwrap();
    let kernels = Kernels::new().keyed::<Purse, u64>("purses", LaunchOptions::default());
    let node = cluster.serve([runtime_of(Program::cpu_only::<Later>())], kernels).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    (cluster, node)
}

pub async fn a_migration_that_panics_costs_one_state_or_message() {
    let servers = Servers::start(1).await;
    let old = Cluster::builder().partitions(2).connect(&servers.urls()).await.unwrap();
    let serve_old = async || {
        let kernels =
            Kernels::new().keyed::<actors::Purse, u64>("purses", LaunchOptions::default());
        old.serve([runtime()], kernels).await
    };
    let (node, old_purses) = (serve_old().await.unwrap(), purses(&old).await);
    let cents = |key| if key < 2 { 13 } else { 1 };
    old_purses.ask_all((0..100).map(|key| (key, Order::Put(cents(key)))), drop).await.unwrap();
    node.stop().await.unwrap();
    old_purses.tell_all([2, 13, 4].map(|cents| (50, Order::Put(cents)))).await.unwrap();

    let (new, node) = upgrade(&servers, 13).await;
    let purses = new.keyed_kernel::<Purse, u64>("purses").await.unwrap();
    let mut expected = (0..100).map(|key| match key {
        0 | 1 => Err(AskError::Poisoned),
        50 => Ok(70),
        _ => Ok(10),
    });
    let asks = (0..100).map(|key| (key, Add(0)));
    purses.ask_all(asks, |tenths| assert_eq!(Some(tenths), expected.next())).await.unwrap();
    assert_eq!(purses.key(0).clear_poison().await, Err(Error::Poisoned));
    purses.key(0).tell(Add(5)).await.unwrap();
    purses.key(1).stop().await.unwrap();
    new.quiescence(LONG).await.unwrap();
    node.stop().await.unwrap();
    let (status, kept) = (new.status().await.unwrap(), new.set_aside(10).await.unwrap());
    assert_eq!((status.set_aside, status.dead_letters), (2, 1));
    let [state, message, _] = &kept[..] else { panic!("{kept:?}") };
    assert!(state.reason.contains("unlucky") && message.reason.contains("unlucky"));
    assert_eq!((state.kind, state.keys()), (AsideKind::States, Some(vec![0u64])));
    assert_eq!(message.messages(), Some(vec![Order::Put(13)]));

    // The old program has no migration. It gets back each state that the new one has not changed.
    let node = serve_old().await.unwrap();
    for (key, expected) in [(0, Ok(13)), (1, Ok(0)), (2, Ok(1)), (50, Err(AskError::Poisoned))] {
        assert_eq!(old_purses.key(key).ask(Order::Put(0)).await, expected);
    }
    node.stop().await.unwrap();

    let (mended, node) = upgrade(&servers, u64::MAX).await;
    assert_eq!(mended.resend().await, Ok(2));
    for (key, expected) in [(0, 135), (2, 10), (50, 200)] {
        assert_eq!(purses.key(key).ask(Add(0)).await.ok(), Some(expected));
    }
    assert!(mended.set_aside(10).await.unwrap().is_empty());
    let log = servers.jetstream().await.get_stream("warpring-log").await.unwrap();
    let has_no_way_back =
        async || log.get_last_raw_message_by_subject("warpring.log.former.*").await.is_err();
    eventually("the old states are removed", has_no_way_back).await;
    node.stop().await.unwrap();
    assert!(serve_old().await.is_err());
}

pub async fn a_migration_may_enlarge_states_and_messages() {
    let servers = Servers::start(1).await;
    let old = Cluster::builder().partitions(1).connect(&servers.urls()).await.unwrap();
    let kernels = Kernels::new().keyed::<actors::Purse, u64>("purses", LaunchOptions::default());
    let (node, purses) = (old.serve([runtime()], kernels).await.unwrap(), purses(&old).await);
    purses.ask_all((0..700).map(|key| (key, Order::Put(key + 1))), drop).await.unwrap();
    node.stop().await.unwrap();
    purses.tell_all([(0, Order::Put(1)); 1000]).await.unwrap();

    // The states grow to 5.6 MB. The messages grow to 1.6 MB, and are kept, since their key's state is set aside.
    let migrations = Migrations::new()
        .convert(|old: actors::Purse| match old.0 {
            1 => std::panic::resume_unwind(Box::new("unlucky")),
            cents => Vault([cents; 1000]),
        })
        .convert(|_: Order| Fill([0; 200]));
    let new = Cluster::builder().migrations(migrations).connect(&servers.urls()).await.unwrap();
    let kernels = Kernels::new().keyed::<Vault, u64>("purses", LaunchOptions::default());
    let _node = new.serve([runtime_of(Program::cpu_only::<Later>())], kernels).await.unwrap();
    new.quiescence(LONG).await.unwrap();
    let vaults = new.keyed_kernel::<Vault, u64>("purses").await.unwrap();
    assert_eq!(vaults.key(299).ask(Fill([1; 200])).await.ok(), Some(301));
    assert_eq!(new.status().await.unwrap().dead_letters, 1000);
}

pub async fn sends_to_a_missing_kernel_reach_it_once_it_is_added() {
    let servers = Servers::start(1).await;
    let cluster = Cluster::builder().partitions(4).connect(&servers.urls()).await.unwrap();
    let serve = async |names: &[&str]| {
        let add = |kernels: Kernels, name: &&str| {
            kernels.keyed::<Relay, u16>(name, LaunchOptions::default())
        };
        let kernels = names.iter().fold(Kernels::new(), add);
        cluster.serve([runtime_of(Program::cpu_only::<Later>())], kernels).await.unwrap()
    };
    let node = serve(&["relays"]).await;
    let relays = cluster.keyed_kernel::<Relay, u16>("relays").await.unwrap();
    let passes = |is_first| (0..20).map(move |key| Pass { number: key + 1, key, is_first });
    relays.tell_all(passes(true).map(|pass| (0, pass))).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    assert_eq!(cluster.resend().await, Ok(0));
    let kept = cluster.set_aside(10).await.unwrap();
    assert_eq!(kept[0].messages(), Some(Vec::from_iter(passes(false))));
    node.stop().await.unwrap();

    let _node = serve(&["relays", "targets"]).await;
    assert_eq!(cluster.resend().await, Ok(20));
    let targets = cluster.keyed_kernel::<Relay, u16>("targets").await.unwrap();
    let (asks, mut sums) = (passes(false).map(|pass| (pass.key, pass)), Vec::new());
    targets.ask_all(asks, |sum| sums.push(sum.unwrap())).await.unwrap();
    assert_eq!(sums, Vec::from_iter((1..=20).map(|number| 2 * number)));
    assert!(cluster.set_aside(10).await.unwrap().is_empty());
}

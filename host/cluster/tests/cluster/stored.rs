//! What each version of the format has stored opens, as it is and through migrations.

use std::collections::BTreeMap;

use warpring::{Kernels, LaunchOptions, Migrations, Program};
use warpring_cluster::Cluster;
use warpring_cluster::async_nats::jetstream::stream::Config;
use warpring_core::prelude::*;

use crate::actors::{self, Credit, Query, Transfer, Transferred, accounts, runtime, runtime_of};
use crate::calls::LONG;
use crate::processes::Servers;
use crate::refusals::says;

/// For each stream, the subject and the payload at each sequence number up to its last, unless that is trimmed.
type Dump = BTreeMap<String, Vec<Option<(String, Vec<u8>)>>>;

/// Leaves states, events, a stopped actor, a dead letter and messages that wait.
async fn fill() -> Dump {
    let servers = Servers::start(1).await;
    let cluster = Cluster::builder().partitions(2).connect(&servers.urls()).await.unwrap();
    let node = cluster.serve([runtime()], accounts()).await.unwrap();
    let kernel = cluster.keyed_kernel::<actors::Account, u64>("accounts").await.unwrap();
    kernel.tell_all((1..=6).map(|key| (key, Credit(100 * key)))).await.unwrap();
    kernel.key(1).tell(Transfer { to: 2, cents: 30, is_announced: true }).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    kernel.key(5).tell(Query::Fail).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    kernel.key(3).ask(Query::Close).await.unwrap();
    node.stop().await.unwrap();
    kernel.tell_all([(4, Credit(4)), (7, Credit(7))]).await.unwrap();

    let (jetstream, mut dump) = (servers.jetstream().await, Dump::new());
    for name in ["input", "sent", "log", "events", "aside"].map(|word| format!("warpring-{word}")) {
        let stream = jetstream.get_stream(&name).await.unwrap();
        for sequence in 1..=stream.cached_info().state.last_sequence {
            let message = stream.get_raw_message(sequence).await.ok();
            dump.entry(name.clone())
                .or_default()
                .push(message.map(|it| (it.subject.to_string(), it.payload.into())));
        }
    }
    dump
}

async fn load(dump: Dump) -> Servers {
    let servers = Servers::start(1).await;
    let jetstream = servers.jetstream().await;
    for (name, messages) in dump {
        let prefix = name.replace('-', ".");
        let config = Config {
            name,
            subjects: vec![format!("{prefix}.>")],
            allow_direct: true,
            ..Config::default()
        };
        let stream = jetstream.create_stream(config).await.unwrap();
        for message in messages {
            let (subject, payload) = message.unwrap_or((format!("{prefix}.gap"), Vec::new()));
            jetstream.publish(subject, payload.into()).await.unwrap().await.unwrap();
        }
        stream.purge().filter(format!("{prefix}.gap")).await.unwrap();
    }
    servers
}

/// `fill` wrote it, with no dead letter. It must never be written again.
fn version_1() -> Dump {
    borsh::from_slice(include_bytes!("v1.streams")).unwrap()
}

/// `fill` wrote it. It must never be written again.
fn version_2() -> Dump {
    borsh::from_slice(include_bytes!("v2.streams")).unwrap()
}

const CENTS: [i64; 7] = [70, 230, 0, 404, 500, 600, 7];

async fn all_cents(cluster: &Cluster) -> Vec<i64> {
    let kernel = cluster.keyed_kernel::<actors::Account, u64>("accounts").await.unwrap();
    let (asks, mut all) = ((1..=7).map(|key| (key, Query::State)), Vec::new());
    kernel.ask_all(asks, |state| all.push(state.unwrap().cents)).await.unwrap();
    all
}

pub async fn new_and_stored_streams_bring_everything_back() {
    for (dump, dead) in [(fill().await, vec![5u64]), (version_2(), vec![5]), (version_1(), vec![])]
    {
        let servers = load(dump).await;
        let cluster = Cluster::connect(&servers.urls()).await.unwrap();
        let _node = cluster.serve([runtime()], accounts()).await.unwrap();
        cluster.quiescence(LONG).await.unwrap();
        let kernel = cluster.keyed_kernel::<actors::Account, u64>("accounts").await.unwrap();
        assert_eq!(all_cents(&cluster).await, CENTS);
        assert_eq!(kernel.events().next().await, Some(Ok(Transferred { from: 1, number: 1 })));
        let kept = cluster.set_aside(10).await.unwrap();
        assert_eq!(Vec::from_iter(kept.iter().flat_map(|it| it.keys::<u64>().unwrap())), dead);
    }
}

/// Version 1 numbered a partition's batches for all receivers together, and had a small stream of refused batches.
pub async fn what_version_1_left_in_sent_and_aside_opens() {
    let mut dump = version_1();
    // The batch that waits, with credits of 4 and 7, as if partition 0 had sent it as its 900th.
    let (subject, batch) = dump["warpring-input"].iter().flatten().last().unwrap().clone();
    let sent = [&batch[..3], &0u64.to_le_bytes(), &900u64.to_le_bytes(), &batch[19..]].concat();
    dump.entry("warpring-sent".into())
        .or_default()
        .push(Some((subject.replace("input", "sent"), sent)));
    let servers = load(dump).await;

    let jetstream = servers.jetstream().await;
    let config = Config {
        name: "warpring-aside".into(),
        subjects: vec!["warpring.aside.>".into()],
        allow_direct: true,
        max_bytes: 32 << 20,
        ..Config::default()
    };
    let mut aside = jetstream.create_stream(config).await.unwrap();
    let partition: u32 = subject.rsplit('.').next().unwrap().parse().unwrap();
    let record = borsh::to_vec(&(b"WR\x01", partition, "a migration has panicked", batch)).unwrap();
    jetstream
        .publish(subject.replace("input", "aside"), record.into())
        .await
        .unwrap()
        .await
        .unwrap();

    let cluster = Cluster::connect(&servers.urls()).await.unwrap();
    let _node = cluster.serve([runtime()], accounts()).await.unwrap();
    assert_eq!(aside.info().await.unwrap().config.max_bytes, -1);
    assert_eq!(cluster.status().await.unwrap().set_aside, 1);
    assert_eq!(cluster.resend().await, Ok(1));
    cluster.quiescence(LONG).await.unwrap();
    let credited = all_cents(&cluster).await.iter().sum::<i64>() - CENTS.iter().sum::<i64>();
    assert_eq!(credited, 2 * (4 + 7));
}

pub async fn states_messages_and_events_are_migrated() {
    /// In thousandths.
    #[data(version = 1)]
    struct Account(i64);

    #[data]
    struct Add(i64);

    #[data]
    #[derive(Debug, PartialEq)]
    struct Paid(u32);

    impl Handler<Add> for Account {
        type Reply = i64;

        fn handle(&mut self, Add(more): Add, _: &mut Context<'_>) -> Result<i64, Fault> {
            self.0 += more;
            Ok(self.0)
        }
    }

    actor!(Account: Add; emits Paid);
    program!(Later: Account);

    let migrations = || {
        Migrations::new()
            .convert(|old: actors::Account| Account(10 * old.cents))
            .convert(|old: Credit| Add(10 * old.0 as i64))
            .convert(|_: Transfer| Add(0))
            .convert(|_: Query| Add(0))
            .convert(|old: Transferred| Paid(old.from as u32))
    };
    let servers = load(version_1()).await;
    let connect = async |migrations| {
        Cluster::builder().migrations(migrations).connect(&servers.urls()).await.unwrap()
    };
    let serve = async |cluster: &Cluster| {
        let kernels = Kernels::new().keyed::<Account, u64>("accounts", LaunchOptions::default());
        cluster.serve([runtime_of(Program::cpu_only::<Later>())], kernels).await
    };
    let incomplete =
        connect(Migrations::new().convert(|old: actors::Account| Account(old.cents))).await;
    says(serve(&incomplete).await, &["\"Credit\"", "no migration"]);

    // The second node needs no migration, since the first has stored each partition anew.
    for (migrations, reads_events) in [(migrations(), true), (Migrations::new(), false)] {
        let cluster = connect(migrations).await;
        let node = serve(&cluster).await.unwrap();
        let kernel = cluster.keyed_kernel::<Account, u64>("accounts").await.unwrap();
        cluster.quiescence(LONG).await.unwrap();
        for (key, cents) in (1..).zip(CENTS) {
            assert_eq!(kernel.key(key).ask(Add(0)).await.unwrap(), 10 * cents);
        }
        assert_eq!(kernel.events().next().await.unwrap().ok(), reads_events.then_some(Paid(1)));
        node.stop().await.unwrap();
    }
    says(
        connect(Migrations::new()).await.serve([runtime()], accounts()).await,
        &["\"Account\" version 1"],
    );
}

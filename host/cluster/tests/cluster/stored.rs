//! What each version of the format has stored opens, as it is and through migrations.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use warpring::protocol::{Run, partition_of};
use warpring::{Kernels, LaunchOptions, Migrations, Program};
use warpring_cluster::Cluster;
use warpring_cluster::async_nats::jetstream::stream::Config;
use warpring_core::Data;
use warpring_core::prelude::*;
use warpring_core::raw::Keys;

use crate::actors::{
    self, Credit, Order, Purse, Query, Transfer, Transferred, accounts, runtime, runtime_of,
};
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

/// A log of version 1 for the kernel "purses". Each partition has one commit, with these marks and its share of the
/// keys and their cents.
fn log_of_version_1(
    (kernels, partitions): (&Kernels, u32),
    marks: &[(u64, u64, u64)],
    purses: &[([u8; 8], u64)],
) -> Dump {
    const HEADER: &[u8; 3] = b"WR\x01";
    let manifest = borsh::to_vec(&(HEADER, partitions, kernels.types().unwrap())).unwrap();
    let mut log = vec![Some(("warpring.log.manifest".into(), manifest))];
    for partition in 0..partitions {
        let own = purses.iter().filter(|(key, _)| partition_of(key, partitions) == partition);
        let (kernel, state) = (Keys::partitioned_kernel("purses"), Purse::LAYOUT.fingerprint);
        let changes = Vec::from_iter(own.map(|(key, cents)| {
            (kernel, state, key.to_vec(), cents.to_le_bytes().to_vec(), Vec::<u8>::new())
        }));
        let commit = borsh::to_vec(&(HEADER, [0u64; 3], marks, changes, 0u32)).unwrap();
        let record = borsh::to_vec(&(HEADER, 0u64, 1u8, [true, true, false], commit)).unwrap();
        log.push(Some((format!("warpring.log.{partition}"), record)));
    }
    Dump::from([("warpring-log".into(), log)])
}

pub async fn float_keys_of_version_1_keep_their_states() {
    let kernels = || Kernels::new().keyed::<Purse, f64>("purses", LaunchOptions::default());
    let stored =
        [(-0.0, 9), (f64::NAN, 1), (-f64::NAN, 2)].map(|it| (f64::to_le_bytes(it.0), it.1));
    let are_apart =
        |&count: &u32| partition_of(&stored[0].0, count) != partition_of(&[0; 8], count);
    for partitions in [1, (2..).find(are_apart).unwrap()] {
        let servers = load(log_of_version_1((&kernels(), partitions), &[], &stored)).await;
        let cluster = Cluster::connect(&servers.urls()).await.unwrap();
        // The second node shows that nothing is moved twice, and that nothing comes back.
        for (cents, left_over) in [(9, vec![stored[2].0.to_vec()]), (11, vec![])] {
            let node = cluster.serve([runtime()], kernels()).await.unwrap();
            let purses = cluster.keyed_kernel::<Purse, f64>("purses").await.unwrap();
            assert_eq!(purses.key(0.0).ask(Order::Put(1)).await, Ok(cents + 1));
            assert_eq!(purses.key(-0.0).ask(Order::Put(1)).await, Ok(cents + 2));
            assert_eq!(purses.key(-f64::NAN).ask(Order::Put(0)).await, Ok(1));
            cluster.quiescence(LONG).await.unwrap();
            let kept = cluster.set_aside(10).await.unwrap();
            assert_eq!(Vec::from_iter(kept.into_iter().flat_map(|it| it.key_bytes)), left_over);
            assert_eq!(cluster.discard().await, Ok(left_over.len() as u64));
            cluster.quiescence(LONG).await.unwrap();
            node.stop().await.unwrap();
        }
    }
}

pub async fn a_mark_is_kept_while_a_batch_of_its_client_waits() {
    let kernels = Kernels::new().keyed::<Purse, u64>("purses", LaunchOptions::default());
    let (client, now) = (u64::MAX, || UNIX_EPOCH.elapsed().unwrap().as_secs());
    let expiry = now() + 2;
    let mut dump =
        log_of_version_1((&kernels, 1), &[(client, 1, expiry - 24 * 3600)], &[([0; 8], 5)]);
    let (kernel, keys) = (Keys::partitioned_kernel("purses"), vec![0; 8]);
    let stop = Run { kernel, message: Run::STOP, keys, ..Run::default() };
    let batch = borsh::to_vec(&(b"WR\x02", client, 2u64, vec![stop])).unwrap();
    dump.insert("warpring-input".into(), vec![Some(("warpring.input.0".into(), batch))]);
    let servers = load(dump).await;
    while now() <= expiry {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    // The takeover of a log of version 1 writes a snapshot, which leaves out the marks that have expired.
    let cluster = Cluster::connect(&servers.urls()).await.unwrap();
    let _node = cluster.serve([runtime()], kernels).await.unwrap();
    cluster.quiescence(LONG).await.unwrap();
    let purses = cluster.keyed_kernel::<Purse, u64>("purses").await.unwrap();
    assert_eq!(purses.key(0).ask(Order::Put(0)).await, Ok(0));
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

//! Bad batches, other layouts, and servers that do not suit.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tracing::instrument::WithSubscriber;
use warpring::{Kernels, LaunchOptions, Migrations, Program};
use warpring_cluster::{AsideKind, Cluster};
use warpring_core::prelude::*;

use crate::actors::{self, Credit, Query, Transfer, kernels, runtime, runtime_of};
use crate::calls::{LONG, cents, serve, start};
use crate::processes::Servers;

#[track_caller]
pub fn says<T>(result: Result<T, impl std::error::Error>, words: &[&str]) {
    let text = result.err().expect("it should fail").to_string();
    assert!(words.iter().all(|words| text.contains(words)), "{text}");
}

/// The stored form of three calls, each in a batch of its own.
async fn batches(
    servers: &Servers,
    accounts: &warpring::PartitionedKernel<actors::Account, u64>,
) -> Vec<Vec<u8>> {
    accounts.key(1).tell(Transfer { to: 2, cents: 5, is_announced: false }).await.unwrap();
    accounts.key(1).tell(Query::StateOf(2)).await.unwrap();
    accounts.tell_all((3..9).map(|key| (key, Credit(key)))).await.unwrap();
    let (stream, mut batches) =
        (servers.jetstream().await.get_stream("warpring-input").await.unwrap(), Vec::new());
    for sequence in 1..=3 {
        batches.push(stream.get_raw_message(sequence).await.unwrap().payload.into());
    }
    batches
}

pub async fn a_malformed_batch_is_set_aside_and_stops_nothing() {
    let (servers, cluster, node, accounts) = start(1).await;
    node.stop().await.unwrap();
    let good = batches(&servers, &accounts).await.swap_remove(0);
    // Each is from another producer, so that none is a duplicate.
    let changed = |at: usize, byte: u8| {
        let mut batch = good.clone();
        (batch[3], batch[at]) = (batch[3].wrapping_add(at as u8), byte);
        batch
    };
    let bad = [
        (b"not a batch".to_vec(), "not Warpring's"),
        (vec![0xff; 1_000_000], "not Warpring's"),
        (good[..good.len() - 1].to_vec(), "malformed"),
        (changed(2, 9), "version 9"),
        (changed(10, 0), "producer"),
        (changed(22, 0xff), "malformed"),
        (changed(23, !good[23]), "no partitioned kernel"),
        (changed(27, !good[27]), "fingerprint"),
        (changed(good.len() - 8, 2), "`Transfer` is invalid"),
    ];
    let jetstream = servers.jetstream().await;
    for (batch, _) in &bad {
        jetstream.publish("warpring.input.0", batch.clone().into()).await.unwrap().await.unwrap();
    }
    let _node = serve(&cluster).await;
    cluster.quiescence(LONG).await.unwrap();
    assert_eq!(
        [cents(&accounts, 1).await, cents(&accounts, 2).await, cents(&accounts, 8).await],
        [-5, 5, 8]
    );
    assert_eq!(cluster.status().await.unwrap().set_aside, bad.len() as u64);
    let listed = cluster.set_aside(100).await.unwrap();
    assert_eq!(listed.len(), bad.len());
    for (entry, (_, reason)) in listed.iter().zip(&bad) {
        assert!(entry.kind == AsideKind::Batch && entry.reason.contains(reason), "{entry:?}");
    }
    // Each is kept whole, in records that end with its next 256 KiB.
    let aside = jetstream.get_stream("warpring-aside").await.unwrap();
    let mut position = 0;
    for piece in bad.iter().flat_map(|(batch, _)| batch.chunks(256 << 10)) {
        let next = aside.direct_get_next_for_subject("warpring.aside.0.>", Some(position + 1));
        let kept = next.await.unwrap();
        assert!(kept.payload.ends_with(piece));
        position = kept.sequence;
    }
}

pub async fn changed_batches_are_refused_or_taken() {
    let (servers, _cluster, node, accounts) = start(1).await;
    node.stop().await.unwrap();
    let (batches, kernels, mut taken) = (batches(&servers, &accounts).await, kernels(), 0);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut batch = random.choice(&batches).unwrap().clone();
        for _ in 0..random.u8(1..4) {
            let at = random.usize(..batch.len());
            match random.u8(..4) {
                0 => batch.insert(at, random.u8(..)),
                1 => batch[at] = *random.choice(&[0, 1, 0x7f, 0xff]).unwrap(),
                _ => batch[at] ^= 1 << random.u8(..8),
            }
        }
        taken += u32::from(warpring_cluster::fuzz(&batch, &kernels, &Migrations::new()));
    }
    assert!((1000..19_000).contains(&taken), "{taken}");
}

pub async fn another_layout_is_refused_by_its_name() {
    #[data]
    struct Account {
        cents: i64,
    }

    impl Handler<Credit> for Account {
        type Reply = ();

        fn handle(&mut self, _: Credit, _: &mut Context<'_>) -> Result<(), Fault> {
            Ok(())
        }
    }

    actor!(Account: Credit);
    program!(Other: Account);

    let (servers, cluster, _node, _) = start(2).await;
    says(
        cluster.keyed_kernel::<Account, u64>("accounts").await,
        &["`Account`", "`transfers", "removed"],
    );
    says(cluster.keyed_kernel::<actors::Account, u32>("accounts").await, &["key `u64`", "`u32`"]);
    says(cluster.keyed_kernel::<Account, u64>("ledgers").await, &["no kernel named \"ledgers\""]);
    let other = || Kernels::new().keyed::<Account, u64>("accounts", LaunchOptions::default());
    says(
        cluster.serve([runtime_of(Program::cpu_only::<Other>())], other()).await,
        &["\"Account\"", "no migration"],
    );
    says(cluster.serve([runtime()], other()).await, &["Account` is not in the `program!`"]);
    says(
        cluster.serve([runtime()], actors::accounts()).await,
        &["lacks the stored kernel \"ballast\""],
    );
    let more = kernels().keyed::<actors::Account, u8>("more", LaunchOptions::default());
    says(cluster.serve([runtime()], more).await, &["\"more\"", "stop them all first"]);
    let resized = Cluster::builder().partitions(3).connect(&servers.urls()).await.unwrap();
    says(resized.serve([runtime()], kernels()).await, &["has 2 partitions"]);
    let unknown = Cluster::builder().name("other").connect(&servers.urls()).await.unwrap();
    says(unknown.status().await, &["no cluster named \"other\""]);
    says(Cluster::builder().name("a.b").connect(&servers.urls()).await, &["letters, digits"]);
}

pub async fn a_server_that_does_not_suit_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("nats://{}", listener.local_addr().unwrap());
    let old = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket
            .write_all(
                b"INFO {\"version\":\"2.9.10\",\"jetstream\":true,\"max_payload\":1048576}\r\n",
            )
            .await
            .unwrap();
        assert!(socket.read(&mut [0; 1000]).await.unwrap() != 0);
        socket.write_all(b"PONG\r\n").await.unwrap();
        socket
    };
    let (refusal, socket) = tokio::join!(Cluster::connect(&url), old);
    says(refusal, &["2.9.10", "racing commits"]);
    drop((socket, listener));
    says(Cluster::connect(&url).await, &["cannot connect", "127.0.0.1"]);

    let servers = Servers::start(1).await;
    let cluster = Cluster::builder().replicas(3).connect(&servers.urls()).await.unwrap();
    says(cluster.serve([runtime()], kernels()).await, &["3 replicas"]);
}

struct Captured(Arc<Mutex<Vec<u8>>>);

impl io::Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::Write::write(&mut *self.0.lock().unwrap(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn a_password_works_and_is_never_shown() {
    let servers =
        Servers::with_options(1, &["--jetstream", "--user", "ann", "--pass", "s3cret/word"]).await;
    let (port, log) = (servers.ports[0][0], Arc::<Mutex<Vec<u8>>>::default());
    let (sink, subscriber) =
        (Arc::clone(&log), tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE));
    let attempts = async {
        let mut shown = Vec::new();
        for start in
            ["nats://ann:s3cret%2Fword", "nats://bob:s3cret", "nats://s3cret", "bad://ann:s3cret"]
        {
            let result = Cluster::connect(&format!("{start}@127.0.0.1:{port}")).await;
            assert_eq!(result.is_ok(), shown.is_empty(), "{result:?}");
            shown.push(format!("{result:?}"));
        }
        shown.concat()
    };
    let shown = attempts
        .with_subscriber(subscriber.with_writer(move || Captured(Arc::clone(&sink))).finish())
        .await;
    let log = String::from_utf8_lossy(&log.lock().unwrap()).into_owned();
    assert!(log.contains("connect") && !(shown + &log).contains("s3cret"), "{log}");
}

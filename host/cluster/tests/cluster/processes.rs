//! Real servers and nodes on loopback, each in a process of its own.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, io};

use tempfile::TempDir;
use tokio::time::timeout;
use tracing::field::{Field, Visit};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use warpring_cluster::async_nats::jetstream::stream::Config;
use warpring_cluster::{Cluster, async_nats};

use crate::actors::{kernels, runtime};

/// Makes this program a node. It has the servers' URLs, the number of partitions, and perhaps a [`Trap`].
const NODE: &str = "WARPRING_TEST_NODE";

/// Waits until a condition holds, and fails after two minutes.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < Duration::from_secs(120), "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Dropping it is a `kill -9`.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    fn start(mut command: Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        // SAFETY: `prctl` may be called between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self { child: child.expect("run `scripts/setup nats`"), log }
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: it only sends a signal, to a child that has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    pub fn has_ended(&mut self) -> Option<bool> {
        self.child.try_wait().unwrap().map(|status| status.success())
    }

    pub fn has_said(&self, words: &str) -> bool {
        fs::read_to_string(&self.log).unwrap().contains(words)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let text = fs::read_to_string(&self.log).unwrap_or_default();
            let lines = Vec::from_iter(text.lines());
            eprintln!(
                "{}:\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
    }
}

pub struct Servers {
    pub running: Vec<Option<Process>>,
    /// For clients, and for the other servers.
    pub ports: Vec<[u16; 2]>,
    options: Vec<String>,
    nodes: AtomicU32,
    folder: TempDir,
}

/// One below the range that the system gives to outgoing connections, so that a server can have it again later.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let ports = std::iter::repeat_with(|| {
        10_000 + ((std::process::id() * 200 + NEXT.fetch_add(1, Relaxed)) % 20_000) as u16
    });
    ports.take(1000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

impl Servers {
    /// New servers of version 2.10.27 now and then cannot place a replicated stream, and stay so. They are then replaced.
    pub async fn start(count: usize) -> Self {
        Self::with_config(count, "jetstream {}").await
    }

    /// Like `start`, with this text as each server's configuration file.
    pub async fn with_config(count: usize, config: &str) -> Self {
        for _ in 0..5 {
            let servers = Self::launch(count, config, &[]).await;
            if count == 1
                || timeout(Duration::from_secs(10), servers.place_a_stream()).await.is_ok()
            {
                return servers;
            }
        }
        panic!("the servers do not form a cluster");
    }

    /// Waits until a stream can have a replica on each server.
    async fn place_a_stream(&self) {
        let mut jetstream = self.jetstream().await;
        jetstream.set_timeout(Duration::from_secs(1));
        let config =
            Config { name: "probe".into(), num_replicas: self.ports.len(), ..Config::default() };
        eventually("a stream is placed", async || {
            jetstream.create_stream(config.clone()).await.is_ok()
        })
        .await;
    }

    pub async fn with_options(count: usize, options: &[&str]) -> Self {
        Self::launch(count, "max_connections: 1000", options).await
    }

    async fn launch(count: usize, config: &str, options: &[&str]) -> Self {
        let (ports, folder) =
            ((0..count).map(|_| [free_port(), free_port()]).collect(), TempDir::new().unwrap());
        let (running, options) =
            ((0..count).map(|_| None).collect(), options.iter().map(|&it| it.into()).collect());
        let mut servers = Self { running, ports, options, nodes: 0.into(), folder };
        fs::write(servers.folder.path().join("nats.conf"), config).unwrap();
        servers.restart().await;
        servers
    }

    /// Starts each server that is not running.
    pub async fn restart(&mut self) {
        let url = |port| format!("nats://127.0.0.1:{port}");
        let routes = Vec::from_iter(self.ports.iter().map(|ports| url(ports[1]))).join(",");
        for (number, [port, route]) in self.ports.iter().copied().enumerate() {
            let mut command = Command::new(
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/bin/nats-server"),
            );
            command.args([
                "--addr",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--name",
                &number.to_string(),
            ]);
            command
                .args(&self.options)
                .arg("--config")
                .arg(self.folder.path().join("nats.conf"))
                .arg("--store_dir")
                .arg(self.folder.path().join(number.to_string()));
            if self.ports.len() > 1 {
                command.args([
                    "--cluster_name",
                    "test",
                    "--cluster",
                    &url(route),
                    "--routes",
                    &routes,
                ]);
            }
            let log = self.folder.path().join(format!("server-{number}.log"));
            self.running[number].get_or_insert_with(|| Process::start(command, log));
            eventually("a server listens", async || {
                std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
            })
            .await;
        }
    }

    /// The files of one of the default cluster's streams on the first server, and the place for their copy.
    fn files(&self, stream: &str) -> [PathBuf; 2] {
        ["0/jetstream/$G/streams", ""]
            .map(|it| self.folder.path().join(it).join(format!("warpring-{stream}")))
    }

    /// Copies some streams' files as they are now. Nothing may be writing to them.
    pub fn copy_files(&self, streams: &[&str]) {
        for [files, copy] in streams.iter().map(|stream| self.files(stream)) {
            assert!(Command::new("cp").arg("-a").args([files, copy]).status().unwrap().success());
        }
    }

    /// Kills the first server. It comes back with the copies of these streams, and without those that have none.
    pub async fn lose(&mut self, streams: &[&str]) {
        self.running[0] = None;
        for [files, copy] in streams.iter().map(|stream| self.files(stream)) {
            fs::remove_dir_all(&files).unwrap();
            if copy.exists() {
                fs::rename(copy, files).unwrap();
            }
        }
        self.restart().await;
    }

    pub fn urls(&self) -> String {
        Vec::from_iter(self.ports.iter().map(|[port, _]| format!("nats://127.0.0.1:{port}")))
            .join(",")
    }

    pub async fn jetstream(&self) -> async_nats::jetstream::Context {
        async_nats::jetstream::new(
            async_nats::connect(Vec::from_iter(self.urls().split(','))).await.unwrap(),
        )
    }

    /// Starts a node. With a trap, it sends itself that signal when it comes to that step for the n-th time.
    pub fn node(&self, partitions: u32, trap: Option<(&str, u32, i32)>) -> Process {
        let mut command = Command::new(env::current_exe().unwrap());
        let (step, count, signal) = trap.unwrap_or_default();
        // A backtrace would push the cause out of the lines that a failed test shows.
        command.env("RUST_BACKTRACE", "0");
        command.env(NODE, format!("{};{partitions};{step};{count};{signal}", self.urls()));
        Process::start(
            command,
            self.folder.path().join(format!("node-{}.log", self.nodes.fetch_add(1, Relaxed))),
        )
    }
}

/// Watches the node's trace of the protocol.
struct Trap {
    step: String,
    left: AtomicU32,
    signal: i32,
}

impl Visit for &Trap {
    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}

    fn record_str(&mut self, field: &Field, value: &str) {
        if (field.name(), value) == ("step", &self.step) && self.left.fetch_sub(1, Relaxed) == 1 {
            eprintln!("trapped at {value}");
            // SAFETY: it only sends a signal.
            unsafe { libc::raise(self.signal) };
        }
    }
}

impl<S: tracing::Subscriber> Layer<S> for Trap {
    fn on_event(mut self: &Self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut self);
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
        .block_on(future)
}

/// If this process was started as a node, it serves until `SIGTERM`, and exits.
pub fn be_a_node_if_asked() {
    let Ok(settings) = env::var(NODE) else { return };
    let [urls, partitions, step, count, signal] = Vec::from_iter(settings.split(';'))[..] else {
        panic!("{settings}")
    };
    let trap = Trap {
        step: step.into(),
        left: count.parse::<u32>().unwrap().into(),
        signal: signal.parse().unwrap(),
    };
    let own = |level| Targets::new().with_target("warpring_cluster", level);
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_filter(own(LevelFilter::INFO));
    tracing_subscriber::registry().with(log).with(trap.with_filter(own(LevelFilter::TRACE))).init();
    block_on(async {
        let mut terminate =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()).unwrap();
        let cluster =
            Cluster::builder().partitions(partitions.parse().unwrap()).connect(urls).await.unwrap();
        let node = cluster.serve([runtime()], kernels()).await.unwrap();
        tokio::select! { _ = terminate.recv() => node.stop().await.unwrap(), end = node.ended() => panic!("{end:?}") }
    });
    std::process::exit(0);
}

/// Waits until this many nodes serve all partitions, in even shares.
pub async fn settle(cluster: &Cluster, nodes: usize) {
    eventually("the nodes have even shares", async || {
        cluster.status().await.is_ok_and(|status| {
            let share = |id| {
                status.partitions.iter().filter(|partition| partition.node == Some(id)).count()
            };
            let (shares, all) = (
                Vec::from_iter(status.nodes.iter().map(|node| share(node.id))),
                status.partitions.len(),
            );
            let is_even =
                shares.iter().all(|share| (all / nodes..=all.div_ceil(nodes)).contains(share));
            shares.len() == nodes && shares.iter().sum::<usize>() == all && is_even
        })
    })
    .await;
}

//! What all partitions of one node share.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tokio::sync::watch;
use warpring::{Kernels, Migrations};

use crate::format::Manifest;
use crate::manifest;
use crate::stop::Stop;
use crate::streams::Streams;

/// What a node has found out about the streams.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Findings {
    /// Whether so much of what handlers have sent is waiting, that the clients' batches must.
    pub is_congested: bool,
    /// If those streams have a limit, how many bytes of `sent` and of `log` one partition may fill at a time.
    pub sent_allowance: Option<usize>,
    pub log_allowance: Option<usize>,
    /// How often a stream was found shorter, recreated or missing.
    pub setbacks: u64,
    /// The connection on which it last looked, so that a new one wakes the partitions.
    pub connection: u64,
}

pub struct Shared {
    pub streams: Streams,
    pub manifest: Manifest,
    pub kernels: Arc<Kernels>,
    pub migrations: Arc<Migrations>,
    pub findings: watch::Sender<Findings>,
    /// The partitions of all nodes that are [getting on](crate::members::settled).
    pub settled: watch::Sender<BTreeSet<u32>>,
    pub messages: AtomicU64,
    pub commits: AtomicU64,
    pub dead_letters: AtomicU64,
    has_printed: AtomicBool,
}

impl Shared {
    pub fn new(
        streams: Streams,
        manifest: Manifest,
        kernels: Kernels,
        migrations: Arc<Migrations>,
    ) -> Self {
        let (findings, settled, messages, commits, dead_letters, has_printed) = Default::default();
        Self {
            streams,
            manifest,
            kernels: Arc::new(kernels),
            migrations,
            findings,
            settled,
            messages,
            commits,
            dead_letters,
            has_printed,
        }
    }

    /// A number that grows whenever a stream may have lost something. Each partition then checks its own.
    pub fn upsets(&self) -> u64 {
        self.streams.connections() + self.findings.borrow().setbacks
    }

    /// A node that was frozen may have missed a change of the types.
    pub async fn check_manifest(&self) -> Result<(), Stop> {
        if manifest::read(&self.streams).await?.manifest == self.manifest {
            Ok(())
        } else {
            Err(Stop::Outdated)
        }
    }

    /// Tells of something that must not go unnoticed. If nothing takes warnings, the first goes to stderr.
    pub fn warn(&self, partition: u32, text: &str) {
        tracing::warn!(partition, "{text}");
        if !tracing::enabled!(tracing::Level::WARN) && !self.has_printed.swap(true, Relaxed) {
            let advice = "Further warnings of this node go only to `tracing`.";
            drop(writeln!(io::stderr(), "warpring: partition {partition}: {text}. {advice}"));
        }
    }
}

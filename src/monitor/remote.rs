//! The histories as actors of a cluster. Each run has keys of its own, and frees them at its end.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::{Context, Result};
use warpring::{AskError, Error, PartitionedKernel};
use warpring_actors::monitor::{Observe, Series, Verdict};
use warpring_cluster::Cluster;
use warpring_input::rows::Keys;

use super::histories::Histories;
use super::interrupt::Interrupt;
use super::{Options, watch};
use crate::cluster::status::require_node;
use crate::cluster::{SERIES, SeriesKey, block_on};

struct Remote {
    kernel: PartitionedKernel<Series, SeriesKey>,
    /// A random number that keeps the keys of this run apart from those of other runs.
    run: u64,
}

impl Histories for Remote {
    async fn observe_all(
        &self,
        messages: impl Iterator<Item = (u32, Observe)>,
        on_reply: impl FnMut(Result<Verdict, AskError<Observe>>),
    ) -> Result<(), Error> {
        self.kernel
            .ask_all(messages.map(|(key, observe)| ([self.run, key.into()], observe)), on_reply)
            .await
    }
}

/// Watches the input with actors in the cluster, and returns the summary.
pub fn run(options: &Options, interrupt: &Interrupt) -> Result<String> {
    block_on(async {
        let cluster = options.connection.connect(Cluster::builder()).await?;
        let status = cluster.status().await?;
        require_node(&status)?;
        let remote = Remote {
            kernel: cluster.keyed_kernel(SERIES).await?,
            run: RandomState::new().hash_one(0),
        };
        let mut keys = Keys::new(options.max_keys);
        let counts = watch(options, &mut keys, &remote, Some(interrupt)).await;
        // After a failure the cluster may be unreachable, so a short timeout keeps the error prompt.
        let kernel =
            remote.kernel.with_timeout(Duration::from_secs(if counts.is_ok() { 30 } else { 2 }));
        let freed = kernel.stop_all((0..keys.count()).map(|key| [remote.run, key.into()])).await;
        let counts = counts?;
        freed.context("the alerts are complete, but this run's actors are still in the cluster")?;
        Ok(format!("{counts}\nback end: a cluster of {} nodes", status.nodes.len()))
    })
}

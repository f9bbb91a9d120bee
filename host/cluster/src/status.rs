//! What a cluster looks like at one moment.

use crate::format::{Heartbeat, Manifest};
use crate::members::call_roll;
use crate::streams::{Kind, Streams, patiently};
use crate::{Error, aside, notices};

/// A cluster's nodes and partitions, from [`Cluster::status`](crate::Cluster::status).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The names of its kernels.
    pub kernels: Vec<String>,
    /// Those that answered within half a second.
    pub nodes: Vec<NodeStatus>,
    /// Each partition, at its number.
    pub partitions: Vec<PartitionStatus>,
    /// Why some partitions do not work.
    pub problems: Vec<Problem>,
    /// How many messages, states and malformed batches are [set aside](crate::Cluster::set_aside).
    pub set_aside: u64,
    /// How many dead letters are kept with them.
    pub dead_letters: u64,
    /// The size of one replica of all its streams.
    pub stored_bytes: u64,
}

/// One node. Its counts are since it started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeStatus {
    /// See [`Node::id`](crate::Node::id).
    pub id: u64,
    /// The back end and the device of each of its runtimes.
    pub devices: Vec<String>,
    /// Whether it is handing its partitions over.
    pub is_leaving: bool,
    /// How many messages it has committed.
    pub messages: u64,
    /// In how many commits.
    pub commits: u64,
    /// How many of those messages were not handled, with no asker to tell.
    pub dead_letters: u64,
}

/// One partition.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The node that serves it, if any does.
    pub node: Option<u64>,
    /// How many batches are stored for it. A busy one trims those that it has finished only now and then.
    pub lag: u64,
}

/// Why a partition does not work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// The partition's number.
    pub partition: u32,
    /// Whether it waits until a [loss is accepted](crate::Cluster::accept_loss). Otherwise the nodes keep trying.
    pub is_halted: bool,
    /// What is wrong.
    pub reason: String,
}

impl Status {
    pub(crate) async fn read(streams: &Streams, manifest: Manifest) -> Result<Self, Error> {
        let heartbeats = call_roll(streams, |_| false).await?;
        let lag = patiently(|| streams.lag(&Kind::SOURCES, manifest.partitions)).await?;
        let mut partitions =
            Vec::from_iter(lag.into_iter().map(|lag| PartitionStatus { node: None, lag }));
        let claims = heartbeats
            .iter()
            .flat_map(|it| it.claims.iter().map(|&(partition, epoch)| (epoch, partition, it.node)));
        let mut claims = Vec::from_iter(
            claims.filter(|&(epoch, partition, _)| epoch != 0 && partition < manifest.partitions),
        );
        claims.sort_unstable();
        claims
            .into_iter()
            .for_each(|(_, partition, node)| partitions[partition as usize].node = Some(node));

        let halts = patiently(|| notices::halts(streams)).await?.into_iter();
        let mut problems = Vec::from_iter(halts.map(|(partition, halt)| Problem {
            partition,
            is_halted: true,
            reason: halt.to_string(),
        }));
        for (partition, reason) in heartbeats.iter().flat_map(|node| node.declined.clone()) {
            if partitions.get(partition as usize).is_some_and(|it| it.node.is_none()) {
                problems.push(Problem { partition, is_halted: false, reason });
            }
        }
        problems.sort_by_key(|problem| problem.partition);

        let (aside::Counts { set_aside, dead_letters }, mut stored_bytes) =
            (patiently(|| aside::count(streams)).await?, 0);
        for kind in Kind::ALL {
            stored_bytes += patiently(|| streams.info(kind)).await?.map_or(0, |it| it.state.bytes);
        }
        let describe =
            |Heartbeat { node, devices, is_leaving, messages, commits, dead_letters, .. }| {
                NodeStatus { id: node, devices, is_leaving, messages, commits, dead_letters }
            };
        let kernels = manifest.kernels.into_iter().map(|kernel| kernel.name).collect();
        Ok(Self {
            kernels,
            nodes: heartbeats.into_iter().map(describe).collect(),
            partitions,
            problems,
            set_aside,
            dead_letters,
            stored_bytes,
        })
    }
}

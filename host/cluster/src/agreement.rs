//! Whether a process may join a cluster, with its types and its release.

use warpring::{Kernels, Migrations};

use crate::format::Manifest;
use crate::members::call_roll;
use crate::streams::Streams;
use crate::{Error, former, manifest};

/// How many partitions a new cluster has by default.
pub const PARTITIONS: u32 = 16;

/// The manifest of a node with these kernels, which it stores if the cluster is new or its types may change now.
pub async fn for_node(
    streams: &Streams,
    wanted: Option<u32>,
    kernels: &Kernels,
    migrations: &Migrations,
) -> Result<Manifest, Error> {
    let stored = match manifest::read(streams).await {
        Err(Error::NoCluster(_)) => {
            let partitions = wanted.unwrap_or(PARTITIONS);
            let own = Manifest { partitions, kernels: kernels.types()? };
            return manifest::write(streams, &own, 0).await.map(|()| own);
        }
        found => found?,
    };
    let (old, partitions) = (&stored.manifest, stored.manifest.partitions);
    let own = Manifest { partitions, kernels: kernels.types()? };
    if wanted.is_some_and(|count| count != partitions) {
        return Err(Error::invalid(format!(
            "the cluster has {partitions} partitions, which cannot change"
        )));
    } else if own == *old && stored.is_current {
        return Ok(own);
    } else if let Err(error) = kernels.can_follow(&old.kernels, migrations)
        && !former::may_come_back(streams, &own).await?
    {
        return Err(error.into());
    } else if !call_roll(streams, |_| true).await?.is_empty() {
        // Another new node may just have made the same change.
        let now = manifest::read(streams).await?;
        return match own.kernels.iter().find(|kernel| !old.kernels.contains(kernel)) {
            _ if now.manifest == own && now.is_current => Ok(own),
            Some(changed) => Err(Error::invalid(format!(
                "the running nodes have other types for kernel {:?}: stop them all first",
                changed.name
            ))),
            None => Err(other_nodes()),
        };
    } else if own != *old {
        former::keep_manifest(streams, old).await?;
    }
    manifest::write(streams, &own, stored.sequence).await.map(|()| own)
}

/// The manifest that a client checks its types against.
pub async fn for_client(streams: &Streams) -> Result<Manifest, Error> {
    let manifest::Found { manifest, is_current, .. } = manifest::read(streams).await?;
    // Nodes that read only an earlier format would refuse every batch.
    if !is_current
        && !call_roll(streams, |_| true).await?.is_empty()
        && !manifest::read(streams).await?.is_current
    {
        return Err(other_nodes());
    }
    Ok(manifest)
}

fn other_nodes() -> Error {
    Error::invalid("the running nodes have another release or other kernels: stop them all first")
}

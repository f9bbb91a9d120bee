//! A cluster's number of partitions and its types, which every node and client compares with its own.

use crate::Error;
use crate::format::{MAX_PARTITIONS, Manifest, decode, encode, is_current};
use crate::streams::{Kind, Streams, patiently};

pub struct Found {
    pub manifest: Manifest,
    pub sequence: u64,
    /// Whether a node of this release has written it.
    pub is_current: bool,
}

fn subject(streams: &Streams) -> String {
    streams.subject(Kind::Log, "manifest")
}

/// Reads the manifest. If there is none, the error tells a new cluster from one that has lost its log.
pub async fn read(streams: &Streams) -> Result<Found, Error> {
    if let Some(found) = patiently(|| find(streams)).await? {
        return Ok(found);
    }
    // Nothing else is stored before the manifest is.
    for kind in Kind::ALL {
        if patiently(|| streams.info(kind)).await?.is_some_and(|it| it.state.last_sequence != 0) {
            let name = streams.stream_name(Kind::Log);
            let lost = Error::Lost(format!("the server has lost {name}, which had every state"));
            return patiently(|| find(streams)).await?.ok_or(lost);
        }
    }
    Err(Error::NoCluster(streams.name.clone()))
}

pub async fn find(streams: &Streams) -> Result<Option<Found>, Error> {
    let message = match streams.last(Kind::Log, &subject(streams)).await {
        Err(_) if streams.info(Kind::Log).await?.is_none() => None,
        found => found?,
    };
    let Some(message) = message else { return Ok(None) };
    let corrupt = |problem| Error::Corrupt(format!("its manifest: {problem}"));
    let manifest: Manifest = decode(&message.payload).map_err(corrupt)?;
    let (sequence, is_current) = (message.sequence, is_current(&message.payload));
    match manifest.partitions {
        1..=MAX_PARTITIONS => Ok(Some(Found { manifest, sequence, is_current })),
        count => Err(corrupt(format!("it has {count} partitions"))),
    }
}

/// Replaces the manifest that has this sequence number, or for 0 none. Read it again to see whether that worked.
pub async fn write(streams: &Streams, manifest: &Manifest, after: u64) -> Result<(), Error> {
    let subject = subject(streams);
    let sequence = streams
        .append(&subject, encode(manifest).into(), Some(after))
        .await
        .map_err(Error::request)?;
    streams.trim(Kind::Log, &subject, sequence).await;
    Ok(())
}

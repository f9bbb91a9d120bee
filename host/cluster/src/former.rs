//! The way back from a change of the types: the former manifests, and each converted state as it was before.
//!
//! They are kept until every partition has converted all its states.

use warpring::protocol::Conversion;

use crate::format::{Manifest, Stored, decode, encode};
use crate::streams::{Kind, Streams, patiently};
use crate::{Error, notices};

fn subject(streams: &Streams, last: impl std::fmt::Display) -> String {
    streams.subject(Kind::Log, format_args!("former.{last}"))
}

async fn read<T: Stored>(streams: &Streams, subject: &str) -> Result<Vec<T>, Error> {
    let corrupt = |problem| Error::Corrupt(format!("{subject}: {problem}"));
    let messages = patiently(|| streams.all(Kind::Log, subject)).await?;
    messages.iter().map(|message| decode(message).map_err(corrupt)).collect()
}

async fn keep(streams: &Streams, subject: &str, record: Vec<u8>) -> Result<(), Error> {
    let append = || async {
        streams.append(subject, record.clone().into(), None).await.map_err(Error::request)
    };
    patiently(append).await.map(drop)
}

pub async fn keep_manifest(streams: &Streams, manifest: &Manifest) -> Result<(), Error> {
    keep(streams, &subject(streams, "manifest"), encode(manifest)).await
}

/// Whether a program with this manifest was here before, and its successor has failed to convert a state.
pub async fn may_come_back(streams: &Streams, manifest: &Manifest) -> Result<bool, Error> {
    let former = read::<Manifest>(streams, &subject(streams, "manifest")).await?;
    Ok(former.contains(manifest) && !notices::parked(streams).await?.is_empty())
}

pub async fn keep_conversions(
    streams: &Streams,
    partition: u32,
    conversions: Vec<Conversion>,
) -> Result<(), Error> {
    for conversion in conversions {
        keep(streams, &subject(streams, partition), encode(&conversion)).await?;
    }
    Ok(())
}

pub async fn conversions(streams: &Streams, partition: u32) -> Result<Vec<Conversion>, Error> {
    read(streams, &subject(streams, partition)).await
}

/// Removes the way back, unless a state is parked. Every partition must have been taken over by this program.
pub async fn forget(streams: &Streams) -> Result<(), Error> {
    let all = subject(streams, '*');
    if !streams.counts(Kind::Log, &all).await?.is_empty()
        && notices::parked(streams).await?.is_empty()
    {
        streams.purge(Kind::Log, &all, 0).await?;
    }
    Ok(())
}

//! What a partition has to tell others, even while no node runs: that it has halted, which states it has parked, and
//! what it had received when its log went back. Each notice has a subject of its own in the log's stream.

use std::collections::BTreeMap;

use warpring::protocol::ParkedStates;

use crate::Error;
use crate::format::{BatchName, Stored, decode, encode};
use crate::streams::{Kind, Streams, number_in, patiently};

const HALTED: &str = "halted";
const ACCEPTED: &str = "accepted";
const PARKED: &str = "parked";
const RECEIVED: &str = "received";

/// Whether a partition may be served.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Sound,
    Halted,
    /// It has lost something, and is to go on without it.
    Accepted,
}

fn subject(streams: &Streams, word: &str, partition: impl std::fmt::Display) -> String {
    streams.subject(Kind::Log, format_args!("{word}.{partition}"))
}

async fn read<T: Stored>(streams: &Streams, subject: &str) -> Result<Option<T>, Error> {
    let corrupt = |problem| Error::Corrupt(format!("{subject}: {problem}"));
    let last = streams.last(Kind::Log, subject).await?;
    last.map(|last| decode(&last.payload).map_err(corrupt)).transpose()
}

/// The notice of each partition that has one of this kind.
async fn read_all<T: Stored>(streams: &Streams, word: &str) -> Result<BTreeMap<u32, T>, Error> {
    let mut all = BTreeMap::new();
    for (subject, _) in streams.counts(Kind::Log, &subject(streams, word, '*')).await? {
        all.extend(number_in(&subject).zip(read(streams, &subject).await?));
    }
    Ok(all)
}

/// Replaces a notice, or for `None` removes it.
async fn write(streams: &Streams, subject: &str, notice: Option<Vec<u8>>) -> Result<(), Error> {
    let write = || async {
        if let Some(notice) = notice.clone() {
            streams.append(subject, notice.into(), None).await.map_err(Error::request)?;
        }
        streams.purge(Kind::Log, subject, notice.is_some().into()).await
    };
    patiently(write).await
}

pub async fn verdict(streams: &Streams, partition: u32) -> Result<Verdict, Error> {
    for (word, verdict) in [(ACCEPTED, Verdict::Accepted), (HALTED, Verdict::Halted)] {
        if streams.last(Kind::Log, &subject(streams, word, partition)).await?.is_some() {
            return Ok(verdict);
        }
    }
    Ok(Verdict::Sound)
}

pub async fn halt(streams: &Streams, partition: u32, loss: &str) -> Result<(), Error> {
    write(streams, &subject(streams, HALTED, partition), Some(encode(&loss))).await
}

/// The error of each partition that has halted.
pub async fn halts(streams: &Streams) -> Result<BTreeMap<u32, Error>, Error> {
    let error = |(partition, loss): (u32, String)| {
        (partition, Error::Lost(format!("partition {partition} has halted, since {loss}")))
    };
    Ok(read_all(streams, HALTED).await?.into_iter().map(error).collect())
}

pub async fn accept(streams: &Streams, partitions: &[u32]) -> Result<(), Error> {
    for partition in partitions {
        write(streams, &subject(streams, ACCEPTED, partition), Some(encode(&""))).await?;
        write(streams, &subject(streams, HALTED, partition), None).await?;
    }
    Ok(())
}

/// Ends an acceptance, once the partition has committed it.
pub async fn go_on(streams: &Streams, partition: u32) -> Result<(), Error> {
    write(streams, &subject(streams, HALTED, partition), None).await?;
    write(streams, &subject(streams, ACCEPTED, partition), None).await
}

/// Makes the notice of a partition's parked states say this.
pub async fn park(streams: &Streams, partition: u32, states: &[ParkedStates]) -> Result<(), Error> {
    let subject = subject(streams, PARKED, partition);
    let stored: Option<Vec<ParkedStates>> = patiently(|| read(streams, &subject)).await?;
    if stored.unwrap_or_default() != states {
        write(streams, &subject, (!states.is_empty()).then(|| encode(&states))).await?;
    }
    Ok(())
}

pub async fn parked(streams: &Streams) -> Result<BTreeMap<u32, Vec<ParkedStates>>, Error> {
    read_all(streams, PARKED).await
}

/// Tells a sender the last batch that a receiver has had from it, under each of its numbers as a producer.
pub async fn give_receipt(
    streams: &Streams,
    (sender, receiver): (u32, u32),
    last: &[BatchName],
) -> Result<(), Error> {
    let subject = subject(streams, RECEIVED, format_args!("{sender}.{receiver}"));
    write(streams, &subject, Some(encode(&last))).await
}

/// For each partition that has written its log anew, the last batches that it then had from this sender.
pub async fn receipts(
    streams: &Streams,
    sender: u32,
) -> Result<BTreeMap<u32, Vec<BatchName>>, Error> {
    read_all(streams, &format!("{RECEIVED}.{sender}")).await
}

//! What a cluster has not handled, and keeps: how it is stored, counted, listed and discarded.
//!
//! A record's subject says how many things it has, so the stream's leader can count them all without reading any.

use async_nats::jetstream::message::StreamMessage;
use warpring::protocol::{Letters, ParkedStates, Run};
use warpring_core::Data;
use warpring_core::raw::{Keys, from_bytes};

use crate::format::{Aside, Batch, CLIENT, Content, Manifest, decode, encode, random};
use crate::streams::{Kind, Streams, patiently};
use crate::{Error, notices, witness};

/// What sort of thing was [set aside](SetAside).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AsideKind {
    /// Tells whose handlers failed, or that found no actor to take them.
    DeadLetters,
    /// Messages whose migration panicked, or whose handler never returned. An `ask` among them has failed with
    /// [`Panicked`](warpring::AskError::Panicked).
    Messages,
    /// States that could not be converted. Each takeover tries again, and until then their keys count as poisoned.
    States,
    /// A batch that could not be read.
    Batch,
}

/// Some things of one sort that a partition has not handled, from [`Cluster::set_aside`](crate::Cluster::set_aside).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetAside {
    /// The partition's number.
    pub partition: u32,
    /// What they are.
    pub kind: AsideKind,
    /// The name of their kernel, if the cluster has it.
    pub kernel: Option<String>,
    /// How many there are.
    pub count: u64,
    /// What became of the first.
    pub reason: String,
    /// The bytes of each one's key, if it has one. Of states, it has only the first few.
    pub key_bytes: Vec<Vec<u8>>,
    /// The fingerprint of the messages' type, and the messages.
    messages: (u64, Vec<u8>),
}

impl SetAside {
    /// The keys, if they have the form of a `K`.
    pub fn keys<K: Data>(&self) -> Option<Vec<K>> {
        let key = |bytes: &Vec<u8>| from_bytes(bytes).filter(|_| bytes.len() == size_of::<K>());
        self.key_bytes.iter().map(key).collect()
    }

    /// The messages, if they are `M`s.
    pub fn messages<M: Data>(&self) -> Option<Vec<M>> {
        let (fingerprint, bytes) = &self.messages;
        // A send that no kernel took is padded.
        let stride = bytes.len() / self.count.max(1) as usize;
        let message = |at| from_bytes(bytes.get(at as usize * stride..)?);
        (*fingerprint == M::LAYOUT.fingerprint).then(|| (0..self.count).map(message).collect())?
    }
}

/// Stores an encoded [`Aside`] of a partition's outbox.
pub async fn store(streams: &Streams, partition: u32, record: Vec<u8>) {
    let aside = decode::<Aside>(&record).ok();
    let (word, count) = match aside.as_ref().map(|aside| &aside.content) {
        Some(Content::Letters(Letters { are_dead: true, count, .. })) => ("dead", *count),
        Some(Content::Letters(Letters { count, .. })) => ("other", *count),
        Some(Content::More(_)) => ("other", 0),
        Some(Content::Batch { .. }) | None => ("other", 1),
    };
    let subject = streams.subject(Kind::Aside, format_args!("{partition}.{word}.{count}"));
    streams.store(&subject, (record.into(), aside.map(|aside| aside.id)), || true).await;
}

#[derive(Default)]
pub struct Counts {
    pub set_aside: u64,
    pub dead_letters: u64,
}

/// Each subject that has records, with their counts.
async fn subjects(streams: &Streams) -> Result<Vec<(String, Counts)>, Error> {
    let (all, witnesses) =
        (streams.subject(Kind::Aside, '>'), witness::prefix(streams, Kind::Aside));
    let count = |(subject, records): (String, usize)| {
        let things = |count: &str| count.parse::<u32>().map_or(0, u64::from) * records as u64;
        let counts = match Vec::from_iter(subject.split('.').skip(3))[..] {
            ["dead", count] => Counts { dead_letters: things(count), set_aside: 0 },
            [_, count] => Counts { set_aside: things(count), dead_letters: 0 },
            // Version 1 had one batch in each record.
            _ => Counts { set_aside: records as u64, dead_letters: 0 },
        };
        (subject, counts)
    };
    let subjects = streams.counts(Kind::Aside, &all).await?.into_iter();
    Ok(subjects.filter(|(subject, _)| !subject.starts_with(&witnesses)).map(count).collect())
}

pub async fn count(streams: &Streams) -> Result<Counts, Error> {
    let parked = notices::parked(streams).await?.into_values().flatten().map(|it| it.count).sum();
    let add = |all: Counts, (_, more): (String, Counts)| Counts {
        set_aside: all.set_aside + more.set_aside,
        dead_letters: all.dead_letters + more.dead_letters,
    };
    Ok(subjects(streams)
        .await?
        .into_iter()
        .fold(Counts { set_aside: parked, dead_letters: 0 }, add))
}

/// Reads the records that the stream has now, oldest first.
#[derive(Clone)]
pub struct Reader<'a> {
    streams: &'a Streams,
    position: u64,
    end: u64,
}

impl<'a> Reader<'a> {
    pub async fn open(streams: &'a Streams) -> Result<Self, Error> {
        let info = patiently(|| streams.info(Kind::Aside)).await?;
        Ok(Self { streams, position: 0, end: info.map_or(0, |info| info.state.last_sequence) })
    }

    pub async fn next(&mut self) -> Result<Option<(Aside, StreamMessage)>, Error> {
        let (streams, all) = (self.streams, self.streams.subject(Kind::Aside, '>'));
        while self.position < self.end
            && let Some(message) =
                patiently(|| streams.next(Kind::Aside, &all, self.position)).await?
        {
            self.position = message.sequence;
            let is_witness = message.subject.starts_with(&witness::prefix(streams, Kind::Aside));
            if !is_witness && self.position <= self.end {
                let corrupt = |problem| Error::Corrupt(format!("{}: {problem}", message.subject));
                return Ok(Some((decode(&message.payload).map_err(corrupt)?, message)));
            }
        }
        Ok(None)
    }
}

pub async fn list(
    streams: &Streams,
    manifest: &Manifest,
    most: usize,
) -> Result<Vec<SetAside>, Error> {
    let entry = |partition, kind, count, reason| {
        let (kernel, key_bytes, messages) = Default::default();
        SetAside { partition, kind, kernel, count, reason, key_bytes, messages }
    };
    let mut all = Vec::new();
    for (partition, parked) in patiently(|| notices::parked(streams)).await? {
        all.extend(parked.into_iter().map(
            |ParkedStates { kernel, count, keys, reason, .. }| SetAside {
                kernel: Some(kernel),
                key_bytes: keys,
                ..entry(partition, AsideKind::States, count, reason)
            },
        ));
    }
    let mut reader = Reader::open(streams).await?;
    while all.len() < most
        && let Some((Aside { partition, content, .. }, _)) = reader.next().await?
    {
        match content {
            Content::Letters(Letters { are_dead, count, reason, run }) => {
                let kind = if are_dead { AsideKind::DeadLetters } else { AsideKind::Messages };
                let mut names = manifest.kernels.iter().map(|kernel| &kernel.name);
                let key_size = (run.keys.len() / count.max(1) as usize).max(1);
                all.push(SetAside {
                    kernel: names
                        .find(|name| Keys::partitioned_kernel(name) == run.kernel)
                        .cloned(),
                    key_bytes: run.keys.chunks(key_size).map(Vec::from).collect(),
                    messages: (run.message, run.messages),
                    ..entry(partition, kind, count.into(), reason)
                });
            }
            Content::Batch { reason, .. } => {
                all.push(entry(partition, AsideKind::Batch, 1, reason))
            }
            Content::More(_) => {}
        }
    }
    all.truncate(most);
    Ok(all)
}

/// Stores the only batch of a producer in a partition's input, and returns its position there.
pub async fn send(
    streams: &Streams,
    partition: u32,
    (producer, records): (u64, Vec<Run>),
) -> Result<u64, Error> {
    let subject = streams.subject(Kind::Input, partition);
    let batch = encode(&Batch { producer, sequence: 1, records });
    let append = || async {
        streams.append(&subject, batch.clone().into(), None).await.map_err(Error::request)
    };
    patiently(append).await
}

pub async fn discard(streams: &Streams) -> Result<u64, Error> {
    let mut discarded = 0;
    for (subject, counts) in patiently(|| subjects(streams)).await? {
        patiently(|| streams.purge(Kind::Aside, &subject, 0)).await?;
        discarded += counts.set_aside + counts.dead_letters;
    }
    // No client can stop a key that is not canonical.
    for (partition, parked) in patiently(|| notices::parked(streams)).await? {
        for ParkedStates { kernel, odd_keys, .. } in parked {
            if !odd_keys.is_empty() {
                let (kernel, keys) = (Keys::partitioned_kernel(&kernel), odd_keys.concat());
                let run = Run { kernel, message: Run::DROP, keys, ..Run::default() };
                send(streams, partition, (random() | CLIENT, vec![run])).await?;
                discarded += odd_keys.len() as u64;
            }
        }
    }
    Ok(discarded)
}

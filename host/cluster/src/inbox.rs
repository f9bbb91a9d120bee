//! What a partition takes: each producer's batches, once, in order, and with none missing.
//!
//! Its commits have no position in a stream. It reads its subjects from their start, and knows by each producer's *mark* which
//! batches it has had, and which the server has lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use metrics::counter;
use tokio::sync::mpsc;
use warpring::protocol::{Checked, Run};

use crate::follow::follow;
use crate::format::{
    Batch, BatchName, CLIENT, Destination, MARK_SECONDS, Mark, decode, hash, is_current, now,
    partition_of_producer,
};
use crate::log::Reader;
use crate::shared::Shared;
use crate::stop::Stop;
use crate::streams::{Kind, patiently};
use crate::witness::Witness;

/// Finished batches are removed once they are this large, however few they are.
const TRIM_BYTES: usize = 1 << 20;

/// For this many seconds after a loss is accepted, a producer with no mark may pass over some numbers. One that was
/// running has sent a probe by then.
const EXCUSE_SECONDS: u64 = 60;

/// A message of one of the [sources](Kind::SOURCES): the position of that, its sequence number, and its bytes.
pub type Delivery = (usize, (u64, Bytes));

struct Source {
    batches: mpsc::Receiver<(u64, Bytes)>,
    /// The last message that was taken, unless that has been trimmed.
    last: Option<(u64, Bytes)>,
    /// How many batches and bytes have been taken since the last trim.
    untrimmed: (usize, usize),
    /// The messages up to this sequence number were there before a loss was accepted.
    excused: u64,
}

/// Some batches that are handled and committed together.
#[derive(Default)]
pub struct Wave {
    pub batches: Vec<(BatchName, Vec<Checked>)>,
    /// The batches that cannot be read, each with the reason.
    pub refused: Vec<(Bytes, String)>,
    /// The marks that it changes. If there is none, it had only duplicates.
    pub marks: BTreeMap<u64, Mark>,
    pub bytes: usize,
    /// Whether another partition has told this one to read its receipts.
    pub has_receipts: bool,
    /// The time in the marks that it is setting.
    time: u64,
}

impl Wave {
    fn set_mark(&mut self, BatchName { producer, sequence }: BatchName) {
        self.marks.insert(producer, Mark { sequence, time: self.time });
    }
}

pub struct Inbox {
    shared: Arc<Shared>,
    partition: u32,
    sources: [Source; 2],
    pub marks: BTreeMap<u64, Mark>,
    /// When a loss was last accepted, or 0. Each producer may then pass over some numbers, once.
    accepted: u64,
}

impl Inbox {
    pub fn new(
        shared: Arc<Shared>,
        partition: u32,
        marks: BTreeMap<u64, Mark>,
        accepted: u64,
    ) -> Self {
        let streams = &shared.streams;
        let sources = Kind::SOURCES.map(|kind| Source {
            batches: follow(streams, kind, streams.subject(kind, partition)),
            last: None,
            untrimmed: (0, 0),
            excused: 0,
        });
        Self { shared, partition, sources, marks, accepted }
    }

    /// Lets the batches that wait now have any gaps, without using up their producers' one excuse.
    pub async fn excuse_waiting(&mut self) -> Result<(), Stop> {
        for (source, kind) in self.sources.iter_mut().zip(Kind::SOURCES) {
            let info = patiently(|| self.shared.streams.info(kind)).await?;
            source.excused = info.map_or(0, |info| info.state.last_sequence);
        }
        Ok(())
    }

    /// Waits for a message. Only if it `takes_input` may that be a client's.
    pub async fn receive(&mut self, takes_input: bool) -> Option<Delivery> {
        let [input, sent] = &mut self.sources;
        tokio::select! {
            batch = input.batches.recv(), if takes_input => Some((0, batch?)),
            batch = sent.batches.recv() => Some((1, batch?)),
        }
    }

    /// A wave of this message and of those that wait, until it has `most_bytes`.
    pub async fn gather(
        &mut self,
        first: Delivery,
        (takes_input, most_bytes): (bool, usize),
        witnesses: &mut [Witness],
    ) -> Result<Wave, Stop> {
        let (mut wave, mut next) = (Wave::default(), Some(first));
        while let Some((at, message)) = next.take() {
            let excused = &mut self.sources[at].excused;
            if message.0 <= *excused {
                wave.time = self.accepted - 1;
            } else {
                (wave.time, *excused) = (now().max(self.accepted), 0);
            }
            self.admit(&mut witnesses[at], &message, &mut wave).await?;
            let (source, bytes) = (&mut self.sources[at], message.1.len());
            source.untrimmed = (source.untrimmed.0 + 1, source.untrimmed.1 + bytes);
            source.last = Some(message);
            wave.bytes += bytes;
            let mut open = [1, 0]
                .into_iter()
                .filter(|&at| wave.bytes < most_bytes && (at == 1 || takes_input));
            next = open.find_map(|at| Some((at, self.sources[at].batches.try_recv().ok()?)));
        }
        Ok(wave)
    }

    fn mark(&self, producer: u64, wave: &Wave) -> Option<Mark> {
        wave.marks.get(&producer).or(self.marks.get(&producer)).copied()
    }

    /// Adds a batch to a wave, unless it is a duplicate, and before it those of its producer that the stream has lost.
    async fn admit(
        &self,
        witness: &mut Witness,
        message: &(u64, Bytes),
        wave: &mut Wave,
    ) -> Result<(), Stop> {
        let ((position, payload), source) = (message, witness.kind);
        let batch = match self.open(source, payload) {
            Ok(batch) => batch,
            Err(reason) => {
                // It counts as the one batch of a producer of its own, so that it is set aside once.
                let producer = hash(position.to_le_bytes().iter().chain(payload)) | CLIENT;
                if self.mark(producer, wave).is_none() && !witness.has_trimmed(*position).await? {
                    wave.set_mark(BatchName { producer, sequence: 1 });
                    wave.refused.push((payload.clone(), reason));
                }
                return Ok(());
            }
        };
        let (producer, mark) = (batch.producer, self.mark(batch.producer, wave));
        let (had, is_probe) = (mark.map_or(0, |mark| mark.sequence), batch.records.is_empty());
        wave.has_receipts |= is_probe && batch.sequence == 0;
        // This probe shows that the accepted loss took none of its producer's batches, which ends the excuse.
        if is_probe
            && batch.sequence == had
            && mark.is_some_and(|mark| mark.time < self.accepted && self.accepted <= wave.time)
        {
            wave.set_mark(BatchName { producer, sequence: had });
        }
        // A client that has been silent for long has no mark any more.
        if batch.sequence <= had || mark.is_none() && witness.has_trimmed(*position).await? {
            counter!("warpring_cluster_duplicates_total").increment((!is_probe).into());
            return Ok(());
        }
        // In version 1, a partition's numbers for one receiver had gaps.
        let before = batch.sequence - u64::from(!is_probe);
        if before > had && is_current(payload) {
            let found = self.recover(producer, had + 1..=before).await?;
            let lost = before - had - found.len() as u64;
            if lost != 0 {
                let stream = self.shared.streams.stream_name(source);
                let loss = format!("{stream} has lost {lost} of its batches");
                if !is_excused(mark, wave.time, self.accepted) {
                    return Err(Stop::Lost(loss));
                }
                self.shared.warn(self.partition, &format!("{loss}, which counts as accepted"));
            }
            found.into_values().for_each(|(batch, payload)| self.take(batch, payload, wave));
        }
        self.take(batch, payload.clone(), wave);
        Ok(())
    }

    fn open(&self, source: Kind, payload: &[u8]) -> Result<Batch<Run>, String> {
        let batch: Batch<Run> = decode(payload)?;
        let is_known = match partition_of_producer(batch.producer) {
            None => source == Kind::Input,
            Some(partition) => source == Kind::Sent && partition < self.shared.manifest.partitions,
        };
        match is_known {
            true => Ok(batch),
            false => Err(format!("its producer {} does not write to that stream", batch.producer)),
        }
    }

    fn take(
        &self,
        Batch { producer, sequence, records }: Batch<Run>,
        payload: Bytes,
        wave: &mut Wave,
    ) {
        let (name, shared) = (BatchName { producer, sequence }, &self.shared);
        let place = (self.partition, shared.manifest.partitions);
        match shared.kernels.check(records, place, &shared.migrations) {
            Ok(runs) => wave.batches.push((name, runs)),
            Err(reason) => wave.refused.push((payload, reason)),
        }
        wave.set_mark(name);
    }

    /// Those of a producer's batches that are still in the outboxes of its log. A client has no log.
    async fn recover(
        &self,
        producer: u64,
        sequences: std::ops::RangeInclusive<u64>,
    ) -> Result<BTreeMap<u64, (Batch<Run>, Bytes)>, Stop> {
        let mut found = BTreeMap::new();
        let Some(sender) = partition_of_producer(producer) else { return Ok(found) };
        let mut log = Reader::open(&self.shared.streams, sender).await?;
        while let Some((commit, _)) = log.next().await? {
            for (to, payload) in commit.outbox {
                if to == Destination::Partition(self.partition)
                    && let Ok(batch) = decode::<Batch<Run>>(&payload)
                    && batch.producer == producer
                    && !batch.records.is_empty()
                    && sequences.contains(&batch.sequence)
                {
                    found.insert(batch.sequence, (batch, payload.into()));
                }
            }
        }
        Ok(found)
    }

    /// Whether a batch has been committed.
    pub fn has_had(&self, batch: BatchName) -> bool {
        self.marks.get(&batch.producer).is_some_and(|mark| mark.sequence >= batch.sequence)
    }

    /// Drops the marks that no batch can need, whether it waits already or has yet to come.
    pub async fn forget_silent_clients(&mut self) {
        let streams = &self.shared.streams;
        if self.marks.iter().any(|(&producer, mark)| has_expired(producer, mark, now()))
            && let Ok(oldest) =
                streams.next(Kind::Input, &streams.subject(Kind::Input, self.partition), 0).await
        {
            let time = oldest.map_or(now(), |it| now().min(it.time.unix_timestamp() as u64));
            self.marks.retain(|&producer, mark| !has_expired(producer, mark, time));
        }
    }

    pub fn is_trimmed(&self) -> bool {
        self.sources.iter().all(|source| source.last.is_none())
    }

    /// Removes the batches of each source that has had at least this many. They are all in the commits up to `commit`,
    /// whose outboxes have been sent.
    pub async fn trim(
        &mut self,
        least: usize,
        witnesses: &mut [Witness],
        commit: u64,
    ) -> Result<(), Stop> {
        let streams = &self.shared.streams;
        for (source, witness) in self.sources.iter_mut().zip(witnesses) {
            let (kind, (count, bytes)) = (witness.kind, source.untrimmed);
            let Some(last) = source.last.as_ref().filter(|_| count >= least || bytes >= TRIM_BYTES)
            else {
                continue;
            };
            let has_room = witness.raise(commit).await?;
            // If the stream has gone back, new batches may have the numbers of old ones. The follower then starts over.
            let (is_held, subject) =
                (streams.holds(kind, last).await, streams.subject(kind, self.partition));
            let is_trimmed = is_held == Ok(true) && streams.trim(kind, &subject, last.0 + 1).await;
            if is_trimmed && has_room {
                witness.trimmed = last.0;
            }
            if !has_room {
                witness.raise(commit).await?;
            }
            if is_trimmed || is_held == Ok(false) {
                (source.last, source.untrimmed) = (None, (0, 0));
                tracing::trace!(partition = self.partition, step = "trimmed");
            }
        }
        Ok(())
    }
}

/// Whether no batch that is stored at this time, or later, can follow a mark. A silent client takes a new number.
fn has_expired(producer: u64, mark: &Mark, time: u64) -> bool {
    producer & CLIENT != 0 && mark.time < time.saturating_sub(MARK_SECONDS)
}

/// Whether a gap after a mark, found at this time, may be part of the loss that was last accepted.
fn is_excused(mark: Option<Mark>, time: u64, accepted: u64) -> bool {
    mark.map_or(time < accepted + EXCUSE_SECONDS, |mark| mark.time < accepted)
}

#[cfg(test)]
mod tests {
    use super::{is_excused, now};

    #[test]
    fn a_producer_with_no_mark_is_excused_only_just_after_an_acceptance() {
        let accepted = [now() + 1, now() - 10, now() - 600, 0];
        assert_eq!(accepted.map(|it| is_excused(None, now(), it)), [true, true, false, false]);
    }
}

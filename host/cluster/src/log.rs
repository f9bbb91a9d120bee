//! A partition's log of commits. Each append names the record before it, and the server refuses it if another has
//! come between. That is the fence: whoever has appended a takeover last is the only one who can commit.

use std::collections::{BTreeMap, BTreeSet};

use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;

use crate::Error;
use crate::format::{Commit, LogEntry, LogRecord, Mark, PART_BYTES, decode, encode, random};
use crate::stop::Stop;
use crate::streams::{Backoff, Kind, Streams, patiently, persistently};

/// Reading a record back takes about as long as this many more bytes would.
const RECORD_WEIGHT: usize = 16 << 10;

/// A log lighter than this gets no snapshot.
const LEAST_WEIGHT: usize = 4 << 20;

pub struct Log {
    streams: Streams,
    subject: String,
    /// The random number of its takeover, and those of all takeovers that its history has come through.
    owner: u64,
    owners: BTreeSet<u64>,
    /// The sequence numbers of its takeover, and of its last record.
    pub epoch: u64,
    last: u64,
    /// The size of the last snapshot, and the weight of the records since.
    snapshot_bytes: usize,
    weight: usize,
}

/// All commits since the last snapshot, as one. Its changes are in their order, and its outbox is the last one's.
#[derive(Default)]
pub struct History {
    pub commit: Commit,
    pub marks: BTreeMap<u64, Mark>,
    pub sent: BTreeMap<u32, u64>,
    /// Whether some records in the middle, or at the start, are missing.
    pub has_gap: bool,
}

/// Reads the commits of a log in their order.
pub struct Reader<'a> {
    streams: &'a Streams,
    subject: String,
    /// The sequence numbers of the last record that it has read, and of the last that it is to.
    position: u64,
    end: u64,
    owners: BTreeSet<u64>,
    /// Since the last snapshot: whether records were missing, and the weight of those that were not.
    has_gap: bool,
    weight: usize,
    snapshot_bytes: usize,
}

impl<'a> Reader<'a> {
    /// It reads as far as the log goes now.
    pub async fn open(streams: &'a Streams, partition: u32) -> Result<Self, Error> {
        let subject = streams.subject(Kind::Log, partition);
        let end = patiently(|| streams.last(Kind::Log, &subject)).await?;
        Ok(Self::up_to(streams, subject, end.map_or(0, |last| last.sequence)))
    }

    fn up_to(streams: &'a Streams, subject: String, end: u64) -> Self {
        let (position, owners, has_gap, weight, snapshot_bytes) = Default::default();
        Self { streams, subject, position, end, owners, has_gap, weight, snapshot_bytes }
    }

    async fn history(&mut self) -> Result<History, Error> {
        let mut history = History::default();
        while let Some((commit, is_snapshot)) = self.next().await? {
            history = if is_snapshot { History::default() } else { history };
            history.add(commit, is_snapshot);
        }
        history.has_gap |= self.has_gap;
        Ok(history)
    }

    /// The next commit, and whether it is a snapshot.
    pub async fn next(&mut self) -> Result<Option<(Commit, bool)>, Error> {
        let mut parts = None::<Vec<u8>>;
        while self.position < self.end {
            let stale = || Error::request("the replicas of the log are behind");
            let (streams, subject, position) = (self.streams, &self.subject, self.position);
            let message = patiently(|| async move {
                streams.next(Kind::Log, subject, position).await?.ok_or_else(stale)
            })
            .await?;
            self.position = message.sequence;
            if self.position > self.end {
                break;
            }
            let corrupt = |problem| {
                Error::Corrupt(format!("record {} of {subject}: {problem}", message.sequence))
            };
            let LogRecord { previous, owner, entry } = decode(&message.payload).map_err(corrupt)?;
            self.owners.insert(owner);
            // An earlier owner may still be trimming, but only behind a snapshot.
            if previous != position {
                (self.has_gap, parts) = (true, None);
            }
            self.weight += RECORD_WEIGHT;
            let LogEntry::Part { is_first, is_last, is_snapshot, bytes } =
                entry.unpack().map_err(corrupt)?
            else {
                parts = None;
                continue;
            };
            self.weight += bytes.len();
            parts = if is_first { Some(Vec::new()) } else { parts };
            parts.iter_mut().for_each(|parts| parts.extend(&bytes));
            if let Some(whole) = parts.take_if(|_| is_last) {
                if is_snapshot {
                    (self.has_gap, self.snapshot_bytes, self.weight) = (false, whole.len(), 0);
                }
                return Ok(Some((decode(&whole).map_err(corrupt)?, is_snapshot)));
            }
        }
        Ok(None)
    }
}

impl Log {
    /// Fences every earlier owner, and reads what they have committed.
    pub async fn take_over(streams: &Streams, partition: u32) -> Result<(Self, History), Stop> {
        let Reader { subject, end: last, .. } = Reader::open(streams, partition).await?;
        let (owner, owners, epoch, snapshot_bytes, weight) = Default::default();
        let mut log = Self {
            streams: streams.clone(),
            subject,
            owner,
            owners,
            epoch,
            last,
            snapshot_bytes,
            weight,
        };
        log.fence().await?;
        log.epoch = log.last;
        tracing::trace!(partition, step = "fenced");

        let mut reader = Reader::up_to(streams, log.subject.clone(), log.epoch);
        let history = reader.history().await?;
        if reader.position > log.epoch {
            return Err(Stop::Fenced);
        }
        log.owners.append(&mut reader.owners);
        (log.snapshot_bytes, log.weight) = (reader.snapshot_bytes, reader.weight);
        Ok((log, history))
    }

    /// Appends a takeover, which also proves that nobody else has made one.
    pub async fn fence(&mut self) -> Result<(), Stop> {
        self.owner = random();
        self.owners.insert(self.owner);
        self.append(LogEntry::Takeover(self.owner)).await
    }

    /// Takes over a log that has gone [back](Stop::Behind) to this sequence number. A snapshot must follow.
    pub async fn start_again(&mut self, last: u64) -> Result<(), Stop> {
        self.last = last;
        self.fence().await
    }

    async fn append(&mut self, entry: LogEntry) -> Result<(), Stop> {
        let record = LogRecord { previous: self.last, owner: self.owner, entry: entry.pack() };
        let (payload, subject) = (Bytes::from(encode(&record)), &self.subject);
        let (mut backoff, mut attempts) = (Backoff::new(), 0u64);
        self.last = loop {
            let error = match self.streams.append(subject, payload.clone(), Some(self.last)).await {
                Ok(sequence) => break sequence,
                Err(error) => error,
            };
            match self.streams.last(Kind::Log, subject).await {
                // This attempt or an earlier one was stored all the same.
                Ok(Some(last)) if last.payload == payload => break last.sequence,
                Ok(last) => self.compare(last)?,
                Err(_) => {}
            }
            attempts += 1;
            if attempts.is_multiple_of(50) {
                tracing::warn!(subject, %error, "a commit is still not stored");
            }
            backoff.pause().await;
        };
        Ok(())
    }

    /// Fails unless the log still ends with this owner's last record.
    pub async fn check(&self) -> Result<(), Stop> {
        self.compare(persistently(|| self.streams.last(Kind::Log, &self.subject)).await?)
    }

    fn compare(&self, last: Option<StreamMessage>) -> Result<(), Stop> {
        let sequence = last.as_ref().map_or(0, |last| last.sequence);
        let is_known = |last: StreamMessage| {
            decode(&last.payload).is_ok_and(|it: LogRecord| self.owners.contains(&it.owner))
        };
        // Before its takeover is stored, an owner has no record to know.
        match sequence.cmp(&self.last) {
            _ if self.epoch != 0 && !last.is_none_or(is_known) => Err(Stop::Fenced),
            std::cmp::Ordering::Less => Err(Stop::Behind(sequence)),
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Greater => Err(Stop::Fenced),
        }
    }

    /// Returns the commit's size before compression. The log is trimmed behind a snapshot.
    pub async fn commit(&mut self, commit: &Commit, is_snapshot: bool) -> Result<usize, Stop> {
        let (whole, mut first) = (encode(commit), None);
        let count = whole.len().div_ceil(PART_BYTES);
        for (number, bytes) in whole.chunks(PART_BYTES).enumerate() {
            let (is_first, is_last) = (number == 0, number + 1 == count);
            self.append(LogEntry::Part { is_first, is_last, is_snapshot, bytes: bytes.into() })
                .await?;
            first.get_or_insert(self.last);
            if !is_last {
                tracing::trace!(subject = self.subject, step = "committed in part");
            }
        }
        self.weight += count * RECORD_WEIGHT + whole.len();
        if let Some(first) = first.filter(|_| is_snapshot) {
            tracing::trace!(subject = self.subject, step = "snapshot stored");
            (self.snapshot_bytes, self.weight) = (whole.len(), 0);
            // If this fails, the next snapshot's trim makes up for it.
            self.streams.trim(Kind::Log, &self.subject, first).await;
        }
        Ok(whole.len())
    }

    /// A snapshot then costs at most half as much as the commits that it replaces.
    pub fn is_due_for_snapshot(&self, allowance: Option<usize>) -> bool {
        self.weight > LEAST_WEIGHT.min(allowance.unwrap_or(usize::MAX)).max(2 * self.snapshot_bytes)
    }
}

impl History {
    /// Reads a log that another may own.
    pub async fn read(streams: &Streams, partition: u32) -> Result<Self, Error> {
        let mut attempts = 0;
        loop {
            let mut reader = Reader::open(streams, partition).await?;
            let history = reader.history().await?;
            attempts += 1;
            // Its owner may have trimmed it meanwhile. A gap that stays is a loss, which halts that owner.
            if reader.position <= reader.end && (!history.has_gap || attempts >= 3) {
                return Ok(history);
            }
        }
    }

    fn add(&mut self, next: Commit, is_snapshot: bool) {
        // A log that has gone back can give a record the place of one that it has lost. Version 1 had no numbers.
        let number = next.standing.number;
        self.has_gap |= !is_snapshot && number != 0 && number - 1 != self.commit.standing.number;
        self.marks.extend(next.marks);
        self.sent.extend(next.sent);
        self.commit.changes.extend(next.changes);
        (self.commit.standing, self.commit.outbox) = (next.standing, next.outbox);
    }
}

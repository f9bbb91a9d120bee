//! Witnesses: small messages in the other streams, which say how far a partition's log has come.
//!
//! A partition raises its witness in a stream before it trims that, and as it sends. A log that is behind a witness has
//! therefore lost commits that cannot be made again. A witness is also newer than all that is trimmed, so no stream is
//! ever purged empty, after which some servers take its sequence numbers back in a crash.

use crate::Error;
use crate::format::{MAX_PARTITIONS, Testimony, decode, encode};
use crate::stop::Stop;
use crate::streams::{Backoff, Kind, Streams, is_full, persistently};

/// The older messages of a witness are removed after this many new ones.
const PURGE_EVERY: u32 = 16;

/// One partition's witness in one stream.
pub struct Witness {
    streams: Streams,
    pub kind: Kind,
    subject: String,
    partitions: u32,
    /// The commit that it names, or 0, and the sequence number of that message.
    pub commit: u64,
    sequence: u64,
    /// How far the partition has trimmed this stream. Its next message says so, if that follows the last one directly.
    pub trimmed: u64,
    raised: u32,
}

/// The start of the subjects of a stream's witnesses.
pub fn prefix(streams: &Streams, kind: Kind) -> String {
    streams.subject(kind, "witness.")
}

/// How many partitions the cluster has, if any witness is left to say so.
pub async fn partitions(streams: &Streams) -> Result<Option<u32>, Error> {
    for kind in Kind::SOURCES {
        let any = streams.last(kind, &(prefix(streams, kind) + "*")).await?;
        if let Some(Ok(Testimony { partitions: count @ 1..=MAX_PARTITIONS, .. })) =
            any.map(|message| decode(&message.payload))
        {
            return Ok(Some(count));
        }
    }
    Ok(None)
}

impl Witness {
    /// `commit` is what it was last known to name.
    pub fn new(
        streams: &Streams,
        kind: Kind,
        (partition, partitions): (u32, u32),
        commit: u64,
    ) -> Self {
        let subject = format!("{}{partition}", prefix(streams, kind));
        Self {
            streams: streams.clone(),
            kind,
            subject,
            partitions,
            commit,
            sequence: 0,
            trimmed: 0,
            raised: 0,
        }
    }

    /// Asks the stream's leader what it says now. Returns whether that is less than it was known to say.
    pub async fn read(&mut self) -> Result<bool, Error> {
        let last = persistently(|| self.streams.last(self.kind, &self.subject)).await?;
        self.sequence = last.as_ref().map_or(0, |last| last.sequence);
        let testimony = last.and_then(|last| decode::<Testimony>(&last.payload).ok());
        let Testimony { commit, trimmed, .. } = testimony.unwrap_or_default();
        self.trimmed = trimmed;
        Ok(commit < std::mem::replace(&mut self.commit, commit))
    }

    /// Makes it name a commit, with a message that is the newest in its stream. Returns `false` if that is full.
    pub async fn raise(&mut self, commit: u64) -> Result<bool, Stop> {
        let (known, mut backoff) = (self.commit, Backoff::new());
        // An owner that has been fenced must not lower what its successor has said.
        self.sequence = loop {
            let testimony =
                Testimony { commit, trimmed: self.trimmed, partitions: self.partitions };
            match self
                .streams
                .append(&self.subject, encode(&testimony).into(), Some(self.sequence))
                .await
            {
                Ok(sequence) => break sequence,
                Err(error) if is_full(&error) => return Ok(false),
                Err(_) => backoff.pause().await,
            }
            self.read().await?;
            if self.commit > commit {
                return Err(Stop::Fenced);
            } else if self.kind == Kind::Aside && self.commit < known {
                return Err(self.lost_aside());
            }
        };
        self.commit = commit;
        if self.raised.is_multiple_of(PURGE_EVERY) {
            // If this fails, the next one makes up for it.
            _ = self.streams.purge(self.kind, &self.subject, 1).await;
        }
        self.raised = self.raised.wrapping_add(1);
        Ok(true)
    }

    /// Whether the batch at a sequence number has been trimmed before. After a crash, a server can bring such ones back.
    pub async fn has_trimmed(&mut self, sequence: u64) -> Result<bool, Error> {
        if sequence <= self.trimmed {
            // The stream may have gone back instead.
            self.read().await?;
        }
        Ok(sequence <= self.trimmed)
    }

    /// The witness in `NAME-aside` is raised after something is kept there, so that is lost if it goes back.
    pub fn lost_aside(&self) -> Stop {
        Stop::Lost(format!(
            "{} has lost some of what was set aside",
            self.streams.stream_name(self.kind)
        ))
    }
}

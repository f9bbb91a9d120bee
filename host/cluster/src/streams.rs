//! A cluster's streams: their names, and the requests that are made of them.

use std::error::Error as _;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::jetstream::context::{GetStreamErrorKind, PublishError};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{
    ClusterInfo, DirectGetErrorKind, Info, RawMessageError, RawMessageErrorKind, Stream,
};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ServerInfo};
use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::format::PART_BYTES;

/// How long a request may take, before it is made again.
const TIMEOUT: Duration = Duration::from_secs(2);

/// How long a call that is not retried for ever waits for a stream, which may be electing a leader.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// What clients send, and what handlers do. Both have a subject for each partition.
    Input,
    Sent,
    /// The commits of each partition, the manifest, and notices.
    Log,
    /// It has a subject for each client.
    Replies,
    Events,
    Aside,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Input, Self::Sent, Self::Log, Self::Replies, Self::Events, Self::Aside];

    /// The streams that a partition takes its batches from.
    pub const SOURCES: [Self; 2] = [Self::Input, Self::Sent];

    fn word(self) -> &'static str {
        ["input", "sent", "log", "replies", "events", "aside"][self as usize]
    }
}

/// The pause before a request is made again, which doubles up to a limit.
pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(Duration::from_millis(2))
    }

    pub async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = (2 * self.0).min(Duration::from_millis(200));
    }
}

/// Repeats a request for a while, as long as it fails in a way that may pass.
pub async fn patiently<T, F: Future<Output = Result<T, Error>>>(
    request: impl Fn() -> F,
) -> Result<T, Error> {
    let (start, mut backoff) = (Instant::now(), Backoff::new());
    loop {
        match request().await {
            Err(Error::Request(_)) if start.elapsed() < PATIENCE => backoff.pause().await,
            result => return result,
        }
    }
}

/// Repeats a request for as long as it fails in a way that may pass.
pub async fn persistently<T, F: Future<Output = Result<T, Error>>>(
    request: impl Fn() -> F,
) -> Result<T, Error> {
    loop {
        match patiently(&request).await {
            Err(error @ Error::Request(_)) => {
                tracing::warn!(%error, "a stream still does not answer")
            }
            result => return result,
        }
    }
}

/// Whether the server has refused a message since its stream or its account is full.
pub fn is_full(error: &PublishError) -> bool {
    let codes = [
        ErrorCode::STREAM_STORE_FAILED,
        ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
        ErrorCode::INSUFFICIENT_RESOURCES,
    ];
    let refusal = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    refusal.is_some_and(|refusal| codes.contains(&refusal.error_code()))
}

/// Fails unless a stream's leader has answered. With no leader any member does, with numbers that may be stale.
fn from_leader(Info { config, cluster, .. }: &Info) -> Result<(), Error> {
    match has_leader(cluster.as_ref()) {
        true => Ok(()),
        false => Err(Error::request(format!("the stream {} has no leader", config.name))),
    }
}

/// A server that is alone may name no cluster.
fn has_leader(cluster: Option<&ClusterInfo>) -> bool {
    cluster.is_none_or(|cluster| cluster.leader.as_ref().is_some_and(|name| !name.is_empty()))
}

/// The number that ends a subject.
pub fn number_in(subject: &str) -> Option<u32> {
    subject.rsplit('.').next()?.parse().ok()
}

#[derive(Clone)]
pub struct Streams {
    pub client: Client,
    pub name: String,
    pub context: jetstream::Context,
}

impl Streams {
    pub fn new(client: Client, name: String) -> Self {
        let context = jetstream::ContextBuilder::new()
            .timeout(TIMEOUT)
            .ack_timeout(TIMEOUT)
            .build(client.clone());
        Self { client, name, context }
    }

    /// Fails unless the server that the client is connected to will do.
    pub fn check_server(&self) -> Result<(), Error> {
        let ServerInfo { version, jetstream, max_payload, .. } = self.client.server_info();
        Err(Error::Unsuitable(if !self.client.is_server_compatible(2, 10, 0) {
            format!(
                "it has version {version:?}, and before 2.10 a server can accept both of two racing commits"
            )
        } else if !jetstream {
            "JetStream is off: start it with `--jetstream`".into()
        } else if max_payload < 2 * PART_BYTES {
            format!(
                "its `max_payload` is {max_payload} bytes, and must be at least {}",
                2 * PART_BYTES
            )
        } else {
            return Ok(());
        }))
    }

    /// How often the client has connected. A server that has restarted may have lost anything.
    pub fn connections(&self) -> u64 {
        self.client.statistics().connects.load(Relaxed)
    }

    pub fn subject(&self, kind: Kind, last: impl std::fmt::Display) -> String {
        format!("{}.{}.{last}", self.name, kind.word())
    }

    /// Where the server repeats the messages of a subject, once it has stored them.
    pub fn echo(&self, subject: &str) -> String {
        format!("{}.stored{}", self.name, &subject[self.name.len()..])
    }

    pub fn stream_name(&self, kind: Kind) -> String {
        format!("{}-{}", self.name, kind.word())
    }

    async fn stream(&self, kind: Kind) -> Stream<()> {
        self.context.get_stream_no_info(self.stream_name(kind)).await.expect("the name was checked")
    }

    /// Tries once to store a message, and returns its sequence number. With `after`, the server refuses it unless
    /// that is the number of the subject's last message.
    pub async fn append(
        &self,
        subject: &str,
        payload: Bytes,
        after: Option<u64>,
    ) -> Result<u64, PublishError> {
        let mut message = PublishMessage::build().payload(payload);
        if let Some(sequence) = after {
            message = message.expected_last_subject_sequence(sequence);
        }
        self.publish(subject, message).await
    }

    async fn publish(&self, subject: &str, message: PublishMessage) -> Result<u64, PublishError> {
        Ok(self.context.send_publish(subject.to_owned(), message).await?.await?.sequence)
    }

    /// Stores a message at least once, however long that takes. Returns `false` if `may_retry` ends it.
    ///
    /// For two minutes, the server drops a second message with the same `id`.
    pub async fn store(
        &self,
        subject: &str,
        (payload, id): (Bytes, Option<u64>),
        may_retry: impl Fn() -> bool,
    ) -> bool {
        let (mut backoff, mut since) = (Backoff::new(), Instant::now());
        let message = || {
            let message = PublishMessage::build().payload(payload.clone());
            id.into_iter().fold(message, |message, id| message.message_id(id.to_string()))
        };
        while let Err(error) = self.publish(subject, message()).await {
            if since.elapsed() > PATIENCE {
                tracing::warn!(subject, %error, "a batch is still not stored");
                since = Instant::now();
            }
            backoff.pause().await;
            if !may_retry() {
                return false;
            }
        }
        true
    }

    /// A subject's first message after this sequence number. Any replica answers, so `None` may be out of date.
    pub async fn next(
        &self,
        kind: Kind,
        subject: &str,
        after: u64,
    ) -> Result<Option<StreamMessage>, Error> {
        match self
            .stream(kind)
            .await
            .direct_get_next_for_subject(subject, Some(after.saturating_add(1)))
            .await
        {
            Err(error) if error.kind() == DirectGetErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(Error::request),
        }
    }

    /// Every message of a subject. The stream's leader says which is the last.
    pub async fn all(&self, kind: Kind, subject: &str) -> Result<Vec<Bytes>, Error> {
        let last = self.last(kind, subject).await?.map_or(0, |last| last.sequence);
        let (mut position, mut all) = (0, Vec::new());
        while position < last {
            let message = self.next(kind, subject, position).await?;
            let message = message.ok_or_else(|| Error::request("a replica is behind"))?;
            position = message.sequence;
            all.push(message.payload);
        }
        Ok(all)
    }

    /// The last message of a subject. The stream's leader answers.
    pub async fn last(&self, kind: Kind, subject: &str) -> Result<Option<StreamMessage>, Error> {
        found(self.stream(kind).await.get_last_raw_message_by_subject(subject).await)
    }

    /// Whether a stream still has this message at this sequence number. Only its leader can say no.
    pub async fn holds(
        &self,
        kind: Kind,
        (sequence, payload): &(u64, Bytes),
    ) -> Result<bool, Error> {
        let stream = self.stream(kind).await;
        Ok(stream.direct_get(*sequence).await.is_ok_and(|it| it.payload == payload)
            || found(stream.get_raw_message(*sequence).await)?
                .is_some_and(|it| it.payload == payload))
    }

    /// Removes a subject's messages before this sequence number, and returns whether it has.
    pub async fn trim(&self, kind: Kind, subject: &str, before: u64) -> bool {
        // The server takes 0 for all messages, and so do some versions 1.
        before <= 1
            || self.stream(kind).await.purge().filter(subject).sequence(before).await.is_ok()
    }

    /// Removes all of a subject's messages but this many of the latest.
    pub async fn purge(&self, kind: Kind, subject: &str, keep: u64) -> Result<(), Error> {
        let stream = self.stream(kind).await;
        stream.purge().filter(subject).keep(keep).await.map(drop).map_err(Error::request)
    }

    /// Removes one message, if it is still there.
    pub async fn delete(&self, kind: Kind, message: &(u64, Bytes)) -> Result<(), Error> {
        if self.holds(kind, message).await? {
            self.stream(kind).await.delete_message(message.0).await.map_err(Error::request)?;
        }
        Ok(())
    }

    /// What a stream's leader says of it, or `None` if there is no such stream.
    pub async fn info(&self, kind: Kind) -> Result<Option<Info>, Error> {
        match self.context.get_stream(self.stream_name(kind)).await {
            Ok(stream) => {
                from_leader(stream.cached_info()).map(|()| Some(stream.cached_info().clone()))
            }
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(it)
                    if it.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                {
                    Ok(None)
                }
                _ => Err(Error::request(error)),
            },
        }
    }

    /// How many messages each subject has that matches. The stream's leader answers.
    pub async fn counts(&self, kind: Kind, filter: &str) -> Result<Vec<(String, usize)>, Error> {
        let subjects = self.stream(kind).await.info_with_subjects(filter).await;
        let subjects = subjects.map_err(|error| {
            Error::request(format!("the stream {}: {error}", self.stream_name(kind)))
        })?;
        from_leader(&subjects.info)?;
        subjects.try_collect().await.map_err(Error::request)
    }

    /// For each of this many partitions, how many batches it has yet to finish with in these streams.
    pub async fn lag(&self, kinds: &[Kind], partitions: u32) -> Result<Vec<u64>, Error> {
        let mut lag = vec![0; partitions as usize];
        for &kind in kinds {
            for (subject, count) in self.counts(kind, &self.subject(kind, '*')).await? {
                if let Some(lag) = number_in(&subject).and_then(|at| lag.get_mut(at as usize)) {
                    *lag += count as u64;
                }
            }
        }
        Ok(lag)
    }
}

fn found(result: Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>, Error> {
    result.map(Some).or_else(|error| match error.kind() {
        RawMessageErrorKind::NoMessageFound => Ok(None),
        _ => Err(Error::request(error)),
    })
}

#[cfg(test)]
mod tests {
    use super::{ClusterInfo, has_leader};

    #[test]
    fn a_member_that_names_no_leader_is_not_believed() {
        let led_by = |leader: Option<&str>| {
            has_leader(Some(&ClusterInfo {
                leader: leader.map(Into::into),
                ..ClusterInfo::default()
            }))
        };
        assert_eq!([None, Some(""), Some("a")].map(led_by), [false, false, true]);
        assert!(has_leader(None));
    }
}

//! Reads one subject of a stream in order, with no consumer.
//!
//! The server repeats each message once it is stored, with the number of the one before. A gap, or a silence, is
//! made up for by asking the stream. So the server keeps nothing for a reader, and has nothing to fail over.
//!
//! A stream can come back shorter, and then gives its numbers out again. So a position is believed only while the
//! message that was read there is still there. Otherwise the subject is read from its start.

use std::time::Duration;

use async_nats::header::{NATS_LAST_SEQUENCE, NATS_SEQUENCE};
use async_nats::{Message, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::streams::{Kind, Streams};

/// How long a silence lasts before the stream is asked, and how long if a later message is known of.
const SILENCE: Duration = Duration::from_millis(500);
const SOON: Duration = Duration::from_millis(10);

/// How many messages are held ready. That many full batches make the largest wave.
const READ_AHEAD: usize = 32;

/// Gives each message of a subject with its sequence number, until the receiver is dropped. After a loss or a trim it
/// may give some again, so the receiver drops duplicates.
pub fn follow(streams: &Streams, kind: Kind, subject: String) -> mpsc::Receiver<(u64, Bytes)> {
    let (sender, receiver) = mpsc::channel(READ_AHEAD);
    let mut follower = Follower {
        streams: streams.clone(),
        kind,
        subject,
        last: None,
        believed: None,
        latest: 0,
        echoes: None,
        is_behind: true,
    };
    tokio::spawn(async move {
        let forward = async {
            loop {
                // Nothing bounds how long a receiver is stuck, so echoes must not pile up for it.
                if sender.capacity() == 0 {
                    (follower.echoes, follower.is_behind) = (None, true);
                    _ = sender.reserve().await;
                }
                if let Some(message) = follower.step().await {
                    follower.last = Some(message.clone());
                    _ = sender.send(message).await;
                }
            }
        };
        tokio::select! { () = sender.closed() => {}, () = forward => {} }
    });
    receiver
}

struct Follower {
    streams: Streams,
    kind: Kind,
    subject: String,
    /// The last message that it has given.
    last: Option<(u64, Bytes)>,
    /// On which connection, and when, the stream last agreed with that. `None` if there is reason for doubt.
    believed: Option<(u64, Instant)>,
    /// The highest sequence number in any echo.
    latest: u64,
    echoes: Option<Subscriber>,
    is_behind: bool,
}

/// The sequence numbers of an echo's message, and of the one before it in its subject.
fn sequences(echo: &Message) -> Option<(u64, u64)> {
    // The server adds its headers after any that the publisher gave.
    let number = |name| echo.headers.as_ref()?.get_last(name)?.as_str().parse().ok();
    Some((number(NATS_SEQUENCE)?, number(NATS_LAST_SEQUENCE)?))
}

impl Follower {
    fn position(&self) -> u64 {
        self.last.as_ref().map_or(0, |last| last.0)
    }

    async fn step(&mut self) -> Option<(u64, Bytes)> {
        let connection = self.streams.connections();
        let is_believed = |(on, at): (u64, Instant)| on == connection && at.elapsed() < SILENCE;
        if !self.believed.is_some_and(is_believed) {
            self.check(connection).await;
            return None;
        }
        let message = if self.is_behind { self.catch_up().await } else { self.hear().await }?;
        // After a new connection, it may be the message of a stream that has gone back.
        (self.streams.connections() == connection).then(|| {
            self.believed = Some((connection, Instant::now()));
            message
        })
    }

    /// Goes back to the subject's start, unless the last message is still there.
    async fn check(&mut self, connection: u64) {
        self.is_behind = true;
        if let Some(last) = &self.last {
            match self.streams.holds(self.kind, last).await {
                Ok(true) => {}
                Ok(false) => (self.last, self.latest) = (None, 0),
                Err(_) => return sleep(Duration::from_millis(100)).await,
            }
        }
        self.believed = Some((connection, Instant::now()));
    }

    async fn hear(&mut self) -> Option<(u64, Bytes)> {
        let position = self.position();
        let patience = if self.latest > position { SOON } else { SILENCE };
        self.is_behind = true;
        let echo = timeout(patience, self.echoes.as_mut()?.next()).await.ok()??;
        let (sequence, before) = sequences(&echo)?;
        if sequence <= position {
            self.believed = None;
            return None;
        }
        (self.latest, self.is_behind) = (sequence, before > position);
        (!self.is_behind).then_some((sequence, echo.payload))
    }

    async fn catch_up(&mut self) -> Option<(u64, Bytes)> {
        match self.streams.next(self.kind, &self.subject, self.position()).await {
            Ok(Some(message)) => {
                // They would pile up unread for as long as it is behind.
                self.echoes = None;
                return Some((message.sequence, message.payload));
            }
            Ok(None) if self.echoes.is_some() => self.is_behind = false,
            // It then asks once more, for what came before the subscription did.
            Ok(None) => {
                self.echoes =
                    self.streams.client.subscribe(self.streams.echo(&self.subject)).await.ok();
            }
            Err(_) => {
                self.believed = None;
                sleep(Duration::from_millis(100)).await;
            }
        }
        None
    }
}

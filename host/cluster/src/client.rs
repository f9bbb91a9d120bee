//! Carries a client's batches to the partitions, and answers and events back.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use warpring::protocol::{Admission, Answers, EventQueue, Events, Exchange, Run};

use crate::follow::follow;
use crate::format::{
    Batch, BatchName, CLIENT, MARK_SECONDS, decode, encode, is_current, now, partition_of_producer,
    random,
};
use crate::streams::{Backoff, Kind, Streams};
use crate::{Error, notices};

/// For how many seconds a batch is offered. It must not arrive after the partition has forgotten this client.
const RETRY_SECONDS: u64 = 3600;

/// A client stores no batch while this many wait for the partition, and looks again after at most `CREDIT`.
const MOST_WAITING: usize = 128;
const CREDIT: usize = 32;

/// How many bytes of events a feed reads ahead.
const READ_AHEAD: usize = 4 << 20;

/// How often a client looks for halted partitions, and for a new connection.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Dropping it ends its tasks.
pub struct Link {
    pub exchange: Arc<Exchange>,
    pub client: Arc<Client>,
    tokio: Handle,
    _tasks: JoinSet<()>,
}

/// What a link's tasks share.
pub struct Client {
    streams: Streams,
    /// The last batch that it has stored for each partition, and when it began to.
    stored: Mutex<HashMap<u32, (BatchName, u64)>>,
    halts: watch::Sender<BTreeMap<u32, Error>>,
}

impl Client {
    /// The last batch for a partition, unless the partition may soon forget its producer.
    fn last(&self, partition: u32) -> Option<BatchName> {
        let (batch, time) = *self.stored.lock().expect("no holder panics").get(&partition)?;
        (now() < time + MARK_SECONDS / 2).then_some(batch)
    }

    /// Tells each partition the number of the last batch that was stored for it, so that it halts if that is lost.
    pub async fn probe(&self) {
        let used = Vec::from_iter(self.stored.lock().expect("no holder panics").keys().copied());
        let probe = async |partition| {
            let BatchName { producer, sequence } = self.last(partition)?;
            let payload = encode(&Batch::<Run> { producer, sequence, records: Vec::new() });
            Some(self.store(partition, payload).await)
        };
        join_all(used.into_iter().map(probe)).await;
    }

    /// Returns `false` if it has given up.
    async fn store(&self, partition: u32, payload: Vec<u8>) -> bool {
        let (subject, end) = (self.streams.subject(Kind::Input, partition), now() + RETRY_SECONDS);
        self.streams.store(&subject, (payload.into(), None), || now() < end).await
    }

    /// Learns which partitions have halted. If the server does not answer, it goes by what it knew.
    pub async fn look_for_halts(&self) {
        if let Ok(halts) = notices::halts(&self.streams).await {
            self.halts.send_replace(halts);
        }
    }

    async fn keep_watch(self: Arc<Self>, mut connection: u64) {
        loop {
            sleep(LOOK_EVERY).await;
            if std::mem::replace(&mut connection, self.streams.connections()) != connection {
                self.probe().await;
            }
            self.look_for_halts().await;
        }
    }
}

impl Link {
    pub fn start(streams: &Streams, partitions: u32) -> Self {
        let (number, mut tasks) = (random() | CLIENT, JoinSet::new());
        let (exchange, (stored, halts)) =
            (Exchange::new(number, partitions, true), Default::default());
        let client = Arc::new(Client { streams: streams.clone(), stored, halts });
        let halts = client.halts.subscribe();
        exchange.guard(move |to| match halts.borrow().get(&to.partition) {
            Some(halt) => Admission::Refuse(warpring::Error::Invalid(halt.to_string())),
            None => Admission::Open,
        });
        for partition in 0..partitions {
            tasks.spawn(publish(Arc::clone(&client), Arc::clone(&exchange), partition));
        }
        tasks.spawn(Arc::clone(&client).keep_watch(streams.connections()));
        let (mut replies, calls) = (
            follow(streams, Kind::Replies, streams.subject(Kind::Replies, number)),
            Arc::clone(&exchange),
        );
        tasks.spawn(async move {
            while let Some((_, payload)) = replies.recv().await {
                match decode::<Batch<Answers>>(&payload) {
                    Ok(batch) => calls.answer(batch.records),
                    Err(problem) => tracing::warn!("a batch of replies was ignored: {problem}"),
                }
            }
        });
        Self { exchange, client, tokio: Handle::current(), _tasks: tasks }
    }

    /// A queue that gets a kernel's events, from the oldest that is stored, until its reader drops it.
    pub fn events(&self, kernel: u32) -> Arc<EventQueue> {
        let queue = Arc::<EventQueue>::default();
        self.tokio.spawn(read_events(
            self.client.streams.clone(),
            kernel,
            Closing(Arc::clone(&queue)),
        ));
        queue
    }
}

async fn publish(client: Arc<Client>, exchange: Arc<Exchange>, partition: u32) {
    let streams = &client.streams;
    let (subject, mut credit) = (streams.subject(Kind::Input, partition), 0);
    loop {
        let ((number, records), mut backoff) = (exchange.next(partition).await, Backoff::new());
        while credit == 0 {
            if let Ok(counts) = streams.counts(Kind::Input, &subject).await {
                credit =
                    MOST_WAITING.saturating_sub(counts.first().map_or(0, |it| it.1)).min(CREDIT);
            }
            if credit == 0 {
                backoff.pause().await;
            }
        }
        credit -= 1;
        let (producer, sequence) = match client.last(partition) {
            Some(last) => (last.producer, last.sequence + 1),
            None => (random() | CLIENT, 1),
        };
        let stored = (BatchName { producer, sequence }, now());
        if !client.store(partition, encode(&Batch { producer, sequence, records })).await {
            // Later batches could overtake this one, or follow a gap.
            return exchange.fail(
                partition,
                warpring::Error::Invalid(
                    "no batch could be stored for an hour: connect anew".into(),
                ),
            );
        }
        client.stored.lock().expect("no holder panics").insert(partition, stored);
        exchange.accept(partition, number);
    }
}

/// Ends a feed when its task does, as with the Tokio runtime.
struct Closing(Arc<EventQueue>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

async fn read_events(streams: Streams, kernel: u32, closing: Closing) {
    let (queue, mut batches) =
        (&closing.0, follow(&streams, Kind::Events, streams.subject(Kind::Events, "all")));
    // Each partition's latest number comes with the count of the stream's gaps at that time, since a later gap
    // explains one in its numbers.
    let (mut last, mut gaps, mut marks, mut latest) = (0, 0, HashMap::new(), HashMap::new());
    let fail = |text| queue.push(Err(warpring::Error::Invalid(text)));
    while Arc::strong_count(queue) > 1 {
        if queue.bytes() > READ_AHEAD {
            sleep(Duration::from_millis(5)).await;
        } else if let Ok(Some((position, payload))) =
            timeout(Duration::from_secs(1), batches.recv()).await
        {
            let before = std::mem::replace(&mut last, position);
            let missed = position.saturating_sub(before + 1);
            gaps += u64::from(missed != 0);
            if missed != 0 && before != 0 {
                fail(format!(
                    "the reader fell behind, and {missed} batches of events are no longer stored"
                ));
            }
            let Batch::<Events> { producer, sequence, records } = match decode(&payload) {
                Ok(batch) => batch,
                Err(problem) => {
                    fail(format!("a batch of events cannot be read: {problem}"));
                    continue;
                }
            };
            if marks.get(&producer) >= Some(&sequence) {
                continue;
            }
            marks.insert(producer, sequence);
            if is_current(&payload) {
                let partition = partition_of_producer(producer);
                let (had, gaps_then) = latest.insert(partition, (sequence, gaps)).unwrap_or((0, 0));
                if let lost @ 1.. = sequence.saturating_sub(had).saturating_sub(1)
                    && gaps_then == gaps
                {
                    fail(format!("the server has lost {lost} batches of events"));
                }
            }
            records.into_iter().filter(|it| it.kernel == kernel).for_each(|it| queue.push(Ok(it)));
        }
    }
}

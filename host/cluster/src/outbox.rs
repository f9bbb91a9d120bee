//! What a partition sends: it is numbered, committed, and only then stored in the streams.

use std::collections::BTreeMap;

use borsh::BorshSerialize;
use futures_util::future::{join_all, try_join_all};
use warpring::protocol::{Output, Record, Run, into_batches};

use crate::format::{
    Aside, Batch, BatchName, Commit, Content, Destination, Mark, PART_BYTES, Standing, encode,
    new_producer, partition_of_producer, random,
};
use crate::streams::{Kind, Streams};
use crate::{Error, aside, notices};

pub struct Outbox {
    streams: Streams,
    partition: u32,
    /// Its number as a producer for partitions, and the sequence number of its latest batch for each.
    pub producer: u64,
    pub sent: BTreeMap<u32, u64>,
    /// The same for events. Each owner is a new producer, so that no feed takes its batches for duplicates after a
    /// loss, and goes on counting, so that a feed can tell what is missing.
    pub events: (u64, u64),
}

impl Outbox {
    /// It goes on where a log has left off. With the producer 0, it starts anew.
    pub fn new(
        streams: &Streams,
        partition: u32,
        standing: &Standing,
        sent: BTreeMap<u32, u64>,
    ) -> Self {
        let Standing { producer, events, .. } = *standing;
        let (producer, sent) = if producer == 0 {
            (new_producer(partition), BTreeMap::new())
        } else {
            (producer, sent)
        };
        Self {
            streams: streams.clone(),
            partition,
            producer,
            sent,
            events: (new_producer(partition), events),
        }
    }

    /// Adds to a commit all that a wave has done.
    pub fn post(&mut self, output: Output, commit: &mut Commit) {
        for (to, runs) in output.sends {
            let sequence = self.sent.entry(to).or_default();
            number(runs, (self.producer, sequence), Destination::Partition(to), commit);
            commit.sent.push((to, *sequence));
        }
        for (to, answers) in output.answers {
            // A client knows an answer that comes twice by its call.
            number(answers, (self.producer, &mut 0), Destination::Client(to), commit);
        }
        number(output.events, (self.events.0, &mut self.events.1), Destination::Events, commit);
        output.letters.into_iter().for_each(|it| self.keep(Content::Letters(it), commit));
        commit.changes = output.changes;
    }

    /// Adds to a commit a batch that is to be set aside whole.
    pub fn refuse(&self, batch: &[u8], reason: String, commit: &mut Commit) {
        let (first, rest) = batch.split_at(batch.len().min(PART_BYTES));
        self.keep(Content::Batch { reason, bytes: first.into() }, commit);
        rest.chunks(PART_BYTES).for_each(|more| self.keep(Content::More(more.into()), commit));
    }

    fn keep(&self, content: Content, commit: &mut Commit) {
        let aside = Aside { id: random(), partition: self.partition, content };
        commit.outbox.push((Destination::Aside, encode(&aside)));
    }

    /// Stores what has been committed. Each destination gets one batch at a time.
    pub async fn send(&self, batches: Vec<(Destination, Vec<u8>)>) {
        let (mut queues, streams, partition) =
            (BTreeMap::<_, Vec<_>>::new(), &self.streams, self.partition);
        batches.into_iter().for_each(|(to, batch)| queues.entry(to).or_default().push(batch));
        let send_all = |(to, batches): (Destination, Vec<Vec<u8>>)| async move {
            let subject = match to {
                Destination::Partition(number) => Some(streams.subject(Kind::Sent, number)),
                Destination::Client(number) => Some(streams.subject(Kind::Replies, number)),
                Destination::Events => Some(streams.subject(Kind::Events, "all")),
                Destination::Aside => None,
            };
            for batch in batches {
                match &subject {
                    Some(subject) => {
                        _ = streams.store(subject, (batch.into(), None), || true).await
                    }
                    None => aside::store(streams, partition, batch).await,
                }
                tracing::trace!(partition, step = "sent in part");
            }
        };
        join_all(queues.into_iter().map(send_all)).await;
    }

    /// Tells each partition the number of the last batch that was sent to it, so that it can tell if that is lost.
    pub async fn probe(&self) {
        self.send(self.probes()).await;
    }

    fn probes(&self) -> Vec<(Destination, Vec<u8>)> {
        self.sent.iter().map(|(&to, &sequence)| self.probe_for(to, sequence)).collect()
    }

    fn probe_for(&self, to: u32, sequence: u64) -> (Destination, Vec<u8>) {
        let probe = Batch::<Run> { producer: self.producer, sequence, records: Vec::new() };
        (Destination::Partition(to), encode(&probe))
    }

    /// Becomes a new producer, since after a loss its receivers may have had the numbers of its next batches. Returns
    /// the last probes of the old one.
    pub fn renew(&mut self) -> Vec<(Destination, Vec<u8>)> {
        let probes = self.probes();
        (self.producer, self.sent) = (new_producer(self.partition), BTreeMap::new());
        probes
    }

    /// Tells each partition that has sent to this one how far it had come, in case its own log has gone back too.
    pub async fn give_receipts(&self, marks: &BTreeMap<u64, Mark>) -> Result<(), Error> {
        let mut latest = BTreeMap::<u32, Vec<BatchName>>::new();
        for (&producer, &Mark { sequence, .. }) in marks {
            if let Some(sender) = partition_of_producer(producer) {
                latest.entry(sender).or_default().push(BatchName { producer, sequence });
            }
        }
        let mut given = Vec::new();
        for (&sender, last) in &latest {
            given.push(notices::give_receipt(&self.streams, (sender, self.partition), last));
        }
        try_join_all(given).await?;
        // A sender that has been taken over already has to look again.
        self.send(latest.keys().map(|&sender| self.probe_for(sender, 0)).collect()).await;
        Ok(())
    }

    /// Whether a partition has had a batch that this one has no record of sending.
    pub fn has_forgotten(&self, receiver: u32, last: BatchName) -> bool {
        last.producer == self.producer && last.sequence > *self.sent.get(&receiver).unwrap_or(&0)
    }
}

/// Cuts records into batches with the numbers after `sequence`, and adds those to a commit's outbox.
fn number<R: Record + BorshSerialize>(
    records: Vec<R>,
    (producer, sequence): (u64, &mut u64),
    to: Destination,
    commit: &mut Commit,
) {
    for records in into_batches(records) {
        *sequence += 1;
        commit.outbox.push((to, encode(&Batch { producer, sequence: *sequence, records })));
    }
}

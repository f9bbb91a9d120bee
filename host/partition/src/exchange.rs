//! A client's queues: its batches for each partition, and the calls that await answers.
//!
//! Whatever carries the batches takes one at a time from each queue. Meanwhile the next one fills, so many small
//! calls share a batch.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::mem::take;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use event_listener::Event;
use warpring_runtime::Error;
use warpring_runtime::support::{Deadline, Mutex};

use super::batch::{Answers, Asker, Record, Run, fits};

/// How many batches wait for one partition before senders do.
const DEPTH: usize = 4;

/// How long a call waits for answers, before it looks whether its partitions still work.
const LOOK_AFTER: Duration = Duration::from_millis(500);

/// Whether a partition takes new messages for a kernel.
#[derive(Debug)]
pub enum Admission {
    /// It does.
    Open,
    /// Senders wait, and get this error if their time runs out.
    Wait(Error),
    /// Senders get this error, and so do the calls that await its answers.
    Refuse(Error),
}

/// Where some new messages are to go.
#[derive(Clone, Copy, Debug)]
pub struct Entrance {
    /// The number of the partition.
    pub partition: u32,
    /// The number of the kernel.
    pub kernel: u32,
    /// Whether they are asks, which can be refused one by one later.
    pub is_ask: bool,
}

type Gate = dyn Fn(Entrance) -> Admission + Send + Sync;

/// A client's batches for each partition, and its calls that await answers.
pub struct Exchange {
    client: u64,
    /// Whether a `tell` waits until its batch is accepted.
    pub(crate) is_durable: bool,
    queues: Box<[Watched<Queue>]>,
    calls: Mutex<HashMap<u64, Arc<Watched<Vec<Answers>>>>>,
    next_call: AtomicU64,
    gate: OnceLock<Box<Gate>>,
    /// Notified when a queue gets a batch. Each queue's own event is too.
    pub(crate) filled: Event,
}

/// A value, with an event for each change.
#[derive(Debug, Default)]
struct Watched<T>(Mutex<T>, Event);

impl<T> Watched<T> {
    fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.0.lock());
        self.1.notify(usize::MAX);
        result
    }

    async fn until<R>(
        &self,
        timeout: Duration,
        mut check: impl FnMut(&mut T) -> Option<R>,
    ) -> Option<R> {
        let mut deadline = Deadline::after(timeout);
        loop {
            let changed = self.1.listen();
            if let Some(result) = check(&mut self.0.lock()) {
                return Some(result);
            }
            deadline.limit(changed).await?;
        }
    }

    /// Like `until`, but it ends early if nothing happens for a while and there is a `refusal`.
    async fn until_refused<R>(
        &self,
        mut timeout: Duration,
        mut check: impl FnMut(&mut T) -> Option<R>,
        refusal: impl Fn() -> Option<Error>,
    ) -> Result<R, Error> {
        loop {
            if let Some(result) = self.until(timeout.min(LOOK_AFTER), &mut check).await {
                return Ok(result);
            }
            timeout = timeout.saturating_sub(LOOK_AFTER);
            if let Some(error) = refusal().or(timeout.is_zero().then_some(Error::TimedOut)) {
                return Err(error);
            }
        }
    }
}

/// Batches are numbered from 1.
#[derive(Debug, Default)]
struct Queue {
    /// Each with its size.
    waiting: VecDeque<(Vec<Run>, usize)>,
    taken: u64,
    accepted: u64,
    failure: Option<Error>,
}

impl Queue {
    fn pop(&mut self) -> Option<(u64, Vec<Run>)> {
        let (batch, _) = self.waiting.pop_front()?;
        self.taken += 1;
        Some((self.taken, batch))
    }

    /// Returns the number of the run's batch, unless there is no room.
    fn push(&mut self, run: &mut Run) -> Option<u64> {
        if !self.waiting.back().is_some_and(|&(_, bytes)| fits(bytes, run)) {
            (self.waiting.len() < DEPTH).then(|| self.waiting.push_back(Default::default()))?;
        }
        let (batch, bytes) = self.waiting.back_mut()?;
        *bytes += run.bytes();
        match batch.last_mut().filter(|last| last.takes(run)) {
            Some(last) => {
                last.keys.append(&mut run.keys);
                last.messages.append(&mut run.messages);
                last.numbers.append(&mut run.numbers);
            }
            None => {
                // The sender keeps its memory, since it will mostly fill as much again.
                batch.push(run.clone());
                run.keys.clear();
                run.messages.clear();
                run.numbers.clear();
            }
        }
        Some(self.taken + self.waiting.len() as u64)
    }
}

impl Exchange {
    /// The queues of the client with this number. If it `is_durable`, a `tell` waits until its batch is
    /// [accepted](Self::accept).
    pub fn new(client: u64, partitions: u32, is_durable: bool) -> Arc<Self> {
        let queues = (0..partitions).map(|_| Watched::default()).collect();
        let (calls, next_call, gate, filled) = Default::default();
        Arc::new(Self { client, is_durable, queues, calls, next_call, gate, filled })
    }

    /// Has `gate` decide whether new messages are taken. Only the first call counts.
    pub fn guard(&self, gate: impl Fn(Entrance) -> Admission + Send + Sync + 'static) {
        self.gate.get_or_init(|| Box::new(gate));
    }

    fn admission(&self, entrance: Entrance) -> Admission {
        self.gate.get().map_or(Admission::Open, |gate| gate(entrance))
    }

    /// Why a partition does not work for some messages now, if it does not.
    fn refusal(&self, entrance: Entrance) -> Option<Error> {
        match self.admission(entrance) {
            Admission::Refuse(error) => Some(error),
            Admission::Open | Admission::Wait(_) => None,
        }
    }

    pub(crate) fn partitions(&self) -> u32 {
        self.queues.len() as u32
    }

    /// Moves a run's messages into a partition's queue, and returns the number of their batch.
    pub(crate) async fn send(
        &self,
        partition: usize,
        run: &mut Run,
        timeout: Duration,
    ) -> Result<u64, Error> {
        let (queue, mut admission) = (&self.queues[partition], Admission::Open);
        let entrance = Entrance {
            partition: partition as u32,
            kernel: run.kernel,
            is_ask: run.asker.is_some(),
        };
        let is_decided = || {
            admission = self.admission(entrance);
            !matches!(admission, Admission::Wait(_)) || queue.0.lock().failure.is_some()
        };
        Deadline::after(timeout).poll(is_decided).await;
        if let Admission::Wait(error) | Admission::Refuse(error) = admission {
            return Err(queue.0.lock().failure.clone().unwrap_or(error));
        }
        let mut push =
            |queue: &mut Queue| queue.failure.clone().map(Err).or_else(|| queue.push(run).map(Ok));
        let refusal = || self.refusal(entrance);
        let number = queue.until_refused(timeout, &mut push, refusal).await??;
        queue.1.notify(usize::MAX);
        self.filled.notify(usize::MAX);
        Ok(number)
    }

    /// Waits until the batch with this number has been accepted.
    pub(crate) async fn confirm(
        &self,
        partition: usize,
        number: u64,
        timeout: Duration,
    ) -> Result<(), Error> {
        let check = |queue: &mut Queue| {
            if queue.accepted >= number { Some(Ok(())) } else { queue.failure.clone().map(Err) }
        };
        self.queues[partition].until(timeout, check).await.ok_or(Error::TimedOut)?
    }

    /// The next batch for a partition, and its number.
    pub async fn next(&self, partition: u32) -> (u64, Vec<Run>) {
        let queue = &self.queues[partition as usize];
        let batch = queue.until(Duration::MAX, Queue::pop).await.expect("it has no deadline");
        queue.1.notify(usize::MAX);
        batch
    }

    /// All the runs that wait for a partition.
    pub(crate) fn take_all(&self, partition: u32) -> Vec<Run> {
        let all = |queue: &mut Queue| {
            std::iter::from_fn(|| queue.pop()).flat_map(|(_, batch)| batch).collect()
        };
        self.queues[partition as usize].change(all)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.0.lock().waiting.is_empty())
    }

    /// Says that a partition's batches up to this number are stored.
    pub fn accept(&self, partition: u32, number: u64) {
        self.queues[partition as usize].change(|queue| queue.accepted = number);
    }

    /// Refuses all further messages for a partition.
    pub fn fail(&self, partition: u32, error: Error) {
        self.queues[partition as usize].change(|queue| _ = queue.failure.get_or_insert(error));
    }

    /// Gives answers to their calls. Those of a call that has ended are dropped.
    pub fn answer(&self, batch: Vec<Answers>) {
        for answers in batch {
            let call = self.calls.lock().get(&answers.call).cloned();
            call.inspect(|call| call.change(|unread| unread.push(answers)));
        }
    }

    pub(crate) fn call(&self) -> Call<'_> {
        let (call, unread) = (self.next_call.fetch_add(1, Relaxed), Arc::default());
        self.calls.lock().insert(call, Arc::clone(&unread));
        Call { exchange: self, asker: Asker { client: self.client, call }, unread }
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").field("client", &self.client).finish_non_exhaustive()
    }
}

/// One `ask` or `ask_all`.
pub(crate) struct Call<'a> {
    exchange: &'a Exchange,
    pub asker: Asker,
    unread: Arc<Watched<Vec<Answers>>>,
}

impl Call<'_> {
    /// The answers that have come. It fails if none does in time, or one of these partitions has stopped working for
    /// the kernel.
    pub async fn answers(
        &self,
        (partitions, kernel): (impl Iterator<Item = usize> + Clone, u32),
        timeout: Duration,
    ) -> Result<Vec<Answers>, Error> {
        let unread = |unread: &mut Vec<_>| Some(take(unread)).filter(|it| !it.is_empty());
        let entrance = |partition| Entrance { partition: partition as u32, kernel, is_ask: true };
        let refusal = || partitions.clone().find_map(|it| self.exchange.refusal(entrance(it)));
        self.unread.until_refused(timeout, unread, refusal).await
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.exchange.calls.lock().remove(&self.asker.call);
    }
}

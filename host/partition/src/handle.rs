//! The typed calls on a keyed kernel that is cut into partitions.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{Keys, canonical_bytes, canonical_key, from_bytes, with_canonical_bytes};
use warpring_core::{Accepts, Actor, Data, Fault, KeyedAddr};
use warpring_runtime::support::{cooperate, decode};
use warpring_runtime::{AskError, Error, Feed, Migrations};

use super::batch::{Answers, Asker, Outcome, RECORD_BYTES, Record, Run, partition_of};
use super::events::EventQueue;
use super::exchange::Exchange;

/// How many bytes of messages and replies one `ask_all` has under way.
const WINDOW_BYTES: usize = 8 << 20;

/// Opens a queue of a kernel's events. It also keeps alive whatever carries the batches.
type OpenEvents = dyn Fn() -> Arc<EventQueue> + Send + Sync;

/// A handle to a keyed kernel whose actors are spread over a [`RuntimeGroup`](crate::RuntimeGroup), or over the nodes
/// of a cluster. Its calls are those of a [`KeyedKernel`](warpring_runtime::KeyedKernel).
///
/// The messages of one task reach each actor in the order of sending. No call hands a message back: after a
/// failure, that may yet take effect, and then does so once.
pub struct PartitionedKernel<A, K> {
    shared: Arc<Shared>,
    timeout: Duration,
    types: PhantomData<fn(A, K)>,
}

struct Shared {
    name: String,
    number: u32,
    exchange: Arc<Exchange>,
    migrations: Arc<Migrations>,
    open_events: Box<OpenEvents>,
}

impl<A: Actor, K: Data> PartitionedKernel<A, K> {
    /// For a [carrier](crate::protocol) of partitions: a handle that sends through `exchange`. `open_events` opens a
    /// queue for each new feed of events.
    pub fn new(
        name: &str,
        exchange: Arc<Exchange>,
        migrations: Arc<Migrations>,
        open_events: Box<OpenEvents>,
    ) -> Self {
        let number = Keys::partitioned_kernel(name);
        let shared =
            Arc::new(Shared { name: name.into(), number, exchange, migrations, open_events });
        Self { shared, timeout: Duration::from_secs(30), types: PhantomData }
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// A handle to whichever actor has this key when a message comes.
    pub fn key(&self, key: K) -> PartitionedKey<A, K> {
        PartitionedKey { kernel: self.clone(), key }
    }

    /// What handlers need to [send by key](warpring_core::Context::send_by_key) to this kernel.
    pub fn keyed_address(&self) -> KeyedAddr<A, K> {
        KeyedAddr::of_kernel(self.shared.number)
    }

    /// A handle whose calls fail once nothing has moved for `timeout`. The default is 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// The events that the actors [emit](warpring_core::Context::emit), each actor's in order. An error stands
    /// for some that could not be read, and the feed goes on.
    ///
    /// In a group, several feeds share out the unread events. In a cluster, each feed gives all that are still stored.
    pub fn events(&self) -> Feed<Result<A::Event, Error>> {
        (self.shared.open_events)().feed(Arc::clone(&self.shared.migrations))
    }

    /// Sends each `(key, message)`, and waits for room but not for the handlers. In a cluster it also waits until all
    /// are stored, and they are then *acknowledged*.
    ///
    /// The messages are taken in groups, so end the iterator where it would block.
    ///
    /// # Errors
    ///
    /// Stops taking messages if time runs out, memory is spent, or a key's partition has failed, halted or ended.
    pub async fn tell_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (K, M)>,
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.tell_each(M::LAYOUT.fingerprint, messages).await
    }

    /// Stops the actor of each key that has one, after this task's earlier messages. It waits as
    /// [`tell_all`](Self::tell_all) does.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn stop_all(&self, keys: impl IntoIterator<Item = K>) -> Result<(), Error> {
        self.tell_each(Run::STOP, keys.into_iter().map(|key| (key, ()))).await
    }

    async fn tell_each<M: Data>(
        &self,
        kind: u64,
        messages: impl IntoIterator<Item = (K, M)>,
    ) -> Result<(), Error> {
        let mut runs = Runs::new(self, kind, None);
        for (key, message) in messages {
            if let Some(full) = runs.add(key, message, None)
                && let Err(error) = runs.send(full).await
            {
                if !is_after_wait(&error) {
                    _ = runs.send_all().await;
                }
                return Err(error);
            }
        }
        runs.send_all().await?;
        for (partition, batch) in runs.last_batches.into_iter().enumerate().filter(|it| it.1 != 0) {
            if self.shared.exchange.is_durable {
                self.shared.exchange.confirm(partition, batch, self.timeout).await?;
            }
        }
        Ok(())
    }

    /// Asks each `(key, message)`, with many in flight at once. `on_reply` is called once for each message that was
    /// taken, in the order of the input.
    ///
    /// The messages are taken in groups, so end the iterator where it would block.
    ///
    /// # Errors
    ///
    /// As for [`tell_all`](Self::tell_all). A handler's fault goes to `on_reply` alone.
    pub async fn ask_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (K, M)>,
        on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.ask_each(M::LAYOUT.fingerprint, messages, on_reply).await
    }

    async fn ask_each<M: Data, R: Data>(
        &self,
        kind: u64,
        messages: impl IntoIterator<Item = (K, M)>,
        mut on_reply: impl FnMut(Result<R, AskError<M>>),
    ) -> Result<(), Error> {
        let (call, mut messages) = (self.shared.exchange.call(), messages.into_iter().fuse());
        let (mut runs, mut window) = (
            Runs::new(self, kind, Some(call.asker)),
            Window { first: 0, results: VecDeque::new() },
        );
        let (most, mut failure) = (WINDOW_BYTES / (16 + size_of::<(K, M, R)>()), None);
        loop {
            if failure.is_none() && window.results.len() <= most / 2 {
                let mut unsent = Vec::new();
                for (key, message) in messages.by_ref().take(most / 2) {
                    if let Some(full) = runs.add(key, message, Some(window.open()))
                        && let Err(error) = runs.send(full).await
                    {
                        unsent.push((full, error));
                        break;
                    }
                }
                for partition in 0..runs.runs.len() {
                    // After a timeout, each further wait would take as long.
                    let timed_out = unsent.last().map(|it| it.1.clone()).filter(is_after_wait);
                    let sent = match timed_out {
                        Some(error) => Err(error),
                        None => runs.send(partition).await,
                    };
                    unsent.extend(sent.err().map(|error| (partition, error)));
                }
                for (partition, error) in unsent {
                    runs.runs[partition]
                        .numbers
                        .iter()
                        .for_each(|&number| window.close(number, || Err(ask_error(&error))));
                    failure = Some(error);
                }
            }
            if window.results.is_empty() {
                return failure.map_or(Ok(()), Err);
            } else if window.results[0].is_none() {
                let used = (0..runs.runs.len()).filter(|&it| runs.last_batches[it] != 0);
                match call.answers((used, self.shared.number), self.timeout).await {
                    Ok(answers) => answers.iter().for_each(|answers| window.answer(answers)),
                    Err(error) => {
                        // These were accepted, and may yet be handled.
                        window
                            .results
                            .iter_mut()
                            .for_each(|result| _ = result.get_or_insert(Err(AskError::TimedOut)));
                        failure = Some(error);
                    }
                }
            }
            while let Some(Some(result)) = window.results.pop_front_if(|result| result.is_some()) {
                window.first = window.first.wrapping_add(1);
                on_reply(result);
            }
        }
    }

    async fn ask_one<M: Data, R: Data>(
        &self,
        kind: u64,
        key: K,
        message: M,
    ) -> Result<R, AskError<M>> {
        let mut reply = Err(AskError::Stopped);
        // A failure of the call is also that of its one message.
        _ = self.ask_each(kind, [(key, message)], |result| reply = result).await;
        reply
    }
}

/// Whether a send may have waited for its whole timeout before it failed so.
fn is_after_wait(error: &Error) -> bool {
    matches!(error, Error::TimedOut | Error::Exhausted(_))
}

fn ask_error<M>(error: &Error) -> AskError<M> {
    match error {
        Error::TimedOut => AskError::TimedOut,
        Error::DeviceLost(_) => AskError::DeviceLost,
        Error::Exhausted(_) => AskError::NoRoom,
        _ => AskError::Stopped,
    }
}

/// One call's messages that have been taken and not yet sent, for each partition.
struct Runs<'a> {
    exchange: &'a Exchange,
    timeout: Duration,
    runs: Vec<Run>,
    /// The number of the call's last batch for each partition, or 0.
    last_batches: Vec<u64>,
}

impl<'a> Runs<'a> {
    fn new<A, K>(kernel: &'a PartitionedKernel<A, K>, kind: u64, asker: Option<Asker>) -> Self {
        let (exchange, count) =
            (&*kernel.shared.exchange, kernel.shared.exchange.partitions() as usize);
        let runs = vec![Run::new(kernel.shared.number, kind, asker); count];
        Self { exchange, timeout: kernel.timeout, runs, last_batches: vec![0; count] }
    }

    /// Returns the key's partition if its run is now full.
    #[inline(always)]
    fn add(
        &mut self,
        mut key: impl Data,
        mut message: impl Data,
        number: Option<u32>,
    ) -> Option<usize> {
        let key = canonical_key(&mut key);
        let partition = partition_of(key, self.runs.len() as u32) as usize;
        let run = &mut self.runs[partition];
        run.keys.extend_from_slice(key);
        run.messages.extend_from_slice(canonical_bytes(&mut message));
        run.numbers.extend(number);
        (run.bytes() >= RECORD_BYTES - 256).then_some(partition)
    }

    async fn send(&mut self, partition: usize) -> Result<(), Error> {
        if !self.runs[partition].keys.is_empty() {
            self.last_batches[partition] =
                self.exchange.send(partition, &mut self.runs[partition], self.timeout).await?;
            cooperate(16).await;
        }
        Ok(())
    }

    /// The partitions that work get their messages, even if one has failed.
    async fn send_all(&mut self) -> Result<(), Error> {
        let mut result = Ok(());
        for partition in 0..self.runs.len() {
            match self.send(partition).await {
                Err(error) if is_after_wait(&error) => return Err(error),
                sent => result = result.and(sent),
            }
        }
        result
    }
}

/// The results of one call's asks, from the oldest that the caller has not got. Their numbers wrap.
struct Window<R, M> {
    first: u32,
    results: VecDeque<Option<Result<R, AskError<M>>>>,
}

impl<R: Data, M> Window<R, M> {
    fn open(&mut self) -> u32 {
        self.results.push_back(None);
        self.first.wrapping_add(self.results.len() as u32 - 1)
    }

    /// An answer can come twice, and then the first counts.
    fn close(&mut self, number: u32, result: impl FnOnce() -> Result<R, AskError<M>>) {
        if let Some(place) = self.results.get_mut(number.wrapping_sub(self.first) as usize) {
            place.get_or_insert_with(result);
        }
    }

    fn answer(&mut self, Answers { outcome, numbers, replies, .. }: &Answers) {
        for (at, &number) in numbers.iter().enumerate() {
            self.close(number, || match *outcome {
                Outcome::Reply(kind) => {
                    let bytes = replies
                        .get(at * size_of::<R>()..)
                        .filter(|_| kind == R::LAYOUT.fingerprint);
                    bytes.and_then(from_bytes).ok_or(AskError::InvalidReply)
                }
                Outcome::Fault(code) => Err(AskError::Fault(Fault::new(code))),
                Outcome::Panicked => Err(AskError::Panicked),
                Outcome::Stopped => Err(AskError::Stopped),
                Outcome::NoRoom => Err(AskError::NoRoom),
                Outcome::Poisoned => Err(AskError::Poisoned),
                Outcome::DeviceLost => Err(AskError::DeviceLost),
            });
        }
    }
}

impl<A, K> Clone for PartitionedKernel<A, K> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), timeout: self.timeout, types: PhantomData }
    }
}

impl<A, K> fmt::Debug for PartitionedKernel<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PartitionedKernel").field(&self.shared.name).finish()
    }
}

/// A handle to the actor of one key of a [`PartitionedKernel`].
pub struct PartitionedKey<A, K> {
    kernel: PartitionedKernel<A, K>,
    key: K,
}

impl<A: Actor, K: Data> PartitionedKey<A, K> {
    fn key(&self) -> K {
        with_canonical_bytes(&self.key, decode)
    }

    /// Sends one message, as [`tell_all`](PartitionedKernel::tell_all) does.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn tell<M: Data>(&self, message: M) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.kernel.tell_all([(self.key(), message)]).await
    }

    /// Sends a message and waits for its reply.
    ///
    /// # Errors
    ///
    /// See [`AskError`]. After [`AskError::TimedOut`], the message may or may not take effect.
    pub async fn ask<M: Data>(&self, message: M) -> Result<A::Reply, AskError<M>>
    where
        A: Accepts<M>,
    {
        self.kernel.ask_one(M::LAYOUT.fingerprint, self.key(), message).await
    }

    /// Stops the key's actor, if it has one, and waits for that.
    ///
    /// # Errors
    ///
    /// If time runs out, or its partition has failed or ended.
    pub async fn stop(&self) -> Result<(), Error> {
        Ok(self.kernel.ask_one(Run::STOP, self.key(), ()).await?)
    }

    /// Lets the key's actor go on with its state, if it is [poisoned](warpring_runtime::Policy::Poison), and waits for
    /// that.
    ///
    /// # Errors
    ///
    /// As for [`stop`](Self::stop), and [`Error::Poisoned`] if its state is set aside since it could not be converted.
    pub async fn clear_poison(&self) -> Result<(), Error> {
        Ok(self.kernel.ask_one(Run::CLEAR, self.key(), ()).await?)
    }
}

impl<A: Actor, K: Data> Clone for PartitionedKey<A, K> {
    fn clone(&self) -> Self {
        self.kernel.key(self.key())
    }
}

impl<A, K: fmt::Debug> fmt::Debug for PartitionedKey<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PartitionedKey({:?}, {:?})", self.kernel.shared.name, self.key)
    }
}

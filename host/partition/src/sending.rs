//! Sorts one call's messages by partition, sends them, and puts the answers back in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::Fault;
use warpring_core::raw::Layout;
use warpring_runtime::support::cooperate;
use warpring_runtime::{AskError, Error};

use super::batch::{Answers, Asker, Outcome, RECORD_BYTES, Record, Run, partition_of};
use super::exchange::Exchange;

/// How many bytes of messages and replies one `ask_all` has under way.
const WINDOW_BYTES: usize = 8 << 20;

/// A message with its key.
pub(crate) trait Addressed {
    /// The canonical bytes of the key, and of the message.
    fn bytes(&mut self) -> (&[u8], &[u8]);
}

/// Sends to the kernel of this number. A message's `kind` is the fingerprint of its type, or one of [`Run`]'s own.
#[derive(Clone)]
pub(crate) struct Sender {
    pub number: u32,
    pub exchange: Arc<Exchange>,
    pub timeout: Duration,
}

impl Sender {
    pub async fn tell_each(
        &self,
        kind: u64,
        messages: impl Iterator<Item: Addressed>,
    ) -> Result<(), Error> {
        let mut runs = Runs::new(self, kind, None);
        for message in messages {
            if let Some(full) = runs.add(message, None)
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
            if self.exchange.is_durable {
                self.exchange.confirm(partition, batch, self.timeout).await?;
            }
        }
        Ok(())
    }

    /// `size` is that of a key, a message and a reply together. `read` gets bytes that begin with a reply.
    pub async fn ask_each<M, R>(
        &self,
        (kind, size): (u64, usize),
        messages: impl Iterator<Item: Addressed>,
        (reply, read): (&Layout, impl Fn(&[u8]) -> Option<R>),
        mut on_reply: impl FnMut(Result<R, AskError<M>>),
    ) -> Result<(), Error> {
        let (call, mut messages) = (self.exchange.call(), messages.fuse());
        let (mut runs, mut window) = (
            Runs::new(self, kind, Some(call.asker)),
            Window { first: 0, results: VecDeque::new() },
        );
        let (most, mut failure) = (WINDOW_BYTES / (16 + size), None);
        loop {
            if failure.is_none() && window.results.len() <= most / 2 {
                let mut unsent = Vec::new();
                for message in messages.by_ref().take(most / 2) {
                    if let Some(full) = runs.add(message, Some(window.open()))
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
                match call.answers((used, self.number), self.timeout).await {
                    Ok(answers) => {
                        answers.iter().for_each(|answers| window.answer(answers, reply, &read))
                    }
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
    fn new(kernel: &'a Sender, kind: u64, asker: Option<Asker>) -> Self {
        let (exchange, count) = (&*kernel.exchange, kernel.exchange.partitions() as usize);
        let runs = vec![Run::new(kernel.number, kind, asker); count];
        Self { exchange, timeout: kernel.timeout, runs, last_batches: vec![0; count] }
    }

    /// Returns the key's partition if its run is now full.
    #[inline(always)]
    fn add(&mut self, mut message: impl Addressed, number: Option<u32>) -> Option<usize> {
        let (key, message) = message.bytes();
        let partition = partition_of(key, self.runs.len() as u32) as usize;
        let run = &mut self.runs[partition];
        run.keys.extend_from_slice(key);
        run.messages.extend_from_slice(message);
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

impl<R, M> Window<R, M> {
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

    fn answer(&mut self, answers: &Answers, reply: &Layout, read: impl Fn(&[u8]) -> Option<R>) {
        let Answers { outcome, numbers, replies, .. } = answers;
        for (at, &number) in numbers.iter().enumerate() {
            self.close(number, || match *outcome {
                Outcome::Reply(kind) => {
                    let bytes =
                        replies.get(at * reply.size..).filter(|_| kind == reply.fingerprint);
                    bytes.and_then(&read).ok_or(AskError::InvalidReply)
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

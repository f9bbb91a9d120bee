//! Many messages to many actors, with no future or allocation for each.
//!
//! Messages are taken from the caller's iterator in groups, sorted by worker, and published in one
//! batch for each worker. The iterator and the callback never run under a lock.

use std::collections::VecDeque;

use warpring_core::{Accepts, Actor, Data};

use crate::engine::{Claim, Deadline, KernelCore, Letter};
use crate::{AskError, Error, Kernel, SendError};

/// How many messages to take at once: a full step for each worker, within a megabyte.
fn group_size(core: &KernelCore, bytes_each: usize) -> usize {
    (256 * core.ports.len()).min((1 << 20) / bytes_each.max(64)).max(1)
}

/// A message that was taken from the iterator and not yet accepted.
struct Staged<M> {
    /// Its number in the input.
    number: usize,
    /// Its actor's position in the worker's shard.
    position: u32,
    message: M,
}

/// Sends what fits of one worker's staged messages, and returns how many did.
#[inline]
fn submit<A: Accepts<M>, M: Data>(
    core: &KernelCore,
    worker: usize,
    staged: &mut VecDeque<Staged<M>>,
    mut claims: Option<&mut VecDeque<(usize, Claim)>>,
) -> Result<usize, SendError<()>> {
    if staged.is_empty() {
        return Ok(0);
    }
    let letters = (staged.iter()).map(|item| Letter::new::<A, M>(item.position, 0, &item.message));
    let mut sent = 0;
    core.push(worker as u32, letters, claims.is_some(), |claim| {
        if let (Some(claims), Some(claim)) = (&mut claims, claim) {
            claims.push_back((staged[sent].number, claim));
        }
        sent += 1;
    })?;
    staged.drain(..sent);
    Ok(sent)
}

impl<A: Actor> Kernel<A> {
    /// Sends each `(index, message)` to its actor, and waits for room but not for the handlers.
    ///
    /// The messages are taken in groups, so end the iterator where it would block.
    ///
    /// # Errors
    ///
    /// Stops at a bad index, or when the kernel takes no more, and hands back the messages that it
    /// took and did not send. To keep those that it did not take, pass `iterator.by_ref()`.
    pub async fn tell_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (u32, M)>,
    ) -> Result<(), SendError<Vec<(u32, M)>>>
    where
        A: Accepts<M>,
    {
        let core = self.core();
        let mut queues: Vec<_> = core.ports.iter().map(|_| VecDeque::new()).collect();
        let (mut messages, group) = (messages.into_iter(), group_size(core, size_of::<M>()));
        loop {
            let (mut taken, mut stray) = (0, None);
            for (number, (index, message)) in messages.by_ref().take(group).enumerate() {
                let Some((worker, position)) = self.locate(index) else {
                    stray = Some((index, message));
                    break;
                };
                queues[worker as usize].push_back(Staged { number, position, message });
                taken += 1;
            }

            let (mut left, mut never) = (taken, Deadline::NEVER);
            let refused = core.until(&mut never, || {
                for (worker, staged) in queues.iter_mut().enumerate() {
                    match submit::<A, M>(core, worker, staged, None) {
                        Ok(sent) => left -= sent,
                        Err(refusal) => return Some(Some(refusal)),
                    }
                }
                (left == 0).then_some(None)
            });
            if let Some(refusal) = refused.await.flatten() {
                let mut unsent = Vec::new();
                for (worker, staged) in (0..).zip(queues) {
                    let index = |item: &Staged<M>| core.index(worker, item.position);
                    unsent.extend(staged.into_iter().map(|item| (index(&item), item)));
                }
                unsent.sort_unstable_by_key(|(_, item)| item.number);
                let unsent = unsent.into_iter().map(|(index, item)| (index, item.message));
                return Err(refusal.of(unsent.chain(stray).collect()));
            }
            match stray {
                Some(stray) => return Err(SendError::NoSuchActor(vec![stray])),
                None if taken < group => return Ok(()),
                None => {}
            }
        }
    }

    /// Asks each `(index, message)` of its actor, with many in flight at once. `on_reply` is called
    /// once for each message that was taken, in the order of the input.
    ///
    /// The messages are taken in groups, so end the iterator where it would block.
    ///
    /// # Errors
    ///
    /// Stops taking messages at a bad index, when the kernel takes no more, or when nothing has
    /// moved for this handle's [timeout](Self::with_timeout). `on_reply` has then been handed each
    /// refused message. A handler's fault goes to `on_reply` alone.
    pub async fn ask_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (u32, M)>,
        mut on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        let core = self.core();
        let group = group_size(core, size_of::<(M, A::Reply)>());
        let mut asks = Asks::<A, M>::new(core);
        let mut messages = Some(messages.into_iter());
        loop {
            let mut moved = false;
            if asks.failure.is_none()
                && asks.results.len() < 8 * group
                && let Some(source) = &mut messages
            {
                let before = asks.results.len();
                (source.take(group))
                    .all(|(index, message)| asks.stage(self.locate(index), message));
                if asks.results.len() - before < group {
                    messages = None;
                }
                moved = true;
            }
            if !asks.pump() && !moved {
                if asks.results.is_empty() {
                    return asks.failure.take().map_or(Ok(()), Err);
                }
                if !asks.wait(&mut Deadline::after(self.timeout)).await {
                    asks.time_out();
                }
            }
            while let Some(result) = asks.results.front_mut().and_then(Option::take) {
                asks.results.pop_front();
                asks.delivered += 1;
                on_reply(result);
            }
        }
    }
}

type Answer<A, M> = Result<<A as warpring_core::Handler<M>>::Reply, AskError<M>>;

/// The messages of one `ask_all` that have been taken and not yet answered.
struct Asks<'a, A: Accepts<M>, M: Data> {
    core: &'a KernelCore,
    staged: Vec<VecDeque<Staged<M>>>,
    flying: Vec<VecDeque<(usize, Claim)>>,
    /// In the order of the input. Replies are copied here as they come, so that no cell is held
    /// while this waits for another: two calls could otherwise starve each other.
    results: VecDeque<Option<Answer<A, M>>>,
    /// The number of the first of `results`.
    delivered: usize,
    failure: Option<Error>,
}

impl<'a, A: Accepts<M>, M: Data> Asks<'a, A, M> {
    fn new(core: &'a KernelCore) -> Self {
        Self {
            core,
            staged: core.ports.iter().map(|_| VecDeque::new()).collect(),
            flying: core.ports.iter().map(|_| VecDeque::new()).collect(),
            results: VecDeque::new(),
            delivered: 0,
            failure: None,
        }
    }

    /// Returns `false` if there is no such actor.
    #[inline]
    fn stage(&mut self, place: Option<(u32, u32)>, message: M) -> bool {
        let Some((worker, position)) = place else {
            let refusal = SendError::NoSuchActor(message);
            self.results.push_back(Some(Err(AskError::Refused(refusal))));
            self.failure = Some(Error::NoSuchActor);
            return false;
        };
        self.staged[worker as usize].push_back(Staged {
            number: self.delivered + self.results.len(),
            position,
            message,
        });
        self.results.push_back(None);
        true
    }

    /// Collects the replies that are there, and sends what fits. Returns whether anything moved.
    fn pump(&mut self) -> bool {
        let mut moved = false;
        for worker in 0..self.flying.len() {
            let flying = &mut self.flying[worker];
            let mut answered = 0;
            for (number, claim) in flying.iter() {
                let Some(reply) = self.core.reply(claim) else {
                    break;
                };
                self.results[number - self.delivered] = Some(reply);
                answered += 1;
            }
            if answered != 0 {
                let claims = flying.drain(..answered).map(|(_, claim)| claim);
                self.core.give_back(worker as u32, claims);
                moved = true;
            }
            match submit::<A, M>(self.core, worker, &mut self.staged[worker], Some(flying)) {
                Ok(sent) => moved |= sent != 0,
                Err(refusal) => {
                    self.refuse(worker, refusal);
                    self.failure.get_or_insert(refusal.into());
                    moved = true;
                }
            }
        }
        if let Err(error) = self.core.check() {
            self.failure = Some(error);
        }
        moved
    }

    /// Waits until something can move, and returns `false` if the deadline comes first.
    async fn wait(&mut self, deadline: &mut Deadline) -> bool {
        if self.staged.iter().all(VecDeque::is_empty) {
            let oldest = self.flying.iter().filter_map(|flying| Some(&flying.front()?.1));
            self.core.until_answered(&Vec::from_iter(oldest), deadline).await
        } else {
            self.core.until(deadline, || self.pump().then_some(())).await.is_some()
        }
    }

    fn refuse(&mut self, worker: usize, refusal: SendError<()>) {
        for item in self.staged[worker].drain(..) {
            let error = AskError::Refused(refusal.of(item.message));
            self.results[item.number - self.delivered] = Some(Err(error));
        }
    }

    fn time_out(&mut self) {
        self.failure = Some(Error::TimedOut);
        (0..self.staged.len()).for_each(|worker| self.refuse(worker, SendError::Full(())));
        self.abandon();
        for result in &mut self.results {
            result.get_or_insert(Err(AskError::TimedOut));
        }
    }

    fn abandon(&mut self) {
        for (worker, flying) in (0..).zip(&mut self.flying) {
            if !flying.is_empty() {
                self.core.give_back(worker, flying.drain(..).map(|(_, claim)| claim));
            }
        }
    }
}

impl<A: Accepts<M>, M: Data> Drop for Asks<'_, A, M> {
    fn drop(&mut self) {
        self.abandon();
    }
}

//! Many messages to many actors, with no future or allocation for each.
//!
//! Messages are taken from the caller's iterator in groups, sorted by channel, and published in one batch for each
//! channel. The iterator and the callback never run under a lock. On the GPU only a small call goes this way, and a
//! large one goes through `parcels`.

use std::collections::VecDeque;

use futures_lite::future;
use warpring_core::{Accepts, Data};

use super::AnyKernel;
use super::codec::{Answer, Codec, Typed};
#[cfg(not(feature = "cuda"))]
use super::naming::Naming as StagedName;
use super::naming::{Naming, Recipient};
#[cfg(feature = "cuda")]
use super::parcels::{LEAST_MESSAGES, StagedName};
use crate::model::{AskError, Error, SendError};
use crate::port::{Claim, Ports, Shortage, Turn};
use crate::util::{Deadline, cooperate};

/// How many messages to take at once: a full step for each worker, within a megabyte.
fn group_size(ports: &Ports, bytes_each: usize) -> usize {
    (256 * ports.workers() as usize).min((1 << 20) / bytes_each.max(64)).max(1)
}

/// A message that was taken from the iterator and not yet accepted.
struct Staged<N: Naming, M> {
    /// Its number in the input.
    number: usize,
    to: Recipient<N>,
    message: M,
}

/// The messages of one call that wait to go into one channel.
struct ChannelBatch<'a, N: Naming, M> {
    staged: VecDeque<Staged<N, M>>,
    turn: Turn<'a>,
    /// What the first message in `staged` lacks, such as mailbox room or a reply cell.
    shortage: Shortage,
}

impl<'a, N: Naming, M> ChannelBatch<'a, N, M> {
    fn all(ports: &'a Ports) -> Vec<Self> {
        let batch = |channel| Self {
            staged: VecDeque::new(),
            turn: Turn::new(ports, channel),
            shortage: Shortage::Cell,
        };
        (0..ports.channels() as u32).map(batch).collect()
    }

    /// Puts each message into its channel's batch, up to the first that has no actor, which it returns. It is not
    /// inlined, so that its variables stay in registers and not in the calling future.
    #[inline(never)]
    fn stage(
        batches: &mut [Self],
        ports: &Ports,
        messages: impl Iterator<Item = (N::Name, M)>,
    ) -> Option<(N::Name, M)> {
        let mut stray = None;
        let found = messages.enumerate().map_while(|(number, (name, message))| {
            match N::find(ports, name) {
                Ok(to) => Some(Staged { number, to, message }),
                Err(name) => {
                    stray = Some((name, message));
                    None
                }
            }
        });
        match batches {
            [only] => found.for_each(|item| only.staged.push_back(item)),
            _ => found
                .for_each(|item| batches[ports.channel_of(item.to.place.0)].staged.push_back(item)),
        }
        stray
    }

    /// Sends as many messages as fit, and returns their number. With `claims`, they are sent as asks, and their claims
    /// are added to it.
    #[inline]
    fn submit(
        &mut self,
        codec: &impl Codec<Message = M>,
        claims: Option<&mut VecDeque<(usize, Claim)>>,
    ) -> Result<usize, SendError<()>> {
        if self.staged.is_empty() {
            return Ok(0);
        }
        let mut batch = self.turn.open()?;
        let (stamp, staged) = (batch.stamp(), self.staged.make_contiguous());
        let mut letters = (staged.iter_mut()).map(|item| {
            (
                item.number,
                N::address(&mut item.to.rest, codec.encode(item.to.place, &mut item.message)),
            )
        });
        let (sent, result) = match claims {
            None => batch.tell_all(letters.map(|(_, letter)| letter), stamp),
            Some(claims) => {
                let before = claims.len();
                let result = letters.try_for_each(|(number, letter)| {
                    claims.push_back((number, batch.ask(letter, stamp, false)?));
                    Ok(())
                });
                (claims.len() - before, result)
            }
        };
        drop(batch);
        self.shortage = result.err().unwrap_or(self.shortage);
        if sent != 0 {
            self.staged.drain(..sent);
            self.turn.restart();
        }
        Ok(sent)
    }

    /// Waits until some room is reserved for one of the batches that have messages left.
    async fn wait(batches: &mut [Self]) {
        let waiting = batches.iter_mut().filter(|batch| !batch.staged.is_empty());
        let mut waits: Vec<_> = waiting
            .map(|batch| Box::pin(batch.turn.wait(batch.shortage, batch.staged.len() as u32)))
            .collect();
        future::poll_fn(|context| {
            let mut polls = waits.iter_mut().map(|wait| wait.as_mut().poll(context));
            polls.find(std::task::Poll::is_ready).unwrap_or(std::task::Poll::Pending)
        })
        .await;
    }
}

impl AnyKernel {
    /// The body of every typed `tell_all`.
    pub(crate) async fn tell_typed<N: StagedName, A: Accepts<M>, M: Data>(
        &self,
        mut messages: impl Iterator<Item = (N::Name, M)>,
    ) -> Result<(), SendError<Vec<(N::Name, M)>>> {
        #[cfg(feature = "cuda")]
        if self.takes_parcels(size_of::<M>()) {
            if messages.size_hint().0 < LEAST_MESSAGES
                && !self
                    .tell_each::<N, _>(Typed::<A, M>::NEW, &mut messages, LEAST_MESSAGES)
                    .await?
            {
                return Ok(());
            }
            if let Some(pipeline) =
                Box::pin(self.typed_pipeline::<N, A, M>(messages.size_hint().1, false)).await
            {
                return Box::pin(pipeline.tell::<N, M>(self.ports(), &mut messages)).await;
            }
        }
        self.tell_each::<N, _>(Typed::<A, M>::NEW, &mut messages, usize::MAX).await.map(drop)
    }

    /// The body of every typed `ask_all`.
    pub(crate) async fn ask_typed<N: StagedName, A: Accepts<M>, M: Data>(
        &self,
        mut messages: impl Iterator<Item = (N::Name, M)>,
        mut on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error> {
        #[cfg(feature = "cuda")]
        if self.takes_parcels(size_of::<M>()) {
            if messages.size_hint().0 < LEAST_MESSAGES
                && !self
                    .ask_each::<N, _>(
                        Typed::<A, M>::NEW,
                        &mut messages,
                        LEAST_MESSAGES,
                        &mut on_reply,
                    )
                    .await?
            {
                return Ok(());
            }
            if let Some(pipeline) =
                Box::pin(self.typed_pipeline::<N, A, M>(messages.size_hint().1, true)).await
            {
                return Box::pin(pipeline.ask::<N, M, _>(
                    self.ports(),
                    &mut messages,
                    &mut on_reply,
                ))
                .await;
            }
        }
        self.ask_each::<N, _>(Typed::<A, M>::NEW, &mut messages, usize::MAX, &mut on_reply)
            .await
            .map(drop)
    }

    /// Sends the messages as tells, without parcels, and stops after the group that brings their number to `enough`.
    /// Returns whether there may be more. The codec must be for a message type that the kernel's actors accept.
    pub(super) async fn tell_each<N: Naming, C: Codec>(
        &self,
        codec: C,
        messages: &mut impl Iterator<Item = (N::Name, C::Message)>,
        mut enough: usize,
    ) -> Result<bool, SendError<Vec<(N::Name, C::Message)>>> {
        let (ports, mut batches) = (self.ports(), ChannelBatch::all(self.ports()));
        let group = group_size(ports, codec.sizes()[0]);
        loop {
            cooperate(16).await;
            let stray = ChannelBatch::stage(&mut batches, ports, messages.by_ref().take(group));
            let taken: usize = batches.iter().map(|batch| batch.staged.len()).sum();
            let mut left = taken;
            let mut submit = |batches: &mut [ChannelBatch<'_, N, C::Message>]| {
                let sent = batches
                    .iter_mut()
                    .try_for_each(|batch| batch.submit(&codec, None).map(|sent| left -= sent));
                (sent.is_err() || left == 0).then_some(sent)
            };
            let sent = loop {
                match ports.spin(|| submit(&mut batches)) {
                    Some(sent) => break sent,
                    None => ChannelBatch::wait(&mut batches).await,
                }
            };
            if let Err(refusal) = sent {
                let mut unsent: Vec<_> =
                    batches.into_iter().flat_map(|batch| batch.staged).collect();
                unsent.sort_unstable_by_key(|item| item.number);
                let unsent = unsent
                    .into_iter()
                    .map(|Staged { to, message, .. }| (N::name(ports, to), message));
                return Err(refusal.of(unsent.chain(stray).collect()));
            }
            match stray {
                Some(stray) => return Err(SendError::NoSuchActor(vec![stray])),
                None if taken < group || taken >= enough => return Ok(taken == group),
                None => enough -= taken,
            }
        }
    }

    /// Like [`tell_each`](Self::tell_each), for asks.
    pub(super) async fn ask_each<N: Naming, C: Codec>(
        &self,
        codec: C,
        messages: &mut impl Iterator<Item = (N::Name, C::Message)>,
        enough: usize,
        on_reply: &mut impl FnMut(Answer<C>),
    ) -> Result<bool, Error> {
        let group = group_size(self.ports(), codec.sizes().into_iter().sum());
        let mut asks = Asks::<N, C>::new(self.ports(), codec);
        let mut messages = Some(messages);
        loop {
            let mut moved = false;
            if asks.failure.is_none()
                && asks.results.len() < 8 * group
                && asks.delivered + asks.results.len() < enough
                && let Some(source) = &mut messages
            {
                cooperate(16).await;
                let before = asks.results.len();
                (source.take(group)).all(|(name, message)| asks.stage(name, message));
                if asks.results.len() - before < group {
                    messages = None;
                }
                moved = true;
            }
            if !asks.advance() && !moved {
                if asks.results.is_empty() {
                    return asks.failure.take().map_or(Ok(messages.is_some()), Err);
                }
                if !asks.wait(&mut Deadline::after(self.timeout)).await {
                    asks.time_out();
                }
            }
            while let Some(result) = asks.results.front_mut().and_then(Option::take) {
                asks.results.pop_front();
                asks.delivered += 1;
                if let Err(AskError::NoRoom) = result {
                    asks.failure.get_or_insert(AskError::<()>::NoRoom.into());
                }
                on_reply(result);
            }
        }
    }
}

/// The messages of one `ask_all` that have been taken and not yet answered.
struct Asks<'a, N: Naming, C: Codec> {
    ports: &'a Ports,
    codec: C,
    /// For each channel, the messages that wait for room, and in `flying` the asks that await their replies.
    batches: Vec<ChannelBatch<'a, N, C::Message>>,
    flying: Vec<VecDeque<(usize, Claim)>>,
    /// Each message's result, in the order of the input. Replies are copied here as they come, so that no cell is held
    /// while the call waits for another reply: two calls could otherwise starve each other.
    results: VecDeque<Option<Answer<C>>>,
    /// How many results have been passed on, which is also the number of the first in `results`.
    delivered: usize,
    failure: Option<Error>,
}

impl<'a, N: Naming, C: Codec> Asks<'a, N, C> {
    fn new(ports: &'a Ports, codec: C) -> Self {
        Self {
            ports,
            codec,
            batches: ChannelBatch::all(ports),
            flying: (0..ports.channels()).map(|_| VecDeque::new()).collect(),
            results: VecDeque::new(),
            delivered: 0,
            failure: None,
        }
    }

    /// Adds a message to its channel's batch. Returns `false` if there is no such actor.
    #[inline]
    fn stage(&mut self, name: N::Name, message: C::Message) -> bool {
        let Ok(to) = N::find(self.ports, name) else {
            let refusal = SendError::NoSuchActor(message);
            self.results.push_back(Some(Err(AskError::Refused(refusal))));
            self.failure = Some(Error::NoSuchActor);
            return false;
        };
        let number = self.delivered + self.results.len();
        self.batches[self.ports.channel_of(to.place.0)].staged.push_back(Staged {
            number,
            to,
            message,
        });
        self.results.push_back(None);
        true
    }

    /// Collects the replies that are there, and sends what fits. Returns whether anything moved.
    fn advance(&mut self) -> bool {
        let mut moved = false;
        for channel in 0..self.flying.len() {
            let flying = &mut self.flying[channel];
            let mut answered = 0;
            for (number, claim) in flying.iter() {
                let Some(reply) = self.codec.reply(self.ports, claim, *number) else {
                    break;
                };
                self.results[number - self.delivered] = Some(reply);
                answered += 1;
            }
            if answered != 0 {
                self.ports.give_back(flying.drain(..answered).map(|(_, claim)| claim));
                moved = true;
            }
            match self.batches[channel].submit(&self.codec, Some(flying)) {
                Ok(sent) => moved |= sent != 0,
                Err(refusal) => {
                    self.refuse(channel, refusal);
                    self.failure.get_or_insert(refusal.into());
                    moved = true;
                }
            }
        }
        if let Err(error) = self.ports.check() {
            self.failure = Some(error);
        }
        moved
    }

    /// Waits until something can move, and returns `false` if the deadline comes first.
    async fn wait(&mut self, deadline: &mut Deadline) -> bool {
        let ports = self.ports;
        if ports.spin_for_reply(|| self.advance().then_some(())).is_some() {
            return true;
        }
        let oldest: Vec<_> =
            self.flying.iter().filter_map(|flying| Some(&flying.front()?.1)).collect();
        let has_moved = deadline
            .limit(future::or(ports.until_answered(&oldest), ChannelBatch::wait(&mut self.batches)))
            .await;
        has_moved.is_some() || self.advance()
    }

    fn refuse(&mut self, channel: usize, refusal: SendError<()>) {
        for item in self.batches[channel].staged.drain(..) {
            let error = AskError::Refused(refusal.of(item.message));
            self.results[item.number - self.delivered] = Some(Err(error));
        }
    }

    fn time_out(&mut self) {
        self.failure = Some(self.ports.shortage().unwrap_or(Error::TimedOut));
        (0..self.batches.len()).for_each(|channel| self.refuse(channel, SendError::Full(())));
        self.abandon();
        for result in &mut self.results {
            result.get_or_insert(Err(AskError::TimedOut));
        }
    }

    fn abandon(&mut self) {
        for flying in &mut self.flying {
            self.ports.give_back(flying.drain(..).map(|(_, claim)| claim));
        }
    }
}

impl<N: Naming, C: Codec> Drop for Asks<'_, N, C> {
    fn drop(&mut self) {
        self.abandon();
    }
}

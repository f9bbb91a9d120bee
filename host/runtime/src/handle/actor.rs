//! A handle to one actor, by address or by key.

#![expect(private_bounds, reason = "only this crate can add a way to name an actor")]

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use warpring_core::raw::{RawAddr, canonical_bytes};
use warpring_core::{Accepts, Actor, Addr, Data, Timer, Topic};

use crate::model::{AskError, Error, SendError};
use crate::services::key;
use crate::untyped::AnyKernel;
use crate::untyped::naming::{ByAddress, Naming, Recipient};
use crate::util::{Deadline, cooperate, try_spend};

/// A handle to one actor. It keeps the actor's [`Kernel`](crate::Kernel) alive.
///
/// Messages from one sender are handled in the order in which they were accepted.
///
/// `N` is how the actor is named. By default that is its address, and in a [`KeyRef`](crate::KeyRef) its key.
pub struct ActorRef<A, N: Naming = ByAddress<A>> {
    pub(super) kernel: AnyKernel,
    pub(super) recipient: Recipient<N>,
    actor: PhantomData<fn(A)>,
}

impl<A: Actor, N: Naming<Rest: Data>> ActorRef<A, N> {
    /// The kernel's actors must be `A`s, and the recipient must have been found in that kernel.
    #[inline]
    pub(super) fn new(kernel: &AnyKernel, recipient: Recipient<N>) -> Self {
        Self { kernel: kernel.clone(), recipient, actor: PhantomData }
    }

    /// A handle whose asks end after `timeout`. The default is that of the kernel's handle.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { kernel: self.kernel.with_timeout(timeout), ..self.clone() }
    }

    /// Sends a message if the mailbox has room.
    ///
    /// # Errors
    ///
    /// Hands the message back if the mailbox is full or the kernel takes no more.
    #[inline]
    pub fn try_tell<M: Data>(&self, mut message: M) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        let sent =
            self.kernel.ports().try_tell(self.recipient.clone().message::<A, M>(&mut message));
        sent.map_err(|refusal| refusal.of(message))
    }

    /// Sends a message, and waits for room in the mailbox but not for the handler. If the future is
    /// dropped before it ends, the message was not sent.
    ///
    /// # Errors
    ///
    /// Hands the message back if the kernel takes no more.
    #[inline]
    pub async fn tell<M: Data>(&self, message: M) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        let mut message = message;
        // The usual send need not yield or look for room. It comes before any `await`, so that it keeps no state in
        // the future.
        let is_sent = try_spend(
            1,
            #[inline(always)]
            || {
                self.kernel
                    .ports()
                    .tell_on_credit(self.recipient.clone().message::<A, M>(&mut message))
            },
        );
        if is_sent {
            return Ok(());
        }
        self.tell_waiting(message).await
    }

    #[inline(always)]
    async fn tell_waiting<M: Data>(&self, message: M) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        cooperate(1).await;
        let mut message = match self.try_tell(message) {
            Err(SendError::Full(message) | SendError::NoRoom(message)) => message,
            result => return result,
        };
        let sent =
            self.kernel.ports().tell(self.recipient.clone().message::<A, M>(&mut message)).await;
        sent.map_err(|refusal| refusal.of(message))
    }

    /// Sends a message and waits for its reply, in all for at most this handle's
    /// [timeout](Self::with_timeout). If the future is dropped, the reply reaches nobody.
    ///
    /// # Errors
    ///
    /// See [`AskError`].
    #[inline]
    pub async fn ask<M: Data>(&self, message: M) -> Result<A::Reply, AskError<M>>
    where
        A: Accepts<M>,
    {
        self.request::<M, true>(message).await
    }

    /// Like [`ask`](Self::ask), but does not wait for room: a service can shed load with it.
    ///
    /// # Errors
    ///
    /// See [`AskError`].
    pub async fn try_ask<M: Data>(&self, message: M) -> Result<A::Reply, AskError<M>>
    where
        A: Accepts<M>,
    {
        self.request::<M, false>(message).await
    }

    /// An `ask` that waits for room only if `WAITS`.
    #[inline(always)]
    async fn request<M: Data, const WAITS: bool>(
        &self,
        mut message: M,
    ) -> Result<A::Reply, AskError<M>>
    where
        A: Accepts<M>,
    {
        let (ports, mut deadline) = (self.kernel.ports(), Deadline::after(self.kernel.timeout));
        let mut to = self.recipient.clone();
        let claim = match WAITS {
            true => ports.ask(to.message::<A, M>(&mut message), &mut deadline).await,
            false => ports.try_ask(to.message::<A, M>(&mut message)),
        };
        let reply = match claim {
            Ok(claim) => ports.collect(claim, &mut deadline).await,
            Err(refusal) => Err(AskError::Refused(refusal.of(message))),
        };
        // It yields only afterwards, so that the first poll sends the message.
        cooperate(1).await;
        reply
    }
}

impl<A: Actor> ActorRef<A> {
    /// A handle to the actor at an address, which must name one of the kernel's slots.
    #[inline]
    pub(super) fn at(kernel: &AnyKernel, address: RawAddr) -> Self {
        let place = kernel.ports().locate(address.index);
        Self::new(kernel, Recipient { place, rest: address.generation })
    }

    /// The actor's index in its kernel.
    pub fn index(&self) -> u32 {
        self.address().raw().index
    }

    /// The address that handlers can send to.
    pub fn address(&self) -> Addr<A> {
        ByAddress::name(self.kernel.ports(), self.recipient.clone())
    }

    /// Sends a message once `delay` has passed, unless the timer is
    /// [cancelled](crate::Runtime::cancel) or the kernel ends first.
    ///
    /// # Errors
    ///
    /// Hands the message back if the kernel takes no more, or has no room for the timer. There is room for one timer
    /// for each actor, plus as many as a mailbox holds messages. Unless the kernel is
    /// [bounded](crate::LaunchOptions::mailbox), further ones draw on the memory budget.
    pub fn tell_after<M: Data>(&self, delay: Duration, message: M) -> Result<Timer, SendError<M>>
    where
        A: Accepts<M>,
    {
        self.set_timer(delay, None, message)
    }

    /// Sends a message each `period`, until the timer is [cancelled](crate::Runtime::cancel) or the
    /// actor stops. A tick that comes while the last one still waits for room is left out.
    ///
    /// # Errors
    ///
    /// As for [`tell_after`](Self::tell_after).
    pub fn tell_every<M: Data>(&self, period: Duration, message: M) -> Result<Timer, SendError<M>>
    where
        A: Accepts<M>,
    {
        self.set_timer(period, Some(period), message)
    }

    fn set_timer<M: Data>(
        &self,
        delay: Duration,
        period: Option<Duration>,
        mut message: M,
    ) -> Result<Timer, SendError<M>>
    where
        A: Accepts<M>,
    {
        let services = &self.kernel.live().services;
        (services.set_timer(
            (self.address().raw(), A::TAG.into()),
            canonical_bytes(&mut message),
            delay,
            period,
        ))
        .map_err(|refusal| refusal.of(message))
    }

    /// Has the actor get what is published to `topic` from now on, until it stops. It misses
    /// nothing: a full mailbox holds up the publishers.
    ///
    /// # Errors
    ///
    /// If the kernel is ending.
    pub fn subscribe<M: Data>(&self, topic: Topic<M>) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.kernel.live().services.subscribe(key(topic), self.address().raw(), A::TAG.into())
    }

    /// Ends a subscription. What was published before still arrives.
    pub fn unsubscribe<M: Data>(&self, topic: Topic<M>) {
        self.kernel.live().services.unsubscribe(key(topic), self.address().raw());
    }

    /// Stops the actor, ahead of its queued messages, which become dead letters. This works on a
    /// paused kernel too. Returns whether the actor was alive.
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn stop(&self) -> Result<bool, Error> {
        self.kernel.live().stop(self.address().raw()).await
    }
}

impl<A, N: Naming<Rest: Data>> Clone for ActorRef<A, N> {
    fn clone(&self) -> Self {
        Self { kernel: self.kernel.clone(), recipient: self.recipient.clone(), actor: PhantomData }
    }
}

impl<A: Actor> fmt::Debug for ActorRef<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ActorRef({:?}, {})", self.kernel.name(), self.index())
    }
}

//! Single messages to one actor.

use std::fmt;
use std::time::Duration;

use warpring_core::raw::{RawAddr, canonical_bytes};
use warpring_core::{Accepts, Actor, Addr, Data, Timer, Topic};

use super::Kernel;
use super::recipient::{ByAddress, Recipient};
use crate::model::{AskError, Error, SendError};
use crate::services::key;

/// A handle to one actor. It keeps the actor's [`Kernel`] alive.
///
/// Messages from one sender are handled in the order in which they were accepted.
pub struct ActorRef<A> {
    pub(super) kernel: Kernel<A>,
    address: RawAddr,
    recipient: Recipient<ByAddress<A>>,
}

impl<A: Actor> ActorRef<A> {
    /// The address is that of one of the kernel's slots.
    #[inline]
    pub(super) fn new(kernel: Kernel<A>, address: RawAddr) -> Self {
        let place = kernel.ports().locate(address.index);
        Self { kernel, address, recipient: Recipient { place, rest: address.generation } }
    }

    /// The actor's index in its kernel.
    pub fn index(&self) -> u32 {
        self.address.index
    }

    /// The address that handlers can send to.
    pub fn address(&self) -> Addr<A> {
        Addr::from_raw(self.address)
    }

    /// A handle whose asks end after `timeout`. The default is that of the kernel's handle.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            kernel: self.kernel.with_timeout(timeout),
            recipient: self.recipient.clone(),
            ..*self
        }
    }

    /// Sends a message if the mailbox has room.
    ///
    /// # Errors
    ///
    /// Hands the message back if the mailbox is full or the kernel takes no more.
    #[inline]
    pub fn try_tell<M: Data>(&self, message: M) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        self.kernel.try_tell_to(&self.recipient, message)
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
        if self.kernel.tell_at_once(&self.recipient, &mut message) {
            return Ok(());
        }
        self.kernel.tell_to(&self.recipient, message).await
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
        self.kernel.ask_of::<M, true>(self.recipient.clone(), message).await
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
        self.kernel.ask_of::<M, false>(self.recipient.clone(), message).await
    }

    /// Sends a message once `delay` has passed, unless the timer is
    /// [cancelled](crate::Runtime::cancel) or the kernel ends first.
    ///
    /// # Errors
    ///
    /// Hands the message back if the kernel takes no more, or has no room for the timer. There is
    /// room for one for each actor, and as many more as a mailbox holds messages. Unless the kernel is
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
        let services = &self.kernel.untyped().services;
        (services.set_timer(
            (self.address, A::TAG.into()),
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
        self.kernel.untyped().services.subscribe(key(topic), self.address, A::TAG.into())
    }

    /// Ends a subscription. What was published before still arrives.
    pub fn unsubscribe<M: Data>(&self, topic: Topic<M>) {
        self.kernel.untyped().services.unsubscribe(key(topic), self.address);
    }

    /// Stops the actor, ahead of its queued messages, which become dead letters. This works on a
    /// paused kernel too. Returns whether the actor was alive.
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn stop(&self) -> Result<bool, Error> {
        self.kernel.untyped().stop(self.address).await
    }
}

impl<A> Clone for ActorRef<A> {
    fn clone(&self) -> Self {
        Self { kernel: self.kernel.clone(), recipient: self.recipient.clone(), ..*self }
    }
}

impl<A: Actor> fmt::Debug for ActorRef<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ActorRef({:?}, {})", self.kernel.name(), self.index())
    }
}

//! Single messages to one actor.

use std::fmt;
use std::time::Duration;

use warpring_core::{Accepts, Actor, Data};

use crate::engine::{Deadline, Letter};
use crate::{AskError, Kernel, SendError};

/// A handle to one actor. It keeps the actor's [`Kernel`] alive.
///
/// Messages from one sender are handled in the order in which they were accepted.
pub struct ActorRef<A> {
    kernel: Kernel<A>,
    index: u32,
    worker: u32,
    /// The actor's position in its worker's shard.
    position: u32,
}

impl<A: Actor> ActorRef<A> {
    pub(super) fn new(kernel: Kernel<A>, index: u32, (worker, position): (u32, u32)) -> Self {
        Self { kernel, index, worker, position }
    }

    /// The actor's index in its kernel.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// A handle whose asks end after `timeout`. The default is that of the kernel's handle.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { kernel: self.kernel.with_timeout(timeout), ..*self }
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
        let letter = Letter::new::<A, M>(self.position, &message);
        match self.kernel.core().try_send(self.worker, letter, false) {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(_)) => Err(SendError::Full(message)),
            Err(refusal) => Err(refusal.of(message)),
        }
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
        let letter = Letter::new::<A, M>(self.position, &message);
        let mut never = Deadline::NEVER;
        match self.kernel.core().send(self.worker, letter, false, &mut never).await {
            Ok(_) => Ok(()),
            Err(refusal) => Err(refusal.of(message)),
        }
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
        let (core, mut deadline) = (self.kernel.core(), Deadline::after(self.kernel.timeout));
        let letter = Letter::new::<A, M>(self.position, &message);
        match core.send(self.worker, letter, true, &mut deadline).await {
            Ok(Some(claim)) => core.collect(claim, &mut deadline).await,
            Ok(None) => unreachable!("an ask gets a claim"),
            Err(refusal) => Err(AskError::Refused(refusal.of(message))),
        }
    }
}

impl<A> Clone for ActorRef<A> {
    fn clone(&self) -> Self {
        Self { kernel: self.kernel.clone(), ..*self }
    }
}

impl<A: Actor> fmt::Debug for ActorRef<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ActorRef({:?}, {})", self.kernel.name(), self.index)
    }
}

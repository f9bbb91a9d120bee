//! Kernels whose actors have keys, and handles to those actors.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use warpring_core::raw::Flag;
use warpring_core::{Accepts, Actor, Data, KeyedAddr};

use super::Kernel;
use super::codec::Typed;
use super::recipient::{ByKey, Naming, Recipient};
use crate::model::{AskError, Error, KeyType, SendError};
use crate::port::RawMessage;
use crate::util::Deadline;

/// A handle to a kernel with one `A` actor for each key that has been sent a message.
///
/// The first message to a key creates its actor, with the kernel's
/// [initial](crate::LaunchOptions::initial) state. When the actor stops, the key is free again. The
/// kernel grows with its keys, within the [memory budget](crate::RuntimeBuilder::memory_budget).
///
/// It is also a [`Kernel`], with that type's events, buffers, counts and life. None of its actors has
/// an index to be launched at.
///
/// ```
/// # use warpring_core::prelude::*;
/// # #[data] #[derive(Debug, PartialEq)] pub struct Customer { cents: u64 }
/// # #[data] pub struct Spend(u64);
/// # impl Handler<Spend> for Customer {
/// #     type Reply = u64;
/// #     fn handle(&mut self, spend: Spend, _: &mut Context<'_>) -> Result<u64, Fault> {
/// #         self.cents += spend.0;
/// #         Ok(self.cents)
/// #     }
/// # }
/// # actor!(Customer: Spend);
/// # program!(Shop: Customer);
/// # use warpring::{LaunchOptions, Program, Runtime};
/// # warpring::block_on(async {
/// # let runtime = Runtime::builder(Program::cpu_only::<Shop>()).build()?;
/// let customers = runtime.launch_keyed::<Customer, u64>("customers", LaunchOptions::default()).await?;
/// assert_eq!(customers.key(4_000_000_017).ask(Spend(250)).await?, 250);
/// assert_eq!(customers.states().await?, [(4_000_000_017, Customer { cents: 250 })]);
/// # runtime.shutdown().await })?;
/// # Ok::<(), warpring::Error>(())
/// ```
pub struct KeyedKernel<A, K> {
    kernel: Kernel<A>,
    key: PhantomData<fn(K)>,
}

impl<A: Actor, K: Data> KeyedKernel<A, K> {
    /// Fails unless the kernel's keys are `K`s.
    pub(super) fn new(kernel: Kernel<A>) -> Result<Self, Error> {
        let (name, wanted) = (kernel.name(), KeyType::of::<K>());
        Err(Error::Invalid(match &kernel.ports().spec.settings.key {
            Some(key) if *key == wanted => return Ok(Self { kernel, key: PhantomData }),
            Some(key) if key.name == wanted.name => {
                format!("kernel {name:?} has `{}` keys of another layout or version", key.name)
            }
            Some(key) => format!("kernel {name:?} has `{}` keys, not `{}`", key.name, wanted.name),
            None => format!("kernel {name:?} has no keys: find it with `Runtime::kernel`"),
        }))
    }

    /// A handle to whichever actor has this key when a message comes.
    #[inline]
    pub fn key(&self, key: K) -> KeyRef<A, K> {
        KeyRef { recipient: ByKey::recipient(self.ports(), key), kernel: self.kernel.clone() }
    }

    /// What handlers need to [send by key](warpring_core::Context::send_by_key) to this kernel.
    pub fn keyed_address(&self) -> KeyedAddr<A, K> {
        KeyedAddr::of_kernel(self.ports().id)
    }

    /// Like [`Kernel::tell_all`], for each `(key, message)`.
    ///
    /// # Errors
    ///
    /// Stops when the kernel takes no more, and hands back the messages that it took and did not send.
    pub async fn tell_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (K, M)>,
    ) -> Result<(), SendError<Vec<(K, M)>>>
    where
        A: Accepts<M>,
    {
        self.tell_each::<ByKey<K>, _>(Typed::<A, M>::NEW, messages).await
    }

    /// Like [`Kernel::ask_all`], for each `(key, message)`.
    ///
    /// # Errors
    ///
    /// As for that call. It also stops taking messages once a new key finds no room in the memory
    /// budget.
    pub async fn ask_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (K, M)>,
        on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.ask_each::<ByKey<K>, _>(Typed::<A, M>::NEW, messages, on_reply).await
    }

    /// A handle whose asks, and those of its actors, end after `timeout`. The default is 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { kernel: self.kernel.with_timeout(timeout), key: PhantomData }
    }
}

impl<A, K> Deref for KeyedKernel<A, K> {
    type Target = Kernel<A>;

    fn deref(&self) -> &Kernel<A> {
        &self.kernel
    }
}

impl<A, K> Clone for KeyedKernel<A, K> {
    fn clone(&self) -> Self {
        Self { kernel: self.kernel.clone(), key: PhantomData }
    }
}

impl<A: Actor, K> fmt::Debug for KeyedKernel<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedKernel")
            .field("name", &self.name())
            .field("state", &self.state())
            .finish()
    }
}

/// A handle to the actor of one key. It keeps the [`KeyedKernel`] alive.
///
/// Its calls are those of [`ActorRef`](crate::ActorRef), and a message creates the actor if there is
/// none. If the memory budget has no room for that, the message is a dead letter, and an `ask` fails
/// with [`AskError::NoRoom`].
pub struct KeyRef<A, K: Data> {
    kernel: Kernel<A>,
    recipient: Recipient<ByKey<K>>,
}

impl<A: Actor, K: Data> KeyRef<A, K> {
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

    /// Sends a message, and waits for room in the mailbox but not for the handler.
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

    /// Sends a message and waits for its reply, in all for at most the kernel handle's timeout.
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

    /// Stops the key's actor, if it has one, and waits for that. It comes after the host's earlier
    /// messages, and a later one creates a new actor.
    ///
    /// # Errors
    ///
    /// If the kernel takes no more messages, or does not come to this one within the timeout.
    pub async fn stop(&self) -> Result<(), Error> {
        let (ports, mut deadline) = (self.kernel.ports(), Deadline::after(self.kernel.timeout));
        let stop = RawMessage::of_bytes(self.recipient.place, 0, Flag::STOP as u16, &[]);
        let mut key = self.recipient.clone().rest;
        let claim = ports.ask(ByKey::address(&mut key, stop), &mut deadline).await?;
        Ok(ports.collect::<(), ()>(claim, &mut deadline).await?)
    }
}

impl<A, K: Data> Clone for KeyRef<A, K> {
    fn clone(&self) -> Self {
        Self { kernel: self.kernel.clone(), recipient: self.recipient.clone() }
    }
}

impl<A: Actor, K: Data + fmt::Debug> fmt::Debug for KeyRef<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyRef({:?}, {:?})", self.kernel.name(), self.recipient.rest)
    }
}

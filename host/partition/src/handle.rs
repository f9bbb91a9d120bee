//! The typed calls on a keyed kernel that is cut into partitions.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{
    ActorType, canonical_bytes, canonical_key, from_bytes, with_canonical_bytes,
};
use warpring_core::{Accepts, Actor, Data, KeyedAddr};
use warpring_runtime::support::decode;
use warpring_runtime::{AskError, Error, Feed, Migrations};

use super::batch::Run;
use super::exchange::Exchange;
use super::sending::{Addressed, Sender};
use super::untyped::{AnyPartitionedKernel, OpenEvents};

/// A handle to a keyed kernel whose actors are spread over a [`RuntimeGroup`](crate::RuntimeGroup), or over the nodes
/// of a cluster. Its calls are those of a [`KeyedKernel`](warpring_runtime::KeyedKernel).
///
/// The messages of one task reach each actor in the order of sending. No call hands a message back: after a
/// failure, that may yet take effect, and then does so once.
pub struct PartitionedKernel<A, K> {
    untyped: AnyPartitionedKernel,
    types: PhantomData<fn(A, K)>,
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
        let types = (ActorType::of::<A>(), K::LAYOUT);
        let untyped = AnyPartitionedKernel::new(name, types, exchange, migrations, open_events);
        Self { untyped, types: PhantomData }
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        self.untyped.name()
    }

    /// A handle to whichever actor has this key when a message comes.
    pub fn key(&self, key: K) -> PartitionedKey<A, K> {
        PartitionedKey { kernel: self.clone(), key }
    }

    /// What handlers need to [send by key](warpring_core::Context::send_by_key) to this kernel.
    pub fn keyed_address(&self) -> KeyedAddr<A, K> {
        KeyedAddr::of_kernel(self.untyped.number())
    }

    /// A handle whose calls fail once nothing has moved for `timeout`. The default is 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { untyped: self.untyped.with_timeout(timeout), types: PhantomData }
    }

    /// The events that the actors [emit](warpring_core::Context::emit), each actor's in order. An error stands
    /// for some that could not be read, and the feed goes on.
    ///
    /// In a group, several feeds share out the unread events. In a cluster, each feed gives all that are still stored.
    pub fn events(&self) -> Feed<Result<A::Event, Error>> {
        self.untyped.events_as(decode)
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
        self.sender().tell_each(M::LAYOUT.fingerprint, messages.into_iter().map(Typed)).await
    }

    /// Stops the actor of each key that has one, after this task's earlier messages. It waits as
    /// [`tell_all`](Self::tell_all) does.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn stop_all(&self, keys: impl IntoIterator<Item = K>) -> Result<(), Error> {
        self.sender().tell_each(Run::STOP, keys.into_iter().map(|key| Typed((key, ())))).await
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

    fn sender(&self) -> &Sender {
        &self.untyped.sender
    }

    async fn ask_each<M: Data, R: Data>(
        &self,
        kind: u64,
        messages: impl IntoIterator<Item = (K, M)>,
        on_reply: impl FnMut(Result<R, AskError<M>>),
    ) -> Result<(), Error> {
        let (messages, size) = (messages.into_iter().map(Typed), size_of::<(K, M, R)>());
        self.sender().ask_each((kind, size), messages, (R::LAYOUT, from_bytes), on_reply).await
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

/// A key and its message.
struct Typed<K, M>((K, M));

impl<K: Data, M: Data> Addressed for Typed<K, M> {
    #[inline(always)]
    fn bytes(&mut self) -> (&[u8], &[u8]) {
        (canonical_key(&mut self.0.0), canonical_bytes(&mut self.0.1))
    }
}

impl<A, K> Clone for PartitionedKernel<A, K> {
    fn clone(&self) -> Self {
        Self { untyped: self.untyped.clone(), types: PhantomData }
    }
}

impl<A, K> fmt::Debug for PartitionedKernel<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PartitionedKernel").field(&self.untyped.name()).finish()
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
        write!(f, "PartitionedKey({:?}, {:?})", self.kernel.untyped.name(), self.key)
    }
}

//! The calls on a partitioned kernel whose types are known only at run time.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{ActorType, Keys, Layout};
use warpring_runtime::untyped::{BulkError, checked, checked_keys};
use warpring_runtime::{AskError, Error, Feed, Migrations};

use super::batch::Run;
use super::events::EventQueue;
use super::exchange::Exchange;
use super::sending::{Addressed, Sender};

/// Opens a queue of a kernel's events. It also keeps alive whatever carries the batches.
pub(crate) type OpenEvents = dyn Fn() -> Arc<EventQueue> + Send + Sync;

/// A [`PartitionedKernel`](crate::PartitionedKernel) whose values are bytes, as those of an
/// [`AnyKernel`](warpring_runtime::untyped::AnyKernel) are. Each call fails as its typed form does, and also if the tag
/// is unknown, or the bytes are not as many valid messages as keys.
#[derive(Clone)]
pub struct AnyPartitionedKernel {
    pub(crate) sender: Sender,
    shared: Arc<Shared>,
}

struct Shared {
    name: String,
    actor: ActorType,
    key: &'static Layout,
    migrations: Arc<Migrations>,
    open_events: Box<OpenEvents>,
}

impl Addressed for (&[u8], &[u8]) {
    #[inline(always)]
    fn bytes(&mut self) -> (&[u8], &[u8]) {
        *self
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's comment has them")]
impl AnyPartitionedKernel {
    /// As for [`PartitionedKernel::new`](crate::PartitionedKernel::new).
    pub fn new(
        name: &str,
        (actor, key): (ActorType, &'static Layout),
        exchange: Arc<Exchange>,
        migrations: Arc<Migrations>,
        open_events: Box<OpenEvents>,
    ) -> Self {
        let (number, timeout) = (Keys::partitioned_kernel(name), Duration::from_secs(30));
        let shared = Arc::new(Shared { name: name.into(), actor, key, migrations, open_events });
        Self { sender: Sender { number, exchange, timeout }, shared }
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The number that its keyed address holds.
    pub fn number(&self) -> u32 {
        self.sender.number
    }

    /// The type of its actors.
    pub fn actor_type(&self) -> &ActorType {
        &self.shared.actor
    }

    /// The type of its keys.
    pub fn key_type(&self) -> &'static Layout {
        self.shared.key
    }

    /// A handle whose calls fail once nothing has moved for `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { sender: Sender { timeout, ..self.sender.clone() }, shared: Arc::clone(&self.shared) }
    }

    /// The bytes of each event that its actors emit.
    pub fn events(&self) -> Feed<Result<Vec<u8>, Error>> {
        self.events_as(<[u8]>::to_vec)
    }

    pub(crate) fn events_as<E: 'static>(&self, read: fn(&[u8]) -> E) -> Feed<Result<E, Error>> {
        let Shared { actor, migrations, open_events, .. } = &*self.shared;
        open_events().feed(Arc::clone(migrations), actor.event, read)
    }

    /// Sends each message to its key.
    pub async fn tell_all(&self, tag: u16, keys: &[u8], messages: &[u8]) -> Result<(), Error> {
        let ([message, _], count) = (self.types(tag)?, self.count(keys));
        let (keys, messages) =
            (checked_keys(self.key_type(), keys, count)?, checked(message, messages, count)?);
        self.sender.tell_each(message.fingerprint, self.pairs(&keys, &messages, message)).await
    }

    /// Asks each message of its key. A message that fails leaves its place in `replies` as it was.
    pub async fn ask_all(
        &self,
        tag: u16,
        keys: &[u8],
        messages: &[u8],
        replies: &mut [u8],
    ) -> Result<(), BulkError> {
        let types = self.types(tag).map_err(|error| (error, None))?;
        self.ask_each((types[0].fingerprint, types), keys, messages, replies).await
    }

    /// Stops a key's actor, and waits for that.
    pub async fn stop_key(&self, key: &[u8]) -> Result<(), Error> {
        self.ask_key(Run::STOP, key).await
    }

    /// Lets a poisoned actor go on, and waits for that.
    pub async fn clear_poison(&self, key: &[u8]) -> Result<(), Error> {
        self.ask_key(Run::CLEAR, key).await
    }

    async fn ask_key(&self, kind: u64, key: &[u8]) -> Result<(), Error> {
        checked_keys(self.key_type(), key, 1)?;
        let types = [<() as warpring_core::Data>::LAYOUT; 2];
        self.ask_each((kind, types), key, &[], &mut []).await.map_err(|(error, _)| error)
    }

    async fn ask_each(
        &self,
        (kind, [message, reply]): (u64, [&'static Layout; 2]),
        keys: &[u8],
        messages: &[u8],
        replies: &mut [u8],
    ) -> Result<(), BulkError> {
        let (count, whole) = (self.count(keys), |error| (error, None));
        let keys = checked_keys(self.key_type(), keys, count).map_err(whole)?;
        let messages = checked(message, messages, count).map_err(whole)?;
        if count.checked_mul(reply.size) != Some(replies.len()) {
            return Err(whole(Error::Invalid("the replies have the wrong size".into())));
        }
        let read =
            |bytes: &[u8]| Some(checked(reply, bytes.get(..reply.size)?, 1).ok()?.into_owned());
        let (mut number, mut first) = (0, None);
        let on_reply = |result: Result<Vec<u8>, AskError<()>>| {
            match result {
                Ok(bytes) => replies[number * reply.size..][..reply.size].copy_from_slice(&bytes),
                Err(error) => _ = first.get_or_insert_with(|| (error.into(), Some(number))),
            }
            number += 1;
        };
        let size = self.key_type().size + message.size + reply.size + size_of::<Vec<u8>>();
        let pairs = self.pairs(&keys, &messages, message);
        let sent = self.sender.ask_each((kind, size), pairs, (reply, read), on_reply).await;
        first.map_or(sent.map_err(whole), Err)
    }

    fn types(&self, tag: u16) -> Result<[&'static Layout; 2], Error> {
        let types = (self.actor_type().handler)(tag.into());
        types.ok_or_else(|| Error::Invalid("the actor has no such message".into()))
    }

    fn count(&self, keys: &[u8]) -> usize {
        keys.len().checked_div(self.key_type().size).unwrap_or(0)
    }

    fn pairs<'a>(
        &self,
        keys: &'a [u8],
        messages: &'a [u8],
        message: &Layout,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (size, keys) = (message.size, keys.chunks(self.key_type().size.max(1)));
        keys.enumerate().map(move |(at, key)| (key, &messages[at * size..][..size]))
    }
}

impl fmt::Debug for AnyPartitionedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyPartitionedKernel").field(&self.name()).finish()
    }
}

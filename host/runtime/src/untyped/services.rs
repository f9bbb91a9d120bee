//! Timers and topics, for messages that are bytes.

use std::time::Duration;

use warpring_core::raw::{Layout, RawAddr};
use warpring_core::{Timer, Topic};

use super::AnyKernel;
use super::launch::no_such_message;
use super::values::checked;
use crate::model::Error;

/// These calls are for the actor at an index, and fail as those of an [`ActorRef`](crate::ActorRef) do.
impl AnyKernel {
    /// Sends a message after a delay, and then once in each `period`, if there is one.
    pub fn set_timer(
        &self,
        (index, tag): (u32, u16),
        message: &[u8],
        delay: Duration,
        period: Option<Duration>,
    ) -> Result<Timer, Error> {
        let message = checked(self.message_type(tag)?, message, 1)?;
        Ok(self.live().services.set_timer((self.address(index)?, tag), &message, delay, period)?)
    }

    /// Has the actor get the messages of one type that are published to a topic.
    pub fn subscribe(&self, (index, tag): (u32, u16), topic: &str) -> Result<(), Error> {
        let topic = topic_key(topic, self.message_type(tag)?)?;
        self.live().services.subscribe(topic, self.address(index)?, tag)
    }

    /// Ends such a subscription.
    pub fn unsubscribe(&self, (index, tag): (u32, u16), topic: &str) -> Result<(), Error> {
        let topic = topic_key(topic, self.message_type(tag)?)?;
        self.live().services.unsubscribe(topic, self.address(index)?);
        Ok(())
    }

    fn message_type(&self, tag: u16) -> Result<&'static Layout, Error> {
        self.actor_type().message(tag.into()).ok_or_else(no_such_message)
    }

    /// The address of an actor that the kernel was launched with.
    pub(super) fn address(&self, index: u32) -> Result<RawAddr, Error> {
        (index < self.actors())
            .then(|| RawAddr::new(self.number(), index, 0))
            .ok_or(Error::NoSuchActor)
    }
}

/// The key by which the services identify a topic: the hash of its name, and the fingerprint of its message type.
pub(crate) fn topic_key(name: &str, message: &Layout) -> Result<(u64, u64), Error> {
    const MOST: usize = Topic::<()>::MAX_MESSAGE_SIZE;
    if message.size > MOST {
        let (name, size) = (message.name, message.size);
        return Err(Error::Invalid(format!(
            "a topic's message may have at most {MOST} bytes, and `{name}` has {size}"
        )));
    }
    Ok((Topic::<()>::named(name).raw(), message.fingerprint))
}

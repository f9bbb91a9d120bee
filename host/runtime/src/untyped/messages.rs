//! Messages as bytes.

use std::borrow::Cow;
use std::fmt::Debug;
use std::marker::PhantomData;

use warpring_core::Data;
use warpring_core::raw::{Flag, Layout};

use super::AnyKernel;
use super::codec::{Answer, Codec};
use super::launch::no_such_message;
use super::naming::{ByIndex, ByKeyBytes, Naming};
#[cfg(feature = "cuda")]
use super::parcels::{Format, LEAST_MESSAGES, Pipeline};
use super::values::{checked, checked_keys};
use crate::model::{AskError, Error};
use crate::port::{Claim, Ports, RawMessage};
use crate::util::{Deadline, cooperate};

/// Why a bulk call failed, and the position of the first failed message, if a message was the cause.
pub type BulkError = (Error, Option<usize>);

/// How a bulk call of bytes has ended.
pub(super) struct Ending {
    /// The first message that has failed.
    pub first_failure: Option<BulkError>,
    /// Whether the call has taken all messages.
    pub result: Result<(), Error>,
}

impl Ending {
    pub fn into_result(self) -> Result<(), BulkError> {
        self.first_failure.map_or(self.result.map_err(|error| (error, None)), Err)
    }
}

/// The bytes of one message: an array for the common sizes, which is copied as fast as a typed one, and else a slice.
trait Payload<'a>: AsRef<[u8]> + TryFrom<&'a [u8], Error: Debug> + Sized {
    #[inline(always)]
    fn at(messages: &'a [u8], size: usize, position: usize) -> Self {
        messages[position * size..][..size].try_into().expect("it was chosen by its size")
    }
}

impl<'a> Payload<'a> for &'a [u8] {}
impl<const N: usize> Payload<'_> for [u8; N] {}

/// Evaluates `$call` with `$payload` as the type for messages of this size.
macro_rules! by_size {
    ($size:expr, $payload:ident => $call:expr) => {
        match $size {
            4 => {
                type $payload<'a> = [u8; 4];
                $call
            }
            8 => {
                type $payload<'a> = [u8; 8];
                $call
            }
            16 => {
                type $payload<'a> = [u8; 16];
                $call
            }
            _ => {
                type $payload<'a> = &'a [u8];
                $call
            }
        }
    };
}

/// Checked messages of one type. Each reply goes to its place in `replies`.
struct Bytes<'a, P> {
    tag: u16,
    types: [&'static Layout; 2],
    replies: &'a mut [u8],
    payload: PhantomData<fn(P)>,
}

/// Copies a reply from its cell.
#[inline(always)]
fn copy_reply<M>(layout: &Layout, cell: &[u8], reply: &mut [u8]) -> Result<(), AskError<M>> {
    // A handler can forward the `ask` to one that replies with another type.
    if !layout.accepts_any_bytes && layout.validate(&cell[..layout.size]).is_err() {
        return Err(AskError::InvalidReply);
    }
    match reply.first_chunk_mut::<8>().zip(cell.first_chunk()).filter(|_| layout.size == 8) {
        Some((reply, cell)) => *reply = *cell,
        None => reply[..layout.size].copy_from_slice(&cell[..layout.size]),
    }
    Ok(())
}

impl<P: AsRef<[u8]>> Codec for Bytes<'_, P> {
    type Message = P;
    type Reply = ();

    #[inline(always)]
    fn sizes(&self) -> [usize; 2] {
        self.types.map(|layout| layout.size)
    }

    #[inline(always)]
    fn encode<'a>(&self, place: (u32, u32), message: &'a mut P) -> RawMessage<'a> {
        RawMessage::of_bytes(place, 0, self.tag, P::as_ref(message))
    }

    #[inline(always)]
    fn reply(&mut self, ports: &Ports, claim: &Claim, number: usize) -> Option<Answer<Self>> {
        let ([_, layout], cell) = (self.types, ports.reply_bytes(claim)?);
        Some(
            cell.and_then(|cell| {
                copy_reply(layout, cell, &mut self.replies[number * layout.size..])
            }),
        )
    }
}

/// The receivers and the messages of one call, which have been checked.
struct Call<'a> {
    types: [&'static Layout; 2],
    receivers: Cow<'a, [u8]>,
    receiver_size: usize,
    messages: Cow<'a, [u8]>,
}

impl Call<'_> {
    fn count(&self) -> usize {
        self.receivers.len() / self.receiver_size
    }

    #[inline(always)]
    fn by_key<'a, P: Payload<'a>>(&'a self) -> impl Iterator<Item = (&'a [u8], P)> {
        let (size, messages) = (self.types[0].size, &*self.messages);
        let keys = self.receivers.chunks_exact(self.receiver_size).enumerate();
        keys.map(move |(at, key)| (key, P::at(messages, size, at)))
    }

    #[inline(always)]
    fn by_index<'a, P: Payload<'a>>(&'a self) -> impl Iterator<Item = (u32, P)> {
        let (size, messages) = (self.types[0].size, &*self.messages);
        let indices = self.receivers.as_chunks().0.iter().enumerate();
        indices.map(move |(at, &index)| (u32::from_le_bytes(index), P::at(messages, size, at)))
    }

    fn codec<'a, P>(&self, tag: u16, replies: &'a mut [u8]) -> Bytes<'a, P> {
        Bytes { tag, types: self.types, replies, payload: PhantomData }
    }
}

/// A *receiver* is a key, or in a kernel without keys an index as a `u32`. Each call fails as its typed form does, and
/// also if the tag is unknown, or the bytes are not one valid message for each receiver.
impl AnyKernel {
    fn call<'a>(
        &self,
        tag: u16,
        receivers: &'a [u8],
        messages: &'a [u8],
    ) -> Result<Call<'a>, Error> {
        let types = (self.actor_type().handler)(tag.into()).ok_or_else(no_such_message)?;
        let receiver = self.key.unwrap_or(u32::LAYOUT);
        let count = receivers.len() / receiver.size;
        let (receivers, messages) =
            (checked_keys(receiver, receivers, count)?, checked(types[0], messages, count)?);
        Ok(Call { types, receivers, receiver_size: receiver.size, messages })
    }

    /// Sends one message, and waits for room but not for the handler.
    pub async fn tell(&self, tag: u16, receiver: &[u8], message: &[u8]) -> Result<(), Error> {
        self.send(tag, receiver, message, false).await.map(drop)
    }

    /// Sends one message, and waits for its reply.
    pub async fn ask(&self, tag: u16, receiver: &[u8], message: &[u8]) -> Result<Vec<u8>, Error> {
        self.send(tag, receiver, message, true).await
    }

    /// Sends one message, and returns the reply if `is_ask` is set.
    async fn send(
        &self,
        tag: u16,
        receiver: &[u8],
        message: &[u8],
        is_ask: bool,
    ) -> Result<Vec<u8>, Error> {
        let (call, ports) = (self.call(tag, receiver, message)?, self.ports());
        if call.receivers.len() != call.receiver_size {
            return Err(Error::Invalid("`tell` and `ask` take exactly one receiver".into()));
        }
        let (mut key, message, [_, reply]) = (&*call.receivers, &*call.messages, call.types);
        let raw = |place| RawMessage::of_bytes(place, 0, tag, message);
        let raw = if self.key.is_some() {
            let place = ByKeyBytes::find(ports, key).or(Err(Error::NoSuchActor))?.place;
            ByKeyBytes::address(&mut key, raw(place))
        } else {
            let to = call
                .by_index::<&[u8]>()
                .next()
                .and_then(|(index, _)| ByIndex::find(ports, index).ok());
            raw(to.ok_or(Error::NoSuchActor)?.place)
        };
        cooperate(1).await;
        if !is_ask {
            return Ok(ports.tell(raw).await.map(|()| Vec::new())?);
        }
        let mut deadline = Deadline::after(self.timeout);
        let read = |claim: &Claim| {
            Some(ports.reply_bytes::<()>(claim)?.and_then(|cell| {
                let mut bytes = vec![0; reply.size];
                copy_reply(reply, cell, &mut bytes).map(|()| bytes)
            }))
        };
        Ok(ports.collect_with(ports.ask(raw, &mut deadline).await?, &mut deadline, read).await?)
    }

    /// Stops a key's actor: see [`KeyRef::stop`](crate::KeyRef::stop).
    pub async fn stop_key(&self, key: &[u8]) -> Result<(), Error> {
        self.ask_key(Flag::STOP, key).await
    }

    /// Lets a poisoned actor go on: see [`KeyRef::clear_poison`](crate::KeyRef::clear_poison).
    pub async fn clear_poison(&self, key: &[u8]) -> Result<(), Error> {
        self.ask_key(Flag::CLEAR, key).await
    }

    /// Sends a key one of the runtime's own messages, and waits until it has taken effect.
    async fn ask_key(&self, tag: u32, key: &[u8]) -> Result<(), Error> {
        let no_keys = || Error::Invalid(format!("kernel {:?} has no keys", self.name()));
        let (key, ports) = (checked_keys(self.key.ok_or_else(no_keys)?, key, 1)?, self.ports());
        let place = ByKeyBytes::find(ports, &key).or(Err(Error::NoSuchActor))?.place;
        let (mut key, mut deadline) = (&*key, Deadline::after(self.timeout));
        let message =
            ByKeyBytes::address(&mut key, RawMessage::of_bytes(place, 0, tag as u16, &[]));
        let claim = ports.ask(message, &mut deadline).await?;
        Ok(ports.collect::<(), ()>(claim, &mut deadline).await?)
    }

    /// Sends each message to its receiver, and waits for room but not for the handlers.
    pub async fn tell_all(&self, tag: u16, receivers: &[u8], messages: &[u8]) -> Result<(), Error> {
        let call = self.call(tag, receivers, messages)?;
        #[cfg(feature = "cuda")]
        if let Some((pipeline, count)) = self.pipeline_for(tag, &call, false).await {
            let sent = pipeline.send_bytes(count, [&call.receivers, &call.messages], &mut []);
            return Box::pin(sent).await.result;
        }
        by_size!(call.types[0].size, P => {
            let (codec, all) = (call.codec::<P<'_>>(tag, &mut []), usize::MAX);
            match self.key {
                Some(_) => self.tell_each::<ByKeyBytes<'_>, _>(codec, &mut call.by_key(), all).await?,
                None => self.tell_each::<ByIndex, _>(codec, &mut call.by_index(), all).await?,
            }
        });
        Ok(())
    }

    /// Sends each message to its receiver as an `ask`. A message that fails leaves its place in `replies` as it was.
    pub async fn ask_all(
        &self,
        tag: u16,
        receivers: &[u8],
        messages: &[u8],
        replies: &mut [u8],
    ) -> Result<(), BulkError> {
        self.ask_bytes(tag, receivers, messages, replies).await.into_result()
    }

    pub(super) async fn ask_bytes(
        &self,
        tag: u16,
        receivers: &[u8],
        messages: &[u8],
        replies: &mut [u8],
    ) -> Ending {
        let has_room =
            |call: &Call<'_>| call.count().checked_mul(call.types[1].size) == Some(replies.len());
        let call = match self.call(tag, receivers, messages) {
            Ok(call) if has_room(&call) => call,
            call => {
                let result =
                    call.and(Err(Error::Invalid("the replies have the wrong size".into())));
                return Ending { first_failure: None, result };
            }
        };
        #[cfg(feature = "cuda")]
        if let Some((pipeline, count)) = self.pipeline_for(tag, &call, true).await {
            return Box::pin(pipeline.send_bytes(
                count,
                [&call.receivers, &call.messages],
                replies,
            ))
            .await;
        }
        let (mut number, mut first) = (0, None);
        let sent = by_size!(call.types[0].size, P => {
            let (codec, all) = (call.codec::<P<'_>>(tag, replies), usize::MAX);
            let on_reply = &mut |result: Result<(), AskError<_>>| {
                if let Err(error) = result {
                    first.get_or_insert_with(|| (error.into(), Some(number)));
                }
                number += 1;
            };
            match self.key {
                Some(_) => self.ask_each::<ByKeyBytes<'_>, _>(codec, &mut call.by_key(), all, on_reply).await,
                None => self.ask_each::<ByIndex, _>(codec, &mut call.by_index(), all, on_reply).await,
            }
        });
        Ending { first_failure: first, result: sent.map(drop) }
    }

    /// The pipeline that sends a call in parcels, and the call's number of messages. `None` if it is to go through the
    /// stream.
    #[cfg(feature = "cuda")]
    async fn pipeline_for(
        &self,
        tag: u16,
        call: &Call<'_>,
        is_ask: bool,
    ) -> Option<(Pipeline, usize)> {
        if !self.takes_parcels(call.types[0].size) || call.count() < LEAST_MESSAGES {
            return None;
        }
        let (items, [message, reply]) = (self.items(), call.types);
        let format = Format {
            tag,
            items,
            receiver_size: call.receiver_size,
            message,
            reply: is_ask.then_some(reply),
        };
        Some((Box::pin(self.pipeline(format, call.count(), None)).await.ok()?, call.count()))
    }
}

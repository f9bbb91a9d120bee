//! The three ways in which the host names an actor, and single messages to one that is named so.

use std::marker::PhantomData;

use warpring_core::raw::{Express, Keys, RawAddr, canonical_bytes, with_canonical_bytes};
use warpring_core::{Accepts, Actor, Addr, Data};

use super::Kernel;
use crate::model::{AskError, SendError};
use crate::port::{Ports, RawMessage};
use crate::util::{Deadline, cooperate, decode, try_spend};

/// A way to name an actor.
pub(super) trait Naming: Sized {
    type Name;
    /// What a message needs of the name, beside the actor's place.
    type Rest;

    /// Hands the name back if the kernel can have no such actor.
    fn find(ports: &Ports, name: Self::Name) -> Result<Recipient<Self>, Self::Name>;

    /// The inverse of [`find`](Self::find).
    fn name(ports: &Ports, recipient: Recipient<Self>) -> Self::Name;

    /// Completes a message that has its place.
    fn address<'a>(rest: &'a mut Self::Rest, message: RawMessage<'a>) -> RawMessage<'a>;
}

pub(super) struct Recipient<N: Naming> {
    /// The actor's worker, and its position in that worker's shard.
    pub place: (u32, u32),
    pub rest: N::Rest,
}

impl<N: Naming<Rest: Data>> Clone for Recipient<N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { place: self.place, rest: with_canonical_bytes(&self.rest, decode) }
    }
}

impl<N: Naming> Recipient<N> {
    #[inline(always)]
    pub fn message<'a, A: Accepts<M>, M: Data>(&'a mut self, message: &'a mut M) -> RawMessage<'a> {
        N::address(&mut self.rest, RawMessage::new::<A, M>(self.place, 0, message))
    }
}

/// By the index that an actor was launched at.
pub(super) struct ByIndex;

impl Naming for ByIndex {
    type Name = u32;
    type Rest = ();

    #[inline(always)]
    fn find(ports: &Ports, index: u32) -> Result<Recipient<Self>, u32> {
        (index < ports.spec.actors)
            .then(|| Recipient { place: ports.locate(index), rest: () })
            .ok_or(index)
    }

    fn name(ports: &Ports, Recipient { place, .. }: Recipient<Self>) -> u32 {
        ports.index(place.0, place.1)
    }

    #[inline(always)]
    fn address<'a>((): &'a mut (), message: RawMessage<'a>) -> RawMessage<'a> {
        message
    }
}

pub(super) struct ByAddress<A>(PhantomData<fn() -> A>);

impl<A> Naming for ByAddress<A> {
    type Name = Addr<A>;
    /// The generation.
    type Rest = u32;

    #[inline(always)]
    fn find(ports: &Ports, name: Addr<A>) -> Result<Recipient<Self>, Addr<A>> {
        let (address, route) = (name.raw(), ports.spec.plan.route());
        // A forged address must not make the worker take the message for one by key.
        let is_here = address.kernel == ports.id
            && address.index < route.slots
            && route.keys.offset(address.generation).is_none();
        is_here
            .then(|| Recipient { place: ports.locate(address.index), rest: address.generation })
            .ok_or(name)
    }

    fn name(ports: &Ports, Recipient { place, rest }: Recipient<Self>) -> Addr<A> {
        Addr::from_raw(RawAddr::new(ports.id, ports.index(place.0, place.1), rest))
    }

    #[inline(always)]
    fn address<'a>(&mut generation: &'a mut u32, message: RawMessage<'a>) -> RawMessage<'a> {
        RawMessage { generation, ..message }
    }
}

/// Only for a kernel whose keys are `K`s.
pub(super) struct ByKey<K>(PhantomData<fn() -> K>);

impl<K: Data> ByKey<K> {
    #[inline(always)]
    pub fn recipient(ports: &Ports, mut key: K) -> Recipient<Self> {
        Recipient {
            place: ports.locate(ports.spec.plan.route().keys.hash(canonical_bytes(&mut key))),
            rest: key,
        }
    }
}

impl<K: Data> Naming for ByKey<K> {
    type Name = K;
    type Rest = K;

    #[inline(always)]
    fn find(ports: &Ports, key: K) -> Result<Recipient<Self>, K> {
        Ok(Self::recipient(ports, key))
    }

    fn name(_: &Ports, recipient: Recipient<Self>) -> K {
        recipient.rest
    }

    #[inline(always)]
    fn address<'a>(key: &'a mut K, message: RawMessage<'a>) -> RawMessage<'a> {
        with_key(message, canonical_bytes(key))
    }
}

/// Only for a kernel whose keys these are the canonical bytes of.
pub(super) struct ByKeyBytes<'a>(PhantomData<&'a ()>);

impl<'k> Naming for ByKeyBytes<'k> {
    type Name = &'k [u8];
    type Rest = &'k [u8];

    #[inline(always)]
    fn find(ports: &Ports, key: &'k [u8]) -> Result<Recipient<Self>, &'k [u8]> {
        Ok(Recipient { place: ports.locate(ports.spec.plan.route().keys.hash(key)), rest: key })
    }

    fn name(_: &Ports, recipient: Recipient<Self>) -> &'k [u8] {
        recipient.rest
    }

    #[inline(always)]
    fn address<'a>(key: &'a mut &'k [u8], message: RawMessage<'a>) -> RawMessage<'a> {
        with_key(message, key)
    }
}

#[inline(always)]
fn with_key<'a>(message: RawMessage<'a>, key: &'a [u8]) -> RawMessage<'a> {
    let [bytes, _] = message.parts;
    let fits = bytes.len().next_multiple_of(8) + key.len() <= Express::MAX_SIZE;
    RawMessage {
        generation: Keys::generation(bytes.len()),
        parts: [bytes, key],
        is_small: message.is_small && fits,
        ..message
    }
}

impl<A: Actor> Kernel<A> {
    #[inline(always)]
    pub(super) fn try_tell_to<M: Data>(
        &self,
        to: &Recipient<impl Naming<Rest: Data>>,
        mut message: M,
    ) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        self.ports()
            .try_tell(to.clone().message::<A, M>(&mut message))
            .map_err(|refusal| refusal.of(message))
    }

    /// Sends a `tell` unless it would have to yield or look for room. That spares the usual send the
    /// future of [`tell_to`](Self::tell_to), whose state goes through memory.
    #[inline(always)]
    pub(super) fn tell_at_once<M: Data>(
        &self,
        to: &Recipient<impl Naming<Rest: Data>>,
        message: &mut M,
    ) -> bool
    where
        A: Accepts<M>,
    {
        try_spend(
            1,
            #[inline(always)]
            || self.ports().tell_on_credit(to.clone().message::<A, M>(message)),
        )
    }

    #[inline(always)]
    pub(super) async fn tell_to<M: Data>(
        &self,
        to: &Recipient<impl Naming<Rest: Data>>,
        message: M,
    ) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        cooperate(1).await;
        let mut message = match self.try_tell_to(to, message) {
            Err(SendError::Full(message)) => message,
            result => return result,
        };
        let sent = self.ports().tell(to.clone().message::<A, M>(&mut message)).await;
        sent.map_err(|refusal| refusal.of(message))
    }

    /// It waits for room only if `WAITS`.
    #[inline(always)]
    pub(super) async fn ask_of<M: Data, const WAITS: bool>(
        &self,
        mut to: Recipient<impl Naming>,
        mut message: M,
    ) -> Result<A::Reply, AskError<M>>
    where
        A: Accepts<M>,
    {
        let (ports, mut deadline) = (self.ports(), Deadline::after(self.timeout));
        let claim = match WAITS {
            true => ports.ask(to.message::<A, M>(&mut message), &mut deadline).await,
            false => ports.try_ask(to.message::<A, M>(&mut message)),
        };
        let reply = match claim {
            Ok(claim) => ports.collect(claim, &mut deadline).await,
            Err(refusal) => Err(AskError::Refused(refusal.of(message))),
        };
        // Afterwards, so that the message is sent by the first poll.
        cooperate(1).await;
        reply
    }
}

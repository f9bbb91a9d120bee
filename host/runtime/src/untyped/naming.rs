//! The ways in which the host names an actor: by index, by address and by key.

use std::marker::PhantomData;

use warpring_core::raw::{Keys, RawAddr, canonical_bytes, canonical_key, with_canonical_bytes};
use warpring_core::{Accepts, Addr, Data};

use crate::port::{Ports, RawMessage};
use crate::util::decode;

/// A way to name an actor.
pub(crate) trait Naming: Sized {
    type Name;
    /// The part of the name that a message carries beside the actor's place: a generation, a key or nothing.
    type Rest;

    /// Finds the actor's place in the kernel. Hands the name back if the kernel can have no such actor.
    fn find(ports: &Ports, name: Self::Name) -> Result<Recipient<Self>, Self::Name>;

    /// The inverse of [`find`](Self::find).
    fn name(ports: &Ports, recipient: Recipient<Self>) -> Self::Name;

    /// Adds `rest` to a message whose worker and position are already set.
    fn address<'a>(rest: &'a mut Self::Rest, message: RawMessage<'a>) -> RawMessage<'a>;
}

/// An actor that has been found in its kernel.
pub(crate) struct Recipient<N: Naming> {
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
pub(crate) struct ByIndex;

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

/// Names one `A` actor by its address. See [`ActorRef`](crate::ActorRef).
#[derive(Debug)]
pub struct ByAddress<A>(PhantomData<fn() -> A>);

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

/// Names whichever actor has a key of type `K`. See [`KeyRef`](crate::KeyRef).
#[derive(Debug)]
pub struct ByKey<K>(PhantomData<fn() -> K>);

impl<K: Data> ByKey<K> {
    #[inline(always)]
    pub(crate) fn recipient(ports: &Ports, mut key: K) -> Recipient<Self> {
        Recipient {
            place: ports.locate(ports.spec.plan.route().keys.hash(canonical_key(&mut key))),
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

/// By the canonical bytes of a key, which is of the kernel's key type.
pub(crate) struct ByKeyBytes<'a>(PhantomData<&'a ()>);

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
    RawMessage { generation: Keys::generation(bytes.len()), parts: [bytes, key], ..message }
}

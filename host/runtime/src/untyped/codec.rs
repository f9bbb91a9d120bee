//! Encodes a bulk call's messages as bytes, and decodes its replies.

use std::marker::PhantomData;

use warpring_core::{Accepts, Data};

use crate::model::AskError;
use crate::port::{Claim, Ports, RawMessage};

/// One message type of the kernel's actors, whether it is known at compile time or only at run time.
pub(crate) trait Codec {
    type Message;
    type Reply;

    /// The size of a message, and of its reply.
    fn sizes(&self) -> [usize; 2];

    fn encode<'a>(&self, place: (u32, u32), message: &'a mut Self::Message) -> RawMessage<'a>;

    /// The reply to the call's message with this number, once it is there.
    fn reply(&mut self, ports: &Ports, claim: &Claim, number: usize) -> Option<Answer<Self>>;
}

pub(crate) type Answer<C> = Result<<C as Codec>::Reply, AskError<<C as Codec>::Message>>;

pub(crate) struct Typed<A, M>(PhantomData<fn(A, M)>);

impl<A, M> Typed<A, M> {
    pub const NEW: Self = Self(PhantomData);
}

impl<A: Accepts<M>, M: Data> Codec for Typed<A, M> {
    type Message = M;
    type Reply = A::Reply;

    #[inline(always)]
    fn sizes(&self) -> [usize; 2] {
        [size_of::<M>(), size_of::<A::Reply>()]
    }

    #[inline(always)]
    fn encode<'a>(&self, place: (u32, u32), message: &'a mut M) -> RawMessage<'a> {
        RawMessage::new::<A, M>(place, 0, message)
    }

    #[inline(always)]
    fn reply(&mut self, ports: &Ports, claim: &Claim, _: usize) -> Option<Answer<Self>> {
        ports.reply(claim)
    }
}

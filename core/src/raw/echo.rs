//! The actor that every program has: it returns each envelope unchanged.

use super::dispatch::sealed::Sealed;
use super::{Layout, Messages, Program};
use crate::{Actor, Context, Data, Fault, MessageHeader, data};

/// The built-in actor that returns each envelope.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Echo;

impl Actor for Echo {
    type Event = ();
    type Messages = Envelopes;
}

/// The program that has no other actor.
#[derive(Clone, Copy, Debug)]
pub enum EchoOnly {}

impl Program for EchoOnly {
    const NAME: &'static str = "EchoOnly";
    type Actors = (Echo, ());
}

/// The one message of varying length: a header, and as many bytes as that says.
#[derive(Debug)]
pub enum Envelopes {}

// A reply is longer than the header that `get` names for it, so it must never pass for one that fits a reply line.
const _: () = assert!(size_of::<MessageHeader>() > super::Direct::MAX_REPLY);

impl Sealed for Envelopes {}

impl Messages<Echo> for Envelopes {
    const LAYOUT: &'static Layout = MessageHeader::LAYOUT;
    const MESSAGE_SIZE: usize = size_of::<MessageHeader>() + MessageHeader::MAX_PAYLOAD_SIZE;
    const REPLY_SIZE: usize = Self::MESSAGE_SIZE;
    const SENDS: u32 = 0;
    const TEAM: bool = false;

    fn get(tag: u32) -> Option<[&'static Layout; 2]> {
        (tag == 0).then_some([MessageHeader::LAYOUT; 2])
    }

    #[inline]
    unsafe fn handle(
        _: u32,
        _: &mut Echo,
        message: *const u8,
        reply: *mut u8,
        _: &mut Context<'_>,
    ) -> Result<(), Fault> {
        // SAFETY: the message is aligned to 8, and is at least a header long.
        let header = unsafe { &*message.cast::<MessageHeader>() };
        if !header.validate() {
            return Err(Fault::new(0));
        }
        if !reply.is_null() {
            let words = (size_of::<MessageHeader>() + header.payload_size as usize).div_ceil(8);
            // SAFETY: a valid header keeps the length within `MESSAGE_SIZE`, a multiple of 8.
            unsafe { core::ptr::copy_nonoverlapping(message.cast::<u64>(), reply.cast(), words) };
        }
        Ok(())
    }
}

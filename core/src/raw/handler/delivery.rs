//! One message on its way to its handler.

use crate::raw::mem::{Message, Recording};
use crate::raw::{Entry, Frame, Kind, RawAddr, Stamp, Verdict, Worker};

/// A message, and what its lane needs to handle it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery<'a> {
    pub worker: Worker<'a>,
    pub message: Message<'a>,
    /// The message's frame, with its actor's position in place of a key's hash.
    pub frame: Frame,
    /// The handler's timestamp.
    pub now: Stamp,
    /// The number of the lane's first entry in the outbox.
    pub first_entry: u32,
    /// Where the Checked tier records the handler's call, so that the host can replay it.
    pub recording: Option<Recording>,
}

impl<'a> Delivery<'a> {
    /// The address of the message's actor.
    #[inline(always)]
    pub fn address(&self) -> RawAddr {
        let (shard, frame) = (self.worker.shard(), self.frame);
        RawAddr::new(shard.route.kernel, shard.index(frame.actor), frame.generation)
    }

    /// A report about this message, without its payload.
    #[inline(always)]
    pub fn report(&self, kind: Kind, length: u32, verdict: Verdict) -> Entry {
        Entry {
            length: length.min(self.worker.map.payload_size()),
            home: self.message.home().unwrap_or_default(),
            details: [verdict.0, 0],
            ..Entry::new(kind, self.address(), self.now, self.frame.flag)
        }
    }
}

//! What a handler knows beside its state and its message.

use core::marker::PhantomData;

use crate::HlcTimestamp;
use crate::raw::Stamp;

/// A handler's view of the runtime, for one message.
#[derive(Debug)]
pub struct Context<'a> {
    pub(crate) index: u32,
    pub(crate) node: u64,
    pub(crate) now: Stamp,
    pub(crate) sent: Stamp,
    pub(crate) worker: PhantomData<&'a mut ()>,
}

impl Context<'_> {
    /// A context with no runtime behind it, to call a handler in a unit test.
    pub fn detached() -> Self {
        Self {
            index: 0,
            node: 0,
            now: Stamp::ZERO.after(1),
            sent: Stamp::ZERO,
            worker: PhantomData,
        }
    }

    /// This actor's index in its kernel.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// This handler's timestamp: later than [`sent`](Self::sent), and than that of every message
    /// that this actor handled before.
    pub fn now(&self) -> HlcTimestamp {
        self.now.unpack(self.node)
    }

    /// The message's timestamp. Its `node_id` is 0, since a message does not carry its sender.
    pub fn sent(&self) -> HlcTimestamp {
        self.sent.unpack(0)
    }
}

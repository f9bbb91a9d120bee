//! The stream through which the host sends to a kernel on the GPU.
//!
//! It is a ring of 16-byte units in the host's memory, cut into blocks of 32. A *run* of messages
//! that share a type and a timestamp has one unit as its header, and then one unit for each message.
//! Every block begins with a header, so gateways can take blocks in any order. A message's unit names
//! its slot in the mailbox, so its worker still handles messages in the order of sending.
//!
//! A `tell` of at most 8 bytes, with no key, lies in its unit. Any other message lies in an array of payloads.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{ReplyTicket, Route};
use crate::data;
use crate::raw::Stamp;

/// A header or a message.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct Unit {
    /// The highest bit marks a header.
    control: u32,
    /// A header's generation, or a message's actor index.
    pub(crate) actor: u32,
    /// In a header, the timestamp. In a message, either its bytes, or its reply ticket and its place in the array of
    /// payloads.
    pub(crate) data: u64,
}

assert_layout!(Unit: 16, align 16);

/// What the messages of a run have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub tag: u16,
    pub generation: u32,
    pub stamp: Stamp,
    /// How many words each message has in the array of payloads. It is 0 only for a `tell` of at most 8 bytes, which is
    /// in its unit.
    pub words: u32,
}

impl Unit {
    /// How many units a block has.
    pub const BLOCK: u32 = 32;
    /// The most slots that a mailbox behind a stream may have: a unit has 31 bits for slot and lap.
    pub const MAX_RING: u32 = 1 << 30;
    const HEADER: u32 = 1 << 31;

    #[inline(always)]
    pub const fn header(run: Run) -> Self {
        let control = Self::HEADER | run.words << 16 | run.tag as u32;
        Self { control, actor: run.generation, data: run.stamp.0 }
    }

    /// Message `number` of its worker's mailbox, whose bytes are `data`.
    #[inline(always)]
    pub const fn inline(index: u32, number: u32, data: u64) -> Self {
        Self { control: number & !Self::HEADER, actor: index, data }
    }

    /// Message `number` of its worker's mailbox, whose bytes are at `place` in the array of payloads.
    #[inline(always)]
    pub const fn indirect(index: u32, number: u32, ticket: ReplyTicket, place: u32) -> Self {
        Self::inline(index, number, (ticket.0 as u64) << 32 | place as u64)
    }

    #[inline(always)]
    pub(crate) const fn is_header(self) -> bool {
        self.control & Self::HEADER != 0
    }

    #[inline(always)]
    pub(crate) const fn run(self) -> Run {
        Run {
            tag: self.control as u16,
            generation: self.actor,
            stamp: Stamp(self.data),
            words: self.control >> 16 & 0x3FFF,
        }
    }

    #[inline(always)]
    pub(crate) const fn number(self) -> u32 {
        self.control
    }

    /// The reply ticket and the place of an indirect message.
    #[inline(always)]
    pub(crate) const fn indirection(self) -> (ReplyTicket, u32) {
        (ReplyTicket((self.data >> 32) as u32), self.data as u32)
    }
}

/// What one gateway needs to serve a kernel's stream. It takes every `count`th block, from block
/// `number` on.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct GatewayMap {
    pub(crate) route: Route,
    /// The address of the stream's atomic words in host memory: `HEAD`, `SIGNALS` and `PROGRESS`.
    pub(crate) words: u64,
    pub(crate) units: u64,
    pub(crate) payloads: u64,
    pub(crate) state: u64,
    /// The first worker's command in the shared region, and the distance to the next worker's.
    pub(crate) commands: u64,
    pub(crate) shared_part: u64,
    /// The offsets of the mailbox and of the command's copy in a shard.
    pub(crate) mailbox: u64,
    pub(crate) command: u64,
    pub(crate) mailbox_mask: u32,
    pub(crate) mailbox_slot_size: u32,
    /// One less than the number of units, a power of two.
    pub(crate) unit_mask: u32,
    pub payload_count: u32,
    pub(crate) number: u32,
    pub count: u32,
    /// Two atomic words in device memory, in which the stream's first gateway relays `HEAD` and `SIGNALS` to the
    /// others.
    pub(crate) relay: u64,
}

impl GatewayMap {
    /// The most gateways that one stream has.
    pub const MAX_COUNT: u32 = 32;
    /// Host: how many units it has written.
    pub(crate) const HEAD: u32 = 0;
    /// Host: grows after each change to a worker's command.
    pub(crate) const SIGNALS: u32 = 1;
    /// Each gateway: how many of its own units it is done with.
    pub(crate) const PROGRESS: u32 = 16;
    pub(crate) const WORDS: u32 = Self::PROGRESS + Self::MAX_COUNT;

    /// Whether this is the one gateway of its stream that polls the host's memory.
    #[inline(always)]
    pub(crate) const fn is_poller(&self) -> bool {
        self.number == 0
    }

    /// How many units the ring has.
    pub const fn units(&self) -> u64 {
        self.unit_mask as u64 + 1
    }

    /// The position in the stream of the next unit of gateway `number`, once it has done `progress` of its own units.
    #[inline(always)]
    pub(crate) const fn position(&self, number: u32, progress: u64) -> u64 {
        let block = Unit::BLOCK as u64;
        (progress / block * self.count as u64 + number as u64) * block + progress % block
    }
}

/// What a gateway remembers of one stream.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct GatewayState {
    /// How many of its own units it has done, and how many it has told the host of.
    pub(crate) progress: u64,
    pub(crate) shown: u64,
    /// The latest value of `GatewayMap::HEAD` that the gateway has acquired.
    pub(crate) head: u64,
    /// The value of `GatewayMap::SIGNALS` when the gateway last passed commands on to the workers.
    pub(crate) signals: u64,
}

//! The express line: a short cut for one small `ask`, past the stream and the gateways.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Frame, Verdict};
use crate::data;
use crate::raw::Stamp;

/// The format of a worker's two express lines, one for the `ask` and one for its reply.
///
/// A line is 16 words in the host's memory. Each word has four bytes of data below a sequence number
/// made from the message's number in the mailbox. So every word is its own flag, and neither side
/// needs a fence. The `ask` also goes through the stream, and the worker handles whichever it sees
/// first, so order, accounts and checkpoints do not depend on the line.
#[derive(Debug)]
pub enum Express {}

impl Express {
    /// The size limit of a message and of its reply.
    pub const MAX_SIZE: usize = 32;
    pub(crate) const WORDS: u32 = 16;
    /// The bytes in which an executor assembles a line's data, for the `ask` and then for the reply.
    pub const SCRATCH: usize = size_of::<Ask>() + size_of::<Answer>();

    /// A word of the line for message `number`. No such word is zero.
    #[inline(always)]
    pub(crate) const fn word(number: u32, data: u32) -> u64 {
        ((number | 1 << 31) as u64) << 32 | data as u64
    }

    #[inline(always)]
    pub(crate) const fn is_for(word: u64, number: u32) -> bool {
        (word >> 32) as u32 == number | 1 << 31
    }
}

/// The data of the line from the host. It begins as a slot does.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Ask {
    pub frame: Frame,
    pub message: [u8; Express::MAX_SIZE],
    pub reserved: u64,
}

/// The data of the line to the host.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Answer {
    pub verdict: Verdict,
    pub stamp: Stamp,
    /// The worker's count of messages with this outcome, this one included.
    pub count: u64,
    pub reserved: u64,
    pub reply: [u8; Express::MAX_SIZE],
}

assert_layout!(Ask: 64, align 8);
assert_layout!(Answer: 64, align 8, reply @ 32);

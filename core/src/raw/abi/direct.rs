//! How a small `ask` reaches its worker directly on the GPU, bypassing the stream and with no fence.
//!
//! | part | memory | writer | reader | how many |
//! | --- | --- | --- | --- | --- |
//! | *ask line* | the host's | the caller | one gateway | up to 8 for the runtime |
//! | *door* | the device's | that gateway | the worker | a ring of 8 for each worker |
//! | *reply line* | the host's | the worker | the caller | 8 for each kernel |
//!
//! All three hold a *record* of up to 32 values of 8 bytes. Each half of a value lies in an atomic word of its own,
//! below a tag that changes with every record. So every word is its own flag, and a reader that finds the expected
//! tag in all of them has the whole record.
//!
//! The worker moves the `ask` from its door into the mailbox slot that the host has numbered for it. So it keeps its
//! place among the messages that come through the stream.
//!
//! An `ask` that finds no free line of either kind takes the stream. A frozen worker leaves its doors alone, so a checkpoint
//! reads them too.

use super::Frame;

/// The format of the records of a direct `ask` and its reply.
#[derive(Debug)]
pub enum Direct {}

impl Direct {
    /// The most ask lines of a runtime, and the number of a kernel's reply lines and of a worker's doors.
    ///
    /// Each direct `ask` holds a reply line until it is answered, and a worker takes its doors in order. So an `ask`
    /// that gets a reply line also finds its worker's next door free.
    pub const COUNT: u32 = 8;
    /// The most values in a record.
    pub(crate) const VALUES: u32 = 32;
    /// The bytes of a line or a door: the words with the lower halves, and then those with the upper ones.
    pub(crate) const SIZE: u32 = 2 * 8 * Self::VALUES;
    /// The bytes of an ask line and of the count that follows it, in which its gateway shows how many records it has
    /// passed on.
    pub const ASK_LINE_SIZE: u32 = Self::SIZE + super::LINE as u32;

    /// The position of the first value in an `ask`'s record. It has the door's address, and in its highest byte the
    /// record's length.
    pub(crate) const DESTINATION: u32 = 0;
    /// The second value. Its lower half is the tag that the door's words get, and its upper half is the message's
    /// number in the mailbox.
    pub(crate) const NUMBERS: u32 = 1;
    /// From here on come the bytes of the mailbox slot.
    pub(crate) const SLOT: u32 = 2;
    pub(crate) const FLAG: u32 = Self::SLOT + core::mem::offset_of!(Frame, flag) as u32 / 8;
    pub(crate) const MESSAGE: u32 = Self::SLOT + size_of::<Frame>() as u32 / 8;

    /// The position of the reply in its record. Before it come its verdict, its timestamp, and the worker's count of
    /// messages with that outcome.
    pub(crate) const REPLY: u32 = 3;

    /// The size limit of a message and its key together, each rounded up to 8.
    pub const MAX_MESSAGE: usize = 8 * (Self::VALUES - Self::MESSAGE) as usize;
    /// The size limit of a reply.
    pub const MAX_REPLY: usize = 120;

    /// The bytes of a worker's doors and of the *drafts* that follow them. There is one draft for each reply line, in
    /// which a reply is put together before it is copied to the host.
    pub(crate) const DOORS_SIZE: u32 = Self::COUNT * (Self::SIZE + Self::DRAFT_SIZE);
    pub(crate) const DRAFT_SIZE: u32 = 8 * Self::REPLY + Self::MAX_REPLY as u32;

    /// How many values an `ask`'s record has, in a kernel whose slots have `message_size` bytes for a message. All its
    /// asks have this length, so each record overwrites all of the one before it.
    pub(crate) fn ask_length(message_size: usize) -> u32 {
        Self::MESSAGE + message_size.min(Self::MAX_MESSAGE).div_ceil(8) as u32
    }

    /// Like `ask_length`, for a kernel's replies, of which the largest has this size.
    pub(crate) fn reply_length(reply_size: usize) -> u32 {
        Self::REPLY + reply_size.min(Self::MAX_REPLY).div_ceil(8) as u32
    }

    /// The tag of a record that has `count` others before it. No tag is zero.
    #[inline(always)]
    pub(crate) const fn tag(count: u32) -> u32 {
        count | 1 << 31
    }

    /// The two words of a value.
    #[inline(always)]
    pub(crate) const fn split(value: u64, tag: u32) -> [u64; 2] {
        [(tag as u64) << 32 | value & 0xFFFF_FFFF, (tag as u64) << 32 | value >> 32]
    }

    /// The value in two words, and whether both have this tag.
    #[inline(always)]
    pub(crate) const fn join([low, high]: [u64; 2], tag: u32) -> (u64, bool) {
        (high << 32 | low & 0xFFFF_FFFF, ((low >> 32) as u32 == tag) & ((high >> 32) as u32 == tag))
    }
}

/// One use of one of a kernel's reply lines: the line's number, above a bit that flips with each reply on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineTicket(pub(crate) u32);

impl LineTicket {
    /// The first ticket of a line whose words are zeros.
    pub const fn first(line: u32) -> Self {
        Self((line % Direct::COUNT) << 1)
    }

    /// The ticket that follows this one on the same line, once its reply has come there.
    pub const fn next(self) -> Self {
        Self(self.0 ^ 1)
    }

    #[inline(always)]
    pub(crate) const fn line(self) -> u32 {
        (self.0 >> 1) % Direct::COUNT
    }

    #[inline(always)]
    pub(crate) const fn tag(self) -> u32 {
        Direct::tag(self.0)
    }
}

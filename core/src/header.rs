//! The header of the envelope format.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{HlcTimestamp, data};

/// The 256 bytes in front of an envelope's payload. Typed messages do not carry it.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct MessageHeader {
    /// [`MAGIC`](Self::MAGIC) in a valid header.
    pub magic: u64,
    /// [`VERSION`](Self::VERSION) in a valid header.
    pub version: u32,
    /// In an encoded envelope, the CRC-32 of its bytes with this field as zero. Zero in memory.
    pub checksum: u32,
    /// What the payload is, by the application's own numbering.
    pub message_type: u64,
    /// The sender, by the application's own numbering.
    pub source_kernel: u64,
    /// The receiver, by the application's own numbering.
    pub dest_kernel: u64,
    /// The payload's length in bytes.
    pub payload_size: u64,
    /// When the message was sent.
    pub timestamp: HlcTimestamp,
    reserved: [u64; 23],
}

assert_layout!(
    MessageHeader: 256, align 8, magic @ 0, version @ 8, checksum @ 12, message_type @ 16,
    source_kernel @ 24, dest_kernel @ 32, payload_size @ 40, timestamp @ 48, reserved @ 72,
);

impl MessageHeader {
    /// The bytes `WARPRING`.
    pub const MAGIC: u64 = u64::from_le_bytes(*b"WARPRING");
    /// The envelope format's version.
    pub const VERSION: u32 = 1;
    /// The size limit of a payload, in bytes.
    pub const MAX_PAYLOAD_SIZE: usize = 64 * 1024;

    /// A header of the current version.
    #[inline]
    pub const fn new(
        message_type: u64,
        source: u64,
        dest: u64,
        payload_size: usize,
        timestamp: HlcTimestamp,
    ) -> Self {
        Self {
            magic: Self::MAGIC,
            version: Self::VERSION,
            checksum: 0,
            message_type,
            source_kernel: source,
            dest_kernel: dest,
            payload_size: payload_size as u64,
            timestamp,
            reserved: [0; 23],
        }
    }

    /// Whether the magic and version are right, and the payload size is within the limit.
    #[inline]
    pub const fn validate(&self) -> bool {
        self.magic == Self::MAGIC
            && self.version == Self::VERSION
            && self.payload_size <= Self::MAX_PAYLOAD_SIZE as u64
    }

    /// The first 256 bytes as a header, which may not be valid. `None` if there are fewer.
    #[inline]
    pub fn read_from(bytes: &[u8]) -> Option<Self> {
        Self::read_from_prefix(bytes).ok().map(|(header, _)| header)
    }
}

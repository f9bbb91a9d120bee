//! The envelope format: a header, then its payload.

use warpring_core::MessageHeader;
use zerocopy::IntoBytes;

const HEADER_SIZE: usize = size_of::<MessageHeader>();

/// A message of any type, as bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MessageEnvelope {
    /// What the payload is, and how long.
    pub header: MessageHeader,
    /// At most [`MessageHeader::MAX_PAYLOAD_SIZE`] bytes.
    pub payload: Vec<u8>,
}

/// Why some bytes are not an envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// The bytes end early.
    #[error("the envelope is truncated: it has {found} of {needed} bytes")]
    Truncated {
        /// How many bytes there should be.
        needed: usize,
        /// How many there are.
        found: usize,
    },
    /// This many bytes follow the payload.
    #[error("{0} stray bytes follow the envelope")]
    TrailingBytes(usize),
    /// The bytes do not start as an envelope does.
    #[error("not an envelope: the magic number is wrong")]
    Magic,
    /// The envelope has this version, which this release cannot read.
    #[error("the envelope has version {0}, and this release reads version 1")]
    Version(u32),
    /// The header gives this payload size, which is over the limit.
    #[error("the envelope is oversize: its payload has {0} bytes, and the limit is 65536")]
    Oversize(u64),
    /// The bytes are not those that were written.
    #[error("the envelope is corrupt: its checksum does not match")]
    Checksum,
}

/// `header.checksum` must be zero.
fn checksum(header: &MessageHeader, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header.as_bytes());
    hasher.update(payload);
    hasher.finalize()
}

impl MessageEnvelope {
    /// Encodes the envelope, with the payload's true size and a checksum in the header.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut header = self.header;
        header.payload_size = self.payload.len() as u64;
        header.checksum = 0;
        header.checksum = checksum(&header, &self.payload);
        [header.as_bytes(), &self.payload].concat()
    }

    /// Decodes exactly one envelope.
    ///
    /// # Errors
    ///
    /// If the magic, version, length or checksum is wrong.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, EnvelopeError> {
        let found = bytes.len();
        let truncated = |needed| EnvelopeError::Truncated { needed, found };
        let mut header = MessageHeader::read_from(bytes).ok_or(truncated(HEADER_SIZE))?;
        if header.magic != MessageHeader::MAGIC {
            return Err(EnvelopeError::Magic);
        }
        if header.version != MessageHeader::VERSION {
            return Err(EnvelopeError::Version(header.version));
        }
        if !header.validate() {
            return Err(EnvelopeError::Oversize(header.payload_size));
        }
        let needed = HEADER_SIZE + header.payload_size as usize;
        match found.checked_sub(needed) {
            None => return Err(truncated(needed)),
            Some(0) => {}
            Some(stray) => return Err(EnvelopeError::TrailingBytes(stray)),
        }
        let payload = &bytes[HEADER_SIZE..];
        if std::mem::take(&mut header.checksum) != checksum(&header, payload) {
            return Err(EnvelopeError::Checksum);
        }
        let payload = payload.to_vec();
        Ok(Self { header, payload })
    }
}

//! Gets changed bytes past the header's checks, as the documented format allows anyone to.

pub const HEADER_SIZE: usize = 24;

/// A file of the newest version, with this content after its header.
pub fn with_header(content: &[u8]) -> Vec<u8> {
    let (checksum, length) = (crc32fast::hash(content), content.len() as u64);
    [b"WARPCKPT", &6u32.to_le_bytes()[..], &checksum.to_le_bytes(), &length.to_le_bytes(), content]
        .concat()
}

//! What decodes as an envelope encodes to the same bytes, and any valid header round-trips.

#![no_main]

use warpring::compat::{MessageEnvelope, MessageHeader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(envelope) = MessageEnvelope::from_bytes(bytes) {
        assert!(envelope.header.validate());
        assert_eq!(envelope.to_bytes(), bytes);
    }

    // Encoding repairs the length and the checksum, which the fuzzer would seldom get right.
    let Some(header) = MessageHeader::read_from(bytes) else { return };
    let payload = bytes[size_of::<MessageHeader>()..].to_vec();
    let envelope = MessageEnvelope { header, payload };
    let repaired = envelope.to_bytes();
    let is_valid = MessageHeader::read_from(&repaired).unwrap().validate();
    match MessageEnvelope::from_bytes(&repaired) {
        Ok(decoded) => {
            assert!(is_valid && decoded.payload == envelope.payload);
            assert_eq!(decoded.to_bytes(), repaired);
        }
        Err(error) => assert!(!is_valid, "{error}"),
    }
});

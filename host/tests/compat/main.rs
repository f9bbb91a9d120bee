//! The contracts of `warpring::compat`, and the envelope format.

mod envelope;
mod names;

use warpring::compat::{HlcTimestamp, MessageEnvelope, MessageHeader};

fn wrap(payload: &[u8]) -> MessageEnvelope {
    let timestamp = HlcTimestamp { physical: 1_700_000_000_000_000, logical: 5, node_id: 3 };
    let header = MessageHeader::new(7, 11, 13, payload.len(), timestamp);
    MessageEnvelope { header, payload: payload.to_vec() }
}

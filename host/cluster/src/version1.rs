//! The records that version 1 of the format had in another form.

use std::io;

use warpring::protocol::Changes;

use crate::format::{Aside, Commit, Content, Heartbeat, LogRecord, Stored, hash};

impl Stored for LogRecord {
    fn from_version_1(bytes: &[u8]) -> io::Result<Self> {
        let (previous, entry) = borsh::from_slice(bytes)?;
        Ok(Self { previous, owner: 0, entry })
    }
}

impl Stored for Commit {
    /// It has no number. Its positions in the streams and its count of batches are of no more use.
    fn from_version_1(bytes: &[u8]) -> io::Result<Self> {
        let (_, marks, changes, outbox): ([u64; 3], _, Vec<_>, _) = borsh::from_slice(bytes)?;
        let convert = |(kernel, state, keys, states, stopped)| Changes {
            kernel,
            state,
            keys,
            states,
            stopped,
            poisoned: Vec::new(),
        };
        let changes = changes.into_iter().map(convert).collect();
        Ok(Self { marks, changes, outbox, ..Self::default() })
    }
}

impl Stored for Aside {
    fn from_version_1(record: &[u8]) -> io::Result<Self> {
        let (partition, reason, bytes) = borsh::from_slice(record)?;
        Ok(Self { id: hash(record), partition, content: Content::Batch { reason, bytes } })
    }
}

impl Stored for Heartbeat {
    fn from_version_1(bytes: &[u8]) -> io::Result<Self> {
        let (node, tick, devices, is_leaving, claims, [messages, commits, dead_letters]) =
            borsh::from_slice(bytes)?;
        let counts = Self { messages, commits, dead_letters, ..Self::default() };
        Ok(Self { node, tick, devices, is_leaving, claims, ..counts })
    }
}

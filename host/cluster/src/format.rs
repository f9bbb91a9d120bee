//! What is stored in NATS and sent through it, as `docs/cluster-format.md` describes it.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use borsh::{BorshDeserialize, BorshSerialize};
use warpring::protocol::{
    Answers, Changes, Conversion, Events, KernelTypes, Letters, ParkedStates, Run,
};
use warpring::{Kernels, Migrations};

/// The start of every message: two letters, and the format's version.
const HEADER: [u8; 3] = [b'W', b'R', 2];

/// The most bytes of a commit in one message, or of a batch that is set aside.
pub const PART_BYTES: usize = 256 << 10;

/// A smaller part is not worth compressing.
const LEAST_PACKED: usize = 4 << 10;

pub const MAX_PARTITIONS: u32 = 4096;

/// Every client's number has this bit, and no partition's.
pub const CLIENT: u64 = 1 << 63;

/// A silent client's mark is kept for this many seconds. After half as long, the client takes a new number.
pub const MARK_SECONDS: u64 = 24 * 3600;

/// A record that is a whole message.
pub trait Stored: BorshDeserialize {
    /// Reads it as version 1 had it. Most records have not changed.
    fn from_version_1(bytes: &[u8]) -> io::Result<Self> {
        borsh::from_slice(bytes)
    }
}

impl Stored for Manifest {}
impl<R: BorshDeserialize> Stored for Batch<R> {}
impl Stored for LogEntry {}
impl Stored for Testimony {}
impl Stored for Conversion {}
impl Stored for Vec<ParkedStates> {}
impl Stored for String {}
impl Stored for Vec<BatchName> {}

pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(HEADER.len() + borsh::object_length(value).unwrap_or(0));
    bytes.extend(HEADER);
    value.serialize(&mut bytes).expect("no list in it has 2^32 elements");
    bytes
}

/// It allocates in proportion to the bytes that there are, whatever lengths they claim.
pub fn decode<T: Stored>(bytes: &[u8]) -> Result<T, String> {
    let decoded = match bytes.split_first_chunk() {
        Some((&HEADER, rest)) => borsh::from_slice(rest),
        Some((b"WR\x01", rest)) => T::from_version_1(rest),
        Some(([b'W', b'R', version], _)) => {
            return Err(format!("it has format version {version}, and this release reads 1 and 2"));
        }
        _ => return Err("it is not Warpring's".into()),
    };
    decoded.map_err(|error| format!("it is malformed: {error}"))
}

/// Whether a message has the version that this release writes.
pub fn is_current(bytes: &[u8]) -> bool {
    bytes.starts_with(&HEADER)
}

/// The 64-bit FNV-1a hash, which names a message that has no number of its own.
pub fn hash<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u64 {
    let mix = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, mix)
}

/// A new number under which a partition produces batches.
pub fn new_producer(partition: u32) -> u64 {
    (random() & !CLIENT | CLIENT >> 1) & !u64::from(MAX_PARTITIONS - 1) | u64::from(partition)
}

/// The partition that has this number as a producer, unless a client has it.
pub fn partition_of_producer(producer: u64) -> Option<u32> {
    (producer & CLIENT == 0).then_some(producer as u32 % MAX_PARTITIONS)
}

pub fn random() -> u64 {
    getrandom::u64().expect("the system has random numbers")
}

/// Seconds since the Unix epoch.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

macro_rules! stored {
    ($($item:item)*) => {$(
        #[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
        $item
    )*};
}

stored! {
    #[derive(PartialEq, Eq)]
    pub struct Manifest {
        pub partitions: u32,
        /// In the order of their names.
        pub kernels: Vec<KernelTypes>,
    }

    /// A producer stores one batch at a time for each receiver, and numbers them from 1. So a batch is a duplicate
    /// unless its number is the highest so far, and a number that is passed over shows a loss.
    ///
    /// A batch with no records is a *probe*. It repeats the number of the producer's last batch. With the number 0, it
    /// tells a partition to read its receipts.
    pub struct Batch<R> {
        pub producer: u64,
        pub sequence: u64,
        pub records: Vec<R>,
    }

    /// One message of a partition's log.
    pub struct LogRecord {
        /// The stream's sequence number of the record before, or 0.
        pub previous: u64,
        /// The random number of the takeover that it is, or that it follows.
        pub owner: u64,
        pub entry: LogEntry,
    }

    pub enum LogEntry {
        /// A new owner, with a random number.
        Takeover(u64),
        /// A piece of an encoded [`Commit`]. One whose last part never came does not count.
        Part { is_first: bool, is_last: bool, is_snapshot: bool, bytes: Vec<u8> },
        /// An encoded `Part`, compressed as one block of LZ4.
        Packed(Vec<u8>),
    }

    /// All that one wave has changed, or for a snapshot all that there is.
    #[derive(Default)]
    pub struct Commit {
        pub standing: Standing,
        pub marks: Vec<(u64, Mark)>,
        /// The sequence number of the latest batch for each of some partitions.
        pub sent: Vec<(u32, u64)>,
        pub changes: Vec<Changes>,
        /// It is sent after this commit, and before the next.
        pub outbox: Vec<(Destination, Vec<u8>)>,
    }

    /// What each commit says anew of its partition.
    #[derive(Default)]
    pub struct Standing {
        /// Commits are numbered from 1.
        pub number: u64,
        /// The number under which it sends to partitions, or 0 if it has none yet.
        pub producer: u64,
        /// How many batches of events it has sent.
        pub events: u64,
        /// The commits that its witnesses had named before this one: in `input`, `sent` and `aside`.
        pub witnessed: [u64; 3],
        /// When a loss was last accepted, or 0.
        pub accepted: u64,
        /// The batches of a wave in which a handler never returned.
        pub suspects: Vec<BatchName>,
        /// The messages on which that happened a second time, each with its position in its batch.
        pub culprits: Vec<(BatchName, u32)>,
    }

    #[derive(Copy, PartialEq, Eq)]
    pub struct BatchName {
        pub producer: u64,
        pub sequence: u64,
    }

    /// What a witness says, in another stream than the log.
    #[derive(Default)]
    pub struct Testimony {
        /// The number of a commit that the partition's log has had.
        pub commit: u64,
        /// The sequence number in this stream up to which the partition's batches have been trimmed.
        pub trimmed: u64,
        /// How many partitions the cluster has.
        pub partitions: u32,
    }

    /// A producer's highest sequence number, and when that came.
    #[derive(Copy)]
    pub struct Mark {
        pub sequence: u64,
        pub time: u64,
    }

    #[derive(Copy, PartialEq, Eq, PartialOrd, Ord)]
    pub enum Destination {
        Partition(u32),
        Client(u64),
        Events,
        Aside,
    }

    /// Something that a partition has not handled, and has kept.
    pub struct Aside {
        /// A random number.
        pub id: u64,
        pub partition: u32,
        pub content: Content,
    }

    pub enum Content {
        Letters(Letters),
        /// A batch that was refused, or its first `PART_BYTES`.
        Batch { reason: String, bytes: Vec<u8> },
        /// The next `PART_BYTES` of a batch that is larger than any of Warpring's own.
        More(Vec<u8>),
    }

    /// What a node tells the others. It is not stored.
    #[derive(Default)]
    pub struct Heartbeat {
        pub node: u64,
        /// It grows with the node's ticks.
        pub tick: u64,
        pub devices: Vec<String>,
        pub is_leaving: bool,
        /// Each partition that it holds, with the sequence number of its takeover, or 0 until it serves.
        pub claims: Vec<(u32, u64)>,
        /// Those of them that stand still, or have yet to check their streams again.
        pub unsettled: Vec<u32>,
        /// The partitions that it leaves to other nodes, each with the reason.
        pub declined: Vec<(u32, String)>,
        pub messages: u64,
        pub commits: u64,
        pub dead_letters: u64,
    }
}

impl LogEntry {
    /// Compresses a large part, if that makes it smaller. It mostly does, since states have many zeros.
    pub fn pack(self) -> Self {
        match &self {
            Self::Part { bytes, .. } if bytes.len() >= LEAST_PACKED => {
                let packed = lz4_flex::block::compress(&encode(&self));
                if packed.len() < bytes.len() { Self::Packed(packed) } else { self }
            }
            _ => self,
        }
    }

    /// Undoes `pack`. The result is never `Packed`.
    pub fn unpack(self) -> Result<Self, String> {
        let Self::Packed(packed) = self else { return Ok(self) };
        let bytes = lz4_flex::block::decompress(&packed, 2 * PART_BYTES);
        match decode(&bytes.map_err(|error| format!("it cannot be unpacked: {error}"))?)? {
            part @ Self::Part { .. } => Ok(part),
            _ => Err("what is packed in it is no part of a commit".into()),
        }
    }
}

/// Decodes some bytes as each kind of message, and checks a batch as a node would. Returns whether that took it.
pub fn fuzz(bytes: &[u8], kernels: &Kernels, migrations: &Migrations) -> bool {
    if let Ok(manifest) = decode::<Manifest>(bytes) {
        _ = kernels.can_follow(&manifest.kernels, migrations);
    }
    _ = decode::<LogRecord>(bytes).and_then(|record| record.entry.unpack());
    _ = (decode::<Commit>(bytes), decode::<Heartbeat>(bytes), decode::<Aside>(bytes));
    _ = (decode::<Testimony>(bytes), decode::<Conversion>(bytes));
    _ = (decode::<Batch<Answers>>(bytes), decode::<Batch<Events>>(bytes));
    decode::<Batch<Run>>(bytes)
        .and_then(|batch| kernels.check(batch.records, (0, 1), migrations))
        .is_ok()
}

#[cfg(test)]
mod tests {
    use super::{LogEntry, PART_BYTES, decode, encode};

    fn part(bytes: Vec<u8>) -> LogEntry {
        LogEntry::Part { is_first: true, is_last: false, is_snapshot: true, bytes }
    }

    #[test]
    fn a_part_is_packed_only_if_that_makes_it_smaller() {
        let noise = Vec::from_iter((0..PART_BYTES).map(|_| fastrand::u8(..)));
        for (bytes, is_packed) in
            [(vec![7; PART_BYTES], true), (vec![7; 99], false), (noise, false)]
        {
            let stored = part(bytes.clone()).pack();
            assert_eq!(matches!(stored, LogEntry::Packed(_)), is_packed);
            assert_eq!(encode(&stored.unpack().unwrap()), encode(&part(bytes)));
        }
    }

    /// A block of 12 literal bytes, a match that repeats the last one 10 times, and 5 more literals.
    #[test]
    fn a_packed_part_of_version_1_opens() {
        let stored = b"WR\x01\x02\x15\0\0\0\xc6WR\x01\x01\x01\0\x01\x10\0\0\0a\x01\0\x50bbbbb";
        let entry = decode::<LogEntry>(stored).unwrap().unpack().unwrap();
        assert_eq!(encode(&entry), encode(&part(b"aaaaaaaaaaabbbbb".into())));
    }

    #[test]
    fn only_a_part_of_a_bounded_size_is_unpacked() {
        for entry in
            [part(vec![0; 3 * PART_BYTES]), LogEntry::Takeover(1), LogEntry::Packed(vec![0])]
        {
            assert!(LogEntry::Packed(lz4_flex::block::compress(&encode(&entry))).unpack().is_err());
        }
    }
}

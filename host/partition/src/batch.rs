//! The records that travel between clients and partitions. A cluster stores them, as `docs/cluster-format.md` says.
//!
//! Values are their canonical bytes, one after another, and types are known by their fingerprints.

use std::collections::BTreeMap;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

/// A record takes no more once it has this many bytes, and a batch has at most twice as many.
pub(crate) const RECORD_BYTES: usize = 64 << 10;

/// The partition of a key's canonical bytes. Stored actors depend on it, so it must never change.
#[inline]
pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let (whole, rest) = key.as_chunks();
    let last = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    let hash = whole
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .chain([last, 0])
        .fold(0x243f_6a88_85a3_08d3, mix);
    (((hash >> 32) * u64::from(partitions)) >> 32) as u32
}

/// One call of one client that awaits replies.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asker {
    /// The number of the client.
    pub client: u64,
    /// The number of the call among that client's.
    pub call: u64,
}

/// Messages of one type, for one kernel.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default)]
pub struct Run {
    /// The number that the kernel's name gives.
    pub kernel: u32,
    /// The fingerprint of the messages' type, or one of the constants below.
    pub message: u64,
    /// Who awaits the replies, if they are asks.
    pub asker: Option<Asker>,
    /// The key of each message.
    pub keys: Vec<u8>,
    /// The messages.
    pub messages: Vec<u8>,
    /// If they are asks, the number of each in its call.
    pub numbers: Vec<u32>,
}

impl Run {
    /// In place of a type: the messages have no bytes, and stop their actors.
    pub const STOP: u64 = 0;
    /// In place of a type: the messages have no bytes, and clear the poison of their keys.
    pub const CLEAR: u64 = 1;
    /// In place of a type: the messages have no bytes, and drop the states that are parked under their keys, which are
    /// not canonical.
    pub const DROP: u64 = 2;

    pub(crate) fn new(kernel: u32, message: u64, asker: Option<Asker>) -> Self {
        Self { kernel, message, asker, ..Self::default() }
    }

    /// Some of its messages, of which it has `count`.
    pub(crate) fn slice(&self, range: Range<usize>, count: usize) -> Self {
        fn part<T: Clone>(all: &[T], range: &Range<usize>, count: usize) -> Vec<T> {
            let size = all.len() / count;
            all[range.start * size..range.end * size].into()
        }
        Self {
            keys: part(&self.keys, &range, count),
            messages: part(&self.messages, &range, count),
            numbers: part(&self.numbers, &range, count),
            ..*self
        }
    }

    /// Whether another's messages could be added to these.
    pub(crate) fn takes(&self, other: &Self) -> bool {
        (self.kernel, self.message, self.asker) == (other.kernel, other.message, other.asker)
            && self.bytes() < RECORD_BYTES
    }
}

/// How some asks ended.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With replies of this type.
    Reply(u64),
    /// With a fault that has this code.
    Fault(u32),
    /// The handler panicked.
    Panicked,
    /// The actor or its partition stopped first.
    Stopped,
    /// There was no memory for a new actor.
    NoRoom,
    /// The device was lost.
    DeviceLost,
    /// The key is poisoned, or its state is set aside.
    Poisoned,
}

/// The ends of some asks of one call.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub struct Answers {
    /// The number of the call, as its [`Asker`] has it.
    pub call: u64,
    /// How they all ended.
    pub outcome: Outcome,
    /// The number of each `ask` in its call.
    pub numbers: Vec<u32>,
    /// The reply to each, if they have replies.
    pub replies: Vec<u8>,
}

/// Some events of one kernel.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub struct Events {
    /// The number of the kernel.
    pub kernel: u32,
    /// The fingerprint of the events' type.
    pub event: u64,
    /// How many there are. An event may have no bytes.
    pub count: u32,
    /// The events.
    pub events: Vec<u8>,
}

/// Some actors of one kernel that have a new state, and the keys of some that have stopped.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default)]
pub struct Changes {
    /// The number of the kernel.
    pub kernel: u32,
    /// The fingerprint of the states' type.
    pub state: u64,
    /// The keys of the actors that have a new state.
    pub keys: Vec<u8>,
    /// Their states.
    pub states: Vec<u8>,
    /// The keys of the actors that have stopped.
    pub stopped: Vec<u8>,
    /// Those of `keys` that are poisoned.
    pub poisoned: Vec<u8>,
}

/// Messages that were not handled, kept so that they can be sent again.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub struct Letters {
    /// Whether they are dead letters. Otherwise they were set aside before any handler got them.
    pub are_dead: bool,
    /// How many there are.
    pub count: u32,
    /// What became of the first.
    pub reason: String,
    /// The messages, as tells. Those that were sent to an address have no keys.
    pub run: Run,
}

impl Letters {
    /// Those that have keys, in their order, for each of so many partitions.
    pub fn by_partition(&self, partitions: u32) -> BTreeMap<u32, Vec<Run>> {
        let (count, mut all) = (self.count as usize, BTreeMap::<u32, Vec<Run>>::new());
        for at in 0..if self.run.keys.len() < count { 0 } else { count } {
            let one = self.run.slice(at..at + 1, count);
            let runs = all.entry(partition_of(&one.keys, partitions)).or_default();
            match runs.last_mut() {
                None => runs.push(one),
                Some(last) => {
                    last.keys.extend(one.keys);
                    last.messages.extend(one.messages);
                }
            }
        }
        all
    }
}

/// What a batch is made of.
pub trait Record {
    /// At least the size of its encoding.
    fn bytes(&self) -> usize;
}

impl Record for Run {
    #[inline]
    fn bytes(&self) -> usize {
        48 + self.keys.len() + self.messages.len() + 4 * self.numbers.len()
    }
}

impl Record for Answers {
    fn bytes(&self) -> usize {
        32 + 4 * self.numbers.len() + self.replies.len()
    }
}

impl Record for Events {
    fn bytes(&self) -> usize {
        24 + self.events.len().max(self.count as usize)
    }
}

/// Whether a batch of this many bytes has room for a record.
pub(crate) fn fits(bytes: usize, record: &impl Record) -> bool {
    bytes + record.bytes() <= 2 * RECORD_BYTES
}

/// Cuts records into batches, and keeps their order.
pub fn into_batches<R: Record>(records: Vec<R>) -> Vec<Vec<R>> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    for record in records {
        if batches.is_empty() || !fits(bytes, &record) {
            batches.push(Vec::new());
            bytes = 0;
        }
        bytes += record.bytes();
        batches.last_mut().expect("one was just added").push(record);
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::partition_of;

    #[test]
    fn the_hash_of_a_partition_is_the_documented_one() {
        let found =
            [&[7][..], &7u64.to_le_bytes(), b"eleven keys"].map(|key| partition_of(key, 4096));
        assert_eq!(found, [1713, 3059, 3287]);
    }

    #[test]
    fn keys_that_are_alike_spread_evenly() {
        for shift in 0..48 {
            let mut counts = [0; 16];
            (0..16_000u64).for_each(|key| {
                counts[partition_of(&(key << shift).to_le_bytes(), 16) as usize] += 1
            });
            assert!(counts.iter().all(|count| (850..1150).contains(count)), "{shift}: {counts:?}");
        }
    }
}

//! What the device can know of the host's accesses, which are not instrumented.
//!
//! The host counts as one thread. When a word of its memory is seen to have changed, the host wrote
//! it since the previous look. That write is taken to release all that the host could have known.

use super::WordMap;
use super::clock::{Clock, View};
use crate::memory::{AddressSpace, Home, Region};

/// The host's epoch at the launch. Each look at a word begins a new one.
const LAUNCH: u32 = 1;

struct Word {
    value: u64,
    /// The epoch of the latest look.
    seen: u32,
    /// For each byte that the host has changed, the latest epoch in which it had not. Else 0.
    changed_after: [u32; 8],
}

pub struct Host {
    thread: usize,
    epoch: u32,
    /// What the device has released to the host so far.
    pub published: Clock,
    /// Each region's words at the launch, by its base.
    snapshots: WordMap<Vec<u64>>,
    /// The host goes on writing while those are copied, so they are read a second time. These are
    /// the words that differed: if data changes after that, its flag differs from the snapshot.
    second_reading: WordMap<u64>,
    words: WordMap<Word>,
}

/// The bytes of a word that the host has changed, and what a lane can acquire from them.
pub struct Change {
    pub bytes: u8,
    pub view: View,
}

impl Host {
    pub fn new(memory: &AddressSpace, thread: usize) -> Self {
        let regions = memory.regions(Home::Host);
        let snapshots: WordMap<Vec<_>> =
            regions.iter().map(|it| (it.base, it.words().collect())).collect();
        let mut second_reading = WordMap::default();
        for region in regions {
            let snapshot = &snapshots[&region.base];
            let changed = region.words().enumerate().filter(|&(at, word)| word != snapshot[at]);
            changed.for_each(|(at, word)| {
                _ = second_reading.insert(region.base + 8 * at as u64, word)
            });
        }
        let (published, words) = (Clock::new(thread + 1), WordMap::default());
        Self { thread, epoch: LAUNCH, published, snapshots, second_reading, words }
    }

    /// Notes that the word at `address` holds `value` now.
    pub fn look(&mut self, region: &Region, address: u64, value: u64) -> Option<Change> {
        self.epoch += 1;
        let mut bytes = 0;
        let word = self.words.entry(address).or_insert_with(|| {
            let snapshot = self.snapshots.get(&region.base);
            let first = snapshot.map_or(value, |it| it[(address - region.base) as usize / 8]);
            let second = self.second_reading.get(&address).copied().unwrap_or(first);
            bytes = differing_bytes(first, second);
            Word { value: second, seen: LAUNCH, changed_after: [0; 8] }
        });
        let changed = differing_bytes(word.value, value);
        each_byte(changed).for_each(|byte| word.changed_after[byte] = word.seen);
        (word.value, word.seen) = (value, self.epoch);
        bytes |= changed;
        let view =
            || View { others: self.published.clone(), thread: self.thread, epoch: self.epoch };
        (bytes != 0).then(|| Change { bytes, view: view() })
    }

    /// The host's thread and its earliest epoch that could vouch for its changes to these bytes.
    pub fn latest_change(&self, address: u64, bytes: u8) -> Option<(usize, u32)> {
        let word = self.words.get(&address)?;
        let after = each_byte(bytes).map(|byte| word.changed_after[byte]).max()?;
        (after != 0).then_some((self.thread, after + 1))
    }

    /// Notes that the device has stored `bytes` of `value` in a word that it has looked at.
    pub fn note_store(&mut self, address: u64, bytes: u8, value: u64) {
        let Some(word) = self.words.get_mut(&address) else { return };
        let mut merged = word.value.to_le_bytes();
        for byte in each_byte(bytes) {
            (merged[byte], word.changed_after[byte]) = (value.to_le_bytes()[byte], 0);
        }
        word.value = u64::from_le_bytes(merged);
    }
}

fn each_byte(mask: u8) -> impl Iterator<Item = usize> {
    (0..8).filter(move |byte| mask >> byte & 1 == 1)
}

fn differing_bytes(a: u64, b: u64) -> u8 {
    (0..).zip((a ^ b).to_le_bytes()).fold(0, |mask, (byte, it)| mask | u8::from(it != 0) << byte)
}

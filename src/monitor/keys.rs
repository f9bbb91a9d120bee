//! Numbers the distinct keys from 0, in order of appearance. A key's number is its actor's key.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use unicode_normalization::UnicodeNormalization;

const MAX_KEY_SIZE: usize = 1024;

/// The key without Unicode spaces around it and in form NFC, so that keys that look alike are equal.
pub fn canonical(key: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(key) {
        Ok(text) if !text.is_ascii() => text.trim().nfc().collect::<String>().into_bytes().into(),
        _ => key.into(),
    }
}

pub struct Keys {
    table: HashTable<Entry>,
    hasher: RandomState,
    /// The keys, one after another.
    text: Vec<u8>,
    /// Where each key starts in `text`, and where the last one ends.
    bounds: Vec<usize>,
    limit: u32,
}

/// An entry holds a sample of its key, so a short key is compared without a second cache miss.
struct Entry {
    sample: u64,
    length: u32,
    number: u32,
}

/// Some of a key's bytes, and all of them if there are at most eight.
#[inline]
fn sample(key: &[u8]) -> u64 {
    match key.first_chunk().zip(key.last_chunk()) {
        Some((first, last)) => {
            u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
        }
        None => key.iter().fold(0, |sample, &byte| sample << 8 | u64::from(byte)),
    }
}

#[inline]
fn hash(state: &RandomState, key: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(key);
    hasher.finish()
}

impl Keys {
    pub fn new(limit: u32) -> Self {
        let (table, hasher, text) = Default::default();
        Self { table, hasher, text, bounds: vec![0], limit }
    }

    pub fn count(&self) -> u32 {
        self.table.len() as u32
    }

    pub fn text(&self, number: u32) -> &[u8] {
        &self.text[self.bounds[number as usize]..self.bounds[number as usize + 1]]
    }

    /// The number of a key that has been added.
    #[inline(always)]
    pub fn get(&self, key: &[u8]) -> Option<u32> {
        let sample = sample(key);
        let is_key = |entry: &Entry| {
            (entry.sample, entry.length as usize) == (sample, key.len())
                && (key.len() <= size_of_val(&sample) || self.text(entry.number) == key)
        };
        self.table.find(hash(&self.hasher, key), is_key).map(|entry| entry.number)
    }

    /// The key's number, which is the next one if the key is new.
    pub fn add(&mut self, key: &[u8]) -> Result<u32> {
        if let Some(number) = self.get(key) {
            return Ok(number);
        }
        let number = self.count();
        ensure!(key.len() <= MAX_KEY_SIZE, "its key is over the limit of {MAX_KEY_SIZE} bytes");
        ensure!(
            number < self.limit,
            "there are more than {number} keys: check `--key`, or raise `--max-keys`"
        );
        let Self { table, hasher, text, bounds, .. } = self;
        text.extend_from_slice(key);
        bounds.push(text.len());
        let entry = Entry { sample: sample(key), length: key.len() as u32, number };
        table.insert_unique(hash(hasher, key), entry, |entry| {
            hash(hasher, &text[bounds[entry.number as usize]..][..entry.length as usize])
        });
        Ok(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_any_byte_or_in_length_get_numbers_of_their_own() {
        let spell = |length, bits: u32| (0..length).map(|bit| (bits >> bit & 1) as u8).collect();
        let all: Vec<Vec<u8>> = (0..=16)
            .flat_map(|length| (0..1 << length).map(move |bits| spell(length, bits)))
            .collect();
        let mut keys = Keys::new(u32::MAX);
        for (number, key) in (0..).zip(&all).chain((0..).zip(&all)) {
            assert_eq!(keys.add(key).unwrap(), number);
            assert_eq!(keys.text(number), key);
        }
    }
}

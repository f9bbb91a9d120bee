//! Numbers the distinct keys from 0, in order of appearance. A key's number is its actor's key.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use unicode_normalization::UnicodeNormalization;

const MAX_KEY_SIZE: usize = 1024;

/// The key without Unicode spaces around it and in form NFC, so that keys that look alike are equal.
pub fn canonical(key: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(key) {
        Ok(text) if !text.is_ascii() => text.trim().nfc().collect::<String>().into_bytes().into(),
        _ => key.into(),
    }
}

/// The distinct keys so far.
pub struct Keys {
    texts: IndexSet<Box<[u8]>, RandomState>,
    limit: u32,
}

impl Keys {
    /// None yet, with room for `limit`.
    pub fn new(limit: u32) -> Self {
        Self { texts: IndexSet::default(), limit }
    }

    /// How many there are.
    pub fn count(&self) -> u32 {
        self.texts.len() as u32
    }

    /// The key that has this number.
    pub fn text(&self, number: u32) -> &[u8] {
        &self.texts[number as usize]
    }

    /// The number of a key that has been added.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<u32> {
        self.texts.get_index_of(key).map(|number| number as u32)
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
        self.texts.insert(key.into());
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

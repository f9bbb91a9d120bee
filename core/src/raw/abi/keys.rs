//! How a message names its actor by key.
//!
//! Such a message has the key's hash where others have an index, so the hash picks its worker. Its
//! generation is odd, which no living actor's is, and says where the key is in the payload: after the
//! message, at the next multiple of 8.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::data;

/// What senders need to know of a kernel's keys. For an indexed kernel it is all zeros.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Keys {
    /// The fingerprint of the key's type.
    pub fingerprint: u64,
    /// Random for each kernel, so that nobody can choose keys that collide.
    pub seed: u64,
    pub size: u32,
    /// 1 for a keyed kernel, so that `generation & is_keyed` tells a message by key from all others.
    pub is_keyed: u32,
}

/// Multiplies to 128 bits, and XORs the product's two halves. Each bit of the result depends on all of `value`.
#[inline(always)]
fn mix(value: u64, factor: u64) -> u64 {
    let product = u128::from(value) * u128::from(factor);
    product as u64 ^ (product >> 64) as u64
}

impl Keys {
    /// The size limit of a key, in bytes.
    pub const MAX_SIZE: usize = 128;

    /// The number by which addresses name the partitioned kernel `name`. It is stored, so it must not change. Its top
    /// bit is set, unlike that of a runtime's own kernel numbers, which count from 1.
    pub const fn partitioned_kernel(name: &str) -> u32 {
        (super::hash_name(name) >> 32) as u32 | 1 << 31
    }

    /// The hash of a key whose last word is filled up with zeros. It is never `u32::MAX`.
    #[inline(always)]
    pub fn hash_words(&self, words: impl Iterator<Item = u64>) -> u32 {
        let state = words.fold(self.seed, |state, word| mix(state ^ word, 0x9e37_79b9_7f4a_7c15));
        (mix(state ^ self.seed.rotate_left(32), 0xd6e8_feb8_6659_fd93) as u32).min(u32::MAX - 1)
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> u32 {
        let (whole, rest) = key.as_chunks();
        let last = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = whole.iter().map(|&word| u64::from_le_bytes(word));
        self.hash_words(words.chain((!rest.is_empty()).then_some(last)))
    }

    /// The generation of each slot's first actor. It is random, so that an address from before a restore
    /// does not name the actor of another key that has got the same index.
    #[inline(always)]
    pub const fn first_generation(&self) -> u32 {
        (self.seed >> 33) as u32 & !1 | 2
    }

    /// The generation of a message by key that has this many bytes before its key.
    #[inline(always)]
    pub const fn generation(message_size: usize) -> u32 {
        message_size.next_multiple_of(8) as u32 | 1
    }

    /// The offset of the key in the payload of a message with this generation. `None` unless it is a message by key.
    #[inline(always)]
    pub const fn offset(&self, generation: u32) -> Option<u32> {
        if generation & self.is_keyed != 0 { Some(generation & !7) } else { None }
    }
}

/// How long a kernel's actors may be idle before they expire. Each shard has a copy, followed by the bytes of the
/// message that an actor gets as it expires.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Expiry {
    pub idle_micros: u64,
    /// The tag and the size of that message.
    pub tag: u32,
    pub length: u32,
}

#[cfg(test)]
mod tests {
    use super::Keys;

    /// A hash is divided by the number of workers. The remainder picks the worker, and the quotient's low bits pick the
    /// place in its key table.
    #[test]
    fn keys_that_are_alike_spread_as_random_ones_do() {
        const PLACES: usize = 1 << 16;
        for (seed, shift) in [0, 1, u64::MAX / 7]
            .into_iter()
            .flat_map(|seed| (0..48).map(move |shift| (seed, shift)))
        {
            let (keys, mut counts) = (Keys { seed, ..Keys::default() }, std::vec![0u32; PLACES]);
            for key in 0..PLACES as u64 {
                counts[keys.hash(&(key << shift).to_le_bytes()) as usize % PLACES] += 1;
            }
            // Random keys leave 1/e of the places empty, give or take 80.
            let empty = counts.iter().filter(|&&count| count == 0).count();
            assert!(empty.abs_diff(24_109) < 500, "{empty} empty, seed {seed}, shift {shift}");
        }
    }
}

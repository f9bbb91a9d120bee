//! Decoding accepts exactly what encoding wrote, and says what is wrong with anything else.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use warpring::compat::{EnvelopeError, MessageEnvelope};

use crate::wrap;

const HEADER: usize = 256;
const LIMIT: usize = 64 * 1024;
const VERSION_AT: usize = 8;
const CHECKSUM_AT: usize = 12;
const SIZE_AT: usize = 40;

/// Users have stored such bytes, so this file never changes.
const VERSION_1: &[u8] = include_bytes!("envelope-v1.bin");

/// The error's text must hold `word`.
#[track_caller]
fn assert_refused(bytes: &[u8], expected: EnvelopeError, word: &str) {
    assert_eq!(MessageEnvelope::from_bytes(bytes), Err(expected));
    assert!(expected.to_string().contains(word), "{expected}");
}

fn patched(at: usize, patch: &[u8]) -> Vec<u8> {
    let mut bytes = VERSION_1.to_vec();
    bytes[at..][..patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn a_stored_version_1_envelope_opens() {
    let envelope = wrap(b"version 1 payload\x00\xff");
    assert_eq!(MessageEnvelope::from_bytes(VERSION_1).as_ref(), Ok(&envelope));
    assert_eq!(envelope.to_bytes(), VERSION_1);
}

#[test]
fn payloads_up_to_the_limit_come_back_from_any_alignment() {
    for (size, byte) in [(0, 0), (1, 0xff), (LIMIT, 0), (LIMIT, 0xff)] {
        let envelope = wrap(&vec![byte; size]);
        for offset in 0..8 {
            let bytes = [vec![0; offset], envelope.to_bytes()].concat();
            assert_eq!(MessageEnvelope::from_bytes(&bytes[offset..]).as_ref(), Ok(&envelope));
        }
    }
}

#[test]
fn encoding_replaces_a_stale_size_and_checksum() {
    let mut envelope = wrap(b"short");
    envelope.payload = b"a longer one".to_vec();
    envelope.header.checksum = 9;
    assert_eq!(MessageEnvelope::from_bytes(&envelope.to_bytes()), Ok(wrap(b"a longer one")));
}

#[test]
fn every_prefix_is_truncated() {
    for found in 0..VERSION_1.len() {
        let needed = if found < HEADER { HEADER } else { VERSION_1.len() };
        let error = EnvelopeError::Truncated { needed, found };
        assert_refused(&VERSION_1[..found], error, "truncated");
    }
}

#[test]
fn bytes_after_the_payload_are_stray() {
    assert_refused(&[VERSION_1, &[0; 3]].concat(), EnvelopeError::TrailingBytes(3), "3 stray");
}

#[test]
fn other_data_has_the_wrong_magic() {
    for byte in [0, 0xff] {
        assert_refused(&[byte; HEADER], EnvelopeError::Magic, "magic");
    }
}

#[test]
fn another_version_is_named() {
    for version in [0, 2, u32::MAX] {
        let bytes = patched(VERSION_AT, &version.to_le_bytes());
        assert_refused(&bytes, EnvelopeError::Version(version), &format!("has version {version}"));
    }
}

#[test]
fn a_payload_over_the_limit_is_oversize() {
    let size = LIMIT as u64 + 1;
    let bytes = wrap(&vec![0; LIMIT + 1]).to_bytes();
    assert_refused(&bytes, EnvelopeError::Oversize(size), "oversize");
    for size in [size, 1 << 32, u64::MAX - 255, u64::MAX] {
        let bytes = patched(SIZE_AT, &size.to_le_bytes());
        assert_refused(&bytes, EnvelopeError::Oversize(size), "oversize");
    }
}

/// Magic, version and size have errors of their own. The checksum covers every other bit.
#[test]
fn any_flipped_bit_is_corruption() {
    for at in (CHECKSUM_AT..SIZE_AT).chain(SIZE_AT + 8..VERSION_1.len()) {
        for bit in 0..8 {
            let bytes = patched(at, &[VERSION_1[at] ^ 1 << bit]);
            assert_refused(&bytes, EnvelopeError::Checksum, "corrupt");
        }
    }
}

#[derive(Clone, Debug)]
enum Mutation {
    /// Most of the header is reserved, so this aims at the fields that steer the decoder.
    SetField(usize, u8),
    Set(Index, u8),
    Insert(Index, u8),
    Remove(Index),
    Cut(Index),
}

impl Mutation {
    fn any() -> impl Strategy<Value = Self> {
        let byte = || prop_oneof![Just(0), Just(0xff), any::<u8>()];
        prop_oneof![
            (0..SIZE_AT + 8, byte()).prop_map(|(at, byte)| Self::SetField(at, byte)),
            (any::<Index>(), byte()).prop_map(|(at, byte)| Self::Set(at, byte)),
            (any::<Index>(), byte()).prop_map(|(at, byte)| Self::Insert(at, byte)),
            any::<Index>().prop_map(Self::Remove),
            any::<Index>().prop_map(Self::Cut),
        ]
    }

    fn apply(self, bytes: &mut Vec<u8>) {
        let length = bytes.len();
        match self {
            Self::Insert(at, byte) => bytes.insert(at.index(length + 1), byte),
            _ if length == 0 => {}
            Self::SetField(at, byte) => bytes[at % length] = byte,
            Self::Set(at, byte) => bytes[at.index(length)] = byte,
            Self::Remove(at) => _ = bytes.remove(at.index(length)),
            Self::Cut(at) => bytes.truncate(at.index(length)),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(10_000)
    })]

    #[test]
    fn mutated_bytes_are_refused_without_a_panic(
        payload in vec(any::<u8>(), 0..64),
        mutations in vec(Mutation::any(), 0..4),
    ) {
        let envelope = wrap(&payload);
        let mut bytes = envelope.to_bytes();
        mutations.into_iter().for_each(|mutation| mutation.apply(&mut bytes));
        let expected = (bytes == envelope.to_bytes()).then_some(envelope);
        prop_assert_eq!(MessageEnvelope::from_bytes(&bytes).ok(), expected);
    }
}

//! Files that are not what was written.

use std::fs;
use std::io::ErrorKind;

use warpring::{Checkpoint, CheckpointError};

use crate::actors::PROGRAM;
use crate::repair::{HEADER_SIZE, with_header};
use crate::{refusal, sample};

#[test]
fn the_header_is_as_documented() {
    let bytes = sample::bytes();
    assert_eq!(with_header(&bytes[HEADER_SIZE..]), bytes);
}

#[test]
fn a_file_cut_at_any_length_is_truncated() {
    let bytes = sample::bytes();
    for length in 0..bytes.len() {
        let needed = if length < HEADER_SIZE { HEADER_SIZE } else { bytes.len() } as u64;
        let expected = CheckpointError::Truncated { needed, found: length as u64 };
        assert_eq!(refusal(&bytes[..length], PROGRAM), expected);
    }
}

#[test]
fn a_cut_or_an_addition_is_corrupt_even_under_a_right_header() {
    let content = sample::bytes().split_off(HEADER_SIZE);
    let longer = [&content[..], &[0]].concat();
    for length in (0..=longer.len()).filter(|&length| length != content.len()) {
        let error = refusal(&with_header(&longer[..length]), PROGRAM);
        assert!(matches!(error, CheckpointError::Corrupt(_)), "{length}: {error}");
    }
}

#[test]
fn every_flipped_bit_is_refused_with_its_cause() {
    let mut bytes = sample::bytes();
    for (at, bit) in (0..bytes.len()).flat_map(|at| (0..8).map(move |bit| (at, 1 << bit))) {
        bytes[at] ^= bit;
        match (at, refusal(&bytes, PROGRAM)) {
            (0..8, CheckpointError::NotACheckpoint) | (8..12, CheckpointError::Version(_)) => {}
            // These are other versions that exist.
            (8, CheckpointError::Corrupt(_)) if bytes[8] <= 6 => {}
            (16..24, CheckpointError::Truncated { .. } | CheckpointError::Corrupt(_)) => {}
            (12..16 | 24.., CheckpointError::Corrupt(cause)) if cause.contains("checksum") => {}
            (_, error) => panic!("byte {at}: {error}"),
        }
        bytes[at] ^= bit;
    }
}

#[test]
fn a_later_version_is_named_whatever_follows_it() {
    let mut bytes = sample::bytes();
    bytes[8] = 7;
    bytes[12..].fill(0xff);
    assert_eq!(refusal(&bytes, PROGRAM), CheckpointError::Version(7));
}

#[test]
fn stray_bytes_are_counted() {
    let error = refusal(&[sample::bytes(), vec![0; 3]].concat(), PROGRAM);
    assert_eq!(error.to_string(), "the checkpoint is corrupt: 3 stray bytes follow it");
}

#[test]
fn open_tells_a_missing_file_from_a_foreign_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let error = Checkpoint::open(&path, PROGRAM).unwrap_err();
    assert!(matches!(error, CheckpointError::Io { kind: ErrorKind::NotFound, .. }));
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    fs::write(&path, "k,v\n").unwrap();
    assert_eq!(Checkpoint::open(&path, PROGRAM).unwrap_err(), CheckpointError::NotACheckpoint);
}

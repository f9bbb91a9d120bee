//! Seeded changes under a repaired header. Each is refused, or gives a runtime that works.

use fastrand::Rng;
use warpring::{Checkpoint, Error, Program, block_on};

use crate::actors::PROGRAM;
use crate::repair::{HEADER_SIZE, with_header};
use crate::{runtime, saved};

const EDGES: [u64; 10] =
    [0, 1, 2, 3, 4095, 1 << 16, 1 << 31, u32::MAX as u64 - 1, u64::MAX >> 1, u64::MAX];

fn mutate(content: &mut Vec<u8>, random: &mut Rng) {
    let [at, from] = [(); 2].map(|()| random.usize(..content.len() - 32));
    let length = random.usize(1..32);
    match random.u8(..8) {
        0 | 1 => content[at] ^= 1 << random.u8(..8),
        2 => content[at] = random.u8(..4),
        3..=5 => {
            let (edge, width) = (random.choice(EDGES).unwrap(), 4 << random.u8(..2));
            content[at..at + width].copy_from_slice(&edge.to_le_bytes()[..width]);
        }
        6 => content.copy_within(from..from + length, at),
        _ => drop(content.splice(at..at + random.usize(..32), content[from..][..length].to_vec())),
    }
}

/// Whether it was restored. What was must also save again, and shut down.
fn exercise(checkpoint: Checkpoint, program: Program) -> bool {
    let runtime = runtime(program);
    match block_on(runtime.restore(checkpoint)) {
        Ok(()) => {}
        Err(Error::Invalid(_) | Error::Exhausted(_) | Error::Checkpoint(_)) => return false,
        Err(error) => panic!("{error}"),
    }
    Checkpoint::from_bytes(&saved(&runtime, &[]), program).unwrap();
    block_on(runtime.shutdown()).unwrap();
    true
}

fn mutate_each_way(file: &[u8], program: Program, seeds: u64) {
    let original = &file[HEADER_SIZE..];
    let (mut refused, mut restored) = (0, 0);
    for seed in 0..seeds {
        let (mut content, mut random) = (original.to_vec(), Rng::with_seed(seed));
        (0..random.u8(1..4)).for_each(|_| mutate(&mut content, &mut random));
        // A failing test shows this.
        println!("seed {seed}");
        let mut bytes = with_header(&content);
        // The checksum does not cover the version.
        bytes[8] = file[8];
        match Checkpoint::from_bytes(&bytes, program).is_ok_and(|it| exercise(it, program)) {
            true => restored += 1,
            false => refused += 1,
        }
    }
    assert!(refused.min(restored) > seeds / 10, "{refused} refused, {restored} restored");
}

#[test]
fn a_changed_file_is_refused_or_restored() {
    mutate_each_way(include_bytes!("v1.checkpoint"), PROGRAM, 2000);
}

#[test]
fn a_changed_file_of_version_2_is_refused_or_restored() {
    mutate_each_way(include_bytes!("v2.checkpoint"), PROGRAM, 500);
}

#[test]
fn a_changed_file_with_keys_and_rounds_is_refused_or_restored() {
    mutate_each_way(include_bytes!("v4.checkpoint"), crate::versions3to5::PROGRAM, 2000);
}

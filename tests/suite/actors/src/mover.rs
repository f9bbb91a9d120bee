//! An actor whose handler is all copies, of each kind that LLVM makes a loop of.

use warpring_core::prelude::*;

#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(8))]
pub struct Mover(pub [u8; 400]);

/// Replies with whether the two ranges were equal at first, and with the digest of the new state.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub way: u16,
    pub from: u16,
    pub to: u16,
    pub length: u16,
}

impl Move {
    pub const WAYS: u16 = 6;
}

impl Mover {
    pub fn digest(&self) -> u64 {
        let words = self.0.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        words.fold(0, |digest: u64, word| {
            (digest.rotate_left(7) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    }

    pub fn apply(&mut self, Move { way, from, to, length }: Move) -> bool {
        let ([from, to, length], bytes) = ([from, to, length].map(usize::from), &mut self.0);
        let were_equal = bytes[from..][..length] == bytes[to..][..length];
        match way {
            0 => bytes.copy_within(from..from + length, to),
            1 => bytes[to..][..length].fill(from as u8),
            2 => bytes[to..][..length].fill(0xA7),
            3 => {
                let old = core::hint::black_box(*bytes);
                bytes[to..][..length].copy_from_slice(&old[from..][..length]);
            }
            // With ranges that overlap, this repeats a pattern.
            4 => (0..length.min(400 - from).min(400 - to))
                .for_each(|at| bytes[to + at] = bytes[from + at]),
            _ => (0..)
                .zip(bytes)
                .for_each(|(at, byte): (u32, _)| *byte = (at * 151 + from as u32) as u8),
        }
        were_equal
    }
}

impl Handler<Move> for Mover {
    type Reply = [u64; 2];

    fn handle(&mut self, change: Move, _: &mut Context<'_>) -> Result<[u64; 2], Fault> {
        Ok([self.apply(change).into(), self.digest()])
    }
}

/// Moves this many bytes from the start of the state to 16 bytes further on.
#[data]
pub struct Shift(pub u32);

impl Handler<Shift> for Mover {
    type Reply = ();

    fn handle(&mut self, Shift(length): Shift, _: &mut Context<'_>) -> Result<(), Fault> {
        self.0.copy_within(..length as usize, 16);
        Ok(())
    }
}

actor!(Mover: Move, Shift);
program!(pub Movers: Mover);

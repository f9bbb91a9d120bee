//! The work that every contender gets, and the sequential program that checks it.

use std::time::Duration;

use warpring_core::prelude::*;

use crate::contest::Sampler;

/// The tokens that are under way at once.
pub const TOKENS: u32 = 1_000;
/// The actors that each token visits in one sample.
pub const HOPS: u32 = 1_000;

#[data]
#[derive(Clone, Copy)]
pub struct Token {
    /// How many visits are to follow this one.
    pub left: u32,
    /// The state of a linear congruential generator.
    pub random: u32,
}

#[derive(Clone, Copy)]
pub enum Route {
    /// Each actor passes to the next.
    Ring,
    /// Each actor passes to one that the token's generator picks.
    Random,
}

impl Route {
    pub const fn actors(self) -> u32 {
        match self {
            Self::Ring => 1_000,
            Self::Random => 1_000_000,
        }
    }

    /// Each token, with the actor that gets it first. They start evenly spaced.
    pub fn starts(self) -> impl Iterator<Item = (u32, Token)> {
        (0..TOKENS).map(move |number| {
            let token = Token { left: HOPS - 1, random: number.wrapping_mul(0x9E37_79B9) };
            (number * (self.actors() / TOKENS), token)
        })
    }

    /// Where a token goes from the actor `index`, unless this was its last visit.
    #[inline]
    pub fn hop(self, index: u32, token: Token) -> Option<(u32, Token)> {
        let left = token.left.checked_sub(1)?;
        Some(match self {
            Self::Ring => {
                (if index + 1 == self.actors() { 0 } else { index + 1 }, Token { left, ..token })
            }
            Self::Random => {
                let random = token.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                let next = (u64::from(random) * u64::from(self.actors())) >> 32;
                (next as u32, Token { left, random })
            }
        })
    }

    /// Makes a sampler of `run`, which returns its time and how often each actor was visited.
    pub fn checked(self, mut run: impl FnMut() -> (Duration, Vec<u32>) + 'static) -> Sampler {
        let mut expected = vec![0; self.actors() as usize];
        for start in self.starts() {
            std::iter::successors(Some(start), |&(index, token)| self.hop(index, token))
                .for_each(|(index, _)| expected[index as usize] += 1);
        }
        Box::new(move || {
            let (time, visits) = run();
            assert!(visits == expected, "an actor has the wrong number of visits");
            time.as_nanos() as f64 / f64::from(TOKENS * HOPS)
        })
    }
}

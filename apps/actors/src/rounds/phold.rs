//! PHOLD, the usual benchmark of discrete events: each letter makes its receiver send another, to a random process.

use warpring_core::prelude::*;
use warpring_core::rounds::{Letters, Round, Rounds};

use super::exponential;

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub letters: u64,
    /// It depends on each letter's time and sender, and on their order.
    pub checksum: u64,
}

impl Process {
    #[inline(always)]
    pub fn receive(&mut self, time: u64, sender: u32) {
        self.letters += 1;
        self.checksum = (self.checksum ^ time ^ u64::from(sender) << 32)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(23);
    }
}

/// A letter's delay is the lookahead, and then an exponential time whose mean the settings are.
impl Rounds for Process {
    type Space = ();
    type View = ();
    type Push = Letters<()>;
    type Total = ();
    type Settings = f64;
    const LETTERS: u32 = 1;

    fn view(&self) {}

    #[inline(always)]
    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        // The first call is the only one with no letter, and starts one off.
        match round.sender() {
            Some(sender) => self.receive(round.time(), sender),
            None => round.sleep(),
        }
        let receiver = round.random_below(round.slots());
        round.send(
            round.lookahead() + exponential(*round.settings(), round.random()),
            receiver,
            (),
        );
        Ok(())
    }
}

actor!(Process; rounds);

//! Schelling's model of segregation. Whoever has too few neighbours of their own kind moves to a free cell.

use warpring_core::prelude::*;
use warpring_core::rounds::{Combine, Grid, Round, Rounds, Sum};

/// A cell of the town, with the kind of its household: 1 or 2, or 0 if it is free.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home(pub u8);

#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Combine)]
pub struct Mood {
    /// At the start of the round: how many households were unhappy, and how many like neighbours all had.
    pub unhappy: Sum<u32>,
    pub alike: Sum<u64>,
    pub claims: Sum<u32>,
}

/// In the first phase all look around. In the second the unhappy claim free cells, again and again until each has won one or
/// none is left. The settings are how many of its eight neighbours a household wants to be of its own kind.
impl Rounds for Home {
    type Space = Grid;
    type View = u8;
    type Push = ();
    type Total = Mood;
    type Settings = u8;
    const PHASES: u32 = 2;
    const CONTESTS: bool = true;

    #[inline(always)]
    fn view(&self) -> u8 {
        self.0
    }

    #[inline(always)]
    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        if round.phase() == 0 {
            let alike: u8 = round.around().into_iter().map(|kind| u8::from(kind == self.0)).sum();
            // With no branch here, the compiler can look around for many cells at once.
            let (alike, is_unhappy) =
                (alike * u8::from(self.0 != 0), (self.0 != 0) & (alike < *round.settings()));
            round.add(Mood {
                unhappy: Sum(is_unhappy.into()),
                alike: Sum(alike.into()),
                claims: Sum(0),
            });
            if is_unhappy {
                return Ok(());
            }
        } else if let Some(newcomer) = round.claimant() {
            self.0 = round.view(newcomer);
        } else if round.won().is_some() {
            self.0 = 0;
        } else if let Some(cell) = round.random_free() {
            round.claim(cell, round.random() as u32);
            round.add(Mood { claims: Sum(1), ..Mood::IDENTITY });
        }
        round.sleep_until_next_round();
        Ok(())
    }

    #[inline(always)]
    fn is_free(kind: &u8) -> bool {
        *kind == 0
    }

    fn repeats(_: u32, mood: &Mood, _: &u8) -> bool {
        mood.claims != Sum(0)
    }

    fn is_finished(mood: &Mood, _: &u8) -> bool {
        mood.unhappy == Sum(0)
    }
}

actor!(Home; rounds);

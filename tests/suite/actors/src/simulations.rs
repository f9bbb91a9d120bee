//! Actors in rounds that use simulated time, buffers and contests. As in `rounds.rs`, a plain loop can use their rules.

use warpring_core::prelude::*;
use warpring_core::rounds::{
    Combine, Fixed, Graph, Letters, Max, Min, Push, Round, Rounds, Sum, Vertex,
};

use crate::rounds::{Census, Deeds, mix};

#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// How often a letter is passed on, and to how many of the first actors.
    pub hops: u32,
    pub receivers: u32,
    /// Of 64 calls, how many send a second letter, and how many die.
    pub forks: u32,
    pub deaths: u32,
    /// By how much a letter to another actor is too early.
    pub haste: u64,
}

/// Passes letters on. Each has the number of hops that it has left.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Courier(pub u32);

impl Courier {
    /// `letter` has a sender and a value. `send` gets a delay, a receiver and a value.
    pub fn deliver(
        &mut self,
        (traffic, lookahead): (&Traffic, u64),
        [index, seen]: [u32; 2],
        (time, letter): (u64, Option<(u32, u32)>),
        mut send: impl FnMut(u64, u32, u32),
    ) -> Deeds {
        let (sender, hops) = letter.unwrap_or((u32::MAX, traffic.hops));
        self.0 =
            [seen, time as u32, (time >> 32) as u32, sender, hops].into_iter().fold(self.0, mix);
        let happens = |salt: u32, chances: u32| mix(self.0, salt) % 64 < chances;
        for salt in
            (10..).take(if hops == 0 { 0 } else { 1 + usize::from(happens(1, traffic.forks)) })
        {
            let (delay, receiver) =
                (u64::from(mix(self.0, salt) % 5), mix(salt, self.0) % traffic.receivers);
            match mix(self.0, salt + 2) % 16 {
                0..4 => send(delay, index, hops - 1),
                4 => send(1 << 40, receiver, 0),
                _ => send(lookahead - traffic.haste + delay, receiver, hops - 1),
            }
        }
        let births = letter.is_none() && happens(2, traffic.deaths);
        Deeds {
            push: None,
            sleeps: happens(3, 48),
            dies: happens(4, traffic.deaths),
            births: births.into(),
        }
    }
}

impl Rounds for Courier {
    type Space = ();
    type View = u32;
    type Push = Letters<u32>;
    type Total = Census;
    type Settings = Traffic;
    const BIRTHS: u32 = 1;
    const LETTERS: u32 = 2;

    fn view(&self) -> u32 {
        self.0
    }

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let deeds = self.deliver(
            (round.settings(), round.lookahead()),
            [round.index(), round.view(self.0 % round.slots())],
            (round.time(), round.sender().zip(round.letter())),
            |delay, receiver, hops| round.send(delay, receiver, hops),
        );
        round.add(Census { calls: Sum(1), weight: Sum(self.0 as f32 * round.random_fraction()) });
        (0..deeds.births).for_each(|_| round.give_birth(Self(!self.0)));
        deeds.dies.then(|| round.die());
        deeds.sleeps.then(|| round.sleep());
        Ok(())
    }
}

actor!(Courier; rounds);

#[data]
#[derive(Clone, Copy, Debug, PartialEq, Combine, Push)]
pub struct Charge {
    pub sums: [Sum<Fixed>; 2],
    pub least: Min<i32>,
}

#[data]
#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// A cell fires unless its value is a multiple of its element of this.
    pub moduli: Buffer<u32>,
    pub hits: Buffer<Sum<u64>>,
    pub peaks: Buffer<Max<f32>>,
    /// Whether a handler also reads a buffer that it adds to.
    pub peeks: bool,
}

/// Sleeps until a charge comes. It may then fire along its edges, each of which is its own delay.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spark(pub u32);

impl Spark {
    pub const ECHO: u32 = 7;

    /// Returns whether it fires.
    pub fn take(&mut self, time: u64, charge: Charge, modulus: u32) -> bool {
        let [a, b] = charge.sums.map(|sum| sum.0.to_bits() as u32);
        self.0 = [time as u32, a, b, charge.least.0 as u32].into_iter().fold(self.0, mix);
        !self.0.is_multiple_of(modulus)
    }

    /// Many charges are nothing, or cancel each other. They must wake their receiver all the same.
    pub fn charge(&self, delay: u32) -> Charge {
        let (sign, is_rich) = (f64::from(self.0 % 3) - 1.0, (self.0 / 3 + delay).is_multiple_of(4));
        let sums = [0.1 * sign, if is_rich { f64::from(self.0 % 1000) / 7.0 } else { 0.0 }];
        let least = if is_rich { Min(self.0 as i32 - (1 << 28)) } else { Min::IDENTITY };
        Charge { sums: sums.map(|sum| Sum(Fixed::from_f64(sum))), least }
    }
}

impl Rounds for Spark {
    type Space = Graph;
    type View = ();
    type Push = Charge;
    type Total = ();
    type Settings = Board;

    fn view(&self) {}

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let board = round.settings();
        let moduli = round.read(board.moduli)?;
        if self.take(round.time(), round.pushed(), moduli[round.index() as usize % moduli.len()]) {
            round.scatter();
            round.add_to(board.hits, self.0 as usize % 4, Sum(1))?;
            round.add_to(board.peaks, round.index() as usize % 2, Max(-(self.0 as f32)))?;
        } else if round.time() == 0 {
            round.push_after(Self::ECHO, round.index(), self.charge(0));
        }
        if board.peeks {
            round.read(board.hits)?;
        }
        round.sleep();
        Ok(())
    }
}

impl Vertex for Spark {
    type Edge = u32;
    type Gathered = ();

    fn scatter(&self, delay: &u32, (): &()) -> Option<Charge> {
        Some(self.charge(*delay))
    }

    fn delay(&self, delay: &u32) -> u32 {
        *delay
    }
}

actor!(Spark; rounds);

/// Claims resources and free actors until it has won, or has no tries left. The settings are how many resources there are.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bidder {
    pub value: u32,
    pub tries: u32,
}

pub enum Bid {
    Resource(u32),
    Actor(u32),
}

impl Bidder {
    /// `news` has what it has won, its claimant and a free actor. Returns a claim with its priority, of which there are few.
    pub fn bid(
        &mut self,
        phase: u32,
        resources: u32,
        news: [Option<u32>; 3],
    ) -> Option<(Bid, u32)> {
        self.value =
            news.into_iter().fold(self.value, |value, it| mix(value, it.map_or(0, |it| it + 1)));
        self.tries = match phase {
            0 => self.value % 6,
            _ if news[0].is_some() => 0,
            _ => self.tries.saturating_sub(1),
        };
        let resource = Bid::Resource(mix(self.value, 1) % resources);
        let bid = news[2].filter(|_| self.value & 8 == 0).map_or(resource, Bid::Actor);
        (phase == 1 && self.tries != 0).then_some((bid, mix(self.value, 2) % 3))
    }
}

impl Rounds for Bidder {
    type Space = ();
    type View = u32;
    type Push = ();
    type Total = Sum<u32>;
    type Settings = u32;
    const PHASES: u32 = 2;
    const CONTESTS: bool = true;

    fn view(&self) -> u32 {
        self.value
    }

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let news = [round.won(), round.claimant(), round.random_free()];
        if let Some((bid, priority)) = self.bid(round.phase(), *round.settings(), news) {
            match bid {
                Bid::Resource(number) => round.claim_resource(number, priority),
                Bid::Actor(index) => round.claim(index, priority),
            }
            round.add(Sum(1));
        }
        if round.phase() == 1 || self.tries == 0 {
            round.sleep_until_next_round();
        }
        Ok(())
    }

    fn is_free(value: &u32) -> bool {
        value.is_multiple_of(5)
    }

    fn repeats(_: u32, claims: &Sum<u32>, _: &u32) -> bool {
        claims.0 != 0
    }
}

actor!(Bidder; rounds);

//! Actors that move in rounds. Each keeps its rule apart from the runtime, so that a plain loop can use it too.

use warpring_core::prelude::*;
use warpring_core::rounds::{
    Combine, Graph, Grid, Located, Min, Nearby, Round, Rounds, Sum, Vertex,
};

use crate::simulations::{Bidder, Courier, Spark};
use crate::{Counter, Get};

pub fn mix(a: u32, b: u32) -> u32 {
    let mixed = (a ^ b.wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    (mixed ^ mixed >> 15).wrapping_mul(0xc2b2_ae35) >> 3
}

/// What goes wrong, and where.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub enum Mishap {
    #[default]
    None,
    /// In this round, for each index from the second number on.
    Fault(u64, u32),
    Panic(u64, u32),
    /// In this round, at this index alone.
    Hang(u64, u32),
    /// The check of a total panics once it has counted this many.
    PanicInTotal(u64),
}

#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// Of 64 calls, how many sleep, die and give birth.
    pub sleeps: u32,
    pub deaths: u32,
    pub births: u32,
    pub pushes: bool,
    /// A run stops when a round has at least this many calls, unless it is 0.
    pub enough: u64,
    pub mishap: Mishap,
}

/// The sum of floats depends on the order.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Combine)]
pub struct Census {
    pub calls: Sum<u64>,
    pub weight: Sum<f32>,
}

/// It has no space, and does a little of everything, in two phases.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Creature {
    pub value: u32,
    pub calls: u32,
    /// It depends on the runtime's random numbers and on the order of the total, so no plain loop has it.
    pub luck: u32,
}

/// What a creature does, beside changing.
pub struct Deeds {
    pub push: Option<(u32, u32)>,
    pub sleeps: bool,
    pub dies: bool,
    pub births: u32,
}

impl Creature {
    /// `seen` has the view that it asked for, what was pushed, and the last round's calls.
    pub fn live(&mut self, habits: &Habits, slots: u32, seen: [u32; 4]) -> Deeds {
        self.value = seen.into_iter().fold(self.value, mix);
        self.calls += 1;
        let happens = |salt: u32, chances: u32| mix(self.value, salt) % 64 < chances;
        Deeds {
            push: (habits.pushes && happens(1, 20))
                .then(|| (mix(self.value, 2) % slots, self.value)),
            sleeps: happens(3, habits.sleeps),
            dies: happens(4, habits.deaths),
            births: u32::from(happens(5, habits.births)) + u32::from(happens(5, habits.births / 4)),
        }
    }

    pub fn child(&self, number: u32) -> Self {
        Self { value: mix(self.value, 6 + number), calls: 0, luck: 0 }
    }
}

impl Rounds for Creature {
    type Space = ();
    type View = u32;
    type Push = Sum<u32>;
    type Total = Census;
    type Settings = Habits;
    const PHASES: u32 = 2;
    const BIRTHS: u32 = 2;

    fn view(&self) -> u32 {
        self.value
    }

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let (habits, now) = (round.settings(), (round.number(), round.index()));
        match habits.mishap {
            Mishap::Fault(number, first) if now.0 == number && now.1 >= first => {
                return Err(Fault::new(now.1));
            }
            Mishap::Panic(number, first) if now.0 == number && now.1 >= first => panic!("as asked"),
            Mishap::Hang(number, index) if now == (number, index) => loop {
                core::hint::black_box(());
            },
            _ => {}
        }
        let (last, seen) = (round.last_total(), round.view(self.value % round.slots()));
        let seen = [seen, round.pushed().0, last.calls.0 as u32, round.phase()];
        let deeds = self.live(habits, round.slots(), seen);
        self.luck = mix(
            self.luck ^ last.weight.0.to_bits(),
            round.random_below(1000) ^ round.random() as u32,
        );
        round.add(Census {
            calls: Sum(1),
            weight: Sum(self.value as f32 * round.random_fraction()),
        });
        deeds.push.inspect(|&(index, value)| round.push(index, Sum(value)));
        (0..deeds.births).for_each(|number| round.give_birth(self.child(number)));
        if deeds.dies {
            round.die();
        }
        if deeds.sleeps {
            round.sleep();
        }
        Ok(())
    }

    fn is_finished(total: &Census, habits: &Habits) -> bool {
        assert!(!matches!(habits.mishap, Mishap::PanicInTotal(calls) if total.calls.0 >= calls));
        habits.enough != 0 && total.calls.0 >= habits.enough
    }
}

impl Handler<Get> for Creature {
    type Reply = Self;

    fn handle(&mut self, _: Get, _: &mut Context<'_>) -> Result<Self, Fault> {
        Ok(*self)
    }
}

/// Sets the value, and wakes the actor or stops it.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Poke {
    pub value: u32,
    pub wakes: bool,
    pub stops: bool,
}

impl Handler<Poke> for Creature {
    type Reply = ();

    fn handle(&mut self, poke: Poke, context: &mut Context<'_>) -> Result<(), Fault> {
        self.value = poke.value;
        if poke.wakes {
            context.wake();
        }
        if poke.stops {
            context.stop_self();
        }
        Ok(())
    }
}

actor!(Creature: Get, Poke; rounds);

/// Mixes all that it sees on a grid. With the setting, it sleeps now and then, and wakes its neighbour.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile(pub u32);

impl Rounds for Tile {
    type Space = Grid;
    type View = u32;
    type Push = ();
    type Total = Sum<u64>;
    type Settings = bool;

    fn view(&self) -> u32 {
        self.0
    }

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let seen = round.around().into_iter().chain([round.at(-70, 5)]).chain(round.coordinates());
        self.0 = seen.fold(self.0, mix);
        round.add(Sum(self.0.into()));
        if *round.settings() && self.0.is_multiple_of(3) {
            round.sleep();
            round.wake(round.index_at(1, -1));
        }
        Ok(())
    }
}

actor!(Tile; rounds);

/// Sums its neighbours' weights, and passes the least label on along each edge, with that edge's toll.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Town {
    pub weight: f32,
    pub label: u32,
    pub neighbours: u32,
}

impl Rounds for Town {
    type Space = Graph;
    type View = Self;
    type Push = Min<u32>;
    type Total = ();
    type Settings = ();

    fn view(&self) -> Self {
        *self
    }

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let Census { calls, weight } = round.gathered();
        (self.neighbours, self.weight) = (calls.0 as u32, 1.0 + weight.0 / (calls.0 + 1) as f32);
        assert_eq!(round.targets().len(), self.neighbours as usize);
        if round.number() == 0 {
            round.edges().iter_mut().for_each(|toll| *toll += 1);
        }
        if round.number() == 0 || round.pushed().0 < self.label {
            self.label = self.label.min(round.pushed().0);
            round.scatter();
        }
        round.sleep();
        Ok(())
    }
}

impl Vertex for Town {
    type Edge = u32;
    type Gathered = Census;

    fn gather(&self, _: &u32, target: &Self) -> Census {
        Census { calls: Sum(1), weight: Sum(target.weight) }
    }

    fn scatter(&self, toll: &u32, target: &Self) -> Option<Min<u32>> {
        assert!(*toll != u32::MAX, "as asked");
        Some(self.label.saturating_add(*toll)).filter(|&label| label < target.label).map(Min)
    }
}

actor!(Town; rounds);

/// Wanders, and sums up those that it sees. With the setting, it also sleeps, pushes, dies and gives birth.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mote<const D: usize> {
    pub position: [f32; D],
    pub value: u32,
    /// It depends on the order of the neighbours, so no plain loop has it.
    pub trail: u32,
}

impl<const D: usize> Mote<D> {
    /// `seen` is the wrapping sum of `mix(index, view)` over its neighbours.
    pub fn live(&mut self, seen: u32, pushed: u32, slots: u32) -> Deeds {
        self.value = mix(mix(self.value, seen), pushed);
        for (axis, along) in (10..).zip(&mut self.position) {
            *along += (mix(self.value, axis) % 9) as f32 / 4.0 - 1.0;
        }
        let happens = |salt: u32, chances: u32| mix(self.value, salt) % 64 < chances;
        Deeds {
            push: happens(1, 30).then(|| (mix(self.value, 2) % slots, self.value)),
            sleeps: happens(3, 10),
            dies: happens(4, 5),
            births: happens(5, 6).into(),
        }
    }

    pub fn child(&self) -> Self {
        Self { value: !self.value, trail: 0, ..*self }
    }
}

macro_rules! motes {
    ($($dimensions:literal),*) => {$(
        impl Rounds for Mote<$dimensions> {
            type Space = Nearby<$dimensions>;
            type View = u32;
            type Push = Sum<u32>;
            type Total = Sum<f32>;
            type Settings = bool;
            const BIRTHS: u32 = 1;

            fn view(&self) -> u32 {
                self.value
            }

            fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
                let mut seen = round.view(self.value % round.slots());
                for other in round.nearby() {
                    seen = seen.wrapping_add(mix(other.index, other.view));
                    self.trail = mix(self.trail, other.offset[1].to_bits());
                    round.add(Sum(other.distance_squared));
                }
                let deeds = self.live(seen, round.pushed().0, round.slots());
                if *round.settings() {
                    deeds.push.inspect(|&(index, value)| round.push(index, Sum(value)));
                    (0..deeds.births).for_each(|_| round.give_birth(self.child()));
                    deeds.dies.then(|| round.die());
                    deeds.sleeps.then(|| round.sleep());
                }
                Ok(())
            }
        }

        impl Located<$dimensions> for Mote<$dimensions> {
            fn position(&self) -> [f32; $dimensions] {
                self.position
            }
        }

        actor!(Mote<$dimensions>; rounds);
    )*};
}

motes!(2, 3);

program!(pub InRounds: Creature, Tile, Town, Mote<2>, Mote<3>, Courier, Spark, Bidder, Counter);

//! The Circles benchmark of FLAME GPU 2. Agents push near neighbours away and pull farther ones, and so gather
//! into shells.

use warpring_core::prelude::*;
use warpring_core::rounds::{Located, Nearby, Round, Rounds};

pub const RADIUS: f32 = 2.0;

/// The mean pull of an agent's neighbours.
#[derive(Debug, Default)]
pub struct Pulls {
    sum: [f32; 3],
    count: u32,
}

/// `sin(2π · turns)` from 0 to 1, to within 1e-6. It has no branch and no `f64`, which `libm::sinf` has.
#[inline(always)]
fn sine_of_turns(turns: f32) -> f32 {
    // The curve is odd about half a turn, and even about a quarter.
    let from_half = 0.5 - turns;
    let angle = core::f32::consts::TAU * (0.25 - (0.25 - from_half.abs()).abs());
    // The Taylor series, up to the eleventh power.
    let factors = [1.0 / 110.0, 1.0 / 72.0, 1.0 / 42.0, 1.0 / 20.0, 1.0 / 6.0];
    let series =
        factors.into_iter().fold(1.0, |rest, factor| 1.0 - factor * (angle * angle) * rest);
    (angle * series).copysign(from_half)
}

impl Pulls {
    /// A neighbour at a distance d, with 0 < d < R, pulls with 0.05 · sin(−2π · d / R).
    #[inline(always)]
    pub fn add(&mut self, offset: [f32; 3], distance_squared: f32) {
        self.add_with(sine_of_turns, offset, distance_squared);
    }

    #[inline(always)]
    fn add_with(
        &mut self,
        sine_of_turns: impl Fn(f32) -> f32,
        offset: [f32; 3],
        distance_squared: f32,
    ) {
        if distance_squared > 0.0 && distance_squared < RADIUS * RADIUS {
            let distance = warpring_core::math::sqrtf(distance_squared);
            let strength = -0.05 * sine_of_turns(distance / RADIUS) / distance;
            self.sum = core::array::from_fn(|axis| self.sum[axis] + strength * offset[axis]);
            self.count += 1;
        }
    }

    #[inline(always)]
    pub fn apply(&self, position: [f32; 3]) -> [f32; 3] {
        core::array::from_fn(|axis| position[axis] + self.sum[axis] / self.count.max(1) as f32)
    }
}

macro_rules! agent {
    ($(#[$attribute:meta])* $name:ident, $sine_of_turns:expr) => {
        $(#[$attribute])*
        #[data]
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name {
            pub position: [f32; 3],
        }

        impl Rounds for $name {
            type Space = Nearby<3>;
            type View = ();
            type Push = ();
            type Total = ();
            type Settings = ();

            fn view(&self) {}

            #[inline(always)]
            fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
                let mut pulls = Pulls::default();
                for neighbour in round.nearby() {
                    pulls.add_with($sine_of_turns, neighbour.offset, neighbour.distance_squared);
                }
                self.position = pulls.apply(self.position);
                Ok(())
            }
        }

        impl Located<3> for $name {
            #[inline(always)]
            fn position(&self) -> [f32; 3] {
                self.position
            }
        }

        actor!($name; rounds);
    };
}

agent!(Agent, sine_of_turns);
agent!(
    /// It calls `sinf`, as the benchmark's own agents do.
    SinfAgent,
    |turns| libm::sinf(core::f32::consts::TAU * turns)
);

#[cfg(test)]
mod tests {
    #[test]
    fn the_sine_is_within_its_bound() {
        for step in 0..=100_000 {
            let turns = step as f32 / 100_000.0;
            let exact = libm::sin(core::f64::consts::TAU * f64::from(turns));
            assert!((f64::from(super::sine_of_turns(turns)) - exact).abs() < 1e-6, "{turns}");
        }
    }
}

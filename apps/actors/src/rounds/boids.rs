//! Reynolds' flocking birds on a torus. The weights are those that MASON's and krABMaga's Flockers use.

use warpring_core::math::sqrtf;
use warpring_core::prelude::*;
use warpring_core::rounds::{Located, Nearby, Round, Rounds};

pub const SIGHT: f32 = 10.0;
/// How far a bird flies in a round.
const SPEED: f32 = 0.7;

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bird {
    pub position: [f32; 2],
    pub heading: [f32; 2],
}

/// What a bird makes of those that it sees.
#[derive(Debug, Default)]
pub struct Flock {
    /// The sums of their offsets, of the same weighted towards the nearest, and of their headings.
    offsets: [f32; 2],
    crowding: [f32; 2],
    headings: [f32; 2],
    count: u32,
}

impl Flock {
    #[inline(always)]
    pub fn add(&mut self, offset: [f32; 2], distance_squared: f32, heading: [f32; 2]) {
        let nearness = 1.0 / (distance_squared * distance_squared + 1.0);
        for axis in 0..2 {
            self.offsets[axis] += offset[axis];
            self.crowding[axis] += offset[axis] * nearness;
            self.headings[axis] += heading[axis];
        }
        self.count += 1;
    }
}

#[inline(always)]
fn with_length([x, y]: [f32; 2], length: f32) -> [f32; 2] {
    let own = sqrtf(x * x + y * y);
    if own > 0.0 { [x / own * length, y / own * length] } else { [0.0; 2] }
}

impl Bird {
    /// Turns towards the flock, away from the nearest and a little at random, and flies on in a square of this side.
    #[inline(always)]
    pub fn fly(&mut self, flock: &Flock, side: f32, random: u64) {
        let whim = with_length([random as i32 as f32, (random >> 32) as i32 as f32], 0.055);
        let count = flock.count.max(1) as f32;
        let wish = |axis: usize| {
            let social = 0.08 * flock.offsets[axis] - 400.0 * flock.crowding[axis]
                + 0.7 * flock.headings[axis] / count;
            self.heading[axis] + social / count + whim[axis]
        };
        self.heading = with_length([wish(0), wish(1)], SPEED);
        for (along, step) in self.position.iter_mut().zip(self.heading) {
            let moved = *along + step;
            *along = moved
                + if moved < 0.0 {
                    side
                } else if moved >= side {
                    -side
                } else {
                    0.0
                };
        }
    }
}

/// The settings are the side of the square.
impl Rounds for Bird {
    type Space = Nearby<2>;
    type View = [f32; 2];
    type Push = ();
    type Total = ();
    type Settings = f32;

    #[inline(always)]
    fn view(&self) -> [f32; 2] {
        self.heading
    }

    #[inline(always)]
    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let mut flock = Flock::default();
        for other in round.nearby() {
            flock.add(other.offset, other.distance_squared, other.view);
        }
        self.fly(&flock, *round.settings(), round.random());
        Ok(())
    }
}

impl Located<2> for Bird {
    #[inline(always)]
    fn position(&self) -> [f32; 2] {
        self.position
    }
}

actor!(Bird; rounds);

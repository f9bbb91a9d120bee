//! Plain programs for the models of agents that move.

extern crate std;

use std::vec;
use std::vec::Vec;

use warpring_core::rounds::{Cells, Sum, random_number};

use super::Rows;
use crate::rounds::boids::{Bird, Flock, SIGHT};
use crate::rounds::schelling::Mood;

/// Schelling's model on a square torus, with the same contests as the actors have.
#[derive(Debug)]
pub struct Town {
    pub kinds: Vec<u8>,
    side: usize,
    wanted: u8,
    seed: u64,
    round: u64,
    /// The free cells in order, and the best claim to each.
    free: Vec<u32>,
    claims: Vec<u64>,
}

impl Town {
    pub fn new(kinds: Vec<u8>, side: usize, wanted: u8, seed: u64) -> Self {
        let free = Vec::from_iter((0..).zip(&kinds).filter(|cell| *cell.1 == 0).map(|cell| cell.0));
        Self { claims: vec![0; free.len()], kinds, side, wanted, seed, round: 0, free }
    }

    /// The unhappy households, and how many like neighbours all have.
    fn look_around(&self) -> (Vec<u32>, u64) {
        let (side, mut unhappy, mut all) = (self.side, Vec::new(), 0);
        let mut alike = vec![0u8; side];
        for row in 0..side {
            let [above, own, below] =
                [side - 1, 0, 1].map(|down| &self.kinds[(row + down) % side * side..][..side]);
            let count = |above: [u8; 3], own: [u8; 3], below: [u8; 3]| {
                let same = |kind: u8| u8::from(kind == own[1]);
                above.map(same).into_iter().chain(below.map(same)).sum::<u8>()
                    + same(own[0])
                    + same(own[2])
            };
            for column in [0, side - 1] {
                let three = |row: &[u8]| [side - 1, 0, 1].map(|right| row[(column + right) % side]);
                alike[column] = count(three(above), three(own), three(below));
            }
            // The compiler vectorizes these two loops.
            let windows = above.array_windows().zip(own.array_windows()).zip(below.array_windows());
            alike[1..]
                .iter_mut()
                .zip(windows)
                .for_each(|(alike, ((above, own), below))| *alike = count(*above, *own, *below));
            all += u64::from(
                alike
                    .iter()
                    .zip(own)
                    .map(|(&alike, &kind)| u32::from(alike * u8::from(kind != 0)))
                    .sum::<u32>(),
            );
            for (first, (alike, own)) in
                (row * side..).step_by(32).zip(alike.chunks(32).zip(own.chunks(32)))
            {
                let is_unhappy = |(&alike, &kind): (&u8, &u8)| (kind != 0) & (alike < self.wanted);
                if alike.iter().zip(own).fold(false, |any, cell| any | is_unhappy(cell)) {
                    unhappy.extend(
                        (first as u32..)
                            .zip(alike.iter().zip(own))
                            .filter(|cell| is_unhappy(cell.1))
                            .map(|cell| cell.0),
                    );
                }
            }
        }
        (unhappy, all)
    }

    pub fn round(&mut self) -> Mood {
        let (mut seekers, alike) = self.look_around();
        let mut mood =
            Mood { unhappy: Sum(seekers.len() as u32), alike: Sum(alike), claims: Sum(0) };
        // The cells that winners leave are free from the phase after the next.
        let (mut step, mut left) = (1, Vec::new());
        loop {
            let mut leaving = Vec::new();
            if self.free.is_empty() {
                seekers.clear();
            }
            let draw = |seeker, number| random_number(self.seed, self.round, step, seeker, number);
            let place = |&seeker: &u32| {
                ((u128::from(draw(seeker, 0)) * self.free.len() as u128) >> 64) as usize
            };
            let places = Vec::from_iter(seekers.iter().map(place));
            for (&seeker, &place) in seekers.iter().zip(&places) {
                self.claims[place] =
                    self.claims[place].max(draw(seeker, 1) << 32 | u64::from(!seeker));
            }
            mood.claims.0 += seekers.len() as u32;
            let mut places = places.into_iter();
            seekers.retain(|&seeker| {
                let place = places.next().unwrap_or(0);
                let has_won = self.claims[place] as u32 == !seeker;
                if has_won {
                    self.kinds[self.free[place] as usize] =
                        core::mem::take(&mut self.kinds[seeker as usize]);
                    leaving.push(seeker);
                }
                !has_won
            });
            if leaving.is_empty() && left.is_empty() {
                break;
            }
            let mut claims = self.claims.iter_mut();
            self.free.retain(|_| claims.next().is_some_and(|claim| core::mem::take(claim) == 0));
            self.free.append(&mut left);
            // This sort finds the two runs, and only merges them.
            self.free.sort();
            (step, left) = (step + 1, leaving);
        }
        self.round += 1;
        mood
    }
}

/// One round of Boids with cell lists. It meets the neighbours in the same order as the actors do.
pub fn boids(birds: &mut [Bird], side: f32, seed: u64, round: u64) {
    let cells =
        Cells::new(SIGHT, &[0.0; 2], &[side; 2], true).expect("the actors have the same space");
    let [width, height, _] = cells.sides();
    let sightings = (0..).zip(birds.iter()).map(|(index, bird)| {
        let position = cells.wrap(bird.position);
        let [x, y, _] = cells.locate(position);
        (y * width + x, (position, bird.heading, index))
    });
    let sorted: Rows<([f32; 2], [f32; 2], u32)> = Rows::new((width * height) as usize, sightings);
    // The three cells around one along an axis, each with the bird's coordinate as they see it.
    let around = |cell: u32, count: u32, along: f32| {
        let before = if cell == 0 { (count - 1, along + side) } else { (cell - 1, along) };
        [
            before,
            (cell, along),
            if cell + 1 == count { (0, along - side) } else { (cell + 1, along) },
        ]
    };
    for &(own, _, index) in &sorted.items {
        let ([column, row, _], mut flock) = (cells.locate(own), Flock::default());
        for (row, y) in around(row, height, own[1]) {
            for (column, x) in around(column, width, own[0]) {
                for &(other, heading, other_index) in sorted.of((row * width + column) as usize) {
                    let [x, y] = [other[0] - x, other[1] - y];
                    if x * x + y * y <= SIGHT * SIGHT && other_index != index {
                        flock.add([x, y], x * x + y * y, heading);
                    }
                }
            }
        }
        birds[index as usize].fly(&flock, side, random_number(seed, round, 0, index, 0));
    }
}

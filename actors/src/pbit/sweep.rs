//! Discrete sweeps and energies: lanes across the sites of a colour, vectors across replicas.

use core::f64::consts::LOG2_E;

use warpring_core::Elements;

use super::graph::{ONES, Spins, View, WIDTH, WORDS};
use super::maths::{STEEPEST, draw, draw_short, exp2};

/// A spin flips with the probability `chance / (offset + 2^max(least, β·ΔE·log₂e))`.
#[derive(Clone, Copy)]
pub struct Acceptance {
    chance: f32,
    offset: f32,
    least: f32,
}

impl Acceptance {
    /// One proposal in 32 is left out. If every flip that costs nothing were made, sweeps in a fixed
    /// order would not reach every state: on a ring they conserve the drift of the domain walls.
    pub const METROPOLIS: Self = Self { chance: 31.0 / 32.0, offset: 0.0, least: 0.0 };
    pub const GIBBS: Self = Self { chance: 1.0, offset: 1.0, least: -STEEPEST };
}

/// The factor that turns a spin times its field into `β·ΔE·log₂e`.
#[inline(always)]
pub fn steepness(beta: f64) -> f32 {
    (2.0 * LOG2_E * beta).min(f32::MAX.into()) as f32
}

/// Makes every spin random.
#[inline(always)]
pub fn scramble(spins: &mut Elements<'_, Spins>, key: u64) {
    spins.for_each(|site, spins| {
        let bits = draw(key, site as u64) as u32;
        for (number, word) in spins.words.iter_mut().enumerate() {
            *word = bits >> number & ONES;
        }
    });
}

/// Updates each site once. `spins` has room for the largest colour after the sites: the new spins
/// go there first, so that the old ones stay one slice, which the inner loop indexes with no branch.
#[inline(always)]
pub fn sweep<const NARROW: bool>(
    view: &View<'_>,
    spins: &mut Elements<'_, Spins>,
    Acceptance { chance, offset, least }: Acceptance,
    beta: f64,
    key: u64,
) {
    let (count, steepness, limit) = (view.sites.len(), steepness(beta), chance * 2_147_483_648.0);
    let mut start = 0;
    for &end in view.colours {
        let end = end as usize;
        let (old, mut new, _) = spins.focus(count..count + end - start);
        new.for_each(
            #[inline(always)]
            move |index, new| {
                let site = start + index;
                let (own, bias, key) = (old[site], view.biases[site], draw(key, site as u64));
                let pulls = view.pulls::<NARROW>(site, old);
                // Stage by stage, so that the four vectors' long chains of operations overlap.
                let (mut randoms, mut odds, mut words) = ([0.0; WIDTH], [0.0; WIDTH], own.words);
                for (replica, random) in randoms.iter_mut().enumerate() {
                    *random = (draw_short(key, replica as u32) >> 1 | 1) as i32 as f32;
                }
                for (byte, pulls) in pulls.iter().enumerate() {
                    for (word, pull) in pulls.iter().enumerate() {
                        odds[byte * WORDS + word] = own.times(byte, word, pull + bias) * steepness;
                    }
                }
                for odds in &mut odds {
                    *odds = exp2(*odds, least);
                }
                for byte in 0..4 {
                    for (word, bits) in words.iter_mut().enumerate() {
                        let replica = byte * WORDS + word;
                        let flips = randoms[replica] * (offset + odds[replica]) <= limit;
                        *bits ^= u32::from(flips) << (8 * byte);
                    }
                }
                new.words = words;
            },
        );
        let (_, mut colour, after) = spins.focus(start..end);
        let new = &after[count - end..];
        colour.for_each(
            #[inline(always)]
            |index, spins| *spins = new[index],
        );
        start = end;
    }
}

/// Shares the sites out over `parts`, and leaves in each its sites' energy in each replica. A
/// `Team::reduce` of so wide a value would make the device code twice as long.
#[inline(always)]
pub fn survey<const NARROW: bool>(
    view: &View<'_>,
    spins: &[Spins],
    parts: &mut Elements<'_, [f32; WIDTH]>,
) {
    let (count, share) = (view.sites.len(), view.sites.len().div_ceil(parts.len()));
    parts.for_each(
        #[inline(always)]
        move |number, part| {
            let mut energies = [0.0; WIDTH];
            for site in number * share..count.min((number + 1) * share) {
                let (own, bias) = (spins[site], view.biases[site]);
                for (byte, pulls) in view.pulls::<NARROW>(site, spins).iter().enumerate() {
                    for (word, pull) in pulls.iter().enumerate() {
                        energies[byte * WORDS + word] += own.times(byte, word, -0.5 * pull - bias);
                    }
                }
            }
            *part = energies;
        },
    );
}

/// A replica's energy, from what [`survey`] left.
#[inline(always)]
pub fn energy(parts: &[[f32; WIDTH]], replica: usize) -> f64 {
    parts.iter().fold(0.0, |sum, part| sum + f64::from(part[replica]))
}

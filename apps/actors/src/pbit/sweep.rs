//! Discrete sweeps and energies: lanes across the sites of a colour, vectors across replicas.

use core::f64::consts::LOG2_E;

use warpring_core::Elements;

use super::graph::{ONES, Spins, View, WIDTH, WORDS};
use super::maths::{STEEPEST, draw, draw_pair, exp2, number_of};
use super::screen::{BLOCK, Block, Screen, is_settled};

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

/// Calls `body` with each index below [`WORDS`]. The CPU gets a loop, which it vectorizes. The GPU
/// gets it unrolled, because an array stays in registers only if every index into it is a constant.
#[inline(always)]
fn for_each_word(mut body: impl FnMut(usize)) {
    if cfg!(target_arch = "nvptx64") {
        const { assert!(WORDS == 8) };
        body(0);
        body(1);
        body(2);
        body(3);
        body(4);
        body(5);
        body(6);
        body(7);
    } else {
        for word in 0..WORDS {
            body(word);
        }
    }
}

/// What is the same for every site in a sweep.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    pub view: View<'a>,
    pub screen: Option<Screen<'a>>,
    pub acceptance: Acceptance,
    pub steepness: f32,
    pub key: u64,
}

impl Sweep<'_> {
    /// A site's next spins. The screen is a fast approximation of this, and defers to it when unsure.
    #[inline(always)]
    fn update(&self, site: usize, spins: &[Spins]) -> Spins {
        let Acceptance { chance, offset, least } = self.acceptance;
        let (own, bias) = (&spins[site], self.view.biases[site]);
        let pulls = self.view.pulls(site, spins);
        let mut words = [0; WORDS];
        for_each_word(
            #[inline(always)]
            |word| {
                let bits = &mut words[word];
                *bits = own.words[word];
                let randoms = draw_pair(self.key, (site * WORDS + word) as u32);
                for (byte, pulls) in pulls.iter().enumerate() {
                    let odds =
                        exp2(own.times(byte, word, pulls[word] + bias) * self.steepness, least);
                    let random = (number_of(randoms, byte) >> 1 | 1) as i32 as f32;
                    let flips = random * (offset + odds) <= chance * 2_147_483_648.0;
                    *bits ^= u32::from(flips) << (8 * byte);
                }
            },
        );
        Spins { words }
    }

    /// Updates each site once. The CPU has one lane, which takes all the spins as one chunk.
    // On the GPU this is not inlined: sharing registers with the worker's step would make it spill.
    #[cfg_attr(target_arch = "nvptx64", inline(never))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
    pub fn run(self, spins: &mut Elements<'_, Spins>) {
        if cfg!(target_arch = "nvptx64") {
            self.site_by_lane(spins);
        } else {
            spins.for_each_chunk(
                usize::MAX,
                #[inline(always)]
                |_, spins| self.block_by_block(spins),
            );
        }
    }

    /// `spins` has room for the largest colour after the sites. The new spins go there first, so
    /// that the old ones stay one slice, which the inner loop indexes with no branch.
    #[inline(always)]
    fn site_by_lane(self, spins: &mut Elements<'_, Spins>) {
        let (count, mut start) = (self.view.sites.len(), 0);
        for &end in self.view.colours {
            let end = end as usize;
            let (old, mut new, _) = spins.focus(count..count + end - start);
            new.for_each(
                #[inline(always)]
                move |index, new| *new = self.update(start + index, old),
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

    /// The sweep on one CPU thread. The screen tries each block first, and `update` does the rest.
    #[inline(always)]
    fn block_by_block(self, spins: &mut [Spins]) {
        let (mut block, mut new) = (Block::default(), [Spins::default(); BLOCK]);
        let (rule, mut first) = ((self.acceptance.offset != 0.0, self.key), 0);
        for &end in self.view.colours {
            while first < end as usize {
                let new = &mut new[..(end as usize - first).min(BLOCK)];
                let declined = match &self.screen {
                    Some(screen) => {
                        screen.update(first, (spins, self.view.biases), rule, &mut block, new)
                    }
                    None => u32::MAX,
                };
                for (row, new) in new.iter().enumerate() {
                    let stands = declined >> row & 1 == 0 && is_settled(new);
                    spins[first + row] =
                        if stands { *new } else { self.update(first + row, spins) };
                }
                first += new.len();
            }
        }
    }
}

/// Shares the sites out over `parts`, and leaves in each its sites' energy in each replica. A
/// `Team::reduce` of so wide a value would make the device code twice as long.
#[cfg_attr(target_arch = "nvptx64", inline(never))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
pub fn survey(view: &View<'_>, spins: &[Spins], parts: &mut Elements<'_, [f32; WIDTH]>) {
    let (count, share) = (view.sites.len(), view.sites.len().div_ceil(parts.len()));
    parts.for_each(
        #[inline(always)]
        move |number, part| {
            let mut energies = [0.0; WIDTH];
            for site in number * share..count.min((number + 1) * share) {
                let (own, bias) = (spins[site], view.biases[site]);
                for (byte, pulls) in view.pulls(site, spins).iter().enumerate() {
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

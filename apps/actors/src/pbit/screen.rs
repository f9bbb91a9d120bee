//! The screen: a fast 16-bit version of the update rule, which decides nearly every CPU update.
//!
//! A vector holds twice as many 16-bit numbers as floats. The screen works from rounded weights and
//! the high half of each random number, with a bound on all its errors. If any replica is within
//! that bound of the threshold for a flip, it leaves the site to the full rule. So it never changes
//! a result, and the GPU, which has no such vectors, goes without it.
//!
//! The stages are separate loops over a block of sites, because those are what the optimizer
//! vectorizes well. Run the peers' comparison after any change.

use warpring_core::{BufferError, Team};
use zerocopy::{transmute_mut, transmute_ref};

use super::graph::{ONES, Spins, WORDS};
use super::maths::{ROUNDER, draw_pair};
use super::sketch::{Outline, Quad, Sketch};
use super::verdict::FlipTest;

/// How many sites are screened at once.
pub(super) const BLOCK: usize = 16;
/// A site's spins are this many 16-bit lanes, each with one replica in its low and its high byte.
pub(super) const LANES: usize = 2 * WORDS;
type Lanes = [u16; LANES];

/// Working memory, with a row for each site.
#[derive(Default)]
#[repr(C, align(32))]
pub(super) struct Block {
    /// The low replica's field, plus 256 times the high one's.
    mixed: [Lanes; BLOCK],
    /// The high replica's field.
    high: [Lanes; BLOCK],
    /// Two constants, repeated for every lane. If the loop did not load them from memory, the
    /// optimizer would widen its products to 32 bits.
    doubts: [Lanes; BLOCK],
    fractions: [Lanes; BLOCK],
    randoms: [[[u32; WORDS]; BLOCK]; 2],
}

/// A [`Sketch`] at one temperature.
#[derive(Clone, Copy)]
pub(super) struct Screen<'a> {
    outlines: &'a [Outline],
    quads: &'a [Quad],
    per_unit: f32,
    narrow: u16,
    test: FlipTest,
}

impl<'a> Screen<'a> {
    /// None on the device, with an empty sketch, or where it is too cold for 16 bits.
    #[inline(always)]
    pub fn new(
        team: &'a Team<'_>,
        sketch: &Sketch,
        steepness: f32,
    ) -> Result<Option<Self>, BufferError> {
        if cfg!(target_arch = "nvptx64") || sketch.unit == 0.0 {
            return Ok(None);
        }
        let (outlines, quads) = (team.read(sketch.outlines)?, team.read(sketch.quads)?);
        let test = FlipTest::new(steepness, sketch.unit, sketch.error as u16);
        let (per_unit, narrow) = (sketch.unit.recip() as f32, sketch.narrow as u16);
        Ok(test.map(|test| Self { outlines, quads, per_unit, narrow, test }))
    }

    /// Updates up to [`BLOCK`] sites from `first` on into `new`. Returns a bit mask of the sites
    /// that it cannot handle. Those, and the ones that fail [`is_settled`], need the full rule.
    #[inline(always)]
    pub fn update(
        &self,
        first: usize,
        (spins, biases): (&[Spins], &[f32]),
        (is_gibbs, key): (bool, u64),
        block: &mut Block,
        new: &mut [Spins],
    ) -> u32 {
        let (count, mut declined, mut worst) = (new.len().min(BLOCK), 0u32, 0);
        let (outlines, biases) = (&self.outlines[first..][..count], &biases[first..][..count]);
        if outlines.first().is_some_and(|first| self.test.doubt(first.error.into()).is_none()) {
            return u32::MAX;
        }
        for row in 0..count {
            let Outline { start, end, middle, room, error, lift } = outlines[row];
            let (mut offset, mut error) = (middle.wrapping_neg(), u32::from(error));
            if biases[row].to_bits() != 0 {
                let units = biases[row] * self.per_unit;
                declined |= u32::from(units.is_nan() || units.abs() > room.into()) << row;
                offset = offset.wrapping_add((units + ROUNDER).to_bits() as u16);
                error += u32::from(Outline::GRAIN / 2);
            }
            worst = worst.max(error);
            let quads = &self.quads[start as usize..end as usize];
            [block.mixed[row], block.high[row]] = if self.narrow == 0 {
                add_up::<false>(quads, spins, [offset.wrapping_mul(257), offset])
            } else {
                add_up::<true>(quads, spins, [lift, offset])
            };
        }
        let Some(doubt) = self.test.doubt(worst) else {
            return u32::MAX;
        };
        if self.narrow != 0 {
            self.widen(count, block);
        }
        block.doubts[..count].as_flattened_mut().fill(doubt);
        block.fractions[..count].as_flattened_mut().fill(self.test.fraction);
        let [evens, odds] = block.randoms.each_mut().map(|rows| rows[..count].as_flattened_mut());
        for (word, (even, odd)) in ((first * WORDS) as u32..).zip(evens.iter_mut().zip(odds)) {
            [*even, *odd] = draw_pair(key, word);
        }
        let own: &[Lanes] = transmute_ref!(&spins[first..][..count]);
        let new: &mut [Lanes] = transmute_mut!(&mut new[..count]);
        if is_gibbs {
            self.decide::<true>(own.as_flattened(), block, new.as_flattened_mut());
        } else {
            self.decide::<false>(own.as_flattened(), block, new.as_flattened_mut());
        }
        declined
    }

    /// Turns the rows of a narrow sketch into fields. Before, `mixed` has a sum in each byte, and
    /// `high` has the offset to add to both.
    #[inline(always)]
    fn widen(&self, count: usize, block: &mut Block) {
        let rows = block.mixed[..count].as_flattened_mut().iter_mut();
        for (mixed, high) in rows.zip(block.high.as_flattened_mut()) {
            (*mixed, *high) = (
                mixed.wrapping_mul(self.narrow).wrapping_add(high.wrapping_mul(257)),
                (*mixed >> 8).wrapping_mul(self.narrow).wrapping_add(*high),
            );
        }
    }

    #[inline(always)]
    fn decide<const GIBBS: bool>(&self, own: &[u16], block: &Block, new: &mut [u16]) {
        let randoms: &[[u16; LANES * BLOCK]; 2] = transmute_ref!(&block.randoms);
        let (mixed, high) = (block.mixed.as_flattened(), block.high.as_flattened());
        let (doubts, fractions) = (block.doubts.as_flattened(), block.fractions.as_flattened());
        for lane in 0..own.len().min(new.len()).min(LANES * BLOCK) {
            let fields = [mixed[lane].wrapping_sub(high[lane] << 8), high[lane]];
            let (mut spins, mut unsure) = (own[lane], 0);
            for (byte, field) in fields.into_iter().enumerate() {
                let bit = 1 << (8 * byte);
                let cost = if own[lane] & bit == 0 { field.wrapping_neg() } else { field } as i16;
                let (random, doubt) = (randoms[byte][lane], doubts[lane]);
                let verdict = self.test.verdict::<GIBBS>(cost, random, doubt, fractions[lane]);
                (spins, unsure) = (spins ^ verdict.0 & bit, unsure | verdict.1);
            }
            new[lane] = spins | unsure.min(1) << 1;
        }
    }
}

/// Whether the screen decided every replica of this site. It marks an undecided one by setting a
/// bit that a spin never uses.
#[inline(always)]
pub(super) fn is_settled(spins: &Spins) -> bool {
    spins.words.iter().fold(0, |any, word| any | word) & !ONES == 0
}

/// Returns two sums for each lane, which begin at `starts`. The first adds each weight times the
/// neighbour's whole lane. The second, unless `NARROW`, adds the weight times its high byte.
#[inline(always)]
fn add_up<const NARROW: bool>(quads: &[Quad], spins: &[Spins], starts: [u16; 2]) -> [Lanes; 2] {
    let all: &[Lanes] = transmute_ref!(spins);
    let all = all.as_flattened();
    // With this bound worked out here, the loop needs only one bounds check for each link.
    let last = all.len().checked_sub(LANES).expect("a model has a spin");
    let [mut wholes, mut highs] = [[starts[0]; LANES], [starts[1]; LANES]];
    for quad in quads {
        for (&place, &weight) in quad.places.iter().zip(&quad.weights) {
            let place = place as usize;
            assert!(place <= last);
            let lanes = &all[place..place + LANES];
            for ((whole, high), lane) in wholes.iter_mut().zip(&mut highs).zip(lanes) {
                *whole = whole.wrapping_add(lane.wrapping_mul(weight));
                if !NARROW {
                    *high = high.wrapping_add((lane >> 8).wrapping_mul(weight));
                }
            }
        }
    }
    [wholes, highs]
}

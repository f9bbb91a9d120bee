//! Decides whether one spin flips from 16 bits of its field and of its random number, or finds that
//! 16 bits are too few to tell. Probabilities are in 65,536ths.

use core::f64::consts::LN_2;

use super::sketch::Outline;

/// [`FlipTest::decay`] covers the exponents from 0 to this.
const SPAN: f64 = 16.028;
/// No verdict is given where the exponent may be off by more than this.
const LOOSEST: f64 = 0.25;
/// `exp(x) − 1` is at most this many times `x`, up to [`LOOSEST`].
const GROWTH: f64 = 1.137;
/// Given the exact field, the threshold for a flip is off by less than `ABSOLUTE + RELATIVE·odds`.
/// `decay` adds an error of 15 + 16·odds, and rounding its argument 20·odds. Those may grow by a
/// factor of `exp(LOOSEST)`, and five more roundings follow.
const ABSOLUTE: u16 = 25;
const RELATIVE: u16 = 47;

#[inline(always)]
fn high_product(a: u16, b: u16) -> u16 {
    ((u32::from(a) * u32::from(b)) >> 16) as u16
}

/// The 16-bit test for a flip, with its constants for one temperature.
#[derive(Clone, Copy)]
pub(super) struct FlipTest {
    /// The integer part of the factor that turns a field into the argument of `decay`.
    slope: u16,
    /// Its fractional part.
    pub fraction: u16,
    /// The largest field for which that argument fits.
    deepest: i16,
    /// A flip that seems to cost no more than this surely lowers the energy, even with a rounded bias.
    downhill: i16,
    /// The relative error in the odds for each [`Outline::GRAIN`]th of a unit of error in the
    /// field, times 2³².
    doubt: u64,
    /// All ones, hidden from the optimizer. With only constants between the products, it would
    /// keep them in 32 bits.
    ones: u16,
}

impl FlipTest {
    /// For fields in `unit`s with this [`Outline::error`] at most. `None` if the temperature is too
    /// low for 16 bits.
    #[inline(always)]
    pub fn new(steepness: f32, unit: f64, error: u16) -> Option<Self> {
        const WHOLE: f64 = (1u64 << 32) as f64;
        let rate = f64::from(steepness) * LN_2 * unit;
        let slope = (rate / SPAN * WHOLE + 0.5) as u32;
        // At this rate, the odds at `deepest` are still below half of a 65,536th.
        (0.0..=4.0).contains(&rate).then(|| Self {
            slope: (slope >> 16) as u16,
            fraction: slope as u16,
            deepest: (u32::MAX / slope.max(1)).min(i16::MAX as u32) as i16,
            downhill: -2 - (error / Outline::GRAIN) as i16,
            doubt: (rate * GROWTH / f64::from(Outline::GRAIN) * WHOLE) as u64 + 1,
            ones: core::hint::black_box(u16::MAX),
        })
    }

    /// The relative error in the odds for this error in the field, or `None` if it is too large.
    #[inline(always)]
    pub fn doubt(&self, error: u32) -> Option<u16> {
        let doubt = (u64::from(error) * self.doubt) >> 16;
        (doubt <= (LOOSEST * GROWTH * 65_536.0) as u64).then(|| doubt as u16 + RELATIVE)
    }

    /// About `exp(−SPAN·x)`: the 16th power of a parabola.
    #[inline(always)]
    fn decay(&self, x: u16) -> u16 {
        const BEND: u16 = 30_260;
        let complement = |y: u16| self.ones.wrapping_sub(y);
        let square = |y| high_product(y, y).wrapping_sub(self.ones);
        let root = complement(high_product(x, complement(high_product(x, BEND))));
        square(square(square(square(root))))
    }

    /// Returns a mask that is all ones if the spin flips, and a number that is 0 if the answer is
    /// certain. `cost` is the spin times its field, and `fraction` is a copy of `self.fraction`.
    #[inline(always)]
    pub fn verdict<const GIBBS: bool>(
        &self,
        cost: i16,
        random: u16,
        doubt: u16,
        fraction: u16,
    ) -> (u16, u16) {
        let depth = if GIBBS { cost.wrapping_abs() } else { cost.max(0) }.min(self.deepest) as u16;
        let odds =
            self.decay(depth.wrapping_mul(self.slope).wrapping_add(high_product(depth, fraction)));
        // The Gibbs rule keeps a spin as often as it flips its opposite, so the odds stay below 1.
        let turned = if GIBBS { (cost >> 15) as u16 } else { 0 };
        let random = random ^ turned;
        // Metropolis skips one proposal in 32, as `Acceptance` does.
        let threshold = if GIBBS { high_product(odds, !random) } else { odds - (odds >> 5) };
        let loose = high_product(odds, doubt);
        let margin = if GIBBS || cost > self.downhill { loose } else { 0 }.wrapping_add(ABSOLUTE);
        let (under, over) = (threshold.saturating_sub(random), random.saturating_sub(threshold));
        (if over == 0 { !turned } else { turned }, margin.saturating_sub(under | over))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the sure verdicts nearest to the threshold, for the fields at both ends of the error,
    /// and returns how many random numbers have none.
    fn check<const GIBBS: bool>(test: &FlipTest, rate: f64, cost: i16, error: u16) -> u32 {
        let chance = |cost: f64| match libm::exp(rate * cost) {
            odds if GIBBS => 65_536.0 / (1.0 + odds),
            odds => 65_536.0 * 31.0 / 32.0 / odds.max(1.0),
        };
        let doubt = test.doubt(error.into()).unwrap();
        // The first random number whose verdict is past `stage`: a sure flip, no verdict, a sure stay.
        let first_past = |stage: u8| {
            let (mut low, mut high) = (0, 1u32 << 16);
            while low < high {
                let middle = low.midpoint(high);
                let found = match test.verdict::<GIBBS>(cost, middle as u16, doubt, test.fraction) {
                    (u16::MAX, 0) => 0,
                    (0, 0) => 2,
                    _ => 1,
                };
                (low, high) = if found > stage { (low, middle) } else { (middle + 1, high) };
            }
            low
        };
        let (flips_below, stays_from) = (first_past(0), first_past(1));
        let off = f64::from(error) / f64::from(Outline::GRAIN);
        let (least, most) = (chance(f64::from(cost) + off), chance(f64::from(cost) - off));
        assert!(
            f64::from(flips_below) <= least && most <= f64::from(stays_from),
            "{rate}, {cost}, {error}: {least} to {most}, outside {flips_below} to {stays_from}"
        );
        stays_from - flips_below
    }

    #[test]
    fn a_sure_verdict_is_right_and_nearly_all_are_sure() {
        for rate in [0.0, 1e-7, 1e-4, 4.9e-4, 3e-3, 0.04, 0.7, 3.99] {
            let loosest = (0.999 * LOOSEST / rate * f64::from(Outline::GRAIN)) as u16;
            for error in [0, loosest / 20, loosest] {
                let test = FlipTest::new((rate / LN_2) as f32, 1.0, error).unwrap();
                let step = (0.002 / rate).clamp(1.0, 50.0) as usize;
                let near = (0..i16::MAX).step_by(step).take(10_000);
                for cost in near.chain([i16::MAX]).flat_map(|cost| [cost, -cost]) {
                    let unsure = check::<false>(&test, rate, cost, error)
                        .max(check::<true>(&test, rate, cost, error));
                    assert!(error != 0 || unsure < 150, "{rate}, {cost}: {unsure}");
                }
            }
        }
    }

    #[test]
    fn there_is_no_verdict_where_it_is_too_cold_for_the_error() {
        assert!([-1e-9, 5.8, f32::MAX].iter().all(|&steep| FlipTest::new(steep, 1.0, 0).is_none()));
        let test = FlipTest::new((0.01 / LN_2) as f32, 1.0, 0).unwrap();
        assert!(test.doubt(24 * u32::from(Outline::GRAIN)).is_some());
        assert!(
            test.doubt(26 * u32::from(Outline::GRAIN)).is_none() && test.doubt(u32::MAX).is_none()
        );
    }
}

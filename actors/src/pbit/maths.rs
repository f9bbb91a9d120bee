//! Random numbers and powers of two, from operations that vectorize and round alike everywhere.

/// The random word at position `counter` of the stream `key`, which can be the key of another
/// stream. This is SplitMix64 with a jump.
#[inline(always)]
pub fn draw(key: u64, counter: u64) -> u64 {
    let word = key.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let word = (word ^ word >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    word ^ word >> 31
}

/// Like [`draw`] with 32 bits, of which the high ones are best. It has no 64-bit product, which
/// neither AVX2 nor a GPU has. Half of the key enters midway, so that no two streams overlap.
#[inline(always)]
pub fn draw_short(key: u64, counter: u32) -> u32 {
    let word = (key as u32).wrapping_add(counter.wrapping_mul(0x9E37_79B9));
    let word = (word ^ word >> 16).wrapping_mul(0x85EB_CA6B).wrapping_add((key >> 32) as u32);
    (word ^ word >> 15).wrapping_mul(0xC2B2_AE35)
}

/// A random word as a number strictly between 0 and 1.
#[inline(always)]
pub fn fraction(word: u64) -> f64 {
    ((word >> 11 | 1) as i64) as f64 / (1u64 << 53) as f64
}

/// Beyond this exponent, either way, a flip is as good as certain or impossible.
pub const STEEPEST: f32 = 80.0;

/// 2 to the power of `exponent`, which is first held between `least` and [`STEEPEST`].
#[inline(always)]
pub fn exp2(exponent: f32, least: f32) -> f32 {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // `clamp` and `max` would spend instructions on NaN.
    let exponent = if exponent > least { exponent } else { least };
    let exponent = if exponent < STEEPEST { exponent } else { STEEPEST };
    let whole = exponent + ROUNDER;
    let x = exponent - (whole - ROUNDER);
    // A minimax fit from −½ to ½, in pairs of terms that do not wait for each other.
    let tail = (0.240_222_42 + x * 0.055_507_34) + x * x * (0.009_671_52 + x * 0.001_326_474_6);
    let power = (1.0 + x * 0.693_146_94) + x * x * tail;
    f32::from_bits(power.to_bits().wrapping_add(whole.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_of_two_are_right_to_three_parts_in_ten_million() {
        for step in -80_000..=80_000 {
            let exponent = step as f32 / 1000.0;
            let ratio = f64::from(exp2(exponent, -STEEPEST)) / libm::exp2(exponent.into());
            assert!((ratio - 1.0).abs() < 3e-7, "{exponent}: {ratio}");
        }
        assert_eq!(exp2(f32::NEG_INFINITY, 0.0), 1.0);
        assert_eq!(exp2(f32::INFINITY, 0.0), libm::exp2f(STEEPEST));
    }

    #[test]
    fn each_pair_of_replicas_draws_evenly_and_independently() {
        const DRAWS: u64 = 1 << 14;
        for (first, second) in (0..32).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let mut counts = [0.0; 256];
            for key in (0..DRAWS).map(|counter| draw(0, counter)) {
                let [a, b] = [first, second].map(|replica| draw_short(key, replica) >> 28);
                counts[(16 * a + b) as usize] += 1.0;
            }
            let mean = DRAWS as f64 / 256.0;
            let chi_square: f64 = counts.iter().map(|n| (n - mean) * (n - mean) / mean).sum();
            // Five deviations on either side of 255.
            assert!((142.0..368.0).contains(&chi_square), "{first}, {second}: {chi_square}");
        }
    }
}

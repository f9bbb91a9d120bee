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

/// Like [`draw`] with 32 bits. It has no 64-bit product, which neither AVX2 nor a GPU has. Half of
/// the key enters midway, so that no two streams overlap. The factors and shifts are ones that
/// Wellons's hash prospector found.
#[inline(always)]
fn draw_short(key: u64, counter: u32) -> u32 {
    let word = (key as u32).wrapping_add(counter.wrapping_mul(0x9E37_79B9));
    let word = (word ^ word >> 16).wrapping_mul(0x21F0_AAAD).wrapping_add((key >> 32) as u32);
    let word = (word ^ word >> 15).wrapping_mul(0x735A_2D97);
    word ^ word >> 15
}

/// Random words for the even and the odd bytes of a word of spins, counted over all sites.
#[inline(always)]
pub fn draw_pair(key: u64, word: u32) -> [u32; 2] {
    [draw_short(key, 2 * word), draw_short(key, 2 * word + 1)]
}

/// One byte's number from such a pair. Two bytes share a word: each has one half as its high bits,
/// and the other as its low bits. Either number is uniform, and the low bits decide one update in
/// 65,536.
#[inline(always)]
pub fn number_of(pair: [u32; 2], byte: usize) -> u32 {
    pair[byte % 2].rotate_left(if byte < 2 { 16 } else { 0 })
}

/// A random word as a number strictly between 0 and 1.
#[inline(always)]
pub fn fraction(word: u64) -> f64 {
    ((word >> 11 | 1) as i64) as f64 / (1u64 << 53) as f64
}

/// Adding this leaves the nearest integer in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// Beyond this exponent, either way, a flip is as good as certain or impossible.
pub const STEEPEST: f32 = 80.0;

/// 2 to the power of `exponent`, which is first held between `least` and [`STEEPEST`].
#[inline(always)]
pub fn exp2(exponent: f32, least: f32) -> f32 {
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

    /// Checks that two numbers fill a square evenly.
    fn assert_independent(what: (usize, usize), pairs: impl Iterator<Item = [u32; 2]>) {
        let mut counts = [0.0; 256];
        pairs.for_each(|[a, b]| counts[(16 * (a >> 28) + (b >> 28)) as usize] += 1.0);
        let mean = counts.iter().sum::<f64>() / 256.0;
        let chi_square: f64 = counts.iter().map(|n| (n - mean) * (n - mean) / mean).sum();
        // Five deviations on either side of 255.
        assert!((142.0..368.0).contains(&chi_square), "{what:?}: {chi_square}");
    }

    /// The number of a replica, counted over all sites.
    fn number(key: u64, replica: usize) -> u32 {
        number_of(draw_pair(key, replica as u32 / 4), replica % 4)
    }

    #[test]
    fn each_pair_of_replicas_draws_evenly_and_independently() {
        for pair in (0..32).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let keys = (0..1 << 14).map(|sweep| draw(0, sweep));
            assert_independent(pair, keys.map(|key| [number(key, pair.0), number(key, pair.1)]));
        }
    }

    #[test]
    fn the_sites_of_one_sweep_draw_evenly_and_independently() {
        for (replica, gap) in
            (0..4).flat_map(|replica| (0..12).map(move |bit| (replica, 32 << bit)))
        {
            let key = draw(1, gap as u64);
            let firsts = (0..1 << 16).map(|site| 32 * site + replica);
            assert_independent(
                (replica, gap),
                firsts.map(|at| [number(key, at), number(key, at + gap)]),
            );
        }
    }
}

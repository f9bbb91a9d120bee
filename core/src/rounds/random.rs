//! Random numbers that need no state.

/// The finalizer of SplitMix64: a one-to-one function, in which each bit depends on all others.
#[inline(always)]
fn scramble(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

/// What [`Round::random`](super::Round::random) gives the actor at `index` in its draw with this number, counted
/// from 0 in each call. With it, a plain program can repeat a run.
///
/// `phase` is how many phases of the round came before, repeats included. For actors with [letters](super::Letters) it is 0,
/// and `round` is how often the handler has been called at this index before.
#[inline(always)]
pub fn random_number(seed: u64, round: u64, phase: u32, index: u32, draw: u64) -> u64 {
    const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;
    let round = scramble(scramble(seed).wrapping_add(round.wrapping_mul(STRIDE)));
    let call = scramble(round ^ (u64::from(phase) << 32 | u64::from(index)));
    scramble(call.wrapping_add(draw.wrapping_add(1).wrapping_mul(STRIDE)))
}

#[cfg(test)]
mod tests {
    use super::random_number;

    /// Each bit is set in half of the numbers, and differs from the next number's in half, along each argument.
    #[test]
    fn neighbouring_arguments_give_unrelated_numbers() {
        const COUNT: u32 = 10_000;
        for argument in 0..5 {
            let number = |value: u32| {
                let [a, b, c, d, e] =
                    core::array::from_fn(|at| if at == argument { value } else { 0 });
                random_number(a.into(), b.into(), c, d, e.into())
            };
            for bit in 0..64 {
                let count = |bits: &dyn Fn(u32) -> u64| {
                    (0..COUNT).filter(|&at| bits(at) >> bit & 1 != 0).count()
                };
                // That is five standard deviations.
                assert!(count(&number).abs_diff(5000) < 250);
                assert!(count(&|at| number(at) ^ number(at + 1)).abs_diff(5000) < 250);
            }
        }
    }
}

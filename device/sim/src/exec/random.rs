//! The source of every scheduling choice.

/// A SplitMix64 generator.
pub struct Random(pub u64);

impl Random {
    #[inline]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number in `0..bound`.
    #[inline]
    pub fn below(&mut self, bound: u32) -> u32 {
        (((self.next() >> 32) * u64::from(bound)) >> 32) as u32
    }

    /// A length from 1 to `2^bits`. Half are spread evenly, which is fast to run, and half are
    /// spread over the orders of magnitude, which finds narrow races.
    #[inline]
    pub fn length(&mut self, bits: u32) -> u32 {
        let bits = bits.min(self.below(2 * bits));
        1 + self.below(1 << bits)
    }

    /// One of the lanes in a mask that is not empty.
    #[inline]
    pub fn lane(&mut self, mask: u32) -> usize {
        let start = self.below(32);
        ((mask.rotate_right(start).trailing_zeros() + start) % 32) as usize
    }
}

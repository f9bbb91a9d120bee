//! The first contents of a kernel's memory.

/// What a new kernel's memory holds beside zeros.
#[derive(Default)]
pub(crate) struct Contents {
    /// The fills of the private region. A later fill overwrites an earlier one.
    pub fills: Vec<Fill>,
    /// The bytes of each layer after the first, or none for one that is all zeros.
    pub layers: Vec<Vec<u8>>,
}

/// A pattern of `bytes`, never empty, that is written `count` times from `offset` on.
pub(crate) struct Fill {
    pub offset: usize,
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Fill {
    pub fn apply(&self, region: &mut [u8]) {
        let (size, whole) =
            (self.bytes.len(), &mut region[self.offset..][..self.bytes.len() * self.count]);
        // Stores from registers are faster than copies, and most states have a size that divides a cache line.
        if size.is_power_of_two() && size <= 64 {
            let line: [u8; 64] = std::array::from_fn(|at| self.bytes[at & (size - 1)]);
            let (lines, rest) = whole.as_chunks_mut();
            lines.fill(line);
            return rest.copy_from_slice(&line[..rest.len()]);
        }
        // Each copy doubles what is there, up to a size that stays in the cache.
        whole[..size].copy_from_slice(&self.bytes);
        let mut done = size;
        while done < whole.len() {
            let run = done.min(whole.len() - done).min((16usize << 10).next_multiple_of(size));
            whole.copy_within(..run, done);
            done += run;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Fill;

    #[test]
    fn a_fill_repeats_its_bytes_and_writes_nothing_else() {
        for size in (1..=65).chain([128, 20_000]) {
            for count in [1, 2, 7, 64, 301] {
                let bytes: Vec<u8> = (0..size).map(|at| (at % 251 + 1) as u8).collect();
                let expected = [&[0; 3][..], &bytes.repeat(count), &[0; 70]].concat();
                let mut region = vec![0; expected.len()];
                Fill { offset: 3, bytes, count }.apply(&mut region);
                assert!(region == expected, "{count} copies of {size} bytes");
            }
        }
    }
}

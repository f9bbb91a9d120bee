//! A network on one lane: a CPU thread, or a lane of a warp that has a message of its own.

use zerocopy::{FromBytes, Immutable};

use super::layer::{COLUMNS, Dense, Layers, MAX_WIDTH, Panel, Row};
use crate::math::fmaf;
use crate::raw::arch::{self, Vectorized};

/// A layer's inputs or outputs. After the last come zeros, to the end of its row.
#[repr(align(64))]
struct Values([f32; MAX_WIDTH]);

/// Four floats that a GPU loads with one instruction.
#[derive(Clone, Copy, FromBytes, Immutable)]
#[repr(C, align(16))]
struct Quad([f32; 4]);

#[inline(always)]
pub(super) fn run<const INPUTS: usize, const OUTPUTS: usize>(
    layers: Layers<'_>,
    inputs: &[f32; INPUTS],
) -> Option<[f32; OUTPUTS]> {
    arch::vectorized(Forward { layers, inputs })
}

pub(super) struct Forward<'a, const INPUTS: usize, const OUTPUTS: usize> {
    pub layers: Layers<'a>,
    pub inputs: &'a [f32; INPUTS],
}

impl<const INPUTS: usize, const OUTPUTS: usize> Vectorized for Forward<'_, INPUTS, OUTPUTS> {
    type Output = Option<[f32; OUTPUTS]>;

    #[inline(always)]
    fn run<const WIDTH: usize>(mut self) -> Self::Output {
        // On a GPU, LLVM would write a constant zero one byte at a time.
        let zero = f32::from_bits(arch::opaque(0) as u32);
        let (mut from, mut to) = (&mut Values([zero; MAX_WIDTH]), &mut Values([zero; MAX_WIDTH]));
        from.0.iter_mut().zip(self.inputs).for_each(|(value, input)| *value = *input);
        while !self.layers.rest.is_empty() {
            let (dense, first, second) = self.layers.take()?;
            let (low, high) = to.0.split_at_mut(COLUMNS);
            if dense.is_dot() {
                let output = dense.output(0, dot(first, from));
                low.iter_mut()
                    .enumerate()
                    .for_each(|(at, it)| *it = if at == 0 { output } else { zero });
            } else {
                panel::<WIDTH>(dense, 0, first, from, low);
                if let Some(second) = second {
                    panel::<WIDTH>(dense, COLUMNS, second, from, high);
                }
            }
            if dense.activation.is_smooth() {
                let outputs = to.0.iter_mut().take(dense.outputs as usize);
                outputs.for_each(|value| *value = dense.activation.smooth(*value));
            }
            core::mem::swap(&mut from, &mut to);
        }
        from.0.first_chunk().copied()
    }
}

/// One of the tiles of `WIDTH` quads that a row is cut into.
#[inline(always)]
fn tile<const WIDTH: usize>(row: &Row, number: usize) -> [Quad; WIDTH] {
    let quads: &[Quad; COLUMNS / 4] = zerocopy::transmute_ref!(row);
    let tiles = quads.as_chunks().0;
    tiles.get(number % tiles.len()).copied().unwrap_or([Quad([0.0; 4]); WIDTH])
}

/// Computes the outputs from `start` on, in tiles of four vectors. With two chains that makes eight sums at once, which
/// hides the latency of a multiply-add.
#[inline(always)]
fn panel<const WIDTH: usize>(
    dense: Dense,
    start: usize,
    (biases, weights): Panel<'_>,
    inputs: &Values,
    outputs: &mut [f32],
) {
    for (number, outputs) in outputs.chunks_exact_mut(4 * WIDTH).enumerate() {
        let start = (start + 4 * WIDTH * number) as u32;
        let (mut even, mut odd) = (tile::<WIDTH>(biases, number), [Quad([0.0; 4]); WIDTH]);
        let pairs = if start < dense.outputs { weights.as_chunks().0 } else { &[] };
        for ([even_row, odd_row], &[even_input, odd_input]) in
            pairs.iter().zip(inputs.0.as_chunks().0)
        {
            arch::no_unrolling();
            add_products(&mut even, even_input, tile(even_row, number));
            add_products(&mut odd, odd_input, tile(odd_row, number));
        }
        for (quad, ((outputs, even), odd)) in
            (0..).zip(outputs.chunks_exact_mut(4).zip(even).zip(odd))
        {
            for (at, ((output, even), odd)) in (0..).zip(outputs.iter_mut().zip(even.0).zip(odd.0))
            {
                *output = dense.output(start + 4 * quad + at, even + odd);
            }
        }
    }
}

#[inline(always)]
fn add_products<const WIDTH: usize>(sums: &mut [Quad; WIDTH], input: f32, weights: [Quad; WIDTH]) {
    for (sums, weights) in sums.iter_mut().zip(&weights) {
        for (sum, weight) in sums.0.iter_mut().zip(&weights.0) {
            *sum = fmaf(input, *weight, *sum);
        }
    }
}

#[inline(always)]
fn dot((bias, weights): Panel<'_>, inputs: &Values) -> f32 {
    let mut columns = [0.0; COLUMNS];
    for (row, inputs) in weights.iter().zip(inputs.0.as_chunks::<COLUMNS>().0) {
        for ((sum, input), weight) in columns.iter_mut().zip(inputs).zip(&row.0) {
            *sum = fmaf(*input, *weight, *sum);
        }
    }
    for half in [32, 16, 8, 4, 2, 1] {
        let (low, high) = columns.split_at_mut(half);
        low.iter_mut().zip(high).for_each(|(own, other)| *own += *other);
    }
    columns[0] + bias.0[0]
}

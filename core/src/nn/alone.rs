//! A network on one lane: a CPU thread, or a lane of a warp that has a message of its own.

#![expect(
    clippy::indexing_slicing,
    clippy::needless_range_loop,
    reason = "each index has a constant bound, and such loops become vectors where zipped iterators do not"
)]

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
        for at in 0..INPUTS {
            from.0[at] = self.inputs[at];
        }
        while !self.layers.rest.is_empty() {
            let (dense, [first, second]) = self.layers.take()?;
            let first = first.split_first()?;
            let outputs = (dense.outputs as usize).min(MAX_WIDTH);
            if dense.is_dot() {
                to.0[0] = dense.rectify(dot(first, from));
            } else {
                panel::<WIDTH>(dense, 0, first, from, to);
                if let Some(second) = second.split_first() {
                    panel::<WIDTH>(dense, 1, second, from, to);
                }
            }
            if dense.activation.is_smooth() {
                for at in 0..outputs {
                    to.0[at] = dense.activation.smooth(to.0[at]);
                }
            }
            if !self.layers.rest.is_empty() {
                for at in outputs..outputs.next_multiple_of(COLUMNS).min(MAX_WIDTH) {
                    to.0[at] = zero;
                }
            }
            core::mem::swap(&mut from, &mut to);
        }
        from.0.first_chunk().copied()
    }
}

/// One of the tiles of `WIDTH` quads that a row is cut into.
#[inline(always)]
fn tile<const WIDTH: usize>(row: &Row, number: usize) -> &[Quad; WIDTH] {
    let quads: &[Quad; COLUMNS / 4] = zerocopy::transmute_ref!(row);
    &quads.as_chunks().0[number % (COLUMNS / 4 / WIDTH)]
}

/// Computes the panel of this number, in tiles of four vectors. With two chains that makes eight sums at once, which
/// hides the latency of a multiply-add.
#[inline(always)]
fn panel<const WIDTH: usize>(
    dense: Dense,
    number: usize,
    (biases, weights): Panel<'_>,
    inputs: &Values,
    outputs: &mut Values,
) {
    for part in 0..COLUMNS / 4 / WIDTH {
        arch::no_unrolling();
        let start = (number * COLUMNS + part * 4 * WIDTH) % MAX_WIDTH;
        let (mut even, mut odd) = (*tile::<WIDTH>(biases, part), [Quad([0.0; 4]); WIDTH]);
        let pairs = if start < dense.outputs as usize { weights.as_chunks::<2>().0 } else { &[] };
        for at in 0..pairs.len().min(MAX_WIDTH / 2) {
            arch::no_unrolling();
            add_products(&mut even, inputs.0[2 * at], tile(&pairs[at][0], part));
            add_products(&mut odd, inputs.0[2 * at + 1], tile(&pairs[at][1], part));
        }
        for quad in 0..WIDTH {
            for at in 0..4 {
                outputs.0[start + 4 * quad + at] =
                    dense.rectify(even[quad].0[at] + odd[quad].0[at]);
            }
        }
    }
}

#[inline(always)]
fn add_products<const WIDTH: usize>(sums: &mut [Quad; WIDTH], input: f32, weights: &[Quad; WIDTH]) {
    for quad in 0..WIDTH {
        // With constant indices, the compiler knows that the four are aligned, and loads them at once.
        let (Quad(sums), Quad(weights)) = (&mut sums[quad], weights[quad]);
        let plus = |at: usize, weight| fmaf(input, weight, sums[at]);
        *sums =
            [plus(0, weights[0]), plus(1, weights[1]), plus(2, weights[2]), plus(3, weights[3])];
    }
}

#[inline(always)]
fn dot((bias, weights): Panel<'_>, inputs: &Values) -> f32 {
    let mut columns = [0.0; COLUMNS];
    for row in 0..MAX_WIDTH / COLUMNS {
        if let Some(Row(weights)) = weights.get(row) {
            for at in 0..COLUMNS {
                columns[at] = fmaf(inputs.0[row * COLUMNS + at], weights[at], columns[at]);
            }
        }
    }
    let [sum] =
        halve(halve::<2, 4>(halve::<4, 8>(halve::<8, 16>(halve::<16, 32>(halve(columns))))));
    sum + bias.0[0]
}

/// Adds the second half of the sums to the first.
#[inline(always)]
fn halve<const HALF: usize, const ALL: usize>(sums: [f32; ALL]) -> [f32; HALF] {
    let mut halves = [0.0; HALF];
    for at in 0..HALF {
        halves[at] = sums[at] + sums[HALF + at];
    }
    halves
}

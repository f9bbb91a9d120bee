//! A network on a warp. Each lane has two neighbouring columns of every row, and keeps their values in its registers.

use zerocopy::{FromBytes, Immutable};

use super::layer::{COLUMNS, Dense, GROUP, Layers, Panel, Row};
use crate::math::fmaf;
use crate::raw::arch::{self, Lanes};

/// A lane's two columns, which it loads with one instruction.
#[derive(Clone, Copy, FromBytes, Immutable)]
#[repr(C, align(8))]
struct Pair([f32; 2]);

/// A lane's share of a layer's values: a pair of the first 64, and a pair of the rest.
type Share = [Pair; 2];

const ZEROS: Pair = Pair([0.0; 2]);

/// Every lane of the team calls this, with the same arguments, and gets the same result.
#[inline(always)]
pub(super) fn run<const INPUTS: usize, const OUTPUTS: usize>(
    lanes: Lanes,
    layers: Layers<'_>,
    inputs: &[f32; INPUTS],
) -> Option<[f32; OUTPUTS]> {
    let input = |at| inputs.get(2 * lanes.own() + at).copied().unwrap_or(0.0);
    let share = [0, COLUMNS].map(|start| Pair([input(start), input(start + 1)]));
    lanes.meet();
    let [low, high] = forward(layers, share)?;
    Some(core::array::from_fn(|at| {
        let Pair([even, odd]) = if at < COLUMNS { low } else { high };
        fetch(if at % 2 == 0 { even } else { odd }, (at % COLUMNS / 2) as u32)
    }))
}

#[inline(always)]
fn fetch(value: f32, lane: u32) -> f32 {
    f32::from_bits(arch::shuffle(value.to_bits(), lane))
}

#[inline(always)]
fn pair(row: &Row, lane: u32) -> Pair {
    let pairs: &[Pair; COLUMNS / 2] = zerocopy::transmute_ref!(row);
    pairs.get(lane as usize).copied().unwrap_or(ZEROS)
}

#[inline(never)]
fn forward(mut layers: Layers<'_>, mut share: Share) -> Option<Share> {
    let lane = arch::lane();
    while !layers.rest.is_empty() {
        let (dense, first, second) = layers.take()?;
        let low = if dense.is_dot() {
            Pair([dot(first, share, lane), 0.0])
        } else {
            sums(first, share, lane)
        };
        let high = match second {
            Some(second) => activate(dense, COLUMNS as u32 + 2 * lane, sums(second, share, lane)),
            None => ZEROS,
        };
        share = [activate(dense, 2 * lane, low), high];
    }
    Some(share)
}

/// The outputs at `position` and after it, from their sums.
#[inline(always)]
fn activate(dense: Dense, position: u32, Pair(sums): Pair) -> Pair {
    let output = |position, sum| match dense.activation.is_smooth() && position < dense.outputs {
        true => dense.activation.smooth(sum),
        false => dense.output(position, sum),
    };
    Pair([output(position, sums[0]), output(position + 1, sums[1])])
}

/// The sums of this lane's two outputs in a panel.
#[inline(always)]
fn sums((biases, weights): Panel<'_>, [low, high]: Share, lane: u32) -> Pair {
    let mut chains = [pair(biases, lane), ZEROS];
    // The lane that has the next two inputs. After the last lane, the inputs are in the second pair of each share.
    let mut owner = 0;
    for group in weights.as_chunks::<GROUP>().0 {
        arch::no_unrolling();
        let Pair(inputs) = if owner < arch::LANES { low } else { high };
        for rows in group.as_chunks::<2>().0 {
            for ((Pair(sums), row), input) in chains.iter_mut().zip(rows).zip(inputs) {
                let (input, Pair(weights)) = (fetch(input, owner % arch::LANES), pair(row, lane));
                *sums = [fmaf(input, weights[0], sums[0]), fmaf(input, weights[1], sums[1])];
            }
            owner += 1;
        }
    }
    let [Pair(even), Pair(odd)] = chains;
    Pair([even[0] + odd[0], even[1] + odd[1]])
}

#[inline(always)]
fn dot((bias, weights): Panel<'_>, share: Share, lane: u32) -> f32 {
    let mut sums = [0.0; 2];
    for (at, Pair(inputs)) in share.into_iter().enumerate() {
        if let Some(Pair(weights)) = weights.get(at).map(|row| pair(row, lane)) {
            sums = [fmaf(inputs[0], weights[0], sums[0]), fmaf(inputs[1], weights[1], sums[1])];
        }
    }
    for half in [16, 8, 4, 2, 1] {
        sums = sums.map(|sum| sum + fetch(sum, lane ^ half));
    }
    sums[0] + sums[1] + bias.0[0]
}

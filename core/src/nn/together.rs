//! A network on a warp. Each lane has two neighbouring columns of every row, and keeps their values in its registers.

use zerocopy::{FromBytes, Immutable};

use super::layer::{COLUMNS, Dense, GROUP, Layers, Panel, Row};
use crate::math::fmaf;
use crate::raw::arch::{self, Lanes};

/// A lane's two columns, which it loads with one instruction.
#[derive(Clone, Copy, FromBytes, Immutable)]
#[repr(C, align(8))]
struct Pair(f32, f32);

/// A lane's share of a layer's values: a pair of the first 64, and a pair of the rest.
type Share = [Pair; 2];

impl Pair {
    /// Adds each product to its sum.
    #[inline(always)]
    fn plus(self, inputs: Self, weights: Self) -> Self {
        Self(fmaf(inputs.0, weights.0, self.0), fmaf(inputs.1, weights.1, self.1))
    }
}

const ZEROS: Pair = Pair(0.0, 0.0);

/// Every lane of the team calls this, with the same arguments, and gets the same result.
#[inline(always)]
pub(super) fn run<const INPUTS: usize, const OUTPUTS: usize>(
    lanes: Lanes,
    layers: Layers<'_>,
    inputs: &[f32; INPUTS],
) -> Option<[f32; OUTPUTS]> {
    let (first, input) = (2 * lanes.own(), |at| inputs.get(at).copied().unwrap_or(0.0));
    let own = |at: usize| if at < INPUTS { Pair(input(at), input(at + 1)) } else { ZEROS };
    let mut share = [own(first), own(first + COLUMNS)];
    lanes.meet();
    forward(layers.rest, layers.inputs, layers.rows, &mut share)?;
    let [low, high] = share;
    Some(core::array::from_fn(|at| {
        let Pair(even, odd) = if at < COLUMNS { low } else { high };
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
    // A copy of the whole pair would be loaded as an integer, which takes two more instructions to split.
    pairs.get(lane as usize % pairs.len()).map_or(ZEROS, |Pair(even, odd)| Pair(*even, *odd))
}

/// It takes the parts of a [`Layers`], which then stay in registers.
#[inline(never)]
fn forward(rest: &[Dense], inputs: u32, rows: &[Row], share: &mut Share) -> Option<()> {
    let (mut layers, lane) = (Layers { rest, inputs, rows }, arch::lane());
    let [mut low, mut high] = *share;
    while !layers.rest.is_empty() {
        let (dense, [first, second]) = layers.take()?;
        let (first, inputs) = (first.split_first()?, [low, high]);
        let own = if dense.is_dot() {
            Pair(dot(first, inputs, lane), 0.0)
        } else {
            sums(first, inputs, lane)
        };
        (low, high) = (activate(dense, 2 * lane, own), ZEROS);
        if let Some(second) = second.split_first() {
            high = activate(dense, COLUMNS as u32 + 2 * lane, sums(second, inputs, lane));
        }
    }
    *share = [low, high];
    Some(())
}

/// The outputs at `position` and after it, from their sums. Those beyond the layer's are zeros, since the next layer
/// reads them as its padding.
#[inline(always)]
fn activate(dense: Dense, position: u32, Pair(even, odd): Pair) -> Pair {
    let (even, odd) = match dense.activation.is_smooth() {
        true => (dense.activation.smooth(even), dense.activation.smooth(odd)),
        false => (dense.rectify(even), dense.rectify(odd)),
    };
    let keep = |position, value| if position < dense.outputs { value } else { 0.0 };
    Pair(keep(position, even), keep(position + 1, odd))
}

/// The sums of this lane's two outputs in a panel.
#[inline(always)]
fn sums((biases, weights): Panel<'_>, [low, high]: Share, lane: u32) -> Pair {
    let (first, rest) = weights.split_at(weights.len().min(COLUMNS));
    let (mut even, mut odd) = add_rows((pair(biases, lane), ZEROS), first, low, lane);
    if !rest.is_empty() {
        (even, odd) = add_rows((even, odd), rest, high, lane);
    }
    Pair(even.0 + odd.0, even.1 + odd.1)
}

/// Adds up to 64 rows to the two chains. Each lane has the inputs of two of those rows.
#[inline(always)]
fn add_rows(
    (mut even, mut odd): (Pair, Pair),
    rows: &[Row],
    inputs: Pair,
    lane: u32,
) -> (Pair, Pair) {
    let mut owner = 0;
    for group in rows.as_chunks::<GROUP>().0 {
        arch::no_unrolling();
        for [even_row, odd_row] in group.as_chunks().0 {
            let (even_input, odd_input) = (fetch(inputs.0, owner), fetch(inputs.1, owner));
            even = even.plus(Pair(even_input, even_input), pair(even_row, lane));
            odd = odd.plus(Pair(odd_input, odd_input), pair(odd_row, lane));
            owner += 1;
        }
    }
    (even, odd)
}

#[inline(always)]
fn dot((bias, weights): Panel<'_>, [low, high]: Share, lane: u32) -> f32 {
    let first = weights.first().map_or(ZEROS, |row| ZEROS.plus(low, pair(row, lane)));
    let Pair(mut even, mut odd) =
        weights.get(1).map_or(first, |row| first.plus(high, pair(row, lane)));
    for bit in (0..5).rev() {
        even += fetch(even, lane ^ 1 << bit);
        odd += fetch(odd, lane ^ 1 << bit);
    }
    even + odd + bias.0[0]
}

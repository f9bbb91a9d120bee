//! The exact partition function of up to 32 spins.
//!
//! A few *inner* spins have a table of the Boltzmann weights that their own couplings give. A state
//! of the *outer* spins adds a field to each, so its sum over the table takes one `exp` for each
//! inner spin, and one product for each entry.

use warpring_core::prelude::*;

/// The most inner spins that there may be.
pub const INNER: usize = COLUMN_BITS + ROW_BITS;
const COLUMN_BITS: usize = 4;
const ROW_BITS: usize = 6;
const COLUMNS: usize = 1 << COLUMN_BITS;

/// A row of the table, of which there are 64.
pub type Row = [f64; COLUMNS];

/// One spin's bias and couplings, each times β.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Its bias.
    pub bias: f64,
    /// To each inner spin.
    pub inner: [f64; INNER],
    /// To each outer spin.
    pub outer: [f64; 32],
}

/// A positive number of any size, as `scaled · exp(exponent)`.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct LogSum {
    exponent: f64,
    scaled: f64,
}

impl LogSum {
    /// The empty sum.
    pub const ZERO: Self = Self { exponent: f64::MIN, scaled: 0.0 };

    /// The sum of the two.
    #[inline(never)]
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let (high, low) =
            if self.exponent >= other.exponent { (self, other) } else { (other, self) };
        Self { scaled: high.scaled + low.scaled * libm::exp(low.exponent - high.exponent), ..high }
    }

    /// The natural logarithm.
    pub fn ln(self) -> f64 {
        self.exponent + libm::log(self.scaled)
    }
}

/// Sums Boltzmann weights. It has no state, so any actor of the kernel can take any part of the
/// sum.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Enumerator;

/// `value` if the bit is set in `state`, and else its negative.
#[inline(always)]
fn signed(state: usize, bit: usize, value: f64) -> f64 {
    f64::from_bits(value.to_bits() ^ (!(state as u64) >> bit) << 63)
}

/// `Σ si·values[i]`.
#[inline(always)]
fn field(state: usize, values: &[f64]) -> f64 {
    let mut sum = 0.0;
    for (bit, &value) in values.iter().enumerate() {
        sum += signed(state, bit, value);
    }
    sum
}

/// Fills the table. The magnitudes of the couplings between inner spins must add up to at most
/// [`Tabulate::RANGE`].
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Tabulate {
    /// The inner spins.
    pub inner: Buffer<Terms>,
    /// The buffer to fill, which the actor must own.
    pub table: Buffer<Row>,
}

impl Tabulate {
    /// With entries within `exp(±RANGE)`, nothing overflows, and what underflows does not count.
    pub const RANGE: f64 = 300.0;
}

impl Handler<Tabulate> for Enumerator {
    type Reply = ();
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, tabulate: Tabulate, context: &mut Context<'_>) -> Result<(), Fault> {
        let team = context.team();
        let inner = team.read(tabulate.inner)?;
        team.write(tabulate.table)?.for_each(|number, row| {
            for (state, weight) in (number * COLUMNS..).zip(row) {
                let bonds = (inner.iter().enumerate())
                    .map(|(bit, terms)| signed(state, bit, field(state, &terms.inner[..bit])));
                *weight = if state >> inner.len() == 0 { libm::exp(bonds.sum()) } else { 0.0 };
            }
        });
        Ok(())
    }
}

/// Asks for the sum of the weights of all states whose outer spins, read as bits, are in a range.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Enumerate {
    /// The inner spins.
    pub inner: Buffer<Terms>,
    /// The outer spins.
    pub outer: Buffer<Terms>,
    /// What [`Tabulate`] made.
    pub table: Buffer<Row>,
    /// Where the range starts.
    pub start: u32,
    /// Where it ends.
    pub end: u32,
}

/// Each state's product of its spins' factors.
#[inline(always)]
fn products<const STATES: usize>(factors: &[[f64; 2]]) -> [f64; STATES] {
    let mut products = [1.0; STATES];
    for (bit, [down, up]) in factors.iter().enumerate() {
        let (low, high) = products.split_at_mut(1 << bit);
        for (low, high) in low.iter_mut().zip(high) {
            (*low, *high) = (*low * down, *low * up);
        }
    }
    products
}

/// The sum over the inner spins, for one state of the outer ones.
// It is not inlined on the GPU, where the copies would only slow the driver's compiler down.
#[cfg_attr(target_arch = "nvptx64", inline(never))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
fn weigh(inner: &[Terms], outer: &[Terms], table: &[Row], state: usize) -> LogSum {
    let (mut exponent, mut fields) = (0.0, [0.0; INNER]);
    for (bit, terms) in outer.iter().enumerate() {
        exponent += signed(state, bit, terms.bias + field(state, &terms.outer[..bit]));
        for (field, coupling) in fields.iter_mut().zip(terms.inner) {
            *field += signed(state, bit, coupling);
        }
    }
    let mut factors = [[1.0; 2]; INNER];
    for ((factors, field), terms) in factors.iter_mut().zip(fields).zip(inner) {
        let field = field + terms.bias;
        exponent += field.abs();
        factors[usize::from(field < 0.0)] = libm::exp(-2.0 * field.abs());
    }
    let mut columns = [0.0; COLUMNS];
    for (row, factor) in table.iter().zip(&products::<{ 1 << ROW_BITS }>(&factors[COLUMN_BITS..])) {
        for (column, weight) in columns.iter_mut().zip(row) {
            *column += weight * factor;
        }
    }
    let factors = products::<COLUMNS>(&factors[..COLUMN_BITS]);
    LogSum { exponent, scaled: columns.iter().zip(factors).map(|(sum, factor)| sum * factor).sum() }
}

impl Handler<Enumerate> for Enumerator {
    type Reply = LogSum;
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, share: Enumerate, context: &mut Context<'_>) -> Result<LogSum, Fault> {
        let team = context.team();
        let (inner, outer) = (team.read(share.inner)?, team.read(share.outer)?);
        let table = team.read(share.table)?;
        Ok(team.reduce(
            share.start as usize..share.end as usize,
            LogSum::ZERO,
            #[inline(always)]
            |state| weigh(inner, outer, table, state),
            LogSum::plus,
        ))
    }
}

actor!(Enumerator: Tabulate, Enumerate);

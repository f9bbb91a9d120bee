//! Three team actors whose answers a few lines of sequential code can check.

use core::ops::Range;

use warpring_core::prelude::*;

/// Adds vectors.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Adder;

/// Sets `sum[i]` to `left[offset + i] + right[offset + i]`, wrapping, from `i = start` on.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Add {
    /// The whole of one vector.
    pub left: Buffer<i32>,
    /// The whole of the other.
    pub right: Buffer<i32>,
    /// The actor's shard of the result.
    pub sum: Buffer<i32>,
    /// Where the shard lies in the whole.
    pub offset: u32,
    /// How much of the shard is done.
    pub start: u32,
}

impl Handler<Add> for Adder {
    type Reply = ();
    const SENDS: u32 = 1;
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, add: Add, context: &mut Context<'_>) -> Result<(), Fault> {
        const STEP: usize = 1 << 16;
        let team = context.team();
        let mut sum = team.write(add.sum)?;
        let (start, offset, length) = (add.start as usize, add.offset as usize, sum.len());
        let end = length.min(start + STEP);
        let left = &team.read(add.left)?[offset + start..offset + end];
        let right = &team.read(add.right)?[offset + start..offset + end];
        sum.focus(start..end).1.for_each(
            #[inline(always)]
            move |index, sum| *sum = left[index].wrapping_add(right[index]),
        );
        drop(team);
        if end < length {
            context.forward(context.address::<Self>(), Add { start: end as u32, ..add })?;
        }
        Ok(())
    }
}

actor!(Adder: Add);

/// Finds p-adic valuations.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Valuer;

/// Finds how often `prime` divides each value modulo `prime^precision`. Zero gives `precision`.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Valuate {
    /// The values.
    pub values: Buffer<u64>,
    /// One for each of them.
    pub valuations: Buffer<u32>,
    /// 2 or more.
    pub prime: u32,
    /// The most that a valuation can be.
    pub precision: u32,
}

impl Valuer {
    /// The fault for a prime below 2, or buffers of two lengths.
    pub const INVALID: Fault = Fault::new(1);
}

impl Handler<Valuate> for Valuer {
    type Reply = ();
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, valuate: Valuate, context: &mut Context<'_>) -> Result<(), Fault> {
        let (team, prime) = (context.team(), u64::from(valuate.prime));
        let (values, mut valuations) =
            (team.read(valuate.values)?, team.write(valuate.valuations)?);
        if prime < 2 || values.len() != valuations.len() {
            return Err(Self::INVALID);
        }
        valuations.for_each(|index, valuation| {
            let mut rest = values[index];
            let mut count = if rest == 0 { valuate.precision } else { 0 };
            while count < valuate.precision && rest.is_multiple_of(prime) {
                (rest, count) = (rest / prime, count + 1);
            }
            *valuation = count;
        });
        Ok(())
    }
}

actor!(Valuer: Valuate);

/// Checks whether the sections over a cover can be glued.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Gluer;

/// Compares the sections over two sets, where the sets meet.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Compare {
    /// Each set's points in ascending order, one set after another.
    pub points: Buffer<u32>,
    /// The section's value at each of those.
    pub values: Buffer<i64>,
    /// Where each of the two sets starts and ends.
    pub sets: [[u32; 2]; 2],
}

/// What a [`Compare`] found.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    /// How many points are in both sets.
    pub points: u32,
    /// At how many of them the sections differ.
    pub conflicts: u32,
}

impl Handler<Compare> for Gluer {
    type Reply = Overlap;
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, compare: Compare, context: &mut Context<'_>) -> Result<Overlap, Fault> {
        let team = context.team();
        let (points, values) = (team.read(compare.points)?, team.read(compare.values)?);
        let range = |[start, end]: [u32; 2]| -> Range<usize> { start as usize..end as usize };
        let (others, other_values) =
            (&points[range(compare.sets[1])], &values[range(compare.sets[1])]);
        let meet = |index: usize| match others.binary_search(&points[index]) {
            Ok(other) => {
                Overlap { points: 1, conflicts: (values[index] != other_values[other]).into() }
            }
            Err(_) => Overlap::default(),
        };
        Ok(team.reduce(range(compare.sets[0]), Overlap::default(), meet, |a, b| Overlap {
            points: a.points + b.points,
            conflicts: a.conflicts + b.conflicts,
        }))
    }
}

actor!(Gluer: Compare);

//! Actors that work on buffers: one with a team, and its twin with none.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpring_core::prelude::*;

use crate::{Add, Counter};

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Crew {
    /// How many messages it has handled.
    pub calls: u64,
}

#[data]
pub struct Loner;

/// Sets `out[i]` to `factor * input[i] + i`, which panics if `input` is shorter. Replies with the sum.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub input: Buffer<f32>,
    pub out: Buffer<f32>,
    pub factor: f32,
}

impl Handler<Scale> for Crew {
    type Reply = f32;
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, scale: Scale, context: &mut Context<'_>) -> Result<f32, Fault> {
        self.calls += 1;
        Loner.handle(scale, context)
    }
}

impl Handler<Scale> for Loner {
    type Reply = f32;

    #[inline(always)]
    fn handle(&mut self, scale: Scale, context: &mut Context<'_>) -> Result<f32, Fault> {
        let team = context.team();
        let (input, mut out) = (team.read(scale.input)?, team.write(scale.out)?);
        out.for_each(|index, value| *value = scale.factor * input[index] + index as f32);
        Ok(team.reduce(0..out.len(), 0.0, |index| out[index], |a, b| a + b))
    }
}

/// The line of the indexing above.
pub const SCALE_LINE: u32 = line!() - 6;

/// Adds the first half of a buffer to its second, in chunks of 3, and counts the rounds in its first
/// element. Each round is a step of its own, and tells `counter`.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    pub values: Buffer<u32>,
    pub counter: Addr<Counter>,
    pub rounds: u32,
}

impl Handler<Fold> for Crew {
    type Reply = u64;

    fn handle(&mut self, fold: Fold, context: &mut Context<'_>) -> Result<u64, Fault> {
        self.calls += 1;
        let team = context.team();
        let mut values = team.write(fold.values)?;
        let (half, round) = (values.len() / 2, values[0] + 1);
        values.set(0, round);
        let (first, mut second, _) = values.focus(half..2 * half);
        second.for_each_chunk(3, |number, chunk| {
            for (value, added) in chunk.iter_mut().zip(&first[3 * number..]) {
                *value = value.wrapping_add(*added);
            }
        });
        context.send(fold.counter, Add(1))?;
        match fold.rounds - 1 {
            0 => Ok(self.calls),
            rounds => Ok(context.forward(context.address::<Self>(), Fold { rounds, ..fold })?),
        }
    }
}

actor!(Crew: Scale, Fold);
actor!(Loner: Scale);

/// An actor that does not do the same thing twice, nor on both back ends.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Fickle {
    pub history: [u32; 2],
    pub undefined: f32,
}

/// Says where the difference is to show.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waver(pub u32);

impl Waver {
    /// It makes a NaN, whose bits differ and may.
    pub const NOWHERE: Self = Self(0);
    pub const STATE: Self = Self(1);
    pub const REPLY: Self = Self(2);
    pub const MESSAGE: Self = Self(3);
    pub const RECEIVER: Self = Self(4);
}

impl Handler<Waver> for Fickle {
    type Reply = u32;

    fn handle(&mut self, waver: Waver, context: &mut Context<'_>) -> Result<u32, Fault> {
        static CALLS: AtomicU32 =
            AtomicU32::new(if cfg!(target_arch = "nvptx64") { 1 << 16 } else { 0 });
        let mood = CALLS.load(Relaxed) + 1;
        CALLS.store(mood, Relaxed);
        let nobody = Addr::<Counter>::default();
        match waver {
            Waver::STATE => self.history[1] = mood,
            Waver::REPLY => return Ok(mood),
            Waver::MESSAGE => context.send(nobody, Add(mood.into()))?,
            Waver::RECEIVER => context.send(nobody.sibling(mood), Add(0))?,
            _ => self.undefined = f32::from_bits(f32::NAN.to_bits() | mood),
        }
        Ok(0)
    }
}

actor!(Fickle: Waver);

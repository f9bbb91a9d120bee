//! Scores each of a key's values with a network, whose inputs are that key's latest values.

use warpring_core::nn::Network;
use warpring_core::prelude::*;

/// A key's next value. The reply is the network's one output.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score(pub f32);

/// Declares an actor that keeps this many values.
macro_rules! scorer {
    ($name:ident, $inputs:literal) => {
        #[doc = concat!("A key's last ", $inputs, " values, the latest first, and then zeros.")]
        #[data]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        // A GPU then moves four values with each instruction.
        #[repr(align(16))]
        pub struct $name {
            pub values: [f32; $inputs],
        }

        impl $name {
            /// How many inputs its network has.
            pub const INPUTS: usize = $inputs;
        }

        impl Handler<Score> for $name {
            type Reply = f32;
            const SENDS: u32 = 0;
            const TEAM_WHEN_FEW: bool = true;

            #[inline(always)]
            fn handle(&mut self, Score(value): Score, context: &mut Context<'_>) -> Result<f32, Fault> {
                let earlier = |at: usize| at.checked_sub(1).map_or(value, |at| self.values[at]);
                let next = Self { values: core::array::from_fn(earlier) };
                let [score] = context.settings::<Network>().run(&context.team(), &next.values)?;
                *self = next;
                Ok(score)
            }
        }

        actor!($name: Score; settings Network);
    };
}

scorer!(Scorer, 8);
scorer!(WideScorer, 32);

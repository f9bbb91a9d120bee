//! Small neural networks in a handler: dense layers of up to 128 values each.
//!
//! The host packs a model's [`Weights`], puts them into a buffer, and gives the handlers a [`Network`], usually in the
//! kernel's [settings](crate::Context::settings). A team shares the work of each layer, a lone lane does all of it, and
//! a CPU uses its widest vectors. All three add in the same order, and so give the same bits.
//!
//! ```
//! use warpring_core::nn::Network;
//! use warpring_core::prelude::*;
//!
//! /// A card's last payments, the latest first.
//! #[data]
//! pub struct Card { amounts: [f32; 8] }
//!
//! impl Handler<f32> for Card {
//!     type Reply = f32;
//!     const TEAM_WHEN_FEW: bool = true;
//!
//!     #[inline(always)]
//!     fn handle(&mut self, amount: f32, context: &mut Context<'_>) -> Result<f32, Fault> {
//!         self.amounts.rotate_right(1);
//!         self.amounts[0] = amount;
//!         let [score] = context.settings::<Network>().run(&context.team(), &self.amounts)?;
//!         Ok(score)
//!     }
//! }
//!
//! actor!(Card: f32; settings Network);
//! ```

mod alone;
mod layer;
mod together;
#[cfg(any(feature = "std", test))]
mod weights;

pub use self::layer::{Activation, MAX_LAYERS, MAX_WIDTH, Row};
use self::layer::{Dense, Layers};
#[cfg(any(feature = "std", test))]
pub use self::weights::{ShapeError, Weights};
use crate::{Buffer, BufferError, FixedVec, Team, data};

/// A series of dense layers, whose weights are in a buffer. [`Weights::network`] makes one.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Network {
    weights: Buffer<Row>,
    inputs: u32,
    layers: FixedVec<Dense, MAX_LAYERS>,
}

impl Network {
    /// The buffer of its weights, for the host to free once the network has been replaced.
    pub fn weights(&self) -> Buffer<Row> {
        self.weights
    }

    /// The last layer's outputs for these inputs.
    ///
    /// # Errors
    ///
    /// If the kernel does not have the weights' buffer, or the network has other numbers of inputs or outputs.
    #[inline(always)]
    pub fn run<const INPUTS: usize, const OUTPUTS: usize>(
        &self,
        team: &Team<'_>,
        inputs: &[f32; INPUTS],
    ) -> Result<[f32; OUTPUTS], BufferError> {
        let layers = self.layers::<INPUTS, OUTPUTS>(team.read(self.weights)?);
        let outputs = match layers {
            Some(layers) if team.lanes.are_many() => together::run(team.lanes, layers, inputs),
            Some(layers) => alone::run(layers, inputs),
            None => None,
        };
        outputs.ok_or(BufferError::WrongShape)
    }

    /// `None` unless the network has that many inputs and outputs.
    #[inline(always)]
    fn layers<'a, const INPUTS: usize, const OUTPUTS: usize>(
        &'a self,
        rows: &'a [Row],
    ) -> Option<Layers<'a>> {
        const { assert!(INPUTS <= MAX_WIDTH && OUTPUTS <= MAX_WIDTH, "a layer has at most 128 values") };
        let fits =
            self.inputs as usize == INPUTS && self.layers.last()?.outputs as usize == OUTPUTS;
        fits.then_some(Layers { rest: &self.layers, inputs: self.inputs, rows })
    }
}

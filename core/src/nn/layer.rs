//! A dense layer: where its weights lie, and the order of its sums.
//!
//! A layer with several outputs has a *panel* of rows for each 64 of them. A panel's first row has the biases, and each
//! further row one input's weights. The inputs are padded with zeros to a multiple of 8. An output is the sum of two
//! chains of fused multiply-adds: that of the even inputs starts from the bias, and that of the odd ones from zero.
//!
//! A layer with one output has a row of weights for each 64 inputs, after a row that begins with the bias. Each of the 64
//! columns is a chain that starts from zero. They are halved down to one, and then the bias is added.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{data, math};

/// The most inputs or outputs that a layer can have.
pub const MAX_WIDTH: usize = 128;
/// The most layers that a network can have.
pub const MAX_LAYERS: usize = 32;

/// How many floats a row has.
pub(super) const COLUMNS: usize = 64;
/// A layer's inputs are padded to a multiple of this, so that the loops over them have no remainder.
pub(super) const GROUP: usize = 8;

/// The element of a buffer of [`Weights`](super::Weights).
#[data]
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(align(64))]
pub struct Row(pub(super) [f32; COLUMNS]);

/// What a layer does to each of its sums. Each is the function of that name in [`math`].
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Activation {
    /// Nothing.
    #[default]
    Identity,
    Relu,
    Sigmoid,
    Tanh,
    Silu,
    Gelu,
}

impl Activation {
    /// Whether it is too long to be inlined, and is left to [`smooth`](Self::smooth).
    #[inline(always)]
    pub(super) fn is_smooth(self) -> bool {
        !matches!(self, Self::Identity | Self::Relu)
    }

    /// Applies a smooth activation, and leaves the value as it is for any other.
    #[inline(never)]
    pub(super) fn smooth(self, sum: f32) -> f32 {
        match self {
            Self::Identity | Self::Relu => sum,
            Self::Sigmoid => math::sigmoid(sum),
            Self::Tanh => math::tanh(sum),
            Self::Silu => math::silu(sum),
            Self::Gelu => math::gelu(sum),
        }
    }
}

/// A layer as a network describes it.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Dense {
    pub outputs: u32,
    pub activation: Activation,
}

impl Dense {
    /// Whether it has one output, and so the layout of a dot product.
    #[inline(always)]
    pub fn is_dot(self) -> bool {
        self.outputs == 1
    }

    /// How many panels it has, and how many rows each of them has.
    #[inline(always)]
    pub fn panels(self, inputs: u32) -> (u32, u32) {
        let (columns, group) = (COLUMNS as u32, GROUP as u32);
        match self.is_dot() {
            true => (1, 1 + inputs.div_ceil(columns)),
            false => (self.outputs.div_ceil(columns), 1 + inputs.div_ceil(group) * group),
        }
    }

    /// Applies its activation to a sum, unless that is a smooth one.
    #[inline(always)]
    pub fn rectify(self, sum: f32) -> f32 {
        // No branch on the activation, which would keep the compiler from using vectors. No sum is below the other floor.
        let floor = if self.activation == Activation::Relu { 0.0 } else { f32::NEG_INFINITY };
        if sum < floor { floor } else { sum }
    }
}

/// The biases of a panel, and its weights.
pub(super) type Panel<'a> = (&'a Row, &'a [Row]);

/// The layers that are left to run.
#[derive(Clone, Copy)]
pub(super) struct Layers<'a> {
    pub rest: &'a [Dense],
    /// How many inputs the next one has.
    pub inputs: u32,
    pub rows: &'a [Row],
}

impl<'a> Layers<'a> {
    /// The next layer, and the rows of its panels. The second is empty if it has only one. `None` if the network is
    /// malformed, or its buffer too short.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Dense, [&'a [Row]; 2])> {
        let dense = *self.rest.split_off_first()?;
        let (panels, length) = dense.panels(core::mem::replace(&mut self.inputs, dense.outputs));
        let (own, rest) = self
            .rows
            .split_at_checked(panels as usize * length as usize)
            .filter(|_| panels <= 2)?;
        self.rows = rest;
        Some((dense, own.split_at_checked(length as usize)?.into()))
    }
}

//! Packs a model's weights on the host.

use core::fmt;
use std::vec::Vec;

use super::layer::{Activation, COLUMNS, Dense, MAX_LAYERS, MAX_WIDTH, Row};
use super::{Network, alone};
use crate::Buffer;

/// A network's layers and their weights, in the order in which handlers read them.
///
/// ```
/// use warpring_core::nn::{Activation, Weights};
///
/// let mut weights = Weights::new(2)?;
/// weights.dense(&[1.0, 1.0, 1.0, -1.0], &[0.0, 0.0], Activation::Relu)?;
/// weights.dense(&[10.0, 100.0], &[0.5], Activation::Identity)?;
/// assert_eq!(weights.run(&[1.0, 2.0]), Some([30.5]));
/// // For a kernel: `weights.network(kernel.shared_buffer(weights.rows()).await?)`.
/// # Ok::<(), warpring_core::nn::ShapeError>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Weights {
    /// It has no buffer.
    network: Network,
    rows: Vec<Row>,
}

/// Why a network cannot have a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShapeError {
    /// It has this many inputs or outputs, which is not from 1 to [`MAX_WIDTH`].
    Width(usize),
    /// It does not have one weight for each pair of an output and an input.
    #[allow(missing_docs)]
    Weights { found: usize, outputs: usize, inputs: usize },
    /// The network has [`MAX_LAYERS`] already.
    TooDeep,
}

impl Weights {
    /// A network with this many inputs, and no layer yet.
    ///
    /// # Errors
    ///
    /// Unless there are from 1 to 128.
    pub fn new(inputs: usize) -> Result<Self, ShapeError> {
        Ok(Self {
            network: Network { inputs: width(inputs)?, ..Network::default() },
            rows: Vec::new(),
        })
    }

    /// Adds a layer with one output for each bias. `weights` has those of the first output, then those of the second,
    /// and so on, as PyTorch's `Linear.weight` does.
    ///
    /// # Errors
    ///
    /// See [`ShapeError`]. The network is then as it was.
    #[expect(clippy::indexing_slicing, reason = "the rows are sized for the layer first")]
    pub fn dense(
        &mut self,
        weights: &[f32],
        biases: &[f32],
        activation: Activation,
    ) -> Result<(), ShapeError> {
        let (inputs, outputs) = (self.outputs(), biases.len());
        let dense = Dense { outputs: width(outputs)?, activation };
        if weights.len() != inputs * outputs {
            return Err(ShapeError::Weights { found: weights.len(), outputs, inputs });
        }
        self.network.layers.push(dense).map_err(|_| ShapeError::TooDeep)?;
        let (start, (panels, length)) = (self.rows.len(), dense.panels(inputs as u32));
        self.rows.resize(start + (panels * length) as usize, Row([0.0; COLUMNS]));
        for (output, (weights, &bias)) in weights.chunks(inputs).zip(biases).enumerate() {
            let (panel, column) =
                (&mut self.rows[start + output / COLUMNS * length as usize..], output % COLUMNS);
            panel[0].0[column] = bias;
            for (input, &weight) in weights.iter().enumerate() {
                let (row, column) = if dense.is_dot() {
                    (input / COLUMNS, input % COLUMNS)
                } else {
                    (input, column)
                };
                panel[1 + row].0[column] = weight;
            }
        }
        Ok(())
    }

    /// How many inputs the first layer has.
    pub fn inputs(&self) -> usize {
        self.network.inputs as usize
    }

    /// How many outputs the last layer has, which the next one must take.
    pub fn outputs(&self) -> usize {
        self.network.layers.last().map_or(self.network.inputs, |last| last.outputs) as usize
    }

    /// The elements of the buffer that the network needs.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The network whose [rows](Self::rows) are in this buffer.
    pub fn network(&self, buffer: Buffer<Row>) -> Network {
        Network { weights: buffer, ..self.network }
    }

    /// What [`Network::run`] gives, to the bit. `None` if the network has other numbers of inputs or outputs.
    pub fn run<const INPUTS: usize, const OUTPUTS: usize>(
        &self,
        inputs: &[f32; INPUTS],
    ) -> Option<[f32; OUTPUTS]> {
        alone::run(self.network.layers::<INPUTS, OUTPUTS>(&self.rows)?, inputs)
    }
}

fn width(count: usize) -> Result<u32, ShapeError> {
    if (1..=MAX_WIDTH).contains(&count) { Ok(count as u32) } else { Err(ShapeError::Width(count)) }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Network { inputs, layers, .. } = &self.network;
        f.debug_struct("Weights")
            .field("inputs", inputs)
            .field("layers", layers)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Width(count) => {
                write!(f, "a layer's width is from 1 to {MAX_WIDTH}, and not {count}")
            }
            Self::Weights { found, outputs, inputs } => {
                write!(
                    f,
                    "a layer of {outputs} outputs and {inputs} inputs needs {} weights, and not {found}",
                    outputs * inputs
                )
            }
            Self::TooDeep => write!(f, "a network has at most {MAX_LAYERS} layers"),
        }
    }
}

impl core::error::Error for ShapeError {}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;
    use crate::raw::arch::Vectorized;

    /// A network of these widths, whose weights are from -0.5 to 0.5, and its outputs in `f64`.
    fn sample(widths: &[usize], inputs: &[f32], activation: Activation) -> (Weights, Vec<f64>) {
        let mut state = 1u32;
        let mut draw = |count| {
            let next = |_| {
                state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
                (state >> 8) as f32 / (1 << 24) as f32 - 0.5
            };
            Vec::from_iter((0..count).map(next))
        };
        let mut network = Weights::new(inputs.len()).unwrap();
        let mut values = Vec::from_iter(inputs.iter().map(|&input| f64::from(input)));
        for &width in widths {
            let (weights, biases) = (draw(width * values.len()), draw(width));
            network.dense(&weights, &biases, activation).unwrap();
            let output = |(weights, &bias): (&[f32], &f32)| {
                let products =
                    weights.iter().zip(&values).map(|(&weight, value)| f64::from(weight) * value);
                let x = products.sum::<f64>() + f64::from(bias);
                match activation {
                    Activation::Identity => x,
                    Activation::Relu => x.max(0.0),
                    Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
                    Activation::Tanh => x.tanh(),
                    Activation::Silu => x / (1.0 + (-x).exp()),
                    Activation::Gelu => 0.5 * x * (1.0 + libm::erf(x / 2f64.sqrt())),
                }
            };
            values = weights.chunks(values.len()).zip(&biases).map(output).collect();
        }
        (network, values)
    }

    fn check<const INPUTS: usize, const OUTPUTS: usize>(hidden: &[usize]) {
        use Activation::*;
        let inputs: [f32; INPUTS] = core::array::from_fn(|at| (at as f32).sin());
        for activation in [Identity, Relu, Sigmoid, Tanh, Silu, Gelu] {
            let (weights, expected) = sample(&[hidden, &[OUTPUTS]].concat(), &inputs, activation);
            let found: [f32; OUTPUTS] = weights.run(&inputs).unwrap();
            for (&found, expected) in found.iter().zip(expected) {
                let error = (f64::from(found) - expected).abs();
                assert!(
                    error < 2e-5 * (1.0 + expected.abs()),
                    "{activation:?}: {found} for {expected}"
                );
            }
            let layers = weights.network.layers::<INPUTS, OUTPUTS>(&weights.rows).unwrap();
            let forward = || alone::Forward::<INPUTS, OUTPUTS> { layers, inputs: &inputs };
            for other in [forward().run::<4>(), forward().run::<8>(), forward().run::<16>()] {
                assert_eq!(other.unwrap().map(f32::to_bits), found.map(f32::to_bits));
            }
        }
    }

    #[test]
    fn each_width_of_vector_gives_the_same_bits_and_is_close_to_exact() {
        check::<1, 1>(&[]);
        check::<32, 1>(&[64, 64]);
        check::<128, 128>(&[]);
        check::<5, 3>(&[128, 65, 1, 17]);
        check::<100, 1>(&[127, 2, 70]);
    }

    #[test]
    fn a_wrong_shape_is_refused_and_changes_nothing() {
        assert_eq!(Weights::new(129), Err(ShapeError::Width(129)));
        let mut weights = Weights::new(2).unwrap();
        assert_eq!(weights.run::<2, 2>(&[0.0; 2]), None);
        let error = ShapeError::Weights { found: 3, outputs: 2, inputs: 2 };
        assert_eq!(weights.dense(&[0.0; 3], &[0.0; 2], Activation::Relu), Err(error));
        assert_eq!(weights.dense(&[], &[], Activation::Relu), Err(ShapeError::Width(0)));
        assert_eq!(weights, Weights::new(2).unwrap());
        let results = Vec::from_iter(
            (0..=MAX_LAYERS).map(|_| weights.dense(&[0.0; 4], &[0.0; 2], Activation::Relu)),
        );
        assert_eq!(results, [vec![Ok(()); MAX_LAYERS], vec![Err(ShapeError::TooDeep)]].concat());
        assert_eq!(weights.run::<2, 1>(&[0.0; 2]), None);
        assert_eq!(weights.run::<3, 2>(&[0.0; 3]), None);
    }
}

//! Packs the layers of a small network, for `settings.py`.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use warpring_core::nn::{Activation, Network, Weights};
use warpring_core::raw::{RawAddr, canonical_bytes};
use warpring_core::{Buffer, Data};

use crate::errors::invalid;
use crate::types::Type;

/// Each layer is its weights, its biases and the name of its activation. Returns the type `Network`, the bytes of one
/// that has no buffer yet, and the bytes for that buffer.
#[pyfunction]
pub(crate) fn pack_network(
    py: Python<'_>,
    inputs: usize,
    layers: Vec<(PyBuffer<f32>, PyBuffer<f32>, String)>,
) -> PyResult<(Type, Vec<u8>, Vec<u8>)> {
    let mut packed = Weights::new(inputs).map_err(|error| invalid(format!("layer 0: {error}")))?;
    for (number, (weights, biases, name)) in layers.iter().enumerate() {
        let added = packed.dense(&weights.to_vec(py)?, &biases.to_vec(py)?, activation(name)?);
        added.map_err(|error| invalid(format!("layer {number}: {error}")))?;
    }
    let mut network = packed.network(Buffer::from_raw(RawAddr::default()));
    let mut rows = Vec::new();
    for mut row in packed.rows().iter().copied() {
        rows.extend_from_slice(canonical_bytes(&mut row));
    }
    Ok((Type(Network::LAYOUT), canonical_bytes(&mut network).to_vec(), rows))
}

fn activation(name: &str) -> PyResult<Activation> {
    Ok(match name {
        "identity" => Activation::Identity,
        "relu" => Activation::Relu,
        "sigmoid" => Activation::Sigmoid,
        "tanh" => Activation::Tanh,
        "silu" => Activation::Silu,
        "gelu" => Activation::Gelu,
        _ => {
            let known = "identity, relu, sigmoid, tanh, silu or gelu";
            return Err(invalid(format!("an activation is {known}, not {name:?}")));
        }
    })
}

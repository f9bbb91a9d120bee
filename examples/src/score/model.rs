//! Reads a PyTorch `Sequential` of `Linear` layers, with `ReLU` between them, from a safetensors file.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use warpring_core::nn::{Activation, Weights};

/// The model must have this many inputs, and one output.
pub fn read(path: &Path, inputs: usize) -> Result<Weights> {
    let bytes = fs::read(path)?;
    let file = SafeTensors::deserialize(&bytes)
        .context("it is not a safetensors file: write it with `safetensors.torch.save_file`")?;
    let mut tensors = BTreeMap::from_iter(file.tensors());
    // A `ReLU` has a position in the `Sequential` and no tensors, so the layers have the even positions.
    let mut layers = Vec::new();
    while let position = 2 * layers.len()
        && let Some(weight) = tensors.remove_entry(&format!("{position}.weight"))
    {
        layers.push((weight, tensors.remove_entry(&format!("{position}.bias"))));
    }
    let next = format!("{}.weight", 2 * layers.len());
    if let Some(stray) = tensors.keys().next() {
        bail!(
            "tensor {stray:?} is out of place: the next would be {next:?}, since only `Linear` and `ReLU` may alternate"
        );
    }
    ensure!(!layers.is_empty(), "it has no tensor {next:?}");

    let mut all = Weights::new(inputs)?;
    for (number, ((name, weight), bias)) in layers.iter().enumerate() {
        let (is_last, inputs, shape) = (number + 1 == layers.len(), all.outputs(), weight.shape());
        let outputs = match *shape {
            [outputs, found] if found == inputs && (outputs == 1 || !is_last) => outputs,
            _ if is_last => bail!(
                "tensor {name:?} has the shape {shape:?}, and the last layer needs [1, {inputs}]"
            ),
            _ => bail!("tensor {name:?} has the shape {shape:?}, and needs [outputs, {inputs}]"),
        };
        let weights = floats(name, weight)?;
        let biases = match bias {
            Some((name, bias)) if bias.shape() == [outputs] => floats(name, bias)?,
            Some((name, bias)) => {
                bail!("tensor {name:?} has the shape {:?}, and needs [{outputs}]", bias.shape())
            }
            // The layer was made with `bias=False`.
            None => vec![0.0; outputs],
        };
        let activation = if is_last { Activation::Identity } else { Activation::Relu };
        all.dense(&weights, &biases, activation)
            .with_context(|| format!("tensor {name:?} does not fit"))?;
    }
    Ok(all)
}

fn floats(name: &str, tensor: &TensorView<'_>) -> Result<Vec<f32>> {
    let dtype = tensor.dtype();
    ensure!(
        dtype == Dtype::F32,
        "tensor {name:?} has the type {dtype}, and needs F32: save `model.float()`"
    );
    let values =
        Vec::from_iter(tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes));
    ensure!(
        values.iter().all(|value| value.is_finite()),
        "tensor {name:?} holds an infinity or a NaN"
    );
    Ok(values)
}

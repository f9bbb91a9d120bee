//! What a runtime could run on.

use super::cpu;
#[cfg(feature = "cuda")]
use super::cuda;
use crate::model::{Backend, Device};

/// The CPU as a device. Unlike [`devices`], this starts no driver.
pub fn cpu_device() -> Device {
    Device {
        backend: Backend::Cpu,
        ordinal: None,
        description: format!("{} cores", cpu::cores()),
        problem: None,
    }
}

/// Lists the CPU and each GPU. A back end with no device has one entry, which says why.
pub fn devices() -> Vec<Device> {
    let cpu = cpu_device();
    #[cfg(feature = "cuda")]
    let gpus = cuda::devices();
    #[cfg(not(feature = "cuda"))]
    let gpus = no_cuda();
    let gpus = gpus.unwrap_or_else(|problem| {
        vec![Device {
            backend: Backend::Cuda,
            ordinal: None,
            description: String::new(),
            problem: Some(problem),
        }]
    });
    [vec![cpu], gpus].concat()
}

#[cfg(not(feature = "cuda"))]
pub(super) fn no_cuda<T>() -> Result<T, String> {
    Err("this build has no CUDA back end: rebuild with `--features cuda`".into())
}

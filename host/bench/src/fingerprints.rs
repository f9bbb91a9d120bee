//! Names the hardware and software behind a row.

use std::env::consts::OS;
use std::fs;

use warpring_runtime::{Backend, Device};

use super::Fingerprints;

impl Fingerprints {
    /// `device` is a usable one, if there is any.
    pub(crate) fn of(device: Option<&Device>) -> Self {
        let (device, driver) = match device {
            None => (None, None),
            Some(device) if device.backend == Backend::Cpu => {
                (Some(processor(&device.description)), Some(system()))
            }
            Some(device) => (Some(device.description.clone()), cuda_driver()),
        };
        let (compiler, warpring) = (env!("WARPRING_COMPILER"), env!("CARGO_PKG_VERSION"));
        Self { device, driver, compiler: compiler.into(), ptx: None, warpring: warpring.into() }
    }
}

pub(crate) fn of_ptx(ptx: &str) -> String {
    format!("crc32:{:08x}", crc32fast::hash(ptx.as_bytes()))
}

fn processor(cores: &str) -> String {
    let facts = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = facts.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    format!("{}, {cores}", model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()))
}

fn system() -> String {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    format!("{OS} {release}").trim_end().into()
}

#[cfg(feature = "cuda")]
fn cuda_driver() -> Option<String> {
    let api = cust::CudaApiVersion::get().ok()?;
    let api = format!("CUDA {}.{}", api.major(), api.minor());
    Some(match fs::read_to_string("/sys/module/nvidia/version") {
        Ok(release) => format!("{}, {api}", release.trim()),
        Err(_) => api,
    })
}

#[cfg(not(feature = "cuda"))]
fn cuda_driver() -> Option<String> {
    None
}

//! Finds the GPUs, and says which can hold a resident grid. Finding them creates no context.

use std::sync::OnceLock;

use cust::context::Context;
use cust::device::Device;
use cust::error::CudaError;
use cust::sys::{self, CUdevice_attribute as Attribute};
use cust::{CudaApiVersion, CudaFlags};

use super::driver::{self, check, failure};
use crate::util::fork::Process;

/// The first major version of CUDA that has every function that we call.
const MIN_DRIVER: i32 = 11;
/// The PTX target that `warpring-build` emits.
const MIN_CAPABILITY: (u32, u32) = (7, 5);

#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub device: Device,
    pub ordinal: u32,
    pub name: String,
    pub capability: (u32, u32),
    pub memory: usize,
    pub multiprocessors: u32,
    /// Whether the GPU drives a display, and so ends CUDA kernels that run for a few seconds.
    pub watchdog: bool,
    pub problem: Option<String>,
}

impl Card {
    /// Makes the GPU's primary context current on this thread. Other CUDA code in the process shares that
    /// context, so this also keeps the thread's calls from spoiling that code's graph captures.
    ///
    /// The context is never released: its last release would destroy it, and making it again is slow.
    pub fn enter(&self) -> Result<(), String> {
        driver::ignore_captures()?;
        Context::new(self.device).map(std::mem::forget).map_err(|_| failure("cannot open the GPU"))
    }
}

/// Every GPU, or why there is none.
pub(crate) fn cards() -> Result<Vec<Card>, String> {
    const NO_GPU: &str =
        "the NVIDIA driver finds no GPU: check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
    static FIRST_USER: OnceLock<Process> = OnceLock::new();
    driver::library()?;
    if !FIRST_USER.get_or_init(Process::current).is_current() {
        return Err(
            "the parent process used CUDA before `fork`, and the driver does not survive that"
                .into(),
        );
    }
    let version = CudaApiVersion::get().map_err(|_| failure("cannot read the driver's version"))?;
    if version.major() < MIN_DRIVER {
        return Err(format!(
            "the NVIDIA driver is too old, with CUDA {}.{}: install version 450 or later",
            version.major(),
            version.minor(),
        ));
    }
    match cust::init(CudaFlags::empty()).and_then(|()| Device::num_devices()) {
        Ok(0) | Err(CudaError::NoDevice) => Err(NO_GPU.into()),
        Ok(count) => (0..count).map(card).collect(),
        Err(_) => Err(failure("cannot start the NVIDIA driver")),
    }
}

fn card(ordinal: u32) -> Result<Card, String> {
    const DOING: &str = "cannot query the GPU";
    let device = Device::get_device(ordinal).map_err(|_| failure(DOING))?;
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the driver writes one integer.
        let result =
            unsafe { sys::cuDeviceGetAttribute(&raw mut value, attribute, device.as_raw()) };
        check(DOING, result).map(|()| value.unsigned_abs())
    };
    let capability = (
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let problem = if capability < MIN_CAPABILITY {
        Some("it is too old: Warpring needs compute capability 7.5 (Turing) or later")
    } else if attribute(Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? == 0 {
        Some("it has no cooperative launch, which a resident grid needs")
    } else if attribute(Attribute::CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY)? == 0 {
        Some("it cannot map host memory, through which messages come")
    } else {
        None
    };
    Ok(Card {
        device,
        ordinal,
        name: device.name().map_err(|_| failure(DOING))?,
        capability,
        memory: device.total_memory().map_err(|_| failure(DOING))?,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        watchdog: attribute(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
        problem: problem.map(Into::into),
    })
}

/// The GPU at `ordinal`, or else the first usable one.
pub(crate) fn choose(ordinal: Option<u32>) -> Result<Card, String> {
    let cards = cards()?;
    let usable = cards.iter().position(|card| card.problem.is_none());
    let wanted = ordinal.map_or(usable.unwrap_or(0), |ordinal| ordinal as usize);
    let card = (cards.get(wanted))
        .ok_or_else(|| format!("there is no GPU {wanted}: the driver finds {}", cards.len()))?;
    match &card.problem {
        Some(problem) => Err(format!("{} cannot be used: {problem}", card.name)),
        None => Ok(card.clone()),
    }
}

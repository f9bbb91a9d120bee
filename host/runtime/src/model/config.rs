//! The settings of a runtime.

use std::fmt;
use std::time::Duration;

use super::Error;

/// Where a runtime's handlers run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// A usable GPU if there is one, else the CPU.
    /// [`Runtime::fallback_reason`](crate::Runtime::fallback_reason) says why not.
    #[default]
    Auto,
    /// A pool of threads.
    Cpu,
    /// One resident grid on an NVIDIA GPU. With no usable one, building the runtime fails.
    Cuda,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
        })
    }
}

/// Something that a runtime could run on, or could not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// The back end that it belongs to.
    pub backend: Backend,
    /// What [`RuntimeBuilder::device`](crate::RuntimeBuilder::device) takes, if this is a GPU.
    pub ordinal: Option<u32>,
    /// What it is. Empty where a back end has no device at all.
    pub description: String,
    /// What is missing and how to get it, unless the device is usable.
    pub problem: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub threads: Option<u32>,
    pub avx2: bool,
    pub device: Option<u32>,
    pub lease: Duration,
    pub device_share: f64,
    pub stall_timeout: Duration,
    pub drain_grace: Duration,
    pub memory_budget: Option<u64>,
    #[cfg(feature = "metrics")]
    pub metrics_interval: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            threads: None,
            avx2: true,
            device: None,
            lease: Duration::from_millis(20),
            device_share: 0.5,
            stall_timeout: Duration::from_secs(10),
            drain_grace: Duration::from_secs(10),
            memory_budget: None,
            #[cfg(feature = "metrics")]
            metrics_interval: Duration::from_secs(1),
        }
    }
}

impl Config {
    /// Checks every setting, whichever back end it is for, so that no fallback hides a mistake.
    pub fn check(&self) -> Result<(), Error> {
        Err(Error::Invalid(
            if self.threads.is_some_and(|count| !(1..=4096).contains(&count)) {
                "`threads` must be from 1 to 4,096"
            } else if !(self.device_share > 0.0 && self.device_share <= 1.0) {
                "`device_share` must be above 0 and at most 1"
            } else if self.stall_timeout.is_zero() {
                "`stall_timeout` must be above 0"
            } else {
                return Ok(());
            }
            .into(),
        ))
    }
}

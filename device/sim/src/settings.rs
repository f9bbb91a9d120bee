//! What the environment and `warpring_sim_inject` can ask for.
//!
//! | fault | effect |
//! | --- | --- |
//! | `no-device` | `cuInit` returns `NO_DEVICE`, and the device count is 0. |
//! | `old-driver` | The driver's version is 9000 instead of 13000, and PTX above 6.0 is `UNSUPPORTED_PTX_VERSION`. |
//! | `out-of-memory[=N]` | Allocations return `OUT_OF_MEMORY`, after N more have succeeded. |
//! | `launch-failure` | Launch calls return `LAUNCH_FAILED` and run nothing. The context stays usable. |
//! | `launch-out-of-memory` | Launch calls return `OUT_OF_MEMORY`, as for a large stack. |
//! | `queue-delay=MS` | Each launch waits that long before its grid starts. |
//! | `device-lost` | Running grids stop now. `UNKNOWN` is sticky. |
//! | `watchdog=MS` | The kernel timeout attribute reads 1. A grid that runs longer ends with a sticky `LAUNCH_TIMEOUT`. |
//! | `timer-step=NS` | `%globaltimer` ticks in steps of NS. |
//! | `timer-offset=NS` | Added to `%globaltimer`, wrapping. |
//! | `unknown-code` | `cuStreamQuery` returns 987, which CUDA 11.4 does not define. |
//! | `clear` | Removes every fault, but not a sticky error. |
//!
//! A test can inject faults at any time, and read counters, for the device of its thread's context or else the first:
//!
//! ```text
//! int warpring_sim_inject(const char *list);      // 0 if accepted; a bad list changes nothing
//! uint64_t warpring_sim_count(const char *name);  // UINT64_MAX for an unknown name
//! ```
//!
//! The counters are `launches` so far, grids `running` now, live `allocations`, the `blocks` of the latest launch, and
//! `contexts` created.

use std::env::{self, VarError};
use std::path::{self, PathBuf};
use std::time::Duration;

/// Settings that are fixed at first use.
#[derive(Clone, Default)]
pub struct Settings {
    /// How many devices there are.
    pub devices: u64,
    pub seed: u64,
    /// How long a wait may last before it is reported as a deadlock.
    pub patience: Duration,
    /// The faults to start with, as a list for [`Faults::with`].
    pub faults: String,
    /// Whether a driver call during the process's exit aborts it.
    pub strict_exit: bool,
    /// The file for the counts. With one, warps run in lockstep.
    pub costs: Option<PathBuf>,
    /// The folder for the trace of a typical pass of each kind.
    pub traces: Option<PathBuf>,
    /// The folder that gets a copy of each module that is loaded.
    pub modules: Option<PathBuf>,
    /// Whether a data race is a fault.
    pub races: bool,
    /// Whether stores reach the host late and out of order.
    pub delay: bool,
    /// The name or number of the ordering to weaken in each module.
    pub weaken: Option<String>,
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let number_or = |name: &str, least: u64, default: u64| {
            variable(name)?.map_or(Ok(default), |text| number(name, &text, least))
        };
        let settings = Self {
            devices: number_or("WARPRING_SIM_DEVICES", 1, 1)?,
            seed: number_or("WARPRING_SIM_SEED", 0, 1)?,
            patience: Duration::from_millis(number_or("WARPRING_SIM_PATIENCE_MS", 1, 30_000)?),
            faults: variable("WARPRING_SIM_FAULTS")?.unwrap_or_default(),
            strict_exit: switch("WARPRING_SIM_STRICT_EXIT")?,
            costs: absolute_path("WARPRING_SIM_COSTS")?,
            traces: absolute_path("WARPRING_SIM_TRACES")?,
            modules: absolute_path("WARPRING_SIM_MODULES")?,
            races: switch("WARPRING_SIM_RACES")?,
            delay: switch("WARPRING_SIM_DELAY")?,
            weaken: variable("WARPRING_SIM_WEAKEN")?,
        };
        if let Err(error) = Faults::default().with(&settings.faults) {
            Err(format!("WARPRING_SIM_FAULTS: {error}"))
        } else if settings.devices > 64 {
            Err("WARPRING_SIM_DEVICES may be at most 64".into())
        } else if settings.costs.is_none() && settings.traces.is_some() {
            Err("WARPRING_SIM_TRACES needs WARPRING_SIM_COSTS".into())
        } else if settings.costs.is_some() && (settings.races || settings.delay) {
            Err("WARPRING_SIM_COSTS cannot go with WARPRING_SIM_RACES or WARPRING_SIM_DELAY".into())
        } else {
            Ok(settings)
        }
    }
}

fn variable(name: &str) -> Result<Option<String>, String> {
    match env::var(name) {
        Ok(text) => Ok(Some(text).filter(|text| !text.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(format!("{name} is not UTF-8")),
    }
}

/// A path that still holds if the program changes its working folder.
fn absolute_path(name: &str) -> Result<Option<PathBuf>, String> {
    let path = env::var_os(name).filter(|path| !path.is_empty());
    path.map(path::absolute).transpose().map_err(|error| format!("{name}: {error}"))
}

fn switch(name: &str) -> Result<bool, String> {
    match variable(name)?.as_deref() {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(text) => Err(format!("{name} needs 0 or 1, not `{text}`")),
    }
}

fn number(name: &str, text: &str, least: u64) -> Result<u64, String> {
    let value = text.parse().ok().filter(|&value| value >= least);
    value.ok_or_else(|| format!("{name} needs a whole number from {least} to 2^64-1, not `{text}`"))
}

/// The injected faults that are in force.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub no_device: bool,
    pub old_driver: bool,
    /// How many more allocations may succeed.
    pub allocations_left: Option<u64>,
    pub launch_failure: bool,
    pub launch_out_of_memory: bool,
    /// How long each launch waits before its grid starts.
    pub queue_delay: Duration,
    pub device_lost: bool,
    pub watchdog: Option<Duration>,
    pub timer_step: u64,
    pub timer_offset: u64,
    pub unknown_code: bool,
}

impl Faults {
    /// These faults, changed by each entry of a comma-separated list in turn.
    pub fn with(mut self, list: &str) -> Result<Self, String> {
        for spec in list.split(',').map(str::trim) {
            match spec.split_once('=') {
                None if spec.is_empty() => {}
                None if spec == "no-device" => self.no_device = true,
                None if spec == "old-driver" => self.old_driver = true,
                None if spec == "out-of-memory" => self.allocations_left = Some(0),
                None if spec == "launch-failure" => self.launch_failure = true,
                None if spec == "launch-out-of-memory" => self.launch_out_of_memory = true,
                None if spec == "device-lost" => self.device_lost = true,
                None if spec == "unknown-code" => self.unknown_code = true,
                None if spec == "clear" => {
                    self = Self { device_lost: self.device_lost, ..Self::default() };
                }
                Some((name @ "out-of-memory", text)) => {
                    self.allocations_left = Some(number(name, text, 0)?);
                }
                Some((name @ "watchdog", text)) => {
                    self.watchdog = Some(Duration::from_millis(number(name, text, 1)?));
                }
                Some((name @ "queue-delay", text)) => {
                    self.queue_delay = Duration::from_millis(number(name, text, 0)?);
                }
                Some((name @ "timer-step", text)) => self.timer_step = number(name, text, 1)?,
                Some((name @ "timer-offset", text)) => self.timer_offset = number(name, text, 0)?,
                _ => {
                    return Err(format!(
                        "unknown fault `{spec}`; the faults are no-device, old-driver, \
                         out-of-memory[=N], launch-failure, launch-out-of-memory, \
                         queue-delay=MS, device-lost, watchdog=MS, timer-step=NS, \
                         timer-offset=NS, unknown-code and clear"
                    ));
                }
            }
        }
        Ok(self)
    }
}

//! The executors that step a runtime's workers, and the choice between them.

mod bell;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod memory;
mod spin;
mod thread;

/// What `bell` is built from. Its model test supplies another module of this name.
mod sync {
    pub use std::sync::atomic::{AtomicBool, fence};
    pub use std::sync::{Condvar, Mutex};
}

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{Directory, Plan, Route, WorkerMap};
use zerocopy::FromZeros;

pub(crate) use self::bell::Bell;
#[cfg(all(feature = "cuda", feature = "bench"))]
pub(crate) use self::cuda::bare;
pub(crate) use self::memory::prefetch;
pub(crate) use self::spin::Spin;
pub(crate) use self::thread::Steps;
use self::thread::Thread;
use crate::engine::{Fill, KernelCore};
use crate::trace::Timeline;
use crate::{Error, Program};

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

pub(crate) fn cpu_device() -> Device {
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
fn no_cuda<T>() -> Result<T, String> {
    Err("this build has no CUDA back end: rebuild with `--features cuda`".into())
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
            #[cfg(feature = "metrics")]
            metrics_interval: Duration::from_secs(1),
        }
    }
}

impl Config {
    /// Checks every setting, whichever back end it is for, so that no fallback hides a mistake.
    fn check(&self) -> Result<(), Error> {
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

/// Memory that a back end allocated, and takes back when this is dropped.
///
/// # Safety
///
/// The addresses are aligned to `Plan::ALIGN`, and valid while the value lives.
pub(crate) unsafe trait Region: Send + Sync {
    /// Where the host finds it, if it can.
    fn host_address(&self) -> u64;
    fn executor_address(&self) -> u64;
}

/// A kernel's regions, ready for its first step.
pub(crate) struct Memory {
    shared: Arc<dyn Region>,
    pub private: Arc<dyn Region>,
}

/// A kernel as its executor holds it. The actors' states are freed with it.
struct Job {
    core: Arc<KernelCore>,
    /// One for each worker, with the executor's addresses.
    maps: Vec<WorkerMap>,
    _private: Arc<dyn Region>,
}

/// The table of a `Directory` of these jobs.
fn routes<'a>(jobs: impl ExactSizeIterator<Item = &'a Job>) -> Vec<Route> {
    let mut table = vec![Route::new_zeroed(); Directory::places(jobs.len())];
    jobs.for_each(|job| Directory::insert(&mut table, job.maps[0].route));
    table
}

pub(crate) enum Executor {
    Cpu(cpu::Pool),
    #[cfg(feature = "cuda")]
    Cuda(cuda::Gpu),
}

/// Evaluates one expression for whichever executor this is.
macro_rules! each {
    ($self:ident, $executor:ident => $body:expr) => {
        match $self {
            Self::Cpu($executor) => $body,
            #[cfg(feature = "cuda")]
            Self::Cuda($executor) => $body,
        }
    };
}

impl Executor {
    /// Also returns why `Backend::Auto` took the CPU.
    pub fn start(
        backend: Backend,
        program: Program,
        config: &Config,
        #[cfg_attr(not(feature = "cuda"), expect(unused_variables))] timeline: &Arc<Timeline>,
    ) -> Result<(Self, Option<String>), Error> {
        config.check()?;
        let cpu = || Self::Cpu(cpu::Pool::new(program, config));
        if backend == Backend::Cpu {
            return Ok((cpu(), None));
        }
        #[cfg(feature = "cuda")]
        let gpu = cuda::Gpu::start(program, config, Arc::clone(timeline)).map(Self::Cuda);
        #[cfg(not(feature = "cuda"))]
        let gpu = no_cuda();
        match gpu {
            Ok(gpu) => Ok((gpu, None)),
            Err(reason) if backend == Backend::Auto => Ok((cpu(), Some(reason))),
            Err(reason) => Err(Error::Unavailable(reason)),
        }
    }

    pub fn backend(&self) -> Backend {
        match self {
            Self::Cpu(_) => Backend::Cpu,
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => Backend::Cuda,
        }
    }

    pub fn name(&self) -> &str {
        each!(self, executor => &executor.name)
    }

    pub fn default_workers(&self, actors: u32) -> u32 {
        each!(self, executor => executor.default_workers(actors))
    }

    /// The platform's `LANES` and `BATCHES`.
    pub fn team(&self) -> (u32, u32) {
        each!(self, executor => executor.team())
    }

    /// Makes a kernel's regions: zeros, but for `seed` in the private one.
    pub async fn allocate(&self, plan: Plan, seed: Vec<Fill>) -> Result<Memory, Error> {
        each!(self, executor => executor.allocate(plan, seed).await)
    }

    /// Zeroed memory: shared with the host, or else the executor's own.
    pub async fn region(&self, size: usize, is_shared: bool) -> Result<Arc<dyn Region>, Error> {
        each!(self, executor => executor.region(size, is_shared).await)
    }

    /// # Safety
    ///
    /// The bytes fit in the region from `offset` on, and no step that could touch it is running.
    pub async unsafe fn upload(
        &self,
        region: &Arc<dyn Region>,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise is the same.
        each!(self, executor => unsafe { executor.upload(region, offset, bytes) }.await)
    }

    /// A private region of `size` bytes, or a copy of it, that the host can read. Its workers are
    /// frozen.
    pub async fn mirror(
        &self,
        region: Arc<dyn Region>,
        size: usize,
    ) -> Result<Arc<dyn Region>, Error> {
        each!(self, executor => executor.mirror(region, size).await)
    }

    /// Waits until every later step has the attached kernels in its directory.
    pub async fn attached(&self) {
        each!(self, executor => executor.flush().await);
    }

    /// Starts to step a kernel, which `build` makes from its shared region and its workers' bells.
    pub fn attach(
        &self,
        id: u32,
        actor_type: u32,
        plan: Plan,
        memory: Memory,
        build: impl FnOnce(Arc<dyn Region>, Vec<Arc<Bell>>) -> Result<KernelCore, Error>,
    ) -> Result<Arc<KernelCore>, Error> {
        let bases = [memory.shared.executor_address(), memory.private.executor_address()];
        let maps = (0..plan.shape.workers).map(|number| plan.map(id, actor_type, number, bases));
        let job = |bells| {
            Ok(Job {
                core: Arc::new(build(memory.shared, bells)?),
                maps: maps.collect(),
                _private: memory.private,
            })
        };
        each!(self, executor => executor.attach(plan.shape.workers, job))
    }

    pub fn detach(&self, kernel: u32) {
        each!(self, executor => executor.detach(kernel));
    }

    /// Tells the executor to end. It does not wait.
    pub fn stop(&self) {
        each!(self, executor => executor.stop());
    }

    pub async fn stopped(&self) -> Result<(), Error> {
        each!(self, executor => executor.stopped().await)
    }
}

//! The settings of a runtime, and its start.

use std::time::Duration;

use super::Runtime;
use crate::backend::Program;
use crate::engine::Engine;
use crate::model::{Backend, Config, Error};

impl Runtime {
    /// Starts to configure a runtime.
    pub fn builder(program: Program) -> RuntimeBuilder {
        RuntimeBuilder { program, backend: Backend::Auto, config: Config::default() }
    }
}

/// The settings of a [`Runtime`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    program: Program,
    backend: Backend,
    config: Config,
}

impl RuntimeBuilder {
    /// Chooses the back end. The default is [`Backend::Auto`].
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = backend;
        self
    }

    /// Sets how many threads the CPU back end may start. The default leaves one core to the
    /// application's own threads.
    pub fn threads(mut self, count: u32) -> Self {
        self.config.threads = Some(count);
        self
    }

    /// Sets whether the CPU back end runs its AVX2 instance of the handlers where the processor has
    /// that. The default is `true`. The results are the same either way.
    pub fn avx2(mut self, allowed: bool) -> Self {
        self.config.avx2 = allowed;
        self
    }

    /// Chooses a GPU by its CUDA ordinal. The default is the first usable one.
    pub fn device(mut self, ordinal: u32) -> Self {
        self.config.device = Some(ordinal);
        self
    }

    /// Sets how long the grid may stay on the GPU at a stretch, which is how long other CUDA code
    /// in the process may have to wait. The default is 20 ms. On a GPU that drives a display, it is
    /// at most 100 ms.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.config.lease = lease;
        self
    }

    /// Bounds the grid to this fraction of the blocks that the GPU could hold. The default is 0.5.
    pub fn device_share(mut self, fraction: f64) -> Self {
        self.config.device_share = fraction;
        self
    }

    /// Sets how many bytes the runtime may grow by. The default is three quarters of the memory that the process may use,
    /// which all its runtimes share. A GPU has a budget of its own for actors and overflow: this many bytes too, and by
    /// default three quarters of its memory.
    ///
    /// Keyed actors, and those of kernels that [grow](crate::LaunchOptions::grow), may take all of it. Messages that
    /// overflow get what is left, and at least a sixteenth. So do unread events, waiting publications and timers. Each
    /// of these two groups takes at most 1 GiB, or 32 GiB if the budget is set.
    ///
    /// Nothing is dropped when the budget is spent. Handlers wait, and the host's new messages are refused with
    /// [`SendError::NoRoom`](crate::SendError::NoRoom). [`Runtime::set_memory_budget`] changes it later.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.config.memory_budget = Some(bytes);
        self
    }

    /// Sets how long the runtime waits on a kernel that makes no progress, before it takes a handler to be hung.
    /// [`Runtime::faults`] reports the handler after half that time. The default is 10 s.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.config.stall_timeout = timeout;
        self
    }

    /// Sets how long a draining kernel goes on taking messages from handlers, once those of the host
    /// are handled. After that they are dead letters, so that an endless exchange ends. The default
    /// is 10 s.
    pub fn drain_grace(mut self, grace: Duration) -> Self {
        self.config.drain_grace = grace;
        self
    }

    /// Sets how often the kernels' figures go to the `metrics` recorder: at most every millisecond.
    /// The default is 1 s. They also go there when a kernel ends.
    #[cfg(feature = "metrics")]
    pub fn metrics_interval(mut self, interval: Duration) -> Self {
        self.config.metrics_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// Starts the runtime. On a GPU this blocks while the driver compiles the program.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or [`Backend::Cuda`] was chosen and cannot be used.
    pub fn build(self) -> Result<Runtime, Error> {
        Ok(Runtime { engine: Engine::start(self.program, self.backend, &self.config)? })
    }
}

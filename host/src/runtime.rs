//! The runtime and its builder.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::Actor;
use warpring_core::raw::Echo;

use crate::backend::{Config, Executor};
use crate::engine::Engine;
use crate::{Backend, Error, Kernel, LaunchOptions, Program};

/// Runs the kernels of one [`Program`] on one back end.
///
/// Dropping it begins a [`shutdown`](Self::shutdown), without waiting for the end.
pub struct Runtime {
    engine: Arc<Engine>,
    fallback_reason: Option<String>,
}

impl Runtime {
    /// Starts to configure a runtime.
    pub fn builder(program: Program) -> RuntimeBuilder {
        RuntimeBuilder { program, backend: Backend::Auto, config: Config::default() }
    }

    /// The back end in use: never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.engine.executor.backend()
    }

    /// The name of the GPU, or how many threads the CPU back end may use.
    pub fn device_name(&self) -> &str {
        self.engine.executor.name()
    }

    /// Why [`Backend::Auto`] took the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.fallback_reason.as_deref()
    }

    /// Launches a kernel of `count` actors, under a name that no running kernel has.
    ///
    /// # Errors
    ///
    /// If the name is taken, the program does not list `A`, an option is out of range, memory runs
    /// out, or the runtime has stopped.
    pub async fn launch_actors<A: Actor>(
        &self,
        name: &str,
        count: u32,
        options: LaunchOptions<A>,
    ) -> Result<Kernel<A>, Error> {
        let core = self.engine.launch::<A>(name, count, &options.settings).await?;
        Ok(Kernel::new(Arc::clone(&self.engine), core))
    }

    /// Launches the built-in echo actor, which returns each envelope: a health check and latency
    /// probe. See [`Kernel::send_envelope`].
    ///
    /// # Errors
    ///
    /// As for [`launch_actors`](Self::launch_actors).
    pub async fn launch(&self, name: &str, options: LaunchOptions) -> Result<Kernel<Echo>, Error> {
        self.launch_actors(name, 1, options).await
    }

    /// Refuses new messages, handles the queued ones (those of paused kernels too), and ends every
    /// kernel and thread.
    ///
    /// # Errors
    ///
    /// If the device was lost, or a kernel made no progress for the
    /// [stall timeout](RuntimeBuilder::stall_timeout). The runtime has stopped all the same.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.engine.shutdown().await
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.engine.shutdown_in_background();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Runtime"))
            .field("backend", &self.backend())
            .field("device", &self.device_name())
            .finish_non_exhaustive()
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

    /// Sets how long the runtime waits on a kernel that makes no progress, before it takes a
    /// handler to be hung. The default is 10 s.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.config.stall_timeout = timeout;
        self
    }

    /// Starts the runtime. On a GPU this blocks while the driver compiles the program.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or [`Backend::Cuda`] was chosen and cannot be used.
    pub fn build(self) -> Result<Runtime, Error> {
        let (executor, fallback_reason) =
            Executor::start(self.backend, self.program, &self.config)?;
        Ok(Runtime {
            engine: Engine::new(self.program, executor, self.config.stall_timeout),
            fallback_reason,
        })
    }
}

//! The host's side of a runtime, whichever back end executes it. It launches and ends kernels, and
//! knows nothing of their actors' types.

mod ending;
mod launch;
mod memory;
#[cfg(feature = "metrics")]
mod metrics;
mod population;
mod quiet;
mod registry;
mod states;

use std::sync::Arc;
use std::time::Duration;

pub use self::population::{Population, RoundSetup};
pub(crate) use self::registry::Registry;
use crate::backend::{Executor, Program};
use crate::kernel::LiveKernel;
use crate::model::{Backend, Budget, Config, Error, telemetry};
use crate::services::Services;
use crate::util::background;
use crate::util::fork::Process;
use crate::util::lock::{Mutex, MutexGuard};

/// The state of one runtime. The locks are taken in this order: `saving`, `freeze_lock`, `registry`, those of the
/// services, a kernel's `Lifecycle`, a port.
pub(crate) struct Engine {
    pub program: Program,
    pub executor: Executor,
    /// Why `Backend::Auto` took the CPU, if it did.
    pub fallback_reason: Option<String>,
    pub services: Arc<Services>,
    process: Process,
    drain_grace: Duration,
    /// Held through a whole checkpoint, so that of two concurrent saves, the later state ends up in the file.
    pub saving: async_lock::Mutex<()>,
    /// Held while a kernel is added, and while any is frozen.
    pub freeze_lock: async_lock::Mutex<()>,
    registry: Mutex<Registry>,
}

/// A *pin*: a counted reference that keeps a kernel running. When the last pin is dropped, the kernel is drained.
pub(crate) struct KeepAlive {
    pub engine: Arc<Engine>,
    pub kernel: Arc<LiveKernel>,
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.engine.unpin(self.kernel.id());
    }
}

impl Engine {
    pub fn start(program: Program, backend: Backend, config: &Config) -> Result<Arc<Self>, Error> {
        config.check()?;
        background::start().map_err(Error::no_thread)?;
        let (budget, timeline) = (Arc::new(Budget::of_host(config.memory_budget)), Arc::default());
        let (executor, fallback_reason) =
            Executor::start(backend, program, config, &budget, &timeline)?;
        telemetry::started(executor.backend(), executor.name(), fallback_reason.as_deref());
        let budgets = [budget, Arc::clone(executor.budget())];
        let engine = Arc::new(Self {
            program,
            executor,
            fallback_reason,
            services: Services::new(config.stall_timeout, budgets, timeline),
            process: Process::current(),
            drain_grace: config.drain_grace,
            saving: async_lock::Mutex::new(()),
            freeze_lock: async_lock::Mutex::new(()),
            registry: Mutex::default(),
        });
        memory::connect_alarm(&engine);
        if telemetry::hears_faults() {
            engine.services.watch_heartbeats();
        }
        #[cfg(feature = "metrics")]
        metrics::start(&engine, config.metrics_interval);
        Ok(engine)
    }

    /// Fails in a child of `fork`, which has none of the runtime's threads.
    pub fn check(&self) -> Result<(), Error> {
        if self.process.is_current() { Ok(()) } else { Err(Error::forked()) }
    }

    /// Locks the registry. It fails in a child of `fork`, since a thread of the parent may have held the lock.
    pub fn registry(&self) -> Result<MutexGuard<'_, Registry>, Error> {
        self.check().map(|()| self.registry.lock())
    }

    /// Runs `work` while holding the freeze lock. Once started, the work goes on whether or not this future is polled.
    pub async fn with_freeze_lock<
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send,
    >(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Result<T, Error> {
        self.check()?;
        let engine = Arc::clone(self);
        let work = async move {
            let _lock = engine.freeze_lock.lock().await;
            work(Arc::clone(&engine)).await
        };
        background::finish(work).await.unwrap_or(Err(Error::Stopped))
    }

    /// The running kernel of this name.
    pub fn find(self: &Arc<Self>, name: &str) -> Result<KeepAlive, Error> {
        let registry = &mut *self.registry()?;
        let record = (registry.names.get(name).and_then(|id| registry.records.get_mut(id)))
            .ok_or_else(|| Error::NoSuchKernel(name.into()))?;
        record.pins += 1;
        Ok(KeepAlive { engine: Arc::clone(self), kernel: Arc::clone(&record.kernel) })
    }
}

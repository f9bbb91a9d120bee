//! The host's side of a runtime, whichever back end executes it.

mod background;
mod kernel;
mod lifecycle;
mod port;
mod stats;
mod wait;

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpring_core::raw::Mode;
use warpring_core::{Actor, HlcClock};

pub(crate) use self::background::Deadline;
pub(crate) use self::kernel::{Claim, KernelCore};
pub use self::lifecycle::KernelState;
pub(crate) use self::port::{Letter, Port};
pub use self::stats::Stats;
use crate::backend::Executor;
use crate::options::Settings;
use crate::{Error, Program};

pub(crate) struct Engine {
    program: Program,
    pub executor: Executor,
    /// The clock of everything that the host sends.
    clock: Arc<HlcClock>,
    stall_timeout: Duration,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    closed: bool,
    last_id: u32,
    /// Every kernel that has not ended.
    kernels: HashMap<u32, Arc<KernelCore>>,
    /// The kernels that take messages. A name is free again as soon as its kernel begins to end.
    names: HashMap<String, u32>,
}

impl Registry {
    fn admits(&self, name: &str) -> Result<(), Error> {
        if self.closed {
            Err(Error::Stopped)
        } else if self.names.contains_key(name) {
            Err(Error::NameTaken(name.into()))
        } else {
            Ok(())
        }
    }
}

impl Engine {
    pub fn new(program: Program, executor: Executor, stall_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            program,
            executor,
            clock: Arc::new(HlcClock::new(0)),
            stall_timeout,
            registry: Mutex::default(),
        })
    }

    pub async fn launch<A: Actor>(
        &self,
        name: &str,
        count: u32,
        settings: &Settings,
    ) -> Result<Arc<KernelCore>, Error> {
        let (position, actor) = self.program.find(TypeId::of::<A>()).ok_or_else(|| {
            let (actor, program) = (type_name::<A>(), self.program.name);
            Error::Invalid(format!("`{actor}` is not in the `program!` of `{program}`"))
        })?;
        let plan = settings.plan(&actor, count, self.executor.default_workers(count))?;
        self.registry.lock().admits(name)?;
        let initial = (settings.initial.clone()).unwrap_or_else(|| vec![0; actor.state_size]);
        let memory = self.executor.allocate(plan, initial).await?;

        let mut registry = self.registry.lock();
        registry.admits(name)?;
        let id = (registry.last_id.checked_add(1))
            .ok_or_else(|| Error::Exhausted("every kernel number has been used".into()))?;
        let core = self.executor.attach(id, position, plan, memory, |shared, bells| {
            let clock = Arc::clone(&self.clock);
            let core = KernelCore::new(id, name, plan, &actor, shared, bells, clock);
            if !settings.inactive {
                core.switch(Mode::Run)?;
            }
            Ok(core)
        })?;
        registry.last_id = id;
        registry.kernels.insert(id, Arc::clone(&core));
        registry.names.insert(name.into(), id);
        Ok(core)
    }

    /// Closes a kernel, and sees to it that it ends once `mode` has emptied its mailboxes.
    pub fn end(self: &Arc<Self>, core: &Arc<KernelCore>, mode: Mode) {
        if !core.close(mode) {
            return;
        }
        self.registry.lock().names.remove(&core.name);
        if core.is_empty() {
            self.remove(core);
        } else {
            let (engine, core) = (Arc::clone(self), Arc::clone(core));
            background::spawn(async move {
                core.emptied().await;
                engine.remove(&core);
            });
        }
    }

    fn remove(&self, core: &KernelCore) {
        self.registry.lock().kernels.remove(&core.id);
        self.executor.detach(core.id);
        core.finish();
    }

    pub async fn switch(&self, core: &KernelCore, mode: Mode) -> Result<(), Error> {
        let command = core.switch(mode)?;
        core.unless_stalled(self.stall_timeout, || core.has_obeyed(command)).await
    }

    pub async fn ended(&self, core: &KernelCore) -> Result<(), Error> {
        core.unless_stalled(self.stall_timeout, || core.has_ended()).await
    }

    /// Closes the runtime, and returns the kernels that are still draining.
    fn close(self: &Arc<Self>) -> Vec<Arc<KernelCore>> {
        let mut registry = self.registry.lock();
        registry.closed = true;
        let mut kernels: Vec<_> = registry.kernels.values().cloned().collect();
        drop(registry);
        kernels.iter().for_each(|core| self.end(core, Mode::Run));
        kernels.retain(|core| !core.has_ended());
        kernels
    }

    pub async fn shutdown(self: &Arc<Self>) -> Result<(), Error> {
        let kernels = self.close();
        for core in &kernels {
            if let Err(error) = self.ended(core).await {
                // The executor may never come back, so whoever waits on it must be told now.
                kernels.iter().for_each(|core| core.abandon(&error));
                self.executor.stop();
                return Err(error);
            }
        }
        self.executor.stop();
        self.executor.stopped().await
    }

    pub fn shutdown_in_background(self: &Arc<Self>) {
        if self.close().is_empty() {
            self.executor.stop();
        } else {
            let engine = Arc::clone(self);
            // Nobody is left to hear of an error, but for the pending asks, which get their own.
            background::spawn(async move { drop(engine.shutdown().await) });
        }
    }
}

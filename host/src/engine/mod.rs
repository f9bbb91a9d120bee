//! The host's side of a runtime, whichever back end executes it.

pub(crate) mod background;
mod buffers;
mod counts;
mod ending;
mod kernel;
mod lifecycle;
mod port;
mod request;
mod seed;
mod stamper;
mod stats;
mod verify;
mod wait;

use std::any::{TypeId, type_name};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpring_core::Actor;
use warpring_core::raw::{ActorType, Mode, Plan, Shape};

pub(crate) use self::background::Deadline;
pub(crate) use self::buffers::Buffers;
pub(crate) use self::kernel::{Charter, Claim, KernelCore};
pub use self::lifecycle::KernelState;
pub(crate) use self::lifecycle::freeze;
pub(crate) use self::port::{Letter, Port};
pub(crate) use self::seed::Fill;
pub use self::stats::Stats;
use crate::backend::{Config, Executor, Memory, Region};
use crate::options::Settings;
use crate::post::Post;
use crate::trace::Timeline;
use crate::{Error, Kernel, Program, telemetry};

/// The locks are taken in this order: `saving`, `gate`, `registry`, the post office's, a kernel's
/// `life`, a port's.
pub(crate) struct Engine {
    pub program: Program,
    pub executor: Executor,
    pub post: Arc<Post>,
    drain_grace: Duration,
    /// Held through a whole checkpoint, so that the file ends up with the latest.
    pub saving: async_lock::Mutex<()>,
    /// Held while a kernel is added, and while the kernels are frozen.
    pub gate: Arc<async_lock::Mutex<()>>,
    pub registry: Mutex<Registry>,
}

#[derive(Default)]
pub(crate) struct Registry {
    pub closed: bool,
    pub last_id: u32,
    /// Every kernel that has not ended.
    pub kernels: BTreeMap<u32, Record>,
    /// The kernels that take messages. A name is free again as soon as its kernel begins to end.
    names: HashMap<Arc<str>, u32>,
    /// The starts less the ends of the kernels that have ended, wrapping.
    balance: u64,
}

pub(crate) struct Record {
    pub core: Arc<KernelCore>,
    pub private: Arc<dyn Region>,
    /// How many sets of handles and feeding kernels keep it, and 1 more once it is detached.
    pins: u32,
    feeders: u32,
    detached: bool,
}

impl Registry {
    fn admits(&self, charter: &Charter) -> Result<(), Error> {
        let is_running = |id| self.kernels.get(id).is_some_and(|fed| !fed.core.is_ending());
        if self.closed {
            Err(Error::Stopped)
        } else if self.names.contains_key(&charter.name) {
            Err(Error::NameTaken(charter.name.to_string()))
        } else if !charter.settings.feeds.iter().all(is_running) {
            Err(Error::Invalid("a kernel that this one is to feed is ending or has ended".into()))
        } else {
            Ok(())
        }
    }

    fn ending(&self) -> usize {
        self.kernels.len().saturating_sub(self.names.len())
    }

    pub fn name(&mut self, core: &KernelCore) {
        self.names.insert(Arc::clone(&core.charter.name), core.id);
    }

    pub fn cores(&self) -> impl DoubleEndedIterator<Item = &Arc<KernelCore>> {
        self.kernels.values().map(|record| &record.core)
    }
}

impl Engine {
    pub fn new(
        program: Program,
        executor: Executor,
        config: &Config,
        timeline: Arc<Timeline>,
    ) -> Arc<Self> {
        Arc::new(Self {
            program,
            executor,
            post: Post::new(program, config.stall_timeout, timeline),
            drain_grace: config.drain_grace,
            saving: async_lock::Mutex::new(()),
            gate: Arc::default(),
            registry: Mutex::default(),
        })
    }

    /// Plans a kernel. `adjust` has the last word on its shape.
    pub fn charter(
        &self,
        name: &str,
        (position, actor): (u32, ActorType),
        actors: u32,
        settings: Settings,
        adjust: impl FnOnce(&mut Shape),
    ) -> Result<Charter, Error> {
        let mut shape = settings.shape(&actor, actors, &self.program, &self.executor)?;
        adjust(&mut shape);
        let plan = (Plan::new(&actor, shape))
            .ok_or_else(|| Error::Invalid("the kernel does not fit in the address space".into()))?;
        Ok(Charter { name: name.into(), actor, position, actors, settings, plan })
    }

    pub async fn launch<A: Actor>(
        self: &Arc<Self>,
        name: &str,
        count: u32,
        settings: Settings,
    ) -> Result<Kernel<A>, Error> {
        let actor = self.program.actors().find(|(_, actor)| actor.id == TypeId::of::<A>());
        let actor = actor.ok_or_else(|| {
            let (actor, program) = (type_name::<A>(), self.program.name);
            Error::Invalid(format!("`{actor}` is not in the `program!` of `{program}`"))
        })?;
        if !settings.fed_runtimes.iter().all(|post| post.as_ptr() == Arc::as_ptr(&self.post)) {
            return Err(Error::Invalid("a kernel can only feed one of its own runtime".into()));
        }
        let charter = self.charter(name, actor, count, settings, |_| {})?;
        self.registry.lock().admits(&charter)?;
        // A loop that launches and drops kernels must not outrun their ending.
        Deadline::after(Duration::from_millis(10))
            .poll(|| self.registry.lock().ending() < 16)
            .await;
        let memory = self.executor.allocate(charter.plan, charter.seed()).await?;

        let _gate = self.gate.lock().await;
        let core = {
            let mut registry = self.registry.lock();
            registry.admits(&charter)?;
            let id = (registry.last_id.checked_add(1))
                .ok_or_else(|| Error::Exhausted("every kernel number has been used".into()))?;
            let starts = !charter.settings.inactive;
            let core = self.attach(&mut registry, id, charter, memory, starts)?;
            registry.last_id = id;
            core
        };
        let kernel = Kernel::new(Arc::clone(self), Arc::clone(&core));
        // Nobody gets an address in the kernel before every handler can reach it.
        self.executor.attached().await;
        let mut registry = self.registry.lock();
        if !core.is_ending() {
            registry.name(&core);
        }
        drop(registry);
        Ok(kernel)
    }

    /// Adds a kernel, with one pin and no name.
    pub fn attach(
        &self,
        registry: &mut Registry,
        id: u32,
        charter: Charter,
        memory: Memory,
        starts: bool,
    ) -> Result<Arc<KernelCore>, Error> {
        let (private, position, plan) =
            (Arc::clone(&memory.private), charter.position, charter.plan);
        let core = self.executor.attach(id, position, plan, memory, |shared, bells| {
            let core = KernelCore::new(id, charter, shared, bells, Arc::clone(&self.post));
            if starts {
                core.switch(Mode::Run)?;
            }
            Ok(core)
        })?;
        self.post.open(&core);
        telemetry::launched(&core);
        for fed in &core.charter.settings.feeds {
            if let Some(record) = registry.kernels.get_mut(fed) {
                record.pins += 1;
                record.feeders += 1;
            }
        }
        let record =
            Record { core: Arc::clone(&core), private, pins: 1, feeders: 0, detached: false };
        registry.kernels.insert(id, record);
        Ok(core)
    }

    pub fn find<A: Actor>(self: &Arc<Self>, name: &str) -> Result<Kernel<A>, Error> {
        let registry = &mut *self.registry.lock();
        let record = (registry.names.get(name).and_then(|id| registry.kernels.get_mut(id)))
            .ok_or_else(|| Error::NoSuchKernel(name.into()))?;
        let actor = &record.core.charter.actor;
        if actor.id != TypeId::of::<A>() {
            let (found, wanted) = (actor.state.name, A::LAYOUT.name);
            return Err(Error::Invalid(format!(
                "kernel {name:?} has `{found}` actors, not `{wanted}`"
            )));
        }
        record.pins += 1;
        Ok(Kernel::new(Arc::clone(self), Arc::clone(&record.core)))
    }

    pub fn detach(&self, id: u32) {
        if let Some(record) = self.registry.lock().kernels.get_mut(&id) {
            record.pins += u32::from(!std::mem::replace(&mut record.detached, true));
        }
    }
}

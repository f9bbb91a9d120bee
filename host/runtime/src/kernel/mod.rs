//! One kernel, whatever its actors' type: its life, its buffers, and what a checkpoint needs of it.

mod arena;
mod buffers;
mod cut;
mod lifecycle;
mod loans;
mod rounds;
mod seed;
mod settings;
mod shrink;
mod slots;
mod snapshot;
mod undo;
mod verify;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::sync::{Arc, Weak};

use warpring_core::raw::{Limit, RawAddr};

pub(crate) use self::buffers::{BufferBytes, Buffers, NewBuffer, SavedBuffer};
pub(crate) use self::cut::Cut;
pub(crate) use self::lifecycle::{Lifecycle, Thaw, freeze};
pub(crate) use self::loans::Lent;
pub(crate) use self::rounds::{Delayed, EdgeReader, FrozenRounds, RoundData, Waiting};
pub(crate) use self::seed::{Seed, Start, place_keys};
use self::settings::Settings;
pub(crate) use self::slots::{Restarts, Slice, Slot, SlotReader};
pub(crate) use self::snapshot::{Queued, Snapshot};
use self::verify::Verifier;
use crate::backend::{Observer, SlotMemory};
use crate::model::{Error, KernelSpec, Tier};
use crate::port::Ports;
use crate::services::KernelServices;
use crate::util::lock::Mutex;

/// What all handles of one kernel share.
pub(crate) struct LiveKernel {
    pub ports: Arc<Ports>,
    pub services: Arc<KernelServices>,
    pub life: Lifecycle,
    pub buffers: Buffers,
    pub settings: Settings,
    /// In the Checked tier, one for each worker.
    verifiers: Box<[Mutex<Verifier>]>,
    /// The memory of the kernel's shards and layers. The executor owns it until the kernel has ended.
    pub memory: Weak<SlotMemory>,
}

impl LiveKernel {
    pub fn new(services: Arc<KernelServices>, memory: Weak<SlotMemory>) -> Arc<Self> {
        let ports = Arc::clone(&services.ports);
        let checked = if ports.spec.options.tier == Tier::Checked { ports.workers() } else { 0 };
        Arc::new(Self {
            life: Lifecycle::new(Arc::clone(&services)),
            buffers: Buffers::new(ports.id, memory.clone()),
            settings: Settings::default(),
            verifiers: (0..checked).map(|_| Mutex::default()).collect(),
            memory,
            services,
            ports,
        })
    }

    #[inline]
    pub fn id(&self) -> u32 {
        self.ports.id
    }

    #[inline]
    pub fn spec(&self) -> &KernelSpec {
        &self.ports.spec
    }

    /// Starts an actor with this state, which must have the size of the kernel's state type.
    pub async fn spawn(&self, state: &[u8]) -> Result<RawAddr, Error> {
        let name = &self.spec().name;
        if !self.spec().kind.spawns() {
            return Err(Error::Invalid(format!(
                "kernel {name:?} was launched without `room_to_spawn` or `grow`"
            )));
        }
        // Any worker will do, and this spreads the actors over them.
        let now = self.services.all.now();
        let worker = (now.0.wrapping_add(now.micros()) % u64::from(self.ports.workers())) as u32;
        (self.request(worker, RawAddr::default(), state).await?).ok_or_else(|| {
            Error::Exhausted(match self.spec().kind.grows_by_spawning() {
                true => format!("kernel {name:?} cannot grow: {}", Limit::Actors),
                false => format!("kernel {name:?} has no empty slot: raise `room_to_spawn`"),
            })
        })
    }

    /// Stops an actor, and returns whether it was alive.
    pub async fn stop(&self, actor: RawAddr) -> Result<bool, Error> {
        let stopped = self.request(self.ports.locate(actor.index).0, actor, &[]).await?;
        self.services.forget(actor);
        Ok(stopped.is_some())
    }

    async fn request(
        &self,
        worker: u32,
        actor: RawAddr,
        state: &[u8],
    ) -> Result<Option<RawAddr>, Error> {
        self.ports.check()?;
        if self.life.is_ending() {
            return Err(Error::Stopped);
        }
        let request = self.ports.request(worker, actor, state);
        let result = || self.ports.result(worker, &request);
        self.life.unless_stalled(|| result().is_some() || self.life.has_ended()).await?;
        result().ok_or(Error::Stopped)
    }
}

impl Observer for LiveKernel {
    #[inline]
    fn stepped(&self, worker: u32) {
        if !self.verifiers.is_empty() {
            self.verify(worker);
        }
        // Pairs with the fence that follows a new backlog, in `KernelServices::send`.
        fence(SeqCst);
        if self.ports.needs_service(worker) {
            self.services.serve(worker);
        }
        if self.ports.is_starved(worker) {
            self.ports.gate.alarm.raise();
        }
        self.ports.wake(worker);
    }

    fn lost(&self, error: &Error) {
        self.life.abandon(error);
    }
}

//! How kernels begin.

use std::any::TypeId;
use std::sync::{Arc, Weak};
use std::time::Duration;

use warpring_core::raw::{ActorType, Shape};

use super::{Engine, KeepAlive, Registry};
use crate::backend::{Fill, Memory};
use crate::kernel::{RoundData, Seed, Slot, Start, UntypedKernel, place_keys};
use crate::model::{Error, KernelSpec, Settings, telemetry};
use crate::util::{Deadline, background, sleep};

/// The actors that a kernel starts with.
pub(crate) enum FirstActors {
    /// This many, each with the kernel's initial state.
    Uniform(u32),
    /// This many, with these states one after another, and in a keyed kernel these keys.
    Given { count: usize, states: Vec<u8>, keys: Vec<u8> },
    /// This many, with these states, that move in rounds.
    InRounds { count: usize, states: Vec<u8>, rounds: Box<RoundData> },
}

impl Engine {
    /// Plans a kernel. `adjust` has the last word on its shape.
    pub fn specify(
        &self,
        name: &str,
        (position, actor): (u32, ActorType),
        (actors, settings): (u32, Settings),
        adjust: impl FnOnce(&mut Shape) -> Result<(), Error>,
    ) -> Result<KernelSpec, Error> {
        let (actor, limits) = ((self.program.catalog, position, actor), self.executor.capacity());
        KernelSpec::new(name, actor, (actors, settings), limits, adjust)
    }

    /// Plans a new kernel, and makes its seed.
    fn prepare(
        &self,
        name: &str,
        actor: (u32, ActorType),
        first: FirstActors,
        mut settings: Settings,
    ) -> Result<(Arc<KernelSpec>, Vec<Fill>), Error> {
        let (count, states, keys, rounds) = match first {
            FirstActors::Given { count, states, keys } => (count, states, keys, None),
            FirstActors::InRounds { count, states, rounds } => {
                (count, states, Vec::new(), Some(rounds))
            }
            FirstActors::Uniform(count) => {
                let spec = self.specify(name, actor, (count, settings), |_| Ok(()))?;
                let seed = Seed::uniform(&spec);
                return Ok((Arc::new(spec), seed));
            }
        };
        let count = u32::try_from(count).map_err(|_| {
            Error::Invalid("a kernel has room for at most 4,294,967,295 actors".into())
        })?;
        if let Some(rounds) = &rounds {
            let slots = count.saturating_add(settings.spare.unwrap_or(0));
            settings.rounds =
                Some(rounds.plan(&actor.1, slots, self.executor.capacity().shares())?);
        }
        let key_size = settings.key.as_ref().map(|key| key.size);
        let keys: Vec<_> =
            key_size.map_or_else(Vec::new, |size| keys.chunks(size.max(1)).collect());
        settings.has_own_states = key_size.is_none();
        let mut indices = None;
        let place = |shape: &mut Shape| {
            if key_size.is_some() {
                let twice = || Error::Invalid("two of the first actors have the same key".into());
                indices = Some(place_keys(shape, &keys).ok_or_else(twice)?);
            }
            Ok(())
        };
        let launched = if key_size.is_some() { 0 } else { count };
        let spec = self.specify(name, actor, (launched, settings), place)?;
        let (mut seed, size, now) = (Seed::new(&spec), spec.actor.sizes.state, self.services.now());
        for at in 0..count as usize {
            let state = &states[at * size..][..size];
            seed.put(match &indices {
                None => Slot { index: at as u32, state, seed: Some(state), ..Slot::default() },
                Some(indices) => {
                    let (index, key) = (indices[at], keys[at]);
                    let generation = spec.plan.shape.keys().first_generation();
                    Slot { index, generation, state, key, last_used: now, ..Slot::default() }
                }
            });
        }
        let mut seed = seed.finish(&Start::default());
        seed.extend(rounds.into_iter().flat_map(|rounds| rounds.into_seed(&spec)));
        Ok((Arc::new(spec), seed))
    }

    /// Launches actors of the type with this id and name.
    pub async fn launch(
        self: &Arc<Self>,
        name: &str,
        (id, actor_name): (TypeId, &str),
        first: FirstActors,
        settings: Settings,
    ) -> Result<KeepAlive, Error> {
        // This comes before any lock, which a thread of the parent may have held at a `fork`.
        self.check()?;
        self.executor.expect_launch();
        let catalog = self.program.catalog;
        let actor = (catalog.actors().find(|(_, actor)| actor.id == id)).ok_or_else(|| {
            Error::Invalid(format!("`{actor_name}` is not in the `program!` of `{}`", catalog.name))
        })?;
        if settings.fed_runtimes.iter().any(|&runtime| runtime != self.services.id) {
            return Err(Error::Invalid("a kernel can only feed one of its own runtime".into()));
        }
        let (spec, seed) = self.prepare(name, actor, first, settings)?;
        self.registry()?.admits(&spec)?;
        // A loop that launches and drops kernels must not outrun their ending.
        Deadline::after(Duration::from_millis(10))
            .poll(|| self.registry.lock().ending() < 16)
            .await;
        let memory = self.executor.allocate(&spec.plan, seed).await?;

        self.with_freeze_lock(async move |engine| {
            let (is_inactive, pin) = {
                let mut registry = engine.registry.lock();
                registry.admits(&spec)?;
                let id = (registry.last_id.checked_add(1))
                    .ok_or_else(|| Error::Exhausted("every kernel number has been used".into()))?;
                let attached =
                    (spec.settings.inactive, engine.attach(&mut registry, id, spec, memory)?);
                registry.last_id = id;
                attached
            };
            if !is_inactive {
                pin.kernel.life.start();
            }
            // Nobody gets an address in the kernel before every handler can reach it.
            engine.executor.attached().await;
            engine.registry.lock().name(&pin.kernel);
            Ok(pin)
        })
        .await
    }

    /// Adds a kernel that has no name and does not run yet. Drop the pin only after `registry`.
    pub fn attach(
        self: &Arc<Self>,
        registry: &mut Registry,
        id: u32,
        spec: Arc<KernelSpec>,
        memory: Memory,
    ) -> Result<KeepAlive, Error> {
        let observe = |ports, memory| UntypedKernel::new(self.services.open(ports), memory);
        let kernel = self.executor.attach((id, spec), memory, &self.services.clock, observe)?;
        telemetry::launched(kernel.spec());
        if let Some(expiry) = &kernel.spec().settings.expiry {
            background::spawn(prompt_sweeps(Arc::downgrade(&kernel), expiry.idle));
        }
        if kernel.services.runs.is_some() {
            background::spawn(watch_runs(Arc::downgrade(&kernel), self.services.stall_timeout));
        }
        registry.insert(Arc::clone(&kernel));
        Ok(KeepAlive { engine: Arc::clone(self), kernel })
    }
}

/// Has a kernel's workers look for idle actors four times in each idle time, until it ends. A command
/// that changes nothing is enough to make them.
async fn prompt_sweeps(kernel: Weak<UntypedKernel>, idle: Duration) {
    loop {
        sleep((idle / 4).clamp(Duration::from_millis(1), Duration::from_secs(3600))).await;
        match kernel.upgrade().filter(|kernel| !kernel.life.is_sealed()) {
            Some(kernel) => _ = kernel.life.probe(),
            None => return,
        }
    }
}

/// Ends a kernel's run with an error if it makes no progress for the stall timeout, though nothing holds it back.
async fn watch_runs(kernel: Weak<UntypedKernel>, timeout: Duration) {
    let mut before = None;
    loop {
        sleep(timeout).await;
        let Some(kernel) = kernel.upgrade().filter(|kernel| !kernel.life.is_sealed()) else {
            return;
        };
        let Some(runs) = &kernel.services.runs else {
            return;
        };
        let run = runs.unfinished().filter(|_| kernel.life.is_running());
        let progress = run.map(|order| (order, kernel.ports.progress()));
        if progress.is_some() && std::mem::replace(&mut before, progress) == progress {
            runs.fail(&kernel.life.stalled());
            kernel.life.probe();
        }
        before = progress;
    }
}

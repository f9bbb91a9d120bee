//! How kernels begin.

use std::any::TypeId;
use std::sync::{Arc, Weak};
use std::time::Duration;

use warpring_core::raw::{ActorType, Shape};

use super::{Engine, KeepAlive, Population, Registry};
use crate::backend::{Contents, Memory};
use crate::kernel::{LiveKernel, RoundData, SavedBuffer, Seed, Slot, Start, place_keys};
use crate::model::{Error, KernelSpec, Options, Request, telemetry};
use crate::util::{Deadline, background, sleep};

impl Engine {
    /// Plans a kernel, and its rounds if it has any. `adjust` can make final changes to its shape.
    pub fn specify(
        &self,
        name: &str,
        request: Request,
        rounds: Option<&RoundData>,
        adjust: impl FnOnce(&mut Shape) -> Result<(), Error>,
    ) -> Result<KernelSpec, Error> {
        let limits = self.executor.capacity();
        let slots = request.actors.saturating_add(request.kind.empty_slots().unwrap_or(0));
        let rounds = rounds.map(|it| it.plan(&request.actor, slots, limits)).transpose()?;
        KernelSpec::new(name, self.program.catalog, request, rounds, limits, adjust)
    }

    /// Plans a new kernel, and lists what its memory must be filled with.
    fn prepare(
        &self,
        name: &str,
        (position, actor): (u32, ActorType),
        population: Population,
        options: Options,
    ) -> Result<(KernelSpec, Contents), Error> {
        let kind = population.kind(&actor);
        let request = |actors| Request { actor, position, actors, kind, options };
        let limited = |count: usize| {
            let text = "a kernel has room for at most 4,294,967,295 actors";
            u32::try_from(count).map_err(|_| Error::Invalid(text.into()))
        };
        match population {
            Population::Indexed { count, states, .. } => {
                let spec = self.specify(name, request(limited(count)?), None, |_| Ok(()))?;
                let contents =
                    states.map_or_else(|| Seed::uniform(&spec), |it| by_index(&spec, &it));
                Ok((spec, contents))
            }
            Population::InRounds { count, states, setup } => {
                let rounds = setup.into_data(&actor, limited(count)?);
                let spec = self.specify(name, request(count as u32), Some(&rounds), |_| Ok(()))?;
                let mut contents = by_index(&spec, &states);
                contents.fills.extend(rounds.into_seed(&spec));
                Ok((spec, contents))
            }
            Population::Keyed { key, mut keys, states, poisoned, .. } => {
                if key.has_floats {
                    keys.chunks_mut(key.size.max(1)).for_each(|bytes| key.canonicalize_key(bytes));
                }
                let mut indices = Vec::new();
                limited(keys.len() / key.size.max(1))?;
                let place = |shape: &mut Shape| {
                    let twice = "two of the first actors have the same key";
                    indices =
                        place_keys(shape, &[&keys]).ok_or_else(|| Error::Invalid(twice.into()))?;
                    Ok(())
                };
                let spec = self.specify(name, request(0), None, place)?;
                let (mut seed, size) = (Seed::new(&spec), actor.sizes.state);
                let generation = spec.plan.shape.keys().first_generation();
                let last_used = self.services.now();
                for (at, (index, key)) in indices.into_iter().zip(keys.chunks(key.size)).enumerate()
                {
                    let state = &states[at * size..][..size];
                    let is_poisoned = poisoned.binary_search(&(at as u32)).is_ok();
                    seed.put(Slot {
                        index,
                        generation,
                        is_poisoned,
                        state,
                        key,
                        last_used,
                        ..Slot::default()
                    });
                }
                let contents = seed.finish(&Start::default());
                Ok((spec, contents))
            }
        }
    }

    /// Launches actors of the type with this id and name. Every value must be valid for its type, and in canonical
    /// form.
    pub async fn launch(
        self: &Arc<Self>,
        name: &str,
        (id, actor_name): (TypeId, &str),
        population: Population,
        mut options: Options,
    ) -> Result<KeepAlive, Error> {
        // This comes before any lock, which a thread of the parent may have held at a `fork`.
        self.check()?;
        self.executor.expect_launch();
        let catalog = self.program.catalog;
        let actor = (catalog.actors().find(|(_, actor)| actor.id == id)).ok_or_else(|| {
            Error::Invalid(format!("`{actor_name}` is not in the `program!` of `{}`", catalog.name))
        })?;
        if options.fed_runtimes.iter().any(|&runtime| runtime != self.services.id) {
            return Err(Error::Invalid("a kernel can only feed one of its own runtime".into()));
        }
        options.buffers.iter().try_for_each(|buffer| catalog.check_element(buffer.element))?;
        // The kernel keeps its options, and must not keep a second copy of its buffers.
        let buffers = options.buffers.drain(..).map(SavedBuffer::from).collect();
        let (mut spec, seed) = self.prepare(name, actor, population, options)?;
        let settings = spec.options.settings.take();
        let spec = Arc::new(spec);
        self.registry()?.admits(&spec)?;
        // A loop that launches and drops kernels must not launch them faster than they end.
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
                    (spec.options.inactive, engine.attach(&mut registry, id, spec, memory)?);
                registry.last_id = id;
                attached
            };
            let (kernel, executor) = (&pin.kernel, &engine.executor);
            let filled = async {
                // SAFETY: the kernel is new, has not been told to run, and this holds the freeze lock.
                unsafe {
                    kernel.buffers.restore(executor, buffers).await?;
                    kernel.first_settings(executor, settings).await
                }
            };
            if let Err(error) = filled.await {
                engine.terminate(kernel)?;
                return Err(error);
            }
            if !is_inactive {
                pin.kernel.life.start();
            }
            // Nobody gets an address in the kernel before every handler can reach it.
            engine.executor.catch_up().await;
            engine.registry.lock().name(&pin.kernel);
            Ok(pin)
        })
        .await
    }

    /// Adds a kernel that has no name and does not run yet. Unlock `registry` before dropping the result, whose
    /// destructor locks it.
    pub fn attach(
        self: &Arc<Self>,
        registry: &mut Registry,
        id: u32,
        spec: Arc<KernelSpec>,
        memory: Memory,
    ) -> Result<KeepAlive, Error> {
        let observe = |ports, memory| LiveKernel::new(self.services.open(ports), memory);
        let kernel = self.executor.attach(
            (id, spec),
            memory,
            (&self.services.clock, &self.services.alarm),
            observe,
        )?;
        telemetry::launched(kernel.spec());
        if let Some(expiry) = kernel.spec().kind.expiry() {
            background::spawn(prompt_sweeps(Arc::downgrade(&kernel), expiry.idle));
        }
        if kernel.services.runs.is_some() {
            background::spawn(watch_runs(Arc::downgrade(&kernel), self.services.stall_timeout));
        }
        registry.insert(Arc::clone(&kernel));
        Ok(KeepAlive { engine: Arc::clone(self), kernel })
    }
}

/// The contents that give each of a kernel's first actors its own state.
fn by_index(spec: &KernelSpec, states: &[u8]) -> Contents {
    let (mut seed, size) = (Seed::new(spec), spec.actor.sizes.state);
    for index in 0..spec.actors {
        let state = &states[index as usize * size..][..size];
        seed.put(Slot { index, state, seed: Some(state), ..Slot::default() });
    }
    seed.finish(&Start::default())
}

/// Prompts a kernel's workers to look for expired actors, four times in each `idle` period, until the kernel ends. Any
/// command makes them look, even one that changes nothing.
async fn prompt_sweeps(kernel: Weak<LiveKernel>, idle: Duration) {
    loop {
        sleep((idle / 4).clamp(Duration::from_millis(1), Duration::from_secs(3600))).await;
        match kernel.upgrade().filter(|kernel| !kernel.life.is_sealed()) {
            Some(kernel) => _ = kernel.life.probe(),
            None => return,
        }
    }
}

/// Ends a kernel's run with an error if it makes no progress for the stall timeout, although it is neither paused nor
/// frozen.
async fn watch_runs(kernel: Weak<LiveKernel>, timeout: Duration) {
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

//! Launches the kernels of a checkpoint.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{BufferEntry, Flag, Mode, RawAddr, Shape, Stamp};

use super::format::{Body, CLEAR, Kernel, Place, STOP, Target};
use super::keyed::{self, Moves};
use super::types::{Resolved, resolve};
use super::{Checkpoint, check, slots};
use crate::backend::Memory;
use crate::engine::{Engine, KeepAlive};
use crate::kernel::{LiveKernel, Restarts, RoundData, SavedBuffer, Start};
use crate::model::{CheckpointError, Error, KernelSpec, Kind};
use crate::port::{Priority, RawMessage};
use crate::services::{Publication, SavedTimer, Snapshot, Subscription};

/// Restores a checkpoint. The work goes on even if this future is dropped, so that no kernel is left half restored.
pub(crate) async fn restore(engine: &Arc<Engine>, checkpoint: Checkpoint) -> Result<(), Error> {
    let Checkpoint { manifest, mut body, workers } = checkpoint;
    let types = resolve(&manifest, &engine.program.catalog)?;
    let work = async move |engine: Arc<Engine>| {
        if engine.registry()?.last_id != 0 {
            return Err(Error::Invalid(
                "only a runtime that has launched no kernel can restore".into(),
            ));
        }
        let (mut planned, mut moves) = (Vec::new(), BTreeMap::new());
        for stored in &mut body.kernels {
            planned.push(plan(
                &engine,
                stored,
                &types[stored.actor as usize],
                workers,
                &mut moves,
            )?);
        }
        keyed::readdress(&mut body, &types, &engine.program.catalog.elements(), &moves);
        for (spec, _, rounds) in &mut planned {
            if let Some((rounds, types)) = rounds.as_mut().zip(spec.actor.rounds) {
                keyed::readdress_rounds(rounds, &types, &moves);
            }
        }
        let mut indices =
            BTreeMap::from_iter(moves.into_iter().map(|(number, moves)| (number, moves.new)));
        let (mut prepared, mut pins) = (Vec::new(), Vec::new());
        let (clock, now) = (Stamp(body.clock), engine.services.now());
        for (stored, (mut spec, queued, rounds)) in body.kernels.iter_mut().zip(planned) {
            // The initial state and the expiry message may hold addresses that `readdress` has changed, so they are
            // read again.
            spec.options.initial.clone_from(&stored.options.initial);
            if let Kind::Keyed { .. } = spec.kind {
                spec.kind =
                    check::kind(stored, &types[stored.actor as usize]).ok_or_else(invalid)?;
            }
            let restarts = Restarts { all_stopped: stored.all_stopped, record: stored.restarts };
            let seed = slots::load(
                stored,
                &spec,
                indices.remove(&stored.number).as_deref(),
                now.max(clock),
            );
            let mut seed = seed.finish(&Start { restarts, clock, queued });
            seed.fills.extend(rounds.into_iter().flat_map(|rounds| rounds.into_seed(&spec)));
            let memory = engine.executor.allocate(&spec.plan, seed).await?;
            prepared.push((Arc::new(spec), memory));
        }
        let result = launch(&engine, body, &types, prepared, &mut pins).await;
        if result.is_err() {
            pins.iter().try_for_each(|pin| engine.terminate(&pin.kernel))?;
        }
        result
    };
    engine.with_freeze_lock(work).await
}

fn invalid() -> Error {
    CheckpointError::Corrupt("a kernel's options are invalid".into()).into()
}

/// Plans a stored kernel. Returns its spec, the number of stored messages for each worker, and its rounds. If it is
/// keyed, its actors' new indices are added to `moves`.
fn plan(
    engine: &Engine,
    stored: &mut Kernel,
    types: &Resolved,
    workers: Option<u32>,
    moves: &mut BTreeMap<u32, Moves>,
) -> Result<(KernelSpec, Vec<u32>, Option<RoundData>), Error> {
    let mut request = check::request(stored, types).ok_or_else(invalid)?;
    request.options.workers = workers.or(request.options.workers);
    let rounds = stored.rounds.take().map(super::rounds::load);
    let (name, mut queued) = (stored.name.clone(), Vec::new());
    // Every stored actor and message fits, whatever the mailbox's size and the number of workers.
    let make_room = |shape: &mut Shape| {
        shape.slots = stored.blocks.iter().map(|block| block.generations.len() as u32).sum();
        moves.extend(keyed::place(stored, shape)?.map(|moved| (stored.number, moved)));
        queued = vec![0u32; shape.workers as usize];
        for message in &stored.messages {
            queued[(message.to.index % shape.workers) as usize] += 1;
        }
        shape.headroom += queued.iter().max().map_or(0, |most| most.saturating_sub(shape.capacity));
        if shape.stream != 0 {
            shape.stream = shape.stream.max(queued.iter().sum::<u32>() + 1);
        }
        Ok(())
    };
    let spec = engine.specify(&name, request, rounds.as_ref(), make_room)?;
    Ok((spec, queued, rounds))
}

/// Adds the kernels to `pins`, fills them, and only then lets any run.
async fn launch(
    engine: &Arc<Engine>,
    mut body: Body,
    types: &[Resolved],
    prepared: Vec<(Arc<KernelSpec>, Memory)>,
    pins: &mut Vec<KeepAlive>,
) -> Result<(), Error> {
    {
        let mut registry = engine.registry()?;
        if registry.is_closed {
            return Err(Error::Stopped);
        }
        engine.services.clock.observe(Stamp(body.clock));
        registry.last_id = body.last_kernel;
        for (stored, (spec, memory)) in body.kernels.iter().zip(prepared) {
            pins.push(engine.attach(&mut registry, stored.number, spec, memory)?);
        }
    }
    for (KeepAlive { kernel, .. }, stored) in pins.iter().zip(&mut body.kernels) {
        let types = &types[stored.actor as usize];
        // SAFETY: the kernel is new, and `restore` holds the freeze lock.
        unsafe {
            kernel.buffers.restore(&engine.executor, buffers(stored)).await?;
            let settings = stored.settings.take().map(|settings| settings.value);
            kernel.first_settings(&engine.executor, settings).await?;
        }
        queue_messages(kernel, stored, types)?;
        kernel.services.restore(services(stored, types))?;
    }
    // On the GPU, a kernel that ran now might not find the others yet.
    engine.executor.catch_up().await;
    for (KeepAlive { kernel, .. }, stored) in pins.iter().zip(&body.kernels) {
        match stored.state {
            Kernel::ACTIVE | Kernel::DRAINING => drop(kernel.life.switch(Mode::Run)?),
            Kernel::PAUSED => kernel.life.start_paused(),
            _ => {}
        }
        if stored.state != Kernel::DRAINING {
            let mut registry = engine.registry()?;
            registry.detach(kernel.id());
            registry.name(kernel);
        }
    }
    Ok(())
}

fn buffers(stored: &mut Kernel) -> Vec<SavedBuffer> {
    let saved = |Place { generation, buffer }| {
        let mut entry = BufferEntry { generation, ..BufferEntry::default() };
        if let Some(buffer) = &buffer {
            entry.element = buffer.element;
            entry.owner = buffer.owner.map_or_else(RawAddr::default, |(index, generation)| {
                RawAddr::new(stored.number, index, generation)
            });
        }
        SavedBuffer { entry, chunks: buffer.map(|buffer| buffer.chunks) }
    };
    take(&mut stored.buffers).into_iter().map(saved).collect()
}

fn queue_messages(kernel: &LiveKernel, stored: &mut Kernel, types: &Resolved) -> Result<(), Error> {
    let (ports, mut messages) = (&kernel.ports, take(&mut stored.messages));
    let worker = |to: Target| ports.locate(to.index).0;
    // The sort is stable, so each actor's messages keep their order.
    messages.sort_by_key(|message| worker(message.to));
    for own in messages.chunk_by(|a, b| worker(a.to) == worker(b.to)) {
        let mut batch = ports.open(worker(own[0].to), Priority::Restore)?;
        for message in own {
            let tag = match message.to.message {
                STOP => Flag::STOP as u16,
                CLEAR => Flag::CLEAR as u16,
                position => types.messages[position as usize].0,
            };
            let letter = RawMessage::of_bytes(
                ports.locate(message.to.index),
                message.to.generation,
                tag,
                &message.payload,
            );
            batch
                .tell(letter, Stamp(message.stamp))
                .expect("the mailbox was sized for its messages");
        }
    }
    Ok(())
}

fn services(stored: &mut Kernel, types: &Resolved) -> Snapshot {
    let tag = |position: u32| types.messages[position as usize].0;
    let actor = |to: Target| RawAddr::new(stored.number, to.index, to.generation);
    let timers = take(&mut stored.timers).into_iter().map(|timer| SavedTimer {
        name: zerocopy::transmute!(timer.name),
        to: actor(timer.to),
        tag: tag(timer.to.message),
        remaining: Duration::from_micros(timer.remaining),
        period: timer.period.map(Duration::from_micros),
        bytes: timer.payload,
    });
    let subscriptions = (stored.subscriptions.iter()).map(|stored| Subscription {
        topic: stored.topic,
        tag: tag(stored.to.message),
        actor: actor(stored.to),
    });
    let waiting =
        (take(&mut stored.additions.publications).into_iter()).map(|stored| Publication {
            audience: stored.audience as usize,
            tag: tag(stored.message),
            bytes: stored.payload,
        });
    Snapshot {
        timers: timers.collect(),
        subscriptions: subscriptions.collect(),
        events: take(&mut stored.events),
        waiting: waiting.collect(),
        audiences: take(&mut stored.additions.audiences),
    }
}

//! Launches the kernels of a checkpoint.

use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{Frame, Mode, RawAddr, Stamp};

use super::format::{Kernel, STOP, Target};
use super::types::{Resolved, resolve};
use super::{Checkpoint, buffers, check, memory};
use crate::engine::{Engine, KernelCore, Letter};
use crate::post::{Alarm, Content};
use crate::{Error, KernelState};

pub(crate) async fn restore(engine: &Arc<Engine>, checkpoint: Checkpoint) -> Result<(), Error> {
    let Checkpoint { manifest, mut body, workers } = checkpoint;
    let (types, clock) = (resolve(&manifest, &engine.program)?, Stamp(body.clock));
    let gate = engine.gate.lock_arc().await;
    if engine.registry.lock().last_id != 0 {
        return Err(Error::Invalid(
            "only a runtime that has launched no kernel can restore".into(),
        ));
    }

    // Everything that can fail for want of memory comes first.
    let mut prepared = Vec::new();
    for stored in &mut body.kernels {
        let types = &types[stored.actor as usize];
        let mut settings = check::settings(&stored.options).unwrap_or_default();
        settings.workers = workers.or(settings.workers);
        let mut queued = Vec::new();
        let charter = engine.charter(
            &stored.name,
            (types.position, types.actor),
            stored.actors,
            settings,
            |shape| {
                queued = vec![0u32; shape.workers as usize];
                stored
                    .messages
                    .iter()
                    .for_each(|message| queued[(message.to.index % shape.workers) as usize] += 1);
                // Every stored message fits, whatever the mailbox's size and the number of workers.
                let most = queued.iter().copied().max().unwrap_or(0);
                shape.headroom += most.saturating_sub(shape.capacity);
            },
        )?;
        let seed = memory::seed(&charter, stored, clock, &queued);
        let memory = engine.executor.allocate(charter.plan, seed).await?;
        prepared.push((memory, charter, buffers::restore(engine, stored).await?));
    }

    let mut cores = Vec::new();
    let attached = {
        let mut registry = engine.registry.lock();
        if registry.closed {
            return Err(Error::Stopped);
        }
        engine.post.clock.observe(clock);
        registry.last_id = body.last_kernel;
        (body.kernels.iter().zip(prepared)).try_for_each(|(stored, (memory, charter, buffers))| {
            let core = engine.attach(&mut registry, stored.number, charter, memory, false)?;
            buffers.show(&core, 0..buffers.places.len());
            *core.buffers.lock() = buffers;
            fill(&core, stored, &types[stored.actor as usize]);
            cores.push(core);
            Ok(())
        })
    };
    if let Err(error) = attached {
        cores.iter().for_each(|core| engine.end(core, Mode::Discard));
        return Err(error);
    }

    // On the GPU, a kernel that ran now might not find the others yet. The rest goes on even if
    // this future is dropped, so that no kernel is left half restored.
    let (engine, (done, started)) = (Arc::clone(engine), futures_channel::oneshot::channel());
    crate::engine::background::spawn(async move {
        engine.executor.attached().await;
        let result = start(&engine, &cores, body.kernels, &types);
        drop(gate);
        _ = done.send(result);
    });
    started.await.unwrap_or(Err(Error::Stopped))
}

fn address(core: &KernelCore, to: Target) -> RawAddr {
    RawAddr::new(core.id, to.index, to.generation)
}

/// Queues the messages and events of a kernel that nobody can reach yet.
fn fill(core: &KernelCore, stored: &Kernel, types: &Resolved) {
    let mut batches: Vec<_> = core.ports.iter().map(|port| port.open_fully()).collect();
    for message in &stored.messages {
        let ((worker, actor), generation) = (core.locate(message.to.index), message.to.generation);
        let tag = match message.to.message {
            STOP => Frame::STOP as u16,
            position => types.messages[position as usize].0,
        };
        let letter = Letter { actor, generation, tag, parts: [&message.payload, &[]] };
        let pushed = batches[worker as usize].push(letter, Stamp(message.stamp), false);
        assert!(pushed.is_ok(), "the mailbox was sized for its messages");
    }
    drop(batches);
    stored.events.iter().for_each(|event| core.events.push(Content::restored(event.clone())));
}

fn start(
    engine: &Arc<Engine>,
    cores: &[Arc<KernelCore>],
    kernels: Vec<Kernel>,
    types: &[Resolved],
) -> Result<(), Error> {
    let post = &engine.post;
    // Every subscription and timer is there before a handler can publish or cancel.
    for (core, stored) in cores.iter().zip(&kernels) {
        let messages = &types[stored.actor as usize].messages;
        for subscription in &stored.subscriptions {
            let (tag, layout) = messages[subscription.to.message as usize];
            post.subscribe(
                (subscription.topic, layout.fingerprint),
                core,
                address(core, subscription.to),
                tag,
            )?;
        }
        let mut desk = post.lock();
        for timer in &stored.timers {
            let (to, tag) = (address(core, timer.to), messages[timer.to.message as usize].0);
            let (delay, period) =
                (Duration::from_micros(timer.remaining), timer.period.map(Duration::from_micros));
            let alarm =
                Alarm::new(to, tag, Content::restored(timer.payload.clone()), delay, period);
            post.arm(&mut desk, zerocopy::transmute!(timer.name), alarm);
        }
    }
    for (core, stored) in cores.iter().zip(&kernels) {
        match stored.state {
            Kernel::ACTIVE | Kernel::DRAINING => drop(core.switch(Mode::Run)?),
            Kernel::PAUSED => core.life.lock().state = KernelState::Paused,
            _ => {}
        }
        if stored.state != Kernel::DRAINING {
            engine.detach(core.id);
            engine.registry.lock().name(core);
        }
        engine.unpin(core.id);
    }
    Ok(())
}

//! Takes a consistent cut of a live runtime.
//!
//! Every worker is frozen between two steps, having handed over its reports. Then the host's side is
//! read with the post office and every mailbox locked at once. Nothing is in between at that moment:
//! each message is in a mailbox, an inbox, the backlog, or an outbox waiting for room.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpring_core::raw::{Frame, Mode, RawAddr, Stamp, Word};
use zerocopy::IntoBytes;

use super::buffers;
use super::format::{self, ActorTypes, Body, Kernel, Manifest, Options, Queued, STOP, Target};
use super::memory::Frozen;
use super::types::describe;
use crate::engine::{Engine, KernelCore, freeze};
use crate::post::Desk;
use crate::{Error, KernelState};

pub(super) async fn capture(engine: &Engine) -> Result<(Manifest, Body), Error> {
    let _gate = engine.gate.lock().await;
    let (last_kernel, cores, regions): (_, Vec<_>, Vec<_>) = {
        let registry = engine.registry.lock();
        if registry.closed {
            return Err(Error::Stopped);
        }
        let records = registry.kernels.values();
        let (cores, regions) =
            records.map(|record| (Arc::clone(&record.core), Arc::clone(&record.private))).unzip();
        (registry.last_id, cores, regions)
    };
    let _thaw = freeze(&cores).await?;
    let mut frozen = Vec::new();
    for (core, region) in cores.iter().zip(regions) {
        (0..core.workers()).for_each(|worker| engine.post.serve(core, worker));
        // One that has ended may not have frozen, and has nothing left.
        if !core.has_ended() {
            let mirror = engine.executor.mirror(region, core.charter.plan.private_size()).await?;
            // SAFETY: the kernel's workers are frozen until `_thaw` is dropped, after this.
            frozen.push(unsafe { Frozen::new(core, mirror) });
        }
    }

    let mut cut = Cut::default();
    cut.read_host(engine, &frozen)?;
    for memory in &frozen {
        cut.read_workers(memory);
    }
    for memory in &frozen {
        memory.waiting(|to, frame, payload| cut.queue(to, frame, payload));
    }
    for (core, kernel) in cut.kernels.values_mut() {
        // SAFETY: as above.
        kernel.buffers = unsafe { buffers::capture(engine, core) }.await?;
    }
    // A kernel that was lost meanwhile looks as if it had ended, and must not be left out.
    cores.iter().try_for_each(|core| core.check())?;
    let clocks = frozen.iter().map(Frozen::clock).chain([engine.post.now()]);
    let queued = cut.kernels.values().flat_map(|(_, kernel)| &kernel.messages);
    let body = Body {
        clock: clocks.chain(queued.map(|message| Stamp(message.stamp))).max().unwrap_or_default().0,
        last_kernel,
        kernels: cut.kernels.into_values().map(|(_, kernel)| kernel).collect(),
        extra: Vec::new(),
    };
    let actors = cut.types.into_iter().map(|types| types.stored).collect();
    Ok((Manifest { program: engine.program.name.into(), actors }, body))
}

/// An entry of the manifest, and the tags of the message types that it has so far.
struct Types {
    position: u32,
    tags: Vec<u32>,
    stored: ActorTypes,
}

#[derive(Default)]
struct Cut<'a> {
    types: Vec<Types>,
    kernels: BTreeMap<u32, (&'a KernelCore, Kernel)>,
}

fn micros(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1000).try_into().unwrap_or(u64::MAX)
}

impl<'a> Cut<'a> {
    fn read_host(&mut self, engine: &Engine, frozen: &[Frozen<'a>]) -> Result<(), Error> {
        // This keeps kernels from beginning to end, which takes their timers and subscriptions away.
        let registry = engine.registry.lock();
        if registry.closed {
            return Err(Error::Stopped);
        }
        let desk = engine.post.lock();
        frozen.iter().for_each(|memory| self.add_kernel(memory.core));
        let cores: Vec<_> = self.kernels.values().map(|(core, _)| *core).collect();
        let ports =
            || cores.iter().flat_map(|core| (0..core.workers()).map(move |worker| (*core, worker)));
        let locks: Vec<_> = ports().map(|(core, worker)| core.port(worker).open_fully()).collect();
        let heads: Vec<_> =
            ports().map(|(core, worker)| core.port(worker).read(Word::HEAD)).collect();
        drop(locks);

        for ((core, worker), head) in ports().zip(heads) {
            self.read_mailbox(core, worker, head, &desk);
        }
        cores.iter().for_each(|core| self.read_post(core, &desk));
        Ok(())
    }

    /// Leaves out a kernel that is being terminated.
    fn add_kernel(&mut self, core: &'a KernelCore) {
        let (charter, life) = (&core.charter, core.life.lock());
        let state = match life.state {
            _ if life.mode == Mode::Discard => return,
            _ if life.ending => Kernel::DRAINING,
            KernelState::Created => Kernel::CREATED,
            KernelState::Paused => Kernel::PAUSED,
            _ => Kernel::ACTIVE,
        };
        let known = self.types.iter().position(|types| types.position == charter.position);
        let actor = known.unwrap_or_else(|| {
            let stored =
                ActorTypes { state: describe(charter.actor.state), ..ActorTypes::default() };
            self.types.push(Types { position: charter.position, tags: Vec::new(), stored });
            self.types.len() - 1
        });
        let (settings, supervision) = (&charter.settings, &charter.settings.supervision);
        let is_running =
            |fed: &u32| self.kernels.get(fed).is_some_and(|(_, fed)| fed.state != Kernel::DRAINING);
        let options = Options {
            mailbox: settings.mailbox,
            workers: settings.workers,
            room_to_spawn: settings.spare,
            initial: settings.initial.clone(),
            on_fault: supervision.on_fault.action().0 as u8,
            on_panic: supervision.on_panic.action().0 as u8,
            one_for_all: supervision.for_all,
            limit: supervision.limit.map(|(restarts, window)| (restarts, micros(window))),
            tier: settings.tier.level().0 as u8,
            feeds: settings.feeds.iter().copied().filter(is_running).collect(),
        };
        let kernel = Kernel {
            number: core.id,
            name: charter.name.to_string(),
            actor: actor as u32,
            state,
            actors: charter.actors,
            options,
            ..Kernel::default()
        };
        self.kernels.insert(core.id, (core, kernel));
    }

    /// The kernel of `to`, how it stores that actor and tag, and the message cut to its type. It is
    /// `None` if the kernel is left out.
    fn target(
        &mut self,
        to: RawAddr,
        tag: u32,
        payload: &[u8],
    ) -> Option<(&mut Kernel, Target, Vec<u8>)> {
        let (core, kernel) = self.kernels.get_mut(&to.kernel)?;
        let target = |message| Target { index: to.index, generation: to.generation, message };
        if tag == Frame::STOP {
            return Some((kernel, target(STOP), Vec::new()));
        }
        let (types, layout) =
            (&mut self.types[kernel.actor as usize], core.charter.actor.message(tag)?);
        let message = types.tags.iter().position(|&known| known == tag).unwrap_or_else(|| {
            types.tags.push(tag);
            types.stored.messages.push(describe(layout));
            types.tags.len() - 1
        });
        let mut payload = payload[..layout.size.min(payload.len())].to_vec();
        payload.resize(layout.size, 0);
        Some((kernel, target(message as u32), payload))
    }

    fn queue(&mut self, to: RawAddr, frame: &Frame, payload: &[u8]) {
        if let Some((kernel, to, payload)) = self.target(to, frame.tag(), payload) {
            kernel.messages.push(Queued { to, stamp: frame.stamp.0, payload });
        }
    }

    /// The mailbox comes before the inbox, since it may hold restored messages of handlers.
    fn read_mailbox(&mut self, core: &KernelCore, worker: u32, head: u64, desk: &Desk) {
        let (port, shape) = (core.port(worker), &core.charter.plan.shape);
        let address =
            |position, generation| RawAddr::new(core.id, core.index(worker, position), generation);
        for number in port.read(Word::TAIL)..head {
            let slot = number % u64::from(shape.capacity + shape.headroom);
            let (frame, payload) = port.worker().slot(slot as u32);
            // SAFETY: the slot is published, and nobody writes it until the frozen worker frees it.
            let (frame, payload) =
                unsafe { (&*frame, std::slice::from_raw_parts(payload, port.message_size)) };
            self.queue(address(frame.actor, frame.generation), frame, payload);
        }
        let stamp = core.post.now().0;
        for letter in desk.backlog.letters(core, worker) {
            let to = address(letter.actor, letter.generation);
            if let Some((kernel, to, payload)) = self.target(to, letter.tag.into(), letter.parts[0])
            {
                kernel.messages.push(Queued { to, stamp, payload });
            }
        }
    }

    fn read_post(&mut self, core: &KernelCore, desk: &Desk) {
        let now = Instant::now();
        for (timer, alarm) in desk.timers.of(core.id) {
            if let Some((kernel, to, payload)) =
                self.target(alarm.to, alarm.tag.into(), &alarm.content.bytes)
            {
                let remaining = micros(alarm.due.saturating_duration_since(now));
                let (name, period) = (zerocopy::transmute!(timer), alarm.period.map(micros));
                kernel.timers.push(format::Timer { name, to, remaining, period, payload });
            }
        }
        for (topic, tag, actor) in desk.topics.of(core) {
            if let Some((kernel, to, _)) = self.target(actor, tag.into(), &[]) {
                kernel.subscriptions.push(format::Subscription { topic, to });
            }
        }
        if let Some((_, kernel)) = self.kernels.get_mut(&core.id) {
            kernel.events = core.events.peek(|event| event.bytes.as_bytes().to_vec());
            if !kernel.events.is_empty() {
                self.types[kernel.actor as usize].stored.event =
                    Some(describe(core.charter.actor.event));
            }
        }
    }

    fn read_workers(&mut self, memory: &Frozen<'_>) {
        if let Some((_, kernel)) = self.kernels.get_mut(&memory.core.id) {
            memory.read_actors(kernel);
            memory.inboxes(|to, frame, payload| self.queue(to, frame, payload));
        }
    }
}

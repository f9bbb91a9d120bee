//! Takes a consistent cut of a live runtime, from the snapshots of its kernels and their services.
//!
//! Every worker is frozen between two steps, having handed over its reports. Then the host's side is read while no
//! message moves through the services and every channel is locked. No message is between two queues at that moment:
//! each message is in a mailbox, an inbox, a backlog, or an outbox waiting for room.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{ActorType, Flag, Frame, RawAddr, Stamp};

use super::format::{
    self, ActorTypes, Additions, Body, Buffer, CLEAR, Expiry, Growth, Kernel, Keyed, Manifest,
    Options, Place, STOP, Target, Type,
};
use super::rounds;
use crate::engine::Engine;
use crate::kernel::{
    self, BufferBytes, Cut, EdgeReader, FrozenRounds, LiveKernel, Queued, SlotReader, freeze,
};
use crate::model::{Error, KernelState};
use crate::port::Ports;
use crate::services;
use crate::util::Deadline;

/// A runtime at one moment. The body has no slots, no edges and no bytes of buffers, which are yet to be read.
pub(super) struct Captured<'a> {
    pub manifest: Manifest,
    pub body: Body,
    pub now: Stamp,
    pub slots: Cut<'a>,
    /// A reader of each graph's edges, with its kernel's number.
    pub edges: Vec<(u32, EdgeReader)>,
    /// Where each buffer's bytes are, with its kernel's number and its place in that kernel's table of buffers.
    pub buffers: Vec<([u32; 2], BufferBytes)>,
}

/// # Safety
///
/// The caller holds the engine's freeze lock until it has dropped the result.
pub(super) async unsafe fn capture(engine: &Engine) -> Result<Captured<'_>, Error> {
    let kernels: Vec<_> = engine.registry()?.kernels().cloned().collect();
    let thaw = freeze(&kernels).await?;
    for kernel in &kernels {
        (0..kernel.ports.workers()).for_each(|worker| kernel.services.serve(worker));
    }
    // A kernel that has ended may not have frozen, and has nothing left to save.
    let frozen = || kernels.iter().filter(|kernel| !kernel.life.has_ended());

    let (mut all, mut clock, mut waiting) =
        (Collected::default(), engine.services.now(), Vec::new());
    let (last_kernel, host_side) = {
        // Holding the registry keeps any kernel from starting to end, which would take their timers and subscriptions
        // away.
        let registry = engine.registry()?;
        if registry.is_closed {
            return Err(Error::Stopped);
        }
        let frozen: Vec<_> = frozen().collect();
        frozen.iter().for_each(|kernel| all.add_kernel(kernel));
        let read = || {
            let heads = Ports::heads_of(frozen.iter().map(|kernel| &*kernel.ports));
            Vec::from_iter(
                frozen
                    .iter()
                    .zip(heads)
                    .map(|(&kernel, heads)| (kernel, heads, kernel.services.snapshot())),
            )
        };
        (registry.last_id, engine.services.while_still(read))
    };
    for (kernel, heads, services) in host_side {
        await_gateways(kernel, engine.services.stall_timeout).await?;
        let each = |Queued { to, frame, bytes, is_waiting }: Queued<'_>| match is_waiting {
            true => waiting.push((to, frame, bytes.to_vec())),
            false => all.queue(to, frame, bytes),
        };
        // SAFETY: every kernel is frozen until `thaw` is dropped, and the gateways have delivered all messages before
        // `heads`.
        match unsafe { kernel.snapshot(&engine.executor, &heads, each) }.await? {
            Some(snapshot) => {
                clock = clock.max(snapshot.clock);
                all.add_buffers(kernel.id(), snapshot);
                // SAFETY: every kernel is frozen until `thaw` is dropped.
                unsafe { all.add_readers(kernel, engine) }.await?;
                all.add_services(kernel.id(), services);
            }
            None => drop(all.kernels.remove(&kernel.id())),
        }
    }
    waiting.iter().for_each(|(to, frame, bytes)| all.queue(*to, *frame, bytes));
    // A kernel that was lost meanwhile looks as if it had ended, and must not be left out.
    kernels.iter().try_for_each(|kernel| kernel.ports.check())?;

    let kernels: Vec<_> = all.kernels.into_values().collect();
    let stamps =
        kernels.iter().flat_map(|kernel| &kernel.messages).map(|message| Stamp(message.stamp));
    let body =
        Body { clock: stamps.fold(clock, Stamp::max).0, last_kernel, kernels, extra: Vec::new() };
    let actors = all.types.into_iter().map(|types| types.stored).collect();
    let (manifest, now) =
        (Manifest { program: engine.program.catalog.name.into(), actors }, engine.services.now());
    // SAFETY: `thaw` has held every kernel frozen, and the caller holds the lock.
    let slots = unsafe { Cut::new(&engine.executor, thaw, all.slots) }.await?;
    Ok(Captured { manifest, body, now, slots, edges: all.edges, buffers: all.buffers })
}

/// Waits until the gateways have passed all messages sent so far on to the kernel's workers.
async fn await_gateways(kernel: &LiveKernel, timeout: Duration) -> Result<(), Error> {
    let has_arrived = kernel.ports.watch_gateways();
    if has_arrived() {
        return Ok(());
    }
    let is_taken = || kernel.ports.check().is_err() || has_arrived();
    match Deadline::after(timeout).poll(is_taken).await {
        true => kernel.ports.check(),
        false => Err(kernel.life.stalled()),
    }
}

/// An entry of the manifest, and the tags of the message types that it has so far.
struct Types {
    actor: ActorType,
    tags: Vec<u32>,
    stored: ActorTypes,
}

impl Types {
    /// The position of a message type among the stored ones, and the message's bytes, cut or padded to that type's
    /// size. A new type is added to the manifest.
    fn message(&mut self, tag: u32, bytes: &[u8]) -> Option<(u32, Vec<u8>)> {
        if tag == Flag::STOP {
            return Some((STOP, Vec::new()));
        } else if tag == Flag::CLEAR {
            return Some((CLEAR, Vec::new()));
        }
        let layout = self.actor.message(tag)?;
        let position = self.tags.iter().position(|&known| known == tag).unwrap_or_else(|| {
            self.tags.push(tag);
            self.stored.messages.push(Type::of(layout));
            self.tags.len() - 1
        });
        let mut payload = bytes[..layout.size.min(bytes.len())].to_vec();
        payload.resize(layout.size, 0);
        Some((position as u32, payload))
    }

    fn target(&mut self, to: RawAddr, tag: u32, bytes: &[u8]) -> Option<(Target, Vec<u8>)> {
        let (message, payload) = self.message(tag, bytes)?;
        Some((Target { index: to.index, generation: to.generation, message }, payload))
    }
}

#[derive(Default)]
struct Collected {
    types: Vec<Types>,
    kernels: BTreeMap<u32, Kernel>,
    slots: Vec<SlotReader>,
    edges: Vec<(u32, EdgeReader)>,
    buffers: Vec<([u32; 2], BufferBytes)>,
}

fn micros(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1000).try_into().unwrap_or(u64::MAX)
}

impl Collected {
    /// Records a kernel's name, state and options, unless it is being terminated.
    fn add_kernel(&mut self, kernel: &Arc<LiveKernel>) {
        let (spec, life) = (kernel.spec(), &kernel.life);
        let state = match life.state() {
            _ if life.is_discarding() => return,
            _ if life.is_ending() => Kernel::DRAINING,
            KernelState::Created => Kernel::CREATED,
            KernelState::Paused => Kernel::PAUSED,
            _ => Kernel::ACTIVE,
        };
        let known = self.types.iter().position(|types| types.actor.id == spec.actor.id);
        let actor = known.unwrap_or_else(|| {
            let stored = ActorTypes { state: Type::of(spec.actor.state), ..ActorTypes::default() };
            self.types.push(Types { actor: spec.actor, tags: Vec::new(), stored });
            self.types.len() - 1
        });
        let (kind, given, supervision) = (&spec.kind, &spec.options, &spec.options.supervision);
        let is_running =
            |fed: &u32| self.kernels.get(fed).is_some_and(|fed| fed.state != Kernel::DRAINING);
        let options = Options {
            mailbox: given.mailbox,
            workers: given.workers,
            room_to_spawn: kind.empty_slots(),
            initial: given.initial.clone(),
            on_fault: supervision.on_fault.action().0 as u8,
            on_panic: supervision.on_panic.action().0 as u8,
            one_for_all: supervision.for_all,
            limit: supervision.limit.map(|(restarts, window)| (restarts, micros(window))),
            tier: given.tier.level().0 as u8,
            feeds: given.feeds.iter().copied().filter(is_running).collect(),
        };
        let additions = Additions {
            overflows: given.overflows,
            cancels_timers: supervision.cancels_timers,
            ..Additions::default()
        };
        let types = &mut self.types[actor];
        let expiry = kind.expiry().and_then(|expiry| {
            let (message, payload) = types.message(expiry.tag.into(), &expiry.message)?;
            Some(Expiry { idle: micros(expiry.idle), message, payload })
        });
        let keyed = kind.key().map(|key| Keyed {
            key_name: key.name.clone(),
            key_size: key.size as u32,
            key_fingerprint: key.fingerprint,
            expiry,
            ..Keyed::default()
        });
        let stored = Kernel {
            growth: Growth {
                grows: kind.grows_by_spawning(),
                has_own_states: kind.has_own_states(),
                keyed,
            },
            settings: super::settings::store(kernel),
            number: kernel.id(),
            name: spec.name.to_string(),
            actor: actor as u32,
            state,
            actors: spec.actors,
            options,
            additions,
            ..Kernel::default()
        };
        self.kernels.insert(kernel.id(), stored);
    }

    /// The stored kernel with this number, and its types. `None` if it is left out of the checkpoint.
    fn kernel(&mut self, id: u32) -> Option<(&mut Kernel, &mut Types)> {
        let kernel = self.kernels.get_mut(&id)?;
        let types = &mut self.types[kernel.actor as usize];
        Some((kernel, types))
    }

    /// Records a queued message. An expiring actor's last message is left out, since after a restore the worker finds
    /// the actor idle again.
    fn queue(&mut self, to: RawAddr, frame: Frame, bytes: &[u8]) {
        if let Some((kernel, types)) = self.kernel(to.kernel).filter(|_| !frame.flag.is_expiry())
            && let Some((mut to, payload)) = types.target(to, frame.flag.tag(), bytes)
        {
            if let Some(keyed) = kernel.growth.keyed.as_mut().filter(|_| to.generation % 2 == 1) {
                let key = &bytes[payload.len().next_multiple_of(8)..][..keyed.key_size as usize];
                keyed.message_keys.push(key.into());
                (to.index, to.generation) = (0, Target::BY_KEY);
            }
            kernel.messages.push(format::Queued { to, stamp: frame.stamp.0, payload });
        }
    }

    /// # Safety
    ///
    /// Every kernel is frozen.
    async unsafe fn add_readers(
        &mut self,
        kernel: &Arc<LiveKernel>,
        engine: &Engine,
    ) -> Result<(), Error> {
        let Some((stored, _)) = self.kernel(kernel.id()) else {
            return Ok(());
        };
        // SAFETY: every kernel is frozen.
        let Some(reader) =
            unsafe { SlotReader::new(kernel, &engine.executor, 0..u32::MAX) }.await?
        else {
            self.kernels.remove(&kernel.id());
            self.buffers.retain(|([id, _], _)| *id != kernel.id());
            return Ok(());
        };
        (stored.all_stopped, stored.restarts) =
            (reader.restarts.all_stopped, reader.restarts.record);
        // SAFETY: the kernel is frozen, and `capture` holds the freeze lock.
        if let Some(frozen) = unsafe { FrozenRounds::of(kernel, &engine.executor) } {
            stored.rounds = Some(rounds::store(frozen.data().await?, &frozen.types));
            stored.options.room_to_spawn = Some(frozen.store().shape().slots - stored.actors);
        }
        self.edges.extend(EdgeReader::of(kernel).map(|edges| (kernel.id(), edges)));
        self.slots.push(reader);
        Ok(())
    }

    fn add_buffers(&mut self, id: u32, kernel::Snapshot { buffers, .. }: kernel::Snapshot) {
        let Some(kernel) = self.kernels.get_mut(&id) else {
            return;
        };
        for (number, (entry, bytes)) in (0..).zip(buffers) {
            let owner =
                (entry.owner.kernel != 0).then_some((entry.owner.index, entry.owner.generation));
            let buffer = bytes.is_some().then(|| Buffer {
                element: entry.element,
                owner,
                chunks: Vec::new(),
            });
            kernel.buffers.push(Place { generation: entry.generation, buffer });
            self.buffers.extend(bytes.map(|bytes| ([id, number], bytes)));
        }
    }

    fn add_services(&mut self, id: u32, snapshot: services::Snapshot) {
        let Some((kernel, types)) = self.kernel(id) else {
            return;
        };
        for timer in snapshot.timers {
            if let Some((to, payload)) = types.target(timer.to, timer.tag.into(), &timer.bytes) {
                let (name, remaining) = (zerocopy::transmute!(timer.name), micros(timer.remaining));
                kernel.timers.push(format::Timer {
                    name,
                    to,
                    remaining,
                    period: timer.period.map(micros),
                    payload,
                });
            }
        }
        for services::Subscription { topic, tag, actor } in snapshot.subscriptions {
            kernel.subscriptions.extend(
                types
                    .target(actor, tag.into(), &[])
                    .map(|(to, _)| format::Subscription { topic, to }),
            );
        }
        for services::Publication { audience, tag, bytes } in snapshot.waiting {
            let stored = |(message, payload)| format::Publication {
                audience: audience as u32,
                message,
                payload,
            };
            kernel.additions.publications.extend(types.message(tag.into(), &bytes).map(stored));
        }
        kernel.additions.audiences = snapshot.audiences;
        kernel.events = snapshot.events;
        if !kernel.events.is_empty() {
            types.stored.event = Some(Type::of(types.actor.event));
        }
    }
}

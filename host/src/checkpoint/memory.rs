//! Between a kernel's private region, which is cut by worker, and its stored form, which is not.

use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use warpring_core::ControlBlock;
use warpring_core::raw::{
    Bytes, Entry, Frame, Hub, Kind, Ledger, RawAddr, Route, Slot, Stamp, WorkerMap,
};
use zerocopy::FromZeros;

use super::format::{Block, Kernel, is_spawned};
use crate::backend::Region;
use crate::engine::{Charter, Fill, KernelCore};
use crate::feed::decode;

/// About how many bytes of state a block has.
const BLOCK_SIZE: usize = 1 << 20;

/// The private region of a kernel whose workers are frozen.
pub(super) struct Frozen<'a> {
    pub core: &'a KernelCore,
    mirror: Arc<dyn Region>,
}

/// One worker's part of it.
#[derive(Clone, Copy)]
struct Part<'a>(&'a [u8]);

impl<'a> Part<'a> {
    /// Element `index` of the array at `offset`.
    fn bytes(self, offset: u64, index: u32, size: u32) -> &'a [u8] {
        &self.0[offset as usize + index as usize * size as usize..][..size as usize]
    }

    fn read<T: Bytes + warpring_core::Data>(self, offset: u64, index: u32) -> T {
        decode(self.bytes(offset, index, size_of::<T>() as u32))
    }
}

impl<'a> Frozen<'a> {
    /// # Safety
    ///
    /// `mirror` is the kernel's private region or a copy, and nothing writes it while this lives.
    pub unsafe fn new(core: &'a KernelCore, mirror: Arc<dyn Region>) -> Self {
        Self { core, mirror }
    }

    fn route(&self) -> &Route {
        self.core.charter.plan.route()
    }

    /// A map whose private addresses are offsets into any worker's part.
    fn offsets(&self) -> &WorkerMap {
        &self.core.port(0).map
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let start = with_exposed_provenance(self.mirror.host_address() as usize);
        // SAFETY: the promise made to `new`. The region began as zeros, so it is initialized.
        let bytes =
            unsafe { std::slice::from_raw_parts(start, self.core.charter.plan.private_size()) };
        bytes.chunks_exact(self.route().part as usize).map(Part)
    }

    pub fn clock(&self) -> Stamp {
        let clock = |part: Part<'_>| part.read::<ControlBlock>(self.offsets().control, 0).clock;
        self.parts().map(clock).max().unwrap_or_default()
    }

    /// Visits the messages in the inboxes. Between steps, every ticket that was drawn is filled.
    pub fn inboxes(&self, mut each: impl FnMut(RawAddr, &Frame, &[u8])) {
        let route = self.route();
        for (number, part) in (0..).zip(self.parts()) {
            let ledger: Ledger = part.read(self.offsets().ledger, 0);
            for ticket in ledger.inbox_tail..part.read::<Hub>(0, 0).tickets {
                let slot = part.bytes(
                    route.inbox,
                    ticket as u32 & route.inbox_mask,
                    route.inbox_slot_size,
                );
                let frame = decode::<Slot>(slot).frame;
                let to =
                    RawAddr::new(self.core.id, route.index(number, frame.actor), frame.generation);
                each(to, &frame, &slot[size_of::<Slot>()..]);
            }
        }
    }

    /// Visits the messages that wait in the outboxes for room.
    pub fn waiting(&self, mut each: impl FnMut(RawAddr, &Frame, &[u8])) {
        let map = self.offsets();
        for part in self.parts() {
            let ledger: Ledger = part.read(map.ledger, 0);
            for position in ledger.outbox_start..ledger.outbox_end {
                let bytes = part.bytes(map.outbox, position, map.entry_size);
                let entry: Entry = decode(bytes);
                if entry.kind == Kind::WAITING {
                    each(entry.actor(), &entry.frame, &bytes[size_of::<Entry>()..]);
                }
            }
        }
    }

    /// Stores the slots in the order of their indices.
    pub fn read_actors(&self, kernel: &mut Kernel) {
        let (route, parts): (_, Vec<_>) = (self.route(), self.parts().collect());
        let hub: Hub = parts[0].read(0, 0);
        (kernel.all_stopped, kernel.restarts) = (hub.epoch & Hub::ALL_STOPPED != 0, hub.restarts);
        let (size, slots) = (route.state_size, route.slots);
        let step = (BLOCK_SIZE / (size as usize + 4)).max(1) as u32;
        for first in (0..slots).step_by(step as usize) {
            let (mut block, count) = (Block::default(), step.min(slots - first));
            block.generations.reserve_exact(count as usize);
            block.states.reserve_exact(count as usize * size as usize);
            for index in first..first + count {
                let (worker, position) = route.locate(index);
                let part = parts[worker as usize];
                let generation = part.read(route.generations, position);
                let seed = (route.seeds != 0 && is_spawned(generation))
                    .then(|| part.bytes(route.seeds, position, size));
                // A restart of all actors reaches each with its next message, or here.
                let is_stale = route.epochs != 0
                    && part.read::<u32>(route.epochs, position) != hub.epoch as u32;
                let state = match is_stale {
                    true => seed.unwrap_or_else(|| part.bytes(route.initial, 0, size)),
                    false => part.bytes(route.states, position, size),
                };
                block.generations.push(generation);
                block.states.extend_from_slice(state);
                block.seeds.extend_from_slice(seed.unwrap_or_default());
                if route.restarts != 0 {
                    block.restarts.push(part.read(route.restarts, position));
                }
            }
            kernel.blocks.push(block);
        }
    }
}

/// One worker's arrays.
#[derive(Clone, Default)]
struct Shard {
    generations: Vec<u32>,
    states: Vec<u8>,
    /// Up to the last spawned actor.
    seeds: Vec<u8>,
    restarts: Vec<u64>,
}

/// The seed of a restored kernel, whose workers' mailboxes start with `queued` messages. It uses up
/// the kernel's blocks.
pub(super) fn seed(
    charter: &Charter,
    kernel: &mut Kernel,
    clock: Stamp,
    queued: &[u32],
) -> Vec<Fill> {
    let route = charter.plan.route();
    let (size, mut shards) =
        (route.state_size as usize, vec![Shard::default(); route.workers as usize]);
    let mut workers = (0..shards.len()).cycle();
    for block in std::mem::take(&mut kernel.blocks) {
        let mut seeds = &block.seeds[..];
        for ((at, &generation), worker) in block.generations.iter().enumerate().zip(&mut workers) {
            let shard = &mut shards[worker];
            if route.seeds != 0 && is_spawned(generation) {
                shard.seeds.resize(shard.states.len(), 0);
                shard.seeds.extend_from_slice(seeds.split_off(..size).unwrap_or_default());
            }
            shard.generations.push(generation);
            shard.states.extend_from_slice(&block.states[at * size..][..size]);
            shard.restarts.extend(block.restarts.get(at));
        }
    }
    charter.seed_with(|number, part| {
        let shard = std::mem::take(&mut shards[number as usize]);
        let mut hub = Hub::new_zeroed();
        (hub.epoch, hub.restarts) =
            (if kernel.all_stopped { Hub::ALL_STOPPED } else { 0 }, kernel.restarts);
        if route.links != 0 {
            let (first, links) = vacancies(&shard.generations);
            hub.vacant = first.into();
            part.fill(route.links, &links[..], 1);
        }
        part.begin(&hub, clock, queued[number as usize]);
        part.fill(route.generations, &shard.generations[..], 1);
        part.fill(route.states, &shard.states[..], 1);
        part.fill(route.seeds, &shard.seeds[..], 1);
        part.fill(route.restarts, &shard.restarts[..], 1);
    })
}

/// The list of empty slots: the first, and for each how far the next is beyond the following slot.
fn vacancies(generations: &[u32]) -> (u32, Vec<u32>) {
    let (mut next, mut links) = (generations.len(), vec![0; generations.len()]);
    for (position, &generation) in generations.iter().enumerate().rev() {
        if generation % 2 == 1 && generation != u32::MAX {
            links[position] = (next - position - 1) as u32;
            next = position;
        }
    }
    (next as u32, links)
}

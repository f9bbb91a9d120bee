//! Copies the slots of a frozen kernel a slice at a time. A fixed kernel has an array for each field in each shard, and
//! a growing one has a record for each slot in its layers.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;

use warpring_core::raw::{Layers, Part, Plan, ShardHeader, Stamp};

use super::LiveKernel;
use crate::backend::{Executor, SlotMemory};
use crate::model::{Error, KernelSpec};
use crate::util::decode;

/// About how many bytes a slice has. That many take a millisecond to copy. With many workers a slice is larger, since
/// each array of each worker needs a separate copy.
const SLICE_SIZE: usize = 4 << 20;
const SIZE_FOR_EACH_WORKER: usize = 32 << 10;
/// The most layers that a slice has.
const SLICE_LAYERS: usize = 16;

/// One slot, in a form that does not depend on how its kernel is laid out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot<'a> {
    pub index: u32,
    /// An even number while the slot has an actor, and an odd one while it is empty.
    pub generation: u32,
    pub is_poisoned: bool,
    pub state: &'a [u8],
    /// The state that the actor restarts from, if that is not the kernel's common initial state.
    pub seed: Option<&'a [u8]>,
    /// The actor's recent restarts, if supervision restarts each actor on its own.
    pub restarts: Option<u64>,
    pub key: &'a [u8],
    /// When its actor last got a message by key, if actors expire.
    pub last_used: Stamp,
}

impl Slot<'_> {
    pub fn is_alive(&self) -> bool {
        self.generation.is_multiple_of(2)
    }
}

/// A part of a slot.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Generation,
    State,
    Seed,
    Restarts,
    Epoch,
    Key,
    LastUsed,
    Link,
}

impl Field {
    pub const ALL: [Self; 8] = [
        Self::Generation,
        Self::State,
        Self::Seed,
        Self::Restarts,
        Self::Epoch,
        Self::Key,
        Self::LastUsed,
        Self::Link,
    ];

    /// The field's offset and size. The offset is that of its array in a shard, or for a growing kernel that of the
    /// field in a slot's record. `None` if the kernel has no such field.
    pub fn find(self, plan: &Plan) -> Option<(usize, usize)> {
        let route = plan.route();
        let (offset, size) = match self {
            Self::Generation => return Some((route.generations as usize, 4)),
            Self::State => (route.states, route.state_size),
            Self::Seed => (route.seeds, route.state_size),
            Self::Restarts => (route.restarts, 8),
            Self::Epoch => (route.epochs, 4),
            Self::Key => (Layers::KEY * u64::from(route.keys.is_keyed), route.keys.size),
            Self::LastUsed => (route.layers.last_used.into(), 8),
            Self::Link => (route.links, 4),
        };
        (offset != 0).then_some((offset as usize, size as usize))
    }
}

/// The kernel-wide state of one-for-all supervision: whether every actor has stopped, and the recent restarts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Restarts {
    pub all_stopped: bool,
    pub record: u64,
}

/// Goes through some of a kernel's slots, in the order of their indices.
pub(crate) struct SlotReader {
    pub kernel: Arc<LiveKernel>,
    pub restarts: Restarts,
    pub memory: Arc<SlotMemory>,
    /// The indices that are yet to be read.
    pub indices: Range<u32>,
    /// Each slice ends at a multiple of this many positions.
    pub(super) step: u32,
    epoch: u32,
}

/// A copy of the slots in one range of positions, from every worker.
pub(crate) struct Slice {
    pub kernel: u32,
    spec: Arc<KernelSpec>,
    indices: Range<u32>,
    epoch: u32,
    /// The first position that was copied. For a growing kernel it is the start of a layer.
    first: u32,
    /// A growing kernel's layers, or else each worker's array for each field.
    parts: Vec<Vec<u8>>,
    fields: [Option<(usize, usize)>; Field::ALL.len()],
}

impl SlotReader {
    /// Reads those of the `indices` that exist now. `None` if the kernel has just ended.
    ///
    /// # Safety
    ///
    /// The kernel is frozen.
    pub async unsafe fn new(
        kernel: &Arc<LiveKernel>,
        executor: &Executor,
        indices: Range<u32>,
    ) -> Result<Option<Self>, Error> {
        let (plan, Some(memory)) = (&kernel.spec().plan, kernel.memory.upgrade()) else {
            return Ok(None);
        };
        let (route, workers) = (plan.route(), plan.shape.workers);
        let words = offset_of!(ShardHeader, epoch)..offset_of!(ShardHeader, restarts) + 8;
        // SAFETY: only the kernel's own workers write these two words.
        let [epoch, record]: [u64; 2] =
            unsafe { executor.inspect(memory.private.clone(), words, decode) }.await?;
        let (step, slots) = if route.layers.grows() {
            let (layers, shift) =
                ((SLICE_SIZE / plan.layer_size()).clamp(1, SLICE_LAYERS), route.layers.slot_shift);
            ((layers as u32) << shift, (memory.layers() << shift) * workers)
        } else {
            let slot_size: usize =
                Field::ALL.iter().filter_map(|field| Some(field.find(plan)?.1)).sum();
            let share = (SLICE_SIZE / workers as usize).max(SIZE_FOR_EACH_WORKER);
            let slots =
                memory.rounds.as_ref().map_or(plan.shape.slots, |store| store.shape().slots);
            ((share / slot_size).max(1) as u32, slots)
        };
        let restarts = Restarts { all_stopped: epoch & ShardHeader::ALL_STOPPED != 0, record };
        let (kernel, indices) = (Arc::clone(kernel), indices.start..indices.end.min(slots));
        Ok(Some(Self { kernel, restarts, memory, indices, step, epoch: epoch as u32 }))
    }

    /// The positions at which at least one worker's slot is yet to be read.
    pub(super) fn positions(&self) -> Range<u32> {
        let workers = self.kernel.ports.workers();
        self.indices.start / workers..self.indices.end.div_ceil(workers)
    }

    /// Copies the next slice. `None` if all have been read.
    ///
    /// # Safety
    ///
    /// The kernel is frozen. If actors can be spawned in it, every other kernel is frozen too.
    pub async unsafe fn next(&mut self, executor: &Executor) -> Result<Option<Slice>, Error> {
        if self.indices.is_empty() {
            return Ok(None);
        }
        let (spec, Range { start: mut first, end }) =
            (Arc::clone(&self.kernel.ports.spec), self.positions());
        let (plan, route) = (&spec.plan, spec.plan.route());
        let last = (first / self.step + 1).saturating_mul(self.step).min(end);
        let (fields, mut parts) = (Field::ALL.map(|field| field.find(plan)), Vec::new());
        let mut copy = async |region, ranges| {
            let (mirror, ranges) = executor.gather(region, ranges).await?;
            // SAFETY: nobody writes the slots of a frozen kernel, except a handler of another kernel that spawns in it.
            parts.extend(ranges.into_iter().map(|range| unsafe { mirror.read(range) }.to_vec()));
            Ok::<_, Error>(())
        };
        if route.layers.grows() {
            let layers = first >> route.layers.slot_shift..route.layers.needed_for(last);
            first = layers.start << route.layers.slot_shift;
            for (region, start) in layers.map(|layer| self.memory.find_layer(layer)) {
                copy(region, Vec::from([start..start + plan.layer_size(); 1])).await?;
            }
        } else if let Some(store) = &self.memory.rounds {
            // A kernel in rounds has only these two fields, which are the first two of `Field::ALL`.
            for (part, size) in [(Part::Generations, 4), (Part::States, route.state_size as usize)]
            {
                let (region, Range { start, .. }) = store.row(part, 0);
                copy(
                    region,
                    Vec::from([start + first as usize * size..start + last as usize * size; 1]),
                )
                .await?;
            }
        } else {
            let array = move |worker: u32, field: Option<(usize, usize)>| {
                let (offset, size) = field.unwrap_or_default();
                let start = worker as usize * route.part as usize + offset;
                start + first as usize * size..start + last as usize * size
            };
            let arrays =
                (0..route.workers).flat_map(|worker| fields.map(|field| array(worker, field)));
            copy(self.memory.private.clone(), arrays.collect()).await?;
        }
        let indices = self.indices.start..self.indices.end.min(last.saturating_mul(route.workers));
        self.indices.start = indices.end;
        Ok(Some(Slice {
            kernel: self.kernel.id(),
            spec,
            indices,
            epoch: self.epoch,
            first,
            parts,
            fields,
        }))
    }
}

impl Slice {
    /// Which of `parts` holds this field of a slot, and the field's bytes within that part.
    #[inline(always)]
    fn place(&self, (worker, position): (u32, u32), field: usize) -> Option<(usize, Range<usize>)> {
        let (layers, (offset, size)) = (&self.spec.plan.route().layers, self.fields[field]?);
        let (part, start) = match layers.grows() {
            true => {
                let record = layers.record(worker, position) as usize;
                (((position - self.first) >> layers.slot_shift) as usize, record + offset)
            }
            false => (
                worker as usize * self.fields.len() + field,
                (position - self.first) as usize * size,
            ),
        };
        Some((part, start..start + size))
    }

    /// Overwrites one field of a slot. The field is identified by its offset in the kernel's route and the length of
    /// `bytes`.
    pub(super) fn overwrite(&mut self, slot: (u32, u32), offset: u64, bytes: &[u8]) {
        let field =
            self.fields.iter().position(|&field| field == Some((offset as usize, bytes.len())));
        if let Some((part, range)) = field.and_then(|field| self.place(slot, field)) {
            self.parts[part][range].copy_from_slice(bytes);
        }
    }

    pub(super) fn first_position(&self) -> u32 {
        self.first
    }

    /// Visits its slots in the order of their indices.
    pub fn visit(&self, mut each: impl FnMut(Slot<'_>)) {
        let (spec, route) = (&self.spec, self.spec.plan.route());
        let zeros = vec![0; route.state_size as usize];
        let initial = spec.options.initial.as_ref().unwrap_or(&zeros);
        for index in self.indices.clone() {
            let place = route.locate(index);
            let field = |field: Field| {
                self.place(place, field as usize).map(|(part, range)| &self.parts[part][range])
            };
            let word = |name| {
                field(name).and_then(<[u8]>::first_chunk).map(|&bytes| u32::from_le_bytes(bytes))
            };
            let is_poisoned =
                route.keys.is_keyed != 0 && word(Field::Link).unwrap_or(0) & Layers::POISONED != 0;
            let stored = word(Field::Generation).unwrap_or(0);
            let generation = stored ^ u32::from(route.layers.grows()) ^ u32::from(is_poisoned);
            let seed = field(Field::Seed).filter(|_| spec.keeps_seed(generation));
            // A restart of all actors resets each only at its next message, so a stale state is replaced here.
            let is_stale = word(Field::Epoch).is_some_and(|own| own != self.epoch);
            let state = if is_stale { seed.or(Some(initial)) } else { field(Field::State) };
            each(Slot {
                index,
                generation,
                is_poisoned,
                state: state.unwrap_or_default(),
                seed,
                restarts: field(Field::Restarts).map(decode),
                key: field(Field::Key).unwrap_or_default(),
                last_used: field(Field::LastUsed).map_or(Stamp::ZERO, decode),
            });
        }
    }
}

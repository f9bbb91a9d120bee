//! Reads the slots of a frozen kernel, whether they are arrays in its shards or records in layers.

use std::mem::offset_of;
use std::ops::Range;

use warpring_core::raw::{Layers, Plan, ShardHeader, Stamp};

use super::LiveKernel;
use crate::backend::Executor;
use crate::model::Error;
use crate::util::decode;

/// About how many bytes of a fixed kernel's slots are copied from a GPU at once.
const PIECE_SIZE: usize = 64 << 20;

/// One slot, in a form that does not depend on how its kernel is laid out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot<'a> {
    pub index: u32,
    /// An even number while the slot has an actor, and an odd one while it is empty.
    pub generation: u32,
    pub is_poisoned: bool,
    pub state: &'a [u8],
    /// The state that its actor restarts from, if that is its own.
    pub seed: Option<&'a [u8]>,
    /// Its record of restarts, if the kernel restarts one for one.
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

    /// The offset of its array in a shard, or its own in a record, and its size. `None` if the kernel
    /// has no such field.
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

/// What a kernel under one-for-all supervision knows of all its actors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Restarts {
    pub all_stopped: bool,
    pub record: u64,
}

impl LiveKernel {
    /// Visits the slots with these indices, as far as they exist, in their order. `None` if the kernel
    /// has just ended.
    ///
    /// # Safety
    ///
    /// The kernel is frozen, and if it spawns, every other is too.
    pub async unsafe fn read_slots(
        &self,
        executor: &Executor,
        indices: Range<u32>,
        mut each: impl FnMut(Slot<'_>),
    ) -> Result<Option<Restarts>, Error> {
        let (spec, Some(memory)) = (self.spec(), self.memory.upgrade()) else {
            return Ok(None);
        };
        let (plan, route, workers) = (&spec.plan, spec.plan.route(), spec.plan.shape.workers);
        let words = offset_of!(ShardHeader, epoch)..offset_of!(ShardHeader, restarts) + 8;
        // SAFETY: only the kernel's own workers write these two words.
        let [epoch, record]: [u64; 2] =
            unsafe { executor.inspect(memory.private.clone(), words, decode) }.await?;
        let zeros = vec![0; route.state_size as usize];
        let initial = spec.options.initial.as_ref().unwrap_or(&zeros);

        let (fields, layers) = (Field::ALL.map(|field| field.find(plan)), &route.layers);
        let slot_size: usize = fields.iter().flatten().map(|(_, size)| size).sum();
        let (step, slots) = match layers.grows() {
            true => (1 << layers.slot_shift, (memory.layers() << layers.slot_shift) * workers),
            false => ((PIECE_SIZE / slot_size / workers as usize).max(1) as u32, route.slots),
        };
        let end = indices.end.min(slots);
        let mut next = indices.start;
        while next < end {
            // A piece has the same positions of every worker.
            let first = next / workers;
            let last = (first / step + 1).saturating_mul(step).min(end.div_ceil(workers));
            let array = |worker: u32, field: &Option<(usize, usize)>| {
                let (offset, size) = field.unwrap_or_default();
                let start = worker as usize * route.part as usize + offset;
                start + first as usize * size..start + last as usize * size
            };
            let (region, ranges) = if layers.grows() {
                let (region, start) = memory.find_layer(first >> layers.slot_shift);
                (region, Vec::from([start..start + plan.layer_size(); 1]))
            } else {
                let arrays = |worker| fields.iter().map(move |field| array(worker, field));
                (memory.private.clone(), (0..workers).flat_map(arrays).collect())
            };
            let (mirror, ranges) = executor.gather(region, ranges).await?;
            // SAFETY: nobody writes the slots of a frozen kernel, unless it spawns there.
            let pieces: Vec<_> =
                ranges.into_iter().map(|range| unsafe { mirror.read(range) }).collect();

            let piece_end = end.min(last.saturating_mul(workers));
            for index in next..piece_end {
                let (worker, position) = route.locate(index);
                let field = |field: Field| {
                    let (offset, size) = fields[field as usize]?;
                    Some(match layers.grows() {
                        true => {
                            &pieces[0][layers.record(worker, position) as usize + offset..][..size]
                        }
                        false => {
                            let array = pieces[worker as usize * fields.len() + field as usize];
                            &array[(position - first) as usize * size..][..size]
                        }
                    })
                };
                let stored: u32 = field(Field::Generation).map_or(0, decode);
                let link: u32 = field(Field::Link).map_or(0, decode);
                let is_poisoned = route.keys.is_keyed != 0 && link & Layers::POISONED != 0;
                let generation = stored ^ u32::from(layers.grows()) ^ u32::from(is_poisoned);
                let seed = field(Field::Seed).filter(|_| spec.keeps_seed(generation));
                // A restart of all actors resets each only at its next message, so a stale state is replaced here.
                let is_stale =
                    field(Field::Epoch).is_some_and(|own| decode::<u32>(own) != epoch as u32);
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
            next = piece_end;
        }
        Ok(Some(Restarts { all_stopped: epoch & ShardHeader::ALL_STOPPED != 0, record }))
    }
}

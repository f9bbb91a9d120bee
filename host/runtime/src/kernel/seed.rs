//! Builds a new kernel's *seed*: the first contents of its shards and layers, leaving out the zeros.

use std::iter;

use warpring_core::raw::{Expiry, Layers, Shape, ShardHeader, Stamp, WorkerState};
use zerocopy::{FromZeros, IntoBytes};

use super::slots::{Field, Restarts, Slot};
use crate::backend::{Contents, Fill};
use crate::model::KernelSpec;

/// A fixed kernel's private region, which holds its shards, is built in pieces of this many bytes.
const PIECE_SIZE: usize = 64 << 10;

/// Collects a kernel's first slots, and makes its seed from them.
pub(crate) struct Seed<'a> {
    spec: &'a KernelSpec,
    /// The layers of a growing kernel, or the pieces of a fixed one's private region. Each is empty until it is
    /// written, so that memory is allocated only as fast as the source of the slots frees its own.
    pieces: Vec<Vec<u8>>,
    /// The offset and the size of each of `Field::ALL` that the kernel has.
    fields: [Option<(usize, usize)>; 8],
    /// For each worker, how many slots it has been given, and the positions of the empty ones that a spawn can take.
    slots: Vec<(u32, Vec<u32>)>,
}

/// A kernel's starting values, other than its slots.
#[derive(Default)]
pub(crate) struct Start {
    pub restarts: Restarts,
    pub clock: Stamp,
    /// How many messages from a checkpoint each worker's mailbox gets. The list may be empty.
    pub queued: Vec<u32>,
}

/// Adds the fills for one worker's shard to a seed. A fill writes some bytes, repeatedly, from an offset on.
struct Shard<'a> {
    spec: &'a KernelSpec,
    worker: u32,
    fills: &'a mut Vec<Fill>,
}

impl Shard<'_> {
    /// Writes `count` copies at an offset. Zeros are left out, so their pages stay untouched.
    fn fill(&mut self, offset: u64, bytes: &[u8], count: u32) {
        if count != 0 && !is_zero(bytes) {
            let offset = (u64::from(self.worker) * self.spec.plan.route().part + offset) as usize;
            self.fills.push(Fill { offset, bytes: bytes.into(), count: count as usize });
        }
    }

    /// Fills all of the shard but its actors. Slots from `used` on are empty, and `vacant` is the first empty one.
    fn start(&mut self, (used, vacant): (u32, u32), start: &Start) {
        let (spec, worker) = (self.spec, self.worker);
        let (route, map) = (spec.plan.route(), spec.plan.map(0, 0, 0, [0, 0]));
        let (mut header, mut state) = (ShardHeader::new_zeroed(), WorkerState::new_zeroed());
        header.vacant = if spec.plan.shape.spawns { vacant.into() } else { 0 };
        header.epoch = if start.restarts.all_stopped { ShardHeader::ALL_STOPPED } else { 0 };
        header.restarts = start.restarts.record;
        self.fill(0, header.as_bytes(), 1);
        state.clock = start.clock;
        state.restored = start.queued.get(worker as usize).map_or(0, |&queued| queued.into());
        state.keys_used = used * route.keys.is_keyed;
        self.fill(map.state, state.as_bytes(), 1);
        if let Some(initial) = spec.options.initial.as_deref().filter(|_| route.initial != 0) {
            self.fill(route.initial, initial, 1);
        }
        if let Some(last) = spec.kind.expiry() {
            let idle_micros = last.idle.as_micros().try_into().unwrap_or(u64::MAX);
            let expiry =
                Expiry { idle_micros, tag: last.tag.into(), length: last.message.len() as u32 };
            self.fill(map.expiry, &[expiry.as_bytes(), &last.message].concat(), 1);
        }
        if !route.layers.grows() {
            let empty = route.share(spec.plan.shape.slots, worker) - used;
            self.fill(route.generations + 4 * u64::from(used), 1u32.as_bytes(), empty);
        }
    }
}

/// The compiler vectorizes this fold, and would not vectorize `any`.
fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(512).all(|chunk| chunk.iter().fold(0, |any, byte| any | byte) == 0)
}

impl<'a> Seed<'a> {
    /// The seed of a kernel whose actors all start with the same state.
    pub fn uniform(spec: &'a KernelSpec) -> Contents {
        let (route, state) =
            (spec.plan.route(), spec.options.initial.as_deref().unwrap_or_default());
        if route.layers.grows() {
            let mut seed = Self::new(spec);
            (0..spec.actors).for_each(|index| seed.put(Slot { index, state, ..Slot::default() }));
            return seed.finish(&Start::default());
        }
        let mut fills = Vec::new();
        for worker in 0..route.workers {
            let (mut shard, actors) =
                (Shard { spec, worker, fills: &mut fills }, route.share(spec.actors, worker));
            shard.start((actors, actors), &Start::default());
            shard.fill(route.states, state, actors);
        }
        Contents { fills, layers: Vec::new() }
    }

    pub fn new(spec: &'a KernelSpec) -> Self {
        let (plan, route) = (&spec.plan, spec.plan.route());
        let count = match route.layers.grows() {
            true => route.layers.initial as usize,
            false => (route.workers as usize * route.part as usize).div_ceil(PIECE_SIZE),
        };
        let (fields, slots) = (
            Field::ALL.map(|field| field.find(plan)),
            vec![(0, Vec::new()); route.workers as usize],
        );
        Self { spec, pieces: vec![Vec::new(); count], fields, slots }
    }

    /// Writes one field of a slot. Does nothing if the kernel has no such field.
    #[inline(always)]
    fn write(&mut self, (worker, position): (u32, u32), field: Field, mut bytes: &[u8]) {
        let (plan, Some((offset, size))) = (&self.spec.plan, self.fields[field as usize]) else {
            return;
        };
        let route = plan.route();
        let (mut piece, mut start, piece_size) = if route.layers.grows() {
            let record = route.layers.record(worker, position) as usize;
            ((position >> route.layers.slot_shift) as usize, record + offset, plan.layer_size())
        } else {
            let place = worker as usize * route.part as usize + offset + position as usize * size;
            (place / PIECE_SIZE, place % PIECE_SIZE, PIECE_SIZE)
        };
        // A state of a fixed kernel can span pieces.
        while let Some(part) =
            bytes.split_off(..bytes.len().min(piece_size - start)).filter(|it| !it.is_empty())
        {
            if self.pieces[piece].is_empty() {
                self.pieces[piece] = vec![0; piece_size];
            }
            self.pieces[piece][start..][..part.len()].copy_from_slice(part);
            (piece, start) = (piece + 1, 0);
        }
    }

    /// Adds a slot. Each worker's slots must come in the order of their positions, with no gap.
    pub fn put(&mut self, slot: Slot<'_>) {
        let route = self.spec.plan.route();
        let place = route.locate(slot.index);
        let (count, empty) = &mut self.slots[place.0 as usize];
        assert_eq!(std::mem::replace(count, *count + 1), place.1);
        empty.extend((!slot.is_alive() && slot.generation != u32::MAX).then_some(place.1));
        let stored =
            slot.generation ^ u32::from(route.layers.grows()) ^ u32::from(slot.is_poisoned);
        if slot.is_poisoned {
            self.write(place, Field::Link, Layers::POISONED.as_bytes());
        }
        self.write(place, Field::Generation, stored.as_bytes());
        self.write(place, Field::State, slot.state);
        self.write(place, Field::Seed, slot.seed.unwrap_or_default());
        self.write(place, Field::Restarts, slot.restarts.unwrap_or(0).as_bytes());
        self.write(place, Field::Key, slot.key);
        self.write(place, Field::LastUsed, slot.last_used.0.as_bytes());
    }

    /// Returns the contents of the kernel's memory. The slots that were not added are empty.
    pub fn finish(mut self, start: &Start) -> Contents {
        let (spec, mut fills) = (self.spec, Vec::new());
        for (worker, (count, empty)) in (0..).zip(std::mem::take(&mut self.slots)) {
            // Links the empty slots. A link is stored as `next - (position + 1)`, so zero means the following slot.
            let mut next = count;
            for position in empty.into_iter().rev() {
                let link = std::mem::replace(&mut next, position) - position - 1;
                self.write((worker, position), Field::Link, link.as_bytes());
            }
            Shard { spec, worker, fills: &mut fills }.start((count, next), start);
        }
        let (plan, mut pieces) = (&spec.plan, self.pieces);
        let (mut layers, mut first_offset) = (Vec::new(), 0);
        if plan.route().layers.grows() {
            (layers, first_offset) = (pieces.split_off(1), plan.first_layer());
            let table = plan.route().layers.table;
            Shard { spec, worker: 0, fills: &mut fills }.fill(
                table,
                (first_offset as u64).as_bytes(),
                1,
            );
        }
        // The pieces come first, since a shard's fills mark the rest of its generations as empty.
        let pieces =
            (first_offset..).step_by(PIECE_SIZE).zip(pieces).filter_map(without_outer_zeros);
        Contents { fills: pieces.chain(fills).collect(), layers }
    }
}

/// The fill for some bytes at an offset, or `None` if all are zeros. Zeros at either end are trimmed, so that their
/// pages stay untouched.
fn without_outer_zeros((offset, mut bytes): (usize, Vec<u8>)) -> Option<Fill> {
    const CHUNK: usize = 512;
    let start = CHUNK * bytes.chunks(CHUNK).position(|chunk| !is_zero(chunk))?;
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0)? + 1);
    bytes.drain(..start);
    Some(Fill { offset: offset + start, bytes, count: 1 })
}

/// Gives each key its index in a keyed kernel, and makes the shape large enough for them all. The keys lie one after
/// another in the `blocks`. `None` if a key comes twice, or there are too many.
pub(crate) fn place_keys(shape: &mut Shape, blocks: &[&[u8]]) -> Option<Vec<u32>> {
    let (hasher, workers, size) = (shape.keys(), shape.workers, shape.keys().size as usize);
    let ends = blocks.iter().scan(0, |end, block| {
        *end += block.len() / size;
        Some(*end)
    });
    let ends = Vec::from_iter(ends);
    let mut hashes = Vec::with_capacity(ends.last().copied().unwrap_or(0));
    let keys = blocks.iter().flat_map(|block| block.chunks_exact(size));
    hashes.extend(iter::zip(keys, 0u32..).map(|(key, at)| (hasher.hash(key), at)));
    let (mut counts, mut indices) =
        (vec![0u32; workers as usize], Vec::with_capacity(hashes.len()));
    for &(hash, _) in &hashes {
        let count = &mut counts[(hash % workers) as usize];
        indices.push(count.checked_mul(workers)?.checked_add(hash % workers)?);
        *count += 1;
    }
    shape.slots = counts.iter().max()?.checked_mul(workers)?;
    hashes.sort_unstable();
    let key = |&(_, at): &(u32, u32)| {
        let block = ends.partition_point(|&end| end <= at as usize);
        &blocks[block][blocks[block].len() - (ends[block] - at as usize) * size..][..size]
    };
    let has_twins = |alike: &mut [(u32, u32)]| {
        alike.sort_unstable_by_key(key);
        alike.windows(2).any(|pair| key(&pair[0]) == key(&pair[1]))
    };
    (!hashes.chunk_by_mut(|a, b| a.0 == b.0).any(has_twins)).then_some(indices)
}

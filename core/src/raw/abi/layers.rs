//! Where the slots of a growing kernel lie.
//!
//! A fixed kernel has its slots in its shards, as one array for each field. A growing one has them in
//! *layers*, which are added at the end and never moved, so no worker waits for another while the kernel grows.
//! A layer has one *chunk* for each worker. A chunk has a piece of that worker's key table, if the
//! kernel is keyed, and then some slots. Each slot is one record, so it takes few cache misses.
//!
//! On the GPU only the host can allocate a layer, and the grid leaves for that. A handler cannot wait, so a kernel that
//! spawns asks for a layer while it still has empty slots.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::plan::LINE;
use super::{Keys, Route, Shape};
use crate::data;

/// How a kernel grows.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// The memory budget when the kernel is launched, which decides the size of its layers.
    pub budget: u64,
    /// How many actors can be spawned between a request for a layer and its arrival.
    pub reserve: u32,
    /// All zeros unless the kernel is keyed.
    pub keys: Keys,
    pub expires: bool,
}

/// The sizes of a growing kernel's layers. For a fixed kernel they are all zero.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Layers {
    /// The offset in the private region of the table of layers. Each of its atomic words is the
    /// distance from that region to a layer, or 0 for one that is yet to come.
    pub table: u64,
    pub chunk_size: u64,
    /// The offset of the first slot's record in a chunk, and the size of one record.
    pub records: u32,
    pub record_size: u32,
    /// A chunk has `1 << slot_shift` slots, and `1 << entry_shift` entries of the key table.
    pub slot_shift: u32,
    pub(crate) entry_shift: u32,
    /// The most layers that the kernel can have, and how many it starts with. The first layer is in the private region.
    pub limit: u32,
    pub initial: u32,
    /// How many empty slots each worker should keep ahead of spawns.
    pub(crate) reserve: u32,
    /// The offset in a record of the time of the actor's last message, if actors expire.
    pub last_used: u32,
}

impl Layers {
    /// The offset of the key in a slot's record. Before it come the generation, and the link in the list of empty
    /// slots.
    pub const KEY: u64 = 8;
    /// The bit of a keyed slot's link that marks its actor as poisoned by a failure. The slot's generation is odd
    /// meanwhile.
    pub const POISONED: u32 = 1 << 31;
    /// How many layers a kernel can add. The memory budget pays for at most half as many, so the budget can be raised
    /// later.
    const COUNT: u64 = 1 << 16;
    /// The usual size of a layer. Under a small budget it is smaller, and under a large one larger.
    const SIZE: u64 = 256 << 10;
    /// The size of the smallest key table.
    pub(crate) const MIN_ENTRIES: u32 = 256;
    /// A key table has up to this many entries for each slot.
    pub(crate) const ENTRIES_PER_SLOT: u32 = 4;
    const MAX_SLOTS: u32 = 1 << 29;

    #[inline(always)]
    pub const fn grows(&self) -> bool {
        self.table != 0
    }

    /// How many layers it takes to give each worker this many slots.
    #[inline]
    pub const fn needed_for(&self, slots: u32) -> u32 {
        ((slots as u64 + (1 << self.slot_shift) - 1) >> self.slot_shift) as u32
    }

    /// The offset in a layer of the record of a worker's slot.
    #[inline(always)]
    pub const fn record(&self, worker: u32, position: u32) -> u64 {
        let within = position & !(u32::MAX << self.slot_shift);
        worker as u64 * self.chunk_size
            + self.records as u64
            + within as u64 * self.record_size as u64
    }
}

/// Fills in a growing kernel's route: the offset of each field in a slot's record, and all of `Layers` except `table`.
/// Returns `None` if the sizes overflow.
pub(super) fn lay_out(
    route: &mut Route,
    shape: &Shape,
    growth: &Growth,
    state_align: usize,
) -> Option<()> {
    let (is_keyed, rules) = (growth.keys.size != 0, &shape.rules);
    let mut end = Layers::KEY + u64::from(growth.keys.size.next_multiple_of(8));
    let mut add = |is_needed: bool, size: u32, align: usize| {
        if !is_needed {
            return 0;
        }
        let start = end.next_multiple_of(align as u64);
        end = start + u64::from(size);
        start
    };
    let (align, size) = (state_align.max(8), route.state_size);
    (route.generations, route.links) = (0, 4);
    let last_used = add(growth.expires, 8, 8) as u32;
    route.states = add(true, size, align);
    route.seeds = add(shape.has_seeds(), size, 8);
    route.restarts = add(rules.restarts() && rules.for_all == 0, 8, 8);
    route.epochs = add(rules.for_all != 0, 4, 8);
    let record_size = end.next_multiple_of(align as u64);

    // A budget above 256 GiB stands for no limit, and must not make the first layer huge.
    let (workers, budget) = (u64::from(shape.workers), growth.budget.min(256 << 30));
    let slot_size = record_size + u64::from(is_keyed) * 4 * u64::from(Layers::ENTRIES_PER_SLOT);
    // The empty slots that are kept ready for spawns must not take much of the budget.
    let reserve = u64::from(growth.reserve).min((budget / 8 / slot_size).max(1)).div_ceil(workers);
    let first = (u64::from(shape.slots).div_ceil(workers) + reserve).max(1);
    let layer_size = (budget / 256).min(Layers::SIZE).max(budget / (Layers::COUNT / 2));
    let usual = (layer_size / slot_size / workers).max(first / Layers::COUNT);
    // A chunk has at least the smallest key table, which too few slots would waste.
    let least =
        u64::from(Layers::MIN_ENTRIES / Layers::ENTRIES_PER_SLOT).min((64 << 10) / record_size);
    let slot_shift = usual.max(least).next_power_of_two().ilog2();
    let entry_shift = (Layers::ENTRIES_PER_SLOT << slot_shift).max(Layers::MIN_ENTRIES).ilog2();
    let records = u64::from(is_keyed) * (4 << entry_shift);
    let chunk_size = (records + (record_size << slot_shift)).next_multiple_of(LINE as u64);
    let initial = first.div_ceil(1 << slot_shift);
    let highest = u64::from(Layers::MAX_SLOTS.min(u32::MAX / shape.workers) >> slot_shift);
    let limit = (initial + Layers::COUNT).min(highest);
    route.layers = Layers {
        table: 0,
        chunk_size,
        records: records.try_into().ok()?,
        record_size: record_size.try_into().ok()?,
        slot_shift,
        entry_shift,
        limit: Some(limit as u32).filter(|_| initial <= limit)?,
        initial: initial as u32,
        reserve: reserve as u32,
        last_used,
    };
    // A message by key has a hash in place of an index, so a keyed kernel accepts any index.
    route.slots = if is_keyed { u32::MAX } else { ((limit << slot_shift) * workers) as u32 };
    route.keys = growth.keys;
    Some(())
}

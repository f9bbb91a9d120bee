//! Where everything of a kernel lies in memory.
//!
//! A kernel has two regions. The *shared* one is visible to the host and the executor (on the GPU
//! it is mapped host memory), and each word in it has one writer. The *private* one is the
//! executors' alone (device memory). Each is cut into one part for each worker.

use core::alloc::Layout;

use zerocopy::FromZeros;

use super::stage::Journal;
use super::{
    ActorType, Entry, Frame, Hub, Ledger, Level, Line, Parts, Quota, Record, Reply, Request, Route,
    Rules, Site, Slot, Word,
};
use crate::{ControlBlock, data};

/// The span that keeps two writers out of each other's cache, adjacent-line prefetch included.
pub(super) const LINE: usize = 128;

/// One worker's addresses and sizes, as its executor sees them.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct WorkerMap {
    pub(super) words: u64,
    pub(super) slots: u64,
    pub(super) cells: u64,
    pub(super) request: u64,
    pub(super) reports: u64,
    pub(super) lines: u64,
    pub(super) records: u64,
    pub(super) tallies: u64,
    pub control: u64,
    pub ledger: u64,
    pub(super) journal: u64,
    pub(super) sites: u64,
    pub outbox: u64,
    /// The actor type's position in its program.
    pub actor_type: u32,
    /// This worker has the actors whose index is `number` modulo the number of workers.
    pub number: u32,
    /// How many actors the shard has room for.
    pub shard: u32,
    pub(super) slot_size: u32,
    pub(super) cell_size: u32,
    pub entry_size: u32,
    pub(super) entry_count: u32,
    /// A power of two.
    pub(super) report_count: u32,
    pub level: Level,
    reserved: u32,
    pub parts: Parts,
    pub route: Route,
    /// The kernels that sends wait for, up to the first zero.
    feeds: [u32; Plan::MAX_FEEDS],
}

impl WorkerMap {
    #[inline]
    pub(super) fn feeds(&self, kernel: u32) -> bool {
        self.feeds.iter().take_while(|&&fed| fed != 0).any(|&fed| fed == kernel)
    }

    /// How many bytes can follow an entry.
    #[inline]
    pub fn payload_size(&self) -> u32 {
        self.entry_size - size_of::<Entry>() as u32
    }

    /// How many items of a quota the host keeps for this worker.
    #[inline]
    pub fn limit(&self, quota: Quota) -> u64 {
        u64::from(self.route.capacity) + if quota == Quota::Timers { self.shard.into() } else { 0 }
    }
}

/// What a kernel is to hold.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many actors there is room for.
    pub slots: u32,
    pub workers: u32,
    /// How many messages each worker takes from the host's senders.
    pub capacity: u32,
    /// How many more its mailbox holds, for timers, topics and restored messages.
    pub headroom: u32,
    /// How many messages each worker takes from handlers.
    pub inbox: u32,
    /// How many replies each worker can hold.
    pub cells: u32,
    pub spawns: bool,
    pub level: Level,
    pub rules: Rules,
    pub feeds: [u32; Plan::MAX_FEEDS],
    /// The size of the program's largest message, reply or event.
    pub payload: usize,
    /// The platform's `LANES` and `BATCHES`.
    pub lanes: u32,
    pub batches: u32,
}

/// The sizes of a kernel, and the offsets that follow from them.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub shape: Shape,
    shared_part: usize,
    /// A map whose addresses are offsets into a worker's parts.
    offsets: WorkerMap,
}

/// Lays arrays out one after another, each on lines of its own.
struct Part(Layout);

impl Part {
    fn add(&mut self, count: usize, size: usize) -> Option<u64> {
        let array = Layout::from_size_align(count.checked_mul(size)?, LINE).ok()?;
        let (whole, offset) = self.0.extend(array).ok()?;
        self.0 = whole.pad_to_align();
        Some(offset as u64)
    }

    /// The offset 0 stands for no array.
    fn add_if(&mut self, needed: bool, count: usize, size: usize) -> Option<u64> {
        if needed { self.add(count, size) } else { Some(0) }
    }
}

impl Plan {
    /// The alignment that both regions need, and the most that a state may ask for.
    pub const ALIGN: usize = LINE;
    /// The limit of `capacity`, `headroom`, `inbox` and `cells`.
    pub const MAX_CAPACITY: u32 = 1 << 30;
    pub const MAX_WORKERS: u32 = 1 << 16;
    pub const MAX_SENDS: u32 = 1024;
    pub const MAX_FEEDS: usize = 16;

    /// The bytes of mailbox that one message takes.
    pub const fn slot_size(actor: &ActorType) -> usize {
        size_of::<Frame>() + actor.message_size.next_multiple_of(8)
    }

    /// The bytes that one reply takes.
    pub const fn cell_size(actor: &ActorType) -> usize {
        size_of::<Reply>() + actor.reply_size.next_multiple_of(8)
    }

    /// The entries that one message may need: its sends and a reply, or a fault and a dead letter.
    pub(super) const fn entries(sends: u32) -> u32 {
        if sends == 0 { 2 } else { sends.saturating_add(1) }
    }

    /// `None` if a count is zero or too large, or the state needs more than `ALIGN`.
    pub fn new(actor: &ActorType, shape: Shape) -> Option<Self> {
        let Shape { slots, workers, capacity, headroom, inbox, cells, spawns, rules, .. } = shape;
        if !(1..=slots.min(Self::MAX_WORKERS)).contains(&workers)
            || [capacity, headroom, inbox, cells].iter().any(|&n| n == 0 || n > Self::MAX_CAPACITY)
            || actor.state_align > Self::ALIGN
            || actor.sends > Self::MAX_SENDS
            || actor.message_size.max(actor.reply_size).max(shape.payload) > 1 << 20
        {
            return None;
        }
        let shard = slots.div_ceil(workers) as usize;
        let entry_size =
            size_of::<Entry>() + shape.payload.max(size_of::<Site>()).next_multiple_of(64);
        let entry_count = shape.lanes * Self::entries(actor.sends) + shape.batches - 1;
        let report_count = ((32 << 10) / entry_size).clamp(32, 128).next_power_of_two();
        let inbox_slot_size = size_of::<Slot>() + actor.message_size.next_multiple_of(8);
        let (lanes, state, for_all) = (shape.lanes as usize, actor.state_size, rules.for_all != 0);

        let parts = match shape.level {
            Level::CHECKED => Self::parts(actor, entry_size, shape.lanes)?,
            _ => Parts::new_zeroed(),
        };

        let (mut shared, mut private) = (Part(Layout::new::<()>()), Part(Layout::new::<()>()));
        private.add(1, size_of::<Hub>())?;
        let mut offsets = WorkerMap {
            words: shared.add(1, Word::SPAN)?,
            request: shared.add(1, size_of::<Request>() + if spawns { state } else { 0 })?,
            slots: shared.add((capacity + headroom) as usize, Self::slot_size(actor))?,
            cells: shared.add(cells as usize, Self::cell_size(actor))?,
            reports: shared.add(report_count, entry_size)?,
            lines: shared.add(Line::COUNT as usize, size_of::<Line>())?,
            records: shared.add(parts.count as usize, parts.end as usize)?,
            tallies: private.add(2 * Level::BUCKETS as usize, size_of::<u64>())?,
            control: private.add(1, size_of::<ControlBlock>())?,
            ledger: private.add(1, size_of::<Ledger>())?,
            journal: private.add(lanes, size_of::<Journal>())?,
            sites: private.add(lanes, size_of::<Site>())?,
            // The last entry is for a trace.
            outbox: private.add(entry_count as usize + 1, entry_size)?,
            actor_type: 0,
            number: 0,
            shard: 0,
            slot_size: Self::slot_size(actor).try_into().ok()?,
            cell_size: Self::cell_size(actor).try_into().ok()?,
            entry_size: entry_size.try_into().ok()?,
            entry_count,
            report_count: report_count as u32,
            level: shape.level,
            reserved: 0,
            parts,
            route: Route {
                kernel: 0,
                workers,
                slots,
                executor: 0,
                actor: actor.fingerprint,
                base: 0,
                part: 0,
                inbox: private.add(inbox.next_power_of_two() as usize, inbox_slot_size)?,
                capacity: inbox,
                inbox_mask: inbox.next_power_of_two() - 1,
                inbox_slot_size: inbox_slot_size.try_into().ok()?,
                state_size: state.try_into().ok()?,
                generations: private.add(shard, size_of::<u32>())?,
                states: private.add(shard, state)?,
                links: private.add_if(spawns, shard, size_of::<u32>())?,
                seeds: private.add_if(spawns && rules.restarts(), shard, state)?,
                restarts: private.add_if(rules.restarts() && !for_all, shard, size_of::<u64>())?,
                epochs: private.add_if(for_all, shard, size_of::<u32>())?,
                initial: private.add_if(rules.restarts(), 1, state)?,
                rules,
            },
            feeds: shape.feeds,
        };
        offsets.route.part = private.0.size() as u64;
        let largest = shared.0.size().max(private.0.size());
        isize::try_from(largest.checked_mul(workers as usize)?).ok()?;
        Some(Self { shape, shared_part: shared.0.size(), offsets })
    }

    fn parts(actor: &ActorType, entry_size: usize, lanes: u32) -> Option<Parts> {
        let (entries, mut end) = (Self::entries(actor.sends) as usize, size_of::<Record>());
        let mut add = |size: usize| {
            let start = end;
            end = start.checked_add(size.checked_next_multiple_of(8)?)?;
            u32::try_from(start).ok()
        };
        let mut parts = Parts {
            refusals: add(4 * (entries + 1))?,
            before: add(actor.state_size)?,
            after: add(actor.state_size)?,
            message: add(actor.message_size)?,
            reply: add(actor.reply_size)?,
            entries: add(entries * entry_size)?,
            end: add(0)?,
            count: 0,
        };
        parts.count = ((1 << 18) / parts.end).clamp(2 * lanes, 256).next_power_of_two();
        Some(parts)
    }

    pub fn shared_size(&self) -> usize {
        self.shared_part * self.shape.workers as usize
    }

    pub fn private_size(&self) -> usize {
        self.offsets.route.part as usize * self.shape.workers as usize
    }

    /// A route with no kernel and no region, for its offsets and its arithmetic.
    #[inline]
    pub fn route(&self) -> &Route {
        &self.offsets.route
    }

    /// The map of worker `number`, given the addresses of the two regions.
    pub fn map(&self, kernel: u32, actor_type: u32, number: u32, bases: [u64; 2]) -> WorkerMap {
        let at = &self.offsets;
        let shared = bases[0] + u64::from(number) * self.shared_part as u64;
        let private = bases[1] + u64::from(number) * at.route.part;
        WorkerMap {
            words: shared + at.words,
            slots: shared + at.slots,
            cells: shared + at.cells,
            request: shared + at.request,
            reports: shared + at.reports,
            lines: shared + at.lines,
            records: shared + at.records,
            tallies: private + at.tallies,
            control: private + at.control,
            ledger: private + at.ledger,
            journal: private + at.journal,
            sites: private + at.sites,
            outbox: private + at.outbox,
            actor_type,
            number,
            shard: at.route.share(at.route.slots, number),
            route: Route { kernel, base: bases[1], ..at.route },
            ..*at
        }
    }
}

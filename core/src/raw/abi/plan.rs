//! Where everything of a kernel lies in memory.
//!
//! A kernel has two regions. The *shared* one is visible to the host and the executor: on the GPU it
//! is mapped host memory. The *private* one is the executors' alone: on the GPU it is device memory.
//! Each is cut into one part for each worker, and ends with what the whole kernel has in common.

use core::alloc::Layout;

use zerocopy::FromZeros;

use super::{
    Direct, Entry, Expiry, Frame, GatewayMap, GatewayState, Growth, Journal, Keys, LaneNotes,
    Level, Parcel, Parts, Posting, Record, Reply, Request, Route, Rules, ShardHeader, Site, Spill,
    Status, TicketOwner, Total, Unit, Word, WorkerMap, WorkerState, layers,
};
use crate::raw::Line;

/// The span that keeps two writers out of each other's cache, adjacent-line prefetch included.
pub(crate) const LINE: usize = 128;

/// The size of an overflow page. It holds 1,024 messages of 8 bytes, and four of the largest.
pub const PAGE_SIZE: usize = if cfg!(test) { PAGE_HEADER + 128 } else { 44 << 10 };
pub const PAGE_ALIGN: usize = 4096;
/// The bytes in front of a page's slots.
pub(crate) const PAGE_HEADER: usize = 32;

/// What a plan needs to know of an actor type.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The actor type's fingerprint, which a [`Route`] to such actors holds.
    pub fingerprint: u64,
    pub state: usize,
    pub state_align: usize,
    /// The sizes of its largest message and reply.
    pub message: usize,
    pub reply: usize,
    /// The most sends that one of its handlers declares.
    pub sends: u32,
}

/// What a kernel is to hold.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many actors there is room for, at least, from the start.
    pub slots: u32,
    pub growth: Option<Growth>,
    /// The size of its memory for rounds, or 0.
    pub rounds: usize,
    /// Whether each actor was launched with a state of its own.
    pub has_own_states: bool,
    /// The number of the keyed kernel that this is one partition of.
    pub partition_of: Option<u32>,
    pub workers: u32,
    /// How many messages from the host's senders each worker's mailbox holds.
    pub capacity: u32,
    /// How many more its mailbox holds, for timers, topics and restored messages.
    pub headroom: u32,
    /// How many messages each worker's inbox holds before it refuses more or overflows.
    pub inbox: u32,
    pub is_bounded: bool,
    /// How many replies each worker can hold, or with a stream, the whole kernel.
    pub cells: u32,
    /// How many messages the kernel's stream holds, or 0 if the host writes the mailboxes itself.
    pub stream: u32,
    pub spawns: bool,
    pub level: Level,
    pub rules: Rules,
    pub feeds: [u32; Plan::MAX_FEEDS],
    /// The size of the program's largest message, reply or event.
    pub payload: usize,
    /// The executor's number of lanes, and its `Platform::BATCHES`.
    pub lanes: u32,
    pub batches: u32,
}

impl Shape {
    pub fn keys(&self) -> Keys {
        self.growth.map_or(Keys::default(), |growth| growth.keys)
    }

    /// Whether a slot keeps its actor's first state, for a restart.
    pub fn has_seeds(&self) -> bool {
        self.rules.restarts() && (self.spawns || self.has_own_states)
    }
}

/// The sizes of a kernel, and the offsets that follow from them.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub shape: Shape,
    shared_part: u64,
    shared_size: usize,
    private_size: usize,
    /// The offset of a growing kernel's first layer in the private region.
    first_layer: u64,
    /// Templates of the maps, with offsets in place of addresses. An offset is into a worker's part, or into the region
    /// for what the whole kernel has in common.
    worker: WorkerMap,
    gateway: GatewayMap,
}

/// Lays arrays out one after another, each on cache lines of its own.
struct Arrays(Layout);

impl Arrays {
    const EMPTY: Self = Self(Layout::new::<()>());

    /// Appends an array, and returns its offset. It is not inlined: a launch runs from a cold cache, where one copy of
    /// this code is faster than thirty.
    #[inline(never)]
    fn add(&mut self, count: usize, size: usize) -> Option<u64> {
        let array = Layout::from_size_align(count.checked_mul(size)?, LINE).ok()?;
        let (whole, offset) = self.0.extend(array).ok()?;
        self.0 = whole.pad_to_align();
        Some(offset as u64)
    }

    /// Like `add`, but returns the offset 0, which stands for no array, unless the array is `needed`.
    fn add_if(&mut self, needed: bool, count: usize, size: usize) -> Option<u64> {
        if needed { self.add(count, size) } else { Some(0) }
    }

    /// Begins the layout of a region, with a copy of this layout for each worker.
    fn repeat(&self, workers: u32) -> Option<Self> {
        let mut region = Self::EMPTY;
        region.add(workers as usize, self.0.size()).map(|_| region)
    }
}

impl Plan {
    /// The alignment that both regions need, and the most that a state may ask for.
    pub const ALIGN: usize = LINE;
    /// The limit of `capacity`, `headroom`, `inbox`, `cells` and `stream`.
    pub const MAX_CAPACITY: u32 = 1 << 30;
    pub const MAX_WORKERS: u32 = 1 << 16;
    pub const MAX_SENDS: u32 = 1024;
    pub const MAX_FEEDS: usize = 16;

    /// The bytes of mailbox that one message takes.
    pub const fn slot_size(actor: &Sizes) -> usize {
        size_of::<Frame>() + actor.message.next_multiple_of(8)
    }

    /// The bytes that one reply takes.
    pub const fn cell_size(actor: &Sizes) -> usize {
        size_of::<Reply>() + actor.reply.next_multiple_of(8)
    }

    /// The entries that one message may need: its sends, a reply, and a report that its actor stopped. A failure needs
    /// two, for the fault and the dead letter.
    pub(crate) const fn entries(sends: u32) -> u32 {
        sends.saturating_add(2)
    }

    /// `None` if a count is zero or too large, or the state needs more than `ALIGN`.
    pub fn new(actor: &Sizes, shape: Shape) -> Option<Self> {
        let Shape { slots, workers, capacity, headroom, inbox, cells, stream, .. } = shape;
        let key = shape.keys().size.next_multiple_of(8) as usize;
        // A partition's cells also hold the reply to `Flag::READ`.
        let reply = actor.reply.max(shape.partition_of.map_or(0, |_| 8 + actor.state));
        // A partition gets a fingerprint that no handler knows, so not even a forged address can reach it without going
        // through the host.
        let fingerprint = actor.fingerprint ^ u64::from(shape.partition_of.is_some());
        let actor = &Sizes {
            fingerprint,
            message: actor.message.next_multiple_of(8) + key,
            reply,
            ..*actor
        };
        let most_workers = if shape.growth.is_some() { u32::MAX } else { slots };
        if !(1..=most_workers.min(Self::MAX_WORKERS)).contains(&workers)
            || key > Keys::MAX_SIZE
            || [capacity, headroom, inbox, cells].iter().any(|&n| n == 0 || n > Self::MAX_CAPACITY)
            || stream > Self::MAX_CAPACITY
            || actor.state_align > Self::ALIGN
            || actor.sends > Self::MAX_SENDS
            || actor.message.max(actor.reply).max(shape.payload) > 1 << 20
        {
            return None;
        }
        let (mut shared, mut private) = (Arrays::EMPTY, Arrays::EMPTY);
        let mut worker = Self::worker(actor, &shape, &mut shared, &mut private)?;
        let shared_part = shared.0.size() as u64;
        (shared, private) = (shared.repeat(workers)?, private.repeat(workers)?);

        let (layers, mut first_layer) = (&mut worker.route.layers, 0);
        if shape.growth.is_some() {
            layers.table = private.add(layers.limit as usize, size_of::<u64>())?;
            first_layer = private.add(workers as usize, layers.chunk_size as usize)?;
        }
        worker.rounds = private.add_if(shape.rounds != 0, 1, shape.rounds)?;
        let mut gateway = GatewayMap::new_zeroed();
        if stream != 0 {
            // A block holds at least 15 messages, each with a header.
            let units = (stream / 15 + 2).checked_mul(Unit::BLOCK)?.checked_next_power_of_two()?;
            // Payloads are freed a block at a time.
            let payload_count = stream + Unit::BLOCK;
            let count = workers.div_ceil(32).min(GatewayMap::MAX_COUNT);
            worker.cells = shared.add(cells as usize, Self::cell_size(actor))?;
            worker.reply_lines = shared.add(Direct::COUNT as usize, Direct::SIZE as usize)?;
            worker.published_totals = shared.add(Total::ALL.len(), size_of::<u64>())?;
            worker.totals = private.add(Total::ALL.len(), size_of::<u64>())?;
            (worker.door_length, worker.reply_length) =
                (Direct::ask_length(actor.message), Direct::reply_length(actor.reply));
            gateway = GatewayMap {
                route: worker.route,
                words: shared.add(GatewayMap::WORDS as usize, 8)?,
                units: shared.add(units as usize, size_of::<Unit>())?,
                payloads: shared
                    .add(payload_count as usize, actor.message.max(1).next_multiple_of(8))?,
                state: private.add(count as usize, size_of::<GatewayState>())?,
                relay: private.add(2, size_of::<u64>())?,
                commands: Word::COMMAND.0 as u64,
                shared_part,
                mailbox: worker.mailbox,
                command: worker.command,
                mailbox_mask: Some(worker.mailbox_mask).filter(|&mask| mask < Unit::MAX_RING)?,
                mailbox_slot_size: worker.mailbox_slot_size,
                unit_mask: units - 1,
                payload_count,
                count,
                ..gateway
            };
        }
        let (shared_size, private_size) = (shared.0.size(), private.0.size());
        Some(Self { shape, shared_part, shared_size, private_size, first_layer, worker, gateway })
    }

    /// Lays out one worker's parts of the shared and the private region.
    fn worker(
        actor: &Sizes,
        shape: &Shape,
        shared: &mut Arrays,
        private: &mut Arrays,
    ) -> Option<WorkerMap> {
        let (lanes, has_stream) = (shape.lanes as usize, shape.stream != 0);
        // A publication may have 256 bytes, whatever the program's actors accept, and so has a
        // `Site`. Bytes that are not written take up no cache.
        let payload = shape.payload.next_multiple_of(8) + Keys::MAX_SIZE;
        let payload = payload.max(size_of::<Site>()).next_multiple_of(64);
        let entry_size = size_of::<Entry>() + payload;
        // Beyond the lanes' own entries there is one for each batch. The last is for a trace.
        let entry_count = shape.lanes * Self::entries(actor.sends) + shape.batches;
        let report_count = ((32 << 10) / entry_size).clamp(32, 128).next_power_of_two();
        let mailbox = (shape.capacity + shape.headroom).checked_next_power_of_two()? as usize;
        let request_size = if shape.spawns { actor.state } else { 0 };
        let parts = match shape.level {
            Level::CHECKED => Self::parts(actor, entry_size, shape)?,
            _ => Parts::new_zeroed(),
        };

        let expires = shape.growth.is_some_and(|growth| growth.expires);
        let words = shared.add(1, Word::SPAN)?;
        private.add(1, size_of::<ShardHeader>())?;
        let (command, status, mailbox_ring) = if has_stream {
            // The status is followed by the copy that the status gateway compares it with.
            let (command, status) = (private.add(1, 8)?, private.add(2, size_of::<Status>())?);
            (command, status, private.add(mailbox, Self::slot_size(actor))?)
        } else {
            let ring = shared.add(mailbox, Self::slot_size(actor))?;
            (Word::COMMAND.0 as u64, Word::STATUS.0 as u64, ring)
        };
        let mut map = WorkerMap {
            command,
            status,
            mailbox: mailbox_ring,
            mailbox_mask: (mailbox - 1) as u32,
            mailbox_slot_size: Self::slot_size(actor).try_into().ok()?,
            words,
            cells: shared.add_if(!has_stream, shape.cells as usize, Self::cell_size(actor))?,
            request: shared.add(1, size_of::<Request>() + request_size)?,
            reports: shared.add(report_count, entry_size)?,
            lines: shared.add(Line::COUNT as usize, size_of::<Line>())?,
            records: shared.add(parts.count as usize, parts.end as usize)?,
            state: private.add(1, size_of::<WorkerState>())?,
            doors: private.add_if(has_stream, 1, Parcel::TABLE_END as usize)?,
            journals: private.add(lanes, size_of::<Journal>())?,
            notes: private.add(lanes, size_of::<LaneNotes>())?,
            spill: private.add(1, size_of::<Spill>())?,
            expiry: private.add_if(expires, 1, size_of::<Expiry>() + actor.message)?,
            sites: private.add(lanes, size_of::<Site>())?,
            entries: private.add(entry_count as usize, entry_size)?,
            postings: private.add(entry_count as usize, size_of::<Posting>())?,
            histograms: private.add(2 * Level::BUCKETS as usize, size_of::<u64>())?,
            level: shape.level,
            entry_size: entry_size.try_into().ok()?,
            entry_count,
            cell_size: Self::cell_size(actor).try_into().ok()?,
            report_count: report_count as u32,
            request_size: request_size.try_into().ok()?,
            quota: shape.capacity,
            parts,
            feeds: shape.feeds,
            route: Self::route_of(actor, shape, private)?,
            ..WorkerMap::new_zeroed()
        };
        map.route.part = private.0.size() as u64;
        Some(map)
    }

    /// Lays out the rest of a shard, which other workers use too.
    fn route_of(actor: &Sizes, shape: &Shape, private: &mut Arrays) -> Option<Route> {
        let Shape { slots, workers, spawns, rules, is_bounded, .. } = *shape;
        let (shard, for_all) = (slots.div_ceil(workers) as usize, rules.for_all != 0);
        let slot_size = size_of::<TicketOwner>() + Self::slot_size(actor);
        let page_shift = match is_bounded {
            true => 0,
            false => ((PAGE_SIZE - PAGE_HEADER) / slot_size).checked_ilog2()?,
        };
        // A ring is at least as long as a page: see `mem::overflow`.
        let ring = shape.inbox.next_power_of_two().max(1 << page_shift);
        let has_initial = rules.restarts() && !shape.has_own_states || shape.keys().size != 0;
        let mut route = Route {
            workers,
            // Rounds can add slots. Their worker's map says how many there are now.
            slots: if shape.rounds != 0 { u32::MAX } else { slots },
            is_bounded: is_bounded.into(),
            actor: actor.fingerprint,
            reciprocal: u64::MAX / u64::from(workers),
            inbox: private.add(ring as usize, slot_size)?,
            inbox_mask: ring - 1,
            inbox_slot_size: slot_size.try_into().ok()?,
            capacity: shape.inbox,
            message_size: actor.message.next_multiple_of(8).try_into().ok()?,
            page_shift,
            state_size: actor.state.try_into().ok()?,
            initial: private.add_if(has_initial, 1, actor.state)?,
            rules,
            ..Route::new_zeroed()
        };
        if let Some(growth) = &shape.growth {
            return layers::lay_out(&mut route, shape, growth, actor.state_align).map(|()| route);
        }
        Some(Route {
            generations: private.add(shard, size_of::<u32>())?,
            states: private.add(shard, actor.state)?,
            links: private.add_if(spawns, shard, size_of::<u32>())?,
            seeds: private.add_if(shape.has_seeds(), shard, actor.state)?,
            restarts: private.add_if(rules.restarts() && !for_all, shard, size_of::<u64>())?,
            epochs: private.add_if(for_all, shard, size_of::<u32>())?,
            ..route
        })
    }

    /// Lays out a record of the Checked tier.
    fn parts(actor: &Sizes, entry_size: usize, shape: &Shape) -> Option<Parts> {
        let (entries, mut end) = (Self::entries(actor.sends) as usize, 0usize);
        let mut add = |size: usize| {
            let start = end;
            end = start.checked_add(size.checked_next_multiple_of(16)?)?;
            u32::try_from(start).ok()
        };
        add(size_of::<Record>())?;
        let mut parts = Parts {
            refusals: add(4 * (entries + 1))?,
            before: add(actor.state)?,
            after: add(actor.state)?,
            key: add(shape.keys().size as usize)?,
            message: add(actor.message)?,
            reply: add(actor.reply)?,
            entries: add(entries * entry_size)?,
            end: add(0)?,
            count: 0,
        };
        parts.count = ((1 << 18) / parts.end).clamp(2 * shape.lanes, 256).next_power_of_two();
        Some(parts)
    }

    pub fn shared_size(&self) -> usize {
        self.shared_size
    }

    pub fn private_size(&self) -> usize {
        self.private_size
    }

    /// The size of one layer of a growing kernel.
    pub fn layer_size(&self) -> usize {
        self.route().layers.chunk_size as usize * self.shape.workers as usize
    }

    /// The offset in the private region of the kernel's first layer.
    pub fn first_layer(&self) -> usize {
        self.first_layer as usize
    }

    /// The offset in the private region of the memory for rounds.
    pub fn rounds_offset(&self) -> usize {
        self.worker.rounds as usize
    }

    /// The kernel's route, without its number and base address. Its offsets and index arithmetic are valid.
    #[inline]
    pub fn route(&self) -> &Route {
        &self.worker.route
    }

    /// The map of worker `number`, given the addresses of the shared and the private region.
    pub fn map(&self, kernel: u32, actor_type: u32, number: u32, bases: [u64; 2]) -> WorkerMap {
        let (at, has_stream) = (&self.worker, self.shape.stream != 0);
        let shared = bases[0] + u64::from(number) * self.shared_part;
        let private = bases[1] + u64::from(number) * at.route.part;
        let near = if has_stream { private } else { shared };
        WorkerMap {
            route: Route {
                kernel,
                known_as: self.shape.partition_of.unwrap_or(kernel),
                base: bases[1],
                ..at.route
            },
            command: near + at.command,
            status: near + at.status,
            mailbox: near + at.mailbox,
            words: shared + at.words,
            cells: if has_stream { bases[0] } else { shared } + at.cells,
            reply_lines: bases[0] + at.reply_lines,
            published_totals: bases[0] + at.published_totals,
            request: shared + at.request,
            reports: shared + at.reports,
            lines: shared + at.lines,
            records: shared + at.records,
            shard: private,
            state: private + at.state,
            doors: private + at.doors,
            totals: bases[1] + at.totals,
            journals: private + at.journals,
            notes: private + at.notes,
            spill: private + at.spill,
            expiry: private + at.expiry,
            sites: private + at.sites,
            entries: private + at.entries,
            postings: private + at.postings,
            histograms: private + at.histograms,
            rounds: if at.rounds == 0 { 0 } else { bases[1] + at.rounds },
            actor_type,
            number,
            slots: match at.route.layers.grows() {
                true => at.route.layers.limit << at.route.layers.slot_shift,
                false => at.route.share(self.shape.slots, number),
            },
            ..*at
        }
    }

    /// What the router needs to know of a kernel that has a stream, given the address of its private region.
    pub fn parcel(&self, private: u64) -> Parcel {
        let at = &self.worker;
        Parcel {
            route: Route { base: private, ..at.route },
            mailbox: at.mailbox,
            cell_table: at.doors + u64::from(Parcel::TABLE),
            mailbox_mask: at.mailbox_mask,
            mailbox_slot_size: at.mailbox_slot_size,
            cell_size: at.cell_size,
            number: Parcel::NO_REPLIES,
            ..Parcel::new_zeroed()
        }
    }

    /// The map of each gateway of the kernel's stream, if it has one.
    pub fn gateways(
        &self,
        [shared, private]: [u64; 2],
    ) -> impl Iterator<Item = GatewayMap> + use<> {
        let at = self.gateway;
        (0..at.count).map(move |number| GatewayMap {
            route: Route { base: private, ..at.route },
            words: shared + at.words,
            units: shared + at.units,
            payloads: shared + at.payloads,
            state: private + at.state + u64::from(number) * size_of::<GatewayState>() as u64,
            relay: private + at.relay,
            commands: shared + at.commands,
            number,
            ..at
        })
    }
}

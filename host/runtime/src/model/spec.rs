//! What a kernel is: its kind and options, and the sizes that follow from them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use warpring_core::MAX_MESSAGE_SIZE;
use warpring_core::raw::{
    ActorType, Growth, Keys, Part, Plan, RoundMap, RoundRecord, RoundShape, Shape,
};

use super::{Catalog, Error, Kind, Options, Space, Tier};

/// The slots of a mailbox that only timers and topics may use.
const HEADROOM: u32 = 32;

/// On the GPU, with the default mailbox capacity, the stream and the reply cells are sized for at most this
/// many workers with full mailboxes.
const FULL_WORKERS: u32 = 64;

/// Where the memory of a kernel's rounds lies, and what they start from.
#[derive(Clone, Debug)]
pub(crate) struct RoundPlan {
    /// The map at the launch, and the bytes that its parts take. Both leave out the states and the
    /// generations, which lie in the shard.
    pub map: RoundMap,
    pub size: usize,
    /// The space, but without a graph's edges, which only the kernel's memory keeps.
    pub space: Space,
    /// The record of the last complete round, after which the kernel starts.
    pub last: RoundRecord,
}

/// What a back end's executors are like, as far as that shapes a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExecutorLimits {
    pub lanes: u32,
    pub batches: u32,
    /// Whether the host sends through a stream.
    pub has_streams: bool,
    /// How many workers can run at once.
    pub executors: u32,
    /// The most private memory that a kernel's queues should take. The default number of workers is lowered to fit.
    pub queue_bytes: usize,
    /// The memory budget of the executor's own memory.
    pub budget: u64,
}

impl ExecutorLimits {
    /// Into how many shares a stage's tasks are cut, so that each helper keeps to the same actors. Only a
    /// CPU thread has a cache of its own to keep warm, so a GPU has one share.
    pub fn shares(&self) -> u32 {
        if self.lanes > 1 { 1 } else { self.executors.min(RoundShape::MAX_SHARES) }
    }
}

/// What a launch or a restore asks for.
pub(crate) struct Request {
    /// The actor type, and its position in the program.
    pub actor: ActorType,
    pub position: u32,
    /// How many actors have an index from the start.
    pub actors: u32,
    pub kind: Kind,
    pub options: Options,
}

/// What a kernel is, from its launch to its end. It is large, so its users share one copy.
pub(crate) struct KernelSpec {
    pub name: Arc<str>,
    pub catalog: Catalog,
    /// The actor type, and its position in the program.
    pub actor: ActorType,
    pub position: u32,
    /// How many actors it was launched with.
    pub actors: u32,
    pub kind: Kind,
    pub options: Options,
    pub plan: Plan,
    /// The part of the plan that only a kernel in rounds has.
    pub rounds: Option<Box<RoundPlan>>,
}

impl KernelSpec {
    /// Plans a kernel. `adjust` may change or refuse the computed shape before the memory is laid out.
    pub fn new(
        name: &str,
        catalog: Catalog,
        request: Request,
        rounds: Option<Box<RoundPlan>>,
        limits: ExecutorLimits,
        adjust: impl FnOnce(&mut Shape) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut shape = request.shape(rounds.as_deref(), &catalog, limits)?;
        adjust(&mut shape)?;
        let Request { actor, position, actors, kind, options } = request;
        let plan = (Plan::new(&actor.sizes, shape))
            .ok_or_else(|| Error::Invalid("the kernel does not fit in the address space".into()))?;
        Ok(Self {
            name: name.into(),
            catalog,
            actor,
            position,
            actors,
            kind,
            options,
            plan,
            rounds,
        })
    }

    /// The map of the kernel's rounds at its launch, if it has any.
    pub fn round_map(&self) -> Option<RoundMap> {
        let (mut map, route) = (self.rounds.as_ref()?.map, self.plan.route());
        for (part, offset) in [(Part::States, route.states), (Part::Generations, route.generations)]
        {
            let extent = part.extent(&self.actor.rounds?, &map.shape)?;
            map.place(part, offset.wrapping_sub(self.plan.rounds_offset() as u64), extent);
        }
        Some(map)
    }

    /// Whether a slot with this generation has an actor that restarts from a state of its own.
    pub fn keeps_seed(&self, generation: u32) -> bool {
        self.plan.shape.has_seeds() && self.kind.has_own_state(generation)
    }
}

impl Request {
    fn growth(&self, catalog: &Catalog, executor: ExecutorLimits) -> Option<Growth> {
        let keys = self.kind.key().map(|key| Keys {
            fingerprint: key.fingerprint,
            seed: RandomState::new().hash_one(0),
            size: key.size as u32,
            is_keyed: 1,
        });
        // Spare slots for spawns. Once a kernel has asked to grow, each executor may still run its current
        // batch and one more.
        let reserve =
            (2 * executor.executors * executor.lanes).saturating_mul(catalog.most_sends().max(1));
        (self.kind.grows_by_spawning() || keys.is_some()).then(|| Growth {
            budget: executor.budget,
            reserve: if keys.is_some() { 0 } else { reserve },
            keys: keys.unwrap_or_default(),
            expires: self.kind.expiry().is_some(),
        })
    }

    fn shape(
        &self,
        rounds: Option<&RoundPlan>,
        catalog: &Catalog,
        executor: ExecutorLimits,
    ) -> Result<Shape, Error> {
        let Self { actor, actors, kind, options, .. } = self;
        let invalid = |text: &str| Error::Invalid(text.into());
        let slots = (actors.checked_add(kind.empty_slots().unwrap_or(0)))
            .ok_or_else(|| invalid("a kernel has room for at most 4,294,967,295 actors"))?;
        let capacity = options.mailbox.unwrap_or_else(|| default_capacity(actor));
        let growth = self.growth(catalog, executor);
        // There are never more workers than actors.
        let most_actors = if growth.is_some() { u32::MAX } else { slots };
        if let Some(problem) = kind.problem(actor, options) {
            return Err(invalid(problem));
        } else if most_actors == 0 {
            return Err(invalid("a kernel needs at least one actor"));
        } else if options
            .workers
            .is_some_and(|count| !(1..=Plan::MAX_WORKERS).contains(&count.min(most_actors)))
        {
            return Err(invalid("a kernel needs at least one worker, and has at most 65,536"));
        } else if !(1..=Plan::MAX_CAPACITY).contains(&capacity) {
            return Err(invalid("a mailbox holds from 1 to 1,073,741,824 messages"));
        } else if actor.sizes.state_align > Plan::ALIGN {
            return Err(invalid("an actor may be aligned to at most 128 bytes"));
        } else if options.tier == Tier::Checked && actor.sizes.state > 1 << 16 {
            return Err(invalid(
                "the Checked tier copies each state, which may have at most 64 KiB",
            ));
        }
        let mut feeds = [0; Plan::MAX_FEEDS];
        (feeds.get_mut(..options.feeds.len()))
            .ok_or_else(|| invalid("a kernel feeds at most 16 others"))?
            .copy_from_slice(&options.feeds);
        let is_host_only = is_host_only(actor);
        let one = Shape {
            slots: 1,
            growth: None,
            rounds: rounds.map_or(0, |rounds| rounds.size),
            has_own_states: kind.has_own_states(),
            partition_of: kind.partition_of(),
            workers: 1,
            capacity,
            headroom: if is_host_only { 1 } else { HEADROOM },
            inbox: if is_host_only { 1 } else { capacity },
            is_bounded: is_host_only || options.mailbox.is_some() && !options.overflows,
            cells: capacity.max(64),
            stream: executor.has_streams.into(),
            level: options.tier.level(),
            spawns: kind.spawns(),
            rules: options.supervision.rules()?,
            feeds,
            payload: catalog.largest_payload(),
            lanes: executor.lanes,
            batches: executor.batches,
        };
        // Rounds need the states in one array.
        let workers = (rounds.map(|_| 1).or(options.workers))
            .unwrap_or_else(|| default_workers(actor, most_actors, one, executor))
            .min(most_actors);
        let mut shape = Shape { slots, workers, growth, ..one };
        if executor.has_streams {
            // The workers share one stream and one set of cells.
            let sharing =
                if options.mailbox.is_some() { workers } else { workers.min(FULL_WORKERS) };
            shape.stream = (capacity + shape.headroom).saturating_mul(sharing);
            shape.cells = shape.cells.saturating_mul(sharing);
            // Small rings stay in the GPU's cache, and what does not fit overflows.
            if options.mailbox.is_none() && workers > FULL_WORKERS {
                shape.inbox = shape.inbox.min(1024);
            }
        }
        Ok(shape)
    }
}

/// The default number of workers: one for each executor. On the GPU there may be fewer, since each worker also needs a
/// batch's worth of actors, and memory for its queues. `one` is the kernel's shape with a single worker.
fn default_workers(actor: &ActorType, slots: u32, one: Shape, executor: ExecutorLimits) -> u32 {
    if !executor.has_streams {
        return executor.executors;
    }
    let each = Plan::new(&actor.sizes, one).map_or(usize::MAX, |plan| plan.private_size());
    let affordable = (executor.queue_bytes / each).try_into().unwrap_or(u32::MAX);
    // A kernel that may grow to any size gets no more workers than can run at once.
    let least = if slots == u32::MAX { 1 } else { FULL_WORKERS };
    slots.div_ceil(executor.lanes).min(executor.executors.min(affordable).max(least))
}

/// Whether the actor's message is larger than a handler, a timer or a topic can send. Such a message has a length of
/// its own, and only that much of its slot is touched.
fn is_host_only(actor: &ActorType) -> bool {
    actor.sizes.message > MAX_MESSAGE_SIZE
}

/// The default capacity of a mailbox: as many messages as take about a megabyte.
fn default_capacity(actor: &ActorType) -> u32 {
    if is_host_only(actor) {
        return 1024;
    }
    let largest = Plan::slot_size(&actor.sizes).max(Plan::cell_size(&actor.sizes));
    ((1 << 20) / largest).clamp(32, 4096) as u32
}

//! What a kernel is: its settings, and the sizes that follow from them.

use std::any::TypeId;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use warpring_core::Data;
use warpring_core::raw::{
    ActorType, Echo, Growth, Keys, Layout, Plan, RoundMap, RoundRecord, RoundShape, Shape,
};

use super::{Catalog, Error, Policy, Space, Supervision, Tier};

/// The slots of a mailbox that only timers and topics may use.
const HEADROOM: u32 = 32;

/// With a stream, the default capacity is promised to this many workers at once.
const FULL_WORKERS: u32 = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub mailbox: Option<u32>,
    /// Whether queues overflow even though `mailbox` is set.
    pub overflows: bool,
    pub workers: Option<u32>,
    pub spare: Option<u32>,
    pub supervision: Supervision,
    pub tier: Tier,
    /// The kernels that it feeds, by their numbers and those of their runtimes.
    pub feeds: Vec<u32>,
    pub fed_runtimes: Vec<u64>,
    pub initial: Option<Vec<u8>>,
    pub inactive: bool,
    /// Whether an indexed kernel grows as it spawns, and whether each of its actors was launched with
    /// a state of its own.
    pub grows: bool,
    pub has_own_states: bool,
    pub key: Option<KeyType>,
    pub expiry: Option<Expiry>,
    /// The number of the keyed kernel that this is one partition of.
    pub partition_of: Option<u32>,
    /// If it moves in rounds. `spare` is then its room for births.
    pub rounds: Option<Box<RoundSettings>>,
}

#[derive(Clone, Debug)]
pub(crate) struct RoundSettings {
    pub map: RoundMap,
    /// Without a graph's edges, which only the kernel's memory keeps.
    pub space: Space,
    /// The round that it starts after.
    pub last: RoundRecord,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyType {
    pub name: String,
    pub size: usize,
    pub fingerprint: u64,
}

impl KeyType {
    pub fn of<K: Data>() -> Self {
        Self::new(K::LAYOUT)
    }

    pub fn new(layout: &Layout) -> Self {
        Self { name: layout.name.into(), size: layout.size, fingerprint: layout.fingerprint }
    }
}

/// How long a keyed actor may be idle, and the last message that it then gets.
#[derive(Clone, Debug)]
pub(crate) struct Expiry {
    pub idle: Duration,
    pub tag: u16,
    pub message: Vec<u8>,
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
    /// The most private memory that a kernel's queues should take, if that takes fewer workers.
    pub queue_bytes: usize,
    /// The memory budget of the executor's own memory.
    pub budget: u64,
}

impl ExecutorLimits {
    /// Into how many shares a stage of a round is cut. Only a thread has a cache of its own to keep warm.
    pub fn shares(&self) -> u32 {
        if self.lanes > 1 { 1 } else { self.executors.min(RoundShape::MAX_SHARES) }
    }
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
    pub settings: Settings,
    pub plan: Plan,
}

impl KernelSpec {
    /// Plans a kernel. `adjust` has the last word on its shape.
    pub fn new(
        name: &str,
        (catalog, position, actor): (Catalog, u32, ActorType),
        (actors, settings): (u32, Settings),
        capacity: ExecutorLimits,
        adjust: impl FnOnce(&mut Shape) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut shape = settings.shape(&actor, actors, &catalog, capacity)?;
        adjust(&mut shape)?;
        let plan = (Plan::new(&actor.sizes, shape))
            .ok_or_else(|| Error::Invalid("the kernel does not fit in the address space".into()))?;
        Ok(Self { name: name.into(), catalog, actor, position, actors, settings, plan })
    }

    /// Whether a slot with this generation has an actor that restarts from a state of its own.
    pub fn keeps_seed(&self, generation: u32) -> bool {
        self.plan.shape.has_seeds() && self.settings.has_own_state(generation)
    }
}

impl Settings {
    pub fn spawns(&self) -> bool {
        (self.spare.is_some() || self.grows) && self.rounds.is_none()
    }

    /// Whether a slot with this generation has an actor that did not start from `initial`.
    pub fn has_own_state(&self, generation: u32) -> bool {
        generation.is_multiple_of(2) && (generation != 0 || self.has_own_states)
    }

    /// Why the options do not go together, if they do not.
    pub fn conflict(&self) -> Option<&'static str> {
        let Supervision { on_fault, on_panic, for_all, .. } = self.supervision;
        let restarts = [on_fault, on_panic].contains(&Policy::Restart);
        Some(match &self.key {
            _ if self.rounds.is_some() && (restarts || for_all) => {
                "actors that move in rounds cannot restart, nor be supervised one for all"
            }
            key if self.rounds.is_some() && (key.is_some() || self.grows) => {
                "a kernel that moves in rounds cannot grow: give it `room_for_births`"
            }
            Some(key) if !(1..=Keys::MAX_SIZE).contains(&key.size) => {
                "a key has from 1 to 128 bytes"
            }
            Some(_) if self.spare.is_some() => {
                "a keyed kernel cannot spawn: a message to a new key starts an actor"
            }
            None if self.expiry.is_some() => "only the actors of a keyed kernel can expire",
            _ if self
                .expiry
                .as_ref()
                .is_some_and(|expiry| expiry.idle < Duration::from_millis(1)) =>
            {
                "actors must be allowed to idle for at least a millisecond"
            }
            _ if self.has_own_states && self.initial.is_some() => {
                "a kernel that is launched from states takes no `initial` one"
            }
            _ => return None,
        })
    }

    fn growth(&self, catalog: &Catalog, executor: ExecutorLimits) -> Option<Growth> {
        let keys = self.key.as_ref().map(|key| Keys {
            fingerprint: key.fingerprint,
            seed: RandomState::new().hash_one(0),
            size: key.size as u32,
            is_keyed: 1,
        });
        // Once a kernel has asked to grow, each executor may still run its current batch and one more.
        let reserve =
            (2 * executor.executors * executor.lanes).saturating_mul(catalog.most_sends().max(1));
        (self.grows || keys.is_some()).then(|| Growth {
            max_bytes: executor.budget,
            reserve: if keys.is_some() { 0 } else { reserve },
            keys: keys.unwrap_or_default(),
            expires: self.expiry.is_some(),
        })
    }

    /// The shape of a kernel of `count` actors.
    fn shape(
        &self,
        actor: &ActorType,
        count: u32,
        catalog: &Catalog,
        executor: ExecutorLimits,
    ) -> Result<Shape, Error> {
        let invalid = |text: &str| Error::Invalid(text.into());
        let slots = (count.checked_add(self.spare.unwrap_or(0)))
            .ok_or_else(|| invalid("a kernel has room for at most 4,294,967,295 actors"))?;
        let capacity = self.mailbox.unwrap_or_else(|| default_capacity(actor));
        let growth = self.growth(catalog, executor);
        // There are never more workers than actors.
        let most_actors = if growth.is_some() { u32::MAX } else { slots };
        if let Some(conflict) = self.conflict() {
            return Err(invalid(conflict));
        } else if most_actors == 0 {
            return Err(invalid("a kernel needs at least one actor"));
        } else if self
            .workers
            .is_some_and(|count| !(1..=Plan::MAX_WORKERS).contains(&count.min(most_actors)))
        {
            return Err(invalid("a kernel needs at least one worker, and has at most 65,536"));
        } else if !(1..=Plan::MAX_CAPACITY).contains(&capacity) {
            return Err(invalid("a mailbox holds from 1 to 1,073,741,824 messages"));
        } else if actor.sizes.state_align > Plan::ALIGN {
            return Err(invalid("an actor may be aligned to at most 128 bytes"));
        } else if self.tier == Tier::Checked && actor.sizes.state > 1 << 16 {
            return Err(invalid(
                "the Checked tier copies each state, which may have at most 64 KiB",
            ));
        }
        let mut feeds = [0; Plan::MAX_FEEDS];
        (feeds.get_mut(..self.feeds.len()))
            .ok_or_else(|| invalid("a kernel feeds at most 16 others"))?
            .copy_from_slice(&self.feeds);
        // No handler, timer or topic can send an envelope.
        let is_echo = actor.id == TypeId::of::<Echo>();
        let one = Shape {
            slots: 1,
            growth: None,
            rounds: self.rounds.as_ref().map_or(0, |rounds| rounds.map.size as usize),
            has_own_states: self.has_own_states,
            partition_of: self.partition_of,
            workers: 1,
            capacity,
            headroom: if is_echo { 1 } else { HEADROOM },
            inbox: if is_echo { 1 } else { capacity },
            is_bounded: is_echo || self.mailbox.is_some() && !self.overflows,
            cells: capacity.max(64),
            stream: executor.has_streams.into(),
            level: self.tier.level(),
            spawns: self.spawns() && self.key.is_none(),
            rules: self.supervision.rules()?,
            feeds,
            payload: catalog.largest_payload(),
            lanes: executor.lanes,
            batches: executor.batches,
        };
        // Rounds need the states in one array.
        let workers = (self.rounds.as_ref().map(|_| 1).or(self.workers))
            .unwrap_or_else(|| default_workers(actor, most_actors, one, executor))
            .min(most_actors);
        let mut shape = Shape { slots, workers, growth, ..one };
        if executor.has_streams {
            // The workers share one stream and one set of cells.
            let sharing = if self.mailbox.is_some() { workers } else { workers.min(FULL_WORKERS) };
            shape.stream = (capacity + shape.headroom).saturating_mul(sharing);
            shape.cells = shape.cells.saturating_mul(sharing);
            // Small rings stay in the GPU's cache, and what does not fit overflows.
            if self.mailbox.is_none() && workers > FULL_WORKERS {
                shape.inbox = shape.inbox.min(1024);
            }
        }
        Ok(shape)
    }
}

/// One for each executor. On the GPU, each also needs a batch of actors, and memory for its queues,
/// which `one` has for one worker.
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

/// About a megabyte for each worker. An envelope's slot is larger, but only its length is touched.
fn default_capacity(actor: &ActorType) -> u32 {
    if actor.id == TypeId::of::<Echo>() {
        return 1024;
    }
    let largest = Plan::slot_size(&actor.sizes).max(Plan::cell_size(&actor.sizes));
    ((1 << 20) / largest).clamp(32, 4096) as u32
}

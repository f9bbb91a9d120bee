//! All that a kernel's rounds need beside its states, in a form that does not depend on its memory.

mod edges;
mod frozen;
mod seed;

use warpring_core::raw::{ActorType, RoundMap, RoundRecord, RoundShape, SpaceKind};

pub(crate) use self::edges::EdgeReader;
pub(crate) use self::frozen::FrozenRounds;
use crate::model::{Edges, Error, ExecutorLimits, RoundPlan, Space};

/// About how many bytes of a graph's array are copied at once.
const PIECE_SIZE: usize = 1 << 20;

/// About how many lanes of a GPU run at once. Each needs room for the letters that one call of a handler can send.
const GPU_LANES: u32 = 1 << 17;

/// The state of a kernel's rounds, at its launch or between two rounds.
#[derive(Clone)]
pub(crate) struct RoundData {
    pub seed: u64,
    pub space: Space,
    pub lookahead: u64,
    pub max_delay: u32,
    pub resources: u32,
    pub settings: Vec<u8>,
    /// The latest round, with the time that the kernel has reached.
    pub last: RoundRecord,
    /// A bit for each slot whose actor is awake, or `None` if all are.
    pub awake: Option<Vec<u32>>,
    pub waiting: Waiting,
}

/// What is on its way to the actors: pushes, the results of contests, and letters.
#[derive(Clone, Default)]
pub(crate) struct Waiting {
    /// The time of the first letter or delayed push, if there is any.
    pub later: Option<u64>,
    pub pushes: Vec<Delayed>,
    /// For each actor in a contest: its index, what it has claimed (`Part::Wanted`), and who has won it
    /// (`Part::Claimants`).
    pub contests: Vec<[u32; 3]>,
    /// How often each slot's handlers have been called, if the actors have letters.
    pub calls: Vec<u64>,
    /// Each letter's time and sequence number, and its sender and receiver. Below, the letters' values, one after
    /// another.
    pub envelopes: Vec<([u64; 2], [u32; 2])>,
    pub letters: Vec<u8>,
}

/// The values that actors have pushed to others for one coming phase. It is one row of the ring `Part::Pushes`.
#[derive(Clone, Default)]
pub(crate) struct Delayed {
    /// How many phases pass before these pushes arrive.
    pub delay: u32,
    /// Whether any of these pushes was made with a delay over 1.
    pub is_pending: bool,
    pub woken: Vec<u32>,
    /// The actors that have been pushed a value, and below, those values as encoded words. All zeros mean no push.
    pub indices: Vec<u32>,
    pub codes: Vec<u64>,
}

/// Words with a bit set for each slot. The remaining bits stay clear, since the kernel may grow and use them for new
/// slots.
fn all_slots(slots: u32) -> impl Iterator<Item = u32> {
    (0..slots).step_by(32).map(move |first| u32::MAX >> (32 - (slots - first).min(32)))
}

impl RoundData {
    /// Plans the memory of a kernel with this many slots.
    pub fn plan(
        &self,
        actor: &ActorType,
        slots: u32,
        executor: ExecutorLimits,
    ) -> Result<Box<RoundPlan>, Error> {
        let name = actor.state.name;
        let invalid = |problem: &str| Error::Invalid(problem.into());
        let types = actor.rounds.ok_or_else(|| {
            invalid(&format!(
                "`{name}` is not declared to move in rounds: end its `actor!` with `; rounds`"
            ))
        })?;
        let &Self { seed, lookahead, max_delay, resources, .. } = self;
        if lookahead == 0 || lookahead != 1 && types.letters.is_none() {
            return Err(invalid(
                "a lookahead is at least one tick, and only actors with `Letters` have a longer one",
            ));
        } else if !(1..=RoundShape::MAX_DELAY).contains(&max_delay)
            || max_delay != 1 && types.letters.is_some()
        {
            return Err(invalid(
                "`max_delay` is from 1 to 65,536, and is not for actors with `Letters`",
            ));
        } else if resources > RoundShape::MAX_SLOTS || resources != 0 && !types.has_contests {
            return Err(invalid(
                "there are fewer than 2³⁰ resources, and only for actors with `CONTESTS`",
            ));
        }
        let letters = types.letters.map_or(0, |letters| {
            let at_once =
                if executor.lanes > 1 { slots.min(GPU_LANES) } else { 64 * executor.shares() };
            let in_hand = (u64::from(at_once) * u64::from(letters.most)).min(1 << 22)
                + 2 * u64::from(letters.most);
            let stored = 2 * self.waiting.envelopes.len().max(slots as usize) as u64;
            (stored + in_hand).min(RoundShape::MAX_LETTERS.into()) as u32
        });
        let (lanes, shares, rows) = (executor.lanes, executor.shares(), max_delay + 1);
        let shape = RoundShape {
            seed,
            lookahead,
            lanes,
            shares,
            rows,
            letters,
            resources,
            ..self.space.shape(&types, slots)?
        };
        let fits = |_: &_| self.waiting.envelopes.len() <= letters as usize;
        let (map, size) = (RoundMap::new(&types, shape).filter(fits))
            .ok_or_else(|| invalid("the kernel does not fit in the address space"))?;
        let is_graph = types.space.kind == SpaceKind::GRAPH;
        let space = if is_graph { Space::Graph(Edges::default()) } else { self.space.clone() };
        Ok(Box::new(RoundPlan { map, size, space, last: self.last }))
    }
}

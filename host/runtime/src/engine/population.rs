//! The actors that a kernel starts with.

use warpring_core::raw::{ActorType, Layout, RoundRecord, RoundShape};
use zerocopy::{FromZeros, IntoBytes};

use crate::kernel::{RoundData, Waiting};
use crate::model::{Expiry, KeyType, Kind, Options, Space, Spawning};

/// The actors that a kernel starts with, and with them its kind. States and keys lie one after another.
#[derive(Debug)]
pub enum Population {
    /// Actors by index.
    Indexed {
        /// How many there are.
        count: usize,
        /// One for each actor. With `None`, all have the initial state.
        states: Option<Vec<u8>>,
        /// Whether more can be spawned.
        spawning: Spawning,
    },
    /// Actors by key.
    Keyed {
        /// The type of the keys.
        key: &'static Layout,
        /// The first actors' keys.
        keys: Vec<u8>,
        /// One for each key.
        states: Vec<u8>,
        /// The positions among those keys, in ascending order, of the actors that are poisoned.
        poisoned: Vec<u32>,
        /// Whether idle actors stop.
        expiry: Option<Expiry>,
        /// Makes the kernel one partition of the partitioned kernel with this number. See
        /// [`AnyKernel::run_wave`](crate::untyped::AnyKernel::run_wave).
        partition_of: Option<u32>,
    },
    /// Actors by index that move in rounds.
    InRounds {
        /// How many there are.
        count: usize,
        /// One for each actor.
        states: Vec<u8>,
        /// What the rounds start from.
        setup: RoundSetup,
    },
}

/// What a kernel's rounds start from. Each part is described at its method of [`RoundOptions`](crate::RoundOptions).
#[derive(Debug)]
pub struct RoundSetup {
    /// Who the actors' neighbours are.
    pub space: Space,
    /// What the handlers share.
    pub settings: Vec<u8>,
    /// The seed of the handlers' random numbers.
    pub seed: u64,
    /// How many empty slots follow the first actors, or `None` for the default.
    pub room_for_births: Option<u32>,
    /// The least delay of a letter to another actor.
    pub lookahead: u64,
    /// The greatest delay, in ticks, of a value that one actor pushes to another.
    pub max_delay: u32,
    /// How many resources the actors can claim in contests, apart from claiming each other.
    pub resources: u32,
}

impl Population {
    /// Why this population does not suit this actor type and these options, or `None` if it does. A launch checks this
    /// too.
    pub fn problem(&self, actor: &ActorType, options: &Options) -> Option<&'static str> {
        self.kind(actor).problem(actor, options)
    }

    pub(super) fn kind(&self, actor: &ActorType) -> Kind {
        match *self {
            Self::Indexed { ref states, spawning, .. } => {
                Kind::Indexed { spawning, has_own_states: states.is_some() }
            }
            Self::Keyed { key, ref expiry, partition_of, .. } => {
                Kind::Keyed { key: KeyType::new(key), expiry: expiry.clone(), partition_of }
            }
            Self::InRounds { count, ref setup, .. } => {
                Kind::InRounds { room_for_births: setup.room(actor, count) }
            }
        }
    }
}

impl RoundSetup {
    /// The defaults, for this space and these settings.
    pub fn new(space: Space, settings: Vec<u8>) -> Self {
        Self {
            space,
            settings,
            seed: 0,
            room_for_births: None,
            lookahead: 1,
            max_delay: 1,
            resources: 0,
        }
    }

    /// How many empty slots follow `count` first actors. In a `Grid` or `Graph` space the default is none, since new
    /// actors mostly take the slots of dead ones.
    fn room(&self, actor: &ActorType, count: usize) -> u32 {
        let has_births = actor.rounds.is_some_and(|types| types.births != 0)
            && matches!(self.space, Space::None | Space::Nearby { .. });
        let most = (RoundShape::MAX_SLOTS as usize).saturating_sub(count);
        let usual = count.saturating_mul(3).max(1 << 16).min(most) as u32;
        self.room_for_births.unwrap_or(if has_births { usual } else { 0 })
    }

    /// The rounds of `count` actors that are all awake, before the first round.
    pub(super) fn into_data(self, actor: &ActorType, count: u32) -> RoundData {
        let Self { space, settings, seed, lookahead, max_delay, resources, .. } = self;
        let mut last = RoundRecord { alive: count, ..RoundRecord::new_zeroed() };
        actor.rounds.inspect(|types| (types.identity)(last.total.as_mut_bytes()));
        RoundData {
            seed,
            space,
            lookahead,
            max_delay,
            resources,
            settings,
            last,
            awake: None,
            waiting: Waiting::default(),
        }
    }
}

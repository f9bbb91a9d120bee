//! The three kinds of kernel, each with the options that it alone has.

use std::time::Duration;

use warpring_core::MAX_MESSAGE_SIZE;
use warpring_core::raw::{ActorType, Keys, Layout};

use super::{Options, Policy, Tier};

/// How a kernel's actors are named, and how new ones come to be.
#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Indexed {
        spawning: Spawning,
        /// Whether each actor that the kernel was launched with was given a state of its own.
        has_own_states: bool,
    },
    Keyed {
        key: KeyType,
        expiry: Option<Expiry>,
        /// The number of the partitioned kernel that this is one partition of.
        partition_of: Option<u32>,
    },
    InRounds {
        room_for_births: u32,
    },
}

/// Whether actors can be spawned in an indexed kernel. By default they cannot.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spawning {
    /// How many empty slots follow the actors that the kernel is launched with.
    pub room: Option<u32>,
    /// Whether the kernel adds slots when those run out.
    pub grows: bool,
}

/// A key's type, as far as a checkpoint knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyType {
    pub name: String,
    pub size: usize,
    pub fingerprint: u64,
}

impl KeyType {
    pub fn new(layout: &Layout) -> Self {
        Self { name: layout.name.into(), size: layout.size, fingerprint: layout.fingerprint }
    }
}

/// When a keyed actor expires, and the last message that it then gets.
#[derive(Clone, Debug)]
pub struct Expiry {
    /// How long the actor may go without a message.
    pub idle: Duration,
    /// The type of the last message, among those that the actor accepts.
    pub tag: u16,
    /// The bytes of the last message.
    pub message: Vec<u8>,
}

impl Kind {
    /// How many empty slots follow the actors that the kernel is launched with, if the options ask for any.
    pub fn empty_slots(&self) -> Option<u32> {
        match *self {
            Self::Indexed { spawning, .. } => spawning.room,
            Self::Keyed { .. } => None,
            Self::InRounds { room_for_births } => Some(room_for_births),
        }
    }

    pub fn spawns(&self) -> bool {
        matches!(self, Self::Indexed { spawning, .. } if spawning.room.is_some() || spawning.grows)
    }

    pub fn grows_by_spawning(&self) -> bool {
        matches!(self, Self::Indexed { spawning, .. } if spawning.grows)
    }

    /// Whether each actor that the kernel was launched with was given a state of its own, to which a restart returns.
    pub fn has_own_states(&self) -> bool {
        matches!(self, Self::Indexed { has_own_states: true, .. } | Self::InRounds { .. })
    }

    /// Whether a slot with this generation has an actor that did not start from the kernel's common initial
    /// state. An odd generation marks an empty slot, and 0 an actor from the launch.
    pub fn has_own_state(&self, generation: u32) -> bool {
        generation.is_multiple_of(2) && (generation != 0 || self.has_own_states())
    }

    pub fn key(&self) -> Option<&KeyType> {
        if let Self::Keyed { key, .. } = self { Some(key) } else { None }
    }

    pub fn expiry(&self) -> Option<&Expiry> {
        if let Self::Keyed { expiry, .. } = self { expiry.as_ref() } else { None }
    }

    pub fn partition_of(&self) -> Option<u32> {
        if let Self::Keyed { partition_of, .. } = *self { partition_of } else { None }
    }

    /// Why a kernel of this kind cannot have these actors and options, if it cannot.
    pub fn problem(&self, actor: &ActorType, options: &Options) -> Option<&'static str> {
        let supervision = &options.supervision;
        let restarts = [supervision.on_fault, supervision.on_panic].contains(&Policy::Restart);
        Some(match self {
            _ if self.has_own_states() && options.initial.is_some() => {
                "a kernel that is launched from states takes no `initial` one"
            }
            Self::InRounds { .. } if options.settings.is_some() => {
                "a kernel in rounds takes its settings with those of its rounds"
            }
            _ if options.settings.is_some() && actor.settings.is_none() => {
                "the actor has no settings: name their type in its `actor!`"
            }
            Self::InRounds { .. } if restarts || supervision.for_all => {
                "actors that move in rounds cannot restart, nor be supervised one for all"
            }
            Self::Keyed { key, .. } if !(1..=Keys::MAX_SIZE).contains(&key.size) => {
                "a key has from 1 to 128 bytes"
            }
            Self::Keyed { expiry, partition_of: Some(_), .. } => match options {
                _ if actor.state.size > MAX_MESSAGE_SIZE => "its state is over 8,192 bytes",
                _ if expiry.is_some() => "its actors expire",
                _ if supervision.for_all => "it is supervised one for all",
                Options { inactive, feeds, .. } if *inactive || !feeds.is_empty() => {
                    "it is inactive, or feeds another"
                }
                Options { tier: Tier::Checked, .. } => "its tier is Checked",
                _ => return None,
            },
            Self::Keyed { expiry: Some(expiry), .. } if expiry.idle < Duration::from_millis(1) => {
                "actors must be allowed to idle for at least a millisecond"
            }
            _ => return None,
        })
    }
}

//! What workers know of the memory budget.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::data;

/// The budget of the overflow pages, as atomic words in the executor's memory. Each is a count of pages.
///
/// It refuses no send. A worker whose step has needed pages beyond it waits afterwards: see `step::pressure`.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct PageBudget {
    /// How many are in use. Workers change this word, and the host the others.
    pub charged: u64,
    /// With this many pages in use, work that makes the queues longer waits.
    pub allowed: u64,
    /// With this many in use, work that only passes messages on waits too, and so does a handler with extra sends.
    pub most: u64,
    /// How many one handler's extra sends may take.
    pub for_one_handler: u64,
}

/// Why a worker needs a new slot. The worse a refusal would be, the further its kernel may grow for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// For a spawn or the host's `ask`, whose caller can be told that there is no room.
    Refusable,
    /// For a handler's message, which else has to wait.
    Sent,
    /// For the host's `tell`, which would else hold up the host's stops. The host soon takes no more of those.
    Told,
}

impl Need {
    pub const ALL: [Self; 3] = [Self::Refusable, Self::Sent, Self::Told];
}

//! What workers know of the memory budget.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::data;

/// How many overflow pages are in use, and their limits, as atomic words in the executor's memory.
///
/// No send is refused at these limits. Instead, a worker whose step has needed pages beyond them waits afterwards: see
/// `step::pressure`.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct PageBudget {
    /// How many pages are in use. Workers write this word, and the host writes the others.
    pub charged: u64,
    /// With this many pages in use, work that makes the queues longer waits.
    pub allowed: u64,
    /// With this many in use, work that only passes messages on waits too, and so does a handler with extra sends.
    pub most: u64,
    /// The most pages that one handler's `Handler::extra_sends` may take.
    pub for_one_handler: u64,
}

/// Why a worker needs a new slot. The worse a refusal would be, the further its kernel may grow for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// For a spawn or the host's `ask`, whose caller can be told that there is no room.
    Refusable,
    /// For a message from a handler, which otherwise has to wait.
    Sent,
    /// For the host's `tell`. If it waited, it would hold up the host's messages behind it, including those that stop
    /// actors. The host soon accepts no more such tells.
    Told,
}

impl Need {
    pub const ALL: [Self; 3] = [Self::Refusable, Self::Sent, Self::Told];
}

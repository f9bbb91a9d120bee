//! The settings of one kernel.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use warpring_core::Actor;
use warpring_core::raw::{ActorType, Echo, Plan};

use crate::Error;

/// How to launch a kernel of `A` actors.
pub struct LaunchOptions<A = Echo> {
    pub(crate) settings: Settings,
    actor: PhantomData<fn(A)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    mailbox: Option<u32>,
    workers: Option<u32>,
    pub initial: Option<Vec<u8>>,
    pub inactive: bool,
}

impl<A: Actor> LaunchOptions<A> {
    /// Sets how many messages each worker's mailbox holds. A worker also has room for that many
    /// uncollected replies, and for at least 64.
    ///
    /// The default is 4,096, or fewer for large messages, down to 32.
    #[must_use]
    pub fn mailbox(mut self, capacity: u32) -> Self {
        self.settings.mailbox = Some(capacity);
        self
    }

    /// Sets how many workers share the actors. There are never more workers than actors.
    ///
    /// The default is one for each thread on the CPU, and on the GPU one for each 32 actors, up to 64.
    #[must_use]
    pub fn workers(mut self, count: u32) -> Self {
        self.settings.workers = Some(count);
        self
    }

    /// Sets the state that every actor starts with, in place of zeros.
    #[must_use]
    pub fn initial(mut self, state: A) -> Self {
        self.settings.initial = Some(state.as_bytes().to_vec());
        self
    }

    /// Leaves the kernel [`Created`](crate::KernelState::Created): it queues messages, but handles
    /// none until it is [activated](crate::Kernel::activate).
    #[must_use]
    pub fn inactive(mut self) -> Self {
        self.settings.inactive = true;
        self
    }
}

impl Settings {
    pub fn plan(&self, actor: &ActorType, count: u32, default_workers: u32) -> Result<Plan, Error> {
        let capacity = self.mailbox.unwrap_or_else(|| default_capacity(actor));
        let workers = self.workers.unwrap_or(default_workers).min(count);
        Plan::new(actor, count, workers, capacity, capacity.max(64)).ok_or_else(|| {
            Error::Invalid(if count == 0 {
                "a kernel needs at least one actor".into()
            } else if workers == 0 {
                "a kernel needs at least one worker".into()
            } else if !(1..=Plan::MAX_CAPACITY).contains(&capacity) {
                format!("a mailbox holds from 1 to {} messages", Plan::MAX_CAPACITY)
            } else if actor.state_align > Plan::ALIGN {
                format!("an actor may be aligned to at most {} bytes", Plan::ALIGN)
            } else {
                "the kernel does not fit in the address space".into()
            })
        })
    }
}

/// About a megabyte for each worker. An envelope's slot is larger, but only its length is touched.
fn default_capacity(actor: &ActorType) -> u32 {
    if actor.id == TypeId::of::<Echo>() {
        return 1024;
    }
    ((1 << 20) / Plan::slot_size(actor).max(Plan::cell_size(actor))).clamp(32, 4096) as u32
}

impl<A> Default for LaunchOptions<A> {
    fn default() -> Self {
        Self { settings: Settings::default(), actor: PhantomData }
    }
}

impl<A> Clone for LaunchOptions<A> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), actor: PhantomData }
    }
}

impl<A> fmt::Debug for LaunchOptions<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LaunchOptions").field(&self.settings).finish()
    }
}

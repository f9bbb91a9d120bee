//! The settings of one kernel.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use warpring_core::Actor;
use warpring_core::raw::{ActorType, Echo, Plan, Shape};

use crate::backend::Executor;
use crate::post::Post;
use crate::{Error, Kernel, Program, Supervision, Tier};

/// The slots of a mailbox that only timers and topics may use.
const HEADROOM: u32 = 32;

/// How to launch a kernel of `A` actors.
pub struct LaunchOptions<A = Echo> {
    pub(crate) settings: Settings,
    actor: PhantomData<fn(A)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub mailbox: Option<u32>,
    pub workers: Option<u32>,
    pub spare: Option<u32>,
    pub supervision: Supervision,
    pub tier: Tier,
    /// The kernels' numbers.
    pub feeds: Vec<u32>,
    /// Their runtimes.
    pub fed_runtimes: Vec<Weak<Post>>,
    pub initial: Option<Vec<u8>>,
    pub inactive: bool,
}

impl<A: Actor> LaunchOptions<A> {
    /// Sets how many messages each worker's mailbox holds: that many from the host, and that many
    /// from handlers. A worker also has room for that many uncollected replies, and for at least 64.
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

    /// Lets the host and handlers spawn actors, and adds `count` empty slots for them. They also
    /// take the slots of actors that have stopped.
    #[must_use]
    pub fn room_to_spawn(mut self, count: u32) -> Self {
        self.settings.spare = Some(count);
        self
    }

    /// Sets what happens to an actor whose handler fails.
    #[must_use]
    pub fn supervision(mut self, supervision: Supervision) -> Self {
        self.settings.supervision = supervision;
        self
    }

    /// Sets how closely the kernel is watched. The default is [`Tier::Production`].
    #[must_use]
    pub fn tier(mut self, tier: Tier) -> Self {
        self.settings.tier = tier;
        self
    }

    /// Declares a pipeline: this kernel's sends to `next` are never refused for want of room. They
    /// wait, and hold up their worker. `next` lives for as long as this kernel does.
    ///
    /// Only a kernel that is already running can be fed, so the edges have no cycle, and the waiting
    /// always ends. A kernel can feed up to 16 others.
    #[must_use]
    pub fn feeds<B: Actor>(mut self, next: &Kernel<B>) -> Self {
        if !self.settings.feeds.contains(&next.core().id) {
            self.settings.feeds.push(next.core().id);
        }
        self.settings.fed_runtimes.push(Arc::downgrade(&next.core().post));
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
    /// The shape of a kernel of `count` actors.
    pub fn shape(
        &self,
        actor: &ActorType,
        count: u32,
        program: &Program,
        executor: &Executor,
    ) -> Result<Shape, Error> {
        let invalid = |text: &str| Error::Invalid(text.into());
        let slots = (count.checked_add(self.spare.unwrap_or(0)))
            .ok_or_else(|| invalid("a kernel has room for at most 4,294,967,295 actors"))?;
        let workers = self.workers.unwrap_or(executor.default_workers(slots)).min(slots);
        let capacity = self.mailbox.unwrap_or_else(|| default_capacity(actor));
        if slots == 0 {
            return Err(invalid("a kernel needs at least one actor"));
        } else if !(1..=Plan::MAX_WORKERS).contains(&workers) {
            return Err(invalid("a kernel needs at least one worker, and has at most 65,536"));
        } else if !(1..=Plan::MAX_CAPACITY).contains(&capacity) {
            return Err(invalid("a mailbox holds from 1 to 1,073,741,824 messages"));
        } else if actor.state_align > Plan::ALIGN {
            return Err(invalid("an actor may be aligned to at most 128 bytes"));
        } else if self.tier == Tier::Checked && actor.state_size > 1 << 16 {
            return Err(invalid(
                "the Checked tier copies each state, which may have at most 64 KiB",
            ));
        }
        let mut feeds = [0; Plan::MAX_FEEDS];
        (feeds.get_mut(..self.feeds.len()))
            .ok_or_else(|| invalid("a kernel feeds at most 16 others"))?
            .copy_from_slice(&self.feeds);
        let ((lanes, batches), is_echo) = (executor.team(), actor.id == TypeId::of::<Echo>());
        Ok(Shape {
            slots,
            workers,
            capacity,
            // No handler, timer or topic can send an envelope.
            headroom: if is_echo { 1 } else { HEADROOM },
            inbox: if is_echo { 1 } else { capacity },
            cells: capacity.max(64),
            level: self.tier.level(),
            spawns: self.spare.is_some(),
            rules: self.supervision.rules()?,
            feeds,
            payload: program.largest_payload(),
            lanes,
            batches,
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

//! The options of one kernel, typed by its kind.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use warpring_core::{Accepts, Actor, Buffer, Data, HasSettings};

use super::Kernel;
use super::kind::{Indexed, Keyed, MessageDriven};
use crate::model::{Expiry, Options, Spawning, Supervision, Tier};
use crate::util::encode;

/// How to launch a kernel of `A` actors, of the [kind](crate::kind) `K`. The call that takes the options gives the
/// kind, so it seldom needs to be written.
pub struct LaunchOptions<A, K = Indexed> {
    pub(super) common: Options,
    /// Only an indexed kernel's options can change this.
    pub(super) spawning: Spawning,
    /// Only a keyed kernel's options can set this.
    pub(super) expiry: Option<Expiry>,
    types: PhantomData<fn(A, K)>,
}

impl<A: Actor, K> LaunchOptions<A, K> {
    /// Bounds each worker's mailbox: it holds this many messages from the host, and this many from
    /// handlers. A handler's send beyond that is refused, which suits a service that sheds load. A
    /// worker also has room for this many uncollected replies, and for at least 64.
    ///
    /// By default handlers' sends [overflow](Self::overflow) and are not refused, and the host's sends wait once a
    /// mailbox holds 4,096 messages. For large messages that limit is lower, down to 32.
    #[must_use]
    pub fn mailbox(mut self, capacity: u32) -> Self {
        self.common.mailbox = Some(capacity);
        self
    }

    /// Lets handlers' messages that do not fit a [`mailbox`](Self::mailbox) wait in the runtime's
    /// [memory budget](crate::RuntimeBuilder::memory_budget), as they do when no size is set.
    #[must_use]
    pub fn overflow(mut self) -> Self {
        self.common.overflows = true;
        self
    }

    /// Sets what happens to an actor whose handler fails.
    #[must_use]
    pub fn supervision(mut self, supervision: Supervision) -> Self {
        self.common.supervision = supervision;
        self
    }

    /// Sets how closely the kernel is watched. The default is [`Tier::Production`].
    #[must_use]
    pub fn tier(mut self, tier: Tier) -> Self {
        self.common.tier = tier;
        self
    }

    /// Declares a pipeline: this kernel's sends to `next` are never refused. They wait until the inbox of `next` has
    /// room, and hold up the sending worker meanwhile. `next` lives for as long as this kernel does.
    ///
    /// Only a kernel that is already running can be fed, so the edges have no cycle, and cannot
    /// deadlock. A kernel can feed up to 16 others.
    #[must_use]
    pub fn feeds<B: Actor, L>(mut self, next: &Kernel<B, L>) -> Self {
        let next = next.untyped();
        if !self.common.feeds.contains(&next.number()) {
            self.common.feeds.push(next.number());
        }
        self.common.fed_runtimes.push(next.pin.engine.services.id);
        self
    }

    /// Copies `elements` into a [shared buffer](Kernel::shared_buffer) that the kernel has from its launch. The handle
    /// can go into its settings or its first states, and is valid in each kernel that is launched with these options.
    pub fn shared_buffer<T: Data>(&mut self, elements: &[T]) -> Buffer<T> {
        Buffer::from_raw(self.common.add_valid_buffer(T::LAYOUT, &encode(elements)))
    }

    /// Leaves the kernel [`Created`](crate::KernelState::Created): it queues messages, but handles
    /// none until it is [activated](crate::Kernel::activate).
    #[must_use]
    pub fn inactive(mut self) -> Self {
        self.common.inactive = true;
        self
    }
}

impl<A: Actor, K: MessageDriven> LaunchOptions<A, K> {
    /// Sets how many workers share the actors. A kernel that cannot grow has no more workers than actors.
    ///
    /// The default is one for each thread on the CPU, and on the GPU one for each 32 actors, up to
    /// as many as its [share](crate::RuntimeBuilder::device_share) of the GPU holds.
    #[must_use]
    pub fn workers(mut self, count: u32) -> Self {
        self.common.workers = Some(count);
        self
    }

    /// Sets the state that every actor starts with, in place of zeros.
    #[must_use]
    pub fn initial(mut self, state: A) -> Self {
        self.common.initial = Some(encode(&[state]).into_owned());
        self
    }
}

impl<A: HasSettings, K: MessageDriven> LaunchOptions<A, K> {
    /// Sets the kernel's first [settings](Kernel::set_settings), in place of zeros.
    #[must_use]
    pub fn settings(mut self, settings: A::Settings) -> Self {
        self.common.settings = Some(encode(&[settings]).into_owned());
        self
    }
}

impl<A: Actor> LaunchOptions<A, Indexed> {
    /// Lets the host and handlers spawn actors, and adds `count` empty slots for them. Spawned actors also take the
    /// slots of those that have stopped.
    #[must_use]
    pub fn room_to_spawn(mut self, count: u32) -> Self {
        self.spawning.room = Some(count);
        self
    }

    /// Lets the host and handlers spawn actors, and the kernel grow with them, within the runtime's
    /// [memory budget](crate::RuntimeBuilder::memory_budget). It may then be launched with none.
    #[must_use]
    pub fn grow(mut self) -> Self {
        self.spawning.grows = true;
        self
    }
}

impl<A: Actor, K> LaunchOptions<A, Keyed<K>> {
    /// Makes the actors expire. One that has had no message by
    /// key for `idle`, or up to about a quarter longer, gets `last` and then stops, which frees its key.
    ///
    /// If that handler faults and the actor goes on, it gets `last` again a little later.
    #[must_use]
    pub fn expire_after<M: Data>(mut self, idle: Duration, last: M) -> Self
    where
        A: Accepts<M>,
    {
        self.expiry = Some(Expiry { idle, tag: A::TAG.into(), message: encode(&[last]).into() });
        self
    }

    /// The same options for the [untyped](crate::untyped) calls.
    pub fn into_untyped(self) -> (Options, Option<Expiry>) {
        (self.common, self.expiry)
    }
}

impl<A, K> Default for LaunchOptions<A, K> {
    fn default() -> Self {
        let (common, spawning) = Default::default();
        Self { common, spawning, expiry: None, types: PhantomData }
    }
}

impl<A, K> Clone for LaunchOptions<A, K> {
    fn clone(&self) -> Self {
        Self { common: self.common.clone(), expiry: self.expiry.clone(), ..*self }
    }
}

impl<A, K> fmt::Debug for LaunchOptions<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { common, spawning, expiry, .. } = self;
        f.debug_tuple("LaunchOptions").field(common).field(spawning).field(expiry).finish()
    }
}

//! A handle to a kernel: the calls that every kind has, and those by index.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use warpring_core::raw::{RawAddr, canonical_bytes};
use warpring_core::{Actor, Addr};

use super::ActorRef;
use super::kind::{HasIndices, Indexed};
use crate::model::{Error, Feed, KernelState, Observation, Stats, Verification};
use crate::untyped::AnyKernel;
use crate::untyped::naming::{ByAddress, Naming};

/// A handle to a kernel: a named group of `A` actors, of the [kind](crate::kind) `K`.
///
/// When a kernel's last handle is dropped, [`ActorRef`]s included, it handles its queued messages
/// and then ends, unless it was [detached](Self::detach) or a running kernel
/// [feeds](crate::LaunchOptions::feeds) it.
pub struct Kernel<A, K = Indexed> {
    pub(super) untyped: AnyKernel,
    types: PhantomData<fn(A, K)>,
}

impl<A: Actor, K> Kernel<A, K> {
    /// The kernel's actors are `A`s, and its kind is `K`.
    pub(super) fn new(untyped: AnyKernel) -> Self {
        Self { untyped, types: PhantomData }
    }

    /// The same kernel without its types.
    pub fn untyped(&self) -> &AnyKernel {
        &self.untyped
    }

    /// The name that the kernel was launched under.
    pub fn name(&self) -> &str {
        self.untyped.name()
    }

    /// A handle to the actor at an address, which may be a spawned one.
    ///
    /// # Errors
    ///
    /// If the address is not in this kernel. A stale one is no error, but gets dead letters.
    pub fn actor_at(&self, address: Addr<A>) -> Result<ActorRef<A>, Error> {
        let recipient = ByAddress::find(self.untyped.ports(), address);
        Ok(ActorRef::new(&self.untyped, recipient.or(Err(Error::NoSuchActor))?))
    }

    /// The events that the actors [emit](warpring_core::Context::emit), from the oldest unread one
    /// on. None is dropped. A reader that is behind slows the kernel down, and until one begins, the
    /// events wait in the [memory budget](crate::RuntimeBuilder::memory_budget).
    ///
    /// Several feeds share the events out. A feed does not keep the kernel alive, and ends when the
    /// kernel has.
    pub fn events(&self) -> Feed<A::Event> {
        self.untyped.live().services.events.feed()
    }

    /// A handle whose asks, and those of its actors, end after `timeout`. The default is 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self::new(self.untyped.with_timeout(timeout))
    }

    /// Where the kernel is in its life.
    pub fn state(&self) -> KernelState {
        self.untyped.state()
    }

    /// What became of the kernel's messages so far.
    pub fn stats(&self) -> Stats {
        self.untyped.stats()
    }

    /// The kernel's queues and latencies, if its [tier](crate::Tier) is above Production.
    pub fn observation(&self) -> Option<Observation> {
        self.untyped.ports().observation()
    }

    /// What checking has found, if the kernel's [tier](crate::Tier) is Checked. A message counts once
    /// its worker's step is over, which [`Runtime::quiescence`](crate::Runtime::quiescence) waits for.
    pub fn verification(&self) -> Option<Verification> {
        self.untyped.verification()
    }

    /// Starts or resumes handling messages.
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn activate(&self) -> Result<(), Error> {
        self.untyped.activate().await
    }

    /// Pauses the kernel, ahead of its queued messages, which it keeps. Once this returns, no
    /// handler runs until [`activate`](Self::activate).
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn deactivate(&self) -> Result<(), Error> {
        self.untyped.deactivate().await
    }

    /// Ends the kernel, paused or not, once it has handled its queued messages. It refuses the host's
    /// new ones at once, and takes those of handlers until it has fallen quiet, or for the runtime's
    /// [grace](crate::RuntimeBuilder::drain_grace).
    ///
    /// # Errors
    ///
    /// If a running kernel [feeds](crate::LaunchOptions::feeds) it, it has stalled, or the device
    /// was lost.
    pub async fn drain(&self) -> Result<(), Error> {
        self.untyped.drain().await
    }

    /// Ends the kernel, ahead of its queued messages, which become dead letters.
    ///
    /// # Errors
    ///
    /// If the kernel has stalled, or the device was lost.
    pub async fn terminate(&self) -> Result<(), Error> {
        self.untyped.terminate().await
    }

    /// Keeps the kernel until it is terminated or the runtime shuts down, with or without handles.
    pub fn detach(&self) {
        self.untyped.detach();
    }
}

impl<A: Actor, K: HasIndices> Kernel<A, K> {
    /// How many actors the kernel was launched with.
    pub fn actors(&self) -> u32 {
        self.untyped.actors()
    }

    /// A handle to the actor that the kernel was launched with at `index`.
    ///
    /// # Errors
    ///
    /// If the kernel has fewer actors.
    #[inline]
    pub fn actor(&self, index: u32) -> Result<ActorRef<A>, Error> {
        if index >= self.actors() {
            return Err(Error::NoSuchActor);
        }
        Ok(ActorRef::at(&self.untyped, self.address(index).raw()))
    }

    /// The address of the actor that the kernel was launched with at `index`. If there is none,
    /// messages to it are dead letters, but it still names the kernel to spawn in.
    #[inline]
    pub fn address(&self, index: u32) -> Addr<A> {
        Addr::from_raw(RawAddr::new(self.untyped.number(), index, 0))
    }
}

impl<A: Actor> Kernel<A, Indexed> {
    /// Starts an actor with this state in an empty slot, ahead of the queued messages. This works
    /// on a paused kernel too. If the future is dropped, the actor may be started all the same.
    ///
    /// # Errors
    ///
    /// If the kernel has no [room to spawn](crate::LaunchOptions::room_to_spawn), is ending or has
    /// stalled, or the device was lost.
    pub async fn spawn(&self, mut state: A) -> Result<ActorRef<A>, Error> {
        let address = self.untyped.live().spawn(canonical_bytes(&mut state)).await?;
        Ok(ActorRef::at(&self.untyped, address))
    }
}

impl<A, K> Clone for Kernel<A, K> {
    fn clone(&self) -> Self {
        Self { untyped: self.untyped.clone(), types: PhantomData }
    }
}

impl<A, K> fmt::Debug for Kernel<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.untyped.fmt(f)
    }
}

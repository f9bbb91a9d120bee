//! The typed handles that applications hold.

mod actor;
mod bulk;
mod echo;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use warpring_core::Actor;
use warpring_core::raw::Mode;

pub use self::actor::ActorRef;
use crate::engine::{Engine, KernelCore};
use crate::{Error, KernelState, Stats};

/// A handle to a kernel: a named group of `A` actors.
///
/// When a kernel's last handle is dropped, [`ActorRef`]s included, it handles its queued messages
/// and then ends, unless it was [detached](Self::detach).
pub struct Kernel<A> {
    owner: Arc<Owner>,
    timeout: Duration,
    actor: PhantomData<fn(A)>,
}

/// What all handles of a kernel share.
struct Owner {
    engine: Arc<Engine>,
    core: Arc<KernelCore>,
    detached: AtomicBool,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !*self.detached.get_mut() {
            self.engine.end(&self.core, Mode::Run);
        }
    }
}

impl<A: Actor> Kernel<A> {
    pub(crate) fn new(engine: Arc<Engine>, core: Arc<KernelCore>) -> Self {
        let detached = AtomicBool::new(false);
        Self {
            owner: Arc::new(Owner { engine, core, detached }),
            timeout: Duration::from_secs(30),
            actor: PhantomData,
        }
    }

    #[inline]
    fn core(&self) -> &KernelCore {
        &self.owner.core
    }

    /// The name that the kernel was launched under.
    pub fn name(&self) -> &str {
        &self.core().name
    }

    /// How many actors the kernel has.
    pub fn actors(&self) -> u32 {
        self.core().plan.actors
    }

    /// The actor's worker, and its position in that worker's shard.
    #[inline]
    fn locate(&self, index: u32) -> Option<(u32, u32)> {
        (index < self.actors()).then(|| self.core().plan.locate(index))
    }

    /// A handle to the actor at `index`.
    ///
    /// # Errors
    ///
    /// If the kernel has fewer actors.
    #[inline]
    pub fn actor(&self, index: u32) -> Result<ActorRef<A>, Error> {
        let place = self.locate(index).ok_or(Error::NoSuchActor)?;
        Ok(ActorRef::new(self.clone(), index, place))
    }

    /// A handle whose asks, and those of its actors, end after `timeout`. The default is 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Where the kernel is in its life.
    pub fn state(&self) -> KernelState {
        self.core().state()
    }

    /// What became of the kernel's messages so far.
    pub fn stats(&self) -> Stats {
        self.core().stats()
    }

    /// Starts or resumes handling messages.
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn activate(&self) -> Result<(), Error> {
        self.owner.engine.switch(self.core(), Mode::Run).await
    }

    /// Pauses the kernel, ahead of its queued messages, which it keeps. Once this returns, no
    /// handler runs until [`activate`](Self::activate).
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn deactivate(&self) -> Result<(), Error> {
        self.owner.engine.switch(self.core(), Mode::Hold).await
    }

    /// Ends the kernel, ahead of its queued messages, which become dead letters.
    ///
    /// # Errors
    ///
    /// If the kernel has stalled, or the device was lost.
    pub async fn terminate(&self) -> Result<(), Error> {
        self.owner.engine.end(&self.owner.core, Mode::Discard);
        self.owner.engine.ended(self.core()).await
    }

    /// Keeps the kernel until it is terminated or the runtime shuts down, with or without handles.
    pub fn detach(&self) {
        self.owner.detached.store(true, Relaxed);
    }
}

impl<A> Clone for Kernel<A> {
    fn clone(&self) -> Self {
        Self { owner: Arc::clone(&self.owner), timeout: self.timeout, actor: PhantomData }
    }
}

impl<A: Actor> fmt::Debug for Kernel<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Kernel"))
            .field("name", &self.name())
            .field("actors", &self.actors())
            .field("state", &self.state())
            .finish()
    }
}

//! A handle to a kernel of any type: what it is, and its life.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{ActorType, Layout, Mode};

use crate::engine::KeepAlive;
use crate::kernel::LiveKernel;
use crate::model::{Error, Feed, KernelState, Stats, Verification, telemetry};
use crate::port::Ports;

/// A handle to a kernel of any actor type and any kind. It keeps the kernel alive, as a [`Kernel`](crate::Kernel) does,
/// and each method does what the one of the same name does there.
#[derive(Clone)]
pub struct AnyKernel {
    pub(crate) pin: Arc<KeepAlive>,
    pub(crate) timeout: Duration,
    /// The type of its keys, if it is keyed.
    pub(super) key: Option<&'static Layout>,
}

impl AnyKernel {
    pub(super) fn new(pin: KeepAlive, key: Option<&'static Layout>) -> Self {
        Self { pin: Arc::new(pin), timeout: Duration::from_secs(30), key }
    }

    #[inline]
    pub(crate) fn live(&self) -> &LiveKernel {
        &self.pin.kernel
    }

    #[inline]
    pub(crate) fn ports(&self) -> &Ports {
        &self.pin.kernel.ports
    }

    /// The name that the kernel was launched under.
    pub fn name(&self) -> &str {
        &self.ports().spec.name
    }

    /// The kernel's number, which its actors' addresses hold.
    pub fn number(&self) -> u32 {
        self.ports().id
    }

    /// The type of its actors.
    pub fn actor_type(&self) -> &ActorType {
        &self.ports().spec.actor
    }

    /// The type of its keys, if it is keyed.
    pub fn key_type(&self) -> Option<&'static Layout> {
        self.key
    }

    /// How many actors it was launched with by index. A keyed kernel has none.
    #[inline]
    pub fn actors(&self) -> u32 {
        self.ports().spec.actors
    }

    /// Whether it was launched to move in rounds.
    pub fn is_in_rounds(&self) -> bool {
        self.live().services.runs.is_some()
    }

    /// How many workers share its actors.
    pub fn workers(&self) -> u32 {
        self.ports().workers()
    }

    /// A handle whose asks end after `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Where the kernel is in its life.
    pub fn state(&self) -> KernelState {
        self.live().life.state()
    }

    /// What became of its messages so far.
    pub fn stats(&self) -> Stats {
        self.ports().stats()
    }

    /// What checking has found, if its [tier](crate::Tier) is Checked.
    pub fn verification(&self) -> Option<Verification> {
        self.live().verification()
    }

    /// The bytes of each event that its actors emit.
    pub fn events(&self) -> Feed<Vec<u8>> {
        self.live().services.events.feed_with(|queue, size| queue.drain(..size).collect())
    }

    /// Starts or resumes handling messages.
    ///
    /// # Errors
    ///
    /// If the kernel is ending or has stalled, or the device was lost.
    pub async fn activate(&self) -> Result<(), Error> {
        self.switch(Mode::Run).await
    }

    /// Pauses the kernel, ahead of its queued messages.
    ///
    /// # Errors
    ///
    /// As for [`activate`](Self::activate).
    pub async fn deactivate(&self) -> Result<(), Error> {
        self.switch(Mode::Hold).await
    }

    async fn switch(&self, mode: Mode) -> Result<(), Error> {
        let life = &self.live().life;
        let command = life.switch(mode)?;
        life.unless_stalled(|| life.has_obeyed(command)).await?;
        telemetry::switched(&self.ports().spec, life.state());
        Ok(())
    }

    /// Ends the kernel once it has handled its queued messages.
    ///
    /// # Errors
    ///
    /// If a running kernel feeds it, it has stalled, or the device was lost.
    pub async fn drain(&self) -> Result<(), Error> {
        self.pin.engine.drain(&self.pin.kernel)?;
        self.live().life.ended().await
    }

    /// Ends the kernel ahead of its queued messages, which become dead letters. The ending begins at this call, and
    /// the future only waits for it.
    ///
    /// # Errors
    ///
    /// If the kernel has stalled, or the device was lost.
    pub fn terminate(&self) -> impl Future<Output = Result<(), Error>> {
        let begun = self.pin.engine.terminate(&self.pin.kernel);
        async {
            begun?;
            self.live().life.ended().await
        }
    }

    /// Keeps the kernel until it is terminated or the runtime shuts down, with or without handles.
    pub fn detach(&self) {
        if let Ok(mut registry) = self.pin.engine.registry() {
            registry.detach(self.number());
        }
    }
}

impl fmt::Debug for AnyKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Kernel");
        fields.field("name", &self.name());
        match self.key {
            Some(key) => fields.field("key", &key.name),
            None => fields.field("actors", &self.actors()),
        };
        fields.field("state", &self.state()).finish()
    }
}

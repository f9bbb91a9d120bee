//! The names of the `ringkernel` 0.4 crates, so that code which uses this much of them moves over
//! by changing its imports. Sizes match that project; byte offsets do not.
//!
//! ```
//! use warpring::compat::*;
//!
//! warpring::block_on(async {
//!     let runtime = CpuRuntime::new().await?;
//!     let echo = runtime.launch("probe", LaunchOptions::default()).await?;
//!     let header = MessageHeader::new(7, 0, 1, 4, HlcTimestamp::now(1));
//!     echo.send_envelope(MessageEnvelope { header, payload: b"ping".to_vec() }).await?;
//!     assert_eq!(echo.receive().await?.payload, b"ping");
//!     runtime.shutdown().await
//! })?;
//! # Ok::<(), warpring::Error>(())
//! ```

mod echo;
mod envelope;
mod queue;

pub use warpring_core::raw::Echo;
use warpring_core::raw::EchoOnly;
pub use warpring_core::{
    ClockError, ControlBlock, HlcClock, HlcState, HlcTimestamp, MessageHeader,
};

pub use self::echo::KernelHandle;
pub use self::envelope::{EnvelopeError, MessageEnvelope};
pub use self::queue::{MessageQueue, QueueEmpty, SpscQueue};
pub use crate::KernelState;
use crate::{Backend, Error, Program, Runtime};

/// How to launch a kernel of the echo actor.
pub type LaunchOptions = crate::LaunchOptions<Echo>;

/// A runtime that can launch the echo actor.
pub trait RingKernelRuntime: Send + Sync {
    /// Launches a kernel of one echo actor, which every program has. It fails as [`Runtime::launch_actors`] does.
    fn launch(
        &self,
        name: &str,
        options: LaunchOptions,
    ) -> impl Future<Output = Result<KernelHandle, Error>> + Send;

    /// See [`Runtime::shutdown`].
    fn shutdown(&self) -> impl Future<Output = Result<(), Error>> + Send;
}

impl RingKernelRuntime for Runtime {
    async fn launch(&self, name: &str, options: LaunchOptions) -> Result<KernelHandle, Error> {
        self.launch_actors(name, 1, options).await.map(KernelHandle::from)
    }

    async fn shutdown(&self) -> Result<(), Error> {
        self.shutdown().await
    }
}

/// A [`Runtime`] on the CPU, with no actor but the echo.
#[derive(Debug)]
pub struct CpuRuntime(Runtime);

impl CpuRuntime {
    /// Starts the runtime.
    ///
    /// # Errors
    ///
    /// As for [`RuntimeBuilder::build`](crate::RuntimeBuilder::build).
    pub async fn new() -> Result<Self, Error> {
        let builder = Runtime::builder(Program::cpu_only::<EchoOnly>());
        builder.backend(Backend::Cpu).build().map(Self)
    }
}

impl RingKernelRuntime for CpuRuntime {
    async fn launch(&self, name: &str, options: LaunchOptions) -> Result<KernelHandle, Error> {
        self.0.launch(name, options).await
    }

    async fn shutdown(&self) -> Result<(), Error> {
        self.0.shutdown().await
    }
}

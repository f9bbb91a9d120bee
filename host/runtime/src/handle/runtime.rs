//! The runtime, and the calls that concern all its kernels.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::canonical_bytes;
use warpring_core::{Data, Timer, Topic};

use crate::backend::Program;
use crate::checkpoint::{self, Checkpoint};
use crate::engine::Engine;
use crate::model::feed::Queue;
use crate::model::{
    Backend, DeadLetter, Error, FaultEvent, Feed, LogLine, MemoryUse, Missed, SendError, Trace,
};
use crate::services::{Services, key};
use crate::untyped::{Layout, checked, topic_key};
use crate::util::{cooperate, decode};

/// Runs the kernels of one [`Program`] on one back end.
///
/// Dropping it begins a [`shutdown`](Self::shutdown), without waiting for the end.
///
/// A child of `fork` cannot use its parent's runtimes: their calls fail there, and their new feeds are
/// empty. It can build its own on the CPU.
pub struct Runtime {
    pub(super) engine: Arc<Engine>,
}

impl Runtime {
    /// The program whose actors it runs.
    pub fn program(&self) -> Program {
        self.engine.program
    }

    /// How many workers can run at once: the CPU back end's threads, or the warps of its share of the GPU.
    pub fn parallelism(&self) -> u32 {
        self.engine.executor.capacity().executors
    }

    /// The back end in use: never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.engine.executor.backend()
    }

    /// The name of the GPU, or how many threads the CPU back end may use.
    pub fn device_name(&self) -> &str {
        self.engine.executor.name()
    }

    /// The CUDA ordinal of the GPU in use, if there is one.
    pub fn gpu(&self) -> Option<u32> {
        self.engine.executor.gpu()
    }

    /// Why [`Backend::Auto`] took the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.engine.fallback_reason.as_deref()
    }

    /// Waits for a moment at which no message is queued, being handled or on its way. Timers that are not yet due do
    /// not count, nor do rounds. The queued messages of a paused kernel do count.
    ///
    /// # Errors
    ///
    /// If there is no such moment within `timeout`, messages wait for memory that nothing is freeing, or the device was
    /// lost.
    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        self.engine.quiescence(timeout).await
    }

    /// Like [`quiescence`](Self::quiescence), for a program in which every message must be handled.
    ///
    /// # Errors
    ///
    /// [`Error::DeadLetters`] if any message has become a dead letter since the last call, or since
    /// the runtime was built. And as for `quiescence`.
    pub async fn quiescence_without_loss(&self, timeout: Duration) -> Result<(), Error> {
        self.engine.quiescence(timeout).await?;
        self.engine.check_for_loss()
    }

    /// How much of its memory budget it uses now.
    pub fn memory(&self) -> MemoryUse {
        self.engine.memory()
    }

    /// Changes the [memory budget](crate::RuntimeBuilder::memory_budget). What waits for memory then goes on.
    ///
    /// A kernel's layout is fixed by the budget at its launch, which limits its growth. If that budget was large, the
    /// kernel can grow to about twice it. If it was small, the kernel can grow to 8 GiB or a hundred times it.
    ///
    /// # Errors
    ///
    /// In a child of `fork`.
    pub fn set_memory_budget(&self, bytes: u64) -> Result<(), Error> {
        self.engine.set_memory_budget(bytes)
    }

    /// Sends a message to every subscriber of `topic`. It waits while 64 earlier publications from
    /// the host have not found room in all their subscribers' mailboxes.
    ///
    /// # Errors
    ///
    /// Hands the message back if the runtime has stopped, or if it must wait while a kernel with undelivered messages
    /// is stuck for lack of memory.
    pub async fn publish<M: Data>(
        &self,
        topic: Topic<M>,
        mut message: M,
    ) -> Result<(), SendError<M>> {
        let published = self.publish_valid(key(topic), canonical_bytes(&mut message)).await;
        published.map_err(|refusal| refusal.of(message))
    }

    /// Like [`publish`](Self::publish), for a message whose type is known only at run time.
    ///
    /// # Errors
    ///
    /// If the bytes are not a value of the type, the type is too large, or the runtime has stopped.
    pub async fn publish_untyped(
        &self,
        topic: &str,
        layout: &Layout,
        message: &[u8],
    ) -> Result<(), Error> {
        Ok(self.publish_valid(topic_key(topic, layout)?, &checked(layout, message, 1)?).await?)
    }

    async fn publish_valid(&self, topic: (u64, u64), message: &[u8]) -> Result<(), SendError<()>> {
        cooperate(4).await;
        self.engine.check().or(Err(SendError::Stopped(())))?;
        self.engine.services.publish(topic, message).await
    }

    /// A feed of the queue that `join` returns. In a child of `fork` the feed is closed from the start.
    fn feed<R: Send + 'static, T: 'static>(
        &self,
        join: impl FnOnce(&Arc<Services>) -> Arc<Queue<R>>,
        convert: fn(Result<R, Missed>) -> T,
    ) -> Feed<T> {
        let queue =
            self.engine.check().map_or_else(|_| Queue::closed(), |()| join(&self.engine.services));
        Feed::new(queue, convert)
    }

    /// What is published to `topic` from now on. The feed keeps the latest `capacity` messages, and
    /// never holds a publisher up.
    pub fn subscribe<M: Data>(&self, topic: Topic<M>, capacity: usize) -> Feed<Result<M, Missed>> {
        self.feed(|services| services.listen(key(topic), capacity), |item| Ok(decode(&item?)))
    }

    /// Like [`subscribe`](Self::subscribe), for messages whose type is known only at run time.
    ///
    /// # Errors
    ///
    /// If the type is too large.
    pub fn subscribe_untyped(
        &self,
        topic: &str,
        layout: &Layout,
        capacity: usize,
    ) -> Result<Feed<Result<Vec<u8>, Missed>>, Error> {
        let topic = topic_key(topic, layout)?;
        Ok(self.feed(|services| services.listen(topic, capacity), |item| item.map(Vec::from)))
    }

    /// Cancels a timer, whoever set it. A message that it has already sent still arrives.
    pub fn cancel(&self, timer: Timer) {
        if self.engine.check().is_ok() {
            self.engine.services.cancel(timer);
        }
    }

    /// The dead letters from now on. The feed keeps the latest `capacity`, and counts the rest.
    /// Those that are [`lost`](crate::Stats::lost) with their executor are not among them.
    pub fn dead_letters(&self, capacity: usize) -> Feed<Result<DeadLetter, Missed>> {
        self.feed(|services| services.notices.dead_letters(capacity), |item| item)
    }

    /// The handlers that fail or hang from now on. The feed keeps the latest `capacity` events, and
    /// counts the rest.
    pub fn faults(&self, capacity: usize) -> Feed<Result<FaultEvent, Missed>> {
        self.feed(|services| services.faults(capacity), |item| item)
    }

    /// What handlers [log](warpring_core::Context::log) from now on. The feed keeps the latest
    /// `capacity` lines, and counts the rest, with those that the workers dropped.
    pub fn logs(&self, capacity: usize) -> Feed<Result<LogLine, Missed>> {
        self.feed(|services| services.notices.logs(capacity), |item| item)
    }

    /// Traces of the grid's launches, of transfers and of sampled messages, from now on. The feed keeps the latest
    /// `capacity`, and counts the rest.
    pub fn traces(&self, capacity: usize) -> Feed<Result<Trace, Missed>> {
        self.feed(|services| services.timeline.join(capacity), |item| item)
    }

    /// Saves every kernel's actors, buffers, queued messages, unread events, timers and subscriptions as they are at one
    /// moment, with the application's own `extra` bytes. The actors pause while buffers, a graph's edge values, and
    /// kernels that spawn or move in rounds are written. Other large kernels pause only for a slice at a time.
    ///
    /// The file is replaced atomically: whatever happens, `path` holds the old checkpoint or the new
    /// one. If the future is dropped, the save goes on.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, the runtime has stopped or stalled, or two types that would be
    /// stored cannot be told apart.
    pub async fn checkpoint(&self, path: impl AsRef<Path>, extra: &[u8]) -> Result<(), Error> {
        checkpoint::save(Arc::clone(&self.engine), path.as_ref().into(), extra.into()).await
    }

    /// Launches the kernels of a checkpoint, as they were, on this runtime's back end. They are
    /// [detached](crate::Kernel::detach), and [`kernel`](Self::kernel) finds them.
    ///
    /// # Errors
    ///
    /// If this runtime has launched a kernel before, since stored addresses would then be ambiguous,
    /// if the checkpoint was opened for another program, or as for
    /// [`launch_actors`](Self::launch_actors). Nothing is launched then.
    pub async fn restore(&self, checkpoint: Checkpoint) -> Result<(), Error> {
        checkpoint::restore(&self.engine, checkpoint).await
    }

    /// [Drains](crate::Kernel::drain) every kernel, paused ones too, and ends every thread and feed.
    /// Handlers can send to each other until all have fallen quiet, or for the
    /// [grace](crate::RuntimeBuilder::drain_grace).
    ///
    /// # Errors
    ///
    /// If the device was lost, or a kernel made no progress for the
    /// [stall timeout](crate::RuntimeBuilder::stall_timeout). The runtime has stopped all the same.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.engine.shutdown().await
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.engine.shutdown_in_background();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Runtime"))
            .field("backend", &self.backend())
            .field("device", &self.device_name())
            .finish_non_exhaustive()
    }
}

//! Reads a kernel's actors at one moment.

use std::ops::Range;
use std::sync::Arc;

use super::Engine;
use crate::backend::Executor;
use crate::kernel::{Cut, LiveKernel, Slot, SlotReader, Thaw, freeze};
use crate::model::{Error, Gate, KernelState};
use crate::port::Ports;
use crate::util::background;

impl Engine {
    /// Passes the slots with these indices to `each`, along with the accumulator `gathered`. They are read as of one
    /// moment. Returns the accumulator, and whether supervision has stopped every actor.
    pub async fn read_slots<T: Send + 'static>(
        self: &Arc<Self>,
        kernel: &Arc<LiveKernel>,
        indices: Range<u32>,
        mut gathered: T,
        mut each: impl FnMut(&mut T, Slot<'_>) + Send + 'static,
    ) -> Result<(T, bool), Error> {
        let read = async move |executor: &Executor, thaw, reader: SlotReader| {
            let all_stopped = reader.restarts.all_stopped;
            // SAFETY: `with_frozen` has made the reader under this freeze, and holds the lock until this returns.
            let mut cut = unsafe { Cut::new(executor, thaw, vec![reader]) }.await?;
            while let Some(slice) = cut.next().await? {
                slice.visit(|slot| each(&mut gathered, slot));
            }
            Ok((gathered, all_stopped))
        };
        self.with_frozen(kernel, indices, read).await
    }

    /// Freezes a kernel, and gives `read` a reader of the slots with these indices. The kernel first handles what the
    /// host has sent, unless it is paused, lent or out of memory.
    pub async fn with_frozen<T: Send + 'static>(
        self: &Arc<Self>,
        kernel: &Arc<LiveKernel>,
        indices: Range<u32>,
        read: impl AsyncFnOnce(&Executor, Thaw, SlotReader) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.check()?;
        let heads = Ports::heads_of([&*kernel.ports].into_iter()).concat();
        let (alarm, review) = (&self.services.alarm, self.services.alarm.fresh_review());
        let is_ready = || {
            kernel.ports.has_taken(&heads)
                || kernel.life.state() != KernelState::Active
                || kernel.life.is_lent()
                || kernel.ports.gate.has(Gate::MAILBOX_STUCK) && alarm.has_reached(review)
        };
        kernel.life.unless_stalled(is_ready).await?;

        let (engine, kernel) = (Arc::clone(self), Arc::clone(kernel));
        // Copying is slow, so it gets its own thread: it must not delay the timers, or stop if this future is dropped.
        let work = async move || {
            let _lock = engine.freeze_lock.lock().await;
            // Any kernel's handlers may spawn in this one.
            let frozen = match kernel.spec().plan.shape.spawns {
                true => engine.registry()?.kernels().cloned().collect(),
                false => vec![Arc::clone(&kernel)],
            };
            let thaw = freeze(&frozen).await?;
            if kernel.life.has_ended() {
                return Err(Error::Stopped);
            }
            // SAFETY: `thaw` holds those kernels frozen.
            let reader = unsafe { SlotReader::new(&kernel, &engine.executor, indices) }.await?;
            read(&engine.executor, thaw, reader.ok_or(Error::Stopped)?).await
        };
        let read = background::on_own_thread("warpring-read", work).map_err(Error::no_thread)?;
        read.await.unwrap_or_else(|| self.check().and(Err(Error::Stopped)))
    }
}

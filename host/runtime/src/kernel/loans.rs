//! Lends parts of a kernel's memory to code outside the runtime. No handler of the kernel runs meanwhile.

use std::any::Any;
use std::sync::Arc;

use warpring_core::raw::{Part, SpaceKind};

use super::LiveKernel;
use super::buffers::Name;
use super::rounds::FrozenRounds;
use crate::backend::Executor;
use crate::model::Error;

/// A loan of some of a kernel's memory. Dropping it lets the handlers run again.
pub(crate) struct Lent {
    pub address: u64,
    pub size: usize,
    kernel: Arc<LiveKernel>,
    /// Keeps the lent memory allocated, even if the kernel ends.
    memory: Option<Box<dyn Any + Send + Sync>>,
}

impl Drop for Lent {
    fn drop(&mut self) {
        let memory = self.memory.take();
        if self.kernel.ports.is_in_own_process() {
            drop(memory);
            self.kernel.life.end_loan();
        } else {
            std::mem::forget(memory);
        }
    }
}

/// For each of these methods, the caller holds the engine's freeze lock.
impl LiveKernel {
    /// Begins a loan. The kernel must be frozen.
    fn lend(self: &Arc<Self>, address: u64, size: usize, memory: impl Any + Send + Sync) -> Lent {
        self.life.begin_loan();
        Lent { address, size, kernel: Arc::clone(self), memory: Some(Box::new(memory)) }
    }

    pub async fn lend_buffer(self: &Arc<Self>, name: Name) -> Result<Lent, Error> {
        let _thaw = self.freeze_running().await?;
        let block = self.buffers.find(name)?;
        block.check_writable()?;
        Ok(self.lend(block.address(), block.range.len(), (Arc::clone(&block.loans), block)))
    }

    /// Lends the actors' current views. Panics unless the kernel moves in rounds.
    pub async fn lend_views(self: &Arc<Self>, executor: &Executor) -> Result<Lent, Error> {
        let _thaw = self.freeze_running().await?;
        // SAFETY: the kernel is frozen.
        let memory = unsafe { FrozenRounds::of(self, executor) }.ok_or(Error::Stopped)?;
        let (state, rounds) =
            (memory.state().await?, self.spec().rounds.as_ref().expect("it moves in rounds"));
        if state.number == rounds.last.number {
            return Err(Error::Invalid(
                "there are no views until a round has run in this runtime".into(),
            ));
        }
        let is_nearby = memory.types.space.kind == SpaceKind::NEARBY;
        let (region, range) =
            memory.store().row(Part::Views, if is_nearby { 0 } else { state.parity });
        let size = memory.store().shape().slots as usize * memory.types.view.size;
        Ok(self.lend(region.executor_address() + range.start as u64, size, region))
    }
}

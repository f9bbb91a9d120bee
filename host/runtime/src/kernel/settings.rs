//! The settings of a kernel that is not in rounds. The host replaces them while the workers are frozen, so no handler
//! sees a part of the change.

use std::mem::offset_of;
use std::sync::Arc;

use warpring_core::raw::ShardHeader;
use zerocopy::IntoBytes;

use super::arena::Block;
use super::{LiveKernel, NewBuffer};
use crate::backend::Executor;
use crate::model::Error;
use crate::util::lock::Mutex;

/// The memory that handlers read the settings from, and the host's copy of them.
#[derive(Default)]
pub(crate) struct Settings(Mutex<Option<(Arc<Block>, Vec<u8>)>>);

impl Settings {
    /// A copy of the settings. `None` if the kernel has none, or has ended.
    pub fn get(&self) -> Option<Vec<u8>> {
        self.0.lock().as_ref().map(|(_, value)| value.clone())
    }

    /// Frees the settings, once no handler of the kernel will run again.
    pub fn clear(&self) {
        drop(self.0.lock().take());
    }
}

/// Each `value` must be a valid value of the actor's settings type.
impl LiveKernel {
    /// Gives a new kernel its settings, if its actors have any. They are zeros unless there is a value.
    ///
    /// # Safety
    ///
    /// The kernel has never been told to run.
    pub async unsafe fn first_settings(
        &self,
        executor: &Executor,
        value: Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let Some(layout) = self.spec().actor.settings else {
            return Ok(());
        };
        let value = value.unwrap_or_else(|| vec![0; layout.size]);
        let NewBuffer(block) = self.buffers.fill(executor, vec![&value]).await?;
        let private = Arc::clone(&self.memory.upgrade().ok_or(Error::Stopped)?.private);
        let (word, address) = (offset_of!(ShardHeader, settings), block.address());
        // SAFETY: only handlers read this word, and none has run yet.
        unsafe { executor.upload(&private, word, address.as_bytes()) }.await?;
        *self.settings.0.lock() = Some((Arc::new(block), value));
        Ok(())
    }

    /// Replaces the settings. The caller holds the engine's freeze lock.
    pub async fn set_settings(
        self: &Arc<Self>,
        executor: &Executor,
        value: Vec<u8>,
    ) -> Result<(), Error> {
        let _thaw = self.freeze_running().await?;
        let block = self.settings.0.lock().as_ref().map(|(block, _)| Arc::clone(block));
        let block = block.ok_or(Error::Stopped)?;
        // SAFETY: the kernel is frozen, and the block was made for a value of this type.
        unsafe { executor.upload(&block.region, block.range.start, &value) }.await?;
        if let Some((_, copy)) = &mut *self.settings.0.lock() {
            *copy = value;
        }
        Ok(())
    }
}

//! Runtimes on one GPU take turns, since two resident grids can starve each other, and since an
//! allocation waits for any of them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::{Condvar, PoisonError};

use super::probe;
use crate::util::lock::Mutex;

/// A first-come, first-served lock on one GPU.
#[derive(Default)]
pub(crate) struct GpuLock {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    issued: u64,
    serving: u64,
    /// Set when the lock's holder has reported that its grid does not leave the GPU.
    hung: bool,
}

pub(crate) struct GpuGuard(Arc<GpuLock>);

impl GpuLock {
    pub fn of(ordinal: u32) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<u32, Arc<GpuLock>>> = Mutex::new(BTreeMap::new());
        Arc::clone(ALL.lock().entry(ordinal).or_default())
    }

    /// Waits for this caller's turn. If the holder hangs meanwhile, `on_hang` is called once.
    pub fn take(self: &Arc<Self>, on_hang: impl FnOnce()) -> GpuGuard {
        let mut on_hang = Some(on_hang);
        let mut queue = self.queue.lock();
        let ticket = queue.issued;
        queue.issued += 1;
        while queue.serving != ticket {
            match on_hang.take_if(|_| queue.hung) {
                Some(on_hang) => {
                    drop(queue);
                    on_hang();
                    queue = self.queue.lock();
                }
                None => queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner),
            }
        }
        GpuGuard(Arc::clone(self))
    }
}

impl GpuGuard {
    pub fn is_wanted(&self) -> bool {
        let queue = self.0.queue.lock();
        queue.issued > queue.serving + 1
    }

    pub fn report_hang(&self) {
        self.0.queue.lock().hung = true;
        self.0.changed.notify_all();
    }
}

impl Drop for GpuGuard {
    fn drop(&mut self) {
        let mut queue = self.0.queue.lock();
        queue.serving += 1;
        queue.hung = false;
        self.0.changed.notify_all();
    }
}

/// A turn at a GPU for plain CUDA code. No runtime of this process has a grid there until it is dropped.
pub struct GpuTurn {
    /// Whether the GPU drives a display, and so ends CUDA kernels that run for a few seconds.
    pub has_watchdog: bool,
    _guard: GpuGuard,
}

impl GpuTurn {
    /// Waits for a turn at the first usable GPU, and makes its primary context this thread's.
    ///
    /// # Errors
    ///
    /// If there is no such GPU.
    pub fn take() -> Result<Self, String> {
        let card = probe::choose(None)?;
        card.enter()?;
        Ok(Self { has_watchdog: card.watchdog, _guard: GpuLock::of(card.ordinal).take(|| {}) })
    }
}

impl fmt::Debug for GpuTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuTurn").finish_non_exhaustive()
    }
}

//! Tells a child of `fork` from its parent. The child has the parent's memory and none of its
//! threads, so whatever depends on those must fail there before it waits or takes a lock.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many forks this process is away from the one that first used the crate.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Relaxed);
            }
            static WATCHING: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only changes an atomic, which is safe in a child of `fork`.
            WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        }
        Self(FORKS.load(Relaxed))
    }

    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

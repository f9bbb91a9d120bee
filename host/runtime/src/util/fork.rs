//! Tells a child of `fork` from its parent. The child has the parent's memory and none of its
//! threads, so whatever depends on those must fail there before it waits or takes a lock.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;

use futures_lite::future;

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

    /// Waits for work on another thread. In a child, which lacks that thread, this gives `None`.
    pub async fn unless_forked<T>(self, work: impl Future<Output = T>) -> Option<T> {
        let forked = poll_fn(|_| if self.is_current() { Poll::Pending } else { Poll::Ready(None) });
        future::or(forked, async { Some(work.await) }).await
    }
}

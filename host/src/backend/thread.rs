//! A thread as the worker step's platform: a team of one lane.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use warpring_core::raw::{Directory, Platform, Site, Stamp};
use zerocopy::FromZeros;

use super::cpu::{Office, World};

thread_local! {
    /// Where this thread last panicked.
    static PANIC_SITE: Cell<Option<Site>> = const { Cell::new(None) };
}

/// Only a hook learns where a panic happened. This one passes each panic on to the one before it.
pub(super) fn record_panic_sites() {
    static INSTALLED: Once = Once::new();
    // A thread that is panicking cannot set a hook.
    if std::thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANIC_SITE.set(info.location().map(|location| {
                let mut site = Site::new_zeroed();
                site.record(location.file(), location.line());
                site
            }));
            previous(info);
        }));
    });
}

pub(crate) struct Thread {
    office: Arc<Office>,
    /// The directory of the last step. It keeps its kernels' memory.
    world: Option<Arc<World>>,
    /// A bit for each desk that has new messages, by its number modulo 64.
    woken: u64,
}

impl Thread {
    pub(super) fn new(office: Arc<Office>) -> Self {
        Self { office, world: None, woken: 0 }
    }

    /// Lets go of the directory, between steps.
    pub(super) fn forget(&mut self) {
        self.world = None;
    }

    /// Wakes the desks that the last step sent to, other than `own`.
    #[inline]
    pub(super) fn ring(&mut self, own: usize) {
        let mut woken = std::mem::take(&mut self.woken);
        while woken != 0 {
            let desks = self.office.desks.iter().enumerate();
            (desks.skip(woken.trailing_zeros() as usize).step_by(64))
                .filter(|(number, _)| *number != own)
                .for_each(|(_, desk)| desk.bell.ring());
            woken &= woken - 1;
        }
    }
}

// SAFETY: with one lane, each operation is the identity. `world` changes only in `directory` and
// between steps.
unsafe impl Platform for Thread {
    const LANES: u32 = 1;
    const BATCHES: u32 = 256;

    #[inline]
    fn lane(&self) -> u32 {
        0
    }

    #[inline]
    fn sync(&self) {}

    #[inline]
    fn ballot(&self, vote: bool) -> u32 {
        vote.into()
    }

    #[inline]
    fn broadcast(&self, value: u64, _: u32) -> u64 {
        value
    }

    #[inline]
    fn peers(&self, _: u32) -> u32 {
        1
    }

    #[inline]
    fn wall(&self) -> Stamp {
        Stamp::wall()
    }

    #[inline]
    fn directory(&mut self) -> Directory {
        // A launch that came before a message is visible with it. The lock orders the rest.
        let version = self.office.version.load(Relaxed);
        self.world.take_if(|world| world.version != version);
        let world = self.world.get_or_insert_with(|| Arc::clone(&self.office.world.lock()));
        let table = world.routes.as_ptr().expose_provenance() as u64;
        // SAFETY: the world holds the table and its kernels.
        unsafe { Directory::new(table, world.routes.len() as u32) }
    }

    #[inline]
    fn wake(&mut self, executor: u32) {
        let desks = self.office.desks.len() as u32;
        self.woken |= 1 << (if executor < desks { executor } else { executor % desks } % 64);
    }

    #[inline]
    unsafe fn guard(&self, site: *mut Site, handler: impl FnOnce()) {
        // The step sees to it that no message reaches a state that a panic left half written.
        if panic::catch_unwind(AssertUnwindSafe(handler)).is_err()
            && let Some(recorded) = PANIC_SITE.take()
        {
            // SAFETY: the site is this lane's.
            unsafe { site.write(recorded) };
        }
    }
}

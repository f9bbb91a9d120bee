//! A thread as the worker step's platform: a team of one lane.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use warpring_core::raw::{Actors, Directory, Level, Platform, Program, Site, Stamp, Step, Worker};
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

/// How many messages a step takes at most.
pub(super) const BATCHES: u32 = 256;

/// A program's step for each tier, by its `Level`. The first argument is the actor
/// type's position.
pub(super) type Instances = [unsafe fn(u32, Worker<'_>, &mut Thread) -> Step; 3];

/// Every instance of a program's step.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    portable: Instances,
    #[cfg(target_arch = "x86_64")]
    avx2: Instances,
}

impl Steps {
    pub const fn of<P: Program>() -> Self {
        Self {
            portable: [portable::<P, 0>, portable::<P, 1>, portable::<P, 2>],
            #[cfg(target_arch = "x86_64")]
            avx2: [avx2::<P, 0>, avx2::<P, 1>, avx2::<P, 2>],
        }
    }

    /// The best that this processor can run.
    pub(super) fn choose(self, allows_avx2: bool) -> Instances {
        match allows_avx2 {
            #[cfg(target_arch = "x86_64")]
            true if is_x86_feature_detected!("avx2") => self.avx2,
            _ => self.portable,
        }
    }
}

/// # Safety
///
/// As for `Actors::step`.
unsafe fn portable<P: Program, const LEVEL: u32>(
    position: u32,
    worker: Worker<'_>,
    thread: &mut Thread,
) -> Step {
    // SAFETY: the caller's promise is the same.
    unsafe { P::Actors::step(position, worker, &mut Lane::<LEVEL, false>(thread)) }
}

/// # Safety
///
/// As for `Actors::step`, and the processor has AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<P: Program, const LEVEL: u32>(
    position: u32,
    worker: Worker<'_>,
    thread: &mut Thread,
) -> Step {
    // SAFETY: the caller's promise is the same.
    unsafe { P::Actors::step(position, worker, &mut Lane::<LEVEL, true>(thread)) }
}

/// `catch_unwind` calls its closure from a function of its own, which lacks the caller's features.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn with_avx2(handler: impl FnOnce()) {
    handler();
}

/// Only `avx2` makes one with `AVX2` set.
struct Lane<'a, const LEVEL: u32, const AVX2: bool>(&'a mut Thread);

// SAFETY: with one lane, each operation is the identity. `world` changes only in `directory` and
// between steps.
unsafe impl<const LEVEL: u32, const AVX2: bool> Platform for Lane<'_, LEVEL, AVX2> {
    const LANES: u32 = 1;
    const BATCHES: u32 = BATCHES;
    const LEVEL: Level = Level(LEVEL);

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

    #[inline(always)]
    fn prefetch(&self, address: *const u8, writes: bool) {
        super::prefetch(address, writes);
    }

    #[inline]
    fn directory(&mut self) -> Directory {
        // A launch that came before a message is visible with it. The lock orders the rest.
        let Thread { office, world, .. } = self.0;
        let version = office.version.load(Relaxed);
        world.take_if(|world| world.version != version);
        let world = world.get_or_insert_with(|| Arc::clone(&office.world.lock()));
        let table = world.routes.as_ptr().expose_provenance() as u64;
        // SAFETY: the world holds the table and its kernels.
        unsafe { Directory::new(table, world.routes.len() as u32) }
    }

    #[inline]
    fn wake(&mut self, executor: u32) {
        let desks = self.0.office.desks.len() as u32;
        self.0.woken |= 1 << (if executor < desks { executor } else { executor % desks } % 64);
    }

    #[inline(always)]
    unsafe fn guard(&self, site: *mut Site, handler: impl FnOnce()) {
        let handler = || match AVX2 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this runs inside `avx2`.
            true => unsafe { with_avx2(handler) },
            _ => handler(),
        };
        // The step sees to it that no message reaches a state that a panic left half written.
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(handler)) {
            // SAFETY: the site is this lane's.
            unsafe { site.write(after_panic(payload)) };
        }
    }
}

#[cold]
fn after_panic(payload: Box<dyn std::any::Any + Send>) -> Site {
    let site = PANIC_SITE.take().unwrap_or_else(Site::new_zeroed);
    // Dropping a payload can panic too.
    std::mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
    site
}

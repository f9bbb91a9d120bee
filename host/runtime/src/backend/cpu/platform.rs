//! A thread as the worker step's platform.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::iter;
use std::mem::offset_of;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use warpring_core::raw::{
    ByThread, Executor, Level, Platform, Program, ShardHeader, Site, Stamp, Step, Worker, step,
};

use super::helper::{self, Help, ToWake};
use super::pages::PagePool;
use super::panics::after_panic;
use crate::backend::{SlotMemory, memory};
use crate::port::ExecutorBell;
use crate::util::coarse_time;

/// While handlers are fast, a step reads the clock once in this many messages. It is a power of two.
const CLOCK_STRIDE: u32 = 16;

/// What one thread's steps share.
pub(crate) struct Thread {
    pub(super) bell: Arc<ExecutorBell>,
    pages: Arc<PagePool>,
    /// The workers that the current step has sent to, by kernel and number.
    pub(super) sent_to: RefCell<Vec<(u32, u32)>>,
    pub(super) to_wake: ToWake,
    /// The kernels that can grow.
    pub(super) growing: BTreeMap<u32, Arc<SlotMemory>>,
    /// The coarse clock when the current step began.
    began: Cell<u64>,
    /// Whether handlers are slow: the coarse clock ticked within a recent step's first few messages. The
    /// clock is then read for every message.
    is_slow: Cell<bool>,
}

impl Thread {
    pub(super) fn new(bell: Arc<ExecutorBell>, pages: Arc<PagePool>) -> Self {
        Self {
            bell,
            pages,
            sent_to: RefCell::default(),
            to_wake: ToWake::default(),
            growing: BTreeMap::new(),
            began: Cell::new(0),
            is_slow: Cell::new(false),
        }
    }

    /// Gives each kernel the layers that its workers have asked for, as far as there is memory.
    #[cold]
    fn grow(&self) {
        for kernel in self.growing.values() {
            // SAFETY: the count of wanted layers and the places of their table are atomic words.
            let word = |offset| unsafe { kernel.private.word(offset) };
            let allocate = |size| memory::zeroed(size, iter::once((0, size))).ok();
            let publish = |offset, places: &[u64]| {
                iter::zip((offset..).step_by(8), places)
                    .for_each(|(at, &place)| word(at).store(place));
                Ok::<_, Infallible>(())
            };
            let wanted = || {
                Ok([0, 8, 16].map(|at| word(offset_of!(ShardHeader, wanted_layers) + at).load()))
            };
            let Ok(_) = kernel.grow(wanted, allocate, publish);
        }
    }

    /// Returns the count of messages at which to read the clock again, or `None` if the step must end.
    /// `done` is the count so far. A step ends once the coarse clock has ticked. So its sends, its replies
    /// and the thread's other workers wait for at most a few milliseconds and the running handler.
    #[inline(never)]
    fn next_reading(&self, done: u32) -> Option<u32> {
        let now = coarse_time();
        if done == 0 {
            self.began.set(now);
        }
        let is_up = now != self.began.get();
        if is_up || done >= CLOCK_STRIDE {
            self.is_slow.set(done <= CLOCK_STRIDE && is_up);
        }
        let stride = if done == 0 || self.is_slow.get() { 1 } else { CLOCK_STRIDE };
        (!is_up).then_some((done | (stride - 1)) + 1)
    }
}

/// How many messages a step takes at most.
pub(super) const BATCHES: u32 = 256;

/// A program's code for one kind of processor.
#[derive(Clone, Copy)]
pub(super) struct Instances {
    /// The step for each tier, by its `Level`.
    pub steps: [unsafe fn(Worker<'_>, &Thread) -> Step; 3],
    pub help: Help,
}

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
            portable: Instances {
                steps: [portable::<P, 0>, portable::<P, 1>, portable::<P, 2>],
                help: helper::portable::<P>,
            },
            #[cfg(target_arch = "x86_64")]
            avx2: Instances {
                steps: [avx2::<P, 0>, avx2::<P, 1>, avx2::<P, 2>],
                help: helper::avx2::<P>,
            },
        }
    }

    /// The fastest instances that this processor can run.
    pub(super) fn choose(self, allows_avx2: bool) -> Instances {
        match allows_avx2 {
            #[cfg(target_arch = "x86_64")]
            true if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") => {
                self.avx2
            }
            _ => self.portable,
        }
    }
}

/// # Safety
///
/// As for `step`.
unsafe fn portable<P: Program, const LEVEL: u32>(worker: Worker<'_>, thread: &Thread) -> Step {
    // SAFETY: the worker was planned for its type in `P` and for a thread, which has only one lane.
    unsafe { step::<P, _>(worker, &Lane::<LEVEL, false>(thread, &thread.bell)) }
}

/// # Safety
///
/// As for `step`, and the processor has AVX2 and FMA.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn avx2<P: Program, const LEVEL: u32>(worker: Worker<'_>, thread: &Thread) -> Step {
    // SAFETY: the worker was planned for its type in `P` and for a thread, which has only one lane.
    unsafe { step::<P, _>(worker, &Lane::<LEVEL, true>(thread, &thread.bell)) }
}

/// Runs `handler` with AVX2 and FMA enabled. `catch_unwind` calls its closure from a function of its own, which lacks the
/// caller's target features. A step runs all its batches in one call, so it does not matter whether this is inlined.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
#[inline]
pub(super) fn with_avx2<T>(handler: impl FnOnce() -> T) -> T {
    handler()
}

/// A thread and its bell, which is looked at for every message. Only `avx2` makes one with `AVX2` set.
struct Lane<'a, const LEVEL: u32, const AVX2: bool>(&'a Thread, &'a ExecutorBell);

// SAFETY: the pages are the pool's, and there are no doors.
unsafe impl<const LEVEL: u32, const AVX2: bool> Platform for Lane<'_, LEVEL, AVX2> {
    const BATCHES: u32 = BATCHES;
    const LEVEL: Level = Level(LEVEL);
    const HAS_GATEWAYS: bool = false;

    #[inline]
    fn wall(&self) -> Stamp {
        Stamp::wall()
    }

    /// A launch calls every thread's bell before anybody has an address in the new kernel. The step has read its next
    /// message with acquire ordering, so it sees that call if the message could hold such an address.
    #[inline(always)]
    fn is_called(&self) -> bool {
        self.1.is_called()
    }

    #[inline(always)]
    fn goes_on(&self, done: u32) -> Option<u32> {
        self.0.next_reading(done)
    }

    #[inline]
    fn wake(&self, kernel: u32, worker: u32) {
        let mut sent_to = self.0.sent_to.borrow_mut();
        if sent_to.last() != Some(&(kernel, worker)) {
            sent_to.push((kernel, worker));
        }
    }

    fn grow(&self) -> bool {
        self.0.grow();
        true
    }

    fn wake_helpers(&self) {
        self.0.to_wake.helpers.set(true);
    }

    fn take_page(&self) -> Option<u64> {
        self.0.pages.take()
    }

    unsafe fn give_page(&self, page: u64) {
        // SAFETY: the page came from this pool through `take_page`, and nobody uses it any more.
        unsafe { self.0.pages.give(page) };
    }

    fn charge_page(&self) {
        self.0.pages.charge();
    }

    fn refund_page(&self) {
        self.0.pages.refund();
    }

    #[inline(always)]
    fn guard<T>(&self, handler: impl FnOnce() -> T) -> Result<T, Site> {
        let handler = || match AVX2 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this runs inside `avx2`.
            true => unsafe { with_avx2(handler) },
            _ => handler(),
        };
        // The step sees to it that no message reaches a state that a panic left half written, unless the application asks.
        panic::catch_unwind(AssertUnwindSafe(handler)).map_err(after_panic)
    }
}

impl<const LEVEL: u32, const AVX2: bool> Executor for Lane<'_, LEVEL, AVX2> {
    type Method = ByThread;
}

//! The CUDA kernel that runs the rounds of one actor type, with a thread for each actor.
//!
//! It has the GPU while the resident grid is away. Its blocks are shared out among the kernels whose workers have
//! handed their actors over for rounds. The blocks of one kernel go through its stages together, with a barrier after
//! each, until the actors go back to the worker or the host needs the GPU. All their progress is in memory, so a later
//! launch can go on with any number of blocks.

use core::ptr::{null_mut, with_exposed_provenance};

use warpring_core::raw::stages::{Helper, Items, Summary, end_stage};
use warpring_core::raw::{
    AnyVisitor, AtomicWord, HostWord, RoundControl, RoundLaunch, RoundMap, RoundMemory, RoundState,
    Seat, Site, Stamp, Turn, WorkerMap, arch,
};
use warpring_core::rounds::Rounds;

use crate::ptx;

/// The most items that a warp does between two barriers, at which the blocks can leave.
const PASS_ITEMS: u32 = 64;
/// How often the blocks read the host's signals to give the actors back or to leave. Each read holds one kernel's
/// rounds up for over a microsecond.
const SIGNAL_NANOS: u64 = 100_000;
/// The pause between two looks at a barrier.
const PAUSE_NANOS: u32 = 32;

/// A block's shared memory. Each warp writes its own summary, and each thread its own element of `blamed`. Only the first
/// warp writes the rest, while the others wait at a barrier.
#[repr(C, align(16))]
struct Shared {
    /// Copies of the worker's map and the other records, kept here so that they take no registers. The `RoundMap` has
    /// addresses in place of offsets.
    worker: WorkerMap,
    map: RoundMap,
    state: RoundState,
    launch: RoundLaunch,
    seat: Seat,
    /// The device's timer when the block started.
    start: u64,
    /// Identifies the stage that is open. It is the latest value from `RoundControl::poll_stage`.
    opened: u64,
    summaries: [Summary; (RoundLaunch::MAX_THREADS / arch::LANES) as usize],
    /// For each thread, the index of the actor whose code it last began. A panic is reported as that actor's.
    blamed: [u32; RoundLaunch::MAX_THREADS as usize],
}

const _: () = assert!(size_of::<Shared>() <= ptx::ROUNDS_SIZE);

/// The block that runs the calling thread.
#[derive(Clone, Copy, Debug)]
pub struct Block(*mut Shared);

/// Copies a record of whole words. Each lane takes its share, and adds what `addend` gives for a word's number.
///
/// # Safety
///
/// Both addresses are valid for a `T`, nobody else writes either or reads `to`, and every lane makes this call.
#[inline(always)]
unsafe fn copy<T>(from: u64, to: *mut T, addend: impl Fn(usize) -> u64) {
    for word in (arch::lane() as usize..size_of::<T>() / 8).step_by(arch::LANES as usize) {
        // SAFETY: the word is within both.
        unsafe {
            let value = with_exposed_provenance::<u64>(from as usize).add(word).read();
            to.cast::<u64>().add(word).write(value.wrapping_add(addend(word)));
        }
    }
    arch::sync();
}

impl Block {
    /// Marks the calling block as one of the resident grid's, so that `current` returns `None`. One thread calls this.
    #[inline(always)]
    pub fn clear() {
        // SAFETY: the variable holds a pointer, and no other thread uses it yet.
        unsafe { ptx::shared_role().cast::<*mut Shared>().write(null_mut()) };
    }

    /// The calling thread's block, or `None` in the resident grid. It reads a pointer, and does not call
    /// `ptx::shared_by_rounds`, since the resident grid would then have to reserve that shared memory too.
    ///
    /// # Safety
    ///
    /// `start` or `clear` was called.
    #[inline(always)]
    pub unsafe fn current() -> Option<Self> {
        // SAFETY: `start` or `clear` has written the pointer.
        let shared = unsafe { ptx::shared_role().cast::<*mut Shared>().read() };
        (!shared.is_null()).then_some(Self(shared))
    }

    /// # Safety
    ///
    /// Every thread of a cooperative launch makes this call, once. All that `launch` points to is valid until the
    /// launch is over. Its seats, one for each block, name only kernels whose actors the helpers have. The block's
    /// `visit` is then only called with those actors' type.
    #[inline(always)]
    pub unsafe fn start(launch: RoundLaunch) -> Self {
        let shared = ptx::shared_by_rounds().cast::<Shared>();
        if ptx::thread() < arch::LANES {
            // SAFETY: only this warp uses the shared memory so far. Nobody writes the seat or the maps during the launch,
            // nor the state before this block has finished its first task.
            unsafe {
                let seat = with_exposed_provenance::<Seat>(launch.seats as usize)
                    .add(ptx::block() as usize)
                    .read();
                copy(seat.worker, &raw mut (*shared).worker, |_| 0);
                let control = Self(shared).control();
                let origin =
                    |word| if RoundMap::OFFSETS.contains(&word) { control.address() } else { 0 };
                copy(control.map_address(), &raw mut (*shared).map, origin);
                copy(control.state_address(), &raw mut (*shared).state, |_| 0);
                (&raw mut (*shared).summaries)
                    .cast::<Summary>()
                    .add(arch::lane() as usize)
                    .write(Summary::default());
                if arch::is_leader() {
                    ((*shared).launch, (*shared).seat) = (launch, seat);
                    ((*shared).start, (*shared).opened) = (ptx::timer(), control.opened());
                    ptx::shared_role().cast::<*mut Shared>().write(shared);
                    if ptx::block() == 0 {
                        HostWord::at(launch.host_words + 8).store(1);
                    }
                }
            }
        }
        ptx::barrier();
        Self(shared)
    }

    #[inline(always)]
    fn control(self) -> RoundControl<'static> {
        // SAFETY: `start` copied the map of a worker in rounds, whose regions are valid until the launch is over.
        unsafe { RoundControl::of(&(*self.0).worker).unwrap_unchecked() }
    }

    #[inline(always)]
    fn memory(self) -> RoundMemory<'static> {
        // SAFETY: `start` made this copy, and a kernel grows only between launches.
        unsafe { RoundMemory::with_addresses(self.control(), &(*self.0).map) }
    }

    #[inline(always)]
    fn launch(self) -> &'static RoundLaunch {
        // SAFETY: only `start` writes it.
        unsafe { &(*self.0).launch }
    }

    #[inline(always)]
    fn seat(self) -> Seat {
        // SAFETY: only `start` writes it.
        unsafe { (*self.0).seat }
    }

    /// The time since the block started, or 0 if the timer was set back. In that case the host's signal makes the
    /// blocks leave, since their time limit (the lease) cannot.
    #[inline(always)]
    fn elapsed_nanos(self) -> u64 {
        // SAFETY: only `start` writes it.
        ptx::timer().wrapping_sub(unsafe { (*self.0).start }).cast_signed().max(0).cast_unsigned()
    }

    /// The host's signals, from a copy in device memory that the blocks refresh from time to time.
    #[inline(always)]
    fn signals(self) -> u64 {
        let RoundLaunch { host_words, device_words, tag, .. } = *self.launch();
        // SAFETY: the launch names two atomic words at each address.
        let (host, copy, copied) = unsafe {
            (
                HostWord::at(host_words),
                AtomicWord::at(device_words),
                AtomicWord::at(device_words + 8),
            )
        };
        let (now, then, mut signals) = (ptx::timer(), copied.load(), copy.load());
        // A timer that stands still must not hide the signals for good.
        if now.wrapping_sub(then).wrapping_sub(1) >= SIGNAL_NANOS {
            copied.store(now);
            signals = host.load();
            copy.store(signals);
        }
        if signals & !RoundLaunch::SIGNALS == tag { signals } else { 0 }
    }

    /// Has the worker report a panic of the calling thread, and all blocks of its kernel leave.
    ///
    /// # Safety
    ///
    /// The thread is in a task, or is ending a stage.
    #[inline(always)]
    pub unsafe fn note_panic(self, locate: impl FnOnce(&mut Site)) {
        // SAFETY: no code of the application runs before `blame`, and each thread has its own element.
        unsafe { self.control().note_panic(self.blamed().read(), locate) };
        self.control().break_stage();
    }

    #[inline(always)]
    fn blamed(self) -> *mut u32 {
        // SAFETY: there is an element for each thread.
        unsafe { (&raw mut (*self.0).blamed).cast::<u32>().add(ptx::thread() as usize) }
    }

    /// The first warp's part at the barrier. The last block to come ends the stage, and all wait for that.
    ///
    /// # Safety
    ///
    /// The kernel's actors are `A`s. Every lane of the first warp makes this call, while the other warps wait.
    #[inline(always)]
    unsafe fn synchronize<A: Rounds>(self) {
        let (shared, control, blocks) = (self.0, self.control(), self.seat().blocks);
        // SAFETY: the other warps do not use the shared memory meanwhile, and there is a summary for each lane.
        let (summary, opened) = unsafe {
            (
                (&raw const (*shared).summaries)
                    .cast::<Summary>()
                    .add(arch::lane() as usize)
                    .read(),
                (*shared).opened,
            )
        };
        let summary = summary.of_all_lanes::<A>();
        let finish = || {
            summary.publish(control);
            control.finish_task(blocks).into()
        };
        if arch::from_leader(finish) != 0 {
            let covered = blocks * (ptx::threads() / arch::LANES) * PASS_ITEMS;
            // SAFETY: the actors are `A`s, this warp has finished the last task, and the shared state is a copy of theirs.
            let (stage, _) =
                unsafe { end_stage::<A>(self.memory(), &self, &(*shared).state, covered) };
            if arch::is_leader() {
                let is_over = stage.turn() != Turn::Helpers;
                if is_over {
                    control.pass_to(stage.turn());
                }
                let is_due = || {
                    self.signals() & RoundLaunch::LEAVE != 0
                        || self.elapsed_nanos() >= self.launch().lease_nanos
                };
                control.release_blocks(opened, is_over || is_due());
            }
        }
        let next = loop {
            arch::mark_pass();
            match arch::from_leader(|| control.poll_stage(opened).unwrap_or(0)) {
                0 => ptx::sleep(PAUSE_NANOS),
                next => break next,
            }
        };
        arch::mark_stage();
        // SAFETY: the other warps wait, and nobody writes the state before this block has finished its next task.
        unsafe {
            if next % 2 == 0 {
                copy(control.state_address(), &raw mut (*shared).state, |_| 0);
                if arch::is_leader() {
                    (*shared).opened = next;
                }
            }
        }
    }
}

impl AnyVisitor for Block {
    #[inline(always)]
    fn visit<A: Rounds>(self) {
        let shared = self.0;
        // SAFETY: `start` was promised that the actors are `A`s. Each warp takes other items, and writes its own summary.
        // The first warp writes the state and `opened` only between the two barriers, and the stage cannot end before them.
        unsafe {
            loop {
                arch::mark_stage();
                let (Seat { blocks, rank, .. }, warps) =
                    (self.seat(), ptx::threads() / arch::LANES);
                let (warp, all) = (ptx::thread() / arch::LANES, blocks * warps);
                let items = rank * warps + warp..all * PASS_ITEMS;
                let summary =
                    Items::<A, _>::new(self.memory(), &self, &(*shared).state, items, all).work();
                if arch::is_leader() {
                    (&raw mut (*shared).summaries)
                        .cast::<Summary>()
                        .add(warp as usize)
                        .write(summary);
                }
                let opened = (*shared).opened;
                ptx::barrier();
                if warp == 0 {
                    self.synchronize::<A>();
                }
                ptx::barrier();
                // No further stage was opened if the blocks are to leave, or if a panic has ended the first warp.
                if (*shared).opened == opened {
                    return;
                }
            }
        }
    }
}

impl Helper for Block {
    #[inline(always)]
    fn wall(&self) -> Stamp {
        Stamp::from_micros(self.launch().wall_micros.wrapping_add(self.elapsed_nanos() / 1000))
    }

    #[inline(always)]
    fn blame<T>(&self, index: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: each thread has its own element.
        unsafe { self.blamed().write(index) };
        work()
    }

    #[inline(always)]
    fn blame_again<T>(&self, _: u32, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn is_recalled(&self) -> bool {
        self.signals() & RoundLaunch::SIGNALS != 0
    }
}

//! A warp as the worker step's platform, and what it keeps in shared memory.

use core::mem::offset_of;
use core::ptr::with_exposed_provenance_mut;

use warpring_core::raw::{
    Activity, AtomicWord, ByWarp, Directory, Executor, Grid, GridState, Level, Pages, Platform,
    Site, Stamp, Worker, WorkerMap, WorkerState, arch, count_as_left,
};

use crate::ptx;

/// A block's shared memory. Only the leader writes it, between two barriers. The exceptions are `map` and `state`, of
/// which each lane writes a part.
#[repr(C, align(16))]
struct Shared {
    /// Copies of the map and the state of the worker that is being stepped.
    map: WorkerMap,
    state: WorkerState,
    directory: Directory<'static>,
    /// The address in device memory that `state` was copied from and goes back to, or 0 before the first worker.
    home: u64,
    /// The address of the `GridState`.
    grid: u64,
    /// The device's timer when the warp started, and the host's wall clock just before that.
    start: u64,
    wall_micros: u64,
    /// The warp's number among the worker warps, and 1 while it is *active*, which has the status gateway read its
    /// workers' statuses: see `Activity`.
    number: u32,
    is_active: u32,
    /// Set by the first lane that leaves.
    has_left: u32,
}

const _: () = assert!(size_of::<Shared>() <= ptx::SHARED_SIZE);

#[inline(always)]
fn shared() -> *mut Shared {
    ptx::shared().cast()
}

/// The warp that runs the calling lane. Each method needs `start` to have been called.
#[derive(Clone, Copy)]
pub struct Warp(());

/// Copies 16 bytes at a time, each lane its share.
///
/// # Safety
///
/// Both addresses are valid for a `T`, and nobody else uses them meanwhile.
#[inline(always)]
unsafe fn copy_together<T>(from: *const T, to: *mut T) {
    #[repr(align(16))]
    struct Chunk(#[expect(dead_code)] [u64; 2]);
    const { assert!(align_of::<T>() == 16) };
    for first in (0..size_of::<T>() / 16).step_by(arch::LANES as usize) {
        if let chunk = first + arch::lane() as usize
            && chunk < size_of::<T>() / 16
        {
            // SAFETY: the chunk is within both.
            unsafe { to.cast::<Chunk>().add(chunk).write(from.cast::<Chunk>().add(chunk).read()) };
        }
    }
    arch::sync();
}

impl Warp {
    /// # Safety
    ///
    /// Every lane makes this call, once. The grid's addresses are valid until it has left.
    #[inline(always)]
    pub unsafe fn start(grid: *const Grid) -> Self {
        let shared = shared();
        if arch::is_leader() {
            // SAFETY: only the leader writes the shared memory here. The grid and its table of routes are
            // valid until it has left, and the host writes none of these during a launch.
            unsafe {
                (*shared).directory = Directory::new((*grid).routes, (*grid).route_count as u32);
                ((*shared).grid, (*shared).wall_micros) = ((*grid).state, (*grid).wall_micros);
                crate::rounds::Block::clear();
                ((*shared).start, (*shared).home) = (ptx::timer(), 0);
                ((*shared).has_left, (*shared).is_active) = (0, 0);
            }
        }
        arch::sync();
        Self(())
    }

    /// # Safety
    ///
    /// `start` was called.
    #[inline(always)]
    pub unsafe fn current() -> Self {
        Self(())
    }

    /// A word of the `GridState`, by its offset.
    #[inline(always)]
    pub fn word(self, offset: usize) -> AtomicWord<'static> {
        // SAFETY: the offset is reduced to lie within the `GridState`, all of whose words are atomic.
        unsafe {
            AtomicWord::at(
                (*shared()).grid.wrapping_add((offset % size_of::<GridState>()) as u64 & !7),
            )
        }
    }

    #[inline(always)]
    pub fn pages(self) -> Pages<'static> {
        // SAFETY: the host keeps the pool's pages until the grid has left.
        unsafe { Pages::at((*shared()).grid + offset_of!(GridState, pages) as u64) }
    }

    #[inline(always)]
    pub fn activity(self) -> Activity<'static> {
        // SAFETY: the words are in the `GridState`. They begin as zeros, and the one status gateway leaves them so.
        unsafe { Activity::at((*shared()).grid + offset_of!(GridState, activity) as u64) }
    }

    /// Sets the warp's number among the worker warps. Every lane calls this before the first step.
    #[inline(always)]
    pub fn set_number(self, number: u32) {
        if arch::is_leader() {
            // SAFETY: only the leader uses the number.
            unsafe { (*shared()).number = number };
        }
    }

    /// Sets whether the status gateway has to read this warp's workers. Every lane calls this, and the leader tells the
    /// gateway of any change.
    #[inline(always)]
    pub fn set_active(self, is_active: bool) {
        let shared = shared();
        // SAFETY: `start` wrote the flag, and the leader only writes it between two barriers.
        unsafe {
            if (*shared).is_active != u32::from(is_active) {
                arch::sync();
                if arch::is_leader() {
                    (*shared).is_active = is_active.into();
                    match is_active {
                        true => self.activity().begin((*shared).number),
                        false => self.activity().settle((*shared).number),
                    }
                }
                arch::sync();
            }
        }
    }

    /// Has every warp leave after its current pass.
    #[inline]
    pub fn dismiss(self, reason: u64) {
        self.word(offset_of!(GridState, leave))
            .update(|old| (old & reason == 0).then_some(old | reason));
    }

    #[inline(always)]
    pub fn is_dismissed(self) -> bool {
        arch::any(self.word(offset_of!(GridState, leave)).load() != 0)
    }

    /// Whether a kernel is running short of slots. That kernel's reserve of empty slots only lasts for one more step of
    /// each warp.
    #[inline(always)]
    pub fn awaits_slots(self) -> bool {
        arch::any(self.word(offset_of!(GridState, leave)).load() & GridState::NO_SLOT != 0)
    }

    #[inline(always)]
    pub fn elapsed_nanos(self) -> u64 {
        // SAFETY: `start` wrote it.
        let start = unsafe { (*shared()).start };
        // If the timer was set back, this is 0 and the lease does not run out. The host's `Grid::STOP` ends the launch
        // then.
        (ptx::timer().wrapping_sub(start).cast_signed().max(0)).cast_unsigned()
    }

    /// Puts the state of the last worker back, and copies another's map and state to shared memory.
    ///
    /// # Safety
    ///
    /// Every lane makes this call, between steps. The map meets the requirements of `Worker::new`.
    #[inline(always)]
    pub unsafe fn take_up(self, map: *const WorkerMap) {
        let shared = shared();
        // SAFETY: every lane is here, between steps, and only this warp has the two workers. Each
        // copy ends with a barrier.
        unsafe {
            arch::sync();
            if (*shared).home != 0 {
                copy_together(
                    &raw const (*shared).state,
                    with_exposed_provenance_mut((*shared).home as usize),
                );
            }
            copy_together(map, &raw mut (*shared).map);
            let home = (*shared).map.state;
            copy_together(with_exposed_provenance_mut(home as usize), &raw mut (*shared).state);
            if arch::is_leader() {
                (*shared).home = home;
            }
            arch::sync();
        }
    }

    /// # Safety
    ///
    /// `take_up` was called, and is not called again while the worker is used.
    #[inline(always)]
    pub unsafe fn worker(self) -> Worker<'static> {
        // SAFETY: `take_up` copied a valid map, which stays until its next call. `start` wrote the directory.
        unsafe { Worker::new(&(*shared()).map, &(*shared()).directory) }
    }

    /// Where the calling lane records the location of a panic, while it is in a handler.
    #[inline]
    pub fn site(self) -> Option<*mut Site> {
        // SAFETY: `start` wrote `home`, and a warp that has one has a map.
        unsafe {
            let sites = || with_exposed_provenance_mut::<Site>((*shared()).map.sites as usize);
            ((*shared()).home != 0).then(|| sites().wrapping_add(arch::lane() as usize))
        }
    }

    /// Puts the worker's state back, and counts the warp as having left. Any lanes may call this, and the first does
    /// the work. The state does not change while handlers run, so the panic handler may call it too.
    #[inline(never)]
    pub fn leave(self) {
        let shared = shared();
        // SAFETY: one lane gets past the claim, and `home` is where the state came from.
        unsafe {
            if ptx::claim(&raw mut (*shared).has_left) {
                if (*shared).home != 0 {
                    let (from, to) = (
                        (&raw const (*shared).state).cast::<u64>(),
                        with_exposed_provenance_mut::<u64>((*shared).home as usize),
                    );
                    // Copied as volatile words. The compiler would turn one assignment, or reads that are not volatile,
                    // into a loop over bytes.
                    for word in 0..size_of::<WorkerState>() / 8 {
                        to.add(word).write(from.add(word).read_volatile());
                    }
                }
                count_as_left(self.word(offset_of!(GridState, left)));
            }
        }
    }
}

// SAFETY: the pages are the pool's, the state is in this block's shared memory, and the host gives every kernel on the
// GPU a stream.
unsafe impl Platform for Warp {
    const BATCHES: u32 = 1;
    /// One step serves every tier, since a branch that the whole warp takes together costs less than a second copy of
    /// every handler.
    const LEVEL: Level = Level::CHECKED;
    const HAS_GATEWAYS: bool = true;

    #[inline(always)]
    fn wall(&self) -> Stamp {
        // SAFETY: `start` wrote it.
        let wall = unsafe { (*shared()).wall_micros };
        Stamp::from_micros(wall.wrapping_add(self.elapsed_nanos() / 1000))
    }

    /// Only the host can add pages, and only while the grid is away.
    #[inline]
    fn take_page(&self) -> Option<u64> {
        let page = self.pages().take();
        if page.is_none() {
            self.dismiss(GridState::NO_PAGE);
        }
        page
    }

    #[inline]
    unsafe fn give_page(&self, page: u64) {
        // SAFETY: the page came from this pool through `take_page`, and nobody uses it any more.
        unsafe { self.pages().give(page) };
    }

    #[inline]
    fn charge_page(&self) {
        self.word(offset_of!(GridState, page_budget.charged)).fetch_add(1);
    }

    #[inline]
    fn refund_page(&self) {
        self.word(offset_of!(GridState, page_budget.charged)).fetch_add(u64::MAX);
    }

    #[inline]
    fn grow(&self) -> bool {
        self.dismiss(GridState::NO_SLOT);
        false
    }

    #[inline(always)]
    fn state_copy(&self) -> Option<u64> {
        Some(ptx::shared().wrapping_add(offset_of!(Shared, state)).expose_provenance() as u64)
    }

    #[inline(always)]
    fn announce_change(&self) {
        self.set_active(true);
    }

    #[inline(always)]
    fn has_doors(&self) -> bool {
        true
    }
}

impl Executor for Warp {
    type Method = ByWarp;
}

//! What a panic does on the GPU: it records where, ends its lane, and asks for a new launch.

use core::panic::PanicInfo;
use core::ptr::null_mut;

use portable_atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
use warpring_core::raw::{Grid, Site};

use crate::ptx;

/// The current launch's argument.
static GRID: AtomicPtr<Grid> = AtomicPtr::new(null_mut());

/// For each warp, the array of sites of the worker that it is stepping.
static SITES: [AtomicPtr<Site>; Grid::MAX_BLOCKS as usize] =
    [const { AtomicPtr::new(null_mut()) }; _];

#[inline]
fn sites() -> &'static AtomicPtr<Site> {
    &SITES[(ptx::block() % Grid::MAX_BLOCKS) as usize]
}

/// Each lane calls this first.
#[inline]
pub fn begin(grid: *mut Grid) {
    GRID.store(grid, Relaxed);
}

/// Each lane calls this before a handler, with its own element of the array.
#[inline]
pub fn record_in(site: *mut Site) {
    sites().store(site.wrapping_sub(ptx::lane() as usize), Relaxed);
}

/// The lane's journal already says that its handler panicked. The first step of the new launch
/// finishes the batch.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    let sites = sites().load(Relaxed);
    // SAFETY: only a handler can panic, so this lane has stored both pointers in this step. The
    // site is the lane's own, and `broken` is only accessed atomically.
    unsafe {
        if let Some(location) = info.location() {
            (*sites.add(ptx::lane() as usize)).record(location.file(), location.line());
        }
        AtomicU64::from_ptr(&raw mut (*GRID.load(Relaxed)).broken).store(1, Relaxed);
    }
    ptx::exit()
}

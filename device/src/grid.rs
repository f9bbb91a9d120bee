//! The resident grid's loop.

use core::ptr::with_exposed_provenance;

use portable_atomic::{AtomicU64, Ordering::Relaxed};
use warpring_core::raw::{Actors, Directory, Grid, Program, Step, Worker, WorkerMap};

use crate::warp::Warp;
use crate::{panic, ptx};

/// The longest pause between two polls of an idle warp. Each poll is a read over PCIe.
const MAX_PAUSE_NANOS: u32 = 2048;

/// Steps this warp's share of the workers until the host says stop or the lease is over. Every
/// launch makes at least one pass, so even the shortest lease makes progress.
///
/// # Safety
///
/// The grid was launched in blocks of one warp. `grid`, its workers and its directory are valid until
/// it has left, and each worker meets the requirements of `step` for its actor type in `P`.
#[inline]
pub unsafe fn run<P: Program>(grid: *mut Grid) {
    panic::begin(grid);
    // SAFETY: the host writes none of these during a launch, but for `stop`, which is atomic.
    let (workers, count, directory, lease, wall, stop) = unsafe {
        (
            with_exposed_provenance::<WorkerMap>((*grid).workers as usize),
            (*grid).worker_count as u32,
            Directory::new((*grid).routes, (*grid).route_count as u32),
            (*grid).lease_nanos,
            (*grid).wall_micros,
            AtomicU64::from_ptr(&raw mut (*grid).stop),
        )
    };
    let mut warp = Warp::start(wall, directory);
    let mut idle_passes = 0u32;
    loop {
        // Asked before the pass and used after it, so that this read overlaps the workers' polls.
        let stopping = if ptx::lane() == 0 { stop.load(Relaxed) } else { 0 };
        idle_passes = idle_passes.saturating_add(1);
        let mut number = ptx::block();
        while number < count {
            // SAFETY: `number` is in the array, and no other warp takes it.
            let step = unsafe {
                let map = &*workers.add(number as usize);
                P::Actors::step(map.actor_type, Worker::new(map), &mut warp)
            };
            match step {
                Step::Idle | Step::Blocked => {}
                Step::Trickled | Step::Worked => idle_passes = 0,
                Step::Broken => return,
            }
            number = number.wrapping_add(ptx::blocks());
        }
        if ptx::ballot(stopping != 0 || warp.elapsed_nanos() >= lease) != 0 {
            return;
        }
        if idle_passes != 0 {
            ptx::sleep(idle_passes.saturating_mul(16).min(MAX_PAUSE_NANOS));
        }
    }
}

//! Copies the workers' statuses to the host.
//!
//! One warp does it for the whole grid, so that the order of a [`Status`]'s groups also holds between
//! workers. It reads every worker's later groups first, and writes every worker's earlier groups first.

use core::ops::Range;

use crate::raw::arch::{self, LANES, fence, host_fence};
use crate::raw::mem::StatusView;
use crate::raw::{AtomicWord, Status, WorkerMap};

/// In the gateway's copy of a status, `Status::reserved` is a dirty flag.
const CHANGED: u32 = Status::STARTS.end;

/// Makes one pass over all workers. Returns whether any status had changed.
///
/// # Safety
///
/// Every lane of one warp of the grid makes this call, and each map meets the requirements of
/// `StatusView::new`.
#[inline(always)]
pub unsafe fn publish_status(maps: &[WorkerMap]) -> bool {
    let own = || {
        let mut next = arch::lane() as usize;
        let maps = core::iter::from_fn(move || {
            next += LANES as usize;
            maps.get(next - LANES as usize)
        });
        // SAFETY: each map's memory is valid, only this warp publishes statuses, and each lane takes its own workers.
        maps.map(|map| unsafe { StatusView::new(map) })
    };
    // Every step that makes progress changes the beat, which is in `ENDS`. So `STARTS` need not be polled.
    let (acknowledged, mut has_changed) = (read_all(own(), Status::ACKNOWLEDGEMENTS), false);
    if acknowledged {
        fence!("read-acknowledgements");
    }
    has_changed |= acknowledged | read_all(own(), Status::ENDS);
    if !arch::any(has_changed) {
        return false;
    }

    arch::sync();
    fence!("read-ends");
    arch::sync();
    read_all(own(), Status::STARTS);
    write_all(own(), Status::STARTS);
    arch::sync();
    // This fence also publishes what the workers wrote to the host's memory themselves, such as reports.
    host_fence!("write-starts");
    write_all(own(), Status::ENDS);
    if arch::any(acknowledged) {
        host_fence!("write-ends");
        write_all(own(), Status::ACKNOWLEDGEMENTS);
    }
    own().for_each(|worker| worker.last_read(CHANGED).set(0));
    true
}

/// Adds a warp to the count of those that have left the grid. It shows no status after this.
#[inline(always)]
pub fn count_as_left(left: AtomicWord<'_>) {
    fence!("leave");
    left.fetch_add(1);
}

/// Whether all `others` have left. If so, the next pass finds their final statuses, and can be the last.
#[inline(always)]
pub fn have_all_left(left: AtomicWord<'_>, others: u64) -> bool {
    let have_left = left.load() == others;
    if have_left {
        // Pairs with the fence in `count_as_left`.
        fence!("begin-last-pass");
    }
    have_left
}

/// Reads one group of each status. Returns whether any word was new.
#[inline(always)]
fn read_all(workers: impl Iterator<Item = StatusView>, group: Range<u32>) -> bool {
    let mut has_changed = false;
    for worker in workers {
        // All loads come first, so that they overlap.
        let (mut values, mut differs) = ([0; 8], false);
        for (value, word) in values.iter_mut().zip(group.clone()) {
            *value = worker.shown(word).load();
        }
        for (value, word) in values.iter().zip(group.clone()) {
            differs |= worker.last_read(word).get() != *value;
        }
        if differs {
            values
                .iter()
                .zip(group.clone())
                .for_each(|(value, word)| worker.last_read(word).set(*value));
            worker.last_read(CHANGED).set(1);
            has_changed = true;
        }
    }
    has_changed
}

#[inline(always)]
fn write_all(workers: impl Iterator<Item = StatusView>, group: Range<u32>) {
    for worker in workers.filter(|worker| worker.last_read(CHANGED).get() != 0) {
        group.clone().for_each(|word| worker.published(word).store(worker.last_read(word).get()));
    }
}

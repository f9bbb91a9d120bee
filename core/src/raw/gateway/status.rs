//! Copies each status that has changed to the host, with its kernel's totals, and names its worker in a log.
//!
//! A [`Status`] has three groups of words, which must become visible in this order: the starts of messages, their ends,
//! and the acknowledgements of commands. One warp copies for the whole grid, so that the order also holds between
//! workers. It reads every worker's later groups first, and writes every worker's earlier groups first.
//!
//! It also keeps each kernel's totals of messages begun and ended. So `Runtime::quiescence`, which waits until no
//! message is under way, reads only a few words for each kernel.

use core::ops::Range;

use crate::raw::arch::{self, fence, host_fence};
use crate::raw::mem::{Cohort, StatusView};
use crate::raw::{Activity, AtomicWord, ChangeLog, Status, Total, WorkerMap};

/// The position of `Status::reserved`. In the gateway's copy of a status, it has a bit for each word that the host has
/// yet to get.
const UNPUBLISHED: u32 = Status::STARTS.end;

/// The mask of a group's words, as in the word `UNPUBLISHED`.
const fn bits(group: Range<u32>) -> u64 {
    (1 << group.end) - (1 << group.start)
}

/// The status gateway of one launch. Every lane has a copy.
#[derive(Debug)]
pub struct StatusGateway<'a> {
    maps: &'a [WorkerMap],
    /// Worker warp `n` has every `warps`th map from the `n`th on.
    warps: u32,
    activity: Activity<'a>,
    log: ChangeLog<'a>,
    logged: u32,
}

impl<'a> StatusGateway<'a> {
    /// # Safety
    ///
    /// Every lane of one warp of the grid makes this call, and then the same calls on the value. Each map meets the
    /// requirements of `StatusView::new`.
    #[inline(always)]
    pub unsafe fn new(
        maps: &'a [WorkerMap],
        warps: u32,
        activity: Activity<'a>,
        log: ChangeLog<'a>,
    ) -> Self {
        Self { maps, warps, activity, log, logged: 0 }
    }

    /// Makes one pass. Returns whether any status had changed.
    #[inline(always)]
    pub fn publish(&mut self) -> bool {
        let mut is_watching = false;
        for cohort in self.cohorts() {
            let warps = cohort.take();
            is_watching |= warps != 0;
            if cohort.note().get() != warps {
                cohort.note().set(warps);
            }
        }
        if !arch::any(is_watching) {
            return false;
        }
        // Every step that makes progress changes `Status::beat`, which is in `ENDS`. So `STARTS` need not be polled.
        let acknowledged = self.read(Status::ACKNOWLEDGEMENTS);
        if acknowledged {
            fence!("read-acknowledgements");
        }
        if !arch::any(acknowledged | self.read(Status::ENDS)) {
            return false;
        }

        arch::sync();
        fence!("read-ends");
        arch::sync();
        // The messages that have ended may come from warps that became active during this pass.
        self.cohorts().for_each(|cohort| cohort.note().set(cohort.note().get() | cohort.look()));
        self.read(Status::STARTS);
        arch::sync();
        self.write(Status::STARTS);
        self.write_totals(&[Total::Staged], Status::STARTS);
        arch::sync();
        // This fence also publishes what the workers wrote to the host's memory themselves, such as reports.
        host_fence!("write-starts");
        self.write(Status::ENDS);
        arch::sync();
        if arch::any(acknowledged) {
            host_fence!("write-ends");
            self.write(Status::ACKNOWLEDGEMENTS);
            arch::sync();
        }
        // Pairs with the load in `ChangeLog::read`, and with the host's loads of the totals.
        host_fence!("write-statuses");
        self.write_totals(&[Total::MailboxTail, Total::InboxTail], Status::ENDS);
        self.log_changes();
        true
    }

    /// Clears the bits of the active warps for the next launch. Every worker warp has left, and `publish` has run
    /// since.
    #[inline(always)]
    pub fn finish(self) {
        self.cohorts().for_each(Cohort::clear);
    }

    #[inline(always)]
    fn cohorts(&self) -> impl Iterator<Item = Cohort<'a>> + use<'a> {
        self.activity.cohorts(self.warps)
    }

    /// The workers of those warps of a cohort that this pass reads. A *cohort* is the 16 warps whose activity bits
    /// share a word, and its *note* says which of them to read.
    #[inline(always)]
    fn workers_of(&self, cohort: Cohort<'a>) -> impl Iterator<Item = StatusView<'a>> + use<'a> {
        let (maps, stride, mut warps) = (self.maps, self.warps, cohort.note().get());
        let mut next = maps.len() as u32;
        core::iter::from_fn(move || {
            if next as usize >= maps.len() && warps != 0 {
                (next, warps) = (cohort.first_of(warps), warps & (warps - 1));
            }
            let map = maps.get(next as usize)?;
            next += stride;
            // SAFETY: each map's memory is valid, only this warp publishes statuses, and each lane has its own cohorts.
            Some(unsafe { StatusView::new(map) })
        })
    }

    /// Calls `each` with those of this lane's workers that the pass watches.
    #[inline(always)]
    fn for_each(&self, mut each: impl FnMut(StatusView<'a>)) {
        for cohort in self.cohorts() {
            for worker in self.workers_of(cohort) {
                arch::no_unrolling();
                each(worker);
            }
        }
    }

    /// Reads one group of each status, and notes the words that are new. Returns whether any was.
    #[inline(always)]
    fn read(&self, group: Range<u32>) -> bool {
        let mut has_changed = false;
        self.for_each(
            #[inline(always)]
            |worker| {
                // All loads come first, so that they overlap.
                let (mut values, mut news) = ([0; 8], 0);
                for (value, word) in values.iter_mut().zip(group.clone()) {
                    *value = worker.shown(word).load();
                }
                for (value, word) in values.iter().zip(group.clone()) {
                    news |= u64::from(worker.last_read(word).get() != *value) << word;
                }
                if news != 0 {
                    for (&value, word) in values.iter().zip(group.clone()) {
                        if let Some(&total) = Total::ALL.iter().find(|total| total.word() == word) {
                            worker
                                .total(total)
                                .fetch_add(value.wrapping_sub(worker.last_read(word).get()));
                        }
                        worker.last_read(word).set(value);
                    }
                    worker.last_read(UNPUBLISHED).set(worker.last_read(UNPUBLISHED).get() | news);
                    has_changed = true;
                }
            },
        );
        has_changed
    }

    /// Writes the words of a group that are new. Each is a write of its own over PCIe, and a step changes only a few.
    #[inline(always)]
    fn write(&self, group: Range<u32>) {
        self.for_each(
            #[inline(always)]
            |worker| {
                let news = worker.last_read(UNPUBLISHED).get();
                for word in group.clone().filter(|word| news >> word & 1 != 0) {
                    worker.published(word).store(worker.last_read(word).get());
                }
            },
        );
    }

    /// Writes these totals to the host, for each kernel with a worker that has new words in `group`. The lanes have
    /// passed a barrier since they added to the totals, so lanes with the same kernel write the same values.
    #[inline(always)]
    fn write_totals(&self, totals: &[Total], group: Range<u32>) {
        self.for_each(
            #[inline(always)]
            |worker| {
                if worker.last_read(UNPUBLISHED).get() & bits(group.clone()) != 0 {
                    totals.iter().for_each(|&total| {
                        worker.published_total(total).store(worker.total(total).load())
                    });
                }
            },
        );
    }

    /// Logs the workers that have new ends or acknowledgements, and clears each worker's `UNPUBLISHED` bits.
    #[inline(always)]
    fn log_changes(&mut self) {
        for cohort in self.cohorts() {
            let mut workers = self.workers_of(cohort);
            loop {
                let worker = workers.next();
                if !arch::any(worker.is_some()) {
                    break;
                }
                let changed = worker.filter(|worker| {
                    worker.last_read(UNPUBLISHED).get() & !bits(Status::STARTS) != 0
                });
                let lanes = arch::ballot(changed.is_some());
                if let Some(StatusView { map, .. }) = changed {
                    self.log.write(
                        self.logged.wrapping_add(arch::rank(lanes)),
                        map.route.kernel,
                        map.number,
                    );
                }
                worker.inspect(|worker| worker.last_read(UNPUBLISHED).set(0));
                self.logged = self.logged.wrapping_add(lanes.count_ones());
                // Another lane may write the same entry a lap later.
                arch::sync();
            }
        }
    }
}

/// Adds a warp to the count of those that have left the grid. The warp must change no status after this.
#[inline(always)]
pub fn count_as_left(left: AtomicWord<'_>) {
    fence!("leave");
    left.fetch_add(1);
}

/// Whether all the `others` warps have left. If so, the status gateway's next pass finds their final statuses, and can
/// be the last.
#[inline(always)]
pub fn have_all_left(left: AtomicWord<'_>, others: u64) -> bool {
    let have_left = left.load() == others;
    if have_left {
        // Pairs with the fence in `count_as_left`.
        fence!("begin-last-pass");
    }
    have_left
}

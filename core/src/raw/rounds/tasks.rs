//! Whose turn it is at the actors of a kernel that moves in rounds.
//!
//! Between rounds they are its worker's, which handles their messages. The worker hands them to the
//! *helpers* by opening a *stage*, which is some number of *tasks*. Any helper claims a task from a cursor, and
//! counts it as done. Whoever counts the last one opens the next stage, or hands the actors back.
//!
//! That count is the barrier, and nobody waits at it. So any number of helpers will do, a thread can serve
//! other kernels between two tasks, and the grid can leave.

use core::mem::offset_of;

use super::memory::RoundMemory;
use crate::raw::arch::{self, acquire, fence};
use crate::raw::mem::{AtomicWord, Payload, Place, element, pointer};
use crate::raw::{Failure, PanicRecord, Part, Signal, Site};

impl<'a> RoundMemory<'a> {
    /// A share's cursor. Its upper half is the end of the share's tasks, and its lower half the next unclaimed task.
    #[inline(always)]
    fn cursor(self, share: u32) -> AtomicWord<'a> {
        self.signal_line(Signal::COUNT + share)
    }

    /// Every lane calls this, once it has written all that the stage's tasks read.
    #[inline(always)]
    pub(crate) fn open_stage(self, tasks: u32) {
        let shares = self.shape().shares;
        arch::sync();
        if arch::is_leader() {
            self.signal(Signal::Done).store(0);
            // Pairs with the fence in `claim_task`.
            fence!("open-stage");
            let each = tasks.div_ceil(shares.max(1));
            for share in 0..shares {
                let [first, end] = [share, share + 1].map(|at| (at * each).min(tasks));
                if first != end {
                    self.cursor(share).store(u64::from(end) << 32 | u64::from(first));
                }
            }
        }
    }

    /// Every lane calls this. It takes a task of the helper's own share if there is one, and else another's.
    #[inline(always)]
    pub(crate) fn claim_task(self, own: u32) -> Option<u32> {
        let free = |cursor: u64| Some(cursor as u32).filter(|&next| next < (cursor >> 32) as u32);
        let claim = || {
            let shares = self.shape().shares;
            let mut share = own.checked_rem(shares)?;
            for _ in 0..shares {
                let cursor = self.cursor(share);
                // A cursor that has run out is only read, so that its lower half never overflows.
                if free(cursor.load()).is_some()
                    && self.signal(Signal::Broken).load() == 0
                    && let Some(task) = free(cursor.fetch_add(1))
                {
                    fence!("claim-task");
                    return Some(task);
                }
                share = if share + 1 == shares { 0 } else { share + 1 };
            }
            None
        };
        u32::try_from(arch::from_leader(|| claim().map_or(u64::MAX, u64::from))).ok()
    }

    /// Every lane calls this when its task is done, which ran this many handlers. The stage's last task gets
    /// how many they all ran, and sees all that they wrote.
    #[inline(always)]
    pub(crate) fn finish_task(self, tasks: u32, ran: u32) -> Option<u32> {
        arch::sync();
        let finish = || {
            // Pairs with the fence below.
            fence!("finish-task");
            let own = 1 << 32 | u64::from(ran);
            let done = self.signal(Signal::Done).fetch_add(own) + own;
            if (done >> 32) as u32 != tasks {
                return u64::MAX;
            }
            fence!("finish-stage");
            u64::from(done as u32)
        };
        u32::try_from(arch::from_leader(finish)).ok()
    }

    /// Gives the actors back to the worker. Every lane of the helper that ended the last stage calls this.
    #[inline(always)]
    pub(crate) fn hand_back(self) {
        arch::sync();
        if arch::is_leader() {
            // Pairs with the load in `is_workers`.
            fence!("hand-back");
            self.signal(Signal::IsRunning).store(0);
        }
    }

    /// Whether the worker has the actors. Every lane of the worker calls this, with the number of the grid's launch.
    #[inline(always)]
    pub(crate) fn is_workers(self, launch: u64) -> bool {
        let is_back = || {
            // A stage that a panic broke never ends. But none of its tasks outlives its launch, and none
            // is claimed afterwards.
            let broken = self.signal(Signal::Broken).load();
            acquire!(self.signal(Signal::IsRunning), "take-actors") == 0
                || broken != 0 && broken != launch
        };
        arch::from_leader(|| is_back().into()) != 0
    }

    /// Notes a failure. Returns whether it is that of the lowest index so far.
    #[inline(always)]
    pub(crate) fn fail(self, failure: Failure) -> bool {
        self.signal(Signal::Failure).fetch_max(failure.0) < failure.0
    }

    #[inline(always)]
    fn panic_record(self, number: u32) -> u64 {
        element(self.address(Part::Panics), number, size_of::<PanicRecord>() as u32)
    }

    /// Notes a panic in the code of the actor at `index`, or of `Failure::NOBODY`, and stops that actor, whose
    /// state may be half written. A `launch` other than 0 says that the panic's task will never be done.
    ///
    /// # Safety
    ///
    /// The caller has a task of this kernel's, or is ending a stage.
    #[inline]
    pub unsafe fn note_panic(self, index: u32, launch: u64, locate: impl FnOnce(&mut Site)) {
        let failure = Failure::new(index, Failure::PANIC, 0);
        if launch != 0 {
            self.signal(Signal::Broken).store(launch);
        }
        if index < self.shape().slots {
            self.generations().store(index, self.generations().load(index) | 1);
        }
        // Only a panic with the lowest index so far takes a record, so that records rarely run out.
        if self.fail(failure)
            && let number = self.signal(Signal::Panics).fetch_add(1)
            && number < PanicRecord::COUNT.into()
        {
            // SAFETY: the record is in its part, and is this lane's until the worker has the actors again.
            let record = unsafe { &mut *pointer::<PanicRecord>(self.panic_record(number as u32)) };
            record.failure = failure;
            locate(&mut record.site);
        }
    }

    /// The bytes of a failure's `Site`, if it is a panic that has a record. The worker has the actors.
    #[inline]
    pub(crate) fn site_of(self, failure: Failure) -> Option<Payload<'a>> {
        // SAFETY: each record is in its part, and no helper is running.
        unsafe {
            let mut records = (0..PanicRecord::COUNT).map(|number| self.panic_record(number));
            let record = records.find(|&record| {
                arch::no_unrolling();
                Place::<Failure>::at(record).get() == failure
            })?;
            Some(Payload::at(
                record + offset_of!(PanicRecord, site) as u64,
                size_of::<Site>() as u32,
            ))
        }
    }
}

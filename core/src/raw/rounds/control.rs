//! Whose turn it is at the actors of a kernel that moves in rounds, and the barrier between two stages.
//!
//! Between rounds the actors are the worker's, which handles their messages. It hands them to the *helpers*, which go
//! through one *stage* after another. A stage is cut into *tasks*, and whoever finishes the last one picks the next
//! stage, or hands the actors back.
//!
//! - **Threads** claim tasks from cursors, and never wait. So any number of them will do, and each can serve other
//!   kernels between two tasks.
//! - **On a GPU** each block of threads is one task of every stage, and waits until the next is opened.

use core::mem::offset_of;

use super::{
    Failure, PanicRecord, RoundHeader, RoundOrders, RoundRecord, RoundState, Signal, Stage, Turn,
};
use crate::Data;
use crate::raw::arch::{acquire, fence};
use crate::raw::mem::{
    AtomicWord, HostWord, Payload, Place, SharedPart, element, pointer, write_payload,
};
use crate::raw::{LINE, Site, Word, WorkerMap};

/// The [`RoundHeader`] of a kernel. One lane at a time makes each call.
#[derive(Clone, Copy, Debug)]
pub struct RoundControl<'a> {
    pub(crate) worker: &'a WorkerMap,
}

/// The address of a field of the header. The sum wraps and is not checked, since the GPU's panic handler uses it, and
/// must not panic itself.
macro_rules! field {
    ($control:expr, $name:ident) => {
        $control.address().wrapping_add(offset_of!(RoundHeader, $name) as u64)
    };
}

impl<'a> RoundControl<'a> {
    /// `None` unless the worker's kernel moves in rounds.
    ///
    /// # Safety
    ///
    /// The map's regions are valid for `'a`, and were seeded.
    #[inline(always)]
    pub unsafe fn of(worker: &'a WorkerMap) -> Option<Self> {
        (worker.rounds != 0).then_some(Self { worker })
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.worker.rounds
    }

    #[inline(always)]
    pub fn map_address(self) -> u64 {
        field!(self, map)
    }

    #[inline(always)]
    pub fn state_address(self) -> u64 {
        field!(self, state)
    }

    #[inline(always)]
    pub(crate) fn signal(self, signal: Signal) -> AtomicWord<'a> {
        // SAFETY: the header has an atomic word for each signal.
        unsafe { AtomicWord::at(element(field!(self, signals), signal as u32, 8)) }
    }

    /// Reads a signal that nobody else is using, and resets it to 0.
    #[inline(always)]
    pub(crate) fn take(self, signal: Signal) -> u64 {
        let value = self.signal(signal).load();
        self.signal(signal).store(0);
        value
    }

    #[inline(always)]
    pub(crate) fn state(self) -> Place<'a, RoundState> {
        // SAFETY: the header has a `RoundState`. Only the leader of whoever has the actors writes it, between stages.
        unsafe { Place::at(self.state_address()) }
    }

    #[inline(always)]
    pub(crate) fn orders(self) -> Place<'a, RoundOrders> {
        // SAFETY: the header has a `RoundOrders`, which only the worker uses.
        unsafe { Place::at(field!(self, orders)) }
    }

    #[inline(always)]
    pub(crate) fn host_word(self, word: Word) -> HostWord<'a> {
        SharedPart(self.worker).word(word)
    }

    #[inline(always)]
    fn record_address(self, number: u64) -> u64 {
        let place = number as u32 % RoundRecord::COUNT;
        element(field!(self, history), place, size_of::<RoundRecord>() as u32)
    }

    /// The bytes of the record of round `number`, where the first round is 1.
    #[inline(always)]
    pub(crate) fn record(self, number: u64) -> Payload<'a> {
        // SAFETY: the record is in the history, and is the worker's while that has the actors.
        unsafe { Payload::at(self.record_address(number), size_of::<RoundRecord>() as u32) }
    }

    /// Writes the record of the round that has just ended.
    #[inline(always)]
    pub(crate) fn set_record<T: Data>(self, state: &RoundState, total: T) {
        const { assert!(size_of::<T>() <= RoundRecord::MAX_TOTAL) };
        let (address, is_asleep) =
            (self.record_address(state.number), state.next_time() == u64::MAX);
        let flags = u64::from(is_asleep) << 32 | u64::from(state.is_finished) << 48;
        // SAFETY: the record is in the history, these are its first fields, and the total fits.
        unsafe {
            Place::at(address).set([
                state.number,
                state.now,
                state.ran,
                flags | u64::from(state.alive),
            ]);
            write_payload(pointer(address + offset_of!(RoundRecord, total) as u64), total);
        }
    }

    /// Gives the actors to the worker, the helpers or the host, who then sees all that the caller has written.
    #[inline(always)]
    pub fn pass_to(self, turn: Turn) {
        // The host reads its word only between two launches.
        self.host_word(Word::ROUND_TURN).store(turn as u64);
        // Pairs with the load in `is_turn_of`.
        fence!("pass-actors");
        self.signal(Signal::Turn).store(turn as u64);
    }

    #[inline(always)]
    pub fn is_turn_of(self, turn: Turn) -> bool {
        acquire!(self.signal(Signal::Turn), "take-actors") == turn as u64
    }

    /// Counts a task as done. It returns `true` for the stage's last one, whose caller then sees all that they wrote.
    #[inline(always)]
    pub fn finish_task(self, tasks: u32) -> bool {
        // Pairs with the fence below.
        fence!("finish-task");
        let is_last = self.signal(Signal::Done).fetch_add(1) + 1 == u64::from(tasks);
        if is_last {
            fence!("finish-stage");
            self.signal(Signal::Done).store(0);
        }
        is_last
    }

    /// Notes a failure. Returns whether it is that of the lowest index so far.
    #[inline(always)]
    pub(crate) fn fail(self, failure: Failure) -> bool {
        self.signal(Signal::Failure).fetch_max(failure.0) < failure.0
    }

    #[inline(always)]
    fn panic_record(self, number: u32) -> u64 {
        element(field!(self, panics), number, size_of::<PanicRecord>() as u32)
    }

    /// Notes a panic in the code of the actor at `index`, or of `Failure::NOBODY`, and stops that actor, whose
    /// state may be half written.
    ///
    /// # Safety
    ///
    /// The caller has a task of this kernel's, or is ending a stage.
    #[inline]
    pub unsafe fn note_panic(self, index: u32, locate: impl FnOnce(&mut Site)) {
        // SAFETY: the caller has a task, or is ending a stage.
        let memory = unsafe { super::RoundMemory::new(self) };
        if index < memory.shape().slots {
            let generations = memory.numbers(super::Part::Generations);
            generations.store(index, generations.load(index) | 1);
        }
        // Only a panic with the lowest index so far takes a record, so that records rarely run out.
        let failure = Failure::new(index, Failure::PANIC, 0);
        if self.fail(failure)
            && let number = self.signal(Signal::Panics).fetch_add(1)
            && number < PanicRecord::COUNT.into()
        {
            // SAFETY: the record is in the header, and is this lane's until the worker has the actors again.
            let record = unsafe { &mut *pointer::<PanicRecord>(self.panic_record(number as u32)) };
            record.failure = failure;
            locate(&mut record.site);
        }
    }

    /// The bytes of a failure's `Site`, if it is a panic that has a record. The worker has the actors.
    #[inline]
    pub(crate) fn site_of(self, failure: Failure) -> Option<Payload<'a>> {
        // SAFETY: each record is in the header, and no helper is running.
        unsafe {
            let mut records = (0..PanicRecord::COUNT).map(|number| self.panic_record(number));
            let record = records.find(|&record| {
                crate::raw::arch::no_unrolling();
                Place::<Failure>::at(record).get() == failure
            })?;
            let site = record + offset_of!(PanicRecord, site) as u64;
            Some(Payload::at(site, size_of::<Site>() as u32))
        }
    }
}

/// The most items of a task on a thread, which serves its other kernels between two tasks.
const MAX_TASK_SIZE: u32 = 32;

/// How threads share a stage.
impl<'a> RoundControl<'a> {
    #[inline(always)]
    fn shares(self) -> u32 {
        // SAFETY: the header has this word, which only the seed writes.
        unsafe { *pointer::<u64>(field!(self, shares)) as u32 }
    }

    /// A share's cursor. Its upper half is the end of the share's tasks, and its lower half the next unclaimed task.
    #[inline(always)]
    fn cursor(self, share: u32) -> AtomicWord<'a> {
        let share = share % super::RoundShape::MAX_SHARES;
        // SAFETY: the header has an atomic word for each share, each on a line of its own.
        unsafe { AtomicWord::at(element(field!(self, cursors), share, LINE as u32)) }
    }

    /// How many of a stage's items make a task, and how many tasks that gives.
    #[inline(always)]
    pub(crate) fn cut(self, items: u32) -> (u32, u32) {
        let size = (items / (8 * self.shares()).max(1)).clamp(1, MAX_TASK_SIZE);
        (size, items.div_ceil(size).max(1))
    }

    /// Lets threads claim this many tasks. They see all that the caller has written.
    #[inline(always)]
    pub(crate) fn open_stage(self, tasks: u32) {
        let shares = self.shares();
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

    /// Takes a task of the thread's own share if there is one, and else another's.
    #[inline(always)]
    pub(crate) fn claim_task(self, own: u32) -> Option<u32> {
        let free = |cursor: u64| Some(cursor as u32).filter(|&next| next < (cursor >> 32) as u32);
        let shares = self.shares();
        let mut share = own.checked_rem(shares)?;
        for _ in 0..shares {
            let cursor = self.cursor(share);
            // A cursor that has run out is only read, so that its lower half never overflows.
            if free(cursor.load()).is_some()
                && let Some(task) = free(cursor.fetch_add(1))
            {
                fence!("claim-task");
                return Some(task);
            }
            share = if share + 1 == shares { 0 } else { share + 1 };
        }
        None
    }

    /// How many slots and letters the helpers are waiting for, if they are.
    #[inline]
    pub fn wanted_room(self) -> Option<[u32; 2]> {
        self.is_turn_of(Turn::Growth).then(|| self.state().get().wanted)
    }

    /// Lets the helpers go on after `wanted_room`, whether or not the kernel has grown.
    #[inline]
    pub fn end_growth(self) {
        self.pass_to(Turn::Helpers);
        self.open_stage(1);
    }
}

/// How the blocks of a GPU share a stage.
impl RoundControl<'_> {
    /// The value to pass to `poll_stage` when waiting for the next stage.
    #[inline(always)]
    pub fn opened(self) -> u64 {
        self.signal(Signal::Opened).load()
    }

    /// Lets the blocks go on to the stage that the state now has, or has them leave. They see all that the caller has written.
    #[inline(always)]
    pub fn release_blocks(self, opened: u64, leaves: bool) {
        // Pairs with the load in `poll_stage`.
        fence!("release-blocks");
        self.signal(Signal::Opened).store((opened | 1) + 1 + u64::from(leaves));
    }

    /// Looks whether the stage after `opened` is open. If so, returns the new value of `Signal::Opened`, which is odd if
    /// the blocks are to leave.
    #[inline(always)]
    pub fn poll_stage(self, opened: u64) -> Option<u64> {
        match acquire!(self.signal(Signal::Opened), "await-stage") {
            now if now != opened => Some(now),
            _ => (self.signal(Signal::IsBroken).load() != 0).then_some(1),
        }
    }

    /// Gives up on a stage that a panic has left unfinished. The worker runs again only after all blocks have left.
    #[inline]
    pub fn break_stage(self) {
        self.signal(Signal::IsBroken).store(1);
        self.pass_to(Turn::Worker);
    }
}

impl Stage {
    /// Who has the actors in this stage.
    #[inline(always)]
    pub fn turn(self) -> Turn {
        match self {
            Self::NONE => Turn::Worker,
            Self::GROW => Turn::Growth,
            _ => Turn::Helpers,
        }
    }
}

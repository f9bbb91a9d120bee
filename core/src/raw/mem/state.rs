//! A worker's `WorkerState`, not an actor's state, which all its lanes read and only the leader writes.

use core::ops::{Deref, Range};

use super::place::{AtomicWord, Place, element, pointer};
use super::{Page, Ring, Worker};
use crate::raw::arch::{self, LANES};
use crate::raw::{Platform, Word, WorkerState};

/// Access to the `WorkerState`. Each lane has one view. They all call [`update`](Self::update) together, and it needs
/// `&mut`, so no lane holds a reference while the leader writes.
#[derive(Debug)]
pub(crate) struct StateView<'a> {
    pub worker: Worker<'a>,
    state: *mut WorkerState,
}

impl Deref for StateView<'_> {
    type Target = WorkerState;

    #[inline(always)]
    fn deref(&self) -> &WorkerState {
        // SAFETY: the state is this executor's, and is written only inside `update`.
        unsafe { &*self.state }
    }
}

impl<'a> StateView<'a> {
    /// # Safety
    ///
    /// Every lane makes this call, and then the same calls to `update`. No lane has a reference from
    /// another view of this worker meanwhile.
    #[inline(always)]
    pub unsafe fn new(worker: Worker<'a>, platform: &impl Platform) -> Self {
        Self { worker, state: pointer(platform.state_copy().unwrap_or(worker.map.state)) }
    }

    /// Gives `work` a copy of the view, for a function that is not inlined. The original can then stay in registers.
    #[inline(always)]
    pub fn out_of_line<T>(&mut self, work: impl FnOnce(Self) -> T) -> T {
        work(Self { worker: self.worker, state: self.state })
    }

    /// The leader makes a change, which every lane sees when this returns.
    #[inline(always)]
    pub fn update(&mut self, change: impl FnOnce(&mut WorkerState)) {
        arch::sync();
        if arch::is_leader() {
            // SAFETY: the other lanes wait on both sides of this.
            change(unsafe { &mut *self.state });
        }
        arch::sync();
    }

    /// Calls `each` with this lane's share of some words of the status.
    #[inline(always)]
    fn for_words(&self, words: Range<u32>, each: impl Fn(u32, u64)) {
        // SAFETY: the state begins with the status, and every range is a group of words within the status.
        let read = |word| unsafe { Place::at(element(self.state.addr() as u64, word, 8)) }.get();
        if LANES == 1 {
            words.for_each(|word| each(word, read(word)));
        } else if let word = words.start + arch::lane()
            && word < words.end
        {
            each(word, read(word));
        }
    }

    /// Shows one group of the status's words, such as `Status::ENDS`, to the host, or to the status gateway.
    #[inline(always)]
    pub fn show(&self, group: Range<u32>) {
        self.for_words(group, |word, value| self.shown(word).store(value));
    }

    /// Shows the host that handlers are about to run.
    #[inline(always)]
    pub fn show_busy(&self) {
        if arch::is_leader() {
            self.shown(((Word::BEAT.0 - Word::STATUS.0) / 8) as u32).store(self.status.beat | 1);
        }
    }

    #[inline(always)]
    fn shown(&self, word: u32) -> AtomicWord<'a> {
        // SAFETY: the plan laid out a status there, and each caller passes one of its words.
        unsafe { AtomicWord::at(element(self.worker.map.status, word, 8)) }
    }

    /// The overflow page of the inbox's next message, if `turn_pages` found one.
    #[inline(always)]
    pub fn page(&self) -> Option<Ring<'a>> {
        // SAFETY: only `turn_pages` frees a page, and it then replaces this link.
        (self.page != 0).then(|| unsafe { self.worker.shard().slots_of(Page(self.page)) })
    }

    /// Frees the overflow pages that have been read, and finds that of the next message. No lane may still be using a
    /// message, since its page may be freed.
    #[inline]
    pub fn turn_pages(&mut self, pool: &impl Platform) {
        let shard = self.worker.shard();
        self.update(|state| {
            let tail = state.status.inbox_tail;
            let is_empty = match state.is_sealed {
                0 => shard.look().ticket() == tail as u32,
                _ => state.status.arrived == tail,
            };
            let mut hint = Page(state.page_hint);
            // SAFETY: this is the shard's worker, and the state keeps the tail and the hint.
            state.page = unsafe { shard.turn_pages((tail as u32, is_empty), &mut hint, pool) }.0;
            state.page_hint = hint.0;
        });
    }
}

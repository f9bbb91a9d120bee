//! The status gateway's access to a worker's status: the original in the shard, the gateway's own copy, and the host's.

use super::place::{AtomicWord, HostWord, Place, element};
use crate::raw::{Status, Total, Word, WorkerMap};

#[derive(Clone, Copy, Debug)]
pub(crate) struct StatusView<'a> {
    pub map: &'a WorkerMap,
    status: u64,
    words: u64,
}

impl<'a> StatusView<'a> {
    const WORDS: u32 = (size_of::<Status>() / 8) as u32;

    /// # Safety
    ///
    /// The map is that of a kernel with a stream, and both its regions are valid for `'a`.
    /// One lane of the grid has the view.
    #[inline(always)]
    pub unsafe fn new(map: &'a WorkerMap) -> Self {
        Self { map, status: map.status, words: map.words + Word::STATUS.0 as u64 }
    }

    /// A word of the status that the worker writes in its shard.
    #[inline(always)]
    pub fn shown(self, word: u32) -> AtomicWord<'a> {
        // SAFETY: the word is in the status.
        unsafe { AtomicWord::at(element(self.status, word % Self::WORDS, 8)) }
    }

    /// A word of the gateway's own copy, which holds what it last read of the worker's status.
    #[inline(always)]
    pub fn last_read(self, word: u32) -> Place<'a, u64> {
        // SAFETY: a second status follows the first, and only this lane uses it.
        unsafe { Place::at(element(self.status, Self::WORDS + word % Self::WORDS, 8)) }
    }

    /// The gateway's own copy of one of the kernel's totals.
    #[inline(always)]
    pub fn total(self, total: Total) -> AtomicWord<'a> {
        // SAFETY: the plan laid out an atomic word for each total.
        unsafe { AtomicWord::at(element(self.map.totals, total as u32, 8)) }
    }

    /// The host's copy of one of the kernel's totals.
    #[inline(always)]
    pub fn published_total(self, total: Total) -> HostWord<'a> {
        // SAFETY: the map's shared region is valid for `'a`.
        unsafe { super::SharedPart::new(self.map) }.total(total)
    }

    /// A word of the status in the shared region, which the host reads.
    #[inline(always)]
    pub fn published(self, word: u32) -> HostWord<'a> {
        // SAFETY: the word is in the host's status.
        unsafe { HostWord::at(element(self.words, word % Self::WORDS, 8)) }
    }
}

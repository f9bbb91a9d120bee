//! A worker's status as the status gateway sees it: in the shard, and as a copy of its own.

use super::place::{AtomicWord, HostWord, Place, element};
use crate::raw::{Status, Word, WorkerMap};

#[derive(Clone, Copy, Debug)]
pub(crate) struct StatusView {
    status: u64,
    words: u64,
}

impl StatusView {
    const WORDS: u32 = (size_of::<Status>() / 8) as u32;

    /// # Safety
    ///
    /// The map is that of a kernel with a stream, and both its regions are valid while this is used.
    /// One lane of the grid has the view.
    #[inline(always)]
    pub unsafe fn new(map: &WorkerMap) -> Self {
        Self { status: map.status, words: map.words + Word::STATUS.0 as u64 }
    }

    /// A word of the status that the worker writes in its shard.
    #[inline(always)]
    pub fn shown<'a>(self, word: u32) -> AtomicWord<'a> {
        // SAFETY: the word is in the status.
        unsafe { AtomicWord::at(element(self.status, word % Self::WORDS, 8)) }
    }

    /// A word of the gateway's own copy, which holds what it last read of the worker's status.
    #[inline(always)]
    pub fn last_read<'a>(self, word: u32) -> Place<'a, u64> {
        // SAFETY: a second status follows the first, and only this lane uses it.
        unsafe { Place::at(element(self.status, Self::WORDS + word % Self::WORDS, 8)) }
    }

    /// A word of the status in the shared region, which the host reads.
    #[inline(always)]
    pub fn published<'a>(self, word: u32) -> HostWord<'a> {
        // SAFETY: the word is in the host's status.
        unsafe { HostWord::at(element(self.words, word % Self::WORDS, 8)) }
    }
}

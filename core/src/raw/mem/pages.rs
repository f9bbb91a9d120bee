//! A lock-free pool of overflow pages, for an executor that cannot allocate.
//!
//! It hands out the pages that were given back, and then a range of fresh ones. The host adds a new
//! range while no worker runs, and frees the pool's memory only when no page is in use.

use core::mem::offset_of;

use super::place::AtomicWord;
use crate::raw::arch::acquire;
use crate::raw::{PAGE_ALIGN, PAGE_SIZE, PagePool};

/// The low bits of the free list's head count its changes, so that a swap fails if the list has changed meanwhile. The
/// rest is the first page's address, divided by `PAGE_ALIGN`.
const COUNT_BITS: u32 = 24;

/// The offset at which a free page holds the address of the next. An inbox never uses this word.
const LINK: u64 = 16;

#[derive(Clone, Copy, Debug)]
pub struct Pages<'a> {
    fresh: AtomicWord<'a>,
    end: AtomicWord<'a>,
    free: AtomicWord<'a>,
    used: AtomicWord<'a>,
}

impl Pages<'_> {
    /// # Safety
    ///
    /// `pool` is the address of a [`PagePool`], whose pages are valid while this is used.
    #[inline]
    pub unsafe fn at(pool: u64) -> Self {
        // SAFETY: every field of the pool is an atomic word.
        let word = |offset: usize| unsafe { AtomicWord::at(pool + offset as u64) };
        Self {
            fresh: word(offset_of!(PagePool, fresh)),
            end: word(offset_of!(PagePool, fresh) + 8),
            free: word(offset_of!(PagePool, free)),
            used: word(offset_of!(PagePool, used)),
        }
    }

    /// How many pages have been taken and not given back.
    #[inline]
    pub fn used(self) -> u64 {
        self.used.load()
    }

    #[inline]
    fn relink(self, seen: u64, first: u64) -> Result<(), u64> {
        let count = seen.wrapping_add(1) & !(u64::MAX << COUNT_BITS);
        self.free.swap_if(seen, (first / PAGE_ALIGN as u64) << COUNT_BITS | count)
    }

    #[inline]
    pub fn take(self) -> Option<u64> {
        // Pairs with the swap in `give`.
        let mut seen = acquire!(self.free, "take-page");
        let page = loop {
            let page = (seen >> COUNT_BITS) * PAGE_ALIGN as u64;
            if page == 0 {
                let end = self.end.load();
                let next = |page: u64| Some(page + stride()).filter(|&next| next <= end);
                break self.fresh.update(next)?;
            }
            // SAFETY: the page stays valid even if another worker has just taken it.
            match self.relink(seen, unsafe { AtomicWord::at(page + LINK) }.load()) {
                Ok(()) => break page,
                Err(now) => seen = now,
            }
        };
        self.used.fetch_add(1);
        Some(page)
    }

    /// # Safety
    ///
    /// The page came from `take`, and nobody uses it any more.
    #[inline]
    pub unsafe fn give(self, page: u64) {
        let mut seen = self.free.load();
        loop {
            // SAFETY: the page is one of the pool's, and nobody uses it any more. The pool only
            // accesses its link atomically.
            unsafe { AtomicWord::at(page + LINK) }.store((seen >> COUNT_BITS) * PAGE_ALIGN as u64);
            match self.relink(seen, page) {
                Ok(()) => break,
                Err(now) => seen = now,
            }
        }
        self.used.fetch_add(u64::MAX);
    }
}

const fn stride() -> u64 {
    PAGE_SIZE.next_multiple_of(PAGE_ALIGN) as u64
}

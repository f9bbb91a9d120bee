//! Overflow pages for the CPU back end. They are mapped and unmapped in chunks, so that the memory of
//! a burst goes back to the system.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memmap2::MmapRaw;
use warpring_core::raw::PAGE_SIZE;

use crate::backend::memory;
use crate::model::{Account, Budget};
use crate::port::Region;
use crate::util::lock::Mutex;

/// The pages in a chunk: one for each bit of a word.
const PAGES: usize = 64;

pub(super) struct PagePool {
    budget: Arc<Budget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The chunks by their addresses, each with a mask of its free pages.
    chunks: BTreeMap<u64, (MmapRaw, u64)>,
    /// The chunks that have a free page, and how many pages are free in all.
    open: BTreeSet<u64>,
    free: usize,
}

impl PagePool {
    pub fn new(budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget, state: Mutex::default() })
    }

    pub fn take(&self) -> Option<u64> {
        let state = &mut *self.state.lock();
        // The pool grows ahead of need. So when the system refuses, there are still pages for the
        // sends that have been accepted, while the budget holds their senders back.
        if state.free <= PAGES / 2 {
            match memory::map(PAGES * PAGE_SIZE).map(MmapRaw::from) {
                Ok(chunk) => {
                    state.open.insert(chunk.host_address());
                    state.chunks.insert(chunk.host_address(), (chunk, u64::MAX));
                    state.free += PAGES;
                }
                Err(_) => self.budget.exhaust(Account::Pages),
            }
        }
        let start = *state.open.first()?;
        let (_, free) = state.chunks.get_mut(&start)?;
        let page = free.trailing_zeros() as usize;
        *free &= *free - 1;
        if *free == 0 {
            state.open.remove(&start);
        }
        state.free -= 1;
        Some(start + (page * PAGE_SIZE) as u64)
    }

    /// Counts a page against the memory budget.
    pub fn charge(&self) {
        self.budget.charge(Account::Pages, PAGE_SIZE);
    }

    pub fn refund(&self) {
        self.budget.refund(Account::Pages, PAGE_SIZE);
    }

    /// A copy of a page.
    ///
    /// # Safety
    ///
    /// Nothing writes it meanwhile.
    pub unsafe fn read(&self, page: u64) -> Option<Vec<u8>> {
        let state = self.state.lock();
        let (start, (chunk, _)) = state.chunks.range(..=page).next_back()?;
        let offset = (page - start) as usize;
        // SAFETY: the caller keeps writers away from the page, and the lock keeps its chunk mapped.
        Some(unsafe { (chunk as &dyn Region).read(offset..offset + PAGE_SIZE) }.to_vec())
    }

    /// # Safety
    ///
    /// The page came from `take`, and nothing uses it any more.
    pub unsafe fn give(&self, page: u64) {
        let state = &mut *self.state.lock();
        let Some((&start, (_, free))) = state.chunks.range_mut(..=page).next_back() else {
            return;
        };
        *free |= 1 << ((page - start) as usize / PAGE_SIZE);
        state.free += 1;
        if *free == u64::MAX && state.free > 2 * PAGES {
            state.chunks.remove(&start);
            state.open.remove(&start);
            state.free -= PAGES;
        } else {
            state.open.insert(start);
        }
    }
}

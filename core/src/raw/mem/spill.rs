//! The spill: more entries for a worker's outbox, for handlers that send more than their `SENDS`. It is made of
//! overflow pages.
//!
//! Entry and posting `entry_count + n` are element `n` of the spill. The shard's [`Spill`] leads to directory pages,
//! which lead to the pages of elements. Only the leader changes these links, between barriers.

use core::mem::offset_of;

use super::place::{Place, element};
use super::{StateView, Worker};
use crate::raw::arch::{self, LANES};
use crate::raw::{Grant, LaneNotes, PAGE_HEADER, Platform, Spill};

/// What became of a request for entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spilled {
    Granted,
    /// The pool of pages has to grow first.
    Later,
    /// The memory budget lacks this many pages for now.
    Lacks(u32),
    /// The entries would take more pages than the memory budget ever allows one handler.
    Refused,
}

impl<'a> Worker<'a> {
    #[inline(always)]
    fn spill_word(self, offset: usize) -> Place<'a, u64> {
        // SAFETY: each caller passes the offset of a word of the `Spill`.
        unsafe { Place::at(self.map.spill + offset as u64) }
    }

    #[inline]
    fn spill_pages(self) -> Place<'a, u64> {
        self.spill_word(offset_of!(Spill, pages))
    }

    /// The link to the directory page that lists a page.
    #[inline]
    fn directory(self, page: u32) -> Place<'a, u64> {
        let number = (page / Spill::LINKS) as usize % Spill::DIRECTORIES;
        self.spill_word(offset_of!(Spill, directories) + 8 * number)
    }

    /// # Safety
    ///
    /// The directory page for this page has been taken.
    #[inline]
    unsafe fn spill_link(self, page: u32) -> Place<'a, u64> {
        let links = self.directory(page).get() + PAGE_HEADER as u64;
        // SAFETY: the directory page has been taken and is this worker's. It has `LINKS` links after its header.
        unsafe { Place::at(element(links, page % Spill::LINKS, 8)) }
    }

    /// The address of an entry in the spill, or `None` if the spill has no entry with this number. The entry's posting
    /// follows it.
    #[cold]
    #[inline(never)]
    pub(super) fn spilled(self, number: u32) -> Option<core::num::NonZeroU64> {
        let (page, offset) = self.map.spill_place(number)?;
        // SAFETY: a page that is counted has its link.
        let address = || unsafe { self.spill_link(page) }.get() + offset as u64;
        (u64::from(page) < self.spill_pages().get())
            .then(address)
            .and_then(core::num::NonZeroU64::new)
    }

    /// Which entries of the spill a lane has been given for its message's extra sends.
    #[inline(always)]
    pub(crate) fn grant(self, lane: u32) -> Place<'a, Grant> {
        // SAFETY: the leader writes it between barriers.
        unsafe { Place::at(self.notes(lane) + offset_of!(LaneNotes, grant) as u64) }
    }

    /// Takes pages until there are `count` entries from the number `first` on. For a message that `can_wait`, the pages
    /// in use stay within the budget's `most`. For any other they may reach twice that.
    #[inline]
    fn extend_spill(
        self,
        (first, count): (u32, u32),
        can_wait: bool,
        platform: &impl Platform,
    ) -> Spilled {
        let (budget, pages) = (self.page_budget(), self.spill_pages().get() as u32);
        let alone = self.map.spill_place(self.map.entry_count.saturating_add(count - 1));
        let fits = alone.is_some_and(|(page, _)| u64::from(page) < budget.for_one_handler);
        let Some((last, _)) =
            self.map.spill_place(first.saturating_add(count - 1)).filter(|_| fits)
        else {
            return Spilled::Refused;
        };
        let with_directories = |pages: u32| pages + pages.div_ceil(Spill::LINKS);
        let has_empty_directory = pages % Spill::LINKS == 0 && self.directory(pages).get() != 0;
        let mut lacking = with_directories(last + 1)
            .saturating_sub(with_directories(pages) + u32::from(has_empty_directory));
        // All the pages are charged to the budget at once, so that workers cannot each hold a part and wait for the rest.
        let most = if can_wait { budget.most } else { budget.most.saturating_mul(2) };
        if lacking != 0 && !self.charge_pages(lacking, most) {
            return Spilled::Lacks(lacking);
        }
        while lacking != 0 {
            let (page, Some(address)) = (self.spill_pages().get() as u32, platform.take_page())
            else {
                (0..lacking).for_each(|_| platform.refund_page());
                return Spilled::Later;
            };
            lacking -= 1;
            if self.directory(page).get() == 0 {
                self.directory(page).set(address);
            } else {
                // SAFETY: the directory page has been taken, since its link is not 0.
                unsafe { self.spill_link(page) }.set(address);
                self.spill_pages().set(u64::from(page) + 1);
            }
        }
        Spilled::Granted
    }

    /// Gives back all pages.
    ///
    /// # Safety
    ///
    /// No entry in them is in use.
    #[inline]
    unsafe fn empty_spill(self, platform: &impl Platform) {
        let pages = self.spill_pages().get() as u32;
        self.spill_pages().set(0);
        // SAFETY: the pages are the pool's, and each is given back once, after its last use.
        unsafe {
            let free = |page| {
                platform.give_page(page);
                platform.refund_page();
            };
            (0..pages).for_each(|page| free(self.spill_link(page).get()));
            for number in 0..Spill::DIRECTORIES as u32 {
                let link = self.directory(number * Spill::LINKS);
                if link.get() == 0 {
                    break;
                }
                free(link.get());
                link.set(0);
            }
        }
    }
}

impl StateView<'_> {
    /// Every lane calls this with the same arguments. It finds room for `entries`, and notes them as
    /// the grant of `lane`.
    #[inline]
    pub fn spill(
        &mut self,
        lane: u32,
        grant: Grant,
        (entries, can_wait): (u32, bool),
        platform: &impl Platform,
    ) -> Spilled {
        let (worker, mut result) = (self.worker, Spilled::Refused);
        self.update(|state| {
            (state.has_spill, state.is_routine) = (1, 0);
            let first = worker.map.entry_count + state.spilled;
            result = worker.extend_spill((first, entries), can_wait, platform);
            if result == Spilled::Granted {
                state.spilled += entries;
                worker.grant(lane).set(Grant { first, ..grant });
            }
        });
        let (kind, pages) = match result {
            Spilled::Granted => (0, 0),
            Spilled::Later => (1, 0),
            Spilled::Lacks(pages) => (2, pages),
            Spilled::Refused => (3, 0),
        };
        match (arch::shuffle(kind, 0), arch::shuffle(pages, 0)) {
            (0, _) => Spilled::Granted,
            (1, _) => Spilled::Later,
            (2, pages) => Spilled::Lacks(pages),
            _ => Spilled::Refused,
        }
    }

    /// Every lane calls this. It gives the pages back, unless some entry is still in use.
    #[inline]
    pub fn free_spill(&mut self, platform: &impl Platform) {
        let worker = self.worker;
        self.update(|state| {
            if state.postings != 0 || state.unfinished != 0 {
                return;
            }
            // SAFETY: the outbox is empty.
            unsafe { worker.empty_spill(platform) };
            (0..LANES).for_each(|lane| worker.grant(lane).set(Grant::default()));
            (state.has_spill, state.spilled) = (0, 0);
        });
    }
}

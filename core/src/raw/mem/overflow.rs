//! The pages of an inbox, for the messages that find its ring full.
//!
//! Tickets are cut into *segments* of one page each. An inbox's pages form a lock-free list, sorted
//! from the newest segment to the oldest. A sender that finds no page for its segment inserts one. The
//! worker removes the oldest once it has read past it.
//!
//! A link holds its page's segment beside its address, so a sender never follows a link to a segment
//! before its own. The pages that it does visit cannot be freed meanwhile, since the worker cannot get
//! past the sender's ticket until that is filled. So the list needs no other protection.
//!
//! Senders that need the same page may each take and clear one. The first to link its page charges the budget, and the
//! others give theirs back uncharged.
//!
//! Overflow is kept at the receiver, and not at the sender, for two reasons. One full inbox does not hold up a sender's
//! messages to others. And if A sends to C and then to B, what B sends to C in turn must come after A's message.

use super::place::{AtomicWord, Place};
use super::{Ring, Shard};
use crate::raw::arch::acquire;
use crate::raw::{PAGE_ALIGN, PAGE_HEADER, Platform, TicketOwner};

/// A link to a page. The low 24 bits are those of the page's segment, and the rest is its address divided by
/// `PAGE_ALIGN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Page(pub u64);

impl Page {
    pub const NONE: Self = Self(0);

    #[inline]
    pub(super) fn address(self) -> u64 {
        (self.0 >> 24) * PAGE_ALIGN as u64
    }

    /// The link to the next older page in the list.
    ///
    /// # Safety
    ///
    /// The page is in an inbox's list, or is the caller's.
    #[inline]
    unsafe fn older<'a>(self) -> AtomicWord<'a> {
        // SAFETY: a page begins with this link.
        unsafe { AtomicWord::at(self.address()) }
    }

    /// A link back to a newer page, or `NONE`. Only the worker uses it, to walk the list backwards.
    ///
    /// # Safety
    ///
    /// The page is in the list of the caller's own inbox.
    #[inline]
    unsafe fn newer<'a>(self) -> Place<'a, u64> {
        // SAFETY: it is the second word of the page, and only the worker uses it.
        unsafe { Place::at(self.address() + 8) }
    }
}

impl<'a> Shard<'a> {
    /// Whether the inbox has any page. This is for polling: it orders nothing.
    #[inline(always)]
    pub fn has_pages(self) -> bool {
        self.overflow().load() != 0
    }

    /// Positive if a page's segment comes after that of `ticket`, and negative if before. Segment numbers wrap.
    #[inline]
    fn distance(self, page: Page, ticket: u32) -> i32 {
        let shift = self.route.page_shift;
        ((page.0 as u32).wrapping_sub(ticket >> shift) << shift.max(8)).cast_signed()
    }

    /// How many tickets, from this one on, are in its segment.
    #[inline(always)]
    pub fn rest_of_segment(self, ticket: u32) -> u32 {
        (!ticket & !(u32::MAX << self.route.page_shift)) + 1
    }

    /// # Safety
    ///
    /// The page is in this inbox's list for `'a`, or is the caller's.
    #[inline(always)]
    pub(super) unsafe fn slots_of(self, page: Page) -> Ring<'a> {
        let (route, first) = (self.route, (PAGE_HEADER + size_of::<TicketOwner>()) as u64);
        let mask = !(u32::MAX << route.page_shift);
        // SAFETY: the plan chose `page_shift` so that this many slots fit.
        unsafe { Ring::new(page.address() + first, mask, route.inbox_slot_size, route.inbox_mask) }
    }

    /// The slots of the page for `ticket`, or `None` if that needs a new page and the pool has none.
    ///
    /// # Safety
    ///
    /// The caller drew the ticket, and uses the slots only until it has set the ticket's flag.
    #[inline]
    pub(super) unsafe fn page_for(self, ticket: u32, pool: &impl Platform) -> Option<Ring<'a>> {
        let (mut link, mut spare) = (self.overflow(), Page::NONE);
        // SAFETY: the loop visits only pages of this segment and later ones, and the spare is its own.
        unsafe {
            loop {
                // Pairs with the swap below: a page is cleared before it is linked.
                let next = Page(acquire!(link, "follow-page"));
                match if next == Page::NONE { -1 } else { self.distance(next, ticket) } {
                    1.. => link = next.older(),
                    0 => {
                        if spare != Page::NONE {
                            pool.give_page(spare.address());
                        }
                        return Some(self.slots_of(next));
                    }
                    _ => {
                        if spare == Page::NONE {
                            spare = self.clear(pool.take_page()?, ticket);
                        }
                        spare.older().store(next.0);
                        if link.swap_if(next.0, spare.0).is_ok() {
                            // The worker cannot refund the page before the caller has filled its slot.
                            pool.charge_page();
                            return Some(self.slots_of(spare));
                        }
                    }
                }
            }
        }
    }

    /// Makes a page for the segment of `ticket`, with no slot filled.
    ///
    /// # Safety
    ///
    /// `address` is that of a page that is the caller's.
    #[inline]
    unsafe fn clear(self, address: u64, ticket: u32) -> Page {
        let segment = u64::from(ticket >> self.route.page_shift) & 0xFF_FFFF;
        let page = Page((address / PAGE_ALIGN as u64) << 24 | segment);
        // SAFETY: the page is the caller's, and is in no list yet.
        let slots = unsafe { self.slots_of(page) };
        (0..1 << self.route.page_shift).for_each(|slot| slots.flag(slot).store(0));
        page
    }

    /// Frees the pages that the worker is done with, and returns the page of ticket `tail`, if it has one. `hint` is a
    /// page near the oldest, which saves walking the whole list. `is_empty` says that every ticket that was drawn had
    /// been read, at some moment since `tail` last changed.
    ///
    /// # Safety
    ///
    /// The caller is this shard's worker, and has read every ticket before `tail`. `hint` is what the
    /// last call left, or `NONE` for the first.
    #[inline]
    pub(super) unsafe fn turn_pages(
        self,
        (tail, is_empty): (u32, bool),
        hint: &mut Page,
        pool: &impl Platform,
    ) -> Page {
        // SAFETY: only the caller frees pages, and it keeps no link to one that it has freed.
        unsafe {
            let link_after =
                |page: Page| if page == Page::NONE { self.overflow() } else { page.older() };
            loop {
                let mut page = Page(acquire!(link_after(*hint), "follow-page"));
                if page == Page::NONE {
                    if *hint == Page::NONE {
                        return Page::NONE;
                    }
                    *hint = Page(hint.newer().get());
                    continue;
                }
                while let older @ 1.. = acquire!(page.older(), "follow-page") {
                    page.newer().set(hint.0);
                    (*hint, page) = (page, Page(older));
                }
                // An empty inbox frees even the page of `tail`. A later ticket needs a page only if it is a whole ring
                // ahead of the tail. A ring is at least as long as a page, so that ticket is in another segment.
                match self.distance(page, tail) {
                    1.. => return Page::NONE,
                    0 if !is_empty => return page,
                    _ if link_after(*hint).swap_if(page.0, 0).is_ok() => {
                        pool.give_page(page.address());
                        pool.refund_page();
                    }
                    // The swap failed because a sender has inserted a page before this one, so the loop looks again.
                    _ => {}
                }
            }
        }
    }
}

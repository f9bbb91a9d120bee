//! A worker's inbox: the ring in the executor's memory that every other worker may write to.
//!
//! A sender first *holds* room, which can fail, and which it can give back. Only once its handler
//! has succeeded does it draw a *ticket*, which names a slot and cannot fail. So a slow or failing
//! handler never leaves a gap in the ring. Each slot has a flag that says which ticket filled it.

use super::{Frame, Hub, Shard, atomic};
use crate::data;

/// The front of an inbox slot. The message follows it.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Written last, as an atomic word: the low half of the ticket, plus 1.
    flag: u32,
    /// The kernel that the frame's ticket belongs to.
    pub(super) home: u32,
    pub frame: Frame,
}

assert_layout!(Slot: 32, align 8, flag @ 0, home @ 4, frame @ 8);

/// Why an inbox gave no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shut {
    Full,
    /// Its kernel is ending.
    Sealed,
}

/// The bit of `Hub::held` that seals the inbox.
const SEALED: u64 = 1 << 62;

/// Gives back room that was held, or whose messages have been read.
///
/// # Safety
///
/// `hub` is a shard's.
#[inline]
unsafe fn release(hub: *mut Hub, count: u32) {
    // SAFETY: the hub is valid. Pairs with `hold`: a slot is read before its room is held again.
    unsafe { atomic::add(&raw mut (*hub).held, u64::from(count).wrapping_neg()) };
}

impl Shard<'_> {
    /// Holds room for at least one message, and at most `wanted`.
    #[inline]
    pub(super) fn hold(self, wanted: u32) -> Result<u32, Shut> {
        let grant = |held: u64| match u64::from(self.route.capacity).saturating_sub(held) {
            _ if held >= SEALED => Err(Shut::Sealed),
            0 => Err(Shut::Full),
            room => Ok(wanted.min(room as u32)),
        };
        // SAFETY: the hub is valid. A refused sender only reads, unless it lost a race. Adding and
        // giving back, unlike comparing and swapping, takes a whole warp one round.
        unsafe {
            let held = &raw mut (*self.hub()).held;
            let asked = grant(atomic::load(held))?;
            let granted = grant(atomic::add(held, asked.into())).map(|room| room.min(asked));
            if granted != Ok(asked) {
                self.release(asked - granted.unwrap_or(0));
            }
            granted
        }
    }

    #[inline]
    pub(super) fn release(self, count: u32) {
        // SAFETY: this is a shard.
        unsafe { release(self.hub(), count) };
    }

    /// Refuses all later senders. Those that hold room may still use it.
    #[inline]
    pub(super) fn seal(self) {
        // SAFETY: the hub is valid.
        unsafe { atomic::add(&raw mut (*self.hub()).held, SEALED) };
    }

    /// Whether the inbox is sealed and empty, and nobody holds room in it.
    #[inline]
    pub(super) fn is_spent(self) -> bool {
        // SAFETY: the hub is valid.
        unsafe { atomic::load(&raw mut (*self.hub()).held) == SEALED }
    }

    /// Draws `count` tickets for room that is held, and returns the first.
    #[inline]
    pub(super) fn draw(self, count: u32) -> u64 {
        // SAFETY: the hub is valid. Senders that held room later may draw earlier, and this passes
        // on what they acquired: that the slots up to this ticket's have been read.
        unsafe { atomic::add(&raw mut (*self.hub()).tickets, count.into()) }
    }

    /// How many tickets have been drawn. Pairs with `draw`.
    #[inline]
    pub(super) fn drawn(self) -> u64 {
        // SAFETY: the hub is valid.
        unsafe { atomic::load(&raw mut (*self.hub()).tickets) }
    }

    #[inline]
    pub(super) fn slot(self, ticket: u64) -> *mut Slot {
        let route = self.route;
        self.at(route.inbox, ticket as u32 & route.inbox_mask, route.inbox_slot_size)
    }

    /// Hands a ticket's slot, now filled, to the worker.
    #[inline]
    pub(super) fn mark_filled(self, ticket: u64) {
        // SAFETY: the slot is in the ring. Pairs with `is_filled`.
        unsafe { atomic::store32(&raw mut (*self.slot(ticket)).flag, flag(ticket)) };
    }

    #[inline]
    pub(super) fn is_filled(self, ticket: u64) -> bool {
        // SAFETY: the slot is in the ring.
        unsafe { atomic::load32(&raw mut (*self.slot(ticket)).flag) == flag(ticket) }
    }
}

#[inline]
const fn flag(ticket: u64) -> u32 {
    (ticket as u32).wrapping_add(1)
}

/// A lane that panics takes its stack along, so on the GPU no room is kept there.
const PURSES: usize = if cfg!(target_arch = "nvptx64") { 0 } else { 16 };

/// Room that a thread holds ahead of need during one step, since a contended atomic for each send
/// would cost more than the rest of it. It never has more to spare than it has used.
#[derive(Debug, Default)]
pub(crate) struct Wallet(heapless::Vec<Purse, PURSES>);

#[derive(Debug)]
struct Purse {
    hub: *mut Hub,
    spare: u32,
    next: u32,
}

impl Wallet {
    /// Holds room for one message.
    #[inline(always)]
    pub(super) fn take(&mut self, inbox: Shard<'_>) -> Result<(), Shut> {
        if PURSES == 0 {
            return inbox.hold(1).map(drop);
        }
        let hub = inbox.hub();
        match self.0.iter_mut().find(|purse| purse.hub == hub) {
            Some(purse) if purse.spare != 0 => purse.spare -= 1,
            Some(purse) => {
                purse.spare = inbox.hold(purse.next)? - 1;
                purse.next = (2 * purse.next).min(64);
            }
            None => {
                inbox.hold(1)?;
                // With no purse for it, each send to this inbox holds its own room.
                _ = self.0.push(Purse { hub, spare: 0, next: 2 });
            }
        }
        Ok(())
    }

    /// Gives the spare room back.
    ///
    /// # Safety
    ///
    /// The shards that `take` was given are still valid.
    #[inline]
    pub(super) unsafe fn close(self) {
        for purse in self.0.iter().filter(|purse| PURSES != 0 && purse.spare != 0) {
            // SAFETY: the caller's promise.
            unsafe { release(purse.hub, purse.spare) };
        }
    }
}

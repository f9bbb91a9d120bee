//! A first-come, first-served queue of senders that wait for slots or for reply cells.
//!
//! The room that waiters want is kept from senders that have not waited, so no waiter is shut out. A waiter
//! that is woken has a *turn*. A turn that is not taken soon lapses, so a future that is kept and not
//! polled blocks nobody. The waiter keeps its number, and so goes first whenever it comes back.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Instant;

#[derive(Default)]
pub(super) struct WaitQueue {
    /// The senders that wait, by their number in the queue, with how many slots or cells each wants.
    waiting: BTreeMap<u64, (u32, Waker)>,
    /// The senders that have a turn, by their number in the queue, with how much each was granted and when.
    turns: BTreeMap<u64, (u32, Instant)>,
    wanted: u64,
    granted: u64,
}

impl WaitQueue {
    /// How much room a sender must leave for others: all that is granted, and if it has no turn, all that
    /// waiters want too.
    #[inline]
    pub fn kept_from(&self, has_turn: bool) -> u64 {
        self.granted + if has_turn { 0 } else { self.wanted }
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn has_turns(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Adds a waiter, or gives one a new waker. Returns any old waker, to be dropped outside the lock.
    pub fn enter(&mut self, number: u64, wanted: u32, waker: Waker) -> Option<Waker> {
        let old = self.leave(number);
        self.waiting.insert(number, (wanted, waker));
        self.wanted += u64::from(wanted);
        old
    }

    /// Whether this waiter has yet to be woken.
    pub fn is_waiting(&self, number: u64) -> bool {
        self.waiting.contains_key(&number)
    }

    pub fn leave(&mut self, number: u64) -> Option<Waker> {
        self.granted -= self.turns.remove(&number).map_or(0, |(granted, _)| granted.into());
        let (wanted, waker) = self.waiting.remove(&number)?;
        self.wanted -= u64::from(wanted);
        Some(waker)
    }

    /// Gives turns to the first waiters, as far as `available` goes.
    pub fn grant(&mut self, available: u64, wakers: &mut Vec<Waker>) {
        while let Some(left @ 1..) = available.checked_sub(self.granted)
            && let Some((number, (wanted, waker))) = self.waiting.pop_first()
        {
            let granted = left.min(wanted.into());
            (self.wanted, self.granted) = (self.wanted - u64::from(wanted), self.granted + granted);
            self.turns.insert(number, (granted as u32, Instant::now()));
            wakers.push(waker);
        }
    }

    /// Ends the turns that were given before this time.
    pub fn lapse(&mut self, before: Instant) {
        let lapsed = self.turns.extract_if(.., |_, (_, since)| *since < before);
        self.granted -= lapsed.map(|(_, (granted, _))| u64::from(granted)).sum::<u64>();
    }
}

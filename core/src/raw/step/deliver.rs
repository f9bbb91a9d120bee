//! One lane's work on one message: the handler, and all that follows from how it ended.

use core::ptr::null_mut;

use zerocopy::FromZeros;

use crate::raw::frame::copy_payload;
use crate::raw::inbox::Wallet;
use crate::raw::stage::{Journal, Place};
use crate::raw::worker::element;
use crate::raw::{
    Entry, Frame, Kind, Messages, Outcome, Platform, RawAddr, Site, Stage, Stamp, Ticket,
};
use crate::{Actor, Context, Data};

#[derive(Clone, Copy)]
pub(super) struct Delivery<'a> {
    pub place: Place<'a>,
    pub frame: Frame,
    pub message: *const u8,
    /// The kernel that the ticket belongs to, if the `ask` was forwarded. Else 0.
    pub home: u32,
    pub now: Stamp,
    pub lane: u32,
}

/// Every `unsafe fn` here needs the worker's actors to be `A`s, the place to be this lane's, and
/// this to be the lane's turn at the frame's actor.
impl Delivery<'_> {
    /// Gives the message to its actor, unless the journal shows that an earlier launch did.
    #[inline]
    pub unsafe fn make<A: Actor, P: Platform>(
        &self,
        platform: &P,
        wallet: &mut Wallet,
        discards: bool,
    ) -> Journal {
        let (journal, Frame { actor, generation, .. }) = (self.place.journal, self.frame);
        // SAFETY: the caller's promise. The actor is touched only after its position is checked.
        unsafe {
            if P::LANES == 1 || (*journal).outcome == Outcome::PENDING {
                if discards {
                    (*journal).outcome = Outcome::TERMINATED;
                } else if actor >= self.place.worker.0.shard
                    || !self.place.own().is_alive::<A>(actor, generation)
                {
                    (*journal).outcome = Outcome::STOPPED;
                } else if self.frame.tag() == Frame::STOP {
                    ((*journal).outcome, (*journal).flags) = (Outcome::HANDLED, Journal::STOPS);
                } else {
                    (&raw mut (*journal).outcome).write_volatile(Outcome::PANICKED);
                    platform.guard(self.site(), || self.call::<A>(wallet));
                }
            }
            let Journal { outcome, flags, .. } = *journal;
            if (outcome != Outcome::HANDLED || flags != 0) && flags & Journal::SETTLED == 0 {
                self.settle::<A>();
            }
            *journal
        }
    }

    #[inline]
    fn site(&self) -> *mut Site {
        element(self.place.worker.0.sites, self.lane, size_of::<Site>() as u32)
    }

    /// Whether the reply has to travel as a report, since its cell is another worker's.
    #[inline]
    fn reports_reply(&self) -> bool {
        self.home != 0 && self.frame.ticket != Ticket::NONE
    }

    /// The front of a report about this message.
    #[inline]
    fn report(&self, kind: Kind, length: u32, outcome: Outcome, code: u32) -> Entry {
        let own = self.place.own();
        // The ticket of a message from the mailbox is answered in its cell.
        let ticket = if self.reports_reply() { self.frame.ticket } else { Ticket::NONE };
        Entry {
            kind,
            kernel: own.route.kernel,
            index: own.index(self.frame.actor),
            length: length.min(self.place.worker.0.payload_size()),
            home: self.home,
            frame: Frame { ticket, stamp: self.now, ..self.frame },
            first: Entry::pack_verdict(outcome, code),
            ..Entry::new_zeroed()
        }
    }

    #[inline]
    unsafe fn call<A: Actor>(&self, wallet: &mut Wallet) {
        let (place, frame, own) = (self.place, &self.frame, self.place.own());
        let mut ticket = (frame.ticket, own.route.kernel, own.number);
        // SAFETY: the caller's promise. Any bytes are an `A`. The slot, the ticket's cell and the
        // entries were sized for its messages and replies.
        unsafe {
            let reply = if frame.ticket == Ticket::NONE {
                null_mut()
            } else if self.reports_reply() {
                ticket = (frame.ticket, self.home, frame.home_worker());
                let length = A::Messages::REPLY_SIZE as u32;
                place.entry(0).write(self.report(Kind::REPLY, length, Outcome::HANDLED, 0));
                (*place.journal).staged = 1;
                Entry::payload(place.entry(0))
            } else {
                place.worker.reply_payload(frame.ticket)
            };
            let event = A::Event::LAYOUT.fingerprint;
            let mut context = Context {
                address: RawAddr::new(own.route.kernel, own.index(frame.actor), frame.generation),
                worker: own.number,
                now: self.now,
                sent: frame.stamp,
                stage: Some(Stage::new(place, wallet, self.now, ticket, event)),
            };
            let state = &mut *own.state(0).cast::<A>().add(frame.actor as usize);
            match A::Messages::handle(frame.tag(), state, self.message, reply, &mut context) {
                Ok(()) => (*place.journal).outcome = Outcome::HANDLED,
                Err(fault) => {
                    (*place.journal).outcome = Outcome::FAULTED;
                    (*place.journal).code = fault.code();
                }
            }
        }
    }

    /// Does what an ordinary success does not need. On the GPU, a call would put `self` in memory.
    #[cfg_attr(target_arch = "nvptx64", inline)]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    unsafe fn settle<A: Actor>(self) {
        let (place, Frame { actor, generation, .. }) = (self.place, self.frame);
        // SAFETY: the caller's promise. A failed handler leaves its entries free, and they are at
        // least two, each with room for a `Site`.
        unsafe {
            let journal = &mut *place.journal;
            let Journal { outcome, code, .. } = *journal;
            let succeeded = outcome == Outcome::HANDLED;
            for number in 0..journal.staged {
                conclude(&place, &mut *place.entry(number), succeeded, journal.flags);
            }
            if succeeded {
                if journal.flags & Journal::STOPS != 0 {
                    place.own().vacate(actor, generation);
                }
                journal.flags |= Journal::SETTLED;
                return;
            }

            (journal.staged, journal.flags) = (0, Journal::SETTLED);
            let panicked = outcome == Outcome::PANICKED;
            if panicked || outcome == Outcome::FAULTED {
                let action = place.own().supervise::<A>(actor, generation, panicked, self.now);
                let length = if panicked { size_of::<Site>() as u32 } else { 0 };
                let report = self.report(Kind::FAULT, length, outcome, code);
                place.entry(0).write(Entry { second: action.0.into(), ..report });
                copy_payload(self.site().cast(), Entry::payload(place.entry(0)), length);
                (*self.site()).line = 0;
                journal.staged = 1;
            }
            let report = self.report(Kind::DEAD, A::Messages::MESSAGE_SIZE as u32, outcome, code);
            let entry = place.entry(journal.staged);
            entry.write(report);
            copy_payload(self.message, Entry::payload(entry), report.length);
            journal.staged += 1;
        }
    }
}

/// Keeps an entry of a handler that has ended, or undoes it.
#[inline]
fn conclude(place: &Place<'_>, entry: &mut Entry, succeeded: bool, flags: u32) {
    let is_wanted = match entry.kind {
        Kind::SPAWN => false,
        Kind::REPLY => flags & Journal::FORWARDED == 0,
        _ => entry.frame.tag() != Frame::UNUSED,
    };
    if succeeded && is_wanted {
        return;
    }
    let kind = core::mem::replace(&mut entry.kind, Kind::EMPTY);
    if let Some(quota) = kind.quota() {
        place.refund(quota);
    } else if (kind == Kind::HELD || kind == Kind::SPAWN)
        && let Some(route) = place.directory.find(entry.kernel)
    {
        let Frame { actor, generation, .. } = entry.frame;
        // SAFETY: the route is the directory's, and gave the worker and position. A spawned actor's
        // slot is this lane's until now.
        unsafe {
            let shard = route.shard(entry.worker);
            match kind {
                Kind::HELD => shard.release(1),
                _ if succeeded => shard.admit(actor, generation),
                _ => shard.vacate(actor, generation),
            }
        }
    }
}

//! One lane's work on one message: the handler, and all that follows from how it ended.

use core::ptr::null_mut;

use zerocopy::FromZeros;

use crate::raw::frame::copy_payload;
use crate::raw::inbox::Wallet;
use crate::raw::stage::{Journal, Place};
use crate::raw::worker::element;
use crate::raw::{
    Entry, Frame, Kind, Lanes, Messages, Outcome, Outlet, Platform, RawAddr, Record, Site, Stage,
    Stamp, Ticket,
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
    /// Returns whether the handler is to be called. It is not, if an earlier launch did.
    #[inline(always)]
    pub unsafe fn begin<A: Actor, P: Platform>(&self, discards: bool) -> bool {
        let (journal, Frame { actor, generation, .. }) = (self.place.journal, self.frame);
        // SAFETY: the caller's promise. The actor is touched only after its position is checked.
        unsafe {
            if P::LANES > 1 && (*journal).outcome != Outcome::PENDING {
                return false;
            } else if discards {
                (*journal).outcome = Outcome::TERMINATED;
            } else if actor >= self.place.worker.0.shard
                || !self.place.own().is_alive::<A>(actor, generation)
            {
                (*journal).outcome = Outcome::STOPPED;
            } else if self.frame.tag() == Frame::STOP {
                ((*journal).outcome, (*journal).flags) = (Outcome::HANDLED, Journal::STOPS);
            } else {
                if !self.place.record.is_null() {
                    self.record_start::<A>();
                }
                (&raw mut (*journal).outcome).write_volatile(Outcome::PANICKED);
                return true;
            }
        }
        false
    }

    /// Sees the message to its end, whether or not `call` came between. `number` is its record's.
    #[inline(always)]
    pub unsafe fn end<A: Actor>(&self, number: u64, is_team: bool) -> Journal {
        // SAFETY: the caller's promise.
        unsafe {
            let Journal { outcome, flags, .. } = self.journal();
            if let Some(record) = self.place.record.cast::<Record>().as_mut() {
                (record.number, record.frame, record.now) = (number, self.frame, self.now);
                (record.outcome, record.home) = (outcome, self.home);
            }
            if (outcome != Outcome::HANDLED || flags != 0) && flags & Journal::SETTLED == 0 {
                self.settle::<A>(is_team);
            }
            self.journal()
        }
    }

    /// Word by word, as it was written: one wide load would wait for every earlier store.
    #[inline(always)]
    unsafe fn journal(&self) -> Journal {
        let journal = self.place.journal;
        // SAFETY: the caller's promise.
        unsafe {
            Journal {
                outcome: (&raw const (*journal).outcome).read_volatile(),
                code: (&raw const (*journal).code).read_volatile(),
                staged: (&raw const (*journal).staged).read_volatile(),
                flags: (&raw const (*journal).flags).read_volatile(),
            }
        }
    }

    #[inline]
    pub fn site(&self, lane: u32) -> *mut Site {
        element(self.place.worker.0.sites, lane, size_of::<Site>() as u32)
    }

    #[inline]
    fn state<A>(&self) -> *mut A {
        self.place.own().state(0).cast::<A>().wrapping_add(self.frame.actor as usize)
    }

    /// The record's part at `offset`.
    #[inline]
    fn part(&self, offset: u32) -> *mut u8 {
        self.place.record.wrapping_add(offset as usize)
    }

    #[inline]
    unsafe fn record_start<A: Actor>(&self) {
        let parts = &self.place.worker.0.parts;
        // SAFETY: the caller's promise. The record is this lane's, and was sized for an `A`.
        unsafe {
            self.part(parts.refusals).write_bytes(0, (parts.before - parts.refusals) as usize);
            self.part(parts.before)
                .copy_from_nonoverlapping(self.state::<A>().cast(), size_of::<A>());
            copy_payload(self.message, self.part(parts.message), A::Messages::MESSAGE_SIZE as u32);
        }
    }

    /// Records what the handler did, before any of it is undone or sent.
    #[inline]
    unsafe fn record_end<A: Actor>(&self, reply: *const u8) {
        let (map, parts) = (self.place.worker.0, &self.place.worker.0.parts);
        // SAFETY: as in `record_start`.
        unsafe {
            let (record, journal) = (&mut *self.place.record.cast::<Record>(), *self.place.journal);
            (record.first_entry, record.end_entry) = (self.reports_reply().into(), journal.staged);
            record.stops = (journal.flags & Journal::STOPS != 0).into();
            record.used_buffer = (journal.flags & Journal::USED_BUFFER != 0).into();
            self.part(parts.after)
                .copy_from_nonoverlapping(self.state::<A>().cast(), size_of::<A>());
            if !reply.is_null() {
                copy_payload(reply, self.part(parts.reply), A::Messages::REPLY_SIZE as u32);
            }
            for number in record.first_entry..journal.staged {
                let (entry, copy) =
                    (self.place.entry(number), self.part(parts.entries + number * map.entry_size));
                copy_payload(entry.cast(), copy, size_of::<Entry>() as u32 + (*entry).length);
            }
        }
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

    /// Runs the handler. For a team every lane calls this, and only the leader's results are kept.
    #[inline(always)]
    pub unsafe fn call<A: Actor>(&self, wallet: &mut Wallet, is_team: bool) {
        let (place, frame, own, lanes) =
            (self.place, &self.frame, self.place.own(), Lanes::new(is_team));
        let mut ticket = (frame.ticket, own.route.kernel, own.number);
        // SAFETY: the caller's promise. Any bytes are an `A`. The slot, the ticket's cell and the
        // entries were sized for its messages and replies. A team's lanes have all copied the state
        // before they meet, and the leader writes it after that.
        unsafe {
            let reply = if frame.ticket == Ticket::NONE || lanes.own() != 0 {
                null_mut()
            } else if self.reports_reply() {
                ticket = (frame.ticket, self.home, frame.home_worker());
                let length = A::Messages::REPLY_SIZE as u32;
                place.entry(0).write(self.report(Kind::REPLY, length, Outcome::HANDLED, 0));
                (*place.journal).staged = 1;
                // Only an echo's reply can be too large, and no `ask` has a cell for that.
                let fits = length <= place.worker.0.payload_size();
                if fits { Entry::payload(place.entry(0)) } else { null_mut() }
            } else {
                place.worker.reply_payload(frame.ticket)
            };
            let mut context = Context {
                address: RawAddr::new(own.route.kernel, own.index(frame.actor), frame.generation),
                worker: own.number,
                now: self.now,
                sent: frame.stamp,
                event: A::Event::LAYOUT.fingerprint,
                outlet: Outlet::Live(Stage::new(place, wallet, self.now, ticket, lanes)),
            };
            let state = self.state::<A>();
            // Elsewhere even an unused copy would take stack in a debug build.
            #[cfg(target_arch = "nvptx64")]
            let mut copy = lanes.are_many().then(|| state.read());
            #[cfg(target_arch = "nvptx64")]
            let state = copy.as_mut().map_or(state, core::ptr::from_mut);
            let result =
                A::Messages::handle(frame.tag(), &mut *state, self.message, reply, &mut context);
            lanes.meet();
            if lanes.own() != 0 {
                return;
            }
            #[cfg(target_arch = "nvptx64")]
            if let Some(copy) = copy {
                self.state::<A>().write(copy);
            }
            match result {
                Ok(()) => (*place.journal).outcome = Outcome::HANDLED,
                Err(fault) => {
                    (*place.journal).outcome = Outcome::FAULTED;
                    (*place.journal).code = fault.code();
                }
            }
            if !place.record.is_null() {
                self.record_end::<A>(reply);
            }
        }
    }

    /// Does what an ordinary success does not need. On the GPU, a call would put `self` in memory.
    #[cfg_attr(target_arch = "nvptx64", inline)]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    unsafe fn settle<A: Actor>(self, is_team: bool) {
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
                // Any lane of a team may be the one that panicked. The lowest is reported.
                let site = Entry::payload(place.entry(0)).cast::<Site>();
                (*site).line = 0;
                for lane in
                    (self.lane..if is_team { Lanes::WARP as u32 } else { self.lane + 1 }).rev()
                {
                    if (*self.site(lane)).line != 0 {
                        copy_payload(self.site(lane).cast(), site.cast(), length);
                        (*self.site(lane)).line = 0;
                    }
                }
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

//! Empties the outbox: into other workers' inboxes, and into the ring of reports to the host.
//!
//! The lanes go through the entries in order, one each. An entry that holds room always leaves. One
//! that waits for room, and a report that finds the ring full, stay with all that follow of their kind.

use portable_atomic::Ordering::Acquire;

use super::Run;
use crate::Actor;
use crate::raw::frame::copy_payload;
use crate::raw::inbox::Shut;
use crate::raw::worker::element;
use crate::raw::{Entry, Kind, Mode, Outcome, Platform, Shard, Slot, Word};

/// How a lone lane draws one inbox's tickets with one atomic, as a warp's lanes do together.
#[derive(Clone, Copy, Default)]
struct Bundle {
    /// The kernel and worker, or zeros.
    inbox: (u32, u32),
    /// How many messages go there, and once they are drawn, the first ticket.
    tickets: u64,
}

/// An inbox whose place another has taken goes without.
#[derive(Default)]
struct Bundles([Bundle; 16]);

impl Bundles {
    #[inline(always)]
    fn place(&mut self, (kernel, worker): (u32, u32)) -> &mut Bundle {
        #[expect(clippy::indexing_slicing, reason = "the remainder is in bounds")]
        &mut self.0[kernel.wrapping_mul(7).wrapping_add(worker) as usize % 16]
    }
}

impl<A: Actor, P: Platform> Run<'_, A, P> {
    /// Returns whether a report is left.
    #[inline]
    pub(super) fn flush(&mut self) -> bool {
        let (start, end) = (self.ledger.outbox_start, self.ledger.outbox_end);
        // Every ticket is drawn before any slot is filled. So whatever a message causes comes after
        // its handler's other messages, and the atomics do not wait for the slots' cache misses.
        let (mut present, mut stuck) = (0, self.command().freezes());
        let mut bundles = (P::LANES == 1 && end - start > 4).then(Bundles::default);
        for first in (start..end).step_by(P::LANES as usize) {
            let (entry, mut kind) = self.entry(first);
            present += self.platform.ballot(kind != Kind::EMPTY).count_ones();
            if !stuck && self.platform.ballot(kind == Kind::WAITING) != 0 {
                kind = self.hold_room(entry, kind);
                stuck = self.platform.ballot(kind == Kind::WAITING) != 0;
            }
            if self.platform.ballot(kind == Kind::HELD) != 0
                && !bundles.as_mut().is_some_and(|bundles| Self::bundle(bundles, entry))
            {
                self.draw_tickets(entry, kind == Kind::HELD);
            }
        }
        for Bundle { inbox: (kernel, worker), tickets } in
            bundles.iter_mut().flat_map(|all| &mut all.0)
        {
            if *tickets != 0
                && let Some(route) = self.directory.find(*kernel)
            {
                // SAFETY: the route is the directory's, and it gave the worker's number to a handler.
                *tickets = unsafe { route.shard(*worker) }.draw(*tickets as u32);
            }
        }
        // The host must not find an entry's end counted, and its start not.
        let gone = self.ledger.delivered + self.ledger.report_head;
        self.show(Word::STAGED, gone + u64::from(present));
        self.platform.sync();

        let (mut room, mut left, mut has_reports) = (None, None, false);
        for first in (start..end).step_by(P::LANES as usize) {
            let (entry, mut kind) = self.entry(first);
            self.ledger.delivered +=
                u64::from(self.platform.ballot(kind == Kind::HELD).count_ones());
            if kind == Kind::HELD {
                kind = self.fill_slot(entry, bundles.as_mut());
            }
            if self.platform.ballot(kind.is_report()) != 0 {
                kind = self.report(entry, kind, &mut room);
                has_reports |= self.platform.ballot(kind.is_report()) != 0;
            }
            if self.platform.ballot(kind != Kind::EMPTY) != 0 {
                left = left.or(Some(first));
            }
        }
        (self.ledger.outbox_start, self.ledger.outbox_end) = left.map_or((0, 0), |at| (at, end));
        has_reports
    }

    /// This lane's entry among those from `first` on. Beyond the end it is `EMPTY`, and not valid.
    #[inline]
    fn entry(&self, first: u32) -> (*mut Entry, Kind) {
        let (map, position) = (self.worker.0, first + self.platform.lane());
        let entry = element::<Entry>(map.outbox, position, map.entry_size);
        if position >= self.ledger.outbox_end {
            return (entry, Kind::EMPTY);
        }
        // SAFETY: the entry is in the outbox, and no other lane takes it.
        (entry, unsafe { (*entry).kind })
    }

    /// The inbox of this lane's message if it `takes_part`, and the lanes whose messages go there.
    #[inline]
    fn group(&self, entry: *mut Entry, takes_part: bool) -> (Option<Shard<'_>>, u32) {
        let (kernel, worker) = match takes_part {
            // SAFETY: an entry that takes part is valid.
            true => unsafe { ((*entry).kernel, (*entry).worker) },
            false => (0, 0),
        };
        let lanes = self.platform.peers(kernel) & self.platform.peers(worker);
        // SAFETY: the route is the directory's, and it gave the worker's number to the handler.
        (self.directory.find(kernel).map(|route| unsafe { route.shard(worker) }), lanes)
    }

    /// Holds room for the waiting messages, in their order. Returns the entry's new kind.
    #[inline]
    fn hold_room(&self, entry: *mut Entry, kind: Kind) -> Kind {
        const NEVER: u64 = u64::MAX;
        let (inbox, lanes) = self.group(entry, kind == Kind::WAITING);
        let granted = match inbox {
            Some(inbox) if self.rank(lanes) == 0 => match inbox.hold(lanes.count_ones()) {
                Ok(count) => count.into(),
                Err(Shut::Full) if self.command().mode() != Mode::Discard => 0,
                Err(_) => NEVER,
            },
            _ => NEVER,
        };
        let granted = self.platform.broadcast(granted, lanes.trailing_zeros());
        if kind != Kind::WAITING || u64::from(self.rank(lanes)) >= granted {
            return kind;
        }
        // The entry already has the verdict of a dead letter.
        let kind = if granted == NEVER { Kind::DEAD } else { Kind::HELD };
        // SAFETY: the entry is valid, and this lane's.
        unsafe { (*entry).kind = kind };
        kind
    }

    /// Gives a held message its rank in its inbox's bundle, if that has one.
    #[inline(always)]
    fn bundle(bundles: &mut Bundles, entry: *mut Entry) -> bool {
        // SAFETY: the entry is valid, and this lane's.
        let entry = unsafe { &mut *entry };
        let (inbox, bundle) =
            ((entry.kernel, entry.worker), bundles.place((entry.kernel, entry.worker)));
        if bundle.tickets != 0 && bundle.inbox != inbox {
            return false;
        }
        entry.first = bundle.tickets;
        *bundle = Bundle { inbox, tickets: bundle.tickets + 1 };
        true
    }

    #[inline]
    fn draw_tickets(&self, entry: *mut Entry, is_held: bool) {
        let (inbox, lanes) = self.group(entry, is_held);
        let first = match inbox {
            Some(inbox) if self.rank(lanes) == 0 => inbox.draw(lanes.count_ones()),
            _ => 0,
        };
        let first = self.platform.broadcast(first, lanes.trailing_zeros());
        if inbox.is_some() {
            let ticket = first + u64::from(self.rank(lanes));
            // SAFETY: only an entry that is held has an inbox. It is valid, and this lane's.
            unsafe { (*entry).first = ticket };
        }
    }

    #[inline]
    fn fill_slot(&mut self, entry: *mut Entry, bundles: Option<&mut Bundles>) -> Kind {
        // SAFETY: the entry is valid and this lane's, and so is its ticket's slot until it is
        // marked. The copy is cut to the slot. A kernel stays in the directory while room is held.
        unsafe {
            let Entry { kernel, worker, length, home, first, .. } = *entry;
            let bundle = bundles.map(|bundles| *bundles.place((kernel, worker)));
            let ticket = first
                + bundle.filter(|own| own.inbox == (kernel, worker)).map_or(0, |own| own.tickets);
            (*entry).kind = Kind::EMPTY;
            if let Some(route) = self.directory.find(kernel) {
                let inbox = route.shard(worker);
                let slot = inbox.slot(ticket);
                self.platform.prefetch(inbox.slot(ticket + 12).cast(), true);
                (*slot).home = home;
                (*slot).frame = (*entry).frame;
                let length = length.min(route.inbox_slot_size - size_of::<Slot>() as u32);
                copy_payload(Entry::payload(entry), slot.add(1).cast(), length);
                inbox.mark_filled(ticket);
                self.platform.wake(route.executor + worker);
            }
        }
        Kind::EMPTY
    }

    /// Copies the reports that fit into the ring. Its `room` is read once, so that none overtakes.
    #[inline]
    fn report(&mut self, entry: *mut Entry, kind: Kind, room: &mut Option<u32>) -> Kind {
        let room = room.get_or_insert_with(|| {
            // Pairs with the host's store: it is done with the reports before this count.
            let tail =
                if self.leads() { self.worker.word(Word::REPORT_TAIL).load(Acquire) } else { 0 };
            self.platform.sync();
            let unread = self.ledger.report_head - self.platform.broadcast(tail, 0);
            self.worker.0.report_count - unread as u32
        });
        let lanes = self.platform.ballot(kind.is_report());
        let fits = kind.is_report() && self.rank(lanes) < *room;
        let mut is_undeliverable = false;
        if fits {
            let report = self.worker.report(self.ledger.report_head + u64::from(self.rank(lanes)));
            // SAFETY: the entry is valid and this lane's, and so is that place in the ring, which
            // has the same size.
            unsafe {
                is_undeliverable =
                    kind == Kind::DEAD && (*entry).verdict().0 == Outcome::UNDELIVERABLE;
                copy_payload(
                    entry.cast(),
                    report.cast(),
                    size_of::<Entry>() as u32 + (*entry).length,
                );
                (*entry).kind = Kind::EMPTY;
            }
        }
        self.count(is_undeliverable, Outcome::UNDELIVERABLE);
        let sent = lanes.count_ones().min(*room);
        *room -= sent;
        self.ledger.report_head += u64::from(sent);
        if fits { Kind::EMPTY } else { kind }
    }
}

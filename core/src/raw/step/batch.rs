//! Batches of one message a lane: taking them, their order and clock, and their accounts.

use portable_atomic::{Ordering, fence};
use zerocopy::FromZeros;

use super::Run;
use super::deliver::Delivery;
use super::observe::Start;
use crate::Actor;
use crate::raw::inbox::Wallet;
use crate::raw::stage::{Journal, Place};
use crate::raw::worker::element;
use crate::raw::{Level, Messages, Mode, Outcome, Plan, Platform, Stamp, Ticket, Word};

/// States that take more bytes than this are prefetched, this many messages ahead.
const CACHED: usize = 64 << 10;
const AHEAD: u32 = 12;

impl<'a, A: Actor, P: Platform> Run<'a, A, P> {
    const ALL_LANES: u32 = u32::MAX >> (32 - P::LANES);
    const MAX_LENGTH: u32 = if A::Messages::TEAM { 1 } else { P::LANES };
    const ENTRIES: u32 = Plan::entries(A::Messages::SENDS);

    /// Runs batches from one source, while the outbox has room. Returns `false` if a lane was lost.
    #[inline(always)]
    pub(super) fn run(&mut self) -> bool {
        self.show(Word::BEAT, self.ledger.beat | 1);
        let wall = Stamp(self.platform.broadcast(self.platform.wall().0, 0));
        if self.ledger.unfinished == 0 {
            self.control.clock = self.control.clock.max(wall);
        } else {
            // Its `tick` is made again, and must give the timestamps that it gave before.
            self.control.clock.0 -= u64::from(self.ledger.unfinished);
        }
        let start = Start { mailbox: self.mailbox, inbox_tail: self.ledger.inbox_tail, wall };
        let mut wallet = Wallet::default();
        // A team's message is long, so commands and other workers get their turn after each.
        let mut batches =
            if self.ledger.unfinished != 0 || A::Messages::TEAM { 1 } else { P::BATCHES };
        if self.level() == Level::CHECKED {
            batches = batches.min(self.room_to_record());
        }
        while batches != 0
            && self.ledger.outbox_end + P::LANES * Self::ENTRIES <= self.worker.0.entry_count
            && let length @ 1.. = self.next_length().min(Self::MAX_LENGTH)
        {
            if P::LANES == 1 && self.worker.0.shard as usize * size_of::<A>() > CACHED {
                self.look_ahead();
            }
            if !self.batch(length, &mut wallet) {
                return false;
            }
            batches -= 1;
        }
        // SAFETY: the directory lasts for the whole step.
        unsafe { wallet.close() };
        if self.level() != Level::PRODUCTION {
            self.observe(start);
        }
        let taken = self.ledger.inbox_tail.wrapping_sub(start.inbox_tail) as u32;
        self.platform.sync();
        if taken != 0 && self.leads() {
            self.shard.release(taken);
        }
        true
    }

    #[inline(always)]
    fn next_length(&self) -> u32 {
        if P::LANES > 1 && self.ledger.unfinished != 0 {
            return self.ledger.unfinished;
        } else if self.ledger.streak == 0 {
            return self.mailbox.available().min(P::LANES);
        }
        // A later message might name a kernel that is newer than this step's directory.
        let ticket = self.ledger.inbox_tail + u64::from(self.platform.lane());
        let is_ready = ticket < self.ledger.arrived && self.shard.is_filled(ticket);
        self.platform.sync();
        self.platform.ballot(is_ready).trailing_ones()
    }

    #[inline(always)]
    fn look_ahead(&self) {
        let ticket = self.ledger.inbox_tail + u64::from(AHEAD);
        // SAFETY: the slot is among those available, which no sender touches.
        let position = unsafe {
            match self.ledger.streak {
                0 if AHEAD < self.mailbox.available() => {
                    (*self.worker.slot(self.mailbox.slot(AHEAD)).0).actor
                }
                1.. if ticket < self.ledger.arrived && self.shard.is_filled(ticket) => {
                    (*self.shard.slot(ticket)).frame.actor
                }
                _ => return,
            }
        };
        self.platform.prefetch(self.shard.state(position), true);
        self.platform.prefetch(self.shard.generation(position).cast(), false);
    }

    /// The message at `offset` in the batch, and this lane's place for it.
    #[inline(always)]
    fn delivery(&self, offset: u32) -> Delivery<'a> {
        let (map, lane) = (self.worker.0, self.platform.lane());
        // SAFETY: the slot is among those available, which no sender touches.
        let (frame, message, home) = unsafe {
            if self.ledger.streak == 0 {
                let (frame, message) = self.worker.slot(self.mailbox.slot(offset));
                (frame.read(), message, 0)
            } else {
                let slot = self.shard.slot(self.ledger.inbox_tail + u64::from(offset));
                ((*slot).frame, slot.add(1).cast(), (*slot).home)
            }
        };
        let place = Place {
            worker: self.worker,
            directory: self.directory,
            journal: element(map.journal, lane, size_of::<Journal>() as u32),
            first: self.ledger.outbox_end + lane * Self::ENTRIES,
            record: match self.level() {
                Level::CHECKED => self.worker.record(self.taken() + u64::from(offset)),
                _ => core::ptr::null_mut(),
            },
        };
        Delivery { place, frame, message, home, now: Stamp::ZERO, lane }
    }

    #[inline(always)]
    fn batch(&mut self, length: u32, wallet: &mut Wallet) -> bool {
        let lane = self.platform.lane();
        let busy = lane < length;
        let mut delivery = self.delivery(lane.min(length - 1));
        delivery.now = self.tick(delivery.frame.stamp, length);
        let is_team = P::LANES > 1 && A::Messages::TEAM;
        if P::LANES > 1 {
            self.ledger.unfinished = length;
            self.save();
        }

        // Lanes that hold the same actor take turns, in the order of their messages.
        let turn = self.rank(self.platform.peers(delivery.frame.actor));
        let discards = self.command().mode() == Mode::Discard;
        let (mut result, mut round) = (Journal::new_zeroed(), 0);
        loop {
            let has_turn = busy && turn == round;
            // SAFETY: it is this lane's turn at the actor, or its leader's, and its place is its own.
            unsafe {
                let mut calls = has_turn && delivery.begin::<A, P>(discards);
                if is_team {
                    self.platform.sync();
                    calls = self.platform.ballot(calls) != 0;
                }
                if calls {
                    self.platform.guard(
                        delivery.site(lane),
                        #[inline(always)]
                        || delivery.call::<A>(wallet, is_team),
                    );
                }
                if has_turn {
                    result = delivery.end::<A>(self.taken() + u64::from(lane), is_team);
                }
            }
            self.platform.sync();
            if self.platform.ballot(true) != Self::ALL_LANES {
                return false;
            }
            if self.platform.ballot(busy && turn > round) == 0 {
                break;
            }
            round += 1;
        }

        // SAFETY: each lane has its own journal.
        unsafe { delivery.place.journal.write(Journal::new_zeroed()) };
        self.ledger.unfinished = 0;
        match self.ledger.streak {
            0 => self.mailbox.consume(length),
            _ => self.ledger.inbox_tail += u64::from(length),
        }
        if let Some(last) = self.platform.ballot(result.staged != 0).checked_ilog2() {
            let end = delivery.place.first + result.staged;
            self.ledger.outbox_end = self.platform.broadcast(end.into(), last) as u32;
        }
        if self.count(result.outcome == Outcome::HANDLED, Outcome::HANDLED) != length {
            for kind in [Outcome::FAULTED, Outcome::PANICKED, Outcome::STOPPED, Outcome::TERMINATED]
            {
                self.count(result.outcome == kind, kind);
            }
        }
        let answers = busy && delivery.home == 0 && result.flags & Journal::FORWARDED == 0;
        self.reply(
            if answers { delivery.frame.ticket } else { Ticket::NONE },
            result,
            delivery.now,
        );
        true
    }

    /// How many of `lanes` are below this one.
    #[inline]
    pub(super) fn rank(&self, lanes: u32) -> u32 {
        (lanes & ((1 << self.platform.lane()) - 1)).count_ones()
    }

    /// Moves the clock past every message of the batch, and returns this lane's timestamp.
    #[inline]
    fn tick(&mut self, sent: Stamp, length: u32) -> Stamp {
        let mut clock = self.control.clock;
        // The last lane usually has the latest stamp, so this seldom goes round twice.
        while let Some(ahead) = self.platform.ballot(sent > clock).checked_ilog2() {
            clock = Stamp(self.platform.broadcast(sent.0, ahead));
        }
        self.control.clock = clock.after(u64::from(length));
        clock.after(u64::from(self.platform.lane().min(length - 1)) + 1)
    }

    /// Adds the lanes that pass `true` to a counter, and returns how many they are. The counters go
    /// out before the replies, so that whoever has a reply finds its message counted.
    #[inline(always)]
    pub(super) fn count(&mut self, vote: bool, kind: Outcome) -> u32 {
        let lanes = self.platform.ballot(vote).count_ones();
        let dead = Outcome::DEAD.iter().position(|&dead| dead == kind);
        let counter = (dead.and_then(|position| self.control.dead.get_mut(position)))
            .unwrap_or(&mut self.control.messages_processed);
        *counter = counter.wrapping_add(u64::from(lanes));
        let total = *counter;
        if lanes != 0 {
            self.show(Word::count(kind), total);
        }
        lanes
    }

    #[inline]
    fn reply(&mut self, ticket: Ticket, result: Journal, now: Stamp) {
        if self.platform.ballot(ticket != Ticket::NONE) == 0 {
            return;
        }
        self.has_replied = true;
        if ticket != Ticket::NONE {
            // SAFETY: this lane handled the ticket's message, which came from the mailbox.
            unsafe { self.worker.stamp_reply(ticket, now) };
        }
        self.platform.sync();
        // Pairs with the load in `Worker::answer`. The lanes are together, so the GPU pays once.
        fence(Ordering::Release);
        if ticket != Ticket::NONE {
            // SAFETY: as above, and the fence has passed.
            unsafe { self.worker.complete(ticket, result.outcome, result.code) };
        }
    }
}

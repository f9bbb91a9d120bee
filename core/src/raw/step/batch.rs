//! Batches of one message a lane: their order, their clock, their counts and their replies.

use super::deliver::Delivery;
use super::{Batch, Stepper, peek};
use crate::Actor;
use crate::raw::arch::{self, ALL_LANES, LANES, host_fence};
use crate::raw::mem::{Message, StateView};
use crate::raw::{Journal, Level, Messages, Mode, Outcome, Plan, Platform, Source, Stamp, Word};

/// A lone lane prefetches states that take more bytes than this, this many messages ahead.
const CACHED: usize = 64 << 10;
const AHEAD: u32 = 12;

impl<'a, P: Platform> Stepper<'a, P> {
    /// Runs `batch` and those that follow it in its source. Returns `false` if a lane was lost.
    ///
    /// # Safety
    ///
    /// The worker's actors are `A`s.
    #[inline(always)]
    pub(crate) unsafe fn run<A: Actor>(&mut self, mut batch: Batch<'a>) -> bool {
        let (worker, entries) = (self.state.worker, Plan::entries(A::Messages::SENDS));
        if batch.express.is_some()
            && !batch.message.is_some_and(|ask| A::Messages::fits_express(ask.flag.tag()))
        {
            // Only an `Accepts` that was written by hand gets here. The stream's copy is on its way.
            return true;
        }
        let is_resumed = LANES > 1 && self.state.unfinished != 0;
        self.clock = self.state.clock;
        // A resumed batch must get the timestamps that it got before.
        let wall = if is_resumed { Stamp::ZERO } else { self.platform.wall() };
        let looks_ahead = LANES == 1 && worker.map.slots as usize * size_of::<A>() > CACHED;
        // A team's message is long, and a message that adds to congestion is paid for at once.
        let stops_at_send = self.state.congestion != 0 && self.source == Source::MAILBOX;
        let allowed = if A::Messages::TEAM { 1 } else { self.allowed };
        self.state.show_busy();
        loop {
            if looks_ahead
                && let Some(message) =
                    peek(&self.state, self.source, self.next().wrapping_add(AHEAD))
            {
                worker.shard().prefetch_actor(message.frame().actor);
            }
            // SAFETY: the caller's promise.
            if !unsafe { self.batch::<A>(batch, wall, is_resumed) } {
                return false;
            }
            let is_full = self.postings + entries >= worker.map.entry_count;
            if P::BATCHES == 1
                || self.taken >= allowed
                || is_full
                || stops_at_send && self.postings != 0
            {
                return true;
            }
            match Self::batch_at(&self.state, self.source, self.next()) {
                Some(next) if !self.platform.should_yield(self.taken, self.has_ask) => batch = next,
                _ => return true,
            }
        }
    }

    #[inline(always)]
    fn next(&self) -> u32 {
        self.first.wrapping_add(self.taken)
    }

    /// # Safety
    ///
    /// As for `run`.
    #[inline(always)]
    unsafe fn batch<A: Actor>(&mut self, batch: Batch<'a>, wall: Stamp, is_resumed: bool) -> bool {
        let (worker, lane, is_team) =
            (self.state.worker, arch::lane(), LANES > 1 && A::Messages::TEAM);
        let length = match is_resumed {
            _ if is_team => 1,
            true => self.state.unfinished,
            false => batch.length,
        };
        let is_busy = lane < length;
        let message = if is_team {
            Message::of_leader(batch.message)
        } else {
            batch.message.filter(|_| is_busy)
        };
        let frame = message.map(Message::frame);
        let now = self.tick(frame.map_or(wall, |frame| frame.stamp.max(wall)), length);
        if LANES > 1 {
            let (clock, source) = (Stamp(self.clock.0 - u64::from(length)), self.source);
            self.state.update(|state| {
                (state.unfinished, state.source, state.clock) = (length, source, clock)
            });
        }
        let status = &self.state.status;
        let number =
            status.mailbox_tail + status.inbox_tail + u64::from(self.taken + lane.min(length - 1));
        let is_checked = self.level() == Level::CHECKED;
        let delivery = message.zip(frame).map(|(message, frame)| Delivery {
            worker,
            message,
            frame,
            now,
            first_entry: self.postings + lane * Plan::entries(A::Messages::SENDS),
            // SAFETY: `allowed` was cut to the room for records, and each message has its own number.
            recording: if is_checked { unsafe { worker.recording(number) } } else { None },
            express: batch.express,
        });

        // Lanes that hold the same actor take turns, in the order of their messages.
        let turn = arch::rank(arch::peers(frame.map_or(u64::MAX, |frame| frame.actor.into())));
        let mut journal =
            if is_resumed { worker.journal().get() } else { Journal::of(Outcome::PENDING) };
        if turn != 0 {
            worker.journal().set(journal);
        }
        let (discards, mut round) = (self.state.command.mode() == Mode::Discard, 0);
        loop {
            if let Some(delivery) = delivery.filter(|_| is_team || turn == round) {
                // SAFETY: the caller's promise, and it is this lane's turn at the actor, or its leader's.
                journal =
                    unsafe { delivery.deliver::<A>(self.platform, journal, discards, number) };
            }
            arch::sync();
            if arch::living() != ALL_LANES {
                return false;
            } else if !arch::any(is_busy && turn > round) {
                break;
            }
            round += 1;
        }

        let delivery = delivery.filter(|_| is_busy);
        self.account(delivery, journal);
        let asker = delivery
            .filter(|delivery| delivery.has_cell() && journal.flags() & Journal::FORWARDED == 0);
        if arch::any(asker.is_some()) {
            self.reply(asker, journal, batch);
        }
        self.has_ask |= P::BATCHES > 1 && frame.is_some_and(|frame| frame.flag.ticket().is_ask());
        self.taken += length;
        true
    }

    /// Moves the clock past every message of the batch, and returns this lane's timestamp.
    #[inline(always)]
    fn tick(&mut self, sent: Stamp, length: u32) -> Stamp {
        let mut clock = self.clock;
        // The last lane usually has the latest stamp, so this seldom goes round twice.
        while let Some(ahead) = arch::ballot(sent > clock).checked_ilog2() {
            clock = Stamp(arch::broadcast(sent.0, ahead));
        }
        self.clock = clock.after(length.into());
        clock.after(u64::from(arch::lane().min(length - 1)) + 1)
    }

    /// Counts the batch's outcomes, and lists its entries.
    #[inline(always)]
    fn account(&mut self, delivery: Option<Delivery<'a>>, journal: Journal) {
        let (worker, is_busy) = (self.state.worker, delivery.is_some());
        let outcome = if is_busy { journal.verdict.outcome() } else { Outcome::PENDING };
        self.handled += arch::count(outcome == Outcome::HANDLED);
        let mut staged = if is_busy { journal.staged() } else { 0 };
        if arch::any(is_busy && (!journal.is_ordinary() || staged != 0)) {
            if arch::any(is_busy && !journal.is_ordinary()) {
                let has_logged = is_busy && journal.flags() & Journal::LOGGED != 0;
                self.state.lend(|state| count_failures(state, outcome, has_logged));
            }
            let (before, total) = arch::prefix_sum(staged);
            while let Some(delivery) = delivery.filter(|_| staged != 0) {
                staged -= 1;
                worker.list(self.postings + before + staged, delivery.first_entry + staged);
            }
            self.postings += total;
        }
        if !P::HAS_GATEWAYS {
            // It is also the heartbeat of a long step.
            self.show_handled();
        }
    }

    #[inline(always)]
    fn handled_in_all(&self) -> u64 {
        self.state.status.outcomes[0] + u64::from(self.handled)
    }

    #[inline(always)]
    fn show_handled(&self) {
        if arch::is_leader() {
            self.state
                .worker
                .shared()
                .word(Word::early_count(Outcome::HANDLED))
                .store(self.handled_in_all());
        }
    }

    /// Sends the replies of a batch. Whoever has one finds its message counted.
    #[inline(always)]
    fn reply(&mut self, delivery: Option<Delivery<'a>>, journal: Journal, batch: Batch<'a>) {
        let shared = self.state.worker.shared();
        if let Some(scratch) = batch.express {
            let counted = self.state.status.outcomes.get(journal.verdict.outcome().counter());
            let count = counted.map_or(0, |count| count + u64::from(self.handled));
            scratch.send(shared, self.first, (journal.verdict, self.clock, count));
            arch::mark_replied();
            self.platform.expect_asks();
            return;
        }
        // SAFETY: the ticket is this worker's own, and came with this lane's message.
        let cell =
            delivery.map(|delivery| unsafe { shared.cells().cell(delivery.frame.flag.ticket()) });
        if let Some((cell, delivery)) = cell.as_ref().zip(delivery) {
            cell.set_stamp(delivery.now);
        }
        if P::HAS_GATEWAYS {
            self.show_handled();
        }
        arch::sync();
        // Pairs with the load in `Cell::answer`. The lanes are together, so the GPU pays once.
        host_fence!("reply");
        if let Some(cell) = cell {
            cell.complete(journal.verdict);
        }
        arch::mark_replied();
        if P::HAS_GATEWAYS
            && arch::any(delivery.is_some_and(|delivery| delivery.frame.flag.was_offered()))
        {
            self.platform.expect_asks();
        }
    }
}

/// Counts the lanes' outcomes other than success, and the lines that they logged.
#[cold]
#[inline(never)]
fn count_failures(mut state: StateView<'_>, outcome: Outcome, has_logged: bool) {
    let worker = state.worker;
    for kind in [Outcome::FAULTED, Outcome::PANICKED, Outcome::STOPPED, Outcome::TERMINATED] {
        if let lanes @ 1.. = arch::count(outcome == kind) {
            state.update(|state| {
                if let Some(count) = state.status.outcomes.get_mut(kind.counter()) {
                    *count += u64::from(lanes);
                    worker.shared().word(Word::early_count(kind)).store(*count);
                }
            });
        }
    }
    if arch::any(has_logged) {
        let shard = worker.shard();
        state.update(|state| {
            (state.status.log_head, state.status.logs_dropped) =
                (shard.logged().load(), shard.dropped().load());
        });
    }
}

//! What every batch needs, on a thread and on a warp: its clock, its turns, its counts and its replies.

use super::extra_sends::Sequel;
use super::{Executor, Stepper, deliver, extra_sends, keyed};
use crate::raw::arch::{self, ALL_LANES, LANES, host_fence};
use crate::raw::handler::{Delivery, Turn};
use crate::raw::mem::StateView;
use crate::raw::{
    Journal, Level, LineTicket, Messages, Mode, Outcome, Plan, Platform, Stamp, Verdict, Word,
};
use crate::{Actor, Context};

impl<'a, P: Executor> Stepper<'a, P> {
    /// The first entry of the outbox for this lane's message. A resumed message may have been granted entries in the
    /// spill instead.
    #[inline(always)]
    pub(super) fn first_entry<A: Actor>(&self, is_resumed: bool) -> u32 {
        let usual = self.postings + arch::lane() * Plan::entries(A::Messages::SENDS);
        if is_resumed { self.granted_entry().unwrap_or(usual) } else { usual }
    }

    /// The initial journal of this lane's message: the saved one if its batch is resumed, and else a pending one.
    #[inline(always)]
    pub(super) fn first_journal(&self, is_resumed: bool) -> Journal {
        if is_resumed { self.state.worker.journal().get() } else { Journal::of(Outcome::PENDING) }
    }

    /// Delivers this lane's message, in a batch of `length` messages. Returns its journal.
    #[inline(always)]
    pub(super) fn take_turn<A: Actor, const MAY_GROW: bool>(
        &self,
        mut turn: Turn<'_, 'a, A, MAY_GROW>,
        context: &mut Context<'a>,
        length: u32,
        journal: Journal,
        discards: bool,
    ) -> Journal {
        let (state, mut number) = (&self.state, 0);
        if self.level() == Level::CHECKED {
            number = state.status.mailbox_tail
                + state.status.inbox_tail
                + u64::from(self.taken + arch::lane().min(length - 1));
            // SAFETY: `allowed` was cut to the room for records, and each message has its own number.
            turn.record_in(unsafe { state.worker.recording(number) });
        }
        deliver::deliver(turn, context, journal, discards, number)
    }

    /// Whether the kernel is being terminated, so that its messages become dead letters.
    #[inline(always)]
    pub(super) fn discards(&self) -> bool {
        self.state.command.mode() == Mode::Discard
    }

    /// Counts a batch of `length` whose messages have all ended, writes the postings of their sends, and replies. In a
    /// batch that `is_plain`, each handler has succeeded and has sent at most once. Without `LISTS`, the batch is one
    /// message on a thread, whose handler succeeded and only filled entries. The caller then writes the postings later.
    #[inline(always)]
    pub(super) fn end_batch<A: Actor, const LISTS: bool>(
        &mut self,
        delivery: Delivery<'a>,
        journal: Journal,
        length: u32,
        is_plain: bool,
    ) {
        let is_busy = arch::lane() < length && delivery.message.is_some();
        if const { A::ROUNDS.is_some() } && is_busy {
            delivery.worker.rounds().inspect(|rounds| rounds.touch(delivery.frame.actor));
        }
        if !LISTS {
            self.handled += length;
            self.postings += journal.staged();
        } else if is_plain {
            self.handled += length;
            self.list_one(is_busy && journal.staged() != 0, delivery.first_entry);
        } else {
            self.account(is_busy, delivery.first_entry, journal);
        }
        if !P::HAS_GATEWAYS {
            // A rising count also shows the host that a long step has not hung.
            self.show_handled();
        }
        self.taken += length;
        if LANES == 1 && !delivery.message.flag.ticket().is_ask() {
            return;
        }
        self.has_ask = LANES == 1;
        let is_asked = is_busy
            && delivery.message.flag.has_cell()
            && journal.flags() & Journal::FORWARDED == 0;
        if arch::any(is_asked) {
            let is_direct = P::HAS_GATEWAYS && is_asked && delivery.message.flag.is_direct();
            self.reply_on_lines(is_direct, delivery, journal.verdict);
            if arch::any(is_asked && !is_direct) {
                self.reply_in_cells(is_asked && !is_direct, delivery, journal.verdict);
            }
            arch::mark_replied();
        }
    }

    /// Gives the messages of an unfinished batch what they wait for: a new actor for a key, or entries for extra sends.
    /// Returns `Broken` if only the host can do that, or if a panic has ended a lane.
    #[inline(always)]
    pub(super) fn unblock(&mut self) -> Sequel {
        if arch::living() != ALL_LANES {
            return Sequel::Broken;
        }
        let (platform, name) = (self.platform, self.name());
        // The status's heartbeat advances, so that the host does not take the worker for hung.
        self.state.update(|state| state.status.beat += 2);
        self.state.show_busy();
        keyed::revive(self.state.worker);
        self.state.out_of_line(|state| extra_sends::make_room(state, platform, name))
    }

    /// Identifies this lane's message within the worker: its source in the upper half, and its number in the lower.
    #[inline(always)]
    fn name(&self) -> u64 {
        let number = self.first.wrapping_add(self.taken + arch::lane());
        u64::from(self.source.0) << 32 | u64::from(number)
    }

    /// The first entry that was granted to this lane's message for extra sends, or `None` if it has no grant.
    #[inline(always)]
    fn granted_entry(&self) -> Option<u32> {
        let grant = self.state.worker.grant(arch::lane()).get();
        (grant.message == self.name()).then_some(grant.first)
    }

    /// Moves the clock past every message of the batch, and returns this lane's timestamp.
    #[inline(always)]
    pub(super) fn tick(&mut self, sent: Stamp, length: u32) -> Stamp {
        let mut clock = self.clock;
        // The last lane usually has the latest stamp, so this loop seldom runs twice.
        while let Some(ahead) = arch::ballot(sent > clock).checked_ilog2() {
            clock = Stamp(arch::broadcast(sent.0, ahead));
        }
        self.clock = clock.after(length.into());
        clock.after(u64::from(arch::lane().min(length - 1)) + 1)
    }

    /// Writes the postings of a batch in which no lane has more than one entry.
    #[inline(always)]
    fn list_one(&mut self, has_entry: bool, entry: u32) {
        let lanes = arch::ballot(has_entry);
        if has_entry {
            self.state.worker.list(self.postings + arch::rank(lanes), entry);
        }
        self.postings += lanes.count_ones();
    }

    /// Counts the batch's outcomes, and writes a posting for each of its entries.
    #[inline(always)]
    fn account(&mut self, is_busy: bool, first_entry: u32, journal: Journal) {
        let worker = self.state.worker;
        let outcome = if is_busy { journal.verdict.outcome() } else { Outcome::PENDING };
        self.handled += arch::count(outcome == Outcome::HANDLED);
        let staged = if is_busy { journal.staged() } else { 0 };
        if arch::any(is_busy && !journal.is_ordinary()) {
            let (platform, flags) = (self.platform, if is_busy { journal.flags() } else { 0 });
            self.state.out_of_line(|state| follow_up(state, platform, outcome, flags));
        }
        let (before, total) = arch::prefix_sum(staged);
        if staged != 0 {
            worker.list(self.postings + before, first_entry);
            if staged > 1 {
                (1..staged).for_each(|next| {
                    worker.list(self.postings + before + next, first_entry + next)
                });
            }
        }
        self.postings += total;
    }

    /// Shows the host how many messages have been handled, ahead of the step's status.
    #[inline(always)]
    fn show_handled(&self) {
        if arch::is_leader() {
            let count = self.state.status.outcomes[0] + u64::from(self.handled);
            self.state.worker.shared().word(Word::early_count(Outcome::HANDLED)).store(count);
        }
    }

    /// Sends the replies to a batch's direct asks. Each carries the worker's count of messages with its outcome, so
    /// that `stats` agrees with the replies so far.
    #[inline(always)]
    fn reply_on_lines(&self, is_direct: bool, delivery: Delivery<'a>, verdict: Verdict) {
        let (worker, ticket) = (delivery.worker, delivery.message.flag.line_ticket());
        if is_direct {
            // The status does not include this step's successes yet, but `follow_up` has added the other outcomes.
            let outcomes = &self.state.status.outcomes;
            let count = match verdict.outcome() {
                Outcome::HANDLED => outcomes[0] + u64::from(self.handled),
                outcome => outcomes.get(outcome.counter()).copied().unwrap_or(0),
            };
            // SAFETY: the ticket came with this lane's message.
            unsafe { worker.end_draft(ticket, (verdict, delivery.now, count)) };
        }
        let mut lanes = arch::ballot(is_direct);
        arch::sync();
        while lanes != 0 {
            arch::no_unrolling();
            // SAFETY: that lane has ended the ticket's draft, before the barrier above.
            unsafe {
                worker.send_draft(LineTicket(arch::shuffle(ticket.0, lanes.trailing_zeros())))
            };
            lanes &= lanes - 1;
        }
    }

    /// Completes the cells of a batch's asks that are not direct. Each message is counted first, so that `stats` agrees
    /// with the replies so far.
    #[inline(always)]
    fn reply_in_cells(&mut self, is_asked: bool, delivery: Delivery<'a>, verdict: Verdict) {
        if is_asked {
            delivery.worker.with_cell(delivery.message, |cell| cell.set_stamp(delivery.now));
        }
        let is_for_host = is_asked && delivery.message.flag.ticket().in_parcel().is_none();
        if !P::HAS_GATEWAYS || arch::any(is_for_host) {
            if P::HAS_GATEWAYS {
                self.show_handled();
            }
            arch::sync();
            // Pairs with the load in `Cell::answer`. All lanes fence together, so a warp pays for one fence.
            host_fence!("reply");
        }
        if is_asked {
            delivery.worker.with_cell(delivery.message, |cell| cell.complete(verdict));
        }
    }
}

/// Adds the lanes' outcomes other than success, and their log lines, to the status. If a handler spawned in a kernel
/// that is short of slots, it has that kernel grow.
#[cold]
#[inline(never)]
fn follow_up(mut state: StateView<'_>, platform: &impl Platform, outcome: Outcome, flags: u32) {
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
    if arch::any(flags & Journal::GROWS != 0) {
        platform.grow();
    }
    if arch::any(flags & Journal::LOGGED != 0) {
        let shard = worker.shard();
        state.update(|state| {
            (state.status.log_head, state.status.logs_dropped) =
                (shard.logged().load(), shard.dropped().load());
        });
    }
}

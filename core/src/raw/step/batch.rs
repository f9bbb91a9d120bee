//! Batches of one message a lane: their order, their clock, their counts and their replies.

use super::deliver::Delivery;
use super::{Batch, Queue, Stepper, extra_sends, keyed};
use crate::Actor;
use crate::raw::arch::{self, ALL_LANES, LANES, host_fence};
use crate::raw::mem::{Message, StateView};
use crate::raw::{
    Journal, Level, Messages, Mode, Outcome, Plan, Platform, Source, Stamp, Verdict, Word,
};

/// A lone lane prefetches states that take more bytes than this, this many messages ahead.
const CACHED: usize = 64 << 10;
const AHEAD: u32 = 12;
/// Looking ahead for a key costs more, and so pays only for a larger kernel.
const KEYS_CACHED: usize = 1 << 20;

/// A step ends once its handlers have been given this many extra entries, used or not.
const MAX_SPILLED: u32 = 1024;

impl<'a, P: Platform> Stepper<'a, P> {
    /// Runs `batch` and those that follow it in its source. Returns `false` if it is unfinished.
    ///
    /// # Safety
    ///
    /// The worker's actors are `A`s.
    #[inline(always)]
    pub(crate) unsafe fn run<A: Actor>(&mut self, mut batch: Batch<'a>) -> bool {
        if batch.express.is_some() && !A::Messages::fits_express(batch.message.flag.tag()) {
            // Only an `Accepts` that was written by hand gets here. The stream's copy is on its way.
            return true;
        }
        let (platform, mut is_resumed) = (self.platform, LANES > 1 && self.state.unfinished != 0);
        self.clock = self.state.clock;
        // A resumed batch must get the timestamps that it got before.
        let wall = if is_resumed { Stamp::ZERO } else { platform.wall() };
        if LANES > 1 && self.state.worker.is_keyed() && !is_resumed {
            let length = if A::Messages::TEAM { 1 } else { batch.length };
            batch.length = self.find_receivers(batch.message, length, wall);
            if batch.length == 0 {
                return true;
            }
        }
        self.state.show_busy();
        // A thread has a second copy of the loop for fixed kernels, without what layers and keys need.
        let is_lean =
            LANES == 1 && P::LEVEL != Level::CHECKED && !self.state.worker.map.route.layers.grows();
        loop {
            // SAFETY: the caller's promise, and the site is this lane's.
            let ended = unsafe {
                platform.guard(
                    self.state.worker.site(arch::lane()),
                    #[inline(always)]
                    || match is_lean {
                        true => self.run_batches::<A, false>(batch, wall, is_resumed),
                        false => self.run_batches::<A, true>(batch, wall, is_resumed),
                    },
                )
            };
            match ended {
                Some(false) if LANES == 1 && self.unblock() => {}
                Some(is_whole) => return is_whole,
                None => {}
            }
            // A thread finishes the batch from the journal at once, even after a handler's panic.
            batch = Queue::of(&self.state, self.source).batch(&self.state, self.taken);
            is_resumed = true;
        }
    }

    /// # Safety
    ///
    /// As for `run`. Without `MAY_GROW`, the kernel is a fixed one.
    #[inline(always)]
    unsafe fn run_batches<A: Actor, const MAY_GROW: bool>(
        &mut self,
        mut batch: Batch<'a>,
        wall: Stamp,
        mut is_resumed: bool,
    ) -> bool {
        let (worker, entries) = (self.state.worker, Plan::entries(A::Messages::SENDS));
        let (is_keyed, route) = (MAY_GROW && worker.is_keyed(), &worker.map.route);
        let looks_ahead = LANES == 1
            && match is_keyed {
                true => {
                    self.state.keys_used as usize * route.layers.record_size as usize > KEYS_CACHED
                }
                false => worker.map.slots as usize * size_of::<A>() > CACHED,
            };
        // Under congestion, the step ends with the first of the host's messages that sends.
        let stops_at_send = self.state.congestion != 0 && self.source == Source::MAILBOX;
        // A team's message is long, so it gets a step of its own.
        if A::Messages::TEAM {
            self.allowed = 1;
        }
        let last_posting =
            if stops_at_send { 0 } else { worker.map.entry_count.saturating_sub(entries + 1) };
        let queue = Queue::of(&self.state, self.source);
        loop {
            if looks_ahead && is_keyed {
                self.prefetch_keys(queue);
            } else if looks_ahead
                && let later = queue.peek(&self.state, self.taken + AHEAD)
                && later.is_some()
            {
                worker.shard().prefetch_actor::<MAY_GROW>(later.frame().actor);
            }
            // SAFETY: the caller's promise.
            if !unsafe { self.batch::<A, MAY_GROW>(batch, wall, core::mem::take(&mut is_resumed)) }
            {
                return false;
            }
            if P::BATCHES == 1 || self.taken >= self.allowed || self.postings > last_posting {
                return true;
            }
            batch = queue.batch(&self.state, self.taken);
            if batch.length == 0 || self.platform.should_yield(self.taken, self.has_ask) {
                return true;
            }
        }
    }

    /// Asks for the table entry of one message to come, and for the slot of a nearer one.
    #[inline(always)]
    fn prefetch_keys(&self, queue: Queue<'a>) {
        let Some(table) = self.state.key_table() else {
            return;
        };
        let hash = |ahead| {
            let message = queue.peek(&self.state, self.taken + ahead);
            message.is_some().then(|| message.frame().actor)
        };
        hash(2 * AHEAD).inspect(|&hash| table.prefetch_entry(hash));
        hash(AHEAD).inspect(|&hash| table.prefetch_slot(hash));
    }

    /// # Safety
    ///
    /// As for `run`. Without `MAY_GROW`, the kernel is a fixed one.
    #[inline(always)]
    unsafe fn batch<A: Actor, const MAY_GROW: bool>(
        &mut self,
        batch: Batch<'a>,
        wall: Stamp,
        is_resumed: bool,
    ) -> bool {
        let (worker, lane, is_team) =
            (self.state.worker, arch::lane(), LANES > 1 && A::Messages::TEAM);
        let length = match is_resumed {
            _ if is_team || LANES == 1 => 1,
            true => self.state.unfinished,
            false => batch.length,
        };
        if LANES == 1 && MAY_GROW && worker.is_keyed() && !is_resumed {
            self.find_receivers(batch.message, 1, wall);
        }
        let is_busy = lane < length;
        // An idle lane has a message of zeros, and not an `Option`, which would cost registers.
        let message = match is_team {
            true => batch.message.of_leader(),
            false if is_busy => batch.message,
            false => Message::NONE,
        };
        let frame = match MAY_GROW {
            true => worker.frame_of(message, if is_team { 0 } else { lane }),
            false => message.frame(),
        };
        let now = self.tick(if is_busy { frame.stamp.max(wall) } else { Stamp::ZERO }, length);
        if LANES > 1 {
            let (clock, source) = (Stamp(self.clock.0 - u64::from(length)), self.source);
            self.state.update(|state| {
                (state.unfinished, state.source, state.clock) = (length, source, clock)
            });
        }
        let entries = Plan::entries(A::Messages::SENDS);
        let mut first_entry = self.postings + lane * entries;
        if is_resumed {
            first_entry = self.granted_entry().unwrap_or(first_entry);
        }
        let delivery = Delivery {
            worker,
            message,
            frame,
            now,
            first_entry,
            recording: None,
            express: batch.express,
        };

        // Lanes that hold the same actor take turns, in the order of their messages.
        let turn = arch::rank(arch::peers(if is_busy { frame.actor.into() } else { u64::MAX }));
        let mut journal =
            if is_resumed { worker.journal().get() } else { Journal::of(Outcome::PENDING) };
        let mut round = 0;
        let is_plain = loop {
            if message.is_some() && (is_team || turn == round) {
                // SAFETY: the caller's promise, and it is this lane's turn at the actor, or its leader's.
                journal = unsafe { self.take_turn::<A, MAY_GROW>(delivery, length, journal) };
            }
            arch::sync();
            // One vote settles the usual batch, in which each handler succeeds and sends at most once.
            let is_plain = message.is_some() & journal.is_plain() & (turn <= round);
            if LANES > 1 && arch::ballot(is_plain | !is_busy) == ALL_LANES {
                break true;
            }
            // A lane that a panic has ended is missing from both votes.
            if arch::ballot(!(is_busy && turn == round && journal.is_pending())) != ALL_LANES {
                // The batch goes on from here, with a whole warp and with what the message needs.
                worker.journal().set(journal);
                return false;
            } else if !arch::any(is_busy && turn > round) {
                break false;
            }
            round += 1;
        };

        let is_busy = is_busy && message.is_some();
        if const { A::ROUNDS.is_some() } && is_busy {
            worker.rounds().inspect(|rounds| rounds.touch(frame.actor));
        }
        if is_plain {
            // Only `account` shows the count to a host that has no gateway to do so.
            const { assert!(LANES == 1 || P::HAS_GATEWAYS) };
            self.handled += length;
            self.list_one(is_busy && journal.staged() != 0, delivery.first_entry);
        } else {
            self.account(is_busy, delivery.first_entry, journal);
        }
        let is_asked = is_busy && delivery.has_cell() && journal.flags() & Journal::FORWARDED == 0;
        if arch::any(is_asked) {
            self.reply(is_asked, delivery, journal.verdict);
        }
        self.has_ask |= P::BATCHES > 1 && frame.flag.ticket().is_ask();
        self.taken += length;
        true
    }

    /// Delivers this lane's message, of a batch of `length`.
    ///
    /// # Safety
    ///
    /// As for `Delivery::deliver`.
    #[inline(always)]
    unsafe fn take_turn<A: Actor, const MAY_GROW: bool>(
        &self,
        mut delivery: Delivery<'a>,
        length: u32,
        journal: Journal,
    ) -> Journal {
        // Most batches have one turn. This keeps LLVM from moving work ahead of the loop over the turns.
        delivery.message = delivery.message.opaque();
        delivery.frame.flag = delivery.message.flag;
        let (state, mut number) = (&self.state, 0);
        if self.level() == Level::CHECKED {
            number = state.status.mailbox_tail
                + state.status.inbox_tail
                + u64::from(self.taken + arch::lane().min(length - 1));
            // SAFETY: `allowed` was cut to the room for records, and each message has its own number.
            delivery.recording = unsafe { state.worker.recording(number) };
        }
        let discards = state.command.mode() == Mode::Discard;
        // SAFETY: the caller's promise.
        unsafe { delivery.deliver::<A, MAY_GROW>(journal, discards, number) }
    }

    /// Gives the messages of an unfinished batch what they wait for. Returns `false` if only the host
    /// can do that, or a panic has ended a lane.
    #[inline(always)]
    pub(super) fn unblock(&mut self) -> bool {
        if arch::living() != ALL_LANES {
            return false;
        }
        let (platform, name) = (self.platform, self.name());
        // The host must see that the worker is getting on.
        self.state.update(|state| state.status.beat += 2);
        self.state.show_busy();
        keyed::revive(self.state.worker);
        let has_room =
            self.state.out_of_line(|state| extra_sends::make_room(state, platform, name));
        if LANES == 1 && self.state.spilled > MAX_SPILLED {
            self.allowed = 0;
        }
        has_room
    }

    /// The source of this lane's message, above its number there.
    #[inline(always)]
    fn name(&self) -> u64 {
        let number = self.first.wrapping_add(self.taken + arch::lane());
        u64::from(self.source.0) << 32 | u64::from(number)
    }

    /// The first of the entries that this lane's message was given for its extra sends, if it was.
    #[inline(always)]
    fn granted_entry(&self) -> Option<u32> {
        let grant = self.state.worker.grant(arch::lane()).get();
        (grant.message == self.name()).then_some(grant.first)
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

    /// Lists the entries of a batch in which no lane has more than one.
    #[inline(always)]
    fn list_one(&mut self, has_entry: bool, entry: u32) {
        let lanes = arch::ballot(has_entry);
        if has_entry {
            self.state.worker.list(self.postings + arch::rank(lanes), entry);
        }
        self.postings += lanes.count_ones();
    }

    /// Counts the batch's outcomes, and lists its entries.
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
    fn reply(&mut self, is_asked: bool, delivery: Delivery<'a>, verdict: Verdict) {
        let (shared, flag) = (self.state.worker.shared(), delivery.frame.flag);
        if let Some(scratch) = delivery.express {
            let outcomes = &self.state.status.outcomes;
            let counted = if self.handled != 0 {
                outcomes.first()
            } else {
                outcomes.get(verdict.outcome().counter())
            };
            let count = counted.map_or(0, |count| count + u64::from(self.handled));
            scratch.send(shared, self.first, (verdict, self.clock, count));
            arch::mark_replied();
            self.platform.expect_asks();
            return;
        }
        // SAFETY: the ticket is this worker's own, and came with this lane's message.
        let cell = || unsafe { shared.cells().cell(flag.ticket()) };
        if is_asked {
            cell().set_stamp(delivery.now);
        }
        if P::HAS_GATEWAYS {
            self.show_handled();
        }
        arch::sync();
        // Pairs with the load in `Cell::answer`. The lanes are together, so the GPU pays once.
        host_fence!("reply");
        if is_asked {
            cell().complete(verdict);
        }
        arch::mark_replied();
        if P::HAS_GATEWAYS && arch::any(is_asked && flag.was_offered()) {
            self.platform.expect_asks();
        }
    }
}

/// Counts the lanes' outcomes other than success and the lines that they logged, and lets the kernels
/// that they spawned in grow.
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

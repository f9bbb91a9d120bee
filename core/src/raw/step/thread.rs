//! The parts of the step that are a thread's own: it runs many batches of one message each.
//!
//! A panic unwinds to the loop over the messages, which goes on at once from the journal.
//!
//! That loop is compiled twice. The *lean* copy, without `MAY_GROW`, has only what a fixed kernel's usual messages
//! need. At any other message it saves the journal, and the full copy goes on from there, as after a panic.

use super::extra_sends::Sequel;
use super::flush::{Reads, Sent};
use super::{Batch, Executor, Method, Queue, Step, Stepper};
use crate::raw::arch::{LANES, fence};
use crate::raw::handler::{Delivery, TypedWorker};
use crate::raw::mem::{Outgoing, TicketCounts};
use crate::raw::{Level, Messages, Plan, Source, Stamp, Worker};
use crate::{Actor, Context};

/// A worker prefetches its actors' states if together they take more bytes than this.
const CACHED: usize = 64 << 10;
/// A keyed worker prefetches if its used slots take more bytes than this. It is higher, as a key costs more to look up.
const KEYS_CACHED: usize = 1 << 20;
/// How many messages ahead of the current one a state is prefetched.
const AHEAD: u32 = 12;

/// A step ends once its handlers have been given more than this many entries of the spill, used or not.
const MAX_SPILLED: u32 = 1024;

/// The `Method` of an executor that has one lane.
#[derive(Debug)]
pub enum ByThread {}

impl Method for ByThread {
    const SWEEP_LENGTH: u32 = 4096;

    #[inline(always)]
    fn run<'a, A: Actor, P: Executor>(
        stepper: &mut Stepper<'a, P>,
        actors: TypedWorker<'a, A>,
        mut batch: Batch<'a>,
    ) -> bool {
        const { assert!(LANES == 1) };
        let (platform, mut is_resumed) = (stepper.platform, false);
        let wall = platform.wall();
        stepper.state.show_busy();
        stepper.clock = stepper.clock.max(wall);
        let is_rare = P::LEVEL == Level::CHECKED
            || stepper.discards()
            || stepper.state.command.keeps_undo_log();
        let mut fixed = actors.fixed().filter(|_| !is_rare);
        loop {
            let ended = platform.guard(
                #[inline(always)]
                || match fixed {
                    Some(fixed) => run_messages(stepper, fixed, batch, wall, false, false),
                    None => {
                        run_messages(stepper, actors, batch, wall, is_resumed, stepper.discards())
                    }
                },
            );
            // The lean loop writes no postings. They are written here, unless nothing reads them before `send`, which
            // can often do without them.
            if fixed.is_some() && stepper.postings != 0 {
                stepper.is_unlisted = matches!(ended, Ok(true))
                    && stepper.postings > 1
                    && P::LEVEL == Level::PRODUCTION
                    && !actors.untyped().map.feeds_any();
                if !stepper.is_unlisted {
                    actors.untyped().list_in_order(stepper.postings);
                }
            }
            match ended {
                Ok(true) => return true,
                Ok(false) if fixed.is_some() => {}
                Ok(false) => match stepper.unblock() {
                    Sequel::Broken => return false,
                    Sequel::Waits => return true,
                    Sequel::GoesOn if stepper.state.spilled > MAX_SPILLED => stepper.allowed = 0,
                    Sequel::GoesOn => {}
                },
                Err(site) => actors.untyped().record_panic(site),
            }
            batch = Queue::of(&stepper.state, stepper.source).batch(&stepper.state, stepper.taken);
            (fixed, is_resumed) = (None, true);
        }
    }

    /// `run` has already tried `unblock`, so only the host can help the batch.
    #[inline(always)]
    fn after_unfinished<P: Executor>(_: &mut Stepper<'_, P>) -> Step {
        Step::Broken
    }

    #[inline(always)]
    fn send<P: Executor>(
        stepper: &mut Stepper<'_, P>,
        end: u32,
        reads: Reads,
        worked: &mut bool,
    ) -> Sent {
        let (worker, mut table, mut congestion) = (stepper.state.worker, None, 0);
        // A lone message draws its own ticket, which is cheaper than clearing the table.
        let mut counts = (end > 1).then(|| table.insert(TicketCounts::default()));
        if let Some(counts) = &mut counts {
            let is_run = stepper.is_unlisted && counts.count_run(worker, end);
            if is_run {
                congestion = counts.draw(worker, stepper.platform);
                if counts.is_complete() && congestion == 0 {
                    let inbox = stepper.free_slots(reads);
                    deliver_run(worker, counts);
                    return Sent { inbox, delivered: end, left: 0 };
                }
            }
            if stepper.is_unlisted {
                worker.list_in_order(end);
            }
            if !is_run {
                counts.count(worker, end);
                congestion = counts.draw(worker, stepper.platform);
            }
        }
        if !counts.as_ref().is_some_and(|counts| counts.is_complete()) {
            let drawn = |inbox| counts.as_mut()?.take(inbox);
            congestion = congestion.max(stepper.draw_each(end, drawn));
        }
        stepper.note_congestion(congestion);

        let inbox = stepper.free_slots(reads);
        let (delivered, has_others) = match counts.filter(|counts| counts.is_complete()) {
            Some(counts) => deliver_counted(worker, end, counts),
            None => deliver_each(end, |position| stepper.with_page(position, end)),
        };
        let left = stepper.send_reports(has_others, worked);
        // This fence orders the reports before their count, which the host acquires.
        fence!("fill-slot");
        Sent { inbox, delivered, left }
    }

    /// Each message gets an equal share of the time.
    #[inline(always)]
    fn span(took: u64, position: u32, taken: u32) -> [u64; 2] {
        [position, position + 1].map(|done| took * u64::from(done) / u64::from(taken))
    }
}

/// Fills the slot of a posting that has one, and sets its flag.
#[inline(always)]
fn fill_slot(message: &Outgoing<'_>) {
    let flag = message.fill();
    // Pairs with the load in `Ring::peek`. A thread's fence is free, so each flag is set while its slot is cached.
    fence!("fill-slot");
    flag.set();
}

/// Delivers each of `end` postings that has a slot. Returns how many those were, and whether any other posting is left.
#[inline(always)]
fn deliver_each<'a>(end: u32, posting: impl FnMut(u32) -> Outgoing<'a>) -> (u32, bool) {
    let (mut delivered, mut has_others) = (0, false);
    for message in (0..end).map(posting) {
        if message.has_slot() {
            fill_slot(&message);
            message.forget();
            delivered += 1;
        } else {
            has_others |= !message.is_gone();
        }
    }
    (delivered, has_others)
}

/// Delivers the messages whose tickets have all been drawn. As a function of its own, it keeps the worker's map in
/// registers.
#[inline(never)]
fn deliver_counted(worker: Worker<'_>, end: u32, counts: &mut TicketCounts<'_>) -> (u32, bool) {
    deliver_each(end, |position| counts.assign(worker.outgoing(position, end)))
}

/// Like `deliver_counted`, for messages that all go to one inbox, and have no postings.
#[inline(never)]
fn deliver_run<'a>(worker: Worker<'a>, counts: &TicketCounts<'a>) {
    counts.assign_run(worker, fill_slot);
}

/// Runs `batch` and the messages that follow it in its source. Returns `false` if one is left pending.
#[inline(always)]
fn run_messages<'a, A: Actor, P: Executor, const MAY_GROW: bool>(
    stepper: &mut Stepper<'a, P>,
    actors: TypedWorker<'a, A, MAY_GROW>,
    mut batch: Batch<'a>,
    wall: Stamp,
    mut is_resumed: bool,
    discards: bool,
) -> bool {
    let (worker, queue) = (actors.untyped(), Queue::of(&stepper.state, stepper.source));
    let platform = stepper.platform;
    let is_keyed = MAY_GROW && worker.is_keyed();
    let keeps_log = MAY_GROW && stepper.state.command.keeps_undo_log();
    let looks_ahead = match is_keyed {
        true => {
            stepper.state.keys_used as usize * worker.map.route.layers.record_size as usize
                > KEYS_CACHED
        }
        false => worker.map.slots as usize * size_of::<A>() > CACHED,
    };
    // A team's handler runs for long, so each of its messages gets a step of its own.
    if A::Messages::TEAM {
        stepper.allowed = 1;
    }
    // The step ends when the outbox may not hold another handler's sends. While this worker's sends lead to an
    // overflowing inbox, the step ends after the first message from the host whose handler sends.
    let most_postings = match stepper.state.congestion != 0 && stepper.source == Source::MAILBOX {
        true => 0,
        false => worker.map.entry_count.saturating_sub(Plan::entries(A::Messages::SENDS) + 1),
    };
    let mut context = actors.context();
    // After how many messages the step asks the platform whether its time is up. After an `ask`, it does so for each.
    let mut next_check = 0;
    loop {
        if looks_ahead && is_keyed {
            prefetch_keys(stepper, queue);
        } else if looks_ahead
            && let later = queue.peek(&stepper.state, stepper.taken + AHEAD)
            && later.is_some()
        {
            worker.shard().prefetch_actor::<MAY_GROW>(later.frame().actor);
        }
        if (is_keyed || keeps_log) && !is_resumed && stepper.prepare(batch.message, 1, wall) == 0 {
            return true;
        }
        if !run_message(
            stepper,
            actors,
            &mut context,
            batch,
            core::mem::take(&mut is_resumed),
            discards,
        ) {
            return false;
        }
        if batch.message.flag.ticket().is_ask() {
            next_check = 0;
        }
        batch = queue.batch(&stepper.state, stepper.taken);
        if !batch.message.is_some() || stepper.postings > most_postings || platform.is_called() {
            return true;
        }
        if stepper.taken >= next_check {
            if stepper.taken >= stepper.allowed {
                return true;
            }
            let Some(count) = platform.goes_on(stepper.taken) else {
                return true;
            };
            next_check = if stepper.has_ask { 0 } else { count.min(stepper.allowed) };
        }
    }
}

/// Delivers and counts one message. Returns `false` if it is left unfinished, to be resumed from its journal.
#[inline(always)]
fn run_message<'a, A: Actor, P: Executor, const MAY_GROW: bool>(
    stepper: &mut Stepper<'a, P>,
    actors: TypedWorker<'a, A, MAY_GROW>,
    context: &mut Context<'a>,
    Batch { message, .. }: Batch<'a>,
    is_resumed: bool,
    discards: bool,
) -> bool {
    let worker = actors.untyped();
    let frame = if MAY_GROW { worker.frame_of(message, 0) } else { message.frame() };
    let (now, first_entry) = (stepper.tick(frame.stamp, 1), stepper.first_entry::<A>(is_resumed));
    let delivery = Delivery { worker, message, frame, now, first_entry, recording: None };
    let mut journal = stepper.first_journal(is_resumed);
    // SAFETY: the batch is from this worker's queues, and a thread has one lane.
    unsafe { actors.line_up(delivery, true, A::Messages::TEAM) }.take(
        #[inline(always)]
        |turn| journal = stepper.take_turn(turn, context, 1, journal, discards),
    );
    if journal.is_plain() && MAY_GROW {
        stepper.end_batch::<A, MAY_GROW>(delivery, journal, 1, true);
    } else if journal.is_ordinary() || MAY_GROW && !journal.is_pending() {
        stepper.end_batch::<A, MAY_GROW>(delivery, journal, 1, false);
    } else {
        core::hint::cold_path();
        worker.journal().set(journal);
        // The message gets the same timestamp when it is resumed.
        stepper.clock = Stamp(now.0 - 1);
        return false;
    }
    true
}

/// Prefetches the key table's entry for the message `2 * AHEAD` places on, and the slot for the one `AHEAD` places on.
#[inline(always)]
fn prefetch_keys<'a>(stepper: &Stepper<'a, impl Executor>, queue: Queue<'a>) {
    let Some(table) = stepper.state.key_table() else {
        return;
    };
    let hash = |ahead| {
        let message = queue.peek(&stepper.state, stepper.taken + ahead);
        message.is_some().then(|| message.frame().actor)
    };
    hash(2 * AHEAD).inspect(|&hash| table.prefetch_entry(hash));
    hash(AHEAD).inspect(|&hash| table.prefetch_slot(hash));
}

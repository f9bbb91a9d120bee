//! The parts of the step that are a thread's own: it runs many batches of one message each.
//!
//! A panic unwinds to the loop over the messages, which goes on at once from the journal.

use super::flush::Sent;
use super::{Batch, Executor, Method, Queue, Step, Stepper};
use crate::Actor;
use crate::raw::arch::{LANES, fence};
use crate::raw::handler::{Delivery, TypedWorker};
use crate::raw::mem::{Outgoing, TicketCounts};
use crate::raw::{Level, Messages, Plan, Source, Stamp};

/// States are prefetched if a worker's take more bytes than this.
const CACHED: usize = 64 << 10;
/// Prefetching for a key costs more, and so pays only for a larger kernel.
const KEYS_CACHED: usize = 1 << 20;
/// How many messages ahead they are prefetched.
const AHEAD: u32 = 12;

/// A step ends once its handlers have been given this many extra entries, used or not.
const MAX_SPILLED: u32 = 1024;

/// The [`Method`] of an executor that has one lane.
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
        // A fixed kernel has a copy of the loop without what layers and keys need. The Checked tier is slow anyway.
        let fixed = actors.fixed().filter(|_| P::LEVEL != Level::CHECKED);
        loop {
            let ended = platform.guard(
                #[inline(always)]
                || match fixed {
                    Some(fixed) => run_messages(stepper, fixed, batch, wall, is_resumed),
                    None => run_messages(stepper, actors, batch, wall, is_resumed),
                },
            );
            match ended {
                Ok(true) => return true,
                Ok(false) if !stepper.unblock() => return false,
                Ok(false) if stepper.state.spilled > MAX_SPILLED => stepper.allowed = 0,
                Ok(false) => {}
                Err(site) => actors.untyped().record_panic(site),
            }
            batch = Queue::of(&stepper.state, stepper.source).batch(&stepper.state, stepper.taken);
            is_resumed = true;
        }
    }

    /// `run` has tried all that a thread can do.
    #[inline(always)]
    fn after_unfinished<P: Executor>(_: &mut Stepper<'_, P>) -> Step {
        Step::Broken
    }

    #[inline(always)]
    fn send<P: Executor>(stepper: &mut Stepper<'_, P>, end: u32, worked: &mut bool) -> Sent {
        let (worker, mut counts, mut congestion) =
            (stepper.state.worker, TicketCounts::default(), 0);
        if end > 1 {
            (0..end).for_each(|position| counts.count(&worker.outgoing(position, end)));
            congestion = counts.draw(worker, stepper.platform);
        }
        if !counts.is_complete() {
            congestion = congestion.max(stepper.draw_each(end, |inbox| counts.take(inbox)));
        }
        stepper.note_congestion(congestion);

        let (inbox, mut delivered, mut has_others) = (stepper.free_slots(), 0, false);
        // A fence costs a thread nothing, so each flag is set while its slot is in the cache.
        let mut deliver = |message: Outgoing<'_>| {
            message.fill();
            has_others |= !message.has_slot() && !message.is_gone();
            // Pairs with the load in `Ring::peek`.
            fence!("fill-slot");
            delivered += u32::from(message.set_flag());
        };
        for position in 0..end {
            deliver(match counts.is_complete() {
                true => counts.assign(worker.outgoing(position, end)),
                false => stepper.with_page(position, end),
            });
        }
        let left = stepper.send_reports(has_others, worked);
        // It orders the reports before their count, which the host acquires.
        fence!("fill-slot");
        Sent { inbox, delivered, left }
    }

    /// Each message gets an equal share of the time.
    #[inline(always)]
    fn span(took: u64, position: u32, taken: u32) -> [u64; 2] {
        [position, position + 1].map(|done| took * u64::from(done) / u64::from(taken))
    }
}

/// Runs `batch` and the messages that follow it in its source. Returns `false` if one is left pending.
#[inline(always)]
fn run_messages<'a, A: Actor, P: Executor, const MAY_GROW: bool>(
    stepper: &mut Stepper<'a, P>,
    actors: TypedWorker<'a, A, MAY_GROW>,
    mut batch: Batch<'a>,
    wall: Stamp,
    mut is_resumed: bool,
) -> bool {
    let (worker, queue) = (actors.untyped(), Queue::of(&stepper.state, stepper.source));
    let is_keyed = MAY_GROW && worker.is_keyed();
    let looks_ahead = match is_keyed {
        true => {
            stepper.state.keys_used as usize * worker.map.route.layers.record_size as usize
                > KEYS_CACHED
        }
        false => worker.map.slots as usize * size_of::<A>() > CACHED,
    };
    // A team's message is long, so it gets a step of its own.
    if A::Messages::TEAM {
        stepper.allowed = 1;
    }
    // The step ends when the outbox may not hold another handler's sends. Under congestion, it ends with the first of
    // the host's messages that sends.
    let most_postings = match stepper.state.congestion != 0 && stepper.source == Source::MAILBOX {
        true => 0,
        false => worker.map.entry_count.saturating_sub(Plan::entries(A::Messages::SENDS) + 1),
    };
    let mut has_ask = stepper.has_ask;
    loop {
        if looks_ahead && is_keyed {
            prefetch_keys(stepper, queue);
        } else if looks_ahead
            && let later = queue.peek(&stepper.state, stepper.taken + AHEAD)
            && later.is_some()
        {
            worker.shard().prefetch_actor::<MAY_GROW>(later.frame().actor);
        }
        if is_keyed && !is_resumed {
            stepper.find_receivers(batch.message, 1, wall);
        }
        if !run_message(stepper, actors, batch, wall, core::mem::take(&mut is_resumed)) {
            return false;
        }
        if batch.message.flag.ticket().is_ask() {
            (has_ask, stepper.has_ask) = (true, true);
        }
        if stepper.taken >= stepper.allowed || stepper.postings > most_postings {
            return true;
        }
        batch = queue.batch(&stepper.state, stepper.taken);
        if batch.length == 0 || stepper.platform.should_yield(stepper.taken, has_ask) {
            return true;
        }
    }
}

/// Returns `false` if the message is left pending.
#[inline(always)]
fn run_message<'a, A: Actor, P: Executor, const MAY_GROW: bool>(
    stepper: &mut Stepper<'a, P>,
    actors: TypedWorker<'a, A, MAY_GROW>,
    Batch { message, express, .. }: Batch<'a>,
    wall: Stamp,
    is_resumed: bool,
) -> bool {
    let worker = actors.untyped();
    let frame = if MAY_GROW { worker.frame_of(message, 0) } else { message.frame() };
    let (now, first_entry) =
        (stepper.tick(frame.stamp.max(wall), 1), stepper.first_entry::<A>(is_resumed));
    let delivery = Delivery { worker, message, frame, now, first_entry, recording: None, express };
    let mut journal = stepper.first_journal(is_resumed);
    actors.line_up(delivery, true).take(
        #[inline(always)]
        |turn| journal = stepper.take_turn(turn, 1, journal),
    );
    if journal.is_pending() {
        worker.journal().set(journal);
        return false;
    }
    stepper.end_batch::<A>(delivery, journal, 1, journal.is_plain());
    true
}

/// Asks for the cache line of the table entry for one message to come, and for that of a nearer one's slot.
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

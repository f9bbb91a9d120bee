//! The parts of the step that are a warp's own: it runs one batch, with a message in each lane.
//!
//! A panic ends its lane, and the grid then leaves. So everything needed to resume the batch is written to memory
//! before any handler runs, and the next launch finishes the batch.

use core::hint::select_unpredictable as select;

use super::extra_sends::Sequel;
use super::flush::{Reads, Sent, groups};
use super::{Batch, Executor, Method, Step, Stepper};
use crate::Actor;
use crate::raw::arch::{self, ALL_LANES, LANES, fence};
use crate::raw::handler::{Delivery, TypedWorker};
use crate::raw::mem::Message;
use crate::raw::{Messages, Stamp};

/// The `Method` of an executor whose lanes run side by side.
#[derive(Debug)]
pub enum ByWarp {}

impl Method for ByWarp {
    const SWEEP_LENGTH: u32 = 16;

    #[inline(always)]
    fn run<'a, A: Actor, P: Executor>(
        stepper: &mut Stepper<'a, P>,
        actors: TypedWorker<'a, A>,
        mut batch: Batch<'a>,
    ) -> bool {
        let is_resumed = stepper.state.unfinished != 0;
        // A resumed batch must get the timestamps that it got before.
        let wall = if is_resumed { Stamp::ZERO } else { stepper.platform.wall() };
        let keeps_log = stepper.state.command.keeps_undo_log();
        if A::Messages::TEAM || A::Messages::MAY_TEAM && is_sparse(batch) {
            batch.length = 1;
        }
        if (actors.untyped().is_keyed() | keeps_log) && !is_resumed {
            batch.length = stepper.prepare(batch.message, batch.length, wall);
            if batch.length == 0 {
                return true;
            }
        }
        stepper.state.show_busy();
        run_batch(stepper, actors, batch, wall, is_resumed)
    }

    #[inline(always)]
    fn after_unfinished<P: Executor>(stepper: &mut Stepper<'_, P>) -> Step {
        if stepper.unblock() == Sequel::Broken { Step::Broken } else { Step::Worked }
    }

    #[inline(always)]
    fn send<P: Executor>(
        stepper: &mut Stepper<'_, P>,
        end: u32,
        reads: Reads,
        worked: &mut bool,
    ) -> Sent {
        let worker = stepper.state.worker;
        let congestion = if end <= LANES {
            // A fence empties the GPU's cache, so each pass over the postings would wait for memory again. With at most
            // one message for each lane, the messages stay in registers instead.
            let mut message = worker.outgoing(0, end);
            let congestion = message.draw(|_| None, stepper.platform);
            if !arch::any(congestion != 0 || !(message.has_slot() || message.is_gone())) {
                let inbox = stepper.free_slots(reads);
                let flag = message.fill();
                publish_slots();
                return Sent { inbox, delivered: arch::count(flag.set()), left: 0 };
            }
            message.save();
            congestion
        } else {
            stepper.draw_each(end, |_| None)
        };
        stepper.note_congestion(congestion);

        let (inbox, mut has_others) = (stepper.free_slots(reads), false);
        for first in groups(end) {
            let message = stepper.with_page(first, end);
            message.fill();
            has_others |= !message.has_slot() && !message.is_gone();
        }
        let left = stepper.send_reports(has_others, worked);
        publish_slots();
        let flags = groups(end).map(|first| arch::count(worker.outgoing(first, end).set_flag()));
        Sent { inbox, delivered: flags.sum(), left }
    }

    #[inline(always)]
    fn span(took: u64, _: u32, _: u32) -> [u64; 2] {
        [0, took]
    }
}

/// Orders the slots and reports that the lanes have written before the flags and the count of reports that follow.
#[inline(always)]
fn publish_slots() {
    arch::sync();
    // Pairs with the load in `Ring::peek`.
    fence!("fill-slot");
}

/// Whether a team would get through the batch sooner, one message at a time, than the lanes side by side. The lanes need
/// as many turns as the busiest actor has messages.
#[inline(always)]
fn is_sparse(Batch { length, message, .. }: Batch<'_>) -> bool {
    /// About how many messages a team handles while the lanes take one turn.
    const TEAM_SPEED: u32 = 5;
    let is_busy = arch::lane() < length;
    // For a message by key this is the key's hash, which serves as well.
    let receiver = if is_busy { message.frame().actor.into() } else { u64::MAX };
    let turns = arch::peers(receiver).count_ones();
    arch::any(is_busy && turns * TEAM_SPEED > length)
}

/// Returns `false` if the batch is left unfinished.
#[inline(always)]
fn run_batch<'a, A: Actor, P: Executor>(
    stepper: &mut Stepper<'a, P>,
    actors: TypedWorker<'a, A>,
    Batch { length, message }: Batch<'a>,
    wall: Stamp,
    is_resumed: bool,
) -> bool {
    // A team's lanes all run the leader's message.
    let length = match is_resumed {
        _ if A::Messages::TEAM => 1,
        true => stepper.state.unfinished,
        false => length,
    };
    let is_team = A::Messages::MAY_TEAM && length == 1;
    let (worker, is_busy) = (actors.untyped(), arch::lane() < length);
    // An idle lane has a message of zeros, and not an `Option`, which would cost registers. A branch here would
    // split the warp.
    let (message, owner) = match is_team {
        true => (message.of_leader(), 0),
        false => (select(is_busy, message, Message::NONE), arch::lane()),
    };
    let frame = worker.frame_of(message, owner);
    let now = stepper.tick(select(is_busy, frame.stamp.max(wall), Stamp::ZERO), length);
    let (clock, source) = (Stamp(stepper.clock.0 - u64::from(length)), stepper.source);
    stepper
        .state
        .update(|state| (state.unfinished, state.source, state.clock) = (length, source, clock));

    let first_entry = stepper.first_entry::<A>(is_resumed);
    let delivery = Delivery { worker, message, frame, now, first_entry, recording: None };
    // SAFETY: the batch is from this worker's queues, and each lane's message was picked above.
    let mut turns = unsafe { actors.line_up(delivery, is_busy, is_team) };
    let mut journal = stepper.first_journal(is_resumed);
    let is_plain = loop {
        turns.take(
            #[inline(always)]
            |turn| {
                journal = stepper.take_turn(
                    turn,
                    &mut actors.context(),
                    length,
                    journal,
                    stepper.discards(),
                )
            },
        );
        // One ballot is enough to end the usual batch, in which each handler succeeds and sends at most once.
        let is_plain = message.is_some() & journal.is_plain() & !turns.is_waiting();
        if arch::ballot(is_plain | !is_busy) == ALL_LANES {
            break true;
        }
        // A lane that a panic has ended is missing from both ballots, so its batch is left unfinished.
        if arch::ballot(!(is_busy && turns.is_own() && journal.is_pending())) != ALL_LANES {
            // A later step resumes from this journal, once all lanes are alive again and the message has what it waits
            // for.
            worker.journal().set(journal);
            return false;
        } else if !arch::any(is_busy && turns.is_waiting()) {
            break false;
        }
        turns.advance();
    };
    stepper.end_batch::<A, true>(delivery, journal, length, is_plain);
    true
}

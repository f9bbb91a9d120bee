//! What the Observable and Checked tiers add to a step. Its cost is for each step, not for each message.

use super::{Executor, Method, Queue};
use crate::raw::arch::{self, LANES, host_acquire};
use crate::raw::mem::{Message, StateView};
use crate::raw::{Entry, Flag, Kind, Level, RawAddr, ReplyTicket, Source, Stamp, Word};

/// One message in this many is traced. So is one in each of a worker's first `FIRST_STEPS` steps.
const TRACE_INTERVAL: u64 = 4096;
const FIRST_STEPS: u64 = 64;

/// How many batches the Checked tier's ring of records has room for.
#[inline(never)]
pub(super) fn room_to_record(state: StateView<'_>) -> u32 {
    let (worker, status) = (state.worker, &state.status);
    // Pairs with the host's store: it is done with the records before this count.
    let checked =
        arch::from_leader(|| host_acquire!(worker.shared().word(Word::CHECKED), "record-room"));
    let unread = status.mailbox_tail + status.inbox_tail - checked;
    (worker.map.parts.count - unread as u32) / LANES
}

/// Samples one of the step's `taken` messages at random, for the histograms and the trace. The step began at `began`,
/// and has made `postings` postings. Returns how many trace entries this adds.
#[inline(never)]
pub(super) fn observe<P: Executor>(
    state: StateView<'_>,
    platform: &P,
    source: Source,
    (taken, postings): (u32, u32),
    began: Stamp,
) -> u32 {
    let (worker, status) = (state.worker, &state.status);
    let before = status.mailbox_tail + status.inbox_tail;
    let is_traced = status.beat < 2 * FIRST_STEPS
        || before / TRACE_INTERVAL != (before + u64::from(taken)) / TRACE_INTERVAL;
    let random = status.beat.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let offset = ((random * u64::from(taken)) >> 32) as u32;
    let samples = taken != 0 && arch::is_leader();
    let message =
        if samples { Queue::of(&state, source).peek(&state, offset) } else { Message::NONE };
    if message.is_some() {
        let frame = message.frame();
        let (began, took) =
            (began.micros(), platform.wall().micros().saturating_sub(began.micros()));
        let span = P::Method::span(took, offset, taken).map(|micros| began + micros);
        let mail = worker.shared().word(Word::HEAD).load().saturating_sub(status.mailbox_tail);
        let depth = (mail + u64::from(worker.shard().look().depth())).max(taken.into());
        let bucket = |value: u64| (u64::BITS - value.leading_zeros()).min(Level::BUCKETS - 1);
        worker.add_to_histogram(bucket(span[1].saturating_sub(frame.stamp.micros())), taken);
        worker.add_to_histogram(Level::BUCKETS + bucket(depth), taken);
        if is_traced {
            let route = &worker.map.route;
            let position = match state.key_table().zip(route.keys.offset(frame.generation)) {
                Some((table, _)) => table
                    .find(frame.actor, message.key(route, frame.generation))
                    .map(|[position, _]| position),
                None => Some(frame.actor),
            };
            let actor = RawAddr::new(0, worker.shard().index(position.unwrap_or(0)), 0);
            let entry = Entry::new(
                Kind::TRACE,
                actor,
                frame.stamp,
                Flag::new(frame.flag.tag(), ReplyTicket::NONE),
            );
            // No handler uses the last entry.
            let last = worker.map.entry_count - 1;
            worker.entry(last).0.set(Entry { worker: source.0, details: span, ..entry });
            worker.list(postings, last);
        }
    }
    arch::count(message.is_some() && is_traced)
}

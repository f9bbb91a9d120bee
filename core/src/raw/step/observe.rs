//! What the instrumented tiers add to a step. Its cost is for each step, not for each message.

use portable_atomic::Ordering::{Acquire, Relaxed};
use zerocopy::FromZeros;

use super::Run;
use crate::Actor;
use crate::raw::worker::element;
use crate::raw::{Entry, Frame, Kind, Level, Platform, Reader, Stamp, Ticket, Word};

/// One message in this many is traced, and one in each of a worker's first steps.
const TRACE_INTERVAL: u64 = 4096;
const FIRST_STEPS: u64 = 64;

/// How things stood before a step's handlers ran.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub mailbox: Reader,
    pub inbox_tail: u64,
    pub wall: Stamp,
}

impl<A: Actor, P: Platform> Run<'_, A, P> {
    #[inline(always)]
    pub(super) fn level(&self) -> Level {
        Level(self.worker.0.level.0.min(P::LEVEL.0))
    }

    /// How many messages the worker has taken, which is also the number of the next record.
    #[inline(always)]
    pub(super) fn taken(&self) -> u64 {
        self.mailbox.tail + self.ledger.inbox_tail
    }

    /// How many batches the ring of records has room for.
    #[inline]
    pub(super) fn room_to_record(&self) -> u32 {
        // Pairs with the host's store: it is done with the records before this count.
        let checked = if self.leads() { self.worker.word(Word::CHECKED).load(Acquire) } else { 0 };
        self.platform.sync();
        let unread = self.taken() - self.platform.broadcast(checked, 0);
        (self.worker.0.parts.count - unread as u32) / P::LANES
    }

    /// Picks one of the step's messages at random, and lets it stand for them all.
    #[inline]
    pub(super) fn observe(&mut self, start: Start) {
        let before = start.mailbox.tail + start.inbox_tail;
        let count = (self.taken() - before) as u32;
        let is_traced = self.ledger.beat < 2 * FIRST_STEPS
            || before / TRACE_INTERVAL != self.taken() / TRACE_INTERVAL;
        if count != 0 && self.leads() {
            let random = self.ledger.beat.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let offset = ((random * u64::from(count)) >> 32) as u32;
            // SAFETY: the step has not yet freed the slots of its messages.
            let frame = unsafe {
                match self.ledger.streak {
                    0 => self.worker.slot(start.mailbox.slot(offset)).0.read(),
                    _ => (*self.shard.slot(start.inbox_tail + u64::from(offset))).frame,
                }
            };
            // Lanes run side by side. On one lane, each message gets an equal share of the time.
            let (began, took) = (
                start.wall.micros(),
                self.platform.wall().micros().saturating_sub(start.wall.micros()),
            );
            let span = match P::LANES {
                1 => [offset, offset + 1]
                    .map(|done| began + took * u64::from(done) / u64::from(count)),
                _ => [began, began + took],
            };
            let depth =
                u64::from(start.mailbox.available()) + self.ledger.arrived - start.inbox_tail;
            self.tally(0, span[1].saturating_sub(frame.stamp.micros()), count);
            self.tally(Level::BUCKETS, depth, count);
            if is_traced {
                self.trace(frame, span);
            }
        }
        self.ledger.outbox_end += u32::from(count != 0 && is_traced);
    }

    #[inline]
    fn tally(&self, histogram: u32, value: u64, weight: u32) {
        let bucket = histogram + (u64::BITS - value.leading_zeros()).min(Level::BUCKETS - 1);
        // SAFETY: an instrumented worker has both histograms, and only its leader writes them.
        let total = unsafe { &mut *element::<u64>(self.worker.0.tallies, bucket, 8) };
        *total += u64::from(weight);
        self.worker.word(Word::bucket(bucket)).store(*total, Relaxed);
    }

    #[inline]
    fn trace(&self, frame: Frame, [first, second]: [u64; 2]) {
        let map = self.worker.0;
        let entry = Entry {
            kind: Kind::TRACE,
            index: self.shard.index(frame.actor),
            home: self.ledger.streak,
            frame: Frame { ticket: Ticket::NONE, ..frame },
            first,
            second,
            ..Entry::new_zeroed()
        };
        // SAFETY: the outbox has one entry beyond those that handlers can use.
        unsafe {
            element::<Entry>(map.outbox, self.ledger.outbox_end, map.entry_size).write(entry)
        };
    }
}

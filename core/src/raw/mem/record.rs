//! The record that the Checked tier keeps of one message, for the host to replay.

use super::place::{Payload, Place, copy_bytes, copy_words, element, pointer};
use super::{Message, Slot, Worker};
use crate::raw::{Entry, Frame, Journal, Outcome, Record, Stamp};

/// The address of one message's record, which only this lane uses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recording(core::num::NonZeroU64);

impl Worker<'_> {
    /// # Safety
    ///
    /// The kernel is Checked, the host is done with the place of record `number`, and no other lane
    /// has that number. The result is only used with this worker.
    #[inline(always)]
    pub(crate) unsafe fn recording(self, number: u64) -> Option<Recording> {
        core::num::NonZeroU64::new(self.shared().record_address(number)).map(Recording)
    }
}

impl Recording {
    #[inline]
    fn record<'a>(self) -> Place<'a, Record> {
        // SAFETY: the address is that of a record which the host is done with, and which no other lane has.
        unsafe { Place::at(self.0.get()) }
    }

    /// The bytes of the record between two offsets from the map's `parts`.
    #[inline]
    fn part<'a>(self, start: u32, end: u32) -> Payload<'a> {
        // SAFETY: only this lane has the record, and the map's offsets are multiples of 8 within it.
        unsafe { Payload::at(self.0.get() + u64::from(start), end - start) }
    }

    #[inline]
    fn copy_state(self, worker: Worker<'_>, actor: &Slot<'_>, offset: u32) {
        let (to, size) =
            (pointer::<u8>(self.0.get() + u64::from(offset)), worker.map.route.state_size);
        // SAFETY: the slot is this lane's, and both callers pass a part that holds a state.
        unsafe { copy_bytes(actor.state(), to, size) };
    }

    /// Writes the fields that a record has even if no handler ran.
    #[inline]
    pub fn identify(self, number: u64, frame: Frame, now: Stamp, outcome: Outcome) {
        self.record().set(Record { number, frame, now, outcome, ..self.record().get() });
    }

    /// Records the handler's inputs: the actor's state and key, and the message.
    #[inline]
    pub fn begin<'a>(self, worker: Worker<'a>, actor: &Slot<'_>, message: Message<'a>) {
        let parts = &worker.map.parts;
        self.record().set(Record { skips_replay: 0, ..self.record().get() });
        let refusals = self.part(parts.refusals, parts.before);
        // SAFETY: the part has that many bytes.
        unsafe { refusals.as_ptr().write_bytes(0, refusals.room() as usize) };
        self.copy_state(worker, actor, parts.before);
        self.part(parts.key, parts.message).copy_from(actor.key(), u32::MAX);
        self.part(parts.message, parts.reply).copy_from(worker.bytes_of(message), u32::MAX);
    }

    /// Notes that there can be no replay, as when the handler used a buffer, which may change.
    #[inline]
    pub fn skip_replay(self) {
        self.record().set(Record { skips_replay: 1, ..self.record().get() });
    }

    /// Notes that a send was refused for want of room, after `staged` entries.
    #[inline]
    pub fn count_refusal(self, worker: Worker<'_>, staged: u32) {
        let parts = &worker.map.parts;
        if let offset = parts.refusals + 4 * staged.min(1 << 16)
            && offset < parts.before
        {
            // SAFETY: the count is in its part.
            let count = unsafe { Place::<u32>::at(self.0.get() + u64::from(offset)) };
            count.set(count.get().saturating_add(1));
        }
    }

    /// Records the handler's results, before any entry is undone or sent. Its entries begin at `first`. With
    /// `reports_reply`, the first entry is the reply to a forwarded `ask`.
    #[inline]
    pub fn end(
        self,
        worker: Worker<'_>,
        actor: &Slot<'_>,
        reply: Payload<'_>,
        journal: Journal,
        (first, reports_reply): (u32, bool),
    ) {
        let (map, parts) = (worker.map, &worker.map.parts);
        let mut end_entry = journal.staged().min((parts.end - parts.entries) / map.entry_size);
        if first >= map.entry_count {
            // Extra sends do not fit in a record, so the Checked tier cannot run this handler again to compare.
            end_entry = reports_reply.into();
            self.skip_replay();
        }
        self.record().set(Record {
            first_entry: reports_reply.into(),
            end_entry,
            stops: (journal.flags() & Journal::STOPS != 0).into(),
            ..self.record().get()
        });
        self.copy_state(worker, actor, parts.after);
        self.part(parts.reply, parts.entries).copy_from(reply, u32::MAX);
        for number in u32::from(reports_reply)..end_entry {
            let (entry, payload) = worker.entry(first + number);
            let (entry, to) = (
                entry.get(),
                element(self.0.get() + u64::from(parts.entries), number, map.entry_size),
            );
            // SAFETY: the record has room for this many entries, each of the outbox's size.
            unsafe {
                Place::at(to).set(entry);
                let from = payload.as_ptr().addr() as u64;
                copy_words(from, to + size_of::<Entry>() as u64, entry.length.min(payload.room()));
            }
        }
    }
}

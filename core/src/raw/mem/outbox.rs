//! A worker's outbox, and how each entry leaves it.
//!
//! A message leaves in three passes, with a fence between each two: it draws its ticket, fills its slot, and sets the
//! slot's flag. Its posting remembers how far it has come, unless one lane takes it through all three and so needs no
//! record.

use core::marker::PhantomData;
use core::mem::offset_of;
use core::num::NonZeroU64;

use super::mailbox::{flag_of, write_frame};
use super::place::{Payload, Place, copy_words, element, pointer};
use super::{Draft, InboxWord, Label, Ring, StateView, Worker};
use crate::raw::arch::{self, LANES, fence, host_acquire};
use crate::raw::{Entry, Flag, Frame, Kind, Plain, Platform, Posting, TicketOwner, Word};

impl<'a> Worker<'a> {
    /// The address of an entry. A number beyond the outbox and its spill gives the first entry's, to stay in bounds.
    #[inline(always)]
    fn entry_address(self, number: u32) -> u64 {
        match number < self.map.entry_count {
            true => element(self.map.entries, number, self.map.entry_size),
            false => self.spilled(number).map_or(self.map.entries, NonZeroU64::get),
        }
    }

    #[inline(always)]
    pub(crate) fn entry(self, number: u32) -> (Place<'a, Entry>, Payload<'a>) {
        let address = self.entry_address(number);
        let payload = address + size_of::<Entry>() as u64;
        // SAFETY: the entry is in the outbox.
        unsafe { (Place::at(address), Payload::at(payload, self.map.payload_size())) }
    }

    /// Writes an entry, whose payload is to follow.
    #[inline(always)]
    pub(crate) fn draft(self, number: u32, entry: Entry, label: Label) -> Draft<'a> {
        // SAFETY: the entry is in the outbox.
        unsafe {
            Draft::new(pointer(self.entry_address(number)), self.map.payload_size(), entry, label)
        }
    }

    #[inline(always)]
    fn posting(self, position: u32) -> Place<'a, Posting> {
        let after = |entry: NonZeroU64| entry.get() + u64::from(self.map.entry_size);
        let address = match position < self.map.entry_count {
            true => element(self.map.postings, position, size_of::<Posting>() as u32),
            false => self.spilled(position).map_or(self.map.postings, after),
        };
        // SAFETY: there is a posting for each entry.
        unsafe { Place::at(address) }
    }

    /// *Lists* an entry for sending: writes the posting at `position`, which names the entry.
    #[inline(always)]
    pub(crate) fn list(self, position: u32, entry: u32) {
        self.posting(position).set_whole(Posting { entry, stage: Posting::LISTED, place: 0 });
    }

    /// Lists the first `count` entries of the outbox, each at its own position.
    #[inline(never)]
    pub(crate) fn list_in_order(self, count: u32) {
        (0..count.min(self.map.entry_count)).for_each(|entry| self.list(entry, entry));
    }

    /// The posting at `first` plus this lane's number. From `end` on, a lane gets a posting that is marked as gone.
    #[inline(always)]
    pub(crate) fn outgoing(self, first: u32, end: u32) -> Outgoing<'a> {
        let position = first + arch::lane();
        // SAFETY: the plan gives each lane at least two entries.
        unsafe { core::hint::assert_unchecked(LANES <= self.map.entry_count) };
        let (place, gone) = (
            self.posting(position.min(end.wrapping_sub(1))),
            Posting { entry: 0, stage: Posting::GONE, place: 0 },
        );
        let posting = if position < end { place.get() } else { gone };
        let entry = self.entry_address(posting.entry);
        Outgoing { worker: self, entry, place, posting, has_advanced: false }
    }

    /// The outbox's first `count` entries, whether or not they have postings. The caller must not `save` these values.
    #[inline(always)]
    pub(super) fn unlisted(self, count: u32) -> impl Iterator<Item = Outgoing<'a>> {
        (0..count.min(self.map.entry_count)).map(move |entry| Outgoing {
            worker: self,
            entry: self.entry_address(entry),
            place: self.posting(entry),
            posting: Posting { entry, stage: Posting::LISTED, place: 0 },
            has_advanced: false,
        })
    }

    /// If this lane's entry `number` is a spawn, brings its actor to life, or frees the slot if the handler failed.
    #[inline]
    pub(crate) fn conclude_spawn(self, number: u32, succeeded: bool) {
        let place = self.entry(number).0;
        let entry = place.get();
        if let Some(shard) = self.find(entry.kernel).filter(|_| entry.kind == Kind::SPAWN) {
            place.set(Entry { kind: Kind::NONE, ..entry });
            // SAFETY: only a spawn makes such an entry, and it is used up here.
            let slot = unsafe { shard.spawned(entry.receiver()) };
            if succeeded { slot.admit() } else { slot.vacate() }
        }
    }

    /// If this lane's entry `number` holds room in a bounded inbox, gives the room back. Its message will not be sent.
    #[inline]
    pub(crate) fn release_hold(self, number: u32) {
        let place = self.entry(number).0;
        let entry = place.get();
        if let Some(shard) = self.find(entry.kernel).filter(|_| entry.kind == Kind::HELD) {
            place.set(Entry { kind: Kind::NONE, ..entry });
            // SAFETY: a `HELD` entry has added one to that inbox's depth, and it is used up here.
            unsafe { shard.sibling(entry.worker).give_back(1) };
        }
    }
}

/// One lane's posting in one pass over the outbox.
#[derive(Debug)]
pub(crate) struct Outgoing<'a> {
    worker: Worker<'a>,
    entry: u64,
    place: Place<'a, Posting>,
    posting: Posting,
    has_advanced: bool,
}

/// The address of a slot that has been filled, or 0, and the flag that hands it to its worker.
#[derive(Debug)]
pub(crate) struct PendingFlag<'a>(u64, Flag, PhantomData<&'a ()>);

impl PendingFlag<'_> {
    const NONE: Self = Self(0, Flag(0), PhantomData);

    /// The caller fences between `fill` and this. Returns whether there was a slot.
    #[inline(always)]
    pub fn set(self) -> bool {
        // Without `opaque`, LLVM copies that fence into both branches on the slot, which splits the warp.
        let slot = arch::opaque(self.0);
        if slot != 0 {
            // SAFETY: the ticket makes the slot this lane's until this store, and its kernel cannot end before that.
            unsafe { flag_of(slot) }.store(self.1.0);
        }
        slot != 0
    }
}

impl<'a> Outgoing<'a> {
    #[inline(always)]
    fn field<T: Plain>(&self, offset: usize) -> T {
        // SAFETY: each caller passes the offset of a `T` in the entry, which is this lane's.
        unsafe { Place::at(self.entry + offset as u64) }.get()
    }

    #[inline(always)]
    pub fn entry(&self) -> Place<'a, Entry> {
        // SAFETY: the entry is in the outbox, and is this lane's.
        unsafe { Place::at(self.entry) }
    }

    /// The entry's kind, or `NONE` once it has drawn a ticket or left the outbox.
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        if self.posting.is_listed() { self.field(offset_of!(Entry, kind)) } else { Kind::NONE }
    }

    /// Moves a posting that has drawn no ticket yet to an earlier position, which must be free.
    #[inline(always)]
    pub fn move_to(&self, position: u32) {
        self.worker.list(position, self.posting.entry);
    }

    #[inline(always)]
    pub fn is_gone(&self) -> bool {
        self.posting.stage == Posting::GONE
    }

    #[inline(always)]
    pub fn has_slot(&self) -> bool {
        self.posting.has_slot()
    }

    #[inline(always)]
    pub fn needs_page(&self) -> bool {
        self.posting.stage == Posting::NEEDS_PAGE
    }

    /// The [key](Worker::find_shard) of the inbox that a message is for.
    #[inline(always)]
    pub fn inbox_key(&self) -> u64 {
        self.field::<u64>(offset_of!(Entry, kernel)).rotate_left(32)
    }

    #[inline(always)]
    fn advance(&mut self, stage: u32, place: u64) {
        (self.posting, self.has_advanced) = (Posting { stage, place, ..self.posting }, true);
    }

    /// Writes the posting back to the outbox if it has changed, for a later pass.
    #[inline(always)]
    pub fn save(self) {
        if self.has_advanced {
            self.place.set_whole(self.posting);
        }
    }

    /// Gives the message the slot of its ticket, which has `room` bytes for it.
    #[inline(always)]
    pub(super) fn assign(&mut self, slots: Ring<'_>, room: u32, ticket: u32) {
        let length = self.field::<u32>(offset_of!(Entry, length)).min(room);
        self.advance(slots.lap(ticket) as u32 | length, slots.slot(ticket));
    }

    /// Every lane calls this. A message that does not wait for room gets its ticket, or becomes a dead letter. If
    /// tickets were drawn ahead for an inbox, `drawn` maps its key to the queue word of the next one.
    ///
    /// Returns the key of the receiver's inbox if that overflows. Otherwise it returns the key of an overflowing inbox
    /// that the receiver's own sends lead to, or 0.
    #[inline(always)]
    pub fn draw(
        &mut self,
        drawn: impl FnOnce(u64) -> Option<InboxWord>,
        platform: &impl Platform,
    ) -> u64 {
        let is_ready = self.kind().is_ready();
        let key = if is_ready { self.inbox_key() } else { 0 };
        // A lane with no inbox to send to uses its own worker's shard as a placeholder, since an `Option` would cost a
        // GPU registers throughout its step loop.
        let (mut inbox, mut is_found) = (self.worker.shard(), false);
        if is_ready && let Some(kernel) = self.worker.find((key >> 32) as u32) {
            (inbox, is_found) = (kernel, true);
        }
        let (inbox, lanes) = (inbox.sibling(key as u32), arch::peers(key));
        let (rank, mut first, mut congestion) = (arch::rank(lanes), InboxWord(0), 0);
        if is_found && rank == 0 {
            (first, congestion) = match drawn(key) {
                Some(drawn) => (drawn, 0),
                None => inbox.draw_and_wake(lanes.count_ones(), platform, 0),
            };
        }
        let draw = InboxWord(arch::broadcast(first.0, lanes.trailing_zeros())).after(rank);
        if is_found && !draw.is_sealed() {
            match inbox.is_in_ring(draw) {
                true => self.assign(inbox.inbox(), inbox.route.message_size, draw.ticket()),
                false => self.advance(Posting::NEEDS_PAGE, draw.ticket().into()),
            }
            if inbox.is_congested(draw) {
                congestion = key;
            }
        } else if is_ready {
            self.entry().set(self.entry().get().undeliverable());
        }
        congestion
    }

    /// Finds a slot in an overflow page for a message that did not fit in the ring. If the pool has no page, the
    /// message waits for one, or for its slot in the ring to be free.
    #[inline]
    pub fn find_page(mut self, platform: &impl Platform) {
        let Some(inbox) =
            self.needs_page().then(|| self.worker.find_shard(self.inbox_key())).flatten()
        else {
            return;
        };
        let ticket = self.posting.place as u32;
        // SAFETY: the posting holds a ticket that it drew, and has not filled.
        if let Some(slots) = unsafe { inbox.page_for(ticket, platform) } {
            self.assign(slots, inbox.route.message_size, ticket);
        } else if let now = inbox.look()
            && !now.is_sealed()
            && ticket.wrapping_sub(now.tail()) <= inbox.route.inbox_mask
        {
            // The receiver has caught up since the draw, so the ticket's slot in the ring is free.
            fence!("late-ring-slot");
            self.assign(inbox.inbox(), inbox.route.message_size, ticket);
        }
        platform.wake(inbox.route.kernel, inbox.number);
        self.save();
    }

    /// Copies the message into its slot, if it has one.
    #[inline(always)]
    pub fn fill(&self) -> PendingFlag<'a> {
        if !self.has_slot() {
            return PendingFlag::NONE;
        }
        let flag = PendingFlag(self.posting.place, self.flag(), PhantomData);
        let (slot, frame) = (self.posting.place, self.field::<Frame>(offset_of!(Entry, frame)));
        arch::prefetch(pointer(slot + 512), true);
        // SAFETY: the ticket makes the slot this lane's until its flag is set, and the inbox's kernel
        // cannot end before that. `assign` cut the length to the slot.
        unsafe {
            write_frame(slot, &frame);
            if frame.flag.is_forwarded() {
                let home: TicketOwner = self.field(offset_of!(Entry, home));
                Place::at(slot - size_of::<TicketOwner>() as u64).set(home);
            }
            let (from, to) =
                (self.entry + size_of::<Entry>() as u64, slot + size_of::<Frame>() as u64);
            copy_words(from, to, self.posting.stage & !(3 << 30));
        }
        flag
    }

    /// What the flag of the message's slot is to be.
    #[inline(always)]
    fn flag(&self) -> Flag {
        let flag: Flag = self.field(offset_of!(Entry, frame) + offset_of!(Frame, flag));
        Flag(flag.0 | u64::from(self.posting.stage & 3 << 30))
    }

    /// Hands a slot that `fill` filled to its worker, and marks the posting as gone. Returns whether the message had a
    /// slot.
    #[inline(always)]
    pub fn set_flag(self) -> bool {
        let has_slot = self.has_slot();
        if has_slot {
            // SAFETY: the ticket makes the slot this lane's until this store, and its kernel cannot end before that.
            unsafe { flag_of(self.posting.place) }.store(self.flag().0);
            self.forget();
        }
        has_slot
    }

    /// Marks the posting as gone, once its message has left the outbox.
    #[inline(always)]
    pub fn forget(mut self) {
        self.advance(Posting::GONE, 0);
        self.save();
    }

    /// Every lane calls this. The reports that fit are copied into the ring, in their order. Returns whether this
    /// lane's entry was copied.
    #[inline]
    pub fn report(&mut self, ring: &mut ReportRing) -> bool {
        let is_report = self.kind().is_report();
        let lanes = arch::ballot(is_report);
        let number = ring.head + u64::from(arch::rank(lanes));
        ring.head = ring.end.min(ring.head + u64::from(lanes.count_ones()));
        if !is_report || number >= ring.end {
            return false;
        }
        let length =
            self.field::<u32>(offset_of!(Entry, length)).min(self.worker.map.payload_size());
        let to = self.worker.shared().report_address(number);
        // SAFETY: the host is done with the places before `end`, and one lane has each number. A
        // report's place has the size of an entry's.
        unsafe { copy_words(self.entry, to, size_of::<Entry>() as u32 + length) };
        self.advance(Posting::GONE, 0);
        self.place.set_whole(self.posting);
        true
    }
}

/// The free part of the ring of reports. It is read once in a step, so that no report overtakes one
/// that found the ring full.
#[derive(Debug)]
pub(crate) struct ReportRing {
    head: u64,
    end: u64,
}

impl ReportRing {
    /// Every lane calls this.
    #[inline]
    pub fn open(state: &StateView<'_>) -> Self {
        let worker = state.worker;
        // Pairs with the host's store: it is done with the reports before this count.
        let tail = arch::from_leader(|| {
            host_acquire!(worker.shared().word(Word::REPORT_TAIL), "report-room")
        });
        Self { head: state.status.report_head, end: tail + u64::from(worker.map.report_count) }
    }

    #[inline]
    pub fn head(&self) -> u64 {
        self.head
    }
}

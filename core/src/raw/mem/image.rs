//! Reads a shard from a copy of its bytes, for a checkpoint.

use core::ops::Range;

use zerocopy::IntoBytes;

use super::{InboxWord, Page};
use crate::raw::{
    Direct, Entry, Flag, Frame, Kind, PAGE_HEADER, Plain, Plan, Posting, ShardHeader, Spill,
    TicketOwner, WorkerMap, WorkerState,
};

/// The bytes of a frozen worker's shard.
#[derive(Clone, Copy, Debug)]
pub struct ShardImage<'a> {
    bytes: &'a [u8],
    /// A map whose private addresses are offsets into the shard.
    map: WorkerMap,
}

/// A direct `ask` as it lies in a door, as 8-byte values.
type Door = [u64; Direct::VALUES as usize];

/// A frame and its message.
type Queued<'a> = (Frame, &'a [u8]);

#[expect(clippy::indexing_slicing, clippy::expect_used, reason = "the host may panic")]
impl<'a> ShardImage<'a> {
    /// The shards of a private region.
    pub fn all(plan: &Plan, region: &'a [u8]) -> impl Iterator<Item = Self> + use<'a> {
        let (map, route) = (plan.map(0, 0, 0, [0, 0]), plan.route());
        region
            .chunks_exact(route.part as usize)
            .take(route.workers as usize)
            .map(move |bytes| Self { bytes, map })
    }

    /// Element `index` of the array at `offset`.
    pub fn element(&self, offset: u64, index: u32, size: u32) -> &'a [u8] {
        &self.bytes[offset as usize + index as usize * size as usize..][..size as usize]
    }

    pub fn read<T: Plain>(&self, offset: u64, index: u32) -> T {
        Self::front(self.element(offset, index, size_of::<T>() as u32)).0
    }

    fn front<T: Plain>(bytes: &[u8]) -> (T, &[u8]) {
        T::read_from_prefix(bytes).expect("the plan made room for it")
    }

    pub fn header(&self) -> ShardHeader {
        self.read(0, 0)
    }

    pub fn state(&self) -> WorkerState {
        self.read(self.map.state, 0)
    }

    /// Visits the mailbox's unread messages, up to number `head`. The mailbox must be in the shard, as it is on a GPU.
    /// Some may still be in the doors.
    pub fn mail(&self, head: u64, mut each: impl FnMut(Frame, &[u8])) {
        let (map, state) = (&self.map, self.state());
        let doors: [_; Direct::COUNT as usize] =
            core::array::from_fn(|ahead| self.door(state.doors_taken.wrapping_add(ahead as u32)));
        for number in (state.status.mailbox_tail..head).map(|number| number as u32) {
            let is_in = |door: &&Door| (door[Direct::NUMBERS as usize] >> 32) as u32 == number;
            let slot = match doors.iter().flatten().find(is_in) {
                Some(door) => door[Direct::SLOT as usize..map.door_length as usize].as_bytes(),
                None => self.element(map.mailbox, number & map.mailbox_mask, map.mailbox_slot_size),
            };
            let (frame, bytes) = Self::front(slot);
            each(frame, bytes);
        }
    }

    /// The worker's direct `ask` that has `earlier` ones before it, if that is in its door.
    fn door(&self, earlier: u32) -> Option<Door> {
        let [low, high]: [Door; 2] = self.read(self.map.doors, earlier % Direct::COUNT);
        let mut values = [0; _];
        for position in 0..self.map.door_length as usize {
            let (value, has_tag) =
                Direct::join([low[position], high[position]], Direct::tag(earlier));
            values[position] = has_tag.then_some(value)?;
        }
        Some(values)
    }

    /// The link to the inbox's newest overflow page, or 0.
    pub fn newest_page(&self) -> u64 {
        self.header().overflow
    }

    /// The segment and the address of the page that a link leads to.
    pub fn follow(link: u64) -> (u32, u64) {
        (link as u32 & 0xFF_FFFF, Page(link).address())
    }

    /// The link from a page to the one before it, or 0.
    pub fn older_page(page: &[u8]) -> u64 {
        Self::front(page).0
    }

    fn tickets(&self) -> Range<u64> {
        let (state, drawn) = (self.state(), InboxWord(self.header().queue).ticket());
        let tail = state.status.inbox_tail;
        tail..if state.is_sealed != 0 {
            state.status.arrived
        } else {
            tail + u64::from(drawn.wrapping_sub(tail as u32))
        }
    }

    /// The messages in the inbox. `page` gives the bytes of a segment's page, if it has one. When all
    /// workers are frozen, every ticket that was drawn is filled.
    pub fn inbox<'b>(
        &self,
        page: impl Fn(u32) -> Option<&'b [u8]>,
    ) -> impl Iterator<Item = Queued<'b>>
    where
        'a: 'b,
    {
        let (route, home) = (&self.map.route, size_of::<TicketOwner>());
        self.tickets().map(move |ticket| {
            let (ticket, size) = (ticket as u32, route.inbox_slot_size);
            let in_page = page(ticket >> route.page_shift & 0xFF_FFFF).map(|page| {
                let slot = ticket & !(u32::MAX << route.page_shift);
                Self::front::<Frame>(
                    &page[PAGE_HEADER + (slot * size) as usize..][home..size as usize],
                )
            });
            (in_page.filter(|(frame, _)| frame.flag.0 & Flag::lap(ticket, route.inbox_mask) != 0))
                .unwrap_or_else(|| {
                    Self::front(&self.element(route.inbox, ticket & route.inbox_mask, size)[home..])
                })
        })
    }

    /// The outbox's spill: how many pages of entries it has, and the addresses of the directory pages that list them.
    pub fn spill(&self) -> Spill {
        self.read(self.map.spill, 0)
    }

    /// The addresses of the spill's pages that one directory page lists. Those beyond the spill's count of pages are
    /// not valid.
    pub fn spill_links(directory: &[u8]) -> impl Iterator<Item = u64> {
        directory[PAGE_HEADER..].as_chunks().0.iter().map(|&link| u64::from_le_bytes(link))
    }

    /// The messages that wait in the outbox for room in a later kernel of a pipeline. `spill` has the bytes of each
    /// page of entries.
    pub fn waiting<'b>(
        &'b self,
        spill: &'b [impl AsRef<[u8]>],
    ) -> impl Iterator<Item = (Entry, &'b [u8])> {
        let (map, size) = (&self.map, self.map.entry_size as usize);
        let spilled =
            |number| map.spill_place(number).map(|(page, at)| &spill[page as usize].as_ref()[at..]);
        let posting = move |position| match spilled(position) {
            Some(bytes) => Self::front::<Posting>(&bytes[size..]).0,
            None => self.read(map.postings, position),
        };
        let entry = move |Posting { entry, .. }| match spilled(entry) {
            Some(bytes) => Self::front::<Entry>(&bytes[..size]),
            None => Self::front(self.element(map.entries, entry, map.entry_size)),
        };
        let WorkerState { postings, deferred: [start, end], .. } = self.state();
        ((0..postings).chain(start..end).map(posting).filter(Posting::is_listed).map(entry))
            .filter(|(entry, _)| entry.kind == Kind::WAITING)
    }
}

//! Ask lines, doors and reply lines. Each holds a *record* of up to 32 values of 8 bytes. Every word carries a *tag*
//! that changes with each record, so a reader can tell when a record is whole. [`Direct`] describes the format.

use core::marker::PhantomData;

use super::place::{AtomicWord, HostWord, Payload, Place, element};
use super::{SharedPart, StateView, Worker};
use crate::raw::arch::{self, ALL_LANES, LANES};
use crate::raw::{Direct, LineTicket, Stamp, Verdict};

/// How many values of a record each lane has: one on a warp.
const SHARE: usize = (Direct::VALUES / LANES) as usize;

/// The position in a record of each of this lane's values.
#[inline(always)]
fn own_positions() -> [u32; SHARE] {
    core::array::from_fn(|turn| arch::lane() + turn as u32 * LANES)
}

/// The addresses of the two words that hold the lower and the upper half of a record's value.
#[inline(always)]
fn words_of(record: u64, position: u32) -> [u64; 2] {
    let low = element(record, position % Direct::VALUES, 8);
    [low, low + u64::from(Direct::SIZE / 2)]
}

/// This lane's values of a record, each with whether it had the expected tag. The record may be only partly written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading([(u64, bool); SHARE]);

impl Reading {
    /// Every lane calls this, and gets the value at a position.
    #[inline(always)]
    fn value(&self, position: u32) -> u64 {
        let own = self.0.get((position / LANES) as usize).map_or(0, |(value, _)| *value);
        arch::broadcast(own, position & (LANES - 1))
    }

    /// Every lane calls this. Returns whether the first `length` values all have the expected tag.
    #[inline(always)]
    fn is_whole(&self, length: u32) -> bool {
        let mut is_whole = true;
        for (position, (_, has_tag)) in own_positions().into_iter().zip(self.0) {
            is_whole &= has_tag | (position >= length);
        }
        arch::ballot(is_whole) == ALL_LANES
    }

    /// Whether this lane's first value has the expected tag.
    #[inline(always)]
    pub fn has_begun(&self) -> bool {
        self.0[0].1
    }

    /// Calls `each` with this lane's positions and values.
    #[inline(always)]
    fn for_each(&self, mut each: impl FnMut(u32, u64)) {
        for (position, (value, _)) in own_positions().into_iter().zip(self.0) {
            each(position, value);
        }
    }
}

/// A line in the host's memory, on which one caller at a time hands an `ask` to one gateway.
#[derive(Clone, Copy, Debug)]
pub struct AskLine<'a>(u64, PhantomData<&'a ()>);

impl<'a> AskLine<'a> {
    /// # Safety
    ///
    /// The address is that of `Direct::ASK_LINE_SIZE` aligned bytes that began as zeros, are valid for `'a`, and are only
    /// used through this type.
    #[inline(always)]
    pub unsafe fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    #[inline(always)]
    fn words(self, position: u32) -> [HostWord<'a>; 2] {
        // SAFETY: both words are in the line, all of whose words are atomic.
        words_of(self.0, position).map(|address| unsafe { HostWord::at(address) })
    }

    /// How many records the gateway has passed on.
    #[inline(always)]
    pub(crate) fn passed_word(self) -> HostWord<'a> {
        // SAFETY: this atomic word follows the record, within `ASK_LINE_SIZE`.
        unsafe { HostWord::at(self.0 + u64::from(Direct::SIZE)) }
    }

    /// Every lane calls this. The gateway has passed on `passed` records so far. If the next is whole, this copies it
    /// to its door, and returns `true`.
    ///
    /// # Safety
    ///
    /// No other warp serves the line, and this one has not passed that record on before.
    #[inline(always)]
    pub(crate) unsafe fn pass_on(self, passed: u32) -> bool {
        let read = |position| self.words(position).map(HostWord::load);
        let ask = Reading(own_positions().map(|at| Direct::join(read(at), Direct::tag(passed))));
        let destination = ask.value(Direct::DESTINATION);
        let (door, length) = (destination << 8 >> 8, (destination >> 56) as u32);
        // The length is valid only if the first value has the expected tag. So that value is checked even if the length
        // is 0.
        if !ask.is_whole(length.max(1)) {
            return false;
        }
        let tag = ask.value(Direct::NUMBERS) as u32;
        ask.for_each(|position, value| {
            if position < length {
                let ([low, high], words) = (words_of(door, position), Direct::split(value, tag));
                // SAFETY: the record is whole, so the address is a door's, as the caller of `post` guarantees.
                unsafe {
                    AtomicWord::at(low).store(words[0]);
                    AtomicWord::at(high).store(words[1]);
                }
            }
        });
        true
    }
}

impl StateView<'_> {
    /// Every lane calls this, to read the worker's next door. It orders nothing, and waits for no other lane.
    ///
    /// # Safety
    ///
    /// The worker's kernel has a stream.
    #[inline(always)]
    pub unsafe fn read_door(&self) -> Reading {
        let (map, taken) = (self.worker.map, self.doors_taken);
        let door = element(map.doors, taken % Direct::COUNT, Direct::SIZE);
        Reading(own_positions().map(|position| {
            if SHARE > 1 && position >= map.door_length {
                return (0, true);
            }
            // A warp's spare lanes repeat the last value. That is harmless, and saves a branch.
            let words = words_of(door, position.min(map.door_length.wrapping_sub(1)));
            // SAFETY: a kernel with a stream has doors, all of whose words are atomic.
            Direct::join(words.map(|at| unsafe { AtomicWord::at(at) }.load()), Direct::tag(taken))
        }))
    }

    /// Every lane calls this with its latest reading. If that is a whole `ask`, it moves it into its mailbox slot, and
    /// returns `true`. A frozen worker leaves it where it is.
    #[inline(always)]
    pub fn take_door(&mut self, door: Reading) -> bool {
        if !door.is_whole(Direct::VALUES) || self.command.freezes() {
            return false;
        }
        let (worker, number) = (self.worker, (door.value(Direct::NUMBERS) >> 32) as u32);
        let (ring, length) = (worker.mailbox(), worker.map.door_length);
        door.for_each(|position, value| {
            if position == Direct::FLAG {
                ring.flag(number).store(value);
            } else if (Direct::SLOT..length).contains(&position) {
                // SAFETY: the caller of `post` guarantees that the slot is free and gets no other message. It has room
                // for a door's values, and only one lane writes each. This warp reads it only after the barrier below.
                unsafe { Place::at(element(ring.slot(number), position - Direct::SLOT, 8)) }
                    .set(value);
            }
        });
        self.update(|state| state.doors_taken = state.doors_taken.wrapping_add(1));
        true
    }
}

impl<'a> Worker<'a> {
    /// The address of a reply's *draft*, where the record for its reply line is put together. It is in device memory,
    /// so it outlives a panic of another lane.
    #[inline(always)]
    fn reply_draft(self, ticket: LineTicket) -> u64 {
        let first = self.map.doors + u64::from(Direct::COUNT * Direct::SIZE);
        element(first, ticket.line(), Direct::DRAFT_SIZE)
    }

    /// Where the handler of a direct `ask` writes its reply.
    ///
    /// # Safety
    ///
    /// The ticket came with the message that the calling lane handles.
    #[inline(always)]
    pub(crate) unsafe fn direct_reply(self, ticket: LineTicket) -> Payload<'a> {
        let address = element(self.reply_draft(ticket), Direct::REPLY, 8);
        // SAFETY: a draft has this much room, and no other message has the ticket's line.
        unsafe { Payload::at(address, Direct::MAX_REPLY as u32) }
    }

    /// Completes the draft of a reply with its verdict, its timestamp and the worker's count of messages with that
    /// outcome.
    ///
    /// # Safety
    ///
    /// As for `direct_reply`.
    #[inline(always)]
    pub(crate) unsafe fn end_draft(self, ticket: LineTicket, head: (Verdict, Stamp, u64)) {
        let (verdict, stamp, count) = head;
        // SAFETY: these are the draft's first values, and no other message has the ticket's line.
        unsafe { Place::at(self.reply_draft(ticket)) }.set([verdict.0, stamp.0, count]);
    }

    /// Every lane calls this, to copy a draft to its reply line.
    ///
    /// # Safety
    ///
    /// A lane of this warp has called `end_draft` with the ticket, and the lanes have passed a barrier since.
    #[inline(always)]
    pub(crate) unsafe fn send_draft(self, ticket: LineTicket) {
        let line = self.shared().reply_line(ticket);
        for position in own_positions() {
            if position < line.length {
                // SAFETY: the value is in the draft, which nobody writes until the host has all of this reply.
                let value =
                    unsafe { Place::at(element(self.reply_draft(ticket), position, 8)) }.get();
                line.write(position, value);
            }
        }
    }
}

/// A reply line, with the tag of the one reply that is to come on it.
#[derive(Clone, Copy, Debug)]
pub struct ReplyLine<'a> {
    address: u64,
    length: u32,
    tag: u32,
    memory: PhantomData<&'a ()>,
}

impl<'a> SharedPart<'a> {
    /// The reply line that a ticket names. Its length is 0 if the kernel has no stream.
    #[inline(always)]
    pub fn reply_line(self, ticket: LineTicket) -> ReplyLine<'a> {
        ReplyLine {
            address: element(self.0.reply_lines, ticket.line(), Direct::SIZE),
            length: self.0.reply_length,
            tag: ticket.tag(),
            memory: PhantomData,
        }
    }
}

impl<'a> ReplyLine<'a> {
    #[inline(always)]
    fn words(self, position: u32) -> Option<[HostWord<'a>; 2]> {
        // SAFETY: a line that has values is in the shared region, and all of its words are atomic.
        let words = || words_of(self.address, position).map(|at| unsafe { HostWord::at(at) });
        (position < self.length).then(words)
    }

    /// Writes one value of the record. A position beyond the record's length is ignored.
    #[inline(always)]
    pub fn write(self, position: u32, value: u64) {
        if let Some([low, high]) = self.words(position) {
            let words = Direct::split(value, self.tag);
            low.store(words[0]);
            high.store(words[1]);
        }
    }
}

/// The host's side.
#[cfg(not(target_arch = "nvptx64"))]
mod host {
    use zerocopy::IntoBytes;

    use super::{AskLine, ReplyLine, element};
    use crate::raw::{Direct, Flag, Frame, Stamp, Verdict, WorkerMap, arch};

    /// A direct `ask`, encoded for an ask line.
    #[derive(Debug)]
    pub struct DirectAsk {
        values: [u64; Direct::VALUES as usize],
        length: u32,
    }

    impl DirectAsk {
        /// An empty record, which goes to no door. It overwrites an `ask` that is withdrawn.
        pub const NOTHING: Self = Self { values: [0; _], length: 0 };

        /// Encodes an `ask` as message `number` of a worker's mailbox. The worker has had `earlier` direct asks. `base`
        /// is added to the map's private addresses to get those that executors use. The payload's second part follows
        /// the first, at the next multiple of 8.
        ///
        /// # Panics
        ///
        /// If the parts are too long for a record or a slot.
        #[inline]
        #[expect(clippy::indexing_slicing, reason = "the host may panic")]
        pub fn new(
            (map, base): (&WorkerMap, u64),
            (number, earlier): (u32, u32),
            frame: Frame,
            [first, second]: [&[u8]; 2],
        ) -> Self {
            let (mut values, length) = ([0; Direct::VALUES as usize], map.door_length);
            let door = element(base + map.doors, earlier % Direct::COUNT, Direct::SIZE);
            assert!(door >> 56 == 0);
            values[Direct::DESTINATION as usize] = u64::from(length) << 56 | door;
            values[Direct::NUMBERS as usize] =
                u64::from(number) << 32 | u64::from(Direct::tag(earlier));
            let flag = Flag(frame.flag.0 | Flag::lap(number, map.mailbox_mask));
            let slot = values[Direct::SLOT as usize..length as usize].as_mut_bytes();
            let (front, message) = slot.split_at_mut(size_of::<Frame>());
            front.copy_from_slice(Frame { flag, ..frame }.as_bytes());
            message[..first.len()].copy_from_slice(first);
            message[first.len().next_multiple_of(8)..][..second.len()].copy_from_slice(second);
            Self { values, length }
        }

        /// How many values it takes up on an ask line.
        pub fn length(&self) -> u32 {
            self.length.max(1)
        }
    }

    impl AskLine<'_> {
        /// How many records the gateway has passed on. Those are in their doors, and the line is free for the next.
        #[inline]
        pub fn passed(self) -> u64 {
            // Pairs with the fence in `serve_line`.
            arch::host_acquire!(self.passed_word(), "take-passed")
        }

        /// Writes an `ask` on the line, as the record that follows `earlier` others. The previous record had `old_length`
        /// values. Any of those that this one does not overwrite are cleared, so that their tags cannot look new once
        /// tags wrap.
        ///
        /// # Safety
        ///
        /// The caller is the line's one writer. The gateway has passed the earlier records on, and is either not
        /// running or has yet to see a whole one after them. The door stays valid until this record has been passed on
        /// or overwritten, and its worker has taken its last `ask`. The worker has read the last message of the mailbox
        /// slot, which gets no other. The frame's reply ticket and line ticket are the kernel's, and are in no other
        /// message. The reply has at most `Direct::MAX_REPLY` bytes.
        #[inline]
        pub unsafe fn post(self, earlier: u64, ask: &DirectAsk, old_length: u32) {
            for (position, &value) in (0..ask.length().max(old_length)).zip(&ask.values) {
                let words = match position < ask.length() {
                    true => Direct::split(value, Direct::tag(earlier as u32)),
                    false => [0; 2],
                };
                self.words(position).into_iter().zip(words).for_each(|(to, word)| to.store(word));
            }
        }
    }

    /// A reply that came on a reply line.
    #[derive(Clone, Copy, Debug)]
    pub struct DirectReply {
        pub verdict: Verdict,
        pub stamp: Stamp,
        /// The worker's count of messages with this outcome, this one included.
        pub count: u64,
        pub bytes: [u8; Direct::MAX_REPLY],
    }

    impl ReplyLine<'_> {
        /// The reply, if all of it has come.
        #[inline]
        pub fn read(self) -> Option<DirectReply> {
            let mut values = [0; Direct::DRAFT_SIZE as usize / 8];
            for (position, to) in (0..self.length.max(1)).zip(&mut values) {
                let words = self.words(position)?.map(|word| word.load());
                let (value, has_tag) = Direct::join(words, self.tag);
                *to = has_tag.then_some(value)?;
            }
            let [verdict, stamp, count, reply @ ..] = values;
            let (verdict, stamp) = (Verdict(verdict), Stamp(stamp));
            Some(DirectReply { verdict, stamp, count, bytes: zerocopy::transmute!(reply) })
        }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
pub use host::{DirectAsk, DirectReply};

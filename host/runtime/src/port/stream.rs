//! Writes messages into a kernel's stream, for the gateways to take to the mailboxes.

use warpring_core::raw::{GatewayMap, ReplyTicket, Run, Stream, Unit};

const BLOCK: u64 = Unit::BLOCK as u64;

pub(super) struct StreamWriter {
    /// How many units (headers and messages) have been written, and how many places in the array of payloads were used.
    pub head: u64,
    payloads: u64,
    /// How far `head` and `payloads` may go before the gateways' progress must be read again.
    head_limit: u64,
    payload_limit: u64,
    /// The next place in the array of payloads, and that array's length.
    place: u32,
    places: u32,
    /// For each block of units in the ring, the value of `payloads` when the block was begun.
    payloads_at: Box<[u64]>,
    /// What the last header said: the tag, generation, timestamp and size that the messages after it share.
    run: Option<Run>,
}

impl StreamWriter {
    pub fn new(map: &GatewayMap) -> Self {
        Self {
            head: 0,
            payloads: 0,
            head_limit: 0,
            payload_limit: 0,
            place: 0,
            places: map.payload_count,
            payloads_at: vec![0; (map.units() / BLOCK) as usize].into(),
            run: None,
        }
    }

    fn block(&self, position: u64) -> usize {
        (position / BLOCK) as usize & (self.payloads_at.len() - 1)
    }

    /// Whether one more message fits, even if it needs a new block and a payload.
    #[inline(always)]
    pub fn has_room(&mut self, stream: Stream<'_>) -> bool {
        self.head + 3 <= self.head_limit && self.payloads < self.payload_limit
            || self.room(stream) != 0
    }

    /// How many messages are sure to fit, from a fresh read of the gateways' progress.
    #[inline(never)]
    pub fn room(&mut self, stream: Stream<'_>) -> u64 {
        let tail = stream.tail();
        // A gateway reads the whole of its current block, so the block is in use until it is done.
        self.head_limit = tail - tail % BLOCK + self.payloads_at.len() as u64 * BLOCK;
        let freed =
            if tail == self.head { self.payloads } else { self.payloads_at[self.block(tail)] };
        self.payload_limit = freed + u64::from(self.places);
        ((self.head_limit - self.head) / 3).min(self.payload_limit - self.payloads)
    }

    /// Adds a message for actor `index`, as message `number` of its worker's mailbox. This sets `run.words` itself.
    ///
    /// # Safety
    ///
    /// `has_room` holds. The worker has read the previous message in the mailbox slot of `number`, and no
    /// gateway has yet to write that slot. The ticket is one of this kernel's, and is in no other message.
    #[inline(always)]
    pub unsafe fn push(
        &mut self,
        stream: Stream<'_>,
        run: Run,
        (index, number): (u32, u32),
        ticket: ReplyTicket,
        parts: [&[u8]; 2],
    ) {
        let length = parts[0].len().next_multiple_of(8) + parts[1].len();
        let is_inline = parts[0].len() <= 8 && parts[1].is_empty() && !ticket.is_ask();
        let run =
            Run { words: if is_inline { 0 } else { length.div_ceil(8).max(1) as u32 }, ..run };
        // SAFETY: the stream has room for the headers, the unit and the payload, and the mailbox's
        // slot is free. The channel's lock makes this the only writer.
        unsafe {
            if self.run != Some(run) || self.head.is_multiple_of(BLOCK) {
                self.begin(stream, run);
            }
            let unit = if is_inline {
                let mut bytes = [0; 8];
                bytes[..parts[0].len()].copy_from_slice(parts[0]);
                Unit::inline(index, number, u64::from_le_bytes(bytes))
            } else {
                let place = self.place;
                stream.write_payload(place, parts);
                self.place = if place + 1 == self.places { 0 } else { place + 1 };
                self.payloads += 1;
                Unit::indirect(index, number, ticket, place)
            };
            stream.write(self.head, unit);
        }
        self.head += 1;
    }

    /// Writes a header. If it falls on the last unit of a block it is written again, since every block begins with one.
    ///
    /// # Safety
    ///
    /// There is room for two units.
    unsafe fn begin(&mut self, stream: Stream<'_>, run: Run) {
        self.run = Some(run);
        loop {
            if self.head.is_multiple_of(BLOCK) {
                self.payloads_at[self.block(self.head)] = self.payloads;
            }
            // SAFETY: the stream has room for two units, and this writes at most two. `&mut self`
            // makes it the only writer.
            unsafe { stream.write(self.head, Unit::header(run)) };
            self.head += 1;
            if !self.head.is_multiple_of(BLOCK) {
                return;
            }
        }
    }
}

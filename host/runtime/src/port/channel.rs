//! Sends messages to workers, in batches under a channel's lock.
//!
//! On the CPU each worker has a channel, which writes its mailbox. On the GPU a kernel has one, which
//! writes its stream.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use warpring_core::raw::{
    Flag, Frame, GatewayMap, ReplyTicket, Run, Shape, Stamp, Stream, Unpublished, Word,
    canonical_bytes,
};
use warpring_core::{Accepts, Data};

use super::credit::{Credit, MailboxAccount};
use super::replies::CellPool;
use super::stamper::Stamper;
use super::stream::StreamWriter;
use super::{Claim, Port, Ports};
use crate::model::{Gate, SendError};
use crate::util::coarse_time;
use crate::util::lock::MutexGuard;

/// A message as bytes.
#[derive(Clone, Copy)]
pub(crate) struct RawMessage<'a> {
    /// The actor's worker, and its position in that worker's shard.
    pub worker: u32,
    pub position: u32,
    pub generation: u32,
    pub tag: u16,
    /// The payload, in two parts. The second, such as a key, starts at the next multiple of 8 bytes after the first.
    pub parts: [&'a [u8]; 2],
}

impl<'a> RawMessage<'a> {
    #[inline(always)]
    pub fn new<A: Accepts<M>, M: Data>(
        place: (u32, u32),
        generation: u32,
        message: &'a mut M,
    ) -> Self {
        Self::of_bytes(place, generation, A::TAG.into(), canonical_bytes(message))
    }

    #[inline(always)]
    pub fn of_bytes(
        (worker, position): (u32, u32),
        generation: u32,
        tag: u16,
        bytes: &'a [u8],
    ) -> Self {
        Self { worker, position, generation, tag, parts: [bytes, &[]] }
    }
}

impl RawMessage<'_> {
    #[inline(always)]
    fn frame(&self, stamp: Stamp, ticket: ReplyTicket) -> Frame {
        Frame {
            actor: self.position,
            generation: self.generation,
            stamp,
            flag: Flag::new(self.tag.into(), ticket),
        }
    }
}

/// What a sender would have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// Room in this worker's mailbox.
    Slot(u32),
    Cell,
    /// Memory: the kernel's gate is closed for one of these reasons.
    Memory(u8),
}

impl Shortage {
    /// The error for a sender that does not wait.
    pub fn refusal(self) -> SendError<()> {
        if let Self::Memory(_) = self { SendError::NoRoom(()) } else { SendError::Full(()) }
    }
}

/// Who sends a batch, which decides how much of a mailbox's room it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// A sender that has not waited: it gets the room that no waiting sender wants.
    Sender,
    /// A sender whose turn has come: it gets the room that no other sender has been granted.
    Turn,
    /// Timers and topics: they have their own share of the room, and can still send while the kernel drains.
    Services,
    /// The messages of a checkpoint: they may fill the whole mailbox.
    Restore,
}

/// What a channel's lock guards.
pub(super) struct Sender {
    /// Both have an element for each of the channel's workers.
    pub credits: Box<[Credit]>,
    pub accounts: Box<[MailboxAccount]>,
    /// The workers that the current batch has sent to through the stream.
    touched: Vec<u32>,
    /// How many messages the current batch has added that the stream's totals do not count yet.
    unpublished: u64,
    pub stream: Option<StreamWriter>,
    pub cells: CellPool,
    /// The workers for whose mailboxes senders are waiting.
    pub awaited: BTreeSet<u32>,
    pub next_waiter: u64,
    stamper: Stamper,
    pub closed: Option<SendError<()>>,
    /// Whether `leave_lines` has ended the kernel's direct asks, so that its doors may have been freed.
    pub has_left_lines: bool,
}

impl Sender {
    pub fn new(shape: &Shape, stream: Option<&GatewayMap>) -> Self {
        let workers = if stream.is_some() { shape.workers } else { 1 };
        Self {
            credits: (0..workers).map(|_| Credit::default()).collect(),
            accounts: (0..workers).map(|_| MailboxAccount::default()).collect(),
            touched: Vec::with_capacity(if stream.is_some() { workers as usize } else { 0 }),
            unpublished: 0,
            stream: stream.map(StreamWriter::new),
            cells: CellPool::new(shape.cells),
            awaited: BTreeSet::new(),
            next_waiter: 0,
            stamper: Stamper::default(),
            closed: None,
            has_left_lines: false,
        }
    }

    /// A worker's position in `credits` and `accounts`.
    #[inline(always)]
    pub fn place(&self, worker: u32) -> usize {
        if self.stream.is_some() { worker as usize } else { 0 }
    }
}

impl Port {
    /// Hands the mailbox's messages from `first` up to `head` to the worker. The caller holds the channel's lock.
    #[inline(always)]
    fn publish(&self, first: Unpublished<'_>, head: u64) {
        // The head is stored first, so that the host never counts a message's end before its start.
        self.shared().word(Word::HEAD).store(head);
        first.publish();
        if self.doorbell.is_parked() {
            self.doorbell.unpark();
        }
    }
}

impl Ports {
    #[inline(always)]
    pub(super) fn stream(&self) -> Option<Stream<'_>> {
        // SAFETY: `new` made the map for a region that it keeps.
        self.stream.as_ref().map(|map| unsafe { Stream::new(map) })
    }

    /// How many channels there are. Batches for different ones do not wait for each other.
    #[inline]
    pub fn channels(&self) -> usize {
        self.channels.len()
    }

    #[inline(always)]
    pub fn channel_of(&self, worker: u32) -> usize {
        if self.stream.is_some() { 0 } else { worker as usize }
    }

    #[inline(always)]
    pub(super) fn lock(&self, worker: u32) -> MutexGuard<'_, Sender> {
        self.channels[self.channel_of(worker)].lock()
    }

    /// Parks a worker: see [`Doorbell`](super::Doorbell).
    pub fn park(&self, worker: u32) {
        self.doorbell(worker).park(|| drop(self.lock(worker)));
    }

    /// Refuses every later message. The earlier ones are published when this returns.
    pub fn close(&self, refusal: SendError<()>) {
        self.channels.iter().for_each(|channel| channel.lock().closed = Some(refusal));
    }

    /// Why the kernel takes no more messages, if it does not.
    pub fn refusal(&self) -> Result<(), SendError<()>> {
        self.open(0, Priority::Sender).map(drop)
    }

    /// Locks the channel of `worker` for a batch of messages.
    #[inline(always)]
    pub fn open(&self, worker: u32, priority: Priority) -> Result<SendBatch<'_>, SendError<()>> {
        if !self.is_in_own_process() {
            return Err(SendError::Stopped(()));
        }
        let sender = self.lock(worker);
        if let Some(refusal) =
            sender.closed.filter(|_| matches!(priority, Priority::Sender | Priority::Turn))
        {
            return Err(refusal);
        }
        Ok(SendBatch { ports: self, sender, worker, priority, first: None })
    }

    /// Sends a lone `tell` straight to a mailbox that is known to have room, which is faster than a batch of
    /// one. Returns `false`, with nothing sent, if that is not possible.
    #[inline(always)]
    pub fn tell_on_credit(&self, letter: RawMessage<'_>) -> bool {
        if self.stream.is_some() || !self.is_in_own_process() {
            return false;
        }
        // The clock is read before the lock is taken, where it overlaps with the loads that find the channel.
        let (tick, port) = (coarse_time(), self.port(letter.worker));
        let sender = &mut *self.channels[letter.worker as usize].lock();
        let Credit { head, limit } = sender.credits[0];
        if head >= limit || sender.closed.is_some() {
            return false;
        }
        let frame = letter.frame(sender.stamper.next_at(tick, &self.clock), ReplyTicket::NONE);
        // SAFETY: the lock makes this the only writer, and the credit says that the slot has been read.
        let slot = unsafe { port.shared().fill_mailbox(head as u32, frame, letter.parts) };
        sender.credits[0].head = head + 1;
        port.publish(slot, head + 1);
        true
    }

    /// How many messages each worker has been sent, for several kernels at one moment.
    pub fn heads_of<'a>(kernels: impl Iterator<Item = &'a Self> + Clone) -> Vec<Vec<u64>> {
        let _locks: Vec<_> = kernels
            .clone()
            .flat_map(|ports| ports.channels.iter().map(|channel| channel.lock()))
            .collect();
        kernels
            .map(|ports| ports.ports.iter().map(|port| port.read(Word::HEAD)).collect())
            .collect()
    }

    /// The room in a worker's mailbox for senders and for the services, from a fresh read of the worker's tail.
    pub(super) fn room(&self, sender: &mut Sender, worker: u32) -> [u64; 2] {
        let (place, port) = (sender.place(worker), self.port(worker));
        let (head, tail) = (sender.credits[place].head, port.read(Word::TAIL));
        sender.accounts[place].room(head, tail, &self.spec.plan.shape)
    }
}

/// Messages that are published together, when this is dropped.
pub(crate) struct SendBatch<'a> {
    ports: &'a Ports,
    sender: MutexGuard<'a, Sender>,
    /// The worker that it was opened for.
    worker: u32,
    priority: Priority,
    /// The batch's first message. Its flag is set last, so that the worker does not read slots right behind the writer.
    first: Option<Unpublished<'a>>,
}

impl SendBatch<'_> {
    #[inline(always)]
    pub fn stamp(&mut self) -> Stamp {
        self.sender.stamper.next(&self.ports.clock)
    }

    /// Raises the batch's priority if `has_come` finds that this sender was granted room.
    pub(super) fn take_turn(&mut self, has_come: impl FnOnce(&mut Sender) -> bool) {
        self.priority = if has_come(&mut self.sender) { Priority::Turn } else { Priority::Sender };
    }

    /// Recomputes a mailbox's credit, or fails if the gate is closed for one of `reasons`. A message with
    /// credit never comes here, and so does not pay for checking the gate.
    #[inline(never)]
    fn renew_credit(&mut self, worker: u32, reasons: u8) -> Result<(), Shortage> {
        let (gate, place) = (&self.ports.gate, self.sender.place(worker));
        let is_gated =
            matches!(self.priority, Priority::Sender | Priority::Turn) && gate.has(Gate::ANY);
        if is_gated && gate.has(reasons) {
            return Err(Shortage::Memory(reasons));
        } else if !self.has_room(worker) {
            return Err(Shortage::Slot(worker));
        } else if is_gated {
            // Grant credit for this message alone. Spare credit would let later messages past the gate.
            self.sender.credits[place].limit = self.sender.credits[place].head + 1;
        }
        Ok(())
    }

    /// Whether a worker's mailbox has room for this batch, from a fresh read of its tail. This also renews its credit.
    fn has_room(&mut self, worker: u32) -> bool {
        let (ports, sender) = (self.ports, &mut *self.sender);
        let ([for_senders, for_services], place) =
            (ports.room(sender, worker), sender.place(worker));
        let (credit, shape) = (&mut sender.credits[place], &ports.spec.plan.shape);
        let room = match self.priority {
            Priority::Services => for_services,
            Priority::Restore => {
                u64::from(shape.capacity + shape.headroom).saturating_sub(credit.head)
            }
            own => {
                let has_turn = own == Priority::Turn && worker == self.worker;
                for_senders.saturating_sub(sender.accounts[place].queue.kept_from(has_turn))
            }
        };
        credit.limit = credit.head + room;
        room != 0
    }

    /// Adds a `tell`. Its worker must be one of this channel's.
    #[inline(always)]
    pub fn tell(&mut self, letter: RawMessage<'_>, stamp: Stamp) -> Result<(), Shortage> {
        self.reserve(letter.worker, Gate::reasons_against(letter.tag, false))?;
        self.write(letter, stamp, ReplyTicket::NONE);
        Ok(())
    }

    /// Adds tells until one does not fit, and returns how many did.
    #[inline(always)]
    pub fn tell_all<'b>(
        &mut self,
        mut letters: impl ExactSizeIterator<Item = RawMessage<'b>>,
        stamp: Stamp,
    ) -> (usize, Result<(), Shortage>) {
        let wanted = letters.len();
        if self.sender.stream.is_some() {
            let refused = letters
                .enumerate()
                .find_map(|(sent, letter)| Some((sent, Err(self.tell(letter, stamp).err()?))));
            return refused.unwrap_or((wanted, Ok(())));
        }
        // All are for one mailbox, so its room is looked up once for many.
        while letters.len() != 0 {
            if let Err(shortage) = self.reserve(self.worker, Gate::ANY) {
                return (wanted - letters.len(), Err(shortage));
            }
            let (shared, Credit { mut head, limit }) =
                (self.ports.port(self.worker).shared(), self.sender.credits[0]);
            let mut first = self.first.take();
            for letter in letters.by_ref().take((limit - head) as usize) {
                // SAFETY: the lock makes this the only writer, the credit says that the slot has
                // been read, and a tell has no ticket.
                let slot = unsafe {
                    shared.fill_mailbox(
                        head as u32,
                        letter.frame(stamp, ReplyTicket::NONE),
                        letter.parts,
                    )
                };
                head += 1;
                match first {
                    None => first = Some(slot),
                    Some(_) => slot.publish(),
                }
            }
            (self.first, self.sender.credits[0].head) = (first, head);
        }
        (wanted, Ok(()))
    }

    /// Adds an `ask`. If it `is_alone`, and not one of many, it is sent as a direct `ask` where possible.
    #[inline(always)]
    pub fn ask(
        &mut self,
        letter: RawMessage<'_>,
        stamp: Stamp,
        is_alone: bool,
    ) -> Result<Claim, Shortage> {
        self.reserve(letter.worker, Gate::reasons_against(letter.tag, true))?;
        let (ports, has_turn) = (self.ports, self.priority == Priority::Turn);
        let ticket = self.sender.cells.take(ports, has_turn).ok_or(Shortage::Cell)?;
        if !(is_alone && ports.direct.is_some() && self.write_directly(letter, stamp, ticket)) {
            self.write(letter, stamp, ticket);
        }
        Ok(Claim::new(ports.id, letter.worker, ticket))
    }

    /// Adds the services' messages for the batch's own worker, and returns how many fit.
    pub fn deliver<'b>(
        &mut self,
        letters: impl Iterator<Item = RawMessage<'b>>,
        stamp: Stamp,
    ) -> usize {
        let place = self.sender.place(self.worker);
        let start = self.sender.credits[place].head;
        // The room is computed once, since `note_services` has not counted these messages yet.
        self.has_room(self.worker);
        let room = self.sender.credits[place].limit - start;
        let sent = letters
            .take(room as usize)
            .take_while(|&letter| self.tell(letter, stamp).is_ok())
            .count();
        self.sender.accounts[place].note_services(start, start + sent as u64);
        sent
    }

    /// Reserves mailbox slots for the next messages of a parcel, and publishes the new heads. `totals` has the parcel's
    /// number of messages for each worker, and each of `portions` gets as many of the rest as fit. The router must then
    /// deliver those messages. If any are left over, returns what one worker's messages wait for, and how many they are.
    #[cfg(feature = "cuda")]
    pub fn number_portions(
        &mut self,
        totals: &[u32],
        portions: &mut [warpring_core::raw::Portion],
        reasons: u8,
    ) -> Option<(Shortage, u32)> {
        let (gate, mut shortage) = (&self.ports.gate, None);
        let (is_shut_out, is_gated) = (gate.has(reasons), gate.has(Gate::ANY));
        for (worker, (portion, &total)) in (0..).zip(portions.iter_mut().zip(totals)) {
            portion.skip += std::mem::take(&mut portion.count);
            let (left, Credit { head, limit }) =
                (total - portion.skip, self.sender.credits[worker as usize]);
            if left == 0 {
                continue;
            } else if is_shut_out {
                shortage = Some((Shortage::Memory(reasons), left));
                continue;
            } else if head + u64::from(left) > limit {
                self.has_room(worker);
            }
            let sender = &mut *self.sender;
            let credit = &mut sender.credits[worker as usize];
            (portion.number, portion.count) = (head, (credit.limit - head).min(left.into()) as u32);
            credit.head += u64::from(portion.count);
            if is_gated {
                // Leave no spare credit, which would let later messages past the gate.
                credit.limit = 0;
            }
            sender.unpublished += u64::from(portion.count);
            sender.touched.extend((portion.count != 0).then_some(worker));
            shortage = shortage
                .or((portion.count < left).then(|| (Shortage::Slot(worker), left - portion.count)));
        }
        if !self.sender.touched.is_empty() {
            self.publish_stream();
        }
        shortage
    }

    /// Finds room for one message. `reasons` are the gate's reasons that would keep this message out.
    #[inline(always)]
    fn reserve(&mut self, worker: u32, reasons: u8) -> Result<(), Shortage> {
        assert!(self.ports.channel_of(worker) == self.ports.channel_of(self.worker));
        let Credit { head, limit } = self.sender.credits[self.sender.place(worker)];
        if head >= limit {
            self.renew_credit(worker, reasons)?;
        }
        if let Some((writer, stream)) = self.sender.stream.as_mut().zip(self.ports.stream())
            && !writer.has_room(stream)
        {
            // Check again after setting the flag, so that progress of the stream in between is not missed.
            self.ports.awaits_stream.store(true, SeqCst);
            if !writer.has_room(stream) {
                return Err(Shortage::Slot(worker));
            }
        }
        Ok(())
    }

    /// Like `write`, for an `ask` that may go the direct way. Returns `false`, with nothing sent, if it cannot.
    #[inline(never)]
    fn write_directly(
        &mut self,
        letter: RawMessage<'_>,
        stamp: Stamp,
        ticket: ReplyTicket,
    ) -> bool {
        let (ports, sender) = (self.ports, &mut *self.sender);
        let (place, frame) = (sender.place(letter.worker), letter.frame(stamp, ticket));
        let (head, earlier) =
            (&mut sender.credits[place].head, &mut sender.accounts[place].direct_asks);
        // SAFETY: this has the channel's lock. The credit says that the slot has been read, and the head moves past it
        // just below. The ticket was just taken from this kernel's cells.
        let is_sent = !sender.has_left_lines
            && unsafe {
                ports.ask_directly(
                    letter.worker,
                    (*head, *earlier),
                    (letter.tag, frame),
                    letter.parts,
                )
            };
        if is_sent {
            (*head, *earlier) = (*head + 1, earlier.wrapping_add(1));
            ports.doorbell(0).ring();
        }
        is_sent
    }

    /// Writes one message to its mailbox or to the stream. The caller has found room with `reserve`.
    #[inline(always)]
    fn write(&mut self, letter: RawMessage<'_>, stamp: Stamp, ticket: ReplyTicket) {
        let (ports, sender, RawMessage { worker, position, generation, tag, parts, .. }) =
            (self.ports, &mut *self.sender, letter);
        let place = sender.place(worker);
        let number = sender.credits[place].head;
        sender.credits[place].head += 1;
        let frame = letter.frame(stamp, ticket);
        let Some((writer, stream)) = sender.stream.as_mut().zip(ports.stream()) else {
            // SAFETY: the lock makes this the only writer, the credit says that the slot has been read,
            // and the ticket was just taken from this worker's cells.
            let slot =
                unsafe { ports.port(worker).shared().fill_mailbox(number as u32, frame, parts) };
            return match self.first {
                None => self.first = Some(slot),
                Some(_) => slot.publish(),
            };
        };
        if sender.touched.last() != Some(&worker) && sender.touched.len() < sender.credits.len() {
            sender.touched.push(worker);
        }
        sender.unpublished += 1;
        let run = Run { tag, generation, stamp, words: 0 };
        // SAFETY: `reserve` found room in the stream, and the credit says that the slot has been
        // read. A ticket was just taken from this kernel's cells.
        unsafe {
            writer.push(stream, run, (ports.index(worker, position), number as u32), ticket, parts)
        };
    }

    /// Publishes the head of each worker that was sent to, and then hands what is new in the stream to the gateways.
    #[inline(never)]
    fn publish_stream(&mut self) {
        let (ports, sender) = (self.ports, &mut *self.sender);
        let show = |worker: u32| {
            ports.port(worker).shared().word(Word::HEAD).store(sender.credits[worker as usize].head)
        };
        match sender.touched.len() < sender.credits.len() {
            true => sender.touched.iter().copied().for_each(show),
            // `touched` is full, so it may be missing some workers.
            false => (0..ports.workers()).for_each(show),
        }
        sender.touched.clear();
        let count = std::mem::take(&mut sender.unpublished);
        ports.totals.iter().for_each(|totals| totals.add_sent(count));
        if let Some((writer, stream)) = sender.stream.as_ref().zip(ports.stream()) {
            // SAFETY: the writer has written the units before its head.
            unsafe { stream.publish(writer.head) };
        }
        ports.doorbell(0).ring();
    }
}

impl Drop for SendBatch<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.priority != Priority::Sender {
            // The limit was computed for this priority, so the next sender must compute its own.
            let place = self.sender.place(self.worker);
            self.sender.credits[place].limit = 0;
        }
        if let Some(first) = self.first.take() {
            self.ports.port(self.worker).publish(first, self.sender.credits[0].head);
        } else if !self.sender.touched.is_empty() {
            self.publish_stream();
        }
    }
}

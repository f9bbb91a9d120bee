//! One handler's part of the outbox. Nothing in it takes effect until the handler has succeeded.

use core::marker::PhantomData;

use portable_atomic::Ordering::{Acquire, Relaxed};
use zerocopy::FromZeros;

use super::inbox::{Shut, Wallet};
use super::outlet::{Done, Op, Sending};
use super::worker::element;
use super::{
    BufferEntry, Bytes, Directory, Entry, Frame, Kind, Lanes, Line, Outcome, Quota, RawAddr, Shard,
    Stamp, Ticket, Word, Worker, atomic, write_payload,
};
use crate::{Number, Refusal, Timer, data};

/// One lane's progress through the current batch. It is in memory, so it outlives a lane that
/// panics.
#[data]
#[derive(Clone, Copy, Debug)]
pub(super) struct Journal {
    /// `PANICKED` while the handler runs, so that a lane that never returns leaves the truth.
    pub outcome: Outcome,
    pub code: u32,
    /// How many entries are in use.
    pub staged: u32,
    pub flags: u32,
}

assert_layout!(Journal: 16, align 4);

impl Journal {
    /// Some entry is a spawn, or a permit.
    pub const LOOSE_ENDS: u32 = 1;
    /// The actor is to stop.
    pub const STOPS: u32 = 2;
    /// The ticket went on with another message.
    pub const FORWARDED: u32 = 4;
    /// All that follows from the outcome has been done.
    pub const SETTLED: u32 = 8;
    /// The handler used a buffer. Only the Checked tier notes it.
    pub const USED_BUFFER: u32 = 16;
}

/// A lane's place in its worker, for one message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place<'a> {
    pub worker: Worker<'a>,
    pub directory: Directory,
    pub journal: *mut Journal,
    /// The position of the lane's first entry. The outbox has room for `sends + 1` from there.
    pub first: u32,
    /// The message's record in the Checked tier, else null.
    pub record: *mut u8,
}

impl<'a> Place<'a> {
    #[inline]
    pub fn own(&self) -> Shard<'a> {
        // SAFETY: a place is made only during a step, whose worker's regions are valid.
        unsafe { self.worker.0.route.shard(self.worker.0.number) }
    }

    #[inline]
    pub fn entry(&self, number: u32) -> *mut Entry {
        let map = self.worker.0;
        element(map.outbox, self.first + number, map.entry_size)
    }

    #[inline]
    fn used(&self, quota: Quota) -> *mut u64 {
        // SAFETY: the hub is valid, and has a word for each quota.
        unsafe { (&raw mut (*self.own().hub()).used).cast::<u64>().add(quota as usize) }
    }

    #[inline]
    pub fn refund(&self, quota: Quota) {
        // SAFETY: the word is the hub's.
        unsafe { atomic::add(self.used(quota), u64::MAX) };
    }

    #[inline]
    fn charge(&self, quota: Quota) -> Result<(), Refusal> {
        // SAFETY: the word is the hub's.
        let used = unsafe { atomic::add(self.used(quota), 1) };
        // The count guards no memory. It can be ahead of `used` only by what other lanes add.
        let freed = self.worker.word(Word::freed(quota)).load(Relaxed);
        if used.saturating_sub(freed) < self.worker.0.limit(quota) {
            return Ok(());
        }
        self.refund(quota);
        Err(Refusal::Full)
    }
}

/// A running handler's access to its entries.
#[derive(Debug)]
pub(crate) struct Stage<'a> {
    place: Place<'a>,
    wallet: &'a mut Wallet,
    /// How many entries may be in use.
    limit: u32,
    now: Stamp,
    /// The ticket of the message, and the kernel and worker that it belongs to.
    ticket: (Ticket, u32, u32),
    /// In a team, only the leader touches the journal and the entries.
    pub lanes: Lanes,
}

/// An entry whose payload is yet to be written.
#[derive(Debug)]
pub(crate) struct Letter<'a> {
    entry: *mut Entry,
    room: u32,
    handler: PhantomData<&'a mut Entry>,
}

impl Letter<'_> {
    /// What the lanes get that follow a team's leader, and a detached context.
    pub const NOWHERE: Self = Self { entry: core::ptr::null_mut(), room: 0, handler: PhantomData };

    /// # Safety
    ///
    /// The entry, and `room` bytes after it, are the caller's for the letter's lifetime.
    #[inline]
    pub unsafe fn new(entry: *mut Entry, room: u32) -> Self {
        Self { entry, room, handler: PhantomData }
    }

    /// `fingerprint` is that of `M`, or 0 if the entry's `second` is taken.
    #[inline]
    pub fn fill<M: Bytes>(self, tag: u32, fingerprint: u64, message: M) {
        if self.entry.is_null() {
            return;
        }
        // SAFETY: the entry is this handler's until it returns, which the lifetime marks, and has
        // `room` bytes of payload. A larger message is no program's, so it has nowhere to go.
        unsafe {
            (*self.entry).frame.tag ^= Frame::UNUSED ^ tag;
            if fingerprint != 0 {
                (*self.entry).second = fingerprint;
            }
            if size_of::<M>() <= self.room as usize {
                (*self.entry).length = size_of::<M>() as u32;
                write_payload(Entry::payload(self.entry), message);
            }
        }
    }
}

impl<'a> Stage<'a> {
    /// # Safety
    ///
    /// The journal and the entries are this lane's for `'a`.
    #[inline]
    pub(super) unsafe fn new(
        place: Place<'a>,
        wallet: &'a mut Wallet,
        now: Stamp,
        ticket: (Ticket, u32, u32),
        lanes: Lanes,
    ) -> Self {
        // SAFETY: the caller's promise.
        let limit = unsafe { (*place.journal).staged };
        Self { place, wallet, limit, now, ticket, lanes }
    }

    #[inline]
    pub fn allow(&mut self, sends: u32) {
        self.limit += sends;
    }

    #[inline]
    fn journal(&mut self) -> &mut Journal {
        // SAFETY: the promise made to `new`.
        unsafe { &mut *self.place.journal }
    }

    /// The front of the next entry, if the handler may have one.
    #[inline]
    fn draft(&mut self, kind: Kind, to: RawAddr) -> Result<Entry, Refusal> {
        if self.journal().staged >= self.limit {
            return Err(Refusal::TooManySends);
        }
        let frame = Frame {
            actor: 0,
            generation: to.generation,
            tag: Frame::UNUSED,
            ticket: Ticket::NONE,
            stamp: self.now,
        };
        Ok(Entry { kind, kernel: to.kernel, index: to.index, frame, ..Entry::new_zeroed() })
    }

    /// Adds what `draft` gave.
    #[inline]
    fn push(&mut self, draft: Entry) -> Letter<'a> {
        let number = self.journal().staged;
        let entry = self.place.entry(number);
        self.journal().staged = number + 1;
        // SAFETY: `draft` found this entry within the limit.
        unsafe {
            entry.write(draft);
            Letter::new(entry, self.place.worker.0.payload_size())
        }
    }

    /// Holds room for a message to an actor of the type whose fingerprint is `actor`.
    #[inline(always)]
    fn send(&mut self, to: RawAddr, actor: u64) -> Result<Letter<'a>, Refusal> {
        let mut entry = self.draft(Kind::DEAD, to)?;
        entry.first = Entry::pack_verdict(Outcome::UNDELIVERABLE, 0);
        if let Some(route) = self.place.directory.find(to.kernel)
            && route.actor == actor
            && to.index < route.slots
        {
            (entry.worker, entry.frame.actor) = route.locate(to.index);
            if self.place.worker.0.feeds(to.kernel) {
                entry.kind = Kind::WAITING;
            } else {
                // SAFETY: the route is the directory's, and `locate` gave one of its workers.
                match self.wallet.take(unsafe { route.shard(entry.worker) }) {
                    Ok(()) => entry.kind = Kind::HELD,
                    Err(Shut::Full) => return Err(Refusal::Full),
                    Err(Shut::Sealed) => {}
                }
            }
        }
        Ok(self.push(entry))
    }

    /// Passes the message's ticket on with a letter.
    #[inline]
    fn forward(&mut self, letter: &Letter<'a>) {
        let (ticket, kernel, worker) = self.ticket;
        self.ticket.0 = Ticket::NONE;
        self.journal().flags |= Journal::FORWARDED;
        // SAFETY: the entry is this handler's.
        let entry = unsafe { &mut *letter.entry };
        (entry.frame.ticket, entry.home) = (ticket, kernel);
        entry.frame.tag |= worker << 16;
    }

    #[inline]
    pub fn stop(&mut self) {
        if self.lanes.own() == 0 {
            self.journal().flags |= Journal::STOPS;
        }
    }

    #[inline]
    pub fn log(&self, index: u32, text: &str, numbers: &[Number]) {
        // Pairs with the host's store: it is done with the lines before this count.
        let end = self.place.worker.word(Word::LOG_TAIL).load(Acquire) + u64::from(Line::COUNT);
        let hub = self.place.own().hub();
        // SAFETY: the hub is valid. A line whose number this lane has drawn is its own, until the
        // step publishes the count.
        unsafe {
            match atomic::update(&raw mut (*hub).logged, |head| (head < end).then(|| head + 1)) {
                Some(number) => (*self.place.worker.line(number)).write(index, text, numbers),
                None => _ = atomic::add(&raw mut (*hub).dropped, 1),
            }
        }
    }

    /// A place in the kernel's table of buffers.
    #[inline]
    pub fn buffer(&self, number: u32) -> Option<BufferEntry> {
        // The host changes these only while the worker is frozen, and its next command is acquired.
        let [table, count] = [Word::BUFFERS, Word::BUFFER_COUNT]
            .map(|word| self.place.worker.word(word).load(Relaxed));
        // SAFETY: the journal is this lane's, and the table has `count` places.
        unsafe {
            if !self.place.record.is_null() {
                (*self.place.journal).flags |= Journal::USED_BUFFER;
            }
            let size = size_of::<BufferEntry>() as u32;
            (u64::from(number) < count).then(|| element::<BufferEntry>(table, number, size).read())
        }
    }

    #[inline(always)]
    pub fn perform(&mut self, op: Op<'_>) -> Result<Done<'a>, Refusal> {
        let result = match op {
            Op::Send { to, actor, how } => self.send(to, actor).map(|letter| {
                match how {
                    Sending::Plain => {}
                    Sending::Reserved => self.journal().flags |= Journal::LOOSE_ENDS,
                    Sending::Forwarded => self.forward(&letter),
                }
                (letter, [0; 4])
            }),
            Op::Spawn { kernel, actor, state } => self.spawn(kernel, actor, state),
            Op::Report { kind, topic } => self.report(kind, topic),
            Op::Timer { to, actor, times } => self.timer(to, actor, times),
        };
        if matches!(result, Err(Refusal::Full)) && !self.place.record.is_null() {
            let offset = self.place.worker.0.parts.refusals + 4 * self.journal().staged;
            // SAFETY: the record is this lane's, and has a count for each entry and for the end.
            unsafe {
                let count = self.place.record.add(offset as usize).cast::<u32>();
                count.write(count.read().saturating_add(1));
            }
        }
        result
    }

    #[inline]
    fn spawn(&mut self, kernel: u32, actor: u64, state: &[u8]) -> Result<Done<'a>, Refusal> {
        let mut entry = self.draft(Kind::SPAWN, RawAddr::default())?;
        let route = self.place.directory.find(kernel).filter(|route| route.actor == actor);
        let route = route.ok_or(Refusal::Full)?;
        // Spreads one parent's children over the workers.
        let first = (self.now.0 as u32).wrapping_add(self.now.micros() as u32);
        // SAFETY: the route is the directory's, and the state has that size.
        let child = unsafe { route.spawn(first, state.as_ptr(), state.len()) };
        let child = child.ok_or(Refusal::Full)?;
        (entry.kernel, entry.index, entry.frame.generation) =
            (kernel, child.index, child.generation);
        (entry.worker, entry.frame.actor) = route.locate(child.index);
        self.journal().flags |= Journal::LOOSE_ENDS;
        Ok((self.push(entry), zerocopy::transmute!(child)))
    }

    #[inline]
    fn report(&mut self, kind: Kind, topic: u64) -> Result<Done<'a>, Refusal> {
        let entry = Entry { first: topic, ..self.draft(kind, RawAddr::default())? };
        kind.quota().map_or(Ok(()), |quota| self.place.charge(quota))?;
        Ok((self.push(entry), [0; 4]))
    }

    /// If the address leads nowhere there is no timer, and the letter is a dead one.
    #[inline]
    fn timer(
        &mut self,
        to: RawAddr,
        actor: u64,
        [first, second]: [u64; 2],
    ) -> Result<Done<'a>, Refusal> {
        let entry = self.draft(Kind::TIMER, to)?;
        let route = self.place.directory.find(to.kernel);
        if !route.is_some_and(|route| route.actor == actor && to.index < route.slots) {
            let first = Entry::pack_verdict(Outcome::UNDELIVERABLE, 0);
            return Ok((self.push(Entry { kind: Kind::DEAD, first, ..entry }), [0; 4]));
        }
        self.place.charge(Quota::Timers)?;
        let (map, serial) = (self.place.worker.0, self.journal().staged);
        let timer = Timer {
            kernel: map.route.kernel,
            worker: map.number as u16,
            serial: serial as u16,
            stamp: self.now.0,
        };
        Ok((
            self.push(Entry { worker: serial, first, second, ..entry }),
            zerocopy::transmute!(timer),
        ))
    }
}

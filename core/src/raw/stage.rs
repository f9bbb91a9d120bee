//! One handler's part of the outbox. Nothing in it takes effect until the handler has succeeded.

use core::marker::PhantomData;

use portable_atomic::Ordering::Relaxed;
use zerocopy::FromZeros;

use super::inbox::{Shut, Wallet};
use super::worker::element;
use super::{
    Bytes, Directory, Entry, Frame, Kind, Outcome, Quota, RawAddr, Shard, Stamp, Ticket, Word,
    Worker, atomic, write_payload,
};
use crate::{Refusal, Timer, data};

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
}

/// A lane's place in its worker, for one message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place<'a> {
    pub worker: Worker<'a>,
    pub directory: Directory,
    pub journal: *mut Journal,
    /// The position of the lane's first entry. The outbox has room for `sends + 1` from there.
    pub first: u32,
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
    /// The fingerprint of the actor's event type.
    pub event: u64,
}

/// An entry whose payload is yet to be written.
#[derive(Debug)]
pub(crate) struct Letter<'a> {
    entry: *mut Entry,
    room: u32,
    handler: PhantomData<&'a mut Entry>,
}

impl Letter<'_> {
    /// `fingerprint` is that of `M`, or 0 if the entry's `second` is taken.
    #[inline]
    pub fn fill<M: Bytes>(self, tag: u32, fingerprint: u64, message: M) {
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
        event: u64,
    ) -> Self {
        // SAFETY: the caller's promise.
        let limit = unsafe { (*place.journal).staged };
        Self { place, wallet, limit, now, ticket, event }
    }

    /// Called once, with at most the actor's greatest number of sends.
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
        // SAFETY: `draft` found this entry within the limit.
        unsafe { entry.write(draft) };
        self.journal().staged = number + 1;
        Letter { entry, room: self.place.worker.0.payload_size(), handler: PhantomData }
    }

    /// Holds room for a message to an actor of the type whose fingerprint is `actor`.
    #[inline]
    pub fn send(&mut self, to: RawAddr, actor: u64) -> Result<Letter<'a>, Refusal> {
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

    /// Says that a letter may be left unfilled.
    #[inline]
    pub fn leave_open(&mut self) {
        self.journal().flags |= Journal::LOOSE_ENDS;
    }

    /// Passes the message's ticket on with a letter.
    #[inline]
    pub fn forward(&mut self, letter: &Letter<'a>) {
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
        self.journal().flags |= Journal::STOPS;
    }

    #[inline]
    pub fn spawn<A: Bytes>(
        &mut self,
        kernel: u32,
        actor: u64,
        state: &A,
    ) -> Result<RawAddr, Refusal> {
        let mut entry = self.draft(Kind::SPAWN, RawAddr::default())?;
        let route = self.place.directory.find(kernel).filter(|route| route.actor == actor);
        let route = route.ok_or(Refusal::Full)?;
        // Spreads one parent's children over the workers.
        let first = (self.now.0 as u32).wrapping_add(self.now.micros() as u32);
        // SAFETY: the route is the directory's, and the state has that size.
        let child = unsafe { route.spawn(first, (&raw const *state).cast(), size_of::<A>()) };
        let child = child.ok_or(Refusal::Full)?;
        (entry.kernel, entry.frame.generation) = (kernel, child.generation);
        (entry.worker, entry.frame.actor) = route.locate(child.index);
        self.leave_open();
        self.push(entry);
        Ok(child)
    }

    /// An event, a publication to `topic`, or a cancellation.
    #[inline]
    pub fn report(&mut self, kind: Kind, topic: u64) -> Result<Letter<'a>, Refusal> {
        let entry = Entry { first: topic, ..self.draft(kind, RawAddr::default())? };
        kind.quota().map_or(Ok(()), |quota| self.place.charge(quota))?;
        Ok(self.push(entry))
    }

    /// The timer is `None` if the address leads nowhere, and the letter is then a dead one.
    #[inline]
    pub fn timer(
        &mut self,
        to: RawAddr,
        actor: u64,
        [delay, period]: [u64; 2],
    ) -> Result<(Option<Timer>, Letter<'a>), Refusal> {
        let entry = self.draft(Kind::TIMER, to)?;
        let route = self.place.directory.find(to.kernel);
        if !route.is_some_and(|route| route.actor == actor && to.index < route.slots) {
            return Ok((None, self.send(to, actor)?));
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
            Some(timer),
            self.push(Entry { worker: serial, first: delay, second: period, ..entry }),
        ))
    }
}

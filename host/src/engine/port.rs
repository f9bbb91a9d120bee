//! The host's end of one worker: the producer of its mailbox, and the keeper of its reply cells.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use event_listener::Event;
use parking_lot::{Mutex, MutexGuard};
use slab::Slab;
use warpring_core::raw::{
    ActorType, Command, Frame, Outcome, Plan, Stamp, Ticket, Word, Worker, WorkerMap, Writer,
};
use warpring_core::{Accepts, Data, HlcClock};

use super::stamper::Stamper;
use super::verify::Verifier;
use crate::SendError;
use crate::backend::{Bell, prefetch};

/// A message as bytes, for one actor of a port's shard.
#[derive(Clone, Copy)]
pub(crate) struct Letter<'a> {
    pub actor: u32,
    pub generation: u32,
    pub tag: u16,
    pub parts: [&'a [u8]; 2],
}

impl<'a> Letter<'a> {
    #[inline]
    pub fn new<A: Accepts<M>, M: Data>(actor: u32, generation: u32, message: &'a M) -> Self {
        Self { actor, generation, tag: A::TAG, parts: [message.as_bytes(), &[]] }
    }
}

pub(crate) struct Port {
    /// With the host's address of the shared region, and none for the private one.
    pub map: WorkerMap,
    pub message_size: usize,
    /// The slots that are kept from the host's own senders.
    headroom: u32,
    sender: CachePadded<Mutex<Sender>>,
    /// Wakes the worker's executor.
    pub(super) bell: Arc<Bell>,
    /// Whether the post office has messages that wait for room here.
    pub has_backlog: AtomicBool,
    pub(super) verifier: Mutex<Verifier>,
    /// Held while the request is in use.
    pub(super) requesting: async_lock::Mutex<()>,
    /// Senders that wait for a slot.
    pub(super) room: Event,
    /// Askers that wait for a cell.
    pub(super) cells: Event,
    /// Askers that wait for their reply.
    pub(super) parked: Mutex<Slab<(Ticket, Option<Waker>)>>,
}

struct Sender {
    mailbox: Writer,
    stamper: Stamper,
    closed: Option<SendError<()>>,
    /// The cells that were never used. They are taken last, so that few are ever touched.
    fresh: std::ops::Range<u32>,
    free: VecDeque<Ticket>,
    /// Tickets that nobody waits for. Their cells are the worker's until the late reply is there.
    abandoned: Vec<Ticket>,
}

impl Port {
    /// # Safety
    ///
    /// `map` meets the requirements of `Worker::new` while the port lives, it was made from `plan`
    /// and `actor`, and it has no other port.
    pub(super) unsafe fn new(
        map: WorkerMap,
        plan: &Plan,
        actor: &ActorType,
        bell: Arc<Bell>,
    ) -> Self {
        let sender = Sender {
            mailbox: Writer::new(plan.shape.capacity + plan.shape.headroom, 0),
            stamper: Stamper::default(),
            closed: None,
            fresh: 0..plan.shape.cells,
            free: VecDeque::new(),
            abandoned: Vec::new(),
        };
        Self {
            map,
            message_size: actor.message_size,
            sender: CachePadded::new(Mutex::new(sender)),
            headroom: plan.shape.headroom,
            bell,
            has_backlog: AtomicBool::new(false),
            verifier: Mutex::default(),
            requesting: async_lock::Mutex::new(()),
            room: Event::new(),
            cells: Event::new(),
            parked: Mutex::default(),
        }
    }

    #[inline]
    pub fn worker(&self) -> Worker<'_> {
        // SAFETY: the promise made to `new`.
        unsafe { Worker::new(&self.map) }
    }

    #[inline]
    pub fn read(&self, word: Word) -> u64 {
        self.worker().word(word).load(Acquire)
    }

    pub(super) fn command(&self, command: Command) {
        // Pairs with the fence in the worker's poll.
        self.worker().word(Word::COMMAND).store(command.0, Release);
        self.bell.ring();
    }

    /// Refuses every later message. The earlier ones are published when this returns.
    pub(super) fn close(&self, refusal: SendError<()>) {
        self.sender.lock().closed = Some(refusal);
    }

    /// Locks the mailbox for a batch of messages.
    #[inline]
    pub fn open(&self) -> Result<Batch<'_>, SendError<()>> {
        let sender = self.sender.lock();
        sender.closed.map_or(Ok(()), Err)?;
        Ok(Batch { port: self, sender: Some(sender), spared: self.headroom, unpublished: false })
    }

    /// Like `open`, for messages that the runtime already owes: they may use every slot, and go in
    /// while the kernel drains.
    pub fn open_fully(&self) -> Batch<'_> {
        Batch { port: self, sender: Some(self.sender.lock()), spared: 0, unpublished: false }
    }

    /// The outcome, fault code and timestamp, once the reply is there.
    ///
    /// # Safety
    ///
    /// `ticket` came from this port's `Batch::ask`, and has not been given back.
    #[inline]
    pub(super) unsafe fn answer(&self, ticket: Ticket) -> Option<(Outcome, u32, Stamp)> {
        // SAFETY: the caller's promise makes it the latest of its cell.
        unsafe { self.worker().answer(ticket) }
    }

    /// # Safety
    ///
    /// As for `answer`, for each ticket. The caller uses none of them again.
    #[inline]
    pub(super) unsafe fn give_back(&self, tickets: impl Iterator<Item = Ticket>) {
        let mut sender = self.sender.lock();
        for ticket in tickets {
            // SAFETY: the caller's promise.
            match unsafe { self.answer(ticket) } {
                Some(_) => sender.free.push_back(ticket.next()),
                None => sender.abandoned.push(ticket),
            }
        }
    }

    fn reclaim(&self, sender: &mut Sender) {
        // SAFETY: the list holds each ticket until it is freed here.
        let answered = |ticket: &mut Ticket| unsafe { self.answer(*ticket) }.is_some();
        (sender.free).extend(sender.abandoned.extract_if(.., answered).map(Ticket::next));
    }

    /// Wakes as many waiting senders as can now go on.
    pub(super) fn wake_senders(&self) {
        if self.room.total_listeners() + self.cells.total_listeners() == 0 {
            return;
        }
        let mut sender = self.sender.lock();
        self.reclaim(&mut sender);
        let (room, cells) = match sender.closed {
            Some(_) => (usize::MAX, usize::MAX),
            None => (
                (sender.mailbox.reserve(u32::MAX, self.worker().word(Word::TAIL)))
                    .saturating_sub(self.headroom) as usize,
                sender.free.len() + sender.fresh.len(),
            ),
        };
        drop(sender);
        self.room.notify(room);
        self.cells.notify(cells);
    }

    /// Wakes the askers whose reply is there, or all of them.
    pub(super) fn wake_askers(&self, all: bool) {
        let ready = |(_, (ticket, waker)): (_, &mut (Ticket, Option<Waker>))| {
            // SAFETY: an asker takes its entry out before it gives its ticket back.
            waker.take_if(|_| all || unsafe { self.answer(*ticket) }.is_some())
        };
        // A waker may run any code, so none is called under the lock.
        let wakers: Vec<_> = self.parked.lock().iter_mut().filter_map(ready).collect();
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// What a sender would have to wait for.
#[derive(Clone, Copy)]
pub(crate) enum Lack {
    Slot,
    Cell,
}

/// Messages that are published together, when this is dropped.
pub(crate) struct Batch<'a> {
    port: &'a Port,
    sender: Option<MutexGuard<'a, Sender>>,
    /// How many slots to leave free.
    spared: u32,
    unpublished: bool,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn stamp(&mut self, host: &HlcClock) -> Stamp {
        self.sender.as_mut().map_or(Stamp::ZERO, |sender| sender.stamper.next(host))
    }

    /// Adds a message, and returns the ticket for its reply if it `asks`.
    #[inline(always)]
    pub fn push(&mut self, letter: Letter<'_>, stamp: Stamp, asks: bool) -> Result<Ticket, Lack> {
        let [first, second] = letter.parts;
        assert!(first.len() + second.len() <= self.port.message_size);
        let worker = self.port.worker();
        let Some(sender) = self.sender.as_deref_mut() else {
            unreachable!("only `drop` unlocks");
        };
        if sender.mailbox.reserve(self.spared + 1, worker.word(Word::TAIL)) <= self.spared {
            return Err(Lack::Slot);
        }
        let mut ticket = Ticket::NONE;
        if asks {
            if sender.free.is_empty() && sender.fresh.is_empty() {
                self.port.reclaim(sender);
            }
            ticket = (sender.free.pop_front())
                .or_else(|| sender.fresh.next().map(Ticket::first))
                .ok_or(Lack::Cell)?;
        }
        let (frame, payload) = worker.slot(sender.mailbox.claim());
        // The worker read these lines a lap ago, and taking one back stalls the next atomic.
        prefetch(payload.wrapping_add(512), true);
        // SAFETY: the claimed slot is the producer's until it is published, and the lock makes this
        // the only producer. The assertion keeps the payload within it.
        unsafe {
            frame.write(Frame {
                actor: letter.actor,
                generation: letter.generation,
                tag: letter.tag.into(),
                ticket,
                stamp,
            });
            payload.copy_from_nonoverlapping(first.as_ptr(), first.len());
            (payload.add(first.len())).copy_from_nonoverlapping(second.as_ptr(), second.len());
        }
        self.unpublished = true;
        Ok(ticket)
    }
}

impl Drop for Batch<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(sender) = self.sender.take()
            && self.unpublished
        {
            sender.mailbox.publish(self.port.worker().word(Word::HEAD));
            drop(sender);
            self.port.bell.ring();
        }
    }
}

//! Reply cells: who has them, and what is in them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use warpring_core::raw::{Outcome, ReplyTicket, Stamp, Verdict, Word, is_valid, read_payload};
use warpring_core::{Data, Fault};

use super::queue::WaitQueue;
use super::{Port, Ports};
use crate::model::{AskError, Error};

/// A ticket that `SendBatch::ask` gave out. It is used up by giving it back, and not `Clone`, so holding
/// it proves that the cell is the holder's.
pub(crate) struct Claim {
    kernel: u32,
    pub(super) worker: u32,
    pub(super) ticket: ReplyTicket,
}

impl Claim {
    #[inline(always)]
    pub(super) fn new(kernel: u32, worker: u32, ticket: ReplyTicket) -> Self {
        Self { kernel, worker, ticket }
    }

    /// The claim's worker and cell, which no other claim on the kernel has while this one is held.
    pub fn name(&self) -> (u32, u32) {
        (self.worker, self.ticket.cell())
    }
}

/// A channel's cells that no `ask` has.
pub(super) struct CellPool {
    /// The cells that were never used. They are taken last, so that few cells are ever touched.
    fresh: Range<u32>,
    free: VecDeque<ReplyTicket>,
    /// Tickets that nobody waits for, with their workers. Each cell is its worker's until the late
    /// reply is there.
    abandoned: VecDeque<(u32, ReplyTicket)>,
    /// How many of the channel's messages had ended when `reclaim` last checked every abandoned ticket.
    ended: u64,
    pub queue: WaitQueue,
}

impl CellPool {
    pub fn new(count: u32) -> Self {
        Self {
            fresh: 0..count,
            free: VecDeque::new(),
            abandoned: VecDeque::new(),
            ended: 0,
            queue: WaitQueue::default(),
        }
    }

    /// How many cells are free. If that is no more than `kept`, it first tries to reclaim abandoned cells.
    #[inline]
    pub fn available(&mut self, ports: &Ports, kept: u64) -> u64 {
        let count = |pool: &Self| (pool.free.len() + pool.fresh.len()) as u64;
        if count(self) <= kept && !self.abandoned.is_empty() {
            self.reclaim(ports);
        }
        count(self)
    }

    /// Frees the abandoned cells whose replies have come. Replies mostly come in order, so it checks the oldest
    /// first. It checks them all only if that frees none, and a message of the channel has ended since the last
    /// full check. Otherwise every `ask` that times out for want of a cell would check them all.
    #[cold]
    fn reclaim(&mut self, ports: &Ports) {
        let is_answered = |&(worker, ticket): &(u32, ReplyTicket)| {
            // SAFETY: the list holds each ticket until it is freed here.
            unsafe { ports.answer(worker, ticket) }.is_some()
        };
        let before = self.free.len();
        while let Some((_, ticket)) = self.abandoned.pop_front_if(|oldest| is_answered(oldest)) {
            self.free.push_back(ticket.next());
        }
        let Some(&(worker, _)) = self.abandoned.front().filter(|_| self.free.len() == before)
        else {
            return;
        };
        let channel = match ports.channels() {
            1 => &ports.ports[..],
            _ => std::slice::from_ref(ports.port(worker)),
        };
        // Both counts grow after the reply is written, and before the waiting senders are woken.
        let ended = |port: &Port| port.read(Word::TAIL) + port.late_answers.load(Acquire);
        let ended = channel.iter().map(ended).sum();
        if std::mem::replace(&mut self.ended, ended) != ended {
            self.abandoned.retain(|entry| {
                !is_answered(entry) || (self.free.push_back(entry.1.next()), false).1
            });
        }
    }

    #[inline(always)]
    pub fn take(&mut self, ports: &Ports, has_turn: bool) -> Option<ReplyTicket> {
        let kept = self.queue.kept_from(has_turn);
        if self.available(ports, kept) <= kept {
            return None;
        }
        self.free.pop_front().or_else(|| self.fresh.next().map(ReplyTicket::first))
    }
}

/// Turns a message's verdict into its asker's result.
#[inline(always)]
pub(crate) fn result_of<M>(verdict: Verdict) -> Result<(), AskError<M>> {
    match verdict.outcome() {
        Outcome::HANDLED => Ok(()),
        Outcome::FAULTED => Err(AskError::Fault(Fault::new(verdict.code()))),
        Outcome::PANICKED => Err(AskError::Panicked),
        _ if verdict == Verdict::NO_ROOM => Err(AskError::NoRoom),
        _ if verdict == Verdict::POISONED => Err(AskError::Poisoned),
        _ => Err(AskError::Stopped),
    }
}

impl Ports {
    /// The verdict, timestamp and bytes of a reply, once it is there.
    ///
    /// # Safety
    ///
    /// `SendBatch::ask` gave the ticket for this worker, and its cell is not reused while the bytes are in use.
    #[inline(always)]
    pub(super) unsafe fn answer(
        &self,
        worker: u32,
        ticket: ReplyTicket,
    ) -> Option<(Verdict, Stamp, &[u8])> {
        let port = self.port(worker);
        if self.direct.as_ref().is_some_and(|way| self.awaits_reply_line(way, ticket)) {
            return None;
        }
        // SAFETY: the ticket is an `ask`'s for this worker, and its cell is not reused meanwhile. This only reads.
        unsafe { port.shared().cells().cell(ticket) }.answer()
    }

    /// The bytes of the claim's cell, once its message has ended.
    #[inline(always)]
    pub fn reply_bytes<'a, M>(&'a self, claim: &'a Claim) -> Option<Result<&'a [u8], AskError<M>>> {
        assert_eq!(claim.kernel, self.id);
        // Read the failure before the cell, so that a reply which came before the failure still counts.
        let has_failed = self.unanswerable.get().is_some();
        // SAFETY: the claim is this kernel's, and cannot be given back while it is borrowed.
        let Some((verdict, stamp, bytes)) = (unsafe { self.answer(claim.worker, claim.ticket) })
        else {
            let is_over = has_failed || !self.is_in_own_process();
            return is_over.then(|| self.why_unanswered().map(Err))?;
        };
        self.clock.observe(stamp);
        Some(result_of(verdict).map(|()| bytes))
    }

    /// Why no more replies will come, if none will.
    #[cold]
    pub fn why_unanswered<M>(&self) -> Option<AskError<M>> {
        match self.unanswerable.get() {
            _ if !self.is_in_own_process() => Some(AskError::Stopped),
            Some(Error::DeviceLost(_)) => Some(AskError::DeviceLost),
            failure => failure.map(|_| AskError::Stopped),
        }
    }

    /// The claim's reply, once its message has ended.
    #[inline(always)]
    pub fn reply<R: Data, M>(&self, claim: &Claim) -> Option<Result<R, AskError<M>>> {
        Some(self.reply_bytes(claim)?.and_then(|bytes| {
            assert!(size_of::<R>() <= bytes.len());
            // A handler can forward the `ask` to one that replies with another type.
            if !is_valid::<R>(bytes) {
                return Err(AskError::InvalidReply);
            }
            // SAFETY: a cell is aligned to 8, and its length, a multiple of 8, covers a valid `R`.
            Ok(unsafe { read_payload(bytes.as_ptr()) })
        }))
    }

    /// Frees cells of one channel. A cell whose reply has not come is freed when it does.
    #[inline]
    pub fn give_back(&self, claims: impl IntoIterator<Item = Claim>) {
        let mut claims = claims.into_iter().peekable();
        let Some(first) =
            claims.peek().map(|claim| claim.worker).filter(|_| self.is_in_own_process())
        else {
            return;
        };
        let mut sender = self.lock(first);
        for Claim { kernel, worker, ticket } in claims {
            assert_eq!((kernel, self.channel_of(worker)), (self.id, self.channel_of(first)));
            // SAFETY: the claim is this kernel's, and is used up here.
            match unsafe { self.answer(worker, ticket) } {
                Some(_) => sender.cells.free.push_back(ticket.next()),
                None => sender.cells.abandoned.push_back((worker, ticket)),
            }
        }
        let is_awaited = sender.cells.queue.has_waiters();
        drop(sender);
        if is_awaited {
            self.wake_senders(first);
        }
    }
}

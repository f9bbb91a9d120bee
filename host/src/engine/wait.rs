//! How futures wait on a kernel: spin briefly, then park until an executor wakes them.
//!
//! No wake-up is lost, because each side writes, fences, and then reads what the other writes. A
//! future counts itself in `waiting` and registers, then looks again. An executor publishes its
//! step, then reads `waiting`.

use std::future::poll_fn;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::task::Poll;
use std::time::Duration;

use warpring_core::Data;

use super::port::Lack;
use super::{Claim, Deadline, KernelCore, Letter, Port};
use crate::backend::Spin;
use crate::{AskError, SendError, Tier};

/// Longer than a round trip to either back end, and short enough to spend inside a `poll`.
const SPIN: Duration = Duration::from_micros(20);

/// One count in `waiting`.
struct Waiting<'a>(&'a KernelCore);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

/// Gives a claim back when its `ask` ends or is dropped.
struct Asking<'a> {
    core: &'a KernelCore,
    worker: u32,
    claim: Option<Claim>,
}

impl Drop for Asking<'_> {
    #[inline]
    fn drop(&mut self) {
        self.core.give_back(self.worker, self.claim.take());
    }
}

/// An entry in a port's `parked`.
struct Parked<'a>(&'a Port, usize);

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        let entry = self.0.parked.lock().remove(self.1);
        drop(entry);
    }
}

impl KernelCore {
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.waiting.load(Relaxed) != 0
    }

    /// Does the host's part after a step of `worker`.
    #[inline]
    pub fn stepped(&self, worker: u32) {
        fence(SeqCst);
        if self.charter.settings.tier == Tier::Checked {
            self.verify(worker);
        }
        if self.port(worker).has_post() {
            self.post.serve(self, worker);
            fence(SeqCst);
        }
        self.wake(worker);
    }

    /// Wakes whoever can go on. A fence comes between the change and this.
    #[inline]
    pub fn wake(&self, worker: u32) {
        if self.is_awaited() {
            self.port(worker).wake_askers(self.unanswerable.get().is_some());
            self.port(worker).wake_senders();
            self.progress.notify(usize::MAX);
        }
    }

    /// Wakes whoever can go on, after a change that the host made.
    pub fn changed(&self) {
        fence(SeqCst);
        (0..self.workers()).for_each(|worker| self.wake(worker));
    }

    fn wait(&self) -> Waiting<'_> {
        self.waiting.fetch_add(1, Relaxed);
        Waiting(self)
    }

    /// If others are parked already, the kernel is slow or busy, and spinning would not pay.
    #[inline]
    fn spin<T>(&self, mut check: impl FnMut() -> Option<T>) -> Option<T> {
        let mut spin = Spin::new(SPIN);
        loop {
            let result = check();
            if result.is_some() || self.is_awaited() || !spin.again() {
                return result;
            }
        }
    }

    /// Repeats `check` after each step or change, until it gives a value or the deadline passes.
    pub async fn until<T>(
        &self,
        deadline: &mut Deadline,
        mut check: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        if let Some(value) = self.spin(&mut check) {
            return Some(value);
        }
        let _waiting = self.wait();
        loop {
            let progress = self.progress.listen();
            fence(SeqCst);
            if let Some(value) = check() {
                return Some(value);
            }
            if deadline.limit(progress).await.is_none() {
                return check();
            }
        }
    }

    /// Sends one letter, unless something is lacking.
    #[inline(always)]
    pub fn try_send(
        &self,
        worker: u32,
        letter: Letter<'_>,
        asks: bool,
    ) -> Result<Result<Option<Claim>, Lack>, SendError<()>> {
        let mut claim = None;
        let lack = self.push(worker, [letter], asks, |accepted| claim = accepted)?;
        Ok(lack.map_or(Ok(claim), Err))
    }

    /// Sends one letter, and waits for room until the deadline.
    #[inline]
    pub async fn send(
        &self,
        worker: u32,
        letter: Letter<'_>,
        asks: bool,
        deadline: &mut Deadline,
    ) -> Result<Option<Claim>, SendError<()>> {
        let mut lack = Lack::Slot;
        let sent = self.spin(|| match self.try_send(worker, letter, asks) {
            Ok(attempt) => attempt.map_err(|now| lack = now).ok().map(Ok),
            Err(refusal) => Some(Err(refusal)),
        });
        if let Some(sent) = sent {
            return sent;
        }
        let (_waiting, port) = (self.wait(), self.port(worker));
        loop {
            let turn = match lack {
                Lack::Slot => port.room.listen(),
                Lack::Cell => port.cells.listen(),
            };
            // The second look. It also passes on a turn that this sender got and could not use.
            fence(SeqCst);
            port.wake_senders();
            let expired = deadline.limit(turn).await.is_none();
            match self.try_send(worker, letter, asks)? {
                Ok(claim) => return Ok(claim),
                Err(_) if expired => return Err(SendError::Full(())),
                Err(now) => lack = now,
            }
        }
    }

    /// Waits for the reply to a claim, and gives the claim back.
    #[inline]
    pub async fn collect<R: Data, M>(
        &self,
        claim: Claim,
        deadline: &mut Deadline,
    ) -> Result<R, AskError<M>> {
        let mut asking = Asking { core: self, worker: claim.worker, claim: None };
        let claim = &*asking.claim.insert(claim);
        if let Some(reply) = self.spin(|| self.reply(claim)) {
            return reply;
        }
        self.park(&[claim], deadline, || self.reply(claim)).await.unwrap_or(Err(AskError::TimedOut))
    }

    /// Waits until one of the claims is answered, or else the deadline passes. Unlike
    /// [`until`](Self::until), it sleeps through the steps in between, of which long work has many.
    pub async fn until_answered(&self, claims: &[&Claim], deadline: &mut Deadline) -> bool {
        let check = || claims.iter().find_map(|claim| self.outcome::<()>(claim)).map(drop);
        self.spin(check).is_some() || self.park(claims, deadline, check).await.is_some()
    }

    /// Repeats `check` when one of the claims may have been answered, until it gives a value or the
    /// deadline passes.
    async fn park<T>(
        &self,
        claims: &[&Claim],
        deadline: &mut Deadline,
        check: impl Fn() -> Option<T>,
    ) -> Option<T> {
        let _waiting = self.wait();
        let enter = |claim: &&Claim| {
            let port = self.port(claim.worker);
            Parked(port, port.parked.lock().insert((claim.ticket, None)))
        };
        let entries: Vec<_> = claims.iter().map(enter).collect();
        let value = poll_fn(|context| {
            for Parked(port, key) in &entries {
                let old = port.parked.lock()[*key].1.replace(context.waker().clone());
                drop(old);
            }
            fence(SeqCst);
            check().map_or(Poll::Pending, Poll::Ready)
        });
        deadline.limit(value).await.or_else(&check)
    }
}

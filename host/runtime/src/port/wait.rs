//! How futures wait on a kernel: they spin briefly, and then park until an executor wakes them.
//!
//! On the GPU an asker spins for up to 80 µs, unless 16 futures are parked on its kernel. The service thread looks at the cells
//! and reply lines of parked askers between its naps, so a reply never waits for the status gateway.

use std::future::poll_fn;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use warpring_core::Data;
use warpring_core::raw::ReplyTicket;

use super::channel::Sender;
use super::queue::WaitQueue;
use super::{Claim, Port, Ports, Priority, RawMessage, Shortage};
use crate::model::{AskError, Gate, SendError};
use crate::util::{Deadline, Spin, background, sleep};

/// How long a future spins before it parks. This is far longer than a round trip to a CPU worker, and
/// short enough to spend inside a `poll`.
const SPIN: Duration = Duration::from_micros(20);
/// How long an asker spins for a GPU's reply before it sleeps: about ten times as long as launching a CUDA kernel and
/// waiting for it. Sleeping could double the wait, since the service thread, which wakes the asker, itself sleeps between
/// polls.
const GPU_SPIN: Duration = Duration::from_micros(80);
/// With this many futures parked on a GPU's kernel, an asker parks at once. Else one thread that starts
/// very many asks would spin for each in turn.
const GPU_CROWD: usize = 16;
/// An asker spins this much longer if the worker's thread is waking up. If the asker slept too, the wait would double.
const WAKE_UP: Duration = Duration::from_micros(60);

/// How long room is kept for a sender that has been woken.
const TURN: Duration = Duration::from_millis(10);

/// Gives a claim back when its `ask` ends or is dropped.
struct Asking<'a>(&'a Ports, Option<Claim>);

impl Drop for Asking<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.give_back(self.1.take());
    }
}

/// An entry in a port's `askers`.
struct Asker<'a>(&'a Port, usize);

impl<'a> Asker<'a> {
    fn enter(port: &'a Port, ticket: ReplyTicket) -> Self {
        let mut askers = port.askers.lock();
        port.has_askers.store(true, Relaxed);
        Self(port, askers.insert((ticket, None)))
    }
}

impl Drop for Asker<'_> {
    fn drop(&mut self) {
        let mut askers = self.0.askers.lock();
        let entry = askers.remove(self.1);
        self.0.has_askers.store(!askers.is_empty(), Relaxed);
        // Dropping a waker may run any code, so the lock goes first.
        drop((askers, entry));
    }
}

/// A sender's place among those that wait for room in one channel. Dropping it passes its turn on.
pub(crate) struct Turn<'a> {
    ports: &'a Ports,
    /// Any worker of the channel, or the one whose mailbox it last waited for.
    worker: u32,
    /// Its number in the order of waiting, and what it waits for.
    place: Option<(u64, Shortage)>,
    /// Whether the kernel's gate was still closed to this sender after a review.
    is_refused: bool,
}

impl Sender {
    fn queue(&mut self, shortage: Shortage) -> &mut WaitQueue {
        match shortage {
            // Nobody queues for memory.
            Shortage::Cell | Shortage::Memory(_) => &mut self.cells.queue,
            Shortage::Slot(worker) => {
                let place = self.place(worker);
                // The caller may change how much room is kept for waiters, so the next send must recompute its limit.
                self.credits[place].limit = 0;
                &mut self.accounts[place].queue
            }
        }
    }
}

impl<'a> Turn<'a> {
    #[inline(always)]
    pub fn new(ports: &'a Ports, worker: u32) -> Self {
        Self { ports, worker, place: None, is_refused: false }
    }

    /// Locks the channel. If this sender's turn has come, the batch may use what was kept for it.
    #[inline(always)]
    pub fn open(&mut self) -> Result<super::channel::SendBatch<'a>, SendError<()>> {
        if self.is_refused {
            return Err(SendError::NoRoom(()));
        }
        let Some((number, shortage)) = self.place else {
            return self.ports.open(self.worker, Priority::Sender);
        };
        let mut batch = self.ports.open(self.worker, Priority::Turn)?;
        batch.take_turn(|sender| {
            let queue = sender.queue(shortage);
            !queue.is_waiting(number) && queue.leave(number).is_none()
        });
        Ok(batch)
    }

    /// Gives up this sender's place, so that it next waits at the back. This is for one that has sent some
    /// messages and has more.
    #[inline]
    pub fn restart(&mut self) {
        if self.place.is_some() {
            *self = Self::new(self.ports, self.worker);
        }
    }

    /// Waits until at least some of the `wanted` slots or cells are kept for this sender. If the shortage
    /// is of memory, it waits only for a review.
    pub async fn wait(&mut self, shortage: Shortage, wanted: u32) {
        if let Shortage::Memory(reasons) = shortage {
            self.restart();
            let gate = &self.ports.gate;
            self.ports.process.unless_forked(gate.alarm.review()).await;
            self.is_refused = gate.has(reasons) && self.ports.refusal().is_ok();
            return;
        }
        let (ports, waiting) = (self.ports, self.ports.waiters.enter());
        let mut has_entered = false;
        poll_fn(|context| {
            // A child of `fork` may poll its parent's future. The next attempt to send then fails.
            if !ports.is_in_own_process() {
                return Poll::Ready(());
            }
            let mut sender = ports.lock(self.worker);
            let (number, old) = self.place.unwrap_or((sender.next_waiter, shortage));
            if std::mem::replace(&mut has_entered, true)
                && !sender.queue(shortage).is_waiting(number)
            {
                return Poll::Ready(());
            }
            sender.next_waiter = sender.next_waiter.max(number + 1);
            let wakers = [
                sender.queue(old).leave(number),
                sender.queue(shortage).enter(number, wanted, context.waker().clone()),
            ];
            if let Shortage::Slot(worker) = shortage {
                sender.awaited.insert(worker);
                self.worker = worker;
            }
            self.place = Some((number, shortage));
            drop((sender, wakers));
            waiting.look_again(|| ports.wake_senders(self.worker));
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((number, shortage)) = self.place.filter(|_| self.ports.is_in_own_process()) {
            let waker = self.ports.lock(self.worker).queue(shortage).leave(number);
            drop(waker);
            self.ports.wake_senders(self.worker);
        }
    }
}

impl Ports {
    /// Whether any future is parked on this kernel. It is only a hint.
    #[inline(always)]
    pub fn is_awaited(&self) -> bool {
        self.waiters.any()
    }

    /// Wakes whoever can go on after a step of `worker`, or after a reply in one of its cells.
    #[inline]
    pub fn wake(&self, worker: u32) {
        if self.waiters.must_be_woken() {
            self.wake_askers(worker);
            self.wake_senders(worker);
            self.progress.notify(usize::MAX);
        }
    }

    /// Wakes whoever can go on, after a change that the host made.
    pub fn changed(&self) {
        if self.waiters.must_be_woken() {
            (0..self.workers()).for_each(|worker| self.wake(worker));
        }
    }

    /// Wakes the parked askers whose replies are there, in a cell or on a reply line. On the GPU a
    /// reply comes long before the status of its step. An asker that this misses is woken by that status.
    #[cfg(feature = "cuda")]
    pub fn wake_answered(&self) {
        // Skipped if many futures are parked, since checking all their cells each time would delay other
        // kernels' wake-ups.
        if self.is_awaited() && self.waiters.count() <= GPU_CROWD {
            (0..self.workers())
                .filter(|&worker| self.port(worker).has_askers.load(Relaxed))
                .for_each(|worker| self.wake_askers(worker));
        }
    }

    fn wake_askers(&self, worker: u32) {
        let wakes_all = self.unanswerable.get().is_some();
        let ready = |(_, (ticket, waker)): (_, &mut (_, Option<Waker>))| {
            // SAFETY: an asker takes its entry out before it gives its ticket back.
            waker.take_if(|_| wakes_all || unsafe { self.answer(worker, *ticket) }.is_some())
        };
        // A waker may run any code, so none is called under a lock.
        let wakers: Vec<_> = self.port(worker).askers.lock().iter_mut().filter_map(ready).collect();
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Wakes as many of the senders that wait for a worker's mailbox or reply cells as there is room for, and keeps
    /// that room for them.
    pub(super) fn wake_senders(&self, worker: u32) {
        let (mut guard, mut wakers) = (self.lock(worker), Vec::new());
        let (sender, shortage) = (&mut *guard, Shortage::Slot(worker));
        let is_closed = sender.closed.is_some() || self.gate.has(Gate::MAILBOX_STUCK);
        if sender.awaited.contains(&worker) {
            let mut room = if is_closed { u64::MAX } else { self.room(sender, worker)[0] };
            if let Some((writer, stream)) =
                sender.stream.as_mut().zip(self.stream()).filter(|_| !is_closed)
            {
                self.awaits_stream.store(true, SeqCst);
                room = room.min(writer.room(stream));
            }
            let queue = sender.queue(shortage);
            queue.grant(room, &mut wakers);
            if !queue.has_waiters() && !queue.has_turns() {
                sender.awaited.remove(&worker);
            }
        }
        if sender.cells.queue.has_waiters() {
            let kept = sender.cells.queue.kept_from(true);
            let cells = if is_closed { u64::MAX } else { sender.cells.available(self, kept) };
            sender.cells.queue.grant(cells, &mut wakers);
        }
        drop(guard);
        if !wakers.is_empty() {
            self.watch_turns();
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Sees to it that the turns which have been given lapse if they are not taken.
    fn watch_turns(&self) {
        if self.watches_turns.swap(true, SeqCst) {
            return;
        }
        let ports = self.weak.clone();
        background::spawn(async move {
            sleep(TURN).await;
            let Some(ports) = ports.upgrade() else {
                return;
            };
            ports.watches_turns.store(false, SeqCst);
            let before = Instant::now().checked_sub(TURN).unwrap_or_else(Instant::now);
            for channel in 0..ports.channels() as u32 {
                let mut sender = ports.lock(channel);
                let shortages: Vec<_> = sender
                    .awaited
                    .iter()
                    .map(|&worker| Shortage::Slot(worker))
                    .chain([Shortage::Cell])
                    .collect();
                let has_turns = shortages.iter().fold(false, |has_turns, &shortage| {
                    sender.queue(shortage).lapse(before);
                    has_turns | sender.queue(shortage).has_turns()
                });
                drop(sender);
                for shortage in shortages {
                    ports.wake_senders(if let Shortage::Slot(worker) = shortage {
                        worker
                    } else {
                        channel
                    });
                }
                if has_turns {
                    ports.watch_turns();
                }
            }
        });
    }

    /// Whether a sender has waited for room in the stream since the last call. This clears the flag.
    #[cfg(feature = "cuda")]
    pub fn take_stream_wait(&self) -> bool {
        self.awaits_stream.load(SeqCst) && self.awaits_stream.swap(false, SeqCst)
    }

    /// Repeats `check` for a moment. It checks only once if other futures are parked already, since the
    /// kernel is then slow or busy.
    #[inline(always)]
    pub fn spin<T>(&self, check: impl FnMut() -> Option<T>) -> Option<T> {
        self.spin_within(SPIN, 1, check)
    }

    /// Repeats `check` for as long as a reply is worth spinning for on this back end.
    #[inline(always)]
    pub fn spin_for_reply<T>(&self, check: impl FnMut() -> Option<T>) -> Option<T> {
        let (time, crowd) = if self.stream.is_some() { (GPU_SPIN, GPU_CROWD) } else { (SPIN, 1) };
        self.spin_within(time, crowd, check)
    }

    /// Repeats `check` until it gives a value, `time` is over, or at least `crowd` futures are parked.
    #[inline(always)]
    fn spin_within<T>(
        &self,
        time: Duration,
        crowd: usize,
        mut check: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let mut spin = Spin::new(time);
        loop {
            let result = check();
            if result.is_some() || self.waiters.count() >= crowd || !spin.again() {
                return result;
            }
        }
    }

    /// Repeats `check` for a moment more, if a worker's thread was asleep and has yet to make a pass.
    #[cold]
    fn spin_through_wake_up<T>(&self, worker: u32, check: impl Fn() -> Option<T>) -> Option<T> {
        let (executor, mut spin) = (&self.doorbell(worker).executor, Spin::new(WAKE_UP));
        loop {
            let (is_resting, result) = (executor.is_resting.load(Relaxed), check());
            if result.is_some() || !is_resting || self.is_awaited() || !spin.again() {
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
        let waiting = self.waiters.enter();
        loop {
            let progress = self.progress.listen();
            if let Some(value) = waiting.look_again(&mut check) {
                return Some(value);
            }
            if deadline.limit(progress).await.is_none() {
                return check();
            }
        }
    }

    /// Has `push` add a message to a batch, and waits for room until the deadline.
    #[inline(always)]
    async fn send<T>(
        &self,
        worker: u32,
        deadline: &mut Deadline,
        push: impl Fn(&mut super::channel::SendBatch<'_>) -> Result<T, Shortage>,
    ) -> Result<T, SendError<()>> {
        let (mut turn, mut shortage) = (Turn::new(self, worker), Shortage::Cell);
        let attempt = |turn: &mut Turn<'_>, shortage: &mut Shortage| match turn.open() {
            Ok(mut batch) => push(&mut batch).map_err(|now| *shortage = now).ok().map(Ok),
            Err(refusal) => Some(Err(refusal)),
        };
        let mut sent = self.spin(|| attempt(&mut turn, &mut shortage));
        loop {
            if let Some(sent) = sent {
                return sent;
            }
            let has_expired = deadline.limit(turn.wait(shortage, 1)).await.is_none();
            sent = attempt(&mut turn, &mut shortage)
                .or(has_expired.then_some(Err(shortage.refusal())));
        }
    }

    #[inline(always)]
    pub fn try_tell(&self, letter: RawMessage<'_>) -> Result<(), SendError<()>> {
        if self.tell_on_credit(letter) {
            return Ok(());
        }
        let mut batch = self.open(letter.worker, Priority::Sender)?;
        let stamp = batch.stamp();
        batch.tell(letter, stamp).map_err(Shortage::refusal)
    }

    #[inline(always)]
    pub fn try_ask(&self, letter: RawMessage<'_>) -> Result<Claim, SendError<()>> {
        let mut batch = self.open(letter.worker, Priority::Sender)?;
        let stamp = batch.stamp();
        batch.ask(letter, stamp, true).map_err(Shortage::refusal)
    }

    /// Sends a `tell`, and waits for room.
    pub async fn tell(&self, letter: RawMessage<'_>) -> Result<(), SendError<()>> {
        let mut never = Deadline::NEVER;
        self.send(letter.worker, &mut never, |batch| {
            let stamp = batch.stamp();
            batch.tell(letter, stamp)
        })
        .await
    }

    /// Sends an `ask`, and waits for room until the deadline.
    pub async fn ask(
        &self,
        letter: RawMessage<'_>,
        deadline: &mut Deadline,
    ) -> Result<Claim, SendError<()>> {
        self.send(letter.worker, deadline, |batch| {
            let stamp = batch.stamp();
            batch.ask(letter, stamp, true)
        })
        .await
    }

    /// Waits for the reply to a claim, and gives the claim back.
    #[inline]
    pub async fn collect<R: Data, M>(
        &self,
        claim: Claim,
        deadline: &mut Deadline,
    ) -> Result<R, AskError<M>> {
        self.collect_with(claim, deadline, |claim| self.reply(claim)).await
    }

    /// Waits until `read` gives the reply to a claim, and gives the claim back.
    #[inline(always)]
    pub async fn collect_with<R, M>(
        &self,
        claim: Claim,
        deadline: &mut Deadline,
        read: impl Fn(&Claim) -> Option<Result<R, AskError<M>>>,
    ) -> Result<R, AskError<M>> {
        let mut asking = Asking(self, None);
        let claim = &*asking.1.insert(claim);
        if let Some(reply) = self.spin_for_reply(|| read(claim)) {
            return reply;
        }
        if let Some(reply) = self.spin_through_wake_up(claim.worker, || read(claim)) {
            return reply;
        }
        let claims = [claim];
        let reply = self.park_on(&claims, || read(claim));
        deadline.limit(reply).await.or_else(|| read(claim)).unwrap_or(Err(AskError::TimedOut))
    }

    /// Waits until one of the claims is answered. Unlike [`until`](Self::until), it sleeps through the
    /// steps in between, of which long work has many.
    pub async fn until_answered(&self, claims: &[&Claim]) {
        self.park_on(claims, || {
            claims.iter().find_map(|claim| self.reply_bytes::<()>(claim)).map(drop)
        })
        .await;
    }

    /// Repeats `check` when one of the claims may have been answered, until it gives a value.
    async fn park_on<T>(&self, claims: &[&Claim], check: impl Fn() -> Option<T>) -> T {
        let waiting = self.waiters.enter();
        let enter = |claim: &&Claim| Asker::enter(self.port(claim.worker), claim.ticket);
        let entries: Vec<_> = claims.iter().map(enter).collect();
        poll_fn(|context| {
            for Asker(port, key) in &entries {
                let old = port.askers.lock()[*key].1.replace(context.waker().clone());
                drop(old);
            }
            waiting.look_again(&check).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

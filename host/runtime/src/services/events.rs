//! A kernel's unread events.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use event_listener::{Event, EventListener};
use warpring_core::Data;
use warpring_core::raw::from_filled;

use super::pacer::Pacer;
use crate::model::feed::Source;
use crate::model::{Account, Budget, Feed};
use crate::port::Ports;
use crate::util::fork::Process;
use crate::util::lock::Mutex;

/// Stands for the worker of an event from a checkpoint.
const NO_WORKER: u32 = u32::MAX;

/// The event queue's size counts against the memory budget, rounded down to a multiple of this many bytes.
const STEP: usize = 4 << 10;

/// A queue that is mostly empty is shrunk, but never below twice this many bytes.
const KEPT: usize = 64 << 10;

pub(crate) struct Events {
    /// The size of one event.
    size: usize,
    pacer: Arc<Pacer>,
    budget: Arc<Budget>,
    state: Mutex<State>,
    changed: Event,
    process: Process,
}

#[derive(Default)]
struct State {
    /// For each event, its worker's number and its bytes.
    queue: VecDeque<u8>,
    /// What the budget has been charged.
    charged: usize,
    /// How many feeds have begun to read.
    readers: usize,
    is_closed: bool,
}

impl Events {
    pub(super) fn new(ports: &Ports, pacer: Arc<Pacer>, budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            size: ports.spec.actor.event.size,
            pacer,
            budget,
            state: Mutex::default(),
            changed: Event::new(),
            process: Process::current(),
        })
    }

    /// Charges the budget for a queue that has grown or shrunk.
    fn settle(&self, state: &mut State) {
        let due = state.queue.len() / STEP * STEP;
        if state.charged != due {
            self.budget.charge(Account::Services, due);
            self.budget.refund(Account::Services, std::mem::replace(&mut state.charged, due));
        }
    }

    /// Queues an event. `worker` is `None` for an event from a checkpoint.
    pub fn push(&self, worker: Option<u32>, bytes: &[u8]) {
        worker.inspect(|_| self.pacer.add());
        let mut state = self.state.lock();
        let (queue, end) = (&mut state.queue, 4 + self.size);
        // The queue grows by a quarter, since doubling would overshoot the budget by far. It grows ahead of
        // need, so that when the system refuses there is still room for the events that are on their way.
        if queue.capacity() - queue.len() < end.max(queue.len() / 16)
            && queue.try_reserve_exact(end.max(queue.len() / 4).max(1024)).is_err()
        {
            self.budget.exhaust(Account::Services);
        }
        let end = queue.len() + end;
        queue.extend(worker.unwrap_or(NO_WORKER).to_le_bytes());
        queue.extend(bytes);
        queue.resize(end, 0);
        self.settle(&mut state);
    }

    /// Wakes the readers, after some events have been pushed.
    pub fn announce(&self) {
        self.changed.notify(usize::MAX);
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.announce();
    }

    /// A copy of each unread event.
    pub(super) fn unread(&self) -> Vec<Vec<u8>> {
        self.state
            .lock()
            .queue
            .make_contiguous()
            .chunks_exact(4 + self.size)
            .map(|event| event[4..].to_vec())
            .collect()
    }

    /// A feed of the events. `E` must be the kernel's event type.
    pub fn feed<E: Data>(self: &Arc<Self>) -> Feed<E> {
        self.feed_with(|queue, _| {
            from_filled(|bytes| queue.read_exact(bytes).expect("events are whole"))
                .expect("a handler emitted it as this type, or a checkpoint validated it")
        })
    }

    /// A feed that decodes with `read`. That is given the queue and the size of an event, and takes one from the front.
    pub fn feed_with<E: 'static>(
        self: &Arc<Self>,
        read: fn(&mut VecDeque<u8>, usize) -> E,
    ) -> Feed<E> {
        let (events, has_begun) = (Arc::clone(self), AtomicBool::new(false));
        Feed::of(Reader { events, has_begun, read }, self.process)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.budget.refund(Account::Services, self.state.get_mut().charged);
    }
}

/// A reader holds the handlers back only once it has taken an event, or waited for one. Else a host
/// that sends first and reads afterwards would deadlock.
struct Reader<E> {
    events: Arc<Events>,
    has_begun: AtomicBool,
    read: fn(&mut VecDeque<u8>, usize) -> E,
}

impl<E> Reader<E> {
    fn begin(&self, state: &mut State) {
        if !self.has_begun.load(Relaxed) {
            self.has_begun.store(true, Relaxed);
            state.readers += 1;
            self.events.pacer.set_paced(true);
        }
    }

    fn end(&self) {
        if self.has_begun.swap(false, Relaxed) {
            let mut state = self.events.state.lock();
            state.readers -= 1;
            self.events.pacer.set_paced(state.readers != 0);
        }
    }
}

impl<E> Source<E> for Reader<E> {
    fn take(&self) -> Poll<Option<E>> {
        let (mut state, mut worker) = (self.events.state.lock(), [0; 4]);
        if state.queue.read_exact(&mut worker).is_err() {
            return if state.is_closed { Poll::Ready(None) } else { Poll::Pending };
        }
        let event = (self.read)(&mut state.queue, self.events.size);
        self.begin(&mut state);
        if let length = state.queue.len()
            && state.queue.capacity() > 4 * length.max(KEPT)
        {
            state.queue.shrink_to(2 * length.max(KEPT));
        }
        self.events.settle(&mut state);
        drop(state);
        if let worker = u32::from_le_bytes(worker)
            && worker != NO_WORKER
        {
            self.events.pacer.release(worker);
        }
        Poll::Ready(Some(event))
    }

    fn listen(&self) -> EventListener {
        self.begin(&mut self.events.state.lock());
        self.events.changed.listen()
    }

    /// Stops pacing the handlers. The reader has caught up, and may send and wait for quiet before it reads again.
    fn leave(&self) {
        self.end();
    }
}

impl<E> Drop for Reader<E> {
    fn drop(&mut self) {
        if self.events.process.is_current() {
            self.end();
        }
    }
}

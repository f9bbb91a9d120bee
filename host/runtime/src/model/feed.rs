//! Streams from the runtime to the application.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use event_listener::{Event, EventListener};

use crate::util::fork::Process;
use crate::util::lock::Mutex;
use crate::util::poll_cooperate;

/// A feed was full, and dropped this many of its oldest items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reader fell behind and missed {0} items")]
pub struct Missed(pub u64);

/// A stream of events, publications, faults or dead letters. It works on any executor, and is a
/// [`futures_core::Stream`].
pub struct Feed<T> {
    source: Box<dyn Source<T>>,
    listener: Option<EventListener>,
    process: Process,
}

impl<T: 'static> Feed<T> {
    pub(crate) fn new<R: Send + 'static>(queue: Arc<Queue<R>>, convert: Convert<R, T>) -> Self {
        Self::of((queue, convert), Process::current())
    }

    /// A feed that reads from `source`, which `process` fills. In any other process, the feed has ended.
    pub(crate) fn of(source: impl Source<T> + 'static, process: Process) -> Self {
        Self { source: Box::new(source), listener: None, process }
    }
}

impl<T> Feed<T> {
    /// Waits for the next item. `None` means that there will be no more. If the future is dropped,
    /// no item is lost.
    pub async fn next(&mut self) -> Option<T> {
        poll_fn(|context| self.poll(context)).await
    }

    /// The next item, if it is there.
    pub fn try_next(&mut self) -> Option<T> {
        match self.process.is_current().then(|| self.source.take())? {
            Poll::Ready(item) => item,
            Poll::Pending => {
                self.source.leave();
                None
            }
        }
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
        if !self.process.is_current() {
            return Poll::Ready(None);
        }
        ready!(poll_cooperate(1, context));
        loop {
            if let ready @ Poll::Ready(_) = self.source.take() {
                self.listener = None;
                return ready;
            }
            match &mut self.listener {
                None => self.listener = Some(self.source.listen()),
                Some(listener) => {
                    ready!(Pin::new(listener).poll(context));
                    self.listener = None;
                }
            }
        }
    }
}

impl<T> futures_core::Stream for Feed<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        self.get_mut().poll(context)
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}

type Convert<R, T> = fn(Result<R, Missed>) -> T;

/// Where a feed's items come from.
pub trait Source<T>: Send + Sync {
    /// The next item, or `None` at the end.
    fn take(&self) -> Poll<Option<T>>;
    /// Called when the reader is about to wait for an item. The listener is notified when there may be one.
    fn listen(&self) -> EventListener;
    /// Called when the reader has found no item, and will not wait for one.
    fn leave(&self) {}
}

impl<R: Send, T> Source<T> for (Arc<Queue<R>>, Convert<R, T>) {
    fn take(&self) -> Poll<Option<T>> {
        let mut state = self.0.state.lock();
        let item = match std::mem::take(&mut state.missed) {
            0 => state.items.pop_front().map(Ok),
            missed => Some(Err(Missed(missed))),
        };
        if item.is_none() && !state.closed {
            return Poll::Pending;
        }
        drop(state);
        Poll::Ready(item.map(self.1))
    }

    fn listen(&self) -> EventListener {
        self.0.changed.listen()
    }
}

/// The items of a feed, before they have their public type.
pub(crate) struct Queue<R> {
    state: Mutex<State<R>>,
    capacity: usize,
    changed: Event,
}

struct State<R> {
    items: VecDeque<R>,
    missed: u64,
    closed: bool,
}

impl<R> Queue<R> {
    pub fn new(capacity: usize) -> Arc<Self> {
        let state = State { items: VecDeque::new(), missed: 0, closed: false };
        Arc::new(Self { state: Mutex::new(state), capacity, changed: Event::new() })
    }

    pub fn closed() -> Arc<Self> {
        let queue = Self::new(0);
        queue.close();
        queue
    }

    pub fn push(&self, item: R) {
        let mut state = self.state.lock();
        state.items.push_back(item);
        if state.items.len() > self.capacity {
            state.items.pop_front();
            state.missed += 1;
        }
        drop(state);
        self.changed.notify(usize::MAX);
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify(usize::MAX);
    }
}

/// The queues of several feeds, each of which gets every item.
pub(crate) struct Audience<R> {
    queues: Vec<Weak<Queue<R>>>,
    is_closed: bool,
}

impl<R> Default for Audience<R> {
    fn default() -> Self {
        Self { queues: Vec::new(), is_closed: false }
    }
}

impl<R> Audience<R> {
    /// A feed that joins after `close` ends at once.
    pub fn join(&mut self, capacity: usize) -> Arc<Queue<R>> {
        let queue = Queue::new(capacity);
        if self.is_closed {
            queue.close();
        }
        // Dropped feeds are swept out only when the list would grow, so that joining stays cheap.
        if self.queues.len() == self.queues.capacity() {
            self.queues.retain(|queue| queue.strong_count() != 0);
            self.queues.reserve(self.queues.len());
        }
        self.queues.push(Arc::downgrade(&queue));
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.strong_count() == 0)
    }

    pub fn tell(&self, mut item: impl FnMut() -> R) {
        self.queues.iter().filter_map(Weak::upgrade).for_each(|queue| queue.push(item()));
    }

    /// Tells each feed of items that were dropped before they got here.
    pub fn miss(&self, count: u64) {
        for queue in self.queues.iter().filter_map(Weak::upgrade) {
            queue.state.lock().missed += count;
            queue.changed.notify(usize::MAX);
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.queues.drain(..).filter_map(|queue| queue.upgrade()).for_each(|queue| queue.close());
    }
}

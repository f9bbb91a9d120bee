//! Streams from the runtime to the application.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use event_listener::{Event, EventListener};
use parking_lot::Mutex;
use warpring_core::Data;

/// A feed was full, and dropped this many of its oldest items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reader fell behind and missed {0} items")]
pub struct Missed(pub u64);

/// A stream of events, publications, faults or dead letters. It works on any executor, and is a
/// [`futures_core::Stream`].
pub struct Feed<T> {
    source: Box<dyn Source<T>>,
    listener: Option<EventListener>,
}

impl<T: 'static> Feed<T> {
    pub(crate) fn new<R: Send + 'static>(queue: Arc<Queue<R>>, convert: Convert<R, T>) -> Self {
        Self { source: Box::new((queue, convert)), listener: None }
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
        match self.source.take() {
            Poll::Ready(item) => item,
            Poll::Pending => None,
        }
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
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

trait Source<T>: Send + Sync {
    fn take(&self) -> Poll<Option<T>>;
    fn listen(&self) -> EventListener;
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

/// The value at the front of some bytes, which zeros make up if they are too few.
pub(crate) fn decode<T: Data>(bytes: &[u8]) -> T {
    let mut value = T::new_zeroed();
    let length = bytes.len().min(size_of::<T>());
    value.as_mut_bytes()[..length].copy_from_slice(&bytes[..length]);
    value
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

    /// Maps the unread items, and leaves them there.
    pub fn peek<T>(&self, map: impl FnMut(&R) -> T) -> Vec<T> {
        self.state.lock().items.iter().map(map).collect()
    }
}

/// The queues of the feeds that each get every item.
pub(crate) struct Audience<R>(Vec<Weak<Queue<R>>>);

impl<R> Default for Audience<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R> Audience<R> {
    pub fn join(&mut self, capacity: usize) -> Arc<Queue<R>> {
        let queue = Queue::new(capacity);
        self.0.retain(|queue| queue.strong_count() != 0);
        self.0.push(Arc::downgrade(&queue));
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|queue| queue.strong_count() == 0)
    }

    pub fn tell(&self, mut item: impl FnMut() -> R) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|queue| queue.push(item()));
    }

    /// Tells each feed of items that were dropped before they got here.
    pub fn miss(&self, count: u64) {
        for queue in self.0.iter().filter_map(Weak::upgrade) {
            queue.state.lock().missed += count;
            queue.changed.notify(usize::MAX);
        }
    }

    pub fn close(&mut self) {
        self.0.drain(..).filter_map(|queue| queue.upgrade()).for_each(|queue| queue.close());
    }
}

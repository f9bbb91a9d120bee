//! A queue of envelopes.

use std::cell::RefCell;

use super::MessageEnvelope;
use crate::SendError;
use crate::ring::{self, Consumer, Producer};

/// A bounded queue of envelopes that never blocks.
// Handing the envelope back by value costs no allocation.
#[allow(clippy::result_large_err)]
pub trait MessageQueue {
    /// How many envelopes the queue can hold.
    fn capacity(&self) -> usize;

    /// How many it holds.
    fn len(&self) -> usize;

    /// Whether it holds none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds an envelope.
    ///
    /// # Errors
    ///
    /// Hands it back if the queue is full.
    fn try_enqueue(&self, envelope: MessageEnvelope) -> Result<(), SendError<MessageEnvelope>>;

    /// Takes the oldest envelope.
    ///
    /// # Errors
    ///
    /// If there is none.
    fn try_dequeue(&self) -> Result<MessageEnvelope, QueueEmpty>;
}

/// There was no envelope to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the queue is empty")]
pub struct QueueEmpty;

/// Both ends of a [ring](crate::ring) of envelopes. It is not `Sync`, since two threads could then
/// act as one end: to cross threads, [`split`](Self::split) it.
#[derive(Debug)]
pub struct SpscQueue {
    producer: RefCell<Producer<MessageEnvelope>>,
    consumer: RefCell<Consumer<MessageEnvelope>>,
    capacity: usize,
}

impl SpscQueue {
    /// A queue that holds `capacity` envelopes, and at least one.
    ///
    /// # Panics
    ///
    /// If `capacity` is over `u32::MAX`.
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.max(1);
        let (producer, consumer) = ring::bounded(capacity.try_into().expect("capacity overflow"));
        Self { producer: producer.into(), consumer: consumer.into(), capacity }
    }

    /// The two ends, with the queued envelopes still between them.
    pub fn split(self) -> (Producer<MessageEnvelope>, Consumer<MessageEnvelope>) {
        (self.producer.into_inner(), self.consumer.into_inner())
    }
}

impl MessageQueue for SpscQueue {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn len(&self) -> usize {
        self.consumer.borrow_mut().len()
    }

    #[inline]
    fn try_enqueue(&self, envelope: MessageEnvelope) -> Result<(), SendError<MessageEnvelope>> {
        self.producer.borrow_mut().push(envelope).map_err(SendError::Full)
    }

    #[inline]
    fn try_dequeue(&self) -> Result<MessageEnvelope, QueueEmpty> {
        self.consumer.borrow_mut().pop().ok_or(QueueEmpty)
    }
}

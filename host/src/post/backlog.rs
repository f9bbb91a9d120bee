//! The messages of timers and topics that wait for room in a mailbox.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use super::Content;
use crate::engine::{KernelCore, Letter};

/// Actors of one worker, as their positions and generations.
pub(super) type Recipients = Arc<BTreeSet<(u32, u32)>>;

/// One message for several actors of a worker. They share its memory, however many they are.
pub(super) struct Parcel {
    content: Arc<Content>,
    tag: u16,
    recipients: Recipients,
    /// The first that has not had it.
    next: (u32, u32),
}

impl Parcel {
    pub fn new(content: Arc<Content>, tag: u16, recipients: Recipients) -> Self {
        Self { content, tag, recipients, next: (0, 0) }
    }

    fn letters(&self, limit: usize) -> impl Iterator<Item = Letter<'_>> {
        let bytes = &self.content.bytes[..self.content.bytes.len().min(limit)];
        (self.recipients.range(self.next..)).map(move |&(actor, generation)| Letter {
            actor,
            generation,
            tag: self.tag,
            parts: [bytes, &[]],
        })
    }
}

/// By kernel and worker. No queue is empty.
#[derive(Default)]
pub(crate) struct Backlog(BTreeMap<(u32, u32), VecDeque<Parcel>>);

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, core: &KernelCore, worker: u32, parcel: Parcel) {
        self.0.entry((core.id, worker)).or_default().push_back(parcel);
        core.port(worker).has_backlog.store(true, Relaxed);
        // Pairs with the fence in `stepped`: this sees the room that a step made, or that sees this.
        fence(SeqCst);
        self.deliver(core, worker);
    }

    /// Moves what fits into the worker's mailbox.
    pub(super) fn deliver(&mut self, core: &KernelCore, worker: u32) {
        let Some(parcels) = self.0.get_mut(&(core.id, worker)) else {
            return;
        };
        let port = core.port(worker);
        let (stamp, mut batch) = (core.post.now(), port.open_fully());
        while let Some(parcel) = parcels.front_mut() {
            let refused = (parcel.letters(port.message_size))
                .find(|letter| batch.push(*letter, stamp, false).is_err())
                .map(|letter| (letter.actor, letter.generation));
            match refused {
                Some(next) => return parcel.next = next,
                None => parcels.pop_front(),
            };
        }
        drop(batch);
        self.0.remove(&(core.id, worker));
        port.has_backlog.store(false, Release);
    }

    pub(super) fn forget_kernel(&mut self, kernel: u32) {
        self.0.retain(|(other, _), _| *other != kernel);
    }

    /// The messages that wait for a worker, in order.
    pub fn letters(&self, core: &KernelCore, worker: u32) -> impl Iterator<Item = Letter<'_>> {
        let limit = core.port(worker).message_size;
        self.0
            .get(&(core.id, worker))
            .into_iter()
            .flatten()
            .flat_map(move |parcel| parcel.letters(limit))
    }
}

//! The messages of timers and topics that wait for room in a mailbox.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::KernelServices;
use super::content::Content;
use super::members::{Member, Members};
use crate::port::{Priority, RawMessage};
use crate::util::lock::Mutex;

/// One message for some actors of a worker. All recipients share one copy of its bytes.
pub(super) struct PendingMessage {
    pub content: Arc<Content>,
    pub tag: u16,
    pub recipients: Recipients,
}

pub(super) enum Recipients {
    /// An actor's position and generation.
    One(u32, u32),
    /// The subscribers that a topic had at `version`. Those before `next` have been sent the message already.
    Topic { members: Arc<Mutex<Members>>, version: u64, next: Member },
}

impl Recipients {
    pub fn of(members: &Arc<Mutex<Members>>) -> Self {
        Self::Topic {
            members: Arc::clone(members),
            version: members.lock().begin_publication(),
            next: (0, 0, 0),
        }
    }
}

pub(super) type Backlog = VecDeque<PendingMessage>;

impl KernelServices {
    /// Adds a message to a worker's backlog, and tries to deliver it if no other waits. The caller holds
    /// `Services::standstill` for reading.
    pub(super) fn send(&self, worker: u32, pending: PendingMessage) {
        let mut backlog = self.backlogs[worker as usize].lock();
        backlog.push_back(pending);
        if backlog.len() == 1 {
            self.ports.set_backlog(worker, true);
            // Pairs with the fence in `stepped`: either `deliver` sees the step's room, or `stepped` sees the backlog.
            fence(SeqCst);
            self.deliver(worker, &mut backlog);
        }
    }

    /// Moves as many backlog messages as fit into the worker's mailbox.
    pub(super) fn deliver(&self, worker: u32, backlog: &mut Backlog) {
        let (stamp, limit) = (self.all.now(), self.ports.spec.actor.sizes.message);
        while let Some(PendingMessage { content, tag, recipients }) = backlog.front_mut() {
            let bytes = &content.bytes[..content.bytes.len().min(limit)];
            let letter = |position, generation| {
                RawMessage::of_bytes((worker, position), generation, *tag, bytes)
            };
            let batch = || self.ports.open(worker, Priority::Services);
            match recipients {
                Recipients::One(position, generation) => {
                    let letters = [letter(*position, *generation)].into_iter();
                    if batch().map_or(0, |mut batch| batch.deliver(letters, stamp)) == 0 {
                        return;
                    }
                }
                Recipients::Topic { members, version, next } => {
                    let mut members = members.lock();
                    let letters = members
                        .at(*version, *next)
                        .map(|(position, generation, _)| letter(position, generation));
                    let sent = batch().map_or(0, |mut batch| batch.deliver(letters, stamp));
                    if let Some(unsent) = members.at(*version, *next).nth(sent) {
                        return *next = unsent;
                    }
                    members.end_publication(*version);
                }
            }
            backlog.pop_front();
        }
        backlog.shrink_to(64);
        self.ports.set_backlog(worker, false);
    }
}

//! What the services hold for a kernel, in a form that does not depend on its workers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpring_core::Timer;
use warpring_core::raw::RawAddr;

use super::KernelServices;
use super::backlog::{PendingMessage, Recipients};
use super::content::{Content, Origin};
use super::members::Members;
use super::timers::Alarm;
use crate::model::Error;
use crate::util::lock::Mutex;

#[derive(Default)]
pub(crate) struct Snapshot {
    pub timers: Vec<SavedTimer>,
    pub subscriptions: Vec<Subscription>,
    pub events: Vec<Vec<u8>>,
    /// The messages that wait for room, and the sets of actors that they are for, as indices and
    /// generations. Publications to the same subscribers share a set.
    pub waiting: Vec<Publication>,
    pub audiences: Vec<Vec<(u32, u32)>>,
}

pub(crate) struct SavedTimer {
    pub name: Timer,
    pub to: RawAddr,
    pub tag: u16,
    pub remaining: Duration,
    pub period: Option<Duration>,
    pub bytes: Vec<u8>,
}

pub(crate) struct Subscription {
    /// The hash of the topic's name.
    pub topic: u64,
    pub tag: u16,
    pub actor: RawAddr,
}

pub(crate) struct Publication {
    /// A position in `audiences`.
    pub audience: usize,
    pub tag: u16,
    pub bytes: Vec<u8>,
}

impl KernelServices {
    /// Copies the kernel's timers, subscriptions, events and backlogs. Call it inside
    /// [`while_still`](super::Services::while_still).
    pub fn snapshot(&self) -> Snapshot {
        let timers = self.all.timers.lock().saved(self.ports.id, Instant::now());
        let subscriptions = self.all.topics.lock().subscriptions(self);
        let (mut waiting, mut audiences, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        for (worker, backlog) in (0..).zip(&self.backlogs) {
            for PendingMessage { content, tag, recipients } in backlog.lock().iter() {
                let actor = |position, generation| (self.ports.index(worker, position), generation);
                let mut add = |audience| {
                    audiences.push(audience);
                    audiences.len() - 1
                };
                let audience = match recipients {
                    Recipients::One(position, generation) => {
                        add(vec![actor(*position, *generation)])
                    }
                    Recipients::Topic { members, version, next } => {
                        *known.entry((Arc::as_ptr(members), *version, *next)).or_insert_with(|| {
                            add(members
                                .lock()
                                .at(*version, *next)
                                .map(|(position, generation, _)| actor(position, generation))
                                .collect())
                        })
                    }
                };
                waiting.push(Publication { audience, tag: *tag, bytes: content.bytes.to_vec() });
            }
        }
        Snapshot { timers, subscriptions, events: self.events.unread(), waiting, audiences }
    }

    /// Loads a snapshot into the services. Its tags and actor addresses must be valid for this kernel.
    pub fn restore(&self, snapshot: Snapshot) -> Result<(), Error> {
        let (all, actor) = (&self.all, &self.ports.spec.actor);
        let content = |bytes: &[u8]| Content::new(bytes, &all.budget, Origin::Runtime);
        snapshot.events.iter().for_each(|event| self.events.push(None, event));
        for Subscription { topic, tag, actor: address } in snapshot.subscriptions {
            let fingerprint = actor.message(tag.into()).map_or(0, |layout| layout.fingerprint);
            self.subscribe((topic, fingerprint), address, tag)?;
        }

        let by_worker = |audience: Vec<(u32, u32)>| {
            let mut groups: HashMap<u32, Arc<Mutex<Members>>> = HashMap::new();
            for (index, generation) in audience {
                let (worker, position) = self.ports.locate(index);
                groups.entry(worker).or_default().lock().join((position, generation));
            }
            groups
        };
        let audiences: Vec<_> = snapshot.audiences.into_iter().map(by_worker).collect();
        for Publication { audience, tag, bytes } in snapshot.waiting {
            let (_moving, content) = (all.standstill.read(), content(&bytes));
            for (&worker, members) in &audiences[audience] {
                self.send(
                    worker,
                    PendingMessage {
                        content: Arc::clone(&content),
                        tag,
                        recipients: Recipients::of(members),
                    },
                );
            }
        }

        for SavedTimer { name, to, tag, remaining, period, bytes } in snapshot.timers {
            all.arm(
                &mut all.timers.lock(),
                name,
                Alarm::new(to, tag, content(&bytes), remaining, period),
            );
        }
        Ok(())
    }
}

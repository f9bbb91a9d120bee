//! Who subscribes to what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use event_listener::Event;
use futures_lite::future;
use warpring_core::raw::RawAddr;
use warpring_core::{Data, Topic};

use super::backlog::{PendingMessage, Recipients};
use super::content::{Content, Origin};
use super::members::Members;
use super::{KernelServices, Services, Subscription};
use crate::model::feed::{Audience, Queue};
use crate::model::{Error, Gate, SendError};
use crate::util::fork::Process;
use crate::util::lock::Mutex;
use crate::util::sleep;

/// How many of the host's publications may wait for room.
const HOST_PUBLICATIONS: usize = 64;

/// The hash of a topic's name, and the fingerprint of its message type.
pub(super) type Key = (u64, u64);

pub(crate) fn key<M: Data>(topic: Topic<M>) -> Key {
    (topic.raw(), M::LAYOUT.fingerprint)
}

/// A topic's subscribers at one worker: the tag of the message type in their actor type, and the set of actors.
type Group = (u16, Arc<Mutex<Members>>);

#[derive(Default)]
struct Subscribers {
    /// By kernel and worker.
    actors: BTreeMap<(u32, u32), Group>,
    feeds: Audience<Box<[u8]>>,
}

impl Subscribers {
    fn is_empty(&self) -> bool {
        self.actors.is_empty() && self.feeds.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Topics {
    by_key: BTreeMap<Key, Subscribers>,
    /// Each actor's subscriptions, so that removing them when it stops need not search every topic.
    by_actor: BTreeSet<(RawAddr, Key)>,
    /// When `by_key` has this many topics, `listen` removes those that have no subscriber or feed left.
    sweep_at: usize,
    refuses_publications: bool,
    is_closed: bool,
}

impl Topics {
    /// The subscriptions of the actors from `first` on, for as long as `within` holds.
    fn of(&self, first: RawAddr, within: impl Fn(&RawAddr) -> bool) -> Vec<(RawAddr, Key)> {
        self.by_actor
            .range((first, (0, 0))..)
            .take_while(|(actor, _)| within(actor))
            .copied()
            .collect()
    }

    fn of_kernel(&self, kernel: u32) -> Vec<(RawAddr, Key)> {
        self.of(RawAddr::new(kernel, 0, 0), |actor| actor.kernel == kernel)
    }

    /// Changes a topic, and drops it if nobody subscribes any more.
    fn edit(&mut self, key: Key, change: impl FnOnce(&mut Subscribers)) {
        if let Some(subscribers) = self.by_key.get_mut(&key) {
            change(subscribers);
            if subscribers.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    fn leave(&mut self, kernel: &KernelServices, actor: RawAddr, key: Key) {
        let (worker, position) = kernel.ports.locate(actor.index);
        self.by_actor.remove(&(actor, key));
        self.edit(key, |subscribers| {
            let group = (actor.kernel, worker);
            let has_emptied = |(_, members): &Group| {
                let mut members = members.lock();
                members.leave((position, actor.generation));
                members.is_empty()
            };
            if subscribers.actors.get(&group).is_some_and(has_emptied) {
                subscribers.actors.remove(&group);
            }
        });
    }

    pub fn forget_actor(&mut self, kernel: &KernelServices, actor: RawAddr) {
        self.of(actor, |other| *other == actor)
            .into_iter()
            .for_each(|(_, key)| self.leave(kernel, actor, key));
    }

    pub fn forget_kernel(&mut self, kernel: u32) {
        for subscription in self.of_kernel(kernel) {
            self.by_actor.remove(&subscription);
            let groups = (kernel, 0)..=(kernel, u32::MAX);
            self.edit(subscription.1, |subscribers| {
                subscribers.actors.extract_if(groups, |_, _| true).for_each(drop)
            });
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.by_key.values_mut().for_each(|subscribers| subscribers.feeds.close());
    }

    pub fn subscriptions(&self, kernel: &KernelServices) -> Vec<Subscription> {
        let subscription = |(actor, key): (RawAddr, Key)| {
            let group = (actor.kernel, kernel.ports.locate(actor.index).0);
            Some(Subscription {
                topic: key.0,
                tag: self.by_key.get(&key)?.actors.get(&group)?.0,
                actor,
            })
        };
        self.of_kernel(kernel.ports.id).into_iter().filter_map(subscription).collect()
    }
}

/// Counts the host's publications that have not reached all their subscribers, and makes publishers wait at the limit.
/// Each finished publication wakes all waiting publishers, so a future that nobody polls cannot block the others.
#[derive(Default)]
pub(super) struct HostPublications {
    waiting: AtomicUsize,
    released: Event,
}

impl HostPublications {
    async fn acquire(&self) {
        let take = || {
            self.waiting.fetch_update(SeqCst, SeqCst, |count| {
                (count < HOST_PUBLICATIONS).then_some(count + 1)
            })
        };
        while take().is_err() {
            let released = self.released.listen();
            if take().is_ok() {
                return;
            }
            released.await;
        }
    }

    pub fn release(&self) {
        self.waiting.fetch_sub(1, SeqCst);
        self.released.notify(usize::MAX);
    }
}

impl Services {
    /// Sends a publication to the topic's feeds and subscribers. The caller holds `standstill` for reading.
    pub(super) fn hand_out(&self, topics: &Topics, key: Key, content: &Arc<Content>) {
        let Some(subscribers) = topics.by_key.get(&key) else {
            return;
        };
        subscribers.feeds.tell(|| content.bytes.clone());
        for (&(kernel, worker), (tag, members)) in &subscribers.actors {
            if let Some(kernel) = self.open_kernel(kernel) {
                kernel.send(
                    worker,
                    PendingMessage {
                        content: Arc::clone(content),
                        tag: *tag,
                        recipients: Recipients::of(members),
                    },
                );
            }
        }
    }

    pub fn listen(&self, key: Key, capacity: usize) -> Arc<Queue<Box<[u8]>>> {
        let topics = &mut *self.topics.lock();
        if topics.by_key.len() >= topics.sweep_at {
            topics.by_key.retain(|_, subscribers| !subscribers.is_empty());
            topics.sweep_at = 2 * topics.by_key.len() + 16;
        }
        let feeds = &mut topics.by_key.entry(key).or_default().feeds;
        if topics.is_closed {
            feeds.close();
        }
        feeds.join(capacity)
    }

    pub async fn publish(&self, key: Key, message: &[u8]) -> Result<(), SendError<()>> {
        let room = async {
            self.host_publications.acquire().await;
            Ok(())
        };
        let room =
            Process::current().unless_forked(future::or(room, self.until_a_backlog_is_stuck()));
        room.await.unwrap_or(Err(SendError::Stopped(())))?;
        let content = Content::new(
            message,
            &self.budget,
            Origin::HostPublication(Arc::clone(&self.host_publications)),
        );
        let (_moving, topics) = (self.standstill.read(), self.topics.lock());
        if topics.refuses_publications {
            return Err(SendError::Stopped(()));
        }
        self.hand_out(&topics, key, &content);
        Ok(())
    }

    /// Returns `NoRoom` once some kernel has a backlog, and cannot empty its mailbox for lack of memory.
    async fn until_a_backlog_is_stuck(&self) -> Result<(), SendError<()>> {
        let is_stuck = |kernel: &Arc<KernelServices>| {
            kernel.ports.gate.has(Gate::MAILBOX_STUCK) && kernel.ports.has_backlog()
        };
        loop {
            sleep(self.stall_timeout / 16).await;
            if self.all_kernels().iter().any(is_stuck) {
                return Err(SendError::NoRoom(()));
            }
        }
    }

    pub fn refuse_publications(&self) {
        self.topics.lock().refuses_publications = true;
    }
}

impl KernelServices {
    pub fn subscribe(&self, key: Key, actor: RawAddr, tag: u16) -> Result<(), Error> {
        self.ports.check()?;
        let mut topics = self.all.topics.lock();
        if !self.is_open.load(Relaxed) {
            return Err(Error::Stopped);
        }
        let (worker, position) = self.ports.locate(actor.index);
        let groups = &mut topics.by_key.entry(key).or_default().actors;
        groups
            .entry((actor.kernel, worker))
            .or_insert((tag, Arc::default()))
            .1
            .lock()
            .join((position, actor.generation));
        topics.by_actor.insert((actor, key));
        Ok(())
    }

    pub fn unsubscribe(&self, key: Key, actor: RawAddr) {
        if self.ports.is_in_own_process() {
            self.all.topics.lock().leave(self, actor, key);
        }
    }
}

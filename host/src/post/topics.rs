//! Who subscribes to what.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpring_core::raw::RawAddr;
use warpring_core::{Data, Topic};

use super::backlog::{Parcel, Recipients};
use super::{Content, Desk, Post};
use crate::engine::KernelCore;
use crate::feed::{Audience, Queue};
use crate::{Error, SendError};

/// The hash of a topic's name, and the fingerprint of its message type.
type Key = (u64, u64);

pub(crate) fn key<M: Data>(topic: Topic<M>) -> Key {
    (topic.raw(), M::LAYOUT.fingerprint)
}

#[derive(Default)]
struct Subscribers {
    /// By kernel and worker, with the tag that those actors know the message by.
    actors: BTreeMap<(u32, u32), (u16, Recipients)>,
    feeds: Audience<Box<[u8]>>,
}

impl Subscribers {
    fn remove(&mut self, core: &KernelCore, actor: RawAddr) {
        let (worker, position) = core.locate(actor.index);
        if let Some((_, members)) = self.actors.get_mut(&(core.id, worker))
            && members.contains(&(position, actor.generation))
        {
            Arc::make_mut(members).remove(&(position, actor.generation));
            if members.is_empty() {
                self.actors.remove(&(core.id, worker));
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.actors.is_empty() && self.feeds.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Topics(BTreeMap<Key, Subscribers>);

impl Topics {
    /// Changes every topic, and drops those that nobody subscribes to.
    fn edit(&mut self, mut change: impl FnMut(&mut Subscribers)) {
        self.0.retain(|_, subscribers| {
            change(subscribers);
            !subscribers.is_empty()
        });
    }

    pub(super) fn forget_actor(&mut self, core: &KernelCore, actor: RawAddr) {
        self.edit(|subscribers| subscribers.remove(core, actor));
    }

    pub(super) fn forget_kernel(&mut self, kernel: u32) {
        self.edit(|subscribers| subscribers.actors.retain(|(other, _), _| *other != kernel));
    }

    pub(super) fn close(&mut self) {
        self.edit(|subscribers| subscribers.feeds.close());
    }

    /// A kernel's subscriptions, as the hash of the topic's name, the tag and the actor.
    pub fn of(&self, core: &KernelCore) -> impl Iterator<Item = (u64, u16, RawAddr)> {
        let id = core.id;
        self.0.iter().flat_map(move |(&(name, _), subscribers)| {
            (subscribers.actors.range((id, 0)..=(id, u32::MAX))).flat_map(
                move |(&(_, worker), (tag, members))| {
                    members.iter().map(move |&(position, generation)| {
                        (name, *tag, RawAddr::new(id, core.index(worker, position), generation))
                    })
                },
            )
        })
    }
}

impl Desk {
    pub(super) fn publish(&mut self, key: Key, content: Content) {
        let Some(subscribers) = self.topics.0.get(&key) else {
            return;
        };
        subscribers.feeds.tell(|| content.bytes.clone());
        let content = Arc::new(content);
        for (&(kernel, worker), (tag, members)) in &subscribers.actors {
            if let Some(core) = self.open_core(kernel) {
                let parcel = Parcel::new(Arc::clone(&content), *tag, Arc::clone(members));
                self.backlog.add(&core, worker, parcel);
            }
        }
    }
}

impl Post {
    pub fn subscribe(
        &self,
        key: Key,
        core: &KernelCore,
        actor: RawAddr,
        tag: u16,
    ) -> Result<(), Error> {
        let mut desk = self.lock();
        core.check()?;
        desk.open_core(core.id).ok_or(Error::Stopped)?;
        let (worker, position) = core.locate(actor.index);
        let actors = &mut desk.topics.0.entry(key).or_default().actors;
        let (_, members) = actors.entry((core.id, worker)).or_insert((tag, Arc::default()));
        // The slot's earlier actors have stopped.
        let members = Arc::make_mut(members);
        members.extract_if((position, 0)..(position, actor.generation), |_| true).for_each(drop);
        members.insert((position, actor.generation));
        Ok(())
    }

    pub fn unsubscribe(&self, key: Key, core: &KernelCore, actor: RawAddr) {
        let topics = &mut self.lock().topics.0;
        if let Some(subscribers) = topics.get_mut(&key) {
            subscribers.remove(core, actor);
            if subscribers.is_empty() {
                topics.remove(&key);
            }
        }
    }

    pub fn listen(&self, key: Key, capacity: usize) -> Arc<Queue<Box<[u8]>>> {
        let mut desk = self.lock();
        desk.topics.edit(|_| {});
        let queue = desk.topics.0.entry(key).or_default().feeds.join(capacity);
        desk.closed_if_shut(queue)
    }

    pub async fn publish(&self, key: Key, message: &[u8]) -> Result<(), SendError<()>> {
        let content = Content::new(message, self.publishing.acquire_arc().await);
        let mut desk = self.lock();
        if desk.refuses_publications {
            return Err(SendError::Stopped(()));
        }
        desk.publish(key, content);
        Ok(())
    }
}

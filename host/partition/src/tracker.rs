//! Finds the actors that a wave has changed, by reading the state of each of its keys before and after.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use warpring_core::raw::Keys;
use warpring_runtime::Error;
use warpring_runtime::support::with_size;
use warpring_runtime::untyped::{Reply, Request, WaveGroup};

use super::batch::Changes;
use super::kernels::Declared;

/// Each key of some groups, once.
pub(crate) fn distinct_keys(groups: &[WaveGroup<'_>], key_size: usize) -> Vec<u8> {
    // Clients choose the keys, so the hash gets a seed that they cannot know.
    let keys =
        Keys { seed: RandomState::new().hash_one(0), size: key_size as u32, ..Keys::default() };
    // The table has the number of each key that was found, and its hash.
    let (mut found, mut table) = (Vec::new(), HashTable::<(u32, u32)>::new());
    // The table uses both ends of a 64-bit hash, so the key's 32 bits go into both halves.
    let widen = |hash| u64::from(hash) * 0x1_0000_0001;
    for group in groups {
        with_size(
            key_size,
            #[inline(always)]
            |size| {
                for key in group.keys.chunks_exact(size) {
                    let (hash, count) = (keys.hash(key), table.len() as u32);
                    let is_same = |&(at, _): &_| found[at as usize * size..][..size] == *key;
                    if table.find(widen(hash), is_same).is_none() {
                        table.insert_unique(widen(hash), (count, hash), |it| widen(it.1));
                        found.extend_from_slice(key);
                    }
                }
            },
        );
    }
    found
}

/// Compares the replies to a key's two reads. They come in order, since one worker has both.
pub(crate) struct Tracker<'a> {
    kernel: &'a Declared,
    keys: &'a [u8],
    /// For each key that had an actor, whether that was poisoned.
    was_poisoned: Vec<Option<bool>>,
    old: Vec<u8>,
    changes: Changes,
    has_failed: bool,
}

impl<'a> Tracker<'a> {
    pub fn new(kernel: &'a Declared, keys: &'a [u8]) -> Self {
        let count = keys.len() / kernel.key.size;
        let (was_poisoned, old) = (vec![None; count], vec![0; count * kernel.actor.state.size]);
        Self { kernel, keys, was_poisoned, old, changes: kernel.no_changes(), has_failed: false }
    }

    /// The messages to send before the wave's own, and again after them.
    pub fn reads(&self) -> WaveGroup<'a> {
        WaveGroup { request: Request::Read, keys: self.keys, messages: &[] }
    }

    /// The state in a reply and whether it is poisoned, if the key has an actor.
    fn state<'r>(&mut self, reply: Reply<'r>) -> Option<(&'r [u8], bool)> {
        self.has_failed |= matches!(reply, Reply::Forwarded(_) | Reply::Failed(_));
        match reply {
            Reply::Value(state) => Some((state, false)),
            Reply::Poisoned(state) => Some((state, true)),
            _ => None,
        }
    }

    pub fn before(&mut self, number: usize, reply: Reply<'_>) {
        if let Some((state, is_poisoned)) = self.state(reply) {
            let old = &mut self.old[number * state.len()..][..state.len()];
            old.copy_from_slice(state);
            self.kernel.actor.state.canonicalize(old);
            self.was_poisoned[number] = Some(is_poisoned);
        }
    }

    pub fn after(&mut self, number: usize, reply: Reply<'_>) {
        let (state, was_poisoned) = (self.state(reply), self.was_poisoned[number]);
        let key = &self.keys[number * self.kernel.key.size..][..self.kernel.key.size];
        let Changes { keys, states, stopped, poisoned, .. } = &mut self.changes;
        let Some((state, is_poisoned)) = state else {
            return stopped.extend(if was_poisoned.is_some() { key } else { &[] });
        };
        let start = states.len();
        states.extend_from_slice(state);
        self.kernel.actor.state.canonicalize(&mut states[start..]);
        if was_poisoned == Some(is_poisoned)
            && states[start..] == self.old[number * state.len()..][..state.len()]
        {
            states.truncate(start);
        } else {
            keys.extend_from_slice(key);
            poisoned.extend(if is_poisoned { key } else { &[] });
        }
    }

    pub fn finish(self) -> Result<Option<Changes>, Error> {
        let changes = Some(self.changes).filter(|it| !it.keys.is_empty() || !it.stopped.is_empty());
        if self.has_failed { Err(Error::Stopped) } else { Ok(changes) }
    }
}

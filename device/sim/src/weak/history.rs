//! The accesses to one word that a later access could still race with.

use super::threads::Threads;
use super::{Access, Kind};
use crate::exec::{WARP_SIZE, lanes};
use crate::ptx::order::Scope;

const LANES: usize = WARP_SIZE as usize;

/// An access that some lanes of one warp have made in one epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Record {
    /// The number of the warp's lane 0.
    first_thread: u32,
    lanes: u32,
    pub epoch: u32,
    /// How many writes the word had had, this one included.
    version: u32,
    pub instruction: u32,
    bytes: u8,
    pub kind: Kind,
    scope: Option<Scope>,
}

impl Record {
    fn threads(&self) -> impl Iterator<Item = usize> {
        lanes(self.lanes).map(|lane| self.first_thread as usize + lane)
    }

    /// Whether the two are *morally strong*: of one size and place, each in the other's scope.
    fn is_atomic_with(&self, other: &Self, threads: &Threads) -> bool {
        let needed = threads.common_scope(self.first_thread as usize, other.first_thread as usize);
        self.bytes == other.bytes && self.scope.min(other.scope) >= Some(needed)
    }

    /// Whether a later access that races with `old` is sure to race with this one too, given that
    /// `old` happens before this one.
    fn supersedes(&self, old: &Self) -> bool {
        match self.scope {
            None => old.bytes & !self.bytes == 0 && (self.kind.writes() || !old.kind.writes()),
            Some(_) => self.bytes == old.bytes && self.kind == old.kind && self.scope <= old.scope,
        }
    }
}

#[derive(Default)]
pub struct History {
    records: Vec<Record>,
    version: u32,
}

impl History {
    /// Records an access, or returns an earlier one that it races with, and that one's thread.
    pub fn add(
        &mut self,
        access: Access,
        kind: Kind,
        threads: &Threads,
    ) -> Option<(Record, usize)> {
        self.version += u32::from(kind.writes());
        let thread = access.thread;
        let new = Record {
            first_thread: (thread - thread % LANES) as u32,
            lanes: 1 << (thread % LANES),
            epoch: threads.epoch(thread),
            version: self.version,
            instruction: access.instruction,
            bytes: access.bytes(),
            kind,
            scope: access.order.scope,
        };
        let precedes = |old: &Record, other: usize| threads.precedes((other, old.epoch), thread);
        // A strong write also precedes whatever comes after a strong read that has seen it.
        let was_observed = |write: &Record| {
            let reads = self.records.iter().filter(|it| it.kind != Kind::Store);
            let mut later = reads.filter(|it| write.kind.writes() && it.version >= write.version);
            later.any(|read| {
                read.is_atomic_with(write, threads) && read.threads().any(|it| precedes(read, it))
            })
        };
        for old in &self.records {
            if (kind.writes() || old.kind.writes())
                && old.bytes & new.bytes != 0
                && !new.is_atomic_with(old, threads)
                && let Some(other) = old.threads().find(|&other| !precedes(old, other))
                && !was_observed(old)
            {
                return Some((*old, other));
            }
        }

        let mut is_merged = false;
        self.records.retain_mut(|old| {
            if old.first_thread == new.first_thread && new == (Record { lanes: new.lanes, ..*old })
            {
                old.lanes |= new.lanes;
                is_merged = true;
            } else if kind.writes() && new.supersedes(old) {
                let ordered = old.threads().filter(|&other| precedes(old, other));
                old.lanes &= !ordered.fold(0, |mask, other| mask | 1 << (other % LANES));
            } else if old.first_thread == new.first_thread && new.supersedes(old) {
                old.lanes &= !new.lanes;
            }
            old.lanes != 0
        });
        if !is_merged {
            self.records.push(new);
        }
        None
    }

    /// Removes the accesses to `bytes`, which the host has overwritten. Returns one that is not
    /// atomic against the host and whose thread and epoch are not `published`.
    pub fn overwrite(
        &mut self,
        bytes: u8,
        published: impl Fn(usize, u32) -> bool,
    ) -> Option<(Record, usize)> {
        let overwritten = self.records.extract_if(.., |old| old.bytes & bytes != 0);
        let mut exposed = overwritten.filter(|old| old.scope != Some(Scope::System));
        exposed.find_map(|old| Some((old, old.threads().find(|&it| !published(it, old.epoch))?)))
    }
}

//! The subscribers that a topic has at one worker.
//!
//! A publication that waits for room goes to those that were members when it was made. Copying the set for that would
//! make joining a large topic slow, so the set has a *version* instead. Each member records the versions at which it
//! joined and left, and each publication the version at which it was made.

use std::collections::{BTreeMap, VecDeque};

/// An actor's position and generation, and the version at which it joined.
pub(super) type Member = (u32, u32, u64);

const STILL_HERE: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Members {
    /// Grows with each change.
    version: u64,
    /// Every current or former member, with the version at which it left, or `STILL_HERE`.
    all: BTreeMap<Member, u64>,
    /// The members that have left, in the order of leaving. They are kept while an earlier publication still waits.
    former: VecDeque<(u64, Member)>,
    waiting: usize,
}

impl Members {
    fn find(&self, (position, generation): (u32, u32)) -> Option<Member> {
        let latest = self
            .all
            .range((position, generation, 0)..=(position, generation, u64::MAX))
            .next_back();
        latest.filter(|(_, left)| **left == STILL_HERE).map(|(member, _)| *member)
    }

    pub fn join(&mut self, actor: (u32, u32)) {
        if self.find(actor).is_none() {
            self.version += 1;
            self.all.insert((actor.0, actor.1, self.version), STILL_HERE);
        }
    }

    pub fn leave(&mut self, actor: (u32, u32)) {
        let Some(member) = self.find(actor) else {
            return;
        };
        self.version += 1;
        if self.waiting == 0 {
            self.all.remove(&member);
        } else {
            self.all.insert(member, self.version);
            self.former.push_back((self.version, member));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.len() == self.former.len()
    }

    /// Counts a new publication, and returns its version.
    pub fn begin_publication(&mut self) -> u64 {
        self.waiting += 1;
        self.version
    }

    /// Notes that the oldest publication has reached all its members, and forgets former members that no other needs.
    pub fn end_publication(&mut self, version: u64) {
        self.waiting -= 1;
        let is_needed = |left: u64| self.waiting != 0 && left > version;
        while let Some((_, member)) = self.former.pop_front_if(|(left, _)| !is_needed(*left)) {
            self.all.remove(&member);
        }
    }

    /// The members at `version`, from `first` on.
    pub fn at(&self, version: u64, first: Member) -> impl Iterator<Item = Member> {
        let was_member =
            move |(member, left): &(&Member, &u64)| (member.2..**left).contains(&version);
        self.all.range(first..).filter(was_member).map(|(member, _)| *member)
    }
}

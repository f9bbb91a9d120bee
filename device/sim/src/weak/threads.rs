//! What happens before what: release and acquire patterns, fences and barriers.

use super::Access;
use super::clock::{Clock, View};
use crate::ptx::order::{Order, Scope};

const SCOPES: [Scope; 3] = [Scope::Block, Scope::Device, Scope::System];

/// What a thread gains by acquiring the value that some bytes of a word hold.
pub struct Release {
    pub view: View,
    /// The narrower of the scopes of the fence and of the write.
    pub scope: Scope,
    pub bytes: u8,
}

#[derive(Clone)]
struct Thread {
    epoch: u32,
    known: Clock,
    /// For each scope, its view at its latest release fence of at least that scope.
    fenced: [Option<View>; 3],
    /// For each scope, what its relaxed reads have found that an acquire fence of that scope gains.
    observed: [Option<Clock>; 3],
}

/// The lanes of the resident blocks, numbered block by block, and then the host.
pub struct Threads {
    threads: Vec<Thread>,
    pub per_block: usize,
    /// Every `fence.sc` so far, as releases of one hidden word.
    sequential_fences: Vec<Release>,
}

impl Threads {
    pub fn new(blocks: usize, per_block: usize) -> Self {
        let count = blocks * per_block;
        let (fenced, observed) = Default::default();
        let thread = Thread { epoch: 1, known: Clock::new(count + 1), fenced, observed };
        Self { threads: vec![thread; count], per_block, sequential_fences: Vec::new() }
    }

    pub fn host(&self) -> usize {
        self.threads.len()
    }

    pub fn epoch(&self, thread: usize) -> u32 {
        self.threads[thread].epoch
    }

    /// Whether an epoch of the thread `earlier` happens before what `thread` does next.
    pub fn precedes(&self, (earlier, epoch): (usize, u32), thread: usize) -> bool {
        earlier == thread || self.threads[thread].known.epoch(earlier) >= epoch
    }

    /// The narrowest scope that holds both threads.
    pub fn common_scope(&self, a: usize, b: usize) -> Scope {
        if a == self.host() || b == self.host() {
            Scope::System
        } else if a / self.per_block == b / self.per_block {
            Scope::Block
        } else {
            Scope::Device
        }
    }

    fn end_epoch(&mut self, thread: usize) -> View {
        let own = &mut self.threads[thread];
        own.epoch += 1;
        View { others: own.known.clone(), thread, epoch: own.epoch - 1 }
    }

    /// Reads a word that carries `releases`.
    pub fn read(&mut self, access: Access, releases: &[Release]) {
        for release in releases.iter().filter(|it| it.bytes & access.bytes() != 0) {
            self.observe(access.thread, access.order, release);
        }
    }

    fn observe(&mut self, thread: usize, order: Order, release: &Release) {
        let needed = self.common_scope(thread, release.view.thread);
        let own = &mut self.threads[thread];
        if order.scope < Some(needed) || release.scope < needed || own.known.covers(&release.view) {
            return;
        }
        let clock = match order.acquires {
            true => &mut own.known,
            false => own.observed[needed as usize].get_or_insert_with(|| own.known.clone()),
        };
        clock.learn(&release.view);
    }

    /// Writes a word, and changes the `releases` that it carries.
    pub fn write(&mut self, access: Access, is_atomic: bool, releases: &mut Vec<Release>) {
        let (thread, bytes) = (access.thread, access.bytes());
        // A release lasts through read-modify-writes, and through its own thread's strong writes.
        let is_own = |it: &Release| access.order.scope.is_some() && it.view.thread == thread;
        releases.retain(|it| it.bytes & bytes == 0 || is_atomic || is_own(it));
        let Some(scope) = access.order.scope else { return };
        if access.order.releases {
            add(releases, Release { view: self.end_epoch(thread), scope, bytes });
            return;
        }
        for scope in SCOPES.into_iter().rev().filter(|&it| it <= scope) {
            if let Some(view) = self.threads[thread].fenced[scope as usize].clone() {
                add(releases, Release { view, scope, bytes });
            }
        }
    }

    pub fn fence(&mut self, thread: usize, order: Order) {
        let Some(scope) = order.scope else { return };
        let mut earlier = std::mem::take(&mut self.sequential_fences);
        if order.sequential {
            earlier.iter().for_each(|release| self.observe(thread, order, release));
        }
        if order.acquires {
            let own = &mut self.threads[thread];
            let observed = own.observed[..=scope as usize].iter_mut().filter_map(Option::take);
            observed.for_each(|clock| own.known.join(&clock));
        }
        if order.releases {
            let view = self.end_epoch(thread);
            self.threads[thread].fenced[..=scope as usize].fill(Some(view.clone()));
            if order.sequential {
                add(&mut earlier, Release { view, scope, bytes: 1 });
            }
        }
        self.sequential_fences = earlier;
    }

    /// Orders all that these threads have done before all that they do next.
    pub fn barrier(&mut self, members: &[usize]) {
        let Some(&first) = members.first() else { return };
        let mut known = self.threads[first].known.clone();
        for pair in members.windows(2) {
            let [previous, own] = [pair[0], pair[1]].map(|it| &self.threads[it].known);
            if !own.is_copy_of(previous) {
                known.join(own);
            }
        }
        // With one epoch, the lanes of a warp can share the record of an access.
        let epoch = members.iter().map(|&it| self.epoch(it)).max().unwrap_or(0);
        members.iter().for_each(|&member| known.raise(member, epoch));
        for &member in members {
            (self.threads[member].known, self.threads[member].epoch) = (known.clone(), epoch + 1);
        }
    }
}

/// Adds a release, and keeps only those that no other implies.
fn add(releases: &mut Vec<Release>, new: Release) {
    let implies = |a: &Release, b: &Release| {
        a.bytes == b.bytes && a.scope >= b.scope && a.view.covers(&b.view)
    };
    if !releases.iter().any(|old| implies(old, &new)) {
        releases.retain(|old| !implies(&new, old));
        releases.push(new);
    }
}

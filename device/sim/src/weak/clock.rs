//! Vector clocks. A thread's accesses fall into numbered epochs, and each release ends one.

use std::rc::Rc;

/// For each thread, the last of its epochs that happens before some point. Copies share storage.
#[derive(Clone)]
pub struct Clock(Rc<[u32]>);

/// Everything that happens before the end of one thread's epoch.
#[derive(Clone)]
pub struct View {
    pub others: Clock,
    pub thread: usize,
    pub epoch: u32,
}

impl Clock {
    pub fn new(threads: usize) -> Self {
        Self(vec![0; threads].into())
    }

    pub fn epoch(&self, thread: usize) -> u32 {
        self.0[thread]
    }

    pub fn raise(&mut self, thread: usize, epoch: u32) {
        let own = &mut Rc::make_mut(&mut self.0)[thread];
        *own = epoch.max(*own);
    }

    /// Whoever knows an epoch has it from that view or a later one, so one comparison is enough.
    pub fn covers(&self, view: &View) -> bool {
        self.epoch(view.thread) >= view.epoch
    }

    pub fn is_copy_of(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn join(&mut self, other: &Self) {
        if !self.is_copy_of(other) {
            for (own, &theirs) in Rc::make_mut(&mut self.0).iter_mut().zip(&*other.0) {
                *own = theirs.max(*own);
            }
        }
    }

    pub fn learn(&mut self, view: &View) {
        if !self.covers(view) {
            self.join(&view.others);
            self.raise(view.thread, view.epoch);
        }
    }
}

impl View {
    pub fn covers(&self, other: &Self) -> bool {
        self.thread == other.thread && self.epoch >= other.epoch || self.others.covers(other)
    }
}

//! A runtime's kernels, by number and by name, and what keeps each alive.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::kernel::LiveKernel;
use crate::model::{Error, KernelSpec};

#[derive(Default)]
pub(crate) struct Registry {
    pub is_closed: bool,
    pub last_id: u32,
    /// Every kernel that has not ended.
    pub(super) records: BTreeMap<u32, Record>,
    /// The kernels that take messages. A name is free again as soon as its kernel begins to end.
    pub(super) names: HashMap<Arc<str>, u32>,
    /// Totals over the kernels that have ended. This one is `Ports::starts` minus `Ports::ends`, wrapping, which
    /// `is_quiet` needs to balance its sums. Below, their dead letters.
    pub(super) unmatched_starts: u64,
    pub(super) dead: u64,
    /// How many dead letters `quiescence_without_loss` has reported.
    pub(super) reported_dead: u64,
}

pub(super) struct Record {
    pub kernel: Arc<LiveKernel>,
    /// The reference count that keeps the kernel running: one *pin* for each `KeepAlive`, one for each kernel that
    /// feeds it, and one if it is detached.
    pub pins: u32,
    pub feeders: u32,
    pub is_detached: bool,
    #[cfg(feature = "metrics")]
    pub published: Arc<crate::util::lock::Mutex<super::metrics::Published>>,
}

impl Registry {
    /// The kernels in the order of their numbers, so each comes after those that it feeds.
    pub fn kernels(&self) -> impl DoubleEndedIterator<Item = &Arc<LiveKernel>> + Clone {
        self.records.values().map(|record| &record.kernel)
    }

    /// Whether such a kernel could be launched now.
    pub(super) fn admits(&self, spec: &KernelSpec) -> Result<(), Error> {
        let is_running = |id| self.records.get(id).is_some_and(|fed| !fed.kernel.life.is_ending());
        if self.is_closed {
            Err(Error::Stopped)
        } else if self.names.contains_key(&spec.name) {
            Err(Error::NameTaken(spec.name.to_string()))
        } else if !spec.options.feeds.iter().all(is_running) {
            Err(Error::Invalid("a kernel that this one is to feed is ending or has ended".into()))
        } else {
            Ok(())
        }
    }

    /// Adds a kernel, with one pin and no name.
    pub(super) fn insert(&mut self, kernel: Arc<LiveKernel>) {
        for fed in &kernel.spec().options.feeds {
            if let Some(record) = self.records.get_mut(fed) {
                record.pins += 1;
                record.feeders += 1;
            }
        }
        let record = Record {
            kernel,
            pins: 1,
            feeders: 0,
            is_detached: false,
            #[cfg(feature = "metrics")]
            published: Arc::default(),
        };
        self.records.insert(record.kernel.id(), record);
    }

    /// Registers a kernel's name so that it can be found, unless it is ending.
    pub fn name(&mut self, kernel: &LiveKernel) {
        if !kernel.life.is_ending() {
            self.names.insert(Arc::clone(&kernel.spec().name), kernel.id());
        }
    }

    /// Keeps a kernel running even when it has no handles.
    pub fn detach(&mut self, id: u32) {
        if let Some(record) = self.records.get_mut(&id) {
            record.pins += u32::from(!std::mem::replace(&mut record.is_detached, true));
        }
    }

    /// How many kernels have begun to end, and are still here.
    pub(super) fn ending(&self) -> usize {
        self.records.len().saturating_sub(self.names.len())
    }

    /// Frees a kernel's name, and marks it as ending, so that nothing can find or feed it. Returns
    /// `true` to the first caller.
    pub(super) fn retire(&mut self, kernel: &LiveKernel) -> bool {
        if self.names.get(&kernel.spec().name) == Some(&kernel.id()) {
            self.names.remove(&kernel.spec().name);
        }
        kernel.life.begin_to_end()
    }

    /// Removes a kernel that has nothing left to do, and adds its counters to the totals of ended kernels.
    pub(super) fn remove(&mut self, id: u32) -> Option<Record> {
        let record = self.records.remove(&id)?;
        let ports = &record.kernel.ports;
        self.unmatched_starts =
            self.unmatched_starts.wrapping_add(ports.starts()).wrapping_sub(ports.ends());
        self.dead += ports.stats().dead();
        for fed in &ports.spec.options.feeds {
            if let Some(record) = self.records.get_mut(fed) {
                record.feeders -= 1;
            }
        }
        Some(record)
    }
}

//! A runtime's kernels, and which of them the grid is given.
//!
//! The grid polls only the kernels that are *awake*. An idle one is *parked*, so that it adds nothing
//! to the cost of launching or ending another. It can get work in two ways. The host rings its
//! doorbell, which wakes it. Or a handler sends to it, which the host cannot see: so a grid whose
//! handlers may have sent anything leaves, and all kernels are woken for the next.

use std::collections::BTreeMap;

use warpring_core::raw::WorkerMap;

use super::Job;
use crate::port::ExecutorBell;

/// Up to this many kernels all stay awake, since waking one costs a launch of the grid.
const FEW_KERNELS: usize = 8;

#[derive(Default)]
pub(super) struct Jobs {
    awake: BTreeMap<u32, Job>,
    parked: BTreeMap<u32, Job>,
    /// The parked kernels that have been rung.
    rung: Vec<u32>,
    /// An empty list for `ExecutorBell::answer` to swap with its list of rung workers.
    spare: Vec<(u32, u32)>,
    /// Grows whenever `awake` changes.
    version: u64,
}

impl Jobs {
    pub fn all(&self) -> impl Iterator<Item = &Job> {
        self.awake.values().chain(self.parked.values())
    }

    pub fn awake(&self) -> impl ExactSizeIterator<Item = &Job> {
        self.awake.values()
    }

    /// A kernel that is awake.
    pub fn find(&self, kernel: u32) -> Option<&Job> {
        self.awake.get(&kernel)
    }

    pub fn count(&self) -> usize {
        self.awake.len() + self.parked.len()
    }

    pub fn any_is_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn insert(&mut self, job: Job) {
        self.awake.insert(job.ports.id, job);
        self.version += 1;
    }

    pub fn remove(&mut self, kernel: u32) -> Option<Job> {
        self.awake
            .remove(&kernel)
            .inspect(|_| self.version += 1)
            .or_else(|| self.parked.remove(&kernel))
    }

    /// Whether a kernel that is awake is known to have something to do.
    pub fn has_work(&self) -> bool {
        self.awake().any(|job| job.ports.check().is_ok() && job.ports.has_work())
    }

    /// The kernels in the midst of a run, whose workers have lent their actors to the helpers.
    pub fn in_rounds(&self) -> impl Iterator<Item = &Job> {
        self.awake().filter(|job| job.ports.is_in_rounds())
    }

    pub fn has_work_outside_rounds(&self) -> bool {
        self.awake().any(|Job { ports, .. }| {
            ports.check().is_ok() && !ports.is_in_rounds() && ports.has_work()
        })
    }

    /// Gives a kernel in rounds the map that it has after growing.
    pub fn set_map(&mut self, kernel: u32, map: WorkerMap) {
        self.awake.get_mut(&kernel).into_iter().for_each(|job| job.maps = vec![map]);
        self.version += 1;
    }

    /// Whether a parked kernel has been rung since the last `wake_rung`.
    pub fn any_is_rung(&mut self, bell: &ExecutorBell) -> bool {
        if bell.is_called() {
            bell.answer(&mut self.spare);
            let kernels = self.spare.drain(..).map(|(kernel, _)| kernel);
            self.rung.extend(kernels.filter(|kernel| self.parked.contains_key(kernel)));
        }
        !self.rung.is_empty()
    }

    pub fn wake_rung(&mut self, bell: &ExecutorBell) {
        self.any_is_rung(bell);
        while let Some(kernel) = self.rung.pop() {
            if let Some(job) = self.parked.remove(&kernel) {
                self.insert(job);
            }
        }
    }

    pub fn wake_all(&mut self) {
        self.version += u64::from(self.any_is_parked());
        self.awake.append(&mut self.parked);
    }

    /// Parks the idle kernels among those whose inboxes are known to be empty.
    pub fn park(&mut self, has_empty_inboxes: impl Fn(u32) -> bool) {
        if self.count() <= FEW_KERNELS {
            return;
        }
        // A kernel that is not quiet may be waiting for another's step, which rings no doorbell.
        let is_idle = |job: &Job| job.ports.seems_quiet() && !job.ports.has_work();
        let parks = |&kernel: &u32, job: &mut Job| {
            has_empty_inboxes(kernel) && is_idle(job) && {
                arm_doorbells(job);
                is_idle(job)
            }
        };
        for (kernel, job) in self.awake.extract_if(.., parks) {
            self.parked.insert(kernel, job);
            self.version += 1;
        }
    }

    /// Has the next ring of any kernel wake the service thread.
    pub fn arm_doorbells(&self) {
        self.awake().for_each(arm_doorbells);
    }
}

/// Parks a kernel's workers. The caller must then look for work once more. The channel's lock is not
/// needed, since senders to a stream fence before they check the doorbell.
fn arm_doorbells(job: &Job) {
    (0..job.ports.workers()).for_each(|worker| job.ports.doorbell(worker).park(|| {}));
}

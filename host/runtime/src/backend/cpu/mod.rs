//! The CPU back end: a pool of threads, each stepping the workers that it was given.

mod executor;
mod helper;
mod pages;
mod panics;
mod platform;

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};

use warpring_core::raw::{Plan, Shape};

use self::executor::{Executor, SPIN};
use self::pages::PagePool;
pub(crate) use self::platform::Steps;
use self::platform::{BATCHES, Instances};
use super::{Fill, Job, Memory, Program, memory};
use crate::model::{Budget, Config, Error, ExecutorLimits};
use crate::port::{Doorbell, ExecutorBell, Region};
use crate::util::lock::Mutex;
use crate::util::{Releaser, Spin};

pub(super) fn cores() -> u32 {
    static CORES: LazyLock<u32> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u32));
    *CORES
}

/// A change that each thread is told of. Each keeps its own directory of routes and updates it in place, so
/// a change costs the same however many kernels there are.
enum Change {
    Add(Arc<Job>),
    Remove(u32),
    Stop,
}

/// What the threads share.
struct PoolShared {
    /// One for each thread that there may be.
    threads: Box<[ThreadShared]>,
    /// How many threads have `is_blocked` set.
    blocked: AtomicU32,
    /// How many have begun to run.
    running: AtomicUsize,
    pages: Arc<PagePool>,
}

#[derive(Default)]
#[repr(align(128))]
struct ThreadShared {
    bell: Arc<ExecutorBell>,
    changes: Mutex<Vec<Change>>,
    /// Set while the thread sleeps with a worker that waits for another's step.
    is_blocked: AtomicBool,
}

impl ThreadShared {
    fn tell(&self, change: Change) {
        self.changes.lock().push(change);
        self.bell.call();
    }
}

pub(crate) struct Pool {
    pub(super) name: String,
    steps: Instances,
    pub(super) budget: Arc<Budget>,
    shared: Arc<PoolShared>,
    state: Mutex<State>,
}

struct State {
    /// The threads that have been started. They start as kernels need them.
    handles: Vec<JoinHandle<()>>,
    /// How many workers each thread has.
    loads: Vec<usize>,
    /// Each kernel, and the thread of its first worker. Its other workers are on the threads that follow.
    kernels: BTreeMap<u32, (Arc<Job>, usize)>,
}

impl State {
    fn idlest(&self) -> usize {
        (0..self.loads.len()).min_by_key(|&number| self.loads[number]).unwrap_or(0)
    }

    /// The thread of each of a kernel's workers.
    fn threads(&self, first: usize, workers: u32) -> impl Iterator<Item = usize> + use<> {
        (0..self.loads.len()).cycle().skip(first).take(workers as usize)
    }
}

impl Pool {
    pub(super) fn new(program: Program, config: &Config, budget: Arc<Budget>) -> Self {
        panics::record_panic_sites();
        let limit = config.threads.unwrap_or_else(|| (cores() - 1).max(1));
        let shared = PoolShared {
            threads: (0..limit).map(|_| ThreadShared::default()).collect(),
            blocked: AtomicU32::new(0),
            running: AtomicUsize::new(0),
            pages: PagePool::new(Arc::clone(&budget)),
        };
        let state =
            State { handles: Vec::new(), loads: vec![0; limit as usize], kernels: BTreeMap::new() };
        Self {
            name: format!("{limit} thread{}", if limit == 1 { "" } else { "s" }),
            steps: program.steps.choose(config.avx2),
            budget,
            shared: Arc::new(shared),
            state: Mutex::new(state),
        }
    }

    pub(super) fn capacity(&self) -> ExecutorLimits {
        let executors = self.shared.threads.len() as u32;
        ExecutorLimits {
            lanes: 1,
            batches: BATCHES,
            has_streams: false,
            executors,
            queue_bytes: usize::MAX,
            budget: self.budget.setting(),
        }
    }

    pub(super) fn page_budget(&self) -> u64 {
        self.budget.pages_address()
    }

    /// Wakes the threads that would get a new kernel's first `workers`.
    pub(super) fn wake_for(&self, workers: u32) {
        let state = self.state.lock();
        (state.threads(state.idlest(), workers))
            .for_each(|number| self.shared.threads[number].bell.bell.ring());
    }

    pub(super) async fn allocate(&self, plan: &Plan, seed: Vec<Fill>) -> Result<Memory, Error> {
        self.wake_for(plan.shape.workers);
        let route = plan.route();
        let states = |number| {
            let (start, count) = (
                u64::from(number) * route.part + route.states,
                route.share(plan.shape.slots, number),
            );
            (start as usize, count as usize * route.state_size as usize)
        };
        let shared = memory::zeroed(plan.shared_size(), iter::empty())?;
        let layers = (plan.first_layer(), plan.layer_size());
        let rounds = (plan.rounds_offset(), plan.shape.rounds);
        let private = match route.layers.grows() {
            true => memory::zeroed(plan.private_size(), iter::once(layers))?,
            false => {
                memory::zeroed(plan.private_size(), (0..route.workers).map(states).chain([rounds]))?
            }
        };
        let mut releaser = Releaser::default();
        for fill in seed {
            // SAFETY: the region is nobody else's yet.
            unsafe { private.edit(0..private.size(), |bytes| fill.apply(bytes)) };
            releaser.free(fill.bytes);
        }
        Ok(Memory { shared, private, layers: Vec::new() })
    }

    pub(super) async fn region(&self, size: usize) -> Result<Arc<dyn Region>, Error> {
        memory::zeroed(size, iter::once((0, size)))
    }

    /// # Safety
    ///
    /// As for `Executor::upload`.
    pub(super) async unsafe fn upload(
        &self,
        region: &Arc<dyn Region>,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        // SAFETY: no step that could touch this part of the region is running.
        unsafe { region.edit(offset..offset + bytes.len(), |to| to.copy_from_slice(bytes)) };
        Ok(())
    }

    pub(super) async fn gather(
        &self,
        region: Arc<dyn Region>,
        ranges: Vec<Range<usize>>,
    ) -> Result<(Arc<dyn Region>, Vec<Range<usize>>), Error> {
        Ok((region, ranges))
    }

    /// # Safety
    ///
    /// As for `Executor::read_page`.
    pub(super) async unsafe fn read_page(&self, page: u64) -> Result<Vec<u8>, Error> {
        // SAFETY: nothing writes the page while it is copied.
        unsafe { self.shared.pages.read(page) }.ok_or(Error::Stopped)
    }

    /// Gives a kernel's workers to consecutive threads, starting at the thread that has the fewest.
    pub(super) fn attach(
        &self,
        id: u32,
        shape: &Shape,
        job: impl FnOnce(Vec<Doorbell>) -> Job,
    ) -> Result<(), Error> {
        let (threads, state) = (&self.shared.threads, &mut *self.state.lock());
        let (first, workers) = (state.idlest(), shape.workers);
        let needed = if shape.rounds != 0 { threads.len() } else { first + workers as usize };
        while let number = state.handles.len()
            && number < threads.len().min(needed)
        {
            let (shared, steps) = (Arc::clone(&self.shared), self.steps);
            let thread = thread::Builder::new().name(format!("warpring-cpu-{number}"));
            state.handles.push(
                thread
                    .spawn(move || Executor::new(&shared, number, steps).run())
                    .map_err(Error::no_thread)?,
            );
            state
                .kernels
                .values()
                .for_each(|(job, _)| threads[number].tell(Change::Add(Arc::clone(job))));
        }
        let doorbell = |(worker, thread): (u32, usize)| {
            Doorbell::new(Arc::clone(&threads[thread].bell), Some((id, worker)))
        };
        let job = Arc::new(job((0..).zip(state.threads(first, workers)).map(doorbell).collect()));
        threads[..state.handles.len()]
            .iter()
            .for_each(|thread| thread.tell(Change::Add(Arc::clone(&job))));
        state.threads(first, workers).for_each(|thread| state.loads[thread] += 1);
        state.kernels.insert(id, (job, first));
        Ok(())
    }

    /// Gives new threads a moment to start, which the first messages would otherwise wait for. There is no
    /// need to wait for the threads to add a new kernel to their directories. `attach` has called each
    /// thread's bell, and a called thread runs no more handlers until it has applied its changes.
    pub(super) async fn flush(&self) {
        let (started, mut spin) = (self.state.lock().handles.len(), Spin::new(2 * SPIN));
        while self.shared.running.load(Relaxed) < started && spin.again() {}
    }

    pub(super) fn detach(&self, kernel: u32) {
        let mut state = self.state.lock();
        if let Some((job, first)) = state.kernels.remove(&kernel) {
            state.threads(first, job.ports.workers()).for_each(|thread| state.loads[thread] -= 1);
            self.shared.threads[..state.handles.len()]
                .iter()
                .for_each(|thread| thread.tell(Change::Remove(kernel)));
            drop((state, job));
        }
    }

    pub(super) fn stop(&self) {
        let kernels = std::mem::take(&mut self.state.lock().kernels);
        self.shared.threads.iter().for_each(|thread| thread.tell(Change::Stop));
        drop(kernels);
    }

    /// Waits briefly for the threads to end. It does not join them, since one may be stuck in a handler.
    pub(super) async fn stopped(&self) -> Result<(), Error> {
        let mut spin = Spin::new(SPIN);
        for thread in std::mem::take(&mut self.state.lock().handles) {
            while !thread.is_finished() && spin.again() {}
        }
        Ok(())
    }
}

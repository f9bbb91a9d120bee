//! The CPU back end: a pool of threads, each stepping the workers that it was given.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use warpring_core::raw::{Plan, Platform, Stamp, Step, Worker};

use super::{Bell, Config, Job, Memory, Region, Spin};
use crate::engine::KernelCore;
use crate::{Error, Program};

/// How long an idle thread polls before it sleeps. It outlasts the wake-up of a parked asker, so
/// that a conversation that once fell asleep gets back to full speed.
const SPIN: Duration = Duration::from_micros(100);

pub(super) fn cores() -> u32 {
    static CORES: LazyLock<u32> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u32));
    *CORES
}

/// A thread as the worker step's platform: a team of one lane.
#[derive(Debug)]
pub(crate) struct Thread;

// SAFETY: with one lane, each operation is the identity.
unsafe impl Platform for Thread {
    const LANES: u32 = 1;
    const BATCHES: u32 = 256;

    #[inline]
    fn lane(&self) -> u32 {
        0
    }

    #[inline]
    fn sync(&self) {}

    #[inline]
    fn ballot(&self, vote: bool) -> u32 {
        vote.into()
    }

    #[inline]
    fn broadcast(&self, value: u64, _: u32) -> u64 {
        value
    }

    #[inline]
    fn peers(&self, _: u32) -> u32 {
        1
    }

    #[inline]
    fn wall(&self) -> Stamp {
        Stamp::wall()
    }

    #[inline]
    fn guard(&self, handler: impl FnOnce()) {
        // The step sees to it that no message reaches a state that a panic left half written.
        drop(catch_unwind(AssertUnwindSafe(handler)));
    }
}

// SAFETY: a mapping is aligned to a page, and lasts until it is dropped.
unsafe impl Region for MmapRaw {
    fn host_address(&self) -> u64 {
        self.as_mut_ptr().expose_provenance() as u64
    }

    fn executor_address(&self) -> u64 {
        self.host_address()
    }
}

pub(crate) struct Pool {
    pub(super) name: String,
    program: Program,
    limit: u32,
    /// Started as kernels need them.
    threads: Mutex<Vec<(Arc<Desk>, Option<JoinHandle<()>>)>>,
}

/// What a thread is to do.
#[derive(Default)]
struct Desk {
    bell: Arc<Bell>,
    /// Set when `work` changes. The lock orders everything else.
    changed: AtomicBool,
    /// Each worker as its kernel and number. `None` once the thread is to end.
    work: Mutex<Option<Vec<(Arc<Job>, u32)>>>,
}

impl Desk {
    fn change(&self, edit: impl FnOnce(&mut Option<Vec<(Arc<Job>, u32)>>)) {
        edit(&mut self.work.lock());
        self.changed.store(true, Relaxed);
        self.bell.ring();
    }

    fn load(&self) -> usize {
        self.work.lock().as_ref().map_or(0, Vec::len)
    }

    fn serve(&self, program: Program) {
        let mut work = Vec::new();
        let mut spin = Spin::new(SPIN);
        loop {
            if self.changed.load(Relaxed) && self.changed.swap(false, Relaxed) {
                let Some(current) = self.work.lock().clone() else {
                    return;
                };
                work = current;
            }
            let mut worked = false;
            for (job, number) in &work {
                let map = &job.maps[*number as usize];
                // SAFETY: the job keeps both regions, which `allocate` prepared for this actor
                // type. Only this thread has the worker, and only its port fills the mailbox.
                let step = unsafe { (program.step)(map.actor_type, Worker::new(map), &mut Thread) };
                if step != Step::Idle {
                    job.core.stepped(*number);
                    worked = true;
                }
            }
            if !worked && spin.again() {
                continue;
            }
            if !worked {
                let busy =
                    |(job, number): &(Arc<Job>, u32)| job.core.ports[*number as usize].has_work();
                (self.bell).sleep_unless(|| self.changed.load(Relaxed) || work.iter().any(busy));
            }
            spin = Spin::new(SPIN);
        }
    }
}

impl Pool {
    pub(super) fn new(program: Program, config: &Config) -> Self {
        let limit = config.threads.unwrap_or_else(|| (cores() - 1).max(1));
        Self {
            name: format!("{limit} thread{}", if limit == 1 { "" } else { "s" }),
            program,
            limit,
            threads: Mutex::default(),
        }
    }

    pub(super) fn default_workers(&self, _actors: u32) -> u32 {
        self.limit
    }

    /// Anonymous mappings are zeroed lazily, so an actor costs nothing until it is touched.
    pub(super) async fn allocate(&self, plan: Plan, initial: Vec<u8>) -> Result<Memory, Error> {
        let map = |size| {
            (MmapOptions::new().len(size).map_anon())
                .map_err(|error| Error::Exhausted(format!("cannot map {size} bytes: {error}")))
        };
        let (shared, mut private) = (map(plan.shared_size())?, map(plan.private_size())?);
        plan.seed::<Error>(&initial, |offset, bytes, count| {
            let copies = private[offset..].chunks_exact_mut(bytes.len()).take(count);
            copies.for_each(|copy| copy.copy_from_slice(bytes));
            Ok(())
        })?;
        Ok(Memory {
            shared: Arc::new(MmapRaw::from(shared)),
            private: Box::new(MmapRaw::from(private)),
        })
    }

    pub(super) fn attach(
        &self,
        workers: u32,
        job: impl FnOnce(Vec<Arc<Bell>>) -> Result<Job, Error>,
    ) -> Result<Arc<KernelCore>, Error> {
        let mut threads = self.threads.lock();
        let mut idle = threads.iter().filter(|(desk, _)| desk.load() == 0).count();
        while idle < workers as usize && threads.len() < self.limit as usize {
            let number = threads.len();
            threads.push(self.start_thread(number)?);
            idle += 1;
        }
        let mut desks: Vec<_> = threads.iter().map(|(desk, _)| desk).collect();
        desks.sort_by_cached_key(|desk| desk.load());
        let desks = || desks.iter().cycle().take(workers as usize);

        let job = Arc::new(job(desks().map(|desk| Arc::clone(&desk.bell)).collect())?);
        for (number, desk) in (0..).zip(desks()) {
            desk.change(|work| work.get_or_insert_default().push((Arc::clone(&job), number)));
        }
        Ok(Arc::clone(&job.core))
    }

    fn start_thread(&self, number: usize) -> Result<(Arc<Desk>, Option<JoinHandle<()>>), Error> {
        let (desk, program) = (Arc::<Desk>::default(), self.program);
        let own = Arc::clone(&desk);
        (thread::Builder::new().name(format!("warpring-cpu-{number}")))
            .spawn(move || own.serve(program))
            .map(|thread| (desk, Some(thread)))
            .map_err(|error| Error::Exhausted(format!("cannot start a thread: {error}")))
    }

    pub(super) fn detach(&self, kernel: u32) {
        let other = |(job, _): &(Arc<Job>, u32)| job.core.id != kernel;
        for (desk, _) in self.threads.lock().iter() {
            if !desk.work.lock().iter().flatten().all(other) {
                desk.change(|work| work.iter_mut().for_each(|work| work.retain(other)));
            }
        }
    }

    pub(super) fn stop(&self) {
        for (desk, _) in self.threads.lock().iter() {
            desk.change(|work| *work = None);
        }
    }

    /// Every kernel has ended, so the threads are about to, unless one was given up on.
    pub(super) async fn stopped(&self) -> Result<(), Error> {
        let mut threads = self.threads.lock();
        let mut spin = Spin::new(SPIN);
        for thread in threads.iter_mut().filter_map(|(_, thread)| thread.take()) {
            while !thread.is_finished() && spin.again() {}
        }
        Ok(())
    }
}

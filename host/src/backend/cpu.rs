//! The CPU back end: a pool of threads, each stepping the workers that it was given.

use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use warpring_core::raw::{Plan, Route, Step, Worker};

use super::thread::{BATCHES, Instances, record_panic_sites};
use super::{Bell, Config, Job, Memory, Region, Spin, Thread, memory, routes};
use crate::engine::{Fill, KernelCore};
use crate::{Error, Program};

/// How long an idle thread polls before it sleeps. It outlasts the wake-up of a parked asker, so
/// that a conversation that once fell asleep gets back to full speed.
const SPIN: Duration = Duration::from_micros(100);

/// A sender that streams is slowed each time a poll takes its cache lines away. So a thread that
/// keeps finding a few tells waits before it looks again: twice as long each time, up to this.
const LONGEST_LINGER: Duration = Duration::from_micros(4);

pub(super) fn cores() -> u32 {
    static CORES: LazyLock<u32> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u32));
    *CORES
}

/// The running kernels, at one time.
pub(super) struct World {
    pub version: u64,
    pub routes: Vec<Route>,
    jobs: Vec<Arc<Job>>,
}

impl World {
    fn new(version: u64, jobs: Vec<Arc<Job>>) -> Arc<Self> {
        Arc::new(Self { version, routes: routes(jobs.iter().map(|job| &**job)), jobs })
    }
}

/// What the threads share.
pub(super) struct Office {
    /// One for each thread that there may be.
    pub desks: Box<[Desk]>,
    pub world: CachePadded<Mutex<Arc<World>>>,
    /// That of `world`.
    pub version: AtomicU64,
    /// How many desks are `blocked`.
    blocked: AtomicU32,
}

/// Each worker as its kernel and number.
type Work = Vec<(Arc<Job>, u32)>;

/// What a thread is to do.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Desk {
    pub bell: Arc<Bell>,
    /// Set when `work` changes. The lock orders everything else.
    changed: AtomicBool,
    /// Set while the thread sleeps on a worker that waits for another's step.
    blocked: AtomicBool,
    /// `None` once the thread is to end.
    work: Mutex<Option<Work>>,
}

impl Desk {
    fn change(&self, edit: impl FnOnce(&mut Option<Work>)) {
        edit(&mut self.work.lock());
        self.changed.store(true, Relaxed);
        self.bell.ring();
    }

    fn load(&self) -> usize {
        self.work.lock().as_ref().map_or(0, Vec::len)
    }
}

impl Office {
    fn serve(self: &Arc<Self>, number: usize, steps: Instances) {
        let (desk, mut thread) = (&self.desks[number], Thread::new(Arc::clone(self)));
        let (mut work, mut spin, mut linger) = (Vec::new(), Spin::new(SPIN), Duration::ZERO);
        loop {
            if desk.changed.load(Relaxed) && desk.changed.swap(false, Relaxed) {
                let Some(current) = desk.work.lock().clone() else {
                    return;
                };
                work = current;
            }
            let step = self.pass(number, &work, steps, &mut thread);
            if step == Step::Trickled {
                let start = (!linger.is_zero()).then(Instant::now);
                while start.is_some_and(|start| start.elapsed() < linger) {
                    std::hint::spin_loop();
                }
                linger = (2 * linger).clamp(LONGEST_LINGER / 16, LONGEST_LINGER);
            } else if step != Step::Worked {
                linger = Duration::ZERO;
                if spin.again() {
                    continue;
                }
                self.sleep(desk, step == Step::Blocked, || {
                    let last = self.pass(number, &work, steps, &mut thread);
                    thread.forget();
                    last != step || desk.changed.load(Relaxed)
                });
            }
            spin = Spin::new(SPIN);
        }
    }

    /// The bell's fence also orders `blocked` against the check in `pass`.
    fn sleep(&self, desk: &Desk, is_blocked: bool, has_work: impl FnOnce() -> bool) {
        desk.blocked.store(is_blocked, Relaxed);
        self.blocked.fetch_add(is_blocked.into(), Relaxed);
        desk.bell.sleep_unless(has_work);
        self.blocked.fetch_sub(is_blocked.into(), Relaxed);
        desk.blocked.store(false, Relaxed);
    }

    /// Steps each worker once. The result is the greatest of theirs.
    #[inline]
    fn pass(&self, desk: usize, work: &Work, steps: Instances, thread: &mut Thread) -> Step {
        let mut result = Step::Idle;
        for (job, number) in work {
            let map = &job.maps[*number as usize];
            let step = steps[map.level.0 as usize];
            // SAFETY: the job keeps both regions, which `allocate` prepared for this actor type.
            // Only this thread has the worker, and only its port fills the mailbox. `choose` found
            // that the processor can run the instance.
            let step = unsafe { step(map.actor_type, Worker::new(map), thread) };
            result = result.max(step);
            if step > Step::Blocked {
                thread.ring(desk);
                // This fences.
                job.core.stepped(*number);
                if self.blocked.load(Relaxed) != 0 {
                    let blocked = self.desks.iter().filter(|desk| desk.blocked.load(Relaxed));
                    blocked.for_each(|desk| desk.bell.ring());
                }
            }
        }
        result
    }

    fn change_world(&self, edit: impl FnOnce(&mut Vec<Arc<Job>>)) {
        let mut world = self.world.lock();
        let mut jobs = world.jobs.clone();
        edit(&mut jobs);
        let new = World::new(world.version + 1, jobs);
        self.version.store(new.version, Relaxed);
        let old = std::mem::replace(&mut *world, new);
        drop((world, old));
    }
}

pub(crate) struct Pool {
    pub(super) name: String,
    steps: Instances,
    office: Arc<Office>,
    /// Started as kernels need them, in the order of the desks.
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Pool {
    pub(super) fn new(program: Program, config: &Config) -> Self {
        record_panic_sites();
        let limit = config.threads.unwrap_or_else(|| (cores() - 1).max(1));
        let office = Office {
            desks: (0..limit).map(|_| Desk::default()).collect(),
            world: Mutex::new(World::new(0, Vec::new())).into(),
            version: AtomicU64::new(0),
            blocked: AtomicU32::new(0),
        };
        Self {
            name: format!("{limit} thread{}", if limit == 1 { "" } else { "s" }),
            steps: program.steps.choose(config.avx2),
            office: Arc::new(office),
            threads: Mutex::default(),
        }
    }

    pub(super) fn default_workers(&self, _actors: u32) -> u32 {
        self.office.desks.len() as u32
    }

    pub(super) fn team(&self) -> (u32, u32) {
        (1, BATCHES)
    }

    pub(super) async fn allocate(&self, plan: Plan, seed: Vec<Fill>) -> Result<Memory, Error> {
        // The threads that are about to get the kernel can wake meanwhile.
        self.desks_from(self.idlest())
            .take(plan.shape.workers as usize)
            .for_each(|desk| desk.bell.ring());
        let route = plan.route();
        let states = |number| {
            let (start, count) =
                (u64::from(number) * route.part + route.states, route.share(route.slots, number));
            (start as usize, count as usize * route.state_size as usize)
        };
        let shared = memory::zeroed(plan.shared_size(), iter::empty())?;
        let private = memory::zeroed(plan.private_size(), (0..route.workers).map(states))?;
        let start = std::ptr::with_exposed_provenance_mut(private.host_address() as usize);
        // SAFETY: the region has this size, is initialized, and is nobody else's yet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, plan.private_size()) };
        seed.iter().for_each(|fill| fill.apply(bytes));
        Ok(Memory { shared, private })
    }

    fn idlest(&self) -> usize {
        let desks = &self.office.desks;
        (0..desks.len()).min_by_key(|&number| desks[number].load()).unwrap_or(0)
    }

    fn desks_from(&self, first: usize) -> impl Iterator<Item = &Desk> {
        self.office.desks.iter().cycle().skip(first)
    }

    pub(super) async fn region(&self, size: usize, _: bool) -> Result<Arc<dyn Region>, Error> {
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
        let to =
            std::ptr::with_exposed_provenance_mut::<u8>(region.host_address() as usize + offset);
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    pub(super) async fn mirror(
        &self,
        region: Arc<dyn Region>,
        _: usize,
    ) -> Result<Arc<dyn Region>, Error> {
        Ok(region)
    }

    /// A kernel's workers go to consecutive desks, from the one that has fewest.
    pub(super) fn attach(
        &self,
        workers: u32,
        job: impl FnOnce(Vec<Arc<Bell>>) -> Result<Job, Error>,
    ) -> Result<Arc<KernelCore>, Error> {
        let (all, mut threads) = (&self.office.desks, self.threads.lock());
        let first = self.idlest();
        while threads.len() < all.len().min(first + workers as usize) {
            let thread = self.start_thread(threads.len())?;
            threads.push(thread);
        }
        let desks = || self.desks_from(first).take(workers as usize);
        let mut job = job(desks().map(|desk| Arc::clone(&desk.bell)).collect())?;
        job.maps.iter_mut().for_each(|map| map.route.executor = first as u32);
        let job = Arc::new(job);
        self.office.change_world(|jobs| jobs.push(Arc::clone(&job)));
        for (number, desk) in (0..).zip(desks()) {
            desk.change(|work| work.get_or_insert_default().push((Arc::clone(&job), number)));
        }
        Ok(Arc::clone(&job.core))
    }

    fn start_thread(&self, number: usize) -> Result<JoinHandle<()>, Error> {
        let (office, steps) = (Arc::clone(&self.office), self.steps);
        (thread::Builder::new().name(format!("warpring-cpu-{number}")))
            .spawn(move || office.serve(number, steps))
            .map_err(|error| Error::Exhausted(format!("cannot start a thread: {error}")))
    }

    /// A step looks for a newer directory after it has polled, so there is nothing to wait for.
    pub(super) async fn flush(&self) {}

    pub(super) fn detach(&self, kernel: u32) {
        self.office.change_world(|jobs| jobs.retain(|job| job.core.id != kernel));
        let other = |(job, _): &(Arc<Job>, u32)| job.core.id != kernel;
        for desk in &self.office.desks {
            if !desk.work.lock().iter().flatten().all(other) {
                desk.change(|work| work.iter_mut().for_each(|work| work.retain(other)));
            }
        }
    }

    pub(super) fn stop(&self) {
        self.office.change_world(Vec::clear);
        self.office.desks.iter().for_each(|desk| desk.change(|work| *work = None));
    }

    /// Every kernel has ended, so the threads are about to, unless one was given up on.
    pub(super) async fn stopped(&self) -> Result<(), Error> {
        let mut spin = Spin::new(SPIN);
        for thread in std::mem::take(&mut *self.threads.lock()) {
            while !thread.is_finished() && spin.again() {}
        }
        Ok(())
    }
}

//! One thread of the CPU back end. It steps those of its workers that have lately had work.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use warpring_core::raw::{Directory, RoundControl, Route, Step, Worker};

use super::helper::HostMover;
use super::platform::{Instances, Thread};
use super::{Change, PoolShared, ThreadShared};
use crate::backend::{Job, routes};
use crate::port::ExecutorBell;
use crate::util::Spin;

/// How long an idle thread polls before it sleeps. This is longer than a parked asker takes to wake. So a
/// series of asks gets back to full speed after both sides have once slept.
pub(super) const SPIN: Duration = Duration::from_micros(100);

/// A sender of many messages is slowed each time a poll takes its cache lines away. So a thread that keeps
/// finding only a few tells waits before it polls again: twice as long each time, up to this.
const LONGEST_LINGER: Duration = Duration::from_micros(4);

/// How often a sleeping thread looks at a worker that is blocked, since some waits end by the clock.
const RETRY: Duration = Duration::from_millis(10);

/// A worker is parked after this many idle passes. A pass counts only if the thread is busy with other
/// workers, or polls more than four.
const PATIENCE: u32 = 32;

/// How long a thread helps with one kernel's rounds while other kernels wait. Staying keeps the actors in its cache.
const STINT: Duration = Duration::from_millis(3);

/// A worker that is being polled.
struct Active {
    job: Arc<Job>,
    number: u32,
    idle_passes: u32,
}

pub(super) struct Executor<'a> {
    pool: &'a PoolShared,
    own: &'a ThreadShared,
    steps: Instances,
    thread: Thread,
    /// Every kernel, whichever thread has its workers. Holding the jobs keeps alive the memory in `routes`.
    kernels: BTreeMap<u32, Arc<Job>>,
    routes: Vec<Route>,
    /// The kernels that move in rounds, each with whether this thread has its worker. Every thread helps with them.
    with_rounds: Vec<(Arc<Job>, bool)>,
    /// The position in `with_rounds` of the kernel to help first, and since when it has been first.
    helping: (usize, Instant),
    number: u32,
    active: Vec<Active>,
    /// The kernel and number of each worker in `active`, so that none is added twice.
    listed: HashSet<(u32, u32)>,
    rung: Vec<(u32, u32)>,
    /// The position in `active` at which an interrupted pass resumes, so that frequent calls starve no worker.
    resume: usize,
}

impl<'a> Executor<'a> {
    pub fn new(pool: &'a PoolShared, number: usize, steps: Instances) -> Self {
        let own = &pool.threads[number];
        Self {
            pool,
            own,
            steps,
            thread: Thread::new(Arc::clone(&own.bell), Arc::clone(&pool.pages)),
            kernels: BTreeMap::new(),
            routes: routes([].into_iter()),
            with_rounds: Vec::new(),
            helping: (0, Instant::now()),
            number: number as u32,
            active: Vec::new(),
            listed: HashSet::new(),
            rung: Vec::with_capacity(ExecutorBell::ROOM),
            resume: 0,
        }
    }

    pub fn run(mut self) {
        self.pool.running.fetch_add(1, Relaxed);
        let (mut spin, mut linger, mut step) = (Spin::new(SPIN), Duration::ZERO, Step::Idle);
        let mut has_rested = false;
        loop {
            if self.own.bell.is_called() && !self.answer() {
                return;
            }
            step = self.pass(step > Step::Blocked);
            if std::mem::take(&mut has_rested) {
                self.own.bell.is_resting.store(false, Relaxed);
            }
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
                has_rested = true;
                self.own.bell.is_resting.store(true, Relaxed);
                if !self.sleep(step) && step == Step::Blocked {
                    // One look tells whether the wait is over, so there is no need to spin again.
                    continue;
                }
            }
            spin = Spin::new(SPIN);
        }
    }

    /// Applies the queued changes, and starts to poll the workers that were rung. Returns `false` if the
    /// thread is to end.
    #[cold]
    fn answer(&mut self) -> bool {
        self.own.bell.answer(&mut self.rung);
        let (changes, mut has_removed) = (std::mem::take(&mut *self.own.changes.lock()), false);
        for change in changes {
            match change {
                Change::Add(job) => {
                    let route = job.maps[0].route;
                    let doorbells = (0..route.workers)
                        .map(|worker| (worker, job.ports.doorbell(worker)))
                        .filter(|(_, doorbell)| Arc::ptr_eq(&doorbell.executor, &self.own.bell));
                    // A first step is slow, so a thread with time to spare takes one before any message.
                    if self.active.is_empty()
                        && let Some((_, doorbell)) = doorbells.clone().next()
                    {
                        doorbell.unpark();
                    }
                    // A handler that guessed an address may have rung before this thread knew the kernel.
                    let rung = doorbells.filter(|(_, doorbell)| !doorbell.is_parked());
                    self.rung.extend(rung.map(|(worker, _)| (route.kernel, worker)));
                    if route.layers.grows() {
                        self.thread.growing.insert(route.kernel, Arc::clone(&job.memory));
                    }
                    if job.maps[0].rounds != 0 {
                        let is_own = Arc::ptr_eq(&job.ports.doorbell(0).executor, &self.own.bell);
                        self.with_rounds.push((Arc::clone(&job), is_own));
                    }
                    self.kernels.insert(route.kernel, job);
                    match Directory::places(self.kernels.len()) > self.routes.len() {
                        true => self.routes = routes(self.kernels.values().map(|job| &**job)),
                        false => Directory::insert(&mut self.routes, route),
                    }
                }
                Change::Remove(kernel) => {
                    Directory::remove(&mut self.routes, kernel);
                    self.thread.growing.remove(&kernel);
                    self.with_rounds.retain(|(job, _)| job.ports.id != kernel);
                    has_removed |= self.kernels.remove(&kernel).is_some();
                }
                Change::Stop => return false,
            }
        }
        if has_removed {
            let is_gone = |worker: &mut Active| !self.kernels.contains_key(&worker.job.ports.id);
            for worker in self.active.extract_if(.., is_gone) {
                self.listed.remove(&(worker.job.ports.id, worker.number));
            }
        }
        for (kernel, number) in self.rung.drain(..) {
            if let Some(job) =
                self.kernels.get(&kernel).filter(|_| self.listed.insert((kernel, number)))
            {
                self.active.push(Active { job: Arc::clone(job), number, idle_passes: 0 });
            }
        }
        true
    }

    /// Steps each active worker once, and returns the greatest `Step` among their results.
    #[inline]
    fn pass(&mut self, was_busy: bool) -> Step {
        let (mut result, mut position) = (Step::Idle, std::mem::take(&mut self.resume));
        if !self.with_rounds.is_empty() && self.help() {
            result = Step::Worked;
        }
        let is_crowded = was_busy || self.active.len() > 4;
        while let Some(worker) = self.active.get(position) {
            let is_parking = worker.idle_passes >= PATIENCE;
            if is_parking {
                worker.job.ports.park(worker.number);
            }
            let step = self.step(worker);
            result = result.max(step);
            if step == Step::Idle && is_parking {
                let worker = self.active.swap_remove(position);
                self.listed.remove(&(worker.job.ports.id, worker.number));
                continue;
            }
            let worker = &mut self.active[position];
            worker.idle_passes =
                if step == Step::Idle { worker.idle_passes + u32::from(is_crowded) } else { 0 };
            position += 1;
            if step != Step::Idle && self.own.bell.is_called() {
                self.resume = position % self.active.len();
                return result.max(Step::Worked);
            }
        }
        result
    }

    #[inline]
    fn step(&self, Active { job, number, .. }: &Active) -> Step {
        let map = &job.maps[*number as usize];
        // SAFETY: `kernels` keeps the memory of every route, and this job's, which `allocate` prepared
        // for this actor type. Only this thread has the worker, and only its port fills the mailbox.
        // `choose` found that the processor can run the instance.
        let step = unsafe {
            let directory = Directory::new(
                self.routes.as_ptr().expose_provenance() as u64,
                self.routes.len() as u32,
            );
            self.steps.steps[map.level.0 as usize](Worker::new(map, &directory), &self.thread)
        };
        if step > Step::Blocked {
            self.after_step(job, *number);
        }
        step
    }

    /// Does one task of a kernel that is in a round, and returns whether there was any. A thread takes the kernels whose
    /// workers it has first. So with many kernels, as in an ensemble, each stays on one thread.
    #[inline(never)]
    fn help(&mut self) -> bool {
        let ((first, since), count) = (self.helping, self.with_rounds.len());
        let mut order = [true, false]
            .into_iter()
            .flat_map(|is_own| (first..first + count).map(move |at| (at % count, is_own)));
        let Some((at, _)) =
            order.find(|&(at, is_own)| self.with_rounds[at].1 == is_own && self.help_with(at))
        else {
            return false;
        };
        if count > 1 && (at != first % count || since.elapsed() >= STINT) {
            self.helping = (at + usize::from(at == first % count), Instant::now());
        }
        true
    }

    #[inline]
    fn help_with(&mut self, position: usize) -> bool {
        let ((job, is_own), to_wake) = (&self.with_rounds[position], &self.thread.to_wake);
        // SAFETY: the job keeps its memory, which `allocate` prepared.
        let Some(control) = (unsafe { RoundControl::of(&job.maps[0]) }) else {
            return false;
        };
        // SAFETY: the memory is for this actor type, and `choose` found that the processor can run the instance.
        let has_helped = unsafe { (self.steps.help)(control, self.number, to_wake) };
        self.wake_helpers();
        if to_wake.worker.take() {
            job.ports.doorbell(0).ring();
        }
        let wanted = (*is_own && !has_helped).then(|| control.wanted_room()).flatten();
        let Some((wanted, store)) = wanted.zip(job.memory.rounds.as_ref()) else {
            return has_helped;
        };
        // Only the worker's own thread reaches the states through the worker's map, so no other thread needs the new map.
        let Ok(map) = store.grow(wanted, job.maps[0], &mut HostMover);
        control.end_growth();
        let grown = Arc::new(Job { maps: vec![map], ..Job::clone(job) });
        let active = self.active.iter_mut().map(|worker| &mut worker.job);
        let all =
            active.chain(self.kernels.values_mut()).chain([&mut self.with_rounds[position].0]);
        all.filter(|job| job.ports.id == grown.ports.id).for_each(|job| *job = Arc::clone(&grown));
        true
    }

    #[inline]
    fn wake_helpers(&self) {
        if self.thread.to_wake.helpers.take() {
            self.pool.threads.iter().for_each(|thread| thread.bell.bell.ring());
        }
    }

    /// Wakes whoever the step has given something to do.
    #[inline]
    fn after_step(&self, job: &Job, number: u32) {
        for (kernel, worker) in self.thread.sent_to.borrow_mut().drain(..) {
            if kernel != job.ports.id {
                self.kernels.get(&kernel).inspect(|other| other.ports.doorbell(worker).ring());
            } else if worker != number {
                job.ports.doorbell(worker).ring();
            }
        }
        self.wake_helpers();
        // `stepped` fences, which orders the step before the load of `blocked` below.
        job.observer.stepped(number);
        if self.pool.blocked.load(Relaxed) != 0 {
            let blocked = self.pool.threads.iter().filter(|thread| thread.is_blocked.load(Relaxed));
            blocked.for_each(|thread| thread.bell.bell.ring());
        }
    }

    /// Sleeps, unless one last pass gives a result other than `step`. Returns whether it did give another,
    /// or the thread has been called.
    #[cold]
    fn sleep(&mut self, step: Step) -> bool {
        let (pool, own, is_blocked, mut has_work) =
            (self.pool, self.own, step == Step::Blocked, false);
        self.active.iter().for_each(|worker| worker.job.ports.park(worker.number));
        // The fence in `sleep_unless` orders these two writes against the check for blocked threads in `after_step`.
        own.is_blocked.store(is_blocked, Relaxed);
        pool.blocked.fetch_add(is_blocked.into(), Relaxed);
        own.bell.bell.sleep_unless(is_blocked.then_some(RETRY), || {
            has_work = self.pass(false) != step || own.bell.is_called();
            has_work
        });
        pool.blocked.fetch_sub(is_blocked.into(), Relaxed);
        own.is_blocked.store(false, Relaxed);
        has_work || own.bell.is_called()
    }
}

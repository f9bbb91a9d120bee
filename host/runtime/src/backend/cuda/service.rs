//! The service thread: it serves requests while the grid is away, launches the grid while there is
//! work, and otherwise sleeps.

use std::borrow::Cow;
use std::mem::offset_of;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use warpring_core::raw::{Grid, GridState, PageBudget, Plan};
use zerocopy::{FromZeros, IntoBytes};

use super::exit::Awake;
use super::gpu_lock::{GpuGuard, GpuLock};
use super::growth::GrowingKernels;
use super::jobs::Jobs;
use super::launch::{Launch, Limits};
use super::linger::Linger;
use super::pages::PageStore;
use super::probe::Card;
use super::rounds::{self, RoundRunner};
use super::session::{Block, Session, Stream};
use super::tables::Tables;
use super::{Allocation, DriverRequest, Fill, Memory, Shared};
use crate::model::{Budget, Catalog, Config, Error, ExecutorLimits, Timeline};
use crate::port::{AskLines, Region};

const ANOTHER_HANGS: &str = "another runtime's grid does not leave the GPU";

pub(super) struct Setup {
    pub card: Card,
    pub ptx: &'static str,
    pub catalog: Catalog,
    pub config: Config,
    pub budget: Arc<Budget>,
    pub timeline: Arc<Timeline>,
    pub shared: Arc<Shared>,
}

/// What the service thread hands back once the GPU is ready.
pub(super) struct Started {
    pub capacity: ExecutorLimits,
    /// The device address of the `PageBudget`.
    pub page_budget: u64,
    pub lines: Arc<AskLines>,
}

struct Service {
    session: Session,
    shared: Arc<Shared>,
    budget: Arc<Budget>,
    limits: Limits,
    jobs: Jobs,
    /// The mapped `Grid` with its ask lines, and the `GridState`.
    grid: Block,
    state: Block,
    pages: PageStore,
    /// The limits of the `PageBudget` that the device was last told.
    page_limits: [u64; 3],
    rounds: Option<RoundRunner>,
    growing: GrowingKernels,
    tables: Tables,
    /// How many workers the tables must have room for.
    reserved: usize,
    /// How many blocks are out as `Allocation`s.
    lent: usize,
    /// The last grid may have left work that the host cannot see.
    is_unsettled: bool,
    linger: Linger,
    /// Whether the last grid reached its time limit while it waited for more work, and so is to be launched again.
    lingers: bool,
}

/// The service thread's body.
pub(super) fn run(setup: Setup, ready: &mpsc::Sender<Result<Started, String>>) {
    let (gpu, awake, mut is_abandoned) = (GpuLock::of(setup.card.ordinal), Awake::new(), false);
    let lock =
        awake.during(|| gpu.take(|| is_abandoned = ready.send(Err(ANOTHER_HANGS.into())).is_ok()));
    if is_abandoned {
        return;
    }
    let queue_bytes = (setup.card.memory / 16).min(1 << 30);
    let mut service = match Service::open(setup) {
        Ok(service) => service,
        Err(reason) => return drop(ready.send(Err(reason))),
    };
    // The driver grows its local memory for a program's stack at the first launch, which can fail.
    // An empty grid finds that out while `Backend::Auto` can still take the CPU.
    if let Err(reason) = service.launch(&lock, &awake) {
        service.close();
        return drop(ready.send(Err(reason)));
    }
    drop(lock);
    let capacity = ExecutorLimits {
        lanes: Grid::BLOCK,
        batches: 1,
        has_streams: true,
        executors: service.limits.workers,
        queue_bytes,
        budget: service.budget.setting(),
    };
    let page_budget = service.state.executor_address() + offset_of!(GridState, page_budget) as u64;
    let first_line = service.grid.host_address() + Grid::LINES as u64;
    // SAFETY: the block is zeroed, and every launch serves this many lines. It is only freed once all blocks that were lent
    // have come back, and a kernel's ports keep one.
    let lines = Arc::new(unsafe { AskLines::new(first_line, service.limits.lines()) });
    drop(ready.send(Ok(Started { capacity, page_budget, lines })));
    service.serve(&gpu, &awake);
}

impl Service {
    fn open(
        Setup { card, ptx, catalog, config, budget, timeline, shared }: Setup,
    ) -> Result<Self, String> {
        let session = Session::open(&card, ptx, timeline)?;
        let grid = session.allocate_mapped(Grid::SPAN)?;
        let state = match session.allocate_device(size_of::<GridState>()) {
            Ok(state) => state,
            Err(reason) => {
                session.free(grid);
                return Err(reason);
            }
        };
        let mut service = Self {
            limits: Limits::new(&card, &config, &session),
            pages: PageStore::new(Arc::clone(&budget)),
            page_limits: [0; 3],
            rounds: None,
            growing: GrowingKernels::default(),
            session,
            shared,
            budget,
            jobs: Jobs::default(),
            grid,
            state,
            tables: Tables::default(),
            reserved: 0,
            lent: 0,
            is_unsettled: false,
            linger: Linger::default(),
            lingers: false,
        };
        match RoundRunner::open(&service.session, &card, &catalog) {
            Ok(rounds) => service.rounds = rounds,
            Err(reason) => {
                service.close();
                return Err(reason);
            }
        }
        Ok(service)
    }

    fn serve(mut self, gpu: &Arc<GpuLock>, awake: &Awake) {
        loop {
            if self.shared.requests.lock().waiting.is_empty() && !self.look_for_work() {
                let is_done = || self.lent == 0 && self.shared.requests.lock().stopping;
                if is_done() {
                    break;
                }
                self.jobs.arm_doorbells();
                // The last check for work reads mapped memory, so it holds an `Awake`, which makes the
                // process's exit wait.
                let has_work = || {
                    let _awake = Awake::new();
                    let has_requests = !self.shared.requests.lock().waiting.is_empty();
                    has_requests || self.shared.bell.is_called() || self.has_work() || is_done()
                };
                awake.during(|| self.shared.bell.bell.sleep_unless(None, has_work));
                continue;
            }
            let lock =
                awake.during(|| gpu.take(|| fail(&self.shared, &self.jobs, ANOTHER_HANGS.into())));
            // Only the requests that wait now are handled, so that a stream of them cannot starve the actors.
            let waiting = self.shared.requests.lock().waiting.len();
            for _ in 0..waiting {
                let request = self.shared.requests.lock().waiting.pop_front();
                request.into_iter().for_each(|request| self.handle(request));
                awake.check();
            }
            let start = Instant::now();
            if self.look_for_work()
                && let Err(reason) = self
                    .launch(&lock, awake)
                    .and_then(|()| self.run_rounds(&lock, awake, start.elapsed()))
            {
                fail(&self.shared, &self.jobs, reason);
            }
        }
        refuse_requests(&self.shared, Error::Stopped);
        let _lock = awake.during(|| gpu.take(|| {}));
        self.close();
    }

    fn close(mut self) {
        self.rounds.into_iter().for_each(|rounds| rounds.close(&self.session));
        self.pages.free(&self.session);
        self.tables.free(&self.session);
        for block in [self.grid, self.state] {
            self.session.free(block);
        }
    }

    fn has_work(&self) -> bool {
        self.jobs.has_work()
            || self.is_unsettled && self.jobs.awake().any(|job| job.ports.check().is_ok())
    }

    /// Whether the grid is needed. If not, every inbox is empty or waits for the host.
    fn look_for_work(&mut self) -> bool {
        self.jobs.wake_rung(&self.shared.bell);
        let has_work = self.lingers || self.has_work();
        if !has_work {
            self.jobs.park(|_| true);
        }
        has_work
    }

    fn handle(&mut self, request: DriverRequest) {
        match request {
            DriverRequest::Allocate { plan, seed, reply } => {
                drop(reply.send(self.allocate(|service| service.kernel(&plan, &seed))))
            }
            DriverRequest::Region { size, is_pinned, reply } => {
                drop(reply.send(self.allocate(|service| service.region(size, is_pinned))))
            }
            DriverRequest::Route(job) => {
                let started = job.start(&self.session, Stream::Main, self.session.router_blocks);
                let result = started.and(self.session.wait_for(Stream::Main));
                job.end(result, |reason| fail(&self.shared, &self.jobs, reason));
            }
            DriverRequest::Copy(copy) => copy.serve(&self.session, Stream::Main, |reason| {
                fail(&self.shared, &self.jobs, reason)
            }),
            DriverRequest::Page(page, reply) => match self.pages.read(&self.session, page) {
                Ok(bytes) => drop(reply.send(bytes)),
                Err(reason) => fail(&self.shared, &self.jobs, reason),
            },
            DriverRequest::Attach(job) => {
                self.tables.insert(job.maps[0].route, self.jobs.count() + 1);
                self.growing.add(&job);
                self.jobs.insert(job);
            }
            DriverRequest::Detach(kernel) => {
                if let Some(job) = self.jobs.remove(kernel) {
                    // SAFETY: the grid is away.
                    unsafe { job.ports.leave_lines() };
                    self.growing.remove(kernel);
                    self.tables.remove(kernel);
                }
            }
            DriverRequest::Free(block, workers) => {
                self.session.free(block);
                self.reserved -= workers as usize;
                self.lent -= 1;
            }
            DriverRequest::Flush(reply) => _ = reply.send(()),
        }
    }

    fn lend(&mut self, block: Block, workers: u32) -> Allocation {
        self.lent += 1;
        self.reserved += workers as usize;
        Allocation { block: Some(block), workers, shared: Arc::clone(&self.shared) }
    }

    fn allocate<T>(
        &mut self,
        attempt: impl FnOnce(&mut Self) -> Result<T, String>,
    ) -> Result<T, Error> {
        attempt(self).map_err(|reason| {
            // A lost device fails every call, and a refused allocation only its own.
            match self.session.has_left() {
                Ok(_) => Error::Exhausted(reason),
                Err(_) => {
                    fail(&self.shared, &self.jobs, reason);
                    self.shared.failure()
                }
            }
        })
    }

    fn region(&mut self, size: usize, is_pinned: bool) -> Result<Arc<dyn Region>, String> {
        let allocate = if is_pinned { Session::allocate_mapped } else { Session::allocate_device };
        let block = allocate(&self.session, size)?;
        Ok(Arc::new(self.lend(block, 0)))
    }

    fn kernel(&mut self, plan: &Plan, seed: &[Fill]) -> Result<Memory, String> {
        self.tables.reserve(&self.session, self.reserved + plan.shape.workers as usize)?;
        let shared = self.session.allocate_mapped(plan.shared_size())?;
        let shared = Arc::new(self.lend(shared, 0));
        let private = self.session.allocate_device(plan.private_size())?;
        let seeded = seed.iter().try_for_each(|Fill { offset, bytes, count }| {
            let run = match (*count).min((1usize << 20).div_ceil(bytes.len())) {
                1 => Cow::Borrowed(&bytes[..]),
                times => Cow::Owned(bytes.repeat(times)),
            };
            let total = bytes.len() * count;
            (0..total).step_by(run.len()).try_for_each(|at| {
                (self.session).upload(&private, offset + at, &run[..run.len().min(total - at)])
            })
        });
        let private = Arc::new(self.lend(private, plan.shape.workers));
        seeded.map(|()| Memory { shared, private, layers: Vec::new() })
    }

    /// The grid's argument, with its tables brought up to date.
    fn arguments(&mut self) -> Result<Grid, String> {
        let mut grid = Grid::new_zeroed();
        grid.state = self.state.executor_address();
        self.tables.upload(&self.session, &self.jobs, &mut grid)?;
        Ok(grid)
    }

    /// Tells the device how many overflow pages the budget allows.
    fn update_page_limits(&mut self) -> Result<(), String> {
        let PageBudget { allowed, most, for_one_handler, .. } = self.budget.pages();
        let limits = [allowed, most, for_one_handler];
        if std::mem::replace(&mut self.page_limits, limits) == limits {
            return Ok(());
        }
        self.session.upload(
            &self.state,
            offset_of!(GridState, page_budget.allowed),
            limits.as_bytes(),
        )
    }

    fn grow_kernels(&mut self, was_asked: bool) -> Result<(), String> {
        let Self { session, shared, lent, growing, pages, .. } = self;
        let allocate = |size| {
            // Set memory aside at a refusal. The smaller attempts that follow would otherwise leave none
            // for the messages that are under way.
            let block = session.allocate_device(size).inspect_err(|_| pages.keep_reserve(session));
            let block = Some(block.ok()?);
            *lent += 1;
            Some(Arc::new(Allocation { block, workers: 0, shared: Arc::clone(shared) }) as _)
        };
        growing.serve(session, was_asked, allocate)
    }

    /// Gives the GPU to the kernels that are in the midst of a run, after the grid has `stayed` for this long.
    fn run_rounds(
        &mut self,
        lock: &GpuGuard,
        awake: &Awake,
        stayed: Duration,
    ) -> Result<(), String> {
        if self.jobs.in_rounds().next().is_none() {
            return Ok(());
        }
        let table = self.arguments()?.workers;
        let Self { session, shared, jobs, limits, lent, rounds: Some(runner), .. } = self else {
            return Ok(());
        };
        let are_busy = self.is_unsettled && jobs.awake().any(|job| job.ports.has_actor_traffic());
        // SAFETY: the grid has left, and the table has just been brought up to date.
        unsafe {
            runner.run(
                &mut Launch { session, shared, jobs, limits, lock, awake },
                table,
                (are_busy, stayed),
            )
        }?;
        rounds::grow_kernels(session, jobs, |size| {
            let block = Some(session.allocate_device(size).ok()?);
            *lent += 1;
            Some(Arc::new(Allocation { block, workers: 0, shared: Arc::clone(shared) }) as _)
        })
    }

    /// Launches the grid, and returns once it has left.
    fn launch(&mut self, lock: &GpuGuard, awake: &Awake) -> Result<(), String> {
        self.lingers = false;
        // Memory may have been freed for a kernel that was refused.
        self.grow_kernels(false)?;
        self.update_page_limits()?;
        let arguments = self.arguments()?;
        let Self { session, shared, jobs, limits, linger, .. } = self;
        // SAFETY: the tables are these jobs', and the two blocks are this thread's alone.
        let outcome = unsafe {
            Launch { session, shared, jobs, limits, lock, awake }.run(&self.grid, arguments, linger)
        }?;
        self.lingers = outcome.lingers;
        // Every launch looks at each inbox, so one in which nothing stepped found them all empty.
        let was_cut_short =
            outcome.reasons & (GridState::PANIC | GridState::NO_PAGE | GridState::NO_SLOT) != 0;
        self.is_unsettled = was_cut_short
            || outcome.has_stepped() && jobs.awake().any(|job| job.ports.has_actor_traffic());
        if was_cut_short || outcome.may_have_sent {
            jobs.wake_all();
        } else if !outcome.lingers && !jobs.any_is_rung(&shared.bell) {
            // Nothing is parked if the grid left only to wake another kernel. Otherwise a host that sends
            // to many kernels in turn would need a launch for each message.
            jobs.park(|kernel| outcome.was_idle(kernel));
        }
        self.pages.note_use(outcome.pages_used);
        if outcome.reasons & GridState::NO_SLOT != 0 {
            self.grow_kernels(true)?;
        }
        if outcome.reasons & GridState::NO_PAGE != 0 {
            return self.pages.grow(&self.session, &self.state);
        }
        let is_idle = !self.has_work();
        self.pages.shrink(&self.session, &self.state, is_idle)
    }
}

/// Answers every waiting and later request with `error`. The first error stands.
fn refuse_requests(shared: &Shared, error: Error) {
    let mut requests = shared.requests.lock();
    requests.failure.get_or_insert(error);
    let waiting = std::mem::take(&mut requests.waiting);
    drop(requests);
    waiting.into_iter().for_each(|request| shared.submit(request));
}

/// Gives up on the device: every pending call fails, and no grid is launched again.
pub(super) fn fail(shared: &Shared, jobs: &Jobs, reason: String) {
    refuse_requests(shared, Error::DeviceLost(reason));
    let failure = shared.failure();
    jobs.all().for_each(|job| job.observer.lost(&failure));
}

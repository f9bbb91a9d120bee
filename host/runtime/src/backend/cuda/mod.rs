//! The CUDA back end. A service thread makes every driver call, and this is how the rest of the
//! runtime talks to it. Messages do not pass through it: senders write to mapped memory directly.

mod copies;
pub(crate) mod driver;
mod exit;
pub(crate) mod gpu_lock;
mod growth;
mod jobs;
mod launch;
mod linger;
pub(super) mod others;
mod pages;
mod probe;
mod rounds;
mod router;
mod seating;
mod service;
mod session;
mod side;
mod tables;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;

use futures_channel::oneshot;
use memmap2::MmapRaw;
use warpring_core::raw::{Plan, Shape};

use self::copies::CopyRequest;
use self::launch::Limits;
pub(crate) use self::router::{JobEnd, RouterJob, Workspace};
use self::router::{RouterRequest, Workspaces};
use self::session::Block;
use super::{Fill, Job, Memory, Program, memory, routes};
use crate::model::{Backend, Budget, Config, Device, Error, ExecutorLimits, Timeline};
use crate::port::{AskLines, Doorbell, ExecutorBell, Region};
use crate::util::lock::Mutex;

pub(super) fn devices() -> Result<Vec<Device>, String> {
    let describe = |card: probe::Card| Device {
        backend: Backend::Cuda,
        ordinal: Some(card.ordinal),
        description: format!(
            "{}, compute capability {}.{}, {} multiprocessors, {} MiB{}",
            card.name,
            card.capability.0,
            card.capability.1,
            card.multiprocessors,
            card.memory >> 20,
            if card.watchdog { ", drives a display" } else { "" },
        ),
        problem: card.problem,
    };
    Ok(probe::cards()?.into_iter().map(describe).collect())
}

/// Something for the service thread to do. The grid must leave first, except for the router's jobs and most copies.
enum DriverRequest {
    Allocate {
        plan: Box<Plan>,
        seed: Vec<Fill>,
        reply: oneshot::Sender<Result<Memory, Error>>,
    },
    Region {
        size: usize,
        is_pinned: bool,
        reply: oneshot::Sender<Result<Arc<dyn Region>, Error>>,
    },
    Copy(CopyRequest),
    Route(RouterRequest),
    /// Copies the overflow page at this address.
    Page(u64, oneshot::Sender<Vec<u8>>),
    Attach(Job),
    Detach(u32),
    Free(Block, u32),
    /// Answered once all that came before is done.
    Flush(oneshot::Sender<()>),
}

/// What the service thread shares with the rest of the runtime.
#[derive(Default)]
struct Shared {
    bell: Arc<ExecutorBell>,
    requests: Mutex<Requests>,
    /// While this has another owner, the grid leaves for every copy.
    leaves_for_copies: Arc<()>,
}

#[derive(Default)]
struct Requests {
    waiting: VecDeque<DriverRequest>,
    /// Whether the thread is to end once every `Allocation` has been freed.
    stopping: bool,
    /// Why the thread answers no more: the device failed, or the thread has ended.
    failure: Option<Error>,
}

impl Shared {
    /// Queues a request for the service thread. After a failure only `Detach` and `Free` are queued, so that
    /// nobody waits for a thread that may be stuck behind a hung grid.
    fn submit(&self, request: DriverRequest) {
        let mut requests = self.requests.lock();
        match (requests.failure.clone(), request) {
            (None, request)
            | (_, request @ (DriverRequest::Detach(_) | DriverRequest::Free(..))) => {
                requests.waiting.push_back(request);
            }
            (Some(failure), request) => {
                drop(requests);
                if let DriverRequest::Attach(job) = &request {
                    job.observer.lost(&failure);
                }
                return;
            }
        }
        drop(requests);
        self.bell.bell.ring();
    }

    /// Takes the next request, if it can be served while the grid runs.
    fn take_for_side(&self, limits: &Limits) -> Option<DriverRequest> {
        self.requests.lock().waiting.pop_front_if(|next| self.goes_beside_grid(next, limits))
    }

    /// Whether the next request needs the grid to leave.
    fn needs_driver(&self, limits: &Limits) -> bool {
        self.requests
            .lock()
            .waiting
            .front()
            .is_some_and(|next| !self.goes_beside_grid(next, limits))
    }

    fn goes_beside_grid(&self, request: &DriverRequest, limits: &Limits) -> bool {
        match request {
            DriverRequest::Copy(copy) => {
                copy.is_small() && Arc::strong_count(&self.leaves_for_copies) == 1
            }
            DriverRequest::Route(_) => limits.router_blocks != 0,
            _ => false,
        }
    }

    /// Why a request was dropped unanswered.
    fn failure(&self) -> Error {
        self.requests.lock().failure.clone().unwrap_or(Error::Stopped)
    }
}

/// A block of memory that goes back to the service thread when dropped, since freeing it waits for the grid.
struct Allocation {
    block: Option<Block>,
    /// How many entries of the grid's table of workers are reserved until this is freed.
    workers: u32,
    shared: Arc<Shared>,
}

// SAFETY: the addresses and the size are those of its block, which it keeps until it is dropped.
unsafe impl Region for Allocation {
    fn host_address(&self) -> u64 {
        self.block.as_ref().map_or(0, Region::host_address)
    }

    fn executor_address(&self) -> u64 {
        self.block.as_ref().map_or(0, Region::executor_address)
    }

    fn size(&self) -> usize {
        self.block.as_ref().map_or(0, Region::size)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.shared.submit(DriverRequest::Free(block, self.workers));
        }
    }
}

pub(crate) struct Gpu {
    pub(super) name: String,
    pub(super) card: probe::Card,
    capacity: ExecutorLimits,
    /// The device address of the `PageBudget`.
    page_budget: u64,
    /// The budget of the GPU's memory. Its count of pages is as of the grid's last leave.
    pub(super) budget: Arc<Budget>,
    pub(super) lines: Arc<AskLines>,
    workspaces: Arc<Workspaces>,
    shared: Arc<Shared>,
}

impl Gpu {
    pub(super) fn start(
        program: Program,
        config: &Config,
        timeline: Arc<Timeline>,
    ) -> Result<Self, String> {
        let card = probe::choose(config.device)?;
        let ptx = program.ptx.ok_or_else(|| {
            format!("`{}` has no device code: get it from `include_program!`", program.catalog.name)
        })?;
        let (name, shared, (ready, started)) =
            (card.name.clone(), Arc::<Shared>::default(), mpsc::channel());
        let budget = Arc::new(Budget::new(config.memory_budget, card.memory as u64, false));
        let setup = service::Setup {
            card: card.clone(),
            ptx,
            catalog: program.catalog,
            config: config.clone(),
            budget: Arc::clone(&budget),
            timeline,
            shared: Arc::clone(&shared),
        };
        (thread::Builder::new().name("warpring-cuda".into()))
            .spawn(move || service::run(setup, &ready))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let service::Started { capacity, page_budget, lines } =
            started.recv().map_err(|error| error.to_string())??;
        let workspaces = Arc::new(Mutex::new(Some(Vec::new())));
        Ok(Self { name, card, capacity, page_budget, budget, lines, workspaces, shared })
    }

    pub(super) fn capacity(&self) -> ExecutorLimits {
        self.capacity
    }

    pub(super) fn page_budget(&self) -> u64 {
        self.page_budget
    }

    pub(super) async fn region(&self, size: usize) -> Result<Arc<dyn Region>, Error> {
        self.allocate_region(size, false).await
    }

    async fn allocate_region(
        &self,
        size: usize,
        is_pinned: bool,
    ) -> Result<Arc<dyn Region>, Error> {
        let (reply, region) = oneshot::channel();
        self.shared.submit(DriverRequest::Region { size, is_pinned, reply });
        region.await.unwrap_or_else(|_| Err(self.shared.failure()))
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
        let (reply, done) = oneshot::channel();
        let (region, bytes) = (Arc::clone(region), bytes.into());
        self.shared.submit(DriverRequest::Copy(CopyRequest::Upload {
            region,
            offset,
            bytes,
            reply,
        }));
        done.await.map_err(|_| self.shared.failure())
    }

    pub(super) fn leave_for_copies(&self) -> Arc<()> {
        Arc::clone(&self.shared.leaves_for_copies)
    }

    pub(super) async fn gather(
        &self,
        region: Arc<dyn Region>,
        ranges: Vec<Range<usize>>,
    ) -> Result<(Arc<dyn Region>, Vec<Range<usize>>), Error> {
        let mut end = 0;
        let place = |range: &Range<usize>| {
            end += range.len();
            end - range.len()..end
        };
        let places = ranges.iter().map(place).collect();
        let ((reply, copied), copy) = (oneshot::channel(), memory::map(end.max(1))?);
        self.shared.submit(DriverRequest::Copy(CopyRequest::Gather {
            region,
            ranges,
            copy,
            reply,
        }));
        Ok((Arc::new(MmapRaw::from(copied.await.map_err(|_| self.shared.failure())?)), places))
    }

    /// # Safety
    ///
    /// As for `Executor::read_page`.
    pub(super) async unsafe fn read_page(&self, page: u64) -> Result<Vec<u8>, Error> {
        let (reply, copied) = oneshot::channel();
        self.shared.submit(DriverRequest::Page(page, reply));
        copied.await.map_err(|_| self.shared.failure())
    }

    pub(super) async fn allocate(&self, plan: &Plan, seed: Vec<Fill>) -> Result<Memory, Error> {
        let (reply, memory) = oneshot::channel();
        self.shared.submit(DriverRequest::Allocate { plan: Box::new(*plan), seed, reply });
        memory.await.unwrap_or_else(|_| Err(self.shared.failure()))
    }

    pub(super) fn attach(
        &self,
        id: u32,
        shape: &Shape,
        job: impl FnOnce(Vec<Doorbell>) -> Job,
    ) -> Result<(), Error> {
        let doorbells = (0..shape.workers)
            .map(|worker| Doorbell::new(Arc::clone(&self.shared.bell), Some((id, worker))));
        self.shared.submit(DriverRequest::Attach(job(doorbells.collect())));
        Ok(())
    }

    pub(super) fn detach(&self, kernel: u32) {
        self.shared.submit(DriverRequest::Detach(kernel));
    }

    pub(super) fn stop(&self) {
        *self.workspaces.lock() = None;
        self.shared.requests.lock().stopping = true;
        self.shared.bell.bell.ring();
    }

    pub(super) async fn flush(&self) {
        let (reply, flushed) = oneshot::channel();
        self.shared.submit(DriverRequest::Flush(reply));
        // If it is dropped unanswered, either the device failed or the thread has ended.
        let _ = flushed.await;
    }

    pub(super) async fn stopped(&self) -> Result<(), Error> {
        self.flush().await;
        match self.shared.failure() {
            Error::Stopped => Ok(()),
            failure => Err(failure),
        }
    }
}

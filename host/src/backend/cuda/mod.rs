//! The CUDA back end. A service thread makes every driver call, and this is how the rest of the
//! runtime talks to it. Messages do not pass through it: senders write to mapped memory directly.

#[cfg(feature = "bench")]
pub(crate) mod bare;
mod driver;
#[cfg(feature = "bench")]
mod lab;
mod probe;
mod residence;
mod service;
mod session;
mod turn;

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::thread;

use futures_channel::oneshot;
use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;
use warpring_core::raw::{Grid, Plan};

use self::session::Block;
use super::{Bell, Config, Job, Memory, Region, memory, routes};
use crate::engine::{Fill, KernelCore};
use crate::trace::Timeline;
use crate::{Backend, Device, Error, Program};

/// Each worker polls its mailbox over PCIe, so by default a kernel has few.
const MAX_DEFAULT_WORKERS: u32 = 64;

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

/// Something that the service thread does while its grid is away.
enum Request {
    Allocate {
        plan: Box<Plan>,
        seed: Vec<Fill>,
        reply: oneshot::Sender<Result<Memory, Error>>,
    },
    Region {
        size: usize,
        is_shared: bool,
        reply: oneshot::Sender<Result<Arc<dyn Region>, Error>>,
    },
    Upload {
        region: Arc<dyn Region>,
        offset: usize,
        bytes: Vec<u8>,
        reply: oneshot::Sender<()>,
    },
    /// Copies a private region into a new mapping.
    Mirror {
        region: Arc<dyn Region>,
        copy: MmapMut,
        reply: oneshot::Sender<MmapMut>,
    },
    Attach(Job),
    Detach(u32),
    Free(Block, u32),
    /// Answered once all that came before is done.
    Flush(oneshot::Sender<()>),
}

/// What the service thread shares.
#[derive(Default)]
struct Desk {
    bell: Arc<Bell>,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    requests: VecDeque<Request>,
    /// The thread is to end once every block has come back.
    stopping: bool,
    /// Why the thread answers no more: the device failed, or the thread has ended.
    failure: Option<Error>,
}

impl Desk {
    /// After a failure nobody waits for the service thread, which may be stuck behind a hung grid.
    fn submit(&self, request: Request) {
        let mut inbox = self.inbox.lock();
        match (inbox.failure.clone(), request) {
            (None, request) | (_, request @ (Request::Detach(_) | Request::Free(..))) => {
                inbox.requests.push_back(request);
            }
            (Some(failure), request) => {
                drop(inbox);
                if let Request::Attach(job) = &request {
                    job.core.abandon(&failure);
                }
                return;
            }
        }
        drop(inbox);
        self.bell.ring();
    }

    /// Why a request was dropped unanswered.
    fn failure(&self) -> Error {
        self.inbox.lock().failure.clone().unwrap_or(Error::Stopped)
    }
}

/// A block that goes back to the service thread, since freeing it waits for the grid.
struct Allocation {
    block: Option<Block>,
    /// The entries that it holds in the table of workers.
    workers: u32,
    desk: Arc<Desk>,
}

// SAFETY: the driver aligns allocations to at least 256 bytes, and the service thread keeps its
// context until every block has come back.
unsafe impl Region for Allocation {
    fn host_address(&self) -> u64 {
        self.block.as_ref().map_or(0, |block| block.host)
    }

    fn executor_address(&self) -> u64 {
        self.block.as_ref().map_or(0, |block| block.device)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.desk.submit(Request::Free(block, self.workers));
        }
    }
}

pub(crate) struct Gpu {
    pub(super) name: String,
    desk: Arc<Desk>,
}

impl Gpu {
    pub(super) fn start(
        program: Program,
        config: &Config,
        timeline: Arc<Timeline>,
    ) -> Result<Self, String> {
        let card = probe::choose(config.device)?;
        let ptx = program.ptx.ok_or_else(|| {
            format!("`{}` has no device code: get it from `include_program!`", program.name)
        })?;
        let gpu = Self { name: card.name.clone(), desk: Arc::default() };
        let (desk, config) = (Arc::clone(&gpu.desk), config.clone());
        let (ready, started) = mpsc::channel();
        (thread::Builder::new().name("warpring-cuda".into()))
            .spawn(move || service::run(&card, ptx, config, timeline, desk, &ready))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        started.recv().map_err(|error| error.to_string())??;
        Ok(gpu)
    }

    pub(super) fn default_workers(&self, actors: u32) -> u32 {
        actors.div_ceil(32).min(MAX_DEFAULT_WORKERS)
    }

    pub(super) fn team(&self) -> (u32, u32) {
        (Grid::BLOCK, 1)
    }

    pub(super) async fn region(
        &self,
        size: usize,
        is_shared: bool,
    ) -> Result<Arc<dyn Region>, Error> {
        let (reply, region) = oneshot::channel();
        self.desk.submit(Request::Region { size, is_shared, reply });
        region.await.unwrap_or_else(|_| Err(self.desk.failure()))
    }

    /// # Safety
    ///
    /// The bytes fit in the region from `offset` on. The copy is made while the grid is away.
    pub(super) async unsafe fn upload(
        &self,
        region: &Arc<dyn Region>,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let (reply, done) = oneshot::channel();
        self.desk.submit(Request::Upload {
            region: Arc::clone(region),
            offset,
            bytes: bytes.into(),
            reply,
        });
        done.await.map_err(|_| self.desk.failure())
    }

    pub(super) async fn mirror(
        &self,
        region: Arc<dyn Region>,
        size: usize,
    ) -> Result<Arc<dyn Region>, Error> {
        let (reply, copied) = oneshot::channel();
        self.desk.submit(Request::Mirror { region, copy: memory::map(size)?, reply });
        Ok(Arc::new(MmapRaw::from(copied.await.map_err(|_| self.desk.failure())?)))
    }

    pub(super) async fn allocate(&self, plan: Plan, seed: Vec<Fill>) -> Result<Memory, Error> {
        let (reply, memory) = oneshot::channel();
        self.desk.submit(Request::Allocate { plan: Box::new(plan), seed, reply });
        memory.await.unwrap_or_else(|_| Err(self.desk.failure()))
    }

    pub(super) fn attach(
        &self,
        workers: u32,
        job: impl FnOnce(Vec<Arc<Bell>>) -> Result<Job, Error>,
    ) -> Result<Arc<KernelCore>, Error> {
        let job = job(vec![Arc::clone(&self.desk.bell); workers as usize])?;
        let core = Arc::clone(&job.core);
        self.desk.submit(Request::Attach(job));
        Ok(core)
    }

    pub(super) fn detach(&self, kernel: u32) {
        self.desk.submit(Request::Detach(kernel));
    }

    pub(super) fn stop(&self) {
        self.desk.inbox.lock().stopping = true;
        self.desk.bell.ring();
    }

    pub(super) async fn flush(&self) {
        let (reply, flushed) = oneshot::channel();
        self.desk.submit(Request::Flush(reply));
        // If it is dropped unanswered, either the device failed or the thread has ended.
        let _ = flushed.await;
    }

    pub(super) async fn stopped(&self) -> Result<(), Error> {
        self.flush().await;
        match self.desk.failure() {
            Error::Stopped => Ok(()),
            failure => Err(failure),
        }
    }
}

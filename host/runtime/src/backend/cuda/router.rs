//! Launches of the router, and the memory that it works in.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Weak};

use futures_channel::oneshot;
use warpring_core::raw::RouterLaunch;

use super::session::{Session, Stream};
use super::{DriverRequest, Gpu};
use crate::model::Error;
use crate::port::Region;
use crate::util::lock::Mutex;

/// How many workspaces are kept for later calls. To allocate or free one, the grid has to leave.
const MOST_KEPT: usize = 16;
const LEAST_SIZE: usize = 1 << 20;

/// The regions of the workspaces that are not in use, the latest last. `None` once the runtime stops.
pub(super) type Workspaces = Mutex<Option<Vec<[Arc<dyn Region>; 2]>>>;

/// Device memory for one parcel, and pinned memory that mirrors the start of it. It may hold what an earlier parcel left.
pub(crate) struct Workspace {
    pub host: Arc<dyn Region>,
    pub device: Arc<dyn Region>,
    pool: Weak<Workspaces>,
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let Some(kept) = &mut *pool.lock()
        {
            kept.push([Arc::clone(&self.host), Arc::clone(&self.device)]);
            kept.drain(..kept.len().saturating_sub(MOST_KEPT));
        }
    }
}

/// Copies to the device, launches of the router, and copies back, in that order.
pub(crate) struct RouterJob {
    pub space: Arc<Workspace>,
    pub uploads: Vec<Range<usize>>,
    /// Each launch, with the number of warps that it has work for.
    pub launches: Vec<(RouterLaunch, u32)>,
    pub downloads: Vec<Range<usize>>,
    /// Keeps alive the other memory that the parcel points to.
    pub _owners: Arc<dyn Any + Send + Sync>,
}

/// Gives `Ok` when a job is over, and is cancelled if the device fails.
pub(crate) type JobEnd = oneshot::Receiver<()>;

pub(super) struct RouterRequest(RouterJob, oneshot::Sender<()>);

impl RouterRequest {
    /// Queues the job, with at most this many blocks in a launch. The caller keeps the request until the stream is idle.
    pub fn start(&self, session: &Session, stream: Stream, blocks: u32) -> Result<(), String> {
        let RouterJob { space, uploads, launches, downloads, .. } = &self.0;
        let ends = |range: &Range<usize>| {
            assert!(range.end <= space.host.size());
            (space.host.host_address() + range.start as u64, (&*space.device, range.start))
        };
        // SAFETY: the host's range is pinned, and `Gpu::route` asks that nobody uses it until the job is over. That call also
        // vouches for the launches.
        unsafe {
            for range in uploads.iter().filter(|range| !range.is_empty()) {
                let (host, device) = ends(range);
                session.queue_upload(stream, host, device, range.len())?;
            }
            for &(launch, warps) in launches {
                let wanted = warps.div_ceil(RouterLaunch::BLOCK / 32);
                session.launch_router(stream, wanted.min(blocks).max(1), launch)?;
            }
            for range in downloads.iter().filter(|range| !range.is_empty()) {
                let (host, device) = ends(range);
                session.queue_download(stream, host, device, range.len())?;
            }
        }
        Ok(())
    }

    /// Reports the job's result. On an error it calls `fail` before it drops `reply`, so that the waiting
    /// caller finds the reason.
    pub fn end(self, result: Result<(), String>, fail: impl FnOnce(String)) {
        let Self(job, reply) = self;
        drop(job);
        match result {
            Ok(()) => _ = reply.send(()),
            Err(reason) => fail(reason),
        }
    }
}

impl Gpu {
    /// A workspace that has at least this many bytes of pinned and of device memory.
    pub(crate) async fn workspace(&self, sizes: [usize; 2]) -> Result<Arc<Workspace>, Error> {
        let fits =
            |regions: &[Arc<dyn Region>; 2]| (0..2).all(|it| regions[it].size() >= sizes[it]);
        let kept = self.workspaces.lock().as_mut().and_then(|kept| {
            let smallest = (0..kept.len())
                .filter(|&at| fits(&kept[at]))
                .min_by_key(|&at| kept[at][1].size())?;
            Some(kept.remove(smallest))
        });
        let [host, device] = match kept {
            Some(regions) => regions,
            None => {
                let [host, device] = sizes.map(|size| size.max(LEAST_SIZE).next_power_of_two());
                let regions =
                    (self.allocate_region(host, true), self.allocate_region(device, false));
                let (host, device) = futures_lite::future::try_zip(regions.0, regions.1).await?;
                [host, device]
            }
        };
        Ok(Arc::new(Workspace { host, device, pool: Arc::downgrade(&self.workspaces) }))
    }

    /// Queues a job. Jobs, and all other requests to the service thread, are done in their order.
    ///
    /// # Safety
    ///
    /// Each launch will meet the requirements of `raw::route`. Nobody writes the pinned memory that is uploaded, or uses
    /// that which is downloaded to, until the job is over.
    pub(crate) unsafe fn route(&self, job: RouterJob) -> JobEnd {
        let (reply, end) = oneshot::channel();
        self.shared.submit(DriverRequest::Route(RouterRequest(job, reply)));
        end
    }

    /// Why a job was cancelled.
    pub(crate) fn failure(&self) -> Error {
        self.shared.failure()
    }
}

//! One stay of the grid on the GPU, from launch to leave.
//!
//! Leaving loses nothing, because a step keeps all that it knows in memory. A message that races
//! the leave is still in its mailbox, where the service thread finds it before it sleeps.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use warpring_core::raw::{Directory, Grid, Stamp, WorkerMap};

use super::probe::Card;
use super::service::fail;
use super::session::{Block, Session};
use super::turn::Turn;
use super::{Config, Desk, Job};
use crate::Trace;

/// How long the grid stays with nothing to do.
const IDLE: Duration = Duration::from_millis(5);
/// How long it stays while another runtime waits for the GPU.
const SLICE: Duration = Duration::from_millis(2);
/// Far below the few seconds after which a display's watchdog ends a kernel.
const WATCHDOG_LEASE: Duration = Duration::from_millis(100);
/// How often the host looks at the grid, when nobody is about to be woken.
const NAP: Duration = Duration::from_micros(50);

pub(super) struct Limits {
    lease: Duration,
    blocks: u32,
    stall_timeout: Duration,
}

impl Limits {
    pub fn new(card: &Card, config: &Config, resident_blocks: u32) -> Self {
        Self {
            lease: config.lease.min(if card.watchdog { WATCHDOG_LEASE } else { Duration::MAX }),
            blocks: ((f64::from(resident_blocks) * config.device_share) as u32)
                .clamp(1, Grid::MAX_BLOCKS),
            stall_timeout: config.stall_timeout,
        }
    }
}

pub(super) fn has_work(jobs: &[Job]) -> bool {
    (jobs.iter().filter(|job| job.core.check().is_ok()))
        .any(|job| job.core.ports.iter().any(|port| port.has_work()))
}

pub(super) struct Residence<'a> {
    pub session: &'a Session,
    pub desk: &'a Desk,
    pub jobs: &'a [Job],
    pub limits: &'a Limits,
    pub turn: &'a Turn,
}

impl Residence<'_> {
    /// Returns whether any worker stepped, or broke off.
    ///
    /// # Safety
    ///
    /// `grid` is a mapped block of a `Grid`'s size that nothing else uses, and `table` holds the
    /// maps of `jobs`, and then their directory.
    pub unsafe fn run(&self, grid: &Block, table: &Block) -> Result<bool, String> {
        let workers = self.jobs.iter().map(|job| job.maps.len() as u64).sum::<u64>();
        let (warps, start) = (workers.min(self.limits.blocks.into()) as u32, SystemTime::now());
        let mut marks: Vec<_> = self.marks().collect();
        let host = with_exposed_provenance_mut::<Grid>(grid.host as usize);
        // SAFETY: no grid is running, so the block is the host's until the launch, and afterwards
        // only its two atomic words are touched. The jobs keep their memory, and freeing it waits
        // for the grid.
        let (stop, broken) = unsafe {
            let arguments = &mut *host;
            arguments.workers = table.device;
            arguments.worker_count = workers;
            arguments.routes = table.device + workers * size_of::<WorkerMap>() as u64;
            arguments.route_count = Directory::places(self.jobs.len()) as u64;
            arguments.wall_micros = Stamp::wall().micros();
            arguments.lease_nanos = self.limits.lease.as_nanos().try_into().unwrap_or(u64::MAX);
            (arguments.stop, arguments.broken) = (0, 0);
            self.session.launch(warps, grid.device)?;
            (
                AtomicU64::from_ptr(&raw mut (*host).stop),
                AtomicU64::from_ptr(&raw mut (*host).broken),
            )
        };

        let launched = Instant::now();
        let (mut moved, mut queried, mut stopped) = (launched, launched, None);
        let (mut hung, mut stepped) = (false, false);
        loop {
            let now = Instant::now();
            if self.pump(&mut marks) {
                (moved, stepped) = (now, true);
            }
            if stopped.is_none()
                && (broken.load(Relaxed) != 0 || self.should_leave(now - launched, now - moved))
            {
                stop.store(1, Relaxed);
                stopped = Some(now);
            }
            if stopped.is_some() || now - queried >= NAP {
                queried = now;
                let left = self.session.has_left();
                if left != Ok(false) {
                    // After an error the grid may live on, and a free would wait for it.
                    stop.store(1, Relaxed);
                    self.session
                        .timeline
                        .note(|| Trace::Launch { warps, span: start..SystemTime::now() });
                    stepped |= self.pump(&mut marks);
                    return left.map(|_| stepped || broken.load(Relaxed) != 0);
                }
            }
            if !hung && stopped.is_some_and(|at| now - at.max(moved) > self.limits.stall_timeout) {
                // A kernel cannot be killed. Everyone is told, and this thread alone waits on.
                hung = true;
                self.turn.report_hang();
                let waited = self.limits.stall_timeout;
                let reason =
                    format!("the grid has not left after {waited:?}: does a handler never return?");
                fail(self.desk, self.jobs, reason);
            }
            let is_awaited = || self.jobs.iter().any(|job| job.core.is_awaited());
            if hung {
                thread::sleep(WATCHDOG_LEASE);
            } else if stopped.is_some_and(|at| now - at < NAP) || now - moved < NAP && is_awaited()
            {
                thread::yield_now();
            } else {
                thread::sleep(NAP);
            }
        }
    }

    fn should_leave(&self, stayed: Duration, quiet: Duration) -> bool {
        let is_idle = || !has_work(self.jobs);
        let inbox = self.desk.inbox.lock();
        let is_needed = !inbox.requests.is_empty();
        drop(inbox);
        // The warps keep the lease themselves, since this thread may be stuck in the driver behind
        // a call that waits for them. This is for a device timer that has stopped.
        is_needed
            || stayed >= self.limits.lease
            || quiet >= IDLE && is_idle()
            || self.turn.is_wanted() && (stayed >= SLICE || is_idle())
    }

    fn marks(&self) -> impl Iterator<Item = u64> {
        (self.jobs.iter()).flat_map(|job| job.core.ports.iter().map(|port| port.mark()))
    }

    /// Does for the warps what a CPU thread does after its own step. Returns whether any stepped.
    fn pump(&self, marks: &mut [u64]) -> bool {
        let workers = (self.jobs.iter())
            .flat_map(|job| (0..job.core.workers()).map(move |number| (job, number)));
        let mut moved = false;
        for ((job, number), (seen, mark)) in workers.zip(marks.iter_mut().zip(self.marks())) {
            if std::mem::replace(seen, mark) != mark {
                job.core.stepped(number);
                moved = true;
            }
        }
        moved
    }
}

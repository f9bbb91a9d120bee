//! One stay of the grid on the GPU, from launch to leave.
//!
//! Leaving loses nothing, because a step keeps all that it knows in memory. A message that races
//! the leave is still in its stream, where the service thread finds it before it sleeps.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use warpring_core::raw::{
    ActivityWords, Change, ChangeLog, Direct, GatewayMap, Grid, HostWord, Stamp,
};
use zerocopy::IntoBytes;

use super::exit::{self, Awake};
use super::gpu_lock::GpuGuard;
use super::jobs::Jobs;
use super::linger::{IDLE, Linger};
use super::probe::Card;
use super::service::fail;
use super::session::{Block, Session};
use super::side::SideStream;
use super::{Job, Shared};
use crate::backend::Observer;
use crate::model::{Config, Trace};
use crate::port::{Ports, Region};

/// How long the grid stays while another runtime or a kernel's rounds wait for the GPU.
pub(super) const SLICE: Duration = Duration::from_millis(2);
/// The longest that the grid stays on a GPU that drives a display. It is far below the few seconds after
/// which the display's watchdog ends a CUDA kernel.
pub(super) const WATCHDOG_LEASE: Duration = Duration::from_millis(100);
/// How often the host looks at the grid, when nobody is about to be woken.
pub(super) const NAP: Duration = Duration::from_micros(50);
/// The runtime gives up on a grid that was told to leave after this many stall timeouts. That loses every actor on the
/// device, so a handler that is only slow gets far longer than the one timeout after which it is reported.
const GIVE_UP_AFTER: u32 = 6;

pub(super) struct Limits {
    pub lease: Duration,
    pub patience: Duration,
    /// The most warps that serve streams, and that step workers.
    gateways: u32,
    pub workers: u32,
    /// How many warps serve nothing but ask lines. A small grid spares none.
    line_warps: u32,
    /// How many blocks of the router fit beside the largest grid.
    pub router_blocks: u32,
}

impl Limits {
    pub fn new(card: &Card, config: &Config, session: &Session) -> Self {
        let resident_blocks = session.resident_blocks;
        let blocks =
            ((f64::from(resident_blocks) * config.device_share) as u32).max(Grid::MIN_BLOCKS);
        let gateways = (blocks / 32).clamp(1, GatewayMap::MAX_COUNT);
        let line_warps = (blocks / 64).min(Direct::COUNT);
        Self {
            lease: config.lease.min(if card.watchdog { WATCHDOG_LEASE } else { Duration::MAX }),
            patience: config.stall_timeout.saturating_mul(GIVE_UP_AFTER),
            gateways,
            workers: (blocks - gateways - line_warps - 1).min(ActivityWords::MAX_WARPS),
            line_warps,
            router_blocks: session.router_blocks * resident_blocks.saturating_sub(blocks)
                / resident_blocks,
        }
    }

    /// How many ask lines the runtime has.
    pub fn lines(&self) -> u32 {
        self.line_warps.max(2)
    }
}

/// What a grid left behind.
pub(super) struct Outcome {
    /// The kernels that the grid polled, in the order of their numbers.
    seen: Vec<Seen>,
    /// Whether a handler's message may have gone to some inbox.
    pub may_have_sent: bool,
    /// Whether the grid stayed for as long as it may (`Limits::lease`), and more work is expected.
    pub lingers: bool,
    /// Copies of the `Grid` fields with the same names, taken after the grid left.
    pub reasons: u64,
    pub pages_used: u64,
}

impl Outcome {
    pub fn has_stepped(&self) -> bool {
        self.seen.iter().any(|seen| seen.has_stepped)
    }

    /// Whether the grid had this kernel, and found nothing to do for it.
    pub fn was_idle(&self, kernel: u32) -> bool {
        let place = self.seen.binary_search_by_key(&kernel, |seen| seen.kernel);
        place.is_ok_and(|place| !self.seen[place].has_stepped)
    }
}

pub(super) struct Launch<'a> {
    pub session: &'a Session,
    pub shared: &'a Shared,
    pub jobs: &'a mut Jobs,
    pub limits: &'a Limits,
    pub lock: &'a GpuGuard,
    pub awake: &'a Awake,
}

/// What the host last saw of one kernel.
struct Seen {
    kernel: u32,
    has_stepped: bool,
    /// The kernel's `Ports::starts` and `Ports::ends` before the launch, if it had nothing under way.
    quiet_at: Option<[u64; 2]>,
    /// How far its rounds had come.
    round_progress: u64,
    /// The stream's tail when its waiting senders were last woken.
    stream: Option<u64>,
}

impl Seen {
    fn new(ports: &Ports) -> Self {
        let counts = [ports.starts(), ports.ends()];
        Self {
            kernel: ports.id,
            has_stepped: false,
            quiet_at: ports.seems_quiet().then_some(counts),
            round_progress: ports.round_progress(),
            stream: None,
        }
    }

    /// Wakes the askers that have their replies, and the senders that wait for the stream. Returns whether the kernel's
    /// rounds have got on.
    fn update(&mut self, ports: &Ports, observer: &dyn Observer) -> bool {
        ports.wake_answered();
        let tail = ports.stream_position().map(|[_, tail]| tail);
        if tail != self.stream && ports.take_stream_wait() {
            self.stream = tail;
            (0..ports.workers()).for_each(|worker| observer.stepped(worker));
        }
        let progress = ports.round_progress();
        let moved = std::mem::replace(&mut self.round_progress, progress) != progress;
        self.has_stepped |= moved;
        moved
    }
}

impl Launch<'_> {
    /// Launches a grid with the tables and the state of `arguments`, and waits until it has left.
    ///
    /// # Safety
    ///
    /// `block` is a mapped block of `Grid::SPAN` bytes, whose `Grid` nothing else uses. The tables are those of
    /// `jobs`, and the state is valid.
    pub unsafe fn run(
        &mut self,
        block: &Block,
        mut arguments: Grid,
        linger: &mut Linger,
    ) -> Result<Outcome, String> {
        let workers = arguments.worker_count.clamp(1, self.limits.workers.into());
        arguments.gateway_warps = arguments.gateway_count.clamp(1, self.limits.gateways.into());
        (arguments.line_count, arguments.line_warps) =
            (self.limits.lines().into(), self.limits.line_warps.into());
        arguments.wall_micros = Stamp::wall().micros();
        arguments.lease_nanos = self.limits.lease.as_nanos().try_into().unwrap_or(u64::MAX);
        let is_empty = self.jobs.awake().len() == 0;
        arguments.signals = u64::from(is_empty) * Grid::STOP;
        let gateways = 1 + arguments.gateway_warps + arguments.line_warps;
        let (warps, start) = ((gateways + workers) as u32, SystemTime::now());
        let mut seen: Vec<_> = self.jobs.awake().map(|job| Seen::new(&job.ports)).collect();
        // SAFETY: the block has a log there, which only this thread and the grid use.
        let mut log = (unsafe { ChangeLog::at(block.host_address() + Grid::LOG as u64) }, 0);
        log.0.clear();
        // SAFETY: no grid is running, so the block is the host's until the launch, and afterwards only
        // its atomic words are touched. The jobs keep their memory, and freeing it waits for the grid.
        let [signals, has_started, reasons, pages_used] = unsafe {
            (block as &dyn Region)
                .edit(0..size_of::<Grid>(), |to| to.copy_from_slice(arguments.as_bytes()));
            self.session.launch(warps, block.executor_address())?;
            [
                offset_of!(Grid, signals),
                offset_of!(Grid, has_started),
                offset_of!(Grid, reasons),
                offset_of!(Grid, pages_used),
            ]
            .map(|offset| HostWord::at(block.host_address() + offset as u64))
        };

        // Timeouts count from when the grid sets `has_started`, since a launch can wait long behind other CUDA kernels.
        let launched = Instant::now();
        let (mut started, mut moved, mut queried, mut stopped) =
            (launched, launched, launched, None);
        let (mut is_hung, mut side) = (false, SideStream::default());
        loop {
            let now = Instant::now();
            if has_started.load() == 0 {
                (started, moved) = (now, now);
                self.shared.bell.delays.fetch_add((now - launched > IDLE).into(), Relaxed);
            }
            // Whether to serve requests beside the grid. Once it has started, all that was queued before it
            // is over, such as the clearing of new memory. Requests pause when it is told to leave, but a
            // grid that is slow to leave must not hold them up.
            let takes_more = has_started.load() != 0 && stopped.is_none_or(|at| now - at > IDLE);
            if side.serve(self, takes_more) && stopped.is_none() {
                moved = now;
            }
            if self.poll_workers(&mut seen, &mut log) {
                moved = now;
                linger.note_work(now);
                if stopped.is_none() && self.jobs.any_is_parked() && self.may_have_sent(&seen) {
                    stopped = Some(now);
                }
            }
            if stopped.is_none()
                && (is_empty
                    || self.should_leave(now - started, now - moved, linger.expects_work(now)))
            {
                stopped = Some(now);
            }
            let is_exiting = exit::is_exiting();
            if (stopped.is_some() || is_exiting) && signals.load() != Grid::STOP {
                signals.store(Grid::STOP);
            }
            if is_exiting {
                self.awake.check();
            }
            if stopped.is_some() || now - queried >= NAP {
                queried = now;
                let has_left = self.session.has_left();
                if has_left != Ok(false) {
                    // After an error the grid may live on, and a free would wait for it.
                    signals.store(Grid::STOP);
                    if !is_empty {
                        self.session
                            .timeline
                            .note(|| Trace::Launch { warps, span: start..SystemTime::now() });
                    }
                    side.finish(self, has_left.is_ok());
                    while self.poll_workers(&mut seen, &mut log) {}
                    return has_left.map(|_| Outcome {
                        may_have_sent: self.may_have_sent(&seen),
                        lingers: now - launched >= self.limits.lease && linger.expects_work(now),
                        seen,
                        reasons: reasons.load(),
                        pages_used: pages_used.load(),
                    });
                }
            }
            if !is_hung && stopped.is_some_and(|at| now - at.max(moved) > self.limits.patience) {
                // A CUDA kernel cannot be killed. So all pending calls fail, and only this thread keeps waiting.
                is_hung = true;
                self.lock.report_hang();
                let waited = self.limits.patience;
                let reason =
                    format!("the grid has not left after {waited:?}: does a handler never return?");
                fail(self.shared, self.jobs, reason);
                side.finish(self, false);
            }
            let is_awaited = || self.jobs.awake().any(|job| job.ports.is_awaited());
            let is_urgent = stopped.is_some_and(|at| now - at < NAP)
                || now - moved < NAP && is_awaited()
                || side.expects_work(now);
            // Sleep rather than spin once a launch has waited long in the driver's queue.
            match (is_hung, is_urgent && (has_started.load() != 0 || now - launched < 20 * NAP)) {
                (true, _) => self.awake.during(|| thread::sleep(WATCHDOG_LEASE)),
                (false, true) => thread::yield_now(),
                (false, false) => thread::sleep(NAP),
            }
        }
    }

    /// Whether a handler may have sent a message during this launch. A kernel that was quiet, and has since
    /// only obeyed commands, has sent nothing.
    fn may_have_sent(&self, seen: &[Seen]) -> bool {
        self.jobs.awake().zip(seen).any(|(Job { ports, .. }, seen)| {
            seen.has_stepped
                && ports.has_actor_traffic()
                && seen.quiet_at != Some([ports.starts(), ports.ends()])
        })
    }

    fn should_leave(&mut self, stayed: Duration, quiet: Duration, lingers: bool) -> bool {
        let is_needed =
            self.jobs.any_is_rung(&self.shared.bell) || self.shared.needs_driver(self.limits);
        let is_idle = || !self.jobs.has_work();
        // The grid enforces the lease itself, since this thread may be stuck in the driver behind a call
        // that waits for the grid. Checking the lease here too covers a device timer that has stopped.
        is_needed
            || stayed >= self.limits.lease
            || quiet >= IDLE && !lingers && is_idle()
            || self.jobs.in_rounds().next().is_some()
                && (stayed >= SLICE || quiet >= NAP && !self.jobs.has_work_outside_rounds())
            || self.lock.is_wanted() && (stayed >= SLICE || is_idle())
    }

    /// Calls the observer of each worker that has stepped, as a CPU thread does after its own step. It reads the grid's
    /// log of changes from `position` on. Returns whether any worker stepped or any rounds got on.
    fn poll_workers(&self, seen: &mut [Seen], (log, position): &mut (ChangeLog<'_>, u32)) -> bool {
        let mut moved = false;
        for (Job { ports, observer, .. }, seen) in self.jobs.awake().zip(&mut *seen) {
            moved |= seen.update(ports, &**observer);
        }
        // A busy grid adds entries all the time, and this thread has other duties too.
        for change in std::iter::from_fn(|| log.read(position)).take(Grid::LOG_LENGTH as usize / 4)
        {
            moved = true;
            match change {
                Change::Of { kernel, worker } => {
                    if let Ok(place) = seen.binary_search_by_key(&kernel, |seen| seen.kernel) {
                        seen[place].has_stepped = true;
                    }
                    self.jobs.find(kernel).inspect(|job| job.observer.stepped(worker));
                }
                Change::Unknown => {
                    for (job, seen) in self.jobs.awake().zip(&mut *seen) {
                        seen.has_stepped = true;
                        (0..job.ports.workers()).for_each(|worker| job.observer.stepped(worker));
                    }
                }
            }
        }
        moved
    }
}

#[cfg(test)]
mod tests;

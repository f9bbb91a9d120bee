//! The service thread: it serves requests while the grid is away, launches the grid while there is
//! work, and otherwise sleeps.

use std::borrow::Cow;
use std::sync::{Arc, mpsc};

use warpring_core::raw::{Grid, Plan, Route, WorkerMap};
use zerocopy::IntoBytes;

use super::probe::Card;
use super::residence::{Limits, Residence, has_work};
use super::session::{Block, Session};
use super::turn::{Turn, Turns};
use super::{Allocation, Config, Desk, Job, Memory, Region, Request, routes};
use crate::Error;
use crate::engine::Fill;
use crate::trace::Timeline;

const ANOTHER_HANGS: &str = "another runtime's grid does not leave the GPU";
/// A directory has fewer than four places for each kernel.
const TABLE_BYTES_PER_WORKER: usize = size_of::<WorkerMap>() + 4 * size_of::<Route>();

struct Service {
    session: Session,
    desk: Arc<Desk>,
    limits: Limits,
    jobs: Vec<Job>,
    /// The mapped `Grid`.
    grid: Block,
    /// The array of `WorkerMap` and then the directory, with room for `reserved` workers, so that
    /// attaching cannot fail.
    table: Option<Block>,
    table_is_stale: bool,
    reserved: usize,
    /// How many blocks are out as `Allocation`s.
    lent: usize,
    /// Workers may have left messages for each other, which the host cannot see.
    unsettled: bool,
}

pub(super) fn run(
    card: &Card,
    ptx: &str,
    config: Config,
    timeline: Arc<Timeline>,
    desk: Arc<Desk>,
    ready: &mpsc::Sender<Result<(), String>>,
) {
    let turns = Turns::of(card.ordinal);
    let mut abandoned = false;
    let turn = turns.take(|| abandoned = ready.send(Err(ANOTHER_HANGS.into())).is_ok());
    if abandoned {
        return;
    }
    let service = Session::open(card, ptx, timeline).and_then(|session| {
        Ok(Service {
            grid: session.allocate_mapped(size_of::<Grid>())?,
            limits: Limits::new(card, &config, session.resident_blocks),
            session,
            desk,
            jobs: Vec::new(),
            table: None,
            table_is_stale: false,
            reserved: 0,
            lent: 0,
            unsettled: false,
        })
    });
    drop(turn);
    match service {
        Err(reason) => drop(ready.send(Err(reason))),
        Ok(service) => {
            drop(ready.send(Ok(())));
            service.serve(&turns);
        }
    }
}

impl Service {
    fn serve(mut self, turns: &Arc<Turns>) {
        loop {
            let is_done = || self.lent == 0 && self.desk.inbox.lock().stopping;
            let is_busy = || !self.desk.inbox.lock().requests.is_empty() || self.has_work();
            if !is_busy() {
                if is_done() {
                    break;
                }
                self.desk.bell.sleep_unless(|| is_busy() || is_done());
                continue;
            }
            let turn = turns.take(|| fail(&self.desk, &self.jobs, ANOTHER_HANGS.into()));
            // Only those that are there now, so that a stream of requests cannot starve the actors.
            let waiting = self.desk.inbox.lock().requests.len();
            for _ in 0..waiting {
                let request = self.desk.inbox.lock().requests.pop_front();
                request.into_iter().for_each(|request| self.handle(request));
            }
            if self.has_work()
                && let Err(reason) = self.reside(&turn)
            {
                fail(&self.desk, &self.jobs, reason);
            }
        }
        close(&self.desk, Error::Stopped);
        let _turn = turns.take(|| {});
        for block in self.table.into_iter().chain([self.grid]) {
            self.session.free(block);
        }
        drop(self.session);
    }

    fn has_work(&self) -> bool {
        has_work(&self.jobs)
            || self.unsettled && self.jobs.iter().any(|job| job.core.check().is_ok())
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::Allocate { plan, seed, reply } => {
                drop(reply.send(self.allocate(|service| service.kernel(&plan, &seed))))
            }
            Request::Region { size, is_shared, reply } => {
                drop(reply.send(self.allocate(|service| service.region(size, is_shared))));
            }
            Request::Upload { region, offset, bytes, reply } => {
                // SAFETY: whoever asked has vouched for the range.
                match unsafe {
                    self.session.upload_to(region.executor_address() + offset as u64, &bytes)
                } {
                    Ok(()) => _ = reply.send(()),
                    Err(reason) => fail(&self.desk, &self.jobs, reason),
                }
            }
            Request::Mirror { region, mut copy, reply } => {
                match self.session.download(region.executor_address(), &mut copy) {
                    Ok(()) => drop(reply.send(copy)),
                    Err(reason) => fail(&self.desk, &self.jobs, reason),
                }
            }
            Request::Attach(job) => {
                self.jobs.push(job);
                self.table_is_stale = true;
            }
            Request::Detach(kernel) => {
                self.jobs.retain(|job| job.core.id != kernel);
                self.table_is_stale = true;
            }
            Request::Free(block, workers) => {
                self.session.free(block);
                self.reserved -= workers as usize;
                self.lent -= 1;
            }
            Request::Flush(reply) => _ = reply.send(()),
        }
    }

    fn lend(&mut self, block: Block, workers: u32) -> Allocation {
        self.lent += 1;
        self.reserved += workers as usize;
        Allocation { block: Some(block), workers, desk: Arc::clone(&self.desk) }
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
                    fail(&self.desk, &self.jobs, reason);
                    self.desk.failure()
                }
            }
        })
    }

    fn region(&mut self, size: usize, is_shared: bool) -> Result<Arc<dyn Region>, String> {
        let allocate = if is_shared { Session::allocate_mapped } else { Session::allocate_device };
        let block = allocate(&self.session, size)?;
        Ok(Arc::new(self.lend(block, 0)))
    }

    fn kernel(&mut self, plan: &Plan, seed: &[Fill]) -> Result<Memory, String> {
        let needed = (self.reserved + plan.shape.workers as usize) * TABLE_BYTES_PER_WORKER;
        if self.table.as_ref().is_none_or(|table| table.size < needed) {
            let larger = self.session.allocate_device(2 * needed)?;
            if let Some(old) = self.table.replace(larger) {
                self.session.free(old);
            }
            self.table_is_stale = true;
        }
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
        seeded.map(|()| Memory { shared, private })
    }

    /// Launches the grid, and returns once it has left.
    fn reside(&mut self, turn: &Turn) -> Result<(), String> {
        let Some(table) = &self.table else {
            unreachable!("a job's allocation made the table");
        };
        if std::mem::take(&mut self.table_is_stale) {
            let maps: Vec<_> = self.jobs.iter().flat_map(|job| &job.maps).copied().collect();
            let routes = routes(self.jobs.iter());
            self.session.upload(table, 0, &[maps.as_bytes(), routes.as_bytes()].concat())?;
        }
        let residence = Residence {
            session: &self.session,
            desk: &self.desk,
            jobs: &self.jobs,
            limits: &self.limits,
            turn,
        };
        // SAFETY: the table has just these jobs' workers, and the grid block is ours alone.
        let stepped = unsafe { residence.run(&self.grid, table) }?;
        // Every launch looks at each inbox, so one in which nothing stepped found them all empty.
        let mut ports = self.jobs.iter().flat_map(|job| &job.core.ports);
        self.unsettled = stepped && ports.any(|port| port.has_met_others());
        Ok(())
    }
}

/// Answers every waiting and later request with `error`. The first error stands.
fn close(desk: &Desk, error: Error) {
    let mut inbox = desk.inbox.lock();
    inbox.failure.get_or_insert(error);
    let requests = std::mem::take(&mut inbox.requests);
    drop(inbox);
    requests.into_iter().for_each(|request| desk.submit(request));
}

/// Gives up on the device: every pending call fails, and no grid is launched again.
pub(super) fn fail(desk: &Desk, jobs: &[Job], reason: String) {
    close(desk, Error::DeviceLost(reason));
    let failure = desk.failure();
    jobs.iter().for_each(|job| job.core.abandon(&failure));
}

//! The service thread: it serves requests while the grid is away, launches the grid while there is
//! work, and otherwise sleeps.

use std::sync::{Arc, mpsc};

use warpring_core::raw::{Grid, Plan, WorkerMap};
use zerocopy::IntoBytes;

use super::probe::Card;
use super::residence::{Limits, Residence, has_work};
use super::session::{Block, Session};
use super::turn::{Turn, Turns};
use super::{Allocation, Config, Desk, Job, Memory, Request};
use crate::Error;

const ANOTHER_HANGS: &str = "another runtime's grid does not leave the GPU";

struct Service {
    session: Session,
    desk: Arc<Desk>,
    limits: Limits,
    jobs: Vec<Job>,
    /// The mapped `Grid`.
    grid: Block,
    /// The array of `WorkerMap`, with room for `reserved` entries, so that attaching cannot fail.
    table: Option<Block>,
    table_is_stale: bool,
    reserved: usize,
    /// How many blocks are out as `Allocation`s.
    lent: usize,
}

pub(super) fn run(
    card: &Card,
    ptx: &str,
    config: Config,
    desk: Arc<Desk>,
    ready: &mpsc::Sender<Result<(), String>>,
) {
    let turns = Turns::of(card.ordinal);
    let mut abandoned = false;
    let turn = turns.take(|| abandoned = ready.send(Err(ANOTHER_HANGS.into())).is_ok());
    if abandoned {
        return;
    }
    let service = Session::open(card, ptx).and_then(|session| {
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
            let is_busy = || !self.desk.inbox.lock().requests.is_empty() || has_work(&self.jobs);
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
            if has_work(&self.jobs)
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

    fn handle(&mut self, request: Request) {
        match request {
            Request::Allocate { plan, initial, reply } => {
                drop(reply.send(self.allocate(&plan, &initial)))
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

    fn allocate(&mut self, plan: &Plan, initial: &[u8]) -> Result<Memory, Error> {
        self.try_allocate(plan, initial).map_err(|reason| {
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

    fn try_allocate(&mut self, plan: &Plan, initial: &[u8]) -> Result<Memory, String> {
        let needed = (self.reserved + plan.workers as usize) * size_of::<WorkerMap>();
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
        let seeded = plan.seed(initial, |offset, bytes, count| {
            let run = bytes.repeat(count.min((1usize << 20).div_ceil(bytes.len())));
            let total = bytes.len() * count;
            (0..total).step_by(run.len()).try_for_each(|at| {
                (self.session).upload(&private, offset + at, &run[..run.len().min(total - at)])
            })
        });
        let private = Box::new(self.lend(private, plan.workers));
        seeded.map(|()| Memory { shared, private })
    }

    /// Launches the grid, and returns once it has left.
    fn reside(&mut self, turn: &Turn) -> Result<(), String> {
        let Some(table) = &self.table else {
            unreachable!("a job's allocation made the table");
        };
        if std::mem::take(&mut self.table_is_stale) {
            let maps: Vec<_> = self.jobs.iter().flat_map(|job| &job.maps).copied().collect();
            self.session.upload(table, 0, maps.as_bytes())?;
        }
        let residence = Residence {
            session: &self.session,
            desk: &self.desk,
            jobs: &self.jobs,
            limits: &self.limits,
            turn,
        };
        // SAFETY: the table has just these jobs' workers, and the grid block is ours alone.
        unsafe { residence.run(&self.grid, table) }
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

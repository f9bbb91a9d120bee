//! Runs rounds on the whole GPU, between two stays of the resident grid.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use warpring_core::raw::{
    Grid, HostWord, RoundHeader, RoundLaunch, RoundState, Seat, Stamp, WorkerMap,
};
use zerocopy::IntoBytes;

use super::jobs::Jobs;
use super::launch::{Launch, NAP, SLICE, WATCHDOG_LEASE};
use super::probe::Card;
use super::seating::{Fit, seat};
use super::service::fail;
use super::session::{Block, Entry, Session};
use super::{Job, exit};
use crate::backend::rounds::{Mover, Place};
use crate::model::{Catalog, Trace};
use crate::port::Region;

/// The offset of the array of `Seat`s in the mapped memory. The host's two words come first, on a cache
/// line of their own.
const SEATS: usize = 128;

/// The CUDA kernels (entries) that run a program's rounds, and the memory that their launches need.
pub(super) struct RoundRunner {
    /// Each actor type's entry, and the sizes of block that fit it, by the type's position in the program.
    entries: BTreeMap<u32, (Entry, Vec<Fit>)>,
    multiprocessors: u32,
    /// The memory that `RoundLaunch` points at. `mapped` has the host's words and a `Seat` for each block
    /// of threads, and `words` has the device's words.
    mapped: Block,
    words: Block,
    launches: u64,
    /// The number of the last kernel that had its turn.
    last: u32,
}

impl RoundRunner {
    /// `None` if no actor of the program moves in rounds.
    pub fn open(session: &Session, card: &Card, catalog: &Catalog) -> Result<Option<Self>, String> {
        let types = Vec::from_iter(catalog.actors().filter(|(_, actor)| actor.rounds.is_some()));
        let (mut entries, mut most) = (BTreeMap::new(), 0);
        for (later, (position, actor)) in types.iter().rev().enumerate() {
            let (entry, mut fits) =
                (session.function(&format!("{}{later}", RoundLaunch::ENTRY))?, Vec::new());
            for threads in (0..6).map(|halved| RoundLaunch::MAX_THREADS >> halved) {
                let blocks = session.occupancy(entry, threads)? * card.multiprocessors;
                fits.extend((blocks != 0).then_some(Fit { threads, blocks }));
            }
            let blocks = fits.iter().map(|fit| fit.blocks).max();
            most = most.max(blocks.ok_or_else(|| {
                format!("the rounds of `{}` do not fit on this GPU", actor.state.name)
            })?);
            entries.insert(*position, (entry, fits));
        }
        if entries.is_empty() {
            return Ok(None);
        }
        let mapped = session.allocate_mapped(SEATS + most as usize * size_of::<Seat>())?;
        match session.allocate_device(16) {
            Ok(words) => Ok(Some(Self {
                entries,
                multiprocessors: card.multiprocessors,
                mapped,
                words,
                launches: 0,
                last: 0,
            })),
            Err(reason) => {
                session.free(mapped);
                Err(reason)
            }
        }
    }

    pub fn close(self, session: &Session) {
        [self.mapped, self.words].into_iter().for_each(|block| session.free(block));
    }

    /// Chooses the kernels of the next launch: the first in rounds after `last`, and all others of its
    /// actor type that fit. `table` is the address of the workers' maps. Returns the entry, the threads in
    /// a block, each block's seat and the kernels' numbers.
    fn choose(&mut self, jobs: &Jobs, table: u64) -> Option<(Entry, u32, Vec<Seat>, Vec<u32>)> {
        let addresses = jobs.awake().scan(table, |next, job| {
            Some(std::mem::replace(next, *next + (job.maps.len() * size_of::<WorkerMap>()) as u64))
        });
        let mut waiting =
            Vec::from_iter(jobs.awake().zip(addresses).filter(|(job, _)| job.ports.is_in_rounds()));
        let served = waiting.partition_point(|(job, _)| job.ports.id <= self.last);
        waiting.rotate_left(served);
        let position = waiting.first()?.0.ports.spec.position;
        // The next launch starts at the first kernel that this one passes over.
        let in_turn =
            waiting.iter().take_while(|(job, _)| job.ports.spec.position == position).count();
        waiting.retain(|(job, _)| job.ports.spec.position == position);
        let warps = |job: &Job| {
            let shape = job.memory.rounds.as_ref().map(|store| store.shape()).unwrap_or_default();
            shape.slots.div_ceil(Grid::BLOCK).max(shape.pieces)
        };
        let (entry, fits) = self.entries.get(&position)?;
        let (threads, counts) = seat(
            fits,
            self.multiprocessors,
            &Vec::from_iter(waiting.iter().map(|(job, _)| warps(job))),
        )?;
        waiting.truncate(counts.len());
        self.last = waiting[in_turn.min(counts.len()) - 1].0.ports.id;
        let seats = (waiting.iter().zip(counts)).flat_map(|(&(_, worker), blocks)| {
            (0..blocks).map(move |rank| Seat { worker, blocks, rank })
        });
        Some((
            *entry,
            threads,
            seats.collect(),
            waiting.iter().map(|(job, _)| job.ports.id).collect(),
        ))
    }

    /// Launches the rounds of some kernels, and waits until their blocks have left. If other kernels `are_busy`, or get
    /// work meanwhile, the rounds only get as much time as the grid has just had (`stayed`).
    ///
    /// # Safety
    ///
    /// No grid is running, and `table` is the address of the maps of the workers that are awake.
    pub unsafe fn run(
        &mut self,
        launch: &mut Launch<'_>,
        table: u64,
        (are_busy, stayed): (bool, Duration),
    ) -> Result<(), String> {
        let Some((entry, threads, seats, members)) = self.choose(launch.jobs, table) else {
            return Ok(());
        };
        let Launch { session, shared, limits, lock, awake, .. } = *launch;
        self.launches += 1;
        let (tag, host_words) =
            (self.launches * (RoundLaunch::SIGNALS + 1), self.mapped.executor_address());
        let arguments = RoundLaunch {
            seats: host_words + SEATS as u64,
            host_words,
            device_words: self.words.executor_address(),
            tag,
            wall_micros: Stamp::wall().micros(),
            lease_nanos: limits.lease.as_nanos().try_into().unwrap_or(u64::MAX),
        };
        let start = SystemTime::now();
        // SAFETY: nothing is running, so the block is the host's until the launch, and afterwards only its atomic words are
        // touched. The seats are for kernels of the entry's type whose actors the helpers have, and are no more than fit at once.
        // The jobs keep their memory, and freeing it waits for the launch.
        let [signals, has_started] = unsafe {
            let write = |at: usize, bytes: &[u8]| {
                (&self.mapped as &dyn Region)
                    .edit(at..at + bytes.len(), |to| to.copy_from_slice(bytes))
            };
            write(0, [tag, 0].as_bytes());
            write(SEATS, seats.as_bytes());
            session.launch_rounds(entry, [seats.len() as u32, threads], arguments)?;
            [0, 8].map(|offset| HostWord::at(self.mapped.host_address() + offset))
        };
        let launched = Instant::now();
        let (mut started, mut dismissed, mut is_hung) = (launched, None, false);
        loop {
            let has_left = session.has_left();
            if has_left != Ok(false) {
                // After an error the blocks may live on, and a free would wait for them.
                signals.store(tag | RoundLaunch::LEAVE);
                let warps = seats.len() as u32 * threads / Grid::BLOCK;
                session.timeline.note(|| Trace::Launch { warps, span: start..SystemTime::now() });
                return has_left.map(drop);
            }
            let now = Instant::now();
            if has_started.load() == 0 {
                (started, dismissed) = (now, dismissed.map(|_| now));
                shared.bell.delays.fetch_add((now - launched > SLICE).into(), Relaxed);
            }
            let (mut has_news, mut is_wanted, mut is_needed) = (false, lock.is_wanted(), are_busy);
            for Job { ports, .. } in launch.jobs.awake().filter(|job| job.ports.check().is_ok()) {
                match (members.contains(&ports.id), ports.is_in_rounds()) {
                    (true, true) => has_news |= ports.has_news(),
                    (true, false) | (false, true) => is_wanted = true,
                    (false, false) => is_needed |= ports.has_work(),
                }
            }
            is_needed |=
                launch.jobs.any_is_rung(&shared.bell) || !shared.requests.lock().waiting.is_empty();
            let stay = if is_needed {
                stayed.min(SLICE)
            } else if is_wanted || has_news {
                SLICE
            } else {
                limits.lease
            };
            if now - started >= stay.min(limits.lease) || exit::is_exiting() {
                dismissed.get_or_insert(now);
            }
            let wanted = tag
                | if dismissed.is_some() {
                    RoundLaunch::LEAVE
                } else {
                    u64::from(has_news) * RoundLaunch::RECALL
                };
            if signals.load() != wanted {
                signals.store(wanted);
            }
            awake.check();
            if !is_hung && dismissed.is_some_and(|at| now - at > limits.patience) {
                // A CUDA kernel cannot be killed. So all pending calls fail, and only this thread keeps waiting.
                is_hung = true;
                lock.report_hang();
                let reason = format!(
                    "a round has not left the GPU after {:?}: does a handler never return?",
                    limits.patience
                );
                fail(shared, launch.jobs, reason);
            }
            match (
                is_hung,
                now - launched < 4 * NAP || dismissed.is_some_and(|at| now - at < 4 * NAP),
            ) {
                (true, _) => awake.during(|| thread::sleep(WATCHDOG_LEASE)),
                (false, true) => thread::yield_now(),
                (false, false) => thread::sleep(NAP),
            }
        }
    }
}

/// Grows the kernels whose helpers wait for more room. The helpers find out at their next launch how much they have got.
pub(super) fn grow_kernels(
    session: &Session,
    jobs: &mut Jobs,
    allocate: impl FnMut(usize) -> Option<Arc<dyn Region>>,
) -> Result<(), String> {
    let mut mover = DeviceMover(session, allocate);
    for job in Vec::from_iter(jobs.in_rounds().filter(|job| job.ports.awaits_growth()).cloned()) {
        let Some(store) = &job.memory.rounds else {
            continue;
        };
        let (mut wanted, place) =
            ([0u32; 2], offset_of!(RoundHeader, state) + offset_of!(RoundState, wanted));
        session.download(&*store.header.0, store.header.1 + place, wanted.as_mut_bytes())?;
        jobs.set_map(job.ports.id, store.grow(wanted, job.maps[0], &mut mover)?);
        job.ports.end_growth();
    }
    Ok(())
}

struct DeviceMover<'a, F>(&'a Session, F);

impl<F: FnMut(usize) -> Option<Arc<dyn Region>>> Mover for DeviceMover<'_, F> {
    type Error = String;

    fn allocate(&mut self, size: usize) -> Option<Arc<dyn Region>> {
        self.1(size)
    }

    fn copy(&mut self, from: &Place, to: &Place, length: usize) -> Result<(), String> {
        if length == 0 {
            Ok(())
        } else {
            self.0.copy_within((&*from.0, from.1), (&*to.0, to.1), length)
        }
    }

    fn write(&mut self, (region, offset): &Place, bytes: &[u8]) -> Result<(), String> {
        self.0.upload(&**region, *offset, bytes)
    }
}

//! One parcel, from its sorting to its replies.

use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{
    Column, Findings, Items, Parcel, Portion, Reply, RouterStage, Stamp, Verdict,
};
use zerocopy::{FromBytes, IntoBytes};

use super::space::Spacing;
use super::{Ended, Format};
use crate::backend::cuda::{Gpu, JobEnd, Workspace};
use crate::engine::Engine;
use crate::model::{AskError, Error, Gate, SendError};
use crate::port::{ParcelNumber, Ports, Turn, result_of};
use crate::untyped::arrays::Arrays;
use crate::util::Deadline;

/// The least time to wait for the service thread, however short the call's timeout is. Only its answer tells which
/// messages have their replies.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

/// A message's position in its parcel, and why it has no reply. A message that was not sent is `Refused`.
pub(in crate::untyped) type Failure = (u32, AskError<()>);

/// What the parcels of one call have in common.
pub(super) struct Call {
    pub engine: Arc<Engine>,
    pub ports: Arc<Ports>,
    /// A template of each parcel's description. It lacks the addresses of the arrays, the count of items and the parcel's
    /// number.
    pub parcel: Parcel,
    pub spacing: Spacing,
    pub format: Format,
    /// The caller's arrays, if they are on the device.
    pub arrays: Option<Arrays>,
}

/// What a parcel needs while it is under way: a workspace of device and pinned memory, and a number for its reply
/// tickets. The router uses the workspace only while a `Flight` holds the seat.
pub(super) struct Seat {
    number: ParcelNumber,
    space: Arc<Workspace>,
}

impl Call {
    fn gpu(&self) -> &Gpu {
        self.engine.executor.cuda().expect("only a kernel on a GPU has parcels")
    }

    /// How long to wait for the service thread, which a slow handler can hold up. A call on the caller's own arrays has
    /// no deadline, since the router must not use them after the call returns.
    fn deadline(&self, patience: Duration) -> Deadline {
        Deadline::after(if self.arrays.is_some() {
            Duration::MAX
        } else {
            patience.max(LEAST_PATIENCE)
        })
    }

    pub async fn seat(&self, number: ParcelNumber, patience: Duration) -> Result<Seat, Error> {
        let space = self.deadline(patience).limit(self.gpu().workspace(self.spacing.sizes())).await;
        Ok(Seat { number, space: space.ok_or(Error::TimedOut)?? })
    }

    /// The worker that owns a receiver, given as the bytes that the host wrote into the parcel.
    fn worker_of(&self, receiver: &[u8]) -> usize {
        let index = match (self.format.items, receiver.first_chunk()) {
            (Items::BY_KEY, _) | (_, None) => self.parcel.route.keys.hash(receiver),
            (_, Some(&index)) => u32::from_le_bytes(index),
        };
        self.ports.locate(index).0 as usize
    }
}

impl Seat {
    /// The parcel's arrays of receivers and of messages, in pinned memory, for the host to fill.
    pub fn inputs(&mut self, call: &Call) -> [&mut [u8]; 2] {
        let [receivers, messages, _] = call.spacing.staged(call.spacing.capacity as usize);
        // SAFETY: the two ranges are apart, no job uses the workspace, and the result borrows its only holder.
        [receivers, messages].map(|range| unsafe { &mut *self.space.host.range(range) })
    }
}

/// How far one message has come.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unsent,
    Queued,
    /// Its worker has finished with the message. For an `ask`, the cell now holds the answer, unless the handler
    /// forwarded it.
    Taken,
}

pub(super) struct Flight {
    call: Arc<Call>,
    seat: Seat,
    /// The position in the call of the parcel's first message, and below, how many messages the parcel has.
    first: usize,
    count: u32,
    /// How many of its messages come before the first whose index names no actor.
    sorted: u32,
    /// The router's latest job, unless that is known to be over.
    job: Option<JobEnd>,
    /// Each portion that has been delivered, with its worker. A portion is some consecutive messages for one mailbox.
    portions: Vec<(u32, Portion)>,
    unsent: u32,
    refusal: Option<SendError<()>>,
    /// Whether the workers are known to have taken all that was sent, and if so, how many of those asks they have
    /// forwarded.
    is_taken: bool,
    forwarded: Option<usize>,
}

impl Flight {
    /// Has the router sort the `count` messages that are in the seat's inputs, or else in the caller's arrays from
    /// `first` on.
    pub fn sort(call: &Arc<Call>, seat: Seat, first: usize, count: usize) -> Self {
        let (call, count) = (Arc::clone(call), count as u32);
        seat.number.late_answers(Vec::clear);
        let (job, portions, refusal, forwarded) = (None, Vec::new(), None, None);
        let mut flight = Self {
            call,
            seat,
            first,
            count,
            sorted: count,
            job,
            portions,
            unsent: count,
            refusal,
            is_taken: false,
            forwarded,
        };
        flight.start_sort();
        flight
    }

    fn start_sort(&mut self) {
        let (Call { spacing, format, arrays, .. }, mut parcel) = (&*self.call, self.call.parcel);
        let skip =
            |columns: &[Column]| Vec::from_iter(columns.iter().map(|it| it.skip(self.first)));
        let [receivers, messages, replies] = spacing.staged_columns(&self.seat.space);
        let (receivers, inputs, outputs) = match arrays {
            Some(arrays) => {
                (arrays.receivers.skip(self.first), skip(&arrays.inputs), skip(&arrays.outputs))
            }
            None => (receivers, vec![messages], vec![replies]),
        };
        (parcel.count, parcel.receivers) = (self.sorted, receivers);
        parcel.cleared =
            parcel.message_size * u32::from(arrays.is_some() && !format.message.is_plain);
        parcel.number = format.reply.map_or(Parcel::NO_REPLIES, |_| self.seat.number.number);
        // SAFETY: the workspace was made for this spacing, and no job is using it. The columns have an element for each
        // item.
        unsafe {
            spacing.describe(&self.seat.space, parcel, [&inputs, &outputs]);
            self.start(&[RouterStage::RANK, RouterStage::SCAN], Stamp::ZERO);
        }
    }

    /// # Safety
    ///
    /// The stages meet the requirements of `raw::route`. The last job is over, or this one only gathers.
    unsafe fn start(&mut self, stages: &[RouterStage], stamp: Stamp) {
        let memory = (&self.seat.space, Arc::clone(&self.call) as _);
        let job = self.call.spacing.job(memory, stages, self.sorted, stamp);
        // SAFETY: the caller vouches for the stages. This flight touches the pinned memory only after `end_job`, and
        // the job keeps the workspace from being reused.
        self.job = Some(unsafe { self.call.gpu().route(job) });
    }

    /// Waits until no job uses the workspace.
    async fn end_job(&mut self, patience: Duration) -> Result<(), SendError<()>> {
        // After a failure the job stays, since the device may never have ended it.
        if let Some(job) = &mut self.job {
            let ended = self.call.deadline(patience).limit(job).await.ok_or(SendError::Full(()))?;
            ended.map_err(|_| match self.call.gpu().failure() {
                Error::Stopped => SendError::Stopped(()),
                _ => SendError::DeviceLost(()),
            })?;
        }
        self.job = None;
        Ok(())
    }

    /// What the last job has found, and each worker's count of messages.
    async fn results(&mut self, patience: Duration) -> Result<(Findings, &[u32]), SendError<()>> {
        self.end_job(patience).await?;
        // SAFETY: no job is under way, and none can start while the result borrows this.
        Ok(unsafe { self.call.spacing.results(&self.seat.space) })
    }

    /// Sends the messages as the mailboxes make room, unless an earlier parcel has met a `refusal`. It fails with
    /// `Full` if nothing moves for `patience`.
    pub async fn deliver(
        &mut self,
        refusal: Option<SendError<()>>,
        patience: Duration,
    ) -> Result<(), SendError<()>> {
        self.refusal = match refusal {
            None => self.send_portions(patience).await.err(),
            refusal => refusal,
        };
        self.refusal.map_or(Ok(()), Err)
    }

    async fn send_portions(&mut self, patience: Duration) -> Result<(), SendError<()>> {
        let from_stray = self.results(patience).await?.0.from_stray as u32;
        if from_stray != 0 {
            self.sorted -= from_stray;
            self.start_sort();
        }
        let (call, (findings, totals)) = (Arc::clone(&self.call), self.results(patience).await?);
        if findings.from_stray != 0 {
            // The caller has changed its array meanwhile.
            return Err(SendError::NoSuchActor(()));
        }
        let (totals, mut portions) = (totals.to_vec(), vec![Portion::default(); totals.len()]);
        let reasons = Gate::reasons_against(call.format.tag, call.format.reply.is_some());
        let mut turn = Turn::new(&call.ports, 0);
        loop {
            let (before, shortage) = (self.unsent, {
                let mut batch = turn.open()?;
                let (stamp, shortage) =
                    (batch.stamp(), batch.number_portions(&totals, &mut portions, reasons));
                let given = (0..).zip(portions.iter().copied()).filter(|(_, it)| it.count != 0);
                let sent = given
                    .inspect(|&it| self.portions.push(it))
                    .map(|(_, it)| it.count)
                    .sum::<u32>();
                if sent != 0 {
                    self.unsent -= sent;
                    // SAFETY: the last job is over, and the portions were just numbered within the mailboxes' room. The
                    // job is queued under the lock, so it comes before any read of a head that includes them, and
                    // before the kernel's memory is freed.
                    unsafe {
                        call.spacing.set_portions(&self.seat.space, &portions);
                        self.start(&[RouterStage::DELIVER], stamp);
                    }
                }
                shortage
            });
            match shortage {
                None if from_stray == 0 => return Ok(()),
                None => return Err(SendError::NoSuchActor(())),
                Some(_) if self.unsent != before => {
                    turn.restart();
                    self.end_job(patience).await?;
                }
                Some((shortage, wanted)) => {
                    let (mut deadline, before) = (Deadline::after(patience), self.count_taken());
                    let is_over = deadline.limit(turn.wait(shortage, wanted)).await.is_none();
                    if is_over && self.count_taken() == before {
                        return Err(SendError::Full(()));
                    }
                }
            }
        }
    }

    /// Waits until `count_left` returns 0, and gives up if the count does not fall for `patience`. Returns whether it
    /// reached 0.
    async fn wait(ports: &Ports, patience: Duration, mut count_left: impl FnMut() -> u64) -> bool {
        let mut left = count_left();
        while left != 0 && ports.why_unanswered::<()>().is_none() {
            let (before, mut deadline) = (left, Deadline::after(patience));
            let check = || {
                left = count_left();
                (left < before || ports.why_unanswered::<()>().is_some()).then_some(())
            };
            if ports.until(&mut deadline, check).await.is_none() {
                break;
            }
        }
        left == 0
    }

    /// How many of a portion's messages its worker has taken.
    fn taken_of(&self, &(worker, Portion { count, number, .. }): &(u32, Portion)) -> u32 {
        self.call.ports.tail(worker).saturating_sub(number).min(count.into()) as u32
    }

    fn count_taken(&self) -> u32 {
        self.portions.iter().map(|portion| self.taken_of(portion)).sum()
    }

    /// Waits until the workers have taken all that was sent, and gives up if they take none for `patience`. Returns
    /// whether they have taken all.
    async fn wait_for_workers(&mut self, patience: Duration) -> bool {
        let (mut portions, mut taken) = (&self.portions[..], self.count_taken());
        // Only the last portion that is not taken is looked at, so each look costs the same however many workers there
        // are.
        let mut count_left = || {
            while let [rest @ .., last] = portions
                && self.taken_of(last) == last.1.count
            {
                portions = rest;
            }
            portions.len() as u64
        };
        self.is_taken = loop {
            let is_taken = Self::wait(&self.call.ports, patience, &mut count_left).await;
            if is_taken || std::mem::replace(&mut taken, self.count_taken()) == taken {
                break is_taken;
            }
        };
        self.is_taken
    }

    /// Has the router gather the replies once they are there. Returns `false` if that takes too long.
    pub async fn gather(&mut self, patience: Duration) -> bool {
        if !self.is_owed_replies() {
            return true;
        }
        if self.wait_for_workers(patience).await {
            // SAFETY: the workers have taken all messages that have a cell here.
            unsafe { self.start(&[RouterStage::GATHER], Stamp::ZERO) };
        }
        self.is_taken || self.call.ports.why_unanswered::<()>().is_some()
    }

    /// Whether a worker or the host may yet answer one of its messages.
    pub fn is_owed_replies(&self) -> bool {
        let has_all = |forwarded| self.seat.number.late_answers(|late| late.len()) >= forwarded;
        self.call.format.reply.is_some()
            && self.unsent != self.count
            && !self.forwarded.is_some_and(has_all)
    }

    /// Waits for the parcel's end, and lists the messages that have failed.
    pub async fn collect(&mut self, patience: Duration) -> Vec<Failure> {
        let findings = self.results(patience).await.map(|(findings, _)| findings);
        let is_owed = self.is_owed_replies();
        if let Ok(findings) =
            findings.and_then(|it| if self.is_taken { Ok(it) } else { Err(SendError::Full(())) })
        {
            self.call.ports.clock.observe(findings.latest);
            self.forwarded = (findings.has_failures == 0).then_some(0);
        }
        if self.unsent == 0 && !self.is_owed_replies() {
            return Vec::new();
        }
        // The progress is read before the cells, so the cell of each message that counts as taken is final.
        let mut progress = self.progress();
        let mut cells = if is_owed { self.read_cells(patience).await } else { Vec::new() };
        let mut failures = self.add_late_answers(&mut cells, &mut progress);
        let is_on_device = self.call.arrays.is_some();
        if is_on_device
            && self.forwarded.is_some_and(|count| count != 0)
            && !self.gather_again(&cells).await
        {
            cells.clear();
        }

        let (call, size) = (&*self.call, self.call.parcel.cell_size as usize);
        let refused = AskError::Refused(self.refusal.unwrap_or(SendError::Stopped(())));
        let unanswered = call.ports.why_unanswered().unwrap_or(AskError::TimedOut);
        let [.., replies] = call.spacing.staged(self.count as usize);
        let reply_size = replies.len() / self.count as usize;
        for (item, progress) in progress.into_iter().enumerate() {
            let cell = cells.get(item * size..).and_then(|cell| Reply::read_from_prefix(cell).ok());
            let answer = cell.filter(|_| progress == Progress::Taken);
            let result = match answer.and_then(|(front, reply)| Some((front.in_parcel()?.0, reply)))
            {
                _ if progress == Progress::Unsent => Err(refused),
                Some((verdict, reply)) => result_of(verdict).map(|()| reply),
                None if call.format.reply.is_none() => continue,
                // The host does not know which of the messages on the device were sent.
                None if is_on_device && self.unsent != 0 => Err(refused),
                None => Err(unanswered),
            };
            match result {
                // SAFETY: no job that writes the replies is under way, since the cells were read after it.
                Ok(reply) => unsafe {
                    let start = replies.start + item * reply_size;
                    self.seat.space.host.edit(start..start + reply_size, |to| {
                        to.copy_from_slice(&reply[..reply_size])
                    });
                },
                Err(error) => failures.push((item as u32, error)),
            }
        }
        failures.sort_by_key(|&(item, _)| item);
        failures.dedup_by_key(|&mut (item, _)| item);
        failures
    }

    /// How far each message has come.
    fn progress(&self) -> Vec<Progress> {
        let (call, count) = (&*self.call, self.count as usize);
        if call.arrays.is_some() {
            let all = match (self.is_taken, call.format.reply) {
                (true, _) => Progress::Taken,
                (false, Some(_)) if self.unsent != self.count => Progress::Queued,
                (false, _) => Progress::Unsent,
            };
            return (0..self.count)
                .map(|item| if item < self.sorted { all } else { Progress::Unsent })
                .collect();
        }
        // For each worker, how many of its messages were sent, and how many it has taken.
        let mut counts = vec![[0; 2]; call.ports.workers() as usize];
        for portion @ (worker, Portion { count, .. }) in &self.portions {
            let [sent, taken] = &mut counts[*worker as usize];
            (*sent, *taken) = (*sent + count, *taken + self.taken_of(portion));
        }
        let [receivers, ..] = self.staged();
        let sorted = receivers.chunks(call.format.receiver_size).take(self.sorted as usize);
        let progress = sorted.map(|receiver| {
            let counts = &mut counts[call.worker_of(receiver)];
            let progress = match *counts {
                [0, _] => Progress::Unsent,
                [_, 0] => Progress::Queued,
                _ => Progress::Taken,
            };
            *counts = counts.map(|count| count.saturating_sub(1));
            progress
        });
        progress.chain(std::iter::repeat(Progress::Unsent)).take(count).collect()
    }

    /// A copy of the cells, or nothing if the device has failed or takes too long. If the workers have taken all the
    /// messages, it also waits for the answers to the asks that they have forwarded.
    async fn read_cells(&mut self, patience: Duration) -> Vec<u8> {
        let (call, size) = (&*self.call, self.call.parcel.cell_size as usize);
        let range = call.spacing.cells..call.spacing.cells + self.sorted as usize * size;
        let region = Arc::clone(&self.seat.space.device);
        // SAFETY: the region is device memory, so this reads a copy of its own. A cell that a worker writes meanwhile
        // is not among those that count as taken.
        let copying = unsafe { call.engine.executor.inspect(region, range, <[u8]>::to_vec) };
        let Some(Ok(cells)) = call.deadline(patience).limit(copying).await else {
            return Vec::new();
        };
        // Requests are served in their order, so any job is over.
        self.job = None;
        if self.is_taken {
            let is_open = |cell: &&[u8]| {
                Reply::read_from_prefix(cell).is_ok_and(|(it, _)| it.in_parcel().is_none())
            };
            let unsent = (self.unsent - (self.count - self.sorted)) as usize;
            let forwarded =
                *self.forwarded.get_or_insert(cells.chunks(size).filter(is_open).count() - unsent);
            let count_left = || {
                forwarded.saturating_sub(self.seat.number.late_answers(|late| late.len())) as u64
            };
            Self::wait(&call.ports, patience, count_left).await;
        }
        cells
    }

    /// Writes the answers to forwarded asks into a copy of the cells. Returns those whose replies are of another type.
    fn add_late_answers(&self, cells: &mut [u8], progress: &mut [Progress]) -> Vec<Failure> {
        let (call, mut invalid) = (&*self.call, Vec::new());
        let (size, Some(layout)) = (call.parcel.cell_size as usize, call.format.reply) else {
            return invalid;
        };
        self.seat.number.late_answers(|late| {
            for answer in late.iter() {
                let (Some(cell), Some((verdict, stamp))) =
                    (cells.chunks_mut(size).nth(answer.item as usize), answer.front.in_parcel())
                else {
                    continue;
                };
                let (front, reply) = cell.split_at_mut(size_of::<Reply>());
                let length = answer.reply.len().min(reply.len());
                reply.fill(0);
                reply[..length].copy_from_slice(&answer.reply[..length]);
                call.ports.clock.observe(stamp);
                if verdict == Verdict::HANDLED && layout.validate(&reply[..layout.size]).is_err() {
                    invalid.push((answer.item, AskError::InvalidReply));
                    // The router gathers nothing from a cell that has no answer.
                    front.fill(0);
                } else {
                    front.copy_from_slice(answer.front.as_bytes());
                }
                // The replies to arrays on the device are only gathered once all messages are taken.
                if call.arrays.is_none() {
                    progress[answer.item as usize] = Progress::Taken;
                }
            }
        });
        invalid
    }

    /// Gathers the replies from these cells, which have the late answers too. Returns whether that has worked.
    async fn gather_again(&mut self, cells: &[u8]) -> bool {
        let (call, space) = (Arc::clone(&self.call), Arc::clone(&self.seat.space));
        // SAFETY: the workers have taken all messages that have a cell here, and no job is under way.
        unsafe {
            if call.engine.executor.upload(&space.device, call.spacing.cells, cells).await.is_err()
            {
                return false;
            }
            self.start(&[RouterStage::GATHER], Stamp::ZERO);
        }
        self.end_job(Duration::MAX).await.is_ok()
    }

    /// The staged receivers, messages and replies. The replies are empty while a job may write them.
    fn staged(&self) -> [&[u8]; 3] {
        let [receivers, messages, replies] = self.call.spacing.staged(self.count as usize);
        let replies = if self.job.is_none() { replies } else { 0..0 };
        // SAFETY: jobs only read the first two, and write the third only while one is under way.
        [receivers, messages, replies].map(|range| unsafe { self.seat.space.host.read(range) })
    }

    pub fn ended<'a>(&'a self, failures: &'a [Failure]) -> Ended<'a> {
        Ended { first: self.first, count: self.count as usize, failures, arrays: self.staged() }
    }

    /// The seat, unless a job may still use its workspace.
    pub fn into_seat(self) -> Option<Seat> {
        self.job.is_none().then_some(self.seat)
    }

    /// Once the call no longer waits for this parcel, keeps the parcel's cells and number from other parcels until all
    /// its replies have come.
    pub async fn outlive(mut self) {
        if self.wait_for_workers(Duration::MAX).await {
            self.read_cells(Duration::MAX).await;
        }
    }
}

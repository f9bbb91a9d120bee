//! Large bulk calls on the GPU, as [parcels](warpring_core::raw::Parcel) that the device routes.
//!
//! A call keeps up to four parcels under way: it fills one while the others are sorted, handled and gathered. It takes
//! the kernel's lock only to number each worker's messages, so any number of threads can fill at once.
//!
//! | file | job |
//! | --- | --- |
//! | `space.rs` | Where a parcel's arrays lie in its workspace, and the router's jobs on them. |
//! | `flight.rs` | One parcel, from its sorting to its replies. |
//! | `values.rs` | Typed values and bytes, into parcels and out of them. |
//! | `export.rs` | States into arrays on the device. |
//!
//! The host still numbers the messages, so ordering, backpressure, counters and checkpoints work as for any other
//! message. It delivers to the workers that have room, and returns later to those that were full. So a hot key holds up
//! only the next parcel, for as long as its handlers take.
//!
//! A kernel has at most 16 parcels under way, and a call that can start none uses the stream. Up to 16 workspaces, each
//! the memory for one parcel, are kept for reuse, outside the memory budget.

pub(super) mod export;
mod flight;
mod space;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{Items, Layout, Parcel};

use self::flight::{Call, Failure, Flight, Seat};
use self::space::Spacing;
pub(crate) use self::values::StagedName;
use super::AnyKernel;
use super::arrays::Arrays;
use crate::model::{AskError, Error, SendError};
use crate::port::ParcelNumber;
use crate::util::{Deadline, background, cooperate};

/// A call of fewer messages is faster through the stream, which needs no launch and no help from the service thread.
pub(super) const LEAST_MESSAGES: usize = 8192;
/// A larger message is faster through the stream, where a whole warp copies it.
const MOST_MESSAGE_SIZE: usize = 512;
/// The most messages in a parcel that the host fills. Smaller ones overlap its work better with the device's.
const MOST_FILLED: usize = 1 << 18;
/// About the most bytes of messages and replies that a parcel has in its workspace.
const MOST_BYTES: usize = 16 << 20;

/// What a call sends.
pub(super) struct Format {
    pub tag: u16,
    pub items: Items,
    pub receiver_size: usize,
    pub message: &'static Layout,
    /// `None` for tells.
    pub reply: Option<&'static Layout>,
}

/// A parcel whose messages have all ended, or been given up on.
pub(super) struct Ended<'a> {
    /// The position in the call of its first message.
    pub first: usize,
    pub count: usize,
    /// The items that have no reply or were not sent, in their order.
    pub failures: &'a [Failure],
    /// Its receivers, messages and replies, unless they are on the device.
    pub arrays: [&'a [u8]; 3],
}

/// The parcels of one call.
pub(super) struct Pipeline {
    call: Arc<Call>,
    /// The parcels that are under way, oldest first. Below, how many of them have been delivered, and how many of those
    /// gathered.
    flights: VecDeque<Flight>,
    delivered: usize,
    gathered: usize,
    /// The workspaces and numbers of the parcels that have ended, for reuse.
    spare: Vec<Seat>,
    taken: usize,
    /// How long the call waits without progress before it times out.
    patience: Duration,
    /// Why no more messages are sent to the kernel, and below, why no more are taken from the caller.
    refusal: Option<SendError<()>>,
    failure: Option<Error>,
}

impl AnyKernel {
    /// Whether a large call from the host's memory goes in parcels. Each delivery is a pass over a whole parcel, which
    /// does not pay if the mailboxes hold only a few messages.
    #[inline]
    pub(super) fn takes_parcels(&self, message_size: usize) -> bool {
        let shape = &self.ports().spec.plan.shape;
        shape.stream != 0
            && message_size <= MOST_MESSAGE_SIZE
            && shape.partition_of.is_none()
            && shape.workers as usize * shape.capacity as usize >= LEAST_MESSAGES / 2
    }

    /// How an untyped call names its receivers.
    pub(super) fn items(&self) -> Items {
        if self.key.is_some() { Items::BY_KEY } else { Items::BY_INDEX }
    }

    /// Begins a call of at most `most` messages. If all of the kernel's numbers for parcels are taken, it waits for one
    /// only if the arrays are on the device.
    pub(super) async fn pipeline(
        &self,
        format: Format,
        most: usize,
        arrays: Option<Arrays>,
    ) -> Result<Pipeline, Error> {
        let (ports, engine) = (&self.live().ports, Arc::clone(&self.pin.engine));
        ports.refusal()?;
        let private =
            self.live().memory.upgrade().ok_or(Error::Stopped)?.private.executor_address();
        let (shape, mut parcel) = (&ports.spec.plan.shape, ports.spec.plan.parcel(private));
        (parcel.items, parcel.tag, parcel.index) = (format.items, format.tag.into(), self.actors());
        (parcel.bins, parcel.message_size) = (shape.workers, format.message.size as u32);

        let reply_size = format.reply.map_or(0, |reply| reply.size);
        let (staged, limit) = match arrays {
            Some(_) => ([0; 3], Parcel::MAX_ITEMS as usize),
            None => ([format.receiver_size, format.message.size, reply_size], MOST_FILLED),
        };
        let cell_size = format.reply.map_or(0, |_| parcel.cell_size as usize);
        let affordable = MOST_BYTES / (staged.iter().sum::<usize>() + cell_size / 2).max(1);
        let room = (shape.workers as usize * shape.capacity as usize).max(1024);
        // With room for one more, a call's only parcel is not full, and so is known to be its last.
        let capacity = most.saturating_add(1).min(limit).min(affordable).min(room).max(1);
        let spacing = Spacing::new(capacity as u32, shape.workers, staged, cell_size);

        let patience = if format.reply.is_some() { self.timeout } else { Duration::MAX };
        let wait = if arrays.is_some() { patience } else { Duration::ZERO };
        let take = || ports.check().map(|()| ParcelNumber::take(ports, true)).transpose();
        let number = ports.until(&mut Deadline::after(wait), take).await.ok_or(Error::Full)??;
        let ports = Arc::clone(ports);
        let call = Arc::new(Call { engine, ports, parcel, spacing, format, arrays });
        let spare = vec![call.seat(number, patience).await?];
        let (flights, refusal, failure) = (VecDeque::new(), None, None);
        Ok(Pipeline {
            call,
            flights,
            delivered: 0,
            gathered: 0,
            spare,
            taken: 0,
            patience,
            refusal,
            failure,
        })
    }
}

impl Pipeline {
    /// Sends parcels until one is not full. `fill` gets the position of a parcel's first message, its capacity, and its
    /// arrays of receivers and messages, and returns how many messages it has. `ended` gets each parcel, in their
    /// order.
    pub async fn run(
        &mut self,
        mut fill: impl FnMut(usize, usize, [&mut [u8]; 2]) -> usize,
        mut ended: impl FnMut(Ended<'_>),
    ) -> Result<(), Error> {
        let (capacity, mut has_more) = (self.call.spacing.capacity as usize, true);
        loop {
            has_more &= self.failure.is_none();
            let seat = if has_more { self.seat().await } else { None };
            let is_filling = seat.is_some();
            if let Some(mut seat) = seat {
                let count = fill(self.taken, capacity, seat.inputs(&self.call));
                has_more = count == capacity;
                self.flights.extend(
                    (count != 0).then(|| Flight::sort(&self.call, seat, self.taken, count)),
                );
                self.taken += count;
            }
            if self.flights.is_empty() {
                if has_more {
                    // No seat is free, though no parcel is under way. That happens only if the device has failed to end
                    // a job.
                    self.failure =
                        Some((*self.refusal.get_or_insert(SendError::DeviceLost(()))).into());
                }
                return self.call.ports.check().and(self.failure.take().map_or(Ok(()), Err));
            }
            if let Some(failures) = self.step(usize::from(is_filling && has_more)).await {
                ended(self.flights[0].ended(&failures));
                self.retire();
            }
        }
    }

    /// Why messages were not sent, if any were not.
    pub fn refusal(&self) -> Option<SendError<()>> {
        self.refusal
    }

    /// A seat for one more parcel. While none is under way, there is a spare one.
    async fn seat(&mut self) -> Option<Seat> {
        cooperate(16).await;
        match self.spare.pop() {
            Some(seat) => Some(seat),
            None => self
                .call
                .seat(ParcelNumber::take(&self.call.ports, false)?, self.patience)
                .await
                .ok(),
        }
    }

    /// Delivers, gathers and collects parcels, until at most `lag` of them wait for each of those three phases. Returns
    /// the failures of the oldest, if it has ended.
    async fn step(&mut self, lag: usize) -> Option<Vec<Failure>> {
        while self.delivered + lag < self.flights.len() {
            self.refusal =
                self.flights[self.delivered].deliver(self.refusal, self.patience).await.err();
            match self.refusal {
                Some(SendError::Full(())) => self.time_out(),
                Some(refusal) => _ = self.failure.get_or_insert(refusal.into()),
                None => {}
            }
            self.delivered += 1;
        }
        while self.gathered + lag < self.delivered {
            if !self.flights[self.gathered].gather(self.patience).await {
                self.time_out();
            }
            self.gathered += 1;
        }
        if self.gathered <= lag {
            return None;
        }
        let failures = self.flights[0].collect(self.patience).await;
        for (_, error) in &failures {
            match error {
                AskError::TimedOut => self.time_out(),
                AskError::NoRoom => _ = self.failure.get_or_insert((*error).into()),
                _ => {}
            }
        }
        Some(failures)
    }

    /// Marks the call as timed out, so that it ends without waiting again.
    fn time_out(&mut self) {
        if !std::mem::take(&mut self.patience).is_zero() || self.failure.is_none() {
            self.failure = Some(self.call.ports.shortage().unwrap_or(Error::TimedOut));
        }
        self.refusal.get_or_insert(SendError::Full(()));
    }

    /// Takes the oldest parcel away. If replies to it are still to come, a task keeps its cells until then.
    fn retire(&mut self) {
        (self.delivered, self.gathered) =
            (self.delivered.saturating_sub(1), self.gathered.saturating_sub(1));
        match self.flights.pop_front() {
            Some(flight) if flight.is_owed_replies() => background::spawn(flight.outlive()),
            flight => self.spare.extend(flight.and_then(Flight::into_seat)),
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if !self.call.ports.is_in_own_process() {
            // A thread of the parent may have held the locks that the seats would take.
            return std::mem::forget((
                std::mem::take(&mut self.flights),
                std::mem::take(&mut self.spare),
            ));
        }
        while !self.flights.is_empty() {
            self.retire();
        }
    }
}

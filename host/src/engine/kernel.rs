//! What a kernel's handles and its executor share.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use event_listener::Event;
use parking_lot::Mutex;
use warpring_core::raw::{ActorType, Outcome, Plan, Stamp, Ticket, read_payload};
use warpring_core::{Data, Fault};

use super::lifecycle::Life;
use super::port::Lack;
use super::{Buffers, Letter, Port};
use crate::backend::{Bell, Region};
use crate::feed::Queue;
use crate::options::Settings;
use crate::post::{Content, Post};
use crate::{AskError, Error, SendError};

/// What a kernel is, from its launch to its end.
pub(crate) struct Charter {
    pub name: Arc<str>,
    /// The actor type, and its position in the program.
    pub actor: ActorType,
    pub position: u32,
    /// How many actors it was launched with.
    pub actors: u32,
    pub settings: Settings,
    pub plan: Plan,
}

pub(crate) struct KernelCore {
    pub id: u32,
    pub charter: Charter,
    pub ports: Box<[Port]>,
    pub post: Arc<Post>,
    /// The emitted events that nobody has read.
    pub events: Arc<Queue<Content>>,
    pub buffers: Mutex<Buffers>,
    #[cfg(feature = "metrics")]
    pub published: Mutex<crate::telemetry::metrics::Published>,
    pub life: Mutex<Life>,
    /// Why the runtime gave up on the executor, if it did before the kernel ended.
    pub(super) abandoned: OnceLock<Error>,
    /// The same, even if the kernel had ended: no more replies will come.
    pub(super) unanswerable: OnceLock<Error>,
    /// How many futures are parked on this kernel. At zero, an executor has nobody to wake.
    pub(super) waiting: CachePadded<AtomicUsize>,
    /// Futures that wait for any step or change of state.
    pub(super) progress: Event,
    /// The envelopes that an echo kernel owes, oldest first.
    pub echoes: Mutex<VecDeque<Claim>>,
    /// Keeps the ports' memory.
    _shared: Arc<dyn Region>,
}

/// A ticket that `KernelCore::push` gave out. It is used up by giving it back, and not `Clone`, so
/// holding it proves that the cell is the holder's.
pub(crate) struct Claim {
    kernel: u32,
    pub(super) worker: u32,
    pub(super) ticket: Ticket,
}

impl KernelCore {
    /// `shared` is a new, zeroed region for the plan, and there is a bell for each worker.
    pub(super) fn new(
        id: u32,
        charter: Charter,
        shared: Arc<dyn Region>,
        bells: Vec<Arc<Bell>>,
        post: Arc<Post>,
    ) -> Self {
        let ports = (0..charter.plan.shape.workers).zip(bells).map(|(number, bell)| {
            let map = charter.plan.map(id, charter.position, number, [shared.host_address(), 0]);
            // SAFETY: the kernel keeps the region for as long as its ports.
            unsafe { Port::new(map, &charter.plan, &charter.actor, bell) }
        });
        Self {
            id,
            ports: ports.collect(),
            charter,
            post,
            events: Queue::new(usize::MAX),
            buffers: Mutex::default(),
            #[cfg(feature = "metrics")]
            published: Mutex::default(),
            life: Mutex::default(),
            abandoned: OnceLock::new(),
            unanswerable: OnceLock::new(),
            waiting: CachePadded::default(),
            progress: Event::new(),
            echoes: Mutex::default(),
            _shared: shared,
        }
    }

    #[inline]
    pub fn workers(&self) -> u32 {
        self.ports.len() as u32
    }

    /// The worker of the actor at `index`, and the actor's position in that worker's shard.
    #[inline]
    pub fn locate(&self, index: u32) -> (u32, u32) {
        self.charter.plan.route().locate(index)
    }

    /// The inverse of [`locate`](Self::locate).
    #[inline]
    pub fn index(&self, worker: u32, position: u32) -> u32 {
        self.charter.plan.route().index(worker, position)
    }

    #[inline]
    pub fn port(&self, worker: u32) -> &Port {
        &self.ports[worker as usize]
    }

    /// Sends letters to one worker as one batch, until there is no room. Each letter that is
    /// accepted is passed to `accepted`, with a claim on its reply if `asks`.
    #[inline(always)]
    pub fn push<'a>(
        &self,
        worker: u32,
        letters: impl IntoIterator<Item = Letter<'a>>,
        asks: bool,
        mut accepted: impl FnMut(Option<Claim>),
    ) -> Result<Option<Lack>, SendError<()>> {
        let mut batch = self.port(worker).open()?;
        let stamp = batch.stamp(&self.post.clock);
        for letter in letters {
            match batch.push(letter, stamp, asks) {
                Ok(ticket) => accepted(asks.then_some(Claim { kernel: self.id, worker, ticket })),
                Err(lack) => return Ok(Some(lack)),
            }
        }
        Ok(None)
    }

    /// How the claim's message ended, if it has. `Ok` holds the reply's timestamp.
    #[inline]
    pub fn outcome<M>(&self, claim: &Claim) -> Option<Result<Stamp, AskError<M>>> {
        assert_eq!(claim.kernel, self.id);
        // Read first: a reply that came before the failure still counts.
        let abandoned = self.unanswerable.get();
        // SAFETY: the claim is this kernel's, and has not been given back.
        let Some((outcome, code, stamp)) =
            (unsafe { self.port(claim.worker).answer(claim.ticket) })
        else {
            return abandoned.map(|error| match error {
                Error::DeviceLost(_) => Err(AskError::DeviceLost),
                _ => Err(AskError::Stopped),
            });
        };
        self.post.clock.observe(stamp);
        Some(match outcome {
            Outcome::HANDLED => Ok(stamp),
            Outcome::FAULTED => Err(AskError::Fault(Fault::new(code))),
            Outcome::PANICKED => Err(AskError::Panicked),
            _ => Err(AskError::Stopped),
        })
    }

    /// The bytes of the claim's cell, once its message has ended.
    #[inline]
    pub fn reply_bytes<'a, M>(&'a self, claim: &'a Claim) -> Option<Result<&'a [u8], AskError<M>>> {
        Some(self.outcome(claim)?.map(|_| {
            let payload = self.port(claim.worker).worker().reply_payload(claim.ticket);
            // SAFETY: the worker is done with the cell, and it cannot be reused while the claim is
            // borrowed. Its bytes are initialized, since the region began as zeros.
            unsafe {
                std::slice::from_raw_parts(
                    payload,
                    self.charter.actor.reply_size.next_multiple_of(8),
                )
            }
        }))
    }

    /// The claim's reply, once its message has ended.
    #[inline]
    pub fn reply<R: Data, M>(&self, claim: &Claim) -> Option<Result<R, AskError<M>>> {
        Some(self.reply_bytes(claim)?.map(|bytes| {
            assert!(size_of::<R>() <= bytes.len());
            // SAFETY: a cell is aligned to 8, and its length, a multiple of 8, covers an `R`.
            unsafe { read_payload(bytes.as_ptr()) }
        }))
    }

    /// Frees the cells of one worker. A cell whose reply has not come is freed when it does.
    #[inline]
    pub fn give_back(&self, worker: u32, claims: impl IntoIterator<Item = Claim>) {
        let tickets = claims.into_iter().map(|claim| {
            assert_eq!((claim.kernel, claim.worker), (self.id, worker));
            claim.ticket
        });
        // SAFETY: the claims are this port's, and are used up here.
        unsafe { self.port(worker).give_back(tickets) };
        // The port's lock orders this after the count of anyone who found no cell.
        if self.is_awaited() {
            self.port(worker).wake_senders();
            self.progress.notify(usize::MAX);
        }
    }
}

//! The host's end of a kernel's workers. Only this module reads or writes a kernel's shared region.
//!
//! | file | job |
//! | --- | --- |
//! | `channel.rs`, `credit.rs`, `stream.rs` | Writing messages, within each mailbox's room. |
//! | `replies.rs` | Reply cells. |
//! | `direct.rs`, `lines.rs` | On the GPU, the short way of a small `ask` and its reply. |
//! | `parcels.rs` | On the GPU, the numbers of the parcels that are under way. |
//! | `wait.rs`, `queue.rs` | Futures that wait for room, a reply or a step. |
//! | `control.rs` | Commands, and requests to spawn or stop. |
//! | `orders.rs` | How far a kernel's rounds are to go. |
//! | `reports.rs` | What workers leave for the host. |
//! | `counts.rs`, `totals.rs`, `shortage.rs` | What their counters say, and whether they wait for memory. |

mod channel;
mod control;
mod counts;
mod credit;
mod direct;
mod doorbell;
mod lines;
mod orders;
#[cfg(feature = "cuda")]
mod parcels;
mod queue;
mod region;
mod replies;
mod reports;
mod shortage;
mod stamper;
mod stream;
mod totals;
mod wait;
mod waiters;

/// The synchronisation types that `doorbell` and `waiters` use. Their loom test supplies another module of this name.
mod sync {
    pub use std::sync::atomic::{AtomicBool, AtomicUsize, fence};

    pub(crate) use crate::util::Bell;
    pub(crate) use crate::util::lock::Mutex;
}

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use event_listener::Event;
use slab::Slab;
use warpring_core::HlcClock;
use warpring_core::raw::{GatewayMap, Outcome, ReplyTicket, SharedPart, Word, WorkerMap};

use self::channel::Sender;
pub(crate) use self::channel::{Priority, RawMessage, Shortage};
pub(crate) use self::direct::DirectWay;
pub(crate) use self::doorbell::{Doorbell, ExecutorBell};
pub(crate) use self::lines::AskLines;
pub(crate) use self::orders::Order;
#[cfg(feature = "cuda")]
pub(crate) use self::parcels::ParcelNumber;
pub(crate) use self::region::Region;
pub(crate) use self::replies::Claim;
#[cfg(feature = "cuda")]
pub(crate) use self::replies::result_of;
pub(crate) use self::reports::Report;
pub(crate) use self::wait::Turn;
use self::waiters::Waiters;
use crate::model::{Error, Gate, KernelSpec};
use crate::util::fork::Process;
use crate::util::lock::Mutex;

/// The host's end of every worker of one kernel.
pub(crate) struct Ports {
    pub id: u32,
    pub spec: Arc<KernelSpec>,
    /// The clock of everything that the host sends.
    pub clock: Arc<HlcClock>,
    pub gate: Arc<Gate>,
    ports: Box<[Port]>,
    /// One for each worker, or one for them all if the kernel has a stream.
    channels: Box<[CachePadded<Mutex<Sender>>]>,
    /// The first gateway's map, with the host's addresses.
    stream: Option<GatewayMap>,
    direct: Option<Box<DirectWay>>,
    totals: Option<Box<totals::HostTotals>>,
    #[cfg(feature = "cuda")]
    parcels: parcels::ParcelNumbers,
    /// Set when a sender found no room for a reason that only the stream's progress can end.
    awaits_stream: AtomicBool,
    process: Process,
    /// Why the runtime gave up on the executor, if it did before the kernel ended.
    abandoned: OnceLock<Error>,
    /// Why no more replies will come. It is set even if the kernel had ended.
    unanswerable: OnceLock<Error>,
    waiters: CachePadded<Waiters>,
    /// Futures that wait for any step or change of state.
    progress: Event,
    /// Whether a task is watching for turns that their senders do not take.
    watches_turns: AtomicBool,
    weak: Weak<Self>,
    _shared: Arc<dyn Region>,
}

/// The host's end of one worker.
struct Port {
    /// The worker's map, with the host's address of the shared region. It has no address for the private region.
    map: WorkerMap,
    doorbell: Doorbell,
    /// Whether the services have messages that wait for room here.
    has_backlog: AtomicBool,
    /// Askers that wait for their reply.
    askers: Mutex<Slab<(ReplyTicket, Option<Waker>)>>,
    /// Whether `askers` has any. It is only a hint, which spares the lock.
    has_askers: AtomicBool,
    /// For each outcome, the latest count that a reply line has carried.
    direct_counts: [AtomicU64; Outcome::ALL.len()],
    /// How many of its asks were forwarded, and have since been answered.
    late_answers: AtomicU64,
    control: Mutex<control::Control>,
    /// `reading` is held while reports or log lines are read, and `checking` while the Checked tier's records are.
    reading: Mutex<()>,
    checking: Mutex<()>,
}

impl Port {
    #[inline(always)]
    fn shared(&self) -> SharedPart<'_> {
        // SAFETY: `Ports::new` made the map for a region that it keeps.
        unsafe { SharedPart::new(&self.map) }
    }

    /// Loads one of the worker's shared words, with acquire ordering.
    #[inline(always)]
    fn read(&self, word: Word) -> u64 {
        self.shared().word(word).load()
    }
}

impl Ports {
    /// Makes a kernel's ports. `doorbells` has one element for each worker.
    ///
    /// # Safety
    ///
    /// `shared` is zeroed, and no other value of this type has it.
    pub unsafe fn new(
        id: u32,
        spec: Arc<KernelSpec>,
        shared: Arc<dyn Region>,
        (doorbells, direct): (Vec<Doorbell>, Option<DirectWay>),
        (clock, gate): (Arc<HlcClock>, Arc<Gate>),
    ) -> Arc<Self> {
        let (plan, position, bases) = (&spec.plan, spec.position, [shared.host_address(), 0]);
        assert!(
            bases[0] != 0
                && shared.size() >= plan.shared_size()
                && doorbells.len() == plan.shape.workers as usize
        );
        let port = |(number, doorbell)| Port {
            map: plan.map(id, position, number, bases),
            doorbell,
            has_backlog: AtomicBool::new(false),
            askers: Mutex::default(),
            has_askers: AtomicBool::new(false),
            direct_counts: Default::default(),
            late_answers: AtomicU64::new(0),
            control: Mutex::default(),
            reading: Mutex::default(),
            checking: Mutex::default(),
        };
        let stream = plan.gateways(bases).next();
        let channels = if stream.is_some() { 1 } else { plan.shape.workers };
        let sender = |_| Mutex::new(Sender::new(&plan.shape, stream.as_ref())).into();
        Arc::new_cyclic(|weak| Self {
            weak: weak.clone(),
            id,
            clock,
            gate,
            ports: (0..).zip(doorbells).map(port).collect(),
            channels: (0..channels).map(sender).collect(),
            stream,
            direct: direct.filter(|_| stream.is_some()).map(Box::new),
            totals: stream.map(|_| Box::default()),
            #[cfg(feature = "cuda")]
            parcels: Default::default(),
            awaits_stream: AtomicBool::new(false),
            process: Process::current(),
            abandoned: OnceLock::new(),
            unanswerable: OnceLock::new(),
            waiters: CachePadded::default(),
            progress: Event::new(),
            watches_turns: AtomicBool::new(false),
            _shared: shared,
            spec: Arc::clone(&spec),
        })
    }

    #[inline(always)]
    fn port(&self, worker: u32) -> &Port {
        &self.ports[worker as usize]
    }

    #[inline]
    pub fn workers(&self) -> u32 {
        self.ports.len() as u32
    }

    /// A worker's map, for its sizes.
    pub fn map(&self, worker: u32) -> &WorkerMap {
        &self.port(worker).map
    }

    #[inline(always)]
    pub fn doorbell(&self, worker: u32) -> &Doorbell {
        &self.port(worker).doorbell
    }

    /// The worker of the actor at `index`, and the actor's position in that worker's shard.
    #[inline(always)]
    pub fn locate(&self, index: u32) -> (u32, u32) {
        self.spec.plan.route().locate(index)
    }

    /// The inverse of [`locate`](Self::locate).
    #[inline]
    pub fn index(&self, worker: u32, position: u32) -> u32 {
        self.spec.plan.route().index(worker, position)
    }

    /// Whether this is the process that launched the kernel, and so has its executor.
    #[inline(always)]
    pub fn is_in_own_process(&self) -> bool {
        self.process.is_current()
    }

    /// Fails if the workers will never step again, though the kernel had not ended.
    pub fn check(&self) -> Result<(), Error> {
        match self.is_in_own_process() {
            true => self.abandoned.get().cloned().map_or(Ok(()), Err),
            false => Err(Error::forked()),
        }
    }

    /// Gives up on the workers. The caller must then call [`fail_asks`](Self::fail_asks).
    pub fn abandon(&self, error: &Error) {
        self.abandoned.get_or_init(|| error.clone());
    }

    /// Ends every `ask` that has no reply yet.
    pub fn fail_asks(&self, error: &Error) {
        self.unanswerable.get_or_init(|| error.clone());
        self.changed();
    }
}

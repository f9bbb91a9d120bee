//! What the host does for handlers: it reads the workers' reports, and keeps the timers, the topics, the events, and
//! the timer and topic messages that wait for room in a mailbox.
//!
//! Nothing here waits for a worker or for the application, so a worker may safely wait for the services. The thread
//! that sees a worker's step does this work, so it needs no thread of its own.
//!
//! Each service has its own lock. They are taken in this order: `standstill`, a port's `reading` lock, `timers` or
//! `topics`, a backlog, a topic's members, a channel.

mod backlog;
mod content;
mod events;
mod exports;
mod heartbeat;
mod members;
mod notices;
mod pacer;
mod reports;
mod rounds;
mod snapshot;
mod timers;
mod topics;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;

use event_listener::Event;
use warpring_core::HlcClock;
use warpring_core::raw::{Quota, RawAddr, Stamp};

use self::backlog::Backlog;
use self::events::Events;
pub use self::exports::{DeadLetters, Export, Exports, Unhandled};
use self::notices::Notices;
use self::pacer::Pacer;
pub use self::rounds::Goal;
pub(crate) use self::rounds::{Reports, Runs};
pub(crate) use self::snapshot::{Publication, SavedTimer, Snapshot, Subscription};
use self::timers::{Timers, TimersInFlight};
pub(crate) use self::topics::key;
use self::topics::{HostPublications, Topics};
use crate::model::{Alarm, Budget, Error, Timeline};
use crate::port::Ports;
use crate::util::lock::{Mutex, RwLock};

/// The services of one runtime.
pub(crate) struct Services {
    /// No other runtime of the process has this number.
    pub id: u64,
    /// The clock of everything that the host sends.
    pub clock: Arc<HlcClock>,
    pub stall_timeout: Duration,
    pub timeline: Arc<Timeline>,
    pub notices: Notices,
    /// The budget of the host's memory.
    pub budget: Arc<Budget>,
    /// The budget of the memory that holds the actors. On the CPU it is the same as `budget`.
    states: Arc<Budget>,
    pub alarm: Arc<Alarm>,
    /// Held for reading while a message moves through the services, and for writing by `while_still`, which stops all
    /// such movement.
    standstill: RwLock<()>,
    /// Each kernel's services, by kernel number. An entry stays until they are dropped, even after the kernel ends, so
    /// that the reply to an `ask` it forwarded can still reach the asker.
    kernels: RwLock<BTreeMap<u32, Weak<KernelServices>>>,
    timers: Mutex<Timers>,
    topics: Mutex<Topics>,
    host_publications: Arc<HostPublications>,
    has_failed: AtomicBool,
    is_shut: AtomicBool,
    /// Wakes the timer and heartbeat tasks, when a new timer is the next one due or the runtime shuts down.
    changed: Event,
}

/// What the services keep for one kernel.
pub(crate) struct KernelServices {
    pub ports: Arc<Ports>,
    pub all: Arc<Services>,
    pub events: Arc<Events>,
    /// The state of the kernel's runs, if it moves in rounds.
    pub runs: Option<Runs>,
    /// What the handlers have sent and emitted, if the kernel is a partition.
    pub exports: Option<Mutex<Exports>>,
    /// Whether the kernel still takes timers and subscriptions.
    is_open: AtomicBool,
    /// One for each worker.
    backlogs: Box<[Mutex<Backlog>]>,
    publications: Arc<Pacer>,
    timers: Arc<Pacer>,
    /// How many of its actors have stopped.
    pub stops: AtomicU64,
    /// Counts the timers that the host has set for this kernel: each holds a clone of the `Arc`.
    host_timers: Arc<()>,
    timers_in_flight: Mutex<TimersInFlight>,
    /// The tags of the messages whose faults have been printed.
    printed: Mutex<HashSet<u32>>,
}

impl Services {
    pub fn new(
        stall_timeout: Duration,
        [budget, states]: [Arc<Budget>; 2],
        timeline: Arc<Timeline>,
    ) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: COUNT.fetch_add(1, Relaxed),
            clock: Arc::new(HlcClock::new(0)),
            stall_timeout,
            timeline,
            notices: Notices::default(),
            budget,
            states,
            alarm: Arc::default(),
            standstill: RwLock::default(),
            kernels: RwLock::default(),
            timers: Mutex::default(),
            topics: Mutex::default(),
            host_publications: Arc::default(),
            has_failed: AtomicBool::new(false),
            is_shut: AtomicBool::new(false),
            changed: Event::new(),
        })
    }

    pub fn now(&self) -> Stamp {
        self.clock.advance(Stamp::wall())
    }

    /// Starts to serve a kernel.
    pub fn open(self: &Arc<Self>, ports: Arc<Ports>) -> Arc<KernelServices> {
        let pacer = |quota| Pacer::new(&ports, quota, self);
        let kernel = Arc::new(KernelServices {
            all: Arc::clone(self),
            events: Events::new(&ports, pacer(Quota::Events), Arc::clone(&self.budget)),
            runs: Runs::new(&ports),
            exports: ports.spec.kind.partition_of().map(|_| Mutex::default()),
            is_open: AtomicBool::new(true),
            backlogs: (0..ports.workers()).map(|_| Mutex::default()).collect(),
            publications: pacer(Quota::Publications),
            timers: pacer(Quota::Timers),
            stops: AtomicU64::new(0),
            host_timers: Arc::default(),
            timers_in_flight: Mutex::default(),
            printed: Mutex::default(),
            ports,
        });
        self.kernels.write().insert(kernel.ports.id, Arc::downgrade(&kernel));
        kernel
    }

    fn kernel(&self, id: u32) -> Option<Arc<KernelServices>> {
        self.kernels.read().get(&id)?.upgrade()
    }

    /// The kernel, if it takes timers and subscriptions.
    fn open_kernel(&self, id: u32) -> Option<Arc<KernelServices>> {
        self.kernel(id).filter(|kernel| kernel.is_open.load(Relaxed))
    }

    fn all_kernels(&self) -> Vec<Arc<KernelServices>> {
        self.kernels.read().values().filter_map(Weak::upgrade).collect()
    }

    /// Runs `look` while no message moves through the services.
    pub fn while_still<T>(&self, look: impl FnOnce() -> T) -> T {
        let _moving = self.standstill.write();
        look()
    }

    /// Ends every feed and task.
    pub fn shut_down(&self) {
        self.is_shut.store(true, Relaxed);
        self.notices.close();
        self.topics.lock().close();
        self.timeline.close();
        self.changed.notify(usize::MAX);
    }
}

impl KernelServices {
    /// Ends the kernel's run, and its actors' timers and subscriptions. Its backlog is still delivered.
    pub fn close(&self) {
        self.is_open.store(false, Relaxed);
        self.runs.iter().for_each(|runs| runs.fail(&Error::Stopped));
        self.forget_all();
    }

    fn forget_all(&self) {
        self.all.timers.lock().cancel_for_kernel(self.ports.id, |_| true);
        self.all.topics.lock().forget_kernel(self.ports.id);
    }

    /// Ends the timers and subscriptions of an actor that has stopped.
    pub fn forget(&self, actor: RawAddr) {
        self.stops.fetch_add(1, Relaxed);
        self.all.timers.lock().cancel_for_actor(actor, |_| true);
        self.all.topics.lock().forget_actor(self, actor);
    }

    /// Like `close`, for a kernel whose workers will take no more messages. Its backlogs are dropped, and every `ask`
    /// on it fails.
    pub fn abandon(&self, error: &Error) {
        self.runs.iter().for_each(|runs| runs.fail(error));
        self.close();
        self.backlogs.iter().for_each(|backlog| drop(std::mem::take(&mut *backlog.lock())));
        self.ports.fail_asks(error);
        self.events.close();
        // A kernel that has ended may have forwarded asks to this one's actors, and those will now get no reply.
        if !self.all.has_failed.swap(true, Relaxed) {
            let kernels = self.all.all_kernels();
            let ended = kernels.iter().filter(|kernel| kernel.ports.is_drained());
            ended.for_each(|kernel| kernel.ports.fail_asks(error));
        }
    }
}

impl Drop for KernelServices {
    fn drop(&mut self) {
        if self.ports.is_in_own_process() {
            self.all.kernels.write().remove(&self.ports.id);
            // The answer to an `ask` that this kernel has forwarded can no longer find its cell.
            self.ports.fail_asks(&Error::Stopped);
        }
    }
}

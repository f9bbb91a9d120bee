//! The post office: what the host does for handlers. It reads the workers' reports, and keeps the
//! timers, the topics, and their messages that wait for room.
//!
//! It never waits for a worker or for the application, so a worker may safely wait for it. Whoever
//! sees a worker step does its work, which makes it cost no thread of its own.

mod backlog;
mod heartbeat;
mod logs;
mod reports;
mod timers;
mod topics;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_lock::Semaphore;
use event_listener::Event;
use parking_lot::{Mutex, MutexGuard};
use warpring_core::HlcClock;
use warpring_core::raw::{Quota, Stamp, Word};

use self::backlog::Backlog;
pub(crate) use self::timers::Alarm;
use self::timers::{Origins, Timers};
use self::topics::Topics;
pub(crate) use self::topics::key;
use crate::engine::KernelCore;
use crate::feed::{Audience, Queue};
use crate::trace::Timeline;
use crate::{DeadLetter, FaultEvent, LogLine, Program};

/// How many of the host's publications may wait for room.
const HOST_PUBLICATIONS: usize = 64;

pub(crate) struct Post {
    /// The clock of everything that the host sends.
    pub clock: HlcClock,
    pub stall_timeout: Duration,
    pub program: Program,
    pub timeline: Arc<Timeline>,
    desk: Mutex<Desk>,
    publishing: Arc<Semaphore>,
    /// Wakes the post office's tasks, for an earlier timer or for the end.
    changed: Event,
}

#[derive(Default)]
pub(crate) struct Desk {
    /// A kernel that has ended is here for as long as a handle may await a forwarded reply.
    kernels: BTreeMap<u32, Known>,
    pub backlog: Backlog,
    pub timers: Timers,
    pub topics: Topics,
    dead_letters: Audience<DeadLetter>,
    faults: Audience<FaultEvent>,
    logs: Audience<LogLine>,
    refuses_publications: bool,
    has_heartbeat: bool,
    is_shut: bool,
}

struct Known {
    core: Weak<KernelCore>,
    /// Whether it takes timers and subscriptions.
    is_open: bool,
    /// Each timer that the host has set for it holds a clone.
    host_timers: Arc<()>,
    origins: Origins,
}

/// A message's bytes, and the room that they take up until they are dropped.
pub(crate) struct Content {
    pub bytes: Box<[u8]>,
    _room: Option<Box<dyn Send + Sync>>,
}

impl Content {
    fn new(bytes: &[u8], room: impl Send + Sync + 'static) -> Self {
        Self { bytes: bytes.into(), _room: Some(Box::new(room)) }
    }

    /// From a checkpoint, and so on top of every limit.
    pub fn restored(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), _room: None }
    }
}

/// One item of a worker's quota.
struct Credit {
    core: Weak<KernelCore>,
    worker: u32,
    quota: Quota,
}

impl Drop for Credit {
    fn drop(&mut self) {
        if let Some(core) = self.core.upgrade() {
            // Only the host writes the word, so this is atomic even in mapped memory.
            core.port(self.worker).worker().word(Word::freed(self.quota)).fetch_add(1, Relaxed);
        }
    }
}

impl Desk {
    fn core(&self, kernel: u32) -> Option<Arc<KernelCore>> {
        self.kernels.get(&kernel)?.core.upgrade()
    }

    fn open_core(&self, kernel: u32) -> Option<Arc<KernelCore>> {
        self.kernels.get(&kernel).filter(|known| known.is_open)?.core.upgrade()
    }

    /// A feed that comes after the shutdown ends at once.
    fn closed_if_shut<R>(&self, queue: Arc<Queue<R>>) -> Arc<Queue<R>> {
        if self.is_shut {
            queue.close();
        }
        queue
    }
}

impl Post {
    pub fn new(program: Program, stall_timeout: Duration, timeline: Arc<Timeline>) -> Arc<Self> {
        Arc::new(Self {
            clock: HlcClock::new(0),
            stall_timeout,
            program,
            timeline,
            desk: Mutex::default(),
            publishing: Arc::new(Semaphore::new(HOST_PUBLICATIONS)),
            changed: Event::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock()
    }

    pub fn now(&self) -> Stamp {
        self.clock.advance(Stamp::wall())
    }

    pub fn open(&self, core: &Arc<KernelCore>) {
        let known = Known {
            core: Arc::downgrade(core),
            is_open: true,
            host_timers: Arc::default(),
            origins: Origins::default(),
        };
        self.lock().kernels.insert(core.id, known);
    }

    /// Forgets the kernels that nothing refers to any more.
    pub fn prune(&self) {
        self.lock().kernels.retain(|_, known| known.core.strong_count() != 0);
    }

    /// Ends the timers and subscriptions of a kernel's actors. Its backlog is still delivered.
    pub fn close(&self, kernel: u32) {
        let mut desk = self.lock();
        if let Some(known) = desk.kernels.get_mut(&kernel) {
            known.is_open = false;
        }
        desk.timers.forget_kernel(kernel);
        desk.topics.forget_kernel(kernel);
    }

    /// Like `close`, for a kernel whose workers will make no more room. Returns every kernel that
    /// an `ask` may be waiting on.
    pub fn abandon(&self, kernel: u32) -> Vec<Arc<KernelCore>> {
        self.close(kernel);
        let mut desk = self.lock();
        desk.backlog.forget_kernel(kernel);
        desk.kernels.values().filter_map(|known| known.core.upgrade()).collect()
    }

    pub fn refuse_publications(&self) {
        self.lock().refuses_publications = true;
    }

    /// Ends every feed and task.
    pub fn shut_down(&self) {
        let mut desk = self.lock();
        desk.is_shut = true;
        desk.dead_letters.close();
        desk.faults.close();
        desk.logs.close();
        desk.topics.close();
        drop(desk);
        self.timeline.close();
        self.changed.notify(usize::MAX);
    }

    /// Whether nothing waits for room, and `holds` while nothing can move here.
    pub fn is_idle_and(&self, holds: impl FnOnce() -> bool) -> bool {
        let desk = self.lock();
        desk.backlog.is_empty() && holds()
    }

    pub fn dead_letters(&self, capacity: usize) -> Arc<Queue<DeadLetter>> {
        let mut desk = self.lock();
        let queue = desk.dead_letters.join(capacity);
        desk.closed_if_shut(queue)
    }
}

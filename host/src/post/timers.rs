//! Timers. The host keeps them, so the grid can leave while it waits for one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;
use warpring_core::Timer;
use warpring_core::raw::{Quota, RawAddr};

use super::backlog::Parcel;
use super::{Content, Desk, Post};
use crate::SendError;
use crate::engine::{Deadline, KernelCore, background};

/// A longer delay is as good as this one, which no `Instant` overflows on.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) struct Alarm {
    pub due: Instant,
    pub period: Option<Duration>,
    pub to: RawAddr,
    pub tag: u16,
    pub content: Arc<Content>,
}

impl Alarm {
    pub fn new(
        to: RawAddr,
        tag: u16,
        content: Content,
        delay: Duration,
        period: Option<Duration>,
    ) -> Self {
        let period = period.map(|period| period.clamp(Duration::from_micros(1), CENTURY));
        Self {
            due: Instant::now() + delay.min(CENTURY),
            period,
            to,
            tag,
            content: Arc::new(content),
        }
    }
}

#[derive(Default)]
pub(crate) struct Timers {
    alarms: BTreeMap<Timer, Alarm>,
    by_time: BTreeSet<(Instant, Timer)>,
    by_actor: BTreeSet<(RawAddr, Timer)>,
    has_task: bool,
}

impl Timers {
    fn insert(&mut self, timer: Timer, alarm: Alarm) {
        self.remove(timer);
        self.by_time.insert((alarm.due, timer));
        self.by_actor.insert((alarm.to, timer));
        self.alarms.insert(timer, alarm);
    }

    fn remove(&mut self, timer: Timer) -> Option<Alarm> {
        let alarm = self.alarms.remove(&timer)?;
        self.by_time.remove(&(alarm.due, timer));
        self.by_actor.remove(&(alarm.to, timer));
        Some(alarm)
    }

    /// The timers for the actors from `first` on, for as long as `within` holds.
    fn aimed_at(&self, first: RawAddr, within: impl Fn(&RawAddr) -> bool) -> Vec<Timer> {
        let timers = self.by_actor.range((first, Timer::default())..);
        timers.take_while(|(to, _)| within(to)).map(|&(_, timer)| timer).collect()
    }

    fn aimed_at_kernel(&self, kernel: u32) -> Vec<Timer> {
        self.aimed_at(RawAddr::new(kernel, 0, 0), |to| to.kernel == kernel)
    }

    /// Ends the periodic ones. Each of the others still makes its dead letter.
    pub(super) fn forget_actor(&mut self, actor: RawAddr) {
        for timer in self.aimed_at(actor, |to| *to == actor) {
            if self.alarms[&timer].period.is_some() {
                self.remove(timer);
            }
        }
    }

    pub(super) fn forget_kernel(&mut self, kernel: u32) {
        for timer in self.aimed_at_kernel(kernel) {
            self.remove(timer);
        }
    }

    pub fn of(&self, kernel: u32) -> impl Iterator<Item = (Timer, &Alarm)> {
        self.aimed_at_kernel(kernel).into_iter().map(|timer| (timer, &self.alarms[&timer]))
    }
}

/// A timer's name can reach someone who cancels it before its report reaches the host. One worker's
/// timers are reported in order, so it is known which ones are yet to come.
#[derive(Default)]
pub(super) struct Origins(HashMap<u16, Origin>);

#[derive(Default)]
struct Origin {
    /// The stamp and serial of the latest report.
    latest: (u64, u16),
    /// Those of the later ones that are cancelled.
    cancelled: BTreeSet<(u64, u16)>,
}

impl Desk {
    pub(super) fn cancel(&mut self, timer: Timer) {
        if self.timers.remove(timer).is_none()
            && let Some(known) = self.kernels.get_mut(&timer.kernel)
            && let Some(core) = known.core.upgrade()
            && let Some(port) = core.ports.get(usize::from(timer.worker))
        {
            let origin = known.origins.0.entry(timer.worker).or_default();
            if (timer.stamp, timer.serial) > origin.latest {
                origin.cancelled.insert((timer.stamp, timer.serial));
            }
            // No more than the quota can be on their way, so the oldest of more is none of them.
            if origin.cancelled.len() as u64 > port.map.limit(Quota::Timers) {
                origin.cancelled.pop_first();
            }
        }
    }

    /// Notes that a handler's timer was reported, and returns whether it is cancelled already.
    pub(super) fn was_cancelled(&mut self, timer: Timer) -> bool {
        self.kernels.get_mut(&timer.kernel).is_some_and(|known| {
            let origin = known.origins.0.entry(timer.worker).or_default();
            origin.latest = (timer.stamp, timer.serial);
            origin.cancelled = origin.cancelled.split_off(&origin.latest);
            origin.cancelled.remove(&origin.latest)
        })
    }

    /// Sends for the timers that are due. It stops after some, so that the lock is not held for long.
    fn ring(&mut self) {
        let now = Instant::now();
        for _ in 0..1024 {
            let first = self.timers.by_time.first().filter(|(due, _)| *due <= now).copied();
            let Some((timer, Some(alarm))) =
                first.map(|(_, timer)| (timer, self.timers.remove(timer)))
            else {
                return;
            };
            // A parcel that is waiting shares the content.
            if Arc::strong_count(&alarm.content) == 1
                && let Some(core) = self.open_core(alarm.to.kernel)
            {
                let (worker, position) = core.locate(alarm.to.index);
                let to = Arc::new([(position, alarm.to.generation)].into());
                self.backlog.add(
                    &core,
                    worker,
                    Parcel::new(Arc::clone(&alarm.content), alarm.tag, to),
                );
            }
            if let Some(period) = alarm.period {
                // Ticks that were missed are not made up for.
                let due = Some(alarm.due + period).filter(|due| *due > now).unwrap_or(now + period);
                self.timers.insert(timer, Alarm { due, ..alarm });
            }
        }
    }
}

impl Post {
    pub fn set_timer(
        self: &Arc<Self>,
        core: &KernelCore,
        to: RawAddr,
        tag: u16,
        message: &[u8],
        delay: Duration,
        period: Option<Duration>,
    ) -> Result<Timer, SendError<()>> {
        let mut desk = self.lock();
        drop(core.port(0).open()?);
        let known = desk.kernels.get(&core.id).filter(|known| known.is_open);
        let room = Arc::clone(&known.ok_or(SendError::Stopped(()))?.host_timers);
        let shape = &core.charter.plan.shape;
        if Arc::strong_count(&room) - 1 > shape.slots as usize + shape.capacity as usize {
            return Err(SendError::Full(()));
        }
        let timer = Timer { stamp: self.now().0, ..Timer::default() };
        self.arm(&mut desk, timer, Alarm::new(to, tag, Content::new(message, room), delay, period));
        Ok(timer)
    }

    /// Does nothing if the actor's kernel is ending, since the timer would end with it.
    pub fn arm(self: &Arc<Self>, desk: &mut Desk, timer: Timer, alarm: Alarm) {
        if desk.open_core(alarm.to.kernel).is_none() {
            return;
        }
        if desk.timers.by_time.first().is_none_or(|(first, _)| alarm.due < *first) {
            self.changed.notify(usize::MAX);
        }
        desk.timers.insert(timer, alarm);
        if !std::mem::replace(&mut desk.timers.has_task, true) {
            background::spawn(Arc::clone(self).keep_time());
        }
    }

    pub fn cancel(&self, timer: Timer) {
        self.lock().cancel(timer);
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let changed = self.changed.listen();
            let next = {
                let mut desk = self.lock();
                if desk.is_shut {
                    return;
                }
                desk.ring();
                desk.timers.by_time.first().map(|(due, _)| *due)
            };
            let pause =
                next.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            Deadline::after(pause).limit(changed).await;
            future::yield_now().await;
        }
    }
}

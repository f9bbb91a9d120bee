//! Timers. The host keeps them, so the grid can leave while it waits for one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_lite::future;
use warpring_core::Timer;
use warpring_core::raw::RawAddr;

use super::backlog::{PendingMessage, Recipients};
use super::content::{Content, Origin};
use super::{KernelServices, SavedTimer, Services};
use crate::model::SendError;
use crate::util::{Deadline, background};

/// Delays and periods are capped at this, so that adding one to an `Instant` cannot overflow.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The most timers that `fire` handles before it releases the lock on the timers.
const BATCH: usize = 1024;

/// A timer that has been set.
pub(super) struct Alarm {
    due: Instant,
    period: Option<Duration>,
    to: RawAddr,
    tag: u16,
    content: Arc<Content>,
}

impl Alarm {
    pub fn new(
        to: RawAddr,
        tag: u16,
        content: Arc<Content>,
        delay: Duration,
        period: Option<Duration>,
    ) -> Self {
        let period = period.map(|period| period.clamp(Duration::from_micros(1), CENTURY));
        Self { due: Instant::now() + delay.min(CENTURY), period, to, tag, content }
    }
}

#[derive(Default)]
pub(super) struct Timers {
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

    /// Cancels each timer that sends to `actor` and satisfies `which`.
    pub fn cancel_for_actor(&mut self, actor: RawAddr, which: impl Fn(&Timer) -> bool) {
        self.aimed_at(actor, |to| *to == actor)
            .into_iter()
            .filter(which)
            .for_each(|timer| drop(self.remove(timer)));
    }

    pub fn cancel_for_kernel(&mut self, kernel: u32, which: impl Fn(&Timer) -> bool) {
        self.aimed_at_kernel(kernel)
            .into_iter()
            .filter(which)
            .for_each(|timer| drop(self.remove(timer)));
    }

    pub fn saved(&self, kernel: u32, now: Instant) -> Vec<SavedTimer> {
        let save = |name| {
            let Alarm { due, period, to, tag, ref content } = self.alarms[&name];
            SavedTimer {
                name,
                to,
                tag,
                remaining: due.saturating_duration_since(now),
                period,
                bytes: content.bytes.to_vec(),
            }
        };
        self.aimed_at_kernel(kernel).into_iter().map(save).collect()
    }
}

/// For each worker, the early cancellations of its timers. A `Timer` can reach someone who cancels it before its report
/// reaches the host. One worker's timers are reported in order, so the host can tell which are yet to come.
pub(super) type TimersInFlight = HashMap<u16, TimersOnTheirWay>;

#[derive(Default)]
pub(super) struct TimersOnTheirWay {
    /// The stamp and serial of the worker's latest report of a timer.
    latest: (u64, u16),
    /// The stamps and serials of timers that were cancelled before their reports arrived.
    cancelled: BTreeSet<(u64, u16)>,
}

impl Services {
    pub fn cancel(&self, timer: Timer) {
        let mut timers = self.timers.lock();
        if timers.remove(timer).is_none()
            && let Some(kernel) = self
                .kernel(timer.kernel)
                .filter(|kernel| u32::from(timer.worker) < kernel.ports.workers())
        {
            let mut timers_in_flight = kernel.timers_in_flight.lock();
            let origin = timers_in_flight.entry(timer.worker).or_default();
            if (timer.stamp, timer.serial) > origin.latest {
                origin.cancelled.insert((timer.stamp, timer.serial));
            }
            // At most this many reports are in flight, so an older cancellation cannot match.
            if origin.cancelled.len() > kernel.ports.map(0).reports_in_flight() {
                origin.cancelled.pop_first();
            }
        }
    }

    /// Sets a timer. It does nothing if the receiver's kernel is ending, since the timer would end with it.
    pub(super) fn arm(self: &Arc<Self>, timers: &mut Timers, timer: Timer, alarm: Alarm) {
        if self.open_kernel(alarm.to.kernel).is_none() {
            return;
        }
        if timers.by_time.first().is_none_or(|(first, _)| alarm.due < *first) {
            self.changed.notify(usize::MAX);
        }
        timers.insert(timer, alarm);
        if !std::mem::replace(&mut timers.has_task, true) {
            background::spawn(Arc::clone(self).keep_time());
        }
    }

    /// Sends the messages of the timers that are due, and returns the time at which the next is due.
    fn fire(&self) -> Option<Instant> {
        let (_moving, mut timers, now) =
            (self.standstill.read(), self.timers.lock(), Instant::now());
        for _ in 0..BATCH {
            let (due, timer) = *timers.by_time.first()?;
            if due > now {
                return Some(due);
            }
            let alarm = timers.remove(timer)?;
            // A tick is skipped while the previous one waits for room, which shows as a second owner of the content.
            if Arc::strong_count(&alarm.content) == 1
                && let Some(kernel) = self.open_kernel(alarm.to.kernel)
            {
                let (worker, position) = kernel.ports.locate(alarm.to.index);
                let recipients = Recipients::One(position, alarm.to.generation);
                kernel.send(
                    worker,
                    PendingMessage {
                        content: Arc::clone(&alarm.content),
                        tag: alarm.tag,
                        recipients,
                    },
                );
            }
            if let Some(period) = alarm.period {
                // Ticks that were missed are not made up for.
                let due = Some(due + period).filter(|due| *due > now).unwrap_or(now + period);
                timers.insert(timer, Alarm { due, ..alarm });
            }
        }
        Some(now)
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let changed = self.changed.listen();
            if self.is_shut.load(Relaxed) {
                return;
            }
            let pause = self
                .fire()
                .map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            Deadline::after(pause).limit(changed).await;
            future::yield_now().await;
        }
    }
}

impl KernelServices {
    /// Sets a timer for the host.
    pub fn set_timer(
        &self,
        (to, tag): (RawAddr, u16),
        message: &[u8],
        delay: Duration,
        period: Option<Duration>,
    ) -> Result<Timer, SendError<()>> {
        self.ports.refusal()?;
        let (all, shape) = (&self.all, &self.ports.spec.plan.shape);
        let mut timers = all.timers.lock();
        let is_over_quota =
            Arc::strong_count(&self.host_timers) > shape.slots as usize + shape.capacity as usize;
        if !self.is_open.load(Relaxed) {
            return Err(SendError::Stopped(()));
        } else if is_over_quota && shape.is_bounded {
            return Err(SendError::Full(()));
        } else if is_over_quota && all.budget.are_services_spent() {
            return Err(SendError::NoRoom(()));
        }
        let content =
            Content::new(message, &all.budget, Origin::HostTimer(Arc::clone(&self.host_timers)));
        let timer = Timer { stamp: all.now().0, ..Timer::default() };
        all.arm(&mut timers, timer, Alarm::new(to, tag, content, delay, period));
        Ok(timer)
    }

    /// Sets a timer that one of this kernel's handlers has reported, unless it is cancelled already.
    pub(super) fn arm_reported(&self, timer: Timer, alarm: Alarm) {
        let (mut timers, mut timers_in_flight) =
            (self.all.timers.lock(), self.timers_in_flight.lock());
        let origin = timers_in_flight.entry(timer.worker).or_default();
        origin.latest = (timer.stamp, timer.serial);
        origin.cancelled = origin.cancelled.split_off(&origin.latest);
        if !origin.cancelled.remove(&origin.latest) {
            self.all.arm(&mut timers, timer, alarm);
        }
    }
}

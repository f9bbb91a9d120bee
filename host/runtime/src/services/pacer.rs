//! Backpressure on a kernel's handlers. A pacer counts one kind of *item*: events, publications or timers. It holds the
//! handlers to the pace at which events are read, or publications delivered. While the services' memory budget is
//! spent, it holds them back even with no consumer, and for timers too.
//!
//! A worker pauses once more than a *window* of its items are waiting. A consumer that has stopped may
//! be waiting for that very worker, so the window widens whenever nothing has moved for a while.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use warpring_core::raw::Quota;

use super::Services;
use crate::model::{Account, Alarm, Budget};
use crate::port::Ports;
use crate::util::lock::Mutex;
use crate::util::{background, sleep};

/// How often `watch` checks. It is also how long subscribers may take nothing before the window widens.
const TICK: Duration = Duration::from_millis(50);
/// How long a reader of events may take nothing before the window widens, and below, the factor by which it widens.
const READER_PATIENCE: Duration = Duration::from_secs(1);
const GROWTH: u64 = 4;

/// While memory is spent, a kernel with a backlog may still add this many times as many items as its mailboxes hold.
/// The items may be for its own actors, and it must handle the host's earlier messages to reach them.
const GRACE: u64 = 8;

/// A paused worker is woken each time that this many of its items have been released, or half of `Pacer::base` if that
/// is fewer.
const WAKE_INTERVAL: u64 = 256;

pub(super) struct Pacer {
    ports: Weak<Ports>,
    quota: Quota,
    budget: Arc<Budget>,
    alarm: Arc<Alarm>,
    /// The narrowest window, or 0 for a bounded kernel, which refuses further items instead of pausing.
    base: u64,
    /// For the timers of a kernel that grows: the size of a slot times the number of workers. Otherwise 0.
    row_size: u64,
    /// The budget that the kernel's slots are charged to.
    states: Arc<Budget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The window that keeps pace with the consumer, and below, the window that the workers were last given. 0 means no
    /// limit.
    paced: u64,
    window: u64,
    /// How many items the workers have reported, and below, how many of them have been released.
    added: u64,
    released: u64,
    /// How many items were waiting when the memory budget was first found spent.
    when_spent: Option<u64>,
    is_watched: bool,
}

impl Pacer {
    pub fn new(ports: &Arc<Ports>, quota: Quota, services: &Services) -> Arc<Self> {
        let (shape, layers) = (&ports.spec.plan.shape, &ports.spec.plan.route().layers);
        let timers = if quota == Quota::Timers { shape.slots.div_ceil(shape.workers) } else { 0 };
        let base = if shape.is_bounded { 0 } else { u64::from(shape.capacity) + u64::from(timers) };
        let row_size = u64::from(layers.record_size) * u64::from(shape.workers);
        // Publications are always paced. Events are paced only while they have a reader.
        let paced = if quota == Quota::Publications { base } else { 0 };
        Arc::new(Self {
            ports: Arc::downgrade(ports),
            quota,
            budget: Arc::clone(&services.budget),
            alarm: Arc::clone(&services.alarm),
            base,
            row_size: if quota == Quota::Timers && base != 0 { row_size } else { 0 },
            states: Arc::clone(&services.states),
            state: Mutex::new(State { paced, ..State::default() }),
        })
    }

    /// The window to impose while the services' memory is spent. `None` if it is not spent, or no limit is needed.
    fn window_if_short(&self, state: &mut State) -> Option<u64> {
        let Some(ports) = self.budget.are_services_spent().then(|| self.ports.upgrade()).flatten()
        else {
            state.when_spent = None;
            return None;
        };
        // Each actor may have one timer, and there are no more actors than the states have room for.
        let window =
            self.base + self.states.used(Account::States).checked_div(self.row_size).unwrap_or(0);
        let grace = GRACE * u64::from(ports.spec.plan.shape.capacity) * u64::from(ports.workers());
        let (waiting, first) = (state.waiting(), state.when_spent.unwrap_or(state.waiting()));
        state.when_spent = Some(first);
        let has_grace = waiting < first + grace && ports.has_backlog();
        (self.base != 0 && waiting > window).then_some(if has_grace {
            first + grace
        } else {
            window
        })
    }

    /// Gives the workers the current window, and starts the `watch` task if a worker may be paused.
    fn update(self: &Arc<Self>, state: &mut State) {
        let window = self.window_if_short(state).unwrap_or(state.paced);
        if std::mem::replace(&mut state.window, window) != window {
            self.ports.upgrade().inspect(|ports| ports.set_window(self.quota, window));
        }
        if state.is_over() && !std::mem::replace(&mut state.is_watched, true) {
            background::spawn(Arc::clone(self).watch(state.released));
        }
    }

    /// Says whether there is a consumer to keep pace with.
    pub fn set_paced(self: &Arc<Self>, is_paced: bool) {
        let mut state = self.state.lock();
        state.paced = if is_paced { self.base } else { 0 };
        self.update(&mut state);
    }

    /// Counts an item that a worker has reported.
    pub fn add(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.added += 1;
        self.update(&mut state);
    }

    /// Counts one of this worker's items as released, which frees its place in the window.
    pub fn release(self: &Arc<Self>, worker: u32) {
        let mut state = self.state.lock();
        state.released += 1;
        if state.paced > self.base && state.waiting() <= self.base {
            state.paced = self.base;
            self.update(&mut state);
        }
        drop(state);
        if let Some(ports) = self.ports.upgrade()
            && ports
                .free(worker, self.quota)
                .is_multiple_of((self.base / 2).clamp(1, WAKE_INTERVAL))
        {
            ports.doorbell(worker).ring();
        }
    }

    /// Runs while more items wait than the window allows. It widens the window if the consumer takes nothing, and asks
    /// for a review while the memory budget is spent.
    async fn watch(self: Arc<Self>, mut released: u64) {
        let patience = if self.quota == Quota::Events { READER_PATIENCE } else { Duration::ZERO };
        let mut since = Instant::now();
        loop {
            sleep(TICK).await;
            let mut state = self.state.lock();
            if self.budget.are_services_spent() {
                self.alarm.raise();
            } else if std::mem::replace(&mut released, state.released) != released {
                since = Instant::now();
            } else if since.elapsed() >= patience && state.waiting() > state.paced {
                (state.paced, since) = (state.paced.saturating_mul(GROWTH), Instant::now());
            }
            self.update(&mut state);
            // A kernel that has ended has no worker to pause, though its events can still be read.
            if !state.is_over() || self.ports.upgrade().is_none_or(|ports| ports.is_drained()) {
                return state.is_watched = false;
            }
        }
    }
}

impl State {
    fn waiting(&self) -> u64 {
        self.added - self.released
    }

    fn is_over(&self) -> bool {
        self.window != 0 && self.waiting() > self.window
    }
}

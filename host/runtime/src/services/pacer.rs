//! Holds a kernel's handlers to the pace at which their events are read, or their publications handed
//! out.
//!
//! A worker pauses once more than a *window* of its items are waiting. A consumer that has stopped may
//! be waiting for that very worker, so the window widens whenever nothing has moved for a while.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use warpring_core::raw::Quota;

use super::Services;
use crate::model::Budget;
use crate::port::Ports;
use crate::util::lock::Mutex;
use crate::util::{background, sleep};

/// How long a consumer may stand still before the window widens, and by what factor it then does.
const READER_PATIENCE: Duration = Duration::from_secs(1);
const SUBSCRIBER_PATIENCE: Duration = Duration::from_millis(50);
const GROWTH: u64 = 4;

/// A paused worker is woken each time that this many of its items have gone, or half a small window.
const WAKE_INTERVAL: u64 = 256;

pub(super) struct Pacer {
    ports: Weak<Ports>,
    quota: Quota,
    budget: Arc<Budget>,
    /// How long a consumer may stand still once half the memory budget is spent, when widening risks losing items.
    stall_timeout: Duration,
    /// The narrowest window, or 0 for a bounded kernel, which refuses instead.
    base: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// 0 while nothing is held back.
    window: u64,
    /// How many items have come, and how many of them have gone.
    added: u64,
    released: u64,
    is_watched: bool,
}

impl Pacer {
    pub fn new(ports: &Arc<Ports>, quota: Quota, services: &Services) -> Arc<Self> {
        let shape = &ports.spec.plan.shape;
        Arc::new(Self {
            ports: Arc::downgrade(ports),
            quota,
            budget: Arc::clone(&services.budget),
            stall_timeout: services.stall_timeout,
            base: if shape.is_bounded { 0 } else { shape.capacity.into() },
            state: Mutex::default(),
        })
    }

    fn set_window(&self, state: &mut State, window: u64) {
        if std::mem::replace(&mut state.window, window) != window {
            self.ports.upgrade().inspect(|ports| ports.set_window(self.quota, window));
        }
    }

    /// Says whether there is a consumer to keep pace with.
    pub fn set_paced(self: &Arc<Self>, is_paced: bool) {
        let mut state = self.state.lock();
        self.set_window(&mut state, if is_paced { self.base } else { 0 });
        self.watch(&mut state);
    }

    /// Counts an item that a worker has reported. Publications always have their consumer.
    pub fn add(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if self.quota == Quota::Publications && state.added == 0 {
            self.set_window(&mut state, self.base);
        }
        state.added += 1;
        self.watch(&mut state);
    }

    /// Counts an item of this worker's as gone.
    pub fn release(&self, worker: u32) {
        let mut state = self.state.lock();
        state.released += 1;
        if state.window > self.base && state.added - state.released <= self.base {
            self.set_window(&mut state, self.base);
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

    /// Starts a task that widens the window, if a worker may be paused and no task is running.
    fn watch(self: &Arc<Self>, state: &mut State) {
        if state.is_over() && !std::mem::replace(&mut state.is_watched, true) {
            background::spawn(Arc::clone(self).widen_while_stuck(state.released));
        }
    }

    async fn widen_while_stuck(self: Arc<Self>, mut released: u64) {
        let patience =
            if self.quota == Quota::Events { READER_PATIENCE } else { SUBSCRIBER_PATIENCE };
        let mut since = Instant::now();
        loop {
            sleep(patience).await;
            let mut state = self.state.lock();
            if !state.is_over() || self.ports.strong_count() == 0 {
                return state.is_watched = false;
            }
            let has_moved = std::mem::replace(&mut released, state.released) != released;
            if !has_moved && self.budget.is_half_spent() && since.elapsed() < self.stall_timeout {
                continue;
            } else if !has_moved {
                let wider = state.window.saturating_mul(GROWTH);
                self.set_window(&mut state, wider);
            }
            since = Instant::now();
        }
    }
}

impl State {
    fn is_over(&self) -> bool {
        self.window != 0 && self.added - self.released > self.window
    }
}

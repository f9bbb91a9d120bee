//! What a runtime does when it is short of memory.
//!
//! Workers that lack memory wait, and drop nothing. While any does, a task makes a *review* at intervals. That takes back
//! what kernels no longer use, and closes the gate of each kernel that cannot go on, so that its callers get an error.
//!
//! A sender is refused only by a review that began after its call, so it is never refused for a shortage that it has
//! itself just relieved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use warpring_core::raw::{Need, Source};

use super::Engine;
use crate::kernel::{LiveKernel, freeze};
use crate::model::{Account, Error, Gate, MemoryUse};
use crate::util::{background, sleep};

const INTERVAL: Duration = Duration::from_millis(10);

/// A kernel is frozen while it shrinks. Unless many of its actors have stopped, it then runs for this many times as
/// long as the shrinking took, before it shrinks again.
const REST: u32 = 20;

/// What the reviews remember of one kernel.
#[derive(Default)]
struct Notes {
    /// How many of its actors had stopped when it last shrank, and below, when it may shrink again.
    stops: u64,
    rested: Option<Instant>,
    /// Counts that change while the kernel's wait for memory makes progress, and when they last changed.
    standstill: Option<([u64; 4], Instant)>,
}

/// What the reviews remember.
#[derive(Default)]
struct Reviews {
    kernels: BTreeMap<u32, Notes>,
    /// The size of the budget, and how much of it states took, at the last review.
    room: [u64; 2],
}

pub(super) fn connect_alarm(engine: &Arc<Engine>) {
    let (weak, reviews) = (Arc::downgrade(engine), Arc::<async_lock::Mutex<Reviews>>::default());
    engine.services.alarm.connect(move || {
        let (weak, reviews) = (weak.clone(), Arc::clone(&reviews));
        background::spawn(async move {
            while let Some(engine) = weak.upgrade() {
                engine.services.alarm.begin_review();
                let is_calm = engine.review(&mut *reviews.lock().await).await;
                if !engine.services.alarm.end_review(is_calm) {
                    return;
                }
                drop(engine);
                sleep(INTERVAL).await;
            }
        });
    });
}

impl Engine {
    pub fn memory(&self) -> MemoryUse {
        let own = self.executor.budget();
        let queues = own.used(Account::Pages) + self.services.budget.used(Account::Services);
        MemoryUse { budget: own.setting(), states: own.used(Account::States), queues }
    }

    pub fn set_memory_budget(&self, bytes: u64) -> Result<(), Error> {
        let kernels = Vec::from_iter(self.registry()?.kernels().cloned());
        [self.executor.budget(), &self.services.budget]
            .into_iter()
            .for_each(|budget| budget.set(bytes));
        // The next review may be too late for the caller's next `ask`.
        for kernel in kernels {
            kernel.memory.upgrade().inspect(|memory| memory.reopen(0));
            kernel.life.follow_gate(false);
        }
        self.services.alarm.raise();
        Ok(())
    }

    /// The error of the first kernel that lacks memory. With `only_stuck`, a kernel counts only if a review has found
    /// that its wait makes no progress.
    pub fn shortage(&self, only_stuck: bool) -> Option<Error> {
        let registry = self.registry().ok()?;
        let counts = |kernel: &&Arc<LiveKernel>| match only_stuck {
            true => kernel.ports.gate.has(Gate::STUCK),
            false => {
                kernel.ports.starvation(true).0 != Source::NONE
                    || kernel.ports.gate.has(Gate::STUCK)
            }
        };
        registry.kernels().filter(counts).find_map(|kernel| kernel.ports.shortage())
    }

    /// Makes one review, and returns whether no kernel is short of memory.
    async fn review(self: &Arc<Self>, reviews: &mut Reviews) -> bool {
        let is_running = |kernel: &&Arc<LiveKernel>| kernel.ports.check().is_ok();
        let kernels = Vec::from_iter(self.registry.lock().kernels().filter(is_running).cloned());
        reviews.kernels.retain(|id, _| kernels.binary_search_by_key(id, |it| it.id()).is_ok());
        let budget = self.executor.budget();
        // A spawn that was refused closes no gate, and shows only in the budget.
        let lacks_slots = budget.room_for_states(Need::Refusable, 0) < budget.setting() / 16
            || kernels.iter().any(|kernel| kernel.ports.gate.has(Gate::FULL));
        let mut spares = Vec::new();
        for kernel in &kernels {
            let notes = reviews.kernels.entry(kernel.id()).or_default();
            spares.push(if lacks_slots { self.shrink_if_due(kernel, notes).await } else { 0 });
        }

        let room = [budget.setting(), budget.used(Account::States)];
        let has_changed = std::mem::replace(&mut reviews.room, room) != room;
        if has_changed {
            self.executor.catch_up().await;
        }
        for (kernel, spare) in kernels.iter().zip(spares) {
            if let Some(memory) = kernel.memory.upgrade() {
                if has_changed {
                    memory.forget_refusal();
                }
                memory.reopen(spare);
            }
        }
        let is_calm = self.close_stuck_kernels(&kernels, reviews);
        for LiveKernel { ports, life, .. } in kernels.iter().map(|kernel| &**kernel) {
            let may_have_room = has_changed || !ports.gate.has(Gate::FULL);
            life.follow_gate(may_have_room && ports.starvation(false).0 != Source::NONE);
        }
        is_calm
    }

    /// Shrinks a keyed kernel if it is due. Returns how many bytes of empty slots it keeps, or 0 if this was skipped.
    async fn shrink_if_due(self: &Arc<Self>, kernel: &Arc<LiveKernel>, notes: &mut Notes) -> u64 {
        let (stops, route) = (kernel.services.stops.load(Relaxed), kernel.spec().plan.route());
        let layers = kernel.memory.upgrade().map_or(0, |memory| memory.layers());
        let slots = u64::from(layers << route.layers.slot_shift) * u64::from(route.workers);
        let is_due =
            stops - notes.stops > slots / 16 || notes.rested.is_none_or(|it| it <= Instant::now());
        if kernel.spec().kind.key().is_none() || stops == notes.stops || !is_due {
            return 0;
        }
        let (engine, kernels) = (Arc::clone(self), [Arc::clone(kernel)]);
        // Reading every slot is slow, and must not delay the timers.
        let work = background::on_own_thread("warpring-shrink", async move || {
            let _lock = engine.freeze_lock.lock().await;
            let (_thaw, start) = (freeze(&kernels).await.ok()?, Instant::now());
            if kernels[0].life.has_ended() {
                return None;
            }
            // SAFETY: the kernel is keyed, and frozen until `_thaw` is dropped.
            Some((unsafe { kernels[0].shrink(&engine.executor) }.await.ok()?, start.elapsed()))
        });
        let (spare, took) = match work {
            Ok(work) => work.await.flatten().unwrap_or_default(),
            Err(_) => Default::default(),
        };
        (notes.stops, notes.rested) = (stops, Some(Instant::now() + took * REST));
        spare
    }

    /// Closes the gates of the kernels whose wait for memory has got nowhere for a quarter of the stall timeout, and of
    /// those that feed them. Returns whether no kernel waits or has its gate closed.
    fn close_stuck_kernels(&self, kernels: &[Arc<LiveKernel>], reviews: &mut Reviews) -> bool {
        let (pages, are_spent) =
            (self.executor.budget().pages(), self.services.budget.are_services_spent());
        let overflow = kernels.iter().map(|kernel| kernel.ports.overflow_progress());
        // The host's count of a GPU's pages can be out of date. So the budget counts as spent once half of it is in use.
        let overflow = if pages.charged >= pages.allowed / 2 { overflow.sum() } else { 0 };
        let (now, mut is_calm) = (Instant::now(), true);
        // A kernel feeds only earlier ones, so their gates are up to date when its turn comes.
        for (at, kernel) in kernels.iter().enumerate() {
            let (ports, notes) = (&kernel.ports, reviews.kernels.entry(kernel.id()).or_default());
            let (sources, own) = ports.starvation(are_spent);
            let progress = [own, overflow, reviews.room[0], reviews.room[1]];
            let before = notes.standstill.filter(|(before, _)| *before == progress);
            notes.standstill = (sources != Source::NONE).then(|| before.unwrap_or((progress, now)));
            let is_stuck = notes
                .standstill
                .is_some_and(|(_, since)| now - since >= self.services.stall_timeout / 4);
            let is_stuck_and_fed = |fed: &Arc<LiveKernel>| {
                ports.spec.options.feeds.contains(&fed.id()) && fed.ports.gate.has(Gate::STUCK)
            };
            let feeds_stuck =
                !ports.spec.options.feeds.is_empty() && kernels[..at].iter().any(is_stuck_and_fed);
            ports.gate.set(Gate::INBOX_STUCK, is_stuck && sources.has(Source::INBOX));
            ports
                .gate
                .set(Gate::MAILBOX_STUCK, is_stuck && sources.has(Source::MAILBOX) || feeds_stuck);
            ports.changed();
            is_calm &= sources == Source::NONE && !ports.gate.has(Gate::ANY);
        }
        is_calm
    }
}

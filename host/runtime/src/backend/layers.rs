//! The memory of a kernel's slots. A growing kernel gets more layers as its workers ask for them.

use std::sync::Arc;

use warpring_core::raw::Need;

use super::RoundStore;
use crate::model::{Account, Budget, Gate, KernelSpec};
use crate::port::Region;
use crate::util::lock::Mutex;

/// A kernel doubles up to this many bytes, and then grows by an eighth at a time.
pub(super) const DOUBLING: usize = 32 << 20;

/// The number of a region's first layer, and the region, which holds consecutive layers.
pub(super) type Added = (u32, Arc<dyn Region>);

/// A kernel's private region, which has its first layer, and the further layers.
pub(crate) struct SlotMemory {
    pub private: Arc<dyn Region>,
    /// The kernel's undo log. It is kept here, since a worker may write it for as long as it can run.
    pub undo_log: Mutex<Option<Arc<dyn Region>>>,
    pub rounds: Option<RoundStore>,
    spec: Arc<KernelSpec>,
    budget: Arc<Budget>,
    gate: Arc<Gate>,
    state: Mutex<State>,
}

struct State {
    layers: u32,
    added: Vec<Added>,
    /// How many bytes the budget has been charged.
    charged: usize,
    /// Whether the system, or the size of the table of layers, has refused the latest request.
    is_at_limit: bool,
    is_shrinking: bool,
}

/// Keeps a kernel from growing, so that its last layers can be taken away.
pub(crate) struct Shrinking<'a>(&'a SlotMemory);

impl SlotMemory {
    pub(super) fn new(
        spec: &Arc<KernelSpec>,
        (private, added): (Arc<dyn Region>, Vec<Added>),
        (budget, gate): (Arc<Budget>, Arc<Gate>),
    ) -> Self {
        let layers = spec.plan.route().layers.initial;
        // The layers for a kernel's first keys are charged like later ones. They are never refused, so that a checkpoint
        // can always be restored.
        let charged = spec.kind.key().map_or(0, |_| (layers as usize - 1) * spec.plan.layer_size());
        budget.charge(Account::States, charged);
        let state = State { layers, added, charged, is_at_limit: false, is_shrinking: false };
        Self {
            rounds: RoundStore::new(spec, &private, &budget),
            private,
            undo_log: Mutex::default(),
            spec: Arc::clone(spec),
            budget,
            gate,
            state: Mutex::new(state),
        }
    }

    pub fn layers(&self) -> u32 {
        self.state.lock().layers
    }

    /// The region that has one of the kernel's layers, and the layer's offset in it.
    pub fn find_layer(&self, number: u32) -> (Arc<dyn Region>, usize) {
        let added = &self.state.lock().added;
        match added[..added.partition_point(|(first, _)| *first <= number)].last() {
            Some((first, region)) => {
                (Arc::clone(region), (number - first) as usize * self.spec.plan.layer_size())
            }
            None => (Arc::clone(&self.private), self.spec.plan.first_layer()),
        }
    }

    /// Adds layers as far as the budget allows, with some to spare. `wanted` gives the number of layers
    /// that the workers have asked for, for each `Need`. Returns a bit for each need that is not met.
    ///
    /// `publish` writes new places of the table of layers, from an offset in the private region on.
    pub(super) fn grow<E>(
        &self,
        wanted: impl FnOnce() -> Result<[u64; 3], E>,
        mut allocate: impl FnMut(usize) -> Option<Arc<dyn Region>>,
        publish: impl FnOnce(usize, &[u64]) -> Result<(), E>,
    ) -> Result<u64, E> {
        let (state, layers) = (&mut *self.state.lock(), &self.spec.plan.route().layers);
        // While the kernel shrinks, the host overwrites the wanted counts, so they are not read.
        let wanted = if state.is_shrinking { [0; 3] } else { wanted()? };
        let (size, count) = (self.spec.plan.layer_size(), state.layers as usize);
        let missing = |need: Need| (wanted[need as usize] as usize).saturating_sub(count);
        let all_missing = Need::ALL.map(missing).into_iter().max().unwrap_or(0);
        if all_missing == 0 {
            return Ok(0);
        }
        let affordable = |need| (self.budget.room_for_states(need, 0) / size as u64) as usize;
        let ahead = if count * size < DOUBLING { count } else { count / 8 };
        let usual = (all_missing + ahead).min(affordable(Need::Refusable));
        let due = Need::ALL
            .into_iter()
            .fold(usual, |due, need| due.max(missing(need).min(affordable(need))));
        let most = due.min(layers.limit as usize - count);
        let attempts = std::iter::successors(Some(most), |count| Some(count / 4));
        if let Some((added, region)) = (attempts.take_while(|&count| count != 0))
            .find_map(|count| Some((count, allocate(count * size)?)))
        {
            let places = places(&*self.private, &*region, added, size);
            self.budget.charge(Account::States, added * size);
            state.charged += added * size;
            state.added.push((state.layers, region));
            publish(layers.table as usize + count * size_of::<u64>(), &places)?;
            state.layers += added as u32;
        }
        state.is_at_limit = due != 0 && state.layers as usize == count;
        if usual < all_missing || state.is_at_limit {
            self.gate.set(Gate::FULL, self.spec.kind.key().is_some());
            self.gate.alarm.raise();
        }
        let is_unmet = |need: &Need| wanted[*need as usize] > state.layers.into();
        Ok(Need::ALL.iter().filter(|need| is_unmet(need)).map(|&need| 1 << need as u32).sum())
    }

    /// Opens the gate of a full kernel if it could add a layer after giving back its `spare` bytes of empty slots.
    pub fn reopen(&self, spare: u64) {
        let (state, size) = (self.state.lock(), self.spec.plan.layer_size() as u64);
        let room = self.budget.room_for_states(Need::Refusable, spare);
        if room >= size && (!state.is_at_limit || spare >= size) {
            self.gate.set(Gate::FULL, false);
        }
    }

    /// Lets the kernel ask the system again, since memory may have been freed.
    pub fn forget_refusal(&self) {
        self.state.lock().is_at_limit = false;
    }

    pub fn begin_shrinking(&self) -> Shrinking<'_> {
        self.state.lock().is_shrinking = true;
        Shrinking(self)
    }
}

/// The entries of the table of layers for the first `count` layers of `region`: their offsets from the private region.
pub(super) fn places(
    private: &dyn Region,
    region: &dyn Region,
    count: usize,
    size: usize,
) -> Vec<u64> {
    let first = region.executor_address().wrapping_sub(private.executor_address());
    (0..count).map(|at| first.wrapping_add((at * size) as u64)).collect()
}

impl Shrinking<'_> {
    /// How many layers stay if the first `needed` must be kept. It may be more, since only whole regions can be freed.
    pub fn layers_to_keep(&self, needed: u32) -> u32 {
        let state = self.0.state.lock();
        state
            .added
            .iter()
            .map(|(first, _)| *first)
            .find(|&first| first >= needed)
            .unwrap_or(state.layers)
    }

    /// Gives back the layers from `kept` on, which the table no longer names.
    pub fn truncate(self, kept: u32) {
        let state = &mut *self.0.state.lock();
        let freed = (std::mem::replace(&mut state.layers, kept) - kept) as usize
            * self.0.spec.plan.layer_size();
        state.added.retain(|(first, _)| *first < kept);
        state.charged -= freed;
        self.0.budget.refund(Account::States, freed);
    }
}

impl Drop for Shrinking<'_> {
    fn drop(&mut self) {
        self.0.state.lock().is_shrinking = false;
    }
}

impl Drop for SlotMemory {
    fn drop(&mut self) {
        self.budget.refund(Account::States, self.state.get_mut().charged);
    }
}

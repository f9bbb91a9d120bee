//! The memory of a kernel's slots. A growing kernel gets more layers as its workers ask for them.

use std::sync::Arc;

use crate::model::{Budget, KernelSpec};
use crate::port::Region;
use crate::util::lock::Mutex;

/// A kernel doubles up to this many bytes, and then grows by an eighth at a time.
const DOUBLING: usize = 32 << 20;

/// A kernel's private region, and the layers that were added to it. They last until this is dropped.
pub(crate) struct SlotMemory {
    pub private: Arc<dyn Region>,
    spec: Arc<KernelSpec>,
    budget: Arc<Budget>,
    state: Mutex<State>,
}

struct State {
    layers: u32,
    /// Each region that was added, with the number of its first layer.
    added: Vec<(u32, Arc<dyn Region>)>,
    /// How many bytes the budget has been charged.
    charged: usize,
}

impl SlotMemory {
    pub(super) fn new(
        spec: &Arc<KernelSpec>,
        private: Arc<dyn Region>,
        budget: Arc<Budget>,
    ) -> Self {
        let layers = spec.plan.route().layers.initial;
        // The layers for a kernel's first keys are charged like later ones, but only up to the room in the
        // budget. They are never refused, so that a checkpoint can always be restored.
        let charged = match spec.kind.key() {
            Some(_) => {
                ((layers as usize - 1) * spec.plan.layer_size()).min(budget.room_for_actors())
            }
            None => 0,
        };
        budget.charge(charged);
        let state = Mutex::new(State { layers, added: Vec::new(), charged });
        Self { private, spec: Arc::clone(spec), budget, state }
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
            None => (Arc::clone(&self.private), self.spec.plan.layer_offset(number)),
        }
    }

    /// Adds layers, and some more ahead of need, until there are `wanted`. Returns whether there are.
    ///
    /// `also_used` is what else takes up the budget. `publish` writes new places of the table of
    /// layers, from an offset in the private region on.
    pub(super) fn grow<E>(
        &self,
        wanted: u32,
        also_used: usize,
        mut allocate: impl FnMut(usize) -> Option<Arc<dyn Region>>,
        publish: impl FnOnce(usize, &[u64]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (state, layers) = (&mut *self.state.lock(), &self.spec.plan.route().layers);
        if wanted <= state.layers {
            return Ok(true);
        }
        let (size, count) = (self.spec.plan.layer_size(), state.layers as usize);
        let ahead = if count * size < DOUBLING { count } else { count / 8 };
        let affordable = self.budget.room_for_actors().saturating_sub(also_used) / size;
        let most =
            (wanted as usize - count + ahead).min(affordable).min(layers.limit as usize - count);
        let attempts = std::iter::successors(Some(most), |count| Some(count / 4));
        let Some((added, region)) = (attempts.take_while(|&count| count != 0))
            .find_map(|count| Some((count, allocate(count * size)?)))
        else {
            return Ok(false);
        };
        let first = region.executor_address().wrapping_sub(self.private.executor_address());
        let places: Vec<_> = (0..added).map(|at| first.wrapping_add((at * size) as u64)).collect();
        self.budget.charge(added * size);
        state.charged += added * size;
        state.added.push((state.layers, region));
        publish(layers.table as usize + count * size_of::<u64>(), &places)?;
        state.layers += added as u32;
        Ok(wanted <= state.layers)
    }
}

impl Drop for SlotMemory {
    fn drop(&mut self) {
        self.budget.refund(self.state.get_mut().charged);
    }
}

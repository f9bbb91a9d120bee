//! Gives growing kernels the layers that they have asked for, while the grid is away.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::Arc;

use warpring_core::raw::ShardHeader;
use zerocopy::IntoBytes;

use super::session::Session;
use crate::backend::{Job, SlotMemory};
use crate::port::Region;

/// The kernels that can grow, each with the mask of `Need`s that its workers were last told there is no memory for.
#[derive(Default)]
pub(super) struct GrowingKernels(BTreeMap<u32, (Arc<SlotMemory>, u64)>);

impl GrowingKernels {
    pub fn add(&mut self, job: &Job) {
        if job.ports.spec.plan.route().layers.grows() {
            self.0.insert(job.ports.id, (Arc::clone(&job.memory), 0));
        }
    }

    pub fn remove(&mut self, kernel: u32) {
        self.0.remove(&kernel);
    }

    /// Grows the kernels. If the grid left to ask for slots (`was_asked`) it checks them all, and otherwise
    /// only those that were refused before.
    pub fn serve(
        &mut self,
        session: &Session,
        was_asked: bool,
        mut allocate: impl FnMut(usize) -> Option<Arc<dyn Region>>,
    ) -> Result<(), String> {
        for (memory, told) in self.0.values_mut().filter(|(_, told)| was_asked || *told != 0) {
            let (private, mut counts) = (&*memory.private, [0u64; 3]);
            let wanted = || {
                let place = offset_of!(ShardHeader, wanted_layers);
                session.download(private, place, counts.as_mut_bytes()).map(|()| counts)
            };
            let publish =
                |offset, places: &[u64]| session.upload(private, offset, places.as_bytes());
            let unmet = memory.grow(wanted, &mut allocate, publish)?;
            if std::mem::replace(told, unmet) != unmet {
                session.upload(private, offset_of!(ShardHeader, unmet_needs), unmet.as_bytes())?;
            }
        }
        Ok(())
    }
}

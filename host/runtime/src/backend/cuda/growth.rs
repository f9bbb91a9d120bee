//! Gives growing kernels the layers that they have asked for, while the grid is away.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::Arc;

use warpring_core::raw::ShardHeader;
use zerocopy::IntoBytes;

use super::session::Session;
use crate::backend::{Job, SlotMemory};
use crate::port::Region;

/// The kernels that can grow, each with whether its workers have been told that there is no memory.
#[derive(Default)]
pub(super) struct GrowingKernels(BTreeMap<u32, (Arc<SlotMemory>, bool)>);

impl GrowingKernels {
    pub fn add(&mut self, job: &Job) {
        if job.ports.spec.plan.route().layers.grows() {
            self.0.insert(job.ports.id, (Arc::clone(&job.memory), false));
        }
    }

    pub fn remove(&mut self, kernel: u32) {
        self.0.remove(&kernel);
    }

    /// Serves every kernel if the grid left for that, and else tries again for those that were refused.
    /// `pages` is how many bytes of the budget the overflow pages take.
    pub fn serve(
        &mut self,
        session: &Session,
        (was_asked, pages): (bool, usize),
        mut allocate: impl FnMut(usize) -> Option<Arc<dyn Region>>,
    ) -> Result<(), String> {
        for (memory, is_full) in self.0.values_mut().filter(|(_, is_full)| was_asked || *is_full) {
            let (private, mut wanted) = (&*memory.private, 0u64);
            session.download(
                private,
                offset_of!(ShardHeader, wanted_layers),
                wanted.as_mut_bytes(),
            )?;
            let publish =
                |offset, places: &[u64]| session.upload(private, offset, places.as_bytes());
            let was_refused = !memory.grow(wanted as u32, pages, &mut allocate, publish)?;
            if std::mem::replace(is_full, was_refused) != was_refused {
                let flag = u64::from(was_refused);
                session.upload(private, offset_of!(ShardHeader, is_full), flag.as_bytes())?;
            }
        }
        Ok(())
    }
}

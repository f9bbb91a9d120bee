//! Copies a graph's edges out of its kernel.

use std::ops::Range;
use std::sync::Arc;

use warpring_core::raw::Part;

use super::PIECE_SIZE;
use super::frozen::words;
use crate::backend::{Executor, SlotMemory};
use crate::kernel::LiveKernel;
use crate::model::{Error, RoundPlan, Space};

/// Copies a graph's edges in pieces.
pub(crate) struct EdgeReader {
    memory: Arc<SlotMemory>,
    /// The unread bytes of the edges' offsets, targets and values, as ranges in the kernel's private region. These
    /// arrays never move.
    parts: [Range<usize>; 3],
    value_size: usize,
}

impl EdgeReader {
    /// `None` unless the kernel is running, and has a graph.
    pub fn of(kernel: &LiveKernel) -> Option<Self> {
        let spec = kernel.spec();
        let RoundPlan { map, space: Space::Graph(_), .. } = spec.rounds.as_deref()? else {
            return None;
        };
        let (count, value_size) = (map.shape.edges as usize, spec.actor.rounds?.space.edge.size);
        let sizes = [
            (Part::Offsets, 4 * (map.shape.vertices as usize + 1)),
            (Part::Targets, 4 * count),
            (Part::Edges, count * value_size),
        ];
        let parts = sizes.map(|(part, size)| {
            let start = spec.plan.rounds_offset() + map.offset(part) as usize;
            start..start + size
        });
        Some(Self { memory: kernel.memory.upgrade()?, parts, value_size })
    }

    /// Reads the next piece of the edges' values. `None` if all have been read.
    ///
    /// # Safety
    ///
    /// The kernel is frozen, since handlers can change the values.
    pub async unsafe fn next_values(
        &mut self,
        executor: &Executor,
    ) -> Result<Option<Vec<u8>>, Error> {
        // SAFETY: a frozen worker has not lent its actors to the helpers, so no helper writes the values.
        let values = unsafe { self.take(executor, 2, self.value_size) }.await?;
        Ok(Some(values).filter(|values| !values.is_empty()))
    }

    /// Reads the next piece of the offsets and of the targets. `None` if all have been read. The kernel can run
    /// meanwhile.
    pub async fn next_links(
        &mut self,
        executor: &Executor,
    ) -> Result<Option<[Vec<u32>; 2]>, Error> {
        // SAFETY: only the kernel's launch writes the offsets and the targets.
        let links = unsafe { [self.take(executor, 0, 4).await?, self.take(executor, 1, 4).await?] };
        Ok(links.iter().any(|part| !part.is_empty()).then(|| links.map(|part| words(&part))))
    }

    /// The next piece of one of the parts, whose elements have this size.
    ///
    /// # Safety
    ///
    /// Nothing writes that part meanwhile.
    async unsafe fn take(
        &mut self,
        executor: &Executor,
        number: usize,
        size: usize,
    ) -> Result<Vec<u8>, Error> {
        let part = &mut self.parts[number];
        let piece = part.start..part.end.min(part.start + PIECE_SIZE.next_multiple_of(size.max(1)));
        part.start = piece.end;
        // SAFETY: nothing writes that part meanwhile.
        unsafe { executor.inspect(self.memory.private.clone(), piece, <[u8]>::to_vec) }.await
    }
}

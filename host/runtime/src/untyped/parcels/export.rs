//! Copies a kernel's states into arrays on the device.

use std::sync::Arc;

use warpring_core::raw::{Column, Items, Parcel, Part, RouterStage, Stamp};

use super::space::Spacing;
use crate::backend::cuda::Gpu;
use crate::kernel::SlotReader;
use crate::model::Error;
use crate::untyped::arrays::Arrays;

/// Copies the states of a reader's slots, or only of the living actors, to the first `room` elements of the arrays.
/// Returns how many states there are.
///
/// # Safety
///
/// The kernel stays frozen until this returns, and the arrays have that much room.
pub(in crate::untyped) async unsafe fn export(
    gpu: &Gpu,
    reader: &SlotReader,
    only_living: bool,
    (arrays, room): (Arrays, usize),
) -> Result<usize, Error> {
    let (memory, indices) = (&reader.memory, reader.indices.clone());
    let mut parcel = reader.kernel.spec().plan.parcel(memory.private.executor_address());
    if let Some(store) = &memory.rounds {
        let rows = [Part::States, Part::Generations].map(|part| store.row(part, 0));
        [parcel.route.states, parcel.route.generations] = rows.map(|(region, row)| {
            (region.executor_address() + row.start as u64).wrapping_sub(parcel.route.base)
        });
    }
    parcel.items = if only_living { Items::LIVING } else { Items::SLOTS };
    let spacing = Spacing::new((indices.len() as u32).clamp(1, Parcel::MAX_ITEMS), 1, [0; 3], 0);
    let (space, arrays, mut found) = (gpu.workspace(spacing.sizes()).await?, Arc::new(arrays), 0);
    for first in indices.clone().step_by(spacing.capacity as usize) {
        let done = room.min(found);
        let outputs: Vec<Column> = arrays.outputs.iter().map(|column| column.skip(done)).collect();
        (parcel.index, parcel.count) = (first, spacing.capacity.min(indices.end - first));
        (parcel.receivers, parcel.room) = (arrays.receivers.skip(done), (room - done) as u64);
        let stages = [RouterStage::RANK, RouterStage::SCAN, RouterStage::EXPORT];
        let job =
            spacing.job((&space, Arc::clone(&arrays) as _), &stages, parcel.count, Stamp::ZERO);
        // SAFETY: each job is over before the workspace is touched again. The kernel has these slots, and is frozen.
        unsafe {
            spacing.describe(&space, parcel, [&[], &outputs]);
            gpu.route(job).await.map_err(|_| gpu.failure())?;
            found += spacing.results(&space).1[0] as usize;
        }
    }
    Ok(found)
}

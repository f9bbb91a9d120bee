//! A kernel's buffers, to and from their stored form.

use warpring_core::raw::{BufferEntry, RawAddr};

use super::format::{Buffer, Kernel, Place};
use crate::Error;
use crate::engine::{Buffers, Engine, KernelCore};

const CHUNK_SIZE: usize = 1 << 24;

/// # Safety
///
/// The kernel's workers are frozen.
pub(super) async unsafe fn capture(
    engine: &Engine,
    core: &KernelCore,
) -> Result<Vec<Place>, Error> {
    let (places, mut stored) = (core.buffers.lock().places.clone(), Vec::new());
    for (BufferEntry { size, element, generation, owner, .. }, region) in places {
        let mut buffer = None;
        if let Some(region) = region {
            let cut = |bytes: &[u8]| bytes.chunks(CHUNK_SIZE).map(Vec::from).collect();
            // SAFETY: the entry gives the region's size, and only a handler could write it.
            let chunks = unsafe { engine.inspect(region, size as usize, cut) }.await?;
            let owner = (owner.kernel != 0).then_some((owner.index, owner.generation));
            buffer = Some(Buffer { element, owner, chunks });
        }
        stored.push(Place { generation, buffer });
    }
    Ok(stored)
}

/// Uses up the kernel's stored buffers.
pub(super) async fn restore(engine: &Engine, kernel: &mut Kernel) -> Result<Buffers, Error> {
    let mut places = Vec::new();
    for Place { generation, buffer } in std::mem::take(&mut kernel.buffers) {
        let Some(Buffer { element, owner, chunks }) = buffer else {
            places.push((BufferEntry { generation, ..BufferEntry::default() }, None));
            continue;
        };
        let chunks: Vec<_> = chunks.iter().map(Vec::as_slice).collect();
        let region = engine.region_of(&chunks).await?;
        let entry = BufferEntry {
            address: region.executor_address(),
            size: chunks.iter().map(|chunk| chunk.len() as u64).sum(),
            element,
            generation,
            owner: owner.map_or_else(RawAddr::default, |(index, generation)| {
                RawAddr::new(kernel.number, index, generation)
            }),
        };
        places.push((entry, Some(region)));
    }
    let table = match places.len() * size_of::<BufferEntry>() {
        0 => None,
        size => Some(engine.executor.region(size, true).await?),
    };
    Ok(Buffers::restore(places, table))
}

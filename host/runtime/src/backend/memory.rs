//! Regions of host memory.

use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions, MmapRaw};

use crate::model::Error;
use crate::port::Region;
use crate::util::lock::Mutex;

/// Page faults are most of what a small kernel's launch costs. So up to `SPARES` freed mappings, of at most
/// `SMALL` bytes each, are cleared and kept for later launches.
const SPARES: usize = 8;
const SMALL: usize = 1 << 20;

/// The freed mappings. Only `try_lock` is used, since a thread of the parent may have held the lock at a `fork`.
static SPARE: Mutex<Vec<MmapRaw>> = Mutex::new(Vec::new());

/// Makes an anonymous mapping. The system zeroes it lazily, so an actor costs nothing until it is touched.
pub(super) fn map(size: usize) -> Result<MmapMut, Error> {
    (MmapOptions::new().len(size).map_anon())
        .map_err(|error| Error::Exhausted(format!("cannot map {size} bytes: {error}")))
}

// SAFETY: a mapping is aligned to a page, and lasts until it is dropped.
unsafe impl Region for MmapRaw {
    fn host_address(&self) -> u64 {
        self.as_mut_ptr().expose_provenance() as u64
    }

    fn executor_address(&self) -> u64 {
        self.host_address()
    }

    fn size(&self) -> usize {
        self.len()
    }
}

/// A small mapping, which is cleared and kept in `SPARE` when this is dropped.
struct Reusable(Option<MmapRaw>);

// SAFETY: its mapping is aligned to a page, and it keeps that until it is dropped.
unsafe impl Region for Reusable {
    fn host_address(&self) -> u64 {
        self.0.as_ref().map_or(0, Region::host_address)
    }

    fn executor_address(&self) -> u64 {
        self.host_address()
    }

    fn size(&self) -> usize {
        self.0.as_ref().map_or(0, MmapRaw::len)
    }
}

impl Drop for Reusable {
    fn drop(&mut self) {
        static ZEROS: [u8; 4096] = [0; _];
        let Some(mapping) = self.0.take() else {
            return;
        };
        // Pages that are all zeros are skipped, since writing to an untouched page would allocate it.
        let clear = |bytes: &mut [u8]| {
            (bytes.chunks_mut(ZEROS.len()).filter(|page| !ZEROS.starts_with(page)))
                .for_each(|page| page.fill(0));
        };
        // SAFETY: every user of the memory held this value, which is being dropped, so nobody uses it now.
        unsafe { (&mapping as &dyn Region).edit(0..mapping.len(), clear) };
        let Some(mut spare) = SPARE.try_lock() else {
            return;
        };
        let oldest = (spare.len() == SPARES).then(|| spare.remove(0));
        spare.push(mapping);
        drop((spare, oldest));
    }
}

/// Zeroed memory. The `dense` ranges, as offset and length, will be used in full and at random.
pub(super) fn zeroed(
    size: usize,
    dense: impl Iterator<Item = (usize, usize)>,
) -> Result<Arc<dyn Region>, Error> {
    if size <= SMALL {
        let spare = SPARE
            .try_lock()
            .and_then(|mut spare| spare.extract_if(.., |mapping| mapping.len() == size).next());
        let mapping = spare.map_or_else(|| map(size).map(MmapRaw::from), Ok)?;
        return Ok(Arc::new(Reusable(Some(mapping))));
    }
    let mapping = map(size)?;
    for _range in dense.filter(|(_, length)| *length >= 2 << 20) {
        // Ask for huge pages, without which each message to a large kernel misses the TLB. A refusal is ignored.
        #[cfg(target_os = "linux")]
        drop(mapping.advise_range(memmap2::Advice::HugePage, _range.0, _range.1));
    }
    Ok(Arc::new(MmapRaw::from(mapping)))
}

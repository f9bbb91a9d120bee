//! Memory that a back end has allocated.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use warpring_core::raw::AtomicWord;

/// Memory that a back end allocated, and takes back when this is dropped.
///
/// # Safety
///
/// The addresses are aligned to `Plan::ALIGN`, or, in a buffer that other code has allocated, to the
/// element type. They are valid for `size` bytes while the value lives, and the bytes are initialised.
pub(crate) unsafe trait Region: Send + Sync {
    /// The region's address on the host, or 0 if the host cannot reach it.
    fn host_address(&self) -> u64;
    fn executor_address(&self) -> u64;
    fn size(&self) -> usize;

    /// Whether the region must not be written. Only memory that other code has allocated can be read-only.
    fn is_read_only(&self) -> bool {
        false
    }
}

impl dyn Region {
    /// # Panics
    ///
    /// If the range is not in the region, or the host cannot reach the region.
    pub fn range(&self, range: Range<usize>) -> *mut [u8] {
        assert!(self.host_address() != 0 && range.start <= range.end && range.end <= self.size());
        let start = with_exposed_provenance_mut(self.host_address() as usize + range.start);
        std::ptr::slice_from_raw_parts_mut(start, range.len())
    }

    /// # Safety
    ///
    /// The offset is that of an atomic word.
    pub unsafe fn word(&self, offset: usize) -> AtomicWord<'_> {
        // SAFETY: the range is checked, and the word there is aligned and only accessed atomically.
        unsafe { AtomicWord::at(self.range(offset..offset + 8).expose_provenance() as u64) }
    }

    /// # Safety
    ///
    /// Nothing writes these bytes while the slice is used.
    pub unsafe fn read(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: the range is checked, and nothing writes it while the slice is used.
        unsafe { &*self.range(range) }
    }

    /// # Safety
    ///
    /// Nothing else reads or writes these bytes meanwhile.
    pub unsafe fn edit<T>(&self, range: Range<usize>, edit: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the range is checked, and nothing else reads or writes it during `edit`.
        edit(unsafe { &mut *self.range(range) })
    }
}

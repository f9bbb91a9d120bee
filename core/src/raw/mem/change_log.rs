//! The ring in which the status gateway names the workers whose statuses it has published.
//!
//! The gateway never waits for the host. Each entry carries the number of its lap around the ring, so the host can tell
//! a new entry from an old one, and also when entries were overwritten before it had read them.

use core::marker::PhantomData;

use super::place::{HostWord, element};
use crate::raw::Grid;

/// One launch's log, in the host's memory. An entry has the kernel's number, the worker's, and in its lowest 16 bits the lap.
#[derive(Clone, Copy, Debug)]
pub struct ChangeLog<'a>(u64, PhantomData<&'a ()>);

/// What the host finds at its position in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// This worker has a new status.
    Of { kernel: u32, worker: u32 },
    /// Entries were lost, so any worker may have a new status.
    Unknown,
}

impl<'a> ChangeLog<'a> {
    /// # Safety
    ///
    /// The address is that of `Grid::LOG_LENGTH` aligned words that are valid for `'a`, and only used through this type.
    #[inline(always)]
    pub unsafe fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    #[inline(always)]
    fn entry(self, position: u32) -> HostWord<'a> {
        // SAFETY: it is one of the log's atomic words.
        unsafe { HostWord::at(element(self.0, position % Grid::LOG_LENGTH, 8)) }
    }

    /// Laps count from 1, so that zeros are the lap before the first.
    #[inline(always)]
    fn lap(position: u32) -> u16 {
        (position / Grid::LOG_LENGTH + 1) as u16
    }

    /// Writes an entry. The caller publishes the worker's status first, and then passes a host fence.
    #[inline(always)]
    pub fn write(self, position: u32, kernel: u32, worker: u32) {
        let name = u64::from(kernel) << 16 | u64::from(worker as u16);
        self.entry(position).store(name << 16 | u64::from(Self::lap(position)));
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl ChangeLog<'_> {
    /// Empties the log for a launch, whose first entry is at position 0.
    pub fn clear(self) {
        (0..Grid::LOG_LENGTH).for_each(|position| self.entry(position).store(0));
    }

    /// The next change, if there is one. The position moves past it.
    pub fn read(self, position: &mut u32) -> Option<Change> {
        // Pairs with the last fence in `StatusGateway::publish`.
        let entry = crate::raw::arch::host_acquire!(self.entry(*position), "take-change");
        let laps_ahead = (entry as u16).wrapping_sub(Self::lap(*position));
        if laps_ahead == u16::MAX {
            return None;
        }
        *position = position.wrapping_add(u32::from(laps_ahead) * Grid::LOG_LENGTH + 1);
        let (kernel, worker) = ((entry >> 32) as u32, u32::from((entry >> 16) as u16));
        Some(if laps_ahead == 0 { Change::Of { kernel, worker } } else { Change::Unknown })
    }
}

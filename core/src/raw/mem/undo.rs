//! A worker's part of the [undo log](UndoHeader). It keeps copies of actors' slots from before they change, so that the
//! host can read a running kernel as it was at one moment.

use super::Shard;
use super::place::{Place, copy_bytes, pointer};
use crate::raw::{Route, UndoEntry, UndoHeader, arch};

#[derive(Clone, Copy, Debug)]
pub(crate) struct UndoLog<'a> {
    shard: Shard<'a>,
    address: u64,
    header: UndoHeader,
}

impl<'a> UndoLog<'a> {
    /// # Safety
    ///
    /// The caller is the shard's worker, and its command says to keep the log.
    #[inline]
    pub unsafe fn of(shard: Shard<'a>) -> Self {
        let address = shard.undo_log().load();
        // SAFETY: the host has laid the log out before the command to keep it, and writes it only while the worker is
        // frozen.
        Self { shard, address, header: unsafe { Place::at(address) }.get() }
    }

    #[inline]
    fn count(self) -> Place<'a, u64> {
        // SAFETY: the log has a count for each worker, which only that worker's leader writes, between barriers.
        unsafe { Place::at(self.address + UndoHeader::count(self.shard.number)) }
    }

    /// How many more entries fit.
    #[inline]
    pub fn room(self) -> u32 {
        self.header.capacity - self.count().get() as u32
    }

    /// For each lane that passes `has_one`, copies the actor's slot at `entry.position` into the log, unless the host has
    /// already read that slot. Every lane calls this, while no handler runs. Lanes beyond the log's room are left out.
    #[inline]
    pub fn add(self, entry: UndoEntry, has_one: bool) {
        let (shard, [first, end]) = (self.shard, self.header.unread);
        let is_unread =
            has_one && (first..end).contains(&entry.position) && shard.has_slot(entry.position);
        let (lanes, used) = (arch::ballot(is_unread), self.count().get() as u32);
        if let number = used + arch::rank(lanes)
            && is_unread
            && number < self.header.capacity
        {
            let mut place =
                self.address + self.header.entry(shard.route.workers, shard.number, number);
            // SAFETY: the shard has the slot, which nothing writes meanwhile. The entry is this lane's, and has room for
            // each changing field.
            unsafe {
                Place::at(place).set(entry);
                place += size_of::<UndoEntry>() as u64;
                for field in 0..Route::CHANGING_FIELDS {
                    arch::no_unrolling();
                    let (offset, size) = shard.route.changing_field(field);
                    copy_bytes(
                        pointer(shard.row(entry.position).field(offset, size)),
                        pointer(place),
                        size,
                    );
                    place += u64::from(size.next_multiple_of(8));
                }
            }
        }
        arch::sync();
        if arch::is_leader() {
            self.count().set((used + lanes.count_ones()).min(self.header.capacity).into());
        }
        arch::sync();
    }
}

//! The host's end of a kernel's [undo log](UndoHeader). While the host reads the slots of a running kernel, the workers
//! log the old contents of each unread slot that they change. The host uses those to roll its copy back.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::Arc;

use warpring_core::raw::{Route, ShardHeader, UndoEntry, UndoHeader};
use zerocopy::IntoBytes;

use super::{LiveKernel, Slice, SlotReader};
use crate::backend::Executor;
use crate::model::Error;
use crate::port::Region;
use crate::util::decode;

/// About how many bytes the log has. A worker whose part is full waits for the next slice.
const LOG_SIZE: usize = 4 << 20;

/// An undo log. The workers write to it until this is dropped.
pub(super) struct UndoLog {
    kernel: Arc<LiveKernel>,
    region: Arc<dyn Region>,
    header: UndoHeader,
    /// How many positions a slice has.
    step: u32,
    /// Each worker's entries that have been taken from the log, and not yet sorted.
    taken: Vec<(u32, Vec<u8>)>,
    /// A bit for each index whose slot has been added to `copies`.
    is_copied: Vec<u64>,
    /// The slots' old contents, by the number of their slice. Each copy is a worker's number, and then the first entry
    /// that it logged for a slot.
    copies: BTreeMap<u32, Vec<u8>>,
}

/// The offset and the size of each field that follows the `UndoEntry` in an entry of the log.
fn fields(route: &Route) -> impl Iterator<Item = (u64, usize)> {
    (0..Route::CHANGING_FIELDS)
        .map(|number| route.changing_field(number))
        .map(|(offset, size)| (offset, size as usize))
}

impl UndoLog {
    /// # Safety
    ///
    /// The reader's kernel is frozen.
    pub async unsafe fn begin(reader: &SlotReader, executor: &Executor) -> Result<Self, Error> {
        let (kernel, plan) = (Arc::clone(&reader.kernel), &reader.kernel.spec().plan);
        let entry_size = fields(plan.route())
            .fold(size_of::<UndoEntry>(), |sum, (_, size)| sum + size.next_multiple_of(8));
        let (workers, positions) = (plan.shape.workers, reader.positions());
        let capacity = (LOG_SIZE / workers as usize / entry_size).max(1) as u32;
        let header = UndoHeader {
            unread: [positions.start, positions.end],
            capacity,
            entry_size: entry_size as u32,
        };
        let region = executor.region(header.entry(workers, workers, 0) as usize).await?;
        let (place, address) = (offset_of!(ShardHeader, undo_log), region.executor_address());
        // SAFETY: the region is nobody else's yet, and a frozen worker does not read the log's address.
        unsafe {
            executor.upload(&region, 0, header.as_bytes()).await?;
            executor.upload(&reader.memory.private, place, address.as_bytes()).await?;
        }
        *reader.memory.undo_log.lock() = Some(Arc::clone(&region));
        kernel.life.keep_undo_log(true);
        let is_copied = vec![0; (positions.end as usize * workers as usize).div_ceil(64)];
        Ok(Self {
            kernel,
            region,
            header,
            step: reader.step,
            taken: Vec::new(),
            is_copied,
            copies: BTreeMap::new(),
        })
    }

    /// Takes the entries out of the log, and tells the workers to log only the positions from `unread` on.
    ///
    /// # Safety
    ///
    /// The kernel is frozen.
    pub async unsafe fn empty(&mut self, executor: &Executor, unread: u32) -> Result<(), Error> {
        let (workers, header) = (self.kernel.ports.workers(), self.header);
        let counts = UndoHeader::count(0) as usize..UndoHeader::count(workers) as usize;
        let used = |counts: &[u8]| {
            let counts =
                (0..).zip(counts.chunks(8).map(decode::<u64>)).filter(|(_, count)| *count != 0);
            let offset = |worker, number| header.entry(workers, worker, number) as usize;
            counts
                .map(|(worker, count)| (worker, offset(worker, 0)..offset(worker, count as u32)))
                .unzip()
        };
        // SAFETY: frozen workers do not touch the log.
        unsafe {
            let (owners, ranges): (Vec<u32>, _) =
                executor.inspect(self.region.clone(), counts.clone(), used).await?;
            let (mirror, ranges) = executor.gather(self.region.clone(), ranges).await?;
            self.taken.extend(
                owners.into_iter().zip(ranges.into_iter().map(|range| mirror.read(range).to_vec())),
            );
            self.header.unread[0] = unread;
            executor
                .upload(&self.region, 0, &[self.header.as_bytes(), &vec![0; counts.len()]].concat())
                .await
        }
    }

    /// Keeps the first copy of each slot among the entries that were taken. The kernel can run meanwhile.
    pub fn sort(&mut self) {
        for (worker, entries) in self.taken.drain(..) {
            for entry in entries.chunks(self.header.entry_size as usize) {
                let position = decode::<UndoEntry>(entry).position;
                let index = self.kernel.ports.index(worker, position) as usize;
                let (word, bit) = (&mut self.is_copied[index / 64], 1 << (index % 64));
                if std::mem::replace(word, *word | bit) & bit == 0 {
                    let copies = self.copies.entry(position / self.step).or_default();
                    copies.extend_from_slice(worker.as_bytes());
                    copies.extend_from_slice(entry);
                }
            }
        }
    }

    /// How many bytes of copies wait for their slices.
    pub fn size(&self) -> usize {
        self.copies.values().map(Vec::len).sum()
    }

    /// Takes a slice's slots back to what they were when the log began.
    pub fn roll_back(&mut self, slice: &mut Slice) {
        let route = self.kernel.spec().plan.route();
        let copies = self.copies.remove(&(slice.first_position() / self.step)).unwrap_or_default();
        for copy in copies.chunks(4 + self.header.entry_size as usize) {
            let (worker, entry): (u32, UndoEntry) = (decode(copy), decode(&copy[4..]));
            let (slot, mut rest) = ((worker, entry.position), &copy[4 + size_of::<UndoEntry>()..]);
            for (offset, size) in fields(route) {
                slice.overwrite(slot, offset, &rest[..size]);
                rest = &rest[size.next_multiple_of(8)..];
            }
            if entry.was_empty != 0 {
                // Only a keyed kernel has such an entry, and there zeros are an empty slot.
                slice.overwrite(slot, route.generations, &[0; 4]);
            }
        }
    }
}

impl Drop for UndoLog {
    fn drop(&mut self) {
        self.kernel.life.keep_undo_log(false);
    }
}

//! Where the parts, or arrays, of a kernel's rounds lie in memory, and how they grow.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;

use warpring_core::raw::{Need, Part, RoundHeader, RoundMap, RoundShape, RoundTypes, WorkerMap};
use zerocopy::IntoBytes;

use crate::model::{Account, Budget, KernelSpec};
use crate::port::Region;
use crate::util::lock::Mutex;

/// A region, and an offset in it.
pub(crate) type Place = (Arc<dyn Region>, usize);

/// The operations on an executor's memory that growing needs. Nothing else uses the kernel's parts meanwhile.
pub(super) trait Mover {
    type Error;

    /// Zeroed memory, or `None` if there is none.
    fn allocate(&mut self, size: usize) -> Option<Arc<dyn Region>>;

    fn copy(&mut self, from: &Place, to: &Place, length: usize) -> Result<(), Self::Error>;

    fn write(&mut self, to: &Place, bytes: &[u8]) -> Result<(), Self::Error>;
}

pub(crate) struct RoundStore {
    types: RoundTypes,
    /// Where the `RoundHeader` is.
    pub header: Place,
    budget: Arc<Budget>,
    parts: Mutex<Parts>,
}

struct Parts {
    map: RoundMap,
    /// One for each of `Part::ALL`.
    places: Vec<Place>,
}

/// A region that counts against the budget until it is dropped, which is when no part lies in it any more.
struct Charged(Arc<dyn Region>, Arc<Budget>);

// SAFETY: its addresses and its size are those of the region that it keeps.
unsafe impl Region for Charged {
    fn host_address(&self) -> u64 {
        self.0.host_address()
    }

    fn executor_address(&self) -> u64 {
        self.0.executor_address()
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.1.refund(Account::States, self.0.size());
    }
}

fn address((region, offset): &Place) -> u64 {
    region.executor_address() + *offset as u64
}

fn further((region, offset): &Place, bytes: usize) -> Place {
    (Arc::clone(region), offset + bytes)
}

impl RoundStore {
    /// `None` unless the kernel moves in rounds.
    pub(super) fn new(
        spec: &KernelSpec,
        private: &Arc<dyn Region>,
        budget: &Arc<Budget>,
    ) -> Option<Self> {
        let (map, start) = (spec.round_map()?, spec.plan.rounds_offset());
        let place =
            |&part: &Part| (Arc::clone(private), start.wrapping_add(map.offset(part) as usize));
        let parts = Mutex::new(Parts { map, places: Part::ALL.iter().map(place).collect() });
        Some(Self {
            types: spec.actor.rounds?,
            header: (Arc::clone(private), start),
            budget: Arc::clone(budget),
            parts,
        })
    }

    pub fn shape(&self) -> RoundShape {
        self.parts.lock().map.shape
    }

    /// The bytes of one row of a part, as it is now.
    pub fn row(&self, part: Part, row: u32) -> (Arc<dyn Region>, Range<usize>) {
        let parts = self.parts.lock();
        let size = part.extent(&self.types, &parts.map.shape).map_or(0, |extent| extent.row_size());
        let (region, start) = further(&parts.places[part as usize], row as usize * size);
        (region, start..start + size)
    }

    /// Makes room for the `wanted` numbers of slots and letters, and returns the worker's new map. If there
    /// is no memory, it changes nothing. The helpers are waiting for this, so nobody uses the parts.
    pub(super) fn grow<M: Mover>(
        &self,
        wanted: [u32; 2],
        worker: WorkerMap,
        mover: &mut M,
    ) -> Result<WorkerMap, M::Error> {
        let Parts { map, places } = &mut *self.parts.lock();
        let (old, new) = (map.shape, map.shape.grown(wanted));
        let (mut moves, mut size) = (Vec::new(), 0usize);
        for &part in Part::ALL {
            let extents = part.extent(&self.types, &old).zip(part.extent(&self.types, &new));
            let Some(((from, to), bytes)) = extents.and_then(|it| Some((it, it.1.size()?))) else {
                return Ok(worker);
            };
            if from != to {
                moves.push((part, from, to, size));
                size = size
                    .saturating_add(bytes.max(1).next_multiple_of(warpring_core::raw::Plan::ALIGN));
            }
        }
        let is_affordable = size != 0 && size as u64 <= self.budget.room_for_states(Need::Sent, 0);
        let Some(region) = is_affordable.then(|| mover.allocate(size)).flatten() else {
            return Ok(worker);
        };
        self.budget.charge(Account::States, region.size());
        let region: Arc<dyn Region> = Arc::new(Charged(region, Arc::clone(&self.budget)));
        // Keeps the old regions alive until all copies are made.
        let mut old_places = Vec::new();
        for (part, from, to, offset) in moves {
            let place = (Arc::clone(&region), offset);
            for row in 0..from.rows as usize {
                let source = further(&places[part as usize], row * from.row_size());
                mover.copy(
                    &source,
                    &further(&place, row * to.row_size()),
                    from.row_size().min(to.row_size()),
                )?;
            }
            if part == Part::Generations {
                // An odd generation marks a slot as empty.
                let ones = vec![1u32; (new.slots - old.slots).min(1 << 18) as usize];
                for first in (old.slots as usize..new.slots as usize).step_by(ones.len()) {
                    let ones = &ones[..ones.len().min(new.slots as usize - first)];
                    mover.write(&further(&place, 4 * first), ones.as_bytes())?;
                }
            }
            map.place(part, address(&place).wrapping_sub(address(&self.header)), to);
            old_places.push(std::mem::replace(&mut places[part as usize], place));
        }
        map.shape = new;
        mover.write(&further(&self.header, offset_of!(RoundHeader, map)), map.as_bytes())?;
        Ok(worker.moved(
            new.slots,
            [Part::States, Part::Generations].map(|part| address(&places[part as usize])),
        ))
    }
}

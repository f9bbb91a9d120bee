//! What a new private region holds beside zeros.

use warpring_core::ControlBlock;
use warpring_core::raw::{Hub, Ledger, Stamp};
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::Charter;

/// Some bytes, never none, that repeat from an offset on.
pub(crate) struct Fill {
    pub offset: usize,
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Fill {
    /// Each copy doubles what is there, up to a size that stays in the cache.
    pub fn apply(&self, region: &mut [u8]) {
        let (size, whole) =
            (self.bytes.len(), &mut region[self.offset..][..self.bytes.len() * self.count]);
        whole[..size].copy_from_slice(&self.bytes);
        let mut done = size;
        while done < whole.len() {
            let run = done.min(whole.len() - done).min((16usize << 10).next_multiple_of(size));
            whole.copy_within(..run, done);
            done += run;
        }
    }
}

/// Collects the fills of one worker's part.
pub(crate) struct Part<'a> {
    charter: &'a Charter,
    number: u32,
    fills: &'a mut Vec<Fill>,
}

impl Part<'_> {
    /// Writes at an offset of the kernel's `Route`. Zeros are left out, so their pages stay untouched.
    pub fn fill(&mut self, offset: u64, value: &(impl IntoBytes + Immutable + ?Sized), count: u32) {
        let start = u64::from(self.number) * self.charter.plan.route().part;
        if count != 0 && value.as_bytes().iter().any(|&byte| byte != 0) {
            let (offset, bytes) = ((start + offset) as usize, value.as_bytes().into());
            self.fills.push(Fill { offset, bytes, count: count as usize });
        }
    }

    /// Writes what every worker has.
    pub fn begin(&mut self, hub: &Hub, clock: Stamp, restored: u32) {
        let Charter { plan, settings, .. } = self.charter;
        let (map, shape) = (plan.map(0, 0, 0, [0, 0]), &plan.shape);
        let mut control =
            ControlBlock::with_capacities(shape.capacity + shape.headroom, shape.cells);
        control.clock = clock;
        let mut ledger = Ledger::new_zeroed();
        ledger.restored = restored;
        self.fill(0, hub, 1);
        self.fill(map.control, &control, 1);
        self.fill(map.ledger, &ledger, 1);
        if let Some(initial) = &settings.initial {
            self.fill(map.route.initial, &initial[..], u32::from(map.route.initial != 0));
        }
    }
}

impl Charter {
    /// Has `each` fill each worker's part.
    pub fn seed_with(&self, mut each: impl FnMut(u32, &mut Part<'_>)) -> Vec<Fill> {
        let mut fills = Vec::new();
        for number in 0..self.plan.shape.workers {
            each(number, &mut Part { charter: self, number, fills: &mut fills });
        }
        fills
    }

    /// The seed of a kernel that starts afresh: its actors, and then its empty slots.
    pub(super) fn seed(&self) -> Vec<Fill> {
        let route = self.plan.route();
        self.seed_with(|number, part| {
            let actors = route.share(self.actors, number);
            let mut hub = Hub::new_zeroed();
            hub.vacant = if self.plan.shape.spawns { actors.into() } else { 0 };
            part.begin(&hub, Stamp::ZERO, 0);
            let empty = route.share(route.slots, number) - actors;
            part.fill(route.generations + 4 * u64::from(actors), &1u32, empty);
            if let Some(initial) = &self.settings.initial {
                part.fill(route.states, &initial[..], actors);
            }
        })
    }
}

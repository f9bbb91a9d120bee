//! From an address to the memory of the worker that has it.

use core::ptr::with_exposed_provenance;

use super::Rules;
use super::worker::element;
use crate::data;

/// What any worker needs to reach a kernel. The offsets are into a worker's private part.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// Zero in an empty place of the table.
    pub kernel: u32,
    pub workers: u32,
    /// How many actors there is room for.
    pub slots: u32,
    /// The number that [`Platform::wake`](super::Platform::wake) takes for the first worker.
    pub executor: u32,
    /// The actor type's fingerprint.
    pub actor: u64,
    /// The address of the private region, and the size of each worker's part of it.
    pub base: u64,
    pub part: u64,
    pub inbox: u64,
    /// How many messages an inbox holds.
    pub capacity: u32,
    /// One less than its number of slots, a power of two.
    pub inbox_mask: u32,
    pub inbox_slot_size: u32,
    pub state_size: u32,
    /// These arrays have an element for each slot. The last four are 0 where there is no need.
    pub generations: u64,
    pub states: u64,
    /// The list of empty slots, for a kernel that can spawn.
    pub links: u64,
    /// The state that each spawned actor restarts from.
    pub seeds: u64,
    /// Each actor's recent restarts.
    pub restarts: u64,
    /// The kernel's epoch when each actor last started.
    pub epochs: u64,
    /// The one state that the launched actors restart from.
    pub initial: u64,
    pub rules: Rules,
}

/// The words at the start of a worker's private part, which any worker may change.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Hub {
    /// How much of the inbox is spoken for.
    pub(super) held: u64,
    gap: [u64; 15],
    /// How many of the inbox's slots have been handed out.
    pub tickets: u64,
    other_gap: [u64; 15],
    /// The first empty slot, below a count of changes.
    pub vacant: u64,
    /// In the first worker's hub: how often the kernel has restarted all its actors.
    pub epoch: u64,
    /// In the first worker's hub: the kernel's recent restarts.
    pub restarts: u64,
    /// How many items of each quota this worker's handlers have made.
    pub(super) used: [u64; 3],
    /// How many lines they have logged, and how many more found no room.
    pub(super) logged: u64,
    pub(super) dropped: u64,
}

assert_layout!(Hub: 320, align 8, held @ 0, tickets @ 128, vacant @ 256);

impl Hub {
    /// The bit of `epoch` that says that every actor has stopped.
    pub const ALL_STOPPED: u64 = 1 << 63;
}

/// A hash table of routes, with linear probing. It is never full.
#[derive(Clone, Copy, Debug)]
pub struct Directory {
    table: *const Route,
    mask: u32,
}

impl Directory {
    /// How many places a table for this many kernels has.
    pub const fn places(kernels: usize) -> usize {
        (2 * kernels).next_power_of_two()
    }

    /// Adds a route to a table that has `places` for all that it gets, and began as zeros.
    pub fn insert(table: &mut [Route], route: Route) {
        let (before, after) = table.split_at_mut(route.kernel as usize % table.len());
        if let Some(place) = after.iter_mut().chain(before).find(|place| place.kernel == 0) {
            *place = route;
        }
    }

    /// # Safety
    ///
    /// `insert` filled the table. It and its kernels' regions outlive every use of the directory.
    #[inline]
    pub unsafe fn new(table: u64, places: u32) -> Self {
        Self { table: with_exposed_provenance(table as usize), mask: places - 1 }
    }

    #[inline]
    pub(crate) fn find(&self, kernel: u32) -> Option<&Route> {
        let mut place = kernel;
        loop {
            // SAFETY: the mask keeps the place within the table.
            let route = unsafe { &*self.table.add((place & self.mask) as usize) };
            if route.kernel == 0 {
                return None;
            } else if route.kernel == kernel {
                return Some(route);
            }
            place = place.wrapping_add(1);
        }
    }
}

impl Route {
    /// The worker of the actor at `index`, and the actor's position in that worker's shard.
    #[inline]
    pub fn locate(&self, index: u32) -> (u32, u32) {
        let position = match self.workers.is_power_of_two() {
            true => index >> self.workers.trailing_zeros(),
            false => index.checked_div(self.workers).unwrap_or(0),
        };
        (index - position * self.workers, position)
    }

    /// The inverse of [`locate`](Self::locate).
    #[inline]
    pub fn index(&self, worker: u32, position: u32) -> u32 {
        position.wrapping_mul(self.workers).wrapping_add(worker)
    }

    /// How many of the first `actors` indices worker `number` has.
    #[inline]
    pub fn share(&self, actors: u32, number: u32) -> u32 {
        let (extra, each) = self.locate(actors);
        each + u32::from(number < extra)
    }

    /// # Safety
    ///
    /// The route comes from a `Plan`, its region is valid and was seeded, and `number < workers`.
    #[inline]
    pub(crate) unsafe fn shard(&self, number: u32) -> Shard<'_> {
        Shard { route: self, number, base: self.base + u64::from(number) * self.part }
    }
}

/// One worker's private part, whose address is known to be valid.
#[derive(Clone, Copy, Debug)]
pub struct Shard<'a> {
    pub(super) route: &'a Route,
    pub(super) number: u32,
    base: u64,
}

impl Shard<'_> {
    #[inline]
    pub(super) fn hub(self) -> *mut Hub {
        self.at(0, 0, 0)
    }

    /// The hub that holds the words of the whole kernel.
    #[inline]
    pub(super) fn first_hub(self) -> *mut Hub {
        element(self.route.base, 0, 0)
    }

    /// Element `index` of the array at `offset`.
    #[inline]
    pub(super) fn at<T>(self, offset: u64, index: u32, size: u32) -> *mut T {
        element(self.base + offset, index, size)
    }

    #[inline]
    pub(super) fn index(self, position: u32) -> u32 {
        self.route.index(self.number, position)
    }
}

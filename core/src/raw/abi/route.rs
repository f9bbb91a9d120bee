//! What any worker knows of a kernel, so that it can send to it and spawn in it.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Keys, Layers, Rules};
use crate::data;

/// Where a kernel's workers, inboxes and actors are. The offsets are into a worker's private part, its *shard*.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(align(16))]
pub struct Route {
    /// The kernel's number. It is zero in an unused place of the directory, the table of all routes.
    pub kernel: u32,
    pub workers: u32,
    /// How many actors there is room for. In a growing kernel, the most that there can ever be.
    pub slots: u32,
    /// 1 if its queues refuse what does not fit, and 0 if they overflow.
    pub is_bounded: u32,
    /// The actor type's fingerprint.
    pub actor: u64,
    /// `u64::MAX / workers`, with which [`locate`](Self::locate) divides.
    pub(crate) reciprocal: u64,
    /// The address of the private region, and the size of each shard in it.
    pub base: u64,
    pub part: u64,
    pub inbox: u64,
    /// One less than the number of slots in an inbox's ring, a power of two.
    pub inbox_mask: u32,
    pub inbox_slot_size: u32,
    /// How many messages an inbox holds before it refuses, or counts as congested.
    pub capacity: u32,
    /// The size of the largest message plus that of a key, each rounded up to 8.
    pub message_size: u32,
    /// An overflow page has two to the power of this many slots.
    pub(crate) page_shift: u32,
    pub state_size: u32,
    /// The offsets of six arrays with an element for each slot. In a growing kernel they are instead the offsets of
    /// fields in a slot's record. The last four are 0 if the kernel does not need them.
    pub generations: u64,
    pub states: u64,
    /// The list of empty slots, for a kernel that can spawn.
    pub links: u64,
    /// The state that each spawned actor restarts from.
    pub seeds: u64,
    /// Each actor's recent restarts.
    pub restarts: u64,
    /// The value of `ShardHeader::epoch` when each actor last started.
    pub epochs: u64,
    /// The offset of the one state that keyed actors start from. Launched actors restart from it too, unless each has
    /// its own in `seeds`.
    pub initial: u64,
    pub rules: Rules,
    pub layers: Layers,
    pub keys: Keys,
    /// The kernel's number as it appears in the addresses that its handlers get. In a partition, this is the number of
    /// the whole partitioned kernel. No directory has that number, so all sends to those addresses go to the host.
    pub known_as: u32,
    pub(crate) reserved: u32,
}

impl Route {
    /// The worker of the actor at `index`, and the actor's position in that worker's shard.
    #[inline(always)]
    pub fn locate(&self, index: u32) -> (u32, u32) {
        // Exact for every 32-bit index and divisor, and cheaper than a division on both the CPU and the GPU.
        let product = (u128::from(index) + 1).wrapping_mul(self.reciprocal.into());
        let position = (product >> 64) as u32;
        (index.wrapping_sub(position.wrapping_mul(self.workers)), position)
    }

    /// The inverse of [`locate`](Self::locate).
    #[inline(always)]
    pub fn index(&self, worker: u32, position: u32) -> u32 {
        position.wrapping_mul(self.workers).wrapping_add(worker)
    }

    /// How many of the first `actors` indices worker `number` has.
    #[inline]
    pub fn share(&self, actors: u32, number: u32) -> u32 {
        let (extra, each) = self.locate(actors);
        each + u32::from(number < extra)
    }
}

/// The atomic words at the start of a shard, which other workers use too.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct ShardHeader {
    /// The inbox's count of tickets, whether it is sealed, and how many unread messages it has: see `mem::inbox`.
    pub(crate) queue: u64,
    /// A copy of `WorkerState::congestion`. Senders take it over, so that back-pressure spreads upstream.
    pub(crate) congestion: u64,
    /// 1 while the worker handles its inbox's messages.
    pub(crate) is_running: u64,
    gap: [u64; 13],
    /// The link to the inbox's newest overflow page, or 0. Its worker polls it.
    pub(crate) overflow: u64,
    second_gap: [u64; 15],
    /// The head of the list of empty slots in the lower half, and a count of changes in the upper. For a keyed kernel,
    /// see `mem::keyed_slots`.
    pub vacant: u64,
    /// In the first shard: how often the kernel has restarted all its actors.
    pub epoch: u64,
    /// In the first shard: the kernel's recent restarts.
    pub restarts: u64,
    /// In the first shard: the address of the kernel's table of buffers, and its length. The host
    /// writes them while the kernel is frozen.
    pub buffers: [u64; 2],
    /// In the first shard: the address of the kernel's settings, or 0 if its actors have none.
    pub settings: u64,
    /// How many events, publications and timers this worker's handlers have made, indexed by `Quota`.
    pub(crate) used: [u64; 3],
    /// How many lines this worker's handlers have logged, and how many more found no room.
    pub(crate) logged: u64,
    pub(crate) dropped: u64,
    /// In the first shard: how many layers the workers have asked for, for each `Need`. Then a bit for each need that the
    /// host has no memory for.
    pub wanted_layers: [u64; 3],
    pub unmet_needs: u64,
    /// In the first shard of a keyed kernel: what is added to the generation of a slot's first actor. The host raises it
    /// when it takes layers away, so that the address of an actor that lived there names no later one.
    pub used_generations: u64,
    /// In the first shard: the address of the undo log, while the command says to keep one.
    pub undo_log: u64,
    /// Set when the host shrinks a frozen keyed kernel: the worker's new `WorkerState::keys_used`, plus 1. The worker
    /// resets it to 0 once it has read it.
    pub slots_left: u64,
}

assert_layout!(ShardHeader: 400, align 8, queue @ 0, overflow @ 128, vacant @ 256);

impl ShardHeader {
    /// The bit of `epoch` that says that every actor has stopped.
    pub const ALL_STOPPED: u64 = 1 << 63;
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::Route;

    #[test]
    fn locating_divides_exactly() {
        for workers in (1..2200).chain([65_535, 65_536]) {
            let reciprocal = u64::MAX / u64::from(workers);
            let route = Route { workers, reciprocal, ..Route::new_zeroed() };
            let last_multiple = u32::MAX / workers * workers;
            for index in [0, 1, workers - 1, workers, last_multiple - 1, last_multiple, u32::MAX] {
                assert_eq!(route.locate(index), (index % workers, index / workers));
            }
        }
    }
}

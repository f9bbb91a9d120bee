//! Where everything of a kernel lies in memory.
//!
//! A kernel has two regions. The *shared* one is visible to the host and the executor (on the GPU
//! it is mapped host memory), and each word in it has one writer. The *private* one is the
//! executor's alone (device memory). Each is cut into one part for each worker.

use core::alloc::Layout;

use zerocopy::IntoBytes;

use super::step::Journal;
use super::{ActorType, Frame, Reply, Word};
use crate::{ControlBlock, data};

/// The span that keeps two writers out of each other's cache, adjacent-line prefetch included.
pub(super) const LINE: usize = 128;

/// One worker's addresses and sizes, as its executor sees them.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct WorkerMap {
    pub(super) words: u64,
    pub(super) slots: u64,
    pub(super) cells: u64,
    pub(super) control: u64,
    pub(super) journal: u64,
    pub(super) generations: u64,
    pub(super) states: u64,
    /// The actor type's position in its program.
    pub actor_type: u32,
    pub(super) kernel: u32,
    /// This worker has the actors whose index is `number` modulo `workers`.
    pub(super) number: u32,
    pub(super) workers: u32,
    /// How many actors the shard has.
    pub(super) actors: u32,
    pub(super) slot_size: u32,
    pub(super) cell_size: u32,
    pub(super) reserved: u32,
}

assert_layout!(WorkerMap: 88, align 8);

/// The sizes of a kernel, and the offsets that follow from them.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub actors: u32,
    pub workers: u32,
    /// How many messages each worker's mailbox holds.
    pub capacity: u32,
    /// How many replies each worker can hold.
    pub cells: u32,
    state_size: usize,
    shared_part: usize,
    private_part: usize,
    /// A map whose addresses are offsets into a worker's parts.
    offsets: WorkerMap,
}

/// Lays arrays out one after another, each on lines of its own.
struct Part(Layout);

impl Part {
    fn add(&mut self, count: usize, size: usize) -> Option<u64> {
        let array = Layout::from_size_align(count.checked_mul(size)?, LINE).ok()?;
        let (whole, offset) = self.0.extend(array).ok()?;
        self.0 = whole.pad_to_align();
        Some(offset as u64)
    }
}

impl Plan {
    /// The alignment that both regions need, and the most that a state may ask for.
    pub const ALIGN: usize = LINE;
    /// The limit of `capacity` and `cells`.
    pub const MAX_CAPACITY: u32 = 1 << 30;

    /// The bytes of mailbox that one message takes.
    pub const fn slot_size(actor: &ActorType) -> usize {
        size_of::<Frame>() + actor.message_size.next_multiple_of(8)
    }

    /// The bytes that one reply takes.
    pub const fn cell_size(actor: &ActorType) -> usize {
        size_of::<Reply>() + actor.reply_size.next_multiple_of(8)
    }

    /// `None` if a count is zero or too large, or the state needs more than `ALIGN`.
    pub fn new(
        actor: &ActorType,
        actors: u32,
        workers: u32,
        capacity: u32,
        cells: u32,
    ) -> Option<Self> {
        let sizes = 1..=Self::MAX_CAPACITY;
        if !(1..=actors).contains(&workers)
            || !sizes.contains(&capacity)
            || !sizes.contains(&cells)
            || actor.state_align > Self::ALIGN
        {
            return None;
        }
        let shard = actors.div_ceil(workers) as usize;
        let (mut shared, mut private) = (Part(Layout::new::<()>()), Part(Layout::new::<()>()));
        let offsets = WorkerMap {
            words: shared.add(1, Word::SPAN)?,
            slots: shared.add(capacity as usize, Self::slot_size(actor))?,
            cells: shared.add(cells as usize, Self::cell_size(actor))?,
            control: private.add(1, size_of::<ControlBlock>())?,
            journal: private.add(32, size_of::<Journal>())?,
            generations: private.add(shard, size_of::<u32>())?,
            states: private.add(shard, actor.state_size)?,
            actor_type: 0,
            kernel: 0,
            number: 0,
            workers,
            actors: 0,
            slot_size: Self::slot_size(actor).try_into().ok()?,
            cell_size: Self::cell_size(actor).try_into().ok()?,
            reserved: 0,
        };
        let (shared_part, private_part) = (shared.0.size(), private.0.size());
        isize::try_from(shared_part.max(private_part).checked_mul(workers as usize)?).ok()?;
        Some(Self {
            actors,
            workers,
            capacity,
            cells,
            state_size: actor.state_size,
            shared_part,
            private_part,
            offsets,
        })
    }

    pub fn shared_size(&self) -> usize {
        self.shared_part * self.workers as usize
    }

    pub fn private_size(&self) -> usize {
        self.private_part * self.workers as usize
    }

    /// The worker of the actor at `index`, and the actor's position in that worker's shard.
    #[inline]
    pub fn locate(&self, index: u32) -> (u32, u32) {
        if self.workers == 1 { (0, index) } else { (index % self.workers, index / self.workers) }
    }

    /// The map of worker `number`, given the addresses of the two regions.
    pub fn map(&self, kernel: u32, actor_type: u32, number: u32, bases: [u64; 2]) -> WorkerMap {
        let shared = bases[0] + u64::from(number) * self.shared_part as u64;
        let private = bases[1] + u64::from(number) * self.private_part as u64;
        let at = &self.offsets;
        WorkerMap {
            words: shared + at.words,
            slots: shared + at.slots,
            cells: shared + at.cells,
            control: private + at.control,
            journal: private + at.journal,
            generations: private + at.generations,
            states: private + at.states,
            actor_type,
            kernel,
            number,
            actors: (self.actors - number).div_ceil(self.workers),
            ..*at
        }
    }

    /// Says what a new private region holds beside zeros: `write` gets an offset, some bytes, and
    /// how many times they repeat.
    pub fn seed<E>(
        &self,
        initial: &[u8],
        mut write: impl FnMut(usize, &[u8], usize) -> Result<(), E>,
    ) -> Result<(), E> {
        assert_eq!(initial.len(), self.state_size);
        let control = ControlBlock::with_capacities(self.capacity, self.cells);
        for number in 0..self.workers {
            let map = self.map(0, 0, number, [0, 0]);
            write(map.control as usize, control.as_bytes(), 1)?;
            if initial.iter().any(|&byte| byte != 0) {
                write(map.states as usize, initial, map.actors as usize)?;
            }
        }
        Ok(())
    }
}

//! What a frozen kernel holds, in a form that does not depend on its workers.

use std::collections::HashMap;

use warpring_core::raw::{Frame, RawAddr, Route, ShardHeader, ShardImage, Stamp};

use super::{SavedBuffer, UntypedKernel};
use crate::backend::Executor;
use crate::model::Error;

/// About how many bytes of state a block of slots has.
const BLOCK_SIZE: usize = 1 << 20;

pub(crate) struct Snapshot {
    /// The latest timestamp that a worker has given out.
    pub clock: Stamp,
    pub actors: Actors,
    pub buffers: Vec<SavedBuffer>,
}

/// A kernel's slots, in the order of their indices.
#[derive(Default)]
pub(crate) struct Actors {
    /// Under one-for-all: whether every actor has stopped, and the record of restarts.
    pub all_stopped: bool,
    pub restarts: u64,
    pub blocks: Vec<Slots>,
}

/// Consecutive slots.
#[derive(Clone, Default)]
pub(crate) struct Slots {
    pub generations: Vec<u32>,
    pub states: Vec<u8>,
    /// Where the kernel spawns and restarts: the first state of each living, spawned actor.
    pub seeds: Vec<u8>,
    /// Where it restarts one for one: each slot's record of restarts.
    pub restarts: Vec<u64>,
}

impl Slots {
    /// Whether a slot with this generation holds an actor that was spawned.
    pub fn is_spawned(generation: u32) -> bool {
        generation != 0 && generation.is_multiple_of(2)
    }
}

/// A message on its way.
pub(crate) struct Queued<'a> {
    pub to: RawAddr,
    pub frame: Frame,
    pub bytes: &'a [u8],
    /// Whether it is still in its sender's outbox, and so comes after all that its receiver has.
    pub is_waiting: bool,
}

impl UntypedKernel {
    /// Also visits the kernel's messages: those of each mailbox before its `head`, and then those of
    /// its inbox. The mailbox comes first, since it may hold restored messages of handlers.
    /// `None` if the kernel has just ended.
    ///
    /// # Safety
    ///
    /// Every kernel of the runtime is frozen. The heads have been published, and if the kernel has a
    /// stream, the gateways have taken it that far.
    pub async unsafe fn snapshot(
        &self,
        executor: &Executor,
        heads: &[u64],
        mut each: impl FnMut(Queued<'_>),
    ) -> Result<Option<Snapshot>, Error> {
        let (plan, Some(private)) = (&self.spec().plan, self.private.upgrade()) else {
            return Ok(None);
        };
        let (mirror, start) = executor.mirror(private, 0..plan.private_size()).await?;
        // SAFETY: frozen workers write neither their shards nor any overflow page. Gateways do write
        // mailboxes, but there the mirror is a copy.
        let shards: Vec<_> =
            ShardImage::all(plan, unsafe { mirror.read(start..plan.private_size()) }).collect();
        for ((worker, shard), &head) in (0..).zip(&shards).zip(heads) {
            let (mut link, mut pages) = (shard.newest_page(), HashMap::new());
            while link != 0 {
                let (segment, address) = ShardImage::follow(link);
                // SAFETY: as above.
                let page = unsafe { executor.read_page(address) }.await?;
                link = ShardImage::older_page(&page);
                pages.insert(segment, page);
            }
            let mut queued = |frame: Frame, bytes: &[u8]| {
                let to = RawAddr::new(
                    self.id(),
                    self.ports.index(worker, frame.actor),
                    frame.generation,
                );
                each(Queued { to, frame, bytes, is_waiting: false });
            };
            match plan.shape.stream {
                // SAFETY: the caller's promise.
                0 => unsafe { self.ports.read_mailbox(worker, head, &mut queued) },
                _ => shard.mail(head).for_each(|(frame, bytes)| queued(frame, bytes)),
            }
            shard
                .inbox(|segment| pages.get(&segment).map(Vec::as_slice))
                .for_each(|(frame, bytes)| queued(frame, bytes));
            for (entry, bytes) in shard.waiting() {
                each(Queued { to: entry.receiver(), frame: entry.frame, bytes, is_waiting: true });
            }
        }
        Ok(Some(Snapshot {
            clock: shards.iter().map(|shard| shard.state().clock).max().unwrap_or_default(),
            actors: read_actors(plan.route(), &shards),
            // SAFETY: the caller's promise.
            buffers: unsafe { self.buffers.save(executor) }.await?,
        }))
    }
}

fn read_actors(route: &Route, shards: &[ShardImage<'_>]) -> Actors {
    let (header, size) = (shards[0].header(), route.state_size);
    let step = (BLOCK_SIZE / (size as usize + 4)).max(1) as u32;
    let block = |first: u32| {
        let (mut block, count) = (Slots::default(), step.min(route.slots - first));
        block.generations.reserve_exact(count as usize);
        block.states.reserve_exact(count as usize * size as usize);
        for (worker, position) in (first..first + count).map(|index| route.locate(index)) {
            let shard = &shards[worker as usize];
            let generation = shard.read(route.generations, position);
            let seed = (route.seeds != 0 && Slots::is_spawned(generation))
                .then(|| shard.element(route.seeds, position, size));
            // A restart of all actors reaches each with its next message, or here.
            let is_stale = route.epochs != 0
                && shard.read::<u32>(route.epochs, position) != header.epoch as u32;
            block.generations.push(generation);
            block.states.extend_from_slice(match is_stale {
                true => seed.unwrap_or_else(|| shard.element(route.initial, 0, size)),
                false => shard.element(route.states, position, size),
            });
            block.seeds.extend_from_slice(seed.unwrap_or_default());
            if route.restarts != 0 {
                block.restarts.push(shard.read(route.restarts, position));
            }
        }
        block
    };
    Actors {
        all_stopped: header.epoch & ShardHeader::ALL_STOPPED != 0,
        restarts: header.restarts,
        blocks: (0..route.slots).step_by(step as usize).map(block).collect(),
    }
}

//! Converts a kernel's slots to a checkpoint's blocks, and back.

use std::iter;

use warpring_core::raw::Stamp;

use super::format::{Block, Kernel, KeyBlock};
use crate::kernel::{Seed, Slice, Slot};
use crate::model::KernelSpec;
use crate::util::Releaser;

/// The block for a slice of a kernel's slots, as they were at `now`. A keyed kernel's empty slots are left out.
pub(super) fn store(kernel: &Kernel, slice: &Slice, now: Stamp) -> (Block, Option<KeyBlock>) {
    let (mut block, keyed) = (Block::default(), kernel.growth.keyed.as_ref());
    let (mut keys, expires) =
        (keyed.map(|_| KeyBlock::default()), keyed.is_some_and(|it| it.expiry.is_some()));
    slice.visit(|slot| {
        if keyed.is_some() && !slot.is_alive() {
            return;
        }
        block.poisoned.extend(slot.is_poisoned.then_some(block.generations.len() as u32));
        block.generations.push(slot.generation);
        block.states.extend_from_slice(slot.state);
        block.seeds.extend_from_slice(slot.seed.unwrap_or_default());
        block.restarts.extend(slot.restarts);
        if let Some(keys) = &mut keys {
            keys.indices.push(slot.index);
            keys.keys.extend_from_slice(slot.key);
            keys.idle.extend(expires.then(|| now.micros().saturating_sub(slot.last_used.micros())));
        }
    });
    (block, keys)
}

/// Leaves out the slots at the end of a growing kernel that were never used. Otherwise each restore would add further
/// spare slots on top of them.
pub(super) fn trim(kernel: &mut Kernel, state_size: usize) {
    let mut slots: usize = kernel.blocks.iter().map(|block| block.generations.len()).sum();
    let least = kernel.actors as usize + kernel.options.room_to_spawn.unwrap_or(0) as usize;
    while let Some(block) = kernel.blocks.last_mut() {
        while slots > least && block.generations.pop_if(|generation| *generation == 1).is_some() {
            block.restarts.pop();
            slots -= 1;
        }
        block.states.truncate(block.generations.len() * state_size);
        if kernel.blocks.pop_if(|block| block.generations.is_empty()).is_none() {
            return;
        }
    }
}

/// Moves a stored kernel's slots into a `Seed`, the first contents of its memory. Idle times count back from `now`. For
/// a keyed kernel, `indices` has each slot's new index.
pub(super) fn load<'a>(
    kernel: &mut Kernel,
    spec: &'a KernelSpec,
    indices: Option<&[u32]>,
    now: Stamp,
) -> Seed<'a> {
    let (size, key_size) = (spec.actor.sizes.state, spec.plan.shape.keys().size as usize);
    let key_blocks = kernel.growth.keyed.as_mut().map(|keyed| std::mem::take(&mut keyed.blocks));
    let key_blocks = key_blocks.into_iter().flatten().chain(iter::repeat_with(KeyBlock::default));
    let (mut seed, mut numbers) = (Seed::new(spec), 0u32..);
    let mut releaser = Releaser::default();
    for (block, keys) in std::mem::take(&mut kernel.blocks).into_iter().zip(key_blocks) {
        let mut seeds = &block.seeds[..];
        for ((at, &generation), number) in block.generations.iter().enumerate().zip(&mut numbers) {
            let idle = keys.idle.get(at).copied().unwrap_or(0);
            seed.put(Slot {
                index: indices.map_or(number, |indices| indices[number as usize]),
                generation: indices
                    .map_or(generation, |_| spec.plan.shape.keys().first_generation()),
                is_poisoned: block.poisoned.binary_search(&(at as u32)).is_ok(),
                state: &block.states[at * size..][..size],
                seed: spec.keeps_seed(generation).then(|| seeds.split_off(..size)).flatten(),
                restarts: block.restarts.get(at).copied(),
                key: &keys.keys[at * key_size..][..key_size],
                last_used: Stamp::from_micros(now.micros().saturating_sub(idle)),
            });
        }
        releaser.note(
            block.states.len() + block.seeds.len() + keys.keys.len() + 8 * block.generations.len(),
        );
    }
    seed
}

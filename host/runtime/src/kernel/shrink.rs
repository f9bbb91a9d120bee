//! Takes back the memory of a keyed kernel's stopped actors.
//!
//! A living actor never moves, since its address names its slot. So only the layers after the last living actor can be
//! freed. The empty slots before that actor are listed in ascending order, so that new keys fill the lowest first, and
//! the last layers can be freed next time.

use std::mem::offset_of;
use std::sync::Arc;

use warpring_core::raw::{Layers, ShardHeader};
use zerocopy::IntoBytes;

use super::{LiveKernel, Slot, SlotReader};
use crate::backend::{Executor, SlotMemory};
use crate::model::Error;
use crate::util::decode;

impl LiveKernel {
    /// Frees as many layers as it can, and returns how many bytes of stopped actors' slots the kernel keeps.
    ///
    /// # Safety
    ///
    /// The kernel is keyed, and frozen.
    pub async unsafe fn shrink(self: &Arc<Self>, executor: &Executor) -> Result<u64, Error> {
        let (plan, memory) = (&self.spec().plan, self.memory.upgrade().ok_or(Error::Stopped)?);
        let (route, shrinking) = (plan.route(), memory.begin_shrinking());
        let _away = executor.leave_for_copies();
        let write = async |offset, bytes: &[u8]| {
            // SAFETY: a frozen worker reads none of the words that are written below, and nothing grows a shrinking
            // kernel.
            unsafe { executor.upload(&memory.private, offset, bytes) }.await
        };
        // Clears the workers' requests for layers, since they may have room by now. A worker that still needs a layer
        // asks again.
        write(offset_of!(ShardHeader, wanted_layers), [0u64; 3].as_bytes()).await?;

        // For each worker, the position after its last actor.
        let (mut ends, mut living, mut latest) = (vec![0; route.workers as usize], 0, 0);
        let mut count = |slot: Slot<'_>| {
            let (worker, position) = route.locate(slot.index);
            latest = latest.max(slot.generation | 1);
            if slot.is_alive() {
                (ends[worker as usize], living) = (position + 1, living + 1);
            }
        };
        // SAFETY: the kernel is frozen, and does not spawn.
        unsafe {
            let mut reader =
                SlotReader::new(self, executor, 0..u32::MAX).await?.ok_or(Error::Stopped)?;
            while let Some(slice) = reader.next(executor).await? {
                slice.visit(&mut count);
            }
        }
        let (all, needed) =
            (memory.layers(), route.layers.needed_for(ends.iter().copied().fold(1, u32::max)));
        let (kept, each) =
            (shrinking.layers_to_keep(needed), u64::from(route.workers) << route.layers.slot_shift);
        let spare = (u64::from(kept) * each - living) * plan.layer_size() as u64 / each;
        if kept == all && 2 * living > u64::from(all) * each {
            return Ok(spare);
        }

        // SAFETY: the kernel is frozen.
        let heads = unsafe { self.list_empty_slots(executor, &memory, kept, &ends) }.await?;
        for (worker, (&end, head)) in ends.iter().zip(heads).enumerate() {
            let shard = worker * route.part as usize;
            write(shard + offset_of!(ShardHeader, slots_left), (u64::from(end) + 1).as_bytes())
                .await?;
            write(shard + offset_of!(ShardHeader, vacant), u64::from(head).as_bytes()).await?;
        }
        let used = offset_of!(ShardHeader, used_generations);
        // SAFETY: only the host writes this word.
        let before: u64 =
            unsafe { executor.inspect(memory.private.clone(), used..used + 8, decode) }.await?;
        let since = (u64::from(latest) + 1).saturating_sub(route.keys.first_generation().into());
        write(used, before.max(since).as_bytes()).await?;
        if kept != all {
            write(
                route.layers.table as usize + 8 * kept as usize,
                &vec![0; 8 * (all - kept) as usize],
            )
            .await?;
            shrinking.truncate(kept);
        }
        Ok(spare)
    }

    /// Rebuilds each worker's free list in the first `count` layers, from the empty slots before its entry in `ends`.
    /// All other slots are unlinked. Returns the heads of the lists, whose form `mem::keyed_slots` in the core
    /// describes.
    ///
    /// # Safety
    ///
    /// The kernel is frozen.
    async unsafe fn list_empty_slots(
        &self,
        executor: &Executor,
        memory: &SlotMemory,
        count: u32,
        ends: &[u32],
    ) -> Result<Vec<u32>, Error> {
        let (plan, mut heads) = (&self.spec().plan, vec![0; ends.len()]);
        let layers = &plan.route().layers;
        for layer in (0..count).rev() {
            let (region, start) = memory.find_layer(layer);
            let range = start..start + plan.layer_size();
            // SAFETY: a frozen worker does not touch its slots.
            let mut bytes =
                unsafe { executor.inspect(region.clone(), range, <[u8]>::to_vec) }.await?;
            for (worker, (&end, head)) in (0..).zip(ends.iter().zip(&mut heads)) {
                for position in (layer << layers.slot_shift..(layer + 1) << layers.slot_shift).rev()
                {
                    let record = &mut bytes[layers.record(worker, position) as usize..];
                    let [stored, link]: [u32; 2] = decode(record);
                    let (poison, is_alive) = (link & Layers::POISONED, stored & 1 != 0);
                    let is_listed = position < end && !is_alive && poison == 0;
                    let link =
                        if is_listed { std::mem::replace(head, position + 1) + 1 } else { poison };
                    record[4..8].copy_from_slice(link.as_bytes());
                }
            }
            // SAFETY: a frozen worker does not touch its slots.
            unsafe { executor.upload(&region, start, &bytes) }.await?;
        }
        Ok(heads)
    }
}

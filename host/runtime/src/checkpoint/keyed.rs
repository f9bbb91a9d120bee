//! Gives the actors of a stored keyed kernel their new indices when it is restored.
//!
//! An actor's worker follows from its key's hash, which is seeded anew, and from the number of workers.
//! So its index changes, and every stored address of it has to follow.

use std::collections::BTreeMap;

use warpring_core::raw::{Keys, Layout, RawAddr, RoundTypes, Shape};
use warpring_core::{Addr, Data};
use zerocopy::IntoBytes;

use super::format::{Body, Kernel, Target};
use super::types::Resolved;
use super::values;
use crate::kernel::RoundData;
use crate::kernel::place_keys;
use crate::model::CheckpointError;
use crate::model::Space;
use crate::util::decode;

/// The old and the new indices of a keyed kernel's actors.
pub(super) struct Moves {
    /// In ascending order.
    old: Vec<u32>,
    generations: Vec<u32>,
    pub new: Vec<u32>,
    /// The generation that they all have now.
    new_generation: u32,
}

impl Moves {
    /// Changes an actor's index and generation to its new ones. If it has stopped, both become 0. That names no actor,
    /// since no keyed actor has generation 0.
    pub fn follow(&self, index: &mut u32, generation: &mut u32) {
        let found = self.old.binary_search(index).ok();
        let moved = found.filter(|&at| self.generations[at] == *generation);
        (*index, *generation) = moved.map_or((0, 0), |at| (self.new[at], self.new_generation));
    }
}

/// Gives a keyed kernel's actors their new indices, and enlarges `shape` to hold them. It also readdresses the kernel's
/// messages, timers, subscriptions and buffer owners. `None` if the kernel is not keyed.
pub(super) fn place(
    kernel: &mut Kernel,
    shape: &mut Shape,
) -> Result<Option<Moves>, CheckpointError> {
    let Some(keyed) = &mut kernel.growth.keyed else {
        return Ok(None);
    };
    let keys = Vec::from_iter(keyed.blocks.iter().map(|block| &block.keys[..]));
    let twice = || CheckpointError::Corrupt(format!("kernel {}: a key comes twice", kernel.number));
    let moves = Moves {
        new: place_keys(shape, &keys).ok_or_else(twice)?,
        new_generation: shape.keys().first_generation(),
        old: keyed.blocks.iter().flat_map(|block| &block.indices).copied().collect(),
        generations: kernel.blocks.iter().flat_map(|block| &block.generations).copied().collect(),
    };
    let follow = |to: &mut Target| moves.follow(&mut to.index, &mut to.generation);
    let mut message_keys = std::mem::take(&mut keyed.message_keys).into_iter();
    for message in &mut kernel.messages {
        match message.to.is_by_key().then(|| message_keys.next()).flatten() {
            None => follow(&mut message.to),
            Some(key) => {
                let length = message.payload.len();
                message.to.index = shape.keys().hash(&key);
                message.to.generation = Keys::generation(length);
                message.payload.resize(length.next_multiple_of(8), 0);
                message.payload.extend(key);
            }
        }
    }
    kernel.timers.iter_mut().for_each(|timer| follow(&mut timer.to));
    kernel.subscriptions.iter_mut().for_each(|subscription| follow(&mut subscription.to));
    let owners =
        kernel.buffers.iter_mut().filter_map(|place| place.buffer.as_mut()?.owner.as_mut());
    for (index, generation) in kernel.additions.audiences.iter_mut().flatten().chain(owners) {
        moves.follow(index, generation);
    }
    Ok(Some(moves))
}

/// Changes each `Addr` in the application's values that names an actor of a kernel in `moves`. `elements` are the known
/// types of buffer elements.
pub(super) fn readdress(
    body: &mut Body,
    types: &[Resolved],
    elements: &[&'static Layout],
    moves: &BTreeMap<u32, Moves>,
) {
    for kernel in body.kernels.iter_mut().filter(|_| !moves.is_empty()) {
        let types = &types[kernel.actor as usize];
        for (role, bytes) in values::runs(kernel) {
            if let Some(layout) = role.layout(types).filter(|layout| has_address(layout)) {
                // `place` has appended the key to a message by key, so only the first value is the message.
                let count = if let values::Role::Message(_) = role { 1 } else { usize::MAX };
                let each = bytes.chunks_exact_mut(layout.size.max(1)).take(count);
                each.for_each(|value| follow(layout, value, moves));
            }
        }
        if let Some((settings, layout)) = kernel.settings.as_mut().zip(types.actor.settings) {
            follow(layout, &mut settings.value, moves);
        }
        for buffer in values::buffers(kernel) {
            let layout = elements.iter().find(|layout| layout.fingerprint == buffer.element);
            if let Some(layout) = layout.filter(|layout| has_address(layout))
                && values::cut_between_elements(&mut buffer.chunks, layout.size).is_ok()
            {
                let each = buffer
                    .chunks
                    .iter_mut()
                    .flat_map(|chunk| chunk.chunks_exact_mut(layout.size.max(1)));
                each.for_each(|value| follow(layout, value, moves));
            }
        }
    }
}

/// Like `readdress`, for the settings, total, edges and letters of a kernel's rounds.
pub(super) fn readdress_rounds(
    rounds: &mut RoundData,
    types: &RoundTypes,
    moves: &BTreeMap<u32, Moves>,
) {
    let edges =
        if let Space::Graph(edges) = &mut rounds.space { &mut edges.values[..] } else { &mut [] };
    let total = &mut rounds.last.total.as_mut_bytes()[..types.total.size];
    for (layout, bytes) in [
        (types.settings, &mut rounds.settings[..]),
        (types.total, total),
        (types.space.edge, edges),
        (
            types.letters.map_or(<()>::LAYOUT, |letters| letters.value),
            &mut rounds.waiting.letters[..],
        ),
    ] {
        if has_address(layout) {
            bytes.chunks_exact_mut(layout.size).for_each(|value| follow(layout, value, moves));
        }
    }
}

fn follow(layout: &'static Layout, value: &mut [u8], moves: &BTreeMap<u32, Moves>) {
    layout.visit(value, &mut |layout: &Layout, bytes: &mut [u8]| {
        if is_address(layout)
            && let mut address = decode::<RawAddr>(bytes)
            && let Some(moves) = moves.get(&address.kernel)
        {
            moves.follow(&mut address.index, &mut address.generation);
            bytes.copy_from_slice(address.as_bytes());
        }
    });
}

fn is_address(layout: &Layout) -> bool {
    layout.fingerprint == Addr::<()>::LAYOUT.fingerprint
}

fn has_address(layout: &Layout) -> bool {
    is_address(layout) || layout.fields.iter().any(|field| has_address(field.layout))
}

//! Finds the application's values in a checkpoint's `Body`, to keep invalid ones out of a runtime and padding out of a
//! file.

use std::mem::take;

use warpring_core::raw::Layout;

use super::format::{Block, Body, Buffer, Kernel};
use super::types::Resolved;
use crate::model::CheckpointError;

/// Which of its actor's types a stored value has.
#[derive(Clone, Copy)]
pub(super) enum Role {
    State,
    /// A position among the stored message types, or `STOP`.
    Message(u32),
    Event,
}

/// Every byte string of states, messages or events in a stored kernel, with its role. Buffers are not included.
pub(super) fn runs(kernel: &mut Kernel) -> impl Iterator<Item = (Role, &mut Vec<u8>)> {
    let blocks = kernel.blocks.iter_mut().flat_map(|block| [&mut block.states, &mut block.seeds]);
    let states = blocks.chain(&mut kernel.options.initial).map(|bytes| (Role::State, bytes));
    let queued = kernel.messages.iter_mut().map(|it| (it.to.message, &mut it.payload));
    let timers = kernel.timers.iter_mut().map(|it| (it.to.message, &mut it.payload));
    let published =
        kernel.additions.publications.iter_mut().map(|it| (it.message, &mut it.payload));
    let expiry = kernel.growth.keyed.iter_mut().flat_map(|keyed| &mut keyed.expiry);
    let last = expiry.map(|it| (it.message, &mut it.payload));
    let messages = (queued.chain(timers).chain(published).chain(last))
        .map(|(position, bytes)| (Role::Message(position), bytes));
    states.chain(messages).chain(kernel.events.iter_mut().map(|bytes| (Role::Event, bytes)))
}

impl Role {
    /// The value's type. `None` for a `stop` or a `clear_poison`, which have no payload.
    pub fn layout(self, types: &Resolved) -> Option<&'static Layout> {
        match self {
            Self::State => Some(types.actor.state),
            Self::Message(position) => types.messages.get(position as usize).map(|it| it.1),
            Self::Event => Some(types.actor.event),
        }
    }
}

pub(super) fn buffers(kernel: &mut Kernel) -> impl Iterator<Item = &mut Buffer> {
    kernel.buffers.iter_mut().filter_map(|place| place.buffer.as_mut())
}

/// Checks that each value is valid, and makes it canonical. The body has passed `check::body`. `elements` are the known
/// types of buffer elements.
pub(super) fn validate_and_scrub(
    body: &mut Body,
    types: &[Resolved],
    elements: &[&Layout],
) -> Result<(), CheckpointError> {
    for kernel in &mut body.kernels {
        let (number, types) = (kernel.number, &types[kernel.actor as usize]);
        let corrupt = |problem| CheckpointError::Corrupt(format!("kernel {number}: {problem}"));
        for block in &mut kernel.blocks {
            clear_stopped(block, types.actor.state, kernel.all_stopped);
        }
        for (role, bytes) in runs(kernel) {
            role.layout(types).map_or(Ok(()), |layout| scrub(layout, bytes)).map_err(corrupt)?;
        }
        for buffer in buffers(kernel) {
            // An element type that is not listed needs no check: the host allows one only if it has no padding or
            // invalid bytes.
            let layout = elements.iter().find(|layout| layout.fingerprint == buffer.element);
            if let Some(layout) = layout.filter(|layout| !layout.is_plain) {
                cut_between_elements(&mut buffer.chunks, layout.size).map_err(corrupt)?;
                buffer.chunks.iter_mut().try_for_each(|it| scrub(layout, it)).map_err(corrupt)?;
            }
        }
    }
    Ok(())
}

/// Like [`validate_and_scrub`], for one block of states of this type.
pub(super) fn scrub_block(
    block: &mut Block,
    layout: &Layout,
    all_stopped: bool,
) -> Result<(), String> {
    clear_stopped(block, layout, all_stopped);
    scrub(layout, &mut block.states).and(scrub(layout, &mut block.seeds))
}

/// Zeroes the states that no handler will see again, unless their type is plain (has no padding or invalid bytes). A
/// panic may have left one half written.
fn clear_stopped(block: &mut Block, layout: &Layout, all_stopped: bool) {
    if !layout.is_plain {
        let slots = block.generations.iter().zip(block.states.chunks_exact_mut(layout.size.max(1)));
        slots
            .filter(|(generation, _)| all_stopped || *generation % 2 == 1)
            .for_each(|(_, state)| state.fill(0));
    }
}

pub(crate) fn scrub(layout: &Layout, values: &mut [u8]) -> Result<(), String> {
    if layout.is_plain {
        return Ok(());
    }
    for value in values.chunks_exact_mut(layout.size.max(1)) {
        (layout.validate(value))
            .map_err(|invalid| format!("a `{}` is invalid: {invalid}", layout.name))?;
        layout.canonicalize(value);
    }
    Ok(())
}

/// Moves bytes between chunks, so that each has whole elements of this size.
pub(super) fn cut_between_elements(chunks: &mut [Vec<u8>], size: usize) -> Result<(), String> {
    let mut carried = Vec::new();
    for chunk in chunks {
        chunk.splice(..0, take(&mut carried));
        carried = chunk.split_off(chunk.len() - chunk.len().checked_rem(size).unwrap_or(0));
    }
    if carried.is_empty() { Ok(()) } else { Err("a buffer ends within an element".into()) }
}

#[cfg(test)]
mod tests {
    use super::cut_between_elements;

    #[test]
    fn an_element_that_straddles_chunks_moves_to_the_one_that_it_ends_in() {
        let mut chunks = [vec![1, 2, 3, 4], vec![5], vec![6, 7, 8, 9]];
        assert_eq!(cut_between_elements(&mut chunks, 3), Ok(()));
        assert_eq!(chunks, [&[1, 2, 3][..], &[], &[4, 5, 6, 7, 8, 9]]);
        assert!(cut_between_elements(&mut chunks, 2).is_err());
    }
}

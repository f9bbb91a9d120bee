//! Copies of many actors' states at once.

use std::ops::Range;

use super::AnyKernel;
use crate::kernel::Slot;
use crate::model::Error;

/// Some actors of one kernel.
#[derive(Debug, Default)]
pub struct Actors {
    /// The key of each, or else its index as a `u32`.
    pub receivers: Vec<u8>,
    /// The state of each.
    pub states: Vec<u8>,
    /// The positions among them, in ascending order, of those that are poisoned.
    pub poisoned: Vec<u32>,
}

impl AnyKernel {
    /// The actors at the indices that the kernel was launched with, stopped ones included. In rounds, the living actors.
    ///
    /// # Errors
    ///
    /// If the kernel has ended or stalled, or the device was lost.
    pub async fn states(&self) -> Result<Actors, Error> {
        let in_rounds = self.live().spec().rounds.is_some();
        let indices = 0..if in_rounds { u32::MAX } else { self.actors() };
        Ok(self.read_actors(indices, in_rounds, usize::MAX).await?.pop().unwrap_or_default())
    }

    /// Every living actor, in pieces. A piece takes no more actors once it has `piece_size` bytes.
    ///
    /// # Errors
    ///
    /// As for [`states`](Self::states).
    pub async fn living(&self, piece_size: usize) -> Result<Vec<Actors>, Error> {
        self.read_actors(0..u32::MAX, true, piece_size).await
    }

    async fn read_actors(
        &self,
        indices: Range<u32>,
        only_living: bool,
        piece_size: usize,
    ) -> Result<Vec<Actors>, Error> {
        let (layout, is_keyed) = (self.actor_type().state, self.key.is_some());
        let add = move |pieces: &mut Vec<Actors>, slot: Slot<'_>| {
            if only_living && !slot.is_alive() {
                return;
            } else if pieces
                .last()
                .is_none_or(|it| it.receivers.len() + it.states.len() >= piece_size)
            {
                pieces.push(Actors::default());
            }
            let Actors { receivers, states, poisoned } = pieces.last_mut().expect("there is one");
            poisoned.extend(slot.is_poisoned.then(|| (receivers.len() / slot.key.len()) as u32));
            let (index, start) = (slot.index.to_le_bytes(), states.len());
            receivers.extend_from_slice(if is_keyed { slot.key } else { &index });
            states.extend_from_slice(slot.state);
            // A panic may have left a stopped actor half written.
            if !layout.accepts_any_bytes && layout.validate(slot.state).is_err() {
                states[start..].fill(0);
            }
            layout.canonicalize(&mut states[start..]);
        };
        let (pieces, all_stopped) = self.read_slots(indices, Vec::new(), add).await?;
        Ok(if all_stopped && only_living { Vec::new() } else { pieces })
    }

    /// Passes the slots with these indices to `each`, along with the accumulator `gathered`. Returns the accumulator,
    /// and whether supervision has stopped every actor.
    pub(crate) async fn read_slots<T: Send + 'static>(
        &self,
        indices: Range<u32>,
        gathered: T,
        each: impl FnMut(&mut T, Slot<'_>) + Send + 'static,
    ) -> Result<(T, bool), Error> {
        self.pin.engine.read_slots(&self.pin.kernel, indices, gathered, each).await
    }
}

//! Bulk calls and reads of states on other code's arrays, which are on the GPU if the runtime is.

use warpring_core::{Accepts, Actor, Data};

use super::kind::HasIndices;
use super::{Kernel, KeyedKernel};
use crate::model::{ArrayError, Error};
use crate::untyped::{AnyKernel, Column, ForeignMemory};

/// The number of receivers, or an error if the array of values has another length. An array of values of size 0 fits any
/// length.
fn length<N, T>(receivers: &ForeignMemory<N>, other: &ForeignMemory<T>) -> Result<usize, Error> {
    match (receivers.len(), other.len()) {
        (count, length) if count == length || size_of::<T>() == 0 => Ok(count),
        (count, length) => {
            Err(Error::Invalid(format!("there are {count} receivers, and an array of {length}")))
        }
    }
}

async fn tell<A: Accepts<M>, N, M: Data>(
    kernel: &AnyKernel,
    receivers: ForeignMemory<N>,
    messages: ForeignMemory<M>,
) -> Result<(), Error> {
    let count = length(&receivers, &messages)?;
    kernel
        .tell_array(A::TAG.into(), count, Column::whole(receivers), vec![Column::whole(messages)])
        .await
}

async fn ask<A: Accepts<M>, N, M: Data>(
    kernel: &AnyKernel,
    receivers: ForeignMemory<N>,
    messages: ForeignMemory<M>,
    replies: ForeignMemory<A::Reply>,
) -> Result<(), ArrayError> {
    let count = length(&receivers, &messages).and(length(&receivers, &replies));
    let count = count.map_err(|error| ArrayError { error, position: None })?;
    let (messages, replies) = (vec![Column::whole(messages)], vec![Column::whole(replies)]);
    let asked = kernel.ask_array(A::TAG.into(), count, Column::whole(receivers), messages, replies);
    asked.await.map_err(|(error, position)| ArrayError { error, position })
}

/// On a GPU these arrays are in its memory, and no element passes through the host. A call begins after the GPU work
/// that produces them: see [`ForeignMemory::after`]. When it has ended, its results are visible on every CUDA stream.
///
/// Nothing on the device checks a value. So a message must be numbers, or arrays and structs of them, and a key
/// integers with no padding. [`AnyKernel`] has the same calls for a struct that is given as columns.
impl<A: Actor, K: HasIndices> Kernel<A, K> {
    /// Like [`tell_all`](Self::tell_all), for each index and the message at its position.
    ///
    /// # Errors
    ///
    /// If the lengths differ or the message's type is not made of numbers alone, and as for that call.
    pub async fn tell_array<M: Data>(
        &self,
        indices: ForeignMemory<u32>,
        messages: ForeignMemory<M>,
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        tell::<A, _, _>(&self.untyped, indices, messages).await
    }

    /// Like [`ask_all`](Self::ask_all), and writes each reply to its message's position.
    ///
    /// # Errors
    ///
    /// As for [`tell_array`](Self::tell_array), and if any message fails. A failed message leaves its element of
    /// `replies` unchanged.
    pub async fn ask_array<M: Data>(
        &self,
        indices: ForeignMemory<u32>,
        messages: ForeignMemory<M>,
        replies: ForeignMemory<A::Reply>,
    ) -> Result<(), ArrayError>
    where
        A: Accepts<M>,
    {
        ask::<A, _, _>(&self.untyped, indices, messages, replies).await
    }

    /// Copies as many of the [`states`](Self::states) as the array holds, and returns how many there are.
    ///
    /// # Errors
    ///
    /// If the array is read-only, and as for that call.
    pub async fn states_into(&self, states: ForeignMemory<A>) -> Result<usize, Error> {
        self.untyped.states_into(states.len(), None, vec![Column::whole(states)]).await
    }
}

impl<A: Actor, K: Data> KeyedKernel<A, K> {
    /// Like [`Kernel::tell_array`], for each key.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn tell_array<M: Data>(
        &self,
        keys: ForeignMemory<K>,
        messages: ForeignMemory<M>,
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        tell::<A, _, _>(&self.untyped, keys, messages).await
    }

    /// Like [`Kernel::ask_array`], for each key.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn ask_array<M: Data>(
        &self,
        keys: ForeignMemory<K>,
        messages: ForeignMemory<M>,
        replies: ForeignMemory<A::Reply>,
    ) -> Result<(), ArrayError>
    where
        A: Accepts<M>,
    {
        ask::<A, _, _>(&self.untyped, keys, messages, replies).await
    }

    /// Copies as many of the [`states`](Self::states) and their keys as the arrays hold, and returns how many there are.
    ///
    /// # Errors
    ///
    /// If the lengths differ or an array is read-only, and as for that call.
    pub async fn states_into(
        &self,
        keys: ForeignMemory<K>,
        states: ForeignMemory<A>,
    ) -> Result<usize, Error> {
        let room = length(&keys, &states)?;
        self.untyped.states_into(room, Some(Column::whole(keys)), vec![Column::whole(states)]).await
    }
}

//! Many messages to many actors, with no future or allocation for each.

use warpring_core::{Accepts, Actor, Addr, Data};

use super::kind::HasIndices;
use super::{Kernel, KeyedKernel};
use crate::model::{AskError, Error, SendError};
use crate::untyped::naming::{ByAddress, ByIndex, ByKey};

impl<A: Actor, K: HasIndices> Kernel<A, K> {
    /// Sends each `(index, message)` to its actor, and waits for room but not for the handlers.
    ///
    /// The messages are taken in groups, and none is sent until its group is complete. So end the iterator rather than
    /// let it block.
    ///
    /// # Errors
    ///
    /// Stops at a bad index, or when the kernel takes no more, and hands back the messages that it
    /// took and did not send. To keep those that it did not take, pass `iterator.by_ref()`.
    pub async fn tell_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (u32, M)>,
    ) -> Result<(), SendError<Vec<(u32, M)>>>
    where
        A: Accepts<M>,
    {
        self.untyped.tell_typed::<ByIndex, A, M>(messages.into_iter()).await
    }

    /// Sends each `(index, message)` to its actor as an `ask`, with many in flight at once. `on_reply` is called once
    /// for each message that was taken, in the order of the input.
    ///
    /// The messages are taken in groups, and none is sent until its group is complete. So end the iterator rather than
    /// let it block.
    ///
    /// # Errors
    ///
    /// Stops taking messages at a bad index, when the kernel takes no more, or when nothing has
    /// moved for this handle's [timeout](Self::with_timeout). `on_reply` has then been handed each
    /// refused message. A handler's fault goes to `on_reply` alone.
    pub async fn ask_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (u32, M)>,
        on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.untyped.ask_typed::<ByIndex, A, M>(messages.into_iter(), on_reply).await
    }
}

impl<A: Actor, K: Data> KeyedKernel<A, K> {
    /// Like [`Kernel::tell_all`], for each `(key, message)`.
    ///
    /// # Errors
    ///
    /// Stops when the kernel takes no more, and hands back the messages that it took and did not send.
    pub async fn tell_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (K, M)>,
    ) -> Result<(), SendError<Vec<(K, M)>>>
    where
        A: Accepts<M>,
    {
        self.untyped.tell_typed::<ByKey<K>, A, M>(messages.into_iter()).await
    }

    /// Like [`Kernel::ask_all`], for each `(key, message)`.
    ///
    /// # Errors
    ///
    /// As for that call. It also stops taking messages once a new key finds no room in the memory
    /// budget.
    pub async fn ask_all<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (K, M)>,
        on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.untyped.ask_typed::<ByKey<K>, A, M>(messages.into_iter(), on_reply).await
    }
}

impl<A: Actor, K> Kernel<A, K> {
    /// Like [`tell_all`](Self::tell_all), for each `(address, message)`. So it reaches spawned actors.
    ///
    /// # Errors
    ///
    /// As for that call, where an address that is not in this kernel counts as a bad index.
    pub async fn tell_all_at<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (Addr<A>, M)>,
    ) -> Result<(), SendError<Vec<(Addr<A>, M)>>>
    where
        A: Accepts<M>,
    {
        self.untyped.tell_typed::<ByAddress<A>, A, M>(messages.into_iter()).await
    }

    /// Like [`ask_all`](Self::ask_all), for each `(address, message)`. So it reaches spawned actors.
    ///
    /// # Errors
    ///
    /// As for that call, where an address that is not in this kernel counts as a bad index.
    pub async fn ask_all_at<M: Data>(
        &self,
        messages: impl IntoIterator<Item = (Addr<A>, M)>,
        on_reply: impl FnMut(Result<A::Reply, AskError<M>>),
    ) -> Result<(), Error>
    where
        A: Accepts<M>,
    {
        self.untyped.ask_typed::<ByAddress<A>, A, M>(messages.into_iter(), on_reply).await
    }
}

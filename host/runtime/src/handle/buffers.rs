//! Large arrays in a kernel's memory.

use warpring_core::raw::{RawAddr, from_bytes};
use warpring_core::rounds::Rounds;
use warpring_core::{Actor, Buffer, Data};

use super::{ActorRef, Kernel, RoundKernel};
use crate::model::Error;
use crate::untyped::{BufferName, ForeignMemory, Loan};
use crate::util::encode;

fn name<T: Data>(buffer: Buffer<T>) -> BufferName {
    (buffer.raw(), T::LAYOUT.fingerprint)
}

/// Each of these calls pauses the kernel between two steps, ahead of its queued messages. So to see
/// a handler's work, wait for its reply first.
impl<A: Actor, K> Kernel<A, K> {
    /// Copies `elements` into a new buffer that every actor of this kernel can read, and none can
    /// write. It lasts until it is [freed](Self::free_buffer) or the kernel ends.
    ///
    /// # Errors
    ///
    /// If memory runs out, the kernel has ended or stalled, or the device was lost. Also if `T` has
    /// padding or invalid bit patterns, and no type in the program has a `Buffer<T>`.
    pub async fn shared_buffer<T: Data>(&self, elements: &[T]) -> Result<Buffer<T>, Error> {
        self.untyped
            .add_valid_buffer(RawAddr::default(), T::LAYOUT, &encode(elements))
            .await
            .map(Buffer::from_raw)
    }

    /// A copy of a buffer's elements.
    ///
    /// # Errors
    ///
    /// If the kernel has no such buffer, and as for [`shared_buffer`](Self::shared_buffer).
    pub async fn read_buffer<T: Data>(&self, buffer: Buffer<T>) -> Result<Vec<T>, Error> {
        let copy = |bytes: &[u8]| bytes.chunks_exact(size_of::<T>()).map(from_bytes).collect();
        let elements: Option<_> = self.untyped.read_named(name(buffer), copy).await?;
        elements.ok_or_else(|| Error::Invalid("the buffer holds an invalid element".into()))
    }

    /// Replaces a buffer's elements from index `start` on. If the future is dropped, that may
    /// still happen, at any time.
    ///
    /// # Errors
    ///
    /// If they do not fit, and as for [`read_buffer`](Self::read_buffer).
    pub async fn write_buffer<T: Data>(
        &self,
        buffer: Buffer<T>,
        start: usize,
        elements: &[T],
    ) -> Result<(), Error> {
        self.untyped
            .write_named(
                name(buffer),
                start.saturating_mul(size_of::<T>()),
                encode(elements).into_owned(),
            )
            .await
    }

    /// Frees a buffer. Its handle is stale from then on.
    ///
    /// # Errors
    ///
    /// As for [`read_buffer`](Self::read_buffer).
    pub async fn free_buffer<T: Data>(&self, buffer: Buffer<T>) -> Result<(), Error> {
        self.untyped.free_named(name(buffer)).await
    }

    /// Lends a buffer to other code, ahead of the queued messages. Meanwhile it cannot be read, written, freed or saved
    /// in a checkpoint.
    ///
    /// # Errors
    ///
    /// As for [`read_buffer`](Self::read_buffer).
    pub async fn lend_buffer<T: Data>(&self, buffer: Buffer<T>) -> Result<Loan<T>, Error> {
        self.untyped.lend_named(name(buffer)).await
    }

    /// Like [`shared_buffer`](Self::shared_buffer), with no copy. A checkpoint has its elements, and restores them in
    /// the runtime's own memory.
    ///
    /// # Errors
    ///
    /// If the memory is not aligned for `T`, and as for that call.
    pub async fn adopt_shared<T: Data>(
        &self,
        memory: ForeignMemory<T>,
    ) -> Result<Buffer<T>, Error> {
        self.untyped.adopt_as(RawAddr::default(), T::LAYOUT, memory).await.map(Buffer::from_raw)
    }
}

impl<A: Actor> ActorRef<A> {
    /// Copies `elements` into a new buffer that this actor alone can read and write. It lasts until
    /// it is [freed](Kernel::free_buffer) or the kernel ends, even if the actor restarts or stops.
    ///
    /// # Errors
    ///
    /// As for [`Kernel::shared_buffer`].
    pub async fn owned_buffer<T: Data>(&self, elements: &[T]) -> Result<Buffer<T>, Error> {
        self.kernel
            .add_valid_buffer(self.address().raw(), T::LAYOUT, &encode(elements))
            .await
            .map(Buffer::from_raw)
    }

    /// Like [`owned_buffer`](Self::owned_buffer), with no copy.
    ///
    /// # Errors
    ///
    /// As for [`Kernel::adopt_shared`].
    pub async fn adopt_owned<T: Data>(&self, memory: ForeignMemory<T>) -> Result<Buffer<T>, Error> {
        self.kernel.adopt_as(self.address().raw(), T::LAYOUT, memory).await.map(Buffer::from_raw)
    }
}

impl<A: Rounds> RoundKernel<A> {
    /// Lends the view of each slot to other code, between two rounds. A run goes on when it is given back.
    ///
    /// They are the views that the last round has left, and do not show what messages have changed since. In a
    /// `Nearby` space they are those that its last phase saw. Read them, and do not write them.
    ///
    /// # Errors
    ///
    /// If no round has run in this runtime, the kernel has ended or stalled, or the device was lost.
    pub async fn lend_views(&self) -> Result<Loan<A::View>, Error> {
        self.untyped.lend_views_as().await
    }
}

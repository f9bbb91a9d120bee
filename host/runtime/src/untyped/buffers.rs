//! Large arrays in a kernel's memory, as bytes.

use std::sync::Arc;

use warpring_core::raw::{Layout, RawAddr};

use super::values::checked;
use super::{AnyKernel, ForeignMemory, Loan};
use crate::engine::Engine;
use crate::kernel::NewBuffer;
use crate::model::{Error, Options};

/// A buffer's handle, and the fingerprint of its element.
pub(crate) type BufferName = (RawAddr, u64);

/// The calls on [buffers](crate::Kernel::shared_buffer). A buffer is named by its handle and the type of its element,
/// and each call also fails if the bytes are not whole, valid elements.
impl AnyKernel {
    /// Copies elements into a new buffer. It belongs to the actor at index `owner`, or with `None` is shared.
    pub async fn add_buffer(
        &self,
        owner: Option<u32>,
        element: &Layout,
        bytes: &[u8],
    ) -> Result<RawAddr, Error> {
        let bytes = checked(element, bytes, count(element, bytes.len())?)?;
        self.add_valid_buffer(self.owner(owner)?, element, &bytes).await
    }

    /// Like [`add_buffer`](Self::add_buffer), with no copy. The element must have no padding and no invalid bytes.
    pub async fn adopt(
        &self,
        owner: Option<u32>,
        element: &Layout,
        memory: ForeignMemory<u8>,
    ) -> Result<RawAddr, Error> {
        count(element, memory.size).and(check_plain(element))?;
        self.adopt_as(self.owner(owner)?, element, memory).await
    }

    /// A copy of a buffer's elements.
    pub async fn read_buffer(&self, buffer: RawAddr, element: &Layout) -> Result<Vec<u8>, Error> {
        self.read_named((buffer, element.fingerprint), <[u8]>::to_vec).await
    }

    /// Replaces a buffer's elements from index `start` on.
    pub async fn write_buffer(
        &self,
        buffer: RawAddr,
        element: &Layout,
        start: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let bytes = checked(element, bytes, count(element, bytes.len())?)?.into_owned();
        let offset = start.saturating_mul(element.size);
        self.write_named((buffer, element.fingerprint), offset, bytes).await
    }

    /// Frees a buffer.
    pub async fn free_buffer(&self, buffer: RawAddr, element: &Layout) -> Result<(), Error> {
        self.free_named((buffer, element.fingerprint)).await
    }

    /// Lends a buffer to other code, which may write any bytes to it. So the element must have no padding and no
    /// invalid bytes.
    pub async fn lend_buffer(&self, buffer: RawAddr, element: &Layout) -> Result<Loan<u8>, Error> {
        check_plain(element)?;
        self.lend_named((buffer, element.fingerprint)).await
    }

    /// Lends the views of a kernel in rounds. They too must have no padding and no invalid bytes.
    pub async fn lend_views(&self) -> Result<Loan<u8>, Error> {
        self.runs()?;
        self.actor_type().rounds.iter().try_for_each(|types| check_plain(types.view))?;
        self.lend_views_as().await
    }
}

impl AnyKernel {
    /// The address of the actor at an index, or the address that stands for no owner.
    fn owner(&self, index: Option<u32>) -> Result<RawAddr, Error> {
        index.map_or(Ok(RawAddr::default()), |index| self.address(index))
    }

    /// Like `add_buffer`, for bytes that are known to be valid elements.
    pub(crate) async fn add_valid_buffer(
        &self,
        owner: RawAddr,
        element: &Layout,
        bytes: &[u8],
    ) -> Result<RawAddr, Error> {
        self.check_element(element)?;
        let filled = self.pin.kernel.buffers.fill(&self.pin.engine.executor, vec![bytes]).await?;
        self.list_buffer(filled, (owner, element.fingerprint)).await
    }

    pub(crate) async fn adopt_as<T>(
        &self,
        owner: RawAddr,
        element: &Layout,
        memory: ForeignMemory<T>,
    ) -> Result<RawAddr, Error> {
        self.check_element(element)?;
        // In rounds, handlers can add to the elements of any buffer, even a shared one, unless they are bare numbers.
        let can_be_written =
            owner != RawAddr::default() || self.is_in_rounds() && !element.fields.is_empty();
        if memory.is_read_only && can_be_written {
            return Err(Error::Invalid(
                "read-only memory cannot have an owner, and in rounds its elements must be numbers"
                    .into(),
            ));
        }
        let buffer = memory.into_buffer(&self.pin.engine, element.align).await?;
        self.list_buffer(buffer, (owner, element.fingerprint)).await
    }

    fn check_element(&self, element: &Layout) -> Result<(), Error> {
        self.ports().check()?;
        self.pin.engine.program.catalog.check_element(element)
    }

    async fn list_buffer(&self, buffer: NewBuffer, name: BufferName) -> Result<RawAddr, Error> {
        let kernel = Arc::clone(&self.pin.kernel);
        let add = async move |engine: Arc<Engine>| {
            kernel.add_buffer(&engine.executor, buffer, name).await
        };
        self.pin.engine.with_freeze_lock(add).await
    }

    pub(crate) async fn read_named<T: Send + 'static>(
        &self,
        name: BufferName,
        read: fn(&[u8]) -> T,
    ) -> Result<T, Error> {
        let kernel = Arc::clone(&self.pin.kernel);
        let read =
            async move |engine: Arc<Engine>| kernel.read_buffer(&engine.executor, name, read).await;
        self.pin.engine.with_freeze_lock(read).await
    }

    /// Writes into a buffer. The bytes must be valid elements, and `offset` the byte offset of an element.
    pub(crate) async fn write_named(
        &self,
        name: BufferName,
        offset: usize,
        bytes: Vec<u8>,
    ) -> Result<(), Error> {
        let kernel = Arc::clone(&self.pin.kernel);
        let write = async move |engine: Arc<Engine>| {
            kernel.write_buffer(&engine.executor, name, offset, &bytes).await
        };
        self.pin.engine.with_freeze_lock(write).await
    }

    pub(crate) async fn free_named(&self, name: BufferName) -> Result<(), Error> {
        let kernel = Arc::clone(&self.pin.kernel);
        let free =
            async move |engine: Arc<Engine>| kernel.free_buffer(&engine.executor, name).await;
        self.pin.engine.with_freeze_lock(free).await
    }

    pub(crate) async fn lend_named<T: 'static>(&self, name: BufferName) -> Result<Loan<T>, Error> {
        let kernel = Arc::clone(&self.pin.kernel);
        let lend = async move |engine| Ok(Loan::new(kernel.lend_buffer(name).await?, engine));
        self.pin.engine.with_freeze_lock(lend).await
    }

    pub(crate) async fn lend_views_as<T: 'static>(&self) -> Result<Loan<T>, Error> {
        let kernel = Arc::clone(&self.pin.kernel);
        let lend = async move |engine: Arc<Engine>| {
            Ok(Loan::new(kernel.lend_views(&engine.executor).await?, engine))
        };
        self.pin.engine.with_freeze_lock(lend).await
    }
}

impl Options {
    /// Copies elements into a shared buffer that the kernel has from its launch, and returns its handle.
    ///
    /// # Errors
    ///
    /// If the bytes are not whole, valid elements.
    pub fn shared_buffer(
        &mut self,
        element: &'static Layout,
        bytes: &[u8],
    ) -> Result<RawAddr, Error> {
        let bytes = checked(element, bytes, count(element, bytes.len())?)?;
        Ok(self.add_valid_buffer(element, &bytes))
    }
}

/// How many elements `size` bytes hold. Fails if that is not whole, or a buffer cannot have this element.
fn count(element: &Layout, size: usize) -> Result<usize, Error> {
    let count = size
        .checked_div(element.size)
        .filter(|count| count * element.size == size && element.align <= 128);
    count.ok_or_else(|| Error::Invalid(format!("{size} bytes are no buffer of `{}`", element.name)))
}

fn check_plain(layout: &Layout) -> Result<(), Error> {
    if layout.is_plain {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "memory of `{}` cannot be shared, since it has padding or not all bytes are values",
        layout.name
    )))
}

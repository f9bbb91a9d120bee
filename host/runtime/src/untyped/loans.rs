//! Memory that a kernel lends to other code, and memory that other code gives to a kernel.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_lite::future;

use crate::engine::Engine;
use crate::kernel::{Lent, NewBuffer};
use crate::model::Error;
use crate::port::Region;
use crate::util::background;

/// An array of `T` in a kernel's memory that other code may use: CUDA code if the runtime is on a GPU, and else the
/// host's own.
///
/// Meanwhile no handler of that kernel runs, and its messages wait, so an `ask` of it waits too. The memory stays, even
/// if the kernel ends. What the handlers wrote before is visible on every CUDA stream.
///
/// Dropping it is [`give_back`](Self::give_back), without waiting for the end.
#[must_use]
pub struct Loan<T> {
    lent: Option<Lent>,
    engine: Arc<Engine>,
    elements: PhantomData<fn() -> T>,
}

impl<T> Loan<T> {
    pub(super) fn new(lent: Lent, engine: Arc<Engine>) -> Self {
        Self { lent: Some(lent), engine, elements: PhantomData }
    }

    /// The first element: a `CUdeviceptr` on a GPU, and else an address whose provenance is exposed. Whoever writes
    /// there must leave valid values of `T`.
    pub fn address(&self) -> u64 {
        self.lent.as_ref().map_or(0, |lent| lent.address)
    }

    /// How many elements there are.
    pub fn len(&self) -> usize {
        self.lent.as_ref().and_then(|lent| lent.size.checked_div(size_of::<T>())).unwrap_or(0)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Lets the handlers run again, once all the work queued on the GPU so far has finished.
    ///
    /// # Errors
    ///
    /// If that work has failed, which loses the device.
    pub async fn give_back(mut self) -> Result<(), Error> {
        // SAFETY: there is no stream.
        unsafe { self.end(None) }.await
    }

    /// Like [`give_back`](Self::give_back), but waits only for the work that is queued on one `CUstream`. It need
    /// not be awaited: messages that are sent next are handled after that work.
    ///
    /// # Errors
    ///
    /// As for that call.
    ///
    /// # Safety
    ///
    /// No work on another stream uses the memory. The stream is one of the GPU's primary context, is not a
    /// per-thread one, and is not destroyed until the handlers run again. On the CPU it is ignored.
    pub unsafe fn give_back_after(
        mut self,
        stream: *mut c_void,
    ) -> impl Future<Output = Result<(), Error>> + use<T> {
        // SAFETY: the stream is one of the GPU's primary context, outlasts the wait, and is the
        // only one that uses the memory.
        unsafe { self.end(Some(stream.expose_provenance())) }
    }

    /// # Safety
    ///
    /// As for `give_back_after`, if there is a stream.
    unsafe fn end(&mut self, stream: Option<usize>) -> future::Boxed<Result<(), Error>> {
        match self.lent.take().zip(self.engine.check().ok()) {
            // SAFETY: a stream that is given is one of the GPU's primary context, and lasts until the wait is over.
            Some((lent, ())) => unsafe { self.engine.executor.after_others(stream, lent) },
            None => Box::pin(future::ready(self.engine.check())),
        }
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        // SAFETY: there is no stream.
        drop(unsafe { self.end(None) });
    }
}

impl<T> fmt::Debug for Loan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loan({} at {:#x})", self.len(), self.address())
    }
}

/// An array of `T` that other code has allocated: to become a buffer with no copy, or for a call such as
/// [`ask_array`](crate::Kernel::ask_array).
#[must_use]
pub struct ForeignMemory<T> {
    address: u64,
    pub(super) size: usize,
    pub(super) is_read_only: bool,
    stream: Option<usize>,
    owner: Owner,
    elements: PhantomData<fn() -> T>,
}

/// The application's value that keeps foreign memory allocated. Its destructor is the application's code, and may wait
/// for the GPU. So it runs on a thread of its own.
struct Owner {
    value: Option<Box<dyn Any + Send + Sync>>,
    /// Runs on that thread before the destructor.
    prepare: fn(),
}

impl Drop for Owner {
    fn drop(&mut self) {
        let (value, prepare) = (self.value.take(), self.prepare);
        let free = async move || {
            prepare();
            drop(value);
        };
        drop(background::on_own_thread("warpring-free", free));
    }
}

impl<T> ForeignMemory<T> {
    /// `len` elements from `address` on. `owner` is dropped, on some thread, once nothing of the runtime uses them.
    ///
    /// Before a kernel takes the elements, it waits for all the work queued on the GPU up to that point.
    ///
    /// # Safety
    ///
    /// The elements are valid values of `T` once that work is over, and stay allocated for as long as `owner` lives.
    /// They are in the memory of the runtime's GPU, or on the CPU back end in the host's, with their provenance
    /// exposed. Other code uses them afterwards only during a [`Loan`], or once a call on arrays that was given them
    /// has returned.
    pub unsafe fn new(address: u64, len: usize, owner: impl Send + Sync + 'static) -> Self {
        let size = len.saturating_mul(size_of::<T>());
        let owner = Owner { value: Some(Box::new(owner)), prepare: || () };
        Self { address, size, is_read_only: false, stream: None, owner, elements: PhantomData }
    }

    /// How many elements there are. It is 0 if `T` has size 0.
    pub(crate) fn len(&self) -> usize {
        self.size.checked_div(size_of::<T>()).unwrap_or(0)
    }

    pub(super) fn into_bytes(self) -> ForeignMemory<u8> {
        let Self { address, size, is_read_only, stream, owner, .. } = self;
        ForeignMemory { address, size, is_read_only, stream, owner, elements: PhantomData }
    }

    /// Marks memory that must not be written. Other code may then read it at any time. Its buffer must be a shared one,
    /// and can be neither written nor lent.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Has the kernel wait only for the work on one `CUstream`.
    ///
    /// # Safety
    ///
    /// As for [`Loan::give_back_after`].
    pub unsafe fn after(self, stream: *mut c_void) -> Self {
        Self { stream: Some(stream.expose_provenance()), ..self }
    }

    /// The memory as a region, and the CUDA stream whose work must finish before it is used. Fails unless the address
    /// is a multiple of `align`.
    pub(super) fn into_region(
        self,
        engine: &Engine,
        align: usize,
    ) -> Result<(Arc<dyn Region>, Option<usize>), Error> {
        let Self { address, size, is_read_only, stream, mut owner, .. } = self;
        engine.check()?;
        owner.prepare = engine.executor.before_foreign_destructors();
        if address == 0 || !address.is_multiple_of(align as u64) {
            return Err(Error::Invalid(format!(
                "the memory at {address:#x} is not aligned to {align} bytes"
            )));
        }
        let is_on_host = engine.executor.gpu().is_none();
        Ok((Arc::new(Foreign { address, size, is_read_only, is_on_host, _owner: owner }), stream))
    }

    /// Makes a buffer of the memory, once the other code's work on the GPU is over. Fails unless the address is a
    /// multiple of `align`.
    pub(super) async fn into_buffer(
        self,
        engine: &Engine,
        align: usize,
    ) -> Result<NewBuffer, Error> {
        let (region, stream) = self.into_region(engine, align)?;
        // SAFETY: only `after` sets a stream, which is one of the GPU's primary context and lasts
        // until the wait is over.
        unsafe { engine.executor.after_others(stream, Arc::clone(&region)) }.await?;
        Ok(NewBuffer::foreign(region))
    }
}

impl<T> fmt::Debug for ForeignMemory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ForeignMemory({} bytes at {:#x})", self.size, self.address)
    }
}

struct Foreign {
    address: u64,
    size: usize,
    is_on_host: bool,
    is_read_only: bool,
    _owner: Owner,
}

// SAFETY: the memory holds valid values for as long as `_owner` lives, and `into_region` has checked the alignment.
unsafe impl Region for Foreign {
    fn host_address(&self) -> u64 {
        if self.is_on_host { self.address } else { 0 }
    }

    fn executor_address(&self) -> u64 {
        self.address
    }

    fn size(&self) -> usize {
        self.size
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only
    }
}

//! Large arrays that stay with a kernel's actors.

use core::fmt;
use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::raw::{Bytes, Field, Layout, Plan, RawAddr};
use crate::{Data, Fault, data};

/// A handle to an array of `T` in the memory of one kernel, in 16 bytes.
///
/// The host makes a buffer, either *shared*, for every actor of the kernel to read, or *owned*, for
/// one to read and write. A handler reaches it through its [`Team`](crate::Team). The default, all
/// zeros, is no buffer's handle.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Buffer<T>(pub(crate) RawAddr, pub(crate) PhantomData<fn() -> T>);

impl<T> Buffer<T> {
    /// From the kernel, the place in its table, and how often that place has been used.
    #[doc(hidden)]
    pub const fn from_raw(raw: RawAddr) -> Self {
        Self(raw, PhantomData)
    }

    /// The same handle, for a buffer whose elements a migration has converted. If they are not `U`s, it
    /// is no buffer's handle.
    #[inline]
    pub const fn cast<U>(self) -> Buffer<U> {
        Buffer::from_raw(self.0)
    }

    /// Fails the build if a buffer cannot hold `T`s.
    #[doc(hidden)]
    #[inline]
    pub const fn raw(self) -> RawAddr {
        const {
            assert!(
                size_of::<T>() != 0 && align_of::<T>() <= Plan::ALIGN,
                "a buffer's element must have a size, and be aligned to at most 128 bytes"
            );
        }
        self.key()
    }

    pub(crate) const fn key(self) -> RawAddr {
        RawAddr::new(self.0.kernel, self.0.index, self.0.generation)
    }
}

// SAFETY: it is a `RawAddr`, which is four integers.
unsafe impl<T: Data> Bytes for Buffer<T> {}

/// The element's layout is part of it, so the build and a checkpoint check that too.
impl<T: Data> Data for Buffer<T> {
    const LAYOUT: &'static Layout =
        &Layout::of_builtin::<Self>("Buffer", &[Field::new("element", 0, T::LAYOUT)]);
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RawAddr { kernel, index, generation, .. } = self.0;
        write!(f, "Buffer(kernel {kernel}, number {index}, generation {generation})")
    }
}

/// A place in a kernel's table of buffers. The host writes it while the workers are frozen.
#[data]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[allow(missing_docs)]
pub struct BufferEntry {
    /// 0 if the place is empty.
    pub address: u64,
    pub size: u64,
    /// The fingerprint of the element's type.
    pub element: u64,
    pub generation: u64,
    /// Zeros if the buffer is shared.
    pub owner: RawAddr,
    /// An atomic word, by which rounds note whether a phase reads the buffer or adds to it.
    pub usage: u64,
}

impl BufferEntry {
    /// The kernel in the handle of a buffer that is given at launch, when the kernel has no number yet. The generation
    /// tells such a handle from those of other launches.
    pub const AT_LAUNCH: u32 = u32::MAX;

    /// Whether a handle can be one of this kernel's buffers.
    #[inline(always)]
    pub fn may_belong(handle: RawAddr, kernel: u32) -> bool {
        handle.kernel == kernel || handle.kernel == Self::AT_LAUNCH
    }
}

/// Why a handler cannot have a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BufferError {
    /// The kernel has no such buffer: it was freed, is another kernel's, or has other elements.
    Unknown,
    /// Another actor owns it.
    NotOwner,
    /// It is shared, so no handler can write it.
    Shared,
    /// The handler has it already, and one of the two uses writes. Or it has too many owned buffers:
    /// 16 through a team, and 4 through [`Context::read`](crate::Context::read).
    InUse,
    /// It does not hold a [network](crate::nn::Network) with that many inputs and outputs.
    WrongShape,
}

impl BufferError {
    pub(crate) const ALL: [Self; 5] =
        [Self::Unknown, Self::NotOwner, Self::Shared, Self::InUse, Self::WrongShape];
}

impl fmt::Display for BufferError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "the kernel has no such buffer",
            Self::NotOwner => "another actor owns the buffer",
            Self::Shared => "a shared buffer cannot be written",
            Self::InUse => "the buffer is in use already",
            Self::WrongShape => {
                "the network has other numbers of inputs or outputs, or other weights"
            }
        })
    }
}

impl core::error::Error for BufferError {}

impl From<BufferError> for Fault {
    #[inline]
    fn from(error: BufferError) -> Self {
        Self::new(0xFFFF_FF40 + error as u32)
    }
}

//! Names for actors, topics and timers. They are data, so they can travel in messages and
//! state. Safe code can forge them, so every use checks them.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::raw::{Bytes, Layout, hash_name};
use crate::{Buffer, Data, data};

/// An address of any type.
#[data]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
)]
#[allow(missing_docs)]
pub struct RawAddr {
    /// Never 0, and never used twice in a runtime.
    pub kernel: u32,
    pub index: u32,
    /// Even for an actor, and odd for an empty slot.
    pub generation: u32,
    reserved: u32,
}

impl RawAddr {
    /// An address from its parts.
    #[inline]
    pub const fn new(kernel: u32, index: u32, generation: u32) -> Self {
        Self { kernel, index, generation, reserved: 0 }
    }
}

/// The address of an `A` actor: its kernel, index and generation, in 16 bytes.
///
/// An address does not keep its actor alive. A message to one that has stopped, or never existed,
/// is a dead letter. The default, all zeros, is nobody's address.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Addr<A>(RawAddr, PhantomData<fn() -> A>);

impl<A> Addr<A> {
    #[doc(hidden)]
    #[inline]
    pub const fn from_raw(raw: RawAddr) -> Self {
        Self(raw, PhantomData)
    }

    #[doc(hidden)]
    #[inline]
    pub const fn raw(self) -> RawAddr {
        self.key()
    }

    /// Without the reserved word, which forged bytes may have set.
    #[inline]
    const fn key(self) -> RawAddr {
        RawAddr::new(self.0.kernel, self.0.index, self.0.generation)
    }

    /// The same address, for an actor whose type a migration has changed. If the kernel's actors are not
    /// `B`s, it is nobody's.
    #[inline]
    pub const fn cast<B>(self) -> Addr<B> {
        Addr::from_raw(self.0)
    }

    /// The actor's index in its kernel.
    #[inline]
    pub const fn index(self) -> u32 {
        self.0.index
    }

    /// The address of the actor that the same kernel was launched with at `index`. A spawned actor
    /// that took over the slot has another.
    #[inline]
    #[must_use]
    pub const fn sibling(self, index: u32) -> Self {
        Self::from_raw(RawAddr::new(self.0.kernel, index, 0))
    }
}

/// A name under which messages of type `M` reach every subscriber, in 8 bytes.
///
/// Topics need no registration: two with the same name and message type are the same topic.
///
/// ```
/// # use warpring_core::prelude::*;
/// const PRICES: Topic<f64> = Topic::named("prices");
/// ```
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Topic<M>(u64, PhantomData<fn() -> M>);

impl<M> Topic<M> {
    /// The size limit of a published message, in bytes.
    pub const MAX_MESSAGE_SIZE: usize = 256;

    /// The topic of this name.
    pub const fn named(name: &str) -> Self {
        Self(hash_name(name), PhantomData)
    }

    const fn key(self) -> u64 {
        self.0
    }

    /// Fails the build if `M` is too large.
    #[doc(hidden)]
    #[inline]
    pub const fn raw(self) -> u64 {
        const {
            assert!(
                size_of::<M>() <= Self::MAX_MESSAGE_SIZE,
                "a topic's message may have at most 256 bytes"
            );
        }
        self.0
    }
}

/// What a derive would give, without its bound on the type parameter.
macro_rules! typed_name {
    ($($name:ident),*) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                self.key() == other.key()
            }
        }

        impl<T> Eq for $name<T> {}

        impl<T> Hash for $name<T> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.key().hash(state);
            }
        }

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(Default::default(), PhantomData)
            }
        }
    )*};
}

typed_name!(Addr, Topic, Buffer);

// SAFETY: it is a `RawAddr`, which is four integers.
unsafe impl<A: 'static> Bytes for Addr<A> {}

// SAFETY: it is an integer.
unsafe impl<M: Data> Bytes for Topic<M> {}

/// The layout leaves the parameter out, since an actor's state may hold its own address.
impl<A: 'static> Data for Addr<A> {
    const LAYOUT: &'static Layout = &Layout::of_builtin::<Self>("Addr", &[]);
}

impl<M: Data> Data for Topic<M> {
    const LAYOUT: &'static Layout = &Layout::of_builtin::<Self>("Topic", &[]);
}

impl<A> fmt::Debug for Addr<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RawAddr { kernel, index, generation, .. } = self.0;
        write!(f, "Addr(kernel {kernel}, index {index}, generation {generation})")
    }
}

impl<M> fmt::Debug for Topic<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Topic({:#018x})", self.0)
    }
}

/// Names a timer, to cancel it, in 16 bytes. The default, all zeros, names none.
#[data]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
pub struct Timer {
    /// The kernel of the handler that set it, or 0 for the host.
    #[doc(hidden)]
    pub kernel: u32,
    #[doc(hidden)]
    pub worker: u16,
    /// Which of the handler's sends it was.
    #[doc(hidden)]
    pub serial: u16,
    /// The handler's timestamp.
    #[doc(hidden)]
    pub stamp: u64,
}

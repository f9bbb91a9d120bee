//! Sending to actors by key.

use core::fmt;
use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::raw::{
    Bytes, Described, Field, Keys, Label, Layout, Operation, RawAddr, Sending, canonical_key,
    zeroed,
};
use crate::{Accepts, Actor, Context, Data, Refused};

/// Names a kernel of `A` actors that have keys of type `K`, in 16 bytes. With it a handler can
/// [send by key](Context::send_by_key).
///
/// It is plain data, so the host can put it into a state or a message. The default, all zeros, names
/// no kernel.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct KeyedAddr<A, K>(RawAddr, PhantomData<fn() -> (A, K)>);

impl<A, K> KeyedAddr<A, K> {
    #[doc(hidden)]
    #[inline]
    pub const fn of_kernel(kernel: u32) -> Self {
        Self(RawAddr::new(kernel, 0, 0), PhantomData)
    }

    /// Names the kernel that has this name among those that are cut into partitions, on several devices or in a
    /// cluster. It is the same in every process. In a plain runtime it names no kernel.
    #[inline]
    pub const fn partitioned(name: &str) -> Self {
        Self::of_kernel(Keys::partitioned_kernel(name))
    }
}

impl<A, K> Clone for KeyedAddr<A, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, K> Copy for KeyedAddr<A, K> {}

impl<A, K> Default for KeyedAddr<A, K> {
    fn default() -> Self {
        Self::of_kernel(0)
    }
}

impl<A, K> PartialEq for KeyedAddr<A, K> {
    fn eq(&self, other: &Self) -> bool {
        self.0.kernel == other.0.kernel
    }
}

impl<A, K> Eq for KeyedAddr<A, K> {}

impl<A, K> fmt::Debug for KeyedAddr<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyedAddr(kernel {})", self.0.kernel)
    }
}

// SAFETY: it is a `RawAddr`, which is plain.
unsafe impl<A: 'static, K: Data> Bytes for KeyedAddr<A, K> {}

/// The layout leaves the actor out, since its state may name its own kernel.
impl<A: 'static, K: Data> Data for KeyedAddr<A, K> {
    const LAYOUT: &'static Layout =
        &Layout::of_builtin::<Self>("KeyedAddr", &[Field::new("key", 0, K::LAYOUT)]);
}

impl Context<'_> {
    /// This actor's key. A [detached](Self::detached) context gives all zeros.
    ///
    /// # Panics
    ///
    /// Unless the actor's kernel was launched with keys of type `K`.
    #[inline]
    #[track_caller]
    pub fn key<K: Data>(&self) -> K {
        match self.outlet.key(self.address.index) {
            Some(key) => key,
            None => panic!("this actor's kernel has no keys of this type"),
        }
    }

    /// This actor's own kernel, to send by key. `A` is `Self`, and `K` the type of its key: with any
    /// other types, it names no kernel.
    #[inline]
    pub fn keyed_address<A: Actor, K: Data>(&self) -> KeyedAddr<A, K> {
        KeyedAddr::of_kernel(self.address.kernel)
    }

    /// Like [`send`](Self::send), to the actor that has `key` in a keyed kernel. If there is none, the
    /// message creates it. If the memory budget has no room for it, the message waits.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    #[inline(always)]
    pub fn send_by_key<A: Accepts<M>, K: Data, M: Data>(
        &mut self,
        to: KeyedAddr<A, K>,
        key: K,
        message: M,
    ) -> Result<(), Refused<M>> {
        self.by_key(to, key, message, Sending::Plain)
    }

    /// Like [`forward`](Self::forward), to the actor that has `key` in a keyed kernel.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    #[inline]
    pub fn forward_by_key<A: Accepts<M>, K: Data, M: Data>(
        &mut self,
        to: KeyedAddr<A, K>,
        key: K,
        message: M,
    ) -> Result<A::Reply, Refused<M>> {
        self.by_key(to, key, message, Sending::Forwarded).map(|()| zeroed())
    }

    #[inline(always)]
    fn by_key<A: Accepts<M>, K: Data, M: Data>(
        &mut self,
        to: KeyedAddr<A, K>,
        mut key: K,
        message: M,
        how: Sending,
    ) -> Result<(), Refused<M>> {
        let operation = Operation::SendByKey {
            to: RawAddr::new(to.0.kernel, 0, Keys::generation(size_of::<M>())),
            types: [Described::<A>::FINGERPRINT, K::LAYOUT.fingerprint],
            key: canonical_key(&mut key),
            how,
        };
        match self.outlet.perform(operation, Label::with_key::<M, K>(A::TAG.into())) {
            Ok((draft, _)) => {
                draft.fill_with_key(message, key);
                Ok(())
            }
            Err(limit) => Err(Refused::new(message, limit)),
        }
    }
}

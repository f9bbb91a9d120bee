//! Kernels whose actors have keys, and handles to those actors.

use std::{fmt, slice};

use warpring_core::{Actor, Data, KeyedAddr};

use super::kind::Keyed;
use super::{ActorRef, Kernel};
use crate::model::Error;
use crate::untyped::naming::ByKey;
use crate::util::encode;

/// A handle to a kernel with one `A` actor for each key that has been sent a message.
///
/// The first message to a key creates its actor, with the kernel's
/// [initial](crate::LaunchOptions::initial) state. When the actor stops, the key is free again. The
/// kernel grows with its keys, within the [memory budget](crate::RuntimeBuilder::memory_budget).
///
/// ```
/// # use warpring_core::prelude::*;
/// # #[data] #[derive(Debug, PartialEq)] pub struct Customer { cents: u64 }
/// # #[data] pub struct Spend(u64);
/// # impl Handler<Spend> for Customer {
/// #     type Reply = u64;
/// #     fn handle(&mut self, spend: Spend, _: &mut Context<'_>) -> Result<u64, Fault> {
/// #         self.cents += spend.0;
/// #         Ok(self.cents)
/// #     }
/// # }
/// # actor!(Customer: Spend);
/// # program!(Shop: Customer);
/// # use warpring::{LaunchOptions, Program, Runtime};
/// # warpring::block_on(async {
/// # let runtime = Runtime::builder(Program::cpu_only::<Shop>()).build()?;
/// let customers = runtime.launch_keyed::<Customer, u64>("customers", LaunchOptions::default()).await?;
/// assert_eq!(customers.key(4_000_000_017).ask(Spend(250)).await?, 250);
/// assert_eq!(customers.states().await?, [(4_000_000_017, Customer { cents: 250 })]);
/// # runtime.shutdown().await })?;
/// # Ok::<(), warpring::Error>(())
/// ```
pub type KeyedKernel<A, K> = Kernel<A, Keyed<K>>;

impl<A: Actor, K: Data> KeyedKernel<A, K> {
    /// A handle to whichever actor has this key when a message comes.
    #[inline]
    pub fn key(&self, key: K) -> KeyRef<A, K> {
        ActorRef::new(&self.untyped, ByKey::recipient(self.untyped.ports(), key))
    }

    /// What handlers need to [send by key](warpring_core::Context::send_by_key) to this kernel.
    pub fn keyed_address(&self) -> KeyedAddr<A, K> {
        KeyedAddr::of_kernel(self.untyped.number())
    }
}

/// A handle to the actor of one key. It keeps the [`KeyedKernel`] alive.
///
/// A message creates the actor if there is none. If the memory budget has no room for that, an `ask` fails with
/// [`AskError::NoRoom`](crate::AskError::NoRoom), and the kernel soon refuses tells.
pub type KeyRef<A, K> = ActorRef<A, ByKey<K>>;

impl<A: Actor, K: Data> KeyRef<A, K> {
    /// Stops the key's actor, if it has one, and waits for that. The stop comes after the host's earlier messages, and
    /// a later message creates a new actor.
    ///
    /// # Errors
    ///
    /// If the kernel takes no more messages, or does not come to this one within the timeout.
    pub async fn stop(&self) -> Result<(), Error> {
        self.kernel.stop_key(&encode(slice::from_ref(&self.recipient.rest))).await
    }

    /// Lets the key's actor go on with its state, if it is [poisoned](crate::Policy::Poison). It comes after the host's
    /// earlier messages.
    ///
    /// # Errors
    ///
    /// As for [`stop`](Self::stop).
    pub async fn clear_poison(&self) -> Result<(), Error> {
        self.kernel.clear_poison(&encode(slice::from_ref(&self.recipient.rest))).await
    }
}

impl<A: Actor, K: Data + fmt::Debug> fmt::Debug for KeyRef<A, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyRef({:?}, {:?})", self.kernel.name(), self.recipient.rest)
    }
}

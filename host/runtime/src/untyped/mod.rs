//! Kernels whose types are known only at run time. The typed handles are built on this layer, and so are the Python
//! bindings and partitions.
//!
//! [`Runtime::launch_untyped`](crate::Runtime::launch_untyped),
//! [`Runtime::untyped_kernel`](crate::Runtime::untyped_kernel) and [`Kernel::untyped`](crate::Kernel::untyped) give an
//! [`AnyKernel`].
//!
//! - A type is a [`Layout`], which `#[data]` has made. [`Program::actor_types`](crate::Program::actor_types) leads
//!   to all of a program's.
//! - A message type is also known by its *tag*: its position in the actor's `actor!`.
//! - A value is its bytes, and many values lie one after another. Each call checks them against their layout.
//! - A call that the kernel's kind cannot serve is an error here, where a typed handle would not compile it.
//!
//! ```
//! # use warpring_core::prelude::*;
//! # #[data] pub struct Account { cents: u64 }
//! # #[data] pub struct Deposit(u64);
//! # impl Handler<Deposit> for Account {
//! #     type Reply = u64;
//! #     fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
//! #         self.cents += deposit.0;
//! #         Ok(self.cents)
//! #     }
//! # }
//! # actor!(Account: Deposit);
//! # program!(Bank: Account);
//! use warpring::untyped::{Options, Population, Spawning};
//! use warpring::{Program, Runtime};
//!
//! # warpring::block_on(async {
//! let runtime = Runtime::builder(Program::cpu_only::<Bank>()).build()?;
//! let account = runtime.program().actor_types()[0];
//! let ten = Population::Indexed { count: 10, states: None, spawning: Spawning::default() };
//! let kernel = runtime.launch_untyped("accounts", &account, ten, Options::default()).await?;
//!
//! let (tag, index, cents) = (0, 7u32.to_le_bytes(), 250u64.to_le_bytes());
//! assert_eq!(kernel.ask(tag, &index, &cents).await?, cents);
//! # runtime.shutdown().await })?;
//! # Ok::<(), warpring::Error>(())
//! ```

mod arrays;
mod buffers;
mod bulk;
mod codec;
mod kernel;
mod launch;
mod loans;
mod messages;
pub(crate) mod naming;
#[cfg(feature = "cuda")]
mod parcels;
mod partition;
mod rounds;
mod services;
mod settings;
mod states;
mod values;

pub use warpring_core::raw::{ActorType, Layout, RawAddr};

pub use self::arrays::Column;
pub(crate) use self::buffers::BufferName;
pub use self::kernel::AnyKernel;
pub use self::loans::{ForeignMemory, Loan};
pub use self::messages::BulkError;
pub use self::partition::{Activity, Reply, Request, WaveGroup};
pub use self::rounds::Report;
pub(crate) use self::services::topic_key;
pub use self::states::Actors;
pub use self::values::{checked, checked_keys};
pub use crate::checkpoint::Type as StoredType;
pub use crate::engine::{Population, RoundSetup};
pub use crate::model::{Edges, Expiry, Options, Space, Spawning};
pub use crate::services::{DeadLetters, Export, Exports, Goal, Unhandled};

//! Keyed actors on several machines, on NATS JetStream.
//!
//! The same actors as in one runtime are cut into partitions by key. A [`Node`] serves some of those, and
//! any process can be a client. Each acknowledged message takes effect exactly once, in its sender's order,
//! through crashes, retries and moves. `docs/cluster.md` has the guarantees and their limits.
//!
//! ```no_run
//! # use warpring_core::prelude::*;
//! # #[data] pub struct Customer { cents: u64 }
//! # #[data] pub struct Spend(u64);
//! # impl Handler<Spend> for Customer {
//! #     type Reply = u64;
//! #     fn handle(&mut self, spend: Spend, _: &mut Context<'_>) -> Result<u64, Fault> {
//! #         self.cents += spend.0;
//! #         Ok(self.cents)
//! #     }
//! # }
//! # actor!(Customer: Spend);
//! # program!(Shop: Customer);
//! use warpring::{Kernels, LaunchOptions, Program, Runtime};
//! use warpring_cluster::Cluster;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Cluster::connect("nats://localhost:4222").await?;
//!
//! // On each node:
//! let runtime = Runtime::builder(Program::cpu_only::<Shop>()).build()?;
//! let kernels = Kernels::new().keyed::<Customer, u64>("customers", LaunchOptions::default());
//! let node = cluster.serve([runtime], kernels).await?;
//!
//! // On a client:
//! let customers = cluster.keyed_kernel::<Customer, u64>("customers").await?;
//! let total = customers.key(4_000_000_017).ask(Spend(250)).await?;
//! # node.stop().await?; Ok(()) }
//! ```
//!
//! The calls of [`Cluster`] need a Tokio runtime, which must outlive the handles and the nodes.

#![forbid(unsafe_code)]

// Each module imports only those above it.
mod error;

mod format;

mod version1;

mod streams;

mod setup;

mod follow;

mod stop;

mod log;

mod witness;

mod notices;

mod manifest;

mod former;

mod aside;

mod resend;

mod members;

mod agreement;

mod shared;

mod outbox;

mod inbox;

mod watchdog;

mod takeover;

mod owner;

mod survey;

mod runner;

mod node;

mod client;

mod quiescence;

mod status;

mod cluster;

pub use aside::{AsideKind, SetAside};
pub use async_nats;
pub use cluster::{Cluster, ClusterBuilder};
pub use error::Error;
#[doc(hidden)]
pub use format::fuzz;
pub use node::Node;
pub use status::{NodeStatus, PartitionStatus, Problem, Status};

//! What it takes to carry partitions between processes, as `warpring-cluster` does through NATS.
//!
//! - A client's [`PartitionedKernel`](crate::PartitionedKernel) puts batches of [`Run`]s into an [`Exchange`]. The
//!   carrier takes each to its partition's node, and brings [`Answers`] and [`Events`] back.
//! - A node [checks](crate::Kernels::check) each batch, and [runs](Partition::run) it on its [`Partition`]. The
//!   carrier stores the [`Changes`] of the [`Output`], and then passes the rest on.

pub use warpring_runtime::untyped::DeadLetters;

pub use super::batch::{
    Answers, Asker, Changes, Events, Outcome, Record, Run, into_batches, partition_of,
};
pub use super::events::EventQueue;
pub use super::exchange::Exchange;
pub use super::kernels::Checked;
pub use super::types::KernelTypes;
pub use super::wave::{Output, Partition};

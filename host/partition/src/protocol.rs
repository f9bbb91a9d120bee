//! What it takes to carry partitions between processes, as `warpring-cluster` does through NATS.
//!
//! - A client's [`PartitionedKernel`](crate::PartitionedKernel) puts batches of [`Run`]s into an [`Exchange`]. The
//!   carrier takes each to its partition's node, and brings [`Answers`] and [`Events`] back.
//! - A node [checks](crate::Kernels::check) each batch, and [runs](Partition::run) it on its [`Partition`]. The
//!   carrier stores the [`Changes`] of the [`Output`], and then passes the rest on.

pub use warpring_runtime::untyped::{Activity, DeadLetters};

pub use super::batch::{
    Answers, Asker, Changes, Events, Letters, Outcome, Record, Run, into_batches, partition_of,
};
pub use super::check::Checked;
pub use super::events::EventQueue;
pub use super::exchange::{Admission, Entrance, Exchange};
pub use super::output::Output;
pub use super::parked::ParkedStates;
pub use super::restore::Conversion;
pub use super::types::KernelTypes;
pub use super::untyped::AnyPartitionedKernel;
pub use super::wave::Partition;

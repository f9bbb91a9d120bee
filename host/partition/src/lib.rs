//! Keyed kernels that are cut into partitions by key, each of which lives in one runtime at a time.
//!
//! A partition works in *waves*. It takes some batches of messages, handles them all, and gives back what the
//! handlers have sent, replied and emitted. [`RuntimeGroup`] passes that on within the process, and
//! `warpring-cluster` through NATS. Applications use this crate through `warpring`.
//!
//! | file | job |
//! | --- | --- |
//! | `batch.rs` | The records that travel between clients and partitions. |
//! | `types.rs` | A kernel's types, as processes compare them. |
//! | `kernels.rs` | Which kernels there are. |
//! | `check.rs` | The check of a batch against them. |
//! | `output.rs` | What a wave has done. |
//! | `parked.rs`, `restore.rs` | The stored states that a program cannot take, and those that it can. |
//! | `adopt.rs` | The states that were stored under float keys that are not canonical. |
//! | `tracker.rs` | Which actors a wave has changed. |
//! | `wave.rs` | One partition in its runtime. |
//! | `exchange.rs`, `events.rs` | A client's queues. |
//! | `handle.rs` | The typed calls. |
//! | `traffic.rs` | The messages that wait between the partitions of a group, and their limits. |
//! | `carrier.rs` | The loop that runs a group's waves, and the gate for its new work. |
//! | `group.rs` | Several runtimes in one process. |

#![forbid(unsafe_code)]

mod adopt;
mod batch;
mod carrier;
mod check;
mod events;
mod exchange;
mod group;
mod handle;
mod kernels;
mod output;
mod parked;
pub mod protocol;
mod restore;
mod sending;
mod tracker;
mod traffic;
mod types;
mod untyped;
mod wave;

pub use self::group::RuntimeGroup;
pub use self::handle::{PartitionedKernel, PartitionedKey};
pub use self::kernels::Kernels;

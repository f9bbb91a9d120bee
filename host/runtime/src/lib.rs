//! Warpring's runtime: its handles, its checkpoints and both back ends.
//!
//! Applications use it through the crate `warpring`, whose documentation has an example and lists the features.

// Each module imports only those above it, which `tests/imports.rs` checks.
mod util;

mod model;

mod port;

mod backend;

mod services;

mod kernel;

mod engine;

mod checkpoint;

pub mod untyped;

mod handle;

pub mod support;

pub mod compat;

pub use backend::{Program, devices};
pub use checkpoint::{Checkpoint, Migrations};
pub use handle::{
    ActorRef, Ensemble, Kernel, KeyRef, KeyedKernel, LaunchOptions, RoundKernel, RoundOptions,
    Runtime, RuntimeBuilder, kind,
};
pub use model::{
    ArrayError, AskError, Backend, CheckpointError, DeadLetter, DeadReason, Device, Error,
    FaultEvent, Feed, Histogram, KernelState, Location, LogLine, MemoryUse, Mismatch, Missed,
    Observation, Policy, RoundError, RoundFailure, RoundReport, SendError, Stats, Supervision,
    Tier, Trace, Verification,
};
pub use untyped::{ForeignMemory, Loan};
pub use util::{block_on, ring};

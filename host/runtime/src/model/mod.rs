//! What the rest of the crate talks about: errors, settings, notices and accounts. Nothing here runs
//! an actor or touches a kernel's memory.

mod budget;
mod catalog;
mod checkpoint_error;
mod config;
mod difference;
mod error;
pub(crate) mod feed;
mod gate;
mod kind;
mod notice;
mod options;
mod rounds;
mod space;
mod spec;
mod stats;
mod supervision;
pub(crate) mod telemetry;
mod tier;
mod trace;

pub use self::budget::MemoryUse;
pub(crate) use self::budget::{Account, Budget};
pub(crate) use self::catalog::{Catalog, buffer_elements};
pub use self::checkpoint_error::CheckpointError;
pub(crate) use self::config::Config;
pub use self::config::{Backend, Device};
pub(crate) use self::difference::difference;
pub use self::error::{ArrayError, AskError, Error, SendError};
pub use self::feed::{Feed, Missed};
pub(crate) use self::gate::{Alarm, Gate};
pub use self::kind::{Expiry, Spawning};
pub(crate) use self::kind::{KeyType, Kind};
pub use self::notice::{DeadLetter, DeadReason, FaultEvent, Location, LogLine};
pub(crate) use self::options::FirstBuffer;
pub use self::options::Options;
pub use self::rounds::{RoundError, RoundFailure, RoundReport};
pub use self::space::{Edges, Space};
pub(crate) use self::spec::{ExecutorLimits, KernelSpec, Request, RoundPlan};
pub use self::stats::{KernelState, Stats};
pub use self::supervision::{Policy, Supervision};
pub use self::tier::{Histogram, Mismatch, Observation, Tier, Verification};
pub(crate) use self::trace::Timeline;
pub use self::trace::Trace;

//! The launch options that every kind of kernel has.

use super::{Supervision, Tier};

/// The options that every kind of kernel has. Each is described at its method of
/// [`LaunchOptions`](crate::LaunchOptions).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The capacity of each worker's mailbox, if it is bounded.
    pub mailbox: Option<u32>,
    /// Whether queues overflow even though `mailbox` is set.
    pub overflows: bool,
    /// How many workers share the actors. A kernel in rounds has one, whatever this says.
    pub workers: Option<u32>,
    /// What happens to an actor whose handler fails.
    pub supervision: Supervision,
    /// How closely the kernel is watched.
    pub tier: Tier,
    /// The state that new actors start with, in place of zeros.
    pub initial: Option<Vec<u8>>,
    /// Whether the kernel handles no message until it is activated.
    pub inactive: bool,
    /// The numbers of the kernels that it feeds.
    pub(crate) feeds: Vec<u32>,
    /// The runtimes of those kernels, which must all be the one that launches this kernel.
    pub(crate) fed_runtimes: Vec<u64>,
}

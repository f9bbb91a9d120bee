//! The launch options that every kind of kernel has.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpring_core::raw::{BufferEntry, Layout, RawAddr};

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
    /// The first settings of a kernel that is not in rounds, in place of zeros.
    pub settings: Option<Vec<u8>>,
    /// Whether the kernel handles no message until it is activated.
    pub inactive: bool,
    /// The numbers of the kernels that this one feeds: its sends to them wait for room, and are never refused.
    pub(crate) feeds: Vec<u32>,
    /// The runtimes of those kernels, which must all be the one that launches this kernel.
    pub(crate) fed_runtimes: Vec<u64>,
    /// The buffers that the kernel has from its launch. They take the first places of its table of buffers.
    pub(crate) buffers: Vec<FirstBuffer>,
}

/// A shared buffer that a kernel has from its launch.
#[derive(Clone)]
pub(crate) struct FirstBuffer {
    pub element: &'static Layout,
    pub generation: u32,
    pub bytes: Arc<[u8]>,
}

impl Options {
    /// Adds a buffer that the kernel will have from its launch, and returns its handle. `bytes` must be valid elements.
    pub(crate) fn add_valid_buffer(&mut self, element: &'static Layout, bytes: &[u8]) -> RawAddr {
        // The kernel has no number yet, so the handle cannot name it. Each handle gets a unique generation instead, by
        // which other kernels refuse it. These start far above the generations of ordinary buffers.
        static NEXT_GENERATION: AtomicU32 = AtomicU32::new(1 << 31);
        let (place, generation) =
            (self.buffers.len() as u32, NEXT_GENERATION.fetch_add(1, Relaxed));
        self.buffers.push(FirstBuffer { element, generation, bytes: bytes.into() });
        RawAddr::new(BufferEntry::AT_LAUNCH, place, generation)
    }
}

impl fmt::Debug for FirstBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of `{}`", self.bytes.len(), self.element.name)
    }
}

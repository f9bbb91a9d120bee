//! A kernel's state and its accounts.

/// What became of the messages that a kernel accepted:
/// `accepted = handled + dead() + queued`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Messages that were put into its mailboxes, and its own `undeliverable` ones. One from a handler
    /// counts once its worker has seen it.
    pub accepted: u64,
    /// Messages whose handler returned `Ok`.
    pub handled: u64,
    /// Messages that are waiting or being handled.
    pub queued: u64,
    /// Dead letters whose handler returned a fault.
    pub faulted: u64,
    /// Dead letters whose handler panicked.
    pub panicked: u64,
    /// Dead letters for an actor that had stopped or was poisoned, and asks for a new key whose actor the
    /// memory budget had no room for.
    pub stopped: u64,
    /// Dead letters that were queued when the kernel was terminated.
    pub terminated: u64,
    /// Dead letters that its handlers sent and no mailbox took: the address was forged, its kernel had
    /// ended, or this kernel was terminated while they waited for room.
    pub undeliverable: u64,
    /// Dead letters that were queued when the device was lost, or the runtime gave up on a handler.
    pub lost: u64,
}

impl Stats {
    /// How many dead letters there are, for any reason.
    pub fn dead(&self) -> u64 {
        self.faulted
            + self.panicked
            + self.stopped
            + self.terminated
            + self.undeliverable
            + self.lost
    }
}

/// Where a kernel is in its life.
///
/// ```text
///            activate             deactivate
/// Created ------------> Active ---------------> Paused
///                              <---------------
///                                  activate
///
/// any state --- drain, terminate, shutdown, last handle dropped, device lost ---> Terminated
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KernelState {
    /// Launched [inactive](crate::LaunchOptions::inactive). It queues messages.
    #[default]
    Created,
    /// It handles messages.
    Active,
    /// It queues messages.
    Paused,
    /// It refuses messages, and has none queued.
    Terminated,
}

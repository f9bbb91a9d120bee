//! What the host is told of messages that fail, and of what handlers do.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{Layout, Limit, RawAddr, from_bytes};
use warpring_core::{Addr, Data, Fault};

use super::Policy;

/// Why a message was not handled. Each reason has its count in [`Stats`](crate::Stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeadReason {
    /// Its handler returned a fault.
    Faulted(Fault),
    /// Its handler panicked.
    Panicked,
    /// Its actor had stopped.
    Stopped,
    /// Its kernel was terminated first.
    Terminated,
    /// No mailbox took it from the handler that sent it.
    Undeliverable,
    /// The host asked a key that had no actor, and the memory budget had no room to create one. The
    /// kernel's statistics count this under `stopped`.
    NoRoom,
    /// Its actor was [poisoned](crate::Policy::Poison). The kernel's statistics count this under `stopped`.
    Poisoned,
}

/// A message that was accepted and not handled.
#[derive(Clone)]
pub struct DeadLetter {
    pub(crate) kernel: Arc<str>,
    pub(crate) to: RawAddr,
    pub(crate) reason: DeadReason,
    pub(crate) refusal: Option<String>,
    pub(crate) layout: Option<&'static Layout>,
    pub(crate) bytes: Box<[u8]>,
    /// The fingerprint and the bytes of the key that it was sent to.
    pub(crate) key: Option<(u64, Box<[u8]>)>,
}

impl DeadLetter {
    /// The name of the kernel that counts it: the receiver's, or for an undeliverable message the
    /// sender's.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// The address that it was sent to, as that of an `A`.
    pub fn address<A>(&self) -> Addr<A> {
        Addr::from_raw(self.to)
    }

    /// The index in that address.
    pub fn index(&self) -> u32 {
        self.to.index
    }

    /// The key that the message was sent to. `None` if the key is not a `K`, or the message was undeliverable.
    pub fn key<K: Data>(&self) -> Option<K> {
        let (fingerprint, bytes) = self.key.as_ref()?;
        from_bytes(bytes).filter(|_| *fingerprint == K::LAYOUT.fingerprint)
    }

    /// Why it was not handled.
    pub fn reason(&self) -> DeadReason {
        self.reason
    }

    /// If the handler failed because a send was refused: what was refused, and the setting to raise.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// The name of its type. It is `None` for a handler's `stop`, and for a type that no actor of
    /// the program accepts.
    pub fn message_type(&self) -> Option<&'static str> {
        Some(self.layout?.name)
    }

    /// The message, if it is an `M`.
    pub fn message<M: Data>(&self) -> Option<M> {
        self.layout.filter(|layout| layout.fingerprint == M::LAYOUT.fingerprint)?;
        from_bytes(&self.bytes)
    }

    /// The message's type and bytes, for the [untyped](crate::untyped) calls.
    pub fn untyped_message(&self) -> Option<(&'static Layout, &[u8])> {
        Some((self.layout?, &self.bytes))
    }

    /// The fingerprint of the key's type, and its bytes.
    pub fn untyped_key(&self) -> Option<(u64, &[u8])> {
        self.key.as_ref().map(|(fingerprint, bytes)| (*fingerprint, &**bytes))
    }
}

impl DeadLetter {
    /// One sentence on what became of it.
    pub fn describe(&self) -> String {
        let (message, index, kernel) =
            (self.message_type().unwrap_or("stop"), self.index(), &self.kernel);
        let fate = match self.reason {
            DeadReason::Faulted(fault) => match &self.refusal {
                Some(refusal) => format!("failed, since {refusal}"),
                None => format!("made its handler return {fault}"),
            },
            DeadReason::Panicked => "made its handler panic".into(),
            DeadReason::Stopped => "found the actor stopped".into(),
            DeadReason::Poisoned => "found the actor poisoned by an earlier failure".into(),
            DeadReason::Terminated => "was queued when the kernel was terminated".into(),
            DeadReason::NoRoom => {
                return format!(
                    "a `{message}` for a new key of {kernel:?} was not handled: {}",
                    Limit::Actors
                );
            }
            DeadReason::Undeliverable => {
                return format!(
                    "a `{message}` from {kernel:?} had an address that leads to no running kernel's actor"
                );
            }
        };
        format!("a `{message}` for actor {index} of {kernel:?} {fate}")
    }
}

impl fmt::Debug for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("DeadLetter"))
            .field("kernel", &self.kernel)
            .field("address", &self.address::<()>())
            .field("reason", &self.reason)
            .field("message_type", &self.message_type())
            .finish_non_exhaustive()
    }
}

/// What a handler [logged](warpring_core::Context::log).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogLine {
    /// The kernel's name.
    pub kernel: String,
    /// The actor's index.
    pub index: u32,
    /// The text, with its numbers put in.
    pub text: String,
}

/// A place in an actor's source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The last 248 bytes of the path that the compiler was given, which may start differently for
    /// the host and for the device.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

/// A handler failed, or does not return.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultEvent {
    /// A handler returned a fault.
    #[non_exhaustive]
    Faulted {
        /// The kernel's name.
        kernel: String,
        /// The actor's index.
        index: u32,
        /// The name of the message's type.
        message_type: &'static str,
        /// What the handler returned.
        fault: Fault,
        /// If the fault comes from a refused send: what was refused, and the setting to raise.
        refusal: Option<String>,
        /// What became of the actor.
        outcome: Policy,
    },
    /// A handler panicked.
    #[non_exhaustive]
    Panicked {
        /// The kernel's name.
        kernel: String,
        /// The actor's index.
        index: u32,
        /// The name of the message's type.
        message_type: &'static str,
        /// Where it panicked. On the CPU this is `None` if, after building its first runtime, the
        /// application has set a panic hook that does not call the previous hook.
        location: Option<Location>,
        /// What became of the actor.
        outcome: Policy,
    },
    /// A worker has made no progress inside a handler, which cannot be interrupted.
    #[non_exhaustive]
    Stalled {
        /// The kernel's name.
        kernel: String,
        /// For at least how long.
        waited: Duration,
    },
}

impl fmt::Display for FaultEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self {
            Self::Faulted {
                kernel, index, message_type, refusal: Some(refusal), outcome, ..
            } => {
                write!(
                    f,
                    "actor {index} of {kernel:?} failed on `{message_type}`, since {refusal}"
                )?;
                outcome
            }
            Self::Faulted { kernel, index, message_type, fault, outcome, .. } => {
                write!(f, "actor {index} of {kernel:?} returned {fault} for `{message_type}`")?;
                outcome
            }
            Self::Panicked { kernel, index, message_type, location, outcome } => {
                write!(f, "actor {index} of {kernel:?} panicked on `{message_type}`")?;
                if let Some(Location { file, line }) = location {
                    write!(f, " at {file}:{line}")?;
                }
                outcome
            }
            Self::Stalled { kernel, waited } => {
                return write!(f, "a handler of {kernel:?} has not returned for {waited:?}");
            }
        };
        f.write_str(match outcome {
            Policy::Resume => ", and resumed",
            Policy::Restart => ", and restarted",
            Policy::Stop => ", and stopped",
            Policy::Poison => ", and is poisoned",
        })
    }
}

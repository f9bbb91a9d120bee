//! The ways in which calls fail.

use std::fmt;
use std::time::Duration;

use warpring_core::Fault;
use warpring_core::raw::Limit;

use super::{CheckpointError, RoundError};

/// A failure of the runtime or a kernel. [`SendError`] and [`AskError`] convert into it, without
/// their message, so that `?` works on all three.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The CUDA back end was required, and cannot be used for this reason.
    #[error("CUDA is unavailable: {0}")]
    Unavailable(String),
    /// The device failed, or the runtime gave up on it, for this reason.
    #[error("the device was lost: {0}")]
    DeviceLost(String),
    /// The memory budget is spent, the system refused memory or a thread, or a kernel has no room for another actor. The runtime stays usable.
    #[error("out of resources: {0}")]
    Exhausted(String),
    /// An argument or option is out of range.
    #[error("{0}")]
    Invalid(String),
    /// A kernel of this name is running.
    #[error("a kernel named {0:?} is already running")]
    NameTaken(String),
    /// No running kernel has this name.
    #[error("no kernel named {0:?} is running")]
    NoSuchKernel(String),
    /// The buffer was freed, is another kernel's, or has other elements.
    #[error("the kernel has no such buffer")]
    NoSuchBuffer,
    /// A checkpoint could not be written or read.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// The index is beyond the kernel's actors.
    #[error("the kernel has no actor at that index")]
    NoSuchActor,
    /// The mailbox had no room.
    #[error("the mailbox is full")]
    Full,
    /// The actor, its kernel or the runtime has stopped.
    #[error("the actor, its kernel or the runtime has stopped")]
    Stopped,
    /// The handler returned a fault.
    #[error("the handler returned {0}")]
    Fault(Fault),
    /// The handler panicked.
    #[error("the handler panicked")]
    Panicked,
    /// The actor is [poisoned](crate::Policy::Poison).
    #[error(
        "an earlier failure has poisoned this key: call `clear_poison` to go on with its state, or `stop`"
    )]
    Poisoned,
    /// No reply came in time, or the runtime did not fall quiet.
    #[error("the wait timed out")]
    TimedOut,
    /// A kernel made no progress for the runtime's stall timeout.
    #[error("kernel {kernel:?} made no progress for {waited:?}: does a handler never return?")]
    #[non_exhaustive]
    Stalled {
        /// The kernel's name.
        kernel: String,
        /// The stall timeout.
        waited: Duration,
    },
    /// A round failed.
    #[error(transparent)]
    Round(Box<RoundError>),
    /// Messages became dead letters: see
    /// [`quiescence_without_loss`](crate::Runtime::quiescence_without_loss).
    #[error("{count} messages were not handled. The first: {first}")]
    #[non_exhaustive]
    DeadLetters {
        /// How many.
        count: u64,
        /// What became of the first.
        first: String,
    },
}

impl Error {
    /// The error that a runtime gives when it is used in a child of `fork`.
    pub(crate) fn forked() -> Self {
        Self::Invalid(
            "this runtime's threads are in the parent process: build a new one after `fork`".into(),
        )
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::Exhausted(format!("cannot start a thread: {error}"))
    }
}

/// A message was refused, and is handed back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<M> {
    /// The mailbox had no room.
    Full(M),
    /// The [memory budget](crate::RuntimeBuilder::memory_budget) is spent.
    NoRoom(M),
    /// The index is beyond the kernel's actors.
    NoSuchActor(M),
    /// The kernel takes no more messages.
    Stopped(M),
    /// The device was lost.
    DeviceLost(M),
    /// The envelope's header is invalid, or does not give its payload's size.
    Malformed(M),
}

impl<M> SendError<M> {
    /// The refused message.
    pub fn into_message(self) -> M {
        let (Self::Full(message)
        | Self::NoRoom(message)
        | Self::NoSuchActor(message)
        | Self::Stopped(message)
        | Self::DeviceLost(message)
        | Self::Malformed(message)) = self;
        message
    }

    /// The same kind of refusal, holding `message` instead.
    pub(crate) fn of<N>(&self, message: N) -> SendError<N> {
        match self {
            Self::Full(_) => SendError::Full(message),
            Self::NoRoom(_) => SendError::NoRoom(message),
            Self::NoSuchActor(_) => SendError::NoSuchActor(message),
            Self::Stopped(_) => SendError::Stopped(message),
            Self::DeviceLost(_) => SendError::DeviceLost(message),
            Self::Malformed(_) => SendError::Malformed(message),
        }
    }
}

/// An `ask` ended without a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AskError<M> {
    /// The message was not accepted. It is [`SendError::Full`] if time ran out waiting for room.
    Refused(SendError<M>),
    /// The handler returned a fault.
    Fault(Fault),
    /// The handler panicked.
    Panicked,
    /// The actor is [poisoned](crate::Policy::Poison), so the handler did not run.
    Poisoned,
    /// The actor or its kernel stopped before it came to the message.
    Stopped,
    /// No reply came in time. The message was accepted, and may yet be handled.
    TimedOut,
    /// The device was lost. The message may or may not have been handled.
    DeviceLost,
    /// The key had no actor, and the memory budget has no room for one.
    NoRoom,
    /// The message was [forwarded](warpring_core::Context::forward) to a handler with another type of
    /// reply, whose bytes are not a value of this one.
    InvalidReply,
}

/// A call on arrays has failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error}{}", position.map(|at| format!(", for message {at}")).unwrap_or_default())]
#[non_exhaustive]
pub struct ArrayError {
    /// The first failure.
    pub error: Error,
    /// The position of the message that failed, if a message did. All messages before it have their replies.
    pub position: Option<usize>,
}

impl From<ArrayError> for Error {
    fn from(failure: ArrayError) -> Self {
        failure.error
    }
}

fn device_lost() -> Error {
    Error::DeviceLost("`Runtime::shutdown` gives the cause".into())
}

impl<M> From<SendError<M>> for Error {
    fn from(error: SendError<M>) -> Self {
        match error {
            SendError::Full(_) => Self::Full,
            SendError::NoRoom(_) => Self::Exhausted(Limit::Budget.to_string()),
            SendError::NoSuchActor(_) => Self::NoSuchActor,
            SendError::Stopped(_) => Self::Stopped,
            SendError::DeviceLost(_) => device_lost(),
            SendError::Malformed(_) => Self::Invalid(
                "the envelope's header is invalid, or does not give its payload's size".into(),
            ),
        }
    }
}

impl<M> AskError<M> {
    /// The same kind of error. If it is a refusal, it holds the result of `message` instead.
    #[cfg(feature = "cuda")]
    pub(crate) fn with_message<N>(&self, message: impl FnOnce() -> N) -> AskError<N> {
        match self {
            Self::Refused(refusal) => AskError::Refused(refusal.of(message())),
            Self::Fault(fault) => AskError::Fault(*fault),
            Self::Panicked => AskError::Panicked,
            Self::Poisoned => AskError::Poisoned,
            Self::Stopped => AskError::Stopped,
            Self::TimedOut => AskError::TimedOut,
            Self::DeviceLost => AskError::DeviceLost,
            Self::NoRoom => AskError::NoRoom,
            Self::InvalidReply => AskError::InvalidReply,
        }
    }

    fn without_message(&self) -> Error {
        match self {
            Self::Refused(refusal) => refusal.of(()).into(),
            Self::Fault(fault) => Error::Fault(*fault),
            Self::Panicked => Error::Panicked,
            Self::Poisoned => Error::Poisoned,
            Self::Stopped => Error::Stopped,
            Self::TimedOut => Error::TimedOut,
            Self::DeviceLost => device_lost(),
            Self::NoRoom => Error::Exhausted(Limit::Actors.to_string()),
            Self::InvalidReply => Error::Invalid(
                "the reply is not of the expected type: return what `forward` gives".into(),
            ),
        }
    }
}

impl<M> From<AskError<M>> for Error {
    fn from(error: AskError<M>) -> Self {
        error.without_message()
    }
}

// `Debug` is not derived, so that `unwrap` works even if the message does not implement it.

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::NoRoom(_) => "NoRoom(..)",
            Self::NoSuchActor(_) => "NoSuchActor(..)",
            Self::Stopped(_) => "Stopped(..)",
            Self::DeviceLost(_) => "DeviceLost(..)",
            Self::Malformed(_) => "Malformed(..)",
        })
    }
}

impl<M> fmt::Debug for AskError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => write!(f, "Refused({refusal:?})"),
            Self::DeviceLost => f.write_str("DeviceLost"),
            Self::NoRoom => f.write_str("NoRoom"),
            other => other.without_message().fmt(f),
        }
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Error::from(self.of(())))
    }
}

impl<M> fmt::Display for AskError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.without_message())
    }
}

impl<M> std::error::Error for SendError<M> {}
impl<M> std::error::Error for AskError<M> {}

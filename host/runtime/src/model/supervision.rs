//! What happens to an actor whose handler fails.

use std::time::Duration;

use warpring_core::raw::{Action, Rules};

use super::Error;

/// What becomes of an actor after a fault or a panic. Its mailbox is kept in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// It goes on with the state that the handler left. That is never done after a panic.
    Resume,
    /// It goes on with the state that it was launched or spawned with, at the same address. Its
    /// subscriptions stay, and so do its timers, unless they are [cancelled](Supervision::cancel_timers).
    Restart,
    /// It stops, and its later messages are dead letters. Its key, if it has one, is free for a new actor.
    Stop,
    /// A keyed actor keeps its state, as the handler left it. Its later messages fail until its poison is
    /// [cleared](crate::KeyRef::clear_poison), or it is stopped. An actor without a key stops, and so do all under
    /// [`one_for_all`](Supervision::one_for_all).
    Poison,
}

impl Policy {
    pub(crate) fn action(self) -> Action {
        match self {
            Self::Resume => Action::RESUME,
            Self::Restart => Action::RESTART,
            Self::Stop => Action::STOP,
            Self::Poison => Action::POISON,
        }
    }

    pub(crate) fn of(action: Action) -> Option<Self> {
        [Self::Resume, Self::Restart, Self::Stop, Self::Poison]
            .into_iter()
            .find(|policy| policy.action() == action)
    }
}

/// A kernel's rules for failures. They are applied where the handler ran, before the actor's next
/// message. By default an actor resumes after a fault, and is [poisoned](Policy::Poison) by a panic.
///
/// ```
/// # use std::time::Duration;
/// # use warpring::{Policy, Supervision};
/// let supervision =
///     Supervision::default().on_panic(Policy::Restart).limit(3, Duration::from_secs(60));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Supervision {
    pub(crate) on_fault: Policy,
    pub(crate) on_panic: Policy,
    pub(crate) for_all: bool,
    pub(crate) limit: Option<(u32, Duration)>,
    pub(crate) cancels_timers: bool,
}

impl Default for Supervision {
    fn default() -> Self {
        Self {
            on_fault: Policy::Resume,
            on_panic: Policy::Poison,
            for_all: false,
            limit: None,
            cancels_timers: false,
        }
    }
}

impl Supervision {
    /// Sets what follows when a handler returns a [`Fault`](warpring_core::Fault).
    pub fn on_fault(self, policy: Policy) -> Self {
        Self { on_fault: policy, ..self }
    }

    /// Sets what follows when a handler panics. [`Policy::Resume`] fails the launch, since the state
    /// may be half written. On the CPU, surviving a panic needs `panic = "unwind"`.
    pub fn on_panic(self, policy: Policy) -> Self {
        Self { on_panic: policy, ..self }
    }

    /// Makes a restart or a stop fall on every actor of the kernel, and not only on the one that
    /// failed. A handler that is running on another actor at the time finishes first.
    pub fn one_for_all(self) -> Self {
        Self { for_all: true, ..self }
    }

    /// Allows an actor, or under [`one_for_all`](Self::one_for_all) the kernel, this many restarts
    /// in a window, and stops it at the next failure. A window opens with the first restart after
    /// the last one closed. `restarts` is at most 4,095. By default there is no limit.
    pub fn limit(self, restarts: u32, window: Duration) -> Self {
        Self { limit: Some((restarts, window)), ..self }
    }

    /// Makes a restart cancel the timers that send to the actor. By default they outlive it, so an
    /// actor that sets a periodic timer whenever it starts gets one more with each restart.
    pub fn cancel_timers(self) -> Self {
        Self { cancels_timers: true, ..self }
    }

    pub(crate) fn rules(&self) -> Result<Rules, Error> {
        if self.on_panic == Policy::Resume {
            return Err(Error::Invalid(
                "an actor cannot resume after a panic: poison, restart or stop it".into(),
            ));
        } else if self.limit.is_some_and(|(restarts, _)| restarts > Rules::MAX_RESTARTS) {
            return Err(Error::Invalid("a restart limit is at most 4,095".into()));
        }
        let (max_restarts, window) = self.limit.unwrap_or((Rules::UNLIMITED, Duration::ZERO));
        Ok(Rules {
            on_fault: self.on_fault.action(),
            on_panic: self.on_panic.action(),
            for_all: self.for_all.into(),
            max_restarts,
            window_micros: window.as_micros().try_into().unwrap_or(u64::MAX),
        })
    }
}

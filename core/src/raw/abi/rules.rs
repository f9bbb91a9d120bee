//! A kernel's supervision, in the form that workers apply.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::data;
use crate::raw::Stamp;

/// What happens to an actor whose handler failed.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Action(pub u32);

impl Action {
    pub const RESUME: Self = Self(0);
    pub const RESTART: Self = Self(1);
    pub const STOP: Self = Self(2);
    pub const POISON: Self = Self(3);
}

/// A kernel's supervision.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Rules {
    pub on_fault: Action,
    pub on_panic: Action,
    /// 1 if the action applies to every actor of the kernel, and not only to the one that failed.
    pub for_all: u32,
    /// How many restarts are allowed within `window_micros`. One more stops the actor instead.
    pub max_restarts: u32,
    pub window_micros: u64,
}

impl Rules {
    /// The highest limit on restarts. Recent restarts are recorded in one `Stamp`: its time is when the window began,
    /// and its 12-bit counter is how many there have been since.
    pub const MAX_RESTARTS: u32 = 4095;
    pub const UNLIMITED: u32 = u32::MAX;

    pub fn restarts(&self) -> bool {
        self.on_fault == Action::RESTART || self.on_panic == Action::RESTART
    }

    /// The record of recent restarts after one more, or `None` if that restart is over the limit.
    #[inline]
    pub(crate) fn after_restart(&self, record: u64, now: Stamp) -> Option<u64> {
        let (start, count) = (Stamp(record).micros(), record as u32 & Self::MAX_RESTARTS);
        if self.max_restarts == Self::UNLIMITED {
            Some(record)
        } else if count == 0 || now.micros().saturating_sub(start) >= self.window_micros {
            (self.max_restarts != 0).then(|| Stamp::from_micros(now.micros()).after(1).0)
        } else {
            (count < self.max_restarts).then(|| record + 1)
        }
    }
}

//! Why a handler's send was refused, in enough detail to name the setting to raise.

use core::fmt;

use crate::Refusal;

/// The limit that a send met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Sends = 1,
    Mailbox,
    Budget,
    Slots,
    NoKernel,
    Actors,
}

impl Limit {
    #[inline(always)]
    pub const fn of(number: u32) -> Option<Self> {
        Some(match number {
            1 => Self::Sends,
            2 => Self::Mailbox,
            3 => Self::Budget,
            4 => Self::Slots,
            5 => Self::NoKernel,
            6 => Self::Actors,
            _ => return None,
        })
    }

    #[inline(always)]
    pub const fn refusal(self) -> Refusal {
        match self {
            Self::Sends => Refusal::TooManySends,
            _ => Refusal::Full,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sends => "the handler has used up its `SENDS` (raise `Handler::SENDS` or `Handler::extra_sends`)",
            Self::Mailbox => {
                "there is no room in a bounded kernel (raise or remove `LaunchOptions::mailbox`)"
            }
            Self::Budget => {
                "there is no room left in the memory budget (raise `RuntimeBuilder::memory_budget`)"
            }
            Self::Slots => {
                "there is no room for another actor (raise `LaunchOptions::room_to_spawn`, or let the kernel `grow`)"
            }
            Self::Actors => {
                "there is no room for another actor in the memory budget (raise \
                 `RuntimeBuilder::memory_budget`)"
            }
            Self::NoKernel => "the kernel to spawn in has ended, or has other actors",
        })
    }
}

/// The limit that refused a send, and the type of the refused message. They fit in the 28 bits that a verdict has to
/// spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause(pub(super) u32);

impl Cause {
    pub const NONE: Self = Self(0);

    /// `fingerprint` is that of the refused type, or 0.
    #[inline(always)]
    pub const fn new(limit: Limit, fingerprint: u64) -> Self {
        Self((fingerprint as u32) << 7 >> 4 | limit as u32)
    }

    pub const fn limit(self) -> Option<Limit> {
        Limit::of(self.0 & 7)
    }

    /// Whether the refused type has this fingerprint, as far as 25 bits tell.
    pub const fn names(self, fingerprint: u64) -> bool {
        self.0 >> 3 == (fingerprint as u32) << 7 >> 7
    }
}

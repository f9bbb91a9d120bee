//! How a handler rejects a message, and how its own sends are refused.

use core::fmt;

use crate::raw::Limit;
use crate::{BufferError, CapacityError};

/// A handler's failure, with a code whose meaning is the application's. The codes from
/// `0xFFFF_FF00` up are the runtime's: `?` turns a [`Refused`], a [`BufferError`] or a
/// [`CapacityError`] into one.
///
/// A [`#[data]`](macro@crate::data) enum without fields can name the codes, which are its discriminants:
///
/// ```
/// # use warpring_core::prelude::*;
/// #[data]
/// #[derive(Debug, PartialEq)]
/// pub enum Declined { Frozen, Overdrawn }
///
/// fn withdraw(cents: u64, amount: u64) -> Result<u64, Fault> {
///     Ok(cents.checked_sub(amount).ok_or(Declined::Overdrawn)?)
/// }
///
/// let fault = withdraw(5, 6).unwrap_err();
/// assert_eq!(Declined::try_from(fault), Ok(Declined::Overdrawn));
/// assert_eq!(Declined::try_from(Fault::new(2)), Err(Fault::new(2)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    code: u32,
}

impl Fault {
    /// A fault with the given code.
    pub const fn new(code: u32) -> Self {
        Self { code }
    }

    /// The code that the handler gave.
    pub const fn code(self) -> u32 {
        self.code
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(reason) = Refusal::ALL.into_iter().find(|&reason| *self == reason.into()) {
            write!(f, "a refused send: {reason}")
        } else if let Some(error) =
            BufferError::ALL.into_iter().find(|&error| *self == error.into())
        {
            write!(f, "a fault: {error}")
        } else if *self == CapacityError(()).into() {
            write!(f, "a fault: {}", CapacityError(()))
        } else {
            write!(f, "fault {}", self.code)
        }
    }
}

impl core::error::Error for Fault {}

/// Why a handler's send was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// There is no room: a bounded kernel is full, a kernel has no slot for another actor, or a handler's extra
    /// sends exceed the whole memory budget.
    Full,
    /// The handler has used up its [`SENDS`](crate::Handler::SENDS).
    TooManySends,
}

impl Refusal {
    const ALL: [Self; 2] = [Self::Full, Self::TooManySends];
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "there is no room",
            Self::TooManySends => "the handler has used up its `SENDS`",
        })
    }
}

impl core::error::Error for Refusal {}

impl From<Refusal> for Fault {
    #[inline]
    fn from(reason: Refusal) -> Self {
        Self::new(0xFFFF_FF00 + reason as u32)
    }
}

/// A handler's send was refused, and its message is handed back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused<M> {
    /// What was to be sent.
    pub message: M,
    /// Why it was not.
    pub reason: Refusal,
    limit: Limit,
}

impl<M> Refused<M> {
    #[inline(always)]
    pub(crate) fn new(message: M, limit: Limit) -> Self {
        Self { message, reason: limit.refusal(), limit }
    }
}

// Written out, so that `unwrap` works whether or not the message has `Debug`.
impl<M> fmt::Debug for Refused<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<M> fmt::Display for Refused<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` was refused: {}", core::any::type_name::<M>(), self.limit)
    }
}

impl<M> core::error::Error for Refused<M> {}

impl<M> From<Refused<M>> for Fault {
    #[inline]
    fn from(refused: Refused<M>) -> Self {
        refused.reason.into()
    }
}

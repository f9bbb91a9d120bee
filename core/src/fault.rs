//! How a handler rejects a message.

use core::fmt;

/// A handler's failure, with a code whose meaning is the application's.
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
        write!(f, "fault {}", self.code)
    }
}

impl core::error::Error for Fault {}

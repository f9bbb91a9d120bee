//! Why a partition's owner stops before it is told to.

use crate::Error;

#[derive(Debug)]
pub enum Stop {
    /// Another has taken it over.
    Fenced,
    /// Its log has gone back to this sequence number, and nobody else has written to it since.
    Behind(u64),
    /// The server has lost something that cannot be made up for. The text says what.
    Lost(String),
    /// It was released while it waited for its runtime, and has given its wave up.
    Abandoned,
    /// One of its handlers does not return, which is the end of its runtime.
    RuntimeLost(Error),
    /// The cluster has got other types than its node's.
    Outdated,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

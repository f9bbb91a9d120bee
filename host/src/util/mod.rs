//! Tools that know nothing of actors.

pub(crate) mod background;
mod bell;
mod cooperate;
mod deadline;
pub(crate) mod fork;
pub mod ring;
mod spin;
mod time;

/// What `bell` is built from. Its model test supplies another module of this name.
mod sync {
    pub use std::sync::atomic::{AtomicBool, fence};
    pub use std::sync::{Condvar, Mutex};
}

use warpring_core::Data;

pub(crate) use self::bell::Bell;
pub(crate) use self::cooperate::{cooperate, poll_cooperate};
pub(crate) use self::deadline::{Deadline, sleep};
pub(crate) use self::spin::Spin;
pub(crate) use self::time::coarse_time;

/// Runs a future to its end on this thread: the blocking form of every call in this crate.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    futures_lite::future::block_on(future)
}

/// The value at the front of some bytes, which zeros make up if they are too few.
pub(crate) fn decode<T: Data>(bytes: &[u8]) -> T {
    let mut value = T::new_zeroed();
    let length = bytes.len().min(size_of::<T>());
    value.as_mut_bytes()[..length].copy_from_slice(&bytes[..length]);
    value
}

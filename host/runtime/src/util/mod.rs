//! Tools that know nothing of actors.

pub(crate) mod background;
mod bell;
mod cooperate;
mod deadline;
pub(crate) mod fork;
pub(crate) mod lock;
mod release;
pub mod ring;
mod spin;
mod time;

/// The synchronisation types that `bell` uses. Its loom test supplies another module of this name.
mod sync {
    pub use std::sync::atomic::{AtomicBool, fence};
    pub use std::sync::{Condvar, Mutex};
}

use std::borrow::Cow;

use warpring_core::Data;
use warpring_core::raw::{from_filled, plain_bytes, to_bytes};

pub(crate) use self::bell::Bell;
pub use self::cooperate::cooperate;
pub(crate) use self::cooperate::{poll_cooperate, try_spend};
pub use self::deadline::{Deadline, sleep};
pub(crate) use self::release::Releaser;
pub(crate) use self::spin::Spin;
pub(crate) use self::time::coarse_time;

/// Runs a future to its end on this thread: the blocking form of every call in this crate.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    futures_lite::future::block_on(future)
}

/// Reads a `T` from the front of `bytes`, padded with zeros if they are too few. This is for bytes that the
/// runtime wrote itself, and panics if they are not a valid `T`.
pub fn decode<T: Data>(bytes: &[u8]) -> T {
    let length = bytes.len().min(size_of::<T>());
    from_filled(|value| value[..length].copy_from_slice(&bytes[..length]))
        .expect("the bytes were written as this type")
}

/// The canonical bytes of some values, in which all padding is zeros.
pub(crate) fn encode<T: Data>(values: &[T]) -> Cow<'_, [u8]> {
    plain_bytes(values).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut bytes = vec![0; size_of_val(values)];
        for (index, value) in values.iter().enumerate() {
            to_bytes(value, &mut bytes[index * size_of::<T>()..]);
        }
        Cow::Owned(bytes)
    })
}

/// Calls `work` with `size`. The usual sizes of keys and messages are passed as constants, so that copying
/// or comparing such a value compiles to one instruction, and not a call.
#[inline(always)]
pub fn with_size<T>(size: usize, work: impl FnOnce(usize) -> T) -> T {
    match size {
        4 => work(4),
        8 => work(8),
        16 => work(16),
        _ => work(size),
    }
}

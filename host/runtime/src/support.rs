//! Tools that the crates `warpring-partition`, `warpring-bench` and `warpring-python` share with the runtime.
//!
//! They wait on any executor, and work in a child of `fork`, as the runtime does. Applications have no need of them, so
//! the crate `warpring` leaves them out. The Warpring crates pin each other's exact versions.

use std::pin::Pin;
use std::time::Duration;

use futures_lite::future;

pub use crate::backend::cpu_device;
#[cfg(feature = "cuda")]
pub use crate::backend::cuda::{driver::check, gpu_lock::GpuTurn};
pub use crate::model::feed::Source;
use crate::model::{Error, Feed};
use crate::util::fork::Process;
pub use crate::util::lock::Mutex;
pub use crate::util::{Deadline, cooperate, decode, sleep, with_size};
use crate::util::{background, block_on};

/// A feed of a source's items. In a child of `fork` it has ended.
pub fn feed<T: 'static>(source: impl Source<T> + 'static) -> Feed<T> {
    Feed::of(source, Process::current())
}

/// Runs a task to its end on a new thread.
///
/// # Errors
///
/// If the system starts no thread.
pub fn spawn_thread(name: &str, task: impl AsyncFnOnce() + Send + 'static) -> Result<(), Error> {
    background::on_own_thread(name, task).map(drop).map_err(Error::no_thread)
}

/// Runs a future on this thread, for up to about this long.
pub fn block_for<T>(
    work: Pin<&mut (impl Future<Output = T> + ?Sized)>,
    time: Duration,
) -> Option<T> {
    block_on(future::or(async { Some(work.await) }, async {
        sleep(time).await;
        None
    }))
}

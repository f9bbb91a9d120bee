//! A timeline of what the runtime does.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::feed::{Audience, Queue};
use crate::util::lock::Mutex;

/// Something that took time. A message's times have a resolution of one microsecond.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trace {
    /// A sampled message, of a kernel above [`Tier::Production`](crate::Tier::Production): one from
    /// each of a worker's first 64 steps, and then one in 4,096.
    #[non_exhaustive]
    Message {
        /// The kernel's name.
        kernel: String,
        /// The number of the actor's worker.
        worker: u32,
        /// The actor's index.
        index: u32,
        /// The name of the message's type.
        message_type: &'static str,
        /// Whether it came from the host, a timer or a topic, and not straight from a handler.
        from_host: bool,
        /// When it was sent.
        sent: SystemTime,
        /// Its share of the step that handled it.
        span: Range<SystemTime>,
    },
    /// One stay of the grid on the GPU.
    #[non_exhaustive]
    Launch {
        /// How many warps it had.
        warps: u32,
        /// From the launch until the host saw it leave.
        span: Range<SystemTime>,
    },
    /// A copy between the host and the GPU's memory.
    #[non_exhaustive]
    Transfer {
        /// Its direction.
        to_device: bool,
        /// Its size.
        bytes: u64,
        /// When.
        span: Range<SystemTime>,
    },
    /// The driver compiled and loaded the program. A new feed gets this first, however late it is.
    #[non_exhaustive]
    ModuleLoad {
        /// When.
        span: Range<SystemTime>,
    },
}

/// The feeds of traces, which the back end and the services both write to.
#[derive(Default)]
pub(crate) struct Timeline(Mutex<State>);

#[derive(Default)]
struct State {
    feeds: Audience<Trace>,
    module_load: Option<Trace>,
}

impl Timeline {
    pub fn join(&self, capacity: usize) -> Arc<Queue<Trace>> {
        let mut state = self.0.lock();
        let queue = state.feeds.join(capacity);
        state.module_load.iter().for_each(|load| queue.push(load.clone()));
        queue
    }

    pub fn note(&self, trace: impl FnMut() -> Trace) {
        self.0.lock().feeds.tell(trace);
    }

    #[cfg(feature = "cuda")]
    pub fn note_module_load(&self, span: Range<SystemTime>) {
        self.0.lock().module_load = Some(Trace::ModuleLoad { span });
    }

    pub fn close(&self) {
        self.0.lock().feeds.close();
    }
}

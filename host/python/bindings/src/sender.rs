//! Messages to a kernel of a runtime or of a cluster, for `messages.py`.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use warpring::Error;
use warpring::protocol::AnyPartitionedKernel;
use warpring::untyped::AnyKernel;

use crate::array::Array;
use crate::errors::{raise, raise_at};
use crate::feed::Feed;
use crate::task::{Task, wait};
use crate::types::{Actor, Type};

#[derive(Clone)]
pub(crate) enum Target {
    Local(AnyKernel),
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    Partitioned(AnyPartitionedKernel),
}

/// Evaluates a call that both kinds of kernel have.
macro_rules! either {
    ($target:expr, $kernel:ident => $call:expr) => {
        match $target {
            Target::Local($kernel) => $call,
            Target::Partitioned($kernel) => $call,
        }
    };
}

impl Target {
    /// Returns the reply to an `ask`, and no bytes for a `tell`.
    async fn send(
        &self,
        tag: u16,
        to: &[u8],
        message: &[u8],
        is_ask: bool,
    ) -> Result<Vec<u8>, Error> {
        match (self, is_ask) {
            (Self::Local(kernel), true) => kernel.ask(tag, to, message).await,
            (Self::Local(kernel), false) => {
                kernel.tell(tag, to, message).await.map(|()| Vec::new())
            }
            (Self::Partitioned(kernel), true) => {
                let types = (kernel.actor_type().handler)(tag.into());
                let mut reply = vec![0; types.map_or(0, |[_, reply]| reply.size)];
                // Boxed, so that a local call's future stays small.
                let asked = Box::pin(kernel.ask_all(tag, to, message, &mut reply)).await;
                asked.map(|()| reply).map_err(|(error, _)| error)
            }
            (Self::Partitioned(kernel), false) => {
                Box::pin(kernel.tell_all(tag, to, message)).await.map(|()| Vec::new())
            }
        }
    }
}

#[pyclass(frozen)]
pub(crate) struct Sender {
    target: Target,
    /// The runtime or the connection, which would end with its last handle.
    carrier: Arc<dyn Any + Send + Sync>,
    process: u32,
}

impl Sender {
    pub fn new(target: Target, carrier: Arc<dyn Any + Send + Sync>) -> Self {
        Self { target, carrier, process: std::process::id() }
    }

    /// A child of `fork` lacks the thread of a cluster's connection. A runtime notices that by itself.
    fn target(&self) -> Result<&Target, Error> {
        match self.target {
            Target::Partitioned(_) if self.process != std::process::id() => Err(Error::Stopped),
            _ => Ok(&self.target),
        }
    }

    fn task<T, F>(&self, call: impl FnOnce(Target) -> F) -> Task
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let work = self.target().cloned().map(call);
        Task::new(async { work?.await })
    }
}

#[pymethods]
impl Sender {
    /// Its actor type, its key, its number, and how many actors it was launched with.
    fn describe(&self) -> (Actor, Option<Type>, u32, u32) {
        let (key, count) = match &self.target {
            Target::Local(kernel) => (kernel.key_type(), kernel.actors()),
            Target::Partitioned(kernel) => (Some(kernel.key_type()), 0),
        };
        either!(&self.target, kernel => (Actor(*kernel.actor_type()), key.map(Type), kernel.number(), count))
    }

    fn with_timeout(&self, timeout: Duration) -> Self {
        let target = match &self.target {
            Target::Local(kernel) => Target::Local(kernel.with_timeout(timeout)),
            Target::Partitioned(kernel) => Target::Partitioned(kernel.with_timeout(timeout)),
        };
        Self { target, carrier: Arc::clone(&self.carrier), process: self.process }
    }

    fn send(
        &self,
        py: Python<'_>,
        tag: u16,
        receiver: &[u8],
        message: &[u8],
        is_ask: bool,
    ) -> PyResult<Vec<u8>> {
        wait(py, self.target().map_err(raise)?.send(tag, receiver, message, is_ask))?.map_err(raise)
    }

    fn send_later(
        &self,
        tag: u16,
        receiver: PyBackedBytes,
        message: PyBackedBytes,
        is_ask: bool,
    ) -> Task {
        self.task(async move |kernel| kernel.send(tag, &receiver, &message, is_ask).await)
    }

    fn tell_all(
        &self,
        tag: u16,
        receivers: &Bound<'_, PyAny>,
        messages: &Bound<'_, PyAny>,
    ) -> PyResult<Task> {
        let (receivers, messages) = (Array::new(receivers)?, Array::new(messages)?);
        Ok(self.task(async move |kernel| {
            either!(kernel, it => it.tell_all(tag, receivers.bytes(), messages.bytes()).await)
        }))
    }

    /// Its result is a NumPy array of `size` bytes, with the replies.
    fn ask_all(
        &self,
        tag: u16,
        receivers: &Bound<'_, PyAny>,
        messages: &Bound<'_, PyAny>,
        size: usize,
    ) -> PyResult<Task> {
        let array = receivers.py().import("numpy")?.call_method1("zeros", (size, "u1"))?;
        let (receivers, messages, mut replies) =
            (Array::new(receivers)?, Array::new(messages)?, Array::new(&array)?);
        let (kernel, array) = (self.target().map_err(raise)?.clone(), array.unbind());
        let ask = async move {
            // SAFETY: the array is new, and Python gets it only when this is over.
            let bytes = unsafe { replies.bytes_mut() };
            let result = either!(kernel, it => it.ask_all(tag, receivers.bytes(), messages.bytes(), bytes).await);
            // Releasing these takes the GIL.
            (result, [receivers, messages, replies])
        };
        Ok(Task::with(ask, move |(result, _)| match result {
            Ok(()) => Ok(array),
            Err((error, position)) => {
                let error = raise_at(error, position);
                Python::attach(|py| error.value(py).setattr("replies", position.and(Some(array))))?;
                Err(error)
            }
        }))
    }

    fn stop_key(&self, key: Vec<u8>) -> Task {
        self.task(async move |kernel| either!(kernel, it => it.stop_key(&key).await))
    }

    fn clear_poison(&self, key: Vec<u8>) -> Task {
        self.task(async move |kernel| either!(kernel, it => it.clear_poison(&key).await))
    }

    fn events(&self) -> PyResult<Feed> {
        Ok(match self.target().map_err(raise)? {
            Target::Local(kernel) => Feed::new(kernel.events(), Ok),
            Target::Partitioned(kernel) => Feed::new(kernel.events(), |event| event),
        })
    }
}

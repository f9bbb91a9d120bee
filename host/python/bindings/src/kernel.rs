//! A kernel, for `kernels.py` and `buffers.py`. Values are bytes, which the runtime checks.

use std::sync::Arc;
use std::time::Duration;

use async_lock::Mutex;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyCapsule;
use warpring::Error;
use warpring::untyped::{AnyKernel, Goal, Report};
use warpring_core::raw::RawAddr;

use crate::claims::{Lender, has_lent};
use crate::dlpack::{self, Loan};
use crate::errors::{invalid, raise, raise_at};
use crate::task::{Task, wait};
use crate::types::{Actor, Type};

/// The bytes of a NumPy array, which stay where they are while this lives.
struct Array(PyBuffer<u8>);

impl Array {
    fn new(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(array)?;
        if buffer.is_c_contiguous() {
            Ok(Self(buffer))
        } else {
            Err(invalid("the array is not contiguous"))
        }
    }

    fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is this many bytes in a row. As with NumPy's own functions that release the GIL, the
            // caller must not change an array during a call. Values that can be invalid are copied before their check.
            size => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), size) },
        }
    }

    /// # Safety
    ///
    /// The array is writable, and nothing else uses it meanwhile.
    unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        match self.0.len_bytes() {
            0 => &mut [],
            // SAFETY: the buffer is this many writable bytes in a row, and nothing else uses it meanwhile.
            size => unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), size) },
        }
    }
}

/// A buffer's handle, and its element.
type Buffer = ((u32, u32, u32), Type);

fn address((kernel, index, generation): (u32, u32, u32)) -> RawAddr {
    RawAddr::new(kernel, index, generation)
}

fn parts(address: RawAddr) -> (u32, u32, u32) {
    (address.kernel, address.index, address.generation)
}

type Fields = (u64, Vec<u8>, u64, u32, bool, bool);

fn fields(report: Report) -> Fields {
    let total = report.total.to_vec();
    (report.rounds, total, report.ran, report.alive, report.is_asleep, report.is_finished)
}

/// Returns the reply to an `ask`, and no bytes for a `tell`.
async fn send(
    kernel: &AnyKernel,
    tag: u16,
    receiver: &[u8],
    message: &[u8],
    is_ask: bool,
) -> Result<Vec<u8>, Error> {
    match is_ask {
        true => kernel.ask(tag, receiver, message).await,
        false => kernel.tell(tag, receiver, message).await.map(|()| Vec::new()),
    }
}

#[pyclass(frozen)]
pub(crate) struct Kernel {
    kernel: AnyKernel,
    /// It would shut down with its last handle.
    runtime: Arc<warpring::Runtime>,
}

impl Kernel {
    pub fn new(kernel: AnyKernel, runtime: &Arc<warpring::Runtime>) -> Self {
        Self { kernel, runtime: Arc::clone(runtime) }
    }

    fn as_lender(&self) -> Lender {
        (Arc::as_ptr(&self.runtime).addr(), self.kernel.number())
    }

    fn task<T, F>(&self, call: impl FnOnce(AnyKernel) -> F) -> Task
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        Task::new(call(self.kernel.clone()))
    }
}

#[pymethods]
impl Kernel {
    /// Its actor type, its key, its number, and how many actors it was launched with.
    fn describe(&self) -> (Actor, Option<Type>, u32, u32) {
        let kernel = &self.kernel;
        (Actor(*kernel.actor_type()), kernel.key_type().map(Type), kernel.number(), kernel.actors())
    }

    fn with_timeout(&self, timeout: Duration) -> Self {
        Self::new(self.kernel.with_timeout(timeout), &self.runtime)
    }

    /// How many messages were accepted, were handled, are queued and have died.
    fn stats(&self) -> (u64, u64, u64, u64) {
        let stats = self.kernel.stats();
        (stats.accepted, stats.handled, stats.queued, stats.dead())
    }

    fn end(&self, drains: bool) -> Task {
        self.task(
            async move |kernel| {
                if drains { kernel.drain().await } else { kernel.terminate().await }
            },
        )
    }

    fn send(
        &self,
        py: Python<'_>,
        tag: u16,
        receiver: &[u8],
        message: &[u8],
        is_ask: bool,
    ) -> PyResult<Vec<u8>> {
        wait(py, send(&self.kernel, tag, receiver, message, is_ask))?.map_err(raise)
    }

    fn send_later(
        &self,
        tag: u16,
        receiver: PyBackedBytes,
        message: PyBackedBytes,
        is_ask: bool,
    ) -> Task {
        self.task(async move |kernel| send(&kernel, tag, &receiver, &message, is_ask).await)
    }

    fn tell_all(
        &self,
        tag: u16,
        receivers: &Bound<'_, PyAny>,
        messages: &Bound<'_, PyAny>,
    ) -> PyResult<Task> {
        let (receivers, messages) = (Array::new(receivers)?, Array::new(messages)?);
        Ok(self.task(async move |kernel| {
            kernel.tell_all(tag, receivers.bytes(), messages.bytes()).await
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
        let (kernel, array) = (self.kernel.clone(), array.unbind());
        let ask = async move {
            // SAFETY: the array is new, and Python gets it only when this is over.
            let result = kernel
                .ask_all(tag, receivers.bytes(), messages.bytes(), unsafe { replies.bytes_mut() })
                .await;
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

    /// Its result is their receivers and their states.
    fn actors(&self, only_living: bool) -> Task {
        self.task(async move |kernel| {
            let all = match only_living {
                true => kernel.living(usize::MAX).await?.pop().unwrap_or_default(),
                false => kernel.states().await?,
            };
            Ok((all.receivers, all.states))
        })
    }

    /// Its result is the keys of the poisoned actors.
    fn poisoned(&self) -> Task {
        self.task(async move |kernel| {
            let (pieces, mut keys) = (kernel.living(1 << 24).await?, Vec::new());
            let size = kernel.key_type().map_or(0, |key| key.size);
            for piece in &pieces {
                let key = |&at: &u32| &piece.receivers[at as usize * size..][..size];
                keys.extend(piece.poisoned.iter().flat_map(key).copied());
            }
            Ok::<Vec<u8>, _>(keys)
        })
    }

    fn stop_key(&self, key: Vec<u8>) -> Task {
        self.task(async move |kernel| kernel.stop_key(&key).await)
    }

    fn clear_poison(&self, key: Vec<u8>) -> Task {
        self.task(async move |kernel| kernel.clear_poison(&key).await)
    }

    fn events(&self) -> Feed {
        Feed(Arc::new(Mutex::new(Items::Events(self.kernel.events()))))
    }

    fn run(&self, rounds: u64) -> Task {
        self.task(async move |kernel| kernel.run(Goal::rounds(rounds)).await.map(fields))
    }

    fn start(&self, rounds: u64) -> Task {
        self.task(async move |kernel| {
            Ok(Feed(Arc::new(Mutex::new(Items::Reports(
                kernel.start(Goal::rounds(rounds)).await?,
            )))))
        })
    }

    fn pause(&self) -> Task {
        self.task(async move |kernel| kernel.pause().await.map(fields))
    }

    fn resume(&self) -> PyResult<()> {
        self.kernel.resume().map_err(raise)
    }

    fn cancel(&self) -> Task {
        self.task(async move |kernel| kernel.cancel().await.map(fields))
    }

    fn add_buffer(
        &self,
        owner: Option<u32>,
        element: Type,
        values: &Bound<'_, PyAny>,
    ) -> PyResult<Task> {
        let values = Array::new(values)?;
        Ok(self.task(async move |kernel| {
            kernel.add_buffer(owner, element.0, values.bytes()).await.map(parts)
        }))
    }

    /// The tensor must have this kind of scalar, and end in these dimensions.
    fn adopt(
        &self,
        owner: Option<u32>,
        element: Type,
        capsule: Bound<'_, PyCapsule>,
        form: ((u8, u8), Vec<i64>),
    ) -> PyResult<Task> {
        let memory = dlpack::import(capsule, self.runtime.gpu(), form.0, &form.1)?;
        Ok(self.task(async move |kernel| kernel.adopt(owner, element.0, memory).await.map(parts)))
    }

    fn read_buffer(&self, buffer: Buffer) -> Task {
        self.task(async move |kernel| kernel.read_buffer(address(buffer.0), buffer.1.0).await)
    }

    fn write_buffer(
        &self,
        buffer: Buffer,
        start: usize,
        values: &Bound<'_, PyAny>,
    ) -> PyResult<Task> {
        let values = Array::new(values)?;
        Ok(self.task(async move |kernel| {
            kernel.write_buffer(address(buffer.0), buffer.1.0, start, values.bytes()).await
        }))
    }

    fn free_buffer(&self, buffer: Buffer) -> Task {
        self.task(async move |kernel| kernel.free_buffer(address(buffer.0), buffer.1.0).await)
    }

    fn is_lent(&self) -> bool {
        has_lent(self.as_lender())
    }

    /// Lends a buffer, or else the views.
    fn lend(&self, buffer: Option<Buffer>) -> Task {
        let (lender, gpu) = (self.as_lender(), self.runtime.gpu());
        self.task(async move |kernel| {
            let loan = match buffer {
                Some((buffer, element)) => kernel.lend_buffer(address(buffer), element.0).await,
                None => kernel.lend_views().await,
            };
            Ok(Loan::new(loan?, lender, gpu, buffer.is_none()))
        })
    }
}

enum Items {
    Events(warpring::Feed<Vec<u8>>),
    Reports(warpring::Feed<Result<Report, Error>>),
}

#[derive(IntoPyObject)]
enum Item {
    Event(Vec<u8>),
    Report(Fields),
}

#[pyclass(frozen)]
pub(crate) struct Feed(Arc<Mutex<Items>>);

#[pymethods]
impl Feed {
    /// Its result is `None` at the end.
    fn next(&self) -> Task {
        let items = Arc::clone(&self.0);
        Task::new(async move {
            Ok(match &mut *items.lock().await {
                Items::Events(feed) => feed.next().await.map(Item::Event),
                Items::Reports(feed) => {
                    feed.next().await.transpose()?.map(fields).map(Item::Report)
                }
            })
        })
    }

    /// The bytes of the events that are there. A reader that is waiting comes first.
    fn take(&self) -> Vec<u8> {
        match self.0.try_lock().as_deref_mut() {
            Some(Items::Events(feed)) => std::iter::from_fn(|| feed.try_next()).flatten().collect(),
            _ => Vec::new(),
        }
    }
}

//! Waiting for a future from Python: on the calling thread, or in an `asyncio` loop.
//!
//! No thread of the runtime ever calls Python, so none waits for the GIL or meets an interpreter that has ended.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{fmt, mem};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use warpring::Error;
use warpring_runtime::support::block_for;

use crate::errors::{invalid, raise};

/// How long Ctrl-C may go unnoticed.
const SLICE: Duration = Duration::from_millis(50);

/// Runs a future to its end, with the GIL released.
pub(crate) fn wait<T: Send>(py: Python<'_>, work: impl Future<Output = T> + Send) -> PyResult<T> {
    let mut work = pin!(work);
    loop {
        match py.detach(|| block_for(work.as_mut(), SLICE)) {
            Some(output) => return Ok(output),
            None => py.check_signals()?,
        }
    }
}

type Finish = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;
type Work = Pin<Box<dyn Future<Output = Finish> + Send>>;

/// A call that has not finished. Dropping it cancels the call.
#[pyclass(frozen)]
pub struct Task(Mutex<Option<Work>>);

impl Task {
    /// A task whose result becomes a Python value.
    pub fn new<T: for<'py> IntoPyObject<'py> + Send + 'static>(
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Self {
        Self::with(work, |result| result.map_err(raise))
    }

    /// `finish` runs with the GIL.
    pub fn with<R: Send + 'static, T: for<'py> IntoPyObject<'py>>(
        work: impl Future<Output = R> + Send + 'static,
        finish: impl FnOnce(R) -> PyResult<T> + Send + 'static,
    ) -> Self {
        Self(Mutex::new(Some(Box::pin(async {
            let output = work.await;
            Box::new(|py: Python<'_>| finish(output)?.into_py_any(py)) as Finish
        }))))
    }

    fn swap(&self, work: Option<Work>) -> Option<Work> {
        mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), work)
    }

    fn take(&self) -> PyResult<Work> {
        self.swap(None).ok_or_else(|| invalid("this call has ended"))
    }
}

#[pymethods]
impl Task {
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        wait(py, self.take()?)?(py)
    }

    /// Returns the result in a tuple, or else `None`: then `bell` rings with `number` when it is time to poll again.
    fn poll(&self, py: Python<'_>, bell: &Bell, number: u64) -> PyResult<Option<(Py<PyAny>,)>> {
        let (mut work, waker) =
            (self.take()?, Waker::from(Arc::new(Ring(Arc::clone(&bell.0), number))));
        match py.detach(|| work.as_mut().poll(&mut Context::from_waker(&waker))) {
            Poll::Ready(finish) => Ok(Some((finish(py)?,))),
            Poll::Pending => Ok(self.swap(Some(work)).and(None)),
        }
    }

    fn cancel(&self) {
        drop(self.swap(None));
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Task")
    }
}

/// Wakes an event loop. Its pipe holds one byte exactly when there are numbers, so neither end ever blocks.
#[pyclass(frozen)]
pub(crate) struct Bell(Arc<Pipe>);

struct Pipe {
    numbers: Mutex<Vec<u64>>,
    ends: (PipeReader, PipeWriter),
}

struct Ring(Arc<Pipe>, u64);

impl Wake for Ring {
    fn wake(self: Arc<Self>) {
        let mut numbers = self.0.numbers.lock().unwrap_or_else(PoisonError::into_inner);
        if numbers.is_empty() {
            (&self.0.ends.1).write_all(&[0]).expect("the pipe is empty, and both ends are open");
        }
        numbers.push(self.1);
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Pipe { numbers: Mutex::default(), ends: io::pipe()? })))
    }

    fn fileno(&self) -> RawFd {
        self.0.ends.0.as_raw_fd()
    }

    /// The numbers that have rung since the last call.
    fn take(&self) -> io::Result<Vec<u64>> {
        let mut numbers = self.0.numbers.lock().unwrap_or_else(PoisonError::into_inner);
        if !numbers.is_empty() {
            (&self.0.ends.0).read_exact(&mut [0])?;
        }
        Ok(mem::take(&mut numbers))
    }
}

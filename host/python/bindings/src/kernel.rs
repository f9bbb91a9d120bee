//! A kernel of a runtime, for `kernels.py`, `rounds.py` and `buffers.py`. Values are bytes, which the runtime checks.

use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpring::Error;
use warpring::untyped::{AnyKernel, Goal};
use warpring_core::raw::{RawAddr, canonical_bytes};

use crate::array::Array;
use crate::claims::{Lender, has_lent};
use crate::columns::{self, Access, Given, columns};
use crate::dlpack::{self, Loan};
use crate::errors::{raise, raise_at};
use crate::feed::Feed;
use crate::reports::{fields, table};
use crate::sender::{Sender, Target};
use crate::task::Task;
use crate::types::Type;

/// A buffer's handle, and its element.
type Buffer = ((u32, u32, u32), Type);

fn address((kernel, index, generation): (u32, u32, u32)) -> RawAddr {
    RawAddr::new(kernel, index, generation)
}

pub(crate) fn parts(address: RawAddr) -> (u32, u32, u32) {
    (address.kernel, address.index, address.generation)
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
    fn sender(&self) -> Sender {
        Sender::new(Target::Local(self.kernel.clone()), self.runtime.clone())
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

    /// `to` is an index and a tag. Returns the bytes of the timer.
    fn set_timer(
        &self,
        to: (u32, u16),
        message: &[u8],
        delay: Duration,
        repeats: bool,
    ) -> PyResult<Vec<u8>> {
        let timer = self.kernel.set_timer(to, message, delay, repeats.then_some(delay));
        Ok(canonical_bytes(&mut timer.map_err(raise)?).to_vec())
    }

    fn subscribe(&self, who: (u32, u16), topic: &str) -> PyResult<()> {
        self.kernel.subscribe(who, topic).map_err(raise)
    }

    fn unsubscribe(&self, who: (u32, u16), topic: &str) -> PyResult<()> {
        self.kernel.unsubscribe(who, topic).map_err(raise)
    }

    fn is_in_rounds(&self) -> bool {
        self.kernel.is_in_rounds()
    }

    fn settings(&self) -> Task {
        self.task(async move |kernel| match kernel.is_in_rounds() {
            true => kernel.round_settings().await,
            false => kernel.settings().await,
        })
    }

    fn set_settings(&self, value: Vec<u8>) -> Task {
        self.task(async move |kernel| match kernel.is_in_rounds() {
            true => kernel.set_round_settings(&value).await,
            false => kernel.set_settings(&value).await,
        })
    }

    fn wake_all(&self) -> Task {
        self.task(async move |kernel| kernel.wake_all().await)
    }

    fn run(&self, rounds: u64, until: u64) -> Task {
        self.task(async move |kernel| kernel.run(Goal { rounds, until }).await.map(fields))
    }

    /// Its result has the rows of a [`table`].
    #[staticmethod]
    fn run_together(kernels: Vec<PyRef<'_, Self>>, rounds: u64, until: u64, size: usize) -> Task {
        let kernels = Vec::from_iter(kernels.iter().map(|it| it.kernel.clone()));
        Task::new(async move {
            Ok(table(&AnyKernel::run_together(&kernels, Goal { rounds, until }).await?, size))
        })
    }

    fn start(&self, rounds: u64, until: u64) -> Task {
        self.task(async move |kernel| {
            Ok(Feed::new(kernel.start(Goal { rounds, until }).await?, |report| report.map(fields)))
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

    /// Sends arrays that are on the GPU: as asks if there are columns for the replies.
    fn send_array(
        &self,
        tag: u16,
        count: usize,
        receivers: Vec<Given<'_>>,
        messages: Vec<Given<'_>>,
        replies: Option<Vec<Given<'_>>>,
    ) -> PyResult<Task> {
        let check = |given, access| columns(given, self.runtime.gpu(), count, access);
        let (receivers, messages) =
            (columns::receivers(check(receivers, Access::Read)?)?, check(messages, Access::Read)?);
        let (kernel, replies) =
            (self.kernel.clone(), replies.map(|it| check(it, Access::Write)).transpose()?);
        let send = async move {
            match replies {
                Some(replies) => kernel.ask_array(tag, count, receivers, messages, replies).await,
                None => kernel
                    .tell_array(tag, count, receivers, messages)
                    .await
                    .map_err(|error| (error, None)),
            }
        };
        Ok(Task::with(send, |sent| sent.map_err(|(error, position)| raise_at(error, position))))
    }

    /// Its result is how many actors there are, which may be more than the arrays have `room` for.
    fn states_into(
        &self,
        room: usize,
        keys: Vec<Given<'_>>,
        states: Vec<Given<'_>>,
    ) -> PyResult<Task> {
        let check = |given| columns(given, self.runtime.gpu(), room, Access::Write);
        let (keys, states) = (check(keys)?, check(states)?);
        let keys = if keys.is_empty() { None } else { Some(columns::receivers(keys)?) };
        Ok(self.task(async move |kernel| kernel.states_into(room, keys, states).await))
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

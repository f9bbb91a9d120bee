//! A runtime, for `runtime.py`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use warpring::{Backend, Checkpoint, Program};
use warpring_core::raw::from_bytes;

use crate::errors::{invalid, raise};
use crate::feed::{Feed, missed};
use crate::kernel::Kernel;
use crate::launch::Launch;
use crate::task::{Task, wait};
use crate::types::{Actor, Catalog, Type};

/// A runtime.
#[pyclass(frozen)]
#[derive(Debug)]
pub struct Runtime {
    runtime: Arc<warpring::Runtime>,
}

impl Runtime {
    /// Starts one, from the arguments of Python's `Runtime`.
    ///
    /// # Errors
    ///
    /// If an argument is wrong, or the back end cannot start.
    pub fn start(
        py: Python<'_>,
        program: Program,
        backend: &str,
        (threads, device, memory_budget): (Option<u32>, Option<u32>, Option<u64>),
    ) -> PyResult<warpring::Runtime> {
        let known = [Backend::Auto, Backend::Cpu, Backend::Cuda]
            .into_iter()
            .find(|it| it.to_string() == backend);
        let backend = known
            .ok_or_else(|| invalid(format!("a back end is auto, cpu or cuda, not {backend:?}")))?;
        let mut builder = warpring::Runtime::builder(program).backend(backend);
        if let Some(count) = threads {
            builder = builder.threads(count);
        }
        if let Some(ordinal) = device {
            builder = builder.device(ordinal);
        }
        if let Some(bytes) = memory_budget {
            builder = builder.memory_budget(bytes);
        }
        py.detach(|| builder.build()).map_err(raise)
    }
}

#[pymethods]
impl Runtime {
    #[new]
    fn new(
        py: Python<'_>,
        catalog: &Catalog,
        backend: &str,
        limits: (Option<u32>, Option<u32>, Option<u64>),
    ) -> PyResult<Self> {
        Ok(Self { runtime: Self::start(py, catalog.program, backend, limits)?.into() })
    }

    fn set_memory_budget(&self, bytes: u64) -> PyResult<()> {
        self.runtime.set_memory_budget(bytes).map_err(raise)
    }

    /// The back end, the device's name, and why it is no GPU.
    fn describe(&self) -> (String, &str, Option<&str>) {
        (
            self.runtime.backend().to_string(),
            self.runtime.device_name(),
            self.runtime.fallback_reason(),
        )
    }

    fn launch(
        &self,
        py: Python<'_>,
        name: &str,
        actor: Actor,
        given: Launch<'_>,
    ) -> PyResult<Kernel> {
        let options = given.options().map_err(raise)?;
        let population = given.population(&actor).map_err(raise)?;
        let kernel = wait(py, self.runtime.launch_untyped(name, &actor.0, population, options))?;
        Ok(Kernel::new(kernel.map_err(raise)?, &self.runtime))
    }

    fn find(&self, name: &str, catalog: &Catalog) -> PyResult<Kernel> {
        Ok(Kernel::new(
            self.runtime.untyped_kernel(name, &catalog.others).map_err(raise)?,
            &self.runtime,
        ))
    }

    fn publish(&self, topic: String, kind: Type, message: Vec<u8>) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.publish_untyped(&topic, kind.0, &message).await })
    }

    fn subscribe(&self, topic: &str, kind: Type, capacity: usize) -> PyResult<Feed> {
        let feed = self.runtime.subscribe_untyped(topic, kind.0, capacity).map_err(raise)?;
        Ok(Feed::new(feed, |item| item.map_err(missed)))
    }

    fn cancel(&self, timer: &[u8]) -> PyResult<()> {
        self.runtime.cancel(from_bytes(timer).ok_or_else(|| invalid("this is no timer"))?);
        Ok(())
    }

    fn dead_letters(&self, capacity: usize) -> Feed {
        Feed::new(self.runtime.dead_letters(capacity), |item| item.map_err(missed))
    }

    fn faults(&self, capacity: usize) -> Feed {
        Feed::new(self.runtime.faults(capacity), |item| Ok(item.map_err(missed)?.to_string()))
    }

    fn wait_until_quiet(&self, timeout: Duration) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.quiescence_without_loss(timeout).await })
    }

    fn checkpoint(&self, path: PathBuf, extra: PyBackedBytes) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.checkpoint(path, &extra).await })
    }

    /// Its result is the file's extra bytes.
    fn restore(&self, path: PathBuf, catalog: &Catalog) -> Task {
        let (runtime, program, migrations) =
            (Arc::clone(&self.runtime), catalog.program, catalog.migrations);
        Task::new(async move {
            let checkpoint = match migrations {
                Some(migrations) => Checkpoint::open_with(path, program, &migrations())?,
                None => Checkpoint::open(path, program)?,
            };
            let extra = checkpoint.extra().to_vec();
            runtime.restore(checkpoint).await.map(|()| extra)
        })
    }

    fn shutdown(&self) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.shutdown().await })
    }
}

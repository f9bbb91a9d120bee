//! A runtime, for `runtime.py`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use warpring::untyped::{Edges, Options, Population, RoundSetup, Space, Spawning};
use warpring::{Backend, Checkpoint, Error, Program};

use crate::errors::{invalid, raise};
use crate::kernel::Kernel;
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

/// The fields of `Launch` in `runtime.py`.
#[derive(FromPyObject)]
struct Launch {
    count: usize,
    states: Option<PyBackedBytes>,
    key: Option<Type>,
    keys: PyBackedBytes,
    workers: Option<u32>,
    mailbox: Option<u32>,
    initial: Option<PyBackedBytes>,
    /// With these, the kernel runs in rounds.
    settings: Option<PyBackedBytes>,
    seed: u64,
    room_for_births: Option<u32>,
    grid: Option<[u32; 2]>,
    graph: Option<(PyBackedBytes, PyBackedBytes)>,
    nearby: Option<(f32, [[f32; 3]; 2])>,
}

impl Launch {
    fn population(&self, actor: &Actor) -> Result<Population, Error> {
        let Self { count, seed, room_for_births, .. } = *self;
        Ok(match (self.states.as_deref().map(Vec::from), self.key, &self.settings) {
            (states, None, None) => {
                Population::Indexed { count, states, spawning: Spawning::default() }
            }
            (Some(states), Some(Type(key)), None) => Population::Keyed {
                poisoned: Vec::new(),
                key,
                keys: self.keys.to_vec(),
                states,
                expiry: None,
                partition_of: None,
            },
            (Some(states), None, Some(settings)) => {
                let (space, settings) = (self.space(actor)?, settings.to_vec());
                Population::InRounds {
                    count,
                    states,
                    setup: RoundSetup { seed, room_for_births, ..RoundSetup::new(space, settings) },
                }
            }
            _ => {
                return Err(Error::Invalid(
                    "rounds take states and no keys, and keys take states".into(),
                ));
            }
        })
    }

    fn space(&self, actor: &Actor) -> Result<Space, Error> {
        Ok(match (self.grid, &self.graph, self.nearby) {
            (Some(sides), ..) => Space::Grid(sides),
            (_, Some((ends, values)), _) => {
                let size = actor.0.rounds.map_or(0, |types| types.space.edge.size);
                let ends = ends.as_chunks().0.as_chunks::<2>().0;
                if ends.len() * size != values.len() {
                    return Err(Error::Invalid("a graph needs one value for each edge".into()));
                }
                let edge = |(at, &[from, to]): (usize, &[_; 2])| {
                    (u32::from_le_bytes(from), u32::from_le_bytes(to), at)
                };
                let write = |&at: &usize, value: &mut [u8]| {
                    value.copy_from_slice(&values[at * size..][..size])
                };
                Space::Graph(Edges::new(
                    &Vec::from_iter(ends.iter().enumerate().map(edge)),
                    size,
                    write,
                )?)
            }
            (.., Some((radius, corners))) => Space::Nearby { radius, corners, wraps: false },
            _ => Space::None,
        })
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

    /// The back end, the device's name, and why it is no GPU.
    fn set_memory_budget(&self, bytes: u64) -> PyResult<()> {
        self.runtime.set_memory_budget(bytes).map_err(raise)
    }

    fn describe(&self) -> (String, &str, Option<&str>) {
        (
            self.runtime.backend().to_string(),
            self.runtime.device_name(),
            self.runtime.fallback_reason(),
        )
    }

    fn launch(&self, py: Python<'_>, name: &str, actor: Actor, given: Launch) -> PyResult<Kernel> {
        let mut options = Options::default();
        (options.workers, options.mailbox) = (given.workers, given.mailbox);
        options.initial = given.initial.as_deref().map(Vec::from);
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

    fn wait_until_quiet(&self, timeout: Duration) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.quiescence_without_loss(timeout).await })
    }

    fn checkpoint(&self, path: PathBuf, extra: PyBackedBytes) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.checkpoint(path, &extra).await })
    }

    /// Its result is the file's extra bytes.
    fn restore(&self, path: PathBuf) -> Task {
        let (runtime, program) = (Arc::clone(&self.runtime), self.runtime.program());
        Task::new(async move {
            let checkpoint = Checkpoint::open(path, program)?;
            let extra = checkpoint.extra().to_vec();
            runtime.restore(checkpoint).await.map(|()| extra)
        })
    }

    fn shutdown(&self) -> Task {
        let runtime = Arc::clone(&self.runtime);
        Task::new(async move { runtime.shutdown().await })
    }
}

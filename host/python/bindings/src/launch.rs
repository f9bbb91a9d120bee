//! The arguments of a launch, from `launching.py`.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use warpring::untyped::{Edges, Options, Population, RoundSetup, Space, Spawning};
use warpring::{Error, Policy};

use crate::array::Array;
use crate::errors::raise;
use crate::kernel::parts;
use crate::types::{Actor, Type};

/// The buffers that a kernel will have from its launch.
#[pyclass]
#[derive(Default)]
pub(crate) struct FirstBuffers(Options);

#[pymethods]
impl FirstBuffers {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Returns the buffer's handle.
    fn add(&mut self, element: Type, values: &Bound<'_, PyAny>) -> PyResult<(u32, u32, u32)> {
        self.0.shared_buffer(element.0, Array::new(values)?.bytes()).map(parts).map_err(raise)
    }
}

/// The fields of Python's `Supervision`.
#[derive(FromPyObject)]
struct Supervision {
    on_fault: String,
    on_panic: String,
    one_for_all: bool,
    limit: Option<(u32, f64)>,
    cancel_timers: bool,
}

impl Supervision {
    fn rules(&self) -> Result<warpring::Supervision, Error> {
        let policy = |name: &str| match name {
            "resume" => Ok(Policy::Resume),
            "restart" => Ok(Policy::Restart),
            "stop" => Ok(Policy::Stop),
            "poison" => Ok(Policy::Poison),
            _ => Err(Error::Invalid(format!(
                "a policy is resume, restart, stop or poison, not {name:?}"
            ))),
        };
        let mut rules = warpring::Supervision::default();
        rules = rules.on_fault(policy(&self.on_fault)?).on_panic(policy(&self.on_panic)?);
        if let Some((restarts, seconds)) = self.limit {
            let window = Duration::try_from_secs_f64(seconds);
            let wrong = |_| Error::Invalid(format!("a window cannot be {seconds} seconds"));
            rules = rules.limit(restarts, window.map_err(wrong)?);
        }
        if self.one_for_all {
            rules = rules.one_for_all();
        }
        Ok(if self.cancel_timers { rules.cancel_timers() } else { rules })
    }
}

/// The fields of Python's `Launch`.
#[derive(FromPyObject)]
pub(crate) struct Launch<'py> {
    buffers: PyRef<'py, FirstBuffers>,
    supervision: Option<Supervision>,
    count: usize,
    states: Option<PyBackedBytes>,
    key: Option<Type>,
    keys: PyBackedBytes,
    workers: Option<u32>,
    mailbox: Option<u32>,
    initial: Option<PyBackedBytes>,
    settings: Option<PyBackedBytes>,
    is_in_rounds: bool,
    seed: u64,
    lookahead: u64,
    max_delay: u32,
    resources: u32,
    room_for_births: Option<u32>,
    grid: Option<[u32; 2]>,
    graph: Option<(PyBackedBytes, PyBackedBytes)>,
    nearby: Option<(f32, [[f32; 3]; 2], bool)>,
}

impl Launch<'_> {
    pub fn options(&self) -> Result<Options, Error> {
        let mut options = self.buffers.0.clone();
        (options.workers, options.mailbox) = (self.workers, self.mailbox);
        options.initial = self.initial.as_deref().map(Vec::from);
        options.settings = self.settings.as_deref().filter(|_| !self.is_in_rounds).map(Vec::from);
        if let Some(supervision) = &self.supervision {
            options.supervision = supervision.rules()?;
        }
        Ok(options)
    }

    pub fn population(&self, actor: &Actor) -> Result<Population, Error> {
        let Self { count, seed, room_for_births, lookahead, max_delay, resources, .. } = *self;
        let round_settings = self.settings.as_ref().filter(|_| self.is_in_rounds);
        Ok(match (self.states.as_deref().map(Vec::from), self.key, round_settings) {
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
                    setup: RoundSetup {
                        space,
                        settings,
                        seed,
                        room_for_births,
                        lookahead,
                        max_delay,
                        resources,
                    },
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
            (.., Some((radius, corners, wraps))) => Space::Nearby { radius, corners, wraps },
            _ => Space::None,
        })
    }
}

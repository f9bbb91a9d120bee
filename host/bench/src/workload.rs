//! What is measured: a set-up, and an iteration that runs many times.

use std::fmt;
use std::rc::Rc;

use warpring_core::Actor;
use warpring_runtime::{
    Backend, Error, Kernel, LaunchOptions, Program, Runtime, RuntimeBuilder, Tier, Verification,
    block_on,
};

use super::{LaunchShape, Sample};

/// A workload's size for each kind of run. What it counts is up to the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// In an ordinary run.
    pub full: u32,
    /// With [`Settings::quick`](super::Settings::quick).
    pub quick: u32,
    /// On the PTX simulator, which is thousands of times slower than a GPU.
    pub simulated: u32,
}

/// One iteration of a workload that has been set up. Dropping it is the tear-down.
pub(crate) type Iterate<'a> = Box<dyn FnMut(&mut Sample) -> Result<(), Error> + 'a>;

type SetUp = dyn for<'a> Fn(&mut Setup<'a>) -> Result<Iterate<'a>, Error>;

pub(crate) enum Body {
    Actors(Program, Box<SetUp>),
    /// Plain CUDA with no runtime, for this scale.
    Reference(fn(u32) -> Result<(LaunchShape, Iterate<'static>), Error>),
}

/// Something to measure, which gives one row for each back end and tier.
#[must_use]
pub struct Workload {
    pub(crate) name: String,
    pub(crate) body: Body,
    pub(crate) scale: Scale,
    pub(crate) timing_scope: String,
    pub(crate) is_throughput: bool,
    pub(crate) is_slow: bool,
    pub(crate) configure: Box<dyn Fn(RuntimeBuilder) -> RuntimeBuilder>,
}

impl Workload {
    /// `set_up` launches the actors on a new runtime, and returns the state that each call of
    /// `iterate` gets, the oracle's included. Afterwards the state is dropped and the runtime shut
    /// down. None of that is timed.
    pub fn new<S: 'static>(
        name: &str,
        program: Program,
        set_up: impl AsyncFn(&mut Setup<'_>) -> Result<S, Error> + 'static,
        iterate: impl AsyncFn(&mut S, &Runtime, &mut Sample) -> Result<(), Error> + 'static,
    ) -> Self {
        let iterate = Rc::new(iterate);
        let set_up: Box<SetUp> = Box::new(move |setup| {
            let (runtime, iterate) = (setup.runtime, Rc::clone(&iterate));
            let mut state = block_on(set_up(setup))?;
            Ok(Box::new(move |sample| block_on(iterate(&mut state, runtime, sample))))
        });
        Self::with_body(name, Body::Actors(program, set_up))
    }

    pub(crate) fn with_body(name: &str, body: Body) -> Self {
        Self {
            name: name.into(),
            body,
            scale: Scale { full: 1, quick: 1, simulated: 1 },
            timing_scope: "host clock".into(),
            is_throughput: false,
            is_slow: false,
            configure: Box::new(|builder| builder),
        }
    }

    /// The `workload` of its rows.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets what [`Setup::scale`] gives. The default is 1.
    pub fn scale(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    /// Says in the rows what is inside the timing, and what one operation is.
    pub fn timing_scope(self, scope: &str) -> Self {
        Self { timing_scope: scope.into(), ..self }
    }

    /// Marks this as a measure of throughput, so that a comparison of tiers holds it to their limits:
    /// 97% of Production for Observable, and on the CPU 10% for Checked.
    pub fn throughput(self) -> Self {
        Self { is_throughput: true, ..self }
    }

    /// Says that an iteration takes seconds. It then has at most one to warm up, and five that are measured.
    pub fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    /// Changes the runtime's settings, except its back end.
    pub fn runtime(self, configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + 'static) -> Self {
        Self { configure: Box::new(configure), ..self }
    }
}

impl fmt::Debug for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Workload").field(&self.name).finish()
    }
}

/// What a workload's set-up works with.
pub struct Setup<'a> {
    runtime: &'a Runtime,
    tier: Tier,
    scale: u32,
    pub(crate) shape: Option<LaunchShape>,
    pub(crate) verifications: Vec<Box<dyn Fn() -> Option<Verification>>>,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(runtime: &'a Runtime, tier: Tier, scale: u32) -> Self {
        Self { runtime, tier, scale, shape: None, verifications: Vec::new() }
    }

    /// The row's runtime.
    pub fn runtime(&self) -> &'a Runtime {
        self.runtime
    }

    /// The row's tier.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The member of the workload's [`Scale`] that applies.
    pub fn scale(&self) -> u32 {
        self.scale
    }

    /// Launches a kernel at the row's tier, and [watches](Self::watch) it.
    ///
    /// # Errors
    ///
    /// As for [`Runtime::launch_actors`].
    pub async fn launch<A: Actor>(
        &mut self,
        name: &str,
        count: u32,
        options: LaunchOptions<A>,
    ) -> Result<Kernel<A>, Error> {
        let kernel = self.runtime.launch_actors(name, count, options.tier(self.tier)).await?;
        self.watch(&kernel);
        Ok(kernel)
    }

    /// Counts a kernel in the row's launch shape, and fails the row if the Checked tier finds a
    /// mismatch in it. This is for kernels that other code launches.
    pub fn watch<A: Actor, K>(&mut self, kernel: &Kernel<A, K>) {
        let kernel = kernel.untyped().clone();
        let threads_per_worker = if self.runtime.backend() == Backend::Cuda { 32 } else { 1 };
        let none = LaunchShape { actors: 0, workers: 0, threads_per_worker };
        let shape = self.shape.get_or_insert(none);
        shape.actors += u64::from(kernel.actors());
        shape.workers += kernel.workers();
        self.verifications.push(Box::new(move || kernel.verification()));
    }
}

impl fmt::Debug for Setup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Setup"))
            .field("tier", &self.tier)
            .field("scale", &self.scale)
            .finish_non_exhaustive()
    }
}

//! Times a kernel in rounds beside a plain loop that does the same work.

use std::time::{Duration, Instant};

use warpring::bench::{Sample, Setup, Workload};
use warpring::untyped::{AnyKernel, Goal};
use warpring::{Backend, Ensemble, Error, Program, RoundOptions, Runtime, include_program};
use warpring_actors::InRounds;
use warpring_core::rounds::Rounds;

pub const PROGRAM: Program = include_program!(InRounds);

pub fn scoped(workload: Workload, scope: &str) -> Workload {
    let scope = format!("host clock, {scope}; on one CPU thread, or on the GPU");
    workload.runtime(|builder| builder.threads(1)).timing_scope(&scope)
}

/// The same members in the row's runtime and, if that is on the CPU, in one with two threads and in one with all cores. Most rows have one member.
pub struct Contenders<A> {
    pub ensembles: Vec<Ensemble<A>>,
    others: Vec<Runtime>,
}

impl<A: Rounds> Contenders<A> {
    /// `members` gives each one's first states and options.
    pub async fn set_up<S, M>(setup: &mut Setup<'_>, members: impl Fn() -> M) -> Result<Self, Error>
    where
        S: IntoIterator<Item = A>,
        M: IntoIterator<Item = (S, RoundOptions<A>)>,
    {
        let build =
            |threads| Runtime::builder(PROGRAM).backend(Backend::Cpu).threads(threads).build();
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let threads = [2].into_iter().chain((cores > 2).then_some(cores));
        let others = threads.filter(|_| setup.runtime().backend() == Backend::Cpu).map(build);
        let mut contenders =
            Self { ensembles: Vec::new(), others: others.collect::<Result<_, _>>()? };
        contenders.launch(setup.runtime(), members).await?;
        setup.watch(&contenders.ensembles[0].members()[0]);
        Ok(contenders)
    }

    /// Replaces the members.
    pub async fn launch<S, M>(
        &mut self,
        runtime: &Runtime,
        members: impl Fn() -> M,
    ) -> Result<(), Error>
    where
        S: IntoIterator<Item = A>,
        M: IntoIterator<Item = (S, RoundOptions<A>)>,
    {
        for ensemble in self.ensembles.drain(..) {
            for member in ensemble.members() {
                member.terminate().await?;
            }
        }
        for runtime in [runtime].into_iter().chain(&self.others) {
            self.ensembles.push(runtime.launch_ensemble("actors", members()).await?);
        }
        Ok(())
    }

    /// Times `plain`, which returns how many operations it has done, and then a run in each runtime. Returns the states
    /// in each, member after member.
    pub async fn race(
        &self,
        sample: &mut Sample,
        goal: impl Into<Goal>,
        plain: impl FnOnce() -> u64,
    ) -> Result<Vec<Vec<A>>, Error> {
        let (goal, start, mut found) = (goal.into(), Instant::now(), Vec::new());
        let operations = plain();
        let plain_time = start.elapsed().max(Duration::from_nanos(1));
        let figures = ["over_plain", "over_plain_on_two_threads", "over_plain_on_all_cores"];
        for (ensemble, figure) in self.ensembles.iter().zip(figures) {
            let members = Vec::from_iter(ensemble.members().iter().map(|it| it.untyped().clone()));
            let start = Instant::now();
            match &members[..] {
                [only] => drop(only.run(goal).await?),
                all => drop(AnyKernel::run_together(all, goal).await?),
            }
            let (time, mut states) = (start.elapsed(), Vec::new());
            if found.is_empty() {
                sample.record(operations, time);
            }
            sample.figure(figure, time.div_duration_f64(plain_time));
            for member in ensemble.members() {
                states.extend(member.states().await?);
            }
            found.push(states);
        }
        Ok(found)
    }
}

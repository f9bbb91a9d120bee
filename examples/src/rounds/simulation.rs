//! What the examples in rounds share: the run with its progress bar, a checkpoint on the way, and the timing.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use warpring::{
    Checkpoint, Ensemble, Program, RoundKernel, RoundOptions, RoundReport, Runtime, include_program,
};
use warpring_core::rounds::Rounds;
use warpring_example_actors::InRounds;

use crate::setup::Setup;

const PROGRAM: Program = include_program!(InRounds);
const NAME: &str = "actors";

#[derive(clap::Args, Clone, Copy)]
pub struct Checks {
    /// Save a checkpoint after this many rounds, and go on from it in a new runtime
    #[arg(long, value_name = "N")]
    checkpoint_after: Option<u64>,
    /// Do not check the result against a plain sequential program
    #[arg(long)]
    no_check: bool,
}

pub struct Simulation<'a, A> {
    /// The first member. Most examples have no other.
    pub kernel: RoundKernel<A>,
    pub ensemble: Ensemble<A>,
    runtime: Runtime,
    setup: &'a Setup,
    checks: Checks,
    progress: ProgressBar,
    /// How long the rounds have taken.
    time: Duration,
}

impl<'a, A: Rounds> Simulation<'a, A> {
    /// `rounds` is how many there will be, if that is known.
    pub async fn launch(
        setup: (&'a Setup, Checks),
        states: impl IntoIterator<Item = A>,
        options: RoundOptions<A>,
        rounds: Option<u64>,
    ) -> Result<Self> {
        Self::launch_members(setup, [(states, options)], rounds).await
    }

    pub async fn launch_members(
        (setup, checks): (&'a Setup, Checks),
        members: impl IntoIterator<Item = (impl IntoIterator<Item = A>, RoundOptions<A>)>,
        rounds: Option<u64>,
    ) -> Result<Self> {
        let runtime = setup.runtime_of(PROGRAM)?;
        eprintln!("back end: {} ({})", runtime.backend(), runtime.device_name());
        let ensemble = runtime.launch_ensemble(NAME, members).await?;
        let kernel = ensemble.members()[0].clone();
        // It draws nothing unless stderr is a terminal.
        let progress = match rounds {
            Some(rounds) => ProgressBar::new(rounds).with_style(ProgressStyle::with_template(
                "{wide_bar} round {pos} of {len}, {eta} left",
            )?),
            None => ProgressBar::no_length()
                .with_style(ProgressStyle::with_template("{spinner} round {pos}")?),
        };
        Ok(Self { kernel, ensemble, runtime, setup, checks, progress, time: Duration::ZERO })
    }

    /// Runs until this many rounds are complete, or all actors sleep. `each` gets the report of each round.
    pub async fn run_to(
        &mut self,
        end: u64,
        mut each: impl FnMut(RoundReport<A::Total>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let (done, start) = (self.kernel.last_round()?.rounds, Instant::now());
            let stop = self.checks.checkpoint_after.take_if(|after| *after < end);
            let mut reports = self.kernel.start(stop.unwrap_or(end) - done).await?;
            while let Some(report) = reports.next().await.transpose()? {
                self.progress.set_position(report.rounds);
                each(report)?;
            }
            self.time += start.elapsed();
            if stop.is_none() {
                return Ok(());
            }
            self.move_to_new_runtime().await?;
        }
    }

    /// Runs until this simulated time. For a progress bar or a checkpoint, it goes there in 200 steps.
    pub async fn run_until(&mut self, time: u64) -> Result<()> {
        loop {
            let (start, stop) = (Instant::now(), self.checks.checkpoint_after);
            let mut last = self.kernel.last_round()?;
            if stop.is_none() && self.progress.is_hidden() {
                last = self.kernel.run_until(time).await?;
            }
            while last.time < time && !last.is_asleep && stop.is_none_or(|stop| last.rounds < stop)
            {
                last = self
                    .kernel
                    .run_until(time.min(last.time.saturating_add(1 + time / 200)))
                    .await?;
                self.progress.set_position(last.rounds);
            }
            self.time += start.elapsed();
            if self.checks.checkpoint_after.take_if(|stop| last.rounds >= *stop).is_none() {
                return Ok(());
            }
            self.move_to_new_runtime().await?;
        }
    }

    /// Runs each member for this many rounds or until it has finished, and returns all their reports.
    pub async fn run_members(&mut self, rounds: u64) -> Result<Vec<Vec<RoundReport<A::Total>>>> {
        let (start, stop) =
            (Instant::now(), self.checks.checkpoint_after.take_if(|after| *after < rounds));
        let mut table = self.ensemble.run(stop.unwrap_or(rounds)).await?;
        self.time += start.elapsed();
        if let Some(stop) = stop {
            self.move_to_new_runtime().await?;
            let start = Instant::now();
            for (row, more) in table.iter_mut().zip(self.ensemble.run(rounds - stop).await?) {
                // A new run makes a member that had finished go on for a round.
                if !row.last().is_some_and(|last| last.is_finished) {
                    row.extend(more);
                }
            }
            self.time += start.elapsed();
        }
        Ok(table)
    }

    async fn move_to_new_runtime(&mut self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("checkpoint");
        self.runtime.checkpoint(&path, &[]).await?;
        self.runtime.shutdown().await?;
        self.runtime = self.setup.runtime_of(PROGRAM)?;
        self.runtime.restore(Checkpoint::open(&path, PROGRAM)?).await?;
        self.ensemble = self.runtime.ensemble(NAME)?;
        self.kernel = self.ensemble.members()[0].clone();
        let rounds = self.kernel.last_round()?.rounds;
        self.progress.suspend(|| eprintln!("restored from a checkpoint of {rounds} rounds"));
        Ok(())
    }

    pub fn is_checked(&self) -> bool {
        !self.checks.no_check
    }

    /// Ends the runtime, and runs the plain program unless told not to. `agrees` judges its result.
    pub async fn finish<T>(
        self,
        plain: impl FnOnce() -> T,
        agrees: impl FnOnce(T) -> bool,
    ) -> Result<()> {
        self.progress.finish_and_clear();
        eprintln!("{} rounds in {:.3?}", self.kernel.last_round()?.rounds, self.time);
        self.runtime.shutdown().await?;
        if !self.checks.no_check {
            let start = Instant::now();
            let result = plain();
            eprintln!("the plain program took {:.3?}", start.elapsed());
            ensure!(agrees(result), "the result differs from the plain program's");
            eprintln!("all checks passed");
        }
        Ok(())
    }
}

//! Runs of a kernel's rounds.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Poll;

use event_listener::{Event, EventListener};
use warpring_core::Data;
use warpring_core::raw::RoundRecord;

use super::AnyKernel;
use super::values::checked;
use crate::engine::Engine;
use crate::kernel::FrozenRounds;
use crate::model::feed::Source;
use crate::model::{Error, Feed, RoundReport};
use crate::services::{Goal, Reports, Runs};
use crate::util::fork::Process;

/// The report of a round, with the bytes of its total and zeros after them.
pub type Report = RoundReport<[u8; RoundRecord::MAX_TOTAL]>;

/// The calls of a [`RoundKernel`](crate::RoundKernel). Each also fails if the kernel does not move in rounds.
impl AnyKernel {
    /// Runs rounds, and returns the report of the last.
    pub async fn run(&self, goal: impl Into<Goal>) -> Result<Report, Error> {
        self.run_as(goal.into()).await
    }

    /// Starts a run, and gives the report of each of its rounds.
    pub async fn start(&self, goal: impl Into<Goal>) -> Result<Feed<Result<Report, Error>>, Error> {
        self.begin(goal.into(), Reports::Feed).await
    }

    /// Runs the rounds of several kernels side by side, and returns all of each one's reports.
    pub async fn run_together(kernels: &[Self], goal: Goal) -> Result<Vec<Vec<Report>>, Error> {
        Self::run_together_as(kernels, goal).await
    }

    /// The settings that the rounds have now.
    pub async fn round_settings(&self) -> Result<Vec<u8>, Error> {
        self.between_rounds(Change::None).await
    }

    /// Replaces the settings, between two rounds.
    pub async fn set_round_settings(&self, settings: &[u8]) -> Result<(), Error> {
        let layout =
            self.actor_type().rounds.filter(|_| self.runs().is_ok()).map(|types| types.settings);
        let settings = layout.map(|layout| checked(layout, settings, 1)).transpose()?;
        self.between_rounds(Change::Settings(settings.unwrap_or_default().into())).await.map(drop)
    }

    /// Wakes every actor for the next round.
    pub async fn wake_all(&self) -> Result<(), Error> {
        self.between_rounds(Change::WakeAll).await.map(drop)
    }

    /// Pauses the rounds. Once the current round is over, it returns the last round's report.
    pub async fn pause(&self) -> Result<Report, Error> {
        self.pause_as().await
    }

    /// Lets the rounds go on.
    pub fn resume(&self) -> Result<(), Error> {
        self.runs()?.set_paused(false);
        self.live().life.probe();
        Ok(())
    }

    /// Ends the run, if there is one, and returns the report of the last round.
    pub async fn cancel(&self) -> Result<Report, Error> {
        self.cancel_as().await
    }
}

enum Change {
    None,
    /// A valid value of the settings' type.
    Settings(Vec<u8>),
    WakeAll,
}

/// In these calls, `T` is the type of the kernel's total, or an array of bytes.
impl AnyKernel {
    pub(crate) async fn run_as<T: Data>(&self, goal: Goal) -> Result<RoundReport<T>, Error> {
        self.begin(goal, Reports::Last).await?.next().await.unwrap_or_else(|| Err(Error::forked()))
    }

    pub(crate) async fn run_together_as<T: Data>(
        kernels: &[Self],
        goal: Goal,
    ) -> Result<Vec<Vec<RoundReport<T>>>, Error> {
        let (mut runs, mut table) = (Vec::new(), Vec::new());
        for kernel in kernels {
            runs.push(kernel.begin(goal, Reports::Table).await?);
        }
        for run in &mut runs {
            table.push(futures_lite::StreamExt::try_collect(run).await?);
        }
        Ok(table)
    }

    /// Makes a change while the kernel is frozen. With `Change::None`, it returns the settings.
    async fn between_rounds(&self, change: Change) -> Result<Vec<u8>, Error> {
        self.runs()?;
        let kernel = Arc::clone(&self.pin.kernel);
        let work = async move |engine: Arc<Engine>| {
            let _thaw = kernel.freeze_running().await?;
            // SAFETY: the kernel is frozen, under the freeze lock.
            let rounds =
                unsafe { FrozenRounds::of(&kernel, &engine.executor) }.ok_or(Error::Stopped)?;
            match change {
                Change::None => return rounds.settings().await,
                Change::Settings(settings) => rounds.set_settings(&settings).await?,
                Change::WakeAll => rounds.wake_all().await?,
            }
            Ok(Vec::new())
        };
        self.pin.engine.with_freeze_lock(work).await
    }

    pub(crate) async fn begin<T: Data>(
        &self,
        goal: Goal,
        reports: Reports,
    ) -> Result<Feed<Result<RoundReport<T>, Error>>, Error> {
        let runs = self.runs()?;
        let number = loop {
            let changed = runs.changed.listen();
            match runs.start(goal, reports) {
                Poll::Ready(number) => break number?,
                Poll::Pending if self.ports().is_at_rest() => changed.await,
                Poll::Pending => self.stopped().await?,
            }
        };
        self.live().life.probe();
        Ok(Feed::of(Run { kernel: self.clone(), number, total: PhantomData }, Process::current()))
    }

    pub(crate) async fn pause_as<T: Data>(&self) -> Result<RoundReport<T>, Error> {
        self.runs()?.set_paused(true);
        self.stop_rounds().await
    }

    pub(crate) async fn cancel_as<T: Data>(&self) -> Result<RoundReport<T>, Error> {
        self.runs()?.cancel();
        self.stop_rounds().await
    }

    pub(crate) fn last_round_as<T: Data>(&self) -> Result<RoundReport<T>, Error> {
        let runs = self.runs()?;
        runs.check().map(|()| RoundReport::new(&runs.last()))
    }

    async fn stop_rounds<T: Data>(&self) -> Result<RoundReport<T>, Error> {
        self.live().life.probe();
        self.stopped().await?;
        self.last_round_as()
    }

    async fn stopped(&self) -> Result<(), Error> {
        let (life, runs) = (&self.live().life, self.runs()?);
        life.unless_stalled(|| runs.has_stopped() || life.has_ended()).await
    }

    pub(crate) fn runs(&self) -> Result<&Runs, Error> {
        self.pin.engine.check()?;
        self.live().services.runs.as_ref().ok_or_else(|| {
            Error::Invalid(format!("kernel {:?} was not launched by `launch_rounds`", self.name()))
        })
    }
}

/// The source of a run's feed. It keeps the kernel alive.
struct Run<T> {
    kernel: AnyKernel,
    number: u64,
    total: PhantomData<fn() -> T>,
}

impl<T: Data> Source<Result<RoundReport<T>, Error>> for Run<T> {
    fn take(&self) -> Poll<Option<Result<RoundReport<T>, Error>>> {
        let Ok(runs) = self.kernel.runs() else {
            return Poll::Ready(None);
        };
        let (next, has_ordered) = runs.next(self.number);
        if has_ordered {
            self.kernel.live().life.probe();
        }
        next.map(|item| item.map(|record| record.map(|record| RoundReport::new(&record))))
    }

    fn listen(&self) -> EventListener {
        self.kernel.runs().map_or_else(|_| Event::new().listen(), |runs| runs.changed.listen())
    }
}

impl<T> Drop for Run<T> {
    fn drop(&mut self) {
        if self.kernel.runs().is_ok_and(|runs| runs.release(self.number)) {
            self.kernel.live().life.probe();
        }
    }
}

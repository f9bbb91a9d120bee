//! Runs of a kernel's rounds.

use std::marker::PhantomData;
use std::task::Poll;

use event_listener::{Event, EventListener};
use warpring_core::Data;
use warpring_core::raw::RoundRecord;

use super::AnyKernel;
use crate::model::feed::Source;
use crate::model::{Error, Feed, RoundReport};
use crate::services::Runs;
use crate::util::fork::Process;

/// The report of a round, with the bytes of its total and zeros after them.
pub type Report = RoundReport<[u8; RoundRecord::MAX_TOTAL]>;

/// The calls of a [`RoundKernel`](crate::RoundKernel). Each also fails if the kernel does not move in rounds.
impl AnyKernel {
    /// Runs this many rounds, and returns the report of the last.
    pub async fn run(&self, rounds: u64) -> Result<Report, Error> {
        self.run_as(rounds).await
    }

    /// Starts a run, and gives the report of each of its rounds.
    pub async fn start(&self, rounds: u64) -> Result<Feed<Result<Report, Error>>, Error> {
        self.begin(rounds, true).await
    }

    /// Holds the rounds, and returns the report of the last once the current one is over.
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

/// In these calls, `T` is the type of the kernel's total, or an array of bytes.
impl AnyKernel {
    pub(crate) async fn run_as<T: Data>(&self, rounds: u64) -> Result<RoundReport<T>, Error> {
        self.begin(rounds, false).await?.next().await.unwrap_or_else(|| Err(Error::forked()))
    }

    pub(crate) async fn begin<T: Data>(
        &self,
        rounds: u64,
        reports_each: bool,
    ) -> Result<Feed<Result<RoundReport<T>, Error>>, Error> {
        let runs = self.runs()?;
        let number = loop {
            let changed = runs.changed.listen();
            match runs.start(rounds, reports_each) {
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

//! Kernels whose actors move in rounds, and their runs.

use warpring_core::raw::canonical_bytes;
use warpring_core::rounds::Rounds;

use super::Kernel;
use super::kind::InRounds;
use crate::model::{Error, Feed, RoundReport};
use crate::services::{Goal, Reports};
use crate::util::decode;

/// A handle to a kernel whose actors move in [rounds](warpring_core::rounds).
///
/// Between two rounds its actors handle their messages, and their
/// [states](Kernel::states) can be read or [saved](crate::Runtime::checkpoint), even while a run is under way.
///
/// ```
/// # use warpring_core::prelude::*;
/// use warpring::{Program, RoundOptions, Runtime};
/// use warpring_core::rounds::{Round, Rounds, Sum};
///
/// /// Takes the mean of its two neighbours in a ring.
/// #[data]
/// pub struct Rod { heat: f32 }
///
/// impl Rounds for Rod {
///     type Space = ();
///     type View = f32;
///     type Push = ();
///     type Total = Sum<f32>;
///     type Settings = ();
///
///     fn view(&self) -> f32 {
///         self.heat
///     }
///
///     fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
///         let beside = |step| round.view((round.index() + step) % round.slots());
///         self.heat = (beside(1) + beside(round.slots() - 1)) / 2.0;
///         round.add(Sum(self.heat));
///         Ok(())
///     }
/// }
///
/// actor!(Rod; rounds);
/// program!(Heat: Rod);
///
/// # warpring::block_on(async {
/// let runtime = Runtime::builder(Program::cpu_only::<Heat>()).build()?;
/// let states = [64.0, 0.0, 0.0, 0.0, 0.0].map(|heat| Rod { heat });
/// let rods = runtime.launch_rounds("rods", states, RoundOptions::default()).await?;
/// assert_eq!(rods.run(2).await?.total, Sum(64.0));
/// assert_eq!(rods.states().await?[0].heat, 32.0);
/// # runtime.shutdown().await })?;
/// # Ok::<(), warpring::Error>(())
/// ```
pub type RoundKernel<A> = Kernel<A, InRounds>;

impl<A: Rounds> RoundKernel<A> {
    /// Runs this many rounds, and returns the report of the last. It stops sooner if all actors are asleep, if a
    /// total [says so](Rounds::is_finished), or if it is [cancelled](Self::cancel). Pass `u64::MAX` for no other limit.
    ///
    /// The first round comes after the messages that the host has sent so far. If the future is dropped, the run
    /// stops after the current round.
    ///
    /// # Errors
    ///
    /// [`Error::Round`] if a handler fails, or has before. Also if another run is under way, the kernel ends or
    /// stalls, or the device is lost.
    pub async fn run(&self, rounds: u64) -> Result<RoundReport<A::Total>, Error> {
        self.untyped.run_as(Goal::rounds(rounds)).await
    }

    /// Like [`run`](Self::run), until everything before this simulated [time](warpring_core::rounds::Round::time) has
    /// happened. The clock then stands at that time, unless a total or a cancellation has ended the run sooner.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_until(&self, time: u64) -> Result<RoundReport<A::Total>, Error> {
        self.untyped.run_as(Goal::until(time)).await
    }

    /// Starts such a [run](Self::run), and gives the report of each of its rounds. The feed ends after an error.
    ///
    /// No report is dropped: the rounds wait for a reader that is 4,096 behind. Dropping the feed stops the run.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn start(
        &self,
        rounds: u64,
    ) -> Result<Feed<Result<RoundReport<A::Total>, Error>>, Error> {
        self.untyped.begin(Goal::rounds(rounds), Reports::Feed).await
    }

    /// Like `start`, for a run [until](Self::run_until) a simulated time.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn start_until(
        &self,
        time: u64,
    ) -> Result<Feed<Result<RoundReport<A::Total>, Error>>, Error> {
        self.untyped.begin(Goal::until(time), Reports::Feed).await
    }

    /// Replaces the [settings](warpring_core::rounds::Round::settings), between two rounds. It wakes nobody.
    ///
    /// # Errors
    ///
    /// If the kernel has ended or stalled, or the device was lost.
    pub async fn set_settings(&self, mut settings: A::Settings) -> Result<(), Error> {
        self.untyped.set_round_settings(canonical_bytes(&mut settings)).await
    }

    /// The settings that the rounds have now.
    ///
    /// # Errors
    ///
    /// As for [`set_settings`](Self::set_settings).
    pub async fn settings(&self) -> Result<A::Settings, Error> {
        Ok(decode(&self.untyped.round_settings().await?))
    }

    /// Wakes every actor for the next round, as after a change of settings that sleepers are to notice.
    ///
    /// # Errors
    ///
    /// As for [`set_settings`](Self::set_settings).
    pub async fn wake_all(&self) -> Result<(), Error> {
        self.untyped.wake_all().await
    }

    /// Pauses the rounds. Once the current round is over, it returns the last round's report. The actors go on handling
    /// messages. A run that is under way or starts later waits for [`resume`](Self::resume).
    ///
    /// # Errors
    ///
    /// If a round has failed, the kernel has stalled, or the device was lost.
    pub async fn pause(&self) -> Result<RoundReport<A::Total>, Error> {
        self.untyped.pause_as().await
    }

    /// Lets the rounds go on, after the messages that the host has sent so far.
    pub fn resume(&self) {
        // It fails only in a child of `fork`, where no round runs.
        _ = self.untyped.resume();
    }

    /// Ends the run, if there is one, and returns the report of the last round once the current one is over. The future
    /// or feed of that run gets no error, and another run can go on from there.
    ///
    /// # Errors
    ///
    /// As for [`pause`](Self::pause).
    pub async fn cancel(&self) -> Result<RoundReport<A::Total>, Error> {
        self.untyped.cancel_as().await
    }

    /// The report of the latest round that the host has heard of.
    ///
    /// # Errors
    ///
    /// If a round has failed.
    pub fn last_round(&self) -> Result<RoundReport<A::Total>, Error> {
        self.untyped.last_round_as()
    }
}

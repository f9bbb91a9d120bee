//! Many runs of one model, side by side.

use std::fmt;

use warpring_core::rounds::Rounds;

use super::{RoundKernel, RoundOptions, Runtime};
use crate::model::{Error, RoundReport};
use crate::services::Goal;
use crate::untyped::AnyKernel;

/// Kernels of one actor type that run together, such as the points of a sweep over a parameter.
///
/// Each *member* is an ordinary [`RoundKernel`] with its own states, settings and seed, so it gives the same bits as it
/// does alone. On a GPU the members share one CUDA launch, and on the CPU each keeps to one thread while all have work.
pub struct Ensemble<A> {
    members: Vec<RoundKernel<A>>,
}

impl Runtime {
    /// Launches a member for each pair of first states and options. Member `n` is the kernel `"{name}/{n}"`.
    ///
    /// # Errors
    ///
    /// If there is no member, and as for [`launch_rounds`](Self::launch_rounds). No member is then left.
    pub async fn launch_ensemble<A: Rounds, S: IntoIterator<Item = A>>(
        &self,
        name: &str,
        members: impl IntoIterator<Item = (S, RoundOptions<A>)>,
    ) -> Result<Ensemble<A>, Error> {
        let mut launched = Vec::new();
        for (number, (states, options)) in members.into_iter().enumerate() {
            launched.push(self.launch_rounds(&format!("{name}/{number}"), states, options).await?);
        }
        match launched.is_empty() {
            true => Err(Error::Invalid("an ensemble needs at least one member".into())),
            false => Ok(Ensemble { members: launched }),
        }
    }

    /// A new handle to the running ensemble of this name, as after a restore.
    ///
    /// # Errors
    ///
    /// As for [`round_kernel`](Self::round_kernel), for its first member.
    pub fn ensemble<A: Rounds>(&self, name: &str) -> Result<Ensemble<A>, Error> {
        let member = |number: usize| self.round_kernel(&format!("{name}/{number}"));
        let others = (1..).map_while(|number| member(number).ok());
        Ok(Ensemble { members: [member(0)?].into_iter().chain(others).collect() })
    }
}

impl<A: Rounds> Ensemble<A> {
    /// The members, to read their states or change their settings.
    pub fn members(&self) -> &[RoundKernel<A>] {
        &self.members
    }

    /// [Runs](RoundKernel::run) each member for this many rounds. The table has a row for each member, with the report of
    /// each of its rounds. A member that stops sooner has a shorter row.
    ///
    /// # Errors
    ///
    /// The error of the first member whose run fails. The later members then stop after their current rounds.
    pub async fn run(&self, rounds: u64) -> Result<Vec<Vec<RoundReport<A::Total>>>, Error> {
        self.run_to(Goal::rounds(rounds)).await
    }

    /// Like `run`, but each member runs [until](RoundKernel::run_until) a simulated time.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_until(&self, time: u64) -> Result<Vec<Vec<RoundReport<A::Total>>>, Error> {
        self.run_to(Goal::until(time)).await
    }

    async fn run_to(&self, goal: Goal) -> Result<Vec<Vec<RoundReport<A::Total>>>, Error> {
        let members = Vec::from_iter(self.members.iter().map(|member| member.untyped.clone()));
        AnyKernel::run_together_as(&members, goal).await
    }
}

impl<A> Clone for Ensemble<A> {
    fn clone(&self) -> Self {
        Self { members: self.members.clone() }
    }
}

impl<A> fmt::Debug for Ensemble<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ensemble").field("members", &self.members.len()).finish()
    }
}

//! Tells when nothing is under way in a whole runtime.

use std::time::Duration;

use super::{Engine, Registry};
use crate::model::Error;
use crate::util::{Deadline, Spin, cooperate};

/// How long `quiescence` spins before it sleeps. The shortest sleep takes about as long.
const SPIN: Duration = Duration::from_micros(50);

impl Engine {
    /// Whether, at some moment during this call, no message was queued, being handled or on its way.
    pub(super) fn is_quiet(&self, registry: &Registry) -> Result<bool, Error> {
        let ports = || registry.kernels().map(|kernel| &kernel.ports);
        ports().try_for_each(|ports| ports.check())?;
        // A cheap test comes first, since `while_still` holds up the services.
        if !ports().all(|ports| ports.has_no_mail()) {
            return Ok(false);
        }
        Ok(self.services.while_still(|| {
            // Finished work is counted before started work, so that none under way is missed: see `port/counts.rs`.
            let ends: u64 = ports().map(|ports| ports.summed_ends()).sum();
            let starts = ports()
                .map(|ports| ports.summed_starts())
                .fold(registry.unmatched_starts, u64::wrapping_add);
            starts == ends && !ports().any(|ports| ports.has_backlog())
        }))
    }

    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        cooperate(16).await;
        let mut quiet = Ok(false);
        let (alarm, review) = (&self.services.alarm, self.services.alarm.fresh_review());
        let mut is_over = || {
            quiet = self.registry().and_then(|registry| self.is_quiet(&registry));
            if quiet == Ok(false) && alarm.has_reached(review) {
                quiet = self.shortage(true).map_or(Ok(false), Err);
            }
            quiet != Ok(false)
        };
        let mut spin = Spin::new(SPIN.min(timeout));
        while !is_over() {
            if !spin.again() {
                Deadline::after(timeout).poll(is_over).await;
                break;
            }
        }
        if quiet? { Ok(()) } else { Err(self.shortage(false).unwrap_or(Error::TimedOut)) }
    }

    /// Fails if there have been dead letters since the last call.
    pub fn check_for_loss(&self) -> Result<(), Error> {
        let mut registry = self.registry()?;
        let dead = registry.dead
            + registry.kernels().map(|kernel| kernel.ports.stats().dead()).sum::<u64>();
        let first = self.services.notices.take_first_death();
        match dead - std::mem::replace(&mut registry.reported_dead, dead) {
            0 => Ok(()),
            count => Err(Error::DeadLetters {
                count,
                first: first.unwrap_or_else(|| "it has not been reported yet".into()),
            }),
        }
    }
}

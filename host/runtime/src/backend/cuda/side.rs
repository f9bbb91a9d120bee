//! The requests that the service thread serves while its grid stays, one at a time and in their order.

use std::time::{Duration, Instant};

use super::DriverRequest;
use super::launch::Launch;
use super::router::RouterRequest;
use super::service::fail;
use super::session::Stream;

/// The router's jobs for one bulk call follow each other within this time. So after one starts, the service thread does
/// not sleep for this long.
const BETWEEN_JOBS: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct SideStream {
    /// The router's job that is under way. The thread does not wait for it, since it may not fit until the grid leaves.
    job: Option<RouterRequest>,
    last_start: Option<Instant>,
}

impl SideStream {
    /// Ends the router's job if it is over, and then starts the next request if `takes_more`. Returns
    /// whether there was a job or a request.
    pub fn serve(&mut self, launch: &Launch<'_>, takes_more: bool) -> bool {
        let (&Launch { session, shared, limits, .. }, had_job) = (launch, self.job.is_some());
        let fail = |reason| fail(shared, launch.jobs, reason);
        if had_job {
            match session.is_idle(Stream::Side) {
                Ok(false) => return true,
                result => self
                    .job
                    .take()
                    .into_iter()
                    .for_each(|job| job.end(result.clone().map(drop), fail)),
            }
        }
        match takes_more.then(|| shared.take_for_side(limits)).flatten() {
            Some(DriverRequest::Copy(copy)) => copy.serve(session, Stream::Side, fail),
            Some(DriverRequest::Route(job)) => {
                match job.start(session, Stream::Side, limits.router_blocks) {
                    Ok(()) => (self.job, self.last_start) = (Some(job), Some(Instant::now())),
                    failure => job.end(failure, fail),
                }
            }
            _ => return had_job,
        }
        true
    }

    /// Ends the router's job, if there is one. If the device `is_healthy` this waits for the job, and otherwise fails it.
    pub fn finish(&mut self, launch: &Launch<'_>, is_healthy: bool) {
        if let Some(job) = self.job.take() {
            let result = if is_healthy {
                launch.session.wait_for(Stream::Side)
            } else {
                launch.session.has_left().and(Err("the router has not finished".into()))
            };
            job.end(result, |reason| fail(launch.shared, launch.jobs, reason));
        }
    }

    pub fn expects_work(&self, now: Instant) -> bool {
        self.last_start.is_some_and(|start| now.saturating_duration_since(start) < BETWEEN_JOBS)
    }
}

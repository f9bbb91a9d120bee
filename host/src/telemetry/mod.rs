//! What the features `tracing` and `metrics` report. Without them, these functions do nothing.

#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

#[cfg(feature = "metrics")]
pub(crate) mod metrics;

use std::path::Path;

use crate::backend::Executor;
use crate::engine::KernelCore;
use crate::{DeadLetter, Error, FaultEvent, KernelState, LogLine};

macro_rules! event {
    ($level:ident, $($rest:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "warpring", $($rest)*);
    };
}

/// Whether a handler that hangs would be heard of here.
pub(crate) fn hears_faults() -> bool {
    #[cfg(feature = "tracing")]
    return tracing::enabled!(target: "warpring", tracing::Level::WARN);
    #[cfg(not(feature = "tracing"))]
    false
}

pub(crate) fn started(executor: &Executor, fallback_reason: Option<&str>) {
    event!(info, backend = %executor.backend(), device = executor.name(), fallback_reason, "runtime started");
}

pub(crate) fn shut_down(error: Option<&Error>) {
    event!(info, error = error.map(tracing::field::display), "runtime shut down");
}

pub(crate) fn launched(core: &KernelCore) {
    event!(
        info,
        kernel = &*core.charter.name,
        actor = core.charter.actor.state.name,
        actors = core.charter.actors,
        workers = core.workers(),
        "kernel launched"
    );
}

pub(crate) fn switched(core: &KernelCore, state: KernelState) {
    event!(debug, kernel = &*core.charter.name, ?state, "kernel switched");
}

pub(crate) fn ended(core: &KernelCore) {
    event!(info, kernel = &*core.charter.name, stats = ?core.stats(), "kernel ended");
}

pub(crate) fn abandoned(core: &KernelCore, error: &Error) {
    event!(error, kernel = &*core.charter.name, %error, "kernel lost");
}

pub(crate) fn saved(path: &Path, error: Option<&Error>) {
    event!(info, path = %path.display(), error = error.map(tracing::field::display), "checkpoint");
}

pub(crate) fn fault(event: impl FnOnce() -> FaultEvent) {
    event!(warn, "{}", event());
}

pub(crate) fn dead_letter(letter: impl FnOnce() -> DeadLetter) {
    event!(debug, letter = ?letter(), "dead letter");
}

pub(crate) fn logged(line: &LogLine) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "warpring::handler", kernel = line.kernel, index = line.index, "{}", line.text);
}

pub(crate) fn logs_dropped(core: &KernelCore, count: u64) {
    event!(warn, kernel = &*core.charter.name, count, "log lines dropped");
}

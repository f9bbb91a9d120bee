//! What the feature `tracing` reports. Without it, these functions do nothing.

#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use std::path::Path;

use super::{Backend, DeadLetter, Error, FaultEvent, KernelSpec, KernelState, LogLine, Stats};

macro_rules! event {
    ($level:ident, $($rest:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "warpring", $($rest)*);
    };
}

/// Whether a `tracing` subscriber would receive the warning about a handler that fails or hangs.
pub(crate) fn hears_faults() -> bool {
    #[cfg(feature = "tracing")]
    return tracing::enabled!(target: "warpring", tracing::Level::WARN);
    #[cfg(not(feature = "tracing"))]
    false
}

pub(crate) fn started(backend: Backend, device: &str, fallback_reason: Option<&str>) {
    event!(info, %backend, device, fallback_reason, "runtime started");
}

pub(crate) fn shut_down(error: Option<&Error>) {
    event!(info, error = error.map(tracing::field::display), "runtime shut down");
}

pub(crate) fn launched(spec: &KernelSpec) {
    event!(
        info,
        kernel = &*spec.name,
        actor = spec.actor.state.name,
        actors = spec.actors,
        workers = spec.plan.shape.workers,
        "kernel launched"
    );
}

pub(crate) fn switched(spec: &KernelSpec, state: KernelState) {
    event!(debug, kernel = &*spec.name, ?state, "kernel switched");
}

pub(crate) fn ended(spec: &KernelSpec, stats: impl FnOnce() -> Stats) {
    event!(info, kernel = &*spec.name, stats = ?stats(), "kernel ended");
}

pub(crate) fn abandoned(spec: &KernelSpec, error: &Error) {
    event!(error, kernel = &*spec.name, %error, "kernel lost");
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

/// Whether a `tracing` subscriber would receive a handler's log line.
pub(crate) fn hears_logs() -> bool {
    #[cfg(feature = "tracing")]
    return tracing::enabled!(target: "warpring::handler", tracing::Level::INFO);
    #[cfg(not(feature = "tracing"))]
    false
}

pub(crate) fn logged(line: &LogLine) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "warpring::handler", kernel = line.kernel, index = line.index, "{}", line.text);
}

pub(crate) fn logs_dropped(spec: &KernelSpec, count: u64) {
    event!(warn, kernel = &*spec.name, count, "log lines dropped");
}

//! The exception for each error. `errors.py` has their classes.

use std::sync::OnceLock;

use pyo3::prelude::*;
use warpring::Error;

static CLASSES: OnceLock<Py<PyAny>> = OnceLock::new();

pub(crate) fn define(module: Bound<'_, PyAny>) {
    CLASSES.get_or_init(|| module.unbind());
}

pub(crate) fn exception(
    class: &str,
    text: String,
    code: Option<u32>,
    position: Option<usize>,
) -> PyErr {
    Python::attach(|py| {
        let classes = CLASSES.get().expect("no call comes before the module is filled").bind(py);
        classes
            .call_method1("make", (class, text, code, position))
            .map_or_else(|error| error, PyErr::from_value)
    })
}

pub(crate) fn still_lent(text: &str) -> PyErr {
    exception("LentError", text.into(), None, None)
}

pub(crate) fn invalid(text: impl Into<String>) -> PyErr {
    raise(Error::Invalid(text.into()))
}

/// The exception for an error.
pub fn raise(error: Error) -> PyErr {
    raise_at(error, None)
}

/// `position` is that of the message in a bulk call.
pub(crate) fn raise_at(error: Error, position: Option<usize>) -> PyErr {
    let class = match &error {
        Error::Unavailable(_) | Error::DeviceLost(_) => "DeviceError",
        Error::Exhausted(_) | Error::Full => "ExhaustedError",
        Error::Invalid(_) | Error::NameTaken(_) => "DataError",
        Error::NoSuchKernel(_) | Error::NoSuchBuffer | Error::NoSuchActor => "NotFoundError",
        Error::Checkpoint(_) => "CheckpointError",
        Error::Stopped => "StoppedError",
        Error::Fault(_) => "FaultError",
        Error::Panicked => "PanicError",
        Error::Poisoned => "PoisonedError",
        Error::TimedOut | Error::Stalled { .. } => "TimedOutError",
        Error::Round(_) => "RoundError",
        Error::DeadLetters { .. } => "DeadLetterError",
        _ => "WarpringError",
    };
    let code = if let Error::Fault(fault) = &error { Some(fault.code()) } else { None };
    exception(class, error.to_string(), code, position)
}

//! The exported C functions: a subset of the CUDA driver API, and the simulator's own controls.
//!
//! The signatures are those of `cuda.h`. A pointer to a result is an `Option<&mut T>`, which has
//! the same ABI and makes a null pointer an error rather than a crash.
#![allow(non_snake_case, reason = "the names are the driver's")]

mod context;
mod control;
mod event;
mod exit;
mod graph;
mod info;
mod launch;
mod memory;
mod module;
mod stream;

use std::ffi::{CStr, c_char};

pub use context::*;
pub use control::*;
pub use event::*;
pub use graph::*;
pub use info::*;
pub use launch::*;
pub use memory::*;
pub use module::*;
pub use stream::*;

use crate::Code;
use crate::device::DEVICE;

/// A `CUcontext`, `CUmodule`, `CUstream` or the like: an opaque value as wide as a pointer.
pub type Handle = usize;

type Outcome = Result<(), Code>;

/// Runs a call that needs nothing to have happened first.
fn answer(call: impl FnOnce() -> Outcome) -> Code {
    exit::forbid_late_call();
    call().err().unwrap_or(Code::SUCCESS)
}

/// Runs a call that needs `cuInit`.
fn initialized(call: impl FnOnce() -> Outcome) -> Code {
    let initialized = DEVICE.state().initialized;
    if initialized { answer(call) } else { Code::NOT_INITIALIZED }
}

/// Runs a call that needs a current context which has not failed.
fn in_context(call: impl FnOnce() -> Outcome) -> Code {
    initialized(|| {
        context::require_current()?;
        DEVICE.check()?;
        call()
    })
}

/// Runs a call that frees or waits. In a failed context it still does, then returns the error.
fn despite_failure(call: impl FnOnce() -> Outcome) -> Code {
    initialized(|| {
        context::require_current()?;
        let outcome = call();
        DEVICE.check().and(outcome)
    })
}

fn required<T>(pointer: Option<T>) -> Result<T, Code> {
    pointer.ok_or(Code::INVALID_VALUE)
}

fn put<T>(place: Option<&mut T>, value: T) -> Outcome {
    *required(place)? = value;
    Ok(())
}

/// Reads a C string.
///
/// # Safety
/// `pointer` is null, or points to a NUL-terminated string that stays unchanged for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Result<&'a CStr, Code> {
    // SAFETY: the pointer is not null, and the caller vouches for the rest.
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }))
}

/// Writes as much of `text` as fits, then a NUL, and returns how many bytes of text that was.
///
/// # Safety
/// `buffer` is null or valid for writing `capacity` bytes.
unsafe fn write_text(buffer: *mut c_char, capacity: usize, text: &str) -> usize {
    if buffer.is_null() || capacity == 0 {
        return 0;
    }
    let len = text.len().min(capacity - 1);
    // SAFETY: `len + 1` is at most the capacity, and `text` is ours, so the two do not overlap.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), len);
        buffer.add(len).write(0);
    }
    len
}

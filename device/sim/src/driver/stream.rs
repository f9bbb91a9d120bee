//! Streams.

use std::ffi::{c_int, c_uint};

use super::{Handle, despite_failure, in_context, put, required};
use crate::Code;
use crate::device::DEVICE;

/// Creates a stream. Flag 1 makes it non-blocking: its work does not wait for the null stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(out: Option<&mut Handle>, flags: c_uint) -> Code {
    in_context(|| {
        let out = required(out.filter(|_| flags <= 1))?;
        let mut state = DEVICE.state();
        let handle = state.new_handle();
        state.queue.open(handle, flags == 0)?;
        put(Some(out), handle)
    })
}

/// Creates a stream. The device has one priority, to which every request is clamped.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreateWithPriority(
    out: Option<&mut Handle>,
    flags: c_uint,
    _priority: c_int,
) -> Code {
    cuStreamCreate(out, flags)
}

/// Says whether a stream has finished its work, without waiting.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamQuery(stream: Handle) -> Code {
    // A failure is looked for last: a grid that has just faulted must not seem to have succeeded.
    despite_failure(|| {
        let mut state = DEVICE.state();
        state.queue.admit_unsafe_call(Some(stream))?;
        let stream = state.queue.resolve(stream)?;
        if state.faults.unknown_code {
            Err(Code::FROM_THE_FUTURE)
        } else if state.queue.is_busy(stream) {
            Err(Code::NOT_READY)
        } else {
            Ok(())
        }
    })
}

/// Waits for the work submitted to a stream so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    despite_failure(|| {
        DEVICE.state().queue.admit_unsafe_call(Some(stream))?;
        let stream = DEVICE.state().queue.resolve(stream)?;
        DEVICE.wait_for(stream, "cuStreamSynchronize");
        Ok(())
    })
}

/// Destroys a stream at once. The work already on it still runs.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    despite_failure(|| DEVICE.state().queue.close(stream))
}

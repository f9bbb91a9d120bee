//! Each device's primary context, which is its only one.

use std::ffi::c_int;

use super::info::require_device;
use super::{Handle, Outcome, despite_failure, initialized, put};
use crate::Code;
use crate::device::{BOUND, DEVICE, DEVICES};
use crate::queue::NULL_STREAM;

/// That of the first device. The others follow it.
const PRIMARY: Handle = 0x100;

pub(super) fn require_current() -> Outcome {
    match (BOUND.get(), DEVICE.state().retained) {
        (Some(_), 0) => Err(Code::CONTEXT_IS_DESTROYED),
        (Some(_), _) => Ok(()),
        (None, _) => Err(Code::INVALID_CONTEXT),
    }
}

/// Takes a reference to the primary context, without making it current.
#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(out: Option<&mut Handle>, device: c_int) -> Code {
    initialized(|| {
        require_device(device)?;
        DEVICES[device as usize].check()?;
        put(out, PRIMARY + device as usize)?;
        let mut state = DEVICES[device as usize].state();
        state.contexts += u64::from(state.retained == 0);
        state.retained += 1;
        Ok(())
    })
}

/// Drops a reference. The last waits for all work, then frees all that the context holds.
#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Code {
    initialized(|| {
        let device = DEVICES.get(device as usize).ok_or(Code::INVALID_DEVICE)?;
        let mut state = device.state();
        if state.retained == 1 {
            drop(state);
            device.wait_for(NULL_STREAM, "cuDevicePrimaryCtxRelease");
            state = device.state();
        }
        state.retained = state.retained.checked_sub(1).ok_or(Code::INVALID_CONTEXT)?;
        if state.retained == 0 {
            state.modules.clear();
            state.events.clear();
            state.graphs.clear();
            state.executable_graphs.clear();
            state.queue.close_all();
            device.memory.free(|_| true);
        }
        Ok(())
    })
}

/// Binds a context to the calling thread, or unbinds it if the handle is null.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    initialized(|| {
        let ordinal = context.checked_sub(PRIMARY).filter(|&ordinal| ordinal < DEVICES.len());
        if context != 0 && ordinal.is_none() {
            return Err(Code::INVALID_CONTEXT);
        }
        BOUND.set(ordinal);
        Ok(())
    })
}

/// Gives the calling thread's context, or null.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(out: Option<&mut Handle>) -> Code {
    initialized(|| put(out, BOUND.get().map_or(0, |ordinal| PRIMARY + ordinal)))
}

/// Gives the current context's device.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetDevice(out: Option<&mut c_int>) -> Code {
    initialized(|| require_current().and_then(|()| put(out, BOUND.get().unwrap_or(0) as c_int)))
}

/// Waits for all work submitted so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> Code {
    despite_failure(|| {
        DEVICE.state().queue.admit_context_wait()?;
        DEVICE.synchronize("cuCtxSynchronize")
    })
}

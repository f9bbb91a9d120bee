//! The primary context, which is the only one.

use std::cell::Cell;
use std::ffi::c_int;

use super::info::require_device;
use super::{Handle, Outcome, despite_failure, initialized, put};
use crate::Code;
use crate::device::DEVICE;
use crate::queue::NULL_STREAM;

const PRIMARY: Handle = 0x100;

thread_local! {
    static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

pub(super) fn require_current() -> Outcome {
    match (CURRENT.get(), DEVICE.state().retained) {
        (PRIMARY, 0) => Err(Code::CONTEXT_IS_DESTROYED),
        (PRIMARY, _) => Ok(()),
        _ => Err(Code::INVALID_CONTEXT),
    }
}

/// Takes a reference to the primary context, without making it current.
#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(out: Option<&mut Handle>, device: c_int) -> Code {
    initialized(|| {
        require_device(device)?;
        DEVICE.check()?;
        put(out, PRIMARY)?;
        let mut state = DEVICE.state();
        state.contexts += u64::from(state.retained == 0);
        state.retained += 1;
        Ok(())
    })
}

/// Drops a reference. The last waits for all work, then frees all that the context holds.
#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Code {
    initialized(|| {
        if device != 0 {
            return Err(Code::INVALID_DEVICE);
        }
        let mut state = DEVICE.state();
        if state.retained == 1 {
            drop(state);
            DEVICE.wait_for(NULL_STREAM, "cuDevicePrimaryCtxRelease");
            state = DEVICE.state();
        }
        state.retained = state.retained.checked_sub(1).ok_or(Code::INVALID_CONTEXT)?;
        if state.retained == 0 {
            state.modules.clear();
            state.events.clear();
            state.graphs.clear();
            state.executable_graphs.clear();
            state.queue.close_all();
            DEVICE.memory.free(|_| true);
        }
        Ok(())
    })
}

/// Binds a context to the calling thread, or unbinds it if the handle is null.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    initialized(|| {
        if !matches!(context, 0 | PRIMARY) {
            return Err(Code::INVALID_CONTEXT);
        }
        CURRENT.set(context);
        Ok(())
    })
}

/// Gives the calling thread's context, or null.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(out: Option<&mut Handle>) -> Code {
    initialized(|| put(out, CURRENT.get()))
}

/// Gives the current context's device.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetDevice(out: Option<&mut c_int>) -> Code {
    initialized(|| require_current().and_then(|()| put(out, 0)))
}

/// Waits for all work submitted so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> Code {
    despite_failure(|| DEVICE.synchronize("cuCtxSynchronize"))
}

//! Events.

use std::ffi::c_uint;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{Handle, despite_failure, in_context, put, required};
use crate::Code;
use crate::device::{DEVICE, Event};
use crate::queue::Work;

const DISABLE_TIMING: c_uint = 2;

/// Creates an event. Flag 1, for a blocking wait, changes nothing, and flag 2 turns its timing off.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(out: Option<&mut Handle>, flags: c_uint) -> Code {
    in_context(|| {
        let out = required(out.filter(|_| flags <= 3))?;
        let mut state = DEVICE.state();
        let handle = state.new_handle();
        let event = Event { keeps_time: flags & DISABLE_TIMING == 0, recording: None };
        state.events.insert(handle, event);
        put(Some(out), handle)
    })
}

/// Has an event take the time in a stream's turn, in place of any earlier recording.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    in_context(|| {
        let state = &mut *DEVICE.state();
        let event = state.events.get_mut(&event).ok_or(Code::INVALID_HANDLE)?;
        let (stream, time) = (state.queue.resolve(stream)?, Arc::new(OnceLock::new()));
        let shared = Arc::clone(&time);
        state
            .queue
            .submit(stream, Work::Transfer(Box::new(move || _ = shared.set(Instant::now()))))?;
        event.recording = Some((stream, time));
        Ok(())
    })
}

/// Waits for an event. One that has not happened yet also waits for what its stream has after it.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    despite_failure(|| {
        DEVICE.state().queue.admit_unsafe_call(None)?;
        let recording =
            DEVICE.state().events.get(&event).ok_or(Code::INVALID_HANDLE)?.recording.clone();
        if let Some((stream, time)) = recording
            && time.get().is_none()
        {
            DEVICE.wait_for(stream, "cuEventSynchronize");
        }
        Ok(())
    })
}

/// Gives the milliseconds between two events that have happened.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime(out: Option<&mut f32>, start: Handle, end: Handle) -> Code {
    in_context(|| {
        let state = DEVICE.state();
        let time = |handle| {
            let event = state.events.get(&handle).filter(|event| event.keeps_time);
            let recording = event.and_then(|event| event.recording.as_ref());
            recording.map(|(_, time)| time.get().copied()).ok_or(Code::INVALID_HANDLE)
        };
        let (start, end) = time(start)?.zip(time(end)?).ok_or(Code::NOT_READY)?;
        put(out, 1000.0 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    })
}

/// Destroys an event at once.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    despite_failure(|| DEVICE.state().events.remove(&event).map(drop).ok_or(Code::INVALID_HANDLE))
}

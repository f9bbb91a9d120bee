//! Graphs, which are the launches that a stream has captured, in their order.

use std::ffi::c_int;

use super::launch::enqueue;
use super::{Handle, despite_failure, in_context, initialized, put, required};
use crate::Code;
use crate::capture::{Capture, Mode, THREAD_MODE};
use crate::device::DEVICE;
use crate::queue::NULL_STREAM;

/// Has a stream collect launches, with their arguments, and not run them.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: c_int) -> Code {
    in_context(|| {
        let mode = required(Mode::of(mode))?;
        let queue = &mut DEVICE.state().queue;
        match queue.resolve(stream)? {
            NULL_STREAM => return Err(Code::STREAM_CAPTURE_UNSUPPORTED),
            stream if queue.captures.contains_key(&stream) => return Err(Code::ILLEGAL_STATE),
            stream => queue.captures.insert(stream, Capture::begin(mode)),
        };
        Ok(())
    })
}

/// Ends a capture, and gives its graph.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamEndCapture(stream: Handle, out: Option<&mut Handle>) -> Code {
    in_context(|| {
        let (out, mut state) = (required(out)?, DEVICE.state());
        let capture = state.queue.captures.remove(&stream).ok_or(Code::ILLEGAL_STATE)?;
        if capture.is_spoiled {
            return Err(Code::STREAM_CAPTURE_INVALIDATED);
        }
        *out = state.new_handle();
        state.graphs.insert(*out, capture.launches);
        Ok(())
    })
}

/// Gives 0 if a stream is not capturing, 1 if it is, and 2 if its capture is spoiled.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamIsCapturing(stream: Handle, out: Option<&mut c_int>) -> Code {
    in_context(|| {
        let queue = &DEVICE.state().queue;
        let capture = queue.captures.get(&queue.resolve(stream)?);
        put(out, capture.map_or(0, |capture| 1 + c_int::from(capture.is_spoiled)))
    })
}

/// Sets the calling thread's mode, which says whose captures restrict it, and gives the one before.
#[unsafe(no_mangle)]
pub extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut c_int>) -> Code {
    initialized(|| {
        let mode = required(mode)?;
        *mode = THREAD_MODE.replace(required(Mode::of(*mode))?) as c_int;
        Ok(())
    })
}

/// Makes an executable copy of a graph. No flag is supported.
#[unsafe(no_mangle)]
pub extern "C" fn cuGraphInstantiateWithFlags(
    out: Option<&mut Handle>,
    graph: Handle,
    flags: u64,
) -> Code {
    in_context(|| {
        let (out, mut state) = (required(out.filter(|_| flags == 0))?, DEVICE.state());
        let (launches, handle) = (required(state.graphs.get(&graph))?.clone(), state.new_handle());
        state.executable_graphs.insert(handle, launches);
        put(Some(out), handle)
    })
}

/// Queues the launches of an executable graph.
#[unsafe(no_mangle)]
pub extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Code {
    in_context(|| {
        let mut state = DEVICE.state();
        let launches = required(state.executable_graphs.get(&executable))?.clone();
        launches.into_iter().try_for_each(|launch| enqueue(&mut state, stream, launch))
    })
}

/// Destroys a graph, but not its executable copies.
#[unsafe(no_mangle)]
pub extern "C" fn cuGraphDestroy(graph: Handle) -> Code {
    despite_failure(|| required(DEVICE.state().graphs.remove(&graph)).map(drop))
}

/// Destroys an executable graph. What it has queued still runs.
#[unsafe(no_mangle)]
pub extern "C" fn cuGraphExecDestroy(executable: Handle) -> Code {
    despite_failure(|| required(DEVICE.state().executable_graphs.remove(&executable)).map(drop))
}

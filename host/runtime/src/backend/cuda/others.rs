//! Coexistence with other CUDA code in the process: waiting for its work, and spoiling none of its graph captures.
//!
//! While any thread captures in the global mode, as `torch.cuda.graph` does, another thread's allocation or wait fails and
//! spoils the capture, unless that thread is in the relaxed mode. `cuCtxSynchronize` spoils it in any mode.

use std::ptr::with_exposed_provenance_mut;

use cust::sys::{self, CUresult, CUstreamCaptureStatus};

use super::driver::{self, check};
use super::exit::Awake;
use super::probe::Card;
use crate::model::Error;

/// Lets the destructors that run on this thread call the driver during a capture. The driver has been started.
pub(crate) fn prepare_for_destructors() {
    let _awake = Awake::new();
    // The destructors must run even if this fails.
    _ = driver::ignore_captures();
}

/// Waits for the work that other code has queued on a CUDA stream, or on all streams if `stream` is `None`,
/// and then drops `guard`. It makes the device's context current on this thread.
///
/// # Safety
///
/// The stream is one of that context's.
pub(in crate::backend) unsafe fn wait(
    card: &Card,
    stream: Option<usize>,
    guard: impl Sized,
) -> Result<(), Error> {
    let _awake = Awake::new();
    // Dropping the guard may write to the driver's memory, so it is dropped before `_awake` lets the process exit.
    let _guard = guard;
    card.enter().map_err(Error::DeviceLost)?;
    // SAFETY: the device's context is current, and the stream is one of that context's.
    let result = unsafe {
        match stream.map(with_exposed_provenance_mut) {
            Some(stream) if can_wait_for(stream) => sys::cuStreamSynchronize(stream),
            _ => wait_for_all(),
        }
    };
    check("other CUDA code has failed", result).map_err(Error::DeviceLost)
}

/// Whether a wait for this stream would leave every capture intact.
///
/// # Safety
///
/// It is a stream of the current context.
unsafe fn can_wait_for(stream: sys::CUstream) -> bool {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE;
    // SAFETY: the stream is valid, and the driver writes one status.
    let asked = unsafe { sys::cuStreamIsCapturing(stream, &raw mut status) };
    (asked, status)
        == (CUresult::CUDA_SUCCESS, CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}

/// Waits for all work of the current context, by freeing a small allocation. The driver waits before it frees memory,
/// since any queued CUDA kernel may use it, and a thread in the relaxed mode may free during a capture.
fn wait_for_all() -> CUresult {
    let mut address = 0;
    // SAFETY: the driver writes one address, which nothing uses before it is freed.
    unsafe {
        match sys::cuMemAlloc_v2(&raw mut address, 1) {
            CUresult::CUDA_SUCCESS => sys::cuMemFree_v2(address),
            // With no memory left, a spoiled capture is better than handlers that race with the other code.
            _ => sys::cuCtxSynchronize(),
        }
    }
}

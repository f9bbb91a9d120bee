//! What a panic does on the GPU: it records where, asks for a new launch, and ends its lane.

use core::panic::PanicInfo;

use warpring_core::raw::{GridState, arch};

use crate::warp::Warp;

/// The lane's journal already says that its handler panicked. The first step of the new launch
/// finishes the batch.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    // SAFETY: a warp starts before it runs anything that can panic.
    let warp = unsafe { Warp::current() };
    if let Some((site, location)) = warp.site().zip(info.location()) {
        // SAFETY: the site is this lane's own.
        unsafe { (*site).record(location.file(), location.line()) };
    }
    warp.dismiss(GridState::PANIC);
    warp.leave();
    arch::exit()
}

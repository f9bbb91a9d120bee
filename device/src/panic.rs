//! What a panic does on the GPU: it records where, asks for a new launch, and ends its lane.

use core::panic::PanicInfo;

use warpring_core::raw::{GridState, Site, arch};

use crate::rounds::Block;
use crate::warp::Warp;

/// The lane's journal already says that its handler panicked. The first step of the new launch
/// finishes the batch. A panic in a round ends the run instead.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    let locate = |site: &mut Site| {
        info.location().inspect(|location| site.record(location.file(), location.line()));
    };
    // SAFETY: a warp or a block starts before it runs anything that can panic.
    unsafe {
        if let Some(block) = Block::current() {
            block.note_panic(locate);
        } else {
            let warp = Warp::current();
            warp.site().into_iter().for_each(|site| locate(&mut *site));
            warp.dismiss(GridState::PANIC);
            warp.leave();
        }
    }
    arch::exit()
}

//! The router: the CUDA kernel that routes bulk calls, beside the resident grid.

use warpring_core::raw::{self, RouterLaunch, arch};

use crate::ptx;

/// # Safety
///
/// The router was launched in blocks of `RouterLaunch::BLOCK` threads, and `launch` meets the requirements of
/// `raw::route`.
#[inline(always)]
pub unsafe fn route(launch: RouterLaunch) {
    const WARPS: u32 = RouterLaunch::BLOCK / arch::LANES;
    let warp = ptx::block() * WARPS + ptx::thread() / arch::LANES;
    // SAFETY: every lane is here, and each warp has its own number below their count.
    unsafe { raw::route(launch, warp, ptx::blocks() * WARPS) }
}

//! The driver's library, used as other CUDA code in the process would, and the simulator's controls.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

/// Calls a function of the driver's library.
macro_rules! call {
    ($name:ident($($value:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: each use gives the function's documented signature, and valid arguments.
        unsafe {
            let function = LIBRARY.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name));
            function.unwrap()($($value),*)
        }
    };
}

// SAFETY: the driver's initializers are safe to run at any time.
static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());

pub fn inject(faults: &str) {
    let faults = CString::new(faults).unwrap();
    assert_eq!(call!(warpring_sim_inject(faults.as_ptr() => *const c_char) -> i32), 0);
}

pub fn count(name: &str) -> u64 {
    let name = CString::new(name).unwrap();
    call!(warpring_sim_count(name.as_ptr() => *const c_char) -> u64)
}

/// Makes the primary context current on this thread, and keeps it for good.
pub fn enter_context() {
    let mut context = null_mut();
    assert_eq!(call!(cuInit(0 => u32) -> i32), 0);
    assert_eq!(
        call!(cuDevicePrimaryCtxRetain(&raw mut context => *mut *mut c_void, 0 => i32) -> i32),
        0
    );
    assert_eq!(call!(cuCtxSetCurrent(context => *mut c_void) -> i32), 0);
}

pub fn allocate_and_free() {
    let mut address = 0;
    assert_eq!(call!(cuMemAlloc_v2(&raw mut address => *mut u64, 4096 => usize) -> i32), 0);
    assert_eq!(call!(cuMemFree_v2(address => u64) -> i32), 0);
}

pub fn synchronize() {
    assert_eq!(call!(cuCtxSynchronize() -> i32), 0);
}

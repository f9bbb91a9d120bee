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

/// Device memory of the test's own, which is never freed.
pub fn upload<T>(values: &[T]) -> u64 {
    let (mut address, size) = (0, size_of_val(values));
    assert_eq!(call!(cuMemAlloc_v2(&raw mut address => *mut u64, size => usize) -> i32), 0);
    assert_eq!(
        call!(cuMemcpyHtoD_v2(address => u64, values.as_ptr() => *const T, size => usize) -> i32),
        0
    );
    synchronize();
    address
}

pub fn download(address: u64, bytes: &mut [u8]) {
    let size = bytes.len();
    assert_eq!(
        call!(cuMemcpyDtoH_v2(bytes.as_mut_ptr() => *mut u8, address => u64, size => usize) -> i32),
        0
    );
}

/// Each thread adds 1 to its number many times, so that it is still at work when the host goes on.
const COUNT_UP: &std::ffi::CStr = c"
.version 7.0
.target sm_75
.address_size 64
.visible .entry count_up(.param .u64 numbers, .param .u32 times) {
    .reg .pred %p; .reg .b32 %r<2>; .reg .b64 %rd<2>; .reg .f32 %f;
    ld.param.u64 %rd0, [numbers];
    ld.param.u32 %r0, [times];
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd1, %r1, 4;
    add.s64 %rd0, %rd0, %rd1;
$again:
    ld.volatile.global.f32 %f, [%rd0];
    add.rn.f32 %f, %f, 0f3F800000;
    st.volatile.global.f32 [%rd0], %f;
    sub.u32 %r0, %r0, 1;
    setp.ne.u32 %p, %r0, 0;
    @%p bra $again;
    ret;
}";

/// Starts that kernel on a new stream, and returns the stream.
pub fn count_up(mut address: u64, count: u32, mut times: u32) -> *mut c_void {
    type Handle = *mut c_void;
    let [mut module, mut kernel, mut stream] = [null_mut(); 3];
    assert_eq!(
        call!(cuModuleLoadData(&raw mut module => *mut Handle, COUNT_UP.as_ptr() => *const c_char) -> i32),
        0
    );
    let name = c"count_up".as_ptr();
    assert_eq!(
        call!(cuModuleGetFunction(&raw mut kernel => *mut Handle, module => Handle, name => *const c_char) -> i32),
        0
    );
    assert_eq!(call!(cuStreamCreate(&raw mut stream => *mut Handle, 1 => u32) -> i32), 0);
    let mut arguments: [Handle; 2] = [(&raw mut address).cast(), (&raw mut times).cast()];
    let launched = call!(cuLaunchKernel(
        kernel => Handle, 1 => u32, 1 => u32, 1 => u32, count => u32, 1 => u32, 1 => u32, 0 => u32,
        stream => Handle, arguments.as_mut_ptr() => *mut Handle, null_mut() => *mut Handle
    ) -> i32);
    assert_eq!(launched, 0);
    stream
}

/// Begins to capture a graph on a stream, in the global mode, as `torch.cuda.graph` does.
pub fn begin_capture(stream: *mut c_void) {
    assert_eq!(call!(cuStreamBeginCapture_v2(stream => *mut c_void, 0 => i32) -> i32), 0);
}

/// Checks that nothing has spoiled the capture.
pub fn end_capture(stream: *mut c_void) {
    let mut graph = null_mut();
    assert_eq!(
        call!(cuStreamEndCapture(stream => *mut c_void, &raw mut graph => *mut *mut c_void) -> i32),
        0
    );
}

//! The CUDA driver, loaded at run time.
//!
//! Linked plainly, a binary dies in the loader where there is no driver. So this module defines the
//! `cu*` symbols that we use, for `cust` too, as forwarders through `dlopen`. They also map result
//! codes that `cust`'s enum lacks, which would be undefined behaviour, to `CUDA_ERROR_UNKNOWN`.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};

use cust::sys::{CUcontext, CUdevice, CUdeviceptr, CUfunction, CUmodule, CUresult, CUstream};
use cust::sys::{CUevent, CUfunction_attribute, CUgraph, CUgraphExec, CUstreamCaptureMode};
use libloading::Library;

const FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

const NOT_INITIALIZED: c_int = CUresult::CUDA_ERROR_NOT_INITIALIZED as c_int;
const UNKNOWN: c_int = CUresult::CUDA_ERROR_UNKNOWN as c_int;

/// The driver's library, or why it cannot be loaded.
pub(crate) fn library() -> Result<&'static Library, String> {
    static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
        // SAFETY: the driver's initializers are safe to run at any time, and it is never unloaded.
        unsafe { Library::new(FILE) }.map_err(|_| {
            format!("no NVIDIA driver was found ({FILE} does not load): install one, version 450 or later")
        })
    });
    LIBRARY.as_ref().map_err(Clone::clone)
}

thread_local! {
    /// The code of this thread's latest failed call, as the driver gave it.
    static LAST_FAILURE: Cell<c_int> = const { Cell::new(0) };
}

/// Returns `code` if CUDA 11.4, which `cust` was generated from, has it, and otherwise `UNKNOWN`.
fn known(code: c_int) -> c_int {
    if code != 0 {
        LAST_FAILURE.set(code);
    }
    match code {
        0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500 | 600 => code,
        700..=705 | 708..=720 | 800..=809 | 900..=911 => code,
        _ => UNKNOWN,
    }
}

/// Describes this thread's latest failed call, in the driver's own words.
pub(crate) fn failure(doing: &str) -> String {
    let code = LAST_FAILURE.get();
    let mut text = std::ptr::null();
    // SAFETY: on success the driver points `text` at a static C string.
    let text = unsafe {
        (cuGetErrorString(code, &raw mut text) == 0 && !text.is_null())
            .then(|| CStr::from_ptr(text).to_string_lossy())
    };
    format!("{doing}: {} (CUDA error {code})", text.unwrap_or("unknown error".into()))
}

/// Turns the result of this thread's latest driver call into an error that starts with `doing`.
///
/// # Errors
///
/// If the call has failed.
pub fn check(doing: &str, result: CUresult) -> Result<(), String> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(failure(doing)),
    }
}

/// Lets this thread call the driver while another thread captures a CUDA graph. Its calls would otherwise
/// fail, and spoil the capture.
pub(crate) fn ignore_captures() -> Result<(), String> {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the driver reads one mode, and writes another.
    let result = unsafe { cust::sys::cuThreadExchangeStreamCaptureMode(&raw mut mode) };
    check("cannot relax the thread's capture mode", result)
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        // A shared library must not export it, or other CUDA code in the process could bind to it.
        #[cfg(target_os = "linux")]
        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            static FUNCTION: OnceLock<Option<Function>> = OnceLock::new();
            let function = FUNCTION.get_or_init(|| {
                // SAFETY: this is the symbol's signature in the driver API, with enums as integers.
                Some(*unsafe { library().ok()?.get::<Function>(stringify!($name)) }.ok()?)
            });
            // SAFETY: the caller meets the driver function's requirements.
            known(function.map_or(NOT_INITIALIZED, |function| unsafe { function($($argument),*) }))
        }
    )*};
}

forward! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetErrorString(code: c_int, text: *mut *const c_char);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuCtxSetCurrent(context: CUcontext);
    fn cuCtxSynchronize();
    fn cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut c_int,
        values: *mut *mut c_void
    );
    fn cuModuleUnload(module: CUmodule);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut c_int, which: CUfunction_attribute, function: CUfunction);
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut c_int, function: CUfunction, threads: c_int, shared: usize
    );
    fn cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    fn cuMemFree_v2(address: CUdeviceptr);
    fn cuMemHostAlloc(pointer: *mut *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemHostGetDevicePointer_v2(address: *mut CUdeviceptr, pointer: *mut c_void, flags: c_uint);
    fn cuMemFreeHost(pointer: *mut c_void);
    fn cuMemsetD8Async(address: CUdeviceptr, byte: u8, bytes: usize, stream: CUstream);
    fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    fn cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    fn cuStreamQuery(stream: CUstream);
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamIsCapturing(stream: CUstream, status: *mut c_int);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut c_int);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint,
        block_y: c_uint, block_z: c_uint, shared: c_uint, stream: CUstream,
        arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
    fn cuLaunchCooperativeKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint,
        block_y: c_uint, block_z: c_uint, shared: c_uint, stream: CUstream,
        arguments: *mut *mut c_void
    );
}

// The benchmarks of plain CUDA in `warpring-bench` call these. All forwarders are here, so that one library is loaded.
forward! {
    fn cuEventCreate(event: *mut CUevent, flags: c_uint);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    fn cuEventSynchronize(event: CUevent);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    fn cuEventDestroy_v2(event: CUevent);
    fn cuStreamBeginCapture_v2(stream: CUstream, mode: c_int);
    fn cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    fn cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    fn cuGraphDestroy(graph: CUgraph);
    fn cuGraphExecDestroy(executable: CUgraphExec);
}

//! Checked driver calls for the benchmark's plain CUDA rows: one module, one stream, and what was
//! made for them. Everything lives until the session is dropped.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use cust::sys::{self, CUresult, CUstream_flags, CUstreamCaptureMode};
use warpring_runtime::support::{GpuTurn, check};

/// Words of pinned host memory that the device maps.
#[derive(Clone, Copy)]
pub(super) struct Pinned {
    /// Which of its session's allocations it is.
    number: usize,
    pub device: u64,
}

pub(super) struct Session {
    module: sys::CUmodule,
    stream: sys::CUstream,
    events: [sys::CUevent; 2],
    graph: sys::CUgraphExec,
    device_memory: Vec<u64>,
    /// Each allocation and its number of words.
    host_memory: Vec<(*mut c_void, usize)>,
    /// Keeps the grids of runtimes away, since they would hold up allocations and take the device.
    pub turn: GpuTurn,
}

impl Session {
    pub fn open(ptx: &str) -> Result<Self, String> {
        let turn = GpuTurn::take()?;
        let ptx = CString::new(ptx).map_err(|error| error.to_string())?;
        let mut session = Self {
            module: null_mut(),
            stream: null_mut(),
            events: [null_mut(); 2],
            graph: null_mut(),
            device_memory: Vec::new(),
            host_memory: Vec::new(),
            turn,
        };
        let (image, flags) = (ptx.as_ptr().cast(), CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the image is a C string, there are no options, and each call writes one handle.
        unsafe {
            let module = &raw mut session.module;
            let loaded = sys::cuModuleLoadDataEx(module, image, 0, null_mut(), null_mut());
            check("the driver cannot load the reference kernels", loaded)?;
            check("cannot create a stream", sys::cuStreamCreate(&raw mut session.stream, flags))?;
            for event in &mut session.events {
                check("cannot create an event", sys::cuEventCreate(event, 0))?;
            }
        }
        Ok(session)
    }

    pub fn kernel(&self, name: &CStr) -> Result<sys::CUfunction, String> {
        let mut kernel = null_mut();
        // SAFETY: the driver writes one handle, and the module is this session's.
        let found =
            unsafe { sys::cuModuleGetFunction(&raw mut kernel, self.module, name.as_ptr()) };
        check("cannot find a reference kernel", found).map(|()| kernel)
    }

    /// The most threads that a block of one of the session's kernels may have.
    pub fn most_threads(&self, kernel: sys::CUfunction) -> Result<u32, String> {
        let which = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        let mut threads = 0;
        // SAFETY: the call writes one number.
        let asked = unsafe { sys::cuFuncGetAttribute(&raw mut threads, which, kernel) };
        check("cannot size a block", asked).map(|()| threads.unsigned_abs())
    }

    /// The address of this many zeroed words on the device.
    pub fn allocate(&mut self, words: usize) -> Result<u64, String> {
        let (mut address, doing) = (0, "cannot allocate on the GPU");
        // SAFETY: the driver writes one address, and then clears the range that it gave.
        unsafe {
            check(doing, sys::cuMemAlloc_v2(&raw mut address, 8 * words))?;
            self.device_memory.push(address);
            check(doing, sys::cuMemsetD8Async(address, 0, 8 * words, self.stream))?;
        }
        self.synchronize().map(|()| address)
    }

    /// This many zeroed words on the host.
    pub fn pin(&mut self, words: usize) -> Result<Pinned, String> {
        let (mut host, mut device, doing) = (null_mut(), 0, "cannot pin host memory");
        let (number, flags) = (self.host_memory.len(), sys::CU_MEMHOSTALLOC_DEVICEMAP);
        // SAFETY: the driver writes one pointer, to this many bytes, and then one address.
        unsafe {
            check(doing, sys::cuMemHostAlloc(&raw mut host, 8 * words, flags))?;
            host.cast::<u8>().write_bytes(0, 8 * words);
            self.host_memory.push((host, words));
            check(doing, sys::cuMemHostGetDevicePointer_v2(&raw mut device, host, 0))?;
        }
        Ok(Pinned { number, device })
    }

    pub fn words(&self, pinned: Pinned) -> &[AtomicU64] {
        let (host, words) = self.host_memory[pinned.number];
        // SAFETY: the allocation is aligned, initialized, and freed only when the session is dropped.
        // Atomics allow for the device writing to it meanwhile.
        unsafe { std::slice::from_raw_parts(host.cast(), words) }
    }

    /// Queues a copy of some of this session's pinned words to the device.
    ///
    /// # Safety
    ///
    /// `words` are from [`words`](Self::words), and `to` has room for them in this session's memory.
    pub unsafe fn upload(&self, words: &[AtomicU64], to: u64) -> Result<(), String> {
        let (from, size) = (words.as_ptr().cast(), size_of_val(words));
        // SAFETY: the caller vouches for both ranges, which outlive the stream's work.
        let queued = unsafe { sys::cuMemcpyHtoDAsync_v2(to, from, size, self.stream) };
        check("cannot copy to the GPU", queued)
    }

    /// Queues a copy the other way.
    ///
    /// # Safety
    ///
    /// As for [`upload`](Self::upload).
    pub unsafe fn download(&self, from: u64, words: &[AtomicU64]) -> Result<(), String> {
        let (to, size) = (words.as_ptr().cast_mut().cast(), size_of_val(words));
        // SAFETY: both ranges are this session's, and outlive the stream's work. Atomics may be
        // written through a shared reference.
        let queued = unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, size, self.stream) };
        check("cannot copy from the GPU", queued)
    }

    /// Queues a copy within the device.
    ///
    /// # Safety
    ///
    /// Both addresses have this many words of this session's memory.
    pub unsafe fn copy(&self, from: u64, to: u64, words: usize) -> Result<(), String> {
        // SAFETY: the caller vouches for both ranges, which outlive the stream's work.
        let queued = unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, 8 * words, self.stream) };
        check("cannot copy within the GPU", queued)
    }

    /// Queues a grid.
    ///
    /// # Safety
    ///
    /// The kernel is this session's and takes `N` 64-bit values. With these it ends, and touches only
    /// this session's memory.
    pub unsafe fn launch<const N: usize>(
        &self,
        kernel: sys::CUfunction,
        (blocks, threads): (u32, u32),
        mut values: [u64; N],
    ) -> Result<(), String> {
        let mut pointers = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        let (stream, arguments, extra) = (self.stream, pointers.as_mut_ptr(), null_mut());
        // SAFETY: the caller vouches for the kernel, and the driver copies the arguments at once.
        let queued = unsafe {
            sys::cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, extra)
        };
        check("cannot launch a reference kernel", queued)
    }

    /// Makes the session's one graph from what `work` queues, without running it.
    pub fn capture(
        &mut self,
        work: impl FnOnce(&Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut graph, doing) = (null_mut(), "cannot capture a graph");
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is this session's.
        check(doing, unsafe { sys::cuStreamBeginCapture_v2(self.stream, mode) })?;
        let queued = work(self);
        // SAFETY: two calls write one handle each. An executable graph does not need its template.
        unsafe {
            check(doing, sys::cuStreamEndCapture(self.stream, &raw mut graph))?;
            let made = sys::cuGraphInstantiateWithFlags(&raw mut self.graph, graph, 0);
            let made = check("cannot instantiate a graph, which needs CUDA 11.4", made);
            sys::cuGraphDestroy(graph);
            queued.and(made)
        }
    }

    pub fn launch_graph(&self) -> Result<(), String> {
        assert!(!self.graph.is_null());
        // SAFETY: the graph holds what callers of the unsafe methods vouched for.
        check("cannot launch a graph", unsafe { sys::cuGraphLaunch(self.graph, self.stream) })
    }

    /// How long the device takes for what `work` queues, by two events.
    pub fn device_time(
        &self,
        work: impl FnOnce() -> Result<(), String>,
    ) -> Result<Duration, String> {
        let ([start, end], mut milliseconds, doing) = (self.events, 0.0, "cannot time the GPU");
        // SAFETY: the event and the stream are this session's.
        check(doing, unsafe { sys::cuEventRecord(start, self.stream) })?;
        work()?;
        // SAFETY: so are these, and the last call writes one number.
        unsafe {
            check(doing, sys::cuEventRecord(end, self.stream))?;
            check(doing, sys::cuEventSynchronize(end))?;
            check(doing, sys::cuEventElapsedTime(&raw mut milliseconds, start, end))?;
        }
        Duration::try_from_secs_f32(milliseconds / 1000.0).map_err(|error| error.to_string())
    }

    pub fn synchronize(&self) -> Result<(), String> {
        // SAFETY: the stream is this session's.
        check("the GPU failed", unsafe { sys::cuStreamSynchronize(self.stream) })
    }

    /// This is also what makes the driver start a queued launch.
    pub fn is_idle(&self) -> Result<bool, String> {
        // SAFETY: the stream is this session's.
        match unsafe { sys::cuStreamQuery(self.stream) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("the GPU failed", result).map(|()| true),
        }
    }
}

/// A failure here means that the context is lost, and all of this with it.
impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the handles are this session's, and once its stream is idle nothing uses them.
        unsafe {
            if !self.stream.is_null() {
                sys::cuStreamSynchronize(self.stream);
                sys::cuStreamDestroy_v2(self.stream);
            }
            if !self.graph.is_null() {
                sys::cuGraphExecDestroy(self.graph);
            }
            for event in self.events.into_iter().filter(|event| !event.is_null()) {
                sys::cuEventDestroy_v2(event);
            }
            for &address in &self.device_memory {
                sys::cuMemFree_v2(address);
            }
            for &(host, _) in &self.host_memory {
                sys::cuMemFreeHost(host);
            }
            if !self.module.is_null() {
                sys::cuModuleUnload(self.module);
            }
        }
    }
}

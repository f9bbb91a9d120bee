//! Checked driver calls for one runtime. Only its service thread makes them.
//!
//! Apart from `launch`, `has_left` and the work on the side stream, each waits for any resident grid, so the caller
//! holds the GPU's lock and has no grid running.

mod staging;

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;
use std::time::SystemTime;

use cust::sys::{self, CUjit_option, CUresult, CUstream_flags};
use warpring_core::raw::{Grid, RoundLaunch, RouterLaunch};

use super::driver::check;
use super::probe::Card;
use crate::model::Timeline;
use crate::port::Region;

/// An allocation of device memory, or of pinned host memory that the device maps.
#[derive(Debug)]
pub(super) struct Block {
    device: u64,
    /// Zero for device memory.
    host: u64,
    size: usize,
}

// SAFETY: only `Session` makes a block. The driver aligns it to at least 256 bytes, it is cleared, and
// it is valid until `free` uses it up.
unsafe impl Region for Block {
    fn host_address(&self) -> u64 {
        self.host
    }

    fn executor_address(&self) -> u64 {
        self.device
    }

    fn size(&self) -> usize {
        self.size
    }
}

/// A CUDA kernel of a session's module.
#[derive(Clone, Copy)]
pub(super) struct Entry(sys::CUfunction);

/// One of a session's two CUDA streams.
#[derive(Clone, Copy)]
pub(super) enum Stream {
    /// For the launches of the grid and of rounds, and all other work that must be in order with them.
    Main,
    /// For the copies and the router's launches that go on beside a grid.
    Side,
}

pub(super) struct Session {
    module: sys::CUmodule,
    entry: Entry,
    router: Entry,
    stream: sys::CUstream,
    side_stream: sys::CUstream,
    /// The pinned memory that copies pass through.
    staging: Option<Block>,
    /// How many blocks of the grid, and of the router, the GPU can hold at once.
    pub resident_blocks: u32,
    pub router_blocks: u32,
    pub timeline: Arc<Timeline>,
}

impl Session {
    pub fn open(card: &Card, ptx: &str, timeline: Arc<Timeline>) -> Result<Self, String> {
        card.enter()?;
        let mut session = Self {
            module: null_mut(),
            entry: Entry(null_mut()),
            router: Entry(null_mut()),
            stream: null_mut(),
            side_stream: null_mut(),
            staging: None,
            resident_blocks: 0,
            router_blocks: 0,
            timeline,
        };
        let start = SystemTime::now();
        session.load(ptx)?;
        session.timeline.note_module_load(start..SystemTime::now());
        session.entry = session.function(Grid::ENTRY)?;
        session.router = session.function(RouterLaunch::ENTRY)?;
        // `cust::Stream::new` drops this flag, and the null stream would then wait for the grid.
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        for stream in [&raw mut session.stream, &raw mut session.side_stream] {
            // SAFETY: the call writes one handle.
            check("cannot create a stream", unsafe { sys::cuStreamCreate(stream, flags) })?;
        }
        session.staging = Some(session.allocate_mapped(staging::SIZE)?);
        session.resident_blocks =
            session.occupancy(session.entry, Grid::BLOCK)? * card.multiprocessors;
        session.router_blocks =
            session.occupancy(session.router, RouterLaunch::BLOCK)? * card.multiprocessors;
        if session.resident_blocks < Grid::MIN_BLOCKS {
            return Err("the program's heaviest handler does not fit on this GPU".into());
        }
        Ok(session)
    }

    /// The CUDA kernel of this name.
    pub fn function(&self, name: &str) -> Result<Entry, String> {
        let (name, mut entry) =
            (CString::new(name).map_err(|error| error.to_string())?, null_mut());
        // SAFETY: the call writes one handle, and the module is loaded.
        let found = unsafe { sys::cuModuleGetFunction(&raw mut entry, self.module, name.as_ptr()) };
        check("cannot find the kernel entry", found).map(|()| Entry(entry))
    }

    /// How many blocks of an entry, of this many threads each, fit on one multiprocessor.
    pub fn occupancy(&self, Entry(entry): Entry, threads: u32) -> Result<u32, String> {
        let mut blocks = 0;
        // SAFETY: the call writes one number, and the entry is one of this session's module.
        let counted = unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &raw mut blocks,
                entry,
                threads as i32,
                0,
            )
        };
        check("cannot size the grid", counted).map(|()| blocks.unsigned_abs())
    }

    fn load(&mut self, ptx: &str) -> Result<(), String> {
        let ptx = CString::new(ptx).map_err(|error| error.to_string())?;
        let mut log = [0u8; 4096];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
        // SAFETY: the image is a C string, and the two options describe `log`.
        let result = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            sys::cuModuleLoadDataEx(&raw mut self.module, ptx.as_ptr().cast(), 2, options, values)
        };
        check("the driver cannot load the program", result).map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
            format!("{error} {}", log.to_string_lossy()).trim_end().into()
        })
    }

    /// Zeroed device memory.
    pub fn allocate_device(&self, size: usize) -> Result<Block, String> {
        let mut block = Block { device: 0, host: 0, size };
        // SAFETY: the driver writes one address.
        let result = unsafe { sys::cuMemAlloc_v2(&raw mut block.device, size) };
        check(&format!("cannot allocate {size} bytes on the GPU"), result)?;
        // SAFETY: this is the block's own range.
        let result = unsafe { sys::cuMemsetD8Async(block.device, 0, size, self.stream) };
        self.keep(block, check("cannot clear GPU memory", result))
    }

    /// Zeroed host memory that the device can reach. It is cacheable, since the host reads it too.
    pub fn allocate_mapped(&self, size: usize) -> Result<Block, String> {
        let (mut pointer, mut device) = (null_mut::<c_void>(), 0);
        // SAFETY: the driver writes one pointer.
        let result =
            unsafe { sys::cuMemHostAlloc(&raw mut pointer, size, sys::CU_MEMHOSTALLOC_DEVICEMAP) };
        check(&format!("cannot pin {size} bytes of host memory"), result)?;
        // SAFETY: the pointer is that of a new allocation of this size.
        let result = unsafe {
            pointer.cast::<u8>().write_bytes(0, size);
            sys::cuMemHostGetDevicePointer_v2(&raw mut device, pointer, 0)
        };
        let host = pointer.expose_provenance() as u64;
        self.keep(Block { device, host, size }, check("cannot map host memory", result))
    }

    fn keep(&self, block: Block, prepared: Result<(), String>) -> Result<Block, String> {
        match prepared {
            Ok(()) => Ok(block),
            Err(error) => {
                self.free(block);
                Err(error)
            }
        }
    }

    /// Frees a block. An error is ignored: it means that the context is lost, and its memory with it.
    pub fn free(&self, block: Block) {
        // SAFETY: the block is consumed, and whoever used its addresses held the block while doing so.
        unsafe {
            match block.host {
                0 => sys::cuMemFree_v2(block.device),
                host => sys::cuMemFreeHost(with_exposed_provenance_mut(host as usize)),
            };
        }
    }

    /// Copies to the device, after all that is queued. Nothing else uses those bytes of the region.
    ///
    /// # Panics
    ///
    /// If the bytes do not fit.
    pub fn upload(&self, region: &dyn Region, offset: usize, bytes: &[u8]) -> Result<(), String> {
        self.upload_on(Stream::Main, region, offset, bytes)
    }

    /// # Panics
    ///
    /// If the region does not have that many bytes.
    pub fn download(
        &self,
        region: &dyn Region,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), String> {
        let range = offset..offset + bytes.len();
        self.gather_on(Stream::Main, region, &[range], bytes)
    }

    fn handle_of(&self, stream: Stream) -> sys::CUstream {
        match stream {
            Stream::Main => self.stream,
            Stream::Side => self.side_stream,
        }
    }

    /// # Safety
    ///
    /// `from` is the address of `size` pinned bytes, which nobody writes until the stream has been waited for.
    pub unsafe fn queue_upload(
        &self,
        stream: Stream,
        from: u64,
        (region, offset): (&dyn Region, usize),
        size: usize,
    ) -> Result<(), String> {
        let (to, from) = (address_in(region, offset, size), with_exposed_provenance(from as usize));
        // SAFETY: both ranges are valid, and freeing either waits for the copy.
        let queued = unsafe { sys::cuMemcpyHtoDAsync_v2(to, from, size, self.handle_of(stream)) };
        check("cannot copy to the GPU", queued)
    }

    /// # Safety
    ///
    /// `to` is the address of `size` pinned bytes, which nobody uses until the stream has been waited for.
    pub unsafe fn queue_download(
        &self,
        stream: Stream,
        to: u64,
        (region, offset): (&dyn Region, usize),
        size: usize,
    ) -> Result<(), String> {
        let (from, to) =
            (address_in(region, offset, size), with_exposed_provenance_mut(to as usize));
        // SAFETY: both ranges are valid, and freeing either waits for the copy.
        let queued = unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, size, self.handle_of(stream)) };
        check("cannot copy from the GPU", queued)
    }

    pub fn wait_for(&self, stream: Stream) -> Result<(), String> {
        // SAFETY: the stream is this session's.
        check("a copy or the router failed", unsafe {
            sys::cuStreamSynchronize(self.handle_of(stream))
        })
    }

    /// Launches the grid. The launch is cooperative, since only that guarantees that all blocks run at once.
    ///
    /// # Safety
    ///
    /// `grid` is the device address of a `Grid` that meets the entry's requirements until
    /// `has_left` says so.
    pub unsafe fn launch(&self, blocks: u32, grid: u64) -> Result<(), String> {
        // SAFETY: the entry takes one pointer, which the caller vouches for.
        unsafe { self.launch_entry(self.entry, [blocks, Grid::BLOCK], grid) }
    }

    /// Launches an entry that runs rounds, cooperatively like the grid. `shape` is the blocks, and the threads in each.
    ///
    /// # Safety
    ///
    /// The launch meets that entry's requirements until `has_left` says so.
    pub unsafe fn launch_rounds(
        &self,
        entry: Entry,
        shape: [u32; 2],
        launch: RoundLaunch,
    ) -> Result<(), String> {
        // SAFETY: such an entry takes this argument, which the caller vouches for.
        unsafe { self.launch_entry(entry, shape, launch) }
    }

    /// Queues a launch of the router. Its blocks do not wait for each other, so the launch is not cooperative.
    ///
    /// # Safety
    ///
    /// The launch meets the requirements of `raw::route` until the stream is idle.
    pub unsafe fn launch_router(
        &self,
        stream: Stream,
        blocks: u32,
        mut launch: RouterLaunch,
    ) -> Result<(), String> {
        let (mut arguments, stream) = ([(&raw mut launch).cast()], self.handle_of(stream));
        let (Entry(entry), threads, arguments) =
            (self.router, RouterLaunch::BLOCK, arguments.as_mut_ptr());
        // SAFETY: the entry takes this argument, which the caller vouches for.
        check("cannot launch the router", unsafe {
            sys::cuLaunchKernel(
                entry,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut(),
            )
        })
    }

    /// # Safety
    ///
    /// The entry's only parameter is a `T`, and this one meets its requirements.
    unsafe fn launch_entry<T>(
        &self,
        Entry(entry): Entry,
        [blocks, threads]: [u32; 2],
        mut argument: T,
    ) -> Result<(), String> {
        let mut arguments = [(&raw mut argument).cast()];
        // SAFETY: the entry takes a `T`, which the caller vouches for.
        let result = unsafe {
            sys::cuLaunchCooperativeKernel(
                entry,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                self.stream,
                arguments.as_mut_ptr(),
            )
        };
        check("cannot launch the grid", result)
    }

    /// Queues a copy within the device. The next upload or download waits for it.
    ///
    /// # Panics
    ///
    /// If a region does not have that many bytes.
    pub fn copy_within(
        &self,
        from: (&dyn Region, usize),
        to: (&dyn Region, usize),
        length: usize,
    ) -> Result<(), String> {
        let [from, to] = [from, to].map(|(region, offset)| address_in(region, offset, length));
        // SAFETY: both ranges are valid, and freeing either waits for the copy.
        check("cannot copy within the GPU", unsafe {
            sys::cuMemcpyDtoDAsync_v2(to, from, length, self.stream)
        })
    }

    /// Whether the grid has left. Asking also makes the driver start a queued launch, and report any fault.
    pub fn has_left(&self) -> Result<bool, String> {
        self.is_idle(Stream::Main)
    }

    pub fn is_idle(&self, stream: Stream) -> Result<bool, String> {
        // SAFETY: the stream is this session's.
        match unsafe { sys::cuStreamQuery(self.handle_of(stream)) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("the grid failed", result).map(|()| true),
        }
    }
}

/// The device address of a range of a region.
fn address_in(region: &dyn Region, offset: usize, length: usize) -> u64 {
    assert!(offset.checked_add(length).is_some_and(|end| end <= region.size()));
    region.executor_address() + offset as u64
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            self.free(staging);
        }
        // SAFETY: the handles are this session's, and nothing uses them afterwards.
        unsafe {
            for stream in [self.stream, self.side_stream].into_iter().filter(|it| !it.is_null()) {
                sys::cuStreamDestroy_v2(stream);
            }
            if !self.module.is_null() {
                sys::cuModuleUnload(self.module);
            }
        }
    }
}

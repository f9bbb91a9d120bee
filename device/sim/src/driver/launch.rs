//! Launches, and how large they may be.

use std::ffi::{c_int, c_uint, c_void};
use std::slice;

use super::{Handle, Outcome, in_context, put, required};
use crate::device::{DEVICE, MAX_BLOCK, MAX_GRID, MAX_THREADS_PER_BLOCK, State};
use crate::exec::{Launch, occupancy};
use crate::ptx::program::{Function, MAX_SHARED};
use crate::queue::Work;
use crate::{Code, report};

pub(super) fn max_threads(kernel: &Function) -> u32 {
    let limit = kernel.max_threads.unwrap_or(u64::MAX);
    limit.min(MAX_THREADS_PER_BLOCK.into()) as u32
}

/// Says how many blocks of a kernel fit on one multiprocessor.
#[unsafe(no_mangle)]
pub extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    out: Option<&mut c_int>,
    kernel: Handle,
    threads: c_int,
    shared: usize,
) -> Code {
    in_context(|| {
        let (program, index) = DEVICE.state().kernel(kernel)?;
        let threads = required((threads > 0).then_some(threads as u32))?;
        let fits = threads <= max_threads(&program.functions[index])
            && shared <= MAX_SHARED - program.shared_size;
        put(out, if fits { occupancy(threads) as c_int } else { 0 })
    })
}

/// What the two kinds of launch have in common.
struct Request {
    kernel: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared: c_uint,
    stream: Handle,
    arguments: *const *const c_void,
}

/// Copies the arguments of `kernel`.
///
/// # Safety
/// `pointers` is null, or holds for each parameter null or a pointer to a value of its size.
unsafe fn arguments(kernel: &Function, pointers: *const *const c_void) -> Option<Vec<Vec<u8>>> {
    let parameters = kernel.signature.parameters.iter().enumerate();
    let values = parameters.map(|(index, place)| {
        // SAFETY: the array is not null, and the caller vouches for an entry for each parameter.
        let value = (!pointers.is_null()).then(|| unsafe { pointers.add(index).read() })?;
        // SAFETY: the entry is not null, and the caller vouches for the size of its value.
        (!value.is_null())
            .then(|| unsafe { slice::from_raw_parts(value.cast(), place.len()) }.to_vec())
    });
    values.collect()
}

/// Checks a launch and queues it.
///
/// # Safety
/// The request's arguments are as [`arguments`] requires.
unsafe fn launch(request: &Request, cooperative: bool) -> Code {
    in_context(|| {
        let mut state = DEVICE.state();
        let (program, index) = state.kernel(request.kernel)?;
        let kernel = &program.functions[index];
        let within =
            |sizes: [u32; 3], limits: [u32; 3]| (0..3).all(|i| (1..=limits[i]).contains(&sizes[i]));
        if !within(request.grid, MAX_GRID)
            || !within(request.block, MAX_BLOCK)
            || request.block.iter().product::<u32>() > max_threads(kernel)
            || request.shared as usize > MAX_SHARED - program.shared_size
        {
            return Err(Code::INVALID_VALUE);
        }
        let launch = Launch {
            // SAFETY: the caller vouches for the arguments.
            arguments: required(unsafe { arguments(kernel, request.arguments) })?,
            program,
            kernel: index,
            grid: request.grid,
            block: request.block,
            seed: DEVICE.settings.seed,
        };
        let (blocks, room) = (launch.blocks(), launch.resident_blocks());
        if cooperative && blocks > room.into() {
            report(format_args!("a cooperative grid has {blocks} blocks, and only {room} fit"));
            return Err(Code::COOPERATIVE_LAUNCH_TOO_LARGE);
        }
        if let Some(capture) = state.queue.captures.get_mut(&request.stream) {
            capture.launches.push(launch);
            return Ok(());
        }
        enqueue(&mut state, request.stream, launch)
    })
}

/// Queues a checked launch, with a schedule of its own.
pub(super) fn enqueue(state: &mut State, stream: Handle, mut launch: Launch) -> Outcome {
    if state.faults.launch_failure {
        return Err(Code::LAUNCH_FAILED);
    }
    if state.faults.launch_out_of_memory {
        return Err(Code::OUT_OF_MEMORY);
    }
    launch.seed ^= state.launches.rotate_left(32);
    let blocks = launch.blocks();
    state.queue.submit(stream, Work::Grid(launch))?;
    state.launches += 1;
    state.latest_blocks = blocks;
    Ok(())
}

/// Queues a grid. Blocks that do not fit start as others end. `extra` is not supported.
///
/// # Safety
/// `arguments` is null, or holds for each parameter null or a pointer to a value of its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    kernel: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared: c_uint,
    stream: Handle,
    arguments: *const *const c_void,
    extra: *const *const c_void,
) -> Code {
    if !extra.is_null() {
        return Code::NOT_SUPPORTED;
    }
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let request = Request { kernel, grid, block, shared, stream, arguments };
    // SAFETY: the caller vouches for the arguments.
    unsafe { launch(&request, false) }
}

/// Queues a grid whose blocks all run at once, or refuses one that is too large for that.
///
/// # Safety
/// `arguments` is null, or holds for each parameter null or a pointer to a value of its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchCooperativeKernel(
    kernel: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared: c_uint,
    stream: Handle,
    arguments: *const *const c_void,
) -> Code {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let request = Request { kernel, grid, block, shared, stream, arguments };
    // SAFETY: the caller vouches for the arguments.
    unsafe { launch(&request, true) }
}

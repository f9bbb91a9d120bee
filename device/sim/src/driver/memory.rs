//! Allocation, copies and fills.

use std::ffi::{c_uint, c_void};
use std::sync::Arc;

use super::{Handle, Outcome, despite_failure, in_context, put, required};
use crate::device::DEVICE;
use crate::memory::{Home, Region};
use crate::queue::{NULL_STREAM, Work};
use crate::{Code, report};

const WRITE_COMBINED: c_uint = 4;

fn free_memory() -> usize {
    DEVICE.shape.memory.saturating_sub(DEVICE.memory.usage(Home::Device).1)
}

/// Returns the new region's device address and host pointer.
fn allocate(call: &str, len: usize, home: Home) -> Result<(u64, *mut u8), Code> {
    if len == 0 {
        return Err(Code::INVALID_VALUE);
    }
    DEVICE.synchronize(call)?;
    let fits = || home == Home::Host || len <= free_memory();
    let base = DEVICE.memory.reserve().filter(|_| fits());
    let region = base.and_then(|base| Region::new(base, len, home));
    let region = region.ok_or(Code::OUT_OF_MEMORY)?;

    // Poisoning is slow and was done without the lock, so the room is checked again under it.
    let mut state = DEVICE.state();
    if !fits() {
        return Err(Code::OUT_OF_MEMORY);
    }
    if let Some(left) = &mut state.faults.allocations_left {
        *left = left.checked_sub(1).ok_or(Code::OUT_OF_MEMORY)?;
    }
    let addresses = (region.base, region.host_pointer());
    DEVICE.memory.insert(region);
    Ok(addresses)
}

fn free(call: &str, is_null: bool, doomed: impl Fn(&Region) -> bool) -> Code {
    despite_failure(|| {
        if is_null {
            return Ok(());
        }
        DEVICE.state().queue.admit_unsafe_call(None)?;
        DEVICE.wait_for(NULL_STREAM, call);
        required(DEVICE.memory.free(doomed).then_some(()))
    })
}

/// Allocates poisoned device memory, after waiting for all work so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(out: Option<&mut u64>, len: usize) -> Code {
    in_context(|| {
        let out = required(out)?;
        (*out, _) = allocate("cuMemAlloc", len, Home::Device)?;
        Ok(())
    })
}

/// Frees device memory, after waiting for all work so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> Code {
    let doomed = |it: &Region| it.home == Home::Device && it.base == address;
    free("cuMemFree", address == 0, doomed)
}

/// Gives the free and total device memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetInfo_v2(free: Option<&mut usize>, total: Option<&mut usize>) -> Code {
    in_context(|| put(free, free_memory()).and(put(total, DEVICE.shape.memory)))
}

/// Allocates poisoned, mapped host memory, after waiting for all work so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(out: Option<&mut *mut c_void>, len: usize, flags: c_uint) -> Code {
    in_context(|| {
        let out = required(out.filter(|_| flags < 8))?;
        if flags & WRITE_COMBINED != 0 {
            report(
                "cuMemHostAlloc: write-combined memory does not keep the host's stores in order",
            );
            return Err(Code::NOT_SUPPORTED);
        }
        *out = allocate("cuMemHostAlloc", len, Home::Host)?.1.cast();
        Ok(())
    })
}

/// Gives the device address of mapped host memory, which is never its host address.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostGetDevicePointer_v2(
    out: Option<&mut u64>,
    pointer: *mut c_void,
    flags: c_uint,
) -> Code {
    in_context(|| {
        let pinned = DEVICE.memory.pinned(pointer.addr()).filter(|_| flags == 0);
        put(out, required(pinned)?.1)
    })
}

/// Frees mapped host memory, after waiting for all work so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(pointer: *mut c_void) -> Code {
    let doomed = |it: &Region| it.home == Home::Host && it.host_pointer() == pointer.cast();
    free("cuMemFreeHost", pointer.is_null(), doomed)
}

fn region(call: &str, address: u64, len: usize) -> Result<Arc<Region>, Code> {
    DEVICE.memory.find(address, len).ok_or_else(|| {
        let reason = DEVICE.memory.diagnose(address);
        report(format_args!("{call}: the range of {len} bytes at {address:#x} is {reason}"));
        Code::INVALID_VALUE
    })
}

/// Queues a transfer on a stream. Without one, waits for all work so far and does it now.
fn transfer(call: &str, stream: Option<Handle>, work: impl FnOnce() + Send + 'static) -> Outcome {
    match stream {
        Some(stream) => DEVICE.state().queue.submit(stream, Work::Transfer(Box::new(work))),
        None => DEVICE.synchronize(call).map(|()| work()),
    }
}

fn fill(address: u64, byte: u8, len: usize, stream: Option<Handle>) -> Code {
    in_context(|| {
        if len == 0 {
            return Ok(());
        }
        let region = region("cuMemsetD8", address, len)?;
        transfer("cuMemsetD8", stream, move || region.fill(address, len, byte))
    })
}

/// Fills device memory, after waiting for all work so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8_v2(address: u64, byte: u8, len: usize) -> Code {
    fill(address, byte, len, None)
}

/// Fills device memory in a stream's turn.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8Async(address: u64, byte: u8, len: usize, stream: Handle) -> Code {
    fill(address, byte, len, Some(stream))
}

#[derive(Clone, Copy)]
enum Direction {
    ToDevice,
    ToHost,
}

/// Copies between host and device. Only a copy with pinned memory is left to its stream.
///
/// # Safety
/// `host` is null, or valid for `len` bytes: for reading them, or for writing if they go to the host.
unsafe fn copy(
    direction: Direction,
    address: u64,
    host: *mut u8,
    len: usize,
    stream: Option<Handle>,
) -> Code {
    let call = match direction {
        Direction::ToDevice => "cuMemcpyHtoD",
        Direction::ToHost => "cuMemcpyDtoH",
    };
    in_context(|| {
        DEVICE.state().queue.resolve(stream.unwrap_or(NULL_STREAM))?;
        if len == 0 {
            return Ok(());
        }
        required((!host.is_null()).then_some(()))?;
        let device = region(call, address, len)?;
        crate::costs::record_copy(len, matches!(direction, Direction::ToHost));
        if let Some((_, mapped)) = DEVICE.memory.pinned(host.addr()) {
            let pinned = region(call, mapped, len)?;
            return transfer(call, stream, move || match direction {
                Direction::ToDevice => device.write(address, &pinned.read(mapped, len)),
                Direction::ToHost => pinned.write(mapped, &device.read(address, len)),
            });
        }
        DEVICE.synchronize(call)?;
        match direction {
            Direction::ToDevice => {
                // SAFETY: `host` is not null, and the caller lets us read `len` bytes there.
                device.write(address, unsafe { std::slice::from_raw_parts(host, len) });
            }
            Direction::ToHost => {
                let bytes = device.read(address, len);
                // SAFETY: the caller lets us write `len` bytes at `host`, and `bytes` is our own.
                unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), len) };
            }
        }
        Ok(())
    })
}

/// Copies to the device, after waiting for all work so far.
///
/// # Safety
/// `from` is null or valid for reading `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const c_void, len: usize) -> Code {
    // SAFETY: the caller vouches for `from`, which this direction only reads.
    unsafe { copy(Direction::ToDevice, to, from.cast_mut().cast(), len, None) }
}

/// Copies to the host, after waiting for all work so far.
///
/// # Safety
/// `to` is null or valid for writing `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut c_void, from: u64, len: usize) -> Code {
    // SAFETY: the caller vouches for `to`.
    unsafe { copy(Direction::ToHost, from, to.cast(), len, None) }
}

/// Copies to the device in a stream's turn. From pageable memory, it waits for all work instead.
///
/// # Safety
/// `from` is null or valid for reading `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const c_void,
    len: usize,
    stream: Handle,
) -> Code {
    // SAFETY: the caller vouches for `from`, which this direction only reads.
    unsafe { copy(Direction::ToDevice, to, from.cast_mut().cast(), len, Some(stream)) }
}

/// Copies to the host in a stream's turn. To pageable memory, it waits for all work instead.
///
/// # Safety
/// `to` is null or valid for writing `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut c_void,
    from: u64,
    len: usize,
    stream: Handle,
) -> Code {
    // SAFETY: the caller vouches for `to`.
    unsafe { copy(Direction::ToHost, from, to.cast(), len, Some(stream)) }
}

/// Copies within the device in a stream's turn.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, len: usize, stream: Handle) -> Code {
    const CALL: &str = "cuMemcpyDtoD";
    in_context(|| {
        if len == 0 {
            return Ok(());
        }
        let (target, source) = (region(CALL, to, len)?, region(CALL, from, len)?);
        transfer(CALL, Some(stream), move || target.write(to, &source.read(from, len)))
    })
}

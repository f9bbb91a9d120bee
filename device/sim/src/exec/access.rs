//! A lane's loads, stores and atomics, with every check on their addresses.

use std::sync::Arc;

use crate::Code;
use crate::code::Fault;
use crate::costs::Target;
use crate::memory::{AddressSpace, Home, Region, SLOT_BITS};
use crate::ptx::program::{LOCAL_WINDOW, SHARED_WINDOW, Space, WINDOW_SIZE};

const CACHED_REGIONS: usize = 64;

/// One grid's way into global memory. It remembers regions, so that an access takes no lock.
pub struct Port<'a> {
    memory: &'a AddressSpace,
    cache: [Option<Arc<Region>>; CACHED_REGIONS],
    /// Set by every write to global memory. The scheduler takes it as a sign of progress.
    pub wrote: bool,
}

/// The memory that belongs to a lane and its block.
pub struct Private<'a> {
    pub stack: &'a mut [u8],
    pub shared: &'a mut [u8],
}

enum Place<'a> {
    Local(&'a mut [u8]),
    Shared(&'a mut [u8]),
    Global(&'a Region),
}

#[inline]
fn read(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(0, u64::from_le_bytes),
    }
}

#[inline]
fn write(bytes: &mut [u8], value: u64) {
    let value = value.to_le_bytes();
    // Each arm's length is a constant, so none of them calls `memcpy`.
    match bytes.len() {
        1 => bytes.copy_from_slice(&value[..1]),
        2 => bytes.copy_from_slice(&value[..2]),
        4 => bytes.copy_from_slice(&value[..4]),
        _ => bytes.copy_from_slice(&value),
    }
}

#[cold]
pub fn misaligned(address: u64, size: u64) -> Box<Fault> {
    let message = format!("address {address:#x} is misaligned for an access of {size} bytes");
    Fault::new(Code::MISALIGNED_ADDRESS, message)
}

#[cold]
fn illegal(address: u64, reason: &str) -> Box<Fault> {
    let message = format!("address {address:#x} is {reason}");
    Fault::new(Code::ILLEGAL_ADDRESS, message)
}

/// The space that an address is in, and the address within that space.
#[inline(always)]
fn window(space: Space, address: u64) -> (Space, u64) {
    match (space, address & !(WINDOW_SIZE - 1)) {
        (Space::Generic, LOCAL_WINDOW) => (Space::Local, address - LOCAL_WINDOW),
        (Space::Generic, SHARED_WINDOW) => (Space::Shared, address - SHARED_WINDOW),
        _ => (space, address),
    }
}

impl<'a> Port<'a> {
    pub fn new(memory: &'a AddressSpace) -> Self {
        Self { memory, cache: [const { None }; CACHED_REGIONS], wrote: false }
    }

    #[inline(always)]
    fn region(&mut self, address: u64, size: u64) -> Option<&Region> {
        let entry = &mut self.cache[(address >> SLOT_BITS) as usize % CACHED_REGIONS];
        if !entry.as_ref().is_some_and(|it| it.holds(address, size)) {
            *entry = self.memory.find(address, size as usize);
        }
        entry.as_deref()
    }

    /// Where an access would go. A bad address is left for the access itself to refuse.
    pub fn target(&mut self, space: Space, address: u64) -> Target {
        match window(space, address).0 {
            Space::Local => Target::Stack,
            Space::Shared => Target::Shared,
            _ => match self.region(address, 1) {
                Some(region) if region.home == Home::Host => Target::Host(address),
                _ => Target::Device(address),
            },
        }
    }

    /// The aligned word at `address`, if that is in global memory.
    pub fn peek(&mut self, address: u64) -> Option<u64> {
        self.region(address, 8).map(|region| region.load(address, 8))
    }

    #[inline(always)]
    fn resolve<'p>(
        &'p mut self,
        private: Private<'p>,
        space: Space,
        address: u64,
        size: u64,
    ) -> Result<Place<'p>, Box<Fault>> {
        let (space, offset) = window(space, address);
        let range = offset as usize..offset.wrapping_add(size) as usize;
        let place = match space {
            Space::Local => match private.stack.get_mut(range) {
                Some(bytes) => Place::Local(bytes),
                None => return Err(illegal(address, "outside the lane's stack")),
            },
            Space::Shared => match private.shared.get_mut(range) {
                Some(bytes) => Place::Shared(bytes),
                None => return Err(illegal(address, "outside the block's shared memory")),
            },
            Space::Generic | Space::Global => {
                let memory = self.memory;
                match self.region(address, size) {
                    Some(region) => Place::Global(region),
                    None => return Err(illegal(address, &memory.diagnose(address))),
                }
            }
        };
        match address & (size - 1) {
            0 => Ok(place),
            _ => Err(misaligned(address, size)),
        }
    }

    #[inline(always)]
    pub fn load(
        &mut self,
        private: Private,
        space: Space,
        address: u64,
        size: u64,
    ) -> Result<u64, Box<Fault>> {
        Ok(match self.resolve(private, space, address, size)? {
            Place::Local(bytes) | Place::Shared(bytes) => read(bytes),
            Place::Global(region) => region.load(address, size),
        })
    }

    #[inline(always)]
    pub fn store(
        &mut self,
        private: Private,
        space: Space,
        address: u64,
        size: u64,
        value: u64,
    ) -> Result<(), Box<Fault>> {
        match self.resolve(private, space, address, size)? {
            Place::Local(bytes) | Place::Shared(bytes) => write(bytes, value),
            Place::Global(region) => {
                region.store(address, size, value);
                self.wrote = true;
            }
        }
        Ok(())
    }

    /// Applies an atomic read-modify-write, and returns the old value.
    pub fn update(
        &mut self,
        private: Private,
        space: Space,
        address: u64,
        size: u64,
        change: impl Fn(u64) -> u64,
    ) -> Result<u64, Box<Fault>> {
        let refusal = match self.resolve(private, space, address, size)? {
            Place::Local(_) => "atomic operation on a stack variable",
            Place::Global(region) if region.home == Home::Host => {
                "read-modify-write on mapped host memory, which is not atomic against the CPU"
            }
            Place::Global(region) => {
                let old = region.update(address, size, change);
                self.wrote = true;
                return Ok(old);
            }
            Place::Shared(bytes) => {
                let old = read(bytes);
                write(bytes, change(old));
                return Ok(old);
            }
        };
        Err(Fault::new(Code::INVALID_ADDRESS_SPACE, refusal))
    }
}

//! A lane's loads, stores and atomics, with every check on their addresses.

use std::sync::Arc;

use crate::Code;
use crate::code::Fault;
use crate::costs::{Pollers, Target};
use crate::memory::{AddressSpace, Home, Region, SLOT_BITS};
use crate::ptx::program::{LOCAL_WINDOW, MAX_SHARED, SHARED_WINDOW, Space, WINDOW_SIZE};
use crate::weak::{Access, Kind, Model};

const CACHED_REGIONS: usize = 64;

/// Remembers regions, so that an access takes no lock.
struct Regions<'a> {
    memory: &'a AddressSpace,
    cache: [Option<Arc<Region>>; CACHED_REGIONS],
}

/// One grid's way into memory.
pub struct Port<'a> {
    regions: Regions<'a>,
    /// Without it, every load acquires and every store releases.
    pub model: Option<Model<'a>>,
    /// Set by every write to global memory. The scheduler takes it as a sign of progress.
    pub wrote: bool,
    /// Kept only while costs are counted.
    pub pollers: Pollers,
}

/// The memory that belongs to a lane and its block.
pub struct Private<'a> {
    pub stack: &'a mut [u8],
    pub shared: &'a mut [u8],
    /// The block's place among the resident ones.
    pub slot: usize,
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

impl Regions<'_> {
    #[inline(always)]
    fn find(&mut self, address: u64, size: u64) -> Option<&Region> {
        let entry = &mut self.cache[(address >> SLOT_BITS) as usize % CACHED_REGIONS];
        if !entry.as_ref().is_some_and(|it| it.holds(address, size)) {
            *entry = self.memory.find(address, size as usize);
        }
        entry.as_deref()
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
                match self.find(address, size) {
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
}

/// Gives an access to shared memory an address that no other block's has.
fn in_slot(access: Access, slot: usize) -> Access {
    let address = SHARED_WINDOW + (slot * MAX_SHARED) as u64 + access.address % WINDOW_SIZE;
    Access { address, ..access }
}

impl<'a> Port<'a> {
    pub fn new(memory: &'a AddressSpace, model: Option<Model<'a>>) -> Self {
        let regions = Regions { memory, cache: [const { None }; CACHED_REGIONS] };
        Self { regions, model, wrote: false, pollers: Pollers::default() }
    }

    /// Where an access would go. A bad address is left for the access itself to refuse.
    pub fn target(&mut self, space: Space, address: u64) -> Target {
        match window(space, address).0 {
            Space::Local => Target::Stack,
            Space::Shared => Target::Shared,
            _ => match self.regions.find(address, 1) {
                Some(region) if region.home == Home::Host => Target::Host(address),
                _ => Target::Device(address),
            },
        }
    }

    /// The aligned word at `address`, if that is in global memory.
    pub fn peek(&mut self, address: u64) -> Option<u64> {
        self.regions.find(address, 8).map(|region| region.load(address, 8))
    }

    #[inline(always)]
    pub fn load(
        &mut self,
        private: Private,
        space: Space,
        access: Access,
    ) -> Result<u64, Box<Fault>> {
        let (Access { address, size, .. }, slot) = (access, private.slot);
        match (self.regions.resolve(private, space, address, size)?, &mut self.model) {
            (Place::Local(bytes), _) | (Place::Shared(bytes), None) => Ok(read(bytes)),
            (Place::Global(region), None) => Ok(region.load(address, size)),
            (Place::Shared(bytes), Some(model)) => {
                model.access(in_slot(access, slot), Kind::Load).map(|()| read(bytes))
            }
            (Place::Global(region), Some(model)) if region.home == Home::Host => {
                model.load_from_host(region, access)
            }
            (Place::Global(region), Some(model)) => {
                model.access(access, Kind::Load).map(|()| region.load(address, size))
            }
        }
    }

    #[inline(always)]
    pub fn store(
        &mut self,
        private: Private,
        space: Space,
        access: Access,
        value: u64,
    ) -> Result<(), Box<Fault>> {
        let (Access { address, size, .. }, slot) = (access, private.slot);
        let place = self.regions.resolve(private, space, address, size)?;
        self.wrote |= matches!(place, Place::Global(_));
        match (place, &mut self.model) {
            (Place::Local(bytes), _) | (Place::Shared(bytes), None) => write(bytes, value),
            (Place::Global(region), None) => region.store(address, size, value),
            (Place::Shared(bytes), Some(model)) => {
                model.access(in_slot(access, slot), Kind::Store)?;
                write(bytes, value);
            }
            (Place::Global(region), Some(model)) if region.home == Home::Host => {
                model.store_to_host(region, access, value)?;
            }
            (Place::Global(region), Some(model)) => {
                model.access(access, Kind::Store)?;
                region.store(address, size, value);
            }
        }
        Ok(())
    }

    /// Applies an atomic read-modify-write, and returns the old value.
    pub fn update(
        &mut self,
        private: Private,
        space: Space,
        mut access: Access,
        kind: Kind,
        change: impl Fn(u64) -> u64,
    ) -> Result<u64, Box<Fault>> {
        let (Access { address, size, .. }, slot) = (access, private.slot);
        let refuse = |reason| Err(Fault::new(Code::INVALID_ADDRESS_SPACE, reason));
        let old = match self.regions.resolve(private, space, address, size)? {
            Place::Local(_) => return refuse("atomic operation on a stack variable"),
            Place::Global(region) if region.home == Home::Host => {
                return refuse(
                    "read-modify-write on mapped host memory, which is not atomic against the CPU",
                );
            }
            Place::Global(region) => {
                self.wrote = true;
                region.update(address, size, change)
            }
            Place::Shared(bytes) => {
                let old = read(bytes);
                write(bytes, change(old));
                access = in_slot(access, slot);
                old
            }
        };
        self.model.as_mut().map_or(Ok(()), |model| model.access(access, kind)).map(|()| old)
    }
}

//! The device's global address space.
//!
//! Each allocation has a 4 GiB slot to itself, in a range where Linux puts nothing of the host's.
//! So an overrun never lands in a neighbour and a host pointer is never a device address. Slots are
//! handed out in rotation, which keeps a freed address invalid for thousands of allocations.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::POISON;

/// An address shifted right by this much is its slot.
pub const SLOT_BITS: u32 = 32;
const FIRST_SLOT: u64 = 0x1000;
const SLOTS: u64 = 0x4000;
const PAGE: usize = 4096;

/// Where a region's bytes would be on real hardware.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Device,
    /// Pinned host memory, mapped into the device.
    Host,
    /// A module's variables.
    Module,
}

/// One allocation. The simulator touches its bytes only atomically.
pub struct Region {
    pub base: u64,
    pub home: Home,
    bytes: NonNull<u8>,
    layout: Layout,
    freed: AtomicBool,
}

// SAFETY: a region owns its allocation, which any thread may free.
unsafe impl Send for Region {}
// SAFETY: through a shared reference, the bytes are reached only as atomics.
unsafe impl Sync for Region {}

impl Region {
    /// A poisoned region, or `None` if the size is zero or cannot be had.
    pub fn new(base: u64, len: usize, home: Home) -> Option<Self> {
        if len == 0 || len as u64 >= 1 << SLOT_BITS {
            return None;
        }
        let layout = Layout::from_size_align(len, PAGE).ok()?;
        // SAFETY: the layout's size is not zero.
        let bytes = NonNull::new(unsafe { alloc::alloc(layout) })?;
        // SAFETY: the allocation is `len` bytes long and nothing else refers to it yet.
        unsafe { bytes.write_bytes(POISON, len) };
        Some(Self { base, home, bytes, layout, freed: AtomicBool::new(false) })
    }

    pub fn len(&self) -> usize {
        self.layout.size()
    }

    pub fn host_pointer(&self) -> *mut u8 {
        self.bytes.as_ptr()
    }

    /// Whether `len` bytes at `address` lie in this region, and it has not been freed.
    #[inline]
    pub fn holds(&self, address: u64, len: u64) -> bool {
        let (offset, size) = (address.wrapping_sub(self.base), self.len() as u64);
        offset < size && len <= size - offset && !self.freed.load(Relaxed)
    }

    /// The atomic integer `A` at `address`, which must be inside the region and aligned.
    #[inline]
    fn cell<A: Cell>(&self, address: u64) -> &A {
        let offset = (address - self.base) as usize;
        assert!(offset < self.len() && size_of::<A>() <= self.len() - offset);
        assert!(offset.is_multiple_of(size_of::<A>()));
        // SAFETY: the assertions keep the cell inside the page-aligned allocation and aligned. The
        // bytes were initialized by `new`, live as long as `self`, and are valid for any `Cell`.
        unsafe { self.bytes.add(offset).cast().as_ref() }
    }

    /// Loads 1, 2, 4 or 8 bytes in one access, which pairs with the host's release stores.
    #[inline]
    pub fn load(&self, address: u64, size: u64) -> u64 {
        match size {
            1 => self.cell::<AtomicU8>(address).load(Acquire).into(),
            2 => self.cell::<AtomicU16>(address).load(Acquire).into(),
            4 => self.cell::<AtomicU32>(address).load(Acquire).into(),
            _ => self.cell::<AtomicU64>(address).load(Acquire),
        }
    }

    /// Loads the aligned word at `address`, with zeros for any bytes past the region's end.
    #[inline]
    pub fn word(&self, address: u64) -> u64 {
        match self.base + self.len() as u64 - address {
            8.. => self.load(address, 8),
            left @ ..4 => (0..left).map(|byte| self.load(address + byte, 1) << (8 * byte)).sum(),
            // A 4-byte value must be read in one access.
            4 => self.load(address, 4),
            _ => self.load(address, 4) | self.word(address + 4) << 32,
        }
    }

    /// Loads each word in turn, as [`word`](Self::word) does.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        let whole = self.len() / 8;
        // SAFETY: these words are inside the allocation, and the rest is as for `cell`.
        let cells =
            unsafe { slice::from_raw_parts(self.bytes.cast::<AtomicU64>().as_ptr(), whole) };
        let last = (8 * whole < self.len()).then(|| self.word(self.base + 8 * whole as u64));
        cells.iter().map(|cell| cell.load(Acquire)).chain(last)
    }

    /// Stores 1, 2, 4 or 8 bytes in one access, which pairs with the host's acquire loads.
    #[inline]
    pub fn store(&self, address: u64, size: u64, value: u64) {
        match size {
            1 => self.cell::<AtomicU8>(address).store(value as _, Release),
            2 => self.cell::<AtomicU16>(address).store(value as _, Release),
            4 => self.cell::<AtomicU32>(address).store(value as _, Release),
            _ => self.cell::<AtomicU64>(address).store(value, Release),
        }
    }

    /// Atomically replaces 2, 4 or 8 bytes, and returns what they held.
    pub fn update(&self, address: u64, size: u64, change: impl Fn(u64) -> u64) -> u64 {
        macro_rules! update {
            ($cell:ty) => {{
                let cell = self.cell::<$cell>(address);
                let outcome = cell.fetch_update(AcqRel, Acquire, |old| Some(change(old as _) as _));
                outcome.unwrap_or_else(|old| old) as _
            }};
        }
        match size {
            2 => update!(AtomicU16),
            4 => update!(AtomicU32),
            _ => update!(AtomicU64),
        }
    }

    pub fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len);
        for (at, size) in pieces(address, len) {
            bytes.extend_from_slice(&self.load(at, size as u64).to_le_bytes()[..size]);
        }
        bytes
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        for (at, size) in pieces(address, bytes.len()) {
            let mut word = [0; 8];
            word[..size].copy_from_slice(&bytes[(at - address) as usize..][..size]);
            self.store(at, size as u64, u64::from_le_bytes(word));
        }
    }

    pub fn fill(&self, address: u64, len: usize, byte: u8) {
        for (at, size) in pieces(address, len) {
            self.store(at, size as u64, u64::from_ne_bytes([byte; 8]));
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the bytes with this layout, and no cell outlives `self`.
        unsafe { alloc::dealloc(self.bytes.as_ptr(), self.layout) }
    }
}

/// An atomic integer: every bit pattern is valid, and its alignment is its size.
trait Cell {}
impl Cell for AtomicU8 {}
impl Cell for AtomicU16 {}
impl Cell for AtomicU32 {}
impl Cell for AtomicU64 {}

/// Splits a range into aligned words, with single bytes at its ends.
fn pieces(mut address: u64, len: usize) -> impl Iterator<Item = (u64, usize)> {
    let end = address + len as u64;
    std::iter::from_fn(move || {
        let at = address;
        let whole = at.is_multiple_of(8) && at + 8 <= end;
        address += if whole { 8 } else { 1 };
        (at < end).then_some((at, (address - at) as usize))
    })
}

/// Every live region.
#[derive(Default)]
pub struct AddressSpace(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    live: BTreeMap<u64, Arc<Region>>,
    handed_out: u64,
}

impl AddressSpace {
    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The base address for a new region.
    pub fn reserve(&self) -> Option<u64> {
        let mut slots = self.slots();
        (0..SLOTS).find_map(|_| {
            let slot = FIRST_SLOT + slots.handed_out % SLOTS;
            slots.handed_out += 1;
            (!slots.live.contains_key(&slot)).then_some(slot << SLOT_BITS)
        })
    }

    pub fn insert(&self, region: Region) {
        let slot = region.base >> SLOT_BITS;
        self.slots().live.insert(slot, Arc::new(region));
    }

    /// Frees the regions that `doomed` picks, and says whether there were any.
    pub fn free(&self, doomed: impl Fn(&Region) -> bool) -> bool {
        let live = &mut self.slots().live;
        let before = live.len();
        live.retain(|_, region| {
            let doomed = doomed(region);
            region.freed.store(doomed, Relaxed);
            !doomed
        });
        live.len() < before
    }

    /// The region in whose slot `address` lies.
    pub fn near(&self, address: u64) -> Option<Arc<Region>> {
        self.slots().live.get(&(address >> SLOT_BITS)).cloned()
    }

    /// The region that holds all `len` bytes at `address`.
    pub fn find(&self, address: u64, len: usize) -> Option<Arc<Region>> {
        self.near(address).filter(|region| region.holds(address, len as u64))
    }

    /// The pinned region that a host address points into, and the matching device address.
    pub fn pinned(&self, pointer: usize) -> Option<(Arc<Region>, u64)> {
        self.slots().live.values().find_map(|region| {
            let offset = pointer.wrapping_sub(region.host_pointer().addr());
            (region.home == Home::Host && offset < region.len())
                .then(|| (Arc::clone(region), region.base + offset as u64))
        })
    }

    pub fn regions(&self, home: Home) -> Vec<Arc<Region>> {
        self.slots().live.values().filter(|region| region.home == home).cloned().collect()
    }

    /// How many regions live in `home`, and their total size.
    pub fn usage(&self, home: Home) -> (usize, usize) {
        let regions = self.regions(home);
        (regions.len(), regions.iter().map(|it| it.len()).sum())
    }

    /// Says what is wrong with an address that [`find`](Self::find) refused.
    pub fn diagnose(&self, address: u64) -> String {
        let slot = (address >> SLOT_BITS).wrapping_sub(FIRST_SLOT);
        if let Some(region) = self.near(address) {
            format!("past the end of an allocation of {} bytes", region.len())
        } else if self.near(address.wrapping_add(PAGE as u64)).is_some() {
            "just before the start of an allocation".into()
        } else if self.pinned(address as usize).is_some() {
            "a host pointer to pinned memory; use cuMemHostGetDevicePointer".into()
        } else if slot < self.slots().handed_out.min(SLOTS) {
            "in memory that has been freed".into()
        } else if address < PAGE as u64 {
            "a null pointer".into()
        } else {
            "not a device address; it may be a host pointer or uninitialized".into()
        }
    }
}

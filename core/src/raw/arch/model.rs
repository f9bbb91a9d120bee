//! The target of the unit tests: one lane, whose memory is `loom`'s and is as weak as a GPU's.
//!
//! Each address stands for a `loom` atomic, or for a cell by which `loom` finds data races. Atomics are relaxed, so all
//! order comes from the named fences and loads. `loom` has no scopes and no warps: the simulator checks those. The only
//! scope that a model can express is [`across_the_bus`], where only host fences order its threads.

use core::cell::{Cell, RefCell};
use core::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::vec::Vec;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

pub use self::{load as host_load, store as host_store};
pub use super::single::*;

macro_rules! fence {
    ($name:literal) => {
        $crate::raw::arch::named_fence($name)
    };
}

macro_rules! host_fence {
    ($name:literal) => {
        $crate::raw::arch::named_host_fence($name)
    };
}

macro_rules! acquire {
    ($word:expr, $name:literal) => {
        $crate::raw::arch::named_load($word.as_ptr(), $name)
    };
}

pub(crate) use {acquire, acquire as host_acquire, fence, host_fence};

/// Gives each address an object on first use. The objects are all made before any thread starts,
/// since `loom` counts making one as a write.
struct Table<T> {
    objects: Vec<T>,
    numbers: RefCell<BTreeMap<usize, usize>>,
}

impl<T> Table<T> {
    fn new(length: usize, make: fn() -> T) -> Self {
        Self { objects: (0..length).map(|_| make()).collect(), numbers: RefCell::default() }
    }

    fn at(&self, address: usize) -> &T {
        let mut numbers = self.numbers.borrow_mut();
        let next = numbers.len();
        self.objects.get(*numbers.entry(address).or_insert(next)).expect("the table is too short")
    }
}

struct Memory {
    atomics: Table<AtomicU64>,
    /// One for each 8 bytes that are accessed plainly. The bytes themselves stay where they are.
    cells: Table<UnsafeCell<()>>,
    /// The name of the fences and loads that this run weakens, so that they order nothing.
    weakened: Option<&'static str>,
    is_across_the_bus: Cell<bool>,
    /// The words of `read_and_watch`, each with its last value.
    watched: RefCell<Vec<(*const u64, u64)>>,
}

std::thread_local! {
    /// All of a model's threads run on one real thread.
    static MEMORY: RefCell<Option<Rc<Memory>>> = const { RefCell::new(None) };
}

/// Begins one execution of a model. Every atomic word is zero.
pub(crate) fn reset_memory(weakened: Option<&'static str>) {
    let atomics = Table::new(256, || AtomicU64::new(0));
    let cells = Table::new(256, || UnsafeCell::new(()));
    let (is_across_the_bus, watched) = Default::default();
    MEMORY.set(Some(Rc::new(Memory { atomics, cells, weakened, is_across_the_bus, watched })));
}

/// Says that the model has the host and one warp, between which only host fences order anything.
pub(crate) fn across_the_bus() {
    memory().is_across_the_bus.set(true);
}

/// Reads a word that is written through plain pointers, which `loom` does not see. From now on, each
/// change of its value counts as a write.
///
/// # Safety
///
/// The word is valid until the model's last access to shared memory.
pub(crate) unsafe fn read_and_watch(word: *const u64) -> u64 {
    // SAFETY: the word is valid until the model's last access, and `loom` runs one thread at a time.
    let value = unsafe { read(word) };
    memory().watched.borrow_mut().push((word, value));
    value
}

/// The model's memory. Every access begins here, and counts each watched word that has changed as a write. Threads
/// switch only inside an access, so it was the calling thread that changed the word, and it has not synchronized since.
fn memory() -> Rc<Memory> {
    let memory = MEMORY.with_borrow(Option::clone).expect("shared memory is only used in a model");
    for (word, last) in memory.watched.borrow_mut().iter_mut() {
        // SAFETY: a watched word is valid until the model's last access, and `loom` runs one thread at a time.
        let value = unsafe { word.read() };
        if core::mem::replace(last, value) != value {
            memory.cells.at(word.addr() / 8).with_mut(|_| ());
        }
    }
    memory
}

fn unless_weakened(name: &str, order: Ordering) -> Ordering {
    if memory().weakened == Some(name) { Relaxed } else { order }
}

pub(crate) fn named_fence(name: &str) {
    if !memory().is_across_the_bus.get() {
        named_host_fence(name);
    }
}

pub(crate) fn named_host_fence(name: &str) {
    if unless_weakened(name, AcqRel) == AcqRel {
        loom::sync::atomic::fence(AcqRel);
    }
}

pub(crate) fn named_load(word: *mut u64, name: &str) -> u64 {
    memory().atomics.at(word.addr()).load(unless_weakened(name, Acquire))
}

fn for_cells<T>(place: *const T, each: fn(&UnsafeCell<()>)) {
    let (memory, words) = (memory(), place.addr() / 8..(place.addr() + size_of::<T>()).div_ceil(8));
    words.for_each(|word| each(memory.cells.at(word)));
}

pub unsafe fn read<T>(place: *const T) -> T {
    for_cells(place, |cell| cell.with(|_| ()));
    // SAFETY: the parent module's condition.
    unsafe { place.read() }
}

pub unsafe fn write<T>(place: *mut T, value: T) {
    for_cells(place, |cell| cell.with_mut(|_| ()));
    // SAFETY: the parent module's condition.
    unsafe { place.write(value) };
}

pub unsafe fn load(word: *mut u64) -> u64 {
    memory().atomics.at(word.addr()).load(Relaxed)
}

pub unsafe fn store(word: *mut u64, value: u64) {
    memory().atomics.at(word.addr()).store(value, Relaxed);
}

/// Wraps, and returns the old value.
pub unsafe fn add(word: *mut u64, value: u64) -> u64 {
    memory().atomics.at(word.addr()).fetch_add(value, Relaxed)
}

/// Compare and swap. It acquires and releases, and returns the old value.
pub unsafe fn swap_if(word: *mut u64, expected: u64, new: u64) -> u64 {
    let [success, failure] =
        [AcqRel, Acquire].map(|order| unless_weakened("compare-and-swap", order));
    let (Ok(old) | Err(old)) =
        memory().atomics.at(word.addr()).compare_exchange(expected, new, success, failure);
    old
}

pub unsafe fn load32(word: *mut u32) -> u32 {
    memory().atomics.at(word.addr()).load(Relaxed) as u32
}

pub unsafe fn store32(word: *mut u32, value: u32) {
    memory().atomics.at(word.addr()).store(value.into(), Relaxed);
}

pub unsafe fn max(word: *mut u64, value: u64) -> u64 {
    memory().atomics.at(word.addr()).fetch_max(value, Relaxed)
}

pub unsafe fn add32(word: *mut u32, value: u32) -> u32 {
    memory().atomics.at(word.addr()).fetch_add(value.into(), Relaxed) as u32
}

pub unsafe fn or32(word: *mut u32, value: u32) -> u32 {
    memory().atomics.at(word.addr()).fetch_or(value.into(), Relaxed) as u32
}

pub unsafe fn and32(word: *mut u32, value: u32) -> u32 {
    memory().atomics.at(word.addr()).fetch_and(value.into(), Relaxed) as u32
}

pub unsafe fn swap32(word: *mut u32, value: u32) -> u32 {
    memory().atomics.at(word.addr()).swap(value.into(), Relaxed) as u32
}

pub unsafe fn swap32_if(word: *mut u32, expected: u32, new: u32) -> u32 {
    let (memory, [expected, new]) = (memory(), [expected, new].map(u64::from));
    let (Ok(old) | Err(old)) =
        memory.atomics.at(word.addr()).compare_exchange(expected, new, Relaxed, Relaxed);
    old as u32
}

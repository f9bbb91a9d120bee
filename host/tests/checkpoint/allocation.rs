//! A refusal comes before any large allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;

use warpring::{Checkpoint, Program};

use crate::actors::PROGRAM;
use crate::repair::{HEADER_SIZE, with_header};
use crate::sample;
use crate::types::{Bank, OTHER_LAYOUT, bank};

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: both calls go to the system's allocator unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        // SAFETY: `GlobalAlloc` requires that the layout's size is not zero.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `alloc` with this layout, and so from the system's allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Whether the work succeeded, and how many bytes it allocated on this thread in all.
fn measure<T, E>(work: impl FnOnce() -> Result<T, E>) -> (bool, usize) {
    let before = ALLOCATED.get();
    (work().is_ok(), ALLOCATED.get().wrapping_sub(before))
}

#[test]
fn a_large_file_is_refused_in_little_memory() {
    let (whole, program) = (bank(400_000), Program::cpu_only::<Bank>());
    let file = tempfile::NamedTempFile::new().unwrap();
    let open = |bytes: &[u8], program| {
        fs::write(&file, bytes).unwrap();
        measure(|| Checkpoint::open(&file, program))
    };
    assert!(matches!(open(&whole, program), (true, 4_800_000..)), "the count sees a whole read");

    let changed = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x40;
        bytes
    };
    for (what, bytes, program) in [
        ("truncated", whole[..whole.len() - 1].to_vec(), program),
        ("corrupt at its end", changed(whole.len() - 1), program),
        ("another version", changed(8), program),
        ("a huge length", changed(HEADER_SIZE - 1), program),
        ("another program", whole.clone(), PROGRAM),
        ("another layout", whole.clone(), OTHER_LAYOUT),
    ] {
        let (opened, allocated) = open(&bytes, program);
        assert!(!opened && allocated < 128 << 10, "{what}: {opened}, {allocated} bytes");
    }
}

#[test]
fn a_length_that_the_file_only_claims_is_not_allocated() {
    let content = sample::bytes().split_off(HEADER_SIZE);
    for at in 0..content.len() - 3 {
        let mut content = content.clone();
        content[at..at + 4].copy_from_slice(&0xFFFF_FFF0u32.to_le_bytes());
        let bytes = with_header(&content);
        let (_, allocated) = measure(|| Checkpoint::from_bytes(&bytes, PROGRAM));
        assert!(allocated < 2 << 20, "byte {at}: {allocated} bytes");
    }
}

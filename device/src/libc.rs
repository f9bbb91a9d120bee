//! The C functions that LLVM calls but does not supply on this target.

/// # Safety
///
/// Both pointers are readable for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    let mut start = 0;
    // Aligned ranges are first compared in words, up to the first that differs.
    if (left.addr() | right.addr()).is_multiple_of(4) {
        // SAFETY: each call has a multiple of 4 for `at`, with a word after it within `length`.
        let word = |bytes: *const u8, at| unsafe { bytes.add(at).cast::<u32>().read_volatile() };
        while length - start >= 4 && word(left, start) == word(right, start) {
            start += 4;
        }
    }
    for at in start..length {
        // SAFETY: `at` is below `length`. The reads are volatile so that the optimizer cannot turn
        // this loop into a call to itself.
        let (left, right) =
            unsafe { (left.add(at).read_volatile(), right.add(at).read_volatile()) };
        if left != right {
            return i32::from(left) - i32::from(right);
        }
    }
    0
}

/// # Safety
///
/// As for `memcmp`.
#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: both pointers are readable for `length` bytes.
    unsafe { memcmp(left, right, length) }
}

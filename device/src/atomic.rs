//! The atomics that `warpring_core::raw::atomic` declares, at the scope of one GPU.
//!
//! Each needs an aligned address in device memory.

use core::arch::asm;

#[unsafe(no_mangle)]
unsafe fn warpring_load32(word: *mut u32) -> u32 {
    let value;
    // SAFETY: the module's condition.
    unsafe { asm!("ld.acquire.gpu.u32 {}, [{}];", lateout(reg32) value, in(reg64) word) };
    value
}

#[unsafe(no_mangle)]
unsafe fn warpring_store32(word: *mut u32, value: u32) {
    // SAFETY: the module's condition.
    unsafe { asm!("st.release.gpu.u32 [{}], {};", in(reg64) word, in(reg32) value) };
}

#[unsafe(no_mangle)]
unsafe fn warpring_load(word: *mut u64) -> u64 {
    let value;
    // SAFETY: the module's condition.
    unsafe { asm!("ld.acquire.gpu.u64 {}, [{}];", lateout(reg64) value, in(reg64) word) };
    value
}

#[unsafe(no_mangle)]
unsafe fn warpring_add(word: *mut u64, value: u64) -> u64 {
    let old;
    // SAFETY: the module's condition.
    unsafe {
        asm!(
            "atom.acq_rel.gpu.add.u64 {}, [{}], {};",
            lateout(reg64) old, in(reg64) word, in(reg64) value,
        );
    }
    old
}

#[unsafe(no_mangle)]
unsafe fn warpring_swap_if(word: *mut u64, expected: u64, new: u64) -> u64 {
    let old;
    // SAFETY: the module's condition.
    unsafe {
        asm!(
            "atom.acq_rel.gpu.cas.b64 {}, [{}], {}, {};",
            lateout(reg64) old, in(reg64) word, in(reg64) expected, in(reg64) new,
        );
    }
    old
}

//! The PTX instructions that the grid needs beside those of `warpring_core::raw::arch`.

use core::arch::asm;

macro_rules! special_registers {
    ($($name:ident = $register:literal;)*) => {$(
        #[inline(always)]
        pub fn $name() -> u32 {
            let value;
            // SAFETY: reads a register that is constant for the thread.
            unsafe {
                asm!(concat!("mov.u32 {}, ", $register, ";"), out(reg32) value, options(pure, nomem));
            }
            value
        }
    )*};
}

special_registers! {
    block = "%ctaid.x";
    blocks = "%nctaid.x";
    thread = "%tid.x";
    threads = "%ntid.x";
}

/// Nanoseconds from an unknown epoch. It may tick as coarsely as once a microsecond.
#[inline(always)]
pub fn timer() -> u64 {
    let nanos;
    // SAFETY: reads a register.
    unsafe { asm!("mov.u64 {}, %globaltimer;", out(reg64) nanos, options(nomem)) };
    nanos
}

/// Sleeps for between 0 and twice `nanos`.
#[inline(always)]
pub fn sleep(nanos: u32) {
    // SAFETY: only takes time.
    unsafe { asm!("nanosleep.u32 {};", in(reg32) nanos) };
}

/// Waits for the block's other threads that have not exited, and sees their writes.
#[inline(always)]
pub fn barrier() {
    // SAFETY: every thread of the block that has not exited comes here.
    unsafe { asm!("barrier.sync 0;") };
}

/// How many bytes of shared memory a block of the resident grid has, and one that runs rounds.
pub const SHARED_SIZE: usize = 1280;
pub const ROUNDS_SIZE: usize = 7168;

/// Defines variables in shared memory, which no fence or acquire takes out of the cache, and functions that give their
/// addresses. A CUDA kernel only reserves the variables that its code can reach.
macro_rules! shared_variables {
    ($($name:ident: $symbol:literal, $size:expr;)*) => {$(
        core::arch::global_asm!(concat!(".shared .align 16 .b8 ", $symbol, "[{}];"), const $size);

        #[inline(always)]
        pub fn $name() -> *mut u8 {
            let address: *mut u8;
            // SAFETY: takes the address of a variable, which is constant for the block.
            unsafe {
                asm!(concat!("cvta.shared.u64 {}, ", $symbol, ";"), out(reg64) address, options(pure, nomem));
            }
            address
        }
    )*};
}

shared_variables! {
    shared: "warpring_shared", SHARED_SIZE;
    shared_by_rounds: "warpring_shared_by_rounds", ROUNDS_SIZE;
    shared_role: "warpring_role", 8;
}

/// Sets a word of shared memory to 1, and returns whether this lane was the first to.
///
/// # Safety
///
/// The word is valid, and only this function accesses it meanwhile.
#[inline(always)]
pub unsafe fn claim(word: *mut u32) -> bool {
    let old: u32;
    // SAFETY: the word is valid, and every access to it meanwhile is this atomic exchange.
    unsafe { asm!("atom.relaxed.cta.exch.b32 {}, [{}], 1;", lateout(reg32) old, in(reg64) word) };
    old == 0
}

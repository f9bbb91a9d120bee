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

/// How many bytes of shared memory a block has.
pub const SHARED_SIZE: usize = 1280;

core::arch::global_asm!(".shared .align 16 .b8 warpring_shared[{}];", const SHARED_SIZE);

/// The address of the block's shared memory, which no fence or acquire takes out of the cache.
#[inline(always)]
pub fn shared() -> *mut u8 {
    let address: *mut u8;
    // SAFETY: takes the address of a variable, which is constant for the block.
    unsafe {
        asm!("cvta.shared.u64 {}, warpring_shared;", out(reg64) address, options(pure, nomem))
    };
    address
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

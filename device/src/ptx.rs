//! Single PTX instructions.
//!
//! The warp operations name all 32 lanes. They wait for each lane that has not exited, so every
//! lane must make the same sequence of calls. None is marked `nomem` or `pure`, which keeps the
//! optimizer from moving memory accesses across it or dropping it.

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
    lane = "%laneid";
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

/// Unlike the other warp operations, this one also orders the lanes' memory accesses.
#[inline(always)]
pub fn sync() {
    // SAFETY: the mask holds the calling lane.
    unsafe { asm!("bar.warp.sync 0xffffffff;") };
}

#[inline(always)]
pub fn ballot(vote: bool) -> u32 {
    let mask;
    // SAFETY: the mask holds the calling lane.
    unsafe {
        asm!(
            "{{ .reg .pred vote;",
            "setp.ne.u32 vote, {vote}, 0;",
            "vote.sync.ballot.b32 {mask}, vote, 0xffffffff; }}",
            vote = in(reg32) u32::from(vote),
            mask = lateout(reg32) mask,
        );
    }
    mask
}

#[inline(always)]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    let result;
    // SAFETY: the mask holds the calling lane.
    unsafe {
        asm!(
            "shfl.sync.idx.b32 {}, {}, {}, 31, 0xffffffff;",
            lateout(reg32) result, in(reg32) value, in(reg32) lane,
        );
    }
    result
}

#[inline(always)]
pub fn match_any(key: u32) -> u32 {
    let mask;
    // SAFETY: the mask holds the calling lane.
    unsafe { asm!("match.any.sync.b32 {}, {}, 0xffffffff;", lateout(reg32) mask, in(reg32) key) };
    mask
}

/// Ends this lane alone. `trap` would poison the whole CUDA context.
#[inline(always)]
pub fn exit() -> ! {
    // SAFETY: nothing else refers to a lane's stack, so it may vanish without unwinding.
    unsafe { asm!("exit;", options(noreturn)) }
}

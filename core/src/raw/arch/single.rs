//! The warp operations and the arithmetic of a CPU, whose warps have one lane. `nvptx.rs` says what each does.

pub const LANES: u32 = 1;

#[inline(always)]
pub fn lane() -> u32 {
    0
}

#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    value
}

#[inline(always)]
pub fn forget_loads() {}

#[inline(always)]
pub fn lanes_below() -> u32 {
    0
}

#[inline(always)]
pub fn sync() {}

#[inline(always)]
pub fn ballot(vote: bool) -> u32 {
    vote.into()
}

#[inline(always)]
pub fn living() -> u32 {
    1
}

#[inline(always)]
pub fn shuffle(value: u32, _lane: u32) -> u32 {
    value
}

#[inline(always)]
pub fn peers(_key: u64) -> u32 {
    1
}

pub fn exit() -> ! {
    unreachable!("a lone lane never misses another")
}

#[inline(always)]
pub unsafe fn write_pairs<T, const N: usize>(place: *mut T, value: T) {
    // SAFETY: the parent module's condition.
    unsafe { super::write(place, value) };
}

#[inline(always)]
pub unsafe fn load_settled(word: *mut u64) -> u64 {
    // SAFETY: the parent module's condition. On this target a load acquires.
    unsafe { super::load(word) }
}

#[inline(always)]
pub fn no_unrolling() {}

/// Asks for a cache line that is about to be used. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8, writes: bool) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses no memory, and never faults. The compiler's intrinsic drops the intent to write,
    // unless the whole build assumes a newer processor.
    unsafe {
        use core::arch::asm;
        match writes {
            true => {
                asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
            }
            false => {
                asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
            }
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (address, writes);
}

#[inline(always)]
pub fn mark_replied() {}

#[inline(always)]
pub fn mark_message<A, M>() {}

#[inline(always)]
pub fn check_closure<F>(_closure: &F) {}

#[cfg(not(target_arch = "x86_64"))]
pub use libm::{sqrt, sqrtf};

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    use core::arch::x86_64::{_mm_cvtsd_f64, _mm_set_sd, _mm_sqrt_pd};
    // SAFETY: every x86-64 processor has SSE2.
    unsafe { _mm_cvtsd_f64(_mm_sqrt_pd(_mm_set_sd(value))) }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn sqrtf(value: f32) -> f32 {
    use core::arch::x86_64::{_mm_cvtss_f32, _mm_set_ss, _mm_sqrt_ss};
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(value))) }
}

#[cfg(not(feature = "std"))]
pub use libm::{fma, fmaf};

// `mul_add` is one instruction in code that is compiled for FMA. In any other code it is a call, with the same
// rounding.

#[cfg(feature = "std")]
#[inline(always)]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

#[cfg(feature = "std")]
#[inline(always)]
pub fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

#[inline(always)]
pub(crate) fn vectorized<W: super::Vectorized>(work: W) -> W::Output {
    #[cfg(all(feature = "std", target_arch = "x86_64"))]
    {
        use std::is_x86_feature_detected as has;

        #[target_feature(enable = "avx512f")]
        fn with_avx512<W: super::Vectorized>(work: W) -> W::Output {
            work.run::<16>()
        }

        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<W: super::Vectorized>(work: W) -> W::Output {
            work.run::<8>()
        }

        if has!("avx512f") {
            // SAFETY: the processor has the instructions that the function is compiled for.
            return unsafe { with_avx512(work) };
        } else if has!("avx2") && has!("fma") {
            // SAFETY: the processor has the instructions that the function is compiled for.
            return unsafe { with_avx2(work) };
        }
    }
    work.run::<4>()
}

//! An NVIDIA GPU, in inline PTX.
//!
//! LLVM drops the ordering of a read-modify-write on this target, and gives atomic loads and stores
//! the slowest scope, so none of its own atomics is used. Each atomic word is in global memory.
//!
//! The warp operations name all 32 lanes, and wait for each lane that has not exited. So every lane
//! must make the same sequence of calls.

use core::arch::asm;

use crate::Data;
use crate::raw::Plain;

/// How many lanes run in step.
pub const LANES: u32 = 32;

macro_rules! fence {
    ($name:literal) => {
        // SAFETY: a fence accesses no memory.
        unsafe { core::arch::asm!(concat!("fence.acq_rel.gpu; // order: ", $name)) }
    };
}

macro_rules! host_fence {
    ($name:literal) => {
        // SAFETY: a fence accesses no memory.
        unsafe { core::arch::asm!(concat!("fence.acq_rel.sys; // order: ", $name)) }
    };
}

macro_rules! acquire_at {
    ($scope:literal, $word:expr, $name:literal) => {{
        let word = $word.as_ptr();
        let value: u64;
        // SAFETY: the types that have `as_ptr` are valid atomic words.
        #[allow(unused_unsafe)]
        unsafe {
            core::arch::asm!(
                concat!("ld.acquire.", $scope, ".global.u64 {}, [{}]; // order: ", $name),
                lateout(reg64) value, in(reg64) word,
            );
        }
        value
    }};
}

macro_rules! acquire {
    ($word:expr, $name:literal) => {
        $crate::raw::arch::acquire_at!("gpu", $word, $name)
    };
}

macro_rules! host_acquire {
    ($word:expr, $name:literal) => {
        $crate::raw::arch::acquire_at!("sys", $word, $name)
    };
}

pub(crate) use {acquire, acquire_at, fence, host_acquire, host_fence};

/// Defines functions that are one instruction each.
macro_rules! instructions {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty = $class:ident),*)
        $(-> $result:ident: $output:ty = $output_class:ident)? { $text:literal }
    )*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub unsafe fn $name($($argument: $type),*) $(-> $output)? {
            $(let $result;)?
            // SAFETY: the parent module's condition.
            unsafe { asm!($text, $(lateout($output_class) $result,)? $(in($class) $argument),*) };
            $($result)?
        }
    )*};
}

instructions! {
    fn load(word: *mut u64 = reg64) -> value: u64 = reg64 { "ld.relaxed.gpu.global.u64 {}, [{}];" }
    fn store(word: *mut u64 = reg64, value: u64 = reg64) { "st.relaxed.gpu.global.u64 [{}], {};" }
    fn load32(word: *mut u32 = reg64) -> value: u32 = reg32 { "ld.relaxed.gpu.global.u32 {}, [{}];" }
    fn store32(word: *mut u32 = reg64, value: u32 = reg32) { "st.relaxed.gpu.global.u32 [{}], {};" }
    fn host_load(word: *mut u64 = reg64) -> value: u64 = reg64 { "ld.relaxed.sys.global.u64 {}, [{}];" }
    fn host_store(word: *mut u64 = reg64, value: u64 = reg64) { "st.relaxed.sys.global.u64 [{}], {};" }
    /// Wraps, and returns the old value.
    fn add(word: *mut u64 = reg64, value: u64 = reg64) -> old: u64 = reg64 {
        "atom.relaxed.gpu.global.add.u64 {}, [{}], {};"
    }
    fn max(word: *mut u64 = reg64, value: u64 = reg64) -> old: u64 = reg64 {
        "atom.relaxed.gpu.global.max.u64 {}, [{}], {};"
    }
    fn add32(word: *mut u32 = reg64, value: u32 = reg32) -> old: u32 = reg32 {
        "atom.relaxed.gpu.global.add.u32 {}, [{}], {};"
    }
    fn or32(word: *mut u32 = reg64, value: u32 = reg32) -> old: u32 = reg32 {
        "atom.relaxed.gpu.global.or.b32 {}, [{}], {};"
    }
    fn and32(word: *mut u32 = reg64, value: u32 = reg32) -> old: u32 = reg32 {
        "atom.relaxed.gpu.global.and.b32 {}, [{}], {};"
    }
    fn swap32(word: *mut u32 = reg64, value: u32 = reg32) -> old: u32 = reg32 {
        "atom.relaxed.gpu.global.exch.b32 {}, [{}], {};"
    }
    /// Compare and swap, with no order. Returns the old value.
    fn swap32_if(word: *mut u32 = reg64, expected: u32 = reg32, new: u32 = reg32) -> old: u32 = reg32 {
        "atom.relaxed.gpu.global.cas.b32 {}, [{}], {}, {};"
    }
    /// Compare and swap. It acquires and releases, and returns the old value.
    fn swap_if(word: *mut u64 = reg64, expected: u64 = reg64, new: u64 = reg64) -> old: u64 = reg64 {
        "atom.acq_rel.gpu.global.cas.b64 {}, [{}], {}, {}; // order: compare-and-swap"
    }
}

#[inline(always)]
pub unsafe fn read<T>(place: *const T) -> T {
    // SAFETY: the parent module's condition.
    unsafe { place.read() }
}

#[inline(always)]
pub unsafe fn write<T>(place: *mut T, value: T) {
    // SAFETY: the parent module's condition.
    unsafe { place.write(value) };
}

/// Writes a record of `N` aligned pairs of words in global memory, with one instruction for each pair. LLVM would split
/// the pairs by their fields, and each store touches a 32-byte memory sector for every lane.
#[inline(always)]
pub unsafe fn write_pairs<T: Plain, const N: usize>(place: *mut T, value: T) {
    const { assert!(size_of::<T>() == 16 * N && align_of::<T>() == 16) };
    // SAFETY: the parent module's condition. A `T` has no padding, and is as large as the pairs.
    unsafe {
        let pairs: [[u64; 2]; N] = core::mem::transmute_copy(&value);
        for (number, &[low, high]) in pairs.iter().enumerate() {
            let pair = place.cast::<[u64; 2]>().add(number);
            asm!("st.global.v2.u64 [{}], {{{}, {}}};", in(reg64) pair, in(reg64) low, in(reg64) high);
        }
    }
}

/// Acquires a word that the host sets once. On the GPU the host sets it between launches, so a plain, cached load is
/// enough.
#[inline(always)]
pub unsafe fn load_settled(word: *mut u64) -> u64 {
    // SAFETY: the parent module's condition.
    unsafe { word.read() }
}

/// Keeps `ptxas` from unrolling the loop around this, which would raise the register count of the whole CUDA kernel.
#[inline(always)]
pub fn no_unrolling() {
    // SAFETY: it is a directive.
    unsafe { asm!(".pragma \"nounroll\";") };
}

/// This lane's number. It is not marked `pure`: LLVM would then know that two branches on it go the same way, and copy
/// a barrier between them into both arms, which makes the warp's lanes slow to reconverge.
#[inline(always)]
pub fn lane() -> u32 {
    let lane;
    // SAFETY: reads a register, which is below the number of lanes.
    unsafe {
        asm!("mov.u32 {}, %laneid;", out(reg32) lane, options(nomem));
        core::hint::assert_unchecked(lane < LANES);
    }
    lane
}

/// Hides where a value came from, and costs nothing once assembled. LLVM then neither moves what depends
/// on it out of a loop, which takes registers, nor joins two branches on it by copying what is between.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: it is a comment.
    unsafe { asm!("// opaque {}", inout(reg64) value, options(nomem)) };
    value
}

/// Has LLVM load values again after this point, so that it does not keep them in registers round a loop.
#[inline(always)]
pub fn forget_loads() {
    // SAFETY: it is a comment.
    unsafe { asm!("// forget loads") };
}

/// The mask of the lanes below this one.
#[inline(always)]
pub fn lanes_below() -> u32 {
    let mask;
    // SAFETY: reads a register.
    unsafe { asm!("mov.u32 {}, %lanemask_lt;", out(reg32) mask, options(nomem)) };
    mask
}

/// Waits for the other lanes. Unlike the other warp operations, it also orders their memory accesses.
#[inline(always)]
pub fn sync() {
    // SAFETY: the mask holds the calling lane.
    unsafe { asm!("bar.warp.sync 0xffffffff;") };
}

/// The mask of the lanes that pass `true`. A lane that has exited is not in it.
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
            options(nomem),
        );
    }
    mask
}

/// The mask of the lanes that have not exited.
#[inline(always)]
pub fn living() -> u32 {
    ballot(true)
}

/// The value that `lane` passes.
#[inline(always)]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    let result;
    // SAFETY: the mask holds the calling lane.
    unsafe {
        asm!(
            "shfl.sync.idx.b32 {}, {}, {}, 31, 0xffffffff;",
            lateout(reg32) result, in(reg32) value, in(reg32) lane, options(nomem),
        );
    }
    result
}

/// The mask of the lanes that pass the same key as this one.
#[inline(always)]
pub fn peers(key: u64) -> u32 {
    let mask;
    // SAFETY: the mask holds the calling lane.
    unsafe {
        asm!(
            "match.any.sync.b64 {}, {}, 0xffffffff;",
            lateout(reg32) mask, in(reg64) key, options(nomem),
        );
        core::hint::assert_unchecked(mask != 0);
    }
    mask
}

/// Ends this lane alone. `trap` would poison the whole CUDA context.
#[inline(always)]
pub fn exit() -> ! {
    // SAFETY: nothing else refers to a lane's stack, so it may vanish without unwinding.
    unsafe { asm!("exit;", options(noreturn)) }
}

/// Does nothing: the GPU runs enough lanes to hide a cache miss.
#[inline(always)]
pub fn prefetch(_address: *const u8, _writes: bool) {}

/// Defines functions that leave a comment in the PTX, by which the simulator knows what part of the code it is
/// counting.
macro_rules! marks {
    ($($name:ident = $text:literal;)*) => {$(
        #[inline(always)]
        pub fn $name() {
            // SAFETY: it is a comment.
            unsafe { asm!(concat!("// warpring-mark ", $text), options(nomem)) };
        }
    )*};
}

marks! {
    mark_pass = "pass";
    mark_gateway = "gateway";
    mark_status = "status";
    mark_stage = "stage";
    mark_replied = "replied";
}

/// Marks the start of a handler, with the first 24 bytes of the names of the actor's and the message's types.
#[inline(always)]
pub fn mark_message<A: Data, M: Data>() {
    const fn word(name: &str, number: usize) -> u64 {
        let (mut word, mut at) = (0, 0);
        while at < 8 {
            if let Some((_, [byte, ..])) = name.as_bytes().split_at_checked(8 * number + at) {
                word |= (*byte as u64) << (8 * at);
            }
            at += 1;
        }
        word
    }
    // SAFETY: it is a comment.
    unsafe {
        asm!(
            "// warpring-mark message {} {} {} {} {} {}",
            const word(A::LAYOUT.name, 0), const word(A::LAYOUT.name, 1), const word(A::LAYOUT.name, 2),
            const word(M::LAYOUT.name, 0), const word(M::LAYOUT.name, 1), const word(M::LAYOUT.name, 2),
            options(nomem),
        );
    }
}

/// Fails the build if the lanes of a team cannot share this closure.
#[inline(always)]
pub fn check_closure<F>(closure: &F) {
    super::captures::check(closure);
}

#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    let root;
    // SAFETY: it uses only these registers.
    unsafe { asm!("sqrt.rn.f64 {}, {};", out(reg64) root, in(reg64) value, options(pure, nomem)) };
    root
}

#[inline(always)]
pub fn sqrtf(value: f32) -> f32 {
    let root;
    // SAFETY: the instruction uses only these two registers.
    unsafe { asm!("sqrt.rn.f32 {}, {};", out(reg32) root, in(reg32) value, options(pure, nomem)) };
    root
}

#[inline(always)]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    core::f64::math::mul_add(a, b, c)
}

#[inline(always)]
pub fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    core::f32::math::mul_add(a, b, c)
}

/// Runs `work` in the widest vector instructions that there are. On the GPU it is not inlined, so that its registers do
/// not add to those of the step.
#[inline(never)]
pub(crate) fn vectorized<W: super::Vectorized>(work: W) -> W::Output {
    work.run::<4>()
}

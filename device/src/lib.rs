//! The GPU's platform layer for Warpring: the resident grid with its warps, the router, and the CUDA kernels that run
//! rounds.
//!
//! `warpring-build` links this crate into a program's device code. It has no public API, and on any
//! target but `nvptx64` it is empty.

#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(asm_experimental_arch)]

mod grid;
mod handlers;
mod libc;
mod panic;
mod ptx;
mod rounds;
mod router;
mod warp;

#[doc(hidden)]
pub use {grid::run, handlers::Handlers, rounds::Block, router::route, warpring_core::raw};

/// Defines the entry points of a program's CUDA kernels, and exports its id and the layouts that the device sees.
#[doc(hidden)]
#[macro_export]
macro_rules! entry {
    ($program:ty) => {
        const LAYOUT: &$crate::raw::Layout = <$program as $crate::raw::Program>::LAYOUT;
        const ID: &[u8] = <$program as $crate::raw::Program>::ID.as_bytes();

        #[unsafe(no_mangle)]
        static WARPRING_PROGRAM: [u8; ID.len()] = *ID.first_chunk().unwrap();

        #[unsafe(no_mangle)]
        static WARPRING_LAYOUT: [u64; LAYOUT.count()] = LAYOUT.fingerprints();

        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn warpring_grid(grid: *mut $crate::raw::Grid) {
            // SAFETY: only the host's CUDA back end launches this entry, as `run` requires.
            unsafe { $crate::run::<$program>(grid) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn warpring_router(launch: $crate::raw::RouterLaunch) {
            // SAFETY: only the host's CUDA back end launches this entry, as `route` requires.
            unsafe { $crate::route(launch) }
        }

        $crate::round_entries!($program:
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21
            22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43
            44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
        );
    };
}

/// Defines an entry point for each actor type in rounds. A macro cannot count those types, so it defines 64 entry
/// points and leaves the spare ones empty.
#[doc(hidden)]
#[macro_export]
macro_rules! round_entries {
    ($program:ty: $($number:literal)*) => {
        type ProgramActors = <$program as $crate::raw::Program>::Actors;
        const IN_ROUNDS: u32 = <ProgramActors as $crate::raw::Actors>::IN_ROUNDS;
        const _: () = assert!(
            IN_ROUNDS <= $crate::raw::RoundLaunch::MAX_TYPES,
            "a program has at most 64 actor types that move in rounds",
        );
        $(const _: () = {
            #[unsafe(export_name = concat!("warpring_rounds_", $number))]
            unsafe extern "ptx-kernel" fn entry(launch: $crate::raw::RoundLaunch) {
                if const { $number < IN_ROUNDS } {
                    // SAFETY: only the host's CUDA back end launches this entry, for kernels of its type.
                    let block = unsafe { $crate::Block::start(launch) };
                    <ProgramActors as $crate::raw::Actors>::visit_only::<$number>(block);
                }
            }
        };)*
    };
}

//! All that differs by target: atomics, fences, and the lanes of a warp.
//!
//! A port to another GPU adds a file beside `nvptx.rs`, and a [`Platform`] for its warps.
//!
//! Every target offers the same functions. `load`, `store`, `add` and their like are relaxed, and
//! reach the other workers. Those named `host_` also reach the host. Order comes from three macros,
//! `fence!`, `host_fence!` and `acquire!`, and from the functions whose documentation says so. Each
//! use of a macro has a name, by which the simulator can weaken it to show that a test needs it.
//!
//! Every `unsafe fn` needs an aligned, valid address. An atomic one also needs all other accesses to
//! the word meanwhile to be atomic, and of the same size.

#![allow(clippy::missing_safety_doc)]

#[cfg(target_arch = "nvptx64")]
mod captures;
mod lanes;
mod platform;
#[cfg(not(target_arch = "nvptx64"))]
mod single;
#[cfg_attr(target_arch = "nvptx64", path = "nvptx.rs")]
#[cfg_attr(all(not(target_arch = "nvptx64"), not(test)), path = "cpu.rs")]
#[cfg_attr(test, path = "model.rs")]
mod target;

pub use lanes::*;
pub use platform::Platform;
pub use target::*;

/// A computation that the function `vectorized` compiles once for each SIMD width.
pub(crate) trait Vectorized {
    type Output;

    /// A vector has `WIDTH` floats. Mark this `#[inline(always)]`, so that it is compiled for the caller's instructions.
    fn run<const WIDTH: usize>(self) -> Self::Output;
}

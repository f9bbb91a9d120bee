//! The actors of the behaviour suite.

#![no_std]
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations)]

mod counter;
mod maths;

pub use counter::*;
pub use maths::*;

warpring_core::program!(pub Suite: Counter, Maths);

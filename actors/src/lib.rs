//! The actors behind the `warpring` command, written with the public API alone.

#![no_std]
#![forbid(unsafe_code)]

pub mod monitor;

warpring_core::program!(
    /// The light actors, for which messaging is most of the work.
    pub Messaging: monitor::Series
);

//! Write an actor once, in plain `no_std` Rust. Warpring runs it on CPU threads or inside a
//! persistent GPU kernel, with the same results.
//!
//! ```
//! use warpring_core::prelude::*;
//!
//! #[data]
//! pub struct Account { cents: u64 }
//!
//! #[data]
//! pub struct Deposit(pub u64);
//!
//! impl Handler<Deposit> for Account {
//!     type Reply = u64;
//!
//!     fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
//!         self.cents = self.cents.checked_add(deposit.0).ok_or(Fault::new(1))?;
//!         Ok(self.cents)
//!     }
//! }
//!
//! actor!(Account: Deposit);
//! program!(pub Bank: Account);
//! ```
//!
//! The application launches these actors through the `warpring` crate.

#![no_std]
// For the inline PTX and the check of closures in `raw::arch`. Only `warpring-build` compiles for this
// target, and it allows them.
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch, core_float_math))]
#![cfg_attr(target_arch = "nvptx64", feature(auto_traits, negative_impls, specialization))]
#![cfg_attr(target_arch = "nvptx64", allow(incomplete_features))]
// On the device a panic ends a lane, which is recoverable only inside a handler.
#![cfg_attr(not(test), warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]

extern crate self as warpring_core;
#[cfg(any(feature = "std", test))]
extern crate std;

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("Warpring shares bytes with the GPU, so it needs a 64-bit little-endian target");

/// Asserts a shared type's size, alignment and field offsets, on whichever target is being built.
macro_rules! assert_layout {
    ($type:ty: $size:literal, align $align:literal $(, $field:ident @ $offset:literal)* $(,)?) => {
        const _: () = {
            assert!(size_of::<$type>() == $size && align_of::<$type>() == $align);
            $(assert!(core::mem::offset_of!($type, $field) == $offset);)*
        };
    };
}

mod actor;
mod addr;
mod buffer;
#[cfg(any(feature = "std", test))]
mod clock;
mod containers;
mod context;
mod control;
mod data;
mod fault;
mod header;
mod hlc;
mod keyed;
mod log;
pub mod math;
pub mod nn;
#[doc(hidden)]
pub mod raw;
pub mod rounds;
mod team;

#[doc(hidden)]
pub use actor::SettingsType;
pub use actor::{Accepts, Actor, Handler, HasSettings};
pub use addr::{Addr, Timer, Topic};
pub use buffer::{Buffer, BufferError};
#[cfg(any(feature = "std", test))]
pub use clock::{ClockError, HlcClock};
pub use containers::{CapacityError, FixedRing, FixedString, FixedVec, Optional};
pub use context::{Context, Permit};
pub use control::ControlBlock;
pub use data::{Data, MAX_MESSAGE_SIZE};
pub use fault::{Fault, Refusal, Refused};
pub use header::MessageHeader;
pub use hlc::{HlcState, HlcTimestamp};
pub use keyed::KeyedAddr;
pub use log::Number;
pub use team::{Elements, Team};
pub use warpring_macros::data;

/// What a crate of actors needs.
pub mod prelude {
    pub use crate::{
        Addr, Buffer, Context, Fault, FixedRing, FixedString, FixedVec, Handler, KeyedAddr,
        Optional, Timer, Topic, actor, data, program,
    };
}

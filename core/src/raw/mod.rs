//! The machinery that the back ends and the macros share. It is no part of the public API: any
//! release may change it, and the Warpring crates pin each other's exact versions.

#![allow(missing_docs)]

mod dispatch;
mod echo;
mod frame;
mod grid;
mod layout;
mod plan;
mod platform;
mod ring;
mod step;
mod worker;

pub use dispatch::{ActorType, Actors, Messages, Program};
pub use echo::{Echo, EchoOnly};
pub use frame::{Frame, Outcome, Reply, Ticket, read_payload, write_payload};
pub use grid::Grid;
pub use layout::{Field, Layout};
pub use plan::{Plan, WorkerMap};
pub use platform::Platform;
pub use ring::{Cursor, Reader, Writer};
pub use step::{Step, step};
pub use worker::{Command, Mode, Word, Worker};
pub use zerocopy;

pub use crate::hlc::Stamp;

/// What makes a type safe to copy to and from bytes.
pub trait Bytes:
    zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Sized + Send + Sync + 'static
{
}

impl<T> Bytes for T where
    T: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Send + Sync + 'static
{
}

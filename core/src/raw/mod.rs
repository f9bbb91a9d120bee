//! The machinery that the back ends and the macros share. It is no part of the public API: any
//! release may change it, and the Warpring crates pin each other's exact versions.

#![allow(missing_docs)]

mod atomic;
#[cfg(target_arch = "nvptx64")]
mod captures;
mod directory;
mod dispatch;
mod echo;
mod entry;
mod frame;
mod grid;
mod inbox;
mod lanes;
mod layout;
mod outlet;
mod plan;
mod platform;
mod record;
#[cfg(not(target_arch = "nvptx64"))]
mod replay;
mod ring;
mod roster;
mod stage;
mod step;
mod worker;

pub use directory::{Directory, Hub, Route, Shard};
pub(crate) use dispatch::Described;
pub use dispatch::{ActorType, Actors, Messages, Program};
pub use echo::{Echo, EchoOnly};
pub use entry::{Entry, Kind, Quota, Site};
pub use frame::{Frame, Outcome, Reply, Ticket, read_payload, write_payload};
pub use grid::Grid;
pub use inbox::Slot;
pub(crate) use lanes::Lanes;
pub use layout::{Field, Layout, hash_name};
pub(crate) use outlet::{Op, Outlet, Sending};
pub use plan::{Plan, Shape, WorkerMap};
pub use platform::Platform;
pub use record::{Level, Parts, Record};
#[cfg(not(target_arch = "nvptx64"))]
pub use replay::Replay;
pub use ring::{Cursor, Reader, Writer};
pub use roster::{Action, Rules};
pub(crate) use stage::{Letter, Stage};
pub use step::{Ledger, Step, step};
pub use worker::{Command, Mode, Request, Word, Worker};
pub use zerocopy;

pub use crate::addr::RawAddr;
pub use crate::buffer::BufferEntry;
pub use crate::hlc::Stamp;
pub use crate::log::Line;

/// What makes a type safe to copy to and from bytes.
pub trait Bytes:
    zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Sized + Send + Sync + 'static
{
}

impl<T> Bytes for T where
    T: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Send + Sync + 'static
{
}

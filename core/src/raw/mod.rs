//! The machinery that the back ends and the macros share. It is no part of the public API: any
//! release may change it, and the Warpring crates pin each other's exact versions.
//!
//! Each of these modules uses only those before it:
//!
//! | module | job |
//! | --- | --- |
//! | `abi` | The shared records, and where they lie in memory. |
//! | `bytes` | Between values and their bytes: validation, and the canonical form. |
//! | `arch` | All that differs by target. |
//! | `mem` | Typed views of that memory, with the lock-free protocols. |
//! | `handler` | What is behind a handler's `Context`. |
//! | `rounds` | The memory of a kernel in rounds, and its barrier. |
//! | `step` | The worker step. |
//! | `gateway` | The warps that move data between the host and the workers of a GPU. |
//!
//! Beside them, `dispatch` leads from a number to a type and `tag` back, `echo` is the built-in actor,
//! and `cursor` serves the host's `ring`.

#![allow(missing_docs)]

mod abi;
pub mod arch;
mod bytes;
mod cursor;
mod dispatch;
mod echo;
mod gateway;
mod handler;
mod mem;
pub(crate) mod rounds;
mod step;
mod tag;

pub use abi::*;
pub use arch::Platform;
pub use bytes::*;
pub use cursor::{Cursor, Reader, Writer};
pub(crate) use dispatch::Described;
pub use dispatch::{ActorType, Actors, Messages, Program, help, step};
pub use echo::{Echo, EchoOnly};
pub use gateway::{StatusGateway, count_as_left, have_all_left, route, serve_line, serve_streams};
#[cfg(not(target_arch = "nvptx64"))]
pub use handler::Replay;
pub(crate) use handler::{Operation, Outlet, Sending};
pub use mem::{
    Activity, AskLine, AtomicWord, Cell, Cells, Change, ChangeLog, Directory, HostWord, Pages,
    ReplyLine, SharedPart, Worker, read_payload, write_payload,
};
#[cfg(not(target_arch = "nvptx64"))]
pub use mem::{DirectAsk, DirectReply, ShardImage, Stream, Unpublished};
pub(crate) use mem::{Draft, Label, pointer};
pub use rounds::{
    BLOCK, Buckets, Envelope, Extent, Failure, LetterTypes, Letterbox, Part, Piece, Rest,
    RoundControl, RoundHeader, RoundLaunch, RoundMap, RoundMemory, RoundOrders, RoundRecord,
    RoundShape, RoundState, RoundTypes, Seat, Signal, SpaceKind, SpaceTypes, Stage, Turn,
};
pub use step::{ByThread, ByWarp, Executor, Step};
pub use tag::Tag;

pub use crate::addr::RawAddr;
pub use crate::buffer::BufferEntry;
pub use crate::hlc::Stamp;
pub use crate::log::Line;
pub use crate::rounds::stages;
pub use crate::rounds::types::{AnyVisitor, RoundsOf, Visitor};

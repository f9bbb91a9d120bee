//! Typed views of a kernel's memory. The core's pointer arithmetic is here, except for that of rounds.
//!
//! A view is made from a map or a route by one `unsafe` call, which vouches for the memory. Its
//! methods keep every access within that memory. Each file also holds one protocol, which decides
//! whose turn it is at the bytes, and has a model test in `models`.

mod activity;
mod change_log;
mod direct;
mod directory;
mod draft;
#[cfg(not(target_arch = "nvptx64"))]
mod image;
mod inbox;
mod key_table;
mod keyed_slots;
mod layers;
mod mailbox;
#[cfg(test)]
mod models;
mod outbox;
mod overflow;
mod pages;
mod parcel;
mod place;
mod record;
mod replies;
mod shard;
mod shared;
mod slots;
mod spill;
mod state;
mod status;
mod stream;
mod ticket_counts;
mod undo;
mod worker;

pub use activity::Activity;
pub(crate) use activity::Cohort;
pub use change_log::{Change, ChangeLog};
pub use direct::{AskLine, ReplyLine};
#[cfg(not(target_arch = "nvptx64"))]
pub use direct::{DirectAsk, DirectReply};
pub use directory::Directory;
pub(crate) use draft::{Draft, Label};
#[cfg(not(target_arch = "nvptx64"))]
pub use image::ShardImage;
pub(crate) use inbox::{InboxWord, NoRoom};
pub(crate) use mailbox::{Message, Ring};
pub(crate) use outbox::{Outgoing, ReportRing};
pub(crate) use overflow::Page;
pub use pages::Pages;
pub(crate) use parcel::ParcelView;
pub use place::{AtomicWord, HostWord, read_payload, write_payload};
pub(crate) use place::{Payload, Place, element, pointer};
pub(crate) use record::Recording;
pub use replies::{Cell, Cells};
pub(crate) use shard::Shard;
pub use shared::SharedPart;
#[cfg(not(target_arch = "nvptx64"))]
pub use shared::Unpublished;
pub(crate) use slots::Slot;
pub(crate) use spill::Spilled;
pub(crate) use state::StateView;
pub(crate) use status::StatusView;
pub(crate) use stream::Gateway;
#[cfg(not(target_arch = "nvptx64"))]
pub use stream::Stream;
pub(crate) use ticket_counts::TicketCounts;
pub(crate) use undo::UndoLog;
pub use worker::Worker;

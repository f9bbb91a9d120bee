//! Typed views of a kernel's memory. The core's pointer arithmetic is here, except for that of rounds.
//!
//! A view is made from a map or a route by one `unsafe` call, which vouches for the memory. Its methods keep every
//! access within that memory. Each file also holds one protocol, which decides who may access the bytes, and when. The
//! protocols' model tests are in `models`.
//!
//! # Who writes what
//!
//! Only loads and stores are atomic over PCIe. So a word in host memory has one writer at a time, though the writer may
//! change. Words that several workers write at once are in device memory.
//!
//! | in host memory | writer |
//! | --- | --- |
//! | commands, and the counts of what the host has sent and read | The host. |
//! | stream | The host, under the channel's lock. Each gateway writes its own progress. |
//! | the host's copy of a status, a kernel's totals, the log of changes | The status gateway. |
//! | reply cell | Whoever has the reply ticket: the worker, or the host for a forwarded or a direct `ask`. |
//! | ask line | The caller that has its lock. The gateway writes its count of asks passed on. |
//! | reply line | The worker of the `ask` that holds it. |
//! | request to spawn or stop | The host and the worker, in turn. |
//! | reports, log lines, Checked records | The worker. |
//!
//! | in device memory | writer |
//! | --- | --- |
//! | mailbox, copied commands, relayed head and signals | The stream's gateways. The worker fills the slot of a direct `ask`, and the router those of a parcel. |
//! | door | The gateway that brings the `ask`. |
//! | status, key table, states | The worker. A spawner writes an actor's first state, and helpers write states during a round. |
//! | inbox slot | The worker that drew its ticket. |
//! | an inbox's tickets, depth and pages, the page pool, the list of empty actor slots, a kernel's restarts | Any worker, with atomics. |
//! | the bits of active warps | Worker warps and the status gateway, with atomics. |
//! | the budget of pages | Any worker counts them, with atomics. The host sets the limits, between launches. |
//! | the undo log | The worker. The host empties it while the kernel is frozen. |
//! | the table of layers | The host. Workers raise the count of layers that they want. |
//! | the table of buffers | The host, while the kernel is frozen. |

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

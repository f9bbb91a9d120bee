//! The records that the host and the executors share, and where they lie in memory. Each has an
//! asserted layout, and is part of the fingerprint that the build compares between the two sides.

mod budget;
mod changes;
mod direct;
mod entry;
mod frame;
mod grid;
mod keys;
mod layers;
mod layout;
mod limit;
mod map;
mod parcel;
mod plan;
mod record;
mod route;
mod rules;
mod spill;
mod state;
mod stream;
mod undo;
mod words;

pub use budget::{Need, PageBudget};
pub use changes::{ActivityWords, Total};
pub use direct::{Direct, LineTicket};
pub use entry::{Entry, Journal, Kind, LaneNotes, Posting, Quota, Site};
pub use frame::{Flag, Frame, Outcome, Reply, ReplyTicket, TicketOwner, Verdict};
pub use grid::{Grid, GridState, PagePool};
pub use keys::{Expiry, Keys};
pub use layers::{Growth, Layers};
pub use layout::{Field, Form, Layout, hash_name};
pub use limit::{Cause, Limit};
pub use map::WorkerMap;
pub use parcel::{Column, Findings, Items, Parcel, Portion, RouterLaunch, RouterStage};
pub(crate) use plan::LINE;
pub(crate) use plan::PAGE_HEADER;
pub use plan::{PAGE_ALIGN, PAGE_SIZE, Plan, Shape, Sizes};
pub use record::{Level, Parts, Record};
pub use route::{Route, ShardHeader};
pub use rules::{Action, Rules};
pub use spill::{Grant, Spill};
pub use state::{Condition, Source, Status, WorkerState};
pub use stream::{GatewayMap, GatewayState, Run, Unit};
pub use undo::{UndoEntry, UndoHeader};
pub use words::{Command, Mode, Request, Word};

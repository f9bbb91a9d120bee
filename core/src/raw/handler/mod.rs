//! The call of one handler, and what is behind its `Context`.

mod delivery;
mod outlet;
#[cfg(not(target_arch = "nvptx64"))]
mod replay;
mod turn;
mod writer;

pub(crate) use delivery::Delivery;
pub(crate) use outlet::{Operation, Outlet, Sending};
#[cfg(not(target_arch = "nvptx64"))]
pub use replay::Replay;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use replay::replay;
pub(crate) use turn::Turn;
pub use turn::TypedWorker;
pub(crate) use writer::OutboxWriter;

//! Counts what each pass of a warp costs, under `WARPRING_SIM_COSTS`. These are never times.

mod meter;
mod pass;
mod pollers;
mod table;
mod traces;

pub use meter::{Meter, Target};
pub use pollers::Pollers;
pub use table::{flush, prepare, record_copy};
